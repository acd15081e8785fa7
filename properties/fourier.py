"""Fields on a periodic grid and their Fourier coefficients, in float64.

A field and its spectrum have the shape (channels, *grid). A bin is an index of the spectrum, and a mode is the signed
frequency vector k of the wave e_k(x) = exp(2 pi i k.x).
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache
from math import sqrt

import numpy as np

from fnocheck.core.arrays import Array, Shape

Mode = tuple[int, ...]

MAX_MATRIX_TRANSFORM_SIZE = 2**11
MAX_MATRIX_TRANSFORM_SIDE = 32
"""Up to this many values and this side, a matrix product per axis is faster than a call of NumPy's FFT."""


def compute_coefficients(field: Array) -> Array:
    """Return the spectrum of `field`, normalised so that e_k has the coefficient 1."""
    return _transform_grid_axes(field, np.fft.fft)


def compute_values(spectrum: Array, complex_data: bool) -> Array:
    """Return the field with the coefficients `spectrum`, or its real part unless `complex_data`."""
    field = _transform_grid_axes(spectrum, np.fft.ifft)
    return field if complex_data else field.real


def _transform_grid_axes(array: Array, transform: Callable[..., Array]) -> Array:
    """Apply `transform`, which is `np.fft.fft` or `np.fft.ifft`, along every axis of `array` except the first."""
    shape = array.shape
    if 0 < array.size <= MAX_MATRIX_TRANSFORM_SIZE and max(shape[1:], default=0) <= MAX_MATRIX_TRANSFORM_SIDE:
        for side in shape[:0:-1]:  # each product moves the last grid axis to the front
            array = _build_transform_matrix(transform, side) @ array.reshape(shape[0], -1, side).mT
        return array.reshape(shape)
    for axis in range(array.ndim - 1, 0, -1):
        array = transform(array, axis=axis, norm="forward")
    return array


@cache
def _build_transform_matrix(transform: Callable[..., Array], side: int) -> Array:
    return transform(np.eye(side), axis=0, norm="forward")


def build_wavenumbers(grid: Shape) -> Array:
    """Return the mode of each bin, (*grid, d). The Nyquist bin of an axis with N points has the frequency -N/2."""
    return _wrap_indices(np.indices(grid).transpose(*range(1, len(grid) + 1), 0), grid)


@lru_cache(maxsize=64)
def list_box_modes(radii: Shape) -> Array:
    """Return the modes, (count, d), with |k_j| <= radii[j]. The array is read-only."""
    modes = np.indices([2 * radius + 1 for radius in radii]).reshape(len(radii), -1).T.copy() - radii
    modes.setflags(write=False)
    return np.asarray(modes)


def convert_index_to_mode(index: tuple[int, ...], grid: Shape) -> Mode:
    """Return the mode of the bin `index`."""
    return tuple(_wrap_indices(np.array(index), grid).tolist())


def _wrap_indices(indices: Array, grid: Shape) -> Array:
    half_sizes = np.array(grid) // 2
    return np.asarray((indices + half_sizes) % grid - half_sizes)


def is_resolved(modes: Array, grid: Shape) -> Array:
    """Return whether each of `modes`, (..., d), is strictly below the Nyquist frequency on every axis."""
    return np.asarray((2 * np.abs(modes) < grid).all(axis=-1))


def list_modes_by_frequency(mask: Array) -> list[Mode]:
    """Return the modes of the bins where `mask`, (*grid), is true, in ascending order of their l1 norms."""
    modes = build_wavenumbers(mask.shape)[mask]
    order = np.argsort(np.abs(modes).sum(axis=1), kind="stable")
    return [tuple(mode) for mode in modes[order].tolist()]


def select_distinct_modes(modes: Iterable[Mode], complex_data: bool) -> Iterator[Mode]:
    """Yield `modes`. For real data, omit -k after k, since the two have the same cosine and sine up to sign."""
    previous_modes = set()
    for mode in modes:
        if complex_data or tuple(-k for k in mode) not in previous_modes:
            previous_modes.add(mode)
            yield mode


def build_wave(mode: Mode, grid: Shape) -> Array:
    """Return e_k for k = `mode`, (*grid). Its phase is reduced modulo 2 pi in integer arithmetic."""
    return np.asarray(build_waves([mode], grid)[0])


def build_waves(modes: Sequence[Mode] | Array, grid: Shape) -> Array:
    """Return `build_wave` of each of `modes`, (count, *grid)."""
    frequencies = np.array(modes, dtype=np.int64).reshape(-1, len(grid)).T.reshape(len(grid), -1, *[1] * len(grid))
    axes = zip(frequencies, np.indices(grid, sparse=True), grid, strict=True)
    cycles = sum((k * index % side) / side for k, index, side in axes)
    return np.asarray(np.exp(2j * np.pi * np.asarray(cycles)))


def select_bins(spectrum: Array, modes: Array) -> Array:
    """Return the entries of `spectrum`, (..., *grid), in the bins of `modes`, (..., d), or of their aliases."""
    grid = spectrum.shape[-modes.shape[-1] :]
    return np.asarray(spectrum[..., *(modes % grid).transpose(-1, *range(modes.ndim - 1))])


def build_bin_mask(modes: Array, grid: Shape) -> Array:
    """Return the mask, (*grid), of the bins of `modes`, (count, d), or of their aliases."""
    mask = np.zeros(grid, bool)
    mask[*(modes % grid).T] = True
    return mask


def find_asymmetric_modes(is_zero: Array, is_passing: Array, axes: Iterable[int]) -> Array:
    """Return the mask, (*grid), of the bins of `is_zero` whose reflection along one of `axes` is in `is_passing`."""
    reflections = [np.roll(np.flip(is_passing, axis), 1, axis) for axis in axes]
    return np.asarray(is_zero & np.any(reflections, axis=0))


def compute_rms(field: Array) -> float:
    """Return the largest root mean square of a channel of `field`."""
    magnitudes = np.abs(field).reshape(len(field), -1)
    return sqrt(np.vecdot(magnitudes, magnitudes).max() / magnitudes.shape[1])


def format_mode(mode: Mode) -> str:
    """Return `mode` as "(1, -2)", or as "(1)" in one dimension."""
    return f"({', '.join(map(str, mode))})"


def format_lowest_modes(mask: Array) -> list[str]:
    """Format the four lowest modes of the bins where `mask`, (*grid), is true."""
    return [format_mode(mode) for mode in list_modes_by_frequency(mask)[:4]]
