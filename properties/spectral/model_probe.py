"""Measures a model as a black box: the signal of its spectral path, and the rounding noise that it must exceed.

Biases and skip paths dominate a model's output, so a tolerance relative to that output would hide the spectral path.
The spectral signal is measured by swapping two blocks of the input along one axis and observing distant points. It is
zero for pointwise layers and local stencils, and for normalisation and pooling, which ignore the order of the points.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from math import sqrt
from typing import Any

import numpy as np

from fnocheck.core.arrays import Shape
from fnocheck.core.causes import Cause
from fnocheck.core.errors import InconclusiveError, ViolationError

from .. import fourier
from ..engine.measurements import Array, Inequality, require_inequality
from ..engine.protocols.layers import SupportsWholeModel
from ..engine.unsupported import suppress_unsupported
from .cases import LayerCase
from .probe import Probe

MAX_LAYER_COUNT = 16
"""The worst-case rounding of this many layers is allowed."""

NOISE_FACTOR = 8
"""The allowed multiple of the measured rounding noise."""

MIN_SIGNAL_RATIO = 8
"""A case is inconclusive unless the spectral signal is this many times the tolerance."""

TARGET_SIGNAL_RATIO = 2**10
"""The input's amplitude is raised until the spectral signal is this many times the allowed noise."""

SWAP_AXIS_SIZE = 64
"""The length of the axis along which blocks are swapped. The observed points are at least 16 points from them."""

_AMPLITUDES = tuple(16.0**power for power in range(7))
_BLOCK_AMPLITUDES = tuple(2.0**power for power in (10, 20, 30, 40))
_NOISE_DRAW_COUNT = 3


@dataclass(frozen=True)
class SwapResponse:
    """The root mean square change of the output when two blocks of the input are swapped.

    Attributes:
        amplitude: the amplitude of the blocks.
        distant: the change at the observed points, which is the spectral signal.
        total: the change at all points.
        noise: the change that rounding may cause at the observed points.
    """

    amplitude: float
    distant: float
    total: float
    noise: float

    @property
    def signal_ratio(self) -> float:
        return self.distant / self.noise


@dataclass(frozen=True)
class _BlockSwap:
    """An input, its output, and the change of that output when two blocks along the grid's `axis` are swapped."""

    x: Array
    output: Array
    change: Array
    axis: int
    distant_indices: range

    @property
    def distant_change(self) -> float:
        return fourier.compute_rms(self.select_distant_points(self.change))

    def select_distant_points(self, field: Array) -> Array:
        return field.take(self.distant_indices, self.axis + 1)


