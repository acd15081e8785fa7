"""The cases that the Picard claims share, and their strategies. Each satisfies condition (12) by construction."""

from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property, lru_cache
from math import ceil, sqrt
from typing import Any, Literal, get_args

import numpy as np
from hypothesis import strategies as st

from fnocheck.reference.picard import bounds
from fnocheck.reference.picard.discrete import Scheme
from fnocheck.reference.picard.nonlinearities import Nonlinearity, PiecewiseLinear, Polynomial, Sine
from fnocheck.reference.picard.operators import SECTION_7, OperatorConfig
from fnocheck.reference.picard.spectra import Spectrum

from ..engine.claim import Subject
from ..engine.interface import call, get_declarations
from ..engine.measurements import Array, checked
from ..engine.rounding import count_summation_roundings, get_unit_roundoff
from ..subjects.annotations import BuiltInSubject

PAPER = "Picard paper"
CONDITION = (
    "Condition (12): R + TLM ≤ M and δ = TL < 1, with F(0) = 0, Lip F ≤ L, |u₀| ≤ R and m ≥ 2N+1 points per axis."
)

PatternName = Literal["constant", "noise", "signs", "spike", "ramp"]
ZERO = Fraction(0)
TENTH = Fraction(1, 10)
HALF = Fraction(1, 2)
ONE = Fraction(1)
THREE = Fraction(3)

FALSE_POSITIVE_PROBABILITY = 1e-12
"""The limit on the probability that a correct subject fails one case of a statistical claim."""


@dataclass(frozen=True)
class FieldPattern:
    """A reproducible array whose amplitude is `size` times the radius of the ball that contains it."""

    pattern: PatternName = "constant"
    size: Fraction = ONE
    seed: int = 0

    def create_values(self, shape: tuple[int, ...], radius: Fraction) -> Array:
        """Return an array of this `shape`, with amplitude `size` * `radius`.

        The values are truncated to 20 bits, so float32 represents them exactly and both dtypes share one oracle result.
        """
        # NumPy guarantees that the stream of RandomState does not change, so stored cases can be replayed.
        values = np.ones(shape)
        if self.pattern == "noise":
            values = np.random.RandomState(self.seed).uniform(-1, 1, shape)
        elif self.pattern == "signs":
            values = np.random.RandomState(self.seed).choice([-1.0, 1.0], shape)
        elif self.pattern == "spike":
            values = (np.arange(values.size) == self.seed % values.size).reshape(shape) * 1.0
        elif self.pattern == "ramp":
            values = np.linspace(-0.5, 1, values.size).reshape(shape)
        mantissas, exponents = np.frexp(values * float(self.size * radius))
        return np.asarray(np.ldexp(np.trunc(mantissas * 2**20), exponents - 20))


