"""Sections 3.1 and 3.4: the random field, its constants, and derivatives in x."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from math import pi, prod, sqrt

import numpy as np
import sympy
from hypothesis import strategies as st

from fnocheck.reference.lattice import forward, regularity
from fnocheck.reference.lattice.fields import Field

from ..engine.claim import Extremal, claim
from ..engine.measurements import Array, Equality, Inequality, checked, compare_output, sup
from ..engine.rounding import count_summation_roundings, get_unit_roundoff
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from ..subjects.points import ScatteredPoints, TensorGrid
from . import cases, jets
from .cases import CROSS_33, FIBONACCI, ONE, PAPER, list_modes
from .jets import HALF, JetCase
from .networks import NetworkCase

_NETWORK = NetworkCase(CROSS_33, FIBONACCI, True, channels_in=1)
"""Supplies the points and the modes of a case. The claims on the field alone do not run it."""

_ORIGIN = ScatteredPoints(((0, 0),))
_Y = (ONE / 8, 3 * ONE / 4, 5 * ONE / 16, ONE / 16, ONE)
_CHEBYSHEV = Field(chebyshev=True)


def _differentiate_field(subject: BuiltInSubject, case: JetCase) -> tuple[Array, float]:
    """Return the subject's derivative of the random field, and its rounding tolerance."""
    modes = np.array(case.field.modes)
    scale = (2 * pi * (max(1, np.abs(modes).max()) if case.x else 1)) ** len(case.axes) * (1 + sum(case.field.beta))
    roundings = cases.count_convolution_roundings(modes, case.network.points, 1, case.x) + 8 * len(case.axes)
    derivative = checked(subject.differentiate_field(*case.subject_arguments), (1, case.point_count), True)
    return derivative, get_unit_roundoff(subject) * roundings * scale


@claim(
    id="lattice.field",
    family=Family.FIELDS,
    kind="agreement",
    source=f"{PAPER}, (22), (23), (34), (35) and (52)-(54)",
    statement="The affine and the Chebyshev field have s = 2|A| parameters, and the oracle's values and derivatives.",
    hypotheses="Modes of equal r(h) are in lexicographic order.",
    needs=("differentiate_field", "get_field_beta"),
    pinned=(
        *(
            JetCase(field, _NETWORK, axes, _Y)
            for field in (Field(), _CHEBYSHEV)
            for axes in ((), (7,), (30, 30), (2, 3))
        ),
        JetCase(_CHEBYSHEV, _NETWORK, (65,) * 4, _Y),
        JetCase(Field(HALF, (2 * ONE,)), jets.build_scalar_network("tanh", (ONE, ONE), max_wavenumber=2), (), _Y),
        JetCase(
            Field(17 * ONE, (ONE, 3 * ONE / 5, ONE / 4), 2, ONE / 8),
            replace(_NETWORK, points=TensorGrid((2, 5, 3))),
            (),
            _Y,
        ),
        JetCase(Field(Fraction(70**2), (ONE,), eta=ONE / 8), replace(_NETWORK, points=TensorGrid((7,))), (), _Y),
    ),
    strategy=jets.draw_jet(spatial=False, max_layer_count=1) | jets.draw_jet(spatial=True, max_layer_count=1),
    effort=0.5,
)
def check_field(subject: BuiltInSubject, case: JetCase) -> Iterator[Inequality | Equality]:
    yield Equality("β", subject.get_field_beta(case.field), [float(b) for b in case.field.beta])
    actual, tolerance = _differentiate_field(subject, case)
    yield compare_output("the field", actual, jets.compute_exact_derivative(case, of_field=True), tolerance)


def _build_in_phase_case(random_field: Field, axes: tuple[int, ...]) -> JetCase:
    """Return the case in which, at x = 0, all terms of the derivative have the same phase and maximal modulus."""
    extreme_parameters = (3 * ONE / 4, ONE / 4) if random_field.chebyshev else (0 * ONE, ONE)
    y = tuple(
        extreme_parameters[prod(mode[axis] for axis in axes) > 0] for mode in random_field.modes for _ in range(2)
    )
    return JetCase(random_field, _NETWORK, axes, y, _ORIGIN)


@claim(
    id="lattice.field_slope",
    family=Family.FIELDS,
    kind="bound",
    source=f"{PAPER}, (55), corrected",
    statement="|∂_x^ν a| ≤ κη(2π)^|ν| Σ |h^ν|/r(h) ≤ (2π)^|ν| J, with κ = √2 for a Chebyshev field and 1/√2 for an "
    "affine one.",
    hypotheses="No ν_j exceeds ω. The product h^ν runs over all axes, with 0⁰ = 1.",
    needs=("differentiate_field",),
    extremal=(
        Extremal(_build_in_phase_case(Field(), (1,)), 1.0, "33 modes in phase, affine"),
        Extremal(_build_in_phase_case(_CHEBYSHEV, (0, 1)), 1.0, "33 modes in phase, Chebyshev"),
        Extremal(_build_in_phase_case(_CHEBYSHEV, (0,)), 0.463, "the same against J, ν = (1, 0)", label="against J"),
    ),
    strategy=jets.draw_jet(spatial=True, max_layer_count=1),
    effort=0.5,
)
def check_field_slope(subject: BuiltInSubject, case: JetCase) -> Iterator[Inequality]:
    actual, tolerance = _differentiate_field(subject, case)
    scale = (2 * pi) ** len(case.axes)
    moment = case.field.compute_moment([case.axes.count(axis) for axis in range(len(case.field.weights))])
    yield Inequality("|∂a|", sup(actual), sqrt(2 if case.field.chebyshev else 0.5) * scale * moment, tolerance)
    yield Inequality("against J", sup(actual), scale * case.field.j, tolerance)


