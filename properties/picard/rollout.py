"""Long-time prediction: the same local model over successive blocks of time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache

import numpy as np
from hypothesis import strategies as st

from fnocheck.reference.picard import bounds
from fnocheck.reference.picard.nonlinearities import PiecewiseLinear

from ..engine.claim import Extremal, claim
from ..engine.measurements import Array, Inequality, checked, compare_output, sup
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from . import cases, oracles
from .cases import CONDITION, HALF, IDENTITY, PAPER, TENTH, ZIGZAG, FieldPattern, Setting, create_relu, extreme


@dataclass(frozen=True)
class RolloutCase:
    """The model of `setting` approximates the equation with the nonlinearity `truth`, over `blocks` blocks."""

    setting: Setting
    truth: PiecewiseLinear
    blocks: int

    def run(self, subject: BuiltInSubject) -> Array:
        """Return the subject's rollout, of shape (blocks, steps + 1, *grid)."""
        setting = self.setting
        output = subject.run_picard_rollout(setting.u0, *setting.get_arguments(), self.blocks, float(setting.radius))
        return checked(output, (self.blocks, *setting.shape))

    def clip_state(self, state: Array) -> Array:
        return np.asarray(state.clip(-float(self.setting.radius), float(self.setting.radius)))


@st.composite
def draw_rollout_case(draw: st.DrawFn, settings: st.SearchStrategy[Setting]) -> RolloutCase:
    """Draw a case whose exact states stay within R: u0 is small enough, or the true F is 0 and the model clips."""
    setting = draw(settings)
    blocks = draw(st.integers(2, 5))
    rho = setting.nonlinearity
    if setting.norm == 1 and draw(st.booleans()):
        return RolloutCase(setting, PiecewiseLinear((Fraction(0),) * 2, rho.bound), blocks)
    start = replace(setting.initial, size=setting.initial.size / Fraction(setting.growth) ** blocks)
    return RolloutCase(replace(setting, initial=start), draw(cases.draw_relu(rho.lipschitz, rho.bound)), blocks)


_ROLLOUT_CASES = draw_rollout_case(cases.settings(cases.draw_relu(), cutoffs=(4, 1)))


@dataclass(frozen=True)
class _RolloutErrors:
    """The errors e_j of the states, the errors of the blocks, the local error (10), and one block's tolerance."""

    states: list[float]
    blocks: list[float]
    local: float
    tolerance: float


def _measure_errors(subject: BuiltInSubject, case: RolloutCase) -> _RolloutErrors:
    setting = case.setting
    predicted = case.run(subject)
    exact_blocks = [oracles.compute_fixed_point(setting, setting.u0, case.truth)]
    while len(exact_blocks) < case.blocks:
        exact_blocks.append(oracles.compute_fixed_point(setting, case.clip_state(exact_blocks[-1][-1]), case.truth))
    true_states = [setting.u0, *(block[-1] for block in exact_blocks)]
    if max(map(sup, true_states)) > setting.radius * (1 + np.finfo(float).eps):
        raise ValueError("the exact states leave the ball of radius R, which violates the theorem's hypothesis")
    states = [setting.u0, *(case.clip_state(block[-1]) for block in predicted)]
    # The supremum (10) also runs over the exact states. The proof does not use them, and without them it is smaller.
    local_error = max(
        sup(setting.run(subject, v) - oracles.compute_fixed_point(setting, v, case.truth)) for v in states[:-1]
    )
    return _RolloutErrors(
        [sup(state - expected) for state, expected in zip(states, true_states, strict=True)],
        [sup(block - expected) for block, expected in zip(predicted, exact_blocks, strict=True)],
        local_error,
        2 * setting.rounding(subject, max(map(sup, [*states, *true_states]))),
    )


_HYPOTHESES = (
    f"{CONDITION} The exact states stay within R. G is the fixed point of the discrete scheme for the true F, from the "
    "oracle; the model has a different nonlinearity and a finite depth; ε is its largest local error on its own "
    "states."
)
# The true F is Lu, and the model has F - L / 8 on the range of u. So each block adds the same error, and the next
# multiplies it by e^delta, where the theorem allows 1 / (1 - delta).
CONSTANT_OFFSET_CASE = RolloutCase(
    extreme(
        TENTH,
        steps=4,
        depth=12,
        nonlinearity=create_relu(1, 1, 1, 1, "1/2", 1, 1, 1),
        initial=FieldPattern(size=Fraction(2, 5)),
    ),
    IDENTITY,
    blocks=6,
)
_CLIPPED_CASE = RolloutCase(extreme(HALF, steps=3, depth=3, grid=(5, 4)), create_relu(0, 0), 3)
_ROUGH_CASE = RolloutCase(
    Setting(grid=(9,), cutoff=4, depth=3, delta=TENTH, nonlinearity=ZIGZAG, initial=FieldPattern("ramp", HALF)),
    create_relu(1, -1),
    4,
)


