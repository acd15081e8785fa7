"""Encloses the solution of u_t = D Laplacian(u) + F(u) around an approximate solution v, in ball arithmetic.

The estimate is that of docs/heat-certificate.md. The error u - v is z + w. The damped part z solves the linear heat
equation, and receives the modes of the residual and of v's jumps that decay faster than L = max |P'|, where P
approximates F. With mu = max P', the direct part obeys d|w|/dt <= mu |w| + L |z| + |the rest of the residual|, in the
sup norm and in L2. Any v gives a valid bound, so it may come from any arithmetic.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
import sympy
from flint import arb, ctx

from fnocheck.core.arrays import Array

from ..balls import Balls, compile_expression, to_ball, use_precision
from ..errors import AccuracyError
from .extrema import enclose_interpolant, enclose_sup_norm, round_down, round_up
from .reactions import DEFAULT_BITS, Approximation, approximate_reaction
from .series import ProductLimitError, Series, compose_polynomial, compute_exponent

MAX_WORD_COUNT = 2**29
"""The default limit on the total size of the products in one enclosure, in 64-bit words."""

MAX_MARGIN_ATTEMPT_COUNT = 4

type Norms = Balls
"""Two balls, whose upper ends bound the sup norm and the L2 norm."""

type Bands = dict[int, Norms]
"""The norms of the modes whose decay rate is at least 2^key, for disjoint sets of modes."""


@dataclass(frozen=True)
class _SlabBound:
    """The differential inequalities on one slab: their initial values, their sources, mu and L."""

    direct: Norms
    damped: Bands
    direct_source: Norms
    damped_source: Bands
    max_slope: arb
    lipschitz: arb

    def bound_parts(self, duration: arb, is_peak: bool = False) -> tuple[Norms, Bands]:
        """Return bounds on w and z after `duration`, or with `is_peak` at all times up to it."""
        growth = ((self.max_slope.max(arb(0)) if is_peak else self.max_slope) * duration).exp()
        direct = self.direct * growth
        source = self.direct_source
        damped = {}
        for band in self.damped.keys() | self.damped_source.keys():
            rate = arb(2) ** band
            initial = self.damped.get(band, _create_norms())
            fed = self.damped_source.get(band, _create_norms()) * _integrate_exponential(-rate, duration)
            overlap = _integrate_exponential(-rate if is_peak else -rate - self.max_slope, duration)
            direct = direct + initial * (self.lipschitz * growth * overlap)
            source = source + fed * self.lipschitz
            damped[band] = _round_up_norms(initial * (1 if is_peak else (-rate * duration).exp()) + fed)
        return _round_up_norms(direct + source * _integrate_exponential(self.max_slope, duration)), damped

    def bound_error(self, duration: arb, is_peak: bool = False) -> Norms:
        direct, damped = self.bound_parts(duration, is_peak)
        return sum(damped.values(), direct)


class HeatEnclosure:
    """Follows v slab by slab, with a bound on u - v. Use it inside `use_precision`.

    Parameters:
        reaction: F.
        rates: for each axis, the decay rate of its first mode.
        initial: encloses the initial data.
        cutoff: N, if Fejer's cutoff P_N applies to the initial data and to F(u). It has norm 1, but is not local, so
            L replaces mu.
        max_word_count: the limit on the total size of the products.
    """

    def __init__(
        self,
        reaction: sympy.Expr,
        rates: Sequence[arb],
        initial: Series,
        cutoff: int | None = None,
        max_word_count: float = MAX_WORD_COUNT,
    ) -> None:
        self.reaction = reaction
        self.rates = rates
        self.cutoff = cutoff
        self.max_word_count = max_word_count
        self.word_count = 0
        self.state = self._apply_cutoff(initial)
        self.direct = _create_norms()
        self.damped: Bands = {}

    def advance(self, v: Series, length: arb, budget: arb) -> _SlabBound:
        """Advance over a slab on which the approximate solution is the exact series `v`, and return its bound.

        The approximation of F and the truncations add an error of about `budget`.

        Raises:
            AccuracyError: if F is not analytic near the range of `v`, the bound diverges, or a limit is exceeded.
        """
        jump = v.evaluate_in_time(arb(-1)).add(self.state, -1)
        lower, upper = v.bound_range(0.04)
        margin = 2 * (jump.bound_midpoint() + sum(norms[0] for norms in self.damped.values()))
        margin += 16 * (self.direct[0] + jump.radius + budget) + ((upper - lower) / 100).min(1000 * budget)
        for _ in range(MAX_MARGIN_ATTEMPT_COUNT):
            try:
                approximation = self._approximate_reaction(lower - margin, upper + margin, budget / length)
            except AccuracyError:  # a coarse bound on the range can reach a singularity of F that v does not
                lower, upper = v.bound_range(0.001)
                approximation = self._approximate_reaction(lower - margin, upper + margin, budget / length)
            bound = self._bound_slab(v, length, budget, jump, approximation)
            peak = bound.bound_error(length, is_peak=True)[0]
            if abs(lower.union(upper) - approximation.centre) + peak < 1 / arb(approximation.scale):
                self.state = v.evaluate_in_time(arb(1))
                self.direct, self.damped = bound.bound_parts(length)
                return bound
            if not peak < 1000 * margin + upper - lower:
                break
            margin = 2 * peak.max(margin)
        raise AccuracyError("the error bound diverges")

    def enclose_state(self) -> Series:
        """Return an enclosure of u at the end of the last slab."""
        return replace(self.state, radius=self.state.radius + sum(self.damped.values(), self.direct)[0])

    def _approximate_reaction(self, lower: arb, upper: arb, tolerance: arb) -> Approximation:
        return approximate_reaction(self.reaction, round_down(lower), round_up(upper), float(tolerance) / 4, ctx.prec)

    def _bound_slab(
        self, v: Series, length: arb, budget: arb, jump: Series, approximation: Approximation
    ) -> _SlabBound:
        min_slope, max_slope = approximation.slope_range
        lipschitz = max_slope.max(-min_slope).upper()
        residual = self._compute_residual(v, length, budget, approximation)
        direct_jump, damped_jump = self._split_modes(jump, lipschitz)
        for band, norms in self.damped.items():
            damped_jump[band] = damped_jump.get(band, 0) + norms
        growth_rate = max_slope if self.cutoff is None else lipschitz
        sources = self._split_modes(residual, lipschitz)
        return _SlabBound(self.direct + direct_jump, damped_jump, *sources, growth_rate, lipschitz)

    def _compute_residual(self, v: Series, length: arb, budget: arb, approximation: Approximation) -> Series:
        """Enclose P_N (P(v) + (F - P)(u)) + D Laplacian(v) - v_t, with all of its orders and modes."""
        centre = Series(np.ones((1,) * v.values.ndim, dtype=object), 0).scale(arb(approximation.centre))
        x = v.add(centre, -1).scale(arb(approximation.scale))
        forcing, word_count = compose_polynomial(approximation.coefficients, x, budget / length)
        self.word_count += word_count
        if self.word_count > self.max_word_count:
            raise ProductLimitError(f"the products need more than {self.max_word_count:.0f} words in total")
        forcing = self._apply_cutoff(replace(forcing, radius=forcing.radius + approximation.remainder))
        linear_part = v.differentiate().scale(2 / length)
        for rate, wavenumbers in zip(self.rates, _create_wavenumbers(v), strict=True):
            linear_part = linear_part.add(Series(v.values * wavenumbers.astype(object) ** 2, v.exponent).scale(rate))
        return forcing.add(linear_part.round_values(forcing.exponent), -1)

    def _apply_cutoff(self, series: Series) -> Series:
        if self.cutoff is None:
            return series
        weights = math.prod(
            np.maximum(0, self.cutoff + 1 - np.abs(k)).astype(object) for k in _create_wavenumbers(series)
        )
        result = Series(series.values * weights, series.exponent).scale(1 / arb(self.cutoff + 1) ** len(self.rates))
        return replace(result, radius=result.radius + series.radius)

    def _split_modes(self, series: Series, lipschitz: arb) -> tuple[Norms, Bands]:
        """Return the norms of the radius and the modes that decay slowly, and the bands of the other modes."""
        magnitudes = series.sum_orders()
        wavenumbers = _create_wavenumbers(series)
        eigenvalues = sum(round_down(rate) * k**2 for rate, k in zip(self.rates, wavenumbers, strict=True))
        mantissas, exponents = np.frexp(eigenvalues * (1 - 1e-12))  # the factor covers the rounding of this sum
        is_damped = (mantissas > 0) & (np.ldexp(0.5, exponents) > float(lipschitz))

        def compute_norms(selected: Balls) -> Norms:
            norms = arb(2).sqrt() * int(selected.sum()), arb(int(selected @ selected)).sqrt()
            return np.array([norm * series.unit for norm in norms])

        bands = {
            exponent - 1: compute_norms(magnitudes[is_damped & (exponents == exponent)])
            for exponent in np.unique(exponents[is_damped]).tolist()
        }
        return compute_norms(magnitudes[~is_damped]) + series.radius, bands


def enclose_heat_errors(
    reaction: sympy.Expr,
    rates: Sequence[sympy.Expr],
    u: Array,
    times: Sequence[float],
    slabs: Iterable[tuple[float, Array, float]],
    norm: str,
) -> tuple[Array, Array, AccuracyError | None]:
    """Prove bounds on the error of one rollout.

    Parameters:
        reaction: F.
        rates: for each axis, the exact decay rate of its first mode.
        u: the rollout, (times, *grid), whose first state is the initial datum.
        times: the increasing times of its states.
        slabs: for each slab of v, its end counted from `times[0]`, its Chebyshev-Fourier coefficients and its budget.
        norm: "l2" or "sup".

    Returns:
        The lower and the upper bound at each time, and why the proof stopped before the last time, or None.
    """
    bounds = np.array([(0.0, 0.0)] + [(0.0, math.inf)] * (len(times) - 1))
    failure = None
    with use_precision(DEFAULT_BITS):
        enclosure = HeatEnclosure(reaction, [compile_expression(rate, ())() for rate in rates], _enclose_values(u[0]))
        elapsed_times = [Fraction(time) - Fraction(times[0]) for time in times]
        try:
            for index, v, errors in _enclose_at_times(enclosure, slabs, elapsed_times):
                bounds[index] = _bound_distance(_enclose_values(u[index]).add(v, -1), errors, norm)
        except AccuracyError as error:
            failure = error.with_traceback(None)
    return bounds[:, 0], bounds[:, 1], failure


def _enclose_at_times(
    enclosure: HeatEnclosure, slabs: Iterable[tuple[float, Array, float]], times: Sequence[Fraction]
) -> Iterator[tuple[int, Series, Norms]]:
    """Yield the index of each time after the first, with v and the bounds on u - v at that time."""
    index = 1
    start = Fraction(0)
    for end, coefficients, budget in slabs:
        length = Fraction(end) - start
        exponent = compute_exponent(arb(budget) / (16 * coefficients.size * len(coefficients) ** 2))
        v = Series.round_floats(coefficients, exponent)
        bound = enclosure.advance(v, to_ball(length), arb(budget))
        while index < len(times) and times[index] <= end:
            duration = times[index] - start
            yield index, v.evaluate_in_time(to_ball(2 * duration / length - 1)), bound.bound_error(to_ball(duration))
            index += 1
        start = Fraction(end)


def _enclose_values(values: Array) -> Series:
    exponent = math.frexp(float(np.abs(values).max()) or 1e-300)[1] - 80
    return Series.from_balls(enclose_interpolant(values)[None], exponent)


def _bound_distance(difference: Series, errors: Norms, norm: str) -> tuple[float, float]:
    if norm == "sup":
        lower, upper = enclose_sup_norm(difference.convert_to_balls()[0], 0.015)
    else:
        lower = upper = arb(np.square(difference.values).sum()).sqrt() * difference.unit
    uncertainty = errors[("sup", "l2").index(norm)] + difference.radius
    return max(0.0, round_down(lower - uncertainty)), round_up(upper + uncertainty)


def _create_wavenumbers(series: Series) -> Sequence[Array]:
    return np.ix_(*(np.arange(-degree, degree + 1) for degree in series.degrees))


def _create_norms() -> Norms:
    return np.array([arb(0), arb(0)])


def _round_up_norms(norms: Norms) -> Norms:
    return np.array([norm.upper() for norm in norms])


def _integrate_exponential(rate: arb, duration: arb) -> arb:
    """Return a bound on the integral of exp(rate t) from 0 to `duration`, which increases with `rate`."""
    rate = rate.upper()
    return duration if rate == 0 else (rate * duration).expm1() / rate
