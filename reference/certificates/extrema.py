"""Enclosures of trigonometric interpolants and of their extrema.

A polynomial is an object array of acb: its centred coefficients, (2 K_1 + 1, ..., 2 K_d + 1). Call the functions inside
`use_precision`.

The extrema come from cubic B-splines. On a grid of m points per axis, let g be the values of the polynomial with the
coefficients c_k / prod_j sinc(k_j / m)^4. The spline with the control values g lies in their convex hull. It has the
coefficients c_k, and for each of them the aliases c_k prod_j (k_j / (k_j + l_j m))^4. The control values are float64
matrix products, whose rounding has an a priori bound for every order of summation, or on a long axis a radix-2 FFT.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

import numpy as np
from flint import acb, acb_mat, arb

from fnocheck.core.arrays import Array

from ..balls import Balls, use_precision

MAX_POINT_COUNT = 2**29
"""The size of the grid at which refinement stops. The enclosure is then valid, but wider."""

_MAX_AXIS_SIZE = 2**22
_MAX_MATRIX_SIZE = 2**20
_MAX_DFT_MATRIX_SIZE = 512
_CHUNK_POINT_COUNT = 2**18
_UNIT_ROUNDOFF = 2.0**-53
_SUM_SAFETY_FACTOR = 1.001
"""Exceeds the relative rounding error of a float64 sum of up to 2^40 positive products."""


def round_down(value: arb) -> float:
    """Return a float that is at most every point of `value`."""
    return 0.0 - round_up(-value)


def round_up(value: arb) -> float:
    """Return a float that is at least every point of `value`."""
    if not value.is_finite():
        return math.inf
    result = float(value.upper())
    while not (result == math.inf or arb(result) >= value):
        result = math.nextafter(result, math.inf)
    return result


def convert_to_balls(values: Array) -> Balls:
    """Return real or complex `values` as exact complex balls."""
    return np.asarray(np.frompyfunc(acb, 1, 1)(values.astype(complex)), dtype=object)


def enclose_interpolant(values: Array) -> Balls:
    """Return the trigonometric interpolant of `values`. A Nyquist coefficient is split equally between +K and -K."""
    balls = convert_to_balls(values)
    for axis, size in enumerate(values.shape):
        lines = np.moveaxis(balls, axis, -1)
        spectra = _transform_rows(lines.reshape(-1, size))[:, np.arange(-(size // 2), size // 2 + 1)]
        if size % 2 == 0:
            spectra[:, [0, -1]] /= 2
        balls = np.moveaxis(spectra.reshape(*lines.shape[:-1], -1), -1, axis)
    return np.asarray(balls / values.size)


def _transform_rows(rows: Balls) -> Balls:
    """Return the unnormalized DFT of each row. For many rows, a matrix product beats flint's FFT except in radix 2."""
    row_count, size = rows.shape
    if size.bit_count() == 1 or size > min(row_count, _MAX_DFT_MATRIX_SIZE):
        return np.array([acb.dft(row) for row in rows.tolist()], dtype=object)
    product = acb_mat(row_count, size, rows.ravel().tolist()) * (acb_mat.dft(size) * arb(size).sqrt())
    return np.fromiter(product.entries(), object, rows.size).reshape(rows.shape)


def enclose_sup_norm(coefficients: Balls, tolerance: float = 0.02) -> tuple[arb, arb]:
    """Return exact lower and upper bounds on sup |f|, whose ratio is at most about 1 + `tolerance`."""
    lower, upper = _enclose_extremum(coefficients, tolerance, is_modulus=True)
    return lower.max(arb(0)), upper


def enclose_maximum(coefficients: Balls, tolerance: float = 0.02) -> tuple[arb, arb]:
    """Return exact lower and upper bounds on max Re f, which differ by about `tolerance` |max Re f|."""
    return _enclose_extremum(coefficients, tolerance, is_modulus=False)


def _enclose_extremum(coefficients: Balls, tolerance: float, is_modulus: bool) -> tuple[arb, arb]:
    scale = max(ball.abs_upper() for ball in coefficients.flat)
    if not all(ball.is_finite() for ball in coefficients.flat):
        return arb.neg_inf(), arb.pos_inf()
    if scale == 0:
        return arb(0), arb(0)
    scaled = coefficients * (1 / scale)
    midpoints = scaled.astype(complex)
    # The conversion to float64 adds a relative error, or an absolute one after an underflow.
    radius = sum(ball.rad() for ball in scaled.flat) + 4 * _UNIT_ROUNDOFF * float(np.abs(midpoints).sum()) + 1e-290
    lower, upper = _search_grids(midpoints, tolerance, is_modulus, float(radius))
    return ((lower - radius) * scale).lower(), ((upper + radius) * scale).upper()


