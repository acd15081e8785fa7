"""The HTML page of an a posteriori certificate."""

import numpy as np
from markupsafe import Markup

from fnocheck.core.error_bounds import ErrorBounds

from . import bounds_plots, bounds_text
from .render import render_template

MAX_PLOTTED_SAMPLE_COUNT = 6


def render_bounds_page(bounds: ErrorBounds, max_error: float | None = None) -> str:
    """Render a certificate as one self-contained HTML page.

    The page has every sample's interval. For the six largest errors it shows their course along a rollout, and where
    they lie in space and in the spectrum.

    Parameters:
        bounds: the result of `certify_elliptic` or `certify_heat`.
        max_error: the threshold against which the page gives a verdict.

    Returns:
        The HTML document.

    Examples:
        >>> import fnocheck
        >>> bounds = fnocheck.certify_elliptic([1, 1, 1], [0, 0, 0], [[0.5, 0.5, 0.5]])
        >>> "1 are within 0.6" in fnocheck.render_bounds_page(bounds, max_error=0.6)
        True
    """
    order = np.argsort(-bounds.upper, kind="stable").tolist()
    rollout_plot = None
    if bounds.times is not None and bounds.lower_by_time is not None and bounds.upper_by_time is not None:
        indices = order[:MAX_PLOTTED_SAMPLE_COUNT]
        rollout_plot = Markup(
            bounds_plots.plot_rollout(bounds.times, bounds.lower_by_time, bounds.upper_by_time, indices)
        )
    errors = dict(enumerate(bounds.error_coefficients))
    nonzero_errors = [(index, error) for index in order if (error := errors.get(index)) is not None and error.any()]
    return render_template(
        "bounds.html",
        status=bounds_text.get_verdict(bounds, max_error),
        verdict=None if max_error is None else bounds_text.describe_verdict(bounds, max_error),
        quantity=bounds_text.describe_quantity(bounds),
        rows=bounds_text.format_rows(bounds),
        tight_count=bounds.reasons.count(None),
        unbounded_count=int(np.isinf(bounds.upper).sum()),
        interval_plot=Markup(bounds_plots.plot_intervals(bounds, max_error)),
        rollout_plot=rollout_plot,
        location_plots={
            index: Markup(bounds_plots.plot_error_location(error))
            for index, error in nonzero_errors[:MAX_PLOTTED_SAMPLE_COUNT]
        },
    )
