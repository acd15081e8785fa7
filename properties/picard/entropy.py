"""The entropy of the Picard class does not grow with depth: eq. (58) and (59)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from math import log

import numpy as np
from hypothesis import strategies as st

from fnocheck.reference.picard import bounds, nets
from fnocheck.reference.picard.nonlinearities import PiecewiseLinear

from ..engine.claim import Extremal, claim
from ..engine.measurements import Equality, Inequality, sup
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from . import cases
from .cases import CONDITION, HALF, IDENTITY, NOISE, ONE, PAPER, TENTH, ZIGZAG, Setting, create_relu, extreme

_SETTINGS = cases.settings(cases.draw_relu(), depth=24)
_ROUGH_SETTING = Setting(grid=(7, 8), cutoff=3, depth=24, nonlinearity=ZIGZAG, initial=NOISE)
# With F - G constant on the range of u, the ratio is (1 - delta) / (delta (1 - delta^l)) times the sum of
# delta^k / k! over 0 < k < l.
_EXTREMAL_RATIOS = ((TENTH, 8, 0.947), (HALF, 2, 0.667), (HALF, 8, 0.651), (HALF, 24, 0.649))


def _measure_distance(subject: BuiltInSubject, setting: Setting, other: PiecewiseLinear) -> tuple[float, float]:
    """Return the distance between the iterates of the setting's F and of `other`, and its rounding tolerance."""
    difference = setting.run(subject) - setting.run(subject, nonlinearity=other)
    return sup(difference), 2 * setting.rounding(subject, sup(setting.u0))


@dataclass(frozen=True)
class NonlinearityPairCase:
    """A setting, and a second nonlinearity G = `other` with the same M and L."""

    setting: Setting
    other: PiecewiseLinear


@st.composite
def draw_pair_case(draw: st.DrawFn, settings: st.SearchStrategy[Setting]) -> NonlinearityPairCase:
    setting = draw(settings)
    rho = setting.nonlinearity
    return NonlinearityPairCase(setting, draw(cases.draw_relu(rho.lipschitz, rho.bound)))


@claim(
    id="picard.entropy_stability",
    family=Family.ENTROPY,
    kind="bound",
    source=f"{PAPER}, Appendix F.4, before (58)",
    statement="‖u_F⁽ˡ⁾ − u_G⁽ˡ⁾‖ ≤ Λ‖F − G‖, where Λ = T(1 − δ^ℓ)/(1 − δ) is below T/(1 − δ) at every depth.",
    hypotheses=f"{CONDITION} G is in the same class as F.",
    needs=("picard", "etd2"),
    extremal=tuple(
        Extremal(
            NonlinearityPairCase(extreme(delta, depth=depth), create_relu(1, 1, 0, 1)),
            ratio,
            f"F − G constant on the range of u, δ = {delta}, ℓ = {depth}",
        )
        for delta, depth, ratio in _EXTREMAL_RATIOS
    ),
    pinned=(NonlinearityPairCase(_ROUGH_SETTING, IDENTITY),),
    strategy=draw_pair_case(_SETTINGS),
)
def check_sensitivity(subject: BuiltInSubject, case: NonlinearityPairCase) -> Iterator[Inequality]:
    setting = case.setting
    observed, tolerance = _measure_distance(subject, setting, case.other)
    bound = setting.sensitivity * case.other.compute_distance(_get_network(setting))
    yield Inequality("‖u_F − u_G‖", observed, bound, tolerance)


@dataclass(frozen=True)
class CoverCase:
    """A setting, and `fineness` = ML / r for the radius r of a net."""

    setting: Setting
    fineness: Fraction


