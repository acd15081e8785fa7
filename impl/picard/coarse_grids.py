"""Time steps on a coarser grid of the torus, where the modes that it lacks are small against the error of the steps.

The steps are taken in segments. The spectrum after a segment selects the grid of the next one. A segment is repeated on
a finer grid if, at either end, its own grid aliases too much of F, or F is not smooth on the range of the values.
"""

import math
import operator
from collections.abc import Sequence
from functools import partial

import scipy

from .multistep import HISTORY_LENGTH
from .reaction_probes import SmoothRange
from .reactions import apply_reaction
from .spectral_operations import is_fused
from .stepping import Stepper
from .truncation import Array, Spectrum, Tails, list_axis_rates

MIN_COARSENED_VALUES = 2**13
"""With fewer values in a batch, the overhead of the calls dominates, and a coarser grid saves no time."""

MAX_TRUNCATION = 2**-20
"""The limit on the sum of the coefficients that a grid omits or aliases, relative to the largest one of the sample."""

_ERROR_FRACTION = 1 / 4
"""The limit on that sum relative to the estimated error of the time steps, in the sample where that is smallest."""

_SEGMENT_EVALUATIONS = 32
_SEGMENT_DURATION = 1 / 2
"""A coarse grid is checked after this many values of F, or after this time over max |F'| if that is later.

The first segments are shorter: they have 1, 3 and 9 steps.
"""

_MAX_POINT_FRACTION = 0.6
"""A grid with more than this fraction of the points does not repay the checks."""

_MAX_INITIAL_POINT_FRACTION = 0.3
"""The same for the first segment, which is a single step."""

CHECK_WORK = 2**18
"""A check takes as long as this much work: the values on which a kernel evaluates F, times their evaluations."""

_UNFUSED_WORK_FACTOR = 3
"""An evaluation takes this many times longer if F or the transforms run in torch."""

_MIN_CHECK_COUNT = 6
"""Coarser grids are tried while the remaining work on the full grid takes as long as this many checks."""

_MIN_WIDE_STEPS = 32
"""The number of steps until the next check of a spectrum that fills the grid and is not expected to narrow."""


def can_repay_checks(stepper: Stepper, step_count: int) -> bool:
    """Return whether coarser grids may save time in `step_count` steps."""
    return _estimate_work(stepper, math.prod(stepper.basis.grid), step_count) >= _MIN_CHECK_COUNT * CHECK_WORK


def _estimate_work(stepper: Stepper, point_count: int, step_count: int) -> int:
    """Return the work of `step_count` steps on `point_count` points of each sample. Adams steps take half as long."""
    sample_count = stepper.state.shape[: -len(stepper.grid)].numel()
    factor = 1 if is_fused(stepper.reaction, stepper.grid) else _UNFUSED_WORK_FACTOR
    krogstad_count = step_count if stepper.is_dense else min(step_count, max(HISTORY_LENGTH - stepper.index, 0))
    return sample_count * point_count * 2 * (step_count + krogstad_count) * factor


