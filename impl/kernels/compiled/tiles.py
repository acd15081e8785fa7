"""What the kernels on fields share: their partition into tasks, and sums in tiles of three vectors.

A field is a contiguous array (blocks, points, columns). On n equispaced points, the cosines at the points j and n - j
are equal and the sines are opposite. The kernels therefore process n // 2 + 1 pairs of points, in half of the
multiplications of a matrix product.
"""

import math
from typing import Any

from .jit import inline_function
from .vectors import LANE_COUNT, create_zeros, load_vector, store_vector

_MAX_TASK_COLUMNS = 1024


def partition_field(
    shape: tuple[int, int, int], function_count: int, group_width: int, thread_count: int, can_split_points: bool = True
) -> tuple[int, int, int]:
    """Return the number of tasks, the number of ranges of pairs, and the width of a range of columns.

    The width is a multiple of `group_width`. A task is one range of each kind in one block. With `can_split_points`,
    narrow ranges of columns are avoided, since the prefetcher of one core would take the cache lines of another.
    """
    block_count, size, column_count = shape
    range_count = math.ceil(column_count / _MAX_TASK_COLUMNS)
    has_few_tasks = block_count * range_count < 4 * thread_count
    if has_few_tasks and not can_split_points:
        range_count += -range_count % (thread_count // math.gcd(thread_count, block_count))
    width = group_width * math.ceil(math.ceil(column_count / group_width) / range_count)
    segment_count = (
        min(thread_count, math.ceil(size / max(1, function_count) / 2)) if has_few_tasks and can_split_points else 1
    )
    return block_count * math.ceil(column_count / width) * segment_count, segment_count, width


@inline_function
def locate_task(task: int, size: int, column_count: int, segment_count: int, width: int) -> tuple[int, ...]:
    """Return the block, the index of the range of pairs, its bounds, the first column and the width of `task`."""
    range_count = (column_count + width - 1) // width
    segment = task // range_count % segment_count
    first_pair = segment * (size // 2 + 1) // segment_count
    stop_pair = (segment + 1) * (size // 2 + 1) // segment_count
    first_column = task % range_count * width
    block = task // (range_count * segment_count)
    return block, segment, first_pair, stop_pair, first_column, min(width, column_count - first_column)


@inline_function
def compute_pitch(width: int) -> int:
    """Return the stride of rows of `width` in scratch memory. A vector may start at any column.

    It is an odd number of cache lines, so that the rows do not compete for the same cache set.
    """
    return (((width + LANE_COUNT - 1) // LANE_COUNT + 1) | 1) * LANE_COUNT


@inline_function
def copy_rows(target: Any, pitch: int, source: Any, offset: int, stride: int, row_count: int, width: int) -> None:
    """Copy `row_count` rows of `width`, from `source[offset]` on, to the scratch memory `target`."""
    for row in range(row_count):
        for column in range(0, width, LANE_COUNT):
            vector = load_vector(source, offset + row * stride + column, width - column)
            store_vector(vector, target, row * pitch + column, LANE_COUNT)


@inline_function
def list_rows(first_row: int, stop_row: int) -> tuple[int, int, int]:
    """Return the three rows of a tile. A tile at the edge repeats its last row."""
    return min(first_row, stop_row - 1), min(first_row + 1, stop_row - 1), min(first_row + 2, stop_row - 1)


@inline_function
def create_tile(pointer: Any) -> Any:
    """Return a tile of zeros with the dtype of `pointer`."""
    zeros = create_zeros(pointer)
    return zeros, zeros, zeros


@inline_function
def add_outer_product(tile: Any, factors: Any, offset: int, rows: Any, stride: int, vector: Any) -> Any:
    """Return `tile` plus `vector` times `factors[offset + row * stride]` for each of `rows`."""
    return (
        tile[0] + factors[offset + rows[0] * stride] * vector,
        tile[1] + factors[offset + rows[1] * stride] * vector,
        tile[2] + factors[offset + rows[2] * stride] * vector,
    )


@inline_function
def accumulate_tile(tile: Any, scratch: Any, offset: int, pitch: int) -> None:
    """Add `tile` to three rows of `scratch`. Summing in two levels limits the rounding error of a long sum."""
    store_vector(load_vector(scratch, offset, LANE_COUNT) + tile[0], scratch, offset, LANE_COUNT)
    offset += pitch
    store_vector(load_vector(scratch, offset, LANE_COUNT) + tile[1], scratch, offset, LANE_COUNT)
    offset += pitch
    store_vector(load_vector(scratch, offset, LANE_COUNT) + tile[2], scratch, offset, LANE_COUNT)


@inline_function
def multiply_panel(
    left: Any, rows: Any, lower_rows: Any, strides: Any, panel: Any, pitch: int, inner_size: int
) -> tuple[Any, Any]:
    """Return the tiles of `rows` and `lower_rows` in the product of the matrix `left` with `panel`.

    `strides` are those of the rows and the columns of `left`. `panel` is `inner_size` vectors in scratch memory.
    """
    tile = lower_tile = create_tile(panel)
    for index in range(inner_size):
        vector = load_vector(panel, index * pitch, LANE_COUNT)
        tile = add_outer_product(tile, left, index * strides[1], rows, strides[0], vector)
        lower_tile = add_outer_product(lower_tile, left, index * strides[1], lower_rows, strides[0], vector)
    return tile, lower_tile
