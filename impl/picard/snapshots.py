"""Trajectories that are stored on a grid at discrete times, and their conversion to training samples."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..arguments import check_size_limit
from .basis import Basis
from .operators import Operator
from .samples import Samples

_TIME_TOLERANCE = 1e-4
"""The relative rounding error of a difference of two times that were stored in float32."""

_MAX_TIME_STEP_RATIO = 4
"""A time step above this multiple of both the horizon and the median step is skipped: it would slow every batch."""


@dataclass(frozen=True)
class Snapshots:
    """n trajectories on a grid.

    Attributes:
        t: the increasing times, (times,), with times >= 2.
        u: the values, (n, times, *grid).
    """

    t: Tensor
    u: Tensor

    def __post_init__(self) -> None:
        if not (self.t.ndim == 1 and 3 <= self.u.ndim <= 5 and self.u.shape[1] == len(self.t) >= 2):
            raise ValueError(
                f"u must be (n, times, *grid) and t (times,), with two times or more, "
                f"got {tuple(self.u.shape)} and {tuple(self.t.shape)}"
            )
        if not bool((self.t.diff() > 0).all()):
            raise ValueError(f"the times t must increase, got a step of {float(self.t.diff().min())}")

    def draw_samples(
        self, operator: Operator, horizon: float, max_sample_count: int, query_count: int, generator: torch.Generator
    ) -> Samples:
        """Split the trajectories into windows, and query a random subset of the windows at random nodes and times."""
        return self.draw_windows(operator, horizon, max_sample_count, query_count, generator)[0]

    def draw_windows(
        self, operator: Operator, horizon: float, max_sample_count: int, query_count: int, generator: torch.Generator
    ) -> tuple[Samples, Tensor]:
        """Return the result of `draw_samples`, and the index of each sample's trajectory."""
        max_duration = horizon * (1 + _TIME_TOLERANCE)
        starts, ends = self._split_times(horizon, max_duration)
        selected = torch.randperm(len(self.u) * len(starts), generator=generator)[:max_sample_count, None]
        check_size_limit("windows x queries x (dimension + 2)", len(selected) * query_count * (operator.dim + 2))
        trajectories = selected // len(starts)
        start = starts[selected % len(starts)]
        end = ends[selected % len(starts)]
        shape = len(selected), query_count
        time_indices = start + 1 + torch.randint(2**62, shape, generator=generator) % (end - start)
        node_indices = torch.randint(self.u[0, 0].numel(), shape, generator=generator)
        nodes = torch.stack(Basis(operator, self.u.shape[2:]).nodes(), dim=-1).view(-1, operator.dim)
        elapsed = self.t[time_indices] - self.t[start]
        elapsed = torch.where(elapsed <= max_duration, elapsed.clamp(max=horizon), elapsed)
        targets = self.u.flatten(2)[trajectories, time_indices, node_indices]
        return Samples(self.u[trajectories, start][:, 0], nodes[node_indices], elapsed, targets), trajectories[:, 0]

    def _split_times(self, horizon: float, max_duration: float) -> tuple[Tensor, Tensor]:
        """Return the first and last time index of each window. A window spans at most `max_duration`, or one step."""
        boundaries = [0]
        while boundaries[-1] < len(self.t) - 1:
            last_index = int(((self.t - self.t[boundaries[-1]]) <= max_duration).sum()) - 1
            boundaries.append(max(boundaries[-1] + 1, last_index))
        starts = torch.tensor(boundaries[:-1])
        ends = torch.tensor(boundaries[1:])
        durations = self.t[ends] - self.t[starts]
        is_used = durations <= _MAX_TIME_STEP_RATIO * max(horizon, float(self.t.diff().median()))
        return starts[is_used], ends[is_used]