def _search_grids(coefficients: Array, tolerance: float, is_modulus: bool, radius: float) -> tuple[arb, arb]:
    """Return bounds on the maximum of the polynomial with these exact coefficients, from finer and finer grids."""
    signal = float(np.linalg.norm(coefficients))
    points_per_degree = 4.0
    while True:
        trimmed, tail = trim_modes(coefficients, tolerance * signal / 8)
        grid = [_choose_axis_size(max(1, math.ceil(points_per_degree * (size // 2))), size) for size in trimmed.shape]
        control_maximum, node_value, alias_bound, rounding = _scan_grid(trimmed, grid, is_modulus)
        lower = arb(node_value) - rounding - tail
        upper = arb(control_maximum) + alias_bound + rounding + tail
        signal = abs(node_value)
        target_width = max(tolerance * signal, 4 * (rounding + radius))
        width = float(upper - lower)
        axis_count = max(1, sum(size > 1 for size in grid))
        max_growth = min((MAX_POINT_COUNT / math.prod(grid)) ** (1 / axis_count), _MAX_AXIS_SIZE / max(grid))
        if width <= target_width or max_growth < 1.2:
            return lower, upper
        points_per_degree *= min(1.2 * math.sqrt(width / target_width), 2, max_growth)


def trim_modes(coefficients: Array, tolerance: float) -> tuple[Array, float]:
    """Return the coefficients without outer modes whose magnitudes sum to at most `tolerance`, and that sum."""
    tail = 0.0
    for axis in range(coefficients.ndim):
        planes = np.moveaxis(coefficients, axis, 0)
        sums = np.abs(planes).reshape(len(planes), -1).sum(axis=1)
        shell_sums = (sums + sums[::-1])[: len(planes) // 2]
        width = int(np.searchsorted(shell_sums.cumsum(), tolerance / coefficients.ndim, side="right"))
        tail += float(shell_sums[:width].sum())
        coefficients = np.moveaxis(planes[width : len(planes) - width], 0, axis)
    return coefficients, _SUM_SAFETY_FACTOR * tail


def _scan_grid(coefficients: Array, grid: Sequence[int], is_modulus: bool) -> tuple[float, float, float, float]:
    """Return the largest control value, the polynomial at its node, and bounds on the aliases and on rounding."""
    wavenumbers = [np.arange(size) - size // 2 for size in coefficients.shape]
    control_maximum = -math.inf
    node_index = 0
    offset = 0
    for values in _evaluate_chunks(coefficients, grid):
        measures = np.abs(values) if is_modulus else values.real
        index = int(measures.argmax())
        if measures.flat[index] > control_maximum:
            control_maximum = float(measures.flat[index])
            node_index = offset + index
        offset += values.size

    node_value = coefficients
    for size, k, coordinate in zip(grid, wavenumbers, np.unravel_index(node_index, grid), strict=True):
        node_value = np.tensordot(_get_roots(size)[coordinate * k % size], node_value, 1)

    # For t = |k| / m <= 1/4, the aliases of one axis sum to at most 2 zeta(4) (t / (1 - t))^4 <= 0.027.
    magnitudes = np.abs(coefficients)
    ratios = [np.abs(k) / (size - np.abs(k)) for size, k in zip(grid, wavenumbers, strict=True)]
    alias_factors = sum(2.165 * ratio**4 for ratio in np.ix_(*ratios)) * 1.027 ** (len(grid) - 1)
    alias_bound = _SUM_SAFETY_FACTOR * float((magnitudes * alias_factors).sum())
    # A complex inner product of length n errs by at most 2 (2 n + 2) u times that of the magnitudes. An entry of a
    # matrix errs by at most 8 u, relatively, and its magnitude is at most sinc(1/4)^-4 < 1.53. In the radix-2 FFT,
    # each stage multiplies a term by one rounded root and adds it once, which errs by less than 8 u.
    operation_count = sum(4 * size + 16 for size in coefficients.shape) + sum(8 * size.bit_length() for size in grid)
    rounding = operation_count * _UNIT_ROUNDOFF * 1.53 ** len(grid) * float(magnitudes.sum())
    return control_maximum, float(np.abs(node_value) if is_modulus else node_value.real), alias_bound, rounding


def _choose_axis_size(min_size: int, mode_count: int) -> int:
    """Return `min_size`, or the next power of 2 if its matrix is so large that the axis needs the FFT."""
    return min_size if min_size * mode_count <= _MAX_MATRIX_SIZE else 1 << (min_size - 1).bit_length()


def _evaluate_chunks(coefficients: Array, grid: Sequence[int]) -> Iterator[Array]:
    """Yield the control values on `grid`, in chunks and in row-major order."""
    first_transform, *other_transforms = map(_create_axis_transform, grid, coefficients.shape)
    planes = np.moveaxis(first_transform(np.moveaxis(coefficients, 0, -1)), -1, 0)
    row_count = max(1, _CHUNK_POINT_COUNT // math.prod(grid[1:]))
    for start in range(0, len(planes), row_count):
        values = planes[start : start + row_count]
        for transform in other_transforms:
            values = transform(np.moveaxis(values, 1, -1))
        yield values


def _create_axis_transform(size: int, mode_count: int) -> Callable[[Array], Array]:
    """Return the map from the modes along the last axis to `size` control values."""
    wavenumbers = np.arange(mode_count) - mode_count // 2
    weights = _get_spline_weights(size, mode_count // 2)
    if size * mode_count <= _MAX_MATRIX_SIZE:
        matrix = weights[:, None] * _get_roots(size)[np.outer(wavenumbers, np.arange(size)) % size]
        return lambda coefficients: np.tensordot(coefficients, matrix, 1)

    def apply_fft(coefficients: Array) -> Array:
        values = np.zeros((*coefficients.shape[:-1], 1, size), dtype=complex)
        values[..., 0, wavenumbers] = weights * coefficients
        while half := values.shape[-1] // 2:
            even = values[..., :half]
            odd = values[..., half:] * _get_roots(size)[: size // 2 : half, None]
            values = np.concatenate([even + odd, even - odd], axis=-2)
        return values[..., 0]

    return apply_fft


@lru_cache(maxsize=32)
def _get_roots(size: int) -> Array:
    """Return exp(2 pi i j / size), rounded from balls."""
    with use_precision(80):
        return np.array([complex((acb(2 * index) / size).exp_pi_i()) for index in range(size)])


def _get_spline_weights(size: int, degree: int) -> Array:
    """Return sinc(k / size)^-4 for |k| <= `degree`, rounded from balls."""
    with use_precision(80):
        return np.array([float((arb(k) / size).sinc_pi() ** -4) for k in range(-degree, degree + 1)])
