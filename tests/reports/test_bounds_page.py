"""The page and the text of error bounds."""

import numpy as np
import pytest

from fnocheck import ErrorBounds, render_bounds_page
from fnocheck.reports.bounds_text import format_lower_bound, format_upper_bound

pytestmark = pytest.mark.filterwarnings("error")


def test_printed_bounds_are_rounded_outward():
    assert (format_lower_bound(1.23459e-7), format_upper_bound(1.23401e-7)) == ("1.234e-07", "1.235e-07")


def test_rollout_page_shows_each_dimension_and_escapes_reasons():
    upper = np.array([[0, 1e-3, 2e-3], [0, 1e-200, 1e-200], [0, 1.0, np.inf]])
    lower = np.where(np.isfinite(upper), 0.99 * upper, 0)
    errors = (np.ones(5, complex), np.full((3, 3, 3), 1e-200, complex), None)
    reasons = (None, None, "<b>may blow up")
    bounds = ErrorBounds(
        "heat", "sup", False, lower[:, -1], upper[:, -1], reasons, errors, np.arange(3.0), lower, upper
    )
    page = render_bounds_page(bounds, max_error=1)
    assert page.count("<svg") == 4
    assert all(text in page for text in ("inconclusive: of 3", "along the rollout", "along x₃", "&lt;b&gt;may blow up"))
    assert "mathdefault{10^{-3}}$<" not in page


@pytest.mark.parametrize(("upper", "reason"), [(0.0, None), (np.inf, "f has a mean")])
def test_page_without_a_positive_bound_has_no_error_plot(upper, reason):
    bounds = ErrorBounds("elliptic", "l2", False, np.zeros(1), np.array([upper]), (reason,), (np.zeros(3),))
    assert render_bounds_page(bounds).count("<svg") == 1
