"""The model between its nodes, and the risk of Section 3.3, which is evaluated there."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache

import numpy as np
from hypothesis import strategies as st

from ..engine.claim import claim
from ..engine.measurements import Array, Inequality, compare_output, sup
from ..engine.rounding import count_summation_roundings, get_unit_roundoff
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from . import cases
from .cases import ALLEN_CAHN, CONDITION, HALF, NOISE, ONE, PAPER, ZIGZAG, FieldPattern, Setting


@dataclass(frozen=True)
class QueryCase:
    """Two samples with four queries each. The first two are the domain's upper corner at T, and its origin at 0."""

    setting: Setting
    seed: int = 0

    @property
    def u0(self) -> Array:
        return np.stack([self.setting.u0, replace(self.setting, initial=FieldPattern("noise", HALF, 1)).u0])

    @property
    def fractions(self) -> Array:
        """The time as a fraction of T, then each coordinate as a fraction of its side, of shape (2, 4, 1 + d)."""
        fractions = np.random.RandomState(self.seed).randint(0, 1024, (2, 4, 1 + len(self.setting.grid))) / 1024
        fractions[0, 0] = 1
        fractions[0, 1] = 0
        return fractions

    @property
    def queries(self) -> tuple[Array, Array]:
        """The points, as fractions of the sides, and the times."""
        return self.fractions[..., 1:], self.fractions[..., 0] * float(self.setting.horizon)

    def compute_tolerance(self, subject: BuiltInSubject) -> float:
        """Return the tolerance of a query: one more step, and the rounding of its point times the slope of a mode."""
        setting = self.setting
        size = sup(self.u0)
        slope = 2 * np.pi * sum(setting.grid) * 2.0**-52 / get_unit_roundoff(subject)
        step_tolerance = setting.step_rounding(subject, setting.growth * size)
        return setting.rounding(subject, size) + (1 + slope / 16) * step_tolerance


@lru_cache(maxsize=1024)
def compute_exact_values(case: QueryCase) -> Array:
    """Return the oracle's values at the queries, of shape (2, 4)."""
    setting = case.setting
    values = []
    for u0, rows in zip(case.u0, case.fractions.tolist(), strict=True):
        queries = [([Fraction(x) for x in point], Fraction(time)) for time, *point in rows]
        values.append(setting.scheme.evaluate_queries(u0, setting.nonlinearity.expr, setting.depth, queries))
    return np.array(values, dtype=float)


_PINNED = (
    QueryCase(Setting(grid=(12,), cutoff=5, steps=3, depth=3, nonlinearity=ZIGZAG, initial=NOISE)),
    QueryCase(Setting(grid=(5, 6), cutoff=2, steps=1, depth=2, nonlinearity=ALLEN_CAHN, initial=FieldPattern("ramp"))),
    QueryCase(Setting(grid=(3, 4, 3), depth=1, nonlinearity=ZIGZAG, initial=NOISE)),
)
_QUERY_CASES = st.builds(QueryCase, cases.settings(depth=4), cases.SEEDS)


@claim(
    id="picard.query",
    family=Family.AGREEMENT,
    kind="agreement",
    source=f"{PAPER}, Section 3.3 and Definition F.1",
    statement="At any point of space and time, the model equals the oracle's last Picard step, integrated up to that "
    "time.",
    hypotheses=CONDITION,
    needs=("query_picard",),
    pinned=_PINNED,
    strategy=_QUERY_CASES,
    effort=0.5,
)
def check_query(subject: BuiltInSubject, case: QueryCase) -> Iterator[Inequality]:
    output = subject.query_picard(case.u0, *case.queries, *case.setting.get_arguments())
    yield compare_output("between the nodes", output, compute_exact_values(case), case.compute_tolerance(subject))


check_cuda_query = replace(
    check_query, id="picard.cuda_query", statement="On CUDA the model equals the oracle between the nodes.", cuda=True
)


@claim(
    id="picard.risk",
    family=Family.AGREEMENT,
    kind="agreement",
    source=f"{PAPER}, Section 3.3",
    statement="The empirical risk is the mean over trajectories and queries of the oracle's squared error.",
    hypotheses=f"{CONDITION} The targets lie within M.",
    needs=("compute_empirical_risk",),
    pinned=_PINNED,
    strategy=_QUERY_CASES,
    effort=0.25,
)
def check_risk(subject: BuiltInSubject, case: QueryCase) -> Iterator[Inequality]:
    bound = float(case.setting.nonlinearity.bound)
    targets = bound * FieldPattern("noise", seed=case.seed).create_values((2, 4), ONE)
    actual = subject.compute_empirical_risk(case.u0, *case.queries, targets, *case.setting.get_arguments())
    sum_tolerance = bound * get_unit_roundoff(subject) * count_summation_roundings(16)
    tolerance = 4 * bound * (case.compute_tolerance(subject) + sum_tolerance)
    yield Inequality("the risk", abs(actual - np.mean((compute_exact_values(case) - targets) ** 2)), tolerance)
