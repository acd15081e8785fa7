"""The model satisfies the hypotheses of its theorems: by construction, or by rejecting invalid parameters."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from hypothesis import strategies as st

from fnocheck.reference.picard import bounds

from ..engine.claim import Extremal, claim
from ..engine.measurements import Equality, Inequality, checked
from ..engine.rounding import count_summation_roundings, get_unit_roundoff
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from . import cases
from .cases import HALF, ONE, PAPER, TENTH, THREE, FieldPattern


@dataclass(frozen=True)
class ParameterCase:
    """Unconstrained values of the trainable parameters of rho: the pattern `values` with amplitude `scale`."""

    pieces: int
    values: FieldPattern
    scale: Fraction
    bound: Fraction = ONE
    lipschitz: Fraction = ONE


@claim(
    id="picard.nonlinearity",
    family=Family.HYPOTHESES,
    kind="bound",
    source=f"{PAPER}, Definition F.1 and Remark F.3",
    statement="ρ(0) = 0 exactly and |ρ(a) − ρ(b)| ≤ L|a − b|, on [−M, M] and beyond it, for all values of the "
    "trainable parameters.",
    hypotheses="None.",
    needs=("evaluate_trainable_relu",),
    extremal=(
        Extremal(
            ParameterCase(64, FieldPattern("noise"), Fraction(100), lipschitz=Fraction(3)), 1.0, "64 large parameters"
        ),
    ),
    pinned=(
        ParameterCase(2, FieldPattern("signs"), Fraction(10**6)),
        ParameterCase(6, FieldPattern("ramp"), Fraction(2), bound=Fraction(3)),
    ),
    strategy=st.builds(
        ParameterCase,
        st.integers(1, 32).map(lambda half: 2 * half),
        cases.FIELDS,
        cases.SCALES,
        cases.SCALES,
        cases.SCALES,
    ),
)
def check_trainable_nonlinearity(subject: BuiltInSubject, case: ParameterCase) -> Iterator[Inequality | Equality]:
    bound = float(case.bound)
    lipschitz = float(case.lipschitz)
    # Four points per cell from -1.5 M to 1.5 M, so that a discontinuity appears as a large difference quotient.
    u = np.arange(-3 * case.pieces, 3 * case.pieces + 1) * (bound / (2 * case.pieces))
    u = u.astype(np.float32).astype(float)
    parameters = case.values.create_values((case.pieces,), case.scale)
    values = checked(subject.evaluate_trainable_relu(parameters, bound, lipschitz, u), u.shape)
    yield Equality("ρ(0)", values[3 * case.pieces], 0.0)
    slopes = np.abs(np.diff(values) / np.diff(u))
    # Each of two values is a sum over the cells whose partial sums stay below 3 L M.
    tolerance = 2 * get_unit_roundoff(subject) * count_summation_roundings(case.pieces // 2 + 4) * 3 * lipschitz * bound
    yield Inequality("Lip ρ", float(slopes.max()), lipschitz, tolerance / float(np.diff(u).min()))


@dataclass(frozen=True)
class RegimeCase:
    """R, M, L and T, with a cutoff and a grid, which need not satisfy the model's conditions."""

    radius: Fraction
    bound: Fraction
    lipschitz: Fraction
    horizon: Fraction
    cutoff: int = 2
    grid: tuple[int, ...] = (5,)


@st.composite
def _draw_regime_case(draw: st.DrawFn) -> RegimeCase:
    """Draw a case on a limit, or just inside or outside it."""
    bound = draw(cases.SCALES)
    lipschitz = draw(cases.SCALES)
    delta = draw(cases.draw_fraction(1, 12, 10))
    excess = draw(st.sampled_from([Fraction(0), Fraction(1, 10**9), -Fraction(1, 10**9), TENTH]))
    cutoff = draw(st.integers(1, 6))
    sides = st.lists(st.integers(2 * cutoff, 2 * cutoff + 3), min_size=1, max_size=3)
    radius = bound * max(Fraction(1, 10**20), 1 - delta + excess)
    return RegimeCase(radius, bound, lipschitz, delta / lipschitz, cutoff, tuple(draw(sides)))


def check_suggested_horizon(rejection: str | None, max_horizon: Fraction, horizon: Fraction) -> Iterator[Equality]:
    """Check that `rejection` names `max_horizon` as the largest valid T, or names no T if that is not positive.

    The tolerance is relative to the rejected `horizon`, and covers the rounding of the oracle's C_S to six decimals.
    """
    match = re.search(r"at most ([\d.e+-]+)$", rejection or "")
    yield Equality("the message suggests a T", match is not None, max_horizon > 0)
    if match:
        is_close = abs(float(match[1]) - max_horizon) <= 1e-4 * horizon
        yield Equality(f"the suggested T = {match[1]} is {float(max_horizon):.4g}", is_close, True)


@claim(
    id="picard.refusals",
    family=Family.HYPOTHESES,
    kind="identity",
    source=f"{PAPER}, (12) and (36)",
    statement="The model is rejected if and only if R + TLM > M, TL ≥ 1, or an axis has fewer than 2N+1 points. In "
    "the first case the message names the largest valid T, if there is one.",
    hypotheses="None.",
    needs=("get_picard_rejection",),
    pinned=(
        RegimeCase(1 - TENTH, ONE, ONE, TENTH),
        RegimeCase(HALF + Fraction(1, 10**12), ONE, ONE, HALF),
        RegimeCase(Fraction(1, 10**20), ONE, Fraction(2), HALF),
        RegimeCase(THREE / 4, THREE, Fraction(7), ONE / 8),
        RegimeCase(THREE, THREE, ONE, HALF),
        RegimeCase(Fraction(4), THREE, ONE, HALF),
        RegimeCase(HALF, ONE, ONE, HALF, grid=(4,)),
        RegimeCase(HALF, ONE, ONE, HALF, grid=(4, 5)),
        RegimeCase(HALF, ONE, ONE, HALF, grid=(6, 5, 4)),
    ),
    strategy=_draw_regime_case(),
    precision="any",
)
def check_regime_validation(subject: BuiltInSubject, case: RegimeCase) -> Iterator[Equality]:
    delta = case.horizon * case.lipschitz
    is_valid = (
        delta < 1
        and bounds.compute_self_map_bound(case.radius, case.bound, delta) <= case.bound
        and min(case.grid) > 2 * case.cutoff
    )
    regime = float(case.radius), float(case.bound), float(case.lipschitz), float(case.horizon)
    rejection = subject.get_picard_rejection(*regime, case.cutoff, case.grid)
    yield Equality("accepted", rejection is None, is_valid)
    if delta < 1 and case.radius + delta * case.bound > case.bound:
        yield from check_suggested_horizon(rejection, (1 - case.radius / case.bound) / case.lipschitz, case.horizon)
