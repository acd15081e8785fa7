"""Plans the launches of `STAGE_KERNEL` that run a `Rule` in one call.

A thread takes a few samples at a time through all stages, so their coefficients stay in its cache. If there are too few
samples, or they are too large for that, the threads share each sample, and wait for each other after every phase.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import cast

import numpy as np
import torch
from torch import Tensor

from .combinations import MAX_TERM_COUNT, count_tasks, list_addresses
from .entrywise import count_register_values
from .launcher import Launcher
from .launches import Launch, Shape
from .real_fourier import (
    count_blocks,
)
from .real_rows import ELEMENT_SIZE
from .rules import Rule, Stage, StageKind
from .scratch import reserve_scratch, round_to_pages
from .stage_kernel import (
    ALL_PHASES,
    FIRST_PHASE,
    MAX_STAGE_COUNT,
    SECOND_PHASE,
    STAGE_KERNEL,
    STAGE_POINTER_COUNT,
    THIRD_PHASE,
)
from .stockham import count_scratch_elements
from .vectors import DOUBLE_LANE_COUNT as LANE_COUNT

_GROUP_VALUES = 2**11
"""The number of values that a thread transforms at a time, unless one sample or one vector of rows has more."""

_MAX_PRIVATE_VALUES = 2**19
"""The limit on the workspace in a thread's scratch memory."""

_MIN_PART_VALUES = 2**14
"""A thread with fewer values of a shared sample would wait for longer than it saves."""

_NULL_SLOT, _PROGRAM_SLOT, *_ROOT_SLOTS, _FIRST_WEIGHT_SLOT = range(6)
"""The weights are followed by the inputs, the results and the shared workspace."""


@lru_cache(maxsize=64)
def _get_roots(length: int) -> Tensor:
    """Return the `roots` of `transform_sequence`, which are the DFT of a unit vector."""
    return torch.from_numpy(np.fft.fft(np.arange(2 * length) == 1))


