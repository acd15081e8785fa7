"""Two-sided bounds on the error of predictions for the heat equation, from a validated solve that refines itself.

If |u - v| <= eta for the approximate solution v, the error of a prediction p is within eta of |p - v|.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..kernels.buffers import retain_freed_memory
from .heat_equation import HeatEquation
from .heat_failures import BLOW_UP_MESSAGE, DOMAIN_MESSAGE
from .heat_solves import Solve, run_solve

MAX_SOLVE_COUNT = 6
NEGLIGIBLE_ERROR = 3e-7
"""An error at an earlier time that is below this fraction of the initial datum is not refined for its own sake."""

CHUNK_POINT_COUNT = 2**15
"""The number of initial values that are solved together, unless one sample has more. It is 32 times that on a GPU."""

SMALL_GRID_POINT_COUNT = 256
"""On a grid up to this size, one accurate solve is faster than a coarse one and its refinement."""

_MIN_PREDICTED_TOLERANCE = 1e-11
"""A first solve at a lower relative tolerance would cost too much if the errors of its samples are large."""


@dataclass
class SampleBounds:
    """The bounds for one sample, and the state of their refinement.

    Attributes:
        lower: the lower bound at each time.
        upper: the upper bound at each time, or infinity.
        scale: the magnitude of the initial datum, or of the predictions if that is 0.
        tolerance: the tolerance for the next solve.
        failure: why the last solve stopped early, or None.
        difference: the coefficients of the prediction minus v at the last time, or None if no solve reached it.
        log_amplification: the logarithm of the largest factor by which the bound amplified an error.
        min_tolerance: the tolerance below which a solve is expected to exceed a limit.
        last_tolerance: the tolerance of the last solve that stayed within the limits.
        proof_tolerance: about the largest tolerance that gives a tight interval, or else that of the best solve.
        uncertainty: eta at the last time that the best solve reached.
    """

    lower: NDArray[np.float64]
    upper: NDArray[np.float64]
    scale: float
    tolerance: float
    failure: str | None = None
    difference: Tensor | None = None
    log_amplification: float = 0.0
    min_tolerance: float = 0.0
    last_tolerance: float = math.inf
    proof_tolerance: float = math.nan
    uncertainty: float = math.inf

    @classmethod
    def create_unbounded(cls, time_count: int, scale: float, tolerance: float) -> "SampleBounds":
        """Return the bounds before any solve. The first state is the initial datum, so its error is 0."""
        return cls(np.zeros(time_count), np.array([0.0] + [math.inf] * (time_count - 1)), scale, tolerance)

    def intersect_bounds(self, lower: NDArray[np.float64], upper: NDArray[np.float64]) -> None:
        self.lower = np.fmax(self.lower, lower)
        self.upper = np.fmin(self.upper, upper)

    def explain_width(self, max_ratio: float) -> str | None:
        """Return why the interval at the last time is wider than `max_ratio` or missing, or None if it is not."""
        lower = self.lower[-1]
        upper = self.upper[-1]
        if upper <= max_ratio * lower:
            return None
        causes = []
        if self.failure:
            causes.append(self.failure if upper == math.inf else f"a more accurate solve failed: {self.failure}")
        is_singular = (self.failure or "").startswith((BLOW_UP_MESSAGE, DOMAIN_MESSAGE))
        if self.log_amplification > math.log(1e4) and not is_singular:
            causes.append(f"F' amplifies errors by a factor of up to exp({self.log_amplification:.3g}) in the bound")
        if not causes and self.uncertainty > (max_ratio - 1) / 8 * lower:
            causes.append(f"the error is near the rounding level of the float64 solve, which is {self.uncertainty:.1e}")
        return "; ".join(causes) or "the search for the error's maximum reached its limit on grid points"

    def record_solve(self, solve: Solve, row: int, max_ratio: float) -> bool:
        """Intersect the bounds with a row of `solve`, choose the next tolerance, and return whether to solve again."""
        lower, upper, uncertainties = solve.bounds.numpy()[:, row]
        self.intersect_bounds(lower - uncertainties, upper + uncertainties)
        self.failure = solve.failures.get(row)
        tolerance = self.tolerance
        if self.uncertainty == math.inf:
            self.proof_tolerance = tolerance
        if solve.is_limited:
            self.min_tolerance = self.tolerance = 100 * tolerance
            return self.tolerance <= min(self.last_tolerance / 2, 0.1 * self.scale)
        self.log_amplification = float(solve.log_amplifications[row])
        self.last_tolerance = tolerance
        if self.failure and row not in solve.singular_rows:
            self.tolerance = max(1e-6 * tolerance, self.min_tolerance)
            return tolerance > 1e-14 * self.scale and self.tolerance <= tolerance / 2
        stop = int(np.isfinite(uncertainties).sum())
        if stop == 1:
            return False

        errors = np.maximum(lower[1:stop], min(NEGLIGIBLE_ERROR * self.scale, lower[stop - 1]))
        slack = float((errors / uncertainties[1:stop]).min()) * (max_ratio - 1) / (max_ratio + 1)
        uncertainty = float(uncertainties[stop - 1])
        is_stagnant = tolerance < 1e-11 * self.scale and uncertainty > self.uncertainty / 2
        if uncertainty < self.uncertainty or slack > 1:
            self.uncertainty = uncertainty
            self.difference = solve.differences.get(row)
            self.proof_tolerance = min(tolerance * max(slack / 3, 0.5), max(tolerance, 3e-3 * self.scale))
        self.tolerance = max(tolerance * max(slack / 3, 1e-6), self.min_tolerance)
        return slack <= 1.15 and not is_stagnant and self.tolerance <= tolerance / 2


def bound_heat_errors(
    equation: HeatEquation, u: Tensor, times: Sequence[float], norm: str, max_ratio: float
) -> list[SampleBounds]:
    """Bound the error of rollouts, and refine until each upper bound is at most `max_ratio` times the lower one.

    Parameters:
        equation: the equation.
        u: (samples, times, *grid), where `u[:, 0]` is the initial datum.
        times: the increasing times of the states.
        norm: "l2" or "sup".
        max_ratio: the target for the ratio of the bounds.
    """
    retain_freed_memory()
    magnitudes = u.flatten(2).abs().amax(2).double()
    scales = magnitudes[:, 0].where(magnitudes[:, 0] > 0, magnitudes.amax(1)).clamp(min=1e-100).cpu().tolist()
    point_count = u[0, 0].numel()
    default_tolerance = 2e-8 if point_count <= SMALL_GRID_POINT_COUNT and u.ndim == 3 else 1e-4
    relative_tolerance = default_tolerance
    results: dict[int, SampleBounds] = {}
    chunk_size = max(1, CHUNK_POINT_COUNT * (1 if u.is_cpu else 32) // point_count)
    for chunk in _group_samples(scales, chunk_size):
        for index in chunk:
            tolerance = relative_tolerance * scales[index]
            results[index] = SampleBounds.create_unbounded(len(times), scales[index], tolerance)
        pending = [(chunk, 1)]
        while pending:
            indices, solve_count = pending.pop()
            batch = u[torch.tensor(indices, device=u.device)]
            solve = run_solve(equation, batch, times, norm, [results[index].tolerance for index in indices])
            if solve is None:
                pending += [(indices[::2], solve_count), (indices[1::2], solve_count)]
                continue
            rows = enumerate(indices)
            unfinished = [index for row, index in rows if results[index].record_solve(solve, row, max_ratio)]
            if unfinished and solve_count < MAX_SOLVE_COUNT:
                pending.append((unfinished, solve_count + 1))
        relative_tolerance = _predict_tolerance([results[index] for index in chunk], default_tolerance)
    return [results[index] for index in range(len(u))]


def _predict_tolerance(samples: Sequence[SampleBounds], default_tolerance: float) -> float:
    """Return the first relative tolerance for the chunk after `samples`. One model's errors are usually similar."""
    tolerances = [min(sample.proof_tolerance, sample.last_tolerance) / sample.scale for sample in samples]
    tolerance = float(np.quantile(tolerances, 0.25, method="lower"))
    is_usable = _MIN_PREDICTED_TOLERANCE < tolerance < default_tolerance and not any(item.failure for item in samples)
    return tolerance if is_usable else default_tolerance


def _group_samples(scales: Sequence[float], chunk_size: int) -> list[list[int]]:
    """Return batches of similar scale. A batch shares its approximation of F, whose rounding follows the largest."""
    max_scale = max(scales)
    groups: dict[int, list[int]] = {}
    for index, scale in enumerate(scales):
        groups.setdefault(int(math.log(max_scale / scale, 32)), []).append(index)
    return [
        group[start : start + chunk_size] for group in groups.values() for start in range(0, len(group), chunk_size)
    ]
