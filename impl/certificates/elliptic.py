"""Two-sided bounds on the error of predictions for -div(a grad u) = f on the unit torus, with mean 0."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from ..arguments import check_size_limit, validate_choice, validate_tensors
from ..kernels.buffers import retain_freed_memory
from . import elliptic_refinement, extrema, polynomials
from .elliptic_refinement import Approximation, Outcome
from .elliptic_residuals import EllipticProblem, compute_fft_tolerance

NORMS = ("l2", "h1", "sup")
MAX_GRID_POINT_COUNT = 2**24

_MEAN_TOLERANCES = {torch.float32: 2.0**-18, torch.float64: 2.0**-33}
"""The largest |mean f| / max |f| that counts as rounding, by the precision that represents the values of f."""

_SUMMATION_TOLERANCE = 1e-9
"""Exceeds the relative rounding error of the sums of positive terms in the norms."""

_MIN_STORED_DEGREE = 16

_REASONS = {
    Outcome.TIGHT: None,
    Outcome.ROUNDING: "the error is too near the rounding error of float64 for a tight interval",
    Outcome.MODE_LIMIT: "a tight interval needs more Fourier modes than the limit allows, since a is rough or near 0",
    Outcome.STAGNATION: "the residual stopped decreasing before the interval was tight, since a has a high contrast",
}


@dataclass(frozen=True)
class SampleBounds:
    """The certificate of one sample. Without a bound, only `reason` is set.

    Attributes:
        lower: the lower bound on the error.
        upper: the upper bound.
        reason: why there is no bound, or why the interval is wide.
        relative_upper: an upper bound on the error over the norm of the true solution.
        solution: the centred coefficients of the validated solution v, on the CPU.
        difference: those of the prediction minus v, up to twice the grid's degree or to 16.
    """

    lower: float = 0.0
    upper: float = math.inf
    reason: str | None = None
    relative_upper: float = math.inf
    solution: Tensor | None = None
    difference: Tensor | None = None


def bound_elliptic_errors(
    a: Tensor, f: Tensor, u: Tensor, norm: str = "l2", device: str | torch.device | None = None
) -> Iterator[SampleBounds]:
    """Yield the bounds of each prediction in `u`, (samples, *grid). `a` and `f` may lack the first axis.

    Chunks of samples are converted to double precision on `device`, which defaults to that of `u`.
    """
    validate_tensors(a=a, f=f, u=u)
    validate_choice("norm", norm, NORMS)
    a, f, u = arrange_fields(a, f, u)
    retain_freed_memory()
    target_device = u.device if device is None else torch.device(device)
    chunk_size = elliptic_refinement.count_chunk_samples(u[0].numel(), target_device)
    for chunks in zip(a.split(chunk_size), f.split(chunk_size), u.split(chunk_size), strict=True):
        fields = [chunk.detach().to(target_device, torch.promote_types(chunk.dtype, torch.float64)) for chunk in chunks]
        yield from _bound_chunk(fields[0], fields[1], fields[2], norm)


def arrange_fields(a: Tensor, f: Tensor, u: Tensor) -> list[Tensor]:
    """Return the fields as (samples, *grid), without axes of size 1 in the grid. Raise ValueError for a wrong shape."""
    grid = [size for size in u.shape[1:] if size != 1] or [1]
    if u.ndim < 2 or len(grid) > 3 or not u.numel():
        raise ValueError(f"u must have shape (samples, *grid) with 1 to 3 grid axes, got {tuple(u.shape)}")
    check_size_limit("the number of grid points of u", math.prod(grid), MAX_GRID_POINT_COUNT)
    for name, field in (("a", a), ("f", f)):
        if field.shape not in (u.shape, u.shape[1:], (1, *u.shape[1:])):
            raise ValueError(
                f"{name} must have the shape of u, {tuple(u.shape)}, or of its grid, {tuple(u.shape[1:])}; "
                f"got {tuple(field.shape)}"
            )
    return [field.reshape(-1, *grid).expand(len(u), *grid) for field in (a, f, u)]


@torch.inference_mode()
def _bound_chunk(a: Tensor, f: Tensor, u: Tensor, norm: str) -> list[SampleBounds]:
    reasons: dict[int, str] = {}

    def reject_samples(is_rejected: Tensor, reason: str, values: Tensor | None = None) -> None:
        for index in is_rejected.nonzero().flatten().cpu().tolist():
            reasons.setdefault(index, reason if values is None else reason.format(float(values[index])))

    def normalize_field(name: str, field: Tensor) -> tuple[Tensor, Tensor]:
        scales = polynomials.find_binary_scales(field)
        normalized = field * scales.reciprocal()
        is_finite = normalized.flatten(1).sum(1).isfinite()
        reject_samples(~is_finite, f"{name} has values that are not finite")
        return normalized.masked_fill_(~is_finite.view_as(scales), 0), scales

    a, a_scales = normalize_field("a", a)
    f, f_scales = normalize_field("f", f)
    u, u_scales = normalize_field("u", u)

    a_coefficients = polynomials.interpolate_values(a)
    alpha, attained_minima = bound_real_parts(a, a_coefficients)
    minima = attained_minima * a_scales.flatten() + 0.0  # the sum has no negative zero
    reject_samples(attained_minima <= 0, "a is not elliptic: the interpolant of Re a reaches {:.3g}", minima)
    reject_samples(alpha <= 0, "a cannot be shown to be elliptic: Re a is as small as {:.3g}", minima)

    f_coefficients = polynomials.interpolate_values(f).contiguous()
    means = f_coefficients.view(len(f), -1)[:, f_coefficients[0].numel() // 2]
    has_mean = means.abs() > _compute_mean_tolerances(f)
    reject_samples(
        has_mean, "f has a mean of magnitude {:.3g}, so no solution exists", means.abs() * f_scales.flatten()
    )
    means.zero_()

    is_zero = polynomials.compute_l2_norms(f_coefficients) == 0
    solution_scales = torch.where(is_zero.view_as(u_scales), u_scales, f_scales / a_scales)
    is_out_of_range = (solution_scales.log2().abs() > 1001).flatten()
    reject_samples(is_out_of_range, "the scale of the solution, max |f| / max |a|, is outside the range of float64")

    results = {index: SampleBounds(reason=reason) for index, reason in reasons.items()}
    if valid_indices := [index for index in range(len(u)) if index not in reasons]:
        indices = torch.tensor(valid_indices, device=u.device)
        common_scales = torch.maximum(solution_scales, u_scales)
        is_real = a.ndim > 2 and not a.is_complex() and not f.is_complex()  # one axis has no second component to pack
        problem = EllipticProblem(a_coefficients, f_coefficients, alpha, is_real).select_samples(indices)
        predictions = polynomials.interpolate_values((u * (u_scales / common_scales))[indices])
        relative_scales = (solution_scales / common_scales)[indices]
        for state in elliptic_refinement.refine_solutions(problem, predictions, relative_scales, norm):
            group = indices[state.indices]
            group_bounds = _create_bounds(state, common_scales[group], solution_scales[group], norm)
            results.update(zip(group.cpu().tolist(), group_bounds, strict=True))
    return [results[index] for index in range(len(u))]


def bound_real_parts(values: Tensor, coefficients: Tensor) -> tuple[Tensor, Tensor]:
    """Return lower and upper bounds on the minimum of Re a. A factor in the former costs only a smaller residual."""
    lower, upper = extrema.bound_minima(coefficients, tolerance=0.25)
    wiener_tolerance = compute_fft_tolerance(coefficients) * math.sqrt(coefficients[0].numel())
    rounding = wiener_tolerance * polynomials.compute_l2_norms(coefficients)
    return lower - rounding, torch.minimum(upper, values.real.flatten(1).amin(1))


def _compute_mean_tolerances(f: Tensor) -> Tensor:
    """Return the largest mean that rounding explains. Values that float32 represents exactly have its precision."""
    parts = (torch.view_as_real(f) if f.is_complex() else f).flatten(1)
    is_single_precision = (parts.float() == parts).all(1)
    tolerances = torch.where(is_single_precision, _MEAN_TOLERANCES[torch.float32], _MEAN_TOLERANCES[torch.float64])
    return tolerances * parts.abs().amax(1)


def _create_bounds(state: Approximation, scales: Tensor, solution_scales: Tensor, norm: str) -> list[SampleBounds]:
    """Apply the triangle inequality to the distance from v, and convert from the units `scales`."""
    differences = state.compute_differences()
    if norm == "sup":
        min_distances, max_distances = extrema.bound_sup_norms(differences)
    else:
        min_distances = max_distances = elliptic_refinement.compute_distances(differences, norm)
    radii = state.radii + _SUMMATION_TOLERANCE * (state.radii + max_distances)
    min_norms = state.scales.flatten() * elliptic_refinement.compute_distances(state.v, norm) - radii
    relative_bounds = torch.where(min_norms > 0, (max_distances + radii) / min_norms, math.inf)
    columns = [min_distances - radii, max_distances + radii, relative_bounds, scales.flatten(), state.outcomes.double()]
    rows = torch.stack(columns, dim=1).cpu().tolist()
    solutions = (state.v * solution_scales).cpu()
    results = []
    grid_degrees = polynomials.get_degrees(state.predictions)
    max_degrees = [max(2 * degree, _MIN_STORED_DEGREE) for degree in grid_degrees]
    stored_degrees = list(map(min, polynomials.get_degrees(differences), max_degrees))
    stored_differences = (polynomials.resize_degrees(differences, stored_degrees) * scales).cpu()
    for row, solution, difference in zip(rows, solutions, stored_differences, strict=True):
        lower, upper, relative_upper, scale, outcome = row
        if not math.isfinite(upper * scale):
            results.append(SampleBounds(reason="the error bound is outside the range of float64"))
            continue
        lower = max(0.0, math.nextafter(lower * scale, 0))
        upper = math.nextafter(upper * scale, math.inf) if upper else 0.0
        results.append(SampleBounds(lower, upper, _REASONS[Outcome(outcome)], relative_upper, solution, difference))
    return results
