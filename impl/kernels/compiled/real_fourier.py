"""`irfftn`, an entrywise program and `rfftn` in float64, in three phases on a workspace.

A grid has three axes, of which the first two may have one point. The workspace is (samples, grid[0], grid[1], blocks),
where a block is an element with four wavenumbers of the last axis. The first and the last phase transform columns
along the first axis. The phase between them transforms planes along the other two, so the values stay in the cache.
"""

from typing import Any, NamedTuple

from numba import types

from .combinations import MAX_TERM_COUNT, sum_vector_pairs
from .entrywise import run_program
from .jit import DOUBLES, INTEGER, advance_pointer, inline_function, separate_function
from .real_rows import (
    ELEMENT_SIZE,
    LANE_ORDER,
    analyse_rows,
    exchange_lanes,
    read_values,
    synthesise_rows,
    transform_sequence,
    write_values,
)
from .stockham import load_element, store_element
from .vectors import DOUBLE_LANE_COUNT as LANE_COUNT
from .vectors import create_zeros, store_vector


class Context(NamedTuple):
    """The sizes, the tables and the scratch memory of the phases.

    Attributes:
        grid: the number of points on each axis.
        mode_shape: the shape of a sample's coefficients, whose last axis counts real and imaginary parts.
        roots: those of `transform_sequence` for each axis.
        panel: scratch memory for the values of four rows.
        scratch: that of `transform_sequence` and `run_program`.
    """

    grid: tuple[int, int, int]
    mode_shape: tuple[int, int, int]
    roots: tuple[Any, Any, Any]
    panel: Any
    scratch: Any


_PAIR = types.UniTuple(INTEGER, 2)
_SHAPE = types.UniTuple(INTEGER, 3)
_CONTEXT = types.NamedTuple([_SHAPE, _SHAPE, types.UniTuple(DOUBLES, 3), DOUBLES, DOUBLES], Context)
_COMBINATION = types.Tuple([DOUBLES, types.UniTuple(DOUBLES, MAX_TERM_COUNT), INTEGER])


@inline_function
def count_blocks(size: int) -> int:
    """Return the number of blocks in a row of the workspace, for `size` points on the last axis."""
    return size // ELEMENT_SIZE + 1


@inline_function
def _count_resolved_parts(context: Context) -> int:
    """Return the length of the last axis of the coefficients without its Nyquist mode."""
    part_count = context.mode_shape[2]
    return part_count if part_count == context.grid[2] + 1 else part_count - 2


@inline_function
def _locate_mode(index: int, size: int, mode_count: int) -> int:
    """Return where `mode_count` modes store the wavenumber of `index` among `size` modes, or -1 if it is omitted."""
    positive_count = (mode_count + 1) // 2
    if index < positive_count:
        return index
    return index - size + mode_count if index > size - positive_count else -1


