"""Products of a small matrix with a large array, which dominate the run time of both models."""

import torch
from torch import Tensor

from .buffers import acquire_buffer
from .modes import is_autograd_inactive

ONEDNN_MIN_MULTIPLICATIONS = 2**19
"""Below this number of multiplications, the overhead of a oneDNN call exceeds its gain."""

HAS_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
"""`torch.mm` calls MKL, which has half the speed of oneDNN on AMD processors with AVX-512."""


def apply_matrix_along_axis(matrix: Tensor, values: Tensor, trailing_size: int, pooled: bool = False) -> Tensor:
    """Multiply `matrix`, (rows, columns), with the middle axis of `values` viewed as (-1, columns, `trailing_size`).

    The result has the elements of (-1, rows, `trailing_size`) in row-major order; the caller reshapes it. If `pooled`,
    it may be a buffer of `acquire_buffer`.
    """
    left, right = _arrange_factors(matrix, values, trailing_size)
    if _should_use_onednn(left, right):
        return _multiply_in_onednn(left, right.T)
    buffer = acquire_buffer((*left.shape[:-1], right.shape[-1]), values) if pooled else None
    multiply = torch.mm if left.ndim == 2 else torch.bmm
    return multiply(left, right) if buffer is None else multiply(left, right, out=buffer)


def accumulate_matrix_along_axis(total: Tensor, matrix: Tensor, values: Tensor, trailing_size: int) -> None:
    """Add `apply_matrix_along_axis(matrix, values, trailing_size)` to the contiguous tensor `total`, in place."""
    left, right = _arrange_factors(matrix, values, trailing_size)
    total = total.view(*left.shape[:-1], right.shape[-1])
    if _should_use_onednn(left, right):
        total.add_(_multiply_in_onednn(left, right.T))
    elif left.ndim == 2:
        total.addmm_(left, right)
    else:
        total.baddbmm_(left, right)


def _arrange_factors(matrix: Tensor, values: Tensor, trailing_size: int) -> tuple[Tensor, Tensor]:
    """Return two matrices, or two batches of matrices, whose product is that of `apply_matrix_along_axis`."""
    column_count = matrix.shape[1]
    if trailing_size == 1:
        return values.reshape(-1, column_count), matrix.T
    block_count = values.numel() // (column_count * trailing_size)
    if block_count == 1:
        return matrix, values.reshape(column_count, trailing_size)
    return matrix.expand(block_count, -1, -1), values.reshape(block_count, column_count, trailing_size)


def _should_use_onednn(left: Tensor, right: Tensor) -> bool:
    return (
        HAS_ONEDNN
        and left.ndim == 2
        and left.is_cpu
        and left.dtype == torch.float32
        and is_autograd_inactive()  # the oneDNN operator has no derivative
        and left.numel() * right.shape[1] >= ONEDNN_MIN_MULTIPLICATIONS
        and bool(torch.backends.mkldnn.enabled)
    )


def _multiply_in_onednn(left: Tensor, right: Tensor) -> Tensor:
    """Return `left @ right.T` for `left` of shape (m, k) and `right` of shape (n, k)."""
    # The operator assumes that `right` is row-major or column-major, and does not check its strides.
    dense = right if right.stride() == (1, right.shape[0]) else right.contiguous()
    result: Tensor = torch.ops.mkldnn._linear_pointwise.default(left, dense, None, "none", [], "")
    return result
