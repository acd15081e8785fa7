"""Caches of tensors that outlive the call that created them.

A tensor that is created under `torch.func`, `torch.export`, `torch.compile` or inference mode is a wrapper, a fake
tensor or an inference tensor, and is invalid in later calls. Every cache in this package therefore computes its
values through `call_untraced`.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial, wraps
from typing import cast

import torch

from .kernels.constants import evaluate_at_compile_time
from .kernels.modes import is_eager_mode


def call_untraced[**Parameters, Result](
    function: Callable[Parameters, Result], *args: Parameters.args, **kwargs: Parameters.kwargs
) -> Result:
    """Return `function(*args, **kwargs)`, evaluated outside every transform, tracer and inference mode.

    The result holds ordinary tensors, which a tracer treats as constants. `function` must not read a tensor that is
    being traced or transformed.
    """
    if is_eager_mode() and type(torch.empty(0, device="cpu")) is torch.Tensor:
        with torch.inference_mode(False):
            return function(*args, **kwargs)
    return call_without_modes(partial(function, *args, **kwargs))


def call_without_modes[Result](function: Callable[[], Result]) -> Result:
    """Return `function()` from a new thread, since torch's modes and transforms are thread-local."""
    with ThreadPoolExecutor(max_workers=1) as executor:
        return executor.submit(function).result()


def cache_tensors[**Parameters, Result](
    max_size: int,
) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]:
    """Return a decorator like `functools.lru_cache(max_size)` that computes each value through `call_untraced`."""

    def decorate(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        @wraps(function)
        def compute_value(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
            return call_untraced(function, *args, **kwargs)

        return evaluate_at_compile_time(cast(Callable[Parameters, Result], lru_cache(max_size)(compute_value)))

    return decorate