@claim(
    id="picard.entropy_cover",
    family=Family.ENTROPY,
    kind="bound",
    source=f"{PAPER}, (58)",
    statement="The models of an r-net of F_{M,L} are a Λr-net of the Picard class, at every depth: the nearest member "
    "of one fixed net gives an iterate within Λr.",
    hypotheses=CONDITION,
    needs=("picard", "etd2"),
    extremal=tuple(
        Extremal(
            CoverCase(extreme(delta, depth=depth), Fraction(4)), ratio, f"F = Lu, r = ML/4, δ = {delta}, ℓ = {depth}"
        )
        for delta, depth, ratio in _EXTREMAL_RATIOS
    ),
    pinned=(CoverCase(_ROUGH_SETTING, Fraction(7, 2)), CoverCase(replace(_ROUGH_SETTING, depth=3), HALF)),
    strategy=st.builds(CoverCase, _SETTINGS, cases.draw_fraction(1, 24, 3)),
)
def check_cover(subject: BuiltInSubject, case: CoverCase) -> Iterator[Inequality]:
    setting = case.setting
    rho = _get_network(case.setting)
    radius = rho.bound * rho.lipschitz / case.fineness
    observed, tolerance = _measure_distance(subject, setting, nets.find_net_member(rho, rho.lipschitz, radius))
    yield Inequality("distance to the net", observed, setting.sensitivity * radius, tolerance)


def _get_network(setting: Setting) -> PiecewiseLinear:
    assert isinstance(setting.nonlinearity, PiecewiseLinear)
    return setting.nonlinearity


@dataclass(frozen=True)
class NetCase:
    """A function in F_(M,L), and `fineness` = ML / r for the radius r of a net."""

    function: PiecewiseLinear
    fineness: Fraction

    @property
    def radius(self) -> Fraction:
        return self.function.bound * self.function.lipschitz / self.fineness


@claim(
    id="picard.entropy_net",
    family=Family.ENTROPY,
    kind="bound",
    source=f"{PAPER}, (59)",
    statement="Every F in F_{M,L} is within r of a function that is flat on the two cells next to 0 and has slope ±L "
    "on the others, with ⌈ML/r⌉ cells on each side of 0.",
    hypotheses="F(0) = 0 and Lip F ≤ L on [−M, M].",
    extremal=(Extremal(NetCase(IDENTITY, Fraction(5)), 1.0, "F = Lu, r = ML/5"),),
    pinned=(NetCase(ZIGZAG, Fraction(23, 2)),),
    strategy=st.builds(NetCase, cases.draw_relu(), cases.draw_fraction(1, 60, 3)),
)
def check_net(subject: None, case: NetCase) -> Iterator[Inequality | Equality]:
    lipschitz = case.function.lipschitz
    nearest = nets.find_net_member(case.function, lipschitz, case.radius)
    outer_slopes = [lipschitz] * (nets.count_cells(case.function.bound, lipschitz, case.radius) - 1)
    magnitudes = [abs(slope) for slope in nearest.slopes]
    yield Equality("the magnitudes of the slopes", magnitudes, [*outer_slopes, 0, 0, *outer_slopes])
    yield Inequality("‖F − G‖", case.function.compute_distance(nearest), case.radius)


@claim(
    id="picard.entropy_count",
    family=Family.ENTROPY,
    kind="bound",
    source=f"{PAPER}, (59)",
    statement="log N(F_{M,L}, r) ≤ 2 ln 2 · ML/r. The constant is the best possible: there are as many functions more "
    "than 2r apart as the net has members.",
    hypotheses="r > 0.",
    extremal=(Extremal(NetCase(IDENTITY, Fraction(3003, 1000)), 0.999, "ML/r just above 3"),),
    pinned=(NetCase(IDENTITY, ONE), NetCase(ZIGZAG, Fraction(4))),
    strategy=st.builds(NetCase, cases.draw_relu(), cases.draw_fraction(1, 28, 7)),
)
def check_covering_number(subject: None, case: NetCase) -> Iterator[Inequality | Equality]:
    bound = case.function.bound
    lipschitz = case.function.lipschitz
    member_count = len(set(nets.create_net(bound, lipschitz, case.radius)))
    yield Inequality("log N", log(member_count), bounds.compute_entropy_bound(bound, lipschitz, case.radius))
    cells_per_side = nets.count_cells(bound, lipschitz, case.radius) - 1
    if cells_per_side > 0:
        packing = nets.create_packing(bound, lipschitz, cells_per_side)
        rise = lipschitz * packing[0].width
        heights = np.array([[int(value / rise) for value in zigzag.knot_values] for zigzag in packing])
        distances = np.abs(heights[:, None] - heights).max(axis=2)[np.triu_indices(len(packing), 1)]
        min_distance = int(distances.min()) * rise
        yield Equality("the packing's members are more than 2r apart", min_distance > 2 * case.radius, True)
        yield Equality("the size of the packing", len(packing), member_count)
