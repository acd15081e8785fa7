"""Trigonometric polynomials by direct sums, as arrays of centred coefficients, (2 K_1 + 1, ..., 2 K_d + 1)."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from fnocheck.reference.lattice.galerkin import ComplexRational
from fnocheck.reference.lattice.sets import Mode

from ..engine.measurements import Array

_POINTS_PER_DEGREE = {1: 512, 2: 64, 3: 24}


def convert_series(series: Mapping[Mode, ComplexRational], degrees: Sequence[int]) -> Array:
    """Return the centred coefficients of `series` up to `degrees`."""
    coefficients = np.zeros([2 * degree + 1 for degree in degrees], dtype=complex)
    for mode, parts in series.items():
        if all(abs(k) <= degree for k, degree in zip(mode, degrees, strict=True)):
            coefficients[tuple(np.add(mode, degrees))] = complex(*parts)
    return coefficients


def evaluate_series(coefficients: Array, grid: Sequence[int]) -> Array:
    """Return the values on `grid`."""
    values = coefficients
    for size, mode_count in zip(grid, coefficients.shape, strict=True):
        residues = np.outer(np.arange(mode_count) - mode_count // 2, np.arange(size)) % size
        values = np.tensordot(values, np.exp(2j * np.pi * residues / size), (0, 0))
    return values


def draw_series(random: np.random.RandomState, grid: Sequence[int], decay: float) -> Array:
    """Return a random polynomial that is the interpolant of its own values on `grid`."""
    shape = [size // 2 * 2 + 1 for size in grid]
    coefficients = random.standard_normal(shape) + 1j * random.standard_normal(shape)
    for axis, size in enumerate(grid):
        if size % 2 == 0:
            planes = np.moveaxis(coefficients, axis, 0)
            planes[0] = planes[-1]
    return np.asarray(coefficients / (1 + _build_squared_wavenumbers(shape)) ** (decay / 2))


def evaluate_finely(coefficients: Array) -> tuple[Array, float]:
    """Return the values on a fine grid, and the factor by which the sup norm may exceed theirs."""
    points_per_degree = _POINTS_PER_DEGREE[coefficients.ndim]
    grid = [max(1, points_per_degree * (size // 2)) for size in coefficients.shape]
    return evaluate_series(coefficients, grid), math.cos(math.pi / points_per_degree) ** -coefficients.ndim


def enclose_norm(coefficients: Array, norm: str) -> tuple[float, float]:
    """Return lower and upper bounds on the norm, which are equal except for the sup norm."""
    if norm == "sup":
        values, factor = evaluate_finely(coefficients)
        maximum = float(np.abs(values).max())
        return maximum, factor * maximum
    weights = 2 * np.pi * np.sqrt(_build_squared_wavenumbers(coefficients.shape)) if norm == "h1" else 1
    value = float(np.linalg.norm(weights * coefficients))
    return value, value


def _build_squared_wavenumbers(shape: Sequence[int]) -> Array:
    return np.asarray(sum(k**2 for k in np.ix_(*(np.arange(size) - size // 2 for size in shape))))
