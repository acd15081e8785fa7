"""The tables of the transform that the compiled kernels compute: on each axis a matrix product or an FFT.

Both give the amplitudes of `PrunedTransform`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from ..kernels.method import MAX_MATRIX_ENTRIES, Method, sum_prime_factors
from ..kernels.sparse import SparseMatrix
from ..kernels.tables import convert_table
from .transform import AxisBasis, AxisSizes

MAX_FFT_SIZE = 2**13
"""On more points, the sequences of a task do not fit in the cache of a core."""

MAX_FFT_FACTOR_SUM = 64
"""The limit on the sum of the odd prime factors of an FFT's size. A stage costs as many products as its radix."""


class CompiledPlan(NamedTuple):
    """The transform of the compiled kernels on one set of points.

    Attributes:
        axes: the sizes on each axis.
        fft_flags: for each axis, whether an FFT replaces the matrix product.
        tables: the constant arrays of the programs, by name.
    """

    axes: tuple[AxisSizes, ...]
    fft_flags: tuple[bool, ...]
    tables: dict[str, Tensor]


def select_fft_axes(bases: list[AxisBasis], method: Method, point_count: int) -> tuple[bool, ...] | None:
    """Return whether each axis takes an FFT, or None if torch's FFT is faster or is the only one for `method`.

    The factors of "auto" are the measured crossovers of the kernels, in basis functions.
    """
    fft_flags = []
    for basis in bases:
        factor_sum = sum_prime_factors(basis.size, min_prime=3)
        allows_fft = basis.size % 2 == 0 and basis.size <= MAX_FFT_SIZE and factor_sum <= MAX_FFT_FACTOR_SUM
        allows_matrix = basis.size * basis.function_count <= MAX_MATRIX_ENTRIES
        if method == "auto":
            allows_matrix &= basis.function_count <= 16 * point_count.bit_length()
            allows_fft &= not allows_matrix or basis.function_count > 6 * basis.size.bit_length() + 4 * factor_sum
        else:
            allows_matrix &= method == "matrix"
            allows_fft &= method == "fft"
        if not (allows_fft or allows_matrix):
            return None
        fft_flags.append(allows_fft)
    return tuple(fft_flags)


def collect_tables(
    bases: list[AxisBasis],
    fft_flags: tuple[bool, ...],
    analysis_matrix: SparseMatrix,
    synthesis_matrix: SparseMatrix,
    parseval_weights: Tensor,
) -> dict[str, Tensor]:
    """Return the tables of the plan. The last three arguments are as in `Plan`, for the terms of `bases`."""
    tables = {}
    for axis, (basis, uses_fft) in enumerate(zip(bases, fft_flags, strict=True)):
        table = _build_fft_table(basis) if uses_fft else basis.build_table()
        tables[f"table {axis}"] = convert_table(table, parseval_weights)
    identity = SparseMatrix(np.zeros(1, np.intp), np.zeros(1, np.intp), np.ones(1), (1, 1), parseval_weights)
    for name, matrix in (("analysis", analysis_matrix), ("synthesis", synthesis_matrix), ("identity", identity)):
        tables[f"{name} values"] = matrix.values
        tables[f"{name} columns"] = matrix.columns
        tables[f"{name} row offsets"] = matrix.row_offsets
    # The adjoint of the synthesis is the analysis times the Parseval weights, so their matrices share their indices.
    weights = parseval_weights.view(-1).repeat_interleave(2)
    tables["adjoint synthesis values"] = analysis_matrix.values * weights[analysis_matrix.rows]
    tables["adjoint analysis values"] = synthesis_matrix.values / weights[synthesis_matrix.columns]
    return tables


def _build_fft_table(basis: AxisBasis) -> NDArray[np.float64]:
    """Return the table of `plan_fft`."""
    return np.concatenate([basis.compute_roots().view(np.float64), basis.cosine_wavenumbers])
