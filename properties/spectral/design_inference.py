"""Recognises the named windows and channel structures from a layer's multiplier, for `fnocheck describe`."""

from dataclasses import replace
from itertools import product

import numpy as np

from ..engine.protocols.layers import SupportsSpectralLayer
from ..engine.unsupported import suppress_unsupported
from . import invariants
from .cases import LayerCase
from .grid_probe import GridProbe


def infer_design(subject: SupportsSpectralLayer) -> dict[str, object]:
    """Return `mode_window` and `channel_mixing`, each only if it has a named value other than its default."""
    for dim, complex_data in product((2, 3, 1), (False, True)):
        with suppress_unsupported(subject):
            probe = GridProbe(subject, LayerCase((3,) * dim, (8,) * dim, complex_data, 2, 2), relaxed=True)
            probe.require_linearity()
            return _infer_window(probe) | _infer_channel_mixing(probe)
    return {}


def _infer_window(probe: GridProbe) -> dict[str, object]:
    is_nonzero = ~invariants.find_zero_modes(probe, np.ones(probe.case.grid, bool))
    for name in ("box", "cross", "blocks"):
        if np.array_equal(is_nonzero, ~probe.find_stopband(replace(probe.mode_window, declaration=name))):
            return {} if name == "box" else {"mode_window": name}
    return {}


def _infer_channel_mixing(probe: GridProbe) -> dict[str, object]:
    is_zero = probe.intersect_over_seeds(lambda multiplier, tolerance: np.abs(multiplier) <= tolerance)
    is_connected = ~is_zero.reshape(2, 2, -1).all(axis=-1)
    return {"channel_mixing": "separable"} if np.array_equal(is_connected, np.eye(2)) else {}
