"""Theorem 5.1, Corollary 5.3 and Remark D.1.

The distribution of data and queries is uniform on a finite set, and the model class is finite, so the minimiser and its
population risk are exact. A training set is then a table of counts, so n can be large enough for the bounds to be
informative.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from math import ceil, comb, log
from typing import Any

import numpy as np
from hypothesis import strategies as st

from fnocheck.reference.picard import bounds, nets
from fnocheck.reference.picard.nonlinearities import Nonlinearity, Sine

from ..engine.claim import Extremal, claim
from ..engine.measurements import Array, Equality, Inequality, checked
from ..engine.rates import Series
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from . import cases, oracles, sensors
from .cases import (
    CONDITION,
    FALSE_POSITIVE_PROBABILITY,
    HALF,
    NOISE,
    ONE,
    PAPER,
    TENTH,
    ZIGZAG,
    FieldPattern,
    Setting,
    extreme,
)


@dataclass(frozen=True)
class GeneralizationCase:
    """`setting` has the true F. The class also contains the four networks with slope L or -L on each side of 0.

    Attributes:
        nodes: the queries, as flat indices into (time, *grid); None for all.
        points: the sensors, if only their readings are available; then `data` are directions in the ball of H^1.
    """

    setting: Setting
    data: tuple[FieldPattern, ...]
    samples: int
    nodes: tuple[int, ...] | None = None
    points: sensors.Points | None = None
    seed: int = 0

    @property
    def members(self) -> list[Nonlinearity]:
        true_nonlinearity = self.setting.nonlinearity
        return [*nets.create_packing(true_nonlinearity.bound, true_nonlinearity.lipschitz, 1), true_nonlinearity]

    def minimise_risk(self, subject: BuiltInSubject) -> tuple[float, float]:
        """Return the population risk of the empirical risk minimiser, and the mean squared reconstruction error."""
        u0, outputs, reconstruction_errors = self._predict(subject)
        predictions = checked(outputs, (len(outputs), len(u0), *self.setting.shape))
        errors = predictions - np.stack([oracles.compute_fixed_point(self.setting, datum) for datum in u0])
        query_errors = errors.reshape(len(outputs), len(u0), -1)[..., self.nodes or slice(None)]
        losses = query_errors.reshape(len(outputs), -1) ** 2
        probabilities = np.full(losses.shape[1], 1 / losses.shape[1])
        counts = np.random.default_rng(self.seed).multinomial(self.samples, probabilities)
        return float(losses[np.argmin(losses @ counts)].mean()), float(np.mean(np.square(reconstruction_errors)))

    def _predict(self, subject: BuiltInSubject) -> tuple[Array, list[Any], list[float]]:
        """Return the initial data, the outputs of each member of the class, and each datum's reconstruction error."""
        setting = self.setting
        if self.points is None:
            u0 = np.stack([field.create_values(setting.grid, setting.radius) for field in self.data])
            return u0, [subject.picard_batch(u0, *setting.get_arguments(rho)) for rho in self.members], [0.0]
        sensor_case = sensors.SensorModelCase(setting, self.points)
        u0 = np.stack([sensors.create_ball_member(sensor_case.ball, field) for field in self.data])
        runs = [[sensor_case.run(subject, datum, rho) for datum in u0] for rho in self.members]
        return u0, [[output for output, _ in row] for row in runs], [error for _, error in runs[0]]

    def compute_risk_terms(self) -> dict[str, float]:
        setting = self.setting
        bound = self.setting.nonlinearity.bound
        complexity = bounds.compute_massart_bound(bound, len(self.members), self.samples)
        return bounds.compute_risk_terms(
            bound, setting.delta, setting.depth, complexity, self.samples, FALSE_POSITIVE_PROBABILITY
        )

    def create_inequality(self, subject: BuiltInSubject, risk: float, terms: dict[str, float]) -> Inequality:
        """Return `risk` <= sum of `terms`, with the change in risk that rounding of the predictions can cause."""
        rounding_error = self.setting.rounding(subject, float(self.setting.radius))
        return Inequality("L[Γ̂]", risk, sum(terms.values()), rounding_error * (2 * risk**0.5 + rounding_error))


_GENERALIZATION_CASES = st.builds(
    GeneralizationCase,
    cases.settings(depth=4, cutoffs=(4,)),
    st.lists(cases.FIELDS, min_size=1, max_size=3).map(tuple),
    st.sampled_from([10**18, 10**12, 10**6, 100, 1]),
    seed=cases.SEEDS,
)
_HYPOTHESES = (
    f"{CONDITION} The class has five members, including the true F, and R̂ is Massart's bound for it. The model is its "
    f"own implementation, so ε_imp = 0. ρ = {FALSE_POSITIVE_PROBABILITY}, which also bounds the probability of a "
    "false positive in a case."
)
_ROUGH_CASE = GeneralizationCase(
    Setting(grid=(9,), cutoff=4, depth=6, delta=TENTH, nonlinearity=ZIGZAG), (NOISE, FieldPattern("ramp")), 10**18
)


