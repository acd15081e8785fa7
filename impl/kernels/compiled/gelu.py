"""The exact GELU and its derivative in float32, from the tail Phi(-|x|) of the normal distribution.

The tail is exp(-x^2 / 2) times a polynomial in 4 / (4 + |x|), so the two results share one exponential. Their errors
are below 2^-22, relative to |x| for the value.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from .jit import inline_function
from .vectors import compute_magnitude, select_if_less, shift_into_exponent

_MAX_MAGNITUDE = 7
"""Beyond this |x| the density is below 1e-11 and counts as 0, which keeps slow subnormal numbers out of the fields."""

_ROUNDING_OFFSET = 1.5 * 2**23 + 127
"""A float32 sum with this number is rounded to an integer, and its lowest bits are a biased exponent."""

_EXPONENT_FACTOR = -0.5 / math.log(2)
_DENSITY_FACTOR = 1 / math.sqrt(2 * math.pi)


def _fit_polynomial(function: Callable[[float], float], degree: int, start: float, stop: float) -> tuple[float, ...]:
    """Return the coefficients of the Chebyshev interpolant on [`start`, `stop`], highest degree first."""
    interpolant = Chebyshev.interpolate(np.vectorize(function), degree, [start, stop])
    return tuple(interpolant.convert(kind=Polynomial).coef[::-1].tolist())


def _compute_tail_factor(reciprocal: float) -> float:
    magnitude = 4 / reciprocal - 4
    return math.erfc(magnitude / math.sqrt(2)) * math.exp(magnitude**2 / 2) / (2 * reciprocal)


_TAIL_COEFFICIENTS = _fit_polynomial(_compute_tail_factor, 7, 4 / (4 + _MAX_MAGNITUDE), 1)
_POWER_COEFFICIENTS = _fit_polynomial(lambda exponent: math.expm1(exponent * math.log(2)) / exponent, 5, -0.5, 0.5)


@inline_function
def _evaluate_polynomial(coefficients: Any, argument: Any) -> Any:
    """Horner's rule in the square, for an even number of `coefficients`. It has half the latency of the plain rule."""
    total = coefficients[0] * argument + coefficients[1]
    for index in range(2, len(coefficients), 2):
        total = total * (argument * argument) + (coefficients[index] * argument + coefficients[index + 1])
    return total


@inline_function
def compute_gelu(x: Any) -> tuple[Any, Any]:
    """Return x Phi(x) and its derivative, for the vector `x`."""
    magnitude = compute_magnitude(x)
    exponent = _EXPONENT_FACTOR * x * x
    rounded = exponent + _ROUNDING_OFFSET
    fraction = exponent - (rounded - _ROUNDING_OFFSET)
    power = shift_into_exponent(rounded)
    gaussian = power * fraction * _evaluate_polynomial(_POWER_COEFFICIENTS, fraction) + power
    gaussian = select_if_less(_MAX_MAGNITUDE, magnitude, 0, gaussian)
    reciprocal = 4 / (4 + magnitude)
    tail = gaussian * reciprocal * _evaluate_polynomial(_TAIL_COEFFICIENTS, reciprocal)
    probability = select_if_less(x, 0, tail, 1 - tail)
    return x * probability, probability + _DENSITY_FACTOR * x * gaussian
