"""Configures glibc's malloc in a worker process.

By default, malloc unmaps each large block when it is freed. Every call of a model then page-faults on all of its
activations, and every copy of it on all of its weights, which takes up to half of the time of a check.
"""

import ctypes
import platform

_M_TRIM_THRESHOLD = -1
_M_TOP_PAD = -2
_M_MMAP_MAX = -4

_MAX_INT = 2**31 - 1

_THREAD_HEAP_BYTES = 2**26
"""The size of one heap in a thread's arena, which a forked worker uses. A top pad of this size retains empty heaps."""


def enable_heap_reuse() -> None:
    """Allocate large blocks from the heap, and retain up to 2 GiB at its top. Without glibc, do nothing.

    The settings cannot be reverted, so they are only for processes that fnocheck has started.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, _MAX_INT)
        libc.mallopt(_M_TOP_PAD, _THREAD_HEAP_BYTES)
