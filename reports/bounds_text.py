"""Error bounds as text. A printed interval is rounded outward, so it contains the computed one."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

from fnocheck.core.error_bounds import ErrorBounds

_DIGIT_COUNT = 4


def format_lower_bound(value: float) -> str:
    """Return `value` rounded down to four digits."""
    return _format_rounded(value, ROUND_FLOOR)


def format_upper_bound(value: float) -> str:
    """Return `value` rounded up to four digits."""
    return _format_rounded(value, ROUND_CEILING)


def _format_rounded(value: float, rounding: str) -> str:
    return f"{float(Context(_DIGIT_COUNT, rounding).create_decimal(value)):.{_DIGIT_COUNT - 1}e}"


def describe_quantity(bounds: ErrorBounds) -> str:
    """Return what `bounds` enclose, and in which arithmetic."""
    time = "" if bounds.times is None else f" at t = {bounds.times[-1]:g}"
    grid = f" on {' x '.join(map(str, bounds.grid))} points (d = {len(bounds.grid)})" if bounds.grid else ""
    arithmetic = "proved in ball arithmetic" if bounds.is_rigorous else "evaluated in float64"
    return f"Absolute {bounds.norm} error of each {bounds.equation} prediction{grid}{time}, {arithmetic}"


def format_rows(bounds: ErrorBounds) -> list[tuple[str, str, str, str]]:
    """Return the lower bound, the upper bound, their ratio and the reason of each sample."""
    rows = []
    for lower, upper, reason in zip(bounds.lower.tolist(), bounds.upper.tolist(), bounds.reasons, strict=True):
        if math.isfinite(upper):
            ratio = f"{upper / lower:#.4g}" if lower > 0 else "-"
            rows.append((format_lower_bound(lower), format_upper_bound(upper), ratio, reason or ""))
        else:
            rows.append(("-", "-", "-", f"no bound: {reason}"))
    return rows


def get_verdict(bounds: ErrorBounds, max_error: float | None) -> str:
    """Return the status that corresponds to the exit code."""
    return {0: "pass", 1: "fail", 3: "inconclusive"}[bounds.get_exit_code(max_error)]


def describe_verdict(bounds: ErrorBounds, max_error: float) -> str:
    """Return how many samples are within `max_error`, above it and undecided."""
    within_count = int((bounds.upper <= max_error).sum())
    above_count = int((bounds.lower > max_error).sum())
    undecided_count = len(bounds.upper) - within_count - above_count
    verdict = get_verdict(bounds, max_error)
    return (
        f"{verdict}: of {len(bounds.upper)} samples, {within_count} are within {max_error:g}, {above_count} exceed it "
        f"and {undecided_count} are undecided"
    )


def format_table(bounds: ErrorBounds) -> str:
    """Return a table with one line for each sample."""
    lines = [describe_quantity(bounds), f"{'sample':>6}{'lower':>12}{'upper':>12}{'upper/lower':>13}"]
    for index, (lower, upper, ratio, reason) in enumerate(format_rows(bounds)):
        lines.append(f"{index:6}{lower:>12}{upper:>12}{ratio:>13}  {reason}".rstrip())
    return "\n".join(lines)
