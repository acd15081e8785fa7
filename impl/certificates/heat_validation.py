"""Bounds the distance from an approximate solution v of the heat equation to the solution u, by v's residual.

Let P approximate F, R = v_t - D Laplacian(v) - P(v) and e = u - v. Then e_t = D Laplacian(e) + c e - R + (F - P)(u),
where c is a difference quotient of P, so c <= mu = max P' and |c| <= L. Split e = z + w. The damped part z solves the
linear heat equation, and receives those modes of R and of v's jumps that decay faster than L. For the direct part w,
the maximum principle in the sup norm, and the energy estimate in L2, both give

    d|w|/dt <= mu |w| + L |z| + |the other modes of R| + sup |F - P|.

The constants are taken within a margin of v's range. If the bound on sup |e| stays below that margin, continuity
justifies them, and proves that u exists on the slab.

An axis of length 2 holds the sup norm and the L2 norm. Modes are grouped in bands, by powers of 2 of their decay rate.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import torch
from numpy.polynomial import chebyshev
from torch import Tensor

from . import polynomials, series
from .heat_equation import Approximation, HeatEquation, Residual, Slab
from .polynomials import UNIT_ROUNDOFF, compute_magnitudes

BAND_COUNT = 32
MAX_MARGIN_ATTEMPT_COUNT = 4
UNDERFLOW_ALLOWANCE = 1e-150
"""A smaller coefficient has a square that underflows."""


@dataclass(frozen=True)
class ErrorState:
    """v at one time, and bounds on the two parts of u - v: `direct`, (batch, 2), and `damped`, (batch, 2, bands)."""

    polynomial: Tensor
    direct: Tensor
    damped: Tensor

    @classmethod
    def from_values(cls, values: Tensor) -> Self:
        """Return the state of the interpolant of `values`, (batch, *grid), whose only error is rounding."""
        direct = bound_interpolation_rounding(values)
        return cls(polynomials.interpolate_values(values), direct, direct.new_zeros(*direct.shape, BAND_COUNT))

    def keep_samples(self, mask: Tensor) -> Self:
        return replace(self, polynomial=self.polynomial[mask], direct=self.direct[mask], damped=self.damped[mask])


@dataclass(frozen=True)
class SlabBound:
    """The differential inequalities on one slab.

    Attributes:
        direct: (batch, 2), the bound on w at the start.
        damped: (batch, 2, bands), the bound on z at the start.
        direct_source: (batch, 2), the source of w.
        damped_source: (batch, 2, bands), the source of z.
        max_slopes: (batch, 1), mu.
        lipschitz: (batch, 1), L.
        band_rates: (bands,), the least decay rate in each band.
    """

    direct: Tensor
    damped: Tensor
    direct_source: Tensor
    damped_source: Tensor
    max_slopes: Tensor
    lipschitz: Tensor
    band_rates: Tensor

    def bound_parts(self, durations: Sequence[float]) -> tuple[Tensor, Tensor]:
        """Return the bounds on w and z at these times after the start, with the times on a new first axis."""
        duration = torch.tensor(durations, dtype=torch.float64, device=self.direct.device).view(-1, 1, 1, 1)
        slopes = self.max_slopes[..., None]
        fed = self.damped_source * _integrate_exponential(-self.band_rates, duration)
        overlaps = (torch.maximum(slopes, -self.band_rates) * duration).exp()
        overlaps = overlaps * _integrate_exponential(-(slopes + self.band_rates).abs(), duration)
        sources = self.direct_source + self.lipschitz * fed.sum(-1)
        direct = (self.max_slopes * duration[..., 0]).exp() * self.direct
        direct += sources * _integrate_exponential(self.max_slopes, duration[..., 0])
        direct += self.lipschitz * (self.damped * overlaps).sum(-1)
        return direct, self.damped * (-self.band_rates * duration).exp() + fed

    def bound_peaks(self, length: float) -> Tensor:
        """Return a bound (batch,) on sup |u - v| at all times up to `length`."""
        durations = _integrate_exponential(-self.band_rates, length)
        fed = (self.damped_source * durations).sum(-1)
        direct = (self.max_slopes.clamp(min=0) * length).exp()
        direct = direct * (self.direct + self.lipschitz * (self.damped * durations).sum(-1))
        direct += (self.direct_source + self.lipschitz * fed) * _integrate_exponential(self.max_slopes, length)
        return (direct + self.damped.sum(-1) + fed)[:, 0]


def validate_slab(equation: HeatEquation, state: ErrorState, slab: Slab) -> tuple[SlabBound, Tensor, Residual]:
    """Bound u - v on `slab`, which starts from `state`.

    Returns:
        The bound, whether it is valid for each sample, and the residual.

    Raises:
        ArithmeticError: if F has no polynomial approximation on the range of v.
    """
    band_rates = torch.tensor([0, *(min(equation.rates) * 2**j for j in range(BAND_COUNT - 1))], dtype=torch.float64)
    band_rates = band_rates.to(slab.series.device)
    start = slab.series[0::2].sum(0) - slab.series[1::2].sum(0)
    jump = compute_magnitudes(polynomials.subtract_polynomials(start, state.polynomial))
    jumps = _sum_bands(equation, jump, band_rates)
    direct = state.direct + bound_evaluation_rounding(slab)

    lower, upper = series.bound_range(slab.series)
    margins = 2 * (state.damped + jumps)[:, 0].sum(1) + 16 * (direct[:, 0] + slab.budgets)
    margins += torch.minimum(0.01 * (upper - lower), 1000 * slab.budgets)
    for attempt in range(MAX_MARGIN_ATTEMPT_COUNT):
        try:
            approximation = _approximate_reaction(equation, slab, lower - margins, upper + margins)
        except ArithmeticError:  # a coarse bound on the range can reach a singularity of F that v does not
            lower, upper = series.bound_range(slab.series, oversampling=(16, 4, 2)[len(equation.rates) - 1])
            try:
                approximation = _approximate_reaction(equation, slab, lower - margins, upper + margins)
            except ArithmeticError:
                if attempt == 0:
                    raise
                break  # only the wider margins exceed the range of F, so the previous, invalid bound is the result
        residual = _compute_residual(equation, slab, approximation)
        sources = _sum_bands(equation, residual.modes, band_rates)
        min_slopes, max_slopes = _bound_slopes(approximation, lower - margins, upper + margins)
        lipschitz = torch.maximum(-min_slopes, max_slopes)
        is_damped = band_rates > lipschitz[..., None]
        bound = SlabBound(
            direct + (jumps * ~is_damped).sum(-1),
            state.damped + jumps * is_damped,
            residual.remainders[:, None] + (sources * ~is_damped).sum(-1),
            sources * is_damped,
            max_slopes,
            lipschitz,
            band_rates,
        )
        peaks = bound.bound_peaks(slab.length)
        is_valid = peaks < margins
        is_retried = ~is_valid & (peaks < 1e3 * margins + (upper - lower))
        if not is_retried.any():
            break
        margins = torch.where(is_retried, 2 * peaks, margins)
    return bound, is_valid, residual


def advance_state(slab: Slab, bound: SlabBound) -> ErrorState:
    """Return the state at the end of `slab`."""
    direct, damped = bound.bound_parts([slab.length])
    return ErrorState(slab.series.sum(0), direct[0] + bound_evaluation_rounding(slab), damped[0])


def bound_interpolation_rounding(values: Tensor) -> Tensor:
    """Return bounds (batch, 2) on the rounding error in the interpolants of `values`, (batch, *grid)."""
    point_count = values[0].numel()
    errors = 8 * UNIT_ROUNDOFF * math.log2(2 * point_count) * values.flatten(1).double().square().mean(1).sqrt()
    return torch.stack([errors * math.sqrt(point_count), errors], 1) + UNDERFLOW_ALLOWANCE


def bound_evaluation_rounding(slab: Slab, time_error: float = 0.0) -> Tensor:
    """Return a bound (batch, 1) on the rounding error of v at one time, which is itself wrong by `time_error`."""
    sizes = compute_magnitudes(slab.series).flatten(2).sum(2)
    orders = torch.arange(len(sizes), dtype=torch.float64, device=sizes.device)
    weights = UNIT_ROUNDOFF * len(sizes) + orders.square() * (4 * UNIT_ROUNDOFF + 2 * time_error / slab.length)
    return (weights @ sizes)[:, None] + UNDERFLOW_ALLOWANCE


def _approximate_reaction(equation: HeatEquation, slab: Slab, lower: Tensor, upper: Tensor) -> Approximation:
    limits = torch.stack([lower.min(), upper.max(), slab.budgets.min() / (4 * slab.length)])
    return equation.approximate(*limits.cpu().tolist())


def _compute_residual(equation: HeatEquation, slab: Slab, approximation: Approximation) -> Residual:
    centre, scale, coefficients, remainder = approximation
    v = slab.series
    one = v.new_ones(1, v.shape[1], *[1] * (v.ndim - 2))
    x = series.add_series(v.clone(), one, -centre).mul_(scale)
    forcing, omitted = series.compose_polynomial(coefficients, x, slab.budgets / (2 * slab.length))
    forcing_magnitudes = compute_magnitudes(forcing).sum(0)

    derivative_matrix = series.build_derivative_matrix(len(v), v.device) * (2 / slab.length)
    linear_part = series.apply_in_time(derivative_matrix, v)
    linear_part += equation.compute_eigenvalues(series.get_degrees(v), v.device) * v
    residual = compute_magnitudes(series.add_series(forcing, linear_part, -1)).sum(0)

    derivative_sizes = derivative_matrix.sum(0) @ compute_magnitudes(v).flatten(2).sum(2)
    x_sizes = compute_magnitudes(x).sum(0).flatten(1).sum(1).clamp(min=1)
    sensitivity = sum((1 + order**2) * abs(value) for order, value in enumerate(coefficients))
    rounding = 2 * len(v) * derivative_sizes + 4 * math.log2(2 * len(v) * residual[0].numel()) * sensitivity * x_sizes
    return Residual(residual, forcing_magnitudes, remainder + omitted + UNIT_ROUNDOFF * rounding, len(coefficients))


def _bound_slopes(approximation: Approximation, lower: Tensor, upper: Tensor) -> tuple[Tensor, Tensor]:
    """Return the least and the greatest P' on each sample's interval, each (batch, 1)."""
    centre, scale, coefficients, _ = approximation
    slopes, critical_points = _find_critical_points(tuple(coefficients))
    ends = scale * (torch.stack([lower, upper], 1) - centre)
    points = ends.new_tensor([-1.0, 1.0, *critical_points]).clamp(ends[:, :1], ends[:, 1:]).clamp(-1, 1)
    orders = torch.arange(len(slopes), dtype=torch.float64, device=ends.device)
    values = scale * ((points.acos()[..., None] * orders).cos() @ ends.new_tensor(slopes))
    rounding = 1e-12 * scale * sum(map(abs, slopes))
    return values.amin(1, keepdim=True) - rounding, values.amax(1, keepdim=True) + rounding


@lru_cache(maxsize=64)
def _find_critical_points(coefficients: tuple[float, ...]) -> tuple[list[float], list[float]]:
    """Return the Chebyshev coefficients of P', and points that include the real roots of P''."""
    slopes = chebyshev.chebder(coefficients)
    return slopes.tolist(), chebyshev.chebroots(chebyshev.chebder(slopes)).real.tolist()


def _sum_bands(equation: HeatEquation, magnitudes: Tensor, band_rates: Tensor) -> Tensor:
    """Return the bounds (batch, 2, bands) that the modes' `magnitudes`, (batch, *modes), give for each band."""
    eigenvalues = equation.compute_eigenvalues(polynomials.get_degrees(magnitudes), magnitudes.device)
    bands = torch.bucketize(eigenvalues.flatten(), band_rates[1:], right=True)
    magnitudes = magnitudes.flatten(1)
    sums = magnitudes.new_zeros(len(magnitudes), BAND_COUNT)
    return torch.stack([sums.index_add(1, bands, magnitudes), sums.index_add(1, bands, magnitudes.square()).sqrt()], 1)


def _integrate_exponential(rates: Tensor, duration: Tensor | float) -> Tensor:
    """Return the integral of exp(rate t) from 0 to `duration`."""
    exponents = rates * duration
    return duration * torch.where(exponents == 0, 1, exponents.expm1() / exponents)
