"""The exact Lipschitz constants of the nonlinearities of Appendix B."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Literal

import sympy

from .nonlinearities import Polynomial, U

ReactionName = Literal["allen_cahn", "fisher_kpp", "sin", "tanh", "expm1", "power", "polynomial"]


def compute_lipschitz_constant(name: ReactionName, parameters: Sequence[Fraction], bound: Fraction) -> float:
    """Return Lip F on [-bound, bound]. `parameters` are (lambda, p) for a power, and a_1, a_2, ... for a polynomial."""
    if name == "polynomial":
        slope = sympy.Poly(Polynomial(tuple(parameters)).expr, U).diff()
        critical_points = (
            [root for root in slope.diff().real_roots() if abs(root) < bound] if slope.degree() > 1 else []
        )
        return max(abs(float(slope.eval(sympy.N(u, 30)))) for u in (-bound, bound, *critical_points))
    if name == "power":
        strength, exponent = map(sympy.Rational, parameters)
        return float(abs(strength) * exponent * sympy.Rational(bound) ** (exponent - 1))
    constants = {"allen_cahn": max(Fraction(1), 3 * bound**2 - 1), "fisher_kpp": 1 + 2 * bound, "sin": 1, "tanh": 1}
    return float({**constants, "expm1": sympy.exp(bound)}[name])
