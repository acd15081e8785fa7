"""The two continuous oracles against each other."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

import sympy
from hypothesis import strategies as st

from fnocheck.reference import Problem, parse, picard_iterate
from fnocheck.reference.picard.nonlinearities import Polynomial
from fnocheck.reference.picard.problem import VARIABLES
from fnocheck.reference.picard.solve import solve_adaptively

from ..engine.claim import claim
from ..engine.measurements import Inequality
from ..families import Family
from . import cases
from .cases import ALLEN_CAHN, FISHER, ONE, PAPER

_DIGITS = 25


@dataclass(frozen=True)
class OracleQueryCase:
    """The fields of a `Problem`, with the point `at` and the `time` at which its iterate is evaluated."""

    u0: str
    nonlinearity: Polynomial
    at: tuple[Fraction, ...]
    time: Fraction
    cutoff: int | None
    depth: int


_ORACLE_QUERY_CASES = st.builds(
    OracleQueryCase,
    # The mean exceeds the amplitudes, so the value is far from 0 and its relative error is meaningful.
    u0=st.builds("1/2 + ({})*cos({}*x) + sin(x)/8".format, cases.draw_fraction(-2, 2, 8), st.integers(1, 3)),
    nonlinearity=st.builds(Polynomial, st.tuples(cases.draw_fraction(-2, 2, 2), cases.draw_fraction(-2, 2, 2))),
    at=st.tuples(cases.draw_fraction(0, 24, 4)),
    time=cases.draw_fraction(1, 4, 16),
    cutoff=st.none() | st.integers(0, 5),
    depth=st.integers(1, 3),
)


@claim(
    id="picard.oracles_agree",
    family=Family.AGREEMENT,
    kind="agreement",
    source=f"{PAPER}, (1) and Definition F.1",
    statement=f"The closed form of an iterate, in rationals, and the general solver agree to {_DIGITS} digits.",
    hypotheses="F is a polynomial and u₀ a trigonometric polynomial.",
    pinned=(
        OracleQueryCase("cos(x)/2 + sin(2*x)/4", ALLEN_CAHN, (ONE,), Fraction(1, 8), 4, 3),
        OracleQueryCase("1/4 + cos(x)/4 - sin(3*x)/8", FISHER, (Fraction(2),), Fraction(1, 10), None, 3),
        OracleQueryCase("3*cos(x)/10 + cos(x - 2*y)/10", ALLEN_CAHN, (ONE, Fraction(2)), Fraction(1, 8), 2, 3),
    ),
    strategy=_ORACLE_QUERY_CASES,
    effort=0.25,
)
def check_oracle_agreement(subject: None, case: OracleQueryCase) -> Iterator[Inequality]:
    problem = Problem(parse(case.u0, VARIABLES), case.nonlinearity.expr, len(case.at), case.cutoff, case.depth)
    at = [sympy.Rational(x) for x in case.at]
    time = sympy.Rational(case.time)
    expected = picard_iterate(problem).evaluate(at, time, 2 * _DIGITS)
    actual = solve_adaptively(problem, at, time, _DIGITS)
    yield Inequality("relative difference", float(abs((expected - actual) / expected)), 10.0**-_DIGITS)
