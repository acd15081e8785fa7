"""The values of the nonlinearities, which their Lipschitz constants do not determine."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from hypothesis import strategies as st

from fnocheck.core.errors import ViolationError
from fnocheck.reference.picard.fft_scheme import create_piecewise_linear
from fnocheck.reference.picard.nonlinearities import Formula, Polynomial

from ..engine.claim import claim
from ..engine.measurements import Inequality, compare_output, sup
from ..engine.rounding import count_summation_roundings, get_unit_roundoff
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from . import cases
from .batch_cases import BOUND, LIPSCHITZ, create_network, create_noise
from .cases import HALF, ONE, PAPER
from .reactions import ReactionCase


@dataclass(frozen=True)
class NetworkCase:
    """A network of `pieces` cells, evaluated on an array of this `shape`."""

    pieces: int
    shape: tuple[int, ...]
    seed: int = 0


@claim(
    id="picard.relu_values",
    family=Family.AGREEMENT,
    kind="agreement",
    source=f"{PAPER}, Definition F.1 and Theorem 7.2",
    statement="With up to 70000 pieces, on [−M, M] and beyond it, ρ and its gradients in u and in the slopes are "
    "those of the piecewise linear function with its slopes. Integer inputs are converted. The slopes of ρ_F are the "
    "secants of F.",
    hypotheses="Each point lies in the middle half of its cell, so rounding cannot move it across a knot.",
    needs=("differentiate_relu", "evaluate_relu_unconverted", "compute_interpolant_slopes"),
    # The look-up splits its input into gcd(size, 16) rows below 2048 pieces, and keeps one row from there on.
    pinned=(
        NetworkCase(2, (3, 7)),
        NetworkCase(6, (2, 3, 7)),
        NetworkCase(32, (3, 2**15)),
        NetworkCase(2046, (16, 515)),
        NetworkCase(2048, (16, 515)),
        NetworkCase(70000, (3, 4101)),
    ),
    strategy=st.builds(NetworkCase, st.integers(1, 600).map(lambda half: 2 * half), st.just((4, 250)), cases.SEEDS),
    effort=0.2,
)
def check_relu_values(subject: BuiltInSubject, case: NetworkCase) -> Iterator[Inequality]:
    network = create_network(case.pieces, case.seed)
    bound = float(BOUND)
    half = case.pieces // 2
    slopes = np.array(network.slopes, float)
    cotangent = create_noise(case.shape, case.seed + 1)
    cells = np.floor(1.25 * half * create_noise(case.shape, case.seed + 2)).astype(int)
    positions = (cells + 0.5 + create_noise(case.shape, case.seed + 3) / 4) * (bound / half)
    u = positions.astype(np.float32).astype(float)
    values, input_gradient, slope_gradient = subject.differentiate_relu(network, u, cotangent)
    # An intercept is a sum over the cells whose partial sums stay below 3 L M; the oracle's sum rounds too.
    roundoff = get_unit_roundoff(subject) + 2.0**-53
    tolerance = roundoff * count_summation_roundings(half + 8) * 3 * float(LIPSCHITZ * BOUND)
    yield compare_output("ρ(u)", values, create_piecewise_linear(slopes, bound)(u), tolerance)
    integers = np.array([-1, 0, 1])
    actual = subject.evaluate_relu_unconverted(network, integers)
    yield compare_output("ρ at integers", actual, create_piecewise_linear(slopes, bound)(integers), tolerance)
    expected = cotangent * slopes[(cells + half).clip(0, case.pieces - 1)]
    yield compare_output("the gradient in u", input_gradient, expected, 8 * roundoff * float(LIPSCHITZ))
    direction = create_noise((case.pieces,), case.seed + 4) / 2 + 0.5
    derivative = (cotangent * create_piecewise_linear(direction, bound)(u)).sum()
    rounding_count = count_summation_roundings(u.size) + count_summation_roundings(half + 8)
    tolerance = roundoff * rounding_count * 3 * bound * np.linalg.norm(cotangent)
    yield Inequality("the gradient in the slopes", abs(slope_gradient @ direction - derivative), float(tolerance))
    cubic = Polynomial((HALF, ONE / 3, -ONE / 5), BOUND)
    knots = np.linspace(-bound, bound, case.pieces + 1)
    secants = np.diff(cubic(knots)) / np.diff(knots)
    tolerance = (8 * get_unit_roundoff(subject) + 16 * 2.0**-53 * case.pieces) * float(cubic.lipschitz)
    yield compare_output(
        "the slopes of ρ_F", subject.compute_interpolant_slopes(cubic, case.pieces), secants, tolerance
    )


@claim(
    id="picard.reaction_values",
    family=Family.OPERATORS,
    kind="agreement",
    source=f"{PAPER}, Appendix B",
    statement="The Allen-Cahn, Fisher-KPP, power and polynomial nonlinearities have the values of their formulas, for "
    "u of either sign.",
    hypotheses="A power has p ≥ 1.",
    needs=("evaluate_reaction",),
    pinned=(
        ReactionCase("allen_cahn", Fraction(2)),
        ReactionCase("fisher_kpp", Fraction(2)),
        *(ReactionCase("power", Fraction(2), (Fraction(-3, 4), Fraction(halves, 2))) for halves in (2, 3, 4, 10)),
        ReactionCase("polynomial", Fraction(2), tuple(Fraction((-1) ** degree, degree) for degree in range(2, 21))),
    ),
)
def check_reaction_values(subject: BuiltInSubject, case: ReactionCase) -> Iterator[Inequality]:
    u = float(case.bound) * create_noise((3, 43), 0)
    parameters = np.array(case.parameters, float)
    if case.name == "power":
        terms = parameters[0] * np.copysign(np.abs(u) ** parameters[1], u)[None]
    else:
        coefficients = {"allen_cahn": [1, 0, -1], "fisher_kpp": [1, -1]}.get(case.name, parameters)
        terms = np.array([coefficient * u**degree for degree, coefficient in enumerate(coefficients, 1)])
    tolerance = get_unit_roundoff(subject) * (4 * len(terms) + 8) * sup(np.abs(terms).sum(axis=0))
    yield compare_output("F(u)", subject.evaluate_reaction(case.name, case.parameters, u), terms.sum(axis=0), tolerance)


@dataclass(frozen=True)
class SpikeCase:
    """F has slope 3/4 except near u = `centre`, where a spike of this width raises it to 7/4."""

    centre: Fraction
    width: Fraction


@claim(
    id="picard.lipschitz_resolution",
    family=Family.OPERATORS,
    kind="agreement",
    source=f"{PAPER}, Appendix B and (16)",
    statement="The search for the Lipschitz constant finds a spike of F′ that is as narrow as the spacing of its mesh "
    "of 2¹⁸ points.",
    hypotheses="The spike has the shape of sech², and M = 1.",
    needs=("compute_varying_lipschitz_constant",),
    pinned=tuple(SpikeCase(Fraction(numerator, 97), Fraction(1, 2**20)) for numerator in (-96, 31, 80)),
    precision="any",
)
def check_lipschitz_resolution(subject: BuiltInSubject, case: SpikeCase) -> Iterator[Inequality]:
    spike = f"tanh((u - ({case.centre})) * {1 / case.width}) + {1 if case.centre > 0 else -1}"
    formula = Formula(f"3*u/4 + ({spike}) * {case.width}", Fraction(7, 4))
    try:
        actual = subject.compute_varying_lipschitz_constant(formula, [])
    except ValueError as error:  # a mesh that misses the spike reports a jump
        raise ViolationError(f"a Lipschitz F was rejected: {error}") from error
    yield Inequality("Lip F", abs(actual - 7 / 4), 2.0**-40)
