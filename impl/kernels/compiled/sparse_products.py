"""The product of a sparse matrix with a dense one, which may be given as a sum of several."""

from typing import Any

from numba import types
from numba.extending import intrinsic

from .jit import ParallelKernel
from .launches import Launch
from .vectors import LANE_COUNT, create_zeros, load_vector, store_vector


@intrinsic
def _cast_to_indices(_: Any, pointer: Any) -> Any:
    """Return `pointer` as a pointer to int64."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return builder.bitcast(operands[0], context.get_value_type(signature.return_type))

    return types.CPointer(types.int64)(pointer), emit


def _multiply_rows(first_row: int, stop_row: int, _: Any, operands: Any) -> None:
    output, dense, values, column_pointer, offset_pointer, width, summand_count, summand_size = operands
    columns = _cast_to_indices(column_pointer)
    row_offsets = _cast_to_indices(offset_pointer)
    for row in range(first_row, stop_row):
        for lane in range(0, width, LANE_COUNT):
            total = create_zeros(dense)
            for summand in range(summand_count):
                for entry in range(row_offsets[row], row_offsets[row + 1]):
                    offset = summand * summand_size + columns[entry] * width + lane
                    total = total + values[entry] * load_vector(dense, offset, width - lane)
            store_vector(total, output, row * width + lane, width - lane)


_KERNEL = ParallelKernel(_multiply_rows, pointer_count=5, integer_count=3)


def plan_sparse_product(row_count: int, width: int, summand_count: int = 1, summand_size: int = 0) -> Launch:
    """Return the launch of a sparse matrix with `row_count` rows times a dense matrix with `width` columns.

    Its arrays are the output, the dense matrix, and the `values`, `columns` and `row_offsets` of a `SparseMatrix`. The
    dense matrix is the sum of `summand_count` consecutive arrays of `summand_size` values.
    """
    return Launch(_KERNEL, row_count, 0, (width, summand_count, summand_size), row_count * width)
