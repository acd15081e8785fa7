"""Bounds on u - v from the residual r = f + div(a grad v), where -div(a grad u) = f and both have mean 0."""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from . import polynomials
from .elliptic_solver import build_gradient_symbols, compute_divergence, pack_symbols

_LATTICE_SUMS = {1: 2.165, 2: 6.027, 3: 16.533}
"""Upper bounds on the sum of |h|^-4 over the nonzero integer vectors, by dimension."""


@dataclass(frozen=True)
class EllipticProblem:
    """A batch of problems: the centred coefficients of a and f, and lower bounds alpha > 0 on Re a, (batch,).

    `is_real` declares that a, f and every v are real functions.
    """

    a: Tensor
    f: Tensor
    alpha: Tensor
    is_real: bool = False

    def select_samples(self, indices: Tensor) -> Self:
        return type(self)(self.a[indices], self.f[indices], self.alpha[indices], self.is_real)


@dataclass(frozen=True)
class Residual:
    """The residual of v.

    Attributes:
        coefficients: those of r for a without its negligible modes.
        trimming_errors: a bound on the L2 norm of the flux a grad v that those modes contribute, (batch,).
        flux_rounding: the rounding error of the flux, in L2, (batch,).
        load_rounding: that of f.
    """

    coefficients: Tensor
    trimming_errors: Tensor
    flux_rounding: Tensor
    load_rounding: Tensor


def compute_fft_tolerance(coefficients: Tensor) -> float:
    """Return a bound on the relative L2 error of an FFT of this size: Higham's 6.7 u for each stage, rounded up."""
    return 8 * polynomials.UNIT_ROUNDOFF * math.log2(2 * coefficients[0].numel())


def compute_residual(problem: EllipticProblem, v: Tensor, tolerances: Tensor) -> Residual:
    """Return the residual on all of its modes. Modes of a that change it by less than `tolerances` are bounded."""
    v_degrees = polynomials.get_degrees(v)
    symbols, weights = build_gradient_symbols(v_degrees, v.device)
    gradient_magnitudes = (polynomials.compute_magnitudes(v) * torch.where(weights > 0, 1 / weights, 0)).flatten(1)
    max_gradients = gradient_magnitudes.sum(1)
    a_magnitudes = polynomials.compute_magnitudes(problem.a)
    a_powers = a_magnitudes.square()
    a_degrees = polynomials.find_degrees(a_powers, (tolerances / max_gradients).nan_to_num().square())
    trimming_errors = polynomials.sum_tails(a_powers, a_degrees).sqrt() * max_gradients

    degrees = tuple(v_degree + a_degree for v_degree, a_degree in zip(v_degrees, a_degrees, strict=True))
    shape = [2 * degree + 1 for degree in degrees]
    a = polynomials.resize_degrees(problem.a, a_degrees)
    a_values = torch.fft.ifftn(a, s=polynomials.choose_grid(shape), dim=tuple(range(1, a.ndim)), norm="forward")
    output_symbols = pack_symbols(build_gradient_symbols(degrees, v.device)[0], problem.is_real)
    divergence = compute_divergence(
        a_values, v, pack_symbols(symbols, problem.is_real), output_symbols, problem.is_real
    )
    coefficients = polynomials.subtract_polynomials(problem.f, divergence)

    # The two transforms of a err in L2, against sup |grad v|. Those of grad v and of the flux do so against sup |a|.
    flux_scales = a_powers.flatten(1).sum(1).sqrt() * max_gradients
    flux_scales += a_magnitudes.flatten(1).sum(1) * gradient_magnitudes.norm(dim=1)
    flux_rounding = 2 * max(compute_fft_tolerance(divergence), compute_fft_tolerance(problem.a)) * flux_scales
    load_rounding = compute_fft_tolerance(problem.f) * polynomials.compute_l2_norms(problem.f)
    return Residual(coefficients, trimming_errors, flux_rounding, load_rounding)


def bound_solution_error(problem: EllipticProblem, v: Tensor, residual: Residual, norm: str) -> tuple[Tensor, Tensor]:
    """Return a bound on the norm of u - v, and the part of it that rounding alone contributes, each (batch,)."""
    weights = build_gradient_symbols(polynomials.get_degrees(residual.coefficients), v.device)[1]
    dual_rounding = residual.flux_rounding + residual.load_rounding / (2 * math.pi)
    dual_norms = polynomials.compute_l2_norms(weights * residual.coefficients) + residual.trimming_errors
    gradient_errors = torch.stack([dual_norms + dual_rounding, dual_rounding]) / problem.alpha
    if norm == "h1":
        errors = gradient_errors
    elif norm == "l2":
        errors = gradient_errors / (2 * math.pi)
    else:
        errors = _bound_sup_errors(problem, v, residual, gradient_errors)
    return errors[0], errors[1]


def _bound_sup_errors(problem: EllipticProblem, v: Tensor, residual: Residual, gradient_errors: Tensor) -> Tensor:
    """Bound the sum of |e_h| by Cauchy-Schwarz: against grad e up to a wavenumber R, and against Laplace e above it.

    The equation -a Laplace e = r + grad a . grad e bounds the latter.
    """
    a_degrees = polynomials.get_degrees(problem.a)
    a_weights = build_gradient_symbols(a_degrees, v.device)[1]
    a_magnitudes = polynomials.compute_magnitudes(problem.a)
    a_rounding = compute_fft_tolerance(problem.a) * polynomials.compute_l2_norms(problem.a)
    a_symbols = torch.where(a_weights > 0, 1 / a_weights, 0)
    gamma = (a_magnitudes * a_symbols).flatten(1).sum(1) + a_rounding * a_symbols.norm()

    max_symbol = 2 * math.pi * (math.hypot(*a_degrees) + math.hypot(*polynomials.get_degrees(v)))
    rounding = max_symbol * residual.flux_rounding + residual.load_rounding
    residual_norms = polynomials.compute_l2_norms(residual.coefficients) + max_symbol * residual.trimming_errors
    laplacian_errors = (torch.stack([residual_norms + rounding, rounding]) + gamma * gradient_errors) / problem.alpha

    dim = len(a_degrees)
    errors: Tensor = math.sqrt(_LATTICE_SUMS[dim]) * laplacian_errors / (4 * math.pi**2)
    for radius in (4**exponent for exponent in range(16)):
        # The shell max |h_j| = n has 2, 8 n or 24 n^2 + 2 vectors, each of length at least n.
        inner_sum = (math.pi**2 / 3, 8 + 8 * math.log(radius), 24 * radius + math.pi**2 / 3)[dim - 1]
        outer_sum = (2 / (3 * radius**3), 4 / radius**2, 26 / radius)[dim - 1]
        inner_errors = math.sqrt(inner_sum) * gradient_errors / (2 * math.pi)
        errors = torch.minimum(errors, inner_errors + math.sqrt(outer_sum) * laplacian_errors / (4 * math.pi**2))
    return errors
