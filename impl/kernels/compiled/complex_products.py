"""The products of one complex matrix for each mode with the coefficients of a batch, and their gradient.

The matrices are (modes, rows, columns, 2), with interleaved real and imaginary parts. Coefficients are
(modes, 2, batch, channels). A vector holds eight complex entries of a matrix, so each product is a real one.
"""

from typing import Any

from .jit import ParallelKernel, advance_pointer, inline_function
from .launches import Launch, Shape
from .tiles import compute_pitch, copy_rows, list_rows, multiply_panel
from .vectors import (
    LANE_COUNT,
    define_permutation,
    deinterleave_lanes,
    interleave_lanes,
    load_vector,
    prefetch_line,
    store_vector,
)

_ENTRY_COUNT = LANE_COUNT // 2
"""The number of complex entries in a vector."""

_PREFETCH_DISTANCE = 512
"""The number of values beyond the next eight rows at which a transposition prefetches."""

_interleave_entries = define_permutation(
    lambda count: [source + lane + part for lane in range(0, count, 2) for source in (0, count) for part in range(2)]
)


@inline_function
def _shuffle_rows(rows: Any) -> Any:
    """Interleave the entries of the first four rows with those of the last four. Three such rounds transpose them."""
    return (
        _interleave_entries(rows[0], rows[4])
        + _interleave_entries(rows[1], rows[5])
        + _interleave_entries(rows[2], rows[6])
        + _interleave_entries(rows[3], rows[7])
    )


@inline_function
def _load_four_rows(matrix: Any, first_row: int, row_count: int, width: int, column: int) -> Any:
    """Return one vector of each of four rows of `matrix`. Beyond `row_count`, the last row repeats."""
    rows = list_rows(first_row, row_count)
    return (
        load_vector(matrix, rows[0] * width + column, width - column),
        load_vector(matrix, rows[1] * width + column, width - column),
        load_vector(matrix, rows[2] * width + column, width - column),
        load_vector(matrix, min(first_row + 3, row_count - 1) * width + column, width - column),
    )


@inline_function
def _store_four_rows(rows: Any, target: Any, offset: int, pitch: int) -> None:
    store_vector(rows[0], target, offset, LANE_COUNT)
    store_vector(rows[1], target, offset + pitch, LANE_COUNT)
    store_vector(rows[2], target, offset + 2 * pitch, LANE_COUNT)
    store_vector(rows[3], target, offset + 3 * pitch, LANE_COUNT)


@inline_function
def _transpose_matrix(target: Any, pitch: int, matrix: Any, row_count: int, column_count: int) -> None:
    """Copy the transpose of the complex `matrix` to scratch memory, padded to a multiple of eight rows."""
    width = 2 * column_count
    for row in range(0, row_count, _ENTRY_COUNT):
        for column in range(0, column_count, _ENTRY_COUNT):
            # The processor does not prefetch for eight rows at a time.
            offset = (row + _ENTRY_COUNT) * width + _ENTRY_COUNT * 2 * column + _PREFETCH_DISTANCE
            for line in range(_ENTRY_COUNT):
                prefetch_line(matrix, offset + line * LANE_COUNT)
            upper_rows = _load_four_rows(matrix, row, row_count, width, 2 * column)
            lower_rows = _load_four_rows(matrix, row + 4, row_count, width, 2 * column)
            block = _shuffle_rows(_shuffle_rows(_shuffle_rows(upper_rows + lower_rows)))
            _store_four_rows(block[:4], target, column * pitch + 2 * row, pitch)
            _store_four_rows(block[4:], target, (column + 4) * pitch + 2 * row, pitch)


@inline_function
def _store_rows(tile: Any, output: Any, rows: Any, width: int, column: int, size: int) -> None:
    """Store `tile` in the matrix `output` of `size` values. The lanes beyond a row overwrite the start of the next."""
    store_vector(tile[0], output, rows[0] * width + column, size - rows[0] * width - column)
    store_vector(tile[1], output, rows[1] * width + column, size - rows[1] * width - column)
    store_vector(tile[2], output, rows[2] * width + column, size - rows[2] * width - column)


@inline_function
def _multiply_matrices(
    output: Any, size: int, left: Any, strides: Any, right: Any, row_count: int, inner_size: int, width: int
) -> None:
    """Write `left` times the scratch matrix `right` to `output`, (`row_count`, `width`), which has `size` values."""
    pitch = compute_pitch(width)
    last_column = (width - 1) // LANE_COUNT * LANE_COUNT
    for row in range(0, row_count, 6):
        rows = list_rows(row, row_count)
        lower_rows = list_rows(row + 3, row_count)
        for next_column in range(0, width, LANE_COUNT):
            column = next_column - LANE_COUNT if next_column else last_column  # the last one first, for `_store_rows`
            panel = advance_pointer(right, column)
            if row + 3 < row_count:
                tile, lower_tile = multiply_panel(left, rows, lower_rows, strides, panel, pitch, inner_size)
                _store_rows(tile, output, rows, width, column, size)
                _store_rows(lower_tile, output, lower_rows, width, column, size)
            else:  # the compiler removes the unused tile
                tile, _ = multiply_panel(left, rows, rows, strides, panel, pitch, inner_size)
                _store_rows(tile, output, rows, width, column, size)


