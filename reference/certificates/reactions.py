"""Polynomial approximations of a nonlinearity F on an interval, with a proved remainder.

If F is analytic and bounded by M in the Bernstein ellipse with parameter rho, its interpolant of degree n at the
Chebyshev points differs from it by at most 4 M rho^-n / (rho - 1). Ball arithmetic bounds M and proves the analyticity.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import sympy
from flint import acb, arb

from ..analyticity import bound_log_supremum, compute_log_magnitude
from ..balls import Balls, compile_expression, use_precision
from ..errors import AccuracyError

MAX_DEGREE = 512
MAX_EXACT_DEGREE = 32
"""A polynomial F of higher degree is approximated like any other function."""

DEFAULT_BITS = 128
_ELLIPSE_PARAMETERS = (256, 32, 10, 5, 3, 2, 1.6, 1.35, 1.2, 1.12, 1.07, 1.04)


@dataclass(frozen=True)
class Approximation:
    """|F(u) - sum_n coefficients[n] T_n(x)| <= remainder wherever x = scale (u - centre) is in [-1, 1].

    The coefficients are balls of radius 0.
    """

    centre: float
    scale: float
    coefficients: tuple[arb, ...]
    remainder: arb

    @cached_property
    def slope_range(self) -> tuple[arb, arb]:
        """Bounds on the polynomial's derivative in u, from a grid in the angle arccos x and its curvature."""
        with use_precision(DEFAULT_BITS):
            slopes = differentiate_chebyshev(np.array(self.coefficients, dtype=object)) * self.scale
            orders = np.arange(len(slopes))
            cell_count = max(128, 8 * len(slopes))
            values = _create_cosines(np.outer(np.arange(cell_count + 1), orders), cell_count) @ slopes
            margin = (np.abs(slopes) @ orders.astype(object) ** 2) * (arb.pi() / cell_count) ** 2 / 8
            return min((value - margin).lower() for value in values), max((value + margin).upper() for value in values)


def differentiate_chebyshev(coefficients: Balls) -> Balls:
    """Return the Chebyshev coefficients of the derivative along axis 0, in the same shape. Integers stay exact."""
    derivative = coefficients * 0
    sums = [coefficients[0] * 0] * 2
    for order in range(len(coefficients) - 1, 0, -1):
        sums[order % 2] = sums[order % 2] + coefficients[order] * order
        derivative[order - 1] = sums[order % 2] * (2 if order > 1 else 1)
    return derivative


def approximate_reaction(
    reaction: sympy.Expr, lower: float, upper: float, tolerance: float, bits: int = DEFAULT_BITS
) -> Approximation:
    """Return an approximation of `reaction` on an interval that contains [`lower`, `upper`].

    Its remainder is about `tolerance` at most. The interval is rounded outwards, so that nearby calls share a result.

    Raises:
        AccuracyError: if `reaction` is not analytic there, or needs a degree above `MAX_DEGREE`.
    """
    width = max(upper - lower, 2.0**-30 * abs(upper), 1e-200)
    if width < 1e200 and 0 < tolerance < math.inf:
        rounded_tolerance = 16.0 ** math.floor(math.log(tolerance, 16))
        for subdivision_bits in (4, 8, 12):
            spacing = 2.0 ** (math.floor(math.log2(width)) - subdivision_bits)
            start = (math.ceil(lower / spacing) - 1) * spacing
            end = (math.floor(upper / spacing) + 1) * spacing
            if approximation := _approximate_on_interval(
                reaction, start, end, subdivision_bits + 2, rounded_tolerance, bits
            ):
                return approximation
    raise AccuracyError(f"F = {reaction} is not analytic, or varies too fast, for u in [{lower:.6g}, {upper:.6g}]")


def approximate_in_floats(
    reaction: sympy.Expr, lower: float, upper: float, tolerance: float
) -> tuple[float, float, list[float], float]:
    """Return the fields of `approximate_reaction`, rounded to the nearest floats."""
    result = approximate_reaction(reaction, lower, upper, tolerance)
    return result.centre, result.scale, list(map(float, result.coefficients)), float(result.remainder)


