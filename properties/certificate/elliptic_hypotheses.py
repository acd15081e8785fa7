"""The parts of the elliptic certificate: its hypotheses, the residual bounds for any v, and the extrema."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from hypothesis import strategies as st

from fnocheck.reference.balls import use_precision
from fnocheck.reference.certificates import extrema
from fnocheck.reference.lattice.galerkin import ComplexRational
from fnocheck.reference.lattice.sets import Mode

from ..engine.claim import Extremal, claim
from ..engine.measurements import Equality, Inequality
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from .elliptic_cases import NORMS, SEEDS, SOURCE, Norm, evaluate_problem
from .series import convert_series, draw_series, evaluate_finely, evaluate_series

_ZERO = Fraction(0)
_ONE = Fraction(1)


@dataclass(frozen=True)
class ResidualCase:
    """u = exp(2 pi i `mode` . x) and v = `factor` u on the box of `degree`, in two dimensions.

    The coefficient is 1 + `amplitude` (cos 2t + 2i sin t), for t = 2 pi `wavenumber` x_1. Its modulus is at least 1,
    and its real part falls to 1 - `amplitude`.
    """

    mode: tuple[int, int]
    norm: Norm = "l2"
    amplitude: Fraction = _ZERO
    wavenumber: int = 1
    degree: int = 1
    factor: Fraction = _ZERO


@claim(
    id="certificate.elliptic_residual",
    family=Family.ERROR_BOUNDS,
    kind="bound",
    source=SOURCE,
    statement="For any v with mean 0, the complete residual bounds u − v in L², H¹ and the sup norm.",
    hypotheses="v is not a Galerkin solution, and f may have modes beyond those of a ∇v. |a| exceeds min Re a.",
    needs=("bound_by_residual",),
    extremal=(
        Extremal(ResidualCase((0, 1)), 1.0, "the lowest mode, in L²"),
        Extremal(ResidualCase((5, 3), "h1"), 1.0, "a mode beyond those of v, in H¹"),
    ),
    pinned=(
        ResidualCase((0, 1), "h1", Fraction(9, 10), wavenumber=4),
        ResidualCase((0, 1), "sup", factor=_ONE / 2),
        ResidualCase((1, 1), "sup", Fraction(9, 10), factor=2 * _ONE),
    ),
    strategy=st.builds(
        ResidualCase,
        st.tuples(st.integers(-4, 4), st.integers(1, 4)),
        NORMS,
        st.sampled_from([_ZERO, _ONE / 8, _ONE / 2, 7 * _ONE / 8]),
        st.integers(1, 4),
        st.integers(0, 4),
        st.sampled_from([_ZERO, _ONE / 2, 2 * _ONE]),
    ),
    precision="float64",
)
def check_residual_bound(subject: BuiltInSubject, case: ResidualCase) -> Iterator[Inequality]:
    parts = {-2: _ONE / 2, -1: -_ONE, 1: _ONE, 2: _ONE / 2}
    field: dict[Mode, ComplexRational] = {
        (k * case.wavenumber, 0): (case.amplitude * part, _ZERO) for k, part in parts.items()
    }
    field[0, 0] = _ONE, _ZERO
    grid = (2 * (2 * case.wavenumber + abs(case.mode[0])) + 1, 2 * abs(case.mode[1]) + 1)
    a, f = evaluate_problem(field, {case.mode: (_ONE, _ZERO)}, grid)
    v = convert_series({case.mode: (case.factor, _ZERO)}, [case.degree] * 2)
    error = abs(1 - v.sum()) * (2 * np.pi * np.hypot(*case.mode) if case.norm == "h1" else 1)
    yield Inequality("the norm of u - v", float(error), subject.bound_by_residual(a, f, v, case.norm))


@dataclass(frozen=True)
class HypothesisCase:
    """Sample 1 of 3 has a = 1 + `amplitude` cos(2 pi (x_1 + 2 x_2 + `phase`)) + 3i, and f has the mean `mean`.

    Attributes:
        is_single_precision: whether f is rounded to float32.
    """

    amplitude: Fraction = _ONE / 2
    mean: float = 0.0
    phase: Fraction = _ONE / 16
    is_single_precision: bool = False


@claim(
    id="certificate.elliptic_hypotheses",
    family=Family.ERROR_BOUNDS,
    kind="identity",
    source=SOURCE,
    statement="A sample has no bound, and its reason names the cause, if and only if Re a ≤ 0 somewhere or f has a "
    "mean above rounding. The other samples keep their bounds.",
    hypotheses="|a| ≥ 3, and Re a may be negative only between the nodes.",
    needs=("bound_elliptic_errors",),
    pinned=(
        HypothesisCase(101 * _ONE / 100),
        HypothesisCase(99 * _ONE / 100),
        HypothesisCase(_ONE - _ONE / 10**5, phase=_ONE / 300, mean=1.0),
        HypothesisCase(mean=1e-8),
        HypothesisCase(mean=1e-4, is_single_precision=True),
        HypothesisCase(is_single_precision=True),
    ),
    strategy=st.builds(
        HypothesisCase,
        st.sampled_from([_ONE / 2, 101 * _ONE / 100, 3 * _ONE]),
        st.sampled_from([0.0, 1e-4, -1.0]),
        st.integers(0, 63).map(lambda k: Fraction(k, 64)),
        st.booleans(),
    ),
    precision="float64",
    effort=0.25,
)
def check_hypotheses(subject: BuiltInSubject, case: HypothesisCase) -> Iterator[Equality]:
    x, y = np.indices((8, 8)) / 8
    wave = np.cos(2 * np.pi * (x + 2 * y + float(case.phase)))
    a = 1 + 3j + np.array([0.5, float(case.amplitude), 0])[:, None, None] * wave
    profile = np.exp(np.sin(2 * np.pi * x) + y) / 4
    f = profile - profile.mean() + np.array([0, case.mean, 0])[:, None, None]
    if case.is_single_precision:
        f = f.astype(np.float32).astype(float)
    samples = subject.bound_elliptic_errors(a, f, np.zeros_like(f), "l2")
    cause = "a is not elliptic" if case.amplitude > 1 else "f has a mean" if case.mean else None
    yield Equality("the samples with a bound", [np.isfinite(item.upper) for item in samples], [True, not cause, True])
    if cause:
        yield Equality("the start of the reason", str(samples[1].reason)[: len(cause)], cause)


@dataclass(frozen=True)
class ExtremumCase:
    """A random complex polynomial on `grid` whose coefficients decay like |h|^-decay, and its sup norm or min Re."""

    grid: tuple[int, ...]
    is_sup_norm: bool = True
    decay: float = 0.0
    seed: int = 0


_EXTREMUM_TOLERANCE = 0.01


@claim(
    id="certificate.extrema",
    family=Family.ERROR_BOUNDS,
    kind="bound",
    source="The interpolation bounds of docs/certificates.md",
    statement="The bounds on the sup norm and on the minimum of a trigonometric interpolant contain it and are within "
    "1%, also for white noise. So are those in ball arithmetic.",
    hypotheses="The oracle is a fine grid with Bernstein's margin. A Nyquist mode is split symmetrically.",
    needs=("bound_extremum",),
    extremal=(Extremal(ExtremumCase((1,)), 1.0, "a constant"),),
    pinned=(
        ExtremumCase((32,)),
        ExtremumCase((12, 9)),
        ExtremumCase((9, 12), is_sup_norm=False),
        ExtremumCase((16, 1), decay=6.0),
        ExtremumCase((4, 5, 4)),
    ),
    strategy=st.builds(
        ExtremumCase,
        st.one_of(st.tuples(st.integers(1, 40)), st.tuples(st.integers(1, 10), st.integers(1, 10))),
        st.booleans(),
        st.sampled_from([0.0, 2.0, 6.0]),
        SEEDS,
    ),
    precision="float64",
)
def check_extrema(subject: BuiltInSubject, case: ExtremumCase) -> Iterator[Inequality]:
    coefficients = draw_series(np.random.RandomState(case.seed), case.grid, case.decay)
    values = evaluate_series(coefficients, case.grid)
    fine_values, factor = evaluate_finely(coefficients)
    sup_norm = float(np.abs(fine_values).max())
    maximum = sup_norm if case.is_sup_norm else float(-fine_values.real.min())
    rounding = 2.0**-53 * 256 * float(np.abs(coefficients).sum())

    lower, upper = subject.bound_extremum(values, case.is_sup_norm, _EXTREMUM_TOLERANCE)
    intervals = {"float64": (lower, upper) if case.is_sup_norm else (-upper, -lower)}
    with use_precision(80):
        enclose = extrema.enclose_sup_norm if case.is_sup_norm else extrema.enclose_maximum
        lower_ball, upper_ball = enclose(extrema.enclose_interpolant(-values), _EXTREMUM_TOLERANCE)
        intervals["ball arithmetic"] = extrema.round_down(lower_ball), extrema.round_up(upper_ball)
    for name, (lower, upper) in intervals.items():
        yield Inequality(f"the extremum beyond the inner bound, in {name}", lower - maximum, (factor**2 - 1) * sup_norm)
        yield Inequality(f"the extremum against the outer bound, in {name}", maximum, upper, rounding)
        yield Inequality(f"the width in {name}", upper - lower, _EXTREMUM_TOLERANCE * max(-lower, upper), 4 * rounding)
