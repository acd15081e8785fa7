"""The library's estimate of the Rademacher complexity: its value, and its dependence on n, l and N."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from math import log, sqrt

import numpy as np
from hypothesis import strategies as st

from fnocheck.reference.picard.nonlinearities import PiecewiseLinear

from ..engine.claim import claim
from ..engine.measurements import Array, Inequality, checked, compare_output
from ..engine.rates import Series
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from . import cases
from .cases import CONDITION, HALF, IDENTITY, NOISE, PAPER, Setting, create_relu, extreme
from .queries import QueryCase, compute_exact_values


def _create_signs(seed: int, *shape: int) -> Array:
    return np.random.RandomState(seed).choice([-1.0, 1.0], shape)


@lru_cache(maxsize=512)
def _compute_responses(case: QueryCase) -> Array:
    """Return the change in the oracle's predictions for slope L on one cell, of shape (cells, samples, queries)."""
    rho = case.setting.nonlinearity
    assert isinstance(rho, PiecewiseLinear)
    baseline = compute_exact_values(replace(case, setting=replace(case.setting, depth=1)))
    responses = []
    for cell in range(len(rho.slopes)):
        ramp = PiecewiseLinear(tuple(rho.lipschitz * (index == cell) for index in range(len(rho.slopes))), rho.bound)
        ramp_case = replace(case, setting=replace(case.setting, nonlinearity=ramp))
        responses.append(compute_exact_values(ramp_case) - baseline)
    return np.stack(responses)


@claim(
    id="picard.rademacher_exact",
    family=Family.ENTROPY,
    kind="agreement",
    source=f"{PAPER}, Section 5 and Lemma 7.3",
    statement="At depth 2 the estimator gives, for each draw of signs, the exact supremum over the networks on its "
    "cells, normalised by 1/(n√q).",
    hypotheses=f"{CONDITION} The prediction is then affine in the slopes, so the supremum is at a vertex of the box of "
    "slopes, which the oracle finds.",
    needs=("estimate_rademacher_suprema",),
    pinned=(
        QueryCase(
            Setting(grid=(8,), cutoff=3, delta=cases.TENTH, nonlinearity=create_relu(1, 1, 1, 1, 1, 1), initial=NOISE)
        ),
    ),
    strategy=st.builds(
        QueryCase,
        cases.settings(cases.draw_relu(), cutoffs=(4, 1)).map(lambda setting: replace(setting, depth=2)),
        cases.SEEDS,
    ),
    effort=0.25,
)
def check_depth_two_suprema(subject: BuiltInSubject, case: QueryCase) -> Iterator[Inequality]:
    signs = _create_signs(case.seed, 5, 2, 4)
    responses = _compute_responses(case)
    expected = np.abs(np.einsum("dnq,cnq->dc", signs, responses)).sum(axis=1) / (2 * sqrt(4))
    actual = subject.estimate_rademacher_suprema(case.u0, *case.queries, signs, *case.setting.get_arguments())
    yield compare_output(
        "the suprema", actual, expected, 2 * sqrt(4) * len(responses) * case.compute_tolerance(subject)
    )


@claim(
    id="picard.rademacher_deep",
    family=Family.ENTROPY,
    kind="agreement",
    source=f"{PAPER}, Lemma 7.3",
    statement="At any depth the estimator finds the known supremum where the data are R and −R and the query time is "
    "T: on each side of 0 the best slope is L or −L.",
    hypotheses=CONDITION,
    needs=("estimate_rademacher_suprema",),
    pinned=tuple(extreme(HALF, steps=4, depth=depth) for depth in (1, 3, 9)),
)
def check_deep_suprema(subject: BuiltInSubject, case: Setting) -> Iterator[Inequality]:
    signs = _create_signs(0, 6, 10, 1)
    u0 = np.stack([case.u0] * 5 + [-case.u0] * 5)
    positive_response, negative_response = (
        float(case.scheme.compute_iterates(case.u0, create_relu(slope, slope).expr, case.depth)[-1][-1, 0]) - case.u0[0]
        for slope in (1, -1)
    )
    sums = np.stack([signs[:, :5].sum(axis=(1, 2)), -signs[:, 5:].sum(axis=(1, 2))])
    expected = np.maximum(sums * positive_response, sums * negative_response).sum(axis=0) / 10
    queries = np.zeros((10, 1, 1)), np.full((10, 1), float(case.horizon))
    actual = subject.estimate_rademacher_suprema(u0, *queries, signs, *case.get_arguments())
    yield compare_output("the suprema", actual, expected, 4 * case.rounding(subject, float(case.radius)))


