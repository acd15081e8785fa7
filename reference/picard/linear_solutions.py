"""Closed-form solutions of linear problems. For F(u) = rate u, the Fourier modes are decoupled."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise
from math import factorial

from ..balls import get_context
from .problem import compute_fejer_weight


def compute_iterate_factor(
    wave: Sequence[int], cutoff: int | None, rate: Fraction, depth: int, time: Fraction
) -> float:
    """Return the factor of mode k = `wave` in u^(depth): w exp(-|k|^2 t) times the sum of (w rate t)^j / j!, j < depth.

    Here w = m_N(k), so the result depends on the cutoff, the symbol and the depth.
    """
    weight = compute_fejer_weight(wave, cutoff)
    mp = get_context(100)
    series = sum((weight * rate * time) ** j / factorial(j) for j in range(depth))
    return float(mp.exp(-sum(k * k for k in wave) * time) * (weight * series))


def compute_solution_factor(wave: int, rate: Fraction, time: Fraction) -> float:
    """Return the factor of mode k = `wave` in the exact solution at `time`."""
    mp = get_context(100)
    return float(mp.exp(mp.convert((rate - wave * wave) * time)))


def evaluate_dirichlet_constant(x: float, time: float) -> float:
    """Evaluate exp(t Lap) 1 on (0, pi) with Dirichlet conditions, for t <= 1, by the method of images."""
    mp = get_context(100)
    edges = [mp.erf((x - j * mp.pi) / (2 * mp.sqrt(time))) for j in range(-8, 10)]
    return float(mp.fsum((-1) ** j * (left - right) / 2 for j, (left, right) in enumerate(pairwise(edges))))


def evaluate_dirichlet_tent(x: float, time: float) -> float:
    """Evaluate exp(t Lap) min(x, pi - x) on (0, pi) with Dirichlet conditions, for t <= 1.

    The flow subtracts one smoothing term for each kink of the odd periodic extension.
    """
    mp = get_context(100)
    width = 2 * mp.sqrt(time)
    distances = [abs(x - (j + 0.5) * mp.pi) / width for j in range(-8, 9)]
    corrections = (mp.exp(-(distance**2)) / mp.sqrt(mp.pi) - distance * mp.erfc(distance) for distance in distances)
    return float(
        min(x, mp.pi - x) - width * mp.fsum((-1) ** j * correction for j, correction in enumerate(corrections))
    )
