"""Real functions on a time slab: Chebyshev series in time, and trigonometric polynomials in space.

A series is a complex128 tensor (orders, batch, 2 K_1 + 1, ..., 2 K_d + 1). Entry n is a batch of polynomials, as in
`polynomials`, that multiplies T_n(s), where s runs from -1 to 1 over the slab.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.polynomial import chebyshev
from torch import Tensor

from ..caching import cache_tensors
from . import polynomials
from .polynomials import UNIT_ROUNDOFF

MAX_POINT_COUNT = 2**26
"""The limit on the values in one space-time grid, over the batch. The peak memory is about 48 bytes for each."""

_CANDIDATE_DEGREE_COUNT = 16
"""The number of degrees, on each axis, for which the aliasing of a product is bounded."""

_RANGE_TOLERANCE = 0.01
"""The margin of a range on each axis, relative to the variation of the series, for which a coarser grid suffices."""


class GridLimitError(Exception):
    """A space-time grid would have more than `MAX_POINT_COUNT` values."""


def get_degrees(series: Tensor) -> tuple[int, ...]:
    """Return the degree along each space axis."""
    return tuple(size // 2 for size in series.shape[2:])


def apply_in_time(matrix: Tensor, series: Tensor) -> Tensor:
    """Return the product of the real `matrix` with the first axis of `series`."""
    return torch.view_as_complex(_multiply_first_axis(matrix, torch.view_as_real(series)))


def evaluate_in_space(series: Tensor, grid: Sequence[int]) -> Tensor:
    """Return the values (orders, batch, *grid). Each size in `grid` must exceed twice the degree."""
    _check_grid_size(len(series), series.shape[1], grid)
    half = series[..., series.shape[-1] // 2 :]
    for axis, size in enumerate(grid[:-1], start=2):
        half = polynomials.evaluate_axis(half, axis, size)
    values: Tensor = torch.fft.irfft(half, grid[-1], norm="forward")
    return values


def evaluate_in_space_and_time(series: Tensor, matrix: Tensor, grid: Sequence[int]) -> Tensor:
    """Return the values (len(`matrix`), batch, *grid), where `matrix` maps Chebyshev coefficients to values."""
    _check_grid_size(len(matrix), series.shape[1], grid)
    return _multiply_first_axis(matrix[:, : len(series)], evaluate_in_space(series, grid))


def _multiply_first_axis(matrix: Tensor, values: Tensor) -> Tensor:
    return (matrix @ values.flatten(1)).view(len(matrix), *values.shape[1:])


def _check_grid_size(time_count: int, sample_count: int, grid: Sequence[int]) -> None:
    if time_count * sample_count * math.prod(grid) > MAX_POINT_COUNT:
        raise GridLimitError(
            f"it needs a grid of {' x '.join(map(str, grid))} points at {time_count} times, "
            f"above the limit of {MAX_POINT_COUNT} values"
        )


def analyse_in_space(values: Tensor, degrees: Sequence[int]) -> Tensor:
    """Return the discrete Fourier coefficients of the real `values`, (orders, batch, *grid), up to `degrees`."""
    half = torch.fft.rfft(values, norm="forward")[..., : degrees[-1] + 1]
    for axis, degree in enumerate(degrees[:-1], start=2):
        half = torch.fft.fft(half, dim=axis, norm="forward")
        half = torch.cat([half.narrow(axis, half.shape[axis] - degree, degree), half.narrow(axis, 0, degree + 1)], axis)
    return torch.cat([half[..., 1:].flip(tuple(range(2, half.ndim))).conj_physical_(), half], dim=-1)


def add_series(first: Tensor, second: Tensor, factor: float = 1.0) -> Tensor:
    """Return `first` + `factor` `second`, which may have different degrees. It may overwrite `first`."""
    degrees = list(map(max, get_degrees(first), get_degrees(second)))
    if len(first) < len(second) or tuple(degrees) != get_degrees(first):
        first = resize_series(first, max(len(first), len(second)), degrees)
    _view_block(first, len(second), get_degrees(second)).add_(second, alpha=factor)
    return first


def resize_series(series: Tensor, order_count: int, degrees: Sequence[int]) -> Tensor:
    """Return a copy of `series` that is truncated, or padded with zeros, in time and space."""
    resized = series.new_zeros(order_count, series.shape[1], *(2 * degree + 1 for degree in degrees))
    common = min(order_count, len(series)), list(map(min, degrees, get_degrees(series)))
    _view_block(resized, *common).copy_(_view_block(series, *common))
    return resized


def _view_block(series: Tensor, order_count: int, degrees: Sequence[int]) -> Tensor:
    modes = [slice(old - new, old + new + 1) for old, new in zip(get_degrees(series), degrees, strict=True)]
    return series[(slice(order_count), slice(None), *modes)]


def multiply_series(first: Tensor, second: Tensor, tolerances: Tensor) -> tuple[Tensor, Tensor]:
    """Return the product from a coarse grid, and a bound (batch,) of at most `tolerances` on its aliasing."""
    aliasing = torch.zeros_like(tolerances)
    if second.numel() == second.shape[1]:
        return first * second, aliasing
    degrees = []
    for first_sums, second_sums in zip(_sum_by_degree(first), _sum_by_degree(second), strict=True):
        degree, axis_aliasing = _choose_product_degree(first_sums, second_sums, tolerances / (first.ndim - 1))
        degrees.append(degree)
        aliasing += axis_aliasing
    max_order, *degrees = degrees
    grid = polynomials.choose_grid([2 * degree + 1 for degree in degrees])
    synthesis, analysis = _build_gauss_matrices(max_order + 1, first.device)
    values = evaluate_in_space_and_time(first, synthesis, grid)
    values *= evaluate_in_space_and_time(second, synthesis, grid)
    return analyse_in_space(_multiply_first_axis(analysis, values), degrees), aliasing


def _sum_by_degree(series: Tensor) -> list[Tensor]:
    """Return the sums of the magnitudes for each order, and for each |k_j| on each axis j, as (batch, degree + 1)."""
    magnitudes = polynomials.compute_magnitudes(series)
    mode_sums = magnitudes.sum(0)
    sums = [magnitudes.flatten(2).sum(2).T]
    for axis, degree in enumerate(get_degrees(series), start=1):
        axis_sums = polynomials.sum_other_axes(mode_sums, axis)
        sums.append((axis_sums + axis_sums.flip(1))[:, degree:])
        sums[-1][:, 0] /= 2
    return sums


def _choose_product_degree(first_sums: Tensor, second_sums: Tensor, tolerances: Tensor) -> tuple[int, Tensor]:
    """Return a degree M along one axis, and a bound (batch,) of at most `tolerances` on the aliasing that it causes.

    M is at least the degree of each factor. Terms of the degrees m and n then give a term above M only if m + n > M,
    with half the product of their magnitudes. The grid removes that term and may add it to another, which doubles it.
    """
    first_count = first_sums.shape[1]
    second_count = second_sums.shape[1]
    stride = math.ceil(min(first_count, second_count) / _CANDIDATE_DEGREE_COUNT)
    degrees = range(first_count + second_count - 2, max(first_count, second_count) - 2, -stride)
    tail_sums = torch.nn.functional.pad(second_sums.flip(1).cumsum(1), (1, 0))  # entry i sums the i highest degrees
    offsets = stride * torch.arange(len(degrees), device=first_sums.device)[:, None]
    tail_lengths = (offsets + torch.arange(1 - first_count, 1, device=first_sums.device)).clamp_(min=0)
    bounds = torch.linalg.vecdot(tail_sums[:, tail_lengths], first_sums[:, None])
    index = int((bounds[:, 1:] <= tolerances[:, None]).all(0).sum())  # the bounds increase from 0
    return degrees[index], bounds[:, index]


def compose_polynomial(coefficients: Sequence[float], x: Tensor, tolerances: Tensor) -> tuple[Tensor, Tensor]:
    """Return sum_n coefficients[n] T_n(x) for a series with |x| <= 1, and a bound (batch,) on what it omits.

    Each intermediate result of Clenshaw's recurrence is truncated, so that the degrees do not grow with n. Removing g
    from b_n is the same as subtracting g from coefficients[n], so it changes the sum by at most sup |g|.
    """
    one = x.new_ones(1, x.shape[1], *[1] * (x.ndim - 2))
    doubled = 2 * x
    current = coefficients[-1] * one
    previous = 0 * one
    remainders = torch.zeros_like(tolerances)
    for order in reversed(range(len(coefficients) - 1)):
        following, aliasing = multiply_series(doubled if order else x, current, tolerances / (16 * len(coefficients)))
        remainders += aliasing
        following = add_series(add_series(following, previous, -1), one, coefficients[order])
        if 0 < order < len(coefficients) - 2:
            following, omitted = truncate_series(following, tolerances / len(coefficients))
            remainders += omitted
        previous = current
        current = following
    return current, remainders


def truncate_series(series: Tensor, tolerances: Tensor) -> tuple[Tensor, Tensor]:
    """Return `series` without its negligible orders and modes, and the sum (batch,) of their magnitudes."""
    magnitudes = polynomials.compute_magnitudes(series)
    order_tails = magnitudes.flatten(2).sum(2).flip(0).cumsum(0)
    noise = 4 * UNIT_ROUNDOFF * math.sqrt(series[:, 0].numel()) * order_tails[-1]
    tolerances = torch.maximum(tolerances / 2, noise)
    removed_count = int((order_tails[:-1] <= tolerances).all(1).sum())
    mode_sums = magnitudes[: len(series) - removed_count].sum(0)
    degrees = polynomials.find_degrees(mode_sums, tolerances)
    omitted = polynomials.sum_tails(mode_sums, degrees) + (order_tails[removed_count - 1] if removed_count else 0)
    return _view_block(series, len(series) - removed_count, degrees), omitted


def bound_range(series: Tensor, oversampling: int = 1) -> tuple[Tensor, Tensor]:
    """Return bounds (batch,) on the least and the greatest value over the whole slab.

    With s = cos(angle), a series is a trigonometric polynomial in the angle too. It differs from its multilinear
    interpolant on a grid with spacings h_j by at most sum_j h_j^2 / 8 sup |d_j^2 f|.
    """
    sums = _sum_by_degree(series)
    curvatures = torch.stack([axis_sums @ _build_squares(axis_sums.shape[1], series.device) for axis_sums in sums])
    amplitudes = torch.stack([axis_sums[:, 1:].sum(1) for axis_sums in sums]).amax(0)
    ratios = (curvatures / amplitudes.clamp(min=1e-300)).amax(1).nan_to_num(math.inf).cpu().tolist()
    max_sizes = [4 * len(series), *(4 * degree + 1 for degree in get_degrees(series))]
    time_size, *sizes = (
        math.ceil(min(max_size, 1 + math.pi * math.sqrt(ratio / (2 * _RANGE_TOLERANCE))))
        for max_size, ratio in zip(max_sizes, ratios, strict=True)
    )
    if oversampling > 1:
        time_size, *sizes = (oversampling * size for size in max_sizes)
    cell_count = math.ceil(time_size / 2)
    grid = polynomials.choose_grid(list(map(max, sizes, series.shape[2:])))
    matrix = _build_lobatto_matrix(cell_count, len(series), series.device)
    values = evaluate_in_space_and_time(series, matrix, grid).flatten(2)
    margins = curvatures.new_tensor([(math.pi / size) ** 2 / 2 for size in (2 * cell_count, *grid)]) @ curvatures
    return values.amin((0, 2)) - margins, values.amax((0, 2)) + margins


def _build_squares(count: int, device: torch.device) -> Tensor:
    return torch.arange(count, dtype=torch.float64, device=device).square_()


def evaluate_in_time(series: Tensor, fractions: Sequence[float]) -> Tensor:
    """Return the polynomials (len(fractions), batch, *modes) at these fractions of the slab."""
    matrix = chebyshev.chebvander(2 * np.asarray(fractions) - 1, len(series) - 1)
    return apply_in_time(torch.tensor(matrix, device=series.device), series)


@cache_tensors(32)
def build_derivative_matrix(order_count: int, device: torch.device) -> Tensor:
    """Return the square matrix that maps Chebyshev coefficients to those of the derivative in s."""
    return torch.tensor(np.vstack([chebyshev.chebder(np.eye(order_count)), np.zeros(order_count)]), device=device)


@cache_tensors(128)
def _build_gauss_matrices(node_count: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the map from Chebyshev coefficients to the values at the roots of T_`node_count`, and its inverse."""
    multiples = np.outer(2 * np.arange(node_count) + 1, np.arange(node_count)) % (4 * node_count)
    synthesis = np.cos(np.pi / (2 * node_count) * multiples)
    analysis = synthesis.T * (2 / node_count)
    analysis[0] /= 2
    return torch.tensor(synthesis, device=device), torch.tensor(analysis, device=device)


@cache_tensors(128)
def _build_lobatto_matrix(cell_count: int, order_count: int, device: torch.device) -> Tensor:
    angles = np.linspace(0, np.pi, cell_count + 1)
    return torch.tensor(np.cos(np.outer(angles, np.arange(order_count))), device=device)
