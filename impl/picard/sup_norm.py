"""The sup norm of a tensor, as a number on the host."""

import torch
from torch import Tensor


def compute_sup_norm(values: Tensor) -> float:
    """Return max |values| in one pass, or NaN if a value is NaN. Under `torch.vmap` it covers the mapped axes too."""
    low, high = torch.func.debug_unwrap(values.detach()).aminmax()
    return float(torch.maximum(-low, high))
