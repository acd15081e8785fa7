"""Protects the caller's global generator from libraries that draw from it, as rich does when it is imported."""

import random
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def preserve_python_random_state() -> Iterator[None]:
    """Restore the state of the module `random` on exit."""
    state = random.getstate()
    try:
        yield
    finally:
        random.setstate(state)
