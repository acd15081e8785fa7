"""The configuration and the tensor conversions that all parts of the built-in subject share."""

from dataclasses import dataclass, replace
from operator import attrgetter
from types import ModuleType
from typing import Any, Self, cast
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor

from fnocheck import impl
from fnocheck.reference.picard.operators import SECTION_7, UNSCALED, OperatorConfig, Scaling

from ..engine.measurements import Array
from .input_writes import register_input


@dataclass(frozen=True)
class TorchSubject:
    """The base class of the built-in subject.

    Attributes:
        dtype: the name of the real dtype of the models.
        device: the torch device of the models.
        library: `fnocheck.impl`, or a copy of it with an injected fault.
        method: which transform the models use.
        replayed: whether gradients come from a trainer's step, which on CUDA replays the graph of an earlier one.
        unfused: whether autograd records each operation, as it does for `torch.func` and `torch.compile`.
        linear: the operator and the cutoff of the Picard FNO.
        scaling: the lengths and the diffusion coefficient of that operator.
    """

    dtype: str = "float64"
    device: str = "cpu"
    library: ModuleType = impl
    method: str = "auto"
    linear: OperatorConfig = SECTION_7
    replayed: bool = False
    unfused: bool = False
    scaling: Scaling = UNSCALED

    can_skip_cases = False
    """False, since these models support every case. A NotImplementedError from torch is then an error."""

    def get_code_paths(self, adjoints: bool = False) -> dict[str, Self]:
        """Return a copy of the subject for each code path, by name. By default the models select a path by size.

        With `adjoints`, also return one for each method by which the lattice FNO computes its gradients.
        """
        transforms = {method: replace(self, method=method) for method in ("fft", "matrix")}
        paths = dict(transforms)
        if (self.device, self.dtype) == ("cpu", "float32") and self.library.kernels.products.HAS_ONEDNN:
            paths["matrix, in oneDNN"] = cast(
                Self, _WithoutThreshold(transforms["matrix"], "kernels.products", ("ONEDNN_MIN_MULTIPLICATIONS",))
            )
        if adjoints:
            paths |= {f"{name}, unfused": replace(path, unfused=True) for name, path in transforms.items()}
        if adjoints and self.device == "cpu":
            for name, path in transforms.items():
                paths[f"{name}, in pooled buffers"] = cast(
                    Self, _WithoutThreshold(path, "kernels.buffers", ("MIN_BUFFER_BYTES",))
                )
        if adjoints and (self.device, self.dtype) == ("cpu", "float32"):
            thresholds = ("MIN_COMPILED_ELEMENTS", "MIN_COMPILED_CHANNELS")
            for name, path in transforms.items():
                paths[f"{name}, in compiled kernels"] = cast(
                    Self, _WithoutThreshold(path, "kernels.selection", thresholds)
                )
        if adjoints and self.device.startswith("cuda"):
            paths |= {f"{name}, as a graph": replace(path, replayed=True) for name, path in transforms.items()}
        return paths

    def with_coarse_grids(self) -> Self:
        """Return a copy of the subject whose solvers use coarser grids even where their checks take longer."""
        return cast(Self, _WithoutThreshold(self, "picard.coarse_grids", ("CHECK_WORK",)))

    def with_linear(self, linear: OperatorConfig, scaling: Scaling = UNSCALED) -> Self:
        """Return a copy of the subject whose Picard FNO has this operator, taper and scaling."""
        return replace(self, linear=linear, scaling=scaling)

    def _to_tensor(self, array: Array) -> Tensor:
        """Copy `array` to the subject's device and precision, and register the copy for the detection of writes."""
        real = getattr(torch, self.dtype)
        dtype = real.to_complex() if np.iscomplexobj(array) else real
        return register_input(torch.tensor(np.ascontiguousarray(array), dtype=dtype, device=self.device))

    def _move_module(self, module: torch.nn.Module) -> Any:
        return module.to(self.device, getattr(torch, self.dtype))


@dataclass(frozen=True)
class _WithoutThreshold:
    """Forwards to `subject` with a fast path enabled at every size, since the oracles need small cases.

    The thresholds of that path are the constants `constant_names` of the module `module_name` in `impl`.
    """

    subject: TorchSubject
    module_name: str
    constant_names: tuple[str, ...]

    def __getattr__(self, name: str) -> Any:
        module = attrgetter(self.module_name)(self.subject.library)
        zeros: dict[str, Any] = dict.fromkeys(self.constant_names, 0)
        return patch.multiple(module, **zeros)(getattr(self.subject, name))


def to_array(tensor: Tensor) -> Array:
    return tensor.numpy(force=True)
