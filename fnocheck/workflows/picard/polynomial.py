"""A short polynomial that describes the learned nonlinearity."""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from .results import Polynomial

MAX_DEGREE = 7
MAX_TERM_COUNT = 4

MAX_RELATIVE_RESIDUAL = 0.02
"""A polynomial fits if the root mean square of its residual is at most this fraction of that of F."""


def fit_polynomial(u: NDArray[np.float64], values: NDArray[np.float64]) -> Polynomial | None:
    """Return the polynomial with the fewest terms that fits `values` at `u`, or None. It vanishes at 0, as F does.

    Among the fits with that many terms, a higher degree is chosen only if it halves the residual.
    """
    scale = float(np.abs(u).max())
    tolerance = MAX_RELATIVE_RESIDUAL * float(np.linalg.norm(values))
    for term_count in range(1, MAX_TERM_COUNT + 1):
        best_fit = None
        required_norm = tolerance
        for exponents in sorted(combinations(range(1, MAX_DEGREE + 1), term_count), key=sum):
            monomials = (u[:, None] / scale) ** np.array(exponents)
            coefficients = np.linalg.lstsq(monomials, values)[0]
            residuals = monomials @ coefficients - values
            if np.linalg.norm(residuals) < required_norm:
                required_norm = float(np.linalg.norm(residuals)) / 2
                best_fit = Polynomial(
                    exponents=list(exponents),
                    coefficients=(coefficients / scale ** np.array(exponents)).tolist(),
                    max_deviation=float(np.abs(residuals).max()),
                )
        if best_fit:
            return best_fit
    return None
