"""The matrix products that both models share, as a subject."""

import warnings
from collections.abc import Callable
from contextlib import nullcontext
from typing import Literal
from unittest.mock import patch

import torch
from torch import Tensor
from torch.autograd import forward_ad

from ..engine.measurements import Array
from .base import TorchSubject, to_array
from .input_writes import detect_input_writes

DerivativeMode = Literal["none", "reverse", "forward", "func"]


@detect_input_writes
class ProductSubject(TorchSubject):
    def multiply_axis(self, matrix: Array, values: Array, layout: str, mode: DerivativeMode) -> Array:
        """Return `matrix` times the middle axis of `values`, (blocks, columns, rest).

        The product is linear in `values`, so each `mode` other than "none" obtains it as a derivative. oneDNN is
        enabled wherever torch has it, so that its branch is checked on processors that would not select it.

        Parameters:
            layout: of `matrix` in memory: "rows", "columns", or "strided" for every second entry of a wider matrix.
        """
        products = self.library.kernels.products
        weight = self._to_tensor(matrix)
        tensor = self._to_tensor(values)
        if layout != "rows":
            weight = weight.T.contiguous().T if layout == "columns" else weight.repeat_interleave(2, 1)[:, ::2]
        with (
            patch.object(products, "HAS_ONEDNN", torch.backends.mkldnn.is_available()),
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings("ignore", "`torch.jit.script`")  # torch's forward mode calls it when first used
            result = _evaluate_linear_map(
                lambda x: products.apply_matrix_along_axis(weight, x, values.shape[2]), tensor, mode
            )
        return to_array(result.view(len(values), len(matrix), -1))


def _evaluate_linear_map(function: Callable[[Tensor], Tensor], values: Tensor, mode: DerivativeMode) -> Tensor:
    origin = torch.zeros_like(values)
    with nullcontext() if mode == "reverse" else torch.no_grad():
        if mode == "none":
            return function(values)
        if mode == "forward":
            with forward_ad.dual_level():
                output = forward_ad.unpack_dual(function(forward_ad.make_dual(origin, values)))
                return torch.zeros_like(output.primal) if output.tangent is None else output.tangent
        differentiate = torch.func.jvp if mode == "func" else torch.autograd.functional.jvp
        derivative: Tensor = differentiate(function, (origin,), (values,))[1]
        return derivative
