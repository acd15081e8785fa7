"""Penalised Gauss-Newton iteration for the rates and the spline of an equation."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from .shooting import Equation, Shooting

_PENALTY_ORDERS = (2, 4, 6)
"""The spline's coefficients are penalised by their differences of one of these orders, as in P-splines."""

MAX_STIFFNESS = 64
"""The limit on the largest slope of F times the duration of a window."""

_CONSTRAINT_WEIGHT = 1e7
_MAX_HALVINGS = 6


@dataclass(frozen=True)
class Constraints:
    """The constraints on a Gauss-Newton step.

    Attributes:
        ties: (d, free rates), of 0 and 1: which axes share each free rate. A row of zeros fixes that axis's rate.
        zero_at_origin: whether F(0) = 0 is imposed.
        min_log_penalty: the decimal logarithm of the smallest penalty weight that cross-validation may select.
    """

    ties: Tensor
    zero_at_origin: bool = False
    min_log_penalty: int = -6


@dataclass(frozen=True)
class Step:
    """The solution of the linearised problem. Vectors have the spline's coefficients, then the rates, then any others.

    Attributes:
        update: the change of the parameters.
        deviations: (folds, parameters); the root of the sum of squares of a linear function of the rows is the
            jackknife standard error of that function.
        penalty: the matrix whose product with the spline's coefficients has the penalty as its squared norm.
        validation_errors: the sum of squared residuals on each fold after the update without that fold.
    """

    update: Tensor
    deviations: Tensor
    penalty: Tensor
    validation_errors: Tensor


def fit_equation(
    shooting: Shooting, equation: Equation, constraints: Constraints, max_iterations: int, tolerance: float
) -> tuple[Equation, Step]:
    """Iterate until a step changes the solution by less than `tolerance` times the data's change, or the noise."""
    for _ in range(max_iterations):
        steps = shooting.count_steps(equation)
        grams = shooting.compute_grams(equation, steps)
        step = solve_step(grams, equation, constraints)
        gram = grams.sum(0)
        loss = float(gram[-1, -1] + (step.penalty @ equation.reaction.coefficients).square().sum())
        min_change = max(1e-3 * float(gram[-1, -1]), tolerance**2 * shooting.change * shooting.windows.targets.numel())
        if float(step.update @ gram[:-1, :-1] @ step.update) <= min_change:
            return _apply_update(equation, step.update, shooting), step
        candidate = _search_line(shooting, equation, step, steps, loss)
        if candidate is None:
            break
        equation = candidate
    return equation, step


def _search_line(shooting: Shooting, equation: Equation, step: Step, steps: int, loss: float) -> Equation | None:
    """Halve `step` until the penalised loss with `steps` time steps falls below `loss`. Return None if it does not."""
    for halving in range(_MAX_HALVINGS):
        candidate = _apply_update(equation, step.update / 2**halving, shooting)
        if candidate.reaction.max_slope * shooting.horizon > MAX_STIFFNESS:
            continue
        residuals = shooting.compute_residuals(candidate, steps)
        if residuals.square().sum() + (step.penalty @ candidate.reaction.coefficients).square().sum() < loss:
            return candidate
    return None


def solve_step(grams: Tensor, equation: Equation, constraints: Constraints) -> Step:
    """Solve the problem of `Shooting.compute_grams`, with the penalty that cross-validation selects.

    Columns between the rates and the residual are further parameters without a penalty. No rate falls below a tenth
    of its value.
    """
    ties = constraints.ties
    rates = equation.reaction.coefficients.new_tensor(equation.rates)
    coefficient_count = len(equation.reaction.coefficients)
    rate_slice = slice(coefficient_count, coefficient_count + len(rates))
    offset = grams.new_zeros(grams.shape[1] - 1)
    while True:
        step = _solve_unbounded(grams, equation, replace(constraints, ties=ties), offset)
        is_bounded = (step.update[rate_slice] < -0.9 * rates) & ties.any(1)
        if not is_bounded.any():
            return step
        offset[rate_slice] = torch.where(is_bounded, -0.9 * rates, offset[rate_slice])
        ties = ties[:, ~ties[is_bounded].any(0)]


