"""Theorem 7.2 and Remark F.11: the errors due to the network, the cutoff and the depth."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache

import numpy as np
import sympy
from hypothesis import strategies as st

from fnocheck.reference import Problem, solve
from fnocheck.reference.picard import bounds, fourier_bounds
from fnocheck.reference.picard.nonlinearities import Formula, Nonlinearity, PiecewiseLinear, Polynomial, Sine
from fnocheck.reference.picard.operators import compute_taper_weight

from ..engine.claim import Extremal, claim
from ..engine.measurements import Array, Equality, Inequality, checked, sup
from ..engine.rates import Series
from ..engine.rounding import count_summation_roundings, get_unit_roundoff
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from . import cases, oracles
from .cases import (
    ALLEN_CAHN,
    CONDITION,
    FISHER,
    HALF,
    NOISE,
    ONE,
    PAPER,
    TENTH,
    ZERO,
    FieldPattern,
    Setting,
    create_relu,
    extreme,
)
from .operator_cases import ACCURATE

_DIGITS = 10

_TENTS = create_relu(1, -1, 1, -1)
"""Vanishes at the knots of two cells, and has the largest values between them that its Lipschitz constant allows."""


@dataclass(frozen=True)
class InterpolantCase:
    """The setting's F is implemented by its interpolant rho_F on `pieces` cells."""

    setting: Setting
    pieces: int

    @property
    def eta(self) -> Fraction:
        """The bound on the interpolation error."""
        target = self.setting.nonlinearity
        return bounds.compute_interpolation_bound(target.bound, target.lipschitz, self.pieces)

    def compute_slopes(self, subject: BuiltInSubject) -> Array:
        return checked(subject.compute_interpolant_slopes(self.setting.nonlinearity, self.pieces), (self.pieces,))

    def create_network(self, subject: BuiltInSubject) -> PiecewiseLinear:
        """Return the subject's rho_F, with its rounded slopes clipped to [-L, L]."""
        target = self.setting.nonlinearity
        slopes = map(Fraction, self.compute_slopes(subject))
        clipped = (max(-target.lipschitz, min(target.lipschitz, slope)) for slope in slopes)
        return PiecewiseLinear(tuple(clipped), target.bound)

    def compute_tolerance(self, subject: BuiltInSubject) -> float:
        """Return the rounding tolerance of rho_F. Each slope is a float64 difference, rounded four times."""
        return float((4 * get_unit_roundoff(subject) + 2.0**-49 * self.pieces) * self.eta * self.pieces)


_INTERPOLANT_CASES = st.builds(InterpolantCase, cases.settings(depth=8), st.integers(1, 16).map(lambda half: 2 * half))


@claim(
    id="picard.network",
    family=Family.APPROXIMATION,
    kind="bound",
    source=f"{PAPER}, Theorem 7.2, (43) and (44)",
    statement="The interpolant ρ_F on H equal cells has slopes within L and ‖F − ρ_F‖ ≤ ML/H, so H ≤ 2 + ML/η "
    "suffices.",
    hypotheses="F(0) = 0 and Lip F ≤ L on [−M, M].",
    needs=("compute_interpolant_slopes",),
    extremal=(Extremal(InterpolantCase(Setting(nonlinearity=_TENTS), 2), 1.0, "a tent between each two knots"),),
    pinned=(
        InterpolantCase(Setting(nonlinearity=FISHER), 64),
        InterpolantCase(Setting(nonlinearity=Sine(ONE, Fraction(3))), 30),
    ),
    strategy=_INTERPOLANT_CASES,
)
def check_interpolant(subject: BuiltInSubject, case: InterpolantCase) -> Iterator[Inequality | Equality]:
    target = case.setting.nonlinearity
    rho = case.create_network(subject)
    assert not isinstance(target, Formula)
    max_slope = target.lipschitz * (1 + 2 * get_unit_roundoff(subject))
    yield Equality("Lip ρ_F ≤ L", sup(case.compute_slopes(subject)) <= max_slope, True)
    u = np.linspace(-float(target.bound), float(target.bound), 24 * case.pieces + 1)
    yield Inequality("‖F − ρ_F‖", sup(target(u) - rho(u)), case.eta, 2 * case.compute_tolerance(subject))


