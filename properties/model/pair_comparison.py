"""Decides whether a quantity differs between a reference and a candidate by more than rounding explains."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from fnocheck.core.arrays import Array
from fnocheck.core.causes import Cause
from fnocheck.core.errors import ViolationError
from fnocheck.core.graph import NodeKind
from fnocheck.core.phase_errors import PhaseErrors

from ..engine.protocols.model_pairs import SupportsComparison
from .calls import describe_shapes, is_finite
from .pair_differences import NOISE_FACTOR, Difference, ErrorModel, measure_difference
from .pair_noise import displace_arrays, measure_pair_noise, measure_phase_noise
from .pair_quantities import Item, Outputs, Role

CONSTANT_ROUNDING_COUNT = 64
"""The roundings by which the constants of two correct models, such as folded weights, may change the signal."""

PHASE_ROUNDING_COUNT = 4
"""The roundings of the phase 2 pi j k / n that the tolerance allows: one for pi, and one for each operation."""

_MAX_UNMEASURED_RATIO = 0.5
"""Above this fraction of the minimum tolerance, the noise is measured, so that a large reported ratio is exact."""

_CLEAR_RATIO = 16
_MIN_CLEAR_SIZE = 64

_CONFIRMATION_STEP = 1e-3
_CONFIRMATION_COUNT = 4
"""Rounding can put one activation on different sides of a kink in the two models, which changes a gradient by far more
than a rounding. Unlike a fault, that does not recur on each of several nearby inputs."""

_USES_ONLY_FFTS: WeakKeyDictionary[SupportsComparison, bool] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class ItemResult:
    """The values of one item in the two models, and their difference."""

    item: Item
    expected: Array
    actual: Array
    difference: Difference

    @property
    def differs(self) -> bool:
        return self.difference.ratio > 1

    @property
    def is_clearly_different(self) -> bool:
        """Whether another sample of the noise could not explain the difference either."""
        return self.difference.ratio > _CLEAR_RATIO and self.expected.size >= _MIN_CLEAR_SIZE


def compare_quantity(quantity: Outputs, is_confirmed: bool = False) -> list[ItemResult]:
    """Return the result of each non-empty array of `quantity`. The noise is measured only if a result depends on it.

    A difference must recur on nearby inputs, unless an earlier comparison has shown that it `is_confirmed`.

    Raises:
        NotImplementedError: if the reference cannot evaluate the quantity, or the candidate declares that limit.
        ViolationError: if the candidate crashes, or an array of it has another shape or is not finite.
    """
    noises: list[Array] = []
    results = _compare_at(quantity, quantity.arguments, noises)
    if not any(result.is_clearly_different for result in results):
        noises.clear()  # The sample may be small by chance, so the confirmations share a second one.
    for seed in range(1, 1 + (_CONFIRMATION_COUNT if quantity.is_gradient else 1)):
        differing = [result for result in results if result.differs]
        if is_confirmed or not differing:
            break
        with suppress(NotImplementedError):  # The reference is not finite nearby.
            nearby = _compare_at(quantity, displace_arrays(quantity.arguments, _CONFIRMATION_STEP, seed), noises)
            results = [
                nearby_result if result.differs and not nearby_result.differs else result
                for result, nearby_result in zip(results, nearby, strict=True)
            ]
    return results


def _compare_at(quantity: Outputs, arguments: Sequence[Array], noises: list[Array]) -> list[ItemResult]:
    """Compare at `arguments`. If the noise is needed and `noises` is empty, it is measured and stored there."""
    pair = quantity.pair
    expected = quantity.evaluate("reference", arguments)
    if not is_finite(expected):
        message = f"the reference's result is not finite on inputs of shape {describe_shapes(quantity.inputs)}"
        if quantity.is_example and not quantity.is_gradient and arguments is quantity.arguments:
            raise FloatingPointError(message)
        raise NotImplementedError(message)
    actual = quantity.evaluate("candidate", arguments)
    for item, expected_array, actual_array in zip(quantity.items, expected, actual, strict=True):
        _validate_array(item.name, expected_array, actual_array)

    def compare_items(errors: ErrorModel, noises: Sequence[Array | None]) -> list[ItemResult]:
        return [
            ItemResult(item, *arrays, measure_difference(*arrays, item.axes, replace(errors, noise=noise)))
            for item, noise, arrays in zip(quantity.items, noises, zip(expected, actual, strict=True), strict=True)
            if arrays[0].size
        ]

    unit_roundoff = max(pair.reference.unit_roundoff, pair.candidate.unit_roundoff)
    constant_roundoff = min(unit_roundoff, 2.0**-24)  # Constants are computed in at least single precision.
    errors = ErrorModel(unit_roundoff, CONSTANT_ROUNDING_COUNT * constant_roundoff)
    results = compare_items(errors, [None] * len(expected))
    if all(result.difference.ratio <= _MAX_UNMEASURED_RATIO for result in results):
        return results
    if not noises:
        centres: dict[Role, list[Array]] = {"reference": expected, "candidate": actual}
        noises[:] = measure_pair_noise(quantity, arguments, centres)
        phase_error = PHASE_ROUNDING_COUNT * constant_roundoff / NOISE_FACTOR
        phase_errors = PhaseErrors(phase_error, seed=int(arguments is not quantity.arguments))
        if not _uses_only_ffts(pair) and (changes := measure_phase_noise(quantity, arguments, centres, phase_errors)):
            noises[:] = map(np.add, noises, changes)
    return compare_items(errors, noises)


def _validate_array(name: str, expected: Array, actual: Array) -> None:
    if actual.shape != expected.shape:
        message = f"{name} has the shape {actual.shape} in the candidate, and {expected.shape} in the reference"
        raise ViolationError(message, Cause.MALFORMED)
    if np.iscomplexobj(actual) != np.iscomplexobj(expected):
        message = f"{name} has the dtype {actual.dtype} in the candidate, and {expected.dtype} in the reference"
        raise ViolationError(message, Cause.MALFORMED)
    if nonfinite_count := np.count_nonzero(~np.isfinite(actual)):
        message = f"{name} has {nonfinite_count} values that are not finite in the candidate, and none in the reference"
        raise ViolationError(message, Cause.NOT_FINITE)


def _uses_only_ffts(pair: SupportsComparison) -> bool:
    """Return whether both models transform the same positive number of axes by FFT, so that none has a DFT matrix."""
    if pair not in _USES_ONLY_FFTS:
        _USES_ONLY_FFTS[pair] = False
        with suppress(NotImplementedError):
            counts = {
                sum(len(node.axes) for node in graph.live_nodes if node.kind is NodeKind.FFT)
                for graph in (model.trace_model(pair.example_inputs) for model in (pair.candidate, pair.reference))
            }
            _USES_ONLY_FFTS[pair] = len(counts) == 1 and 0 not in counts
    return _USES_ONLY_FFTS[pair]