@dataclass(frozen=True)
class ComplexityRateCase:
    """Data with three modes and |u0| <= R = 1/2, `queries` uniform queries each, and 16 slopes; M = L = 1, T = 1/2."""

    queries: int = 1
    seed: int = 0

    def estimate_complexity(
        self, subject: BuiltInSubject, sample_count: int, draw_count: int, depth: int = 2, cutoff: int = 3
    ) -> float:
        random = np.random.RandomState([self.seed, sample_count])
        point_count = 2 * cutoff + 2
        phases = 2 * np.pi * (random.rand(sample_count, 3, 1) + np.outer(range(3), range(point_count)) / point_count)
        u0 = np.array([0.25, 0.125, 0.125]) @ np.cos(phases)
        x = random.rand(sample_count, self.queries, 1)
        t = random.rand(sample_count, self.queries) / 2
        setting = Setting(cutoff=cutoff, steps=2, depth=depth, nonlinearity=create_relu(*[1] * 16))
        signs = _create_signs(self.seed, draw_count, sample_count, self.queries)
        suprema = subject.estimate_rademacher_suprema(u0, x, t, signs, *setting.get_arguments())
        return float(checked(suprema, (draw_count,)).mean())


_DETERMINISTIC = "The case fixes the data and the signs, so the result is deterministic. "


@claim(
    id="picard.rate_samples",
    family=Family.RATES,
    kind="rate",
    source=f"{PAPER}, Lemma 7.3 and Theorem 7.4",
    statement="The Rademacher complexity falls exactly like n^(−1/2), with one or four queries per trajectory.",
    hypotheses=f"{_DETERMINISTIC}The depth is 2, so each supremum is exact. Each estimate is the mean over 400 draws "
    "of signs.",
    needs=("estimate_rademacher_suprema",),
    pinned=(ComplexityRateCase(1), ComplexityRateCase(4)),
    precision="float64",
)
def check_sample_rate(subject: BuiltInSubject, case: ComplexityRateCase) -> Iterator[Series]:
    sizes = (32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024)
    errors = [case.estimate_complexity(subject, sample_count, 400) for sample_count in sizes]
    yield Series(
        label=f"R̂, q = {case.queries}",
        variable="samples n",
        sizes=sizes,
        errors=errors,
        theory=-0.5,
        margin=0.1,
        sharp=True,
    )


@claim(
    id="picard.rate_complexity_depth",
    family=Family.RATES,
    kind="rate",
    source=f"{PAPER}, Lemma 7.3 and (56)",
    statement="The Rademacher complexity saturates in depth: its distance from its value at depth 14 falls at least "
    "like δ^ℓ.",
    hypotheses=f"{_DETERMINISTIC}They are the same at every depth. The distance is the maximum over all depths from ℓ "
    "on, since R̂ is not monotone.",
    needs=("estimate_rademacher_suprema",),
    pinned=(ComplexityRateCase(2),),
    precision="float64",
)
def check_complexity_in_depth(subject: BuiltInSubject, case: ComplexityRateCase) -> Iterator[Series]:
    depths = range(1, 9)
    *values, limit = (case.estimate_complexity(subject, 24, 16, depth) for depth in (*depths, 14))
    yield Series(
        label="|R̂(ℓ) − R̂(14)|, δ = 1/2",
        variable="depth ℓ",
        sizes=depths,
        errors=np.maximum.accumulate(np.abs(np.subtract(values, limit))[::-1])[::-1].tolist(),
        theory=log(0.5),
        margin=0,
        sharp=False,
        geometric=True,
        floor=Setting(nonlinearity=IDENTITY).rounding(subject, 1),
    )


@claim(
    id="picard.rate_complexity_cutoff",
    family=Family.RATES,
    kind="rate",
    source=f"{PAPER}, Lemma 7.3 and Remark F.3",
    statement="The Rademacher complexity is bounded in the cutoff: from N = 15 on it has slope 0, while the number of "
    "modes grows sixteenfold.",
    hypotheses=f"{_DETERMINISTIC}They are the same for every cutoff.",
    needs=("estimate_rademacher_suprema",),
    pinned=(ComplexityRateCase(2),),
    precision="float64",
)
def check_complexity_in_cutoff(subject: BuiltInSubject, case: ComplexityRateCase) -> Iterator[Series]:
    sizes = (4, 8, 16, 32, 64, 128, 256)
    errors = [case.estimate_complexity(subject, 32, 100, cutoff=size - 1) for size in sizes]
    yield Series(
        label="R̂", variable="N + 1", sizes=sizes, errors=errors, theory=0, margin=0.05, sharp=True, asymptotic_from=16
    )