@claim(
    id="picard.network_error",
    family=Family.APPROXIMATION,
    kind="bound",
    source=f"{PAPER}, Theorems 7.2 and 7.4, (46) and (48)",
    statement="Replacing F by ρ_F changes the iterate by at most Λη, and therefore the risk by at most 4MΛη.",
    hypotheses=f"{CONDITION} The iterate of F is the oracle's. The risk uses the constant target −M, which maximises "
    "its change.",
    needs=("compute_interpolant_slopes", "picard"),
    extremal=(
        Extremal(
            InterpolantCase(extreme(TENTH, nonlinearity=_TENTS, initial=FieldPattern(size=Fraction(5, 9))), 2),
            0.909,
            "u₀ at the top of a tent, δ = 1/10, ℓ = 2",
        ),
    ),
    pinned=(InterpolantCase(Setting(grid=(9,), cutoff=4, depth=5, nonlinearity=ALLEN_CAHN, initial=NOISE), 64),),
    strategy=_INTERPOLANT_CASES,
    effort=0.5,
)
def check_network_error(subject: BuiltInSubject, case: InterpolantCase) -> Iterator[Inequality]:
    setting = case.setting
    bound = case.setting.nonlinearity.bound
    actual = setting.run(subject, nonlinearity=case.create_network(subject))
    expected = oracles.compute_iterates(setting)[-1]
    max_error = float(setting.sensitivity * case.eta)
    tolerance = setting.rounding(subject, sup(setting.u0)) + setting.sensitivity * case.compute_tolerance(subject)
    yield Inequality("‖u_ρ − u_F‖", sup(actual - expected), max_error, tolerance)
    risk_change = abs(np.mean((actual + float(bound)) ** 2 - (expected + float(bound)) ** 2))
    max_change = bounds.compute_risk_change_bound(bound, max_error)
    yield Inequality("the change in risk", risk_change, max_change, bounds.compute_risk_change_bound(bound, tolerance))


@dataclass(frozen=True)
class CosineCase:
    """u0 is the sum of amplitudes[k] cos(kx), scaled so that their magnitudes add up to R. It is evaluated at x = 0."""

    setting: Setting
    amplitudes: tuple[Fraction, ...]
    pieces: int = 2

    @property
    def scaled_amplitudes(self) -> list[Fraction]:
        total = sum(map(abs, self.amplitudes)) / (self.setting.radius * self.setting.initial.size)
        return [amplitude / total for amplitude in self.amplitudes]

    def measure_error(self, subject: BuiltInSubject, rho: Nonlinearity, depth: int | None) -> float:
        """Return the error at t = 0 and T against the continuous iterate of `depth`, or the solution for None."""
        setting = self.setting
        angles = 2 * np.pi * np.outer(range(*setting.grid), range(len(self.amplitudes))) / setting.grid[0]
        u0 = np.cos(angles) @ np.array(self.scaled_amplitudes, float) * (1 - 2.0**-40)
        output = setting.run(subject.with_linear(setting.linear), u0, rho)
        return sup(output[[0, -1], 0] - [u0[0], _compute_final_value(self, depth)])

    def bound_cutoff_error(self, data_error: float) -> float:
        """Return a_N, given the error `data_error` of the cutoff on u0."""
        setting = self.setting
        rho = self.setting.nonlinearity
        data_slope = sum(k * abs(a) for k, a in enumerate(self.scaled_amplitudes))
        slope = rho.lipschitz / (1 - setting.contraction) * data_slope
        sizes = map(float, (setting.horizon, rho.bound * rho.lipschitz, slope))
        forcing_error = fourier_bounds.bound_forcing_error(1, setting.cutoff, setting.linear.taper, *sizes)
        return fourier_bounds.bound_cutoff_error(data_error, forcing_error, setting.contraction, setting.depth)

    def compute_tolerance(self, subject: BuiltInSubject) -> float:
        """Return the rounding tolerance plus one unit in the oracle's last digit."""
        return self.setting.rounding(subject, 1) + 10.0 ** (1 - _DIGITS)


