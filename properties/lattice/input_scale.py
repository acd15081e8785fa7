"""The model on very small and very large inputs."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..engine.claim import claim
from ..engine.measurements import Array, Inequality, compare_output, sup
from ..engine.rounding import get_unit_roundoff
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from ..subjects.points import TensorGrid
from .cases import PAPER, Box
from .networks import NetworkCase, flatten_points


@dataclass(frozen=True)
class ScaledInputCase:
    """The input and all biases are multiplied by 2^`exponent`."""

    network: NetworkCase
    exponent: int


@lru_cache(maxsize=32)
def _solve_scaled_input(case: ScaledInputCase) -> tuple[Array, dict[str, Array], Array]:
    network = case.network
    scale = 2.0**case.exponent
    a = scale * network.build_field(1, network.channels_in, network.points, sample_count=2)
    weights = {name: scale * weight if name[0] == "b" else weight for name, weight in network.build_weights().items()}
    output = np.reshape(
        [network.oracle.compute_output(weights, flatten_points(sample)) for sample in a], (2, -1, *network.points.shape)
    )
    return a, weights, output if network.complex_data else output.real


@claim(
    id="lattice.input_scale",
    family=Family.AGREEMENT,
    kind="agreement",
    source=f"{PAPER}, (3)-(4)",
    statement="The model equals the oracle to the same relative accuracy when its input and its biases are scaled by "
    "powers of two from 2⁻⁶⁰ to 2⁶⁰.",
    hypotheses="The activation satisfies |σ(x)| ≤ |x|. Near 0, GELU and swish are approximately x/2.",
    needs=("run_fno", "get_code_paths"),
    pinned=tuple(
        ScaledInputCase(
            NetworkCase(Box(1, 2), TensorGrid((6,)), complex_data, activation, (3, 8), channels_out=2), exponent
        )
        for activation, complex_data in (("relu", False), ("gelu", True), ("swish", False))
        for exponent in (-60, 5, 60)
    ),
)
def check_input_scale(subject: BuiltInSubject, case: ScaledInputCase) -> Iterator[Inequality]:
    network = case.network
    scale = 2.0**case.exponent
    a, weights, expected = _solve_scaled_input(case)
    tolerance = scale * network.compute_error_bounds(sup(a) / scale, get_unit_roundoff(subject)).output
    for name, path in subject.get_code_paths().items():
        output = path.run_fno(a, network.points, network.modes, weights, network.activation)
        yield compare_output(f"by {name}", output, expected, tolerance)
