"""The derivatives of the smooth activations, their suprema A_n, and the constants of eq. (40)."""

from collections.abc import Callable
from fractions import Fraction
from functools import cache

import numpy as np
import sympy

from ..balls import Real, get_context

_X = sympy.Symbol("x", real=True)
_FORMULAS = {
    "gelu": _X * (1 + sympy.erf(_X / sympy.sqrt(2))) / 2,
    "sigmoid": (1 + sympy.tanh(_X / 2)) / 2,
    "swish": _X * (1 + sympy.tanh(_X / 2)) / 2,
    "tanh": sympy.tanh(_X),
}

GROWTH_CONSTANTS = {
    "gelu": (Fraction("1.12890414518516"), Fraction(1)),
    "sigmoid": (Fraction(1), Fraction(1)),
    "swish": (Fraction(11, 10), Fraction(1)),
    "tanh": (Fraction(1), Fraction(2)),
}
"""(xi, tau) with |sigma^(n)| <= xi tau^n n!. The paper gives the last three pairs. For GELU, xi is sup |sigma'|."""


@cache
def build_derivative(name: str, order: int) -> Callable[[Real], Real]:
    """Return sigma^(`order`) of the activation `name`, as a function of an mpmath number at 128 bits."""
    mp = get_context(128)
    namespace = {function: getattr(mp, function) for function in ("erf", "exp", "mpf", "pi", "sqrt", "tanh")}
    return sympy.lambdify(_X, sympy.expand(_FORMULAS[name].diff(_X, order)), [namespace, "mpmath"])  # type: ignore[no-any-return]


@cache
def find_peak(name: str, order: int) -> tuple[Real, Real]:
    """Return the point where |sigma^(`order`)| is largest, and the value there.

    `order` is at least 1. Each activation of this module has its maximum in [0, 4].
    """
    mp = get_context(128)
    function = build_derivative(name, order)
    start = max((mp.mpf(x) for x in np.arange(0, 4, 1 / 32)), key=lambda x: abs(function(x)))
    location = mp.findroot(build_derivative(name, order + 1), (start - 1 / 32, start + 1 / 32), solver="anderson")
    return location, abs(function(location))


def compute_suprema(name: str, order: int) -> list[Fraction]:
    """Return [0, A_1, ..., A_order], where A_n is the supremum of |sigma^(n)|, rounded up at 80 bits."""
    return [Fraction(0), *(Fraction(int(find_peak(name, n)[1] * 2**80) + 1, 2**80) for n in range(1, order + 1))]
