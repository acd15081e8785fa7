"""Converts the constant tables that NumPy builds to tensors."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


def convert_table(table: NDArray[Any], like: Tensor) -> Tensor:
    """Return `table` on the device of `like`: floats in the dtype of `like`, and indices unchanged.

    The result may share its memory with `table`.
    """
    if table.dtype.kind == "f":
        table = table.astype(np.float32 if like.dtype == torch.float32 else np.float64, copy=False)
    tensor = torch.from_numpy(table)
    return tensor if like.is_cpu else tensor.to(like.device)
