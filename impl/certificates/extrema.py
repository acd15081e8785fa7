"""Two-sided bounds on the extrema of trigonometric polynomials, by branch and bound.

On a cell with sides h_j, a function differs from its multilinear interpolant by at most sum_j h_j^2 / 8 sup |d_j^2 f|.
A grid discards the slabs x_1 in [x, x + h_1] that cannot hold the maximum. The other slabs are subdivided, and the
restriction to each of their planes is a polynomial in one variable fewer, to which the same search applies.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from . import polynomials

POINTS_PER_DEGREE = 8
"""The density of the finest grid. A coarser one is used if its margin is far below the tolerance."""

MAX_SUBDIVISION_COUNT = 2048
CHUNK_POINT_COUNT = 2**17
"""The number of values that are evaluated at once, unless one plane has more."""

MAX_REFINED_POINT_COUNT = 2**28
"""The number of values per sample after which the search stops. Its bounds are then valid, but wider."""


def bound_sup_norms(coefficients: Tensor, tolerance: float = 0.005) -> tuple[Tensor, Tensor]:
    """Return lower and upper bounds on sup |f|, each (batch,), whose ratio is at most about 1 + `tolerance`."""
    lower, upper = _bound_maxima(coefficients, tolerance, is_modulus=True)
    return lower.clamp(min=0), upper


def bound_maxima(coefficients: Tensor, tolerance: float = 0.005) -> tuple[Tensor, Tensor]:
    """Return lower and upper bounds on max Re f, each (batch,), that differ by about `tolerance` |max Re f|."""
    return _bound_maxima(coefficients, tolerance, is_modulus=False)


def bound_minima(coefficients: Tensor, tolerance: float = 0.005) -> tuple[Tensor, Tensor]:
    """Return lower and upper bounds on min Re f, each (batch,), that differ by about `tolerance` |min Re f|."""
    lower, upper = bound_maxima(-coefficients, tolerance)
    return -upper, -lower


def _bound_maxima(coefficients: Tensor, tolerance: float, is_modulus: bool) -> tuple[Tensor, Tensor]:
    scales = polynomials.find_binary_scales(coefficients)
    coefficients = coefficients * scales.reciprocal()
    magnitudes = polynomials.compute_magnitudes(coefficients)
    grid = polynomials.choose_grid(coefficients.shape[1:])
    values = polynomials.evaluate_grid(coefficients, grid).flatten(1)
    lower = (polynomials.compute_magnitudes(values) if is_modulus else values.real).amax(1)

    sample_indices = torch.arange(len(lower), device=lower.device)
    search = _MaximumSearch(lower, 0.75 * tolerance / len(grid), is_modulus, MAX_REFINED_POINT_COUNT * len(lower))
    while True:
        previous_lower = lower
        degrees = polynomials.find_degrees(magnitudes, tolerance / 8 * lower.abs())
        tails = polynomials.sum_tails(magnitudes, degrees)
        search.lower = lower - tails
        upper = search.bound_rows(polynomials.resize_degrees(coefficients, degrees), sample_indices) + tails
        lower = torch.maximum(search.lower - tails, lower)
        # The tolerances were relative to the earlier value, so they were too large if a maximum has moved towards 0.
        is_unresolved = (upper - lower > tolerance * lower.abs()) & (lower.abs() < 0.9 * previous_lower.abs())
        if not bool(is_unresolved.any()) or search.remaining_point_count < 0:
            break

    wiener_norms = magnitudes.flatten(1).sum(1)
    rounding = 16 * polynomials.UNIT_ROUNDOFF * math.log2(2 * math.prod(grid)) * wiener_norms
    return (lower - rounding) * scales.flatten(), (torch.minimum(upper, wiener_norms) + rounding) * scales.flatten()


@dataclass
class _MaximumSearch:
    """The state of a search: `lower`, (samples,), holds the largest values that were found so far."""

    lower: Tensor
    axis_tolerance: float
    is_modulus: bool
    remaining_point_count: int

    def bound_rows(self, rows: Tensor, sample_indices: Tensor) -> Tensor:
        """Return an upper bound for each polynomial in `rows`, which are restrictions of these samples."""
        if rows.ndim == 1:
            values = self._measure_values(rows)
            self.lower.scatter_reduce_(0, sample_indices, values, "amax")
            return values
        curvatures = _bound_curvatures(rows)
        max_margins = self.axis_tolerance / 4 * self.lower[sample_indices].abs()
        sufficient_sizes = (curvatures / max_margins).nan_to_num(0).amax(1).sqrt().cpu().tolist()
        sizes = [
            max(2 * degree + 1, math.ceil(min(size, POINTS_PER_DEGREE * degree)))
            for degree, size in zip(polynomials.get_degrees(rows), sufficient_sizes, strict=True)
        ]
        grid = polynomials.choose_grid(sizes)
        chunk_size = max(1, CHUNK_POINT_COUNT // math.prod(grid))
        chunks = zip(
            rows.split(chunk_size), sample_indices.split(chunk_size), curvatures.split(chunk_size, 1), strict=True
        )
        return torch.cat([self._bound_chunk(*chunk, grid) for chunk in chunks])

    def _measure_values(self, values: Tensor) -> Tensor:
        return polynomials.compute_magnitudes(values) if self.is_modulus else values.real

    def _bound_chunk(self, rows: Tensor, sample_indices: Tensor, curvatures: Tensor, grid: tuple[int, ...]) -> Tensor:
        plane_minima, plane_maxima = self._scan_planes(rows, grid)
        row_maxima = plane_maxima.amax(1)
        self.lower.scatter_reduce_(0, sample_indices, row_maxima, "amax")
        amplitudes = row_maxima if self.is_modulus else (row_maxima - plane_minima.amin(1)) / 2
        margins = _compute_margins(polynomials.get_degrees(rows), grid, curvatures, amplitudes)
        slab_bounds = torch.maximum(plane_maxima, plane_maxima.roll(-1, 1)) + margins.sum(0)[:, None]

        lower = self.lower[sample_indices]
        axis_tolerances = self.axis_tolerance * lower.abs()
        is_candidate = slab_bounds > (lower + len(grid) * axis_tolerances)[:, None]
        refined_rows = is_candidate.any(1).nonzero().flatten()
        if not len(refined_rows) or self.remaining_point_count < 0:
            return slab_bounds.amax(1)

        ratio = float((margins[0] / axis_tolerances)[refined_rows].nan_to_num(0).max())
        subdivision_count = max(1, math.ceil(math.sqrt(min(ratio, MAX_SUBDIVISION_COUNT**2))))
        fine_margins = margins[0] / subdivision_count**2
        upper = slab_bounds.masked_fill(is_candidate, -math.inf).amax(1)
        offsets = torch.arange(subdivision_count, device=rows.device)
        chunk_size = max(1, CHUNK_POINT_COUNT // (grid[0] * math.prod(rows.shape[2:])))
        for pairs in torch.cartesian_prod(refined_rows, offsets).split(chunk_size):
            row_indices = pairs[:, 0]
            shifts = pairs[:, 1].double() / (subdivision_count * grid[0])
            planes = polynomials.evaluate_axis(_shift_first_axis(rows[row_indices], shifts), 1, grid[0])
            is_selected = is_candidate[row_indices]
            owners = row_indices[is_selected.nonzero()[:, 0]]
            self.remaining_point_count -= planes.numel()
            plane_bounds = self.bound_rows(planes[is_selected], sample_indices[owners])
            upper.scatter_reduce_(0, owners, plane_bounds + fine_margins[owners], "amax")
        return torch.minimum(upper, slab_bounds.amax(1))

    def _scan_planes(self, rows: Tensor, grid: tuple[int, ...]) -> tuple[Tensor, Tensor]:
        """Return the least and the greatest value on each plane x_1 = constant of `grid`, each (rows, grid[0])."""
        self.remaining_point_count -= len(rows) * math.prod(grid)
        planes = polynomials.evaluate_axis(rows, 1, grid[0]).flatten(0, 1)
        minima = []
        maxima = []
        for chunk in planes.split(max(1, CHUNK_POINT_COUNT // math.prod(grid[1:]))):
            values = self._measure_values(polynomials.evaluate_grid(chunk, grid[1:])).reshape(len(chunk), -1)
            values = values.contiguous()
            minima.append(values.amin(1))
            maxima.append(values.amax(1))
        return torch.cat(minima).view(len(rows), -1), torch.cat(maxima).view(len(rows), -1)


def _bound_curvatures(rows: Tensor) -> Tensor:
    """Return bounds on sup |d_j^2 f| / 8 from the coefficients, as (axes, rows)."""
    magnitudes = polynomials.compute_magnitudes(rows)
    wavenumbers = polynomials.build_wavenumbers(polynomials.get_degrees(rows), rows.device)
    sums = [
        polynomials.sum_other_axes(magnitudes, axis) @ k.flatten().square() for axis, k in enumerate(wavenumbers, 1)
    ]
    return math.pi**2 / 2 * torch.stack(sums)


def _compute_margins(degrees: tuple[int, ...], grid: tuple[int, ...], curvatures: Tensor, amplitudes: Tensor) -> Tensor:
    """Return h_j^2 / 8 sup |d_j^2 f| as (axes, rows), from `curvatures` or by Bernstein's inequality.

    `amplitudes` is the largest |f - c| on `grid`, for some constant c. The supremum exceeds it by at most the factor
    1 / cos(pi K_j / m_j) for each axis with degree K_j and m_j points.
    """
    angles = [math.pi * degree / size for degree, size in zip(degrees, grid, strict=True)]
    suprema = amplitudes / math.prod(map(math.cos, angles))
    margins = [
        torch.minimum(axis_curvatures / size**2, angle**2 / 2 * suprema)
        for axis_curvatures, size, angle in zip(curvatures, grid, angles, strict=True)
    ]
    return torch.stack(margins)


def _shift_first_axis(rows: Tensor, shifts: Tensor) -> Tensor:
    """Return the coefficients of f(x_1 + shift, x_2, ...)."""
    wavenumbers = polynomials.build_wavenumbers(polynomials.get_degrees(rows), rows.device)[0]
    angles = 2 * math.pi * shifts.view(-1, *[1] * (rows.ndim - 1)) * wavenumbers
    return rows * torch.polar(torch.ones_like(angles), angles)
