"""The plot of a rate shows the fitted values at the positions that its ticks state."""

import numpy as np
import pytest

from fnocheck import Series
from fnocheck.properties.engine.rates import fit_rate
from fnocheck.reports.rate_plot import lay_out_rate_plot


def create_plot(sizes, errors, **fields):
    series = Series(label="error", variable="n", sizes=sizes, errors=errors, margin=0.1, sharp=True, **fields)
    return lay_out_rate_plot(fit_rate(series))


@pytest.mark.parametrize(
    ("geometric", "sizes", "theory"), [(False, [2, 4, 8, 16], -np.log2(10)), (True, [0, 1, 2, 3], -np.log(10))]
)
def test_points_and_lines_lie_on_their_ticks(geometric, sizes, theory):
    plot = create_plot(sizes, [1, 0.1, 0.01, 0.001], theory=theory, geometric=geometric)
    x_by_label = {label: x for x, label in plot.x_ticks}
    y_by_label = {label: y for y, label in plot.y_ticks}
    expected = [(x_by_label[str(size)], y_by_label[f"1e{-index}"]) for index, size in enumerate(sizes)]
    assert plot.fitted_points == expected
    np.testing.assert_allclose(plot.fitted_line, [expected[0], expected[-1]], atol=0.11)
    offset = (0, np.log10(2) * (y_by_label["1e0"] - y_by_label["1e-1"]))
    np.testing.assert_allclose(plot.theory_line, np.add(plot.fitted_line, offset), atol=0.2)


@pytest.mark.parametrize(
    ("errors", "point_counts"),
    [([3, 3, 3, 3], (4, 0)), ([1e300, 1, 1e-200, 1e-300], (3, 1)), ([1, 1e-300, 0, 0], (1, 1)), ([0] * 4, (0, 0))],
)
def test_degenerate_errors_stay_inside_the_axes(errors, point_counts):
    plot = create_plot([9, 10, 11, 12], errors, theory=-2, floor=1e-250)
    assert (len(plot.fitted_points), len(plot.dropped_points)) == point_counts
    assert 2 <= len(plot.x_ticks) <= 6
    assert 2 <= len(plot.y_ticks) <= 6
    for x, y in (*plot.fitted_points, *plot.dropped_points, *plot.fitted_line, *plot.theory_line):
        assert min(plot.x_range) <= x <= max(plot.x_range)
        assert min(plot.y_range) <= y <= max(plot.y_range)