class _StagePlan:
    """The launches of `rule` for one set of shapes. See `BoundStages`."""

    def __init__(
        self,
        rule: Rule,
        batch_shape: Shape,
        mode_shape: Shape,
        grid: Shape,
        instruction_count: int,
        thread_count: int,
    ) -> None:
        stages = rule.stages
        _validate_plan(stages, mode_shape, grid)
        self._stages = stages
        self._input_count = rule.input_count
        self._weight_size = math.prod(size // 2 + 1 for size in mode_shape[:-1]) * mode_shape[-1]
        sample_count = math.prod(batch_shape)
        self._input_size = sample_count * math.prod(grid if stages[0].kind == StageKind.ANALYSIS else mode_shape)
        coefficient_shape, value_shape = (*batch_shape, *mode_shape), (*batch_shape, *grid)

        grid, mode_shape = map(_expand_to_three_axes, (grid, mode_shape))
        lengths = (*grid[:2], grid[2] if grid[2] % 2 else grid[2] // 2)
        self._roots = list(map(_get_roots, lengths))
        sample_size = grid[0] * grid[1] * count_blocks(grid[2]) * ELEMENT_SIZE
        self._thread_count = min(thread_count, count_tasks(sample_count * sample_size))
        group_size, part_count = _partition_batch(sample_count, grid, sample_size, self._thread_count)
        self._part_count = part_count
        is_shared = part_count > 1 or group_size * sample_size > _MAX_PRIVATE_VALUES
        self._workspace_size = sample_count * sample_size if is_shared else 0
        scratch_offset = (lengths[2] + 2 * LANE_COUNT) * ELEMENT_SIZE
        workspace_offset = scratch_offset + max(
            count_scratch_elements(max(lengths)) * ELEMENT_SIZE, count_register_values(instruction_count)
        )
        self._scratch_size = round_to_pages(workspace_offset + (0 if is_shared else group_size * sample_size))
        shapes = {
            StageKind.SYNTHESIS: value_shape,
            StageKind.ANALYSIS: coefficient_shape,
            StageKind.NORMS: (sample_count * part_count,),
        }
        self._shapes = [shapes.get(stage.kind) for stage in stages]  # None is the shape of the inputs

        partition = (sample_count, group_size, part_count, sample_size, scratch_offset, workspace_offset)
        constants = (instruction_count, *grid, *mode_shape, *partition)
        task_count = math.ceil(sample_count / group_size) * part_count
        launches = []
        for indices, phases in self._list_phases() if is_shared else [(range(len(stages)), ALL_PHASES)]:
            slots, sizes = self._list_operands(indices)
            integers = (*sizes, len(indices), phases, *constants)
            launches.append((Launch(STAGE_KERNEL, task_count, self._scratch_size, integers, 0), slots))
        self._launcher = Launcher(launches)

    def _list_phases(self) -> list[tuple[Sequence[int], int]]:
        """Return the stage and the phase of each launch, for threads that share a workspace."""
        phases_by_kind = {
            StageKind.SYNTHESIS: (FIRST_PHASE, SECOND_PHASE),
            StageKind.ANALYSIS: (SECOND_PHASE, THIRD_PHASE),
            StageKind.FORCING: (FIRST_PHASE, SECOND_PHASE, THIRD_PHASE),
        }
        return [
            ([index], phase)
            for index, stage in enumerate(self._stages)
            for phase in phases_by_kind.get(stage.kind, [ALL_PHASES])
        ]

    def _list_operands(self, stage_indices: Sequence[int]) -> tuple[list[int], list[int]]:
        """Return the slots of all pointers, and the kind and the number of weights of each of these stages."""
        first_array_slot = _FIRST_WEIGHT_SLOT + len(self._stages)
        slots: list[int] = []
        sizes: list[int] = []
        for index in stage_indices:
            stage = self._stages[index]
            slots += [first_array_slot + term for term in stage.terms]
            slots += [_NULL_SLOT] * (MAX_TERM_COUNT - len(stage.terms))
            slots += [_FIRST_WEIGHT_SLOT + index, first_array_slot + self._input_count + index]
            sizes += [stage.kind, stage.weight_count]
        unused_count = MAX_STAGE_COUNT - len(stage_indices)
        slots += [_NULL_SLOT] * (unused_count * STAGE_POINTER_COUNT)
        workspace_slot = first_array_slot + self._input_count + len(self._stages)
        return [*slots, _PROGRAM_SLOT, workspace_slot, *_ROOT_SLOTS], sizes + [0, 0] * unused_count

    def list_constant_addresses(self, weights: Sequence[Tensor | None], program: Tensor | None) -> list[int]:
        """Validate the `weights` of each stage, and return the addresses of the slots that no call changes."""
        addresses = [0, 0 if program is None else program.data_ptr(), *map(Tensor.data_ptr, self._roots)]
        for stage, table in zip(self._stages, weights, strict=True):
            size = stage.weight_count * (2 if stage.kind == StageKind.NORMS else self._weight_size)
            addresses += [0] if table is None and not size else list_addresses([cast(Tensor, table)], size)
        return addresses

    def run_stages(self, constant_addresses: list[int], inputs: Sequence[Tensor], out: Tensor | None) -> list[Tensor]:
        like = inputs[0]
        if len(inputs) != self._input_count:
            raise ValueError(f"expected {self._input_count} inputs, got {len(inputs)}")
        addresses = constant_addresses + list_addresses(inputs, self._input_size)
        if out is None:
            outputs = [torch.empty_like(like) if shape is None else like.new_empty(shape) for shape in self._shapes]
        else:
            (shape,) = self._shapes
            list_addresses([out], math.prod(shape or like.shape))
            outputs = [out]
        workspace = like.new_empty(self._workspace_size) if self._workspace_size else like
        addresses += map(Tensor.data_ptr, (*outputs, workspace))
        scratch = reserve_scratch(8 * self._thread_count * self._scratch_size)
        self._launcher(self._thread_count, scratch, self._scratch_size, addresses)
        if self._part_count > 1 and self._stages[-1].kind == StageKind.NORMS:
            outputs[-1] = outputs[-1].view(-1, self._part_count).sum(1)
        return outputs


_get_stage_plan = lru_cache(maxsize=256)(_StagePlan)


class BoundStages:
    """Runs `rule` with the `weights` of each stage. `program`, from `encode_program`, is F.

    `shapes` are those of the batch, of the modes and of the grid. The last axis of the modes counts real and imaginary
    parts, and the coefficients are means, as with norm="forward". For synthesis, an axis may have the modes of a
    smaller even number of points. The Nyquist modes of the inputs are ignored. On every axis but the last, the
    weights have only the first half of the modes, up to and including the Nyquist mode, and are even.
    """

    def __init__(
        self, rule: Rule, shapes: Sequence[Shape], weights: Sequence[Tensor | None], program: Tensor | None = None
    ) -> None:
        self._plan = _get_stage_plan(rule, *shapes, 0 if program is None else program.shape[0], torch.get_num_threads())
        self._addresses = self._plan.list_constant_addresses(weights, program)
        self._constants = (weights, program)  # the addresses stay valid while these exist

    def __call__(self, inputs: Sequence[Tensor], out: Tensor | None = None) -> list[Tensor]:
        """Return the result of each stage. With `out`, the only stage writes to it."""
        return self._plan.run_stages(self._addresses, inputs, out)


def _validate_plan(stages: Sequence[Stage], mode_shape: Shape, grid: Shape) -> None:
    full_shape = (*grid[:-1], 2 * (grid[-1] // 2 + 1))
    if len(grid) > 3 or any(count > limit for count, limit in zip(mode_shape, full_shape, strict=True)):
        raise ValueError(f"expected at most three axes and {full_shape} modes on grid={grid}, got {mode_shape}")
    if mode_shape != full_shape and any(stage.kind in (StageKind.ANALYSIS, StageKind.FORCING) for stage in stages):
        raise ValueError(f"analysis needs all {full_shape} modes of grid={grid}, got {mode_shape}")
    if len(stages) > MAX_STAGE_COUNT or any(len(stage.terms) > MAX_TERM_COUNT for stage in stages):
        raise ValueError(f"expected at most {MAX_STAGE_COUNT} stages of {MAX_TERM_COUNT} terms, got {stages}")


def _expand_to_three_axes(shape: Shape) -> Shape:
    """Insert axes of one point before the last axis, since the threads share a sample by its first one."""
    return (*shape[:-1], *[1] * (3 - len(shape)), shape[-1])


def _partition_batch(sample_count: int, grid: Shape, sample_size: int, thread_count: int) -> tuple[int, int]:
    """Return the number of samples in a task, and the number of tasks that share them."""
    idle_fraction = -sample_count % thread_count / sample_count
    part_count = min(thread_count // math.gcd(thread_count, sample_count), grid[0], sample_size // _MIN_PART_VALUES)
    if idle_fraction > 1 / 4 and part_count > 1:
        return 1, part_count
    min_size = math.ceil(LANE_COUNT / (grid[0] * grid[1]))
    max_multiple = math.ceil(sample_count / (thread_count * min_size))
    return min_size * min(max_multiple, max(1, _GROUP_VALUES // (min_size * sample_size))), 1
