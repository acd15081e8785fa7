"""The continuous oracles. The stored values were each computed by two other, independent methods."""

import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import flint
import mpmath
import pytest
import sympy

from fnocheck.impl import cbc
from fnocheck.reference import AccuracyError, InputError, NoClosedFormError, Problem, parse, picard_iterate, solve
from fnocheck.reference.picard.solve import MAX_LOST_DIGITS, solve_adaptively

TWO_MODES = "cos(x)/2 + sin(2*x)/4"
THREE_MODES = "1/4 + cos(x)/4 - sin(3*x)/8"
TWO_DIMENSIONS = "3*cos(x)/10 + sin(y)/5 + cos(x - 2*y)/10"
ITERATES = [
    (TWO_MODES, "u - u**3", "1", "1/8", 4, 3, "0.295892082910859644320646918708"),
    (THREE_MODES, "u - u**2", "2", "1/10", 5, 4, "0.193140946241167108446101109237"),
    (TWO_MODES, "u - u**3", "1", "1/8", None, 3, "0.413457530478532131794608360382"),
    (TWO_DIMENSIONS, "u - u**3", "1,2", "1/8", 3, 3, "0.227633599137063036929535950446"),
]
LIMITS = [
    (TWO_MODES, "u - u**3", "1", "1/8", None, None, "0.413472082208775284825980993600"),
    (THREE_MODES, "u - u**2", "2", "1/8", None, None, "0.185938899920042911475424862660"),
    (TWO_MODES, "sin(u)", "1", "1/4", 4, None, "0.262751786892057168267223690042"),
    ("1/2", "u - u**3", "0", "1/4", None, None, "0.595534419150096976768598569177"),
]


def parse_arguments(u0, F, at, time, cutoff=None, depth=None):
    point = [parse(x) for x in at.split(",")]
    return Problem(parse(u0, "xyz"), parse(F, "u"), len(point), cutoff, depth), point, parse(time)


@pytest.mark.parametrize("case", ITERATES + LIMITS, ids=lambda case: case[-1][:8])
def test_solve_reproduces_stored_values_to_30_digits(case):
    assert solve(*parse_arguments(*case[:-1])) == case[-1]


@pytest.mark.parametrize("case", ITERATES, ids=lambda case: case[-1][:8])
def test_general_solver_reproduces_stored_iterates(case):
    value = solve_adaptively(*parse_arguments(*case[:-1]), 30)
    assert value.context.nstr(value, 30, strip_zeros=False) == case[-1]


