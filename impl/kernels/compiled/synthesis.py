"""A series of cosines and sines along one axis, plus W v, and then GELU, in one pass over the output.

The points j and n - j share their sums of cosines and of sines, which halves the multiplications of the series.
"""

from typing import Any

from .gelu import compute_gelu
from .jit import ParallelKernel, advance_pointer, inline_function
from .launches import Launch, LocalTerm
from .tiles import (
    add_outer_product,
    compute_pitch,
    copy_rows,
    create_tile,
    list_rows,
    locate_task,
    partition_field,
)
from .vectors import LANE_COUNT, load_vector, store_vector

_NO_LOCAL_TERM = LocalTerm(LANE_COUNT, 0, is_transposed=False, has_gelu=False)


@inline_function
def _mirror_points(points: Any, size: int) -> tuple[int, int, int]:
    return (
        size - points[0] if points[0] else 0,
        size - points[1] if points[1] else 0,
        size - points[2] if points[2] else 0,
    )


@inline_function
def _sum_series(table: Any, points: Any, function_count: int, cosine_count: int, amplitudes: Any, pitch: int) -> Any:
    """Return the tiles of the series at `points` and at their mirror images."""
    even = odd = create_tile(table)
    sine_count = function_count - cosine_count
    for row in range(sine_count):
        vector = load_vector(amplitudes, row * pitch, LANE_COUNT)
        even = add_outer_product(even, table, row, points, function_count, vector)
        vector = load_vector(amplitudes, (cosine_count + row) * pitch, LANE_COUNT)
        odd = add_outer_product(odd, table, cosine_count + row, points, function_count, vector)
    for row in range(sine_count, cosine_count):
        vector = load_vector(amplitudes, row * pitch, LANE_COUNT)
        even = add_outer_product(even, table, row, points, function_count, vector)
    sums = (even[0] + odd[0], even[1] + odd[1], even[2] + odd[2])
    differences = (even[0] - odd[0], even[1] - odd[1], even[2] - odd[2])
    return sums, differences


@inline_function
def _load_tile(field: Any, offset: int, points: Any, stride: int, count: int) -> Any:
    return (
        load_vector(field, offset + points[0] * stride, count),
        load_vector(field, offset + points[1] * stride, count),
        load_vector(field, offset + points[2] * stride, count),
    )


@inline_function
def _store_tile(tile: Any, output: Any, offset: int, points: Any, stride: int, count: int) -> None:
    store_vector(tile[0], output, offset + points[0] * stride, count)
    store_vector(tile[1], output, offset + points[1] * stride, count)
    store_vector(tile[2], output, offset + points[2] * stride, count)


@inline_function
def _apply_gelu_to_vector(output: Any, slopes: Any, offset: int, count: int) -> None:
    value, slope = compute_gelu(load_vector(output, offset, count))
    store_vector(value, output, offset, count)
    store_vector(slope, slopes, offset, count)


@inline_function
def _apply_gelu(output: Any, slopes: Any, offset: int, width: int) -> None:
    remainder = width % LANE_COUNT
    for column in range(0, width - remainder, LANE_COUNT):  # a constant count needs no mask
        _apply_gelu_to_vector(output, slopes, offset + column, LANE_COUNT)
    if remainder:
        _apply_gelu_to_vector(output, slopes, offset + width - remainder, remainder)


def _synthesise_tasks(first_task: int, stop_task: int, packed_matrix: Any, operands: Any) -> None:
    output, amplitudes, table, matrix, field, slopes = operands[:6]
    group_width, channel_count, is_transposed, has_gelu = operands[6:10]
    size, function_count, cosine_count, stride, segment_count, task_width, has_addend = operands[10:]
    row_stride, column_stride = (1, group_width) if is_transposed else (channel_count, 1)
    matrix_pitch = compute_pitch(group_width)
    for column in range(channel_count):
        for row in range(group_width):
            packed_matrix[column * matrix_pitch + row] = matrix[row * row_stride + column * column_stride]
    packed_amplitudes = advance_pointer(packed_matrix, channel_count * matrix_pitch)
    pitch = compute_pitch(task_width)
    field_stride = stride // group_width * channel_count
    for task in range(first_task, stop_task):
        block, _, first_pair, stop_pair, first_column, width = locate_task(
            task, size, stride, segment_count, task_width
        )
        source = block * function_count * stride + first_column
        copy_rows(packed_amplitudes, pitch, amplitudes, source, stride, function_count, width)
        target = block * size * stride + first_column
        first_field_offset = block * size * field_stride + first_column // group_width * channel_count
        for first_point in range(first_pair, stop_pair, 3):
            points = list_rows(first_point, stop_pair)
            mirrors = _mirror_points(points, size)
            field_offset = first_field_offset
            for group_column in range(0, width, group_width):
                for channel in range(0, group_width, LANE_COUNT):
                    column = group_column + channel
                    panel = advance_pointer(packed_amplitudes, column)
                    if has_addend:
                        tile = _load_tile(amplitudes, target + column, points, stride, width - column)
                        mirror_tile = _load_tile(amplitudes, target + column, mirrors, stride, width - column)
                    else:
                        tile, mirror_tile = _sum_series(table, points, function_count, cosine_count, panel, pitch)
                    for index in range(channel_count):
                        vector = load_vector(packed_matrix, index * matrix_pitch + channel, LANE_COUNT)
                        offset = field_offset + index
                        tile = add_outer_product(tile, field, offset, points, field_stride, vector)
                        mirror_tile = add_outer_product(mirror_tile, field, offset, mirrors, field_stride, vector)
                    # The next group overwrites the lanes beyond this one.
                    _store_tile(mirror_tile, output, target + column, mirrors, stride, width - column)
                    _store_tile(tile, output, target + column, points, stride, width - column)
                field_offset += channel_count
            for point in range(first_point, (points[2] + 1) * has_gelu):
                for side in range(2 if 0 < 2 * point < size else 1):
                    _apply_gelu(output, slopes, target + (size - point if side else point) * stride, width)


_KERNEL = ParallelKernel(_synthesise_tasks, pointer_count=6, integer_count=11)


def plan_synthesis(
    shape: tuple[int, int, int], function_count: int, cosine_count: int, thread_count: int, local: LocalTerm | None
) -> Launch:
    """Return the launch that fills an output of `shape`, (blocks, points, columns), with `table @ amplitudes` + W v.

    Its arrays are the output, `amplitudes`, the `table` of `plan_analysis`, W, v, and the slopes, which receive the
    derivative of GELU. Without `local` the last three are ignored, and without GELU the last one.
    """
    return _plan_launch(shape, function_count, cosine_count, thread_count, local or _NO_LOCAL_TERM, has_addend=False)


def plan_pointwise_terms(shape: tuple[int, int, int], thread_count: int, local: LocalTerm, has_addend: bool) -> Launch:
    """Return `plan_synthesis` without a series. With `has_addend`, an array of `shape` replaces it and `amplitudes`."""
    return _plan_launch(shape, 0, 0, thread_count, local, has_addend)


def _plan_launch(
    shape: tuple[int, int, int],
    function_count: int,
    cosine_count: int,
    thread_count: int,
    local: LocalTerm,
    has_addend: bool,
) -> Launch:
    block_count, size, column_count = shape
    task_count, segment_count, width = partition_field(shape, function_count, local.channels_out, thread_count)
    scratch_size = local.channels_in * compute_pitch(local.channels_out) + function_count * compute_pitch(width)
    sizes = (size, function_count, cosine_count, column_count, segment_count, width)
    return Launch(_KERNEL, task_count, scratch_size, (*local, *sizes, has_addend), block_count * size * column_count)
