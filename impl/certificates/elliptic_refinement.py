"""Refines an approximate solution v until its error bound is small against its distance from the prediction."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Self

import torch
from torch import Tensor

from . import polynomials
from .elliptic_residuals import EllipticProblem, Residual, bound_solution_error, compute_fft_tolerance, compute_residual
from .elliptic_solver import build_gradient_symbols, solve_galerkin

RELATIVE_RADIUS = 0.02
"""The target for the error bound of v over its distance from the prediction. It gives upper / lower <= 1.041."""

MAX_MODE_COUNT = 2**22
"""The limit on the number of modes of one v."""

MAX_ROUND_COUNT = 40
FIRST_REDUCTION = 4e-4
"""The reduction of the residual in the first round, which usually suffices for an error of a few percent."""

MAX_REDUCTION = 1e-4
"""The smallest factor by which one round is asked to reduce the residual."""

_CHUNK_MODE_COUNTS = {"cpu": 2**17, "cuda": 2**24}


class Outcome(IntEnum):
    """Why the refinement of a sample ended."""

    ACTIVE = 0
    TIGHT = 1
    ROUNDING = 2
    MODE_LIMIT = 3
    STAGNATION = 4


@dataclass(frozen=True)
class Approximation:
    """The state of the refinement for some samples of a batch.

    Attributes:
        indices: those of the samples in the batch.
        problem: their problems, in units in which a and f are of order 1.
        predictions: their centred coefficients, in units in which neither they nor the solution overflow.
        scales: the factors that convert v to the units of `predictions`, (samples, 1, ..., 1).
        v: the centred coefficients of the approximate solutions.
        radii: bounds on the error of v, in the units of `predictions`.
        outcomes: an `Outcome` for each sample.
    """

    indices: Tensor
    problem: EllipticProblem
    predictions: Tensor
    scales: Tensor
    v: Tensor
    radii: Tensor
    outcomes: Tensor

    def select_samples(self, indices: Tensor) -> Self:
        tensors = {name: value[indices] for name, value in vars(self).items() if isinstance(value, Tensor)}
        return replace(self, problem=self.problem.select_samples(indices), **tensors)

    def compute_differences(self) -> Tensor:
        """Return the centred coefficients of the predictions minus v."""
        return polynomials.subtract_polynomials(self.predictions, self.scales * self.v)


def count_chunk_samples(mode_count: int, device: torch.device) -> int:
    """Return how many samples with `mode_count` modes each are processed together."""
    return max(1, _CHUNK_MODE_COUNTS.get(device.type, _CHUNK_MODE_COUNTS["cpu"]) // mode_count)


def refine_solutions(
    problem: EllipticProblem, predictions: Tensor, scales: Tensor, norm: str
) -> Iterator[Approximation]:
    """Yield the final approximations, in groups of samples that finished together."""
    alpha = problem.alpha
    indices = torch.arange(len(alpha), device=alpha.device)
    v = problem.f.new_zeros(len(alpha), *[1] * (problem.f.ndim - 1))
    state = Approximation(indices, problem, predictions, scales, v, alpha * math.inf, torch.zeros_like(indices))
    weights = build_gradient_symbols(polynomials.get_degrees(problem.f), alpha.device)[1]
    targets = FIRST_REDUCTION * polynomials.compute_l2_norms(weights * problem.f)
    yield from _run_rounds(state, problem.f, targets, norm, MAX_ROUND_COUNT)


def compute_distances(differences: Tensor, norm: str) -> Tensor:
    """Return the norms of `differences`, (batch,). For the sup norm, return a lower bound from a coarse grid."""
    if norm == "sup":
        values = polynomials.evaluate_grid(differences, polynomials.choose_grid(differences.shape[1:]))
        return polynomials.compute_magnitudes(values).flatten(1).amax(1)
    if norm == "h1":
        weights = build_gradient_symbols(polynomials.get_degrees(differences), differences.device)[1]
        differences = differences * torch.where(weights > 0, 1 / weights, 0)
    return polynomials.compute_l2_norms(differences)


def compute_prediction_rounding(predictions: Tensor, norm: str) -> Tensor:
    """Return a bound on the rounding error of the interpolants of the predictions, (batch,)."""
    factors = {
        "l2": 1,
        "h1": 2 * math.pi * math.hypot(*polynomials.get_degrees(predictions)),
        "sup": math.sqrt(predictions[0].numel()),
    }
    return factors[norm] * compute_fft_tolerance(predictions) * polynomials.compute_l2_norms(predictions)


def _run_rounds(
    state: Approximation, load: Tensor, targets: Tensor, norm: str, round_count: int
) -> Iterator[Approximation]:
    """Correct v for its residual `load`, aiming at the H^-1 norms `targets`, and recurse on the unfinished samples."""
    a_powers = polynomials.compute_magnitudes(state.problem.a).square()
    a_tolerances = MAX_REDUCTION * state.problem.alpha
    a_degrees = polynomials.find_degrees(a_powers, a_tolerances.square())
    growths = polynomials.find_degrees(a_powers, (100 * a_tolerances).square())
    load_powers = _compute_dual_powers(load)
    degrees, is_limited = _choose_degrees(
        state.v, polynomials.find_degrees(load_powers, (targets / 2).square()), growths
    )

    point_count = math.prod(2 * degree + a_degree + 1 for degree, a_degree in zip(degrees, a_degrees, strict=True))
    chunk_size = count_chunk_samples(point_count, load.device)
    if len(load) > chunk_size:
        for chunk in torch.arange(len(load), device=load.device).split(chunk_size):
            yield from _run_rounds(state.select_samples(chunk), load[chunk], targets[chunk], norm, round_count)
        return

    a = polynomials.resize_degrees(state.problem.a, a_degrees)
    tolerances = torch.maximum(targets, polynomials.sum_tails(load_powers, degrees).sqrt()) / 2
    correction = solve_galerkin(
        a,
        state.problem.alpha,
        polynomials.resize_degrees(load, degrees),
        tolerances,
        is_real=state.problem.is_real,
        allow_aliasing=round_count == MAX_ROUND_COUNT,  # a later load is concentrated on the modes that would alias
    )
    previous_radii = state.radii
    state = replace(state, v=polynomials.resize_degrees(state.v, degrees) + correction)
    residual = compute_residual(state.problem, state.v, targets / 8)
    state, next_targets = _assess_residual(state, residual, norm)

    has_grown = correction.shape != load.shape and not is_limited
    is_stagnant = ~(state.radii < (0.95 if has_grown else 0.7) * previous_radii) | (round_count == 1)
    failure = Outcome.MODE_LIMIT if is_limited else Outcome.STAGNATION
    state.outcomes.masked_fill_(is_stagnant & (state.outcomes == Outcome.ACTIVE), failure)
    is_active = state.outcomes == Outcome.ACTIVE
    if not bool(is_active.any()):
        yield state
        return
    if not bool(is_active.all()):
        yield state.select_samples(~is_active)
    state = state.select_samples(is_active)
    targets = next_targets[is_active]
    if bool((residual.trimming_errors[is_active] <= targets / 8).all()):
        load = residual.coefficients[is_active]
    else:
        load = compute_residual(state.problem, state.v, targets / 8).coefficients
    del residual, correction, load_powers
    yield from _run_rounds(state, load, targets, norm, round_count - 1)


def _assess_residual(state: Approximation, residual: Residual, norm: str) -> tuple[Approximation, Tensor]:
    """Return `state` with new radii and outcomes, and the H^-1 norms of the residual that would suffice."""
    errors, rounding_errors = bound_solution_error(state.problem, state.v, residual, norm)
    prediction_rounding = compute_prediction_rounding(state.predictions, norm)
    radii = state.scales.flatten() * errors + prediction_rounding
    min_radii = state.scales.flatten() * rounding_errors + prediction_rounding
    allowed_radii = RELATIVE_RADIUS * compute_distances(state.compute_differences(), norm)
    outcomes = torch.zeros_like(state.outcomes)
    outcomes.masked_fill_(radii <= 1.25 * min_radii, Outcome.ROUNDING)
    outcomes.masked_fill_(radii <= allowed_radii, Outcome.TIGHT)
    reductions = torch.maximum(allowed_radii - min_radii, min_radii / 4) / (2 * radii)
    dual_norms = _compute_dual_powers(residual.coefficients).flatten(1).sum(1).sqrt() + residual.trimming_errors
    return replace(state, radii=radii, outcomes=outcomes), reductions.clamp(MAX_REDUCTION, 0.25) * dual_norms


def _compute_dual_powers(coefficients: Tensor) -> Tensor:
    """Return each mode's contribution to the squared H^-1 norm."""
    weights = build_gradient_symbols(polynomials.get_degrees(coefficients), coefficients.device)[1]
    return (polynomials.compute_magnitudes(coefficients) * weights).square_()


def _choose_degrees(v: Tensor, load_degrees: tuple[int, ...], growths: tuple[int, ...]) -> tuple[list[int], bool]:
    """Return the next degrees of v, and whether `MAX_MODE_COUNT` limits them."""
    old_degrees = polynomials.get_degrees(v)
    degrees = [
        max(load_degree + growth, math.ceil(1.5 * degree)) if load_degree > degree or degree == 0 else degree
        for degree, load_degree, growth in zip(old_degrees, load_degrees, growths, strict=True)
    ]
    is_limited = False
    while math.prod(2 * degree + 1 for degree in degrees) > MAX_MODE_COUNT:
        is_limited = True
        degrees = [max(old_degree, degree * 31 // 32) for old_degree, degree in zip(old_degrees, degrees, strict=True)]
    return degrees, is_limited
