"""Tests of an arbitrary F for the properties that allow the solver to evaluate it on fewer points."""

import math
from types import EllipsisType

import numpy as np
import torch
from torch import Tensor

from .reactions import Entrywise, apply_reaction

_PROBE_POINT_COUNT = 1025

_DIFFERENCE_STENCIL = np.diff(np.eye(9), 8).ravel()

_MAX_RELATIVE_DIFFERENCE = 2**-40
"""The limit on the eighth differences of a smooth F. Rounding errors alone cause about 2^-45."""


def is_entrywise(reaction: Entrywise, u0: Tensor, dim: int) -> bool:
    """Return whether `reaction` commutes with subsampling `u0`, (*batch, 1, *grid), over the batch and the grid.

    It does not if it holds a field, a stencil or a parameter for each sample.
    """
    shape = (-1, *u0.shape[-dim - 1 :])
    nodes: tuple[EllipsisType | slice, ...] = (slice(-1, None), ..., *[slice(None, None, 3)] * dim)
    expected = apply_reaction(reaction, u0.clone()).reshape(shape)[nodes].numpy(force=True)
    try:
        actual = apply_reaction(reaction, u0.reshape(shape)[nodes].clone()).numpy(force=True)
    except (RuntimeError, ValueError, IndexError):  # torch's and NumPy's errors for a mismatch of shapes
        return False
    with np.errstate(all="ignore"):  # F may overflow
        return bool(np.abs(actual - expected).max() <= 2**-48 * np.abs(expected).max())


class SmoothRange:
    """An interval of u on which the entrywise `reaction` is smooth, so that a coarse grid cannot miss a kink of it.

    Attributes:
        max_slope: the largest F' on the interval, or 0 if that is negative.
        lipschitz: the largest |F'| on the interval. It is infinite until there is one.
    """

    def __init__(self, reaction: Entrywise, dim: int) -> None:
        self.max_slope = 0.0
        self.lipschitz = math.inf
        self._reaction = reaction
        self._shape = (*[1] * (dim + 1), -1)
        self._low = math.inf
        self._high = -math.inf

    def try_extend(self, low: float, high: float) -> bool:
        """Extend the interval to [`low`, `high`] and return True, or empty it if F is not smooth on the result."""
        if self._low <= low and high <= self._high:
            return True
        low = min(low, self._low)
        high = max(high, self._high)
        u, spacing = np.linspace(low, high, _PROBE_POINT_COUNT, retstep=True)
        values = self._reaction(torch.from_numpy(u).view(self._shape)).numpy(force=True).ravel()
        slopes = np.diff(values) / (spacing or 1)
        lipschitz = float(np.abs(slopes).max())
        rounding_scale = np.abs(values).max() + max(-low, high) * lipschitz
        max_difference = np.abs(np.convolve(values, _DIFFERENCE_STENCIL, "valid")).max()
        is_smooth = bool(max_difference <= _MAX_RELATIVE_DIFFERENCE * rounding_scale < math.inf)
        self._low, self._high = (low, high) if is_smooth else (math.inf, -math.inf)
        if is_smooth:
            self.max_slope = float(slopes.max(initial=0))
            self.lipschitz = lipschitz
        return is_smooth