@lru_cache(maxsize=256)
def _approximate_on_interval(
    reaction: sympy.Expr, start: float, end: float, mantissa_bits: int, tolerance: float, bits: int
) -> Approximation | None:
    """Return the approximation on a slightly wider interval, whose scale has only `mantissa_bits` bits."""
    centre = (start + end) / 2
    mantissa, exponent = math.frexp(2 / (end - start))
    scale = math.ldexp(math.ceil(mantissa * 2**mantissa_bits) - 1, exponent - mantissa_bits)
    with use_precision(bits):
        function = compile_expression(reaction, ["u"])

        def evaluate_scaled(x: Any) -> Any:
            return function(x / scale + centre)

        degree = _find_polynomial_degree(reaction)
        remainder = arb(0)
        if degree > MAX_EXACT_DEGREE:
            degree, remainder = _choose_degree(evaluate_scaled, tolerance / 16)
        if degree > MAX_DEGREE:
            return None
        node_count = int(degree) + 1
        cosines = _create_cosines(np.outer(np.arange(node_count + 1), 2 * np.arange(node_count) + 1), 2 * node_count)
        coefficients = list(cosines[:-1] @ [evaluate_scaled(node) * 2 / node_count for node in cosines[1]])
        coefficients[0] /= 2
        remainder = sum((coefficient.rad() for coefficient in coefficients), remainder)
        while len(coefficients) > 1 and remainder + abs(coefficients[-1]) < tolerance:
            remainder += abs(coefficients.pop())
        if not remainder.is_finite():
            return None
        return Approximation(centre, scale, tuple(coefficient.mid() for coefficient in coefficients), remainder.upper())


def _choose_degree(function: Callable[[Any], Any], tolerance: float) -> tuple[float, arb]:
    """Return the lowest degree at which an ellipse proves a remainder within `tolerance`, and that remainder."""
    log_magnitude = max(math.log(tolerance), *(compute_log_magnitude(function(arb(n / 8))) for n in range(-8, 9)))
    best_degree = math.inf
    remainder = arb(0)
    for rho in _ELLIPSE_PARAMETERS:
        if (log_magnitude - math.log(tolerance)) / math.log(rho) >= min(best_degree, MAX_DEGREE):
            break
        major_axis = (rho + 1 / rho) / 2 * (1 + 1e-9)
        minor_axis = (rho - 1 / rho) / 2 * (1 + 1e-9)
        if not all(function(acb(x)).is_finite() for x in (-major_axis, major_axis)):
            continue
        log_bound = bound_log_supremum(function, ((0.0, major_axis), (0.0, minor_axis)), log_magnitude + 2 * rho)
        log_bound = max(log_bound, log_magnitude)
        degree = (log_bound + math.log(8 / (rho - 1) / tolerance)) / math.log(rho)
        if degree < min(best_degree, MAX_DEGREE):
            best_degree = max(0, math.ceil(degree))
            # The factor is 8 instead of 4, since `log_bound` was rounded to a float.
            remainder = 8 * arb(log_bound).exp() / arb(rho) ** best_degree / (arb(rho) - 1)
    return best_degree, remainder


def _find_polynomial_degree(expr: sympy.Expr) -> float:
    """Return a bound on the degree of `expr` without expanding it, or infinity if it is not a polynomial."""
    if expr.is_number or expr.is_Symbol:
        return int(expr.is_Symbol)
    degrees = [_find_polynomial_degree(argument) for argument in expr.args]
    if expr.is_Pow and expr.exp.is_Integer and expr.exp > 0:
        return degrees[0] * int(expr.exp)
    if expr.is_Add:
        return max(degrees)
    return sum(degrees) if expr.is_Mul else math.inf


def _create_cosines(multiples: Balls, denominator: int) -> Balls:
    """Return cos(pi m / `denominator`) for each integer m in `multiples`."""
    table = np.array([(arb(index) / denominator).cos_pi() for index in range(2 * denominator)], dtype=object)
    cosines: Balls = table[multiples % (2 * denominator)]
    return cosines
