"""High-precision arrays: NumPy arrays of python-flint balls.

mpmath supplies the tables and closed forms. The inner loops, which are matrix products and pointwise functions, run in
flint, which is faster. Matrix products discard the radii, so a result is a high-precision number, not a rigorous
enclosure.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from functools import lru_cache, reduce
from operator import add, methodcaller, mul
from typing import Any

import flint
import mpmath
import numpy as np
import sympy
from flint import acb, arb, arb_mat
from numpy.typing import NDArray

from .errors import InputError

Balls = NDArray[Any]
Real = Any
"""An mpmath number. Each mpmath context defines its own number class, so there is no common type."""

FUNCTIONS = ("atan", "cos", "cosh", "exp", "log", "sin", "sinh", "tan", "tanh")

_FLINT_LOCK = vars(flint).setdefault("_fnocheck_precision_lock", threading.RLock())
"""The lock is stored on flint, so that the lattice construction acquires the same one without a shared import."""


@lru_cache(maxsize=64)
def get_context(bits: int) -> mpmath.MPContext:
    """Return a private mpmath context with `bits` bits. Other code may change the precision of the global one."""
    mp_context = mpmath.MPContext()
    mp_context.prec = bits
    return mp_context


@contextmanager
def lock_precision() -> Iterator[None]:
    """Acquire the process-wide precision lock, as a context manager or a decorator.

    flint's precision is global to the process. mpmath's functions, which sympy also calls, temporarily raise the
    precision of a context that all threads share.
    """
    with _FLINT_LOCK:
        yield


@contextmanager
def use_precision(bits: int) -> Iterator[mpmath.MPContext]:
    """Set flint's precision to `bits` under the precision lock, and yield an mpmath context of the same precision."""
    with lock_precision(), flint.ctx.workprec(bits):
        yield get_context(bits)


def to_ball(value: Fraction) -> arb:
    return arb(value.numerator) / value.denominator


def to_balls(values: Any) -> Balls:
    """Return an array of arb for `values`, which are floats or mpmath numbers. Floats convert exactly."""
    return np.asarray(np.frompyfunc(arb, 1, 1)(np.asarray(values, dtype=object)), dtype=object)


def to_ball_matrix(rows: Balls) -> arb_mat:
    return arb_mat(len(rows), rows.shape[1], rows.ravel().tolist())


def extract_midpoints(table: Any) -> Balls:
    """Return the midpoints of an arb_mat or acb_mat as an array of shape (rows, columns)."""
    shape = table.nrows(), table.ncols()
    return np.fromiter(table.mid().entries(), object, shape[0] * shape[1]).reshape(shape)


def compute_max_abs(values: Balls) -> arb:
    """Return the largest absolute midpoint of `values`, or NaN if one of them is not finite."""
    magnitudes = np.abs(values.astype(float))
    if 1e-300 < magnitudes.max() < np.inf:
        return arb(float(magnitudes.max()))
    midpoints = [abs(value).mid() for value in values.flat]  # the maximum is 0 or outside the range of a float
    return max(midpoints) if all(value.is_finite() for value in midpoints) else arb.nan()


def compile_expression(expr: sympy.Expr, names: Sequence[str]) -> Callable[..., Any]:
    """Return `expr` as a function of the variables `names`, which takes balls or arrays of balls.

    Constants are rounded to the precision in effect during this call. On a complex ball the result is finite only if
    `expr` is analytic throughout the ball.

    Raises:
        InputError: if `expr` has a variable outside `names`, an inexact constant or an unsupported function.
    """
    if expr.is_Symbol:
        if expr.name not in names:
            raise InputError(f"unknown variable {expr.name}; expected {', '.join(names) or 'a number'}")
        index = names.index(expr.name)
        return lambda *values: values[index]
    if expr.is_Atom:
        constant = _convert_constant(expr)
        return lambda *values: constant
    operands = [compile_expression(argument, names) for argument in expr.args]
    if expr.is_Add or expr.is_Mul:
        combine = add if expr.is_Add else mul
        return lambda *values: reduce(combine, [operand(*values) for operand in operands])
    if expr.is_Pow and expr.exp.is_Integer:
        power = int(expr.exp)
        return lambda *values: _compute_integer_power(operands[0](*values), power)
    entrywise = np.frompyfunc(_get_elementary_function(expr), len(operands), 1)
    return lambda *values: entrywise(*(operand(*values) for operand in operands))


def _convert_constant(atom: sympy.Expr) -> arb:
    if atom.is_Rational:
        return to_ball(Fraction(int(atom.p), int(atom.q)))
    if atom is sympy.pi:
        return arb.pi()
    if atom is sympy.E:
        return arb.const_e()
    raise InputError(f"{atom} is not an exact, finite real number")


def _compute_integer_power(base: Any, power: int) -> Any:
    """Return base^power by squaring. This is faster than flint's `pow`, and is finite on a ball that contains 0."""
    if power < 1:
        return 1 / _compute_integer_power(base, -power)
    if power == 1:
        return base
    half = _compute_integer_power(base * base, power // 2)
    return half * base if power % 2 else half


def _get_elementary_function(expr: sympy.Expr) -> Callable[..., Any]:
    """Return the function on balls for the outermost operation of `expr`."""
    name = type(expr).__name__
    if name == "Pow":
        return lambda x, y: x.pow(y, analytic=True) if isinstance(x, acb) else x**y
    if name == "Abs":
        return lambda x: x.real_abs(analytic=True) if isinstance(x, acb) else abs(x)
    if name == "Max":
        return lambda x, y: arb.max(x, y) if isinstance(x, arb) and isinstance(y, arb) else acb(arb.nan())
    if name == "log":
        return lambda x: x.log(analytic=True) if isinstance(x, acb) else x.log()
    if name == "atan":
        return lambda x: acb(arb.nan()) if _intersects_atan_branch_cut(x) else x.atan()
    if name in (*FUNCTIONS, "cot"):  # sympy rewrites a shifted tan as cot
        return methodcaller(name)
    raise InputError(f"{name} is not supported; use {', '.join(FUNCTIONS)}, sqrt or abs")


def _intersects_atan_branch_cut(x: Any) -> bool:
    return isinstance(x, acb) and x.real.contains(0) and not abs(x.imag) < 1