@inline_function
def locate_weights(plane: int, row: int, mode_shape: Any) -> tuple[int, int]:
    """Return the offset of the weights of a row of modes, and the number of weights of one term.

    The weights are even in each wavenumber, so the first two axes store only the wavenumbers from 0 on.
    """
    plane_count, row_count, width = mode_shape
    plane_size = (row_count // 2 + 1) * width
    offset = min(plane, plane_count - plane) * plane_size + min(row, row_count - row) * width
    return offset, (plane_count // 2 + 1) * plane_size


@inline_function
def select_columns(part: Any, context: Context) -> tuple[int, int, int, int]:
    """Return the range of the second axis and the range of blocks of `part`, which has an index and a count."""
    index, part_count = part
    row_count, block_count = context.grid[1], count_blocks(context.grid[2])
    if row_count == 1:
        return 0, 1, index * block_count // part_count, (index + 1) * block_count // part_count
    return index * row_count // part_count, (index + 1) * row_count // part_count, 0, block_count


@inline_function
def _transform_columns(workspace: Any, columns: Any, context: Context) -> None:
    first_row, stop_row, first_block, stop_block = columns
    grid = context.grid
    block_count = count_blocks(grid[2])
    for row in range(first_row, stop_row if grid[0] > 1 else 0):
        for block in range(row * block_count + first_block, row * block_count + stop_block):
            column = advance_pointer(workspace, block * ELEMENT_SIZE)
            transform_sequence(column, grid[1] * block_count * ELEMENT_SIZE, grid[0], context.roots[0], context.scratch)


@separate_function(DOUBLES, _COMBINATION, INTEGER, _PAIR, _CONTEXT)
def synthesise_columns(workspace: Any, combination: Any, sample: int, part: Any, context: Context) -> None:
    """Write the conjugate of a `combination` of `sample` to `workspace`, and transform it along the first axis.

    `combination` has the weights, the terms and their number. `part` is as in `select_columns`.
    """
    weights, terms, term_count = combination
    grid, mode_shape = context.grid, context.mode_shape
    mode_count = mode_shape[0] * mode_shape[1] * mode_shape[2]
    resolved_count = _count_resolved_parts(context)
    columns = select_columns(part, context)
    columns = (*columns[:3], min(columns[3], (resolved_count + ELEMENT_SIZE - 1) // ELEMENT_SIZE))
    row_size = count_blocks(grid[2]) * ELEMENT_SIZE
    for plane in range(grid[0]):
        source_plane = _locate_mode(plane, grid[0], mode_shape[0])
        for row in range(columns[0], columns[1]):
            source_row = _locate_mode(row, grid[1], mode_shape[1])
            width = resolved_count if min(source_plane, source_row) >= 0 else 0
            start = (source_plane * mode_shape[1] + source_row) * mode_shape[2]
            first_weight, stride = locate_weights(source_plane, source_row, mode_shape)
            target = advance_pointer(workspace, (plane * grid[1] + row) * row_size)
            for offset in range(columns[2] * ELEMENT_SIZE, columns[3] * ELEMENT_SIZE, ELEMENT_SIZE):
                pair = (create_zeros(target), create_zeros(target))
                if offset < width:
                    factors = advance_pointer(weights, first_weight + offset)
                    index = sample * mode_count + start + offset
                    pair = sum_vector_pairs(factors, stride, terms, term_count, index, width - offset)
                real, imaginary = exchange_lanes(pair[0], pair[1])
                store_element((real, -1.0 * imaginary), target, offset)
    _transform_columns(workspace, columns, context)


@separate_function(DOUBLES, DOUBLES, _PAIR, _CONTEXT)
def analyse_columns(coefficients: Any, workspace: Any, part: Any, context: Context) -> None:
    """Transform one sample's `workspace` along the first axis, and write its means to `coefficients`."""
    grid = context.grid
    width = context.mode_shape[2]
    block_count = count_blocks(grid[2])
    columns = select_columns(part, context)
    _transform_columns(workspace, columns, context)
    scale = 1 / (grid[0] * grid[1] * grid[2] * (2 - grid[2] % 2))
    for plane in range(grid[0]):
        for row in range(plane * grid[1] + columns[0], plane * grid[1] + columns[1]):
            source = advance_pointer(workspace, row * block_count * ELEMENT_SIZE)
            target = advance_pointer(coefficients, row * width)
            for offset in range(columns[2] * ELEMENT_SIZE, columns[3] * ELEMENT_SIZE, ELEMENT_SIZE):
                if offset + ELEMENT_SIZE <= width:
                    real, imaginary = load_element(source, offset)
                    first, second = exchange_lanes(scale * real, scale * imaginary)
                    store_vector(first, target, offset, LANE_COUNT)
                    store_vector(second, target, offset + LANE_COUNT, LANE_COUNT)
                else:
                    for index in range((width - offset) // 2):
                        target[offset + 2 * index] = scale * source[offset + LANE_ORDER[index]]
                        target[offset + 2 * index + 1] = scale * source[offset + LANE_COUNT + LANE_ORDER[index]]


@inline_function
def _transform_second_axis(workspace: Any, planes: Any, block_count: int, context: Context) -> None:
    size = context.grid[1]
    row_size = count_blocks(context.grid[2]) * ELEMENT_SIZE
    for plane in range(planes[0], planes[1] if size > 1 else 0):
        for block in range(block_count):
            column = advance_pointer(workspace, plane * size * row_size + block * ELEMENT_SIZE)
            transform_sequence(column, row_size, size, context.roots[1], context.scratch)


@separate_function(DOUBLES, DOUBLES, _PAIR, _PAIR, types.Tuple([DOUBLES, INTEGER]), _CONTEXT)
def transform_planes(workspace: Any, values: Any, plane_range: Any, steps: Any, program: Any, context: Context) -> None:
    """Transform the planes in `plane_range` along the second and the last axis.

    `steps` says whether to synthesise and whether to analyse. With both, `program`, which has the address and the
    number of its instructions, runs between them. With one, `values` is the output or the input.
    """
    is_synthesis, is_analysis = steps
    _, row_count, size = context.grid
    roots, panel, scratch = context.roots[2], context.panel, context.scratch
    resolved_block_count = (_count_resolved_parts(context) + ELEMENT_SIZE - 1) // ELEMENT_SIZE
    row_size = count_blocks(size) * ELEMENT_SIZE
    plane_count = LANE_COUNT if row_count % LANE_COUNT else 1
    for first_plane in range(plane_range[0], plane_range[1], plane_count):
        planes = (first_plane, min(first_plane + plane_count, plane_range[1]))
        if is_synthesis:
            _transform_second_axis(workspace, planes, resolved_block_count, context)
        last_row = planes[1] * row_count - 1
        for row in range(first_plane * row_count, last_row + 1, LANE_COUNT):
            rows = (row, min(row + 1, last_row), min(row + 2, last_row), min(row + 3, last_row))
            if is_synthesis:
                synthesise_rows(panel, workspace, rows, row_size, resolved_block_count, size, roots, scratch)
            else:
                read_values(panel, values, rows, size)
            run_program(program[0], program[1] if is_synthesis and is_analysis else 0, panel, size, scratch)
            if is_analysis:
                analyse_rows(workspace, rows, row_size, panel, size, roots, scratch)
            else:
                write_values(values, rows, size, panel)
        if is_analysis:
            _transform_second_axis(workspace, planes, count_blocks(size), context)
