"""The value of an iterate or of the solution at one point, to a requested number of digits."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations

import sympy
from flint import arb

from ..balls import Real, get_context, lock_precision, use_precision
from ..errors import AccuracyError, InputError
from .closed_form import NoClosedFormError, picard_iterate
from .collocation import CollocationRun, RoundingError, WorkLimit, solve_by_collocation
from .enclosure import enclose_value
from .problem import Problem

MAX_DIGITS = 200
MAX_LOST_DIGITS = 60
"""The limit on the working digits of the general solver beyond those requested, for a small or sensitive value."""

MIN_GUARD_BITS = 32
MAX_GUARD_BITS = 2048
CLOSED_FORM_EXTRA_DIGITS = 10
EXISTENCE_DIGITS = 10
"""The working digits of a run that only has to show that a solution exists."""

_ROUNDED = "both ends of an enclosure in ball arithmetic round to these digits"
_TIED = "an enclosure in ball arithmetic is within 0.501 units of the last digit, and contains a rounding tie"
_FINITE_DEPTH = "the enclosure does not apply to an iterate of finite depth without a closed form"


@dataclass(frozen=True)
class Digits:
    """A decimal value, and the evidence for it.

    Attributes:
        text: the decimal.
        is_proved: whether an enclosure or a symmetry proves it. Otherwise it is only cross-checked.
        evidence: how it is proved, or why it is not.

    Examples:
        >>> from fnocheck.reference import Problem, compute_digits, parse
        >>> compute_digits(Problem(parse("0"), parse("u", ["u"])), [parse("0")], parse("1"))
        Digits(text='0', is_proved=True, evidence='the value is exactly 0')
    """

    text: str
    is_proved: bool
    evidence: str


@lock_precision()
def solve(problem: Problem, at: Sequence[sympy.Expr], time: sympy.Expr, digits: int = 30) -> str:
    """Compute one value of the solution of `problem`, or of its iterate, to a requested number of digits.

    It uses the closed form if there is one, and otherwise the general solver. `compute_digits` also reports whether
    the digits are proved or only cross-checked.

    Parameters:
        problem: the equation, its cutoff and its depth.
        at: the point, as one exact number for each dimension.
        time: an exact number >= 0.
        digits: the number of significant digits, from 1 to 200.

    Returns:
        A decimal with `digits` significant digits, correct to one unit in the last. "0" is exact.

    Raises:
        InputError: if an argument is inexact or out of range.
        AccuracyError: if the digits cannot be verified, for example because the solution blows up.

    Examples:
        >>> from fnocheck.reference import Problem, parse, solve
        >>> problem = Problem(parse("1/2"), parse("u - u^2", ["u"]))
        >>> solve(problem, [parse("0")], parse("log(3)"), digits=5)
        '0.75000'
    """
    return compute_digits(problem, at, time, digits).text


@lock_precision()
def compute_digits(problem: Problem, at: Sequence[sympy.Expr], time: sympy.Expr, digits: int = 30) -> Digits:
    """Compute the value that `solve` returns, together with the evidence for its digits.

    Parameters:
        problem: the equation, its cutoff and its depth.
        at: the point, as one exact number for each dimension.
        time: an exact number >= 0.
        digits: the number of significant digits, from 1 to 200.

    Returns:
        The decimal, and whether it is proved or only cross-checked.

    Raises:
        InputError: if an argument is inexact or out of range.
        AccuracyError: if the digits can be neither proved nor cross-checked.

    Examples:
        >>> from fnocheck.reference import Problem, compute_digits, parse
        >>> result = compute_digits(Problem(parse("1/2"), parse("-u", ["u"])), [parse("0")], parse("1"), digits=5)
        >>> result.text, result.is_proved
        ('0.18394', True)
    """
    at = [_validate_exact_number("a coordinate", x) for x in at]
    time = _validate_exact_number("the time", time)
    if not 1 <= digits <= MAX_DIGITS:
        raise InputError(f"digits must be in [1, {MAX_DIGITS}], got {digits}")
    if len(at) != problem.dim:
        raise InputError(f"the point has {len(at)} coordinates, but the dimension is {problem.dim}")
    if time.is_negative:
        raise InputError(f"the time must not be negative, got {time}")
    if time == 0 or problem.nonlinearity == 0:
        problem = replace(problem, nonlinearity=sympy.S.Zero, depth=1)
    if _is_trivially_zero(problem, at, time):
        return Digits("0", True, "the value is exactly 0")
    if _is_zero_by_symmetry(problem, at):
        return _verify_symmetric_zero(problem, at, time)
    with suppress(NoClosedFormError):
        value = picard_iterate(problem).evaluate(at, time, digits + CLOSED_FORM_EXTRA_DIGITS)
        with use_precision(4 * digits + 128):
            return _read_digits(arb(value) * arb(1, arb(10) ** -(digits + CLOSED_FORM_EXTRA_DIGITS)), digits)
    return _refine_runs(problem, at, time, digits, should_prove=True)[1]


def solve_adaptively(problem: Problem, at: Sequence[sympy.Expr], time: sympy.Expr, digits: int) -> Real:
    """Return the general solver's value, once two successive runs agree to `digits` + 2 digits."""
    return _refine_runs(problem, at, time, digits, should_prove=False)[0]