_LARGE_FIELDS = st.builds(replace, jets.SMALL_FIELDS, bound=st.integers(1, 40).map(Fraction))


@claim(
    id="lattice.field_sum",
    family=Family.FIELDS,
    kind="bound",
    source=f"{PAPER}, Section 3.4.2",
    statement="Σ β_j ≤ 2η Σ_u ρ_u (2ζ(2ω))^|u|. Where that is below 1, Re a > 0 for every x and y.",
    hypotheses="Product weights.",
    needs=("get_field_beta",),
    extremal=(Extremal(Field(Fraction(10**4), (ONE,)), 0.995, "d = 1, M = 10⁴"),),
    pinned=(Field(),),
    strategy=_LARGE_FIELDS,
    precision="any",
)
def check_beta_sum(subject: BuiltInSubject, case: Field) -> Iterator[Inequality]:
    beta = subject.get_field_beta(case)
    yield Inequality(
        "Σβ", sum(beta), case.beta_sum_bound, 2.0**-53 * count_summation_roundings(len(beta)) * case.beta_sum_bound
    )


@claim(
    id="lattice.field_constant",
    family=Family.FIELDS,
    kind="bound",
    source=f"{PAPER}, Section 3.4.2 and (55)",
    statement="J ≤ 2η√M Σ_u ρ_u^(3/2) (2ζ(2ω))^|u|.",
    hypotheses="Product weights.",
    extremal=(
        Extremal(Field(ONE, (ONE,), 4), 0.997, "d = 1, M = 1, ω = 4"),
        Extremal(Field(), 0.344, "the 33 modes"),
    ),
    strategy=_LARGE_FIELDS,
)
def check_j_bound(subject: None, case: Field) -> Iterator[Inequality]:
    yield Inequality("J", case.j, case.j_bound)


@claim(
    id="lattice.commutation",
    family=Family.FIELDS,
    kind="agreement",
    source=f"{PAPER}, (56)",
    statement="∂_x^ν (Kv) = K(∂_x^ν v), where the coefficients of v are exact.",
    hypotheses="v has no mode outside the index set, and the points reconstruct the set. For points that alias, see "
    "lattice.erratum_discretised.",
    needs=("differentiate_convolution",),
    pinned=(JetCase(Field(), _NETWORK, (0, 1, 1), x=ScatteredPoints(((5, 900), (400, 1)))),),
    strategy=jets.draw_jet(spatial=True, max_layer_count=1),
    effort=0.25,
)
def check_commutation(subject: BuiltInSubject, case: JetCase) -> Iterator[Inequality]:
    network = case.network
    modes = list_modes(case.network.index_set)
    random = np.random.RandomState(case.network.seed)
    assert case.x
    terms = cases.sample_noise(random, (2, len(modes)), True)
    kernel = cases.sample_noise(random, (len(modes),), True)
    v = forward.evaluate_series(terms, modes, network.points.exact).reshape(2, 1, *network.points.shape)
    factors = (2j * pi * network.modes[:, case.axes]).prod(axis=1) * kernel
    actual = subject.differentiate_convolution(
        v, network.points, network.modes, kernel[:, None, None], case.axes, case.x
    )
    roundings = cases.count_convolution_roundings(network.modes, network.points, 1, case.x) + 8 * len(case.axes)
    expected = forward.evaluate_series(factors * terms, modes, case.x.exact)[:, None]
    yield compare_output(
        "∂Kv", actual, expected, get_unit_roundoff(subject) * roundings * sup(v) * np.abs(factors).sum()
    )


@dataclass(frozen=True)
class ReciprocalCase:
    """The derivative of order `order` of 1/a at x = 0, where a is 1 plus the sum of terms[k - 1] e_k in d = 1."""

    terms: tuple[Fraction, ...]
    order: int


@claim(
    id="lattice.reciprocal",
    family=Family.FIELDS,
    kind="bound",
    source=f"{PAPER}, A.3",
    statement="|∂_x^ν (1/a)| ≤ (2π)^n F_n(J/a_min)/a_min, for n = |ν|.",
    hypotheses="|a| ≥ a_min > 0, and (2π)^k J bounds each derivative of a up to order n.",
    extremal=tuple(Extremal(ReciprocalCase((-HALF,), order), 1.0, f"a = 1 − e₁/2, n = {order}") for order in (1, 3, 6)),
    strategy=st.builds(
        ReciprocalCase,
        st.lists(st.integers(-4, 4).map(lambda k: Fraction(k, 13)), min_size=1, max_size=3).map(tuple),
        st.integers(1, 4),
    ),
    effort=0.5,
)
def check_reciprocal(subject: None, case: ReciprocalCase) -> Iterator[Inequality]:
    t = sympy.Symbol("t")
    terms = list(enumerate(case.terms, 1))
    value = (1 / (sympy.S.One + sum(c * sympy.exp(k * t) for k, c in terms))).diff(t, case.order).subs(t, 0)
    j = sum(abs(c) * k**case.order for k, c in terms)
    min_modulus = 1 - sum(map(abs, case.terms))
    bound = regularity.bound_reciprocal_derivative(case.order, Fraction(j), Fraction(min_modulus))
    yield Inequality("|∂(1/a)|", abs(float(value)) * (2 * pi) ** case.order, bound, 4 * 2.0**-53 * bound)
