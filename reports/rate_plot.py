"""The plot of a fitted rate. A template draws it, since a report has 80 and matplotlib takes 45 ms for each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from fnocheck.properties.engine.evidence import Fit

_X_RANGE = (47, 251)
_Y_RANGE = (177, 31)
"""The pixel coordinates of the ends of the axes, in the template's view box."""

_MARGIN_FRACTION = 0.05
_MAX_TICK_COUNT = 6

type _Coordinates = tuple[float, float]


@dataclass(frozen=True)
class RatePlot:
    """The elements of a plot in pixel coordinates. A tick is a position and a label; a line has two points or none."""

    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    fitted_points: list[_Coordinates]
    dropped_points: list[_Coordinates]
    fitted_line: list[_Coordinates]
    theory_line: list[_Coordinates]
    x_range: tuple[int, int] = _X_RANGE
    y_range: tuple[int, int] = _Y_RANGE


class _Axis:
    """Maps an interval that contains `values` and at least two integers linearly to `pixel_range`."""

    def __init__(self, values: Sequence[float], pixel_range: tuple[int, int]) -> None:
        margin = _MARGIN_FRACTION * (max(values) - min(values)) or 0.5
        self.lower = min(values) - margin
        self.upper = max(values) + margin
        if math.floor(self.upper) <= math.ceil(self.lower):
            self.lower = math.floor(self.lower)
            self.upper = max(math.ceil(self.upper), self.lower + 1)
        self.pixel_range = pixel_range

    def convert_to_pixels(self, value: float) -> float:
        start, end = self.pixel_range
        return round(start + (end - start) * (value - self.lower) / (self.upper - self.lower), 1)

    def list_ticks(self) -> range:
        """Return at most `_MAX_TICK_COUNT` equally spaced integers in the interval."""
        first = math.ceil(self.lower)
        last = math.floor(self.upper)
        return range(first, last + 1, (last - first) // _MAX_TICK_COUNT + 1)


def lay_out_rate_plot(fit: Fit) -> RatePlot:
    """Place log10(error) against log2(size), or against the size if the rate is geometric. Errors of 0 are omitted."""
    points = [point for point in fit.points if point.error > 0 and (fit.geometric or point.size > 0)]
    coordinates = [
        (point.size if fit.geometric else math.log2(point.size), math.log10(point.error)) for point in points
    ]
    fitted_points = [pair for pair, point in zip(coordinates, points, strict=True) if not point.dropped]
    dropped_points = [pair for pair, point in zip(coordinates, points, strict=True) if point.dropped]
    fitted_line, theory_line = _compute_lines(fit, [x for x, _ in fitted_points])
    x_values, y_values = zip(*(coordinates + fitted_line + theory_line or [(0, 0)]), strict=True)
    x_axis = _Axis(x_values, _X_RANGE)
    y_axis = _Axis(y_values, _Y_RANGE)

    def convert_points(pairs: list[_Coordinates]) -> list[_Coordinates]:
        return [(x_axis.convert_to_pixels(x), y_axis.convert_to_pixels(y)) for x, y in pairs]

    return RatePlot(
        x_ticks=[(x_axis.convert_to_pixels(x), f"{x if fit.geometric else 2**x:g}") for x in x_axis.list_ticks()],
        y_ticks=[(y_axis.convert_to_pixels(y), f"1e{y}") for y in y_axis.list_ticks()],
        fitted_points=convert_points(fitted_points),
        dropped_points=convert_points(dropped_points),
        fitted_line=convert_points(fitted_line),
        theory_line=convert_points(theory_line),
    )


def _compute_lines(fit: Fit, x_values: Sequence[float]) -> tuple[list[_Coordinates], list[_Coordinates]]:
    """Return the ends of the fitted line and of the theorem's line. A factor 2 in the error separates the two."""
    if fit.slope is None or fit.intercept is None or not x_values:
        return [], []
    slope_factor = (1 if fit.geometric else math.log(2)) / math.log(10)  # the fit uses natural logarithms
    ends = (min(x_values), max(x_values))
    fitted_line = [(x, fit.intercept / math.log(10) + slope_factor * fit.slope * x) for x in ends]
    theory_start = fitted_line[0][1] + math.log10(2)
    return fitted_line, [(x, theory_start + slope_factor * fit.theory * (x - ends[0])) for x in ends]