def _refine_runs(
    problem: Problem, at: Sequence[sympy.Expr], time: sympy.Expr, digits: int, should_prove: bool
) -> tuple[Real, Digits]:
    """Repeat the general solver until an enclosure proves the digits or, failing that, two runs agree.

    The runs differ in tolerance, precision and time nodes, and adapt their grids and slabs independently.
    """
    work_limit = WorkLimit()
    working_digits = digits + 5
    guard_bits = MIN_GUARD_BITS
    previous_value = None
    message_suffix = ""
    should_prove &= problem.depth is None or problem.nonlinearity == 0
    obstacle = _FINITE_DEPTH
    while working_digits <= digits + MAX_LOST_DIGITS:
        try:
            run, guard_bits = _run_solver(problem, at, time, working_digits, guard_bits, work_limit)
        except AccuracyError as error:
            raise AccuracyError(f"{error}{message_suffix}") from None
        value = run.value
        mp = value.context
        missing_digits = 0
        do_runs_agree = previous_value is not None and abs(value - previous_value) < abs(value) / 10 ** (digits + 2)
        if should_prove and (previous_value is None or do_runs_agree):
            try:
                ball = enclose_value(problem, at, time, run)
                result = _read_digits(ball, digits)
                if result.is_proved and (result.evidence == _ROUNDED or do_runs_agree):
                    return value, result
                proved_digits = max(0, math.floor(ball.rel_accuracy_bits() * math.log10(2)))
                obstacle = f"the enclosure proves only about {proved_digits} digits"
                missing_digits = digits - proved_digits
            except AccuracyError as error:
                should_prove = False
                obstacle = f"the enclosure failed: {error}"
        if do_runs_agree:
            evidence = f"two runs agree to {digits + 2} digits, but {obstacle}"
            return value, Digits(_format_digits(value, digits), False, evidence)
        if previous_value is not None:
            difference = abs(value - previous_value)
            common_digits = max(0, math.floor(mp.log10(abs(value) / difference))) if value else 0
            message_suffix = (
                f"; the last two runs agree to {common_digits} digits, on a value of about {mp.nstr(value, 2)}"
            )
            missing_digits = digits - common_digits
        previous_value = value
        working_digits = working_digits + 4 + min(max(0, missing_digits), 12)
    raise AccuracyError(f"the value is zero or too sensitive for {digits} significant digits{message_suffix}")


def _run_solver(
    problem: Problem, at: Sequence[sympy.Expr], time: sympy.Expr, digits: int, guard_bits: int, work_limit: WorkLimit
) -> tuple[CollocationRun, int]:
    """Return a run of the general solver and its guard bits, which are doubled until they cover its cancellation."""
    while True:
        try:
            return solve_by_collocation(problem, at, time, digits, guard_bits, work_limit), guard_bits
        except RoundingError:
            guard_bits *= 2
            if guard_bits > MAX_GUARD_BITS:
                raise


