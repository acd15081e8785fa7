"""The bounds of the Picard paper, in exact arithmetic where possible.

The parameters follow (12): `radius` is R, `bound` is M, `lipschitz` is L, `horizon` is T, `delta` is TL, `depth` is l
and `sample_count` is n. `probability` is the failure probability rho, and `complexity` is the empirical Rademacher
complexity R-hat. For a semigroup of norm C_S, pass C_S R, C_S T and C_S TL for R, T and delta. docs/mathematics.md
derives the constants that the paper does not specify.
"""

from fractions import Fraction
from itertools import accumulate, count, pairwise
from math import factorial, log, sqrt

from ..balls import get_context


def compute_self_map_bound(radius: Fraction, bound: Fraction, delta: Fraction) -> Fraction:
    """Return R + TLM, the bound (41) on the image of the Picard map."""
    return radius + delta * bound


def compute_truncation_bound(bound: Fraction, delta: Fraction, depth: int) -> Fraction:
    """Return M delta^l / (1 - delta), the bound of Lemma 4.1 on the error of the iterate of depth l."""
    return bound * delta**depth / (1 - delta)


def compute_factorial_bound(radius: Fraction, delta: Fraction, depth: int) -> float:
    """Return R times the sum of delta^k / k! over k >= l, which sharpens Lemma 4.1."""
    mp = get_context(100)
    return float(radius * delta**depth / factorial(depth) * mp.hyp1f1(1, depth + 1, mp.convert(delta)))


def compute_discrete_factorial_bound(radius: Fraction, delta: Fraction, depth: int, steps: int) -> Fraction:
    """Return `compute_factorial_bound` for the trapezoid rule with `steps` time steps, which is larger by O(h^2)."""
    half_step = delta / (2 * steps)
    tail = ((1 + half_step) / (1 - half_step)) ** steps
    term = [Fraction(1)] * (steps + 1)
    for _ in range(depth):
        tail -= term[-1]
        term = list(accumulate((half_step * (a + b) for a, b in pairwise(term)), initial=Fraction(0)))
    return radius * tail


def compute_sensitivity(horizon: Fraction, delta: Fraction, depth: int) -> Fraction:
    """Return Lambda = T (1 - delta^l) / (1 - delta) of (58), the Lipschitz constant of u^(l) as a function of F."""
    return horizon * (1 - delta**depth) / (1 - delta)


def compute_entropy_bound(bound: Fraction, lipschitz: Fraction, radius: Fraction) -> float:
    """Return the bound (59), with C = 2 ln 2, on the log covering number of F_(M,L) by balls of this `radius`."""
    return float(2 * get_context(100).ln2 * (bound * lipschitz / radius))


def compute_rademacher_bound(bound: Fraction, delta: Fraction, depth: int, sample_count: int) -> float:
    """Return C M sqrt(L Lambda / n), the bound of Lemma 7.3 with C = 8 sqrt(2 ln 2)."""
    mp = get_context(100)
    return float(8 * mp.sqrt(2 * mp.ln2 * (compute_sensitivity(delta, delta, depth) / sample_count)) * bound)


def compute_rollout_step_bound(local_error: float, state_error: float, gain: Fraction) -> float:
    """Return the bound of Appendix E.2, with L_psi = 1, on the error of a block and of the next state.

    `gain` is the result of `compute_stability_constant`.
    """
    return local_error + gain * state_error


def compute_rollout_gain(gain: Fraction, block_index: int) -> Fraction:
    """Return the factor of Theorem 6.1 from the local error to the root of the risk on block `block_index`."""
    return sum((gain**power for power in range(block_index + 1)), Fraction(0))


def compute_dissipative_gain(factor: float, block_index: int) -> float:
    """Return the rollout gain of Remark F.12 (2), for blocks that contract by q = `factor`."""
    return 1 + (1 - factor**block_index) / (1 - factor)


