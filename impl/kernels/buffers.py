"""A pool of CPU buffers for the large fields of a training step.

malloc returns large freed blocks to the operating system, so each step would page-fault on all of its fields again.
Those faults cost more than the GELU that fills the field. CUDA's allocator already caches its blocks.
"""

import math
import weakref
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .modes import is_autograd_inactive, is_eager_mode, is_plain_cpu_tensor

MIN_BUFFER_BYTES = 2**20
"""Below this size, the overhead of the pool exceeds its gain."""

MAX_IDLE_BYTES = 2**28
"""The limit on the total size of the idle buffers. Beyond it, the least recently used ones are freed."""

# Each access is one atomic dict operation: a finalizer may run in any thread at any time, so a lock could deadlock.
_idle_buffers: dict[int, tuple[torch.dtype, np.ndarray[Any, Any]]] = {}


def should_use_buffer(element_count: int, like: Tensor) -> bool:
    """Return whether the pool serves a result with `element_count` elements that is computed from `like`."""
    # A tracer must not see the comparison, which would specialise its graph to the size.
    is_large = is_eager_mode() and element_count * like.element_size() >= MIN_BUFFER_BYTES
    return is_large and is_plain_cpu_tensor(like)


def acquire_buffer(shape: Sequence[int], like: Tensor) -> Tensor | None:
    """Return an uninitialised contiguous tensor for the `out` argument of an operation on `like`, or else None.

    The buffer returns to the pool when its storage is freed, so that no tensor can refer to an idle buffer.
    """
    if not (should_use_buffer(math.prod(shape), like) and is_autograd_inactive()):
        return None
    return allocate_buffer(shape, like)


def allocate_buffer(shape: Sequence[int], like: Tensor) -> Tensor:
    """Return an uninitialised contiguous tensor, from the pool if it is large. `like` must be a plain CPU tensor."""
    element_count = math.prod(shape)
    if element_count * like.element_size() < MIN_BUFFER_BYTES:
        return like.new_empty(shape)
    for key, (dtype, buffer) in reversed(_idle_buffers.copy().items()):
        if (dtype, buffer.size) == (like.dtype, element_count) and _idle_buffers.pop(key, None) is not None:
            break
    else:
        buffer = like.new_empty(element_count).numpy()  # torch aligns the memory, and its profiler counts it
    view = buffer.view().reshape(shape)
    weakref.finalize(view, _release_buffer, like.dtype, buffer)
    return torch.from_numpy(view)  # the storage owns the only reference to `view`


def free_idle_buffers(max_byte_count: int = MAX_IDLE_BYTES) -> None:
    """Free idle buffers of up to `max_byte_count` bytes in total; by default, all of them."""
    for key, (_, buffer) in _idle_buffers.copy().items():
        if buffer.nbytes <= max_byte_count:
            max_byte_count -= buffer.nbytes
            _idle_buffers.pop(key, None)


@lru_cache(maxsize=16)  # the thresholds never fall, so a second call would change nothing
def retain_freed_memory(byte_count: int = 2**25) -> None:
    """Make glibc's malloc reuse freed blocks of up to `byte_count`, at most 32 MiB, which saves their page faults.

    malloc raises its mmap and trim thresholds when a block above them is freed. This block's pages are never touched.
    """
    torch.empty(min(byte_count, 2**25 - 2**16), dtype=torch.uint8, device="cpu")


def _release_buffer(dtype: torch.dtype, buffer: np.ndarray[Any, Any]) -> None:
    _idle_buffers[id(buffer)] = (dtype, buffer)
    idle_bytes = 0
    for key, (_, idle_buffer) in reversed(_idle_buffers.copy().items()):
        idle_bytes += idle_buffer.nbytes
        if idle_bytes > MAX_IDLE_BYTES:
            _idle_buffers.pop(key, None)
