"""The checks that the claims about `heat_solver` and about `picard` share."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np

from fnocheck.core.errors import ViolationError

from .. import fourier
from ..engine.batches import BATCH_SIZES, compare_batches
from ..engine.interface import has_capability
from ..engine.measurements import Inequality, sup
from ..engine.rates import FLOOR_MARGIN, Series
from ..engine.rounding import get_unit_roundoff
from .cases import EvolutionCase
from .comparison import Comparison, Stepper

ORDER_MARGIN = 0.5
"""A fitted order may be this much below the declared one, which is half the distance to the next lower order."""

MAX_FITTED_POINT_COUNT = 7

MIN_SPECTRAL_ORDER = 8
"""The order in space that a subject without `space_order` must reach, unless its error is at the rounding floor."""

_MAX_VALUE_COUNT_FOR_ALL_BATCH_SIZES = 40
"""The limit on points × steps up to which a case runs every batch size."""

_MIN_FLOOR_RATIO = 2
"""An error is fitted if it exceeds this many times the rounding floor, which is a worst case."""

_NOISE_MARGIN = 3
"""The factor on measured rounding noise. With `_MIN_FLOOR_RATIO`, rounding is at most a sixth of a fitted error."""


def check_agreement(subject: Stepper, case: EvolutionCase) -> Iterator[Inequality]:
    """Compare the subject's output, extrapolated to h = 0, with the oracle's."""
    yield compare_extrapolation(Comparison(subject, case))


def compare_extrapolation(comparison: Comparison, label: str = "the error as h → 0") -> Inequality:
    extrapolation = comparison.extrapolate()
    error = sup(extrapolation.value - comparison.exact)
    return Inequality(label, error, extrapolation.tolerance + comparison.compute_space_tolerance())


def check_agreement_and_batches(subject: Stepper, case: EvolutionCase) -> Iterator[Inequality]:
    """Run `check_agreement`, and compare the method's batched form, if the subject has one, with single calls."""
    comparison = Comparison(subject, case)
    yield compare_extrapolation(comparison)
    batch_method_name = f"{comparison.method_name}_batch"
    if not has_capability(subject, batch_method_name):
        return
    step_count = case.stable_step_count
    # Each sample is resolved, and within the range of u0 or between that and 0.
    samples = [np.roll(comparison.u0, index, axis=-1) / (1 + index) for index in range(3)]
    is_small = comparison.u0.size * step_count <= _MAX_VALUE_COUNT_FOR_ALL_BATCH_SIZES
    yield from compare_batches(
        subject,
        lambda batch: comparison.call_method(batch_method_name, batch, step_count),
        samples,
        [comparison.call_method(comparison.method_name, sample, step_count) for sample in samples],
        BATCH_SIZES if is_small else (3,),
        2 * comparison.compute_rounding_tolerance(step_count),
    )


def check_end_time(subject: Stepper, case: EvolutionCase) -> Iterator[Inequality]:
    """Compare one run, without extrapolation, with the oracle under the tolerance of a first-order scheme."""
    comparison = Comparison(subject, case)
    step_count = case.stable_step_count
    tolerance = (
        comparison.compute_first_order_tolerance(step_count)
        + comparison.compute_rounding_tolerance(step_count)
        + comparison.compute_space_tolerance()
    )
    error = sup(comparison.run_subject(step_count) - comparison.exact)
    yield Inequality(f"{step_count} steps to T = {case.horizon:g}", error, tolerance)


def check_time_order(subject: Stepper, case: EvolutionCase) -> Iterator[Series]:
    yield measure_time_order(Comparison(subject, case))


