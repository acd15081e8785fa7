"""Elliptic problems with manufactured solutions, and predictions with known errors."""

from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from math import pi
from typing import Literal

import numpy as np
from hypothesis import strategies as st

from fnocheck.reference.lattice import galerkin
from fnocheck.reference.lattice.sets import Mode

from ..engine.measurements import Array
from .series import convert_series, draw_series, enclose_norm, evaluate_series

type Norm = Literal["l2", "h1", "sup"]

SOURCE = "The residual bounds of docs/certificates.md"
NORMS: st.SearchStrategy[Norm] = st.sampled_from(["l2", "h1", "sup"])
SEEDS = st.integers(0, 2**16)


@dataclass(frozen=True)
class PredictionCase:
    """A random sparse a and u that `grid` resolves together with f, and a prediction with a random error.

    Attributes:
        amplitude: a is 1 plus coefficients whose absolute real and imaginary parts sum to this value.
        error: the norm of the error over that of u.
        decay: the error's coefficients decay like |h|^-decay, so 0 is white noise. The error has a mean.
        scale_exponents: a and u are multiplied by 2 to these powers.
        is_real: whether all functions are replaced by their real parts, and passed as real arrays.
    """

    grid: tuple[int, ...]
    norm: Norm = "l2"
    amplitude: Fraction = Fraction(1, 2)
    error: float = 1e-2
    decay: float = 0.0
    scale_exponents: tuple[int, int] = (0, 0)
    seed: int = 0
    is_real: bool = False


@dataclass(frozen=True)
class Prediction:
    """The values of a, f and the prediction, each (1, *grid); and enclosures of the norms of the error and of u."""

    a: Array
    f: Array
    u: Array
    error_norms: tuple[float, float]
    solution_norms: tuple[float, float]


PREDICTION_CASES = st.builds(
    PredictionCase,
    st.one_of(
        st.tuples(st.integers(5, 40)),
        st.tuples(st.integers(5, 14), st.integers(5, 14)),
        st.tuples(*[st.integers(5, 7)] * 3),
    ),
    NORMS,
    st.sampled_from([Fraction(0), Fraction(1, 2), Fraction(99, 100)]),
    st.sampled_from([1e-1, 1e-2, 1e-4, 1e-6]),
    st.sampled_from([0.0, 2.0, 8.0]),
    st.tuples(st.integers(-400, 400), st.integers(-600, 600)),
    SEEDS,
    st.booleans(),
)


def draw_sparse_series(
    random: np.random.RandomState, degrees: list[int], total: Fraction
) -> dict[Mode, galerkin.ComplexRational]:
    """Return up to five random modes other than 0, whose absolute real and imaginary parts sum to `total`."""
    modes = {tuple(int(random.randint(-degree, degree + 1)) for degree in degrees) for _ in range(4)}
    nonzero_modes = sorted(mode for mode in modes | {tuple(degrees)} if any(mode))
    parts = (random.randint(1, 9, (len(nonzero_modes), 2)) * random.choice([-1, 1], (len(nonzero_modes), 2))).tolist()
    scale = total / int(np.abs(parts).sum())
    return {mode: (re * scale, im * scale) for mode, (re, im) in zip(nonzero_modes, parts, strict=True)}


def _take_real_part(series: galerkin.Series) -> dict[Mode, galerkin.ComplexRational]:
    result: dict[Mode, galerkin.ComplexRational] = {}
    for mode, (real, imaginary) in series.items():
        for sign in (1, -1):
            signed_mode = tuple(sign * wavenumber for wavenumber in mode)
            real_sum, imaginary_sum = result.get(signed_mode, (0, 0))
            result[signed_mode] = real_sum + real / 2, imaginary_sum + sign * imaginary / 2
    return result


def evaluate_problem(field: galerkin.Series, solution: galerkin.Series, grid: tuple[int, ...]) -> tuple[Array, Array]:
    """Return the values of a and of f = -div(a grad u) on `grid`, which must resolve both."""
    degrees = [size // 2 for size in grid]
    load = 4 * pi**2 * convert_series(galerkin.compute_load(field, solution), degrees)
    return evaluate_series(convert_series(field, degrees), grid), evaluate_series(load, grid)


@lru_cache(maxsize=64)
def create_prediction(case: PredictionCase) -> Prediction:
    random = np.random.RandomState(case.seed)
    factor_degrees = [(size - 1) // 4 for size in case.grid]
    field = draw_sparse_series(random, factor_degrees, case.amplitude)
    field[(0,) * len(case.grid)] = Fraction(1), Fraction(0)
    solution = draw_sparse_series(random, factor_degrees, Fraction(1))
    if case.is_real:
        field = _take_real_part(field)
        solution = _take_real_part(solution)
    a, f = evaluate_problem(field, solution, case.grid)
    coefficients = convert_series(solution, [size // 2 for size in case.grid])
    solution_norms = np.array(enclose_norm(convert_series(solution, factor_degrees), case.norm))
    noise = draw_series(random, case.grid, case.decay)
    if case.is_real:
        noise = noise + np.flip(noise).conj()
    noise_norms = np.array(enclose_norm(noise, case.norm))
    noise_factor = case.error * solution_norms[0] / noise_norms[0]
    u = evaluate_series(coefficients + noise_factor * noise, case.grid)
    if case.is_real:
        a, f, u = (values.real for values in (a, f, u))
    a_scale, u_scale = (2.0**exponent for exponent in case.scale_exponents)
    return Prediction(
        a_scale * a[None],
        a_scale * u_scale * f[None],
        u_scale * u[None],
        tuple(u_scale * noise_factor * noise_norms),
        tuple(u_scale * solution_norms),
    )
