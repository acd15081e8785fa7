"""Batches of distinct samples that are large along one axis, with their expected outputs from the float64 oracle."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from math import prod, sqrt
from types import SimpleNamespace
from typing import Any

import numpy as np
from hypothesis import strategies as st

from fnocheck.reference.picard.fft_scheme import Entrywise, FftScheme, FourierModes, create_piecewise_linear
from fnocheck.reference.picard.nonlinearities import PiecewiseLinear
from fnocheck.reference.picard.operators import SECTION_7, UNSCALED, FiniteVolumeOperator, OperatorConfig, Scaling

from ..engine.measurements import Array
from ..engine.rounding import count_summation_roundings, get_unit_roundoff
from ..subjects.annotations import BuiltInSubject
from . import cases
from .cases import CONDITION, HALF, ONE, FieldPattern, Setting

BOUND = Fraction(3, 2)
LIPSCHITZ = Fraction(3)
"""`BOUND` is M and `LIPSCHITZ` is L. Neither is 1, so that a missing factor changes the result."""

HYPOTHESES = f"{CONDITION} The samples are distinct. The oracle works in float64, and its rounding is in the tolerance."

FLOAT64 = SimpleNamespace(dtype="float64")
"""Replaces the subject in a call that computes the oracle's own rounding tolerance."""

_DISTINCT_QUERY_COUNT = 61


def create_scaling(dim: int) -> Scaling:
    """Return unequal sides for a torus of dimension `dim`, and a diffusion coefficient other than 1."""
    return Scaling((Fraction(5), Fraction(9), Fraction(7, 2))[:dim], Fraction(3, 8))


def create_noise(shape: tuple[int, ...], seed: int) -> Array:
    """Return uniform values in [-1, 1] that float32 represents exactly."""
    return FieldPattern("noise", seed=seed % 2**32).create_values(shape, ONE)


def create_fields(batch: tuple[int, ...], shape: tuple[int, ...], amplitude: Fraction | float, seed: int) -> Array:
    """Return noise around a mean that differs between samples, so that the slow modes carry a signal on any grid."""
    means = create_noise((*batch, *[1] * len(shape)), seed + 1)
    values = (means + np.sign(means) + create_noise((*batch, *shape), seed)) * (0.333 * float(amplitude))
    return np.asarray(values.astype(np.float32), dtype=float)