class CoarseGridSolver:
    """Takes `steps` steps with `stepper`, which is on the full grid at step 0 and has an entrywise F.

    `max_truncation` is at most `MAX_TRUNCATION`, and has its meaning. Both limits on that sum are divided by the
    growth that F can cause until the final time.
    """

    def __init__(self, stepper: Stepper, steps: int, max_truncation: float) -> None:
        self._stepper = stepper
        self._steps = steps
        self._max_truncation = max_truncation
        self._full_grid = stepper.grid
        self._horizon = steps * stepper.step
        self._smooth_range = SmoothRange(partial(apply_reaction, stepper.bind_reaction()), len(stepper.grid))
        self._tails = Spectrum.measure_state_tails(stepper, self._horizon)
        self._axis_rates = list_axis_rates(stepper.basis)
        self._time_error = 0.0
        self._tails_index = 0
        self._margin = 0
        self._is_widening = False

    def run_steps(self) -> Stepper:
        """Return the stepper after the last step."""
        grid = self._select_initial_grid()
        while self._stepper.index < self._steps:
            grid = self._run_full_segment() if grid == self._full_grid else self._run_coarse_segment(grid)
        return self._stepper

    def _select_initial_grid(self) -> tuple[int, ...]:
        """Guess the grid of the first step, in which F creates several generations of harmonics."""
        sizes = self._tails.get_min_sizes(self._max_truncation)
        factor = 4 + 5 * self._estimate_persistence([4 * size for size in sizes], 1)
        return self._select_grid([factor * size for size in sizes], _MAX_INITIAL_POINT_FRACTION)

    def _run_full_segment(self) -> tuple[int, ...]:
        """Take a segment on the full grid, and return the next grid. A spectrum that stays wide is rarely measured."""
        if self._stepper.grid != self._full_grid:
            self._stepper = self._stepper.copy_to_grid(self._full_grid)
        stepper = self._stepper
        stop_index = max(self._get_stop_index(stepper.index), stepper.index + self._is_widening * _MIN_WIDE_STEPS)
        is_checked = stop_index < self._steps and can_repay_checks(stepper, self._steps - stop_index)
        stepper.advance_state(stop_index if is_checked else self._steps)
        if stepper.index == self._steps:
            return self._full_grid
        spectrum = Spectrum(stepper, self._horizon)
        self._time_error = self._estimate_time_error(stepper, spectrum)
        tails = spectrum.measure_tails(stepper.get_forcing())
        # The range of the values only lowers the limit, so it is not needed while the spectrum fills the grid.
        is_narrow = self._select_next_grid(tails) != self._full_grid
        is_smooth = is_narrow and self._smooth_range.try_extend(*spectrum.measure_value_range())
        grid = self._select_next_grid(tails) if is_smooth else self._full_grid
        self._record_tails(tails)
        return grid

    def _run_coarse_segment(self, grid: tuple[int, ...]) -> tuple[int, ...]:
        """Take a segment on `grid` and return the next grid, or discard the segment and return a finer grid."""
        start_index = self._stepper.index
        stepper = self._stepper.copy_to_grid(grid)
        start_aliasing = 0.0
        if any(map(operator.lt, grid, self._stepper.grid)):  # otherwise the last segment has checked this state
            attenuations = self._estimate_attenuations(self._tails, self._get_stop_index(start_index))
            start_aliasing = self._measure_aliasing(stepper, Spectrum(stepper, self._horizon), attenuations)
            # Before the first step the error of the steps is unknown.
            if start_aliasing > self._compute_truncation(self._time_error if start_index else math.inf, start_index):
                return self._refine_grid(grid, start_aliasing)

        stop_index = self._get_stop_index(start_index)
        stepper.advance_state(stop_index, _SEGMENT_EVALUATIONS)
        stepper.advance_state(min(stop_index, start_index + self._count_slow_steps()))
        spectrum = Spectrum(stepper, self._horizon)
        time_error = self._estimate_time_error(stepper, spectrum)
        is_last = stepper.index == self._steps
        tails = self._tails if is_last else spectrum.measure_tails(stepper.get_forcing())
        aliasing = self._measure_aliasing(stepper, spectrum, self._estimate_attenuations(tails, stepper.index))
        truncation = self._compute_truncation(max(time_error, self._time_error), start_index)
        if start_index == 0:
            min_sizes = self._tails.get_min_sizes(truncation)
            if any(size < min(sizes) for size, *sizes in zip(grid, min_sizes, self._full_grid, strict=True)):
                return self._select_grid(list(map(max, grid, min_sizes)))
        if max(start_aliasing, aliasing) > truncation:
            return self._refine_grid(grid, aliasing)

        self._stepper = stepper
        self._time_error = time_error
        next_grid = grid if is_last else self._select_next_grid(tails)
        self._record_tails(tails)
        return next_grid if self._should_change_grid(next_grid) else grid

    def _record_tails(self, tails: Tails) -> None:
        """Keep the `tails` at the current step. After the first step, a spectrum widens unless its modes decay."""
        index = self._stepper.index
        start_sizes, sizes = (spectrum.get_min_sizes(self._max_truncation) for spectrum in (self._tails, tails))
        is_narrowing = any(map(operator.lt, sizes, start_sizes))
        self._is_widening = not is_narrowing and (index > 1 or self._estimate_persistence(sizes, 1) > 1 / 2)
        self._tails = tails
        self._tails_index = index

    def _should_change_grid(self, grid: tuple[int, ...]) -> bool:
        """Return whether `grid` is finer than the current grid on an axis, or saves more time than a change takes."""
        stepper = self._stepper
        saved_work = _estimate_work(stepper, math.prod(stepper.grid) - math.prod(grid), self._steps - stepper.index)
        return saved_work >= CHECK_WORK or any(map(operator.gt, grid, stepper.grid))

    def _measure_aliasing(self, stepper: Stepper, spectrum: Spectrum, attenuations: list[Array] | None) -> float:
        """Return the aliasing at the state of `stepper`. It is infinite if F is not finite and smooth on its range."""
        if not self._smooth_range.try_extend(*spectrum.measure_value_range()):
            return math.inf
        aliasing = spectrum.measure_aliasing(stepper.get_state_forcing(), attenuations)
        return math.inf if math.isnan(aliasing) else aliasing

    def _refine_grid(self, grid: tuple[int, ...], aliasing: float) -> tuple[int, ...]:
        """Return the grid on which to repeat a segment that had too much `aliasing` on `grid`."""
        if math.isinf(aliasing):
            return self._full_grid
        self._margin = 2 * self._margin + 1  # a spectrum that keeps widening then causes few repetitions
        return self._select_grid([1.1 * size for size in grid])

    def _count_slow_steps(self) -> int:
        """Return the number of steps in `_SEGMENT_DURATION`, over which F changes the spectrum little."""
        rate = max(self._smooth_range.lipschitz, 1 / self._horizon)
        return int(_SEGMENT_DURATION / (rate * self._stepper.step))

    def _get_stop_index(self, index: int) -> int:
        """Return the last possible end of the segment from `index`. The last sixth of `evolve` is a separate one."""
        last_start = self._steps if self._stepper.is_dense else self._steps - self._steps // 6
        return min(3 * index + 1, last_start if index < last_start else self._steps)

    def _select_next_grid(self, tails: Tails) -> tuple[int, ...]:
        """Return the grid that the next segment probably needs, from `tails` and those before the last segment."""
        index = self._stepper.index
        truncation = self._compute_truncation(self._time_error, index)
        stop_index = self._get_stop_index(index)
        start_sizes, sizes = (
            segment_tails.get_min_sizes(truncation, self._estimate_attenuations(segment_tails, stop_index))
            for segment_tails in (self._tails, tails)
        )
        if index == 1:
            growth_factor, max_growth = 1.0, self._estimate_persistence(sizes, 1) / 2
        else:  # without diffusion, a spectrum widens about linearly in time
            step_count = min(stop_index - index, max(_SEGMENT_EVALUATIONS // 4, self._count_slow_steps()))
            length_ratio = step_count / (index - self._tails_index)
            growth_factor = 1 + max(length_ratio - 1, 0) * self._estimate_persistence(sizes, index / 8)
            max_growth = growth_factor / 2
        growths = (growth_factor * max(size - start, 0) for start, size in zip(start_sizes, sizes, strict=True))
        return self._select_grid(
            [size + min(max_growth * size, growth) for size, growth in zip(sizes, growths, strict=True)]
        )

    def _estimate_attenuations(self, tails: Tails, index: int) -> list[Array] | None:
        """Return how much of an error at step `index` reaches the result, or None if that step is a result."""
        if self._stepper.is_dense or index == self._steps:
            return None
        return tails.estimate_attenuations(self._axis_rates, (self._steps - index) * self._stepper.step)

    def _estimate_time_error(self, stepper: Stepper, spectrum: Spectrum) -> float:
        """Return the smallest relative error among the samples. After an Adams step it is the previous estimate."""
        estimate = stepper.estimate_error()
        if estimate is None:
            return self._time_error
        # Adams steps can be far more accurate than Krogstad's, of which only the first few are certain.
        krogstad_fraction = 1 if stepper.is_dense else min(1, HISTORY_LENGTH / self._steps)
        return krogstad_fraction * spectrum.measure_min_error(estimate)

    def _compute_truncation(self, time_error: float, index: int) -> float:
        """Return the limit at step `index`. By the maximum principle, an error grows at most like exp(t max F')."""
        remaining_time = self._horizon - index * self._stepper.step
        damping = math.exp(-self._smooth_range.max_slope * remaining_time)
        # The estimate is that of a horizon over which F changes u substantially. A shorter one accumulates less.
        accumulation = min(1, self._smooth_range.lipschitz * self._horizon / 2)
        return damping * min(self._max_truncation, _ERROR_FRACTION * accumulation * time_error)

    def _estimate_persistence(self, sizes: list[int], step_count: float) -> float:
        """Return about 1 if the highest modes of a grid with `sizes` outlast `step_count` steps, or else about 0."""
        rate = min(rates[min(size // 2, len(rates) - 1)] for rates, size in zip(self._axis_rates, sizes, strict=True))
        return 1 / (1 + float(rate) * step_count * self._stepper.step)

    def _select_grid(self, min_sizes: Sequence[float], max_fraction: float = _MAX_POINT_FRACTION) -> tuple[int, ...]:
        """Return a grid with `min_sizes` points, a margin and fast FFTs, or the full grid if it is not much larger."""
        fast_sizes = (
            4 * int(scipy.fft.next_fast_len(math.ceil((size + self._margin) / 4), real=True)) for size in min_sizes
        )
        grid = tuple(map(min, fast_sizes, self._full_grid))
        return grid if math.prod(grid) <= max_fraction * math.prod(self._full_grid) else self._full_grid
