"""Distribution-free bounds on a fixed model's loss, from its losses on independent, identically distributed inputs."""

import math
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray

MAX_CALIBRATION_COUNT = 64
"""The number of samples that choose the clipping threshold, unless that is more than a quarter of all samples."""

_BET_FRACTIONS = np.array([0.02, 0.05, 0.1, 0.2, 0.4, 0.7, 0.95])
_ROOT_TOLERANCE = 1e-12


@dataclass(frozen=True)
class RiskBounds:
    """Three bounds, each of which fails with at most the requested probability. X is the loss on a new input.

    Attributes:
        quantile_bound: a value that X exceeds with probability at most 1 - quantile, or None for too few samples.
        threshold: tau.
        calibration_count: the number of leading samples that chose tau, which the next two bounds do not use.
        clipped_mean_bound: a bound on the mean of min(X, tau).
        exceedance_bound: a bound on the probability of X > tau.
    """

    quantile_bound: float | None
    threshold: float
    calibration_count: int
    clipped_mean_bound: float
    exceedance_bound: float


def bound_risk(
    losses: NDArray[np.float64], quantile: float, failure_probability: float, threshold: float | None = None
) -> RiskBounds:
    """Return the bounds for `losses`, (samples, ...). The losses of one sample are dependent, so they are averaged."""
    sample_losses = losses.reshape(len(losses), -1).mean(axis=1)
    quantile_bound = bound_quantile(sample_losses, quantile, failure_probability)
    calibration_count = 0
    if threshold is None:
        calibration_count = min(MAX_CALIBRATION_COUNT, max(1, len(sample_losses) // 4))
        calibration_losses = sample_losses[:calibration_count]
        threshold = 2 * float(calibration_losses.max(where=calibration_losses < 2.0**1023, initial=0))
    held_out_losses = sample_losses[calibration_count:]
    clipped_mean_bound = 0.0
    if threshold > 0:
        clipped_losses = np.minimum(held_out_losses, threshold) / threshold
        clipped_mean_bound = threshold * bound_unit_mean(clipped_losses, failure_probability)
    exceedance_count = int((held_out_losses > threshold).sum())
    exceedance_bound = bound_probability(exceedance_count, len(held_out_losses), failure_probability)
    return RiskBounds(quantile_bound, threshold, calibration_count, clipped_mean_bound, exceedance_bound)


def count_required_samples(quantile: float, failure_probability: float) -> int:
    """Return the smallest number of samples for which `bound_quantile` has a result."""
    return math.ceil(math.log(failure_probability) / math.log(quantile))


def bound_quantile(losses: NDArray[np.float64], quantile: float, failure_probability: float) -> float | None:
    """Return the k-th smallest loss, for the smallest k with P(Binomial(n, quantile) >= k) <= failure_probability."""
    tail_probabilities = scipy.special.bdtrc(np.arange(len(losses)), len(losses), quantile)
    valid_losses = np.sort(losses)[tail_probabilities <= failure_probability]
    return float(valid_losses[0]) if len(valid_losses) else None


def bound_unit_mean(values: NDArray[np.float64], failure_probability: float) -> float:
    """Bound the mean of a distribution on [0, 1] by betting.

    The mean over the fractions l of prod_i (1 + l (m - Y_i) / (1 - m)) increases with m, and has expectation 1 at the
    true mean. By Markov's inequality it rarely reaches 1 / failure_probability there.
    """

    def compute_log_excess(mean: float) -> float:
        log_capitals = np.log1p(np.outer(_BET_FRACTIONS, (mean - values) / (1 - mean))).sum(axis=1)
        return float(np.logaddexp.reduce(log_capitals)) + math.log(failure_probability / len(_BET_FRACTIONS))

    max_mean = 1 - 2 * _ROOT_TOLERANCE
    if compute_log_excess(max_mean) <= 0:
        return 1.0
    return float(scipy.optimize.brentq(compute_log_excess, 0, max_mean, xtol=_ROOT_TOLERANCE / 2)) + _ROOT_TOLERANCE


def bound_probability(event_count: int, sample_count: int, failure_probability: float) -> float:
    """Return the upper limit of Clopper and Pearson for an event that occurred in `event_count` samples."""
    if event_count == sample_count:
        return 1.0
    return float(scipy.special.betainccinv(event_count + 1, sample_count - event_count, failure_probability))