@dataclass(frozen=True, kw_only=True)
class Setting:
    """A Picard FNO and its input.

    T = delta / L, and R is the largest radius that (17) allows, which is M (1 - delta) where C_S = 1.

    Attributes:
        grid: the number of points on each axis.
        cutoff: N.
        steps: the number of time steps.
        depth: the number of Picard steps.
        delta: TL.
        nonlinearity: F, which also defines M and L.
        initial: the pattern of u0 in the ball of radius R.
        linear: the operator and the taper of its cutoff.
    """

    grid: tuple[int, ...] = (3,)
    cutoff: int = 1
    steps: int = 4
    depth: int = 2
    delta: Fraction = HALF
    nonlinearity: Nonlinearity
    initial: FieldPattern = FieldPattern()
    linear: OperatorConfig = SECTION_7

    @cached_property
    def norm(self) -> Fraction:
        """C_S from the oracle, rounded up. The paper proves C_S = 1 for the model of its Section 7."""
        return ONE if self.linear == SECTION_7 else _compute_norm(self.scheme.spectrum, self.horizon)

    @cached_property
    def contraction(self) -> Fraction:
        """The contraction constant C_S TL."""
        return self.norm * self.delta

    @property
    def gain(self) -> Fraction:
        """The Lipschitz constant of the solution operator."""
        return bounds.compute_stability_constant(self.norm, self.contraction)

    @property
    def sensitivity(self) -> Fraction:
        """Lambda, the Lipschitz constant of the iterate as a function of F."""
        return bounds.compute_sensitivity(self.norm * self.horizon, self.contraction, self.depth)

    @cached_property
    def horizon(self) -> Fraction:
        return self.delta / self.nonlinearity.lipschitz

    @cached_property
    def radius(self) -> Fraction:
        return self.nonlinearity.bound * (1 - self.contraction) / self.norm

    @property
    def u0(self) -> Array:
        return self._u0.copy()

    @cached_property
    def _u0(self) -> Array:
        return self.initial.create_values(self.grid, self.radius)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of an iterate."""
        return (self.steps + 1, *self.grid)

    @property
    def scheme(self) -> Scheme:
        return Scheme(self.grid, self.cutoff, self.horizon, self.steps, self.linear)

    @property
    def growth(self) -> float:
        """A bound on the amplification of data or errors by the iteration: one trapezoid step for exp(delta)."""
        return float(self.norm * (2 + self.contraction) / (2 - self.contraction))

    def get_arguments(self, nonlinearity: Nonlinearity | None = None) -> tuple[Nonlinearity, float, int, int, int]:
        """Return F, T, steps, cutoff and depth, in the order of the subject's `picard`. `nonlinearity` replaces F."""
        return nonlinearity or self.nonlinearity, float(self.horizon), self.steps, self.cutoff, self.depth

    def run(self, subject: BuiltInSubject, u0: Array | None = None, nonlinearity: Nonlinearity | None = None) -> Array:
        """Return the validated output of `subject.picard`. `u0` and `nonlinearity` replace those of the setting."""
        data = self.u0 if u0 is None else u0
        rounded = data.astype(get_declarations(subject).dtype)  # then rounded towards 0, so that it stays in the ball
        rounded = np.where(np.abs(rounded) > np.abs(data), np.nextafter(rounded, 0), rounded)
        output = call(subject, subject.picard, rounded, *self.get_arguments(nonlinearity))
        return checked(output, self.shape)

    def apply_map(self, subject: BuiltInSubject, u0: Array, v: Array) -> Array:
        """Return the subject's Picard map of `v`, which has shape `self.shape`."""
        return checked(subject.apply_picard_map(u0, v, self.nonlinearity, float(self.horizon), self.cutoff), self.shape)

    def step_rounding(self, subject: Subject, size: float) -> float:
        """Return the rounding tolerance of one Picard step whose terms add up to at most `size` in magnitude.

        A value passes through one forward and one inverse transform on each axis, two roundings on each level of both
        sweeps of the scan over time, and 16 roundings in F and the weights. The errors of the modes add in the mean
        square. Their weights sum to (N + 1)^d under Fejer's cutoff, and to at most (2N + 1)^d under the others.
        Computed eigenvectors add the error of a float64 eigensolver.
        """
        transform_rounding_count = sum(
            count_summation_roundings(points) + count_summation_roundings(2 * self.cutoff + 1) for points in self.grid
        )
        rounding_count = transform_rounding_count + 4 * self.steps.bit_length() + 16
        if self.linear == SECTION_7:
            return get_unit_roundoff(subject) * rounding_count * sqrt((self.cutoff + 1) ** len(self.grid)) * size
        relative_error = get_unit_roundoff(subject) * rounding_count + 2.0**-53 * self.scheme.spectrum.sensitivity * (
            1 + self.horizon
        )
        return float(self.norm * relative_error * sqrt((2 * self.cutoff + 1) ** len(self.grid)) * size)

    def rounding(self, subject: Subject, size: float) -> float:
        """Return the rounding tolerance of an iterate of any depth, for |u0| <= `size`."""
        return self.growth * self.step_rounding(subject, self.growth * size)


@lru_cache(maxsize=4096)
def _compute_norm(modes: Spectrum, horizon: Fraction) -> Fraction:
    norm = modes.compute_max_norm(horizon)
    return ONE if norm < 1 + 1e-12 else Fraction(ceil(norm * 10**6) + 1, 10**6)


