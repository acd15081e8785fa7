"""An explicit a_N for Theorem 7.2 on the torus. The paper shows only that it tends to 0; see docs/mathematics.md.

For u = sum of c_k exp(ik.x), the squared H^s norm is the sum of (1 + |k|^2)^s |c_k|^2. `smoothness` is s.
"""

from fractions import Fraction
from math import gamma, inf, pi, sqrt

import numpy as np
from numpy.typing import NDArray

from .operators import Taper


def bound_multiplier_error(defects: NDArray[np.float64], smoothness: float) -> float:
    """Bound sup |u - Pu| over the unit ball of H^s in d = 1, for a Fourier multiplier P.

    P removes the fraction `defects[k]` of mode k, and all modes beyond the array. The bound is exact, except that the
    sum over those modes is replaced by an integral.
    """
    k = np.arange(len(defects))
    head = (np.minimum(k, 1) + 1) @ (defects**2 * (1.0 + k * k) ** -smoothness)
    return sqrt(head + 2 * (len(defects) - 0.5) ** (1 - 2 * smoothness) / (2 * smoothness - 1))


def bound_data_error(dim: int, cutoff: int, taper: Taper, smoothness: float) -> float:
    """Return alpha_N for R_0 = 1, a bound on sup |u - P_N u| over the unit ball."""
    ratios = np.arange(cutoff + 1) / (cutoff + 1)
    defects = {"fejer": ratios, "vallee-poussin": np.maximum(0, 2 * ratios - 1), "sharp": 0 * ratios}[taper]
    return dim * _bound_axis_error(dim, defects, smoothness)


def bound_data_slope(dim: int, smoothness: float) -> float:
    """Bound each first derivative over the unit ball. The result is infinite unless s > d/2 + 1."""
    return _bound_axis_error(dim, np.ones(64), smoothness - 1) if smoothness > dim / 2 + 1 else inf


def _bound_axis_error(dim: int, defects: NDArray[np.float64], smoothness: float) -> float:
    """Return `bound_multiplier_error` for a multiplier that acts along one of `dim` axes."""
    factor = 1.0
    for _ in range(dim - 1):  # the sum over one axis lowers the smoothness by 1/2
        factor *= 1 + sqrt(pi) * gamma(smoothness - 0.5) / gamma(smoothness)
        smoothness -= 0.5
    return sqrt(factor) * bound_multiplier_error(defects, smoothness)


def bound_forcing_error(
    dim: int, cutoff: int, taper: Taper, horizon: float, magnitude: float, slope: float = inf
) -> float:
    """Return beta_N, a bound on |(K_N - K) g| where |g| <= `magnitude` and each first derivative is at most `slope`."""
    fejer_bound = min(magnitude * 2**0.75 * (pi * horizon) ** 0.25, slope * 4 / 3 * (pi * horizon**3 / 2) ** 0.25) / (
        cutoff + 1
    )
    if taper == "fejer":
        return float(dim * fejer_bound)
    first_damped_mode = (cutoff + 1) // 2 + 1
    tail_bound = (
        min(magnitude, slope / first_damped_mode)
        * sqrt(2)
        * (first_damped_mode**-2 + (pi / 8) ** 0.25 * gamma(0.75) * first_damped_mode**-1.5)
    )
    return float(sum(1.44**axis for axis in range(dim)) * min(fejer_bound, tail_bound))


def bound_cutoff_error(data_error: float, forcing_error: float, delta: Fraction, depth: int) -> float:
    """Return a_N of (54) from alpha_N = `data_error` and beta_N = `forcing_error`. The first step has no forcing."""
    return (data_error * (1 - delta**depth) + forcing_error * (1 - delta ** (depth - 1))) / (1 - delta)


def bound_sensor_error(dim: int, sensors_per_axis: int, smoothness: float) -> float:
    """Bound sup |E(P_m u) - u| for R_0 = 1 and regular sensors, by the error of trigonometric interpolation."""
    return 2 * bound_data_error(dim, (sensors_per_axis - 1) // 2, "sharp", smoothness)


def compute_embedding_constant(dim: int, smoothness: float) -> float:
    """Return a lower bound on C_Sob from the modes up to 16. R divided by it is therefore at least R_0."""
    return sqrt(((1.0 + np.square(np.indices((33,) * dim) - 16).sum(axis=0)) ** -smoothness).sum())
