"""The oracles' results for a case, in float64. They are cached, since every dtype and every mutant needs them."""

from functools import lru_cache

import numpy as np

from fnocheck.reference.picard.discrete import Scheme
from fnocheck.reference.picard.nonlinearities import Nonlinearity

from ..engine.measurements import Array
from .cases import Setting


@lru_cache(maxsize=2048)
def compute_iterates(setting: Setting) -> Array:
    """Return u^(1), ..., u^(depth) of the discrete scheme, of shape (depth, steps + 1, *grid)."""
    return np.array(setting.scheme.compute_iterates(setting.u0, setting.nonlinearity.expr, setting.depth), dtype=float)


def compute_fixed_point(setting: Setting, u0: Array, nonlinearity: Nonlinearity | None = None) -> Array:
    """Return the solution of the discrete scheme from `u0`, of shape (steps + 1, *grid).

    This solution operator satisfies Assumption 3.1 on the grid, as G does on the torus.
    """
    return _compute_cached_fixed_point(setting.scheme, u0.astype(float).tobytes(), nonlinearity or setting.nonlinearity)


@lru_cache(maxsize=8192)
def _compute_cached_fixed_point(scheme: Scheme, u0: bytes, nonlinearity: Nonlinearity) -> Array:
    return scheme.compute_fixed_point(np.frombuffer(u0).reshape(scheme.grid), nonlinearity.expr).astype(float)
