"""The sums of a field against cosines and sines along one axis."""

from typing import Any

from .jit import ParallelKernel, advance_pointer, inline_function
from .launches import Launch
from .tiles import (
    accumulate_tile,
    add_outer_product,
    compute_pitch,
    create_tile,
    list_rows,
    locate_task,
    partition_field,
)
from .vectors import LANE_COUNT, create_zeros, load_vector, store_vector

_BLOCK_POINTS = 48
"""The number of pairs of points that are folded at a time."""

_BLOCK_COLUMNS = 8 * LANE_COUNT
_PITCH = compute_pitch(_BLOCK_COLUMNS)
_ODD_OFFSET = _BLOCK_POINTS * _PITCH


@inline_function
def _fold_points(folded: Any, field: Any, stride: int, size: int, first_point: int, count: int, width: int) -> None:
    """Store the even part of `field` at `count` points in `folded`, and the odd part `_ODD_OFFSET` after it."""
    for index in range(count):
        point = first_point + index
        has_mirror = 0 < 2 * point < size
        for column in range(0, width, LANE_COUNT):
            vector = load_vector(field, point * stride + column, width - column)
            mirror = (
                load_vector(field, (size - point) * stride + column, width - column)
                if has_mirror
                else create_zeros(field)
            )
            store_vector(vector + mirror, folded, index * _PITCH + column, LANE_COUNT)
            store_vector(vector - mirror, folded, _ODD_OFFSET + index * _PITCH + column, LANE_COUNT)


@inline_function
def _add_products(
    sums: Any, pitch: int, table: Any, function_count: int, cosine_count: int, folded: Any, count: int, width: int
) -> None:
    """Add the products of `count` rows of `table` with `folded` to `sums`, where two spare rows precede the sines."""
    for column in range(0, width, LANE_COUNT):
        for row in range(0, cosine_count, 3):
            cosine_rows = list_rows(row, cosine_count)
            sine_rows = list_rows(cosine_count + row, function_count)
            even = odd = create_tile(table)
            for index in range(count):
                vector = load_vector(folded, index * _PITCH + column, LANE_COUNT)
                even = add_outer_product(even, table, index * function_count, cosine_rows, 1, vector)
                vector = load_vector(folded, _ODD_OFFSET + index * _PITCH + column, LANE_COUNT)
                odd = add_outer_product(odd, table, index * function_count, sine_rows, 1, vector)
            accumulate_tile(even, sums, row * pitch + column, pitch)
            accumulate_tile(odd, sums, (cosine_count + 2 + row) * pitch + column, pitch)


def _analyse_tasks(first_task: int, stop_task: int, folded: Any, operands: Any) -> None:
    output, field, table, block_count, size, function_count, cosine_count, stride, segment_count, task_width = operands
    pitch = compute_pitch(task_width)
    sums = advance_pointer(folded, 2 * _ODD_OFFSET)
    for task in range(first_task, stop_task):
        block, segment, first_pair, stop_pair, first_column, width = locate_task(
            task, size, stride, segment_count, task_width
        )
        for offset in range(0, 2 * (cosine_count + 2) * pitch, LANE_COUNT):
            store_vector(create_zeros(sums), sums, offset, LANE_COUNT)
        for first_point in range(first_pair, stop_pair, _BLOCK_POINTS):
            point_count = min(_BLOCK_POINTS, stop_pair - first_point)
            rows = advance_pointer(table, first_point * function_count)
            for column in range(0, width, _BLOCK_COLUMNS):
                column_count = min(_BLOCK_COLUMNS, width - column)
                source = advance_pointer(field, block * size * stride + first_column + column)
                _fold_points(folded, source, stride, size, first_point, point_count, column_count)
                target = advance_pointer(sums, column)
                _add_products(target, pitch, rows, function_count, cosine_count, folded, point_count, column_count)
        for row in range(function_count):
            offset = (row if row < cosine_count else row + 2) * pitch
            output_offset = ((segment * block_count + block) * function_count + row) * stride + first_column
            for column in range(0, width, LANE_COUNT):
                vector = load_vector(sums, offset + column, LANE_COUNT)
                store_vector(vector, output, output_offset + column, width - column)


_KERNEL = ParallelKernel(_analyse_tasks, pointer_count=3, integer_count=7)


def plan_analysis(
    shape: tuple[int, int, int], function_count: int, cosine_count: int, thread_count: int, allows_segments: bool
) -> tuple[Launch, int]:
    """Return the launch of `table.T @ field`, and its number of segments, which is 1 unless `allows_segments`.

    Its arrays are the output, `field` and `table`. `field` has the `shape` (blocks, points, columns). `table` is
    (points, functions), with `cosine_count` cosines and then at most as many sines. The output is (segments, blocks,
    functions, columns), and the product is the sum of its segments.
    """
    block_count, size, column_count = shape
    task_count, segment_count, width = partition_field(shape, function_count, LANE_COUNT, thread_count, allows_segments)
    scratch_size = 2 * _ODD_OFFSET + 2 * (cosine_count + 2) * compute_pitch(width)
    sizes = (block_count, size, function_count, cosine_count, column_count, segment_count, width)
    output_size = segment_count * block_count * function_count * column_count
    return Launch(_KERNEL, task_count, scratch_size, sizes, output_size), segment_count
