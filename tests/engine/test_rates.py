"""The rate fit, on data whose rate is known."""

import math

import numpy as np
import pytest

from fnocheck.core.errors import ViolationError
from fnocheck.properties import Series, Status
from fnocheck.properties.engine.rates import CONFIDENCE, fit_rate

SIZES = 2.0 ** np.arange(1, 11)


def fit_errors(errors, sizes=SIZES, **overrides):
    fields = {"label": "", "variable": "n", "theory": -2, "margin": 0.1, "sharp": True} | overrides
    return fit_rate(Series(sizes=list(sizes), errors=list(errors), **fields))


@pytest.mark.parametrize("slope", [-4, -2, -0.5, 0, 1])
def test_power_law_fit_recovers_exponent_and_constant(slope):
    result = fit_errors(3 * SIZES**slope, theory=slope)
    assert result.status == Status.PASS
    assert (result.slope, result.intercept) == pytest.approx((slope, math.log(3)), abs=1e-12)
    assert result.interval == pytest.approx((slope, slope), abs=1e-6)


def test_geometric_fit_recovers_log_of_decay_factor():
    depths = np.arange(1, 9)
    result = fit_errors(5 * 0.3**depths, depths, geometric=True, theory=math.log(0.3))
    assert (result.status, result.slope) == (Status.PASS, pytest.approx(math.log(0.3)))


@pytest.mark.parametrize(
    ("slope", "sharp", "status"),
    [
        (-1, True, Status.FAIL),
        (-1.89, True, Status.FAIL),
        (-1.91, True, Status.PASS),
        (-3, True, Status.FAIL),
        (-1, False, Status.FAIL),
        (-3, False, Status.PASS),
    ],
)
def test_band_is_two_sided_only_for_sharp_rate(slope, sharp, status):
    assert fit_errors(SIZES**slope, sharp=sharp).status == status


def test_interval_uses_student_t_quantile():
    """Residuals (1, -1, -1, 1) / 10 at 0, 1, 2, 3 give s^2 = 0.02 and Sxx = 5; t(0.995, 2) = 9.92484."""
    result = fit_errors(np.exp([0.1, -2.1, -4.1, -5.9]), range(4), geometric=True)
    half_width = 9.92484 * math.sqrt(0.02 / 5)
    assert result.interval == pytest.approx((-2 - half_width, -2 + half_width), abs=1e-5)
    assert result.status == Status.INCONCLUSIVE


@pytest.mark.sweep
def test_interval_coverage_matches_confidence_level():
    trial_count = 2000
    rng = np.random.default_rng(0)
    intervals = [fit_errors(SIZES**-2 * rng.lognormal(0, 0.2, len(SIZES))).interval for _ in range(trial_count)]
    uncovered_count = sum(not low <= -2 <= high for low, high in intervals)
    expected_count = trial_count * (1 - CONFIDENCE)
    assert abs(uncovered_count - expected_count) < 4 * math.sqrt(expected_count)


def test_points_at_the_rounding_floor_are_dropped():
    result = fit_errors(np.maximum(SIZES**-6, 1e-13), theory=-6, floor=1e-13)
    assert [point.dropped for point in result.points] == [None] * 6 + ["at the rounding floor"] * 4
    assert (result.status, result.slope) == (Status.PASS, pytest.approx(-6))


def test_points_before_the_asymptotic_range_are_dropped():
    result = fit_errors(np.minimum(SIZES**-2, 16.0**-2), asymptotic_from=16)
    assert [point.size for point in result.points if point.dropped] == [2, 4, 8]
    assert (result.status, result.slope) == (Status.PASS, pytest.approx(-2))


def test_plateau_above_floor_fails_despite_accepted_mean_slope():
    result = fit_errors(SIZES**-8 + 1e-12, theory=-1, sharp=False)
    assert result.interval[1] < -1
    assert result.status == Status.FAIL
    assert "later points have slope" in str(result)


@pytest.mark.parametrize(
    ("errors", "sizes"), [([1, 1 / 4, 1 / 16], [1, 2, 4]), ([0] * 10, SIZES), ([1, 1, 1 / 4, 1 / 4], [1, 1, 2, 2])]
)
def test_too_few_points_are_inconclusive(errors, sizes):
    result = fit_errors(errors, sizes)
    assert (result.status, result.slope) == (Status.INCONCLUSIVE, None)


@pytest.mark.parametrize("invalid_error", [math.nan, math.inf, -1.0])
def test_negative_or_nonfinite_error_raises_violation(invalid_error):
    with pytest.raises(ViolationError):
        fit_errors([*SIZES[:-1] ** -2, invalid_error])
