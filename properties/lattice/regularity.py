"""Theorems 1, 3, 6 and 7, on the derivatives of the model itself. Wide random networks stay far below these bounds."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from math import factorial, tanh

import numpy as np
from hypothesis import strategies as st

from fnocheck.reference.lattice import activations
from fnocheck.reference.lattice.fields import Field

from ..engine.claim import Extremal, claim
from ..engine.measurements import Equality, Inequality, checked, compare_output, sup
from ..engine.rounding import get_unit_roundoff
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from ..subjects.points import ExecutionMode, Rank1, ScatteredPoints, TensorGrid
from . import jets
from .cases import ONE, PAPER, Box
from .jets import HALF, SMOOTH_ACTIVATIONS, JetCase, build_scalar_network, find_rounded_peak
from .networks import NetworkCase

_CONSTANT_FIELD = Field(ONE, (ONE / 4,), eta=ONE)
"""One mode, h = 0, with beta = 1."""

_NINE_MODE_FIELD = Field(ONE, eta=ONE / 4)
_WIDE_NETWORK = NetworkCase(Box(2, 1), Rank1((1, 3), 11), True, channels_in=1)
_Y = (ONE / 8, 3 * ONE / 4, 5 * ONE / 16)
_Y_CASES = (
    JetCase(_NINE_MODE_FIELD, _WIDE_NETWORK, (0, 3), _Y),
    JetCase(replace(_NINE_MODE_FIELD, chebyshev=True), replace(_WIDE_NETWORK, activation="swish"), (1, 1, 2), _Y),
)
_X_CASES = (
    JetCase(
        _NINE_MODE_FIELD,
        replace(_WIDE_NETWORK, points=TensorGrid((5, 5))),
        (0, 1),
        _Y,
        ScatteredPoints(((100, 700), (3, 512))),
    ),
    JetCase(
        Field(ONE, (ONE,), 3, chebyshev=True),
        NetworkCase(Box(1, 1), TensorGrid((5,)), True, "sigmoid", (1, 2), 1),
        (0, 0, 0),
        _Y,
        ScatteredPoints(((77,),)),
    ),
)
_NORM_HYPOTHESES = "R_l, |P| and |Q| are the network's own norms, and σ acts on real and imaginary parts separately."
_SPATIAL_HYPOTHESES = (
    f"{_NORM_HYPOTHESES} No ν_j exceeds ω. The theorem assumes exact Fourier coefficients. With one layer they are "
    "exact on these points. For two layers, the grid is twice as fine as the modes need."
)


@claim(
    id="lattice.derivatives",
    family=Family.AGREEMENT,
    kind="agreement",
    source=f"{PAPER}, (15) and (33)",
    statement="The model's mixed derivatives in y and in x, up to order three, are the oracle's, up to rounding.",
    hypotheses="The model uses backpropagation. The oracle uses finite differences at 256 bits.",
    needs=("differentiate_fno",),
    pinned=(*_Y_CASES, *_X_CASES, JetCase(_CONSTANT_FIELD, build_scalar_network("tanh", (ONE, -HALF)), (0, 0))),
    strategy=jets.draw_jet(spatial=False) | jets.draw_jet(spatial=True),
    effort=0.5,
)
def check_derivatives(subject: BuiltInSubject, case: JetCase) -> Iterator[Inequality]:
    yield compare_output(
        "the derivative",
        case.differentiate_network(subject),
        jets.compute_exact_derivative(case),
        case.compute_tolerance(subject),
    )


cuda_derivatives = replace(
    check_derivatives,
    id="lattice.cuda_derivatives",
    statement="On CUDA the mixed derivatives are the oracle's.",
    cuda=True,
)


def _build_two_layer_case(order: int) -> JetCase:
    """Return a case that nearly attains Theorem 6 for the derivative of order `order`.

    The first layer's pre-activation is the maximiser of |sigma^(order)|. The second layer has the pre-activation 0,
    where sigma' = 1, and a small gain.
    """
    location = find_rounded_peak("tanh", order)
    return JetCase(
        _CONSTANT_FIELD,
        build_scalar_network("tanh", (ONE, location - 1), (ONE / 64, -Fraction(tanh(location)) / 64)),
        (0,) * order,
    )


@claim(
    id="lattice.regularity_y",
    family=Family.REGULARITY,
    kind="bound",
    source=f"{PAPER}, Theorem 6, (69) and (70)",
    statement="‖∂_y^ν G_θ‖ ≤ ‖Q‖(R₁‖P‖β)^ν Γ_|ν| for an affine field, and the Stirling sum of that for a Chebyshev "
    "field.",
    hypotheses=f"{_NORM_HYPOTHESES} A_n is the true supremum of σ⁽ⁿ⁾.",
    needs=("differentiate_fno",),
    extremal=(
        *(
            Extremal(_build_two_layer_case(n), ratio, f"tanh, width 1, two layers, order {n}")
            for n, ratio in ((1, 1), (2, 0.985), (3, 0.986))
        ),
        Extremal(
            JetCase(
                replace(_CONSTANT_FIELD, chebyshev=True),
                build_scalar_network("tanh", (32 * ONE, find_rounded_peak("tanh", 2) - 32)),
                (0, 0),
                (0 * ONE,),
            ),
            0.961,
            "a Chebyshev field, tanh, one layer, order 2",
        ),
    ),
    pinned=_Y_CASES,
    strategy=jets.draw_jet(spatial=False, max_layer_count=3),
    precision="float64",
)
def check_theorem_6(subject: BuiltInSubject, case: JetCase) -> Iterator[Inequality]:
    bound = case.norms.compute_theorem_6_bound(case.axes, case.field.beta, case.field.chebyshev)
    yield Inequality("‖∂G‖", sup(case.differentiate_network(subject)), bound, case.compute_tolerance(subject))


@claim(
    id="lattice.regularity_y_explicit",
    family=Family.REGULARITY,
    kind="bound",
    source=f"{PAPER}, Theorem 1, (42) and (43)",
    statement="‖∂_y^ν G_θ‖ ≤ C_L |ν|! (‖P‖S_L β)^ν, or its Stirling sum. This is Theorem 6 with A_n = ξτⁿn!.",
    hypotheses=f"{_NORM_HYPOTHESES} ν is not 0, so C_L is taken without ‖G_θ‖, which makes it smaller.",
    needs=("differentiate_fno",),
    extremal=tuple(
        Extremal(
            JetCase(_CONSTANT_FIELD, build_scalar_network("gelu", (ONE, find_rounded_peak("gelu", n) - 1)), (0,) * n),
            ratio,
            f"GELU, one layer, order {n}",
        )
        for n, ratio in ((1, 1.0), (2, 0.353))
    ),
    pinned=(*_Y_CASES, _build_two_layer_case(3)),
    strategy=jets.draw_jet(spatial=False, max_layer_count=3),
    precision="float64",
    effort=0.5,
)
def check_theorem_1(subject: BuiltInSubject, case: JetCase) -> Iterator[Inequality | Equality]:
    norms = case.norms
    arguments = (case.axes, case.field.beta, case.field.chebyshev)
    yield Inequality(
        "‖∂G‖",
        sup(case.differentiate_network(subject)),
        norms.compute_theorem_1_bound(*arguments),
        case.compute_tolerance(subject),
    )
    theorem_6_bound = norms.compute_theorem_6_bound(*arguments, norms.growth.compute_derivative_bounds(len(case.axes)))
    yield Equality("Theorem 6 with A_n = ξτⁿn!", theorem_6_bound, norms.compute_theorem_1_bound(*arguments))


def _build_in_phase_case(activation: str, gain: int) -> JetCase:
    """Return a case that nearly attains the bounds in x, for one layer with W = `gain`.

    The field has the modes 1 and -1, with beta = 1 and the coefficients 1 - i and i - 1. It is evaluated at x = 0,
    where a = 1 and |a'| is largest.
    """
    network = build_scalar_network(activation, (gain * ONE, find_rounded_peak(activation, 1) - gain), max_wavenumber=1)
    field = Field(HALF, (2 * ONE,), eta=HALF, chebyshev=True)
    return JetCase(field, network, (0,), (3 * ONE / 4, ONE / 4, ONE / 4, 3 * ONE / 4), ScatteredPoints(((0,),)))


@claim(
    id="lattice.regularity_x",
    family=Family.REGULARITY,
    kind="bound",
    source=f"{PAPER}, Theorem 7 and (73)",
    statement="‖∂_x^ν G_θ‖ ≤ ‖Q‖(2π)^|ν| Γ̃_|ν|. J overestimates every field by a factor of at least √2.",
    hypotheses=_SPATIAL_HYPOTHESES,
    needs=("differentiate_fno",),
    extremal=(Extremal(_build_in_phase_case("tanh", 1), 0.707, "the modes ±1 in phase, tanh, one layer"),),
    pinned=_X_CASES,
    strategy=jets.draw_jet(spatial=True),
    precision="float64",
)
def check_theorem_7(subject: BuiltInSubject, case: JetCase) -> Iterator[Inequality]:
    yield Inequality(
        "‖∂G‖",
        sup(case.differentiate_network(subject)),
        case.norms.compute_theorem_7_bound(len(case.axes)),
        case.compute_tolerance(subject),
    )


@claim(
    id="lattice.regularity_x_explicit",
    family=Family.REGULARITY,
    kind="bound",
    source=f"{PAPER}, Theorem 3 and (58)",
    statement="‖∂_x^ν G_θ‖ ≤ C̃_L (2π S̃_L)^|ν| |ν|!, which is never below the bound of Theorem 7.",
    hypotheses=f"{_SPATIAL_HYPOTHESES} C̃_L is taken without ‖G_θ‖.",
    needs=("differentiate_fno",),
    extremal=(Extremal(_build_in_phase_case("gelu", 64), 0.545, "the modes ±1 in phase, GELU, one layer of gain 64"),),
    pinned=_X_CASES,
    strategy=jets.draw_jet(spatial=True),
    precision="float64",
    effort=0.5,
)
def check_theorem_3(subject: BuiltInSubject, case: JetCase) -> Iterator[Inequality | Equality]:
    norms = case.norms
    order = len(case.axes)
    yield Inequality(
        "‖∂G‖",
        sup(case.differentiate_network(subject)),
        norms.compute_theorem_3_bound(order),
        case.compute_tolerance(subject),
    )
    yield Equality(
        "Theorem 7 is sharper", norms.compute_theorem_7_bound(order) <= norms.compute_theorem_3_bound(order), True
    )


@dataclass(frozen=True)
class ActivationCase:
    """The derivative of order `order` of the activation `name`, computed while torch is in `execution_mode`."""

    name: str
    order: int
    execution_mode: ExecutionMode = "autograd"


@claim(
    id="lattice.activations",
    family=Family.REGULARITY,
    kind="bound",
    source=f"{PAPER}, (39) and (40)",
    statement="‖σ⁽ⁿ⁾‖ ≤ ξτⁿn!, with (ξ, τ) = (1, 1) for the sigmoid, (1, 2) for tanh, (1.1, 1) for swish and "
    "(1.1289…, 1) for GELU. The supremum is the oracle's A_n.",
    hypotheses="The model's own activation, differentiated up to four times on [−12, 12] and at the oracle's peak.",
    needs=("differentiate_activation",),
    extremal=tuple(
        Extremal(ActivationCase(name, 1), ratio, f"{name}, n = 1")
        for name, ratio in (("gelu", 1.0), ("swish", 1.0), ("tanh", 0.5), ("sigmoid", 0.25))
    ),
    pinned=(
        *(ActivationCase(name, order) for name in SMOOTH_ACTIVATIONS for order in (2, 3)),
        ActivationCase("tanh", 2, "no_grad"),
        ActivationCase("tanh", 2, "inference"),
    ),
    strategy=st.builds(ActivationCase, st.sampled_from(SMOOTH_ACTIVATIONS), st.integers(1, 4)),
    precision="float64",
    effort=0.25,
)
def check_activation_growth(subject: BuiltInSubject, case: ActivationCase) -> Iterator[Inequality | Equality]:
    location, peak = activations.find_peak(case.name, case.order)
    xi, tau = activations.GROWTH_CONSTANTS[case.name]
    x = np.append(np.linspace(-12, 12, 769), float(location))
    bound = xi * tau**case.order * factorial(case.order)
    actual_peak = sup(checked(subject.differentiate_activation(case.name, case.order, x, case.execution_mode), x.shape))
    rounding = 16 * get_unit_roundoff(subject) * bound
    yield Inequality("‖σ⁽ⁿ⁾‖", actual_peak, bound, rounding)
    yield Equality(f"{actual_peak} is A_n = {float(peak)}", abs(actual_peak - float(peak)) <= rounding, True)
