"""Adapts a model to the limits of torch's ONNX exporter: it has few complex operators, and only float32 scalars."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

_SCALAR_OPERATIONS = frozenset({"add", "sub", "mul", "div", "le"})


class _DoublePrecisionScalars(TorchFunctionMode):
    """Replaces a Python float in an operation on a float64 tensor by a float64 constant."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        is_scalar_operation = func.__name__.strip("_") in _SCALAR_OPERATIONS and isinstance(args[1], float)
        if is_scalar_operation and args[0].dtype == torch.float64:
            args = (args[0], torch.tensor(args[1], dtype=torch.float64), *args[2:])
        return func(*args, **(kwargs or {}))


class OnnxModule(nn.Module):
    """Wraps `model`. If `is_complex`, the input and the output have a last axis for the real and imaginary parts."""

    def __init__(self, model: nn.Module, is_complex: bool) -> None:
        super().__init__()
        self.model = model
        self.is_complex = is_complex

    def forward(self, values: Tensor) -> Tensor:
        with _DoublePrecisionScalars():
            output: Tensor = self.model(torch.view_as_complex(values) if self.is_complex else values)
        return torch.view_as_real(output) if self.is_complex else output
