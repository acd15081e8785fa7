"""Decides which layers run on the kernels of `compiled`.

The decision does not depend on whether the kernels are loaded, so that a repeated call has the same rounding errors.
"""

import torch
from torch import Tensor, nn

from .modes import is_plain_cpu_tensor

MIN_COMPILED_ELEMENTS = 2**16
"""On a smaller field, the kernels save less time in a typical training run than loading them takes."""

MIN_COMPILED_CHANNELS = 8
"""With fewer channels, most lanes of the kernels' vectors are empty."""

MAX_COMPILED_CHANNELS = 256
"""With more channels, W does not fit in the cache of a core."""


def should_use_compiled_kernels(field: Tensor, channel_count: int, *weights: Tensor | None) -> bool:
    """Return whether to use them for a layer with these `weights`, from `field` to `channel_count` channels."""
    return (
        field.shape[:3].numel() * channel_count >= MIN_COMPILED_ELEMENTS
        and MIN_COMPILED_CHANNELS <= channel_count <= MAX_COMPILED_CHANNELS
        and field.shape[3] <= MAX_COMPILED_CHANNELS
        and is_plain_cpu_tensor(field)
        and all(_is_float32_memory(tensor) for tensor in (field, *weights) if tensor is not None)
        and not is_numba_disabled()
    )


def is_numba_disabled() -> bool:
    """Return whether NUMBA_DISABLE_JIT is set. The kernels cannot run in the interpreter."""
    import numba

    return bool(numba.config.DISABLE_JIT)


def _is_float32_memory(tensor: Tensor) -> bool:
    """Return whether the values of `tensor` are float32 numbers at its address."""
    is_plain = type(tensor) in (Tensor, nn.Parameter) and not tensor.is_neg()
    return is_plain and tensor.is_cpu and tensor.dtype == torch.float32


def is_plain_float32_tensor(tensor: Tensor) -> bool:
    """Return whether a kernel may replace the operations on `tensor`."""
    return is_plain_cpu_tensor(tensor) and _is_float32_memory(tensor)
