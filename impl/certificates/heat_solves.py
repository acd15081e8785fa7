"""One validated solve of a batch at given tolerances, and the distance from the predictions to its result v."""

import bisect
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from . import extrema, heat_validation, polynomials, series
from .heat_equation import HeatEquation, SampleError, Slab, WorkLimitError
from .heat_failures import describe_failure, detect_divergence, detect_singularities
from .heat_solver import SlabSolver
from .heat_validation import ErrorState, SlabBound

NORMS = ("sup", "l2")
"""In the order of the axis of norms in `heat_validation`."""

CHUNK_POINT_COUNT = 2**21
"""The number of values of the predictions that are compared with v at once, unless one time has more."""


@dataclass
class Solve:
    """The result of `run_solve`. A row is the index of a sample in its batch.

    Attributes:
        bounds: (3, batch, times): lower and upper bounds on |prediction - v|, and the bound eta on |u - v|, which is
            infinite after a failure.
        log_amplifications: (batch,), the logarithm of the largest factor by which eta amplified an error.
        differences: by row, the coefficients of the prediction minus v at the last time, on the CPU.
        failures: by row, why the solve stopped before the last time.
        singular_rows: the rows whose solution appears to become singular, so that a lower tolerance would not help.
        is_limited: whether the solve, of one sample, exceeded a limit on time or memory.
        slabs: v, if it was requested.
    """

    bounds: Tensor
    log_amplifications: Tensor
    differences: dict[int, Tensor] = field(default_factory=dict)
    failures: dict[int, str] = field(default_factory=dict)
    singular_rows: set[int] = field(default_factory=set)
    is_limited: bool = False
    slabs: list[Slab] = field(default_factory=list)


@torch.inference_mode()
def run_solve(
    equation: HeatEquation,
    u: Tensor,
    times: Sequence[float],
    norm: str,
    tolerances: Sequence[float],
    keep_slabs: bool = False,
) -> Solve | None:
    """Solve from `u[:, 0]` and compare with the rest of `u`, (batch, times, *grid), which are states at `times`.

    Returns None if the batch must be split, because it is too large or its samples share no approximation of F.
    """
    bounds = torch.zeros(3, *u.shape[:2], dtype=torch.float64, device=u.device)
    bounds[2, :, 1:] = math.inf
    log_growths = bounds.new_zeros(len(u))
    solve = Solve(bounds, log_growths.clone())
    elapsed_times = [time - times[0] for time in times]
    rows = torch.arange(len(u), device=u.device)
    state = ErrorState.from_values(u[:, 0])
    solver = None
    try:
        power = 1 if norm == "sup" else 2
        solver = SlabSolver(equation, state.polynomial, elapsed_times, bounds.new_tensor(tolerances), power)
        while len(rows) and solver.time < solver.horizon:
            try:
                slab = solver.propose_slab()
                bound, is_valid, residual = heat_validation.validate_slab(equation, state, slab)
                if not solver.accept_slab(slab, residual):
                    continue
                _compare_predictions(solve, u, elapsed_times, norm, rows, slab, bound, is_valid)
                state = heat_validation.advance_state(slab, bound)
                log_growths[rows] = (log_growths[rows] + slab.length * bound.max_slopes[:, 0]).clamp(min=0)
                solve.log_amplifications = torch.fmax(solve.log_amplifications, log_growths)
                if keep_slabs:
                    solve.slabs.append(slab)
                causes = detect_singularities(solver)
                solve.singular_rows.update(int(rows[index]) for index in causes)
                is_diverged = ~is_valid | detect_divergence(solver, state.direct[:, 0])
                causes |= dict.fromkeys(is_diverged.nonzero().flatten().cpu().tolist(), "the error bound diverges")
            except SampleError as error:
                causes = dict.fromkeys(error.mask.nonzero().flatten().cpu().tolist(), str(error))
            if causes:
                for index, cause in causes.items():
                    solve.failures[int(rows[index])] = describe_failure(solver, index, cause, times[0])
                is_kept = torch.tensor([index not in causes for index in range(len(rows))], device=u.device)
                rows = rows[is_kept]
                state = state.keep_samples(is_kept)
                solver.keep_samples(is_kept)
    except (series.GridLimitError, WorkLimitError, ArithmeticError) as error:
        if len(u) > 1:
            return None
        solve.is_limited = not isinstance(error, ArithmeticError)
        solve.failures[0] = describe_failure(solver, 0, str(error), times[0]) if solver else str(error)
    solve.bounds = solve.bounds.cpu()
    solve.log_amplifications = solve.log_amplifications.cpu()
    return solve


def _compare_predictions(
    solve: Solve, u: Tensor, times: list[float], norm: str, rows: Tensor, slab: Slab, bound: SlabBound, is_valid: Tensor
) -> None:
    """Write the bounds into `solve`, for the samples `rows` and those of the elapsed `times` that are in `slab`."""
    stop = bisect.bisect_right(times, slab.end)
    point_count = max(u[0, 0].numel(), slab.series[0, 0].numel(), 2 * heat_validation.BAND_COUNT)
    chunk_size = max(1, CHUNK_POINT_COUNT // (len(rows) * point_count))
    for first in range(bisect.bisect_right(times, slab.start), stop, chunk_size):
        columns = slice(first, min(stop, first + chunk_size))
        durations = [time - slab.start for time in times[columns]]
        values = u[:, columns][rows].transpose(0, 1).flatten(0, 1)
        v = series.evaluate_in_time(slab.series, [duration / slab.length for duration in durations]).flatten(0, 1)
        differences = polynomials.subtract_polynomials(polynomials.interpolate_values(values), v)
        differences = polynomials.take_real_part(differences)
        if norm == "sup":
            lower, upper = extrema.bound_sup_norms(differences)
        else:
            lower = upper = polynomials.compute_l2_norms(differences)

        direct, damped = bound.bound_parts(durations)
        uncertainties = direct + damped.sum(-1)
        uncertainties += heat_validation.bound_interpolation_rounding(values).view_as(direct)
        uncertainties += heat_validation.bound_evaluation_rounding(slab, 2 * polynomials.UNIT_ROUNDOFF * slab.end)
        uncertainties = torch.where(is_valid, uncertainties[..., NORMS.index(norm)], math.inf).flatten()
        # The factors cover the relative rounding errors of the sums and exponentials in eta and in the norm.
        bounds = torch.stack([lower, upper, (1 + 1e-9) * uncertainties + 1e-12 * upper])
        solve.bounds[:, :, columns].index_copy_(1, rows, bounds.view(3, -1, len(rows)).mT)
        if columns.stop == len(times):
            solve.differences.update(zip(rows.cpu().tolist(), differences[-len(rows) :].cpu().clone(), strict=True))
