"""The Lipschitz constants of the nonlinearities of Appendix B, including those that depend on t and x."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from math import pi, sin

from hypothesis import strategies as st

from fnocheck.reference.picard.lipschitz import ReactionName, compute_lipschitz_constant
from fnocheck.reference.picard.nonlinearities import Formula

from ..engine.claim import claim
from ..engine.measurements import Inequality
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from . import cases, rollout
from .cases import HALF, NOISE, ONE, PAPER, Setting, create_relu

_SEARCH_TOLERANCE = 2.0**-40
"""Relative. It covers the spacing of the search's last mesh, and the few roundings in a slope."""


@dataclass(frozen=True)
class ReactionCase:
    """A nonlinearity of Appendix B by name, with its `parameters`, on [-bound, bound]."""

    name: ReactionName
    bound: Fraction
    parameters: tuple[Fraction, ...] = ()


_NAMES_WITHOUT_PARAMETERS: tuple[ReactionName, ...] = ("allen_cahn", "fisher_kpp", "sin", "tanh", "expm1")
_BOUNDS = cases.draw_fraction(1, 24, 8)
_COEFFICIENTS = cases.draw_fraction(-16, 16, 4)


@claim(
    id="picard.lipschitz_constants",
    family=Family.OPERATORS,
    kind="agreement",
    source=f"{PAPER}, Appendix B and (16)",
    statement="The computed Lipschitz constant of each nonlinearity on [−M, M] is the exact constant, and not only an "
    "upper bound.",
    hypotheses="A power has p ≥ 1, and a polynomial no constant term.",
    needs=("compute_lipschitz_constant",),
    pinned=(
        *(ReactionCase(name, bound) for name in _NAMES_WITHOUT_PARAMETERS for bound in (HALF, Fraction(2))),
        ReactionCase("power", Fraction(3), (-HALF, Fraction(3, 2))),
        ReactionCase("power", ONE, (Fraction(2), ONE)),
        ReactionCase("polynomial", ONE, (ONE, ONE, -ONE / 2)),
        # The largest slope is inside the interval, between two points of the search's mesh.
        ReactionCase("polynomial", HALF, (ONE, ONE / 7, -ONE)),
    ),
    strategy=st.one_of(
        st.builds(ReactionCase, st.sampled_from(_NAMES_WITHOUT_PARAMETERS), _BOUNDS),
        st.builds(ReactionCase, st.just("power"), _BOUNDS, st.tuples(_COEFFICIENTS, cases.draw_fraction(4, 20, 4))),
        st.builds(
            ReactionCase, st.just("polynomial"), _BOUNDS, st.lists(_COEFFICIENTS, min_size=1, max_size=5).map(tuple)
        ),
    ),
    precision="any",
)
def check_lipschitz_constant(subject: BuiltInSubject, case: ReactionCase) -> Iterator[Inequality]:
    expected = compute_lipschitz_constant(case.name, case.parameters, case.bound)
    actual = subject.compute_lipschitz_constant(case.name, case.parameters, float(case.bound))
    yield Inequality("Lip F", abs(actual - expected), _SEARCH_TOLERANCE * expected)


@dataclass(frozen=True)
class VaryingReactionCase:
    """F = sin(t) (1 + cos(x - 1)) (u + u^3) on 0 <= t <= horizon, for |u| <= 1."""

    horizon: Fraction


@claim(
    id="picard.lipschitz_varying",
    family=Family.OPERATORS,
    kind="agreement",
    source=f"{PAPER}, Appendix B",
    statement="For F(t, x, u), the computed constant is the supremum over t and x of the Lipschitz constant in u.",
    hypotheses="F = sin(t)(1 + cos(x − 1))(u + u³), whose constant for M = 1 is 8 sup sin(t).",
    needs=("compute_varying_lipschitz_constant",),
    pinned=(VaryingReactionCase(HALF), VaryingReactionCase(Fraction(3))),
    precision="any",
)
def check_varying_lipschitz_constant(subject: BuiltInSubject, case: VaryingReactionCase) -> Iterator[Inequality]:
    formula = Formula("sin(t)*(1 + cos(x - 1))*(u + u**3)", Fraction(8))
    expected = 8 * sin(min(float(case.horizon), pi / 2))
    actual = subject.compute_varying_lipschitz_constant(formula, [(0, float(case.horizon)), (0, 2 * pi)])
    yield Inequality("Lip F", abs(actual - expected), _SEARCH_TOLERANCE * expected)


def _create_rollout_case(text: str, grid: tuple[int, ...]) -> rollout.RolloutCase:
    setting = Setting(grid=grid, cutoff=2, steps=3, depth=3, nonlinearity=Formula(text, Fraction(2)), initial=NOISE)
    return rollout.RolloutCase(setting, create_relu(0, 0), blocks=3)


check_varying_agreement = replace(
    rollout.check_rollout_agreement,
    id="picard.varying_agreement",
    family=Family.OPERATORS,
    source=f"{PAPER}, Appendix B",
    statement="With F(t, x, u), each block of a rollout equals the oracle's: t is the time since the start of the "
    "rollout.",
    pinned=(
        _create_rollout_case("cos(5*t)*sin(x + 1)*u + tanh(u)", (6,)),
        _create_rollout_case("(cos(x) + sin(2*y + 3*t))*sin(u)", (5, 6)),
    ),
    strategy=None,
)
