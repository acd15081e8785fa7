"""The eigenfunctions of an operator on a grid, at high precision and without a factorisation by axis."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache
from itertools import product
from math import lcm
from operator import mul

import numpy as np
from numpy.typing import NDArray

from ..balls import Balls, Real, get_context, to_balls
from .finite_volumes import compute_eigenpairs
from .operators import BoxLaplacian, FiniteVolumeOperator, OperatorConfig, TorusLaplacian, compute_taper_weight

BITS = 128
"""About 38 digits."""

Point = Sequence[Fraction]
"""Each coordinate is a fraction of the domain's side length."""


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The modes of an operator up to a cutoff.

    Attributes:
        sides: the side lengths of the domain.
        nodes: the grid points, in row-major order.
        weights: the weight of each mode in P_N.
        levels: the eigenvalues of the second-order operator.
        eigenvalues: the eigenvalues of its power A.
        evaluate_modes: returns the value of each mode at a point. Each has mean square 1 over the nodes.
        table: the values of the modes at the nodes, (nodes, modes).
        sensitivity: a bound on the change of an eigenvector per relative error in the operator's matrix.
    """

    sides: list[Real]
    nodes: list[tuple[Fraction, ...]]
    weights: list[Fraction]
    levels: list[Real]
    eigenvalues: list[Real]
    evaluate_modes: Callable[[Point], Balls]
    table: Balls
    sensitivity: float
    is_periodic: bool

    @cached_property
    def float_table(self) -> NDArray[np.float64]:
        return self.table.astype(float)

    def compute_norms(self, times: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return the largest absolute row sum of the matrix of P_N exp(-tA) for each t in `times`, in float64."""
        symbols = np.array(self.weights, float) * np.exp(-np.outer(times, np.array(self.eigenvalues, float)))
        rows = self.float_table[:1] if self.is_periodic else self.float_table
        return np.asarray(np.abs((symbols[:, None] * rows) @ self.float_table.T).mean(axis=2).max(axis=1))

    def compute_max_norm(self, horizon: Fraction) -> float:
        """Return max(1, C_S), with C_S of (18), by refining the three highest peaks on a dense mesh of times."""
        times = float(horizon) * np.concatenate([[0], np.geomspace(1e-9, 1, 300)])
        padded = np.pad(self.compute_norms(times), 1)
        peaks = np.flatnonzero((padded[1:-1] >= padded[:-2]) & (padded[1:-1] >= padded[2:]))
        max_norm = 1.0
        if padded.max() <= 1 + 1e-12:
            return max_norm
        for index in sorted(peaks, key=lambda peak: padded[peak + 1])[-3:]:
            mesh = times
            for _ in range(5):
                mesh = np.linspace(mesh[max(0, index - 1)], mesh[min(len(mesh) - 1, index + 1)], 21)
                norms = self.compute_norms(mesh)
                index = norms.argmax()
                max_norm = max(max_norm, float(norms[index]))
        return max_norm


@lru_cache(maxsize=256)
def compute_spectrum(linear: OperatorConfig, grid: tuple[int, ...], cutoff: int) -> Spectrum:
    """Return the modes of `linear` up to `cutoff` on `grid`."""
    mp = get_context(BITS)
    operator = linear.operator
    sensitivity = 0.0
    offset = Fraction(0) if isinstance(operator, TorusLaplacian) else Fraction(1, 2)
    nodes = list(product(*([(j + offset) / size for j in range(size)] for size in grid)))
    if isinstance(operator, TorusLaplacian):
        sides = [2 * mp.pi] * len(grid)
        waves = list(product(range(-cutoff, cutoff + 1), repeat=len(grid)))
        levels = [mp.mpf(sum(k * k for k in wave)) for wave in waves]
        evaluate_modes = _create_plane_waves(waves)
    elif isinstance(operator, BoxLaplacian):
        sides = [mp.convert(length) for length in operator.lengths]
        waves = list(product(range(operator.dirichlet, cutoff + 1), repeat=len(grid)))
        levels = [sum((mp.pi * k / side) ** 2 for k, side in zip(wave, sides, strict=True)) for wave in waves]
        evaluate_modes = _create_standing_waves(waves, operator.dirichlet)
    else:
        sides = [mp.convert(operator.length)]
        waves = [(k,) for k in range(cutoff + 1)]
        levels, evaluate_modes, sensitivity = _compute_cell_modes(operator, grid[0], cutoff)
    table = (
        _tabulate_plane_waves(grid, waves)
        if isinstance(operator, TorusLaplacian)
        else np.stack([*map(evaluate_modes, nodes)])
    )
    eigenvalues = [level ** mp.convert(linear.order / 2) for level in levels]
    weights = [compute_taper_weight(wave, cutoff, linear.taper) for wave in waves]
    is_periodic = isinstance(operator, TorusLaplacian)
    return Spectrum(sides, nodes, weights, levels, eigenvalues, evaluate_modes, table, sensitivity, is_periodic)


@lru_cache(maxsize=2**16)
def _compute_cas(turn: Fraction) -> Real:
    """Return cos + sin of the angle 2 pi `turn`."""
    mp = get_context(BITS)
    return mp.cospi(mp.convert(2 * turn)) + mp.sinpi(mp.convert(2 * turn))


def _create_plane_waves(waves: list[tuple[int, ...]]) -> Callable[[Point], Balls]:
    """Return a function that evaluates cos(k.x) + sin(k.x) for each k. These diagonalise every symbol even in k."""
    return lambda point: to_balls([_compute_cas(sum(map(mul, wave, point), Fraction(0)) % 1) for wave in waves])


def _tabulate_plane_waves(grid: tuple[int, ...], waves: list[tuple[int, ...]]) -> Balls:
    """Return the values of the plane waves at the nodes, (nodes, modes)."""
    period = lcm(*grid)
    points = list(product(*(range(0, period, period // size) for size in grid)))
    values = to_balls([_compute_cas(Fraction(j, period)) for j in range(period)])
    return np.asarray(values[np.array(points) @ np.array(waves).T % period])


def _create_standing_waves(waves: list[tuple[int, ...]], dirichlet: bool) -> Callable[[Point], Balls]:
    mp = get_context(BITS)

    @lru_cache(maxsize=1024)
    def compute_axis_factor(k: int, fraction: Fraction) -> Real:
        return (mp.sinpi if dirichlet else mp.cospi)(mp.convert(k * fraction)) * mp.sqrt(2 if k else 1)

    return lambda point: to_balls([mp.fprod(map(compute_axis_factor, wave, point)) for wave in waves])


def _compute_cell_modes(
    operator: FiniteVolumeOperator, cell_count: int, cutoff: int
) -> tuple[list[Real], Callable[[Point], Balls], float]:
    """Return the `levels`, `evaluate_modes` and `sensitivity` of a `Spectrum`. Modes are linear between knots."""
    mp = get_context(BITS)
    levels, knots, vectors = compute_eigenpairs(operator, cell_count, BITS)

    def evaluate_modes(point: Point) -> Balls:
        right = next(index for index in range(1, len(knots)) if knots[index] >= point[0])
        fraction = mp.convert((point[0] - knots[right - 1]) / (knots[right] - knots[right - 1]))
        return to_balls(
            [(1 - fraction) * vector[right - 1] + fraction * vector[right] for vector in vectors[: cutoff + 1]]
        )

    spectral_gap = min(np.diff(levels[: cutoff + 2]), default=1)
    return levels[: cutoff + 1], evaluate_modes, float(cell_count * (max(map(abs, levels)) + 1) / min(1, spectral_gap))
