"""The estimator of the Rademacher complexity against an independent search, with draws and slopes in several chunks."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from math import sqrt

import numpy as np

from fnocheck.reference.picard.fft_scheme import create_piecewise_linear

from ..engine.claim import claim
from ..engine.measurements import Array, Inequality, compare_output
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from .batch_cases import BOUND, HYPOTHESES, LIPSCHITZ, BatchCase, create_noise
from .cases import PAPER

ASCENT_STEP_COUNT = 4
_DIFFERENCE_STEP = 2.0**-20


@dataclass(frozen=True)
class ComplexityCase:
    """The draws repeat `pattern_count` distinct arrays of signs in random order."""

    model: BatchCase
    draw_count: int
    pattern_count: int


@lru_cache(maxsize=16)
def _compute_suprema(case: ComplexityCase) -> tuple[Array, Array]:
    """Return the signs of each draw and the oracle's estimate for it."""
    model = case.model
    lipschitz = float(LIPSCHITZ)
    baseline = model.evaluate_queries(np.zeros_like, 1)
    directions = np.eye(model.pieces)
    signs = np.sign(create_noise((case.pattern_count, *baseline.shape), model.seed + 4))

    @lru_cache
    def predict_change(slopes: tuple[float, ...], depth: int) -> Array:
        return model.evaluate_queries(create_piecewise_linear(np.array(slopes), float(BOUND)), depth) - baseline

    def correlate_change(pattern: Array, slopes: Array, depth: int = model.depth) -> Array:
        return np.array([(pattern * predict_change(tuple(row), depth)).sum() for row in slopes])

    suprema = []
    for pattern in signs:
        gradient = correlate_change(pattern, lipschitz * directions, 2)
        values = [0.0, np.abs(gradient).sum() if model.depth == 2 else 0.0]
        for _ in range(ASCENT_STEP_COUNT if model.depth > 2 else 0):
            vertex = lipschitz * np.sign(gradient)
            values.append(correlate_change(pattern, vertex[None])[0])
            gradient = correlate_change(pattern, vertex + _DIFFERENCE_STEP * directions) - values[-1]
        suprema.append(max(values) / (len(baseline) * sqrt(model.query_count)))
    indices = np.random.RandomState(model.seed).permutation(case.draw_count) % case.pattern_count
    return signs[indices], np.array(suprema)[indices]


@claim(
    id="picard.large_complexity",
    family=Family.ENTROPY,
    kind="agreement",
    source=f"{PAPER}, Section 5 and Lemma 7.3",
    statement="For each of over 4096 draws, the estimator gives the exact supremum at depth 2. At larger depths it "
    "gives the best of four ascent steps, each to the vertex of the box of slopes with the gradient's signs. This "
    "also holds where the slopes or draws are processed in several chunks.",
    hypotheses=f"{HYPOTHESES} The oracle takes its gradients by finite differences.",
    needs=("estimate_rademacher_suprema",),
    pinned=(
        ComplexityCase(BatchCase(depth=2), 4100, 29),
        ComplexityCase(BatchCase(batch=(5,), pieces=4, depth=4), 24, 24),
        # A chunk has 2^21 // (samples * points * (steps + 1) * depth) rows: 12 slopes, and 170 draws.
        ComplexityCase(BatchCase(batch=(2,), grid=(1030,), steps=39, depth=2, pieces=14), 3, 3),
        ComplexityCase(BatchCase(batch=(2,), grid=(1024,), steps=1, pieces=4), 200, 5),
    ),
    precision="float64",
)
def check_large_complexity(subject: BuiltInSubject, case: ComplexityCase) -> Iterator[Inequality]:
    model = case.model
    signs, expected = _compute_suprema(case)
    actual = subject.estimate_rademacher_suprema(model.u0, *model.queries, signs, *model.arguments)
    tolerance = 2 * model.pieces * sqrt(model.query_count) * model.compute_query_tolerance(subject)
    yield compare_output("the suprema", actual, expected, tolerance)
