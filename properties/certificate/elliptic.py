"""The elliptic certificate contains the true error, and is tight."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from hypothesis import strategies as st

from fnocheck.core.error_bounds import MAX_BOUND_RATIO, MAX_RIGOROUS_BOUND_RATIO
from fnocheck.core.errors import ViolationError
from fnocheck.reference.balls import get_context
from fnocheck.reference.certificates.closed_form import PRECISION_BITS, solve_geometric_problem
from fnocheck.reference.certificates.elliptic import enclose_elliptic_error

from ..engine.claim import Extremal, claim
from ..engine.measurements import Array, Inequality
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from .elliptic_cases import NORMS, PREDICTION_CASES, SOURCE, Norm, PredictionCase, create_prediction
from .series import enclose_norm

_DATA_TOLERANCE = 2.0**-53 * 256
"""The relative rounding error of the values of a, f and u. It changes the solution by this times the contrast."""

_CONSTANT_CASE = PredictionCase((8,), amplitude=Fraction(0))
_PINNED_CASES = (
    PredictionCase((32,), "sup", Fraction(99, 100), 1e-6),
    PredictionCase((12, 9), "l2", Fraction(99, 100), 1e-6, decay=8.0),
    PredictionCase((9, 12), "h1", error=1e-4, scale_exponents=(400, -600)),
    PredictionCase((14, 14), "sup", error=1e-1, scale_exponents=(-400, 600)),
    PredictionCase((6, 5, 6), "sup", error=1e-4),
    PredictionCase((13, 10), "h1", Fraction(99, 100), 1e-6, is_real=True),
    PredictionCase((5, 6, 7), is_real=True),
)


def _run_certificate(
    subject: BuiltInSubject, a: Array, f: Array, u: Array, norm: str, is_rigorous: bool = False
) -> tuple[float, float, float]:
    """Return the lower, the upper and the relative upper bound. Raise ViolationError if there is none."""
    (bounds,) = subject.bound_elliptic_errors(a, f, u, norm)
    if bounds.solution is None:
        raise ViolationError(f"the problem satisfies the hypotheses, but has no bound: {bounds.reason}")
    if is_rigorous:
        return *enclose_elliptic_error(a[0], f[0], u[0], bounds.solution.numpy(), norm), bounds.relative_upper
    return bounds.lower, bounds.upper, bounds.relative_upper


@claim(
    id="certificate.elliptic_manufactured",
    family=Family.ERROR_BOUNDS,
    kind="bound",
    source=SOURCE,
    statement="The interval contains the error of a prediction for a manufactured solution, and the relative bound is "
    "at least the relative error.",
    hypotheses="Re a ≥ 0.01. The data are real or complex, the error has a mean and Nyquist modes, and the scales "
    "reach 2^±1000.",
    needs=("bound_elliptic_errors",),
    extremal=(Extremal(_CONSTANT_CASE, 1.0, "a constant coefficient"),),
    pinned=(*_PINNED_CASES, PredictionCase((16,), error=2.0)),
    strategy=PREDICTION_CASES,
    precision="float64",
)
def check_manufactured_enclosure(subject: BuiltInSubject, case: PredictionCase) -> Iterator[Inequality]:
    prediction = create_prediction(case)
    lower, upper, relative_upper = _run_certificate(subject, prediction.a, prediction.f, prediction.u, case.norm)
    min_error, max_error = prediction.error_norms
    max_norm = prediction.solution_norms[1]
    tolerance = _DATA_TOLERANCE * max(case.grid) / float(1 - case.amplitude)
    yield Inequality("the error against the upper bound", min_error, upper, tolerance * max_norm)
    yield Inequality("the lower bound against the error", lower, max_error, tolerance * max_norm)
    yield Inequality("the relative error against its bound", min_error / max_norm, relative_upper, tolerance)


@claim(
    id="certificate.elliptic_tightness",
    family=Family.ERROR_BOUNDS,
    kind="bound",
    source=SOURCE,
    statement="The upper bound is at most 1.05 times the lower one, and 1.1 times in ball arithmetic.",
    hypotheses="The relative error is between 10⁻⁶ and 10⁻¹, and is smooth or white noise. Re a ≥ 0.01.",
    needs=("bound_elliptic_errors",),
    extremal=(Extremal(_CONSTANT_CASE, 0.952, "a constant coefficient"),),
    pinned=_PINNED_CASES,
    strategy=PREDICTION_CASES,
    precision="float64",
    effort=0.5,
)
def check_tightness(subject: BuiltInSubject, case: PredictionCase) -> Iterator[Inequality]:
    prediction = create_prediction(case)
    fields = prediction.a, prediction.f, prediction.u
    lower, upper, _ = _run_certificate(subject, *fields, case.norm)
    yield Inequality("the upper bound", upper, MAX_BOUND_RATIO * lower)
    if len(case.grid) < 3:  # in three dimensions, ball arithmetic takes most of a second
        lower, upper, _ = _run_certificate(subject, *fields, case.norm, is_rigorous=True)
        yield Inequality("the upper bound in ball arithmetic", upper, MAX_RIGOROUS_BOUND_RATIO * lower)


@dataclass(frozen=True)
class GeometricCase:
    """a = (1 - rho z)(1 - sigma / z) and f = z + (1 + i) / z, for z = exp(2 pi i `direction` . x), on 4^d points.

    The prediction is the part of the solution that this grid resolves, rounded to float64.

    Attributes:
        ratio: rho, a dyadic number, so that the values of a and f are exact.
        is_complex: sigma is i rho / 2 if set, and otherwise rho.
    """

    direction: tuple[int, ...]
    ratio: Fraction
    norm: Norm = "l2"
    is_complex: bool = False
    is_rigorous: bool = False


def _create_geometric_prediction(case: GeometricCase) -> tuple[Array, Array, Array, Array]:
    """Return the values of a, f and the prediction, and the centred coefficients of the error in `direction` . x."""
    rho = float(case.ratio)
    sigma = 0.5j * rho if case.is_complex else rho
    z = np.array([1, 1j, -1, -1j])
    squared_length = sum(k * k for k in case.direction)
    degree = 2 + math.ceil(30 / -math.log(max(rho, 1e-9)))
    errors = [-term / squared_length for term in solve_geometric_problem(rho, sigma, (1, 1 + 1j), degree)]
    first = complex(-errors[degree + 1] - errors[degree - 1])
    second = 1j * complex(errors[degree - 1] - errors[degree + 1])
    exact_first = get_context(PRECISION_BITS).mpc(first)
    errors[degree + 1] += (exact_first - 1j * second) / 2
    errors[degree - 1] += (exact_first + 1j * second) / 2
    phases = sum(k * index for k, index in zip(case.direction, np.indices([4] * len(case.direction)), strict=True))
    a = (1 - rho * z) * (1 - sigma * z.conj())
    f = z + (1 + 1j) * z.conj()
    u = np.array([first, second, -first, -second])
    indices = np.asarray(phases)[None] % 4
    return a[indices], f[indices], u[indices], np.array(errors, dtype=complex)


@claim(
    id="certificate.elliptic_oracle",
    family=Family.ERROR_BOUNDS,
    kind="bound",
    source=SOURCE,
    statement="In float64 and in ball arithmetic, the interval contains the error against a closed-form solution "
    "whose modes extend far beyond the grid.",
    hypotheses="The data are exact in float64, and the solution has 160 bits. For a constant coefficient the error is "
    "the rounding of the prediction alone.",
    needs=("bound_elliptic_errors",),
    extremal=(Extremal(GeometricCase((1,), Fraction(1, 2**12)), 1.0, "a nearly constant coefficient"),),
    pinned=(
        GeometricCase((1,), Fraction(15, 16), "h1"),
        GeometricCase((1, -1), Fraction(3, 4), "sup", is_complex=True),
        GeometricCase((0, 1, 0), Fraction(1, 2), is_rigorous=True),
        GeometricCase((1,), Fraction(7, 8), "sup", is_rigorous=True),
        *(GeometricCase(direction, Fraction(0), norm) for direction in ((1,), (1, 1)) for norm in ("l2", "h1", "sup")),
        GeometricCase((1, 1), Fraction(0), "h1", is_rigorous=True),
    ),
    strategy=st.builds(
        GeometricCase,
        st.sampled_from([(1,), (-1,), (0, 1), (1, 1), (1, -1), (0, 0, 1)]),
        st.sampled_from([Fraction(3, 4), *(Fraction(1, 2**exponent) for exponent in (1, 2, 5, 10, 20, 25))]),
        NORMS,
        st.booleans(),
        st.booleans(),
    ),
    precision="float64",
    effort=0.5,
)
def check_oracle_enclosure(subject: BuiltInSubject, case: GeometricCase) -> Iterator[Inequality]:
    a, f, u, errors = _create_geometric_prediction(case)
    lower, upper, _ = _run_certificate(subject, a, f, u, case.norm, case.is_rigorous)
    if case.norm == "sup":
        values = np.fft.fft(errors, 512 * len(errors))
        min_error = float(np.abs(values).max())
        max_error = min_error / math.cos(math.pi / 1024)
    else:
        factor = math.hypot(*case.direction) if case.norm == "h1" else 1
        min_error = max_error = factor * enclose_norm(errors, case.norm)[0]
    truncation = 1e-11 * max_error  # the omitted coefficients are below exp(-30) of the first
    yield Inequality("the error against the upper bound", min_error, upper, truncation)
    yield Inequality("the lower bound against the error", lower, max_error, truncation)
