"""The exact GELU, with its result and its gradient in pooled buffers."""

from typing import Any

import torch
from torch import Tensor

from .buffers import acquire_buffer, should_use_buffer


def apply_gelu(values: Tensor) -> Tensor:
    """Return x Phi(x) for each element x of `values`, in the memory order of `values`."""
    if not should_use_buffer(values.numel(), values):
        return torch.nn.functional.gelu(values)
    if values.is_contiguous():
        result: Tensor = _PooledGelu.apply(values)
        return result
    # torch uses oneDNN's kernel, which is twice as fast as its own, only for a contiguous tensor.
    order = sorted(range(values.ndim), key=values.stride, reverse=True)
    return apply_gelu(values.permute(order).contiguous()).movedim(list(range(values.ndim)), order)


class _PooledGelu(torch.autograd.Function):
    """Autograd does not differentiate an operation with an `out` argument."""

    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        context.save_for_backward(values)
        result: Tensor = torch.ops.aten.gelu.out(values, out=acquire_buffer(values.shape, values))
        return result

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        (values,) = context.saved_tensors
        buffer = acquire_buffer(values.shape, gradient)
        if buffer is None:
            return torch.ops.aten.gelu_backward.default(gradient, values)
        return torch.ops.aten.gelu_backward.grad_input(gradient.contiguous(), values, grad_input=buffer)
