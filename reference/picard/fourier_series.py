"""Real Fourier series at high precision, for the general solver.

Along each axis the coefficients are those of 1, cos x, sin x, cos 2x, ..., so adding modes only appends entries.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import prod

import numpy as np
from flint import arb, arb_mat

from ..balls import Balls, extract_midpoints, get_context, to_ball, to_ball_matrix, to_balls
from .problem import compute_fejer_weight


@dataclass(frozen=True)
class FourierSpace:
    """A grid with an odd number of points on each axis, and the modes that both it and the cutoff admit."""

    grid: tuple[int, ...]
    cutoff: int | None
    bits: int

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The shape of an array of coefficients."""
        return tuple(size if self.cutoff is None else min(size, 2 * self.cutoff + 1) for size in self.grid)

    @property
    def point_count(self) -> int:
        return prod(self.grid)

    @cached_property
    def eigenvalues(self) -> Balls:
        """|k|^2 for each coefficient, as Python integers."""
        return np.square((np.indices(self.shape) + 1) // 2).sum(axis=0).astype(object)

    @cached_property
    def shells(self) -> dict[int, list[int]]:
        """The flat indices of the coefficients, grouped by |k|^2."""
        indices = defaultdict(list)
        for index, eigenvalue in enumerate(self.eigenvalues.flat):
            indices[eigenvalue].append(index)
        return indices

    def refine_axis(self, axis: int) -> "FourierSpace":
        """Return the space with about 20% more points along `axis`."""
        size = self.grid[axis] + 2 * (self.grid[axis] // 10 + 1)
        return FourierSpace((*self.grid[:axis], size, *self.grid[axis + 1 :]), self.cutoff, self.bits)

    def create_coordinates(self) -> Sequence[Balls]:
        """Return the coordinates of the grid points along each axis, as arrays that broadcast to `grid`."""
        axes = [np.array([2 * arb.pi() * j / size for j in range(size)], dtype=object) for size in self.grid]
        return np.meshgrid(*axes, indexing="ij", sparse=True)

    def project_values(self, values: Balls) -> Balls:
        """Map the values of f, (batch, *grid), to the coefficients of P_N f, (batch, *shape)."""
        for size, coefficient_count in zip(self.grid, self.shape, strict=True):
            values = _contract_axis(values, _create_axis_matrices(size, coefficient_count, self.cutoff, self.bits)[0])
        return values

    def evaluate_on_grid(self, coefficients: Balls) -> Balls:
        """Map `coefficients` to values, (batch, *grid). The series may have fewer modes than the space."""
        for size, coefficient_count in zip(self.grid, coefficients.shape[1:], strict=True):
            coefficients = _contract_axis(
                coefficients, _create_axis_matrices(size, coefficient_count, self.cutoff, self.bits)[1]
            )
        return coefficients

    def resize_series(self, coefficients: Balls) -> Balls:
        """Truncate `coefficients`, or pad them with zeros, to the shape (batch, *shape)."""
        common = (slice(None), *(slice(min(pair)) for pair in zip(self.shape, coefficients.shape[1:], strict=True)))
        resized = np.full((len(coefficients), *self.shape), arb(0), dtype=object)
        resized[common] = coefficients[common]
        return resized


def evaluate_series(coefficients: Balls, point: Sequence[arb]) -> arb:
    """Return the value at `point` of the series with `coefficients` of shape (1, *shape)."""
    for x in point:
        waves = [
            (index // 2 * x).sin() if index % 2 == 0 else ((index + 1) // 2 * x).cos()
            for index in range(1, coefficients.shape[1])
        ]
        coefficients = _contract_axis(coefficients, arb_mat(len(waves) + 1, 1, [1, *waves]))
    value: arb = coefficients.item()
    return value


def _contract_axis(array: Balls, table: arb_mat) -> Balls:
    """Multiply axis 1 of `array` by `table`, and move it to the end. After d calls the axis order is restored."""
    rows = np.moveaxis(array, 1, -1)
    return extract_midpoints(to_ball_matrix(rows.reshape(-1, rows.shape[-1])) * table).reshape(
        *rows.shape[:-1], table.ncols()
    )


@lru_cache(maxsize=16)
def _create_axis_matrices(size: int, coefficient_count: int, cutoff: int | None, bits: int) -> tuple[arb_mat, arb_mat]:
    """Return the analysis matrix, weighted by m_N, and the synthesis matrix of one axis."""
    mp = get_context(bits)
    turns = [mp.mpf(2 * j) / size for j in range(size)]
    cosines = to_balls([mp.cospi(turn) for turn in turns])
    sines = to_balls([mp.sinpi(turn) for turn in turns])
    wavenumbers = (np.arange(coefficient_count) + 1) // 2
    phases = np.outer(np.arange(size), wavenumbers) % size
    waves = np.where((np.arange(coefficient_count) % 2 == 0) & (wavenumbers > 0), sines[phases], cosines[phases])
    weights = [to_ball(compute_fejer_weight([k], cutoff) * (2 if k else 1) / size) for k in wavenumbers.tolist()]
    return to_ball_matrix(waves * np.array(weights, dtype=object)).mid(), to_ball_matrix(waves.T)
