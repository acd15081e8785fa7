"""Validation of arguments. Each function raises an error that names the parameter and the value received."""

import math
import numbers
from collections.abc import Collection, Iterable, Mapping, Set
from pathlib import Path
from typing import Any, SupportsFloat

import torch
from torch import Tensor

MAX_VALUE_COUNT = 2**32
"""The default limit of `check_size_limit`: the number of tensor elements that one call may allocate."""

_REAL_DTYPES = {
    torch.float32: torch.float32,
    torch.float64: torch.float64,
    torch.complex64: torch.float32,
    torch.complex128: torch.float64,
}
"""A replacement for `dtype.to_real`, which `torch.compile` cannot trace."""


def validate_integer(name: str, value: object, minimum: int, maximum: int) -> int:
    """Return `value` as an int. Raise ValueError unless it is an integer in [`minimum`, `maximum`]."""
    if (
        isinstance(value, bool)
        or not isinstance(value, (int, numbers.Integral))
        or not minimum <= int(value) <= maximum
    ):
        raise ValueError(f"{name} must be an integer in [{minimum}, {maximum}], got {value!r}")
    return int(value)


def validate_positive(name: str, value: float) -> float:
    """Return `value` as a float. Raise ValueError unless it is positive and finite."""
    _validate_real(name, value)
    if not 0 < value < math.inf:
        raise ValueError(f"{name} must be positive and finite, got {value!r}")
    return float(value)


def validate_finite(name: str, value: float) -> float:
    """Return `value` as a float. Raise ValueError if it is infinite or NaN."""
    _validate_real(name, value)
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, got {value!r}")
    return float(value)


def _validate_real(name: str, value: object) -> None:
    if isinstance(value, str) or not isinstance(value, (float, int, SupportsFloat)):  # the protocol is slow to test
        raise TypeError(f"{name} must be a real number, got {value!r}")


def validate_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Raise ValueError unless `value` is in `choices`."""
    if value not in tuple(choices):
        raise ValueError(f"{name} must be one of {tuple(choices)}, got {value!r}")


def check_size_limit(description: str, size: int, limit: int | None = None) -> None:
    """Raise ValueError if `size` exceeds `limit`, which defaults to `MAX_VALUE_COUNT`. Call it before allocating.

    `description` says how `size` follows from the caller's parameters, such as "points x dimension".
    """
    limit = MAX_VALUE_COUNT if limit is None else limit
    if size > limit:
        raise ValueError(f"{description} is {size}, above the limit of {limit}")


def validate_tensors(**arguments: object) -> None:
    """Raise TypeError, with the name of the parameter, unless every argument is a tensor."""
    for name, value in arguments.items():
        if not isinstance(value, Tensor):
            raise TypeError(
                f"{name} must be a torch.Tensor, got {type(value).__name__}; convert an array with torch.as_tensor"
            )


def validate_dtype_and_device(name: str, data: Tensor, parameter: Tensor) -> None:
    """Raise ValueError unless `data` has single or double precision, and the precision and device of `parameter`."""
    validate_tensors(**{name: data})
    if data.dtype not in _REAL_DTYPES:
        raise ValueError(f"{name} must have single or double precision, got {data.dtype}")
    if (_REAL_DTYPES[data.dtype], data.device) != (parameter.dtype, parameter.device):
        raise ValueError(
            f"{name} is {data.dtype} on {data.device}, but the model is {parameter.dtype} on {parameter.device}"
        )


def validate_regular_file(path: Path) -> Path:
    """Return `path`. Raise ValueError for a directory, a device or a pipe; reading the last two may never finish."""
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is not a regular file")
    return path


def convert_to_list(name: str, values: Any) -> list[Any]:
    """Return the elements of a list, tuple, iterator, array or tensor.

    Raise TypeError for a scalar or an unordered collection.
    """
    if isinstance(values, (list, tuple)):
        return list(values)
    if isinstance(values, Tensor):
        values = values.numpy(force=True)
    is_scalar = not isinstance(values, Iterable) or getattr(values, "ndim", 1) == 0
    if is_scalar or isinstance(values, str | bytes | Mapping | Set):
        raise TypeError(f"{name} must be a sequence, such as a list or an array, got {values!r:.60}")
    return list(values)
