"""The distribution-free bounds on a model's loss: their values, their coverage, and the data that they reject."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, get_args

import numpy as np
import scipy
from hypothesis import strategies as st

from fnocheck.reference.balls import get_context

from ..engine.claim import claim
from ..engine.measurements import Array, Equality, Inequality
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from .elliptic_cases import SEEDS

_SOURCE = "The risk bounds of docs/certificates.md"
_RESAMPLE_COUNT = 200
_POPULATION_SIZE = 4096
_FALSE_ALARM_PROBABILITY = 1e-7

type Distribution = Literal["uniform", "lognormal", "rare"]


@dataclass(frozen=True)
class CoverageCase:
    """Samples with replacement from a finite population of losses, whose statistics are therefore exact.

    Attributes:
        distribution: "rare" is uniform, except that 1% of the losses are 1000 times larger.
        query_count: each sample has this many equal losses, like the dependent queries of one trajectory.
    """

    distribution: Distribution
    sample_count: int = 100
    query_count: int = 1
    quantile: Fraction = Fraction(9, 10)
    failure_probability: Fraction = Fraction(1, 10)
    seed: int = 0


def _draw_losses(random: np.random.RandomState, distribution: Distribution, count: int) -> Array:
    if distribution == "lognormal":
        return random.lognormal(0, 2, count)
    return random.rand(count) * np.where((random.rand(count) < 0.01) & (distribution == "rare"), 1000, 1)


_COVERAGE_CASES = st.builds(
    CoverageCase,
    st.sampled_from(get_args(Distribution.__value__)),
    st.integers(2, 150),
    st.sampled_from([1, 8]),
    st.sampled_from([Fraction(1, 2), Fraction(9, 10), Fraction(99, 100)]),
    st.sampled_from([Fraction(1, 20), Fraction(1, 10), Fraction(3, 10)]),
    SEEDS,
)


@claim(
    id="certificate.risk_coverage",
    family=Family.RISK_BOUNDS,
    kind="agreement",
    source=_SOURCE,
    statement="Each of the bounds on the quantile, the clipped mean and the exceedance fails in at most a fraction δ "
    "of the resamples.",
    hypotheses="200 resamples of a finite population, with dependent queries in a sample. The tolerance is the "
    "binomial deviation of probability 10⁻⁷.",
    needs=("bound_risk",),
    pinned=(CoverageCase("lognormal", query_count=32), CoverageCase("rare"), CoverageCase("uniform")),
    strategy=_COVERAGE_CASES,
    precision="any",
    effort=0.2,
)
def check_coverage(subject: BuiltInSubject, case: CoverageCase) -> Iterator[Inequality]:
    random = np.random.RandomState(case.seed)
    population = _draw_losses(random, case.distribution, _POPULATION_SIZE)
    delta = float(case.failure_probability)
    failures = []
    for _ in range(_RESAMPLE_COUNT):
        losses = random.choice(population, (case.sample_count, 1)).repeat(case.query_count, axis=1)
        bounds = subject.bound_risk(losses, float(case.quantile), delta)
        quantile_bound = math.inf if bounds.quantile_bound is None else bounds.quantile_bound
        coverage = (population <= quantile_bound * (1 + 1e-14)).mean()  # the mean over the queries is rounded
        clipped_mean = population.clip(max=bounds.threshold).mean()
        exceedance = (population > bounds.threshold).mean()
        failures.append(
            [
                coverage < float(case.quantile),
                clipped_mean > bounds.clipped_mean_bound,
                exceedance > bounds.exceedance_bound,
            ]
        )
    tails = scipy.special.bdtrc(np.arange(_RESAMPLE_COUNT), _RESAMPLE_COUNT, delta)
    tolerance = int((tails > _FALSE_ALARM_PROBABILITY).sum()) / _RESAMPLE_COUNT - delta
    for name, rate in zip(("quantile", "clipped mean", "exceedance"), np.mean(failures, axis=0), strict=True):
        yield Inequality(f"the failure rate of the {name}", float(rate), delta, tolerance)


def _compute_binomial_tail(count: int, probability: Fraction, min_count: int) -> Fraction:
    """Return P(Binomial(count, probability) >= min_count) exactly."""
    terms = (
        math.comb(count, k) * probability**k * (1 - probability) ** (count - k) for k in range(min_count, count + 1)
    )
    return sum(terms, Fraction(0))


@claim(
    id="certificate.risk_values",
    family=Family.RISK_BOUNDS,
    kind="agreement",
    source=_SOURCE,
    statement="The quantile bound is the smallest valid order statistic. The threshold comes from samples that the "
    "other two bounds do not use, and these solve their defining equations.",
    hypotheses="The binomial tails are exact fractions, and the betting capital has 100 bits.",
    needs=("bound_risk",),
    pinned=(
        CoverageCase("lognormal", 300),
        CoverageCase("rare", 299, quantile=Fraction(99, 100), failure_probability=Fraction(1, 20)),
        CoverageCase("uniform", 58, 4, Fraction(19, 20), Fraction(1, 20)),
    ),
    strategy=_COVERAGE_CASES,
    precision="any",
    effort=0.25,
)
def check_risk_values(subject: BuiltInSubject, case: CoverageCase) -> Iterator[Inequality]:
    queries = _draw_losses(np.random.RandomState(case.seed), case.distribution, case.sample_count * case.query_count)
    queries = queries.reshape(case.sample_count, -1)
    losses = queries.mean(axis=1)
    delta = case.failure_probability
    bounds = subject.bound_risk(queries, float(case.quantile), float(delta))

    rank = len(losses) + 1 if bounds.quantile_bound is None else int((losses <= bounds.quantile_bound).sum())
    yield Inequality("the tail at the rank", _compute_binomial_tail(len(losses), case.quantile, rank), delta)
    yield Inequality("delta at the rank below", delta, _compute_binomial_tail(len(losses), case.quantile, rank - 1))

    calibration_losses, held_out_losses = np.split(losses, [min(64, max(1, len(losses) // 4))])
    threshold = 2 * float(calibration_losses.max())
    yield Inequality("the error of the threshold", abs(bounds.threshold - threshold), 1e-14 * threshold)

    exceedance_count = int((held_out_losses > threshold).sum())
    if exceedance_count == len(held_out_losses):
        yield Inequality("the trivial bounds", 2, bounds.exceedance_bound + bounds.clipped_mean_bound / threshold)
        return
    probability = Fraction(bounds.exceedance_bound).limit_denominator(10**7)
    tail = 1 - _compute_binomial_tail(len(held_out_losses), probability, exceedance_count + 1)
    yield Inequality("the error of the tail at the exceedance bound", abs(tail - delta), 1e-7 * len(losses))

    mp = get_context(100)
    mean = mp.mpf(bounds.clipped_mean_bound) / threshold
    gains = [(mean - min(loss / threshold, 1)) / (1 - mean) for loss in held_out_losses.tolist()]
    capital = sum(mp.fprod(1 + gain * percent / 100 for gain in gains) for percent in (2, 5, 10, 20, 40, 70, 95)) / 7
    tolerance = 4e-12 * len(losses) / float(1 - mean)  # the root's tolerance times the slope of the logarithm
    yield Inequality("the error of the capital at the mean", float(abs(capital * float(delta) - 1)), tolerance)


type Defect = Literal["none", "duplicate", "overlap", "lattice", "windows", "correlated"]

_PHRASES_BY_DEFECT = {
    "duplicate": "same input",
    "overlap": "trained or chose",
    "lattice": "lattice",
    "windows": "input of another sample",
    "correlated": "consecutive samples",
}


@dataclass(frozen=True)
class DependenceCase:
    """Random fields on 16 points with one defect. A lattice is shuffled, and so are the windows of a trajectory."""

    defect: Defect
    sample_count: int = 128
    seed: int = 0


@claim(
    id="certificate.risk_independence",
    family=Family.RISK_BOUNDS,
    kind="identity",
    source=_SOURCE,
    statement="Duplicates, training samples, lattice points and windows of one trajectory are rejected with their "
    "cause. Independent samples are accepted.",
    hypotheses="A copy may be rounded to float32. The fields are affine in the lattice's coordinates.",
    needs=("find_dependence",),
    pinned=tuple(map(DependenceCase, get_args(Defect.__value__))),
    strategy=st.builds(DependenceCase, st.sampled_from(get_args(Defect.__value__)), st.sampled_from([128, 257]), SEEDS),
    precision="any",
    effort=0.5,
)
def check_independence(subject: BuiltInSubject, case: DependenceCase) -> Iterator[Equality]:
    random = np.random.RandomState(case.seed)
    inputs, used_inputs, targets = random.standard_normal((3, case.sample_count, 16))
    order = random.permutation(case.sample_count)
    if case.defect == "duplicate":
        inputs[order[0]] = inputs[order[1]].astype(np.float32)
    elif case.defect == "overlap":
        inputs[order[0]] = used_inputs[order[1]].astype(np.float32)
    elif case.defect == "lattice":
        parameters = (np.outer(order, [1, 27, 45]) / case.sample_count + random.rand(3)) % 1
        inputs = parameters @ np.cos(2 * np.pi * np.outer([1, 2, 3], np.arange(16)) / 16)
    elif case.defect == "windows":
        trajectory = np.concatenate([inputs, targets[:1]])
        inputs = trajectory[order]
        targets = trajectory[order + 1]
    elif case.defect == "correlated":
        inputs = inputs.cumsum(axis=0)
    reason = subject.find_dependence(inputs, used_inputs, targets)
    named_defects = [defect for defect, phrase in _PHRASES_BY_DEFECT.items() if phrase in str(reason)]
    yield Equality("the defects that are named", named_defects or [reason or "none"], [case.defect])