@lru_cache(maxsize=1024)
def _compute_final_value(case: CosineCase, depth: int | None) -> float:
    u0 = sum(sympy.Rational(a) * sympy.cos(k * sympy.Symbol("x")) for k, a in enumerate(case.scaled_amplitudes))
    problem = Problem(u0, case.setting.nonlinearity.expr, depth=depth)
    return float(solve(problem, [sympy.S.Zero], sympy.Rational(case.setting.horizon), _DIGITS))


def _draw_cosine_case(max_depth: int) -> st.SearchStrategy[CosineCase]:
    def create_case(
        rho: Polynomial, amplitudes: list[Fraction], cutoff: int, depth: int, is_accurate: bool, pieces: int
    ) -> CosineCase:
        setting = Setting(grid=(4 * cutoff + 4,), cutoff=cutoff, steps=32, depth=depth, delta=TENTH, nonlinearity=rho)
        return CosineCase(replace(setting, linear=ACCURATE) if is_accurate else setting, (ONE, *amplitudes), pieces)

    quadratics = st.builds(Polynomial, st.tuples(st.sampled_from([ONE, -ONE]), cases.draw_fraction(-4, 4, 4)))
    waves = st.lists(cases.draw_fraction(0, 4, 4), min_size=1, max_size=3)
    return st.builds(
        create_case,
        quadratics,
        waves,
        st.integers(1, 9),
        st.integers(1, max_depth),
        st.booleans(),
        st.sampled_from([2, 64]),
    )


def _create_representer_case(cutoff: int) -> CosineCase:
    """Return the member of the H^2 ball on which Fejer's cutoff has the largest error, truncated after mode 40."""
    amplitudes = tuple((1 - compute_taper_weight([k], cutoff, "fejer")) / (1 + k * k) ** 2 for k in range(41))
    return CosineCase(Setting(grid=(82,), cutoff=cutoff, depth=1, nonlinearity=Polynomial((ONE,))), amplitudes)


_THREE_MODE_CASE = CosineCase(
    Setting(grid=(32,), cutoff=7, steps=32, depth=3, delta=TENTH, nonlinearity=FISHER), (ONE, ONE, HALF), 64
)


@claim(
    id="picard.fourier_error",
    family=Family.APPROXIMATION,
    kind="bound",
    source=f"{PAPER}, Theorems 7.2 and 7.4, (49) and (54)",
    statement="On the ball of H², the cutoff changes the iterate by at most an explicit a_N, which tends to 0.",
    hypotheses="Condition (17) on the circle, under either cutoff. The iterate without cutoff is the oracle's, "
    "continuous in space and time; the bound must also cover the error of the time steps.",
    needs=("picard", "with_linear"),
    extremal=(Extremal(_create_representer_case(3), 0.988, "the worst data of the ball, N = 3, ℓ = 1"),),
    pinned=(_THREE_MODE_CASE, replace(_THREE_MODE_CASE, setting=replace(_THREE_MODE_CASE.setting, linear=ACCURATE))),
    strategy=_draw_cosine_case(3),
    effort=0.5,
)
def check_cutoff_error(subject: BuiltInSubject, case: CosineCase) -> Iterator[Inequality]:
    setting = case.setting
    norm = float(sum((1 + k * k) ** 2 * a * a / (2 if k else 1) for k, a in enumerate(case.scaled_amplitudes))) ** 0.5
    bound = case.bound_cutoff_error(norm * fourier_bounds.bound_data_error(1, setting.cutoff, setting.linear.taper, 2))
    error = case.measure_error(subject, setting.nonlinearity, setting.depth)
    yield Inequality("‖u_N − u‖", error, bound, case.compute_tolerance(subject))


_LINEAR = Polynomial((ONE,))
_SMALL_DELTA = Fraction(1, 100)
_SINE = Formula("sin(pi*u)/pi", ONE)


