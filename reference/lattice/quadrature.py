"""An integrand whose quadrature error is known: the reproducing kernel of the Korobov space of norm (29).

With unit weights it is the sum of e_h / r(h) over all h. Its integral is 1, and its quadrature error on a lattice
or a grid is the squared worst-case error of eq. (30).
"""

from fractions import Fraction
from math import factorial

import numpy as np
import sympy
from numpy.typing import NDArray

from ..balls import compile_expression, to_balls, use_precision


def evaluate_korobov_kernel(coordinates: NDArray[np.float64], omega: int) -> NDArray[np.float64]:
    """Return the kernel at `coordinates`, of shape (..., d).

    It is the product of 1 - (-4 pi^2)^omega B_(2 omega)(x_j) / (2 omega)! over the axes.
    """
    x = sympy.Symbol("x")
    factor = 1 - (-4 * sympy.pi**2) ** omega * sympy.bernoulli(2 * omega, x) * Fraction(1, factorial(2 * omega))
    with use_precision(96):
        return np.asarray(compile_expression(factor, ["x"])(to_balls(coordinates)).prod(axis=-1), dtype=np.float64)


def build_fibonacci_lattice(index: int) -> tuple[tuple[int, int], int]:
    """Return z = (1, F_(index - 1)) and m = F_index. In two dimensions these lattices attain the optimal rate."""
    return (1, int(sympy.fibonacci(index - 1))), int(sympy.fibonacci(index))
