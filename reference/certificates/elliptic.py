"""A proof of the error of one prediction for -div(a grad u) = f, in ball arithmetic.

Any approximate solution v is accepted, and its rounded coefficients count as exact. Its residual r = f + div(a grad v)
bounds e = u - v. With Re a >= alpha, the real part of the weak form gives |grad e| <= |r|_-1 / alpha.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from flint import acb, acb_poly, arb

from fnocheck.core.arrays import Array

from ..balls import Balls, use_precision
from .extrema import (
    convert_to_balls,
    enclose_interpolant,
    enclose_maximum,
    enclose_sup_norm,
    round_down,
    round_up,
    trim_modes,
)

PRECISION_BITS = 96

MAX_MODE_COUNT = 2**23
"""The limit on the modes of the residual. Each takes several hundred bytes."""

_FIXED_POINT_BITS = 68
_SUP_TOLERANCE = 0.04
_ALPHA_TOLERANCE = 0.1
_TRIMMING_TOLERANCE = 2.0**-40
"""Outer modes of a that sum to this fraction of alpha are bounded, not multiplied. They are usually rounding errors."""


def enclose_elliptic_error(a: Array, f: Array, u: Array, v: Array, norm: str) -> tuple[float, float]:
    """Return lower and upper bounds on the error of the interpolant of `u`, for f without its mean.

    `a`, `f` and `u` are values on one grid, and `v` holds centred coefficients. `norm` is "l2", "h1" or "sup". The
    bounds are 0 and infinity if Re a > 0 cannot be proved.
    """
    with use_precision(PRECISION_BITS):
        a_balls = enclose_interpolant(a)
        alpha = -enclose_maximum(-a_balls, _ALPHA_TOLERANCE)[1]
        if not alpha > 0:
            return 0.0, math.inf
        v_balls = _remove_mean(_round_to_fixed_point(v))
        a_head, a_tail = _split_coefficient(a_balls, _TRIMMING_TOLERANCE * float(alpha))
        residual = _remove_mean(_subtract_centred(enclose_interpolant(f), _apply_operator(a_head, v_balls)))
        omitted_flux = a_tail * _compute_sobolev_norm(v_balls, 1)
        gradient_error = (_compute_sobolev_norm(residual, -1) + omitted_flux) / alpha
        difference = _subtract_centred(enclose_interpolant(u), v_balls)
        if norm == "sup":
            lower, upper = enclose_sup_norm(difference, _SUP_TOLERANCE)
            max_wavenumber = sum(size // 2 for size in (*a_balls.shape, *v.shape))
            residual_norm = _compute_sobolev_norm(residual, 0) + 2 * arb.pi() * max_wavenumber * omitted_flux
            laplacian_error = (residual_norm + _bound_gradient(a_balls) * gradient_error) / alpha
            radius = _bound_wiener_norm(gradient_error, laplacian_error, a.ndim)
        else:
            lower = upper = _compute_sobolev_norm(difference, 1 if norm == "h1" else 0)
            radius = gradient_error if norm == "h1" else gradient_error / (2 * arb.pi())
        return max(0.0, round_down(lower - radius)), round_up(upper + radius)


def _build_wavenumbers(shape: Sequence[int]) -> tuple[Array, ...]:
    return np.ix_(*(np.arange(size) - size // 2 for size in shape))


@lru_cache(maxsize=4)
def _build_squared_wavenumbers(shape: tuple[int, ...]) -> Array:
    return np.asarray(sum(wavenumbers**2 for wavenumbers in _build_wavenumbers(shape)))


def _remove_mean(coefficients: Balls) -> Balls:
    coefficients[tuple(size // 2 for size in coefficients.shape)] = acb(0)
    return coefficients


def _get_centre(shape: Sequence[int], inner_shape: Sequence[int]) -> tuple[slice, ...]:
    return tuple(slice((m - n) // 2, (m + n) // 2) for m, n in zip(shape, inner_shape, strict=True))


def _subtract_centred(first: Balls, second: Balls) -> Balls:
    shape = tuple(map(max, first.shape, second.shape))
    result = np.full(shape, acb(0), dtype=object)
    result[_get_centre(shape, first.shape)] = first
    result[_get_centre(shape, second.shape)] -= second
    return result


def _split_coefficient(a: Balls, tolerance: float) -> tuple[Balls, arb]:
    """Return the rounded central modes of `a`, and a bound on the sup norm of the rest, about `tolerance` at most."""
    head = _round_to_fixed_point(trim_modes(a.astype(complex), tolerance)[0])
    return head, sum(map(abs, _subtract_centred(a, head).flat), arb(0))


def _round_to_fixed_point(values: Array) -> Balls:
    """Return exact balls near `values`, with a common unit. Their products take half the time of general ones."""
    parts = np.array(values, dtype=complex, order="C").view(float)
    exponent = _FIXED_POINT_BITS - math.frexp(np.abs(parts).max())[1]
    return convert_to_balls(np.ldexp(np.rint(np.ldexp(parts, exponent)), -exponent).view(complex))


def _apply_operator(a: Balls, v: Balls) -> Balls:
    """Return -div(a grad v) on all of its modes. The products are univariate, by Kronecker substitution."""
    shape = tuple(m + n - 1 for m, n in zip(a.shape, v.shape, strict=True))

    def flatten_polynomial(coefficients: Balls) -> acb_poly:
        padded = np.full((len(coefficients), *shape[1:]), acb(0), dtype=object)
        padded[tuple(map(slice, coefficients.shape))] = coefficients
        return acb_poly(padded.ravel().tolist())

    a_polynomial = flatten_polynomial(a)
    result = np.full(shape, acb(0), dtype=object)
    for inner_wavenumbers, outer_wavenumbers in zip(*map(_build_wavenumbers, (v.shape, shape)), strict=True):
        flux = (a_polynomial * flatten_polynomial(v * inner_wavenumbers)).coeffs()
        flux += [acb(0)] * (result.size - len(flux))
        result += np.fromiter(flux, object, result.size).reshape(shape) * outer_wavenumbers
    return np.asarray(result * (4 * arb.pi() ** 2))


def _compute_sobolev_norm(coefficients: Balls, order: int) -> arb:
    """Return the root of the sum of |c_h|^2 (2 pi |h|)^(2 order). For a negative order the mean is left out."""
    total = arb(0)
    squared_wavenumbers = _build_squared_wavenumbers(coefficients.shape).ravel().tolist()
    for ball, weight in zip(coefficients.flat, squared_wavenumbers, strict=True):
        magnitude = abs(ball)
        if order >= 0:
            total += magnitude * magnitude * weight**order
        elif weight:
            total += magnitude * magnitude / weight**-order
    return total.nonnegative_part().sqrt() * (2 * arb.pi()) ** order


def _bound_gradient(coefficients: Balls) -> arb:
    """Return an upper bound on the length of the gradient."""
    squared_wavenumbers = _build_squared_wavenumbers(coefficients.shape).ravel().tolist()
    terms = (
        abs(ball) * arb(weight).sqrt() for ball, weight in zip(coefficients.flat, squared_wavenumbers, strict=True)
    )
    return 2 * arb.pi() * sum(terms, arb(0))


def _bound_wiener_norm(gradient_norm: arb, laplacian_norm: arb, dim: int) -> arb:
    """Bound the sum of |e_h| by Cauchy-Schwarz: against the gradient for max |h_j| <= R, and the Laplacian beyond."""
    two_pi = 2 * arb.pi()
    zeta = arb(2).zeta()
    lattice_sum = (2 * arb(4).zeta(), 4 * zeta * arb.const_catalan(), arb("16.533"))[dim - 1]
    bound = lattice_sum.sqrt() * laplacian_norm / two_pi**2
    for radius in (arb(2**exponent) for exponent in range(32)):
        inner_sum = (2 * zeta, 8 + 8 * radius.log(), 24 * radius + 2 * zeta)[dim - 1]
        outer_sum = (2 / (3 * radius**3), 4 / radius**2, 26 / radius)[dim - 1]
        bound = bound.min(inner_sum.sqrt() * gradient_norm / two_pi + outer_sum.sqrt() * laplacian_norm / two_pi**2)
    return bound
