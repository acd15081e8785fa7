"""Agreement of the complete FNO with direct sums at 256 bits."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from hypothesis import strategies as st

from fnocheck.reference.lattice import forward

from ..engine.claim import claim
from ..engine.measurements import Array, Inequality, compare_output, sup
from ..engine.rounding import get_unit_roundoff
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from ..subjects.points import Rank1, ScatteredPoints, Target, TensorGrid
from . import cases
from .cases import ALIASING, CROSS_33, FIBONACCI, PAPER, WEIGHTED_4D, Box, list_modes
from .networks import NetworkCase, draw_network, flatten_points

_BATCH_SIZE = 2


@dataclass(frozen=True)
class EvaluationCase:
    """One evaluation of `network` at the points `at`, which default to the network's points.

    If `band_limited`, the input has no mode outside the index set, and the model does not receive its values at `at`.
    """

    network: NetworkCase
    at: Target | None = None
    band_limited: bool = False


@lru_cache(maxsize=2048)
def _solve_case(case: EvaluationCase) -> tuple[Array, Array, Array]:
    """Return the input at the network's points, the input at `case.at`, and the oracle's output."""
    network = case.network
    at = case.at or case.network.points

    def sample_input(stream: int, points: Target) -> Array:
        if not case.band_limited:
            return network.build_field(stream, network.channels_in, points, _BATCH_SIZE)
        shape = (len(network.modes), _BATCH_SIZE * network.channels_in)
        coefficients = cases.sample_spectrum(np.random.RandomState(network.seed), shape, network.complex_data) / 4
        values = forward.evaluate_series(coefficients.T, list_modes(network.index_set), points.exact)
        return (values if network.complex_data else values.real).reshape(_BATCH_SIZE, -1, *points.shape)

    a = sample_input(1, network.points)
    a_at = sample_input(2, at) if case.at else a
    outputs = [
        network.oracle.compute_output(
            network.build_weights(),
            flatten_points(sample),
            case.at.exact if case.at else None,
            flatten_points(sample_at),
        )
        for sample, sample_at in zip(a, a_at, strict=True)
    ]
    output = np.reshape(outputs, (_BATCH_SIZE, -1, *at.shape))
    return a, a_at, output if network.complex_data else output.real


@st.composite
def _draw_evaluation(draw: st.DrawFn) -> EvaluationCase:
    network = draw(draw_network())
    band_limited = cases.is_reconstructing(network.index_set, network.points) and draw(st.booleans())
    return EvaluationCase(network, draw(cases.generate_output_points(network.index_set)), band_limited)


_FINER_LATTICE = Rank1((1, 721), 128)


@claim(
    id="lattice.agreement",
    family=Family.AGREEMENT,
    kind="agreement",
    source=f"{PAPER}, (3)-(4)",
    statement="On every code path, all four variants (box or cross, on a grid or a lattice) equal the network summed "
    "directly at 256 bits, up to rounding: for real and complex data, at the input's points or at others.",
    hypotheses="P, W, b and Q are real, and σ acts on real and imaginary parts separately, unless it is z + z²/4.",
    needs=("run_fno", "get_code_paths"),
    pinned=(
        *(
            EvaluationCase(NetworkCase(modes, points, complex_data, activation))
            for modes, points, activation in (
                (CROSS_33, FIBONACCI, "gelu"),
                (CROSS_33, TensorGrid((7, 8)), "tanh"),
                (Box(2, 1), Rank1((1, 3), 11), "swish"),
                (Box(2, 1), TensorGrid((4, 3)), "relu"),
                (Box(1, 1), TensorGrid((4,)), "quadratic"),
            )
            for complex_data in (True, False)
        ),
        EvaluationCase(NetworkCase(CROSS_33, ALIASING, True, "sigmoid", widths=(1, 2))),
        EvaluationCase(NetworkCase(CROSS_33, FIBONACCI, True, channels_out=2), _FINER_LATTICE, band_limited=True),
        EvaluationCase(NetworkCase(Box(2, 1), TensorGrid((3, 4)), False, widths=(2, 1, 3, 2)), TensorGrid((6, 5))),
        EvaluationCase(NetworkCase(Box(2, 1), TensorGrid((3, 4)), True, widths=(3, 2, 1)), TensorGrid((4, 4))),
        EvaluationCase(
            NetworkCase(WEIGHTED_4D, Rank1((1, 7, 19, 33), 53), False),
            ScatteredPoints(((1, 2, 3, 4), (900, -5, 77, 0))),
        ),
    ),
    strategy=_draw_evaluation(),
    effort=0.5,
)
def check_agreement(subject: BuiltInSubject, case: EvaluationCase) -> Iterator[Inequality]:
    network = case.network
    a, a_at, expected = _solve_case(case)
    size = max(sup(a), sup(a_at))
    unit_roundoff = get_unit_roundoff(subject)
    tolerance = network.compute_error_bounds(size, unit_roundoff, case.at).output
    if case.band_limited and case.at:  # interpolating the input adds a sum over the modes
        tolerance *= 1 + len(network.modes) ** 0.5
    passed_a_at = a_at if case.at and not case.band_limited else None
    for name, path in subject.get_code_paths().items():
        output = path.run_fno(
            a, network.points, network.modes, network.build_weights(), network.activation, case.at, passed_a_at
        )
        yield compare_output(f"by {name}", output, expected, tolerance)


cuda_agreement = replace(
    check_agreement,
    id="lattice.cuda_agreement",
    statement="On CUDA all four variants equal the network summed directly, also at 2¹³ points.",
    pinned=(
        *check_agreement.pinned,
        EvaluationCase(NetworkCase(Box(2, 1), Rank1((1, 721), 2**13), False, "tanh", (1, 2))),
    ),
    cuda=True,
)
