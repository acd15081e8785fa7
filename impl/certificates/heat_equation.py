"""The equation u_t = D Laplacian(u) + F(u), and the types that its solver and its validation share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from . import polynomials

Approximation = tuple[float, float, Sequence[float], float]
"""(centre, scale, a, remainder): |F(u) - sum_n a_n T_n(x)| <= remainder where x = scale (u - centre) is in [-1, 1]."""


@dataclass(frozen=True)
class HeatEquation:
    """A semilinear heat equation on a torus.

    Attributes:
        rates: D (2 pi / L_j)^2 for each axis j, so that mode k decays at the rate sum_j rates_j k_j^2.
        reaction: F, applied to each entry. Only the solver calls it, so no bound depends on it.
        approximate: takes the ends of an interval and a tolerance, and returns an `Approximation` of F that is valid
            there. It raises ArithmeticError if there is none.
    """

    rates: tuple[float, ...]
    reaction: Callable[[Tensor], Tensor]
    approximate: Callable[[float, float, float], Approximation]

    def compute_eigenvalues(self, degrees: Sequence[int], device: torch.device) -> Tensor:
        """Return the decay rate of each mode, (2 K_1 + 1, ..., 2 K_d + 1)."""
        wavenumbers = polynomials.build_wavenumbers(degrees, device)
        first, *others = (rate * axis.square() for rate, axis in zip(self.rates, wavenumbers, strict=True))
        return sum(others, first)


@dataclass(frozen=True)
class Slab:
    """An approximate solution between two times, which are counted from the initial time.

    Attributes:
        start: the first time.
        end: the last time.
        series: the approximate solution v, as in `series`.
        budgets: (batch,), the error that this slab is meant to add at most.
    """

    start: float
    end: float
    series: Tensor
    budgets: Tensor

    @property
    def length(self) -> float:
        return self.end - self.start


@dataclass(frozen=True)
class Residual:
    """Bounds over one slab on the residual of v, for a polynomial P that approximates F.

    Attributes:
        modes: (batch, *modes), on each mode of v_t - D Laplacian(v) - P(v).
        forcing: (batch, *modes), on each mode of P(v).
        remainders: (batch,), on the sup norm of F - P, of the truncation of P(v) and of the rounding errors.
        product_count: the number of products that P(v) took.
    """

    modes: Tensor
    forcing: Tensor
    remainders: Tensor
    product_count: int


class SampleError(Exception):
    """The samples that the boolean tensor `mask` selects cannot be advanced. The others can."""

    def __init__(self, mask: Tensor, message: str) -> None:
        super().__init__(message)
        self.mask = mask


class WorkLimitError(Exception):
    """The solver has reached its limit on time steps or on grid values."""