def create_relu(*slopes: Fraction | int | str) -> PiecewiseLinear:
    """Return the network with these `slopes` on equal cells of [-1, 1]."""
    return PiecewiseLinear(tuple(Fraction(slope) for slope in slopes))


IDENTITY = create_relu(1, 1)
ALLEN_CAHN = Polynomial((ONE, Fraction(0), -ONE))
FISHER = Polynomial((ONE, -ONE))
ZIGZAG = create_relu(1, -1, "1/2", 1, "-1/4", 1, -1, "3/4")
NOISE = FieldPattern("noise")


def extreme(delta: Fraction, **changes: Any) -> Setting:
    """Return the setting with F(u) = Lu and u0 = R, on which the Picard map attains its norms.

    `changes` replaces fields of the `Setting`.
    """
    return replace(Setting(delta=delta, nonlinearity=IDENTITY, steps=32), **changes)


def draw_fraction(min_numerator: int, max_numerator: int, denominator: int) -> st.SearchStrategy[Fraction]:
    return st.integers(min_numerator, max_numerator).map(lambda numerator: Fraction(numerator, denominator))


SEEDS = st.integers(0, 2**32 - 1)
SCALES = st.sampled_from([ONE, Fraction(1, 8), Fraction(3), Fraction(1000)])
_BOUNDS = st.sampled_from([ONE, HALF, Fraction(3)])
_SIGNED_FRACTIONS = st.sampled_from([Fraction(n, 8) for n in (8, -8, 1, -2, 3, -4, 5, -6, 7)])
FIELDS = st.builds(
    FieldPattern, st.sampled_from(get_args(PatternName)), st.one_of(st.just(ONE), _SIGNED_FRACTIONS), SEEDS
)


@st.composite
def draw_relu(draw: st.DrawFn, lipschitz: Fraction | None = None, bound: Fraction | None = None) -> PiecewiseLinear:
    scale = lipschitz or draw(SCALES)
    pieces = 2 * draw(st.integers(1, 4))
    return PiecewiseLinear(tuple(scale * draw(_SIGNED_FRACTIONS) for _ in range(pieces)), bound or draw(_BOUNDS))


NONLINEARITIES = st.one_of(
    draw_relu(),
    st.builds(Polynomial, st.lists(_SIGNED_FRACTIONS, min_size=1, max_size=4).map(tuple), _BOUNDS),
    st.builds(Sine, _SIGNED_FRACTIONS, _BOUNDS),
)


@st.composite
def settings(
    draw: st.DrawFn,
    nonlinearity: st.SearchStrategy[Nonlinearity] = NONLINEARITIES,
    depth: int = 6,
    cutoffs: tuple[int, ...] = (8, 3, 1),
) -> Setting:
    """Draw a `Setting` of depth up to `depth`.

    In dimension d, the cutoff N is at most cutoffs[d - 1], and each axis has 2N + 1 points or a few more.
    """
    dim = draw(st.integers(1, len(cutoffs)))
    cutoff = draw(st.sampled_from([*range(1, cutoffs[dim - 1] + 1), 0]))
    return Setting(
        grid=tuple(2 * cutoff + 1 + draw(st.integers(0, 6 // dim)) for _ in range(dim)),
        cutoff=cutoff,
        steps=draw(st.integers(1, 12 // dim)),
        depth=draw(st.integers(1, depth)),
        delta=draw(st.sampled_from([HALF, TENTH, Fraction(1, 100), Fraction(3, 10), Fraction(3, 4), Fraction(19, 20)])),
        nonlinearity=draw(nonlinearity),
        initial=draw(FIELDS),
    )


@dataclass(frozen=True)
class StepCase:
    """One application of the Picard map, to v or to w. `first` and `second` are their patterns in the ball U_M."""

    setting: Setting
    first: FieldPattern = FieldPattern()
    second: FieldPattern = FieldPattern(size=-ONE)

    @property
    def v(self) -> Array:
        return self.first.create_values(self.setting.shape, self.setting.nonlinearity.bound)

    @property
    def w(self) -> Array:
        return self.second.create_values(self.setting.shape, self.setting.nonlinearity.bound)


STEP_CASES = st.builds(StepCase, settings(depth=1), FIELDS, FIELDS)
