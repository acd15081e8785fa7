"""Consequences of the contraction property: Proposition 3.2 and Remark F.2."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction

from hypothesis import strategies as st

from fnocheck.reference.picard import bounds

from ..engine.claim import Extremal, claim
from ..engine.measurements import Inequality, sup
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from . import cases
from .cases import CONDITION, FISHER, HALF, NOISE, PAPER, TENTH, FieldPattern, Setting, extreme
from .truncation import measure_truncation_error

_ROUGH_SETTING = Setting(grid=(7, 8), cutoff=3, depth=9, nonlinearity=FISHER, initial=NOISE)
_HALF_CONSTANT = FieldPattern(size=HALF)
_EXTREMAL_RATIOS = ((TENTH, 0.995), (HALF, 0.824))
"""Pairs of delta and the ratio (1 - delta) exp(delta) that constant data attain."""


@dataclass(frozen=True)
class DataPairCase:
    """A setting, and the pattern `other` of a second initial datum v0."""

    setting: Setting
    other: FieldPattern = _HALF_CONSTANT


@claim(
    id="picard.stability",
    family=Family.CONTRACTION,
    kind="bound",
    source=f"{PAPER}, Proposition 3.2 and (4)",
    statement="‖G u₀ − G v₀‖ ≤ ‖u₀ − v₀‖/(1 − δ), for the solution operator and for the iterate of every depth.",
    hypotheses=CONDITION,
    needs=("picard", "etd2"),
    extremal=tuple(
        Extremal(DataPairCase(extreme(delta, depth=16)), ratio, f"F = Lu, constant data, δ = {delta}")
        for delta, ratio in _EXTREMAL_RATIOS
    ),
    pinned=(DataPairCase(_ROUGH_SETTING, FieldPattern("signs")),),
    strategy=st.builds(DataPairCase, cases.settings(depth=16), cases.FIELDS),
)
def check_stability(subject: BuiltInSubject, case: DataPairCase) -> Iterator[Inequality]:
    setting = case.setting
    v0 = case.other.create_values(setting.grid, setting.radius)
    difference = setting.run(subject) - setting.run(subject, v0)
    tolerance = 2 * setting.rounding(subject, float(setting.radius))
    yield Inequality("‖G u₀ − G v₀‖", sup(difference), setting.gain * sup(setting.u0 - v0), tolerance)


@claim(
    id="picard.convergence",
    family=Family.TRUNCATION,
    kind="bound",
    source=f"{PAPER}, Proposition 3.2 and (5)",
    statement="‖u⁽ˡ⁾ − u‖ ≤ δ^ℓ‖u⁽¹⁾‖/(1 − δ).",
    hypotheses=f"{CONDITION} u is the fixed point of the discrete scheme, from the oracle.",
    needs=("picard", "etd2"),
    extremal=tuple(
        Extremal(extreme(delta, depth=depth), ratio, f"F = Lu, u₀ = R, δ = {delta}, ℓ = {depth}")
        for delta, depth, ratio in ((TENTH, 1, 0.947), (TENTH, 2, 0.465), (HALF, 1, 0.649))
    ),
    pinned=(replace(_ROUGH_SETTING, depth=2),),
    strategy=cases.settings(depth=8, cutoffs=(6, 2, 1)),
    effort=0.5,
)
def check_convergence(subject: BuiltInSubject, case: Setting) -> Iterator[Inequality]:
    bound = bounds.compute_truncation_bound(Fraction(sup(replace(case, depth=1).run(subject))), case.delta, case.depth)
    tolerance = case.rounding(subject, sup(case.u0)) / (1 - case.delta)
    yield Inequality("‖u⁽ˡ⁾ − u‖", measure_truncation_error(subject, case), bound, tolerance)


@claim(
    id="picard.no_clipping",
    family=Family.CONTRACTION,
    kind="bound",
    source=f"{PAPER}, Remark F.2",
    statement="The output stays within M at every depth and for every cutoff, without clipping.",
    hypotheses=CONDITION,
    needs=("picard", "etd2"),
    extremal=tuple(
        Extremal(extreme(delta, depth=16), ratio, f"F = Lu, u₀ = R, δ = {delta}") for delta, ratio in _EXTREMAL_RATIOS
    ),
    pinned=(
        Setting(
            grid=(65,), cutoff=32, depth=30, delta=TENTH, nonlinearity=cases.IDENTITY, initial=FieldPattern("ramp")
        ),
    ),
    strategy=cases.settings(depth=30, cutoffs=(40, 8, 3)),
)
def check_output_bound(subject: BuiltInSubject, case: Setting) -> Iterator[Inequality]:
    yield Inequality("‖u⁽ˡ⁾‖", sup(case.run(subject)), case.nonlinearity.bound, case.rounding(subject, sup(case.u0)))
