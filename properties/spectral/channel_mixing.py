"""The pairs of channels that a layer connects, which a subject declares in `channel_mixing`."""

import numpy as np

from fnocheck.core.arrays import Array

from ..engine.interface import ChannelMixing
from .windows import validate_mask


def build_connections(declaration: ChannelMixing, channels_in: int, channels_out: int) -> Array:
    """Return whether each output channel depends on each input channel, (channels_out, channels_in).

    Raises:
        NotImplementedError: if the layer is separable and the channel counts differ.
    """
    shape = (channels_out, channels_in)
    if callable(declaration):
        return validate_mask("channel_mixing", np.asarray(declaration(channels_in, channels_out)), shape)
    if declaration == "dense":
        return np.ones(shape, bool)
    if channels_in != channels_out:
        raise NotImplementedError("a separable layer needs equal channel counts")
    return np.eye(channels_in, dtype=bool)


def describe_connections(mask: Array) -> list[str]:
    """Describe the first three pairs of channels in `mask`, (channels_out, channels_in)."""
    return [f"input {input_index} to output {output_index}" for output_index, input_index in np.argwhere(mask)[:3]]