@claim(
    id="picard.local_error",
    family=Family.APPROXIMATION,
    kind="bound",
    source=f"{PAPER}, Remark F.11 and (45)",
    statement="The error of the model with ρ_F against the exact solution is at most Mδ^ℓ/(1 − δ) + Λη + a_N.",
    hypotheses="Condition (17) on the circle. The compact set consists of the one initial datum. The solution is the "
    "oracle's, continuous in space and time. In each extremal case one of the three terms dominates.",
    needs=("compute_interpolant_slopes", "picard", "with_linear"),
    extremal=(
        Extremal(CosineCase(extreme(_SMALL_DELTA, depth=1, nonlinearity=_LINEAR), (ONE,), 4096), 0.985, "the depth"),
        Extremal(
            CosineCase(
                extreme(_SMALL_DELTA, depth=4, nonlinearity=_SINE, initial=FieldPattern(size=Fraction(50, 99))), (ONE,)
            ),
            0.630,
            "the network: F is a sine that vanishes at the knots",
        ),
        Extremal(
            CosineCase(extreme(_SMALL_DELTA**2, depth=1, nonlinearity=_LINEAR), (ZERO, ONE), 64), 1.0, "the cutoff"
        ),
    ),
    pinned=(_THREE_MODE_CASE,),
    strategy=_draw_cosine_case(6),
    effort=0.1,
    precision="float64",
)
def check_local_error(subject: BuiltInSubject, case: CosineCase) -> Iterator[Inequality]:
    setting = case.setting
    interpolant = InterpolantCase(case.setting, case.pieces)
    data_error = sum(
        abs(a) * (1 - compute_taper_weight([k], setting.cutoff, setting.linear.taper))
        for k, a in enumerate(case.scaled_amplitudes)
    )
    truncation_error = bounds.compute_truncation_bound(setting.nonlinearity.bound, setting.contraction, setting.depth)
    bound = truncation_error + setting.sensitivity * interpolant.eta + case.bound_cutoff_error(float(data_error))
    error = case.measure_error(subject, interpolant.create_network(subject), None)
    yield Inequality("‖Γ u₀ − G u₀‖", error, bound, case.compute_tolerance(subject))


@dataclass(frozen=True)
class WidthRateCase:
    """F is Fisher's if `smooth`. Otherwise it is the worst case for each width: a tent function on each cell."""

    smooth: bool


@claim(
    id="picard.rate_width",
    family=Family.RATES,
    kind="rate",
    source=f"{PAPER}, Theorem 7.2 and (44)",
    statement="In the width H of the network, the iterate's error falls exactly like 1/H over the Lipschitz class, and "
    "like 1/H² for a smooth F.",
    hypotheses=f"{CONDITION} The data are constants at the centres of the cells, where the interpolation error is "
    "largest.",
    needs=("compute_interpolant_slopes", "picard_batch"),
    pinned=(WidthRateCase(smooth=False), WidthRateCase(smooth=True)),
    precision="float64",
)
def check_width_rate(subject: BuiltInSubject, case: WidthRateCase) -> Iterator[Series]:
    widths = (4, 8, 16, 32, 64, 128)
    errors = []
    for pieces in widths:
        target = FISHER if case.smooth else create_relu(*[1, -1] * pieces)
        setting = Setting(grid=(1,), cutoff=0, steps=1, delta=TENTH, nonlinearity=target)
        u0 = np.arange(1, pieces // 2, 2)[:, None] / pieces
        actual, expected = (
            checked(subject.picard_batch(u0, *setting.get_arguments(rho)), (len(u0), *setting.shape))
            for rho in (InterpolantCase(setting, pieces).create_network(subject), target)
        )
        errors.append(sup(actual - expected))
    yield Series(
        label="F = u − u²" if case.smooth else "the worst Lipschitz F",
        variable="pieces H",
        sizes=widths,
        errors=errors,
        theory=-2 if case.smooth else -1,
        margin=0.05,
        sharp=True,
        floor=setting.rounding(subject, 1) + get_unit_roundoff(subject) * count_summation_roundings(widths[-1]),
    )
