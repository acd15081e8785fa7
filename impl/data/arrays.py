"""Reads whole arrays from a data file, within a size limit."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..arguments import check_size_limit
from .fields import Field
from .files import DataFile, open_data_file
from .stored_array import MAX_MAGNITUDE, StoredArray, validate_values

MAX_BYTES = 2**32
"""The limit on the size of generated data."""

MAX_ELEMENT_COUNT = 2**30
"""The limit on the total number of elements that are read at once."""

_DTYPES_BY_KIND = {"b": np.int64, "f": np.float64, "i": np.int64, "u": np.int64, "c": np.complex128}


def read_arrays(
    path: Path, required_names: tuple[str, ...], optional_names: tuple[str, ...], allow_complex: bool = False
) -> dict[str, Tensor]:
    """Return the arrays with these names as int64, float64 or complex128 tensors.

    In a file of PDEBench or The Well with one scalar field, u is that field, (sample, time, *grid). Raise ValueError
    for a damaged file, a missing required array, an exceeded limit, or an array that is empty, not finite or not
    numeric.
    """
    file = open_data_file(path)
    keys = {name: name for name in file.arrays}
    if len(file.state_keys) == 1:
        keys.setdefault("u", file.state_keys[0])
    if not set(required_names) <= keys.keys():
        raise ValueError(f"{path} needs arrays named {' and '.join(required_names)}, but has {file.describe_arrays()}")
    arrays = {name: file.get_array(keys[name]) for name in (*required_names, *optional_names) if name in keys}
    tensors = load_arrays(file, arrays, allow_complex)
    if "u" in arrays and arrays["u"].name in file.state_keys and (axes := arrays["u"].axes):
        tensors["u"] = torch.from_numpy(Field(arrays["u"], axes).arrange_axes(tensors["u"].numpy())).squeeze(2)
    return tensors


def load_arrays(file: DataFile, arrays: Mapping[str, StoredArray], allow_complex: bool = False) -> dict[str, Tensor]:
    """Read and validate `arrays`, which belong to `file`."""
    try:
        check_size_limit("its number of elements", sum(array.size for array in arrays.values()), MAX_ELEMENT_COUNT)
        return {name: _load_array(array, allow_complex) for name, array in arrays.items()}
    except ValueError as error:
        raise ValueError(f"{file.path} cannot be read as data: {error}") from None


def _load_array(array: StoredArray, allow_complex: bool) -> Tensor:
    array.check_integrity()
    values: NDArray[Any] = array.read()
    if values.dtype.kind == "c" and not allow_complex:
        raise ValueError(f"{array.name} must hold finite real numbers, but is {values.dtype} of shape {array.shape}")
    validate_values(array.name, values, [0] * values.ndim, MAX_MAGNITUDE)
    return torch.from_numpy(np.require(values, _DTYPES_BY_KIND[values.dtype.kind], ["C", "W", "A"]))
