"""The library's caches and its trainer under torch's execution modes and hooks, as a subject."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any
from unittest.mock import Mock

import torch
from torch import Tensor, nn
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad

from ..engine.measurements import Array
from .base import TorchSubject, to_array
from .input_writes import detect_input_writes

_CONTEXTS: dict[str, Callable[[], AbstractContextManager[Any]]] = {
    "eager": nullcontext,
    "inference": torch.inference_mode,
    "forward": forward_ad.dual_level,
    "fake": lambda: FakeTensorMode(allow_non_fake_inputs=True),
}


class _CudaIndices(Tensor):
    """Sample indices that claim to be on a GPU, so that the trainer considers a CUDA graph on any device."""

    is_cuda = True


@detect_input_writes
class ExecutionModeSubject(TorchSubject):
    def probe_tensor_cache(self, table: Array, mode: str) -> tuple[bool, list[bool], Array | None]:
        """Request a cached copy of `table` first in `mode`, and then in a differentiated eager computation.

        Returns:
            Whether the library considers `mode` eager; for each evaluation of the cached function, whether it ran
            outside every mode; and the gradient of sum(copy * x) in x, or None if an evaluation ran inside a mode.
        """
        evaluations = []
        eager_flags = []

        @self.library.caching.cache_tensors(max_size=1)  # type: ignore[untyped-decorator]
        def copy_table() -> Tensor:
            tensor = torch.tensor(table, dtype=getattr(torch, self.dtype), device=self.device) * 1
            is_wrapped = type(tensor) is not Tensor or torch.func.debug_unwrap(tensor) is not tensor
            evaluations.append(not (is_wrapped or tensor.is_inference()))
            return tensor

        def compute_product(x: Tensor) -> Any:
            eager_flags.append(self.library.kernels.modes.is_eager_mode())
            return (copy_table() * x).sum()

        ones = torch.ones_like(self._to_tensor(table))
        if mode == "func":
            torch.func.grad(compute_product)(ones)
        else:
            with _CONTEXTS[mode]():
                compute_product(ones)
        if not all(evaluations):
            return eager_flags[0], evaluations, None
        (gradient,) = torch.autograd.grad(compute_product(ones.requires_grad_()), ones)
        return eager_flags[0], evaluations, to_array(gradient)

    def probe_graph_step(self, targets: Array, replayable: bool, observer: str | None) -> tuple[bool, float, Array]:
        """Take one step from w = 0 on the mean of |w - target|^2, with a stub in place of the cache of CUDA graphs.

        `observer` is "anomaly" for anomaly detection, or the name of a method that registers a hook on a submodule or
        on the weight.

        Returns:
            Whether the step used the cache, the sum of the losses, and the gradient.
        """
        tensor = self._to_tensor(targets)
        weights = self._move_module(nn.ParameterList([torch.zeros(targets.shape[1])]))
        model = nn.ModuleList([nn.Identity(), weights])
        if observer not in (None, "anomaly"):
            getattr(weights if hasattr(weights, observer) else weights[0], observer)(lambda *_: None)

        def compute_loss(indices: Tensor) -> Any:
            return (weights[0] - tensor[torch.tensor(indices.tolist())]).square().sum(1).mean()

        schedule = self.library.Schedule(epochs=1, batch=len(targets), learning_rate=1)
        trainer = self.library.Trainer(model, compute_loss, len(targets), schedule, replayable=replayable)
        trainer._graph_cache = Mock(side_effect=lambda function, indices, key: function(indices))
        with torch.autograd.set_detect_anomaly(observer == "anomaly"):
            loss_sum = trainer.step(torch.arange(len(targets)).as_subclass(_CudaIndices))
        return trainer._graph_cache.called, float(loss_sum), to_array(weights[0].grad)