def _solve_unbounded(grams: Tensor, equation: Equation, constraints: Constraints, offset: Tensor) -> Step:
    """Return the update with the fewest degrees of freedom within one standard error of the best validation error."""
    candidates = [_solve_penalised(grams, equation, constraints, offset, order) for order in _PENALTY_ORDERS]
    updates, penalties, degrees_of_freedom = (torch.cat(parts) for parts in zip(*candidates, strict=True))
    fold_updates = updates[:, :-1]
    extended = torch.cat([fold_updates, -torch.ones_like(fold_updates[..., :1])], dim=-1)
    errors = torch.einsum("cfi,fij,cfj->cf", extended, grams, extended)
    differences = errors - errors[errors.sum(1).argmin()]
    standard_errors = (differences - differences.mean(1, keepdim=True)).norm(dim=1)
    best = torch.where(differences.sum(1) <= standard_errors, degrees_of_freedom, math.inf).argmin()
    deviations = (fold_updates[best] - fold_updates[best].mean(0)) * math.sqrt(1 - 1 / len(grams))
    return Step(updates[best, -1], deviations, penalties[best], errors[best])


def _solve_penalised(
    grams: Tensor, equation: Equation, constraints: Constraints, offset: Tensor, order: int
) -> tuple[Tensor, Tensor, Tensor]:
    """For each penalty weight, return the updates, the matrix of `Step.penalty` and the degrees of freedom.

    The updates are (weights, folds + 1, parameters): one without each fold, and a last one with all folds. Each is
    `offset` plus a combination of the columns of `free`, which span the parameters that the constraints leave free.
    """
    spline = equation.reaction
    total = grams.sum(0)
    count = len(spline.coefficients)
    identity = torch.eye(len(offset), dtype=grams.dtype, device="cpu")
    scale = float(total.diagonal()[:count].mean())
    # In the penalty's singular vectors, diagonal scaling keeps the system well conditioned for every weight.
    _, singular_values, vectors = torch.linalg.svd(identity[:count, :count].diff(order, dim=0))
    other_count = len(offset) - count - len(equation.rates)
    free = torch.block_diag(vectors.T, constraints.ties, identity[:other_count, :other_count])
    free_count = free.shape[1]
    log_weights = torch.arange(constraints.min_log_penalty, 2 * order + 3, dtype=grams.dtype, device="cpu")
    roughness = grams.new_zeros(len(log_weights), 1, free_count)
    roughness[:, 0, : count - order] = scale * (10**log_weights).outer(singular_values.square())
    origin_weight = math.sqrt(scale * _CONSTRAINT_WEIGHT) * constraints.zero_at_origin
    origin = origin_weight * spline.compute_design(grams.new_zeros(()))
    free_origin = origin @ free[:count]

    training = torch.cat([total - grams, total[None]])
    information = free.T @ training[:, :-1, :-1] @ free
    matrices = information + free_origin.outer(free_origin) + roughness.diag_embed()
    right_sides = (training[:, :-1, -1] - training[:, :-1, :-1] @ offset) @ free
    right_sides = right_sides - free_origin * (origin @ spline.coefficients)
    right_sides = right_sides - roughness * (spline.coefficients @ free[:count])
    scales = matrices.diagonal(dim1=-2, dim2=-1).clamp(min=1e-300).rsqrt()[..., None]
    scaled = matrices * scales * scales.mT + 1e-14 * identity[:free_count, :free_count]
    updates = offset + (scales * torch.linalg.solve(scaled, scales * right_sides[..., None]))[..., 0] @ free.T
    smoothers = torch.linalg.solve(scaled[:, -1], information[-1] * scales[:, -1] * scales[:, -1].mT)
    penalties = torch.cat([roughness[..., :count].mT.sqrt() * vectors, origin.expand(len(roughness), 1, -1)], dim=1)
    return updates, penalties, smoothers.diagonal(dim1=-2, dim2=-1).sum(1)


def _apply_update(equation: Equation, update: Tensor, shooting: Shooting) -> Equation:
    spline = equation.reaction
    coefficient_update, rate_update = update.split([len(spline.coefficients), len(equation.rates)])
    rates = tuple(
        max(rate + change, min(rate, shooting.compute_min_rate()))
        for rate, change in zip(equation.rates, rate_update.tolist(), strict=True)
    )
    return Equation(rates, replace(spline, coefficients=spline.coefficients + coefficient_update))
