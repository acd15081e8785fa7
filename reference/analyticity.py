"""Proves in ball arithmetic that a given resolution suffices for a function.

Samples cannot prove this: cos(64 x) may be constant on two different grids, and a narrow spike may lie between all grid
points. But if f is analytic and bounded by B on the strip |Im x| <= a, its Fourier coefficients are at most B exp(-a
|k|).
"""

import heapq
import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from typing import Any

from flint import acb, arb

Box = tuple[tuple[float, float], ...]
"""Centre and radius of the real part, then of the imaginary part, of each variable."""

_MAX_SPLIT_COUNT = 256
_STRIP_WIDTHS = [2.0**power for power in range(6, -6, -1)]


def compute_required_cutoff(f: Callable[..., Any], dim: int, axis: int, digits: int) -> float:
    """Return a wavenumber along `axis` beyond which the coefficients of f are below 10^-digits of its magnitude.

    `f` takes `dim` balls and has period 2 pi in each. The result is infinite if no strip of analyticity is found.
    """
    return _compute_resolution(f, partial(_create_strip, dim, axis), _create_samples(dim), digits)


def bound_interpolation_error(f: Callable[..., Any], dim: int, axis: int, degree: int, digits: int) -> arb:
    """Bound the sup norm of f minus its interpolant on 2 `degree` + 1 points along `axis`.

    That is at most twice the sum of the coefficients beyond `degree`. The search for a strip ends once the bound is
    below 10^-digits of the magnitude of f.
    """
    log_magnitude = max(compute_log_magnitude(f(*point)) for point in _create_samples(dim))
    bound = arb.pos_inf()
    for width in _STRIP_WIDTHS:
        log_supremum = bound_log_supremum(f, _create_strip(dim, axis, width), log_magnitude + digits)
        if log_supremum < math.inf:
            # The factor is 8 instead of 4, since `log_supremum` was rounded to a float.
            tail = 8 * (arb(max(log_supremum, -1e9)) - width * (degree + 1)).exp() / -arb(-width).expm1()
            bound = min(bound, tail.upper())
        if compute_log_magnitude(bound) <= log_magnitude - digits * math.log(10):
            break
    return bound


def _create_strip(dim: int, axis: int, width: float) -> Box:
    return tuple(side for j in range(dim) for side in ((0.0, 3.15), (0.0, width if j == axis else 0.0)))


def _create_samples(dim: int) -> list[list[arb]]:
    return [[arb(n * math.sqrt(2 + j)) for j in range(dim)] for n in range(32)]


def compute_required_degree(f: Callable[..., Any], centre: arb, radius: arb, digits: int) -> float:
    """Estimate the degree of a polynomial that matches `f` to `digits` digits on `centre` +- `radius`."""
    samples = [[arb(n / 16)] for n in range(-16, 17)]
    return _compute_resolution(lambda s: f(centre + radius * s), lambda a: ((0.0, 1 + a), (0.0, a)), samples, digits)


def _compute_resolution(
    f: Callable[..., Any], create_region: Callable[[float], Box], samples: Sequence[Sequence[arb]], digits: int
) -> float:
    """Return the smallest resolution that a bound on `f` over `create_region(width)` proves, over all strip widths."""
    log_magnitude = max(compute_log_magnitude(f(*point)) for point in samples)
    if not math.isfinite(log_magnitude):
        return 0 if log_magnitude < 0 else math.inf
    resolution = math.inf
    for width in _STRIP_WIDTHS:
        if digits * math.log(10) / width >= resolution:
            break
        growth = bound_log_supremum(f, create_region(width), threshold=log_magnitude + digits) - log_magnitude
        resolution = min(resolution, (max(0, growth) + digits * math.log(10)) / width)
    return resolution


def bound_log_supremum(f: Callable[..., Any], region: Box, threshold: float) -> float:
    """Return an upper bound on log |f| over `region`.

    The box with the largest bound is bisected until that bound is at most `threshold`, or `_MAX_SPLIT_COUNT` times.
    """
    tie_breaker = count()

    def create_entry(box: Box) -> tuple[float, int, Box]:
        point = [acb(arb(*real), arb(*imaginary)) for real, imaginary in zip(box[::2], box[1::2], strict=True)]
        return -compute_log_magnitude(f(*point)), next(tie_breaker), box

    heap = [create_entry(region)]
    for _ in range(_MAX_SPLIT_COUNT):
        if -heap[0][0] <= threshold:
            break
        box = heapq.heappop(heap)[2]
        side = max(range(len(box)), key=lambda index: box[index][1])
        centre = box[side][0]
        half_radius = box[side][1] / 2
        # The overlap of the halves covers the rounding of their centres, so that no pole falls between them.
        radius = half_radius + 2 * math.ulp(abs(centre) + half_radius)
        for shift in (-half_radius, half_radius):
            heapq.heappush(heap, create_entry((*box[:side], (centre + shift, radius), *box[side + 1 :])))
    return -heap[0][0]


def compute_log_magnitude(value: Any) -> float:
    if not value.is_finite():
        return math.inf
    return -math.inf if value.is_zero() else float(value.abs_upper().log())
