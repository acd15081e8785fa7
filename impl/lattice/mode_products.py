"""The product of the matrices kappa-hat(h) with the coefficients of a field, and its gradients.

`pairs` is (free modes, channels out, channels in, 2), and coefficients are (free modes, 2, batch, channels).
`compiled` is the result of `should_use_compiled_kernels`.
"""

from functools import lru_cache

import torch
from torch import Tensor

from ..kernels.compiled.launches import Shape
from ..kernels.modes import is_eager_mode
from ..kernels.programs import UNUSED, Program, ProgramBuilder
from .spectrum import multiply_by_i

_MAX_CACHED_PROGRAMS = 256


def multiply_pairs(coefficients: Tensor, pairs: Tensor, compiled: bool) -> Tensor:
    """Apply kappa-hat to `coefficients`, as one real product for each mode that reads `pairs` without a copy."""
    if compiled:
        return _multiply_compiled(coefficients, pairs, is_adjoint=False)
    output = torch.bmm(_expand_to_real_matrix(coefficients), pairs.flatten(2).mT)
    return output.view(*coefficients.shape[:3], -1)


def multiply_adjoint_pairs(cotangent: Tensor, pairs: Tensor, compiled: bool) -> Tensor:
    """Apply the conjugate transpose of kappa-hat to the coefficients `cotangent`."""
    if compiled:
        return _multiply_compiled(cotangent, pairs, is_adjoint=True)
    mode_count, _, batch_size, channel_count = cotangent.shape
    products = torch.bmm(cotangent.view(mode_count, -1, channel_count), pairs.flatten(2))
    real, imaginary = products.view(mode_count, 2, batch_size, -1, 2).unbind(1)
    columns = (real[..., 0] + imaginary[..., 1], imaginary[..., 0] - real[..., 1])
    del products, real, imaginary  # this lowers the peak memory
    return torch.stack(columns, dim=1)


def compute_pairs_gradient(cotangent: Tensor, coefficients: Tensor, compiled: bool) -> Tensor:
    """Return the gradient of `pairs`, from the `cotangent` of `multiply_pairs(coefficients, pairs)`."""
    if compiled:
        program = _build_gradient_program(cotangent.shape, coefficients.shape[3])
        return program.run({"cotangent": cotangent, "coefficients": coefficients}, {})["output"]
    mode_count, _, _, channel_count = cotangent.shape
    products = torch.bmm(cotangent.view(mode_count, -1, channel_count).mT, _expand_to_real_matrix(coefficients))
    return products.view(mode_count, channel_count, -1, 2)


def _expand_to_real_matrix(coefficients: Tensor) -> Tensor:
    """Return (modes, 2 x batch, channels x 2), with the block [[Re c, -Im c], [Im c, Re c]] for each coefficient c."""
    columns = (coefficients, multiply_by_i(coefficients))
    # `torch.complex` interleaves faster, but not every backend of a traced graph supports complex tensors.
    blocks = torch.view_as_real(torch.complex(*columns)) if is_eager_mode() else torch.stack(columns, dim=4)
    return blocks.reshape(coefficients.shape[0], -1, 2 * coefficients.shape[3])


def _multiply_compiled(coefficients: Tensor, pairs: Tensor, is_adjoint: bool) -> Tensor:
    program = _build_product_program(coefficients.shape, pairs.shape[2 if is_adjoint else 1], is_adjoint)
    return program.run({"coefficients": coefficients, "pairs": pairs}, {})["output"]


@lru_cache(_MAX_CACHED_PROGRAMS)
def _build_product_program(input_shape: Shape, output_count: int, is_adjoint: bool) -> Program:
    from fnocheck.impl.kernels.compiled.complex_products import plan_mode_products

    mode_count, _, batch_size, input_count = input_shape
    shape = (mode_count, input_count, output_count, 2) if is_adjoint else (mode_count, output_count, input_count, 2)
    builder = ProgramBuilder()
    builder.add_launch(plan_mode_products(shape, batch_size, is_adjoint), "output", "coefficients", "pairs", UNUSED)
    input_shapes = {"coefficients": (mode_count, 2, batch_size, input_count), "pairs": shape}
    return Program(builder, input_shapes, {"output": (mode_count, 2, batch_size, output_count)})


@lru_cache(_MAX_CACHED_PROGRAMS)
def _build_gradient_program(cotangent_shape: Shape, column_count: int) -> Program:
    from fnocheck.impl.kernels.compiled.complex_products import plan_outer_products

    mode_count, _, batch_size, row_count = cotangent_shape
    shape = (mode_count, row_count, column_count, 2)
    builder = ProgramBuilder()
    builder.add_launch(plan_outer_products(shape, batch_size), "output", "cotangent", "coefficients", UNUSED)
    input_shapes = {
        "cotangent": (mode_count, 2, batch_size, row_count),
        "coefficients": (mode_count, 2, batch_size, column_count),
    }
    return Program(builder, input_shapes, {"output": shape})
