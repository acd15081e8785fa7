"""An approximate Galerkin solver for -div(a grad v) = r. It affects the width of a certificate, not its validity."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from ..caching import cache_tensors
from . import polynomials

MAX_ITERATION_COUNT = 400
MAX_ITERATED_POINT_COUNT = 2**26
"""The limit on iterations x grid points in one call."""

MAX_SINGLE_PRECISION_CONTRAST = 256
"""Up to this max |a| / min Re a, complex64 reaches the reduction of one round. The residual is always complex128."""


@cache_tensors(4)
def build_gradient_symbols(degrees: tuple[int, ...], device: torch.device) -> tuple[list[Tensor], Tensor]:
    """Return 2 pi h_j for each axis j, and the weights 1 / (2 pi |h|) of the H^-1 norm, which are 0 at h = 0."""
    symbols = [2 * math.pi * wavenumbers for wavenumbers in polynomials.build_wavenumbers(degrees, device)]
    weights = sum((symbol.square() for symbol in symbols[1:]), symbols[0].square()).rsqrt_()
    weights[degrees] = 0
    return symbols, weights


def pack_symbols(symbols: Sequence[Tensor], is_real: bool) -> list[Tensor]:
    """Return a symbol for each complex field of a gradient. One such field holds two components of a real gradient."""
    return [symbols[0] + 1j * symbols[1], *symbols[2:]] if is_real and len(symbols) > 1 else list(symbols)


def compute_divergence(
    a_values: Tensor, v: Tensor, symbols: Sequence[Tensor], output_symbols: Sequence[Tensor], is_real: bool
) -> Tensor:
    """Return the leading coefficients of -div(a grad v), on the modes of `output_symbols`.

    `a_values` is (batch, *grid), and both lists of symbols come from `pack_symbols`. Centred coefficients are those of
    the polynomial times exp(2 pi i K . x). That factor commutes with the product, so no modes are reordered.
    """
    shape = np.broadcast_shapes(*(symbol.shape for symbol in output_symbols))
    axes = tuple(range(1, v.ndim))
    divergence = v.new_zeros(len(v), *shape)
    for symbol, output_symbol in zip(symbols, output_symbols, strict=True):
        flux = torch.fft.ifftn(symbol * v, s=a_values.shape[1:], dim=axes, norm="forward").mul_(a_values)
        flux = torch.fft.fftn(flux, dim=axes, norm="forward")
        divergence.addcmul_(output_symbol.conj(), flux[(slice(None), *map(slice, shape))])
    # The imaginary part of a packed result is the curl of the flux.
    return polynomials.take_real_part(divergence) if is_real else divergence


def solve_galerkin(
    a: Tensor, min_real_parts: Tensor, load: Tensor, tolerances: Tensor, *, is_real: bool, allow_aliasing: bool
) -> Tensor:
    """Return v on the modes of `load`, such that the H^-1 norm of the residual there is about `tolerances`, (batch,).

    `a` and `load` are centred coefficients, of real functions if `is_real`. With `allow_aliasing`, products use the
    smallest grid, which adds an error of the order of the truncation. The preconditioner is the same operator with
    1 / a in place of a, between two inverse Laplacians.
    """
    degrees = polynomials.get_degrees(load)
    sizes = [
        2 * max(degree, a_degree) + 1 if allow_aliasing else max(2 * degree, a_degree) + a_degree + 1
        for degree, a_degree in zip(degrees, polynomials.get_degrees(a), strict=True)
    ]
    values = polynomials.evaluate_grid(a, polynomials.choose_grid(sizes))
    values.real.clamp_(min=min_real_parts.view(-1, *[1] * len(degrees)))
    magnitudes = polynomials.compute_magnitudes(values)
    contrast = float((magnitudes.flatten(1).amax(1) / min_real_parts).max())
    dtype = torch.complex64 if contrast <= MAX_SINGLE_PRECISION_CONTRAST else torch.complex128
    values = values.to(dtype, memory_format=torch.contiguous_format)
    reciprocals = values.conj() * magnitudes.square_().reciprocal_().to(dtype.to_real())
    symbols, weights = build_gradient_symbols(degrees, load.device)
    directions = [(symbol * weights).to(dtype) for symbol in pack_symbols(symbols, is_real)]

    def apply_operator(field: Tensor, vectors: Tensor) -> Tensor:
        return compute_divergence(field, vectors, directions, directions, is_real)

    iteration_count = min(MAX_ITERATION_COUNT, max(8, MAX_ITERATED_POINT_COUNT // values[0].numel()))
    load = weights * (polynomials.take_real_part(load) if is_real else load)
    scales = polynomials.compute_l2_norms(load).clamp(min=1e-300).view(-1, *[1] * len(degrees))
    load = (load * scales.reciprocal()).to(dtype)
    tolerances = tolerances / scales.flatten()
    solution, norms = _run_bicgstab(apply_operator, values, reciprocals, load, tolerances, iteration_count)
    is_unconverged = norms > tolerances
    if bool(is_unconverged.any()):
        field = values[is_unconverged]
        residual = load[is_unconverged] - apply_operator(field, solution[is_unconverged])
        solution[is_unconverged] += _run_normal_equations(
            apply_operator, field, residual, tolerances[is_unconverged], 2 * iteration_count
        )
    return weights * scales * (polynomials.take_real_part(solution) if is_real else solution)


def _run_bicgstab(
    apply_operator: Callable[[Tensor, Tensor], Tensor],
    field: Tensor,
    reciprocals: Tensor,
    residual: Tensor,
    tolerances: Tensor,
    iteration_count: int,
) -> tuple[Tensor, Tensor]:
    """Return the iterate with the smallest residual, so a breakdown loses nothing, and the norm of that residual."""
    best_solution = torch.zeros_like(residual)
    best_norms = polynomials.compute_l2_norms(residual)
    solution = torch.zeros_like(residual)
    shadow = residual.conj().resolve_conj()
    direction = residual
    rho = _sum_products(shadow, residual)

    def take_step(step: Tensor, vectors: Tensor, image: Tensor) -> bool:
        """Advance along `vectors`, and return whether every sample has converged."""
        nonlocal residual, best_solution, best_norms
        solution.addcmul_(step, vectors)
        residual = residual.addcmul(step, image, value=-1)
        norms = polynomials.compute_l2_norms(residual)
        is_better = norms < best_norms
        best_solution = torch.where(is_better.view_as(step), solution, best_solution)
        best_norms = torch.where(is_better, norms, best_norms)
        return bool(((best_norms <= tolerances) | ~norms.isfinite()).all())

    for _ in range(iteration_count):
        preconditioned = apply_operator(reciprocals, direction)
        direction_image = apply_operator(field, preconditioned)
        alpha = rho / _sum_products(shadow, direction_image)
        if take_step(alpha, preconditioned, direction_image):
            break
        preconditioned = apply_operator(reciprocals, residual)
        image = apply_operator(field, preconditioned)
        omega = _sum_products(image.conj(), residual) / _sum_squares(image)
        if take_step(omega, preconditioned, image):
            break
        previous_rho = rho
        rho = _sum_products(shadow, residual)
        beta = rho / previous_rho * alpha / omega
        direction = residual.addcmul(beta, direction.addcmul(omega, direction_image, value=-1))
    return best_solution, best_norms


def _run_normal_equations(
    apply_operator: Callable[[Tensor, Tensor], Tensor],
    field: Tensor,
    residual: Tensor,
    tolerances: Tensor,
    iteration_count: int,
) -> Tensor:
    """Run conjugate gradients on the normal equations. They are slow, but also converge if Im a dominates Re a."""
    conjugate_field = field.conj().resolve_conj()
    solution = torch.zeros_like(residual)
    direction = torch.zeros_like(residual)
    squared_norm = torch.ones_like(_sum_squares(residual))
    for _ in range(iteration_count):
        gradient = apply_operator(conjugate_field, residual)
        previous_squared_norm = squared_norm
        squared_norm = _sum_squares(gradient)
        direction = gradient + (squared_norm / previous_squared_norm).nan_to_num() * direction
        image = apply_operator(field, direction)
        step = (squared_norm / _sum_squares(image)).nan_to_num()
        solution += step * direction
        residual = residual - step * image
        if bool((polynomials.compute_l2_norms(residual) <= tolerances).all()):
            break
    return solution


def _sum_squares(vectors: Tensor) -> Tensor:
    return polynomials.compute_l2_norms(vectors).square().view(-1, *[1] * (vectors.ndim - 1))


def _sum_products(left: Tensor, right: Tensor) -> Tensor:
    return (left * right).sum(tuple(range(1, left.ndim)), keepdim=True)
