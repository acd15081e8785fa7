"""Fits a rate of convergence, and compares its confidence interval with a band of accepted slopes.

The fit excludes two kinds of points, by rules that a claim fixes in advance: errors of at most `FLOOR_MARGIN` times the
rounding tolerance, and sizes below the start of the asymptotic range. The others are fitted by least squares.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fnocheck.core.errors import ViolationError

from .evidence import Fit, Point, Status

CONFIDENCE = 0.99
FLOOR_MARGIN = 10
MIN_POINT_COUNT = 4


@dataclass(frozen=True, kw_only=True)
class Series:
    """The measurement of a rate claim: errors at several sizes, with the slope that theory predicts.

    Attributes:
        label: the name of the measured error in reports.
        variable: the name of the size in reports, such as "steps".
        sizes: the sizes at which the error was measured. At least four must remain after the exclusions.
        errors: one non-negative error for each size.
        theory: the predicted slope of ln(error) against ln(size), or against the size itself if `geometric`.
        margin: the allowed difference between the slope and `theory`.
        sharp: whether a slope below `theory - margin` also fails. If False, `theory` is only an upper bound.
        geometric: whether the error decays exponentially with the size, and not as a power of it.
        floor: the rounding tolerance of the errors. Errors of at most ten times this value are excluded.
        asymptotic_from: the smallest size at which the rate is expected. Smaller sizes are excluded.
        floor_passes: whether an otherwise inconclusive fit passes if the error at the largest size is at the floor.

    Examples:
        >>> from fnocheck import Series
        >>> from fnocheck.properties.engine.rates import fit_rate
        >>> sizes = [4, 8, 16, 32]
        >>> errors = [3 / size**2 for size in sizes]
        >>> series = Series(label="error", variable="n", sizes=sizes, errors=errors, theory=-2, margin=0.1, sharp=True)
        >>> fit = fit_rate(series)
        >>> print(fit.status, round(fit.slope, 6))
        pass -2.0
    """

    label: str
    variable: str
    sizes: Sequence[float]
    errors: Sequence[float]
    theory: float
    margin: float
    sharp: bool
    geometric: bool = False
    floor: float = 0.0
    asymptotic_from: float = 0.0
    floor_passes: bool = False


def fit_rate(series: Series) -> Fit:
    """Fit the slope of `series`.

    The fit passes if the confidence interval lies inside the band, fails if it lies entirely outside, and is otherwise
    inconclusive. It also fails if the interval for the later half of the points lies entirely outside.
    """
    if not all(0 <= error < np.inf for error in series.errors):
        raise ViolationError(f"{series.label}: the errors must be finite and not negative, got {list(series.errors)}")
    points = [
        Point(size=size, error=error, dropped=_get_exclusion_reason(series, size, error))
        for size, error in zip(series.sizes, series.errors, strict=True)
    ]
    fit = Fit(
        label=series.label,
        variable=series.variable,
        geometric=series.geometric,
        points=points,
        theory=series.theory,
        band_low=series.theory - series.margin if series.sharp else None,
        band_high=series.theory + series.margin,
        confidence=CONFIDENCE,
        status=Status.INCONCLUSIVE,
    )
    included_points = sorted((point for point in points if not point.dropped), key=lambda point: point.size)
    if len({point.size for point in included_points}) >= MIN_POINT_COUNT:
        fit.slope, fit.intercept, fit.interval = _fit_line(included_points, series.geometric)
        fit.status = _compare_with_band(fit.interval, fit)
        # Fast initial convergence followed by a plateau can have an accepted slope on average.
        tail_points = included_points[-max(MIN_POINT_COUNT, len(included_points) // 2) :]
        if fit.status != Status.FAIL and len({point.size for point in tail_points}) > 1:
            tail_slope, _, tail_interval = _fit_line(tail_points, series.geometric)
            if _compare_with_band(tail_interval, fit) == Status.FAIL:
                fit.status = Status.FAIL
                fit.tail_slope = tail_slope
    ends_at_floor = max(points, key=lambda point: point.size).error <= FLOOR_MARGIN * series.floor
    if fit.status == Status.INCONCLUSIVE and series.floor_passes and ends_at_floor:
        fit.status = Status.PASS
    return fit


def _fit_line(points: list[Point], geometric: bool) -> tuple[float, float, tuple[float, float]]:
    """Return the slope, the intercept and the confidence interval of the slope."""
    from scipy.special import stdtrit  # Only rate claims need SciPy, and `scipy.stats` takes half a second to import.

    sizes = np.array([point.size for point in points])
    log_errors = np.log([point.error for point in points])
    # Relative to the first error, equal errors have a slope of exactly 0.
    line, covariance = np.polyfit(sizes if geometric else np.log(sizes), log_errors - log_errors[0], 1, cov=True)
    half_width = float(stdtrit(len(points) - 2, (1 + CONFIDENCE) / 2) * np.sqrt(covariance[0, 0]))
    slope = float(line[0])
    return slope, float(line[1] + log_errors[0]), (slope - half_width, slope + half_width)


def _compare_with_band(interval: tuple[float, float], fit: Fit) -> Status:
    min_slope, max_slope = interval
    band_low = -np.inf if fit.band_low is None else fit.band_low
    if band_low <= min_slope and max_slope <= fit.band_high:
        return Status.PASS
    return Status.FAIL if min_slope > fit.band_high or max_slope < band_low else Status.INCONCLUSIVE


def _get_exclusion_reason(series: Series, size: float, error: float) -> str | None:
    if size < series.asymptotic_from:
        return "before the asymptotic range"
    return "at the rounding floor" if error <= FLOOR_MARGIN * series.floor else None
