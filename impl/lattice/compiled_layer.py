"""One autograd node for GELU of W v + K v + b, or for that sum alone, on the compiled kernels."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..kernels.buffers import free_idle_buffers
from ..kernels.modes import disable_autocast
from ..kernels.selection import is_plain_float32_tensor
from .compiled_plan import CompiledPlan
from .layer_programs import LayerSizes, build_backward_program, build_forward_program
from .spectrum import Spectrum

_INPUT_NAMES = ("v", "pairs", "local", "bias", "lifting")
_GRADIENT_NAMES = tuple(f"{name}_gradient" for name in _INPUT_NAMES)
_SAVED_NAMES = ("slopes", "kernel_input", "coefficients")


class CompiledLayer(torch.autograd.Function):
    """The tensors are v and those of `AffineWeights`, of which W must be given. The output is contiguous.

    The kernels compute only first derivatives of plain tensors. For any other, the backward pass differentiates
    `apply_in_torch`, which maps the same tensors to the sum.
    """

    @staticmethod
    def forward(
        context: Any,
        spectrum: Spectrum,
        plan: CompiledPlan,
        has_gelu: bool,
        apply_in_torch: Callable[..., Tensor],
        *tensors: Any,
    ) -> Tensor:
        v, pairs, _, bias, lifting = tensors
        # The shapes follow from the plan, so that the program rejects a tensor that does not match it.
        _, _, batch_size, field_channels = v.shape
        point_count = math.prod([axis.size for axis in plan.axes])
        channels_in = field_channels if lifting is None else lifting.shape[0]
        context.sizes = LayerSizes(
            plan.axes,
            plan.fft_flags,
            field_shape=(point_count, 2 if spectrum.complex_data else 1, batch_size, field_channels),
            pairs_shape=(spectrum.free_indices.numel(), pairs.shape[1], channels_in, 2),
            bias_mode=None if bias is None else spectrum.origin_index,
            has_lifting=lifting is not None,
            has_gelu=has_gelu,
            thread_count=torch.get_num_threads(),
        )
        context.tables = plan.tables
        context.apply_in_torch = apply_in_torch
        inputs = dict(zip(_INPUT_NAMES, tensors, strict=True))
        outputs = build_forward_program(context.sizes).run(inputs, context.tables)
        context.save_for_backward(*tensors, *map(outputs.get, _SAVED_NAMES))
        return outputs["output"]

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled() or not is_plain_float32_tensor(gradient):
            return None, None, None, None, *_differentiate_in_torch(context, gradient)
        needs_v, *needs_weights = context.needs_input_grad[4:]
        program = build_backward_program(context.sizes, needs_v, any(needs_weights))
        inputs = dict(zip((*_INPUT_NAMES, *_SAVED_NAMES), context.saved_tensors, strict=True), output_gradient=gradient)
        if not context.sizes.has_large_kernel:
            # The gradient of kappa-hat takes the memory of the fields that later layers have released.
            free_idle_buffers(inputs["pairs"].nbytes + inputs["kernel_input"].nbytes)
        outputs = program.run(inputs, context.tables)
        return None, None, None, None, *map(outputs.get, _GRADIENT_NAMES)


def _differentiate_in_torch(context: Any, gradient: Tensor) -> list[Tensor | None]:
    """Return the gradient of each tensor of `CompiledLayer`, or None where it is not needed."""
    needs_gradients = context.needs_input_grad[4:]
    with disable_autocast(gradient):
        with torch.enable_grad():
            # One input may depend on another. The gradients of their views are the partial derivatives.
            views: list[Any] = [
                None if tensor is None else tensor.view_as(tensor)
                for tensor in context.saved_tensors[: len(_INPUT_NAMES)]
            ]
            output = context.apply_in_torch(*views)
            output = torch.nn.functional.gelu(output) if context.sizes.has_gelu else output
        inputs = [view for view, is_needed in zip(views, needs_gradients, strict=True) if is_needed]
        gradients = iter(torch.autograd.grad(output, inputs, gradient, create_graph=torch.is_grad_enabled()))
    return [next(gradients) if is_needed else None for is_needed in needs_gradients]
