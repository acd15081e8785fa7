"""Creates inputs that resemble a model's example, on another batch size or grid."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from ...core.arrays import Array, Shape, sup
from ...core.model_layout import ArrayLayout, ModelLayout

_AFFINE_TOLERANCE = 1e-5
"""Relative to the largest value. It admits coordinates that were computed in float32."""

_SMOOTH_MAX_MODE = 1


def create_inputs(
    examples: Sequence[Array], layout: ModelLayout, batch_size: int | None, grid: Shape | None, seed: int, smooth: bool
) -> list[Array]:
    """Return one array for each of `examples`. `SupportsModel.create_inputs` describes the parameters."""
    if grid is not None and len(grid) != len(layout.grid):
        raise ValueError(f"grid must have {len(layout.grid)} sizes, got {grid}")
    arrays = []
    for index, (example, array_layout) in enumerate(zip(examples, layout.inputs, strict=True)):
        shape = array_layout.compute_shape(batch_size, grid)
        if example.dtype.kind in "fc" and example.size and (array_layout.spatial_axes or index == layout.field_index):
            arrays.append(
                _create_field(example, array_layout, shape, (seed, index), smooth, index == layout.field_index)
            )
        else:
            arrays.append(_create_conditioning(example, array_layout, shape, (seed, index)))
    return arrays


def _create_conditioning(example: Array, layout: ArrayLayout, shape: Shape, seeds: tuple[int, int]) -> Array:
    """Reuse the example's values, since only they are known to be valid. Floats of a sample shrink by up to 10%."""
    array = example
    for axis in layout.spatial_axes:
        array = array.take(np.arange(shape[axis]) * example.shape[axis] // shape[axis], axis)
    if layout.batch_axis is None:
        return array.copy()
    sample_count = shape[layout.batch_axis]
    array = array.take(np.arange(sample_count) + seeds[0], layout.batch_axis, mode="wrap")
    if example.dtype.kind in "fc":
        np.moveaxis(array, layout.batch_axis, -1)[...] *= 1 - np.random.default_rng(seeds).random(sample_count) / 10
    return array


def _create_field(
    example: Array, layout: ArrayLayout, shape: Shape, seeds: tuple[int, int], smooth: bool, is_main_field: bool
) -> Array:
    """Keep the channels that are coordinates or constants, and draw the others from the example's range."""
    field = np.empty(shape, example.dtype)
    source = _arrange_axes(example, layout)
    target = _arrange_axes(field, layout)
    grid = target.shape[target.ndim - len(layout.spatial_axes) :]
    channels = list(np.ndindex(source.shape[1 : source.ndim - len(grid)]))
    coordinates = {channel: _resample_affine(source[:, *channel], grid) for channel in channels}
    random_channels = [channel for channel in channels if coordinates[channel] is None]
    if is_main_field and not random_channels:  # such as torch.zeros, or coordinates beside a constant
        random_channels = [channel for channel in channels if _is_constant(source[:, *channel])] or channels[:1]
    for channel_index, channel in enumerate(channels):
        resampled = None if channel in random_channels else coordinates[channel]
        for sample_index in range(len(target)):
            if resampled is None:
                generator = np.random.default_rng((*seeds, channel_index, sample_index))
                target[sample_index, *channel] = _draw_values(source[:, *channel], grid, generator, smooth)
            else:
                target[sample_index, *channel] = resampled[(sample_index + seeds[0]) % len(resampled)]
    return field


def _arrange_axes(array: Array, layout: ArrayLayout) -> Array:
    """Return a view of `array` as (samples, *channels, *grid)."""
    array = np.moveaxis(array, layout.spatial_axes, range(-len(layout.spatial_axes), 0))
    return array[None] if layout.batch_axis is None else array


def _is_constant(values: Array) -> bool:
    return bool((values == values.flat[0]).all())


def _resample_affine(samples: Array, grid: Shape) -> Array | None:
    """Evaluate `samples`, (samples, *points), on `grid` if each is constant or a coordinate. Otherwise return None."""
    resampled = np.zeros((len(samples), *grid), np.result_type(samples, float))
    for sample, target in zip(samples, resampled, strict=True):
        origin = sample[(0,) * sample.ndim]
        residual = sample - origin
        target += origin
        for axis, size in enumerate(sample.shape):
            last = sample[tuple(-1 if other_axis == axis else 0 for other_axis in range(sample.ndim))]
            trailing_axes = (1,) * (sample.ndim - 1 - axis)
            residual = residual - np.linspace(0, last - origin, size).reshape(-1, *trailing_axes)
            if last != origin:
                target += (_resample_coordinate(origin, last, size, grid[axis]) - origin).reshape(-1, *trailing_axes)
        if not sup(residual) <= _AFFINE_TOLERANCE * sup(sample - origin):
            return None
    return resampled


def _resample_coordinate(first: float, last: float, size: int, new_size: int) -> Array:
    """Return `new_size` nodes on the domain of the `size` equispaced nodes from `first` to `last`."""
    step = (last - first) / (size - 1)
    if np.isclose(first, step / 2, rtol=1e-3):  # cell centres
        return np.asarray((np.arange(new_size) + 0.5) * size * step / new_size)
    is_closed = _is_round(last - first) and not _is_round(size * step)
    return np.linspace(first, last if is_closed else last + step, new_size, endpoint=is_closed)


def _is_round(length: float) -> bool:
    """Return whether `length` or `length` / pi has one significant digit."""
    return any(np.isclose(value, float(f"{value:.0e}"), rtol=1e-4) for value in (abs(length), abs(length) / np.pi))


def _draw_values(values: Array, grid: Shape, generator: np.random.Generator, smooth: bool) -> Array:
    """Return a random function on `grid` within the range of `values`."""
    if np.iscomplexobj(values):
        return _draw_values(values.real, grid, generator, smooth) + 1j * _draw_values(
            values.imag, grid, generator, smooth
        )
    values = values[np.isfinite(values)].astype(float)
    if not values.size or _is_constant(values):
        mean = float(values[0]) if values.size else 0.0
        deviation = abs(mean) / 4 or 1.0
        lowest, highest = mean - 3 * deviation, mean + 3 * deviation
    else:
        mean, deviation, lowest, highest = values.mean(), values.std(), values.min(), values.max()
    if not smooth:
        return np.asarray(np.clip(mean + deviation * generator.standard_normal(grid), lowest, highest))
    nodes = np.meshgrid(*(np.arange(size) / size for size in grid), indexing="ij", sparse=True)
    modes = list(product(range(-_SMOOTH_MAX_MODE, _SMOOTH_MAX_MODE + 1), repeat=len(grid)))
    amplitudes = generator.uniform(0.5, 1, len(modes))
    waves = np.zeros(grid)
    for mode, amplitude in zip(modes, amplitudes / amplitudes.sum(), strict=True):
        phase = sum(wavenumber * node for wavenumber, node in zip(mode, nodes, strict=True)) + generator.random()
        waves += amplitude * np.cos(2 * np.pi * phase)
    return np.asarray((lowest + highest) / 2 + (highest - lowest) / 2 * waves)
