"""Recognizes a solution that approaches a singularity or a bound that diverges, and describes a failed solve.

These are heuristics. They decide when to give up and what to report, and no bound depends on them.
"""

import math

import torch
from torch import Tensor

from .heat_solver import SlabSolver

BLOW_UP_MESSAGE = "the solution may blow up"
DOMAIN_MESSAGE = "the solution may leave the domain of F"

MIN_SLOPE_GROWTH = 10
"""The factor by which max |F'| must have grown, unless v is already next to a singularity of F."""

MAX_RELATIVE_BOUND = 16
"""The factor by which the bound on sup |u - v| may exceed v, its initial datum and the tolerance."""


def detect_divergence(solver: SlabSolver, error_bounds: Tensor) -> Tensor:
    """Return whether each of `error_bounds`, (batch,), is too large to be continued.

    Such a bound widens the interval on which F is approximated, until the rounding errors of P reject every step.
    """
    scales = torch.maximum(solver.magnitudes, solver.initial_scales[:, 0]) + solver.tolerances
    return error_bounds > MAX_RELATIVE_BOUND * scales


def detect_singularities(solver: SlabSolver) -> dict[int, str]:
    """Return a cause for each sample that appears to become singular before the solver's next time.

    In such a sample F' has grown, an extreme of v follows u' = F(u) despite the diffusion, and that equation reaches
    infinity or a singularity of F in time. Following it further would only exhaust the limits.
    """
    slope_growths = (solver.lipschitz / solver.initial_scales[:, 1])[:, None]
    if not (slope_growths > 1.5).any():
        return {}
    exponents = torch.arange(-16, 48, 1 / 8, dtype=torch.float64, device=slope_growths.device)
    distances = solver.magnitudes[:, None, None] * exponents.exp2()
    directions = solver.speeds.sign()[..., None]
    speeds = directions * solver.equation.reaction(solver.ranges[..., None] + directions * distances)
    is_passed = (speeds > 0).cumprod(-1).bool()
    travel_times = torch.where(is_passed, math.log(2) / 8 * distances / speeds, 0).sum(-1)
    stop_indices = is_passed.sum(-1, keepdim=True)

    def get_at_stop(values: Tensor, offset: int) -> Tensor:
        return values.expand_as(speeds).gather(-1, (stop_indices + offset).clamp(0, len(exponents) - 1))[..., 0]

    is_unbounded = is_passed[..., -1]
    is_singular = get_at_stop(speeds, 0).isnan() | (get_at_stop(speeds, -1) > 4 * speeds[..., 0].abs())
    speed_ratios = solver.speeds.abs() / speeds[..., 0]
    is_steep = (slope_growths > MIN_SLOPE_GROWTH) & (speed_ratios > 1 / 3)
    is_near = (get_at_stop(distances, 0) < solver.ranges.diff() / 16) & (speed_ratios > 0.9)
    is_detected = (is_unbounded | is_singular) & (is_steep | is_near)
    is_detected &= 2 * travel_times < solver.next_time - solver.time
    causes = {}
    for index, side in is_detected.nonzero().cpu().tolist():
        start = float(solver.ranges[index, side])
        stop = start + float(directions[index, side] * get_at_stop(distances, 0)[index, side])
        if is_unbounded[index, side]:
            causes[index] = f"{BLOW_UP_MESSAGE}: it follows a solution of u' = F(u) that reaches infinity"
        elif not _is_analytic(solver, index, *sorted((start, stop))):  # F may also change its sign at a root
            causes[index] = f"{DOMAIN_MESSAGE}: it follows a solution of u' = F(u) that reaches a singularity of F"
    return causes


def describe_failure(solver: SlabSolver, index: int, cause: str, initial_time: float) -> str:
    """Return `cause` with the time and the range of one sample, and with the hypothesis that appears to fail."""
    lower, upper = solver.ranges[index].cpu().tolist()
    magnitude, slope = solver.initial_scales[index].cpu().tolist()
    if not cause.startswith((BLOW_UP_MESSAGE, DOMAIN_MESSAGE)):
        margin = 1e-3 * magnitude
        if not _is_analytic(solver, index, lower - margin, upper + margin):
            cause = f"{DOMAIN_MESSAGE}: {cause}"
        elif max(-lower, upper) > 2 * magnitude and float(solver.slopes[index, 1]) > 4 * slope:
            cause = f"{BLOW_UP_MESSAGE}: {cause}"
    return f"{cause}, near t = {initial_time + solver.time:.6g}, where u is in [{lower:.3g}, {upper:.3g}]"


def _is_analytic(solver: SlabSolver, index: int, lower: float, upper: float) -> bool:
    """Return whether F has a coarse approximation on this interval, relative to the scale of the sample `index`."""
    try:
        solver.equation.approximate(lower, upper, 1e-3 * (float(solver.initial_scales[index].prod()) or 1))
    except ArithmeticError:
        return False
    return True
