"""The analysis and the synthesis along one axis by FFTs, for many cosines and sines on an even number of points.

A task transforms `LANE_COUNT` columns, one in each lane. The even and the odd points of a column are the real and the
imaginary parts of a complex sequence of half the length, so columns never mix. In scratch memory an element of that
sequence is two vectors.
"""

import math
from typing import Any

from .jit import FLOATS, ParallelKernel, advance_pointer, inline_function
from .launches import Launch
from .stockham import compile_transform, count_scratch_elements, load_element, rotate_element, store_element
from .vectors import LANE_COUNT, create_zeros, load_vector, store_vector

_ELEMENT_SIZE = 2 * LANE_COUNT

_transform_sequence = compile_transform(FLOATS)


@inline_function
def _locate_wavenumber(table: Any, size: int, cosine_count: int, row: int) -> tuple[int, int, int, int]:
    """Return the wavenumber k of the cosine `row`, the offsets of k and -k, and the row of its sine or -1."""
    wavenumber = int(table[2 * size + row])
    length = size // 2
    if not 0 < wavenumber < length:
        return wavenumber, 0, 0, -1
    sine_row = cosine_count + row - (table[2 * size] == 0)
    return wavenumber, wavenumber * _ELEMENT_SIZE, (length - wavenumber) * _ELEMENT_SIZE, sine_row


@inline_function
def _write_amplitudes(output: Any, spectrum: Any, table: Any, sizes: Any, count: int) -> None:
    """Combine the transforms of the even and the odd points, which are the two Hermitian parts of `spectrum`."""
    size, cosine_count, stride = sizes
    for row in range(cosine_count):
        wavenumber, offset, mirror_offset, sine_row = _locate_wavenumber(table, size, cosine_count, row)
        element = load_element(spectrum, offset)
        mirror = load_element(spectrum, mirror_offset)
        odd = rotate_element((element[1] + mirror[1], mirror[0] - element[0]), table, wavenumber)
        store_vector(0.5 * (element[0] + mirror[0] + odd[0]), output, row * stride, count)
        if sine_row >= 0:
            store_vector(0.5 * (element[1] - mirror[1] + odd[1]), output, sine_row * stride, count)


@inline_function
def _read_amplitudes(spectrum: Any, amplitudes: Any, table: Any, sizes: Any, count: int) -> None:
    """Apply the adjoint of `_write_amplitudes`, with the real and imaginary parts of `spectrum` exchanged."""
    size, cosine_count, stride = sizes
    zeros = create_zeros(spectrum)
    for offset in range(0, size * LANE_COUNT, _ELEMENT_SIZE):
        store_element((zeros, zeros), spectrum, offset)
    for row in range(cosine_count):
        wavenumber, offset, mirror_offset, sine_row = _locate_wavenumber(table, size, cosine_count, row)
        real = 0.5 * load_vector(amplitudes, row * stride, count)
        imaginary = 0.5 * load_vector(amplitudes, sine_row * stride, count) if sine_row >= 0 else zeros
        odd_imaginary, odd_real = rotate_element((imaginary, real), table, wavenumber)
        element = load_element(spectrum, offset)
        store_element((element[0] + imaginary + odd_real, element[1] + real - odd_imaginary), spectrum, offset)
        mirror = load_element(spectrum, mirror_offset)
        store_element((mirror[0] - imaginary + odd_real, mirror[1] + real + odd_imaginary), spectrum, mirror_offset)


def _transform_columns(first_task: int, stop_task: int, sequence: Any, operands: Any) -> None:
    output, source, table, is_synthesis, size, function_count, cosine_count, stride = operands
    scratch = advance_pointer(sequence, (size + 1) * LANE_COUNT)
    sizes = (size, cosine_count, stride)
    for task in range(first_task, stop_task):
        block, group = divmod(task, (stride + LANE_COUNT - 1) // LANE_COUNT)
        column = group * LANE_COUNT
        count = min(LANE_COUNT, stride - column)
        field_offset = block * size * stride + column
        amplitude_offset = block * function_count * stride + column
        if is_synthesis:
            _read_amplitudes(sequence, advance_pointer(source, amplitude_offset), table, sizes, count)
        else:
            for point in range(size):
                vector = load_vector(source, field_offset + point * stride, count)
                store_vector(vector, sequence, point * LANE_COUNT, LANE_COUNT)
        _transform_sequence(sequence, _ELEMENT_SIZE, size // 2, table, scratch)
        if is_synthesis:  # exchanging the parts before and after a DFT gives the inverse one
            for point in range(size):
                vector = load_vector(sequence, (point ^ 1) * LANE_COUNT, LANE_COUNT)
                store_vector(vector, output, field_offset + point * stride, count)
        else:
            _write_amplitudes(advance_pointer(output, amplitude_offset), sequence, table, sizes, count)


_KERNEL = ParallelKernel(_transform_columns, pointer_count=3, integer_count=5)


def plan_fft(shape: tuple[int, int, int], function_count: int, cosine_count: int, is_synthesis: bool) -> Launch:
    """Return a launch with the result of `plan_analysis` in one segment, or of `plan_synthesis` without a local term.

    Its arrays are the output, the input and a table. For the n points of `shape`, which must be even, the table has
    the real and imaginary parts of exp(-2 pi i j / n) for each j < n, and then the wavenumbers of the cosines.
    """
    block_count, size, column_count = shape
    task_count = block_count * math.ceil(column_count / LANE_COUNT)
    integers = (is_synthesis, size, function_count, cosine_count, column_count)
    output_size = block_count * (size if is_synthesis else function_count) * column_count
    scratch_size = (size + 1) * LANE_COUNT + count_scratch_elements(size // 2) * _ELEMENT_SIZE
    return Launch(_KERNEL, task_count, scratch_size, integers, output_size)
