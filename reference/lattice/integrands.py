"""Integrands for the rates of Theorems 2, 4 and 5, whose integrals reduce to one dimension. Each is 1/a^2."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import sympy
from numpy.typing import NDArray

from ..balls import Real, get_context

Array = NDArray[np.float64]


def evaluate_parametric(y: Array, beta: Sequence[float], chebyshev: bool) -> Array:
    """Return 1/a^2 at `y`, of shape (..., s), for the real field (22) or (23) with constant basis functions `beta`."""
    return np.asarray((1 + (np.sin(2 * np.pi * y) if chebyshev else y - 0.5) @ np.array(beta)) ** -2)


@lru_cache
def integrate_parametric(beta: tuple[float, ...], chebyshev: bool) -> float:
    """Return the integral of `evaluate_parametric` over the unit cube.

    1/a^2 is the integral of t exp(-t a) over t > 0, and the mean of exp(-t a) is a product over the parameters.
    """
    mp = get_context(60)

    def compute_moment(z: Real) -> Real:
        return mp.hyp0f1(1, z**2 / 4) if chebyshev else mp.hyp0f1(1.5, z**2 / 16)

    def evaluate_integrand(t: Real) -> Real:
        return t * mp.exp(-t) * mp.fprod(compute_moment(t * b) for b in beta)

    return float(mp.quad(evaluate_integrand, [0, 8, 40, 160], method="gauss-legendre"))


@lru_cache
def _compute_profile_coefficients(omega: int) -> list[sympy.Rational]:
    """Return the coefficients of 1 + 0.3 B_(2 omega)(x) / B_(2 omega)(0), from the highest degree down."""
    polynomial = sympy.bernoulli(2 * omega, sympy.Symbol("x"))
    return list(sympy.Poly(1 + 3 * polynomial / (10 * sympy.bernoulli(2 * omega))).all_coeffs())


def evaluate_spatial(x: Array, omega: int) -> Array:
    """Return 1/a^2 at `x`, of shape (..., d), for a field of finite smoothness `omega`.

    a is the product of 1 + 0.3 B_(2 omega)(x_j) / B_(2 omega)(0) over the axes, where B is a Bernoulli polynomial.
    """
    return np.asarray(np.polyval(np.array(_compute_profile_coefficients(omega), float), x).prod(axis=-1) ** -2)


@lru_cache
def integrate_spatial(omega: int, dim: int) -> float:
    """Return the integral of `evaluate_spatial` over the unit cube of dimension `dim`."""
    mp = get_context(80)
    terms = [mp.mpf(term.p) / term.q for term in _compute_profile_coefficients(omega)]
    return float(mp.quad(lambda x: mp.polyval(terms, x) ** -2, [0, 0.5, 1]) ** dim)


def compute_aliased_error(vector: Sequence[int], size: int) -> float:
    """Return the largest L2 norm of a multiple of e_h - e_h' that vanishes on the lattice and has norm 1 in (29).

    The lattice has the generating vector `vector` and `size` points, with d = 2 and omega = 1.
    """
    first_indices = np.arange(-size, size + 1)
    max_second_indices = size // np.abs(first_indices).clip(min=1)
    second_indices = np.concatenate([np.arange(-limit, limit + 1) for limit in max_second_indices])
    modes = np.column_stack([np.repeat(first_indices, 2 * max_second_indices + 1), second_indices])
    radii = np.abs(modes).clip(min=1).prod(axis=1) ** 2
    residues = modes @ np.array(vector) % size
    order = np.lexsort([radii, residues])
    pair_radii = radii[order][1:] + radii[order][:-1]
    is_collision = np.diff(residues[order]) == 0
    return float((2 / pair_radii[is_collision].min()) ** 0.5)
