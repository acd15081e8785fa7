"""Gives the Fourier transforms of a torch model the errors of rounded phases, in the forward and the backward pass."""

from collections.abc import Iterable
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from ...core.phase_errors import PhaseErrors
from .torch_trace_kinds import get_base_name
from .trees import find_leaves

_FFT_NAMES = ("_fft_r2c", "_fft_c2r", "_fft_c2c")
_PRODUCT_NAMES = ("mm", "bmm", "addmm", "baddbmm")


class PhaseErrorMode(TorchDispatchMode):
    """Perturbs the operand and the result of each FFT, and each constant factor of a matrix product.

    A constant is a tensor that depends on none that was passed to `add_variables`.
    """

    def __init__(self, errors: PhaseErrors) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._errors = errors
        self._variable_storages: WeakSet[torch.UntypedStorage] = WeakSet()

    def add_variables(self, tensors: Iterable[Tensor]) -> None:
        """Mark `tensors` as inputs, cotangents or parameters."""
        self._variable_storages.update(tensor.untyped_storage() for tensor in tensors if tensor.layout == torch.strided)

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = get_base_name(function) if hasattr(function, "overloadpacket") else ""
        kwargs = kwargs or {}
        if not any(map(self._is_variable, find_leaves((args, kwargs), (Tensor,)).values())):
            return function(*args, **kwargs)
        if name in _FFT_NAMES:
            operand, axes, *options = args
            result = self._perturb(function(self._perturb(operand, axes), axes, *options, **kwargs), axes)
        elif name in _PRODUCT_NAMES:
            factors = [factor if self._is_variable(factor) else self._perturb(factor, (-2, -1)) for factor in args[-2:]]
            result = function(*args[:-2], *factors, **kwargs)
        else:
            result = function(*args, **kwargs)
        self.add_variables(find_leaves(result, (Tensor,)).values())
        return result

    def _is_variable(self, tensor: Tensor) -> bool:
        return tensor.layout != torch.strided or tensor.untyped_storage() in self._variable_storages

    def _perturb(self, tensor: Tensor, axes: Iterable[int]) -> Tensor:
        """Keep the strides, on which the views that follow rely."""
        factors = torch.from_numpy(self._errors.create_factors(tuple(tensor.shape), axes))
        return torch.empty_like(tensor).copy_(tensor).mul_(factors.to(tensor.device, tensor.dtype.to_real()))
