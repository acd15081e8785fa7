"""Cases for `heat_solver` and `picard`, with resolved data and steps that are stable also for an explicit scheme."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import product
from math import ceil, prod

import numpy as np
from hypothesis import strategies as st

from fnocheck.core.arrays import Shape
from fnocheck.reference.picard.nonlinearities import Polynomial, Sine

from ..engine.measurements import Array

MAX_POINT_COUNT = 2**16
MAX_STEP_COUNT = 2**12
MAX_DEPTH = 64

Reaction = Polynomial | Sine


@dataclass(frozen=True)
class Wave:
    """The function amplitude cos(mode.x + phase)."""

    mode: tuple[int, ...]
    amplitude: float
    phase: float = 0.0


@dataclass(frozen=True, kw_only=True)
class EvolutionCase:
    """The problem u_t = Laplacian(u) + F(u) on the torus [0, 2 pi)^d.

    Attributes:
        grid: the number of points on each axis.
        waves: the terms of the initial datum.
        nonlinearity: F.
        horizon: the end time T.
        steps: the minimum number of time steps.
        cutoff: the Fourier cutoff of `picard`, or None for a case of `heat_solver`.
        depth: the number of Picard steps, or None for a case of `heat_solver`.
    """

    grid: Shape
    waves: tuple[Wave, ...]
    nonlinearity: Reaction
    horizon: float
    steps: int = 8
    cutoff: int | None = None
    depth: int | None = None

    def __post_init__(self) -> None:
        if not 1 <= len(self.grid) <= 3:
            raise ValueError(f"grid must have 1 to 3 axes, got {self.grid}")
        if min(self.grid) < 1 or prod(self.grid) > MAX_POINT_COUNT:
            raise ValueError(f"grid must have 1 to {MAX_POINT_COUNT} points, got {self.grid}")
        if not self.horizon > 0:
            raise ValueError(f"horizon must be positive, got {self.horizon}")
        if self.steps < 1:
            raise ValueError(f"steps must be positive, got {self.steps}")
        if self.stable_step_count > MAX_STEP_COUNT:
            raise ValueError(f"a case may need at most {MAX_STEP_COUNT} stable steps, got {self.stable_step_count}")
        if not 0 < (self.depth or 1) <= MAX_DEPTH:
            raise ValueError(f"depth must be in [1, {MAX_DEPTH}], got {self.depth}")

    @property
    def stable_step_count(self) -> int:
        """`steps`, or else the smallest multiple of 4, for which h |k|^2 <= 1 holds for every mode of the grid."""
        min_step_count = ceil(self.horizon * sum((side // 2) ** 2 for side in self.grid))
        return self.steps if min_step_count <= self.steps else -(-min_step_count // 4) * 4

    def evaluate_initial_datum(self, grid: Shape, node_offset: float = 0) -> Array:
        """Return u0, (*grid), at the nodes 2 pi (j + node_offset) / side."""
        nodes = np.meshgrid(*(2 * np.pi * (np.arange(side) + node_offset) / side for side in grid), indexing="ij")
        terms = (wave.amplitude * np.cos(np.tensordot(wave.mode, nodes, 1) + wave.phase) for wave in self.waves)
        return sum(terms, np.zeros(grid))


def create_polynomial(*coefficients: float | str) -> Polynomial:
    """Return the polynomial with these coefficients of u, u^2 and so on."""
    return Polynomial(tuple(map(Fraction, coefficients)))


ZERO = create_polynomial()
ALLEN_CAHN = create_polynomial(1, 0, -1)
FISHER = create_polynomial(1, -1)


def create_constant_data(value: float, dim: int = 1) -> tuple[Wave, ...]:
    return (Wave((0,) * dim, value),)


def create_broadband_data(max_frequencies: tuple[int, ...], amplitude_sum: float, seed: int = 0) -> tuple[Wave, ...]:
    """Return a wave for every mode with |k_j| <= max_frequencies[j]. The amplitudes are rounded down to 4 decimals."""
    zero_mode = (0,) * len(max_frequencies)
    modes = [mode for mode in product(*(range(-k, k + 1) for k in max_frequencies)) if mode >= zero_mode]
    weights, phases = np.random.RandomState(seed).uniform((0.5, 0), (1, 6), (len(modes), 2)).T
    amplitudes = np.floor(1e4 * amplitude_sum * weights / weights.sum()) / 1e4
    return tuple(
        Wave(mode, float(amplitude), round(float(phase), 2) if any(mode) else 0.0)
        for mode, amplitude, phase in zip(modes, amplitudes, phases, strict=True)
    )


# For 10, 49 and 93 steps, accumulating h or dividing T by h gives another step count in floating point.
END_TIME_CASES = tuple(
    EvolutionCase(grid=(8,), waves=waves, nonlinearity=nonlinearity, horizon=horizon, steps=step_count)
    for step_count, horizon in (
        (1, 0.004),
        (2, 0.003),
        (3, 0.01),
        (7, 0.007),
        (10, 0.001),
        (10, 2**-7),
        (12, 0.009),
        (49, 2**-6),
        (93, 2**-5),
    )
    for waves, nonlinearity in ((create_constant_data(0.5), create_polynomial(1)), ((Wave((1,), 0.5, 1.0),), ZERO))
)

SPACE_ORDER_CASES = (
    EvolutionCase(grid=(12,), waves=create_broadband_data((1,), 0.5), nonlinearity=create_polynomial(1), horizon=0.07),
    EvolutionCase(grid=(8, 12), waves=create_broadband_data((1, 1), 0.5), nonlinearity=ZERO, horizon=0.03),
)


def shrink_case(case: EvolutionCase) -> Iterator[EvolutionCase]:
    """Yield the cases with one axis fewer, half of the waves, zero phases or a smaller depth."""
    if len(case.grid) > 1:
        for axis in range(len(case.grid)):
            waves = tuple(replace(wave, mode=wave.mode[:axis] + wave.mode[axis + 1 :]) for wave in case.waves)
            yield replace(case, grid=case.grid[:axis] + case.grid[axis + 1 :], waves=waves)
    if len(case.waves) > 1:
        middle = len(case.waves) // 2
        yield replace(case, waves=case.waves[:middle])
        yield replace(case, waves=case.waves[middle:])
    if any(wave.phase for wave in case.waves):
        yield replace(case, waves=tuple(replace(wave, phase=0.0) for wave in case.waves))
    if case.depth and case.depth > 1:
        yield from (replace(case, depth=depth) for depth in {case.depth // 2, case.depth - 1})


TRAITS = {
    **{f"d = {dim}": f"dim == {dim}" for dim in (1, 2, 3)},
    "d > 1": "dim > 1",
    "an axis is odd": "any(grid % 2 == 1)",
    "an axis is even": "any(grid % 2 == 0)",
    "the last axis is odd": "grid[-1] % 2 == 1",
    "the grid is not square": "any(grid != grid[0])",
    "an axis has a prime size": "any(prime(grid))",
    "the size of an axis is not a power of two": "any(grid & (grid - 1))",
    "F′(0) is almost an integer": "0 < coefficients[0] % 1 < 0.001",
    "F is not a polynomial": "family != 'polynomial'",
    **{f"axis 0 has {side} points": f"grid[0] == {side}" for side in (49, 50, 53, 64)},
}

PICARD_TRAITS = TRAITS | {f"the depth is above {depth}": f"depth > {depth}" for depth in (1, 2, 4, 8)}

_COEFFICIENTS = st.sampled_from([Fraction(numerator, 4) for numerator in (4, -4, 0, 1, -2, 3)])


@st.composite
def draw_evolution(draw: st.DrawFn, picard: bool, linear: bool) -> EvolutionCase:
    """Draw a case of `picard` or of `heat_solver`, with a linear or a cubic F.

    For `picard`, R = 1/2 and T L <= 1/2, and the grid is too fine for a cubic F to alias.
    """
    dim = draw(st.integers(1, 3))
    max_frequency = draw(st.integers(1, (4, 2, 1)[dim - 1]))
    is_band_limited = picard or linear
    min_side = 4 * max_frequency + 1 if is_band_limited else (32, 16, 9)[dim - 1]
    nonlinearity = Polynomial(tuple(draw(st.lists(_COEFFICIENTS, min_size=1, max_size=1 if linear else 3))))
    max_frequencies = (max_frequency if is_band_limited else 1,) * dim
    return EvolutionCase(
        grid=draw(st.tuples(*[st.integers(min_side, min_side + 12 // dim**2)] * dim)),
        waves=create_broadband_data(max_frequencies, 0.5, draw(st.integers(0, 2**30))),
        nonlinearity=nonlinearity,
        horizon=draw(st.sampled_from([0.5, 0.3, 0.01])) / max(float(nonlinearity.lipschitz), 1 if picard else 4),
        steps=draw(st.sampled_from([8, 12, 9])),
        cutoff=max_frequency if picard else None,
        depth=draw(st.integers(1, 6)) if picard else None,
    )