def measure_time_order(comparison: Comparison) -> Series:
    """Measure the change on halving h at up to 16 step counts, four per octave, until it stalls at the rounding floor.

    Raises:
        ViolationError: if the output at the last step count is not near the exact solution.
    """
    case = comparison.case
    run_subject = cache(comparison.run_subject)
    changes: dict[float, float] = {}
    for octave, quarter_count in product(range(4), (4, 5, 6, 7)):
        step_count = case.stable_step_count * quarter_count * 2**octave // 4
        changes[step_count] = sup(run_subject(2 * step_count)[::2] - run_subject(step_count))
        floor = comparison.compute_rounding_tolerance(2 * step_count)
        last_changes = list(changes.values())[-4:]
        is_decreasing = last_changes[-1] < last_changes[0] / 1.5  # at order 1 the ratio would be 1.75
        if len(last_changes) == 4 and max(last_changes) <= floor and not is_decreasing:
            break
    tolerance = comparison.compute_first_order_tolerance(step_count) + comparison.compute_space_tolerance() + floor
    if sup(run_subject(step_count)[-1] - comparison.exact[-1]) > tolerance:
        raise ViolationError("the steps do not converge to the solution")
    label = f"F = {comparison.reaction.expr}, d = {len(case.grid)}: the change on halving h"
    changes, floor = _truncate_at_noise(comparison, changes, floor)
    return _create_series(label, "time steps", changes, comparison.order, floor)


def _truncate_at_noise(
    comparison: Comparison, changes: dict[float, float], floor: float
) -> tuple[dict[float, float], float]:
    """Return `changes`, by step count, up to the first that is only rounding noise, and the floor at that step count.

    The worst-case `floor` would hide the order in float32. If the changes have stopped decreasing, they show the
    actual noise. If they have not, the noise is smaller than they are.
    """
    last_changes = list(changes.values())[-4:]
    min_noise = get_unit_roundoff(comparison.subject) * comparison.amplitude
    noise = _NOISE_MARGIN * max(*last_changes, min_noise) if last_changes[-1] <= floor else floor
    floors = {count: min(noise, comparison.compute_rounding_tolerance(2 * int(count))) for count in changes}
    last_above_floor = max((count for count in changes if changes[count] > _MIN_FLOOR_RATIO * floors[count]), default=0)
    # The floor grows with the step count, so the series ends at the first count that reaches it.
    last_count = min((count for count in changes if count > last_above_floor), default=max(changes))
    return {count: change for count, change in changes.items() if count <= last_count}, floors[last_count]


def check_space_order(subject: Stepper, case: EvolutionCase) -> Iterator[Series]:
    """Measure the error at T, extrapolated to h = 0, on six grids of 1 to 2.5 times the case's sides."""
    errors = {}
    floor = 0.0
    for factor in (1, 1.25, 1.5, 1.75, 2, 2.5):
        comparison = Comparison(subject, replace(case, grid=tuple(round(factor * side) for side in case.grid)))
        extrapolation = comparison.extrapolate()
        errors[factor * case.grid[0]] = fourier.compute_rms((extrapolation.value - comparison.exact)[-1:])
        floor = max(floor, extrapolation.tolerance + comparison.compute_space_tolerance(spectral=True))
    label = f"F = {case.nonlinearity.expr}, d = {len(case.grid)}"
    order = comparison.declarations.space_order or MIN_SPECTRAL_ORDER
    yield _create_series(label, "points on axis 0", errors, order, floor)


def _create_series(label: str, variable: str, errors: dict[float, float], order: float, floor: float) -> Series:
    """Return the series of `errors`, by size, in which only the largest sizes above `floor` are fitted."""
    sizes_above_floor = [size for size, error in errors.items() if error > _MIN_FLOOR_RATIO * floor]
    return Series(
        label=label,
        variable=variable,
        sizes=list(errors),
        errors=list(errors.values()),
        theory=-order,
        margin=ORDER_MARGIN,
        sharp=False,
        floor=floor * _MIN_FLOOR_RATIO / FLOOR_MARGIN,
        asymptotic_from=min(sizes_above_floor[-MAX_FITTED_POINT_COUNT:], default=0),
        floor_passes=True,
    )
