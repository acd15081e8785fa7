"""Complex DFTs of any length by Stockham's algorithm, in float32 or float64, with one sequence in each lane.

An element is a pair of vectors: the real parts, and the imaginary parts, which follow them in memory. For sequences of
`length`, `roots` has the real and the imaginary part of exp(-i pi j / length) for each j < 2 `length`.
"""

import math
from collections.abc import Callable
from typing import Any

from .jit import INTEGER, advance_pointer, inline_function, separate_function
from .vectors import create_zeros, get_lane_count, load_vector, store_vector

_SCRATCH_PADDING = 5
"""The number of elements between two sequences in scratch memory, which keeps them in different cache sets."""

_THIRD_SINE = math.sin(math.tau / 3)
_FIFTH_COSINES = (math.cos(math.tau / 5), math.cos(2 * math.tau / 5))
_FIFTH_SINES = (math.sin(math.tau / 5), math.sin(2 * math.tau / 5))


def count_scratch_elements(length: int) -> int:
    """Return the number of elements of scratch memory that a transform needs."""
    return 3 * (length + _SCRATCH_PADDING)


@inline_function
def load_element(sequence: Any, offset: int) -> Any:
    lane_count = get_lane_count(sequence)
    return load_vector(sequence, offset, lane_count), load_vector(sequence, offset + lane_count, lane_count)


@inline_function
def store_element(element: Any, sequence: Any, offset: int) -> None:
    lane_count = get_lane_count(sequence)
    store_vector(element[0], sequence, offset, lane_count)
    store_vector(element[1], sequence, offset + lane_count, lane_count)


@inline_function
def rotate_element(element: Any, roots: Any, exponent: int) -> Any:
    """Return `element` times the root of unity with this `exponent`."""
    cosine = roots[2 * exponent]
    sine = roots[2 * exponent + 1]
    return element[0] * cosine - element[1] * sine, element[0] * sine + element[1] * cosine


@inline_function
def _add_and_subtract(left: Any, right: Any) -> Any:
    return (left[0] + right[0], left[1] + right[1]), (left[0] - right[0], left[1] - right[1])


@inline_function
def _subtract_and_add_rotated(left: Any, right: Any) -> Any:
    """Return left - i right and left + i right."""
    return (left[0] + right[1], left[1] - right[0]), (left[0] - right[1], left[1] + right[0])


@inline_function
def _add_multiple(total: Any, factor: Any, element: Any) -> Any:
    return total[0] + factor * element[0], total[1] + factor * element[1]


@inline_function
def _scale_element(factor: Any, element: Any) -> Any:
    return factor * element[0], factor * element[1]


@inline_function
def _fold_elements(source: Any, first_offset: int, second_offset: int) -> Any:
    return _add_and_subtract(load_element(source, first_offset), load_element(source, second_offset))


@inline_function
def _transform_two(source: Any, step: int) -> Any:
    return _fold_elements(source, 0, step)


@inline_function
def _transform_three(source: Any, step: int) -> Any:
    first = load_element(source, 0)
    total, difference = _fold_elements(source, step, 2 * step)
    second, third = _subtract_and_add_rotated(
        _add_multiple(first, -0.5, total), _scale_element(_THIRD_SINE, difference)
    )
    return _add_and_subtract(first, total)[0], second, third


@inline_function
def _transform_four(source: Any, step: int) -> Any:
    even_sum, even_difference = _fold_elements(source, 0, 2 * step)
    odd_sum, odd_difference = _fold_elements(source, step, 3 * step)
    first, third = _add_and_subtract(even_sum, odd_sum)
    second, fourth = _subtract_and_add_rotated(even_difference, odd_difference)
    return first, second, third, fourth


@inline_function
def _transform_five(source: Any, step: int) -> Any:
    first = load_element(source, 0)
    outer_sum, outer_difference = _fold_elements(source, step, 4 * step)
    inner_sum, inner_difference = _fold_elements(source, 2 * step, 3 * step)
    second, fifth = _subtract_and_add_rotated(
        _add_multiple(_add_multiple(first, _FIFTH_COSINES[0], outer_sum), _FIFTH_COSINES[1], inner_sum),
        _add_multiple(_scale_element(_FIFTH_SINES[0], outer_difference), _FIFTH_SINES[1], inner_difference),
    )
    third, fourth = _subtract_and_add_rotated(
        _add_multiple(_add_multiple(first, _FIFTH_COSINES[1], outer_sum), _FIFTH_COSINES[0], inner_sum),
        _add_multiple(_scale_element(_FIFTH_SINES[1], outer_difference), -_FIFTH_SINES[0], inner_difference),
    )
    return _add_and_subtract(first, _add_and_subtract(outer_sum, inner_sum)[0])[0], second, third, fourth, fifth


def _define_stage(transform: Callable[[Any, int], Any], radix: int) -> Any:
    """Return a stage whose DFTs of `radix` elements are computed by `transform`."""

    def run_stage(target: Any, source: Any, strides: Any, roots: Any, group_count: int, width: int) -> None:
        """`width` is the product of the radices of the preceding stages."""
        target_stride, source_stride = strides
        source_step = group_count * width * source_stride
        target_step = width * target_stride
        for _ in range(width):
            elements = transform(source, source_step)
            for frequency in range(radix):
                store_element(elements[frequency], target, frequency * target_step)
            source = advance_pointer(source, source_stride)
            target = advance_pointer(target, target_stride)
        for exponent in range(2 * width, 2 * width * group_count, 2 * width):
            target = advance_pointer(target, (radix - 1) * target_step)
            for _ in range(width):
                elements = transform(source, source_step)
                store_element(elements[0], target, 0)
                for frequency in range(1, radix):
                    element = rotate_element(elements[frequency], roots, frequency * exponent)
                    store_element(element, target, frequency * target_step)
                source = advance_pointer(source, source_stride)
                target = advance_pointer(target, target_stride)

    run_stage.__qualname__ += f"_{radix}"
    return inline_function(run_stage)


