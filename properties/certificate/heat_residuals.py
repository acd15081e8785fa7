"""The residual bounds the distance from any function v to the solution, in float64 and in ball arithmetic.

The solver makes each term of that bound small, so here v is written out, and each pinned case isolates one term.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import sympy
from hypothesis import strategies as st

from fnocheck.reference import Problem, compute_digits, parse
from fnocheck.reference.certificates.heat import enclose_heat_errors
from fnocheck.reference.picard.method_of_lines import RELATIVE_ACCURACY

from ..engine.claim import Extremal, claim
from ..engine.measurements import Array, Equality, Inequality
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from .heat_cases import SOURCE, integrate_modes, resize_modes
from .series import enclose_norm, evaluate_series

_MODE_COUNT = 25
_POINT_COUNT = 9


@dataclass(frozen=True)
class ResidualCase:
    """u0 and v in one dimension. Each of `slab_count` equal slabs has the same v, which may jump between them.

    Attributes:
        initial: the coefficients of 1, cos x, cos 2x, ... in u0, at most 5.
        orders: such coefficients for each Chebyshev polynomial in v.
        budget: the error that the approximation of F and the truncations may add on a slab.
        has_solution: whether u exists up to `time`.
    """

    reaction: str
    initial: tuple[float, ...]
    orders: tuple[tuple[float, ...], ...]
    time: float
    budget: float = 1e-9
    slab_count: int = 1
    has_solution: bool = True


def _convert_cosines(amplitudes: tuple[float, ...]) -> Array:
    halves = np.array(amplitudes[1:], dtype=complex) / 2
    return resize_modes(np.concatenate([halves[::-1], amplitudes[:1], halves]), [_POINT_COUNT])


_AMPLITUDES = st.lists(st.sampled_from([0.0, 0.125, -0.0625, 0.01]), min_size=1, max_size=4).map(tuple)


@claim(
    id="certificate.heat_residual",
    family=Family.ERROR_BOUNDS,
    kind="bound",
    source=SOURCE,
    statement="For any v that is a polynomial on each slab, ‖u − v‖ ≤ η in the sup norm and in L², in float64 and in "
    "ball arithmetic. If u does not exist, η is infinite.",
    hypotheses="F is analytic. The solution u comes from the method of lines.",
    needs=("bound_by_heat_residual",),
    extremal=(Extremal(ResidualCase("u", (1.0,), ((0.0,),), 1.0), 1.0, "a constant error that grows"),),
    pinned=(
        ResidualCase("0", (1.0,), ((-1.5,), (-2.0,), (0.5,)), 1.0),  # the residual vanishes at the end of the slab
        ResidualCase("u/4 + u^3", (0.0, 1.0), ((0.0, 1.0),), 0.1),  # the residual has no mode that v has
        ResidualCase("u^2", (0.0, 0.0, 0.0, 0.0, 0.5), ((0.0,),), 1.0),  # a damped mode feeds the mean
        ResidualCase("u^2", (0.1,), ((0.0,),), 1.0, slab_count=4),  # F' is 0 on the range of v, but not of u
        ResidualCase("u + (4*u^3 - 3*u)/10000", (0.0, 1.0), ((0.0, 1.0),), 1e-3, 1e-4),  # P omits the cubic term
        ResidualCase("u + (u^3 - u/2)/50", (0.0, 1.0), ((0.0, 1.0),), 1e-3, 2.4e-4),  # a product omits cos 2x
        # cos 8x aliases to cos x on 9 points, where v_t cancels it.
        ResidualCase("16*u + 1000*u^2", (0, 0, 0, 0, 0.004), ((4e-6, 4e-6, 0, 0, 0.004), (4e-6, 4e-6)), 1e-3, 0.01),
        ResidualCase("u^2", (1.0,), ((0.0,),), 2.0, has_solution=False),
        # No margin is valid, and the attempts widen it beyond the range on which F has an approximation.
        ResidualCase("exp(u) - 1", (0.0, 0.125), ((0.0, 0.125), (-0.0625, -0.0625, 0.01), (0.0, 0.0, 0.125)), 0.125),
    ),
    strategy=st.builds(
        ResidualCase,
        st.sampled_from(["u - u^3", "-3*u", "sin(2*u)", "exp(u) - 1"]),
        _AMPLITUDES.filter(any),  # the method of lines measures its error relative to u0
        st.lists(_AMPLITUDES, min_size=1, max_size=3).map(tuple),
        st.sampled_from([1e-3, 0.125]),
        st.sampled_from([1e-9, 1e-3]),
        st.integers(1, 2),
    ),
    precision="float64",
    effort=0.25,
)
def check_residual_bound(subject: BuiltInSubject, case: ResidualCase) -> Iterator[Inequality | Equality]:
    reaction = parse(case.reaction, ["u"])
    initial = _convert_cosines(case.initial)
    v = np.array([*map(_convert_cosines, case.orders), np.zeros(_POINT_COUNT)])
    slabs = [(case.time * (index + 1) / case.slab_count, v, case.budget) for index in range(case.slab_count)]
    u = np.array([evaluate_series(state, [_POINT_COUNT]).real for state in (initial, v.sum(axis=0))])
    float_bounds = subject.bound_by_heat_residual(reaction, u[0], slabs)
    if case.has_solution:
        difference = integrate_modes(reaction, initial, [case.time], _MODE_COUNT)[0]
        difference -= resize_modes(v.sum(axis=0), [_MODE_COUNT])
    for norm, float_bound in zip(("sup", "l2"), float_bounds, strict=True):
        ball_bound = enclose_heat_errors(reaction, [sympy.S.One], u, [0.0, case.time], slabs, norm)[1][1]
        for arithmetic, bound in (("float64", float_bound), ("ball arithmetic", ball_bound)):
            label = f"{norm} in {arithmetic}"
            if case.has_solution and bound < math.inf:
                yield Inequality(label, enclose_norm(difference, norm)[0], bound, 4 * RELATIVE_ACCURACY)
            else:
                yield Equality(f"the bound for {label}", bound, math.inf)


@dataclass(frozen=True)
class DigitsCase:
    """The value at x = 0 of the steady state 1 / (1 + cos(x) / a), or else of the logistic solution from 1 / a."""

    a: Fraction
    time: Fraction
    digits: int
    is_steady: bool = False


@claim(
    id="certificate.proved_digits",
    family=Family.ERROR_BOUNDS,
    kind="identity",
    source=SOURCE,
    statement="`solve` proves its digits, and they are those of the closed-form solution, rounded to nearest.",
    hypotheses="The solution is logistic, or a manufactured steady state with infinitely many modes.",
    pinned=(DigitsCase(Fraction(5), Fraction(3), 40), DigitsCase(Fraction(20), Fraction(1, 4), 12, is_steady=True)),
    strategy=st.builds(
        DigitsCase, st.integers(2, 30).map(Fraction), st.sampled_from([Fraction(1, 8), Fraction(2)]), st.integers(1, 30)
    ),
    effort=0.25,
)
def check_proved_digits(subject: None, case: DigitsCase) -> Iterator[Equality]:
    a = sympy.Rational(case.a)
    time = sympy.Rational(case.time)
    u, x = sympy.symbols("u x")
    if case.is_steady:
        problem = Problem(1 / (1 + sympy.cos(x) / a), u - 3 * u**2 + 2 * (1 - a**-2) * u**3)
        expected = a / (a + 1)
    else:
        problem = Problem(1 / a, u - u**2)
        expected = 1 / (1 + (a - 1) * sympy.exp(-time))
    result = compute_digits(problem, [sympy.S.Zero], time, case.digits)
    unit = sympy.Integer(10) ** (math.floor(math.log10(expected)) + 1 - case.digits)
    yield Equality("whether the digits are proved", result.is_proved, True)
    yield Equality(
        "the digits", parse(result.text) / unit, int((expected / unit + sympy.S.Half).evalf(case.digits + 30))
    )
