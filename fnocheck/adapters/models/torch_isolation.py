"""Keeps a model's calls from changing the global state of the user's process."""

import random
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch

from fnocheck.core.random_state import preserve_python_random_state


@contextmanager
def isolate_random_state(seed: int = 0) -> Iterator[None]:
    """Seed the global generators of torch, NumPy and Python within the context, and restore them afterwards."""
    generators = [torch.default_generator, *(torch.cuda.default_generators if torch.cuda.is_initialized() else ())]
    with ExitStack() as stack:
        for generator in generators:
            stack.callback(generator.set_state, generator.get_state())
            generator.manual_seed(seed)
        stack.callback(np.random.set_state, np.random.get_state())
        stack.enter_context(preserve_python_random_state())
        np.random.seed(seed)
        random.seed(seed)
        yield


@contextmanager
def isolate_call(seed: int = 0) -> Iterator[None]:
    """Isolate the random state, ignore the model's warnings, and run the compiled parts of a model eagerly."""
    with ExitStack() as stack:
        stack.enter_context(isolate_random_state(seed))
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        if "torch._dynamo" in sys.modules:  # Otherwise nothing is compiled, and the import would take seconds.
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        yield
