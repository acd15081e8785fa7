"""The Picard map is a contraction of U_M into itself."""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from math import prod, sqrt

import numpy as np
from hypothesis import strategies as st

from fnocheck.reference.picard import bounds

from ..engine.claim import Extremal, claim
from ..engine.measurements import Inequality, sup
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from . import cases
from .cases import CONDITION, HALF, IDENTITY, ONE, PAPER, TENTH, ZIGZAG, FieldPattern, Setting, StepCase, extreme

_ROUGH_CASE = StepCase(
    Setting(grid=(9, 10), cutoff=4, nonlinearity=ZIGZAG, initial=FieldPattern("signs")), FieldPattern("signs", seed=1)
)


@claim(
    id="picard.self_map",
    family=Family.CONTRACTION,
    kind="bound",
    source=f"{PAPER}, Assumption 3.1, Remark F.2 and (41)",
    statement="‖𝒯[v]‖ ≤ ‖u₀‖ + TL‖v‖ ≤ M in the sup norm, so the Picard map sends U_M into itself without clipping.",
    hypotheses=f"{CONDITION} |v| ≤ M.",
    needs=("apply_picard_map",),
    extremal=tuple(
        Extremal(StepCase(extreme(delta)), 1.0, f"F = Lu, u₀ = R, v = M, δ = {delta}") for delta in (TENTH, HALF)
    ),
    pinned=(_ROUGH_CASE,),
    strategy=cases.STEP_CASES,
)
def check_self_map(subject: BuiltInSubject, case: StepCase) -> Iterator[Inequality]:
    setting = case.setting
    linear_bound = setting.norm * Fraction(sup(setting.u0))
    bound = float(bounds.compute_self_map_bound(linear_bound, Fraction(sup(case.v)), setting.contraction))
    image = setting.apply_map(subject, setting.u0, case.v)
    yield Inequality("‖𝒯[v]‖", sup(image), bound, setting.step_rounding(subject, bound))


@claim(
    id="picard.contraction",
    family=Family.CONTRACTION,
    kind="bound",
    source=f"{PAPER}, Assumption 3.1, (2), Remark F.2 and (42)",
    statement="‖𝒯[v] − 𝒯[w]‖ ≤ δ‖v − w‖ in the sup norm.",
    hypotheses=f"{CONDITION} |v|, |w| ≤ M.",
    needs=("apply_picard_map",),
    extremal=tuple(
        Extremal(StepCase(extreme(delta)), 1.0, f"F = Lu, v − w constant, δ = {delta}") for delta in (TENTH, HALF)
    ),
    pinned=(_ROUGH_CASE,),
    strategy=cases.STEP_CASES,
)
def check_contraction(subject: BuiltInSubject, case: StepCase) -> Iterator[Inequality]:
    setting = case.setting
    difference = setting.apply_map(subject, setting.u0, case.v) - setting.apply_map(subject, setting.u0, case.w)
    tolerance = 2 * setting.step_rounding(subject, float(setting.nonlinearity.bound))
    yield Inequality("‖𝒯[v] − 𝒯[w]‖", sup(difference), setting.contraction * sup(case.v - case.w), tolerance)


def _create_impulse_setting(setting: Setting, slope: Fraction) -> Setting:
    return replace(
        setting, nonlinearity=cases.create_relu(slope, slope), initial=FieldPattern("spike", seed=setting.initial.seed)
    )


_IMPULSE_SETTINGS = st.builds(
    _create_impulse_setting, cases.settings(st.just(IDENTITY), depth=1, cutoffs=(24, 5, 2)), cases.SCALES
)
_IMPULSES = tuple(
    Setting(
        grid=grid, cutoff=cutoff, depth=1, nonlinearity=cases.create_relu(slope, slope), initial=FieldPattern("spike")
    )
    for grid, cutoff, slope in (((9,), 4, 1), ((18,), 8, 100), ((7, 12), 3, 10), ((5, 6, 5), 2, 1000))
)


@claim(
    id="picard.semigroup_norm",
    family=Family.CONTRACTION,
    kind="bound",
    source=f"{PAPER}, Assumption 3.1, (3) and (40)",
    statement="‖S_N(t)‖ ≤ 1 on the sup norm at every time, t = 0 included. The norm is exact: it is the ℓ¹ norm of "
    "the response to a unit impulse at one grid point.",
    hypotheses="m ≥ 2N+1 points per axis.",
    needs=("picard", "etd2"),
    extremal=tuple(Extremal(case, 1.0, f"N = {case.cutoff} on the grid {case.grid}") for case in _IMPULSES),
    strategy=_IMPULSE_SETTINGS,
)
def check_semigroup_norm(subject: BuiltInSubject, case: Setting) -> Iterator[Inequality]:
    norms = np.abs(case.run(subject)).reshape(case.steps + 1, -1).sum(axis=1) / sup(case.u0)
    yield Inequality("‖S_N(t)‖", sup(norms), 1, sqrt(prod(case.grid)) * case.step_rounding(subject, 1))


@claim(
    id="picard.duhamel_norm",
    family=Family.CONTRACTION,
    kind="bound",
    source=f"{PAPER}, Remark F.2 and (40)",
    statement="‖K_N‖ ≤ T on the sup norm, so δ is the contraction constant for all inputs. The norm is exact: it is "
    "the largest absolute row sum of the responses to a unit impulse at one grid point and one time.",
    hypotheses="m ≥ 2N+1 points per axis.",
    needs=("apply_picard_map",),
    extremal=tuple(Extremal(case, 1.0, f"N = {case.cutoff} on the grid {case.grid}") for case in _IMPULSES),
    strategy=_IMPULSE_SETTINGS,
    effort=0.5,
)
def check_duhamel_norm(subject: BuiltInSubject, case: Setting) -> Iterator[Inequality]:
    row_sums = np.zeros(case.steps + 1)
    for time_impulse in np.eye(case.steps + 1):
        impulse = np.multiply.outer(time_impulse, case.initial.create_values(case.grid, ONE))
        response = case.apply_map(subject, np.zeros(case.grid), impulse)
        row_sums += np.abs(response).reshape(case.steps + 1, -1).sum(axis=1)
    tolerance = sqrt(prod(case.grid)) * case.step_rounding(subject, float(case.horizon))
    yield Inequality("‖K_N‖", sup(row_sums) / case.nonlinearity.lipschitz, case.horizon, tolerance)
