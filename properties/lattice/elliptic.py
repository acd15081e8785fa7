"""The solver of the problem (66), and its forcing."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache, lru_cache
from math import pi

import numpy as np
from hypothesis import strategies as st

from fnocheck.core.errors import ViolationError
from fnocheck.reference.lattice import galerkin
from fnocheck.reference.lattice.sets import Mode

from ..engine.claim import claim
from ..engine.measurements import Array, Equality, Inequality, checked, compare_output
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from . import cases
from .cases import CROSS_33, ONE, PAPER, WEIGHTED_4D, Box, IndexSet, list_modes

_TOLERANCE = 1e-12


@dataclass(frozen=True)
class EllipticCase:
    """An elliptic problem with the field a on `field_set` and the solution u on `index_set`.

    Attributes:
        contrast: a is 1 plus random coefficients whose absolute real and imaginary parts sum to this value.
        manufactured: if set, u is random and f is computed from it. Otherwise f is random.
    """

    field_set: IndexSet
    index_set: IndexSet
    contrast: Fraction = ONE / 2
    manufactured: bool = False
    seed: int = 0


def _draw_coefficients(
    random: np.random.RandomState, index_set: IndexSet, total: Fraction
) -> dict[Mode, galerkin.ComplexRational]:
    """Return random coefficients of mean 0 whose absolute real and imaginary parts sum to `total`."""
    modes = [mode for mode in list_modes(index_set) if any(mode)]
    parts = random.randint(-8, 9, (len(modes), 2)).tolist()
    scale = total / max(1, int(np.abs(parts).sum()))
    return {mode: (re * scale, im * scale) for mode, (re, im) in zip(modes, parts, strict=True)}


def _convert_to_array(series: galerkin.Series, modes: list[Mode]) -> Array:
    return np.array([complex(*series.get(mode, (0, 0))) for mode in modes])


@lru_cache(maxsize=256)
def _solve_case(case: EllipticCase) -> tuple[Array, Array, Array, Array, Array]:
    """Return the field's modes and coefficients, the solution's modes, the load, and the exact solution."""
    random = np.random.RandomState(case.seed)
    modes = list(list_modes(case.index_set))
    field = _draw_coefficients(random, case.field_set, case.contrast) | {(0,) * case.field_set.dim: (ONE, 0 * ONE)}
    random_series = _draw_coefficients(random, case.index_set, ONE)
    load = galerkin.compute_load(field, random_series) if case.manufactured else random_series
    solution = random_series if case.manufactured else galerkin.solve_system(field, random_series, modes)
    return (
        np.array(list(field)),
        _convert_to_array(field, list(field)),
        np.array(modes),
        4 * pi**2 * _convert_to_array(load, modes),
        _convert_to_array(solution, modes),
    )


def run_solver(
    subject: BuiltInSubject, field_modes: Array, fields: Array, modes: Array, load: Array, **options: float
) -> Array:
    """Return the subject's solutions as (batch, modes). Raise ViolationError if it rejects the elliptic `fields`."""
    result = subject.solve_elliptic(field_modes, fields, modes, load, **options)
    if isinstance(result, str):
        raise ViolationError(f"the solver rejected an elliptic field: {result}")
    return checked(result, (len(fields), len(modes)), complex_data=True)


@claim(
    id="lattice.galerkin",
    family=Family.ELLIPTIC,
    kind="agreement",
    source=f"{PAPER}, (66) and Section 4.1",
    statement="The solver gives the exact solution of the Galerkin system, and any manufactured solution on its modes.",
    hypotheses="The field is neither even nor real, so a transposed or conjugated matrix fails. The error in H¹ is at "
    "most the relative residual 10⁻¹² divided by the minimum of Re a.",
    needs=("solve_elliptic", "get_code_paths"),
    pinned=(
        EllipticCase(Box(2, 1), Box(2, 2)),
        EllipticCase(CROSS_33, Box(2, 9), 9 * ONE / 10, manufactured=True),
        EllipticCase(Box(1, 1), Box(1, 12), 99 * ONE / 100),
        EllipticCase(WEIGHTED_4D, Box(4, 1), manufactured=True),
    ),
    strategy=cases.INDEX_SETS.filter(lambda index_set: len(list_modes(index_set)) > 1).flatmap(
        lambda index_set: st.builds(
            EllipticCase,
            st.just(Box(index_set.dim, 1)),
            st.just(index_set),
            st.sampled_from([ONE / 8, 7 * ONE / 8]),
            st.booleans(),
            cases.SEEDS,
        )
    ),
    precision="float64",
    effort=0.5,
)
def check_galerkin(subject: BuiltInSubject, case: EllipticCase) -> Iterator[Inequality]:
    field_modes, field, modes, load, expected = _solve_case(case)
    mode_norms = np.linalg.norm(modes, axis=1).clip(min=1)
    tolerance = _TOLERANCE * np.linalg.norm(load / mode_norms) / (4 * pi**2 * (1 - case.contrast))
    for name, path in subject.get_code_paths().items():
        solutions = run_solver(path, field_modes, np.stack([field, 2 * field]), modes, load)
        errors = (solutions * [[1], [2]] - expected) * mode_norms
        yield Inequality(f"the error in H¹, by {name}", float(np.linalg.norm(errors, axis=1).max()), float(tolerance))


