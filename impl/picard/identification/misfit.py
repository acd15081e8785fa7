"""Rejects data that the fitted equation does not explain, and names the cause."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from ..operators import Torus
from .gauss_newton import Constraints, Step, solve_step
from .shooting import Equation, Shooting
from .splines import Spline
from .windows import estimate_noise

MAX_UNEXPLAINED = 0.1
"""The largest residual beyond the noise, as a fraction of the data's change. Both are root mean squares."""

MAX_TERM_EFFECT = 0.04
"""The largest fraction of the data's change, or of F, that a term outside the model may account for."""

_MODEL = "u_t = diffusion * Laplacian(u) + F(u)"

_GLOBAL_TERM_NAMES = ("a reaction that changes with time", "a nonlocal term, such as the mean of u")

_TERM_NAMES = (
    "advection, such as u_x",
    "nonlinear advection, such as u u_x",
    "a gradient term, such as u_x^2",
    "nonlinear diffusion, such as (u u_x)_x",
    "nonlinear diffusion, such as (u^2 u_x)_x",
    "dispersion, such as u_xxx",
    "a fourth-order term, such as u_xxxx",
)


def check_fit(shooting: Shooting, equation: Equation, constraints: Constraints, step: Step) -> None:
    """Raise ValueError unless `equation`, with its last `step`, explains the windows and is determined by them."""
    steps = shooting.count_steps(equation)
    residuals = shooting.compute_residuals(equation, steps)
    mean_square = float(residuals.square().mean())
    _check_periodicity(shooting, residuals)
    if not mean_square <= 0.25 * max(shooting.change, float(shooting.windows.targets.var(correction=0))):
        raise ValueError(
            f"{_MODEL} explains almost nothing of the data: the best fit leaves a residual of "
            f"{math.sqrt(mean_square):.3g} where u changes by {math.sqrt(shooting.change):.3g}. They may be noise, or "
            "follow another equation, or have their axes in another order (--axes)"
        )

    grams = shooting.compute_grams(equation, steps, partial(_compute_sources, shooting, equation.reaction))
    excess = mean_square - 1.5 * _estimate_residual_noise(shooting, equation, residuals)
    is_misfit = excess > MAX_UNEXPLAINED**2 * shooting.change
    _check_terms(shooting, equation, constraints, grams, is_misfit)
    if is_misfit:
        raise ValueError(
            f"{_MODEL} does not represent the data: beyond their noise, the best fit leaves "
            f"{math.sqrt(excess / shooting.change):.0%} of their change unexplained. They may have a second species, a "
            "forcing that depends on x or t, another boundary condition (--operator), other axes (--axes), or a grid "
            "or times too coarse for them"
        )
    _check_reaction(shooting, equation, step)
    _check_separation(equation, constraints, grams.sum(0))


def _compute_sources(shooting: Shooting, spline: Spline, u: Tensor, times: Tensor) -> Tensor:
    """Return the B-splines, the terms of `_GLOBAL_TERM_NAMES` and those of `_TERM_NAMES`, as (count, *u.shape)."""
    mean_time = shooting.windows.start_times.mean() + shooting.horizon / 2
    origin = 0 if spline.low <= 0 <= spline.high else (spline.low + spline.high) / 2
    shape = (-1, *[1] * (u.ndim - 1))
    time_term = (times - mean_time).view(shape) * (u - origin)
    mean_term = u.flatten(1).mean(1).view(shape).expand_as(u) - origin
    return torch.cat([spline.compute_design(u), torch.stack([time_term, mean_term, *_compute_terms(shooting, u)])])


def _compute_reaction_scale(shooting: Shooting, equation: Equation) -> float:
    """Return the root mean square of F over its range, or a tenth of the data's rate of change if that is larger."""
    values = equation.reaction(equation.reaction.sample_range())
    return max(float(values.square().mean().sqrt()), 0.1 * math.sqrt(shooting.change) / shooting.horizon)