def _multiply_modes(first_mode: int, stop_mode: int, sums: Any, operands: Any) -> None:
    output, coefficients, matrices, bias, batch_size, input_count, output_count, is_adjoint, bias_mode = operands
    width = 2 * output_count
    part_size = batch_size * output_count
    sums_size = compute_pitch(4 * part_size + LANE_COUNT)
    right = advance_pointer(sums, sums_size)
    sign = -1 if is_adjoint else 1
    for mode in range(first_mode, stop_mode):
        matrix = advance_pointer(matrices, mode * input_count * width)
        if is_adjoint:
            copy_rows(right, compute_pitch(width), matrix, 0, width, input_count, width)
        else:
            _transpose_matrix(right, compute_pitch(width), matrix, output_count, input_count)
        left = advance_pointer(coefficients, mode * 2 * batch_size * input_count)
        _multiply_matrices(sums, sums_size, left, (input_count, 1), right, 2 * batch_size, input_count, width)
        # `sums` has the products of the matrix with the real parts, and then those with the imaginary parts.
        target = advance_pointer(output, mode * 2 * part_size)
        for index in range(0, part_size, LANE_COUNT):
            real_products = _load_complex(sums, index)
            imaginary_products = _load_complex(sums, part_size + index)
            store_vector(real_products[0] - sign * imaginary_products[1], target, index, part_size - index)
            store_vector(imaginary_products[0] + sign * real_products[1], target, part_size + index, part_size - index)
        if mode == bias_mode:
            for sample in range(batch_size):
                for channel in range(output_count):
                    target[sample * output_count + channel] += bias[channel]


@inline_function
def _load_complex(scratch: Any, index: int) -> Any:
    """Return the real and the imaginary parts of `LANE_COUNT` interleaved entries, from entry `index` on."""
    first_half = load_vector(scratch, 2 * index, LANE_COUNT)
    return deinterleave_lanes(first_half, load_vector(scratch, 2 * index + LANE_COUNT, LANE_COUNT))


@inline_function
def _store_complex(real: Any, imaginary: Any, scratch: Any, offset: int) -> None:
    first_half, second_half = interleave_lanes(real, imaginary)
    store_vector(first_half, scratch, offset, LANE_COUNT)
    store_vector(second_half, scratch, offset + LANE_COUNT, LANE_COUNT)


def _sum_outer_products(first_mode: int, stop_mode: int, right: Any, operands: Any) -> None:
    output, cotangent, coefficients, bias_gradient, batch_size, row_count, column_count, bias_mode = operands
    width = 2 * column_count
    pitch = compute_pitch(width)
    for mode in range(first_mode, stop_mode):
        # The real parts of the cotangent multiply conj(c), and its imaginary parts multiply i conj(c).
        for sample in range(batch_size):
            offset = (mode * 2 * batch_size + sample) * column_count
            for column in range(0, column_count, LANE_COUNT):
                count = column_count - column
                real = load_vector(coefficients, offset + column, count)
                imaginary = load_vector(coefficients, offset + batch_size * column_count + column, count)
                _store_complex(real, 0 - imaginary, right, sample * pitch + 2 * column)
                _store_complex(imaginary, real, right, (batch_size + sample) * pitch + 2 * column)
        size = row_count * width
        target = advance_pointer(output, mode * size)
        left = advance_pointer(cotangent, mode * 2 * batch_size * row_count)
        _multiply_matrices(target, size, left, (1, row_count), right, row_count, 2 * batch_size, width)
        if mode == bias_mode:
            for row in range(row_count):
                total = 0.0
                for sample in range(batch_size):
                    total += left[sample * row_count + row]
                bias_gradient[row] = total


_PRODUCT_KERNEL = ParallelKernel(_multiply_modes, pointer_count=4, integer_count=5)
_GRADIENT_KERNEL = ParallelKernel(_sum_outer_products, pointer_count=4, integer_count=4)


def plan_mode_products(shape: Shape, batch_size: int, is_adjoint: bool, bias_mode: int | None = None) -> Launch:
    """Return the launch of the products of matrices of `shape`, or of their conjugate transposes, with coefficients.

    Its arrays are the output, the coefficients, the matrices, and a bias for the real parts of the mode `bias_mode`.
    """
    mode_count, row_count, column_count, _ = shape
    input_count, output_count = (row_count, column_count) if is_adjoint else (column_count, row_count)
    sums_size = compute_pitch(4 * batch_size * output_count + LANE_COUNT)
    scratch_size = sums_size + (input_count + _ENTRY_COUNT) * compute_pitch(2 * output_count)
    integers = (batch_size, input_count, output_count, is_adjoint, -1 if bias_mode is None else bias_mode)
    return Launch(_PRODUCT_KERNEL, mode_count, scratch_size, integers, mode_count * 2 * batch_size * output_count)


def plan_outer_products(shape: Shape, batch_size: int, bias_mode: int | None = None) -> Launch:
    """Return the launch of the gradients of the matrices and of the bias in `plan_mode_products`.

    Its arrays are the gradient of the matrices, the cotangent of the products, the coefficients, and the gradient of
    the bias.
    """
    mode_count, row_count, column_count, _ = shape
    scratch_size = 2 * batch_size * compute_pitch(2 * column_count)
    integers = (batch_size, row_count, column_count, -1 if bias_mode is None else bias_mode)
    return Launch(_GRADIENT_KERNEL, mode_count, scratch_size, integers, mode_count * row_count * column_count * 2)