@claim(
    id="picard.generalization",
    family=Family.GENERALIZATION,
    kind="bound",
    source=f"{PAPER}, Theorem 5.1 (i)",
    statement="With probability 1 − ρ, the minimiser of the empirical risk has "
    "L ≤ M²δ^2ℓ/(1 − δ)² + C·M·R̂ + C·M²√(log(1/ρ)/n), with C = 8√2.",
    hypotheses=_HYPOTHESES,
    needs=("picard_batch",),
    extremal=(
        Extremal(
            GeneralizationCase(extreme(Fraction(1, 100), depth=1), (FieldPattern(),), 10**18, (-1,)),
            0.970,
            "n = 10¹⁸, δ = 1/100, ℓ = 1",
        ),
        Extremal(
            GeneralizationCase(extreme(TENTH), (FieldPattern(),), 10**18, (-1,)), 0.175, "n = 10¹⁸, δ = 1/10, ℓ = 2"
        ),
    ),
    pinned=(_ROUGH_CASE, replace(_ROUGH_CASE, samples=1)),
    strategy=_GENERALIZATION_CASES,
    effort=0.5,
)
def check_generalization(subject: BuiltInSubject, case: GeneralizationCase) -> Iterator[Inequality]:
    yield case.create_inequality(subject, case.minimise_risk(subject)[0], case.compute_risk_terms())


@claim(
    id="picard.generalization_sensors",
    family=Family.GENERALIZATION,
    kind="bound",
    source=f"{PAPER}, Theorem 5.1 (ii)",
    statement="With sensor readings as the input, the bound of picard.generalization holds with twice the truncation "
    "term, and 2ε_rec²/(1 − δ)² added.",
    hypotheses=_HYPOTHESES,
    needs=("run_observed_model", "reconstruct_from_sensors"),
    loose="The proof takes (a + b)² ≤ 2a² + 2b², which loses a factor 2 where one of the two errors dominates.",
    # Half the square of the ratio of picard.sensor_truncation.
    extremal=(
        Extremal(
            GeneralizationCase(
                sensors.UNOBSERVED_MODE_CASE.setting,
                (sensors.UNOBSERVED_MODE_CASE.setting.initial,),
                10**18,
                (2,),
                sensors.UNOBSERVED_MODE_CASE.sensors,
            ),
            0.310,
            "a mode that vanishes at the only sensor, queried at its maximum",
        ),
    ),
    pinned=(replace(_ROUGH_CASE, points=sensors.create_uniform_sensors(9)),),
    strategy=st.builds(
        lambda case, count: replace(case, points=sensors.create_uniform_sensors(count)),
        _GENERALIZATION_CASES,
        st.integers(1, 6),
    ),
    effort=0.25,
)
def check_sensor_generalization(subject: BuiltInSubject, case: GeneralizationCase) -> Iterator[Inequality]:
    risk, reconstruction_error = case.minimise_risk(subject)
    terms = bounds.compute_observed_risk_terms(case.compute_risk_terms(), case.setting.gain, reconstruction_error)
    yield case.create_inequality(subject, risk, terms)


@dataclass(frozen=True)
class PlannedRateCase:
    """`data` initial data. The depth, and the sensors if any, follow Corollary 5.3 for beta = 1/2 and alpha = 0."""

    data: int
    sensors: bool


@claim(
    id="picard.rate_planned",
    family=Family.RATES,
    kind="rate",
    source=f"{PAPER}, Corollary 5.3",
    statement="With the depth ℓ_n, and with m_n sensors, the risk of the minimiser falls at least like "
    "n^(−β/(2β + α)), which for one fixed reconstruction is n^(−1/2).",
    hypotheses="The data lie in the ball of H¹, so β = 1/2, and have four times more modes than there are sensors. "
    "The samples are fixed by the case. δ = 1/2.",
    needs=("picard_batch", "run_observed_model", "reconstruct_from_sensors"),
    pinned=(PlannedRateCase(3, sensors=False), PlannedRateCase(3, sensors=True)),
    precision="float64",
)
def check_planned_rate(subject: BuiltInSubject, case: PlannedRateCase) -> Iterator[Series]:
    sizes = [m * m for m in (2, 3, 4, 6, 8, 11, 16, 23, 32)] if case.sensors else [16**power for power in range(1, 8)]
    risks = []
    data = tuple(FieldPattern("noise", seed=seed) for seed in range(case.data))
    for sample_count in sizes:
        depth = bounds.select_depth(sample_count, HALF)
        setting = Setting(grid=(129,), cutoff=8, steps=2, depth=depth, nonlinearity=Sine(ONE))
        sensor_count = int(bounds.select_sensor_count(sample_count, 0.5))
        points = sensors.create_uniform_sensors(sensor_count) if case.sensors else None
        risks.append(GeneralizationCase(setting, data, sample_count, points=points).minimise_risk(subject)[0])
    label = "depth ℓ_n, m_n sensors" if case.sensors else "depth ℓ_n"
    yield Series(
        label=label, variable="samples n", sizes=sizes, errors=risks, theory=-0.5, margin=0, sharp=False, floor=1e-28
    )


