"""The result of the solver, which stores each step with the modes of the grid on which it was taken."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import batched, groupby

import numpy as np
import torch
from torch import Tensor

from ..caching import call_without_modes
from ..kernels.modes import is_plain_cpu_tensor
from .basis import Basis
from .full_basis import copy_common_modes
from .spectral_operations import synthesise_states
from .stepping import StepRecord
from .trajectory import Trajectory

_MAX_CHUNK_VALUES = 2**16
"""This many values are synthesised at a time, so that the temporaries stay in the cache."""


class Solution(Trajectory):
    """A `Trajectory` whose `states` and `forcing` are assembled from `records` on first use.

    `initial_state` and the tensors in `records` have shape (*batch, 1, *modes). If the records have only the states,
    `compute_full_records` repeats the steps and also returns the forcings, which take three times the memory.
    """

    def __init__(
        self,
        basis: Basis,
        horizon: float,
        initial_state: Tensor,
        records: list[StepRecord],
        compute_full_records: Callable[[], list[StepRecord]] | None = None,
    ) -> None:
        self._compute_full_records = compute_full_records
        self.basis = basis
        self.horizon = horizon
        self._time_axis = -len(basis.grid) - 1
        states, *self._terms = map(list, zip(*records, strict=True))
        self._states = [initial_state, *states]

    @cached_property
    def states(self) -> Tensor:  # type: ignore[override]
        states = self._concatenate_steps(self._states)
        self._states = list(states.split(1, self._time_axis))  # release the records
        return states

    @cached_property
    def forcing(self) -> tuple[Tensor, ...]:  # type: ignore[override]
        self._terms = self._terms or self._recompute_terms()
        constant, middle_sum, last = (self._concatenate_steps(self._terms.pop(0)) for _ in range(3))
        curvature = last.add_(constant).sub_(middle_sum)
        linear = middle_sum.sub_(constant, alpha=2).sub_(curvature)
        return constant, linear, curvature.mul_(2)

    def _recompute_terms(self) -> list[list[Tensor]]:
        """Under a mode of torch, the steps would use neither the kernels nor the coarser grids of the states."""
        compute_records = self._compute_full_records
        assert compute_records is not None
        records = compute_records() if is_plain_cpu_tensor(self._states[0]) else call_without_modes(compute_records)
        return list(map(list, zip(*records, strict=True)))[1:]

    def get_node_states(self) -> list[Tensor]:
        """Return the coefficients at each time node, with the modes of the grid on which they were computed."""
        return self._states

    def on_grid(self) -> Tensor:
        grid = self.basis.grid
        first_state = self._states[0]
        values = _allocate_values((len(self._states), *first_state.shape[: -len(grid)], *grid), first_state)
        start = 0
        for chunk in _stack_chunks(self.basis, self._states):
            synthesise_states(self.basis, chunk, values[start : start + len(chunk)])
            start += len(chunk)
        return self._move_time_axis(values)

    def _concatenate_steps(self, steps: list[Tensor]) -> Tensor:
        """Pad `steps` to all modes, and concatenate them along time, which is the first axis in memory."""
        mode_shape = self.basis.mask.shape
        if all(step.shape[-len(mode_shape) :] == mode_shape for step in steps):
            return self._move_time_axis(torch.stack(steps))
        result = steps[0].new_zeros(len(steps), *steps[0].shape[: -len(mode_shape)], *mode_shape)
        for padded, step in zip(result, steps, strict=True):
            copy_common_modes(step, padded, len(mode_shape))
        return self._move_time_axis(result)

    def _move_time_axis(self, steps: Tensor) -> Tensor:
        return steps.squeeze(self._time_axis).movedim(0, self._time_axis)


def iterate_values(basis: Basis, states: Iterable[Tensor]) -> Iterator[Tensor]:
    """Yield the values of `states` on the grid of `basis`, a few states at a time."""
    for chunk in _stack_chunks(basis, states):
        yield synthesise_states(basis, chunk, chunk.new_empty(*chunk.shape[: -len(basis.grid)], *basis.grid))


def subtract_states(first: Tensor, second: Tensor) -> Tensor:
    """Return `first - second`, which on a torus may have the layouts of different grids."""
    if first.shape == second.shape:
        return first - second
    padded = first.new_zeros(2, *map(max, first.shape, second.shape))
    copy_common_modes(first, padded[0], first.ndim)
    copy_common_modes(second, padded[1], second.ndim)
    return padded[0] - padded[1]


def _stack_chunks(basis: Basis, states: Iterable[Tensor]) -> Iterator[Tensor]:
    """Yield consecutive `states` of equal shape, stacked on a new first axis."""
    for shape, equal_states in groupby(states, Tensor.size):
        value_count = shape[: -len(basis.grid)].numel() * math.prod(basis.grid)
        for chunk in batched(equal_states, max(1, _MAX_CHUNK_VALUES // value_count)):
            yield torch.stack(chunk) if len(chunk) > 1 else chunk[0][None]


def _allocate_values(shape: tuple[int, ...], like: Tensor) -> Tensor:
    """On Linux, NumPy requests huge pages for a large array, which halves the time of the first write to it."""
    return torch.from_numpy(np.empty(shape)) if is_plain_cpu_tensor(like) else like.new_empty(shape)
