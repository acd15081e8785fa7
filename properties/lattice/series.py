"""Fourier series and random fields, on large batches."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from math import prod

import numpy as np

from fnocheck.reference.lattice import direct_sums
from fnocheck.reference.lattice.fields import Field

from ..engine.claim import claim
from ..engine.measurements import Array, Inequality, compare_output
from ..engine.rounding import count_summation_roundings, get_unit_roundoff
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from ..subjects.points import Rank1, Target, TensorGrid
from . import cases
from .cases import PAPER
from .sized_networks import ModeSample, build_scattered


@dataclass(frozen=True)
class FourierSeriesCase:
    """A batch of random Fourier series on `index_set`, evaluated at `at`."""

    index_set: ModeSample
    at: Target
    batch_size: int
    complex_coefficients: bool = True


@lru_cache(maxsize=8)
def _solve_series(case: FourierSeriesCase) -> tuple[Array, Array]:
    """Return the coefficients and e_h at the points. Their product is too large to cache."""
    modes = case.index_set.build_modes()
    coefficients = cases.sample_noise(
        np.random.RandomState(0), (case.batch_size, len(modes)), case.complex_coefficients
    )
    return coefficients, direct_sums.compute_waves(modes, case.at.exact)


@claim(
    id="lattice.series",
    family=Family.FIELDS,
    kind="agreement",
    source=f"{PAPER}, (9) and (52)",
    statement="`evaluate` gives the Fourier series of each sample, on a grid, on a lattice and at scattered points, in "
    "one chunk or several.",
    hypotheses="Modes that alias on the points are summed. A chunk has 2²² values.",
    needs=("evaluate_series",),
    pinned=(
        FourierSeriesCase(ModeSample((5, 2, 3), 40), TensorGrid((4, 7, 6)), 3),
        FourierSeriesCase(ModeSample((5, 2), 9), build_scattered(7, 2), 3, complex_coefficients=False),
        FourierSeriesCase(ModeSample((30, 30), 1100), Rank1((1, 721), 256), 2),
        FourierSeriesCase(ModeSample((9, 4), 3), Rank1((1, 721), 4096), 1024 + 3),
    ),
    precision="any",
)
def check_series(subject: BuiltInSubject, case: FourierSeriesCase) -> Iterator[Inequality]:
    modes = case.index_set.build_modes()
    coefficients, waves = _solve_series(case)
    roundings = cases.count_convolution_roundings(modes, TensorGrid((1,)), 1, case.at) + count_summation_roundings(
        prod(case.at.shape)
    )
    tolerance = (get_unit_roundoff(subject) + 2.0**-53) * roundings * float(np.abs(coefficients).sum(axis=1).max())
    expected = (coefficients @ waves).reshape(-1, *case.at.shape)
    yield compare_output("the values", subject.evaluate_series(modes, coefficients, case.at), expected, tolerance)


@dataclass(frozen=True)
class FieldBatchCase:
    """Each of `batch_size` samples is one of `_DISTINCT_SAMPLE_COUNT` values of y, in random order."""

    field: Field
    at: Target
    batch_size: int


_DISTINCT_SAMPLE_COUNT = 7


@lru_cache(maxsize=8)
def _solve_field_batch(case: FieldBatchCase) -> tuple[Array, Array]:
    random = np.random.RandomState(0)
    y = random.randint(4097, size=(_DISTINCT_SAMPLE_COUNT, len(case.field.beta))) / 4096
    values = np.array([case.field.compute_values(list(map(Fraction, row)), case.at.exact) for row in y], dtype=complex)
    indices = random.randint(_DISTINCT_SAMPLE_COUNT, size=case.batch_size)
    return y[indices], values[indices].reshape(-1, 1, *case.at.shape)


@claim(
    id="lattice.field_batches",
    family=Family.FIELDS,
    kind="agreement",
    source=f"{PAPER}, (22), (23) and (52)",
    statement="Each sample of a batch of thousands of random fields has the oracle's values.",
    hypotheses="The oracle sums term by term at 256 bits.",
    needs=("evaluate_field",),
    pinned=(
        FieldBatchCase(Field(Fraction(4), (Fraction(1), Fraction(1, 2))), TensorGrid((3, 2)), 4099),
        FieldBatchCase(Field(Fraction(1), (Fraction(1),) * 3, chebyshev=True), build_scattered(3, 3), 1031),
    ),
)
def check_field_batches(subject: BuiltInSubject, case: FieldBatchCase) -> Iterator[Inequality]:
    y, expected = _solve_field_batch(case)
    roundings = cases.count_convolution_roundings(np.array(case.field.modes), TensorGrid((1,)), 1, case.at)
    tolerance = get_unit_roundoff(subject) * roundings * float(1 + sum(case.field.beta))
    yield compare_output("the values", subject.evaluate_field(case.field, y, case.at), expected, tolerance)