@dataclass(frozen=True)
class ScalingRuleCase:
    """n = `samples`, and the exponents of Corollary 5.3."""

    samples: int
    delta: Fraction
    beta: Fraction = HALF
    alpha: Fraction = Fraction(0)


@claim(
    id="picard.scaling_rules",
    family=Family.GENERALIZATION,
    kind="identity",
    source=f"{PAPER}, Corollary 5.3",
    statement="ℓ_n is the smallest depth with δ^2ℓ ≤ n^(−1/2), and m_n the smallest number of sensors with m^−2β ≤ "
    "m^α/√n, which balances reconstruction against entropy.",
    hypotheses="n ≥ 2. At n = 1 the formula gives depth 0, and 1 is taken.",
    pinned=(ScalingRuleCase(16, HALF), ScalingRuleCase(17, HALF), ScalingRuleCase(10**12, TENTH, Fraction(3, 2), ONE)),
    strategy=st.builds(
        ScalingRuleCase,
        st.integers(2, 10**9),
        cases.draw_fraction(1, 19, 20),
        cases.draw_fraction(2, 12, 4),
        cases.draw_fraction(0, 4, 2),
    ),
)
def check_scaling_rules(subject: None, case: ScalingRuleCase) -> Iterator[Equality]:
    depth = bounds.select_depth(case.samples, case.delta)
    sensor_count = int(bounds.select_sensor_count(case.samples, float(case.beta), float(case.alpha)))
    yield Equality("ℓ_n", depth, ceil(log(case.samples) / (4 * -log(case.delta)) - 1e-12))
    power = 2 * (2 * case.beta + case.alpha)
    yield Equality("m_n", [m**power >= case.samples for m in (sensor_count - 1, sensor_count)], [False, True])


@dataclass(frozen=True)
class BernoulliCase:
    """The target is M with probability `chance`, and otherwise -M. `probability` is the failure probability rho.

    The class contains the constant -M and, if `both`, the constant M.
    """

    samples: int
    chance: Fraction
    probability: Fraction
    both: bool = False


def compute_deviation_quantile(case: BernoulliCase) -> Fraction:
    """Return the (1 - rho)-quantile of sup |L - L-hat|, for M = 1."""
    n = case.samples
    p = case.chance
    remaining_probability = case.probability
    for success_count in sorted(range(n + 1), key=lambda success_count: -abs(success_count - n * p)):
        remaining_probability -= comb(n, success_count) * p**success_count * (1 - p) ** (n - success_count)
        if remaining_probability < 0:
            break
    return 4 * abs(Fraction(success_count, n) - p)


@claim(
    id="picard.deviation",
    family=Family.GENERALIZATION,
    kind="bound",
    source=f"{PAPER}, Remark D.1 and Theorem 7.4, corrected",
    statement="With probability 1 − ρ, sup |L − L̂| ≤ 8√2·M·R̂ + 6√2·M²√(log(2/ρ)/n).",
    hypotheses="The loss is 0 or 4M², which is its largest possible range. The probabilities and R̂ are exact.",
    loose="The concentration term covers the deviation once and the randomness of R̂ twice. A class of one predictor "
    "has only the deviation, and Hoeffding's inequality is sharp for it, so the ratio tends to 1/3.",
    extremal=(Extremal(BernoulliCase(400, HALF, Fraction(1, 10**12)), 0.314, "one predictor, n = 400, ρ = 1e-12"),),
    pinned=(BernoulliCase(1, HALF, Fraction(999, 1000)), BernoulliCase(50, TENTH, TENTH, both=True)),
    strategy=st.builds(
        BernoulliCase,
        st.integers(1, 100),
        cases.draw_fraction(1, 9, 10),
        cases.draw_fraction(1, 999, 1000),
        st.booleans(),
    ),
)
def check_deviation(subject: None, case: BernoulliCase) -> Iterator[Inequality]:
    n = case.samples
    complexity = case.both * Fraction(sum(comb(n, k) * abs(n - 2 * k) for k in range(n + 1)), n * 2**n)
    bound = bounds.compute_deviation_bound(ONE, float(complexity), n, float(case.probability))
    yield Inequality("the deviation", compute_deviation_quantile(case), bound)
