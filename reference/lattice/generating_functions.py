"""The sequences of `sequences`, computed independently from exponential generating functions in sympy."""

from fractions import Fraction
from functools import lru_cache
from math import factorial

from sympy import QQ, ring
from sympy.polys.ring_series import rs_exp, rs_mul, rs_pow, rs_series_inversion
from sympy.polys.rings import PolyElement

from .sequences import Growth, Terms

_RING, _Z = ring("z", QQ)


def compute_stirling_column(k: int, order: int) -> Terms:
    """Return S(n, `k`) for n <= `order`, from (e^z - 1)^k / k!."""
    return _compute_divided_power(_expand_expm1(order), k, order)


def compute_fubini_values(z: Fraction, order: int) -> Terms:
    """Return F_n(`z`) for 1 <= n <= `order`, from 1 / (1 - z (e^t - 1)) - 1."""
    return _extract_terms(_apply_moebius_map(_expand_expm1(order), z, z, order), order)


def compose_layer_series(growth: Growth, part_count: int, order: int) -> Terms:
    """Return B-tilde_(n, lambda) for n <= `order` and lambda = `part_count`, from eq. (80) and the recursion (81)."""
    series = _expand_expm1(order) * _convert_fraction(growth.c)
    for gain in growth.gains:
        series = _apply_moebius_map(series, growth.xi * growth.tau * gain, growth.tau * gain, order)
    return _compute_divided_power(series, part_count, order)


def expand_closed_form(growth: Growth, order: int) -> Terms:
    """Return Gamma-tilde_n for n <= `order`, from eq. (82)-(83)."""
    return _extract_terms(_apply_moebius_map(_expand_expm1(order), growth.a, growth.b, order), order)


@lru_cache
def _expand_expm1(order: int) -> PolyElement:
    return rs_exp(_Z, _Z, order + 1) - 1


def _apply_moebius_map(series: PolyElement, a: Fraction, b: Fraction, order: int) -> PolyElement:
    """Return a g / (1 - b g) for g = `series`, truncated after `order`."""
    inverse = rs_series_inversion(1 - series * _convert_fraction(b), _Z, order + 1)
    return rs_mul(series * _convert_fraction(a), inverse, _Z, order + 1)


def _compute_divided_power(series: PolyElement, power: int, order: int) -> Terms:
    return [term / factorial(power) for term in _extract_terms(rs_pow(series, power, _Z, order + 1), order)]


def _extract_terms(series: PolyElement, order: int) -> Terms:
    values = (series.get((n,), QQ.zero) * factorial(n) for n in range(order + 1))
    return [Fraction(int(value.numerator), int(value.denominator)) for value in values]


def _convert_fraction(value: Fraction) -> object:
    return QQ(value.numerator, value.denominator)
