"""Small operations on the tensors and the modes of a torch model."""

import traceback
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor, nn

from ...core.arrays import Array
from .torch_copy import walk_attributes

ARRAY_TYPES = (Tensor, np.ndarray)

SINGLE_PRECISION = {torch.float16: torch.float32, torch.bfloat16: torch.float32, torch.complex32: torch.complex64}
"""The dtype in which each half-precision dtype is checked."""

DOUBLE_PRECISION = {
    **dict.fromkeys((torch.float16, torch.bfloat16, torch.float32), torch.float64),
    **dict.fromkeys((torch.complex32, torch.complex64), torch.complex128),
}


def list_tensors(module: nn.Module) -> list[Tensor]:
    """Return every tensor that `module` holds, whether or not it is registered."""
    return [value for _, value in walk_attributes(module) if isinstance(value, Tensor)]


def set_training(module: nn.Module, is_training: bool) -> nn.Module:
    """Select the mode of `module`, and return it."""
    with suppress(NotImplementedError):  # The module of an exported program has a fixed mode.
        module.train(is_training)
    return module


def convert_to_numpy(tensor: Tensor) -> Array:
    """Return a copy of `tensor`, in at least single precision."""
    return tensor.detach().to(SINGLE_PRECISION.get(tensor.dtype, tensor.dtype)).numpy(force=True).copy()


def is_inexact(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def are_identical(tensor: Tensor, other: Tensor) -> bool:
    """Return whether two tensors have the same shape and values. NaN equals NaN."""
    if torch.equal(tensor, other):
        return True
    return tensor.shape == other.shape and bool(((tensor == other) | (tensor.isnan() & other.isnan())).all())


class TensorSnapshot:
    """The values and the version of a tensor, which detect a later write into it."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor
        self._values = tensor.detach().clone()
        self._version = tensor._version

    def is_modified(self) -> bool:
        # The version counter also shows a write that leaves the values unchanged; a write through `.data` or NumPy
        # changes only the values.
        return self.tensor._version != self._version or not are_identical(self.tensor, self._values)


def cast_tensors(tensors: Iterable[Tensor], precision: str) -> None:
    """Convert the real and complex tensors to `precision` in place.

    `Module.double()` skips complex tensors, and `Module.to()` drops their imaginary parts.
    """
    dtype = getattr(torch, precision)
    for tensor in filter(is_inexact, tensors):
        tensor.data = tensor.data.to(dtype.to_complex() if tensor.is_complex() else dtype)


def compute_inner_product(outputs: Iterable[Tensor], cotangents: Iterable[Tensor]) -> Tensor | None:
    """Return Re sum(conj(cotangent) * output) over the outputs that require a gradient, or None if none does."""
    terms = [
        (output * cotangent.conj()).real.sum()
        for output, cotangent in zip(outputs, cotangents, strict=True)
        if output.requires_grad
    ]
    return sum(terms[1:], terms[0]) if terms else None


def describe_module(path: str) -> str:
    return f"module {path!r}" if path else "the root module"


def add_module_note(error: BaseException, root: nn.Module) -> None:
    """Add a note to `error` that names the innermost module of `root` in its traceback."""
    paths = {id(module): path for path, module in root.named_modules()}
    owner_ids = [id(frame.f_locals.get("self")) for frame, _ in traceback.walk_tb(error.__traceback__)]
    if owner_paths := [paths[owner_id] for owner_id in owner_ids if owner_id in paths]:
        error.add_note(f"in {describe_module(owner_paths[-1])}")