@pytest.mark.parametrize(
    ("arguments", "exact", "digits"),
    [
        (("1/3", "u - u**3", "0", "2"), "(1 + 8*exp(-4))**(-1/2)", 70),
        (("1/5", "u - u**2", "0", "10"), "1/(1 + 4*exp(-10))", 30),
        (("1", "sin(u)", "0", "1"), "2*atan(E*tan(1/2))", 30),
        (("1", "u**2", "0", "0.999"), "1000", 20),
        (("0", "exp(u)", "0", "1/2"), "log(2)", 20),
        (("1e-70", "cos(u) - 1 + 1e-60", "0", "1"), "1e-60 + 1e-70", 12),
        (("cos(x)", "0", "0", "1000"), "exp(-1000)", 30),
        (("cos(64*x)", "u", "0", "1/1000"), "exp(-4095/1000)", 10),
        (("sin(x + 2*y - z)", "-u", "1,1,1", "1/4", 3), "9/32*exp(-(6 + 9/32)/4)*sin(2)", 12),
        (("1/(2 + cos(x))", "u", "pi/3", "0"), "2/5", 30),
        (("1/(2 + cos(x))", "0", "1", "1", 0), "1/sqrt(3)", 30),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_solve_matches_closed_form_solutions(arguments, exact, digits):
    actual = Decimal(solve(*parse_arguments(*arguments), digits))
    expected = Decimal(str(parse(exact).evalf(digits + 10)))
    assert len(actual.as_tuple().digits) == digits
    assert abs(actual - expected) <= Decimal(10) ** actual.as_tuple().exponent


def test_second_iterate_has_the_expected_closed_form():
    x, t = sympy.symbols("x t")
    amplitude = (9 * t / 32 + sympy.Rational(5901, 16384)) * sympy.exp(-t) + 243 * sympy.exp(-3 * t) / 16384
    first = amplitude * sympy.cos(x)
    third = 9 * (sympy.exp(-9 * t) - sympy.exp(-3 * t)) * sympy.cos(3 * x) / 16384
    actual = picard_iterate(parse_arguments("cos(x)/2", "u - u**3", "0", "0", 3, 2)[0]).expr
    assert sympy.expand(actual - first - third) == 0


@pytest.mark.parametrize("arguments", [(TWO_MODES, "sin(u)", 2), ("exp(cos(x))", "u", 2), (TWO_MODES, "u", None)])
def test_picard_iterate_raises_without_a_closed_form(arguments):
    with pytest.raises(NoClosedFormError):
        picard_iterate(parse_arguments(arguments[0], arguments[1], "0", "0", None, arguments[2])[0])


def test_a_value_that_symmetry_makes_zero_is_printed_as_zero():
    assert solve(*parse_arguments("sin(x)/2", "u - u**3", "pi", "1")) == "0"


def test_solve_ignores_and_preserves_the_global_mpmath_precision():
    with mpmath.workprec(10):
        assert solve(*parse_arguments(*LIMITS[-1][:-1])) == LIMITS[-1][-1]
        assert mpmath.mp.prec == 10


def test_concurrent_calls_give_the_serial_results_and_restore_the_precisions():
    calls = [
        lambda: solve(*parse_arguments("1/2", "u - u**2", "0", "log(3)"), 8),
        lambda: solve(*parse_arguments("1/2", "sin(u)", "0", "1/8"), 40),
        lambda: solve(*parse_arguments(*ITERATES[0][:-1]), 100),
        lambda: cbc(512, [1] * 8, 3),
    ]
    expected = [call() for call in calls]
    switch_interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with flint.ctx.workprec(10), mpmath.workprec(11), ThreadPoolExecutor(len(calls)) as pool:
            assert list(pool.map(lambda call: call(), calls * 2)) == expected * 2
            assert (flint.ctx.prec, mpmath.mp.prec) == (10, 11)
    finally:
        sys.setswitchinterval(switch_interval)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("1", "u**2", "0", "2"), "blows up or changes too fast, near t = 1"),
        (("abs(sin(x))", "u", "1", "1"), "is not analytic"),
        (("cos(x)", "abs(u)", "1", "1"), "is not analytic"),
        (("1", "-1/u", "0", "1"), "near t = 0.5"),
        (("exp(10**6*(cos(x - 1) - 1))", "u", "1", "1"), "above the limit"),
    ],
)
def test_unverifiable_digits_raise_accuracy_error(arguments, cause):
    with pytest.raises(AccuracyError, match=cause):
        solve(*parse_arguments(*arguments), 8)


@pytest.mark.parametrize("max_lost_digits", [20, pytest.param(MAX_LOST_DIGITS, marks=pytest.mark.sweep)])
def test_an_unstable_equilibrium_within_rounding_is_rejected(max_lost_digits, monkeypatch):
    monkeypatch.setattr("fnocheck.reference.picard.solve.MAX_LOST_DIGITS", max_lost_digits)
    with pytest.raises(AccuracyError, match=r"agree to 0 digits|blows up"):
        solve(*parse_arguments("1 + 1e-200", "100*(u - 1)", "0", "5"), 8)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("x", "u", "0", "1"), "period 2 pi"),
        (("cos(x/2)", "u", "0", "1"), "period 2 pi"),
        (("cos(y)", "u", "0", "1"), "u0 uses y"),
        (("1", "u", "0,0,0,0", "1"), r"dim must be in \[1, 3\]"),
        (("1", "u", "0", "-1"), "must not be negative"),
        (("1", "u", "0", "1", -1), r"cutoff must be in \[0, "),
        (("1", "u", "0", "1", None, 0), r"depth must be in \[1, "),
    ],
)
def test_invalid_arguments_raise_input_error(arguments, cause):
    with pytest.raises(InputError, match=cause):
        solve(*parse_arguments(*arguments))


@pytest.mark.parametrize("time", [0.1, "1/10"])
def test_float_and_text_are_rejected_as_inexact(time):
    with pytest.raises(InputError, match="must be an exact number"):
        solve(*parse_arguments("1", "u", "0", "0")[:2], time)