@claim(
    id="picard.rollout_recursion",
    family=Family.ROLLOUT,
    kind="bound",
    source=f"{PAPER}, Appendix E.2",
    statement="Step by step, e_{j+1} ≤ ε + e_j/(1 − δ) for the state errors, and the error on block j obeys the "
    "same bound.",
    hypotheses=_HYPOTHESES,
    needs=("picard", "run_picard_rollout"),
    extremal=(Extremal(CONSTANT_OFFSET_CASE, 0.995, "F = Lu, ρ = F − L/8, δ = 1/10, j = 5", label="state 6"),),
    pinned=(_CLIPPED_CASE, _ROUGH_CASE),
    strategy=_ROLLOUT_CASES,
    effort=0.5,
)
def check_rollout_recursion(subject: BuiltInSubject, case: RolloutCase) -> Iterator[Inequality]:
    errors = _measure_errors(subject, case)
    for index in range(case.blocks):
        bound = bounds.compute_rollout_step_bound(errors.local, errors.states[index], case.setting.gain)
        yield Inequality(f"block {index}", errors.blocks[index], bound, errors.tolerance)
        yield Inequality(f"state {index + 1}", errors.states[index + 1], bound, errors.tolerance)


@claim(
    id="picard.rollout_bound",
    family=Family.ROLLOUT,
    kind="bound",
    source=f"{PAPER}, Theorem 6.1",
    statement="The error on block j is at most ε Σ_{r≤j} (1 − δ)⁻ʳ at every point, so the block's risk is at most the "
    "square of that for every distribution of data and queries.",
    hypotheses=_HYPOTHESES,
    needs=("picard", "run_picard_rollout"),
    extremal=(Extremal(CONSTANT_OFFSET_CASE, 0.985, "F = Lu, ρ = F − L/8, δ = 1/10, j = 5", label="block 5"),),
    pinned=(_CLIPPED_CASE, _ROUGH_CASE),
    strategy=_ROLLOUT_CASES,
    effort=0.5,
)
def check_rollout_bound(subject: BuiltInSubject, case: RolloutCase) -> Iterator[Inequality]:
    errors = _measure_errors(subject, case)
    for index, error in enumerate(errors.blocks):
        gain = bounds.compute_rollout_gain(case.setting.gain, index)
        yield Inequality(f"block {index}", error, gain * errors.local, gain * errors.tolerance)


@lru_cache(maxsize=2048)
def _compute_exact_rollout(case: RolloutCase) -> Array:
    setting = case.setting
    blocks = []
    state = setting.u0
    for block in range(case.blocks):
        scheme = replace(setting.scheme, start=block * setting.horizon)
        blocks.append(scheme.compute_iterates(state, setting.nonlinearity.expr, setting.depth)[-1].astype(float))
        state = case.clip_state(blocks[-1][-1])
    return np.stack(blocks)


@claim(
    id="picard.rollout_agreement",
    family=Family.ROLLOUT,
    kind="agreement",
    source=f"{PAPER}, Section 6",
    statement="Each block of a rollout equals the oracle's, which starts from the end of the previous block, clipped "
    "to [−R, R], up to rounding.",
    hypotheses=CONDITION,
    needs=("run_picard_rollout",),
    pinned=(
        _CLIPPED_CASE,
        _ROUGH_CASE,
        replace(_CLIPPED_CASE, setting=replace(_CLIPPED_CASE.setting, initial=FieldPattern(size=Fraction(-1)))),
    ),
    strategy=_ROLLOUT_CASES,
    effort=0.5,
)
def check_rollout_agreement(subject: BuiltInSubject, case: RolloutCase) -> Iterator[Inequality]:
    setting = case.setting
    tolerance = 0.0
    state = case.setting.u0
    for index, (block, expected) in enumerate(zip(case.run(subject), _compute_exact_rollout(case), strict=True)):
        tolerance = setting.growth * tolerance + setting.rounding(subject, sup(state))
        yield compare_output(f"block {index}", block, expected, tolerance)
        state = expected[-1]
