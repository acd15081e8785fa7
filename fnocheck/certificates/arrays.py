"""Conversion of the arrays and tensors that users pass to the certificates."""

import numpy as np
import torch
from torch import Tensor

from fnocheck.core.arrays import Array


def convert_to_array(name: str, values: object) -> Array:
    """Return `values` as a NumPy array. Raise TypeError unless it holds numbers."""
    if isinstance(values, Tensor):
        return values.to(torch.promote_types(values.dtype, torch.float32)).numpy(force=True)
    array = np.asarray(values)
    if array.dtype.kind not in "biufc":
        raise TypeError(f"{name} must hold real or complex numbers, got the dtype {array.dtype}")
    return array


def convert_to_tensor(name: str, values: object) -> Tensor:
    """Return a tensor detached and on its own device, and anything else in double precision on the CPU."""
    if isinstance(values, Tensor):
        return values.detach()
    array = convert_to_array(name, values)
    return torch.from_numpy(np.require(array, complex if np.iscomplexobj(array) else float, ["C", "W"]))
