"""From the generalization gap to norms and worst-case errors: eq. (18) to (20), and the norms of Theorems 2 and 4."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from math import pi, prod, sqrt

import numpy as np
import sympy
from hypothesis import strategies as st

from fnocheck.reference.lattice import sets, worst_case

from ..engine.claim import Extremal, claim
from ..engine.measurements import Array, Equality, Inequality, checked
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from ..subjects.points import Rank1
from . import cases
from .cases import ONE, PAPER


@dataclass(frozen=True)
class GapCase:
    """G - G_theta is noise on `rows` values of y and `columns` values of x. Each variable has two random rules."""

    rows: int
    columns: int
    seed: int = 0


def compute_squared_modulus(values: Array) -> Array:
    return np.asarray((values * values.conj()).real)


@claim(
    id="lattice.gap",
    family=Family.CONSTRUCTION,
    kind="identity",
    source=f"{PAPER}, (18), corrected",
    statement="E_G² − E_T² is a quadrature error in y plus one in x, of |G − G_θ|².",
    hypotheses="Any four rules, and complex values. The numbers have so few bits that floats hold every sum exactly.",
    pinned=(GapCase(3, 4),),
    strategy=st.builds(GapCase, st.integers(1, 6), st.integers(1, 6), cases.SEEDS),
)
def check_generalization_gap(subject: None, case: GapCase) -> Iterator[Equality]:
    random = np.random.RandomState(case.seed)
    errors = cases.sample_noise(random, (case.rows, case.columns), complex_data=True)
    exact_weights_y, rule_weights_y = random.randint(1, 9, (2, case.rows))
    exact_weights_x, rule_weights_x = random.randint(1, 9, (2, case.columns))
    expected_integrand = errors.real**2 + errors.imag**2
    integrand = compute_squared_modulus(errors)
    error_in_y = (exact_weights_y - rule_weights_y) @ integrand @ exact_weights_x
    error_in_x = rule_weights_y @ integrand @ (exact_weights_x - rule_weights_x)
    yield Equality(
        "E_G² − E_T²",
        error_in_y + error_in_x,
        exact_weights_y @ expected_integrand @ exact_weights_x - rule_weights_y @ expected_integrand @ rule_weights_x,
    )


@dataclass(frozen=True)
class IntegrandCase:
    """A trigonometric polynomial of mean 0, integrated by a constructed lattice of `size` points.

    Its modes are `stride` times those of the box of bound `reach`. Its coefficients are 1/r(h) of the norm (28),
    multiplied by noise unless `seed` is None.
    """

    size: int
    gammas: tuple[Fraction, ...]
    alpha: int
    reach: int
    stride: int = 1
    seed: int | None = None


@claim(
    id="lattice.worst_case",
    family=Family.CONSTRUCTION,
    kind="bound",
    source=f"{PAPER}, (19) and (20)",
    statement="On a constructed lattice, a quadrature error is at most the reported worst-case error times the norm "
    "(28).",
    hypotheses="Trigonometric polynomials of mean 0, and product weights.",
    needs=("construct_cbc_vector", "compute_coordinates"),
    extremal=(Extremal(IntegrandCase(8, (ONE,), 1, 1000, 8), 1.0, "the representer of the error, d = 1, m = 8"),),
    pinned=(IntegrandCase(13, (ONE, 40 * ONE), 2, 14),),
    strategy=st.builds(
        IntegrandCase,
        st.sampled_from([2, 5, 8, 13]),
        st.lists(st.sampled_from([ONE, ONE / 8, 40 * ONE]), min_size=1, max_size=2).map(tuple),
        st.integers(1, 2),
        st.integers(1, 14),
        st.integers(1, 2),
        cases.SEEDS,
    ),
    precision="any",
)
def check_worst_case_error(subject: BuiltInSubject, case: IntegrandCase) -> Iterator[Inequality]:
    vector, squared_error = subject.construct_cbc_vector(
        case.size, ([[gamma] for gamma in case.gammas], None), case.alpha
    )
    x = checked(subject.compute_coordinates(Rank1(tuple(vector), case.size)), (case.size, len(vector)))
    modes = case.stride * np.array([mode for mode in sets.build_box(len(vector), case.reach) if any(mode)])
    radii = np.where(modes == 0, 1, (2 * pi * modes) ** (2 * case.alpha) / np.array(case.gammas, float)).prod(axis=1)
    noise = 1 if case.seed is None else cases.sample_noise(np.random.RandomState(case.seed), radii.shape, True)
    terms = noise / radii
    error = abs((np.exp(2j * pi * (x @ modes.T % 1)) @ terms).mean())
    norm = sqrt(radii @ np.abs(terms) ** 2)
    rounding = 2.0**-53 * (8 * np.abs(modes).sum(axis=1) + len(modes)) @ np.abs(terms)
    yield Inequality("the error", error, sqrt(squared_error) * norm, rounding)


@dataclass(frozen=True)
class WaveCase:
    """The function cos(2 pi h.x) for h = `mode`, in the space of smoothness `omega` with unit weights."""

    mode: tuple[int, ...]
    omega: int = 1

    def compute_norm_ratio(self) -> sympy.Expr:
        """Return the squared norm (28), computed from derivatives, divided by the squared norm (29)."""
        x = sympy.symbols(f"x:{len(self.mode)}", real=True)
        axes = list(zip(self.mode, x, strict=True))
        wave = sympy.cos(2 * sympy.pi * sum(h * coordinate for h, coordinate in axes))
        derivative = wave.diff(*((coordinate, self.omega * (h != 0)) for h, coordinate in axes))
        shifted_derivative = derivative.subs(wave.args[0], wave.args[0] + sympy.pi / 2)
        return (derivative**2 + shifted_derivative**2).rewrite(sympy.exp).expand() / compute_radius(self)


def compute_radius(wave: WaveCase) -> int:
    """Return r(h) of eq. (29) with unit weights."""
    return int(prod(h ** (2 * wave.omega) for h in wave.mode if h))


@claim(
    id="lattice.norm_conversion",
    family=Family.CONSTRUCTION,
    kind="identity",
    source=f"{PAPER}, (28) and (29), corrected",
    statement="The norm (28) is the norm (29) with each ρ_u divided by (2π)^(2ω|u|).",
    hypotheses="One mode at a time, since the modes are orthogonal in both. Only u = supp(h) contributes to (28).",
    pinned=(WaveCase((3,)), WaveCase((2, 0, -1), 2), WaveCase((1, 5), 3)),
)
def check_norm_conversion(subject: None, case: WaveCase) -> Iterator[Equality]:
    yield Equality(
        "the ratio of (28) to (29)",
        case.compute_norm_ratio(),
        (2 * sympy.pi) ** (2 * case.omega * sum(map(bool, case.mode))),
    )


@dataclass(frozen=True)
class NormBoundCase:
    """A function with the coefficients `beta` that attains the regularity bounds of smoothness `alpha`."""

    beta: tuple[Fraction, ...]
    alpha: int


@claim(
    id="lattice.norm_bounds",
    family=Family.REGULARITY,
    kind="agreement",
    source=f"{PAPER}, Theorems 2 and 4, (47), (50) and (62)",
    statement="Where G and −G_θ both attain their regularity bound at a point, the derivative of (G − G_θ)² there "
    "equals the subset's term in the norm bound. So the step by Leibniz's rule is sharp.",
    hypotheses="C = 1. G is 1/(1 − Σ b_j t_j), with t_j = y_j for (47), exp(2πy_j) − 1 for (50), and 2πx_j for (62).",
    pinned=(
        NormBoundCase((ONE / 2, ONE / 3, ONE / 5), 1),
        NormBoundCase((ONE / 2, 3 * ONE), 2),
        NormBoundCase((2 * ONE / 7,), 4),
    ),
)
def check_norm_bounds(subject: None, case: NormBoundCase) -> Iterator[Inequality]:
    t = sympy.symbols(f"t:{len(case.beta)}")
    gain = case.beta[0]
    for name, order, inner_terms, terms in (
        (
            "(47)",
            1,
            [b * x for b, x in zip(case.beta, t, strict=True)],
            worst_case.compute_parametric_norm_terms(case.beta, 1, False),
        ),
        (
            "(50)",
            case.alpha,
            [b * (sympy.exp(2 * sympy.pi * x) - 1) for b, x in zip(case.beta, t, strict=True)],
            worst_case.compute_parametric_norm_terms(case.beta, case.alpha, True),
        ),
        (
            "(62)",
            case.alpha,
            [2 * sympy.pi * gain * x for x in t],
            [worst_case.compute_spatial_norm_term(len(t), case.alpha, gain)],
        ),
    ):
        value = ((2 / (1 - sympy.Add(*inner_terms))) ** 2).diff(*((x, order) for x in t)).subs(dict.fromkeys(t, 0))
        yield Inequality(name, abs(float(value) / float(4 * sum(terms)) - 1), 4 * 2.0**-53)
