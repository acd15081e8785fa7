"""The scratch memory of the kernels. It persists between calls, so that it stays in the caches."""

import threading

import torch
from torch import Tensor

_PAGE_VALUES = 1024


class _ThreadState(threading.local):
    memory: Tensor | None = None
    byte_count = address = 0


_thread_state = _ThreadState()


def reserve_scratch(byte_count: int) -> int:
    """Return the address of `byte_count` bytes, which belong to the calling thread until its next call."""
    state = _thread_state
    if state.byte_count < byte_count:
        state.memory = torch.zeros(byte_count, dtype=torch.uint8, device="cpu")
        state.byte_count = byte_count
        state.address = state.memory.data_ptr()
    return state.address


def round_to_pages(value_count: int) -> int:
    return value_count + -value_count % _PAGE_VALUES
