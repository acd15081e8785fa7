"""Forcings F(t, u) for which u_t = Laplacian(u) + F(t, u) has a closed-form solution."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import sympy


@dataclass(frozen=True)
class Forcing:
    """The function F(t, u) = strength cos(frequency t + phase) u^degree, for the degree 0, 1 or 2."""

    strength: float
    degree: int
    frequency: float
    phase: float = 0.0

    def __post_init__(self) -> None:
        if self.degree not in (0, 1, 2):
            raise ValueError(f"degree must be 0, 1 or 2, got {self.degree}")
        if not (self.strength and self.frequency):
            raise ValueError(f"strength and frequency must be nonzero, got {self.strength} and {self.frequency}")

    def __call__(self, t: Any, u: Any) -> Any:
        """Return F in the shape of the array or tensor `u`. `t` is a number, or an array that broadcasts to `u`."""
        angle = self.frequency * t + self.phase
        if isinstance(angle, (float, Real)):
            cosine = math.cos(angle)
        else:
            cosine = angle.cos() if hasattr(angle, "cos") else angle.__array_namespace__().cos(angle)
        return self.strength * cosine * u**self.degree

    @property
    def expr(self) -> Any:
        """The sympy expression in the symbols t and u."""
        t, u = sympy.symbols("t u")
        strength, frequency, phase = map(sympy.Rational, (self.strength, self.frequency, self.phase))
        return strength * sympy.cos(frequency * t + phase) * u**self.degree

    def apply_flow(self, t: Any, u: Any) -> Any:
        """Return the solution at the time `t` of v' = F(t, v) with v(0) = `u`.

        This flow commutes with the heat semigroup for the degrees 0 and 1, and on constant fields for the degree 2.
        """
        integral = self.strength * (np.sin(self.frequency * t + self.phase) - math.sin(self.phase)) / self.frequency
        if self.degree == 0:
            return u + integral
        return u * np.exp(integral) if self.degree == 1 else u / (1 - u * integral)