def _check_reaction(shooting: Shooting, equation: Equation, step: Step) -> None:
    """Raise ValueError if the standard error of F is large, or F(0) differs significantly from 0."""
    spline = equation.reaction
    scale = _compute_reaction_scale(shooting, equation)
    deviations = step.deviations[:, : len(spline.coefficients)]
    error = float((deviations @ spline.compute_design(spline.sample_range())).norm(dim=0).median())
    if error > 0.2 * scale and error * shooting.horizon > 0.01 * (spline.high - spline.low):
        raise ValueError(
            f"the data do not determine F: its standard error is {error:.3g}, and its size {scale:.3g}. "
            "Use more trajectories, or snapshots that are closer in time"
        )
    origin = deviations.new_zeros(())
    value = float(spline(origin))
    value_error = float((deviations @ spline.compute_design(origin)).norm())
    if spline.low <= 0 <= spline.high and abs(value) > max(MAX_TERM_EFFECT * scale, 5 * value_error):
        raise ValueError(
            f"the data have a source term: F(0) = {value:.3g}, but the model needs F(0) = 0. "
            "Subtract a root of F from u"
        )


def _check_separation(equation: Equation, constraints: Constraints, gram: Tensor) -> None:
    """Raise ValueError if F can imitate a change of a rate, as a linear F does on a single Fourier mode."""
    count = len(equation.reaction.coefficients)
    directions = gram.new_zeros(len(gram), constraints.ties.shape[1])
    directions[-1 - len(equation.rates) : -1] = constraints.ties
    projections = (gram @ directions)[:count]
    explained = (projections * (torch.linalg.pinv(gram[:count, :count], rtol=1e-10) @ projections)).sum(0)
    if bool((explained > 0.998 * (directions * (gram @ directions)).sum(0)).any()):
        raise ValueError(
            "the data do not separate diffusion from F, as happens when they consist of one Fourier mode; "
            "pass --diffusion, and --length if the file has no coordinates"
        )


