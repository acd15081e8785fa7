"""Worst-case errors of lattice rules in the spaces of Section 3.2, their bounds, and the search by brute force."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache, lru_cache
from itertools import combinations, product
from math import factorial, gcd, lcm, prod

import numpy as np
import sympy
from flint import arb, fmpq

from ..balls import Balls, Real, get_context, to_balls, use_precision
from ..errors import AccuracyError, InputError
from .sequences import compute_stirling

MAX_TERMS = 2**28
"""The limit on the number of points times the dimension."""

MAX_POINTS = 2**22
MAX_SMOOTHNESS = 8

Subset = tuple[int, ...]
Weight = Callable[[Subset], Fraction]
"""Maps a subset u of the axes, which are numbered from 0, to its weight gamma_u."""


@lru_cache(maxsize=8)
def _tabulate_kernel(size: int, alpha: int) -> tuple[Balls, int]:
    """Return (-1)^(alpha + 1) B_(2 alpha)(k / size) / (2 alpha)! for each k, as numerators and their denominator."""
    terms = sympy.Poly(sympy.bernoulli(2 * alpha, sympy.Symbol("x"))).all_coeffs()
    common_denominator = lcm(*(term.q for term in terms))
    k = np.arange(size).astype(object)
    values = np.zeros(size, dtype=object)
    for index, term in enumerate(terms):
        values = values * k + (-1) ** (alpha + 1) * int(term * common_denominator) * size**index
    return values, common_denominator * size ** (2 * alpha) * factorial(2 * alpha)


def list_subsets(dim: int) -> list[Subset]:
    """Return the non-empty subsets of `dim` axes."""
    return [u for axis_count in range(1, dim + 1) for u in combinations(range(dim), axis_count)]


def compute_squared_error(
    vector: Sequence[int], size: int, weight: Weight, alpha: int = 1, shifted: bool = False
) -> Fraction:
    """Return the exact squared worst-case error of the lattice (`vector`, `size`), summed subset by subset.

    The norm is (26) or (28), with smoothness `alpha`. If `shifted`, the result is the mean over random shifts in the
    norm (24).
    """
    values, denominator = _tabulate_kernel(size, alpha)
    columns = [(1 + shifted) * values[np.arange(size) * z % size] for z in vector]
    sums = {
        u: Fraction(int(np.sum(prod(columns[j] for j in u))), size * denominator ** len(u))
        for u in list_subsets(len(vector))
    }
    return sum((weight(u) * mean for u, mean in sums.items()), Fraction(0))


def compute_product_squared_error(
    vector: Sequence[int], size: int, gammas: Sequence[Fraction], alpha: int, digits: int = 30
) -> str:
    """Return `compute_squared_error` for the product weights `gammas`, as a decimal with `digits` correct digits.

    The cost is linear in the dimension. The precision is raised until an enclosure certifies the digits.

    Raises:
        InputError: if an argument exceeds a limit of this module, or a weight is missing or not positive.
        AccuracyError: if the highest precision does not certify the digits.
    """
    for name, value, maximum in (
        ("alpha", alpha, MAX_SMOOTHNESS),
        ("size", size, MAX_POINTS),
        ("size times dimension", size * len(vector), MAX_TERMS),
    ):
        if not 1 <= value <= maximum:
            raise InputError(f"{name} must be in [1, {maximum}], got {value}")
    if len(gammas) != len(vector):
        raise InputError(f"gammas must have one weight for each of {len(vector)} components, got {len(gammas)}")
    if min(gammas) <= 0:
        raise InputError(f"gammas must be positive weights, got {min(gammas)}")
    numerators, denominator = _tabulate_kernel(size, alpha)
    indices = np.arange(size // 2 + 1)  # the points k and size - k have the same term
    for extra_bits in (64, 1024, 8192):
        with use_precision(4 * digits + 2 * alpha * size.bit_length() + extra_bits) as mp:
            kernel = to_balls(numerators)
            terms = np.where(2 * indices % size, 2, 1).astype(object)
            for z, gamma in zip(vector, gammas, strict=True):
                scale = arb(fmpq(gamma.numerator, gamma.denominator * denominator))
                terms += terms * kernel[indices * (z % size) % size] * scale
            error = terms.sum() / size - 1
            if error.rel_accuracy_bits() > 4 * digits:
                return str(mp.nstr(mp.mpf(error.mid()), digits, strip_zeros=False))
    raise AccuracyError(f"gammas are too small: {extra_bits} extra bits do not give {digits} digits of the error")


def compute_exact_candidate_errors(
    prefix: Sequence[int], size: int, weight: Weight, alpha: int, shifted: bool
) -> dict[int, Fraction]:
    """Return the exact squared error for each next component z <= `size` / 2 that is coprime to `size`."""
    candidates = (z for z in range(1, size // 2 + 1) if gcd(z, size) == 1)
    return {z: compute_squared_error([*prefix, z], size, weight, alpha, shifted) for z in candidates}


def construct_naive_cbc(size: int, dim: int, weight: Weight, alpha: int = 1, shifted: bool = False) -> list[int]:
    """Return the vector of the component-by-component construction, by brute force. A tie selects the smallest z."""
    vector = [1]
    while len(vector) < dim:
        errors = compute_exact_candidate_errors(vector, size, weight, alpha, shifted)
        vector.append(min(errors, key=errors.__getitem__))
    return vector


def compute_candidate_errors(
    prefix: Sequence[int], candidates: Sequence[int], size: int, gammas: Sequence[float], orders: Sequence[float]
) -> list[float]:
    """Return the squared error in float64 with each of `candidates` as the next component, in any dimension.

    alpha is 1, and gamma_u is orders[|u| - 1] times the product of `gammas` over u.
    """
    k = np.arange(size)
    kernel = ((k / size) ** 2 - k / size + 1 / 6) / 2
    symmetric = np.ones((1, size))  # row l is the elementary symmetric polynomial of degree l, at each point
    for z, gamma in zip(prefix, gammas, strict=False):
        shifted = np.pad(symmetric * gamma * kernel[k * z % size], ((1, 0), (0, 0)))
        symmetric = np.pad(symmetric, ((0, 1), (0, 0))) + shifted
    previous = float((np.array(orders[: len(prefix)]) @ symmetric[1:]).mean())
    factors = gammas[len(prefix)] * np.array(orders[: len(prefix) + 1]) @ symmetric / size
    return [previous + float(factors @ kernel[k * z % size]) for z in candidates]


def build_spod_weight(factors: Sequence[Sequence[Fraction]], orders: Callable[[int], Fraction]) -> Weight:
    """Return the smoothness-driven product and order dependent (SPOD) weight function.

    gamma_u is the sum over m in {1, ..., a}^u of orders(|m|) times the product of factors[j][m_j - 1], where a is the
    length of each row of `factors`.
    """

    @cache
    def compute_weight(u: Subset) -> Fraction:
        choices = product(*(enumerate(factors[j], 1) for j in u))
        return sum((orders(sum(m for m, _ in row)) * prod(g for _, g in row) for row in choices), Fraction(0))

    return compute_weight


def compute_axis_factor(alpha: int, lam: Fraction, shifted: bool) -> Real:
    """Return the bracketed factor of (25), (27) and (30), which these bounds raise to the power |u|."""
    mp = get_context(100)
    exponent = 2 * alpha * mp.convert(lam)
    return 2 * mp.zeta(exponent) * mp.power(1 + shifted, lam) / (2 * mp.pi) ** exponent


def compute_cbc_bound(size: int, gammas: Sequence[Fraction], alpha: int, lam: Fraction, shifted: bool) -> float:
    """Return the bound (25), (27) or (30) on the worst-case error, for product weights and lambda = `lam`."""
    mp = get_context(100)
    total = mp.fprod(1 + mp.power(gamma, lam) * compute_axis_factor(alpha, lam, shifted) for gamma in gammas) - 1
    return float(mp.power(2 * total / size, 1 / (2 * lam)))


def compute_balanced_weight(
    norm_terms: Sequence[Real], axis_count: int, alpha: int, lam: Fraction, shifted: bool
) -> float:
    """Return the gamma_u whose term in the error bound equals its term in the norm bound, norm_term^2 / gamma_u.

    The subset u has `axis_count` axes. If there are several `norm_terms`, each is balanced separately and the results
    are added, as in (51).
    """
    mp = get_context(100)
    return float(
        mp.fsum(
            mp.power(term**2 / compute_axis_factor(alpha, lam, shifted) ** axis_count, 1 / (1 + lam))
            for term in norm_terms
        )
    )


def compute_parametric_norm_terms(beta: Sequence[Fraction], alpha: int, chebyshev: bool) -> list[Real]:
    """Return the summands of the bracket in (47) or (50). `beta` holds T beta_j for the axes of one subset."""
    scale = (2 * get_context(100).pi) ** (alpha * len(beta) * chebyshev)
    orders = product(range(1, alpha + 1), repeat=len(beta))
    return [
        scale * factorial(sum(m) + 1) * prod(b**k * compute_stirling(alpha, k) for b, k in zip(beta, m, strict=True))
        for m in orders
    ]


def compute_spatial_norm_term(axis_count: int, omega: int, gain: Fraction) -> Real:
    """Return the square root of the numerator in (62), for a subset of `axis_count` axes."""
    return (2 * get_context(100).pi * gain) ** (omega * axis_count) * factorial(omega * axis_count + 1)