def create_network(pieces: int, seed: int) -> PiecewiseLinear:
    """Return a network with Lip = L whose slopes are noise around a trend, so that they do not cancel in its values."""
    numerators = np.rint(48 * np.cos(np.linspace(-2, 3, pieces)) + 16 * create_noise((pieces,), seed)).astype(int)
    numerators[pieces // 2] = 64
    slopes = {numerator: LIPSCHITZ * numerator / 64 for numerator in range(-64, 65)}
    return PiecewiseLinear(tuple(slopes[numerator] for numerator in numerators), BOUND)


@dataclass(frozen=True, kw_only=True)
class BatchCase:
    """A model with a ReLU network of `pieces` cells, and a batch of inputs with `query_count` queries each."""

    batch: tuple[int, ...] = (3,)
    grid: tuple[int, ...] = (7,)
    cutoff: int = 2
    steps: int = 3
    depth: int = 3
    pieces: int = 8
    query_count: int = 5
    delta: Fraction = HALF
    linear: OperatorConfig = SECTION_7
    scaling: Scaling = UNSCALED
    seed: int = 0

    @cached_property
    def network(self) -> PiecewiseLinear:
        return create_network(self.pieces, self.seed)

    @cached_property
    def nonlinearity(self) -> Entrywise:
        return create_piecewise_linear(np.array(self.network.slopes, float), float(BOUND))

    @cached_property
    def scheme(self) -> FftScheme:
        modes = FourierModes(self.linear, self.grid, self.cutoff, self.scaling)
        return FftScheme(modes, float(self.delta / LIPSCHITZ), self.steps)

    @property
    def norm(self) -> Fraction:
        """An upper bound on C_S for the pinned operators, under Fejer's or de la Vallee Poussin's cutoff."""
        return ONE if self.linear.taper == "fejer" else Fraction(3, 2) ** len(self.grid)

    @property
    def radius(self) -> Fraction:
        return BOUND * (1 / self.norm - self.delta)

    @property
    def arguments(self) -> tuple[Any, ...]:
        """F, T, steps, cutoff and depth, in the order of the subject's `picard`."""
        return self.network, self.scheme.horizon, self.steps, self.cutoff, self.depth

    @cached_property
    def u0(self) -> Array:
        """The inputs, with the batch flattened to one axis for the oracle."""
        return create_fields((prod(self.batch),), self.grid, self.radius, self.seed)

    @cached_property
    def output(self) -> Array:
        """The oracle's iterate, (samples, steps + 1, *grid)."""
        return self.scheme.apply_map(self.u0, self.scheme.compute_forcing(self.u0, self.nonlinearity, self.depth))

    @property
    def queries(self) -> tuple[Array, Array]:
        """The points, as fractions of the sides, and the times."""
        points, times, indices = self._query_table
        return points[:, indices], times[:, indices]

    @cached_property
    def query_values(self) -> Array:
        """The oracle's values at `queries`, (samples, query_count)."""
        return self.evaluate_queries(self.nonlinearity, self.depth)

    def evaluate_queries(self, nonlinearity: Entrywise, depth: int) -> Array:
        points, times, indices = self._query_table
        forcing = self.scheme.compute_forcing(self.u0, nonlinearity, depth)
        return self.scheme.evaluate(self.u0, forcing, points, times)[:, indices]

    def unflatten_batch(self, values: Array) -> Array:
        return values.reshape(*self.batch, *values.shape[1:])

    def compute_tolerance(self, subject: BuiltInSubject, amplitude: Fraction | float | None = None) -> float:
        """Return the rounding tolerance of subject and oracle, for data of size `amplitude` (by default R)."""
        setting = Setting(
            grid=self.grid, cutoff=self.cutoff, steps=self.steps, delta=self.delta, nonlinearity=cases.IDENTITY
        )
        relative_tolerance = sum(
            setting.rounding(precision, 1)
            + get_unit_roundoff(precision) * count_summation_roundings(self.pieces) * float(BOUND / self.radius)
            for precision in (subject, FLOAT64)
        )
        if isinstance(self.linear.operator, FiniteVolumeOperator):
            # The relative error of an eigenvector is the largest eigenvalue divided by the spectral gap.
            relative_tolerance += get_unit_roundoff(FLOAT64) * self.grid[0] ** 2 * sqrt(self.grid[0])
        return relative_tolerance * float(self.norm**3 * (self.radius if amplitude is None else amplitude))

    def compute_query_tolerance(self, subject: BuiltInSubject) -> float:
        """Return the tolerance of a query, which takes one more step and rounds each mode's phase in float64."""
        phase_error = 4 * np.pi * self.cutoff * len(self.grid) * get_unit_roundoff(FLOAT64)
        return float(2 * self.compute_tolerance(subject) + phase_error * sqrt(prod(self.grid)) * float(self.radius))

    @cached_property
    def _query_table(self) -> tuple[Array, Array, Array]:
        """Distinct points and times for each sample, and the index of each query among them.

        Beyond 61 queries they repeat in random order, so the oracle's cost does not grow.
        """
        count = min(self.query_count, _DISTINCT_QUERY_COUNT)
        fractions = np.abs(create_noise((prod(self.batch), count, 1 + len(self.grid)), self.seed + 2))
        fractions[-1, -1] = 1
        indices = np.random.RandomState(self.seed).permutation(self.query_count) % count
        return fractions[..., 1:], fractions[..., 0] * self.scheme.horizon, indices


@st.composite
def draw_batch_case(draw: st.DrawFn) -> BatchCase:
    """Draw a case in which one size is anywhere up to a few thousand, and the others are small."""
    size = draw(st.integers(2, 64)) * draw(st.integers(1, 40)) + draw(st.integers(0, 39))
    changes: list[dict[str, Any]] = [
        {"batch": (size,)},
        {"steps": size},
        {"pieces": 2 * size},
        {"query_count": size},
        {"grid": (size + 1,), "cutoff": size // 2},
        {"grid": (5, size // 4 + 5)},
    ]
    return BatchCase(seed=draw(cases.SEEDS), **draw(st.sampled_from(changes)))
