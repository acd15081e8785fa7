"""Products of a real matrix with the channel axis of a field.

Fields have the shape (points, parts, batch, channels) of `spectrum`, and keep their memory order.
"""

import math
from typing import Any

import torch
from torch import Tensor

from ..kernels.modes import disable_autocast, is_autograd_inactive, is_eager_mode
from ..kernels.products import accumulate_matrix_along_axis, apply_matrix_along_axis

_MAX_CHUNK_COUNT = 32


def apply_channel_matrix(matrix: Tensor, parts: Tensor) -> Tensor:
    """Multiply the channel axis of the field `parts` by `matrix`, (channels out, channels in)."""
    if torch.is_grad_enabled() and is_eager_mode():
        result: Tensor = _ChannelProduct.apply(matrix, parts)
        return result
    point_count, part_count, batch_size, _ = parts.shape
    if parts.is_contiguous():
        return apply_matrix_along_axis(matrix, parts, 1, pooled=True).view(point_count, part_count, batch_size, -1)
    product = apply_matrix_along_axis(matrix, parts.movedim(0, 3), point_count, pooled=True)
    return product.view(part_count, batch_size, -1, point_count).movedim(3, 0)


def add_channel_product(total: Tensor, matrix: Tensor, parts: Tensor) -> Tensor:
    """Return `total + apply_channel_matrix(matrix, parts)`. The field `total` may be overwritten."""
    if is_autograd_inactive() and parts.is_contiguous() and total.is_contiguous():
        accumulate_matrix_along_axis(total, matrix, parts, 1)
    elif is_autograd_inactive() and not parts.is_contiguous() and total.movedim(0, 3).is_contiguous():
        accumulate_matrix_along_axis(total.movedim(0, 3), matrix, parts.movedim(0, 3), len(parts))
    else:
        return apply_channel_matrix(matrix, parts) + total
    return total


def compute_matrix_gradient(gradient: Tensor, parts: Tensor) -> Tensor:
    """Return the gradient of `matrix`, from the `gradient` of `apply_channel_matrix(matrix, parts)`.

    BLAS computes this long sum fastest in chunks, with the factor that has fewer channels on the left.
    """
    fields = (gradient, parts)
    if parts.is_contiguous():
        chunk_count = math.gcd(parts.shape[:3].numel(), _MAX_CHUNK_COUNT)
        left, right = (field.reshape(chunk_count, -1, field.shape[3]).mT for field in fields)
    else:
        left, right = (field.movedim(0, 3).reshape(-1, field.shape[3], len(field)) for field in fields)
    if parts.shape[3] < gradient.shape[3]:
        return torch.bmm(right, left.mT).sum(dim=0).T
    return torch.bmm(left, right.mT).sum(dim=0)


class _ChannelProduct(torch.autograd.Function):
    """Autograd is inactive inside a custom function, so training may use oneDNN and the buffer pool too."""

    @staticmethod
    def forward(context: Any, matrix: Tensor, parts: Tensor) -> Tensor:
        context.save_for_backward(matrix, parts)
        # Autograd forbids in-place changes of an output that is a view.
        return apply_channel_matrix(matrix, parts).detach()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        matrix, parts = context.saved_tensors
        needs_matrix, needs_parts = context.needs_input_grad
        with disable_autocast(parts):
            gradient = gradient.contiguous() if parts.is_contiguous() else gradient
            return (
                compute_matrix_gradient(gradient, parts) if needs_matrix else None,
                apply_channel_matrix(matrix.T, gradient) if needs_parts else None,
            )
