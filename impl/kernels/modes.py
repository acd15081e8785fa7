"""Queries and controls of torch's execution modes: autograd, tracing, autocast and hooks."""

import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

_STANCE_LOCK = threading.RLock()


def disable_autocast(like: Tensor) -> AbstractContextManager[object]:
    """Return a context in which matrix products on the device of `like` keep the precision of their operands.

    Entering `torch.autocast` takes as long as a small product, so it is entered only if autocast is enabled.
    """
    device_type = "cpu" if like.is_cpu else like.device.type
    return torch.autocast(device_type, enabled=False) if torch.is_autocast_enabled(device_type) else nullcontext()


@contextmanager
def suspend_compilation() -> Iterator[None]:
    """Run compiled functions eagerly, so that a new torch function mode does not make them compile again.

    The stance is global, so threads take turns. None is needed before Dynamo is imported, which takes seconds.
    """
    with _STANCE_LOCK, torch.compiler.set_stance("force_eager") if "torch._dynamo" in sys.modules else nullcontext():
        yield


def is_eager_mode() -> bool:
    """Return whether no compiler, tracer, `torch.func` transform or forward-mode differentiation is active."""
    return not (
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]
        or torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
    )


def is_autograd_inactive() -> bool:
    """Return whether execution is eager and records no gradients."""
    return not torch.is_grad_enabled() and is_eager_mode()


def is_capturing_graph(like: Tensor) -> bool:
    """Return whether a CUDA graph is recording the operations on `like`, so that no value may be copied to the host."""
    return like.is_cuda and not torch.compiler.is_compiling() and bool(torch.cuda.is_current_stream_capturing())


def is_plain_cpu_tensor(tensor: Tensor) -> bool:
    """Return whether operations on `tensor` run directly on the CPU: no transform, subclass or mode intercepts them."""
    return (
        is_eager_mode()
        and type(tensor) is Tensor
        and tensor.is_cpu
        and torch._C._len_torch_dispatch_stack() == 0
        and not torch._C._is_torch_function_mode_enabled()
        and not torch._C._functorch.is_legacy_batchedtensor(tensor)
    )


def has_hooks(model: nn.Module) -> bool:
    """Return whether a submodule or a parameter of `model` has a forward or backward hook."""
    module_hooks = (
        module._forward_hooks or module._forward_pre_hooks or module._backward_hooks or module._backward_pre_hooks
        for module in model.modules()
    )
    parameter_hooks = (weight._backward_hooks or weight._post_accumulate_grad_hooks for weight in model.parameters())
    return any(module_hooks) or any(parameter_hooks)
