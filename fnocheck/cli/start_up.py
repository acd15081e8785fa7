"""Keeps the garbage collector from scanning the several hundred thousand objects that importing torch creates."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def suspend_garbage_collection() -> Iterator[None]:
    """Run a command's imports without collections, and exclude the resulting objects from later ones.

    That includes the collections at exit, so the block must not import a nanobind library such as Triton, which would
    report its objects as leaked. Nothing is done if torch is already imported, since older objects may be garbage.
    """
    if "torch" in sys.modules or not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
