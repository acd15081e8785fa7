"""Cubic splines on equal intervals, which represent F while the equation is identified."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

_B_SPLINE_POLYNOMIALS = ((1, -3, 3, -1), (4, 0, -6, 3), (1, 3, 3, -3), (0, 0, 0, 1))
"""Six times the four B-splines that are nonzero on an interval, in ascending powers of the local coordinate."""


@dataclass(frozen=True)
class Spline:
    """A sum of cubic B-splines on [low, high], extended linearly outside it.

    Attributes:
        coefficients: float64, three more than the number of intervals.
    """

    low: float
    high: float
    coefficients: Tensor

    def __call__(self, u: Tensor) -> Tensor:
        index, offset, excess = self._locate_arguments(u)
        constant, linear, quadratic, cubic = (row[index] for row in self._polynomials)
        slope = linear + offset * (2 * quadratic + 3 * offset * cubic)
        values: Tensor = constant + offset * (linear + offset * (quadratic + offset * cubic)) + excess * slope
        return values

    def compute_slopes(self, u: Tensor) -> Tensor:
        """Return the derivative at each entry of u."""
        index, offset, _ = self._locate_arguments(u)
        linear, quadratic, cubic = (row[index] for row in self._polynomials[1:])
        slopes: Tensor = linear + offset * (2 * quadratic + 3 * offset * cubic)
        return slopes / self._width

    def compute_design(self, u: Tensor) -> Tensor:
        """Return each B-spline at u clamped to [low, high], as (coefficient count, *u.shape)."""
        index, offset, _ = self._locate_arguments(u)
        powers = torch.stack([torch.ones_like(offset), offset, offset**2, offset**3])
        values = torch.tensordot(u.new_tensor(_B_SPLINE_POLYNOMIALS) / 6, powers, 1)
        indices = torch.stack([index + shift for shift in range(4)])
        return u.new_zeros(len(self.coefficients), *u.shape).scatter_(0, indices, values)

    def sample_range(self) -> Tensor:
        """Return four equally spaced points for each interval, from low to high."""
        return torch.linspace(self.low, self.high, 4 * len(self.coefficients) - 11, dtype=torch.float64, device="cpu")

    @property
    def max_slope(self) -> float:
        return float(self.compute_slopes(self.sample_range()).abs().max())

    @property
    def _width(self) -> float:
        return (self.high - self.low) / (len(self.coefficients) - 3)

    @cached_property
    def _polynomials(self) -> Tensor:
        return (self.coefficients.new_tensor(_B_SPLINE_POLYNOMIALS).T / 6) @ self.coefficients.unfold(0, 4, 1).T

    def _locate_arguments(self, u: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the interval, the local coordinate in [0, 1] and the distance outside the range, in widths."""
        interval_count = len(self.coefficients) - 3
        position = (u - self.low) / self._width
        clamped = position.nan_to_num().clamp(0, interval_count)
        index = clamped.floor().clamp(max=interval_count - 1)
        return index.long(), clamped - index, position - clamped
