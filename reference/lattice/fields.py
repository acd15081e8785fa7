"""The random fields (22) and (23) with the basis (52), and the constants of Section 3.4."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from math import prod

import numpy as np

from ..balls import Balls, Real, get_context
from . import sets
from .sets import Mode

BITS = 256


def compute_j(modes: Sequence[Sequence[int]], beta: Sequence[Fraction], omega: int) -> Fraction:
    """Return J of eq. (55). `beta` has two equal entries for each mode.

    Modes beyond the length of `beta` are ignored: they stand for the constant term 1, which has no derivative.
    """
    return Fraction(2 * sum(b * abs(prod(filter(None, h))) ** omega for h, b in zip(modes, beta[::2], strict=False)))


@dataclass(frozen=True)
class Field:
    """A random field on the hyperbolic cross r(h) <= M of eq. (29), with product weights.

    Attributes:
        bound: M.
        weights: the product weight rho_j of each axis.
        omega: the smoothness; r(h) is the product of |h_j|^(2 omega) / rho_j over the support of h.
        eta: the amplitude, so that beta = eta / r(h).
        chebyshev: selects the Chebyshev field (23) instead of the affine field (22).
    """

    bound: Fraction = Fraction(9)
    weights: tuple[Fraction, ...] = (Fraction(1), Fraction(1))
    omega: int = 1
    eta: Fraction = Fraction(1, 5)
    chebyshev: bool = False

    def compute_radius(self, mode: Mode) -> Fraction:
        """Return r(`mode`) of eq. (29)."""
        return Fraction(prod(h ** (2 * self.omega) / rho for h, rho in zip(mode, self.weights, strict=True) if h))

    @cached_property
    def modes(self) -> tuple[Mode, ...]:
        """The modes by increasing r(h). The paper does not specify ties; here they are in lexicographic order."""
        return tuple(
            sorted(sets.build_hyperbolic_cross(self.bound, Fraction(self.omega), self.weights), key=self.compute_radius)
        )

    @cached_property
    def beta(self) -> list[Fraction]:
        """The coefficients of eq. (53): for each mode, one for the real part and one for the imaginary part."""
        return [self.eta / self.compute_radius(mode) for mode in self.modes for _ in ("real", "imaginary")]

    def compute_moment(self, orders: Sequence[int]) -> Fraction:
        """Return eta times the sum of |h^nu| / r(h) over the modes, for nu = `orders` and with 0^0 = 1."""
        return self.eta * sum(abs(prod(map(pow, mode, orders))) / self.compute_radius(mode) for mode in self.modes)

    @cached_property
    def j(self) -> Fraction:
        return compute_j(self.modes, self.beta, self.omega)

    @property
    def j_bound(self) -> float:
        """The upper bound on J from the end of Section 3.4.2."""
        return float(2 * self.eta * get_context(BITS).sqrt(self.bound) * self._sum_over_subsets(1.5))

    @property
    def beta_sum_bound(self) -> float:
        """The sum of all beta_j as M tends to infinity (Section 3.4.2). If it is below 1, then Re a > 0."""
        return float(2 * self.eta * self._sum_over_subsets(1))

    def _sum_over_subsets(self, power: float) -> Real:
        """Return the sum of rho_u^`power` (2 zeta(2 omega))^|u| over all subsets u of the axes."""
        mp = get_context(BITS)
        return mp.fprod(1 + 2 * mp.zeta(2 * self.omega) * mp.power(rho, power) for rho in self.weights)

    def compute_values(self, y: Sequence[Fraction], points: sets.PointSet) -> Balls:
        """Return a(x_k, `y`) at each of `points`, summed term by term, as mpmath numbers."""
        mp = get_context(BITS)
        amplitudes = [
            mp.sinpi(2 * mp.convert(value)) if self.chebyshev else mp.convert(value - Fraction(1, 2)) for value in y
        ]
        total = np.full(len(points.numerators), mp.mpc(1))
        for mode, real, imaginary, beta in zip(
            self.modes, amplitudes[::2], amplitudes[1::2], self.beta[::2], strict=True
        ):
            total += points.compute_wave(mode, BITS) * (mp.mpc(real, imaginary) * beta)
        return total