def compute_stability_constant(norm: Fraction, delta: Fraction) -> Fraction:
    """Return C_S / (1 - delta), the Lipschitz constant (4) of the solution operator, for C_S = `norm`."""
    return norm / (1 - delta)


def compute_potential_sensitivity(radius: Fraction, bound: Fraction, delta: Fraction, horizon: Fraction) -> Fraction:
    """Return the Lipschitz constant of the Picard map as a function of a potential c >= 0, in the sup norm."""
    return horizon * (radius + delta * bound / 2)


def compute_interpolation_bound(bound: Fraction, lipschitz: Fraction, pieces: int) -> Fraction:
    """Return eta of (43) for `pieces` equal cells: L times half the cell width. The paper uses the full width."""
    return bound * lipschitz / pieces


def compute_massart_bound(bound: Fraction, member_count: int, sample_count: int) -> float:
    """Return Massart's bound on R-hat for a class of `member_count` functions."""
    return float(bound) * sqrt(2 * log(member_count) / sample_count)


def compute_deviation_bound(bound: Fraction, complexity: float, sample_count: int, probability: float) -> float:
    """Return the bound of Remark D.1 on sup |L - L-hat|, with log(2 / rho) and explicit constants."""
    return sqrt(2) * float(bound) * (8 * complexity + 6 * float(bound) * sqrt(log(2 / probability) / sample_count))


def compute_risk_terms(
    bound: Fraction, delta: Fraction, depth: int, complexity: float, sample_count: int, probability: float
) -> dict[str, float]:
    """Return the terms of Theorem 5.1 (i) by name, with C = 8 sqrt(2) and without the implementation error."""
    return {
        "truncation": float(compute_truncation_bound(bound, delta, depth) ** 2),
        "complexity": 8 * sqrt(2) * float(bound) * complexity,
        "confidence": 8 * sqrt(2) * float(bound**2) * sqrt(log(1 / probability) / sample_count),
    }


def compute_observed_risk_terms(
    terms: dict[str, float], gain: Fraction, reconstruction_error: float
) -> dict[str, float]:
    """Return the terms of Theorem 5.1 (ii), given the `terms` of part (i).

    `gain` is the result of `compute_stability_constant`, and `reconstruction_error` is a mean squared error.
    """
    return terms | {"truncation": 2 * terms["truncation"], "reconstruction": 2 * gain**2 * reconstruction_error}


def compute_risk_change_bound(bound: Fraction, distance: float) -> float:
    """Return the bound (46) on the change of the risk when the predictions change by at most `distance`."""
    return 4 * float(bound) * distance


def compute_fno_risk_terms(
    bound: Fraction,
    delta: Fraction,
    depth: int,
    network_error: float,
    cutoff_error: float,
    sample_count: int,
    probability: float,
) -> dict[str, float]:
    """Return the terms of Theorem 7.4 by name. `network_error` is Lambda eta, and `cutoff_error` is a_N."""
    terms = compute_risk_terms(
        bound, delta, depth, compute_rademacher_bound(bound, delta, depth, sample_count), sample_count, probability
    )
    return {
        "network": compute_risk_change_bound(bound, network_error),
        "cutoff": compute_risk_change_bound(bound, cutoff_error),
        **terms,
    }


def select_depth(sample_count: int, delta: Fraction) -> int:
    """Return l_n of Corollary 5.3, but at least 1. The search is exact, since it uses no logarithm."""
    return next(depth for depth in count(1) if delta ** (4 * depth) * sample_count <= 1)


def select_sensor_count(sample_count: int, beta: float, alpha: float = 0) -> float:
    """Return m_n of Corollary 5.3, rounded up. One fixed reconstruction adds no entropy, so `alpha` defaults to 0."""
    mp = get_context(100)
    return float(mp.ceil(mp.mpf(sample_count) ** (1 / (2 * (2 * mp.mpf(beta) + alpha))) - 1e-9))
