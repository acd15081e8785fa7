"""Linear combinations of up to `MAX_TERM_COUNT` contiguous float64 arrays, (samples, modes), in one pass."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor

from .jit import ParallelKernel, advance_pointer, inline_function
from .vectors import DOUBLE_LANE_COUNT as LANE_COUNT
from .vectors import create_zeros, load_vector, store_vector

MAX_TERM_COUNT = 8

_MIN_TASK_VALUES = 2**11
"""A thread with fewer values takes longer to start than it saves."""

_PAIR_SIZE = 2 * LANE_COUNT

_get_layout = attrgetter("nbytes", "dtype", "is_cpu")


def count_tasks(value_count: int) -> int:
    """Return the number of threads that repay their start for `value_count` values."""
    return max(1, value_count // _MIN_TASK_VALUES)


def list_addresses(tensors: Sequence[Tensor], value_count: int, min_length: int = 0) -> list[int]:
    """Return the addresses of `tensors`, padded with 0. Each must hold `value_count` contiguous float64 values."""
    expected = (8 * value_count, torch.float64, True)
    for tensor in tensors:
        if _get_layout(tensor) != expected or not tensor.is_contiguous():
            raise ValueError(
                f"expected {value_count} contiguous float64 values on the CPU, "
                f"got {tensor.type()} of shape {tuple(tensor.shape)} with strides {tensor.stride()}"
            )
    return [*map(Tensor.data_ptr, tensors), *[0] * (min_length - len(tensors))]


@inline_function
def _sum_terms(weights: Any, stride: int, terms: Any, term_count: int, offset: int, widths: Any) -> Any:
    first = load_vector(terms[0], offset, widths[0])
    second = load_vector(terms[0], offset + LANE_COUNT, widths[1])
    if term_count:
        first = first * load_vector(weights, 0, widths[0])
        second = second * load_vector(weights, LANE_COUNT, widths[1])
    for index in range(1, MAX_TERM_COUNT):  # the constant lets LLVM unroll the loop
        if index >= term_count:
            break
        row, term = advance_pointer(weights, index * stride), advance_pointer(terms[index], offset)
        first = first + load_vector(row, 0, widths[0]) * load_vector(term, 0, widths[0])
        second = second + load_vector(row, LANE_COUNT, widths[1]) * load_vector(term, LANE_COUNT, widths[1])
    return first, second


@inline_function
def sum_vector_pairs(weights: Any, stride: int, terms: Any, term_count: int, offset: int, width: int) -> Any:
    """Return the sum of the two vectors at `offset` of `terms`, times those of `weights`, which are `stride` apart.

    The lanes from `width` on are 0. If `term_count` is 0, the result is the first term, without a weight.
    """
    if width >= _PAIR_SIZE:
        return _sum_terms(weights, stride, terms, term_count, offset, (LANE_COUNT, LANE_COUNT))
    return _sum_terms(weights, stride, terms, term_count, offset, (width, width - LANE_COUNT))


@inline_function
def sum_products(sums: Any, weights: Any, stride: int, terms: Any, term_count: int, offset: int, count: int) -> None:
    """Write `count` values of the combination to `sums`, from `offset` of each term and rows of `weights` on."""
    stop = count - count % _PAIR_SIZE
    for mode in range(0, stop, _PAIR_SIZE):
        pair = sum_vector_pairs(advance_pointer(weights, mode), stride, terms, term_count, offset + mode, _PAIR_SIZE)
        store_vector(pair[0], sums, mode, LANE_COUNT)
        store_vector(pair[1], sums, mode + LANE_COUNT, LANE_COUNT)
    for mode in range(stop, count):
        total = 0.0
        for index in range(term_count):
            total += weights[index * stride + mode] * terms[index][offset + mode]
        sums[mode] = total


@inline_function
def subtract_squares(matrix: Any, terms: Any, term_count: int, offset: int, count: int, scratch: Any) -> Any:
    """Return the squared norm of the combination with the first row of `matrix`, minus that with the second row."""
    first_squares = second_squares = create_zeros(matrix)
    for start in range(offset, offset + count, LANE_COUNT):
        first = second = create_zeros(matrix)
        for index in range(MAX_TERM_COUNT):
            if index >= term_count:
                break
            vector = load_vector(terms[index], start, offset + count - start)
            first = first + matrix[index] * vector
            second = second + matrix[term_count + index] * vector
        first_squares = first_squares + first * first
        second_squares = second_squares + second * second
    store_vector(first_squares - second_squares, scratch, 0, LANE_COUNT)
    return (scratch[0] + scratch[1]) + (scratch[2] + scratch[3])


def _combine_tasks(first_task: int, stop_task: int, _: Any, operands: Any) -> None:
    output, weights, term_count, value_count, mode_count, task_count = operands[8:]
    offset = first_task * value_count // task_count
    stop = stop_task * value_count // task_count
    while offset < stop:
        mode = offset % mode_count
        count = min(mode_count - mode, stop - offset)
        sums = advance_pointer(output, offset)
        sum_products(sums, advance_pointer(weights, mode), mode_count, operands[:8], term_count, offset, count)
        offset += count


def _measure_tasks(first_task: int, stop_task: int, scratch: Any, operands: Any) -> None:
    output, matrix, term_count, mode_count, sample_count, task_count = operands[8:]
    for sample in range(first_task * sample_count // task_count, stop_task * sample_count // task_count):
        output[sample] = subtract_squares(matrix, operands[:8], term_count, sample * mode_count, mode_count, scratch)


_COMBINATION = ParallelKernel(_combine_tasks, pointer_count=10, integer_count=4, dtype=torch.float64)
_NORMS = ParallelKernel(_measure_tasks, pointer_count=10, integer_count=4, dtype=torch.float64)


def combine_terms(weights: Tensor, terms: Sequence[Tensor]) -> Tensor:
    """Return the sum of `weights[i] * terms[i]`. `weights` is (terms, *modes), and each term (*batch, *modes)."""
    output = torch.empty_like(terms[0])
    mode_count = weights.numel() // len(terms)
    value_count = output.numel() // mode_count * mode_count
    task_count = count_tasks(value_count)
    addresses = list_addresses(terms, value_count, MAX_TERM_COUNT)
    addresses += (output.data_ptr(), *list_addresses([weights], len(terms) * mode_count))
    _COMBINATION.run_tasks(task_count, 1, *addresses, len(terms), value_count, mode_count, task_count)
    return output


def compare_norms(matrix: Tensor, terms: Sequence[Tensor], mode_count: int) -> Tensor:
    """Return `subtract_squares` for each sample. `matrix` is (2, terms)."""
    sample_count = terms[0].numel() // mode_count
    output = matrix.new_empty(sample_count)
    task_count = min(sample_count, count_tasks(sample_count * mode_count))
    addresses = list_addresses(terms, sample_count * mode_count, MAX_TERM_COUNT)
    addresses += (output.data_ptr(), *list_addresses([matrix], 2 * len(terms)))
    _NORMS.run_tasks(task_count, LANE_COUNT, *addresses, len(terms), mode_count, sample_count, task_count)
    return output
