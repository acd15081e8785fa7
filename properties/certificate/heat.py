"""The heat certificate contains the true error, is tight, and gives no bound where there is no solution."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import sympy
from hypothesis import strategies as st

from fnocheck.core.error_bounds import MAX_BOUND_RATIO
from fnocheck.reference import Problem, parse
from fnocheck.reference.balls import get_context
from fnocheck.reference.picard.solve import solve_adaptively

from ..engine.claim import Extremal, claim
from ..engine.measurements import Equality, Inequality
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from .heat_cases import SOURCE, RolloutCase, create_rollout, draw_rollout_case, integrate_modes
from .series import evaluate_series

_SMOOTH_CASE = RolloutCase("bistable", (4,), error=1e-2)
_ORACLE_DIGITS = 10


@claim(
    id="certificate.heat_enclosure",
    family=Family.ERROR_BOUNDS,
    kind="bound",
    source=SOURCE,
    statement="At every time of a rollout, the interval contains the error against a closed-form, manufactured or "
    "computed solution.",
    hypotheses="The data and the error have Nyquist modes. F is a polynomial or is analytic.",
    needs=("bound_heat_errors",),
    extremal=(Extremal(_SMOOTH_CASE, 1.0, "a solution that is constant in space"),),
    pinned=(
        RolloutCase("linear", (6, 5), (0.001, 0.2), 1e-5, "sup", (0.01, 300.0, 1.0), initial_time=-3.0),
        RolloutCase("rational", (5, 6, 7), rates=(0.5, 1.0, 0.125)),
        RolloutCase("logarithm", (16,), error=1e-6, norm="sup"),
        RolloutCase("cubic", (6,), (0.01, 0.05, 0.2), 1e-2),
        RolloutCase("sine", (5,), error=1e-6, norm="sup"),
    ),
    strategy=draw_rollout_case(),
    precision="float64",
    effort=0.25,
)
def check_rollout_enclosure(subject: BuiltInSubject, case: RolloutCase) -> Iterator[Inequality]:
    rollout = create_rollout(case)
    (bounds,) = subject.bound_heat_errors(rollout.reaction, rollout.rates, rollout.u[None], rollout.times, case.norm)
    for lower, upper, (min_error, max_error) in zip(bounds.lower[1:], bounds.upper[1:], rollout.errors, strict=True):
        yield Inequality("the error against the upper bound", min_error, upper)
        yield Inequality("the lower bound against the error", lower, max_error)


@claim(
    id="certificate.heat_tightness",
    family=Family.ERROR_BOUNDS,
    kind="bound",
    source=SOURCE,
    statement="At the last time, the upper bound is at most 1.05 times the lower one.",
    hypotheses="The error is white noise between 10⁻⁶ and 10⁻¹. The data may be white noise, and the horizon long.",
    needs=("bound_heat_errors",),
    extremal=(Extremal(_SMOOTH_CASE, 0.952, "a solution that is constant in space"),),
    pinned=(
        RolloutCase("bistable", (3,), (20.0, 20.0), 1e-6),
        RolloutCase("linear", (32,), (0.001,), 1e-6, "sup", (300.0, 1.0, 1.0)),
        RolloutCase("linear", (17, 18), (0.0625,), 1e-6),
        RolloutCase("cubic", (8,), error=1e-6),
    ),
    strategy=draw_rollout_case(),
    precision="float64",
    effort=0.5,
)
def check_rollout_tightness(subject: BuiltInSubject, case: RolloutCase) -> Iterator[Inequality]:
    rollout = create_rollout(case)
    (bounds,) = subject.bound_heat_errors(rollout.reaction, rollout.rates, rollout.u[None], rollout.times, case.norm)
    yield Inequality("the upper bound", bounds.upper[-1], MAX_BOUND_RATIO * bounds.lower[-1])


@dataclass(frozen=True)
class OracleCase:
    """The solution from cos(x) / 2 + sin(2 x) / 4 on 64 points, plus `error` (1 + cos x) / 2, which is largest at 0."""

    reaction: str
    time: Fraction
    error: float


@claim(
    id="certificate.heat_oracle",
    family=Family.ERROR_BOUNDS,
    kind="bound",
    source=SOURCE,
    statement="The interval in the sup norm contains the distance to the high-precision solver's value.",
    hypotheses="The error is largest at the point where that solver is evaluated.",
    needs=("bound_heat_errors",),
    extremal=(Extremal(OracleCase("u - u^3", Fraction(1, 8), 1e-3), 1.0, "an error far above the residual"),),
    pinned=(OracleCase("exp(u)/2", Fraction(1, 16), 1e-7),),
    strategy=st.builds(
        OracleCase,
        st.sampled_from(["u - u^2", "sin(u)", "1/(3 + u)"]),
        st.sampled_from([Fraction(1, 64), Fraction(1, 8)]),
        st.sampled_from([1e-2, 1e-5, 1e-7]),
    ),
    precision="float64",
    effort=0.1,
)
def check_oracle_distance(subject: BuiltInSubject, case: OracleCase) -> Iterator[Inequality]:
    reaction = parse(case.reaction, ["u"])
    initial = np.array([0.125j, 0.25, 0, 0.25, -0.125j])
    times = [0.0, float(case.time)]
    u = np.array([evaluate_series(state, [64]).real for state in integrate_modes(reaction, initial, times, 63)])
    u[1] += case.error * evaluate_series(np.array([0.25, 0.5, 0.25]), [64]).real
    problem = Problem(parse("cos(x)/2 + sin(2*x)/4", ["x"]), reaction)
    distance = abs(
        float(solve_adaptively(problem, [sympy.S.Zero], sympy.Rational(case.time), _ORACLE_DIGITS)) - u[1, 0]
    )
    (bounds,) = subject.bound_heat_errors(reaction, (1.0,), u[None], times, "sup")
    tolerance = 10.0 ** (1 - _ORACLE_DIGITS)
    yield Inequality("the distance against the upper bound", distance, bounds.upper[1], tolerance)
    yield Inequality("the lower bound against the distance", bounds.lower[1], distance, tolerance)


@dataclass(frozen=True)
class RoundingCase:
    """F = `source` - `decay` u from the constant `value`. The prediction is the solution, rounded to float64."""

    value: float
    source: Fraction
    decay: int
    time: float


@claim(
    id="certificate.heat_rounding",
    family=Family.ERROR_BOUNDS,
    kind="bound",
    source=SOURCE,
    statement="The float64 interval contains an error that is only the rounding of the solution.",
    hypotheses="The solution is constant in space, and has 160 bits.",
    needs=("bound_heat_errors",),
    extremal=(Extremal(RoundingCase(1.0, Fraction(1, 3), 0, 2.0**-70), 0.0, "a change below the rounding error"),),
    pinned=(RoundingCase(1.0, Fraction(1, 3), 0, 1.0), RoundingCase(1e-90, Fraction(0), 1, 0.5)),
    strategy=st.builds(
        RoundingCase,
        st.sampled_from([-1e50, -0.3, 0.0, 1.0]),
        st.sampled_from([Fraction(0), Fraction(1, 3), Fraction(-1000, 7)]),
        st.integers(0, 2),
        st.sampled_from([1e-20, 0.1, 1.0]),
    ),
    loose="the allowance for rounding is a worst case, and the error is one rounding",
    precision="float64",
    effort=0.25,
)
def check_rounding_enclosure(subject: BuiltInSubject, case: RoundingCase) -> Iterator[Inequality]:
    mp = get_context(160)
    speed = mp.mpf(case.source.numerator) / case.source.denominator - case.decay * mp.mpf(case.value)
    change = speed * (-mp.expm1(-case.decay * mp.mpf(case.time)) / case.decay if case.decay else case.time)
    prediction = float(case.value + change)
    error = float(abs(mp.mpf(prediction) - case.value - change))
    reaction = sympy.Rational(case.source) - case.decay * sympy.Symbol("u")
    u = np.array([[[case.value] * 3, [prediction] * 3]])
    (bounds,) = subject.bound_heat_errors(reaction, (1.0,), u, [0.0, case.time], "l2")
    yield Inequality("the error against the upper bound", error, bounds.upper[1])
    if bounds.lower[1] > 0:
        yield Inequality("the lower bound against the error", bounds.lower[1], error)


@dataclass(frozen=True)
class SingularCase:
    """A batch of two samples: 1 + cos(x) / 8, whose solution ends between the times 1/8 and 4, and `regular_value`."""

    reaction: str
    regular_value: float
    cause: str


@claim(
    id="certificate.heat_singularities",
    family=Family.ERROR_BOUNDS,
    kind="identity",
    source=SOURCE,
    statement="After a solution blows up or leaves the domain of F there is no bound, and the reason names the cause. "
    "Earlier times and other samples keep theirs.",
    hypotheses="By comparison with u' = F(u), one solution ends before the last time and the other does not.",
    needs=("bound_heat_errors",),
    pinned=(SingularCase("u^2", -1.0, "may blow up"), SingularCase("-1/u", 4.0, "may leave the domain of F")),
    precision="float64",
)
def check_singular_solutions(subject: BuiltInSubject, case: SingularCase) -> Iterator[Equality]:
    initial = np.array([1 + np.cos(np.arange(4) * np.pi / 2) / 8, np.full(4, case.regular_value)])
    u = np.stack([initial] * 3, axis=1)
    singular, regular = subject.bound_heat_errors(parse(case.reaction, ["u"]), (1.0,), u, [0.0, 0.125, 4.0], "l2")
    yield Equality("which times have a bound", np.isfinite(singular.upper).tolist(), [True, True, False])
    yield Equality("the reason names the cause", case.cause in str(singular.explain_width(MAX_BOUND_RATIO)), True)
    yield Equality("the other sample's reason", regular.explain_width(MAX_BOUND_RATIO), None)
