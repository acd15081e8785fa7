"""Detects a model that modifies its input. The subject copies arrays into tensors, which would hide the write."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from inspect import isfunction
from typing import Any

import torch
from torch import Tensor

from fnocheck.core.causes import Cause
from fnocheck.core.errors import ViolationError

_SNAPSHOTS: ContextVar[list[tuple[Tensor, Tensor]] | None] = ContextVar("input_snapshots", default=None)


def register_input(tensor: Tensor) -> Tensor:
    """Return `tensor`. Inside a method of a `detect_input_writes` class, it must be unchanged when that returns."""
    if (snapshots := _SNAPSHOTS.get()) is not None:
        snapshots.append((tensor, tensor.clone()))
    return tensor


def detect_input_writes[Subject](subject_class: type[Subject]) -> type[Subject]:
    """Make each public method of `subject_class` raise ViolationError if a tensor that it registered was modified."""
    for name, method in list(vars(subject_class).items()):
        if isfunction(method) and not name.startswith("_"):
            setattr(subject_class, name, _wrap_method(method))
    return subject_class


def _wrap_method(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def call_method(*arguments: Any, **keywords: Any) -> Any:
        snapshots: list[tuple[Tensor, Tensor]] = []
        token = _SNAPSHOTS.set(snapshots)
        try:
            result = method(*arguments, **keywords)
        finally:
            _SNAPSHOTS.reset(token)
        for tensor, snapshot in snapshots:
            if not torch.equal(tensor, snapshot):
                message = f"{method.__name__} modified an input tensor of shape {tuple(snapshot.shape)}"
                raise ViolationError(message, Cause.INPUT_CHANGED)
        return result

    return call_method
