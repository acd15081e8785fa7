"""Adapts exponax's polynomial stepper and its spectral utilities to the subject interface."""

from collections.abc import Callable
from typing import Any, cast

import exponax
import jax
import numpy as np
import sympy

from ..core.arrays import Array, Shape

_OVERFILTERED_SIDES = (3, 5, 9)
"""The sides N on which exponax's cutoff, 2/3 (N // 2) - 1, removes a mode below N/4. The claims assume that none is."""


def _in_float64[**Arguments](method: Callable[Arguments, Array]) -> Callable[Arguments, Array]:
    """Enable float64 during each call, without changing JAX's setting for the process."""
    return cast(Callable[Arguments, Array], jax.enable_x64(True)(method))


class Exponax:
    """ETDRK4 with the default dealiasing, in float64. The linear part of F is included in the linear operator."""

    dtype = "float64"
    time_order = 4
    alias_free = True
    packages = ("exponax",)

    @_in_float64
    def heat_solver(self, u0: Array, F: Any, T: float, steps: int) -> Array:
        side = _get_common_value(u0.shape)
        if not F.expr.is_polynomial() or sympy.degree(F.expr, sympy.Symbol("u")) > 3:
            raise NotImplementedError("the adapter needs a polynomial F of degree at most 3")
        if side in _OVERFILTERED_SIDES and F.expr.diff("u", 2) != 0:
            raise NotImplementedError(f"on {side} points, exponax's dealiasing removes modes below a quarter of them")
        coefficients = sympy.Poly(F.expr, sympy.Symbol("u")).all_coeffs()[::-1]
        return np.asarray(_solve_equation(u0, tuple(map(float, [*coefficients, 0, 0, 0][:4])), T, steps))

    @_in_float64
    def spectral_resample(self, x: Array, out_shape: Shape) -> Array:
        _get_common_value(x.shape)
        return np.asarray(_resample_field(x[None], _get_common_value(out_shape))[0])

    @_in_float64
    def spectral_derivative(self, x: Array, axis: int, order: int, lengths: tuple[float, ...]) -> Array:
        _get_common_value(x.shape)
        return np.asarray(exponax.derivative(x[None], _get_common_value(lengths), order=order)[axis])

    @_in_float64
    def power_spectrum(self, x: Array) -> Array:
        _get_common_value(x.shape)
        return np.asarray(_compute_spectrum(x[None])[0])


# Without jit, JAX compiles each operation for each shape, and each loop on every call.
_compute_spectrum = jax.jit(exponax.get_spectrum)
_resample_field = jax.jit(exponax.map_between_resolutions, static_argnums=1)


@jax.jit
def _solve_equation(u0: Any, coefficients: tuple[float, ...], horizon: float, step_count: int) -> Any:
    """Return u at `horizon`, (*grid), for the F with these coefficients of 1, u, u^2 and u^3."""
    constant, slope, quadratic, cubic = coefficients
    stepper = exponax.stepper.generic.GeneralPolynomialStepper(
        u0.ndim,
        2 * np.pi,
        len(u0),
        horizon / step_count,
        linear_coefficients=(slope / u0.ndim, 0, 1),  # each coefficient is summed over the axes
        polynomial_coefficients=(constant, 0, quadratic, cubic),
        order=Exponax.time_order,
    )
    state = jax.lax.fori_loop(0, step_count, lambda _, state: stepper.step_fourier(state), exponax.fft(u0[None]))
    return exponax.ifft(state, num_points=len(u0))[0]


def _get_common_value[T](values: tuple[T, ...]) -> T:
    """Return the value that all axes share. Raise NotImplementedError if they differ."""
    if len(set(values)) > 1:
        raise NotImplementedError("exponax needs the same size and length on all axes")
    return values[0]
