"""The initial-value problem that the continuous oracles solve."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import prod

import sympy

from ..balls import lock_precision
from ..errors import InputError

VARIABLES = ("x", "y", "z")
MAX_DEPTH = 10_000
MAX_CUTOFF = 10**6


@dataclass(frozen=True)
class Problem:
    """The equation u_t = Laplacian(u) + F(u) on the torus [0, 2 pi)^d, or one of its Picard iterates.

    The iterates are u^(0) = 0 and u^(j+1)(t) = P_N exp(t Lap) u0 + the integral of P_N exp((t - s) Lap) F(u^(j)(s)) ds.

    Attributes:
        u0: the initial data, an expression in the first `dim` of x, y and z, with period 2 pi in each.
        nonlinearity: F, an expression in u.
        dim: d, from 1 to 3.
        cutoff: N of the Fejer cutoff P_N, or None for no cutoff.
        depth: the index of the iterate, or None for the limit of the iterates.

    Raises:
        InputError: if a size is out of range, an expression has another variable, or `u0` is not periodic.

    Examples:
        >>> from fnocheck.reference import Problem, parse
        >>> Problem(parse("cos(x + y)", ["x", "y"]), parse("u - u^3", ["u"]), dim=2).variables
        ('x', 'y')
    """

    u0: sympy.Expr
    nonlinearity: sympy.Expr
    dim: int = 1
    cutoff: int | None = None
    depth: int | None = None

    @lock_precision()
    def __post_init__(self) -> None:
        for name, minimum, maximum in (("dim", 1, 3), ("cutoff", 0, MAX_CUTOFF), ("depth", 1, MAX_DEPTH)):
            value = getattr(self, name)
            if value is not None and not minimum <= value <= maximum:
                raise InputError(f"{name} must be in [{minimum}, {maximum}], got {value}")
        for name, expr, allowed_names in (("u0", self.u0, self.variables), ("F", self.nonlinearity, ("u",))):
            unknown_names = sorted({symbol.name for symbol in expr.free_symbols} - set(allowed_names))
            if unknown_names:
                choices = ", ".join(allowed_names)
                raise InputError(
                    f"{name} uses {unknown_names[0]}, but in dimension {self.dim} it may use only {choices}"
                )
        for symbol in self.u0.free_symbols:
            if self.u0.xreplace({symbol: symbol + 2 * sympy.pi}) != self.u0:
                raise InputError(f"u0 must have period 2 pi in {symbol}, which cannot be verified for {self.u0}")

    @property
    def variables(self) -> tuple[str, ...]:
        """The names of the space variables."""
        return VARIABLES[: self.dim]


def compute_fejer_weight(wave: Sequence[int], cutoff: int | None) -> Fraction:
    """Return m_N(k) of (36) for k = `wave`, or 1 if `cutoff` is None."""
    if cutoff is None:
        return Fraction(1)
    return Fraction(prod(max(0, cutoff + 1 - abs(k)) for k in wave), (cutoff + 1) ** len(wave))