class ModelProbe(Probe):
    """A probe of `whole_model`."""

    case: LayerCase

    def __init__(self, subject: SupportsWholeModel, case: LayerCase) -> None:
        super().__init__(subject, case, layer=subject.whole_model(*case.get_arguments(case.seed)), scale=1)

    def create_smooth_field(self, grid: Shape, axes: range) -> Array:
        """Return one function on any grid, with the modes -1, 0 and 1 along `axes`, at the calibrated amplitude."""
        random = np.random.RandomState(self.case.seed % 2**32)
        field = np.ones((self.case.channels[0], *grid), complex)
        for axis in axes:
            waves = np.stack(
                [fourier.build_wave(tuple(k * np.eye(len(grid), dtype=int)[axis]), grid) for k in (-1, 0, 1)]
            )
            field += np.tensordot(random.uniform(-0.5, 0.5, (len(field), 3, 2)) @ [1, 1j], waves, 1)
        return self.calibration.amplitude * (field if self.case.complex_data else field.real)

    def create_rough_field(self) -> Array:
        """Return noise plus a smooth field, at the calibrated amplitude."""
        grid = self.case.grid
        return self.calibration.amplitude * self.sample_noise() + self.create_smooth_field(grid, range(len(grid)))

    def measure_tolerance(self, x: Array) -> float:
        """Return the allowed root mean square difference of two outputs for inputs like `x`.

        It is the measured noise plus the worst-case rounding of the spectral signal. It never exceeds the worst-case
        rounding of the entire output, so that a model with too little precision does not benefit from its noise.
        """
        output = self.apply(x)
        relative_tolerance = self._compute_relative_rounding(x.shape[1:])
        worst_case = relative_tolerance * max(self._measure_slope(x, output), fourier.compute_rms(output))
        return min(worst_case, self._measure_noise(x, output) + relative_tolerance * self.calibration.distant)

    def require_signal(self, tolerance: float) -> None:
        """Raise InconclusiveError if a fault in the spectral path could be smaller than `tolerance`."""
        if (signal := self.calibration.distant) < MIN_SIGNAL_RATIO * tolerance:
            raise InconclusiveError(
                f"the spectral path changes the output by {signal:.1e}, which is less than {MIN_SIGNAL_RATIO} times "
                f"the rounding tolerance {tolerance:.1e} of {self.declarations.dtype}"
            )

    @cached_property
    def calibration(self) -> SwapResponse:
        """The response at the input amplitude that best separates the spectral signal from rounding.

        Raises:
            ViolationError: if the model is random or has no spectral path.
        """
        self._require_repeatable()
        responses = [self._measure_swap(1, 1)]
        further_responses = self._measure_swaps(_AMPLITUDES[1:], scale_background=True)
        while responses[-1].signal_ratio < TARGET_SIGNAL_RATIO and (response := next(further_responses, None)):
            responses.append(response)
        if all(response.signal_ratio <= 1 for response in responses):
            self._require_spectral_path(responses)
        # A larger amplitude must gain more than its square root, which it does not once the activations saturate.
        return max(responses, key=lambda response: response.signal_ratio / sqrt(response.amplitude))

    def _validate_dtype(self, dtype: np.dtype[Any]) -> None:
        """Reject a less precise output dtype: pointwise rounding violates no invariant of a model."""
        if dtype.kind in "fc" and np.finfo(dtype).eps > self.epsilon:
            message = f"the subject declares {self.declarations.dtype}, but the model's output has dtype {dtype}"
            raise ViolationError(message, Cause.PRECISION)

    def _require_repeatable(self) -> None:
        x = self.sample_noise()
        output = self.apply(x)
        difference = fourier.compute_rms(self.apply(x) - output)
        tolerance = NOISE_FACTOR * self.epsilon * fourier.compute_rms(output)
        if difference > tolerance:
            tolerance += self._compute_relative_rounding(self.case.grid) * self._measure_slope(x, output)
        require_inequality(Inequality("the same input twice", difference, tolerance), Cause.HISTORY)

    def _require_spectral_path(self, responses: list[SwapResponse]) -> None:
        """Raise ViolationError if the model is constant or local.

        Large blocks in a small background make a weak spectral path exceed the skip path at the observed points.
        """
        if any(response.signal_ratio > 1 for response in self._measure_swaps(_BLOCK_AMPLITUDES)):
            return
        if not any(response.total for response in responses):
            raise ViolationError("the output does not depend on the input", Cause.MODEL)
        if any(response.total > MIN_SIGNAL_RATIO**2 * response.noise for response in responses):
            raise ViolationError(
                "along every axis, swapping two blocks of the input changes the output only near those blocks",
                Cause.POINTWISE,
            )

    def _measure_swaps(self, amplitudes: tuple[float, ...], scale_background: bool = False) -> Iterator[SwapResponse]:
        """Yield a response for each amplitude, up to the first at which the model overflows or rejects the input."""
        with suppress(Exception):
            for amplitude in amplitudes:
                with np.errstate(all="ignore"):
                    response = self._measure_swap(amplitude, amplitude if scale_background else 1)
                yield response

    def _measure_swap(self, amplitude: float, background: float) -> SwapResponse:
        """Return the response along the axis on which it is largest."""
        swaps = [self._swap_along_axis(axis, amplitude, background) for axis in range(len(self.case.grid))]
        swap = max(swaps, key=lambda swap: swap.distant_change)
        noise = self._measure_noise(swap.x, swap.output, swap.select_distant_points)
        return SwapResponse(amplitude, swap.distant_change, fourier.compute_rms(swap.change), noise)

    def _swap_along_axis(self, axis: int, amplitude: float, background: float) -> _BlockSwap:
        """Swap blocks on the first supported grid of these: long on `axis`, long on every axis, the case's."""
        grid = self.case.grid
        square_grid = (SWAP_AXIS_SIZE if len(grid) < 3 else SWAP_AXIS_SIZE // 2,) * len(grid)
        for long_grid in ((*grid[:axis], SWAP_AXIS_SIZE, *grid[axis + 1 :]), square_grid):
            with suppress_unsupported(self.subject):
                return self._swap_blocks(long_grid, axis, amplitude, background)
        return self._swap_blocks(grid, axis, amplitude, background)

    def _swap_blocks(self, grid: Shape, axis: int, amplitude: float, background: float) -> _BlockSwap:
        """Swap the first two blocks along `axis`, which have `amplitude`, in noise of the amplitude `background`."""
        side = grid[axis]
        width = max(1, side // 8)
        x = self.sample_noise(grid)
        points = np.moveaxis(x, axis + 1, 0)
        points[:width] += 2
        points[: 2 * width] *= amplitude
        points[2 * width :] *= background
        swapped = points.copy()
        # The shift along the other axes detects a factorised layer that keeps only the mode 0 of each axis.
        block_axes = (0, *range(2, x.ndim))
        swapped[: 2 * width] = np.roll(points[: 2 * width], (width, *[1] * (len(grid) - 1)), block_axes)
        output = self.apply(x)
        change = self.apply(np.moveaxis(swapped, 0, axis + 1)) - output
        return _BlockSwap(x, output, change, axis, range(side // 2, min(side, side // 2 + 2 * width)))

    def _measure_noise(self, x: Array, output: Array, select_points: Callable[[Array], Array] = np.asarray) -> float:
        """Return `NOISE_FACTOR` times the rounding noise of `output`, which is positive.

        A relative step of epsilon^(2/3) changes every rounding, and its second difference has no other part.
        """
        noise = max(
            self.epsilon * fourier.compute_rms(select_points(output)), float(np.finfo(self.declarations.dtype).tiny)
        )
        steps = self.epsilon ** (2 / 3) * x * self.random.standard_normal((_NOISE_DRAW_COUNT, *x.shape))
        # The terms of one difference have the same index in their batches, so a batch fault does not count as noise.
        centres = self.apply_each([x] * len(steps)) if self.merged_batch_size > 1 else [output] * len(steps)
        for above, below, centre in zip(self.apply_each(x + steps), self.apply_each(x - steps), centres, strict=True):
            noise = max(noise, fourier.compute_rms(select_points(above + below - 2 * centre)))
        return NOISE_FACTOR * noise

    def _measure_slope(self, x: Array, output: Array) -> float:
        """Return the change of the output per relative change of `x`."""
        step = 2.0**-6
        return (
            fourier.compute_rms(self.apply(x + step * fourier.compute_rms(x) * self.sample_noise(x.shape[1:])) - output)
            / step
        )

    def _compute_relative_rounding(self, grid: Shape) -> float:
        """Return the worst-case relative difference of two outputs on `grid`."""
        return (
            MAX_LAYER_COUNT
            * self.epsilon
            * max(self.case.count_roundings(grid), self.case.count_roundings(self.case.grid))
        )
