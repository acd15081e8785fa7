"""Second derivatives of the model in its input and its weights."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from fnocheck.reference.lattice import direct_sums

from ..engine.claim import claim
from ..engine.measurements import Array, Inequality, sup
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from .cases import PAPER
from .sized_networks import NETWORK_WITHOUT_ORIGIN, SMALL_NETWORK, SizedNetworkCase, scale_projection

_STEP = 2.0**-9


@lru_cache(maxsize=8)
def _solve_second_derivatives(
    network: SizedNetworkCase,
) -> tuple[Array, Array, dict[str, Array], dict[str, Array], float]:
    """Return an input, a cotangent, the directions, the output's mixed derivatives, and their relative error."""
    a, step = (network.build_field(seed, network.channels_in, network.points) for seed in (1, 3))
    weights = network.build_weights()
    directions = network.build_weights(4)
    embedded_step = network.embed_input(a + step, network.points) - network.embed_input(a, network.points)

    def compute_derivatives(distance: float) -> Array:
        perturbed_weights = scale_projection({name: weights[name] + distance * directions[name] for name in weights})
        oracle = direct_sums.DirectNetwork(network.modes, network.points.exact, perturbed_weights)
        embedded = network.embed_input(a + distance * step, network.points)
        derivatives = oracle.compute_derivatives(embedded, scale_projection(directions) | {"a": embedded_step})
        return np.stack([derivatives[name] for name in (*directions, "a")])

    differences = [(compute_derivatives(h) - compute_derivatives(-h)) / (2 * h) for h in (_STEP, _STEP / 2, _STEP / 4)]
    coarse, fine = ((4 * differences[index + 1] - differences[index]) / 3 for index in (0, 1))
    curvatures = dict(zip((*directions, "a"), fine, strict=True))
    cotangent = network.build_field(5, network.channels_out, network.points)
    return a, cotangent, directions | {"a": step}, curvatures, sup(fine - coarse) / min(map(sup, fine))


@claim(
    id="lattice.hessian",
    family=Family.AGREEMENT,
    kind="agreement",
    source=f"{PAPER}, (3)-(4)",
    statement="Backpropagation through the gradient gives the oracle's Hessian-vector product, in the input and in all "
    "weights.",
    hypotheses="tanh activations. The oracle extrapolates differences of its first derivatives at three steps, which "
    "also gives its error.",
    needs=("compute_fno_derivatives", "with_lattice_method"),
    pinned=(SMALL_NETWORK, NETWORK_WITHOUT_ORIGIN),
)
def check_hessian(subject: BuiltInSubject, case: SizedNetworkCase) -> Iterator[Inequality]:
    a, cotangent, directions, curvatures, oracle_error = _solve_second_derivatives(case)
    tolerance = (oracle_error + 4 * case.compute_tolerance(subject)) * np.linalg.norm(cotangent)
    for method in ("fft", "matrix"):
        actual = subject.with_lattice_method(method).compute_fno_derivatives(
            a, *case.arguments, cotangent, directions, second_order=True, **case.options
        )
        for name, curvature in curvatures.items():
            error = abs(actual[name] - np.vdot(cotangent, curvature).real)
            yield Inequality(f"along {name}, by {method}", float(error), float(tolerance * np.linalg.norm(curvature)))
