"""Measures the difference between two arrays against the rounding noise, in norm, pointwise and mode by mode."""

import math
from dataclasses import dataclass

import numpy as np

from fnocheck.core.arrays import Array

NOISE_FACTOR = 8
"""The allowed multiple of the measured standard deviation of the rounding errors."""

MAX_LISTED_MODE_COUNT = 6

_COMPLETE_ENERGY_FRACTION = 0.99
_LISTED_MODE_RATIO = 0.25
"""A mode is listed if it has this fraction of the largest difference. Activations spread smaller ones to all modes."""


@dataclass(frozen=True)
class Axes:
    """The axes of a compared array. All others are channels, each of which has its own tolerance."""

    batch_axis: int | None = None
    spatial_axes: tuple[int, ...] = ()

    def find_order(self, rank: int) -> tuple[int, ...]:
        """Return the axes in the order channels, batch, space."""
        return tuple(sorted(range(rank), key=lambda axis: (axis in self.spatial_axes, axis == self.batch_axis)))

    def find_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Return (channels, samples, *grid). Without spatial axes, every value is a sample of one channel."""
        if not self.spatial_axes:
            return (1, -1)
        return (-1, 1 if self.batch_axis is None else shape[self.batch_axis], *(shape[i] for i in self.spatial_axes))

    def arrange(self, array: Array) -> Array:
        """Return `array` in double precision, with the shape of `find_shape`."""
        widened = array.astype(np.result_type(array, np.float64))
        return widened.transpose(self.find_order(array.ndim)).reshape(self.find_shape(array.shape))


@dataclass(frozen=True)
class ErrorModel:
    """The errors that two correct evaluations of one array may have between them.

    Attributes:
        unit_roundoff: that of the less precise model.
        constant_error: the relative error of constants such as weights. It scales with the signal.
        noise: a sample of the errors that depend on the input, with the shape of the array, or None if not measured.
    """

    unit_roundoff: float
    constant_error: float
    noise: Array | None = None


@dataclass(frozen=True)
class Difference:
    """The measure of a difference that is largest relative to its tolerance.

    Attributes:
        measure: its description, such as "the amplitude of mode (1, 2)".
        expression: code that computes it from the array `difference` in the arrangement of `Axes.arrange`.
        observed: its value.
        tolerance: its allowed value.
        is_resolved: whether the tolerance of a channel is below a quarter of the size of its values.
        is_variation_resolved: whether it is below the size of the part that varies in space.
    """

    measure: str
    expression: str
    observed: float
    tolerance: float
    is_resolved: bool
    is_variation_resolved: bool

    @property
    def ratio(self) -> float:
        return float(_divide(np.array(self.observed), np.array(self.tolerance)))


def measure_difference(expected: Array, actual: Array, axes: Axes, errors: ErrorModel) -> Difference:
    """Compare two finite arrays of equal shape."""
    signal = axes.arrange(expected)
    difference = axes.arrange(actual) - signal
    noise = np.zeros(signal.shape) if errors.noise is None else axes.arrange(errors.noise)
    value_axes = tuple(range(1, signal.ndim))
    grid_axes = value_axes[1:]
    mean = signal.mean(grid_axes, keepdims=True) if grid_axes else np.zeros((1, 1))
    variation = signal - mean
    magnitude = compute_rms(signal, value_axes)
    last_rounding = 2 * errors.unit_roundoff  # one rounding of the result in each model
    noise_rms = np.maximum(compute_rms(noise, value_axes), last_rounding * magnitude)
    variation_rms = compute_rms(variation, value_axes)
    rms_tolerance = NOISE_FACTOR * noise_rms + errors.constant_error * variation_rms
    noise_sup = np.maximum(_compute_sup(noise), last_rounding * _compute_sup(signal))
    sup_tolerance = NOISE_FACTOR * noise_sup + errors.constant_error * _compute_sup(variation)
    measures = [
        ("the root mean square", "compute_rms(difference[{}])", compute_rms(difference, value_axes), rms_tolerance),
        ("the largest value", "np.abs(difference[{}]).max()", _compute_sup(difference), sup_tolerance + rms_tolerance),
    ]
    if grid_axes:
        spectrum = compute_amplitudes(variation)
        # A rounded twiddle factor moves a part of each mode to the modes that differ from it on one axis.
        leak = sum(np.expand_dims(compute_rms(spectrum, (axis,)), axis) for axis in range(1, spectrum.ndim))
        # The errors of a function such as erf vary smoothly, so a single mode can have all of one rounding.
        floor = noise_rms * max(1, NOISE_FACTOR / math.sqrt(spectrum[0].size))
        mode_tolerance = NOISE_FACTOR * compute_amplitudes(noise) + errors.constant_error * (spectrum + leak)
        mode_tolerance += np.expand_dims(floor, value_axes[:-1])
        mode_tolerance[:, *(0,) * len(grid_axes)] = np.inf  # The root mean square covers the mean.
        expression = f"compute_rms(np.fft.fftn(difference, axes={grid_axes}, norm='forward')[{{}}, :, {{}}])"
        measures.append(("the amplitude of mode", expression, compute_amplitudes(difference), mode_tolerance))
    # Of the measures that exceed their tolerance, the first is the simplest to report.
    measure, expression, observed, tolerance = max(measures, key=lambda row: min(_divide(*row[2:]).max(), 2))
    index = tuple(map(int, np.unravel_index(_divide(observed, tolerance).argmax(), observed.shape)))
    if mode_index := index[1:]:
        measure += f" {format_mode(mode_index, signal.shape[2:], not np.iscomplexobj(difference))}"
    return Difference(
        measure=measure + (f" of channel {index[0]}" if len(signal) > 1 else ""),
        expression=expression.format(index[0], ", ".join(map(str, mode_index))),
        observed=float(observed[index]),
        tolerance=float(tolerance[index]),
        is_resolved=bool((rms_tolerance <= magnitude / 4).any()),
        is_variation_resolved=bool((rms_tolerance <= variation_rms).any()),
    )


def describe_modes(expected: Array, actual: Array, axes: Axes) -> str:
    """Return which modes differ most, such as "in mode (1, 2)". Of a real array's modes k and -k, one is named."""
    difference = axes.arrange(actual) - axes.arrange(expected)
    amplitudes = compute_rms(compute_amplitudes(difference), (0,))
    noise_level = min(3 * np.median(amplitudes), amplitudes.max() / 2)
    indices = np.argwhere(amplitudes >= max(_LISTED_MODE_RATIO * amplitudes.max(), noise_level))
    indices = indices[np.argsort(-amplitudes[*indices.T], kind="stable")]
    is_real = not np.iscomplexobj(difference)
    modes = list(dict.fromkeys(format_mode(tuple(index), amplitudes.shape, is_real) for index in indices.tolist()))
    listed = ", ".join(modes[:MAX_LISTED_MODE_COUNT])
    if len(modes) > MAX_LISTED_MODE_COUNT:
        return f"in at least {len(modes)} modes, most in {listed}"
    is_complete = np.sum(amplitudes[*indices.T] ** 2) >= _COMPLETE_ENERGY_FRACTION * np.sum(amplitudes**2)
    return f"{'in' if is_complete else 'most in'} mode{'s' * (len(modes) > 1)} {listed}"


def format_mode(index: tuple[int, ...], grid: tuple[int, ...], is_real: bool) -> str:
    """Return the wavenumber of the FFT bin `index`. If `is_real`, its last nonzero component is made positive."""
    signs = (1, -1) if is_real else (1,)
    modes = [[size // 2 - (size // 2 - sign * i) % size for i, size in zip(index, grid, strict=True)] for sign in signs]
    return f"({', '.join(map(str, max(modes, key=lambda mode: mode[::-1])))})"


def compute_rms(array: Array, axes: tuple[int, ...] | None = None) -> Array:
    """Return the root mean square of the absolute values over `axes`."""
    return np.asarray(np.sqrt(np.mean(np.square(np.abs(array), dtype=float), axes)))


def compute_amplitudes(array: Array) -> Array:
    """Map (channels, samples, *grid) to the amplitudes (channels, *grid), as the root mean square over the samples."""
    return compute_rms(np.fft.fftn(array, axes=range(2, array.ndim), norm="forward"), (1,))


def _compute_sup(array: Array) -> Array:
    return np.asarray(np.abs(array).reshape(len(array), -1).max(1))


def _divide(observed: Array, tolerance: Array) -> Array:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(observed == 0, 0, observed / tolerance)
