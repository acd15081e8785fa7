"""Errors and misprints in the Picard paper, and remarks on its scope, each with an example that runs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import combinations
from math import exp, log, pi, sqrt

import numpy as np
from hypothesis import strategies as st

from fnocheck.reference.picard import linear_solutions
from fnocheck.reference.picard.finite_volumes import compute_lowest_eigenvalue
from fnocheck.reference.picard.operators import FiniteVolumeOperator

from ..engine.claim import Extremal, claim
from ..engine.measurements import Equality, Inequality, sup
from ..families import Family
from . import cases, oracles
from .cases import HALF, ONE, PAPER, Setting, create_relu
from .generalization import BernoulliCase, compute_deviation_quantile


@dataclass(frozen=True)
class DirichletFlowCase:
    """The time 10^-power, and the point x = share pi."""

    power: int
    share: Fraction = HALF


@claim(
    id="picard.erratum_continuity",
    family=Family.ERRATA,
    kind="erratum",
    source=f"{PAPER}, Proposition B.1",
    statement="Error: Proposition B.1 concludes that the Picard map sends U_M ⊂ C([0, T]; C(D)) into itself, for "
    "Dirichlet's condition too (example 2). With the sup norm on C(D) it does not: for u₀ = 1 on (0, π), ‖S(t)u₀ − "
    "u₀‖ stays above 0.99 as t tends to 0. The proof shows continuity inside Q_T only. The inequalities (2) and (3) "
    "are not affected, and continuity holds for data that vanish on the boundary: see picard.dirichlet_continuity.",
    hypotheses="The flow is evaluated at x = √t/100.",
    pinned=tuple(DirichletFlowCase(power) for power in (2, 4, 8, 16)),
)
def check_continuity_erratum(subject: None, case: DirichletFlowCase) -> Iterator[Equality]:
    time = 10.0**-case.power
    value = linear_solutions.evaluate_dirichlet_constant(sqrt(time) / 100, time)
    yield Equality("u₀ − S(t)u₀ exceeds 0.99", 1 - value > 0.99, True)


@claim(
    id="picard.dirichlet_continuity",
    family=Family.OPERATORS,
    kind="bound",
    source=f"{PAPER}, Proposition B.1, corrected",
    statement="For data that vanish on the boundary, ‖S(t)u₀ − u₀‖ ≤ 2·Lip(u₀)·√(t/π) under Dirichlet's condition.",
    hypotheses="u₀ = min(x, π − x) on (0, π), and t ≤ 1.",
    extremal=(Extremal(DirichletFlowCase(4), 1.0, "at the kink"),),
    pinned=(DirichletFlowCase(0), DirichletFlowCase(8, Fraction(1, 10**6))),
    strategy=st.builds(DirichletFlowCase, st.integers(0, 8), cases.draw_fraction(0, 64, 64)),
)
def check_dirichlet_continuity(subject: None, case: DirichletFlowCase) -> Iterator[Inequality]:
    time = 10.0**-case.power
    x = pi * case.share
    difference = linear_solutions.evaluate_dirichlet_tent(x, time) - min(x, pi - x)
    yield Inequality("|S(t)u₀ − u₀|", abs(difference), 2 * sqrt(time / pi), 2.0**-50)


@dataclass(frozen=True)
class FrequencyScalingCase:
    """The initial datum with each wavenumber multiplied by `factor`."""

    factor: int


@claim(
    id="picard.erratum_short_time",
    family=Family.ERRATA,
    kind="erratum",
    source=f"{PAPER}, Appendix E",
    statement="Error: Appendix E opens by saying that for any 0 < R < M a sufficiently small T gives (17). That fails "
    "where C_S stays above 1. For A = Δ² on the circle, which example 7 admits, a datum with |u₀| ≤ 1 exceeds 1.2 at "
    "arbitrarily early times, so R = 1 and M = 1.2 fail for every T. M must exceed C_S·R: see "
    "picard.operators_refusals. Theorem 6.1 supposes Assumption 3.1 directly, and is not affected.",
    hypotheses="The datum is the sign of the kernel at t = 10⁻³, under Fejér's cutoff at N = 255, which keeps it "
    "within 1.",
    pinned=(FrequencyScalingCase(1), FrequencyScalingCase(10), FrequencyScalingCase(1000)),
)
def check_short_time_erratum(subject: None, case: FrequencyScalingCase) -> Iterator[Equality]:
    k = np.arange(256)
    x = 2 * np.pi * np.arange(1024) / 1024
    waves = np.cos(np.outer(x, k))
    multiplicities = np.minimum(k, 1) + 1
    kernel = waves @ (multiplicities * np.exp(-1e-3 * k**4.0))
    amplitudes = multiplicities * (1 - k / 256) * (np.sign(kernel) @ waves) / len(x)
    yield Equality("|u₀| ≤ 1", sup(waves @ amplitudes) <= 1, True)
    value = amplitudes @ np.exp(-1e-3 / case.factor**4 * (case.factor * k) ** 4.0)
    yield Equality(f"S(t)u₀(0) = {value:.4f} exceeds 1.2", value > 1.2, True)


@dataclass(frozen=True)
class PotentialCase:
    """An operator whose potential has a negative part."""

    operator: FiniteVolumeOperator


@claim(
    id="picard.erratum_fractional",
    family=Family.ERRATA,
    kind="erratum",
    source=f"{PAPER}, Appendix B, example 7",
    statement="Error: example 7 takes the powers A^(α/2), for every α > 0, of the operators of examples 1 to 6. "
    "Example 4 allows a potential with a negative part, and then A may have a negative eigenvalue, whose power is "
    "real only for even α. The example needs A ≥ 0; picard.operators_norm checks such powers. No theorem depends on "
    "it.",
    hypotheses="Dirichlet's condition on (0, 3), with V = −3 or V = −|x − 3/2|^(−1/2). Both are in Kato's class.",
    pinned=(
        PotentialCase(FiniteVolumeOperator(potential=(Fraction(-3),))),
        PotentialCase(FiniteVolumeOperator(singularities=((Fraction(3, 2), -ONE, HALF),))),
    ),
)
def check_fractional_power_erratum(subject: None, case: PotentialCase) -> Iterator[Equality]:
    eigenvalue = compute_lowest_eigenvalue(case.operator)
    yield Equality(f"the lowest eigenvalue, {eigenvalue:.4f}, is negative", eigenvalue < 0, True)


@claim(
    id="picard.erratum_local_error",
    family=Family.REMARKS,
    kind="erratum",
    source=f"{PAPER}, Theorems 5.1 and 6.1",
    statement="Remark: a small risk (Theorem 5.1) does not imply the small local error of Theorem 6.1, since a "
    "rollout can leave the support of the data. The paper does not say that it does: Section 6 assumes a small local "
    "error, and picard.rollout_bound confirms the theorem. Trained on u₀ = 0.1 with F = u, the model min(u, 0.2) − (u "
    "− 0.2)₊ has risk 0, and errors of 0.019 and 0.137 on the next two blocks.",
    hypotheses="T = R = 1/2 and M = L = 1. The exact states stay within R.",
    pinned=(Setting(grid=(1,), cutoff=0, steps=64, nonlinearity=create_relu(1, 1, 1, 1, 1, 1, -1, -1, -1, -1)),),
)
def check_local_error_remark(subject: None, case: Setting) -> Iterator[Equality]:
    exact = predicted = np.array([[0.1]])
    errors = []
    for _ in range(3):
        exact = oracles.compute_fixed_point(replace(case, nonlinearity=cases.IDENTITY), exact[-1])
        predicted = oracles.compute_fixed_point(case, predicted[-1])
        errors.append(round(sup(exact - predicted), 3))
    yield Equality("the exact states stay within R", sup(exact) <= case.radius, True)
    yield Equality("the errors on the blocks", errors, [0, 0.019, 0.137])


@dataclass(frozen=True)
class PotentialSequenceCase:
    """The potentials c = 4^j for 1 <= j <= count."""

    count: int


@claim(
    id="picard.erratum_entropy",
    family=Family.REMARKS,
    kind="erratum",
    source=f"{PAPER}, Appendix B and Corollary 5.3",
    statement="Remark: Appendix B's class of all coefficients c ≥ 0 has infinite entropy, so Corollary 5.3 gives no "
    "rate for it. The paper claims none: the corollary supposes a finite entropy integral, and Appendix B claims only "
    "Theorems 5.1 and 6.1 for this class. The constants c = 4ʲ are pairwise at least 0.47R apart. A compact class of "
    "potentials has finite entropy: see picard.operators_potential.",
    hypotheses="Neumann's condition and u₀ = R, so that S(t)u₀ = R·exp(−ct); T ≥ 1/8.",
    pinned=(PotentialSequenceCase(40),),
)
def check_entropy_remark(subject: None, case: PotentialSequenceCase) -> Iterator[Equality]:
    def compute_distance(low: int, high: int) -> float:
        time = min(1 / 8, log(high / low) / (high - low))
        return linear_solutions.compute_solution_factor(0, Fraction(-low), Fraction(time)) - exp(-high * time)

    min_distance = min(compute_distance(*pair) for pair in combinations([4**j for j in range(1, case.count + 1)], 2))
    yield Equality(f"the smallest distance, {min_distance:.4f}, exceeds 0.47", min_distance > 0.47, True)


@dataclass(frozen=True)
class UniversalConstantCase:
    """A candidate for the universal C."""

    value: int


@claim(
    id="picard.erratum_deviation",
    family=Family.MISPRINTS,
    kind="erratum",
    source=f"{PAPER}, Remark D.1",
    statement="Misprint: the two-sided estimate needs log(2/ρ) where it has log(1/ρ); see picard.deviation. For one "
    "predictor, n = 1 and a loss of 0 or 4M² with equal probability, the deviation is always 2M², while the printed "
    "bound tends to 0 as ρ tends to 1. For ρ ≤ 1/2 the constant C absorbs the difference, so there the estimate and "
    "the proof of Theorem 5.1, which uses it, hold as printed.",
    hypotheses="R̂ = 0, since the class has one member. ρ = 1 − 1/C².",
    pinned=(UniversalConstantCase(2), UniversalConstantCase(100), UniversalConstantCase(10**6)),
)
def check_deviation_misprint(subject: None, case: UniversalConstantCase) -> Iterator[Equality]:
    probability = 1 - Fraction(1, case.value**2)
    printed_bound = case.value * sqrt(-log(probability))
    deviation = compute_deviation_quantile(BernoulliCase(1, HALF, probability))
    yield Equality("the deviation exceeds the bound", deviation > printed_bound, True)
