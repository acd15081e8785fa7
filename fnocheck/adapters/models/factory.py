"""Selects the adapter for a model, or for a reference and a candidate."""

import reprlib
from collections.abc import Callable
from typing import Any

from .jax_detection import get_array_types, is_jax_model
from .pair import ModelPair
from .torch_model import TorchModel
from .trees import find_leaves


def create_model_subject(
    model: Any, example_input: Any, device: str | None = None, create_model: Callable[[], Any] | None = None
) -> object:
    """Return the subject of `check_model`. `TorchModel` describes the parameters."""
    if is_jax_model(model, example_input):
        from .jax_model import JaxModel

        return JaxModel(model, example_input, device, create_model)
    return TorchModel(model, example_input, device, create_model)


def create_pair_subject(
    reference: Any, candidate: Any, example_input: Any, candidate_input: Any = None, device: str | None = None
) -> object:
    """Return the subject of `compare_models`. `ModelPair` describes the parameters."""
    return ModelPair(reference, candidate, example_input, candidate_input, device)


def validate_model(role: str, model: object) -> None:
    """Raise ValueError, which names the parameter `role`, unless `model` is a callable other than a class."""
    if isinstance(model, type):
        raise ValueError(f"{role} must be an instance, got the class {model.__name__}")
    if not callable(model):
        raise ValueError(f"{role} must be a torch or JAX module or function, got {type(model).__name__}")


def validate_example_input(example_input: object) -> None:
    """Raise ValueError unless `example_input` has an array with an element."""
    if not any(0 not in array.shape for array in find_leaves(example_input, get_array_types()).values()):
        raise ValueError(
            "example_input must be a non-empty array, or a tuple of positional or a dict of keyword arguments that "
            f"has one, got {reprlib.repr(example_input)}"
        )
