"""The kernel that takes samples on a torus through up to `MAX_STAGE_COUNT` stages of a time step, in float64.

A task is a group of samples, or one part of a sample. Each stage has `STAGE_POINTER_COUNT` pointers, which are its
terms, its weights and its output, and two integers, which are its kind and its number of weights.
"""

from typing import Any

import torch

from .combinations import MAX_TERM_COUNT, subtract_squares, sum_products
from .jit import ParallelKernel, advance_pointer, inline_function
from .real_fourier import (
    Context,
    analyse_columns,
    count_blocks,
    locate_weights,
    select_columns,
    synthesise_columns,
    transform_planes,
)
from .real_rows import ELEMENT_SIZE
from .rules import StageKind

MAX_STAGE_COUNT = 4
STAGE_POINTER_COUNT = MAX_TERM_COUNT + 2

FIRST_PHASE, SECOND_PHASE, THIRD_PHASE = 1, 2, 4
ALL_PHASES = FIRST_PHASE | SECOND_PHASE | THIRD_PHASE
"""A launch with all phases has its workspace in scratch memory. Otherwise the threads share one."""

_SUM, _SYNTHESIS, _ANALYSIS, _FORCING, _NORMS = map(int, StageKind)


@inline_function
def _run_transform(
    arrays: Any, sizes: Any, samples: Any, part: Any, phases: int, workspace: Any, program: Any, context: Context
) -> None:
    terms, weights, output = arrays[:8], arrays[8], arrays[9]
    kind, weight_count = sizes
    first_sample, count = samples
    grid, mode_shape = context.grid, context.mode_shape
    sample_size = grid[0] * grid[1] * count_blocks(grid[2]) * ELEMENT_SIZE
    if phases & FIRST_PHASE and kind != _ANALYSIS:
        for index in range(count):
            target = advance_pointer(workspace, index * sample_size)
            synthesise_columns(target, (weights, terms, weight_count), first_sample + index, part, context)
    if phases & SECOND_PHASE:
        values = advance_pointer(terms[0] if kind == _ANALYSIS else output, first_sample * grid[0] * grid[1] * grid[2])
        planes = (count * grid[0] * part[0] // part[1], count * grid[0] * (part[0] + 1) // part[1])
        transform_planes(workspace, values, planes, (kind != _ANALYSIS, kind != _SYNTHESIS), program, context)
    if phases & THIRD_PHASE and kind != _SYNTHESIS:
        for index in range(count):
            target = advance_pointer(output, (first_sample + index) * mode_shape[0] * mode_shape[1] * mode_shape[2])
            analyse_columns(target, advance_pointer(workspace, index * sample_size), part, context)


@inline_function
def _run_sums(arrays: Any, sizes: Any, samples: Any, part: Any, context: Context) -> None:
    """A part has the columns that it has in the transforms, so that they stay in the cache of one core."""
    terms, weights, output = arrays[:8], arrays[8], arrays[9]
    kind, term_count = sizes
    plane_count, row_count, width = context.mode_shape
    first_row, stop_row, first_block, stop_block = select_columns(part, context)
    column = first_block * ELEMENT_SIZE
    count = min(stop_block * ELEMENT_SIZE, width) - column
    for sample in range(samples[0], samples[0] + samples[1]):
        difference = 0.0
        for plane in range(plane_count):
            for row in range(first_row, stop_row):
                offset = ((sample * plane_count + plane) * row_count + row) * width + column
                if kind == _SUM:
                    first_weight, stride = locate_weights(plane, row, context.mode_shape)
                    factors = advance_pointer(weights, first_weight + column)
                    sum_products(advance_pointer(output, offset), factors, stride, terms, term_count, offset, count)
                else:
                    difference += subtract_squares(weights, terms, term_count, offset, count, context.scratch)
        if kind == _NORMS:
            output[sample * part[1] + part[0]] = difference


def _run_tasks(first_task: int, stop_task: int, panel: Any, operands: Any) -> None:
    stage_arrays = (operands[:10], operands[10:20], operands[20:30], operands[30:40])
    program, shared_workspace = operands[40:42]
    stage_sizes = (operands[45:47], operands[47:49], operands[49:51], operands[51:53])
    stage_count, phases, instruction_count = operands[53:56]
    sample_count, group_size, part_count, sample_size, scratch_offset, workspace_offset = operands[62:]
    scratch = advance_pointer(panel, scratch_offset)
    context = Context(operands[56:59], operands[59:62], operands[42:45], panel, scratch)
    for task in range(first_task, stop_task):
        first_sample = task // part_count * group_size
        samples = (first_sample, min(group_size, sample_count - first_sample))
        part = (task % part_count, part_count)
        workspace = advance_pointer(panel, workspace_offset)
        if phases != ALL_PHASES:
            workspace = advance_pointer(shared_workspace, first_sample * sample_size)
        for stage in range(stage_count):
            arrays, sizes = stage_arrays[stage], stage_sizes[stage]
            if sizes[0] in (_SUM, _NORMS):
                _run_sums(arrays, sizes, samples, part, context)
            else:
                _run_transform(arrays, sizes, samples, part, phases, workspace, (program, instruction_count), context)


STAGE_KERNEL = ParallelKernel(_run_tasks, pointer_count=45, integer_count=23, dtype=torch.float64)