def _check_periodicity(shooting: Shooting, residuals: Tensor) -> None:
    """Raise ValueError if data for a torus have a jump or a kink across the ends of an axis, or a residual peak there.

    The former can occur without the latter, because a fit with almost no diffusion preserves a jump.
    """
    windows = shooting.windows
    if not isinstance(shooting.reference, Torus):
        return
    fields = windows.targets[:, -1] if windows.x is None else windows.inputs
    for axis in (axis for axis in range(1, fields.ndim) if fields.shape[axis] > 4):
        boundary_power, interior_power = _measure_ends(_compute_second_difference(fields, axis), axis, margin=1)
        has_boundary = boundary_power > 4 * interior_power
        if windows.x is None:
            boundary_power, interior_power = _measure_ends(
                residuals.flatten(0, 1), axis, margin=max(2, fields.shape[axis] // 8)
            )
            has_boundary &= boundary_power > 1e-3 * shooting.change
            has_boundary |= boundary_power > 3 * interior_power + MAX_UNEXPLAINED**2 * shooting.change
        if has_boundary:
            raise ValueError(
                f"the data are not periodic along spatial axis {axis}: u has a jump or a kink between its two ends. "
                "For a bounded domain, pass --operator neumann or --operator dirichlet"
            )


def _measure_ends(values: Tensor, axis: int, margin: int) -> tuple[float, float]:
    """Return the mean square of `values` at the two ends of `axis`, and the largest at least `margin` from them."""
    profile = values.square().movedim(axis, 0).flatten(1).mean(1)
    return float(profile[[0, -1]].mean()), float(profile[margin:-margin].max())


def _estimate_residual_noise(shooting: Shooting, equation: Equation, residuals: Tensor) -> float:
    """Return the mean square that noise in the targets and in the initial states gives the residuals."""
    windows = shooting.windows
    fields = windows.targets.flatten(0, 1) if windows.x is None else windows.inputs
    variance = float(estimate_noise(shooting.reference, fields).mean())
    # A model error is smooth in time, so second differences also find noise that is correlated in space.
    if windows.x is None and residuals.shape[1] > 2:
        variance = max(variance, float(residuals.diff(2, dim=1).square().mean()) / 6)
    if windows.x is not None:  # a model error starts from 0, so the earliest queries bound the noise of the targets
        is_early = windows.t <= windows.t.flatten().kthvalue(1 + windows.t.numel() // 4).values
        variance = max(variance, float(residuals[is_early].square().mean()) / 2)
    shift = 1e-4 * (equation.reaction.high - equation.reaction.low)
    shifted = replace(shooting, windows=replace(windows, inputs=windows.inputs + shift))
    response = shifted.compute_residuals(equation, shooting.count_steps(equation)) - residuals
    return variance * (1 + float(response.square().mean()) / shift**2)


def _compute_terms(shooting: Shooting, u: Tensor) -> list[Tensor]:
    """Return central differences of u, (n, *grid), for each of `_TERM_NAMES`, axis by axis. Only a torus has any."""
    terms = []
    for axis in range(1, u.ndim) if isinstance(shooting.reference, Torus) else ():
        first = (u.roll(-1, axis) - u.roll(1, axis)) / 2
        second = _compute_second_difference(u, axis)
        third, fourth = (_compute_second_difference(values, axis) for values in (first, second))
        square = first.square()
        terms += [first, u * first, square, u * second + square, u * (u * second + 2 * square), third, fourth]
    return terms


def _compute_second_difference(values: Tensor, axis: int) -> Tensor:
    return values.roll(-1, axis) - 2 * values + values.roll(1, axis)


def _check_terms(
    shooting: Shooting, equation: Equation, constraints: Constraints, grams: Tensor, is_misfit: bool
) -> None:
    """Add each kind of term to the linearised fit. Raise ValueError if the best one affects the solution or F."""
    spline = equation.reaction
    dim = len(equation.rates)
    count = len(spline.coefficients)
    term_columns = range(count + len(_GLOBAL_TERM_NAMES), grams.shape[1] - dim - 1)

    def solve_columns(extra_columns: Sequence[int], ties: Tensor) -> Step:
        columns = [*range(count), *range(-dim - 1, -1), *extra_columns, -1]
        return solve_step(grams[:, columns][:, :, columns], equation, replace(constraints, ties=ties))

    base = solve_columns((), constraints.ties)
    free = solve_columns((), torch.eye(dim, dtype=grams.dtype, device="cpu"))
    rates = ", ".join(f"{rate:.3g}" for rate in (free.update[count:] + grams.new_tensor(equation.rates)).tolist())
    alternatives = {f"they suggest another diffusion, {rates} by axis; check --diffusion, --length and --axes": free}
    for index, name in enumerate(_GLOBAL_TERM_NAMES, count):
        alternatives[f"they suggest {name}, or a second species"] = solve_columns([index], constraints.ties)
    for index, name in enumerate(_TERM_NAMES if term_columns else ()):
        alternatives[f"they contain {name}"] = solve_columns(term_columns[index :: len(_TERM_NAMES)], constraints.ties)
    cause, step = min(alternatives.items(), key=lambda item: float(item[1].validation_errors.sum()))
    reduction = float((base.validation_errors - step.validation_errors).sum())
    if reduction <= 0.2 * float(base.validation_errors.sum()):
        return
    effect = math.sqrt(reduction / (shooting.change * shooting.windows.targets.numel()))
    bias = (step.update[:count] - base.update[:count]) @ spline.compute_design(spline.sample_range())
    is_biased = bias.square().mean().sqrt() > MAX_TERM_EFFECT * _compute_reaction_scale(shooting, equation)
    # The truncation error of a solver on another grid is a fourth-order term, so it counts only if it biases F.
    if is_misfit or is_biased or (effect > MAX_TERM_EFFECT and not cause.endswith(_TERM_NAMES[-1])):
        raise ValueError(f"{_MODEL} does not represent the data: {cause}")
