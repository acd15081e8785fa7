"""Backpropagation through the lattice FNO against finite differences of the oracle."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from math import prod

import numpy as np

from fnocheck.reference.lattice.forward import CURVATURE_BOUND, SLOPE_BOUND

from ..engine.claim import claim
from ..engine.measurements import Array, Inequality, sup
from ..engine.rounding import count_summation_roundings, get_unit_roundoff
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from ..subjects.points import Rank1, TensorGrid
from .cases import ALIASING, CROSS_33, FIBONACCI, PAPER, Box
from .networks import NetworkCase, compute_gain, compute_matrix_norm, draw_network, flatten_points

_BATCH_SIZE = 2


@lru_cache(maxsize=2048)
def _solve_case(case: NetworkCase) -> tuple[Array, Array, dict[str, Array], dict[str, float]]:
    """Return an input, a cotangent, a direction for the input and each weight, and the derivative along each."""
    a, step = (case.build_field(stream, case.channels_in, case.points, _BATCH_SIZE) for stream in (1, 4))
    cotangent = case.build_field(2, case.channels_out, case.points, _BATCH_SIZE)
    directions = {**case.build_weights(3), "a": step}
    output_derivatives = [
        case.oracle.compute_derivatives(
            case.build_weights(), flatten_points(sample), {**directions, "a": flatten_points(sample_step)}
        )
        for sample, sample_step in zip(a, step, strict=True)
    ]
    derivatives = {
        name: float(np.vdot(cotangent, [derivative[name] for derivative in output_derivatives]).real)
        for name in directions
    }
    return a, cotangent, directions, derivatives


def _compute_tolerances(
    case: NetworkCase, size: float, directions: dict[str, Array], unit_roundoff: float
) -> dict[str, float]:
    """Return the tolerance of each directional derivative, for |a| <= `size` and a cotangent of l1 norm 1.

    It is a bound on the derivative times the relative rounding error of its factors.
    """
    weights = case.build_weights()
    bounds = case.compute_error_bounds(size, unit_roundoff)

    def compute_downstream_gain(layer: int) -> float:
        """Return a bound on the derivative of the network's output in the output of `layer`. Layer 0 is P."""
        gains = (SLOPE_BOUND * compute_gain(weights, later_layer) for later_layer in case.layers[layer:])
        return compute_matrix_norm(weights["Q"]) * prod(gains)

    sizes = {
        "a": compute_downstream_gain(0) * compute_matrix_norm(weights["P"]) * sup(directions["a"]),
        "P": compute_downstream_gain(0) * compute_matrix_norm(directions["P"]) * size,
        "Q": compute_matrix_norm(directions["Q"]) * bounds.sizes[-1],
    }
    for layer in case.layers:
        preactivation_gain = compute_downstream_gain(layer) * SLOPE_BOUND
        sizes[f"b{layer}"] = preactivation_gain * sup(directions[f"b{layer}"])
        sizes[f"W{layer}"] = preactivation_gain * compute_matrix_norm(directions[f"W{layer}"]) * bounds.sizes[layer - 1]
        kernel_norm = compute_matrix_norm(np.abs(directions[f"K{layer}"]).sum(axis=0))
        sizes[f"K{layer}"] = preactivation_gain * kernel_norm * bounds.sizes[layer - 1]
    roundings = sum(case.count_roundings(layer, None) for layer in case.layers)
    roundings += count_summation_roundings(2 * _BATCH_SIZE * prod(case.points.shape))
    # sigma' is evaluated at rounded values, and a weight's gradient has a rounded field as a factor.
    field_relative_error = max(error / size for error, size in zip(bounds.errors[1:], bounds.sizes[1:], strict=True))
    relative_error = (
        unit_roundoff * roundings + CURVATURE_BOUND * sum(bounds.errors) + SLOPE_BOUND * field_relative_error
    )
    return {name: relative_error * bound for name, bound in sizes.items()}


@claim(
    id="lattice.gradient",
    family=Family.AGREEMENT,
    kind="agreement",
    source=f"{PAPER}, (3)-(4)",
    statement="On every code path, the gradients in the input and in each of P, W, κ̂, b and Q give the oracle's "
    "directional derivatives, up to rounding.",
    hypotheses="The activation is smooth.",
    needs=("compute_fno_derivatives", "get_code_paths"),
    pinned=(
        NetworkCase(CROSS_33, FIBONACCI, True),
        NetworkCase(CROSS_33, ALIASING, False, "tanh", widths=(1, 2), channels_in=1),
        NetworkCase(Box(2, 1), Rank1((1, 3), 8), False, "swish", widths=(1, 1), channels_in=1),
        NetworkCase(Box(2, 1), TensorGrid((4, 3)), False, "sigmoid", channels_out=2),
        NetworkCase(Box(1, 1), TensorGrid((3,)), True, "tanh", widths=(1, 1), channels_in=1),
        NetworkCase(Box(2, 1), TensorGrid((6, 8)), False, widths=(1, 2), channels_in=1),  # the compiled FFTs
        # P increases the channel count, so the model merges it into the first layer.
        *(NetworkCase(Box(2, 1), TensorGrid((3, 4)), complex_data, widths=(3, 2)) for complex_data in (True, False)),
    ),
    strategy=draw_network(("gelu", "sigmoid", "swish", "tanh"), max_layer_count=2),
    effort=0.25,
)
def check_gradient(subject: BuiltInSubject, case: NetworkCase) -> Iterator[Inequality]:
    a, cotangent, directions, expected = _solve_case(case)
    tolerances = _compute_tolerances(case, sup(a), directions, get_unit_roundoff(subject))
    cotangent_norm = float(np.abs(cotangent).sum())
    for path_name, path in subject.get_code_paths(adjoints=True).items():
        actual = path.compute_fno_derivatives(
            a, case.points, case.modes, case.build_weights(), case.activation, cotangent, directions
        )
        for name, exact in expected.items():
            yield Inequality(
                f"along {name}, by {path_name}", abs(actual[name] - exact), cotangent_norm * tolerances[name]
            )


cuda_gradient = replace(
    check_gradient,
    id="lattice.cuda_gradient",
    statement="On CUDA the gradients give the oracle's directional derivatives, also at 2¹³ points.",
    pinned=(*check_gradient.pinned, NetworkCase(Box(1, 1), Rank1((1,), 2**13), False, "tanh", (1, 1), channels_in=1)),
    cuda=True,
)
