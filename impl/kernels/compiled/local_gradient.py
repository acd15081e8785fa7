"""The backward pass of GELU and the gradient of W, in one pass over the gradient of a layer's output.

A task takes the same pairs of points as in the other kernels, so that a core reads the memory that it wrote.
"""

import math
from typing import Any

from .jit import ParallelKernel, advance_pointer, inline_function
from .launches import Launch
from .tiles import accumulate_tile, compute_pitch, list_rows, multiply_panel
from .vectors import LANE_COUNT, create_zeros, load_vector, store_vector

_BLOCK_ROWS = 64
"""The number of rows, each the channels of one sample at one point, that are copied to scratch memory at a time."""

_MAX_TASK_ROWS = 2**14
"""Each task has its own sum, so this limits the rounding error."""


@inline_function
def _multiply_by_slopes(packed: Any, pointers: Any, has_slopes: int, offset: int, row_count: int, width: int) -> None:
    """Write `row_count` rows of gradient x slopes, from `offset` on, to `product` and to the scratch memory."""
    product, gradient, slopes = pointers
    pitch = compute_pitch(width)
    stop_offset = offset + row_count * width
    for row in range(row_count):
        for column in range(0, width, LANE_COUNT):
            index = offset + row * width + column
            vector = load_vector(gradient, index, stop_offset - index)
            if has_slopes:
                vector = vector * load_vector(slopes, index, stop_offset - index)
                store_vector(vector, product, index, stop_offset - index)
            store_vector(vector, packed, row * pitch + column, LANE_COUNT)


@inline_function
def _add_products(sums: Any, field: Any, packed: Any, row_count: int, channels_in: int, channels_out: int) -> None:
    """Add the transpose of `row_count` rows of `field` times `packed` to `sums`, which has five spare rows."""
    pitch = compute_pitch(channels_out)
    for column in range(0, channels_out, LANE_COUNT):
        panel = advance_pointer(packed, column)
        for channel in range(0, channels_in, 6):
            rows = list_rows(channel, channels_in)
            lower_rows = list_rows(channel + 3, channels_in)
            tile, lower_tile = multiply_panel(field, rows, lower_rows, (1, channels_in), panel, pitch, row_count)
            accumulate_tile(tile, sums, channel * pitch + column, pitch)
            accumulate_tile(lower_tile, sums, (channel + 3) * pitch + column, pitch)


def _sum_tasks(first_task: int, stop_task: int, packed: Any, operands: Any) -> None:
    output, field = operands[:2]
    has_slopes, task_count, block_count, size, sample_count, channels_in, channels_out = operands[5:]
    pitch = compute_pitch(channels_out)
    sums = advance_pointer(packed, _BLOCK_ROWS * pitch)
    pair_count = size // 2 + 1
    for task in range(first_task, stop_task):
        for offset in range(0, (channels_in + 5) * pitch, LANE_COUNT):
            store_vector(create_zeros(sums), sums, offset, LANE_COUNT)
        first_index = task * block_count * pair_count // task_count
        stop_index = (task + 1) * block_count * pair_count // task_count
        for block in range(first_index // pair_count, (stop_index + pair_count - 1) // pair_count):
            first_pair = max(first_index - block * pair_count, 0)
            stop_pair = min(stop_index - block * pair_count, pair_count)
            point_ranges = (
                (first_pair, stop_pair),
                (max(size + 1 - stop_pair, pair_count), size + 1 - max(first_pair, 1)),
            )
            if stop_pair == pair_count:  # the two ranges are adjacent
                point_ranges = ((first_pair, point_ranges[1][1]), (0, 0))
            for first_point, stop_point in point_ranges:
                stop_row = (block * size + stop_point) * sample_count
                for row in range((block * size + first_point) * sample_count, stop_row, _BLOCK_ROWS):
                    row_count = min(_BLOCK_ROWS, stop_row - row)
                    _multiply_by_slopes(packed, operands[2:5], has_slopes, row * channels_out, row_count, channels_out)
                    rows = advance_pointer(field, row * channels_in)
                    _add_products(sums, rows, packed, row_count, channels_in, channels_out)
        for row in range(channels_out):
            for column in range(channels_in):
                output[(task * channels_out + row) * channels_in + column] = sums[column * pitch + row]


_KERNEL = ParallelKernel(_sum_tasks, pointer_count=5, integer_count=7)


def count_partial_sums(row_count: int, thread_count: int) -> int:
    """Return the number of tasks for a field with `row_count` points x samples."""
    return thread_count * math.ceil(row_count / (thread_count * _MAX_TASK_ROWS))


def plan_local_gradient(
    shape: tuple[int, int, int], matrix_shape: tuple[int, int], has_slopes: bool, thread_count: int
) -> Launch:
    """Return the launch of the gradient of W, for fields of `shape`, (blocks, points, samples), with their channels.

    Its arrays are the partial sums, (`count_partial_sums`, *`matrix_shape`), the input of W, a product, the gradient
    of the output, and the slopes. With `has_slopes`, the product receives the gradient times the slopes, and replaces
    the gradient in the sums.
    """
    channels_out, channels_in = matrix_shape
    task_count = count_partial_sums(math.prod(shape), thread_count)
    scratch_size = (_BLOCK_ROWS + channels_in + 5) * compute_pitch(channels_out)
    integers = (has_slopes, task_count, *shape, channels_in, channels_out)
    return Launch(_KERNEL, task_count, scratch_size, integers, task_count * channels_out * channels_in)
