"""Recognises a JAX model. There is none unless the user's code has imported JAX."""

import sys
from typing import Any

import numpy as np
from torch import Tensor, nn

from .torch_copy import walk_attributes
from .trees import find_leaves, map_leaves, split_arguments

_JAX_PACKAGES = ("jax", "jaxlib", "equinox", "flax")


def get_array_types() -> tuple[type, ...]:
    """Return the array classes of torch, of NumPy, and of JAX if it is imported."""
    return (Tensor, np.ndarray, *([sys.modules["jax"].Array] if "jax" in sys.modules else []))


def is_jax_model(model: Any, example_input: Any) -> bool:
    """Return whether `model` computes with JAX. `example_input` may have NumPy arrays or torch tensors instead."""
    if "jax" not in sys.modules or isinstance(model, nn.Module):
        return False
    if any(isinstance(value, nn.Module | Tensor) for _, value in walk_attributes(model)):
        return False
    if find_leaves(example_input, (sys.modules["jax"].Array,)):
        return True
    if any(base.__module__.partition(".")[0] in _JAX_PACKAGES for base in type(model).__mro__):
        return True
    return accepts_tracers(model, example_input)


def accepts_tracers(model: Any, example_input: Any) -> bool:
    """Return whether JAX can trace `model` on arrays with the shapes of `example_input`."""
    import jax

    from .jax_modules import prepare_model

    def create_tracer(path: str, leaf: Any) -> Any:
        return jax.numpy.array(leaf.numpy(force=True) if isinstance(leaf, Tensor) else leaf)

    def call_model() -> None:
        arguments, keywords = split_arguments(map_leaves(example_input, get_array_types(), create_tracer))
        prepared_model(*arguments, **keywords)

    try:
        prepared_model = prepare_model(model)
        jax.eval_shape(call_model)
    except Exception:
        return False
    return True