def _read_digits(ball: arb, digits: int) -> Digits:
    """Return the digits of `ball`. They are proved if both of its ends round to them, or if it straddles a tie."""
    with use_precision(max(ball.bits(), 4 * digits) + 64) as mp:
        text = _format_digits(mp.mpf(ball.mid()), digits)
        if not ball.is_finite():
            return Digits(text, False, "")
        if all(_format_digits(mp.mpf(end), digits) == text for end in (ball.lower(), ball.upper())):
            return Digits(text, True, _ROUNDED)
        return Digits(text, ball.rel_accuracy_bits() > (digits + 3) * math.log2(10), _TIED)


def _format_digits(value: Real, digits: int) -> str:
    """Return the decimal nearest to `value`. `nstr` alone truncates first, and so can round down just above a tie."""
    mp = get_context(4 * digits + 64)
    if value and mp.isfinite(value):
        wide_mp = get_context(2 * max(value.context.prec, mp.prec))
        unit = wide_mp.mpf(10) ** (int(wide_mp.floor(wide_mp.log10(abs(value)))) + 1 - digits)
        value = wide_mp.nint(wide_mp.mpf(value) / unit) * unit
    text: str = mp.nstr(value, digits, strip_zeros=False, min_fixed=-5, max_fixed=digits + 1)
    return text.replace(".e", "e").rstrip(".") if value else "0"


def _validate_exact_number(name: str, value: sympy.Expr) -> sympy.Expr:
    """Return an integer, Fraction or sympy number as a sympy number. Reject a float, which is inexact, and text."""
    number = None if isinstance(value, str) else sympy.sympify(value, strict=True)
    if number is None or not number.is_number or number.has(sympy.Float):
        raise InputError(f"{name} must be an exact number, such as parse('1/8'), got {value!r}")
    return number


def _is_trivially_zero(problem: Problem, at: Sequence[sympy.Expr], time: sympy.Expr) -> bool:
    """Return whether the value is one of u0 that is 0, or u0 and F(0) are both 0."""
    if time == 0 and problem.cutoff is None:
        return bool(problem.u0.xreplace(_map_coordinates(problem, at)) == 0)
    nonlinearity = problem.nonlinearity
    return bool(problem.u0 == 0 and nonlinearity.xreplace(dict.fromkeys(nonlinearity.free_symbols, sympy.S.Zero)) == 0)


def _is_zero_by_symmetry(problem: Problem, at: Sequence[sympy.Expr]) -> bool:
    """Return whether F is odd, and u0 is odd under a reflection about the point."""
    point = _map_coordinates(problem, at)
    nonlinearity = problem.nonlinearity
    if nonlinearity.xreplace({u: -u for u in nonlinearity.free_symbols}) + nonlinearity != 0:
        return False
    return any(
        problem.u0.xreplace({symbol: 2 * point[symbol] - symbol for symbol in axes}) + problem.u0 == 0
        for size in range(1, len(point) + 1)
        for axes in combinations(point, size)
    )


def _verify_symmetric_zero(problem: Problem, at: Sequence[sympy.Expr], time: sympy.Expr) -> Digits:
    """Return the 0 that a symmetry implies if the solution exists at `time`. A closed form or an enclosure proves that.

    Raises:
        AccuracyError: if the solver does not reach `time`, for example because the solution blows up.
    """
    proved = Digits("0", True, "the value is exactly 0, by symmetry")
    with suppress(NoClosedFormError):
        picard_iterate(problem)
        return proved
    run = _run_solver(problem, at, time, EXISTENCE_DIGITS, MIN_GUARD_BITS, WorkLimit())[0]
    obstacle = _FINITE_DEPTH
    if problem.depth is None or problem.nonlinearity == 0:
        try:
            if enclose_value(problem, at, time, run).is_finite():
                return proved
            obstacle = "the enclosure is not finite"
        except AccuracyError as error:
            obstacle = f"the enclosure failed: {error}"
    return Digits("0", False, f"the value is 0 by symmetry if it exists, as one run indicates, but {obstacle}")


def _map_coordinates(problem: Problem, at: Sequence[sympy.Expr]) -> dict[sympy.Symbol, sympy.Expr]:
    return {symbol: at[problem.variables.index(symbol.name)] for symbol in problem.u0.free_symbols}