cuda_galerkin = replace(
    check_galerkin, id="lattice.cuda_galerkin", statement="On CUDA the solver gives the Galerkin solution.", cuda=True
)


@dataclass(frozen=True)
class EllipticityCase:
    """Sample 1 of the batch is 1 + `size` exp(2 pi i (x_1 + 2 x_2 + `phase`)), plus a wave in Im a.

    The minimum of its real part is 1 - `size`.
    """

    size: Fraction
    phase: Fraction


@claim(
    id="lattice.ellipticity",
    family=Family.ELLIPTIC,
    kind="identity",
    source=f"{PAPER}, (66), corrected",
    statement="The solver rejects a field and names its sample if and only if Re a ≤ 0 somewhere, including between "
    "the points of a grid.",
    hypotheses="The minimum of Re a differs from 0 by at least 0.01.",
    needs=("solve_elliptic",),
    pinned=tuple(EllipticityCase(ONE + sign * ONE / 100, ONE / 16) for sign in (1, -1)),
    strategy=st.builds(
        EllipticityCase,
        st.sampled_from([ONE / 2, 99 * ONE / 100, 101 * ONE / 100, 3 * ONE]),
        st.integers(0, 63).map(lambda k: Fraction(k, 64)),
    ),
    precision="float64",
    effort=0.5,
)
def check_ellipticity(subject: BuiltInSubject, case: EllipticityCase) -> Iterator[Equality]:
    fields = np.array([[1, 0.5, 0, 0], [1, case.size * np.exp(2j * pi * case.phase), 0.25j, 0.25j]])
    result = subject.solve_elliptic(
        np.array([(0, 0), (1, 2), (0, 1), (0, -1)]), fields, np.array([(1, 0), (1, 1)]), np.ones(2, complex)
    )
    yield Equality(
        "rejected as not elliptic", isinstance(result, str) and "sample 1 is not elliptic" in result, case.size > 1
    )
    yield Equality("solved", not isinstance(result, str), case.size < 1)


@cache
def compute_profile_moment(wavenumber: int) -> float:
    """Return the sine coefficient of the forcing's profile for `wavenumber`, or the profile's mean for 0."""
    return (
        float(galerkin.integrate_profile(wavenumber)) if abs(wavenumber) < 8 else galerkin.sum_profile_poles(wavenumber)
    )


@claim(
    id="lattice.forcing",
    family=Family.ELLIPTIC,
    kind="agreement",
    source=f"{PAPER}, Section 4.1, corrected",
    statement="The forcing has the Fourier coefficients of the paper's f, except for its mean, in any dimension.",
    hypotheses="The oracle integrates φ(sin 2πt) against each of the first seven sines, and sums over the poles of φ "
    "for the others. All cosine coefficients except the mean are 0.",
    needs=("compute_forcing",),
    pinned=(Box(2, 7), Box(3, 1), Box(1, 530), Box(6, 1)),
    precision="any",
)
def check_forcing(subject: BuiltInSubject, case: Box) -> Iterator[Inequality]:
    modes = list_modes(case)
    expected = np.array(
        [(1 + 1j) * compute_profile_moment(sum(mode)) if np.count_nonzero(mode) == 1 else 0j for mode in modes]
    )
    yield compare_output("f", subject.compute_forcing(np.array(modes)), expected, 2.0**-53 * 32 * 500)
