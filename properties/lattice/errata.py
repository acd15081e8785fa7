"""Errors and misprints in the lattice paper, and remarks on its scope, each with an executable example."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from math import pi, prod

import numpy as np
import sympy

from fnocheck.reference.lattice import activations, forward, regularity, sets
from fnocheck.reference.lattice.fields import Field

from ..engine.claim import claim
from ..engine.measurements import Array, Equality, sup
from ..families import Family
from ..subjects.points import Rank1, ScatteredPoints
from . import elliptic, integration, jets
from .cases import CROSS_33, FIBONACCI, ONE, PAPER, Box, Cross, list_modes
from .integration import WaveCase
from .networks import NetworkCase


@claim(
    id="lattice.erratum_two_crosses",
    family=Family.REMARKS,
    kind="erratum",
    source=f"{PAPER}, Section 2.2 and (29)",
    statement="Remark: the paper's two hyperbolic crosses are different sets for the same M. At M = 9, that of "
    "Section 2.2 has 129 modes, and that of (29), which the experiments use, has 33. The paper is consistent: Section "
    "2.2 calls (29) a more general form, and its own cross is (29) with ω = 1/2. See lattice.index_set.",
    hypotheses="d = 2, ω = 1 and unit weights.",
    pinned=(CROSS_33,),
)
def check_two_crosses(subject: None, case: Cross) -> Iterator[Equality]:
    printed = [mode for mode in sets.build_box(2, int(case.bound)) if prod(max(1, abs(h)) for h in mode) <= case.bound]
    yield Equality("the sizes", (len(printed), len(list_modes(case))), (129, 33))


@claim(
    id="lattice.erratum_norms",
    family=Family.MISPRINTS,
    kind="erratum",
    source=f"{PAPER}, (28) and (29)",
    statement="Misprint: (29) is given as another expression of the norm (28), but its r(h) lacks a factor (2π)^2ω "
    "for each axis in the support of h. For cos 6πx the squared norms differ by 4π². The factor can be absorbed in "
    "the weights, and changes no rate. The bounds (30) and (62) and the weights (63) belong to (28), and the field "
    "and the experiments to (29). See lattice.norm_conversion.",
    hypotheses="d = 1, ω = 1 and ρ = 1.",
    pinned=(WaveCase((3,)),),
)
def check_norm_ratio(subject: None, case: WaveCase) -> Iterator[Equality]:
    yield Equality("the ratio of (28) to (29)", case.compute_norm_ratio(), 4 * sympy.pi**2)


@claim(
    id="lattice.erratum_square",
    family=Family.MISPRINTS,
    kind="erratum",
    source=f"{PAPER}, (18)",
    statement="Misprint: (18) writes (G − G_θ)² for the squared modulus. That is right for real outputs, but the "
    "paper's are complex: for e₁ the square has the mean 0, and the squared modulus 1. With |G − G_θ|² the same "
    "bounds follow: see lattice.gap.",
    hypotheses="The mean is over four points, which is exact for these modes.",
    pinned=(Rank1((1,), 4),),
)
def check_squared_modulus(subject: None, case: Rank1) -> Iterator[Equality]:
    wave = forward.evaluate_series(np.ones((1, 1)), [(1,)], case.exact)
    yield Equality("the two means", (np.mean(wave**2), np.mean(integration.compute_squared_modulus(wave))), (0, 1))


@claim(
    id="lattice.erratum_support",
    family=Family.MISPRINTS,
    kind="erratum",
    source=f"{PAPER}, (55) and (56)",
    statement="Misprint: in (56), and in the identity that leads to (55), the product must run over all axes, and not "
    "over the support of h. For h = (1, 0) and ν = (0, 1) the derivative of e_h is 0, but the printed product is 1. "
    "The upper bound (55) holds as printed: see lattice.field_slope.",
    hypotheses="The field has only the modes 0 and ±(1, 0).",
    pinned=(
        jets.JetCase(
            Field(ONE, (ONE, ONE / 4)), NetworkCase(CROSS_33, FIBONACCI, True), (1,), (ONE,), ScatteredPoints(((0, 0),))
        ),
    ),
)
def check_product_range(subject: None, case: jets.JetCase) -> Iterator[Equality]:
    printed = sum(prod(mode[axis] for axis in case.axes if mode[axis]) for mode in case.field.modes)
    yield Equality(
        "the derivative, and the printed products",
        (sup(jets.compute_exact_derivative(case, of_field=True)), printed),
        (0, 3),
    )


@claim(
    id="lattice.erratum_chain_rule",
    family=Family.ERRATA,
    kind="erratum",
    source=f"{PAPER}, A.1 and (74)",
    statement="Error: the proofs apply the chain rule, and Faà di Bruno's formula (74), as for a holomorphic σ, but "
    "Section 2 applies σ to the real and imaginary parts separately. For GELU and g = (1 + i)y, the second derivative "
    "at 0 is 0.798(1 + i), where the rule gives 1.596(−1 + i). Only this step is wrong. The theorems' bounds are not "
    "affected, since each term of the formula obeys them part by part: see lattice.regularity_y.",
    hypotheses="One layer of width 1. In the rule, σ″ also acts on each part.",
    pinned=(jets.build_scalar_network("gelu", (ONE, 0 * ONE)),),
)
def check_chain_rule(subject: None, case: NetworkCase) -> Iterator[Equality]:
    def compute_output(shift: list[Fraction]) -> Array:
        a = np.array([[(1 + 1j) * float(shift[0])]])
        return case.oracle.compute_precise_output(case.build_weights(), a, case.points.exact, a)

    printed = float(activations.build_derivative(case.activation, 2)(0)) * (1 + 1j) ** 3
    actual = np.round([forward.differentiate(compute_output, 1, (0, 0)).item(), printed], 3).tolist()
    yield Equality("the true derivative, and the result of the chain rule", actual, [0.798 + 0.798j, -1.596 + 1.596j])


@claim(
    id="lattice.erratum_discretised",
    family=Family.ERRATA,
    kind="erratum",
    source=f"{PAPER}, Theorems 3 and 7",
    statement="Error: Section 3.3 says that its FNO uses the approximate Fourier coefficients of Sections 2.3 and "
    "2.4, and Theorems 3 and 7 put no condition on the points. Section 2.4 recommends a reconstructing lattice, but "
    "on one that aliases (56) fails. For z = (1, 1) and m = 16, the mode (1, −1) receives the mean of the field, and "
    "the derivative is 5556 times the bound (73). The proofs of Theorems 4 and 5 use Theorem 3. With exact "
    "coefficients the bound holds: see lattice.regularity_x.",
    hypotheses="One tanh layer on the box of 9 modes, with P = 100, b = −100, W = 0, κ̂(1, −1) = 1, and a = 1 for η = "
    "10⁻⁵.",
    pinned=(NetworkCase(Box(2, 1), Rank1((1, 1), 16), True, "tanh", (1, 1), 1),),
)
def check_aliased_derivative(subject: None, case: NetworkCase) -> Iterator[Equality]:
    weights = {"P": np.array([[100.0]]), "Q": np.ones((1, 1)), "W1": np.zeros((1, 1)), "b1": np.array([-100.0])}
    weights["K1"] = (case.modes == (1, -1)).all(axis=1).reshape(-1, 1, 1) * 1.0
    origin = ScatteredPoints(((0, 0),)).exact
    ones = np.ones((1, 16))
    derivative = forward.differentiate(
        lambda shift: case.oracle.compute_precise_output(weights, ones, origin.translate(shift), ones[:, :1]), 2, (0,)
    )
    norms = regularity.Norms("tanh", 100 * ONE, (ONE,), ONE, 100 * Field(ONE, eta=ONE / 10**5).j)
    bound = norms.compute_theorem_7_bound(1)
    yield Equality(
        "the derivative divided by π, and by the bound",
        (round(sup(derivative) / pi, 9), round(sup(derivative) / bound)),
        (200, 5556),
    )


@claim(
    id="lattice.erratum_embedding",
    family=Family.REMARKS,
    kind="erratum",
    source=f"{PAPER}, Theorem 4 and Section 4.3",
    statement="Remark: with the coordinates as its positional embedding, the model is not periodic, so the rate of "
    "Theorem 4 does not apply to the experiments' models. The paper does not say that it does, and Section 4.3 "
    "discloses the embedding. Already G_θ = x₁ gives the quadrature error 1/(2m) − 1/(6m²) for every ω. A periodic "
    "embedding keeps the hypotheses: see lattice.certificate.",
    hypotheses="G = 0, on the paper's lattice.",
    pinned=(Rank1((1, 721), 1024), Rank1((1, 721), 4096)),
)
def check_coordinate_embedding(subject: None, case: Rank1) -> Iterator[Equality]:
    points = sets.build_lattice(case.generating_vector, case.size)
    m = case.size
    mean = Fraction(sum(point[0] ** 2 for point in points.numerators), m * points.denominator**2)
    yield Equality("the error", Fraction(1, 3) - mean, Fraction(1, 2 * m) - Fraction(1, 6 * m * m))


@claim(
    id="lattice.erratum_forcing",
    family=Family.MISPRINTS,
    kind="erratum",
    source=f"{PAPER}, Section 4.1",
    statement="Misprint: the formula for f omits a constant. The text adds “such that ∫f = 0”, but the formula has "
    "the mean 500(−1 + i). φ − 250 in place of φ meets the condition: see lattice.forcing. The paper's linear system "
    "omits the mean mode, so its solutions are the same either way.",
    hypotheses="d = 2.",
    pinned=(Box(2, 0),),
)
def check_forcing_mean(subject: None, case: Box) -> Iterator[Equality]:
    yield Equality("the mean", (-1 + 1j) * case.dim * elliptic.compute_profile_moment(0), 500 * (-1 + 1j))


@dataclass(frozen=True)
class FieldValueCase:
    """At x = 0, `field` has the value `value` if every mode has the two parameters `y`."""

    field: Field
    y: tuple[Fraction, Fraction]
    value: Fraction


@claim(
    id="lattice.erratum_positivity",
    family=Family.ERRATA,
    kind="erratum",
    source=f"{PAPER}, Section 4.1 and (52)",
    statement="Error: (52) requires an η that keeps a ≥ a_min > 0 for all y, and the η = 0.2 of Section 4.1 does not. "
    "At x = 0 the field is 0 where the odd y_j are 1/8 and the even ones 1/2, and it is −1/3 where they are 0 and "
    "1/2. So the bounds on the PDE's solution that motivate (46) do not apply to the experiments. Such y are rare "
    "among random ones, and no theorem is affected. See lattice.field_sum and lattice.ellipticity.",
    hypotheses="The affine field on the 33 modes.",
    pinned=(
        FieldValueCase(Field(), (ONE / 8, ONE / 2), 0 * ONE),
        FieldValueCase(Field(), (0 * ONE, ONE / 2), -ONE / 3),
    ),
)
def check_field_positivity(subject: None, case: FieldValueCase) -> Iterator[Equality]:
    (value,) = case.field.compute_values(case.y * len(case.field.modes), ScatteredPoints(((0, 0),)).exact)
    yield Equality(f"a = {complex(value):.4g} is {case.value}", abs(value - case.value) < 1e-60, True)


@claim(
    id="lattice.erratum_parameters",
    family=Family.MISPRINTS,
    kind="erratum",
    source=f"{PAPER}, Tables 1 and 2",
    statement="Misprint: Section 4.4 refers to (7) for the tables' parameter counts, but (7) gives 370272, 34400 and "
    "50784 where they have 370850, 35010 and 51362. No formula that is affine in |A| gives all three. The counts "
    "differ by less than 2%, which changes no comparison. See lattice.parameter_count.",
    hypotheses="d_a = 3, and two layers of 16 channels.",
    pinned=(NetworkCase(CROSS_33, FIBONACCI, True, widths=(16, 16, 16), channels_in=3),),
)
def check_parameter_counts(subject: None, case: NetworkCase) -> Iterator[Equality]:
    counts = [regularity.count_parameters(mode_count, case.channels_in, case.widths, 1) for mode_count in (361, 33, 49)]
    yield Equality("the counts of (7)", counts, [370272, 34400, 50784])
    yield Equality(
        "the tables' counts are affine in |A|",
        Fraction(370850 - 35010, 361 - 33) == Fraction(51362 - 35010, 49 - 33),
        False,
    )