_run_radix_2 = _define_stage(_transform_two, 2)
_run_radix_3 = _define_stage(_transform_three, 3)
_run_radix_4 = _define_stage(_transform_four, 4)
_run_radix_5 = _define_stage(_transform_five, 5)


@inline_function
def _sum_folded_terms(first: Any, folded: Any, roots: Any, root_step: int, radix: int, frequency: int) -> Any:
    """Return the DFT at `frequency` and its negative, and then the same for `frequency` + 1."""
    element_size = 2 * get_lane_count(folded)
    cosine_part = next_cosine_part = first
    sine_part = next_sine_part = (create_zeros(folded), create_zeros(folded))
    phase = next_phase = 0
    for term in range(radix // 2):
        phase += frequency if phase + frequency < radix else frequency - radix
        next_phase += frequency + 1 if next_phase + frequency + 1 < radix else frequency + 1 - radix
        total = load_element(folded, 2 * term * element_size)
        difference = load_element(folded, (2 * term + 1) * element_size)
        cosine_part = _add_multiple(cosine_part, roots[phase * root_step], total)
        sine_part = _add_multiple(sine_part, roots[phase * root_step + 1], difference)
        next_cosine_part = _add_multiple(next_cosine_part, roots[next_phase * root_step], total)
        next_sine_part = _add_multiple(next_sine_part, roots[next_phase * root_step + 1], difference)
    return (
        _subtract_and_add_rotated(cosine_part, sine_part)[::-1],
        _subtract_and_add_rotated(next_cosine_part, next_sine_part)[::-1],
    )


@inline_function
def _run_odd_radix(
    target: Any, source: Any, strides: Any, roots: Any, group_count: int, width: int, radix: int, folded: Any
) -> None:
    """Run a stage for any odd `radix`. The terms j and -j have equal cosines and opposite sines."""
    target_stride, source_stride = strides
    element_size = 2 * get_lane_count(folded)
    step = group_count * width
    for group in range(group_count):
        exponent = 2 * group * width
        for index in range(group * width, (group + 1) * width):
            first = load_element(source, index * source_stride)
            for term in range(1, radix // 2 + 1):
                total, difference = _fold_elements(
                    source, (index + term * step) * source_stride, (index + (radix - term) * step) * source_stride
                )
                store_element(total, folded, (2 * term - 2) * element_size)
                store_element(difference, folded, (2 * term - 1) * element_size)
            start = index + (radix - 1) * group * width
            for first_frequency in range(0, radix // 2 + 1, 2):
                pairs = _sum_folded_terms(first, folded, roots, 4 * step, radix, first_frequency)
                for pair_index in range(2):
                    frequency = first_frequency + pair_index
                    if frequency <= radix // 2:
                        negative = radix - frequency if frequency else 0
                        element = rotate_element(pairs[pair_index][1], roots, negative * exponent)
                        store_element(element, target, (start + negative * width) * target_stride)
                        element = rotate_element(pairs[pair_index][0], roots, frequency * exponent)
                        store_element(element, target, (start + frequency * width) * target_stride)


@inline_function
def _split_length(length: int) -> tuple[int, int]:
    """Return the radix of the next stage, and `length` divided by it. Each constant divisor avoids a division."""
    if length % 4 == 0:
        return 4, length // 4
    if length % 2 == 0:
        return 2, length // 2
    if length % 3 == 0:
        return 3, length // 3
    if length % 5 == 0:
        return 5, length // 5
    radix = min(7, length)
    while length % radix:
        radix += 2
    return radix, length // radix


def _transform_sequence(sequence: Any, stride: int, length: int, roots: Any, scratch: Any) -> None:
    """Replace the `length` elements of `sequence`, which are `stride` values apart, with their DFT."""
    element_size = 2 * get_lane_count(scratch)
    target = scratch
    spare = advance_pointer(target, (length + _SCRATCH_PADDING) * element_size)
    folded = advance_pointer(spare, (length + _SCRATCH_PADDING) * element_size)
    source = sequence
    source_stride = stride
    width = 1
    while length > 1:
        radix, length = _split_length(length)
        if length == 1:
            target = sequence
        strides = (stride if length == 1 else element_size, source_stride)
        if radix == 4:
            _run_radix_4(target, source, strides, roots, length, width)
        elif radix == 2:
            _run_radix_2(target, source, strides, roots, length, width)
        elif radix == 3:
            _run_radix_3(target, source, strides, roots, length, width)
        elif radix == 5:
            _run_radix_5(target, source, strides, roots, length, width)
        else:
            _run_odd_radix(target, source, strides, roots, length, width, radix, folded)
        source, target, spare = target, spare, target
        source_stride = element_size
        width *= radix


def compile_transform(pointer_type: Any) -> Any:
    """Return `_transform_sequence` for the dtype of `pointer_type`, as a function that kernels can call."""
    return separate_function(pointer_type, INTEGER, INTEGER, pointer_type, pointer_type)(_transform_sequence)
