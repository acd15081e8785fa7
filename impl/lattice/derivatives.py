"""Mixed partial derivatives of any order, by backpropagation."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from ..arguments import validate_tensors


@torch.inference_mode(False)
@torch.enable_grad()
def compute_derivative(function: Callable[[Tensor], Tensor], point: Tensor, axes: Sequence[int]) -> Tensor:
    """Differentiate `function` at `point`, once along `point[..., axis]` for each of `axes`.

    All rows of `point` are shifted together. An output that depends on a single row therefore gets its derivative
    with respect to that row.

    Parameters:
        function: a differentiable function of a tensor with the shape of `point`.
        point: the argument, (..., d).
        axes: indices in [0, d), which may repeat: (0, 0, 3) selects a third derivative.

    Returns:
        The derivative, detached, with the shape of `function(point)`.

    Examples:
        >>> import torch
        >>> from fnocheck.impl import compute_derivative
        >>> compute_derivative(lambda x: x[:, 0] ** 3 * x[:, 1], torch.tensor([[2.0, 5.0]]), (0, 0, 1))
        tensor([12.])
    """
    validate_tensors(point=point)
    shift = point.new_zeros(point.shape[-1], requires_grad=True)
    values = function(point + shift)
    for order, axis in enumerate(axes, 1):
        cotangent = torch.zeros_like(values, requires_grad=True)
        values = values + 0 * shift[axis]  # keeps a constant function in the autograd graph
        # A vector-Jacobian product is linear in its cotangent, so differentiating it gives a Jacobian-vector product.
        (pullback,) = torch.autograd.grad(values, shift, cotangent, create_graph=True)
        (values,) = torch.autograd.grad(pullback[axis], cotangent, create_graph=order < len(axes))
    return values.detach()
