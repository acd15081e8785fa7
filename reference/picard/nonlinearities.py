"""Exact descriptions of members of the class F_(M,L): F(0) = 0 and Lip(F) <= L on [-M, M].

Each has `expr` (its sympy form), `bound` (M) and `lipschitz` (an L that is valid on [-M, M]). All except `Formula` are
callable on NumPy arrays and torch tensors.
"""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Literal

import numpy as np
import sympy

from ..expressions import parse
from .problem import VARIABLES

U = sympy.Symbol("u")


@dataclass(frozen=True)
class Polynomial:
    """F(u) is the sum of coefficients[j - 1] u^j over j >= 1."""

    coefficients: tuple[Fraction, ...]
    bound: Fraction = Fraction(1)
    family: Literal["polynomial"] = "polynomial"

    @cached_property
    def expr(self) -> sympy.Expr:
        return sympy.Add(*(sympy.Rational(a) * U**j for j, a in enumerate(self.coefficients, 1)))

    @cached_property
    def lipschitz(self) -> Fraction:
        return sum((j * abs(a) * self.bound ** (j - 1) for j, a in enumerate(self.coefficients, 1)), Fraction(0))

    @cached_property
    def _descending_coefficients(self) -> list[float]:
        return [float(coefficient) for coefficient in reversed(self.coefficients)] or [0.0]

    def __call__(self, u: Any) -> Any:
        leading_coefficient, *coefficients = self._descending_coefficients
        total = leading_coefficient * u
        for coefficient in coefficients:
            total = (total + coefficient if coefficient else total) * u
        return total


@dataclass(frozen=True)
class Sine:
    """F(u) = amplitude sin(u)."""

    amplitude: Fraction
    bound: Fraction = Fraction(1)
    family: Literal["sine"] = "sine"

    @cached_property
    def expr(self) -> sympy.Expr:
        return sympy.Rational(self.amplitude) * sympy.sin(U)

    @property
    def lipschitz(self) -> Fraction:
        return abs(self.amplitude)

    def __call__(self, u: Any) -> Any:
        return float(self.amplitude) * (u.sin() if hasattr(u, "sin") else np.sin(u))


@dataclass(frozen=True)
class PiecewiseLinear:
    """A ReLU network with these slopes on an even number of equal cells of [-M, M], from left to right."""

    slopes: tuple[Fraction, ...]
    bound: Fraction = Fraction(1)
    family: Literal["relu"] = "relu"

    @property
    def width(self) -> Fraction:
        return 2 * self.bound / len(self.slopes)

    @cached_property
    def kinks(self) -> tuple[tuple[Fraction, Fraction], ...]:
        """Each knot at which the slope changes, paired with the change."""
        jumps = (right - left for left, right in pairwise(self.slopes))
        return tuple((index * self.width - self.bound, jump) for index, jump in enumerate(jumps, 1) if jump)

    @cached_property
    def knot_values(self) -> tuple[Fraction, ...]:
        """The values of F at the knots -M, ..., 0, ..., M."""
        partial_sums = list(accumulate((slope * self.width for slope in self.slopes), initial=Fraction(0)))
        return tuple(partial_sum - partial_sums[len(self.slopes) // 2] for partial_sum in partial_sums)

    @cached_property
    def expr(self) -> sympy.Expr:
        """A sum of ramps that vanish near 0. No terms cancel there, so F of a tiny u has full relative accuracy."""
        ramps = (
            sympy.Rational(jump) * sympy.Max(U - knot if knot >= 0 else knot - U, 0, evaluate=False)
            for knot, jump in self.kinks
        )
        return sympy.Add(sympy.Rational(self.slopes[len(self.slopes) // 2 - 1]) * U, *ramps)

    @cached_property
    def lipschitz(self) -> Fraction:
        return max(map(abs, self.slopes))

    def __call__(self, u: Any) -> Any:
        total = float(self.slopes[len(self.slopes) // 2 - 1]) * u
        for knot, jump in self.kinks:
            total = total + float(jump) * (u - float(knot) if knot >= 0 else float(knot) - u).clip(min=0)
        return total

    def evaluate_exactly(self, u: Fraction) -> Fraction:
        """Return F(u) for |u| <= M."""
        cell = min(int((u + self.bound) / self.width), len(self.slopes) - 1)
        return self.knot_values[cell] + self.slopes[cell] * (u + self.bound - cell * self.width)

    def compute_distance(self, other: "PiecewiseLinear") -> Fraction:
        """Return the exact supremum of |F - G| on [-M, M], which is attained at a knot of F or of G = `other`."""
        knots = {j * f.width - f.bound for f in (self, other) for j in range(len(f.slopes) + 1)}
        return max(abs(self.evaluate_exactly(knot) - other.evaluate_exactly(knot)) for knot in knots)


@dataclass(frozen=True)
class Formula:
    """An expression in u and optionally t, x, y and z. `lipschitz` is declared by the case and is not verified."""

    text: str
    lipschitz: Fraction
    bound: Fraction = Fraction(1)
    family: Literal["formula"] = "formula"

    @cached_property
    def expr(self) -> sympy.Expr:
        return parse(self.text, ("u", "t", *VARIABLES))


Nonlinearity = Polynomial | Sine | PiecewiseLinear | Formula
