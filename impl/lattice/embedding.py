"""The positional embedding: additional input channels that encode the coordinates of each point."""

import math
from typing import Literal, get_args

import torch
from torch import Tensor

from ..arguments import validate_choice
from ..caching import cache_tensors
from .spectrum import Target

Embedding = Literal["periodic", "coordinates", "none", "sinusoidal"]
"""The value "periodic" adds exp(2 pi i x_j), or its cosine and sine for real data. "sinusoidal" adds the cosine and
the sine for complex data too. "coordinates" adds x_j, which is discontinuous on the torus.

A `state_dict` stores the index of a value, so new values go last."""


def count_embedding_channels(embedding: Embedding, dim: int, complex_data: bool) -> int:
    """Return the number of channels that `embedding` adds. Raise ValueError for an unknown `embedding`."""
    validate_choice("embedding", embedding, get_args(Embedding))
    return dim * {"periodic": 1 if complex_data else 2, "sinusoidal": 2, "coordinates": 1, "none": 0}[embedding]


def get_embedding(embedding: Embedding, at: Target, complex_data: bool, like: Tensor) -> Tensor:
    """Return the channels at `at` as (parts, 1, channels, points), with the dtype and device of `like`.

    The result is cached for a grid or a lattice.
    """
    compute = _compute_embedding if isinstance(at, Tensor) else _get_cached_embedding
    return compute(embedding, at, complex_data, like.dtype, like.device)


def _compute_embedding(
    embedding: Embedding, at: Target, complex_data: bool, dtype: torch.dtype, device: torch.device
) -> Tensor:
    """Compute in float64, and round to `dtype` once."""
    x = (at.double() if isinstance(at, Tensor) else at.coordinates()).movedim(-1, 0)
    x = x.reshape(len(x), -1) % 1
    waves = torch.stack([torch.cos(2 * math.pi * x), torch.sin(2 * math.pi * x)])
    if embedding == "periodic" and complex_data:
        return waves[:, None].to(device, dtype)
    channels = x if embedding == "coordinates" else waves.flatten(0, 1)
    return torch.stack([channels, 0 * channels] if complex_data else [channels])[:, None].to(device, dtype)


_get_cached_embedding = cache_tensors(max_size=4)(_compute_embedding)
