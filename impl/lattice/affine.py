"""The affine map W v + K v + b of a layer, and its adjoint.

Fields have the shape (points, parts, batch, channels) of `spectrum`. They keep their memory order, except that the
output of `CompiledLayer` is contiguous. Coefficients have the shape (free modes, 2, batch, channels).
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..kernels.buffers import free_idle_buffers
from ..kernels.gelu import apply_gelu
from ..kernels.modes import disable_autocast, is_autograd_inactive, is_eager_mode
from ..kernels.selection import is_plain_float32_tensor, should_use_compiled_kernels
from .channels import add_channel_product, compute_matrix_gradient
from .compiled_layer import CompiledLayer
from .mode_products import compute_pairs_gradient, multiply_adjoint_pairs, multiply_pairs
from .points import Points
from .spectrum import Spectrum, Target, move_points_first


class AffineWeights(NamedTuple):
    """The weights of W v + K v + b. None omits a term.

    Attributes:
        pairs: the real and imaginary parts of kappa-hat, (free modes, channels out, channels in, 2).
        local: W, (channels out, channels of v).
        bias: b, (channels out,). It is added to the coefficient of h = 0, which must be a mode; that saves a pass
            over the points.
        lifting: a real matrix, (channels in, channels of v), that K applies to the coefficients of v first.
    """

    pairs: Tensor
    local: Tensor | None = None
    bias: Tensor | None = None
    lifting: Tensor | None = None


type Activation = Callable[[Tensor], Tensor]

type CoefficientCache = list[Tensor]
"""Empty, or the coefficients of K v + b. Calls that differ only in `at` and `v_at` may share one."""


def apply_affine_map(
    spectrum: Spectrum,
    weights: AffineWeights,
    v: Tensor,
    points: Points,
    at: Target | None,
    v_at: Tensor,
    cache: CoefficientCache | None = None,
    activation: Activation | None = None,
) -> Tensor:
    """Return `activation` of W v + K v + b at `at`, which defaults to `points`.

    K reads `v`, the values at `points`. W reads `v_at`, the values of the same field at `at`.
    """
    output: Tensor
    if at is None and not cache and torch.is_grad_enabled() and is_eager_mode():
        compiled = should_use_compiled_kernels(v, weights.pairs.shape[1], *weights)
        if compiled and weights.local is not None and (plan := spectrum.get_compiled_plan(points)):
            has_gelu = activation is apply_gelu
            apply_in_torch = partial(_apply_fused_map, spectrum, points, False)
            output = CompiledLayer.apply(spectrum, plan, has_gelu, apply_in_torch, move_points_first(v), *weights)
            activation = None if has_gelu else activation
        else:
            output = _apply_fused_map(spectrum, points, compiled, v, *weights)
    else:
        coefficients = cache[0] if cache else _apply_kernel(spectrum, weights, spectrum.analyse(v, points), points)
        if cache is not None:
            cache[:] = [coefficients]
        output = _synthesise_output(spectrum, coefficients, points if at is None else at, weights.local, v_at)
    return output if activation is None else activation(output)


def _apply_fused_map(spectrum: Spectrum, points: Points, compiled: bool, *tensors: Tensor | None) -> Tensor:
    """`tensors` are v and those of `AffineWeights`. With `compiled`, kernels compute the products with kappa-hat."""
    output: Tensor = _FusedAffineMap.apply(spectrum, points, compiled, *tensors)[0]
    return output


class _FusedAffineMap(torch.autograd.Function):
    """One autograd node instead of forty, whose overhead would exceed their arithmetic at the paper's sizes.

    The adjoint is the same map with W transposed and kappa-hat(h) conjugate-transposed. By Parseval's identity, the
    gradient of kappa-hat needs only the weighted coefficients. The backward pass must not read a table that the
    forward pass does not read, because a CUDA graph retains only the latter.
    """

    @staticmethod
    def forward(
        context: Any, spectrum: Spectrum, points: Points, compiled: bool, v: Tensor, *tensors: Any
    ) -> tuple[Tensor, Tensor]:
        """The weighted coefficients are a second output, so that higher derivatives include their dependence on v."""
        weights = AffineWeights(*tensors)
        coefficients = spectrum.analyse(v, points)
        weighted = coefficients * spectrum.get_plan(points, v).parseval_weights
        coefficients = _apply_kernel(spectrum, weights, coefficients, points, compiled)
        output = _synthesise_output(spectrum, coefficients, points, weights.local, v)
        context.spectrum = spectrum
        context.points = points
        context.compiled = compiled
        context.points_first = v.is_contiguous()
        context.output_shape = output.shape
        context.set_materialize_grads(False)
        context.save_for_backward(None if weights.local is None else v, weighted, *tensors)
        return output.detach(), weighted  # autograd forbids in-place changes of an output that is a view

    @staticmethod
    def backward(context: Any, gradient: Tensor | None, weighted_gradient: Tensor | None) -> tuple[Tensor | None, ...]:
        v, weighted, pairs, local, _, lifting = context.saved_tensors
        spectrum = context.spectrum
        points = context.points
        needs_v, needs_pairs, needs_local, needs_bias, needs_lifting = context.needs_input_grad[3:]
        v_gradient = pairs_gradient = local_gradient = bias_gradient = lifting_gradient = None
        gradient = weighted.new_zeros(context.output_shape) if gradient is None else gradient
        with disable_autocast(gradient):
            gradient = gradient.contiguous() if context.points_first else gradient
            is_first_order = is_autograd_inactive() and weighted_gradient is None
            compiled = context.compiled and is_first_order and is_plain_float32_tensor(gradient)
            if needs_local:
                local_gradient = compute_matrix_gradient(gradient, v)
            coefficients = spectrum.analyse(gradient, points)
            # If nearly all modes are retained, the temporaries of the kernel are as large as several fields.
            free_idle_buffers((4 * coefficients.numel() + pairs.numel()) * pairs.element_size())
            if needs_bias:
                bias_gradient = coefficients[spectrum.origin_index, 0].sum(dim=0) * points.size
            if needs_pairs:
                kernel_input = weighted if lifting is None else weighted @ lifting.T
                pairs_gradient = compute_pairs_gradient(coefficients, kernel_input, compiled)
            if needs_v or needs_lifting:
                coefficients = multiply_adjoint_pairs(coefficients, pairs, compiled)
            if needs_lifting:
                lifting_gradient = coefficients.reshape(-1, len(lifting)).T @ weighted.reshape(-1, lifting.shape[1])
            if needs_v:
                coefficients = coefficients if lifting is None else coefficients @ lifting
                coefficients = coefficients if weighted_gradient is None else coefficients + weighted_gradient
                local_adjoint = None if local is None else local.T
                v_gradient = _synthesise_output(spectrum, coefficients, points, local_adjoint, gradient)
        return None, None, None, v_gradient, pairs_gradient, local_gradient, bias_gradient, lifting_gradient


def _apply_kernel(
    spectrum: Spectrum, weights: AffineWeights, coefficients: Tensor, points: Points, compiled: bool = False
) -> Tensor:
    """Return the coefficients of K v + b, from those of v."""
    kernel_input = coefficients if weights.lifting is None else coefficients @ weights.lifting.T
    output = multiply_pairs(kernel_input, weights.pairs, compiled)
    if weights.bias is None:
        return output
    if is_autograd_inactive():
        output[spectrum.origin_index, 0].add_(weights.bias)
        return output
    return torch.addcmul(output, spectrum.get_plan(points, output).constant_coefficients, weights.bias)


def _synthesise_output(
    spectrum: Spectrum, coefficients: Tensor, at: Target, local: Tensor | None, v_at: Tensor
) -> Tensor:
    """Return the field with these `coefficients` at `at`, plus `local` applied to `v_at`."""
    values = spectrum.synthesise(coefficients, at, points_first=v_at.is_contiguous())
    return values if local is None else add_channel_product(values, local, v_at)
