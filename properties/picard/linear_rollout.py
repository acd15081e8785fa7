"""Rollouts of one mode of a linear equation against its exact solution, including the error of the cutoff."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from math import log

import numpy as np
from hypothesis import strategies as st

from fnocheck.reference.picard import bounds
from fnocheck.reference.picard.linear_solutions import compute_solution_factor

from ..engine.claim import Extremal, claim
from ..engine.measurements import Inequality, checked, sup
from ..engine.rates import Series
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from . import cases
from .cases import CONDITION, HALF, ONE, PAPER, TENTH, ZERO, Setting, create_relu


@dataclass(frozen=True, kw_only=True)
class LinearRolloutCase:
    """u0 = size cos(kx) with k = `wave`. The equation has F = truth u and the model rho = model u, with L = M = 1."""

    truth: Fraction
    model: Fraction
    horizon: Fraction
    blocks: int
    wave: int = 0
    cutoff: int = 4
    depth: int = 8
    size: Fraction = Fraction(1, 2**16)

    def measure_errors(self, subject: BuiltInSubject) -> tuple[list[float], float, float]:
        """Return each block's error, the local error (10) on the model's states, and one block's rounding tolerance."""
        point_count = 2 * self.cutoff + 2
        rho = create_relu(self.model, self.model)
        setting = Setting(
            grid=(point_count,), cutoff=self.cutoff, depth=self.depth, delta=self.horizon, nonlinearity=cases.IDENTITY
        )
        u0 = float(self.size) * np.cos(2 * np.pi * self.wave * np.arange(point_count) / point_count)
        output = subject.run_picard_rollout(u0, *setting.get_arguments(rho), self.blocks, float(setting.radius))
        predicted = checked(output, (self.blocks, *setting.shape))
        times = [self.horizon * index / setting.steps for index in range(setting.steps + 1)]
        factors = np.array([[compute_solution_factor(self.wave, self.truth, time)] for time in times])
        states = [u0, *predicted[:-1, -1]]
        local_error = max(sup(block - factors * state) for block, state in zip(predicted, states, strict=True))
        errors = [sup(block - factors * factors[-1] ** index * u0) for index, block in enumerate(predicted)]
        return errors, local_error, 2 * setting.rounding(subject, max(sup(predicted), sup(u0)))


_RATES = cases.draw_fraction(-4, 4, 4)
_LINEAR_ROLLOUT_CASES = st.builds(
    LinearRolloutCase,
    truth=_RATES,
    model=_RATES,
    horizon=st.sampled_from([TENTH, HALF, Fraction(1, 64)]),
    blocks=st.integers(2, 16),
    wave=st.integers(0, 3),
    cutoff=st.integers(3, 8),
    depth=st.integers(1, 6),
)
_HYPOTHESES = f"{CONDITION} The data are one small mode and both nonlinearities are linear, so G is known exactly."


@claim(
    id="picard.rollout_exact",
    family=Family.ROLLOUT,
    kind="bound",
    source=f"{PAPER}, Theorem F.10",
    statement="The error on block j against the exact solution, where ε includes the damping by the cutoff, is at "
    "most ε Σ_{r≤j} (1 − δ)⁻ʳ.",
    hypotheses=_HYPOTHESES,
    needs=("run_picard_rollout",),
    # With w = 16/17 and T = 1/64 the ratio is exp(-T) (1 + w) / (1 + 64/63).
    extremal=(
        Extremal(
            LinearRolloutCase(truth=ZERO, model=ZERO, horizon=Fraction(1, 64), blocks=2, wave=1, cutoff=16),
            0.948,
            "F = 0, cos x, N = 16: the cutoff alone, j = 1",
            label="block 1",
        ),
    ),
    pinned=(
        LinearRolloutCase(truth=ONE, model=-HALF, horizon=HALF, blocks=12),
        LinearRolloutCase(truth=ONE, model=ONE, horizon=TENTH, blocks=9, wave=1),
    ),
    strategy=_LINEAR_ROLLOUT_CASES,
    effort=0.5,
)
def check_linear_rollout(subject: BuiltInSubject, case: LinearRolloutCase) -> Iterator[Inequality]:
    errors, local_error, tolerance = case.measure_errors(subject)
    for index, error in enumerate(errors):
        gain = bounds.compute_rollout_gain(bounds.compute_stability_constant(ONE, case.horizon), index)
        yield Inequality(f"block {index}", error, gain * local_error, gain * tolerance)


_SATURATING_CASE = LinearRolloutCase(truth=-ONE, model=ZERO, horizon=TENTH, blocks=10)


@claim(
    id="picard.rollout_dissipative",
    family=Family.ROLLOUT,
    kind="bound",
    source=f"{PAPER}, Remark F.12 (2)",
    statement="If F′ ≤ −λ, the error on block j is at most (1 + (1 − qʲ)/(1 − q))ε with q = exp(−λT), for any model.",
    hypotheses=_HYPOTHESES,
    needs=("run_picard_rollout",),
    # The ratio is (1 - q^(j + 1)) / (2 - q - q^j).
    extremal=(Extremal(_SATURATING_CASE, 0.918, "F = −u against ρ = 0, constant data, j = 9", label="block 9"),),
    pinned=(LinearRolloutCase(truth=-ONE, model=-ONE, horizon=HALF, blocks=12, wave=1, depth=2),),
    strategy=_LINEAR_ROLLOUT_CASES.map(lambda case: replace(case, truth=-abs(case.truth) or -ONE)),
    effort=0.5,
)
def check_dissipative_rollout(subject: BuiltInSubject, case: LinearRolloutCase) -> Iterator[Inequality]:
    errors, local_error, tolerance = case.measure_errors(subject)
    for index, error in enumerate(errors):
        gain = bounds.compute_dissipative_gain(compute_solution_factor(0, case.truth, case.horizon), index)
        yield Inequality(f"block {index}", error, gain * local_error, gain * tolerance)


@claim(
    id="picard.rate_rollout",
    family=Family.RATES,
    kind="rate",
    source=f"{PAPER}, Theorem F.10 and Remark F.12 (2)",
    statement="Over the blocks the error grows at most like (1 − δ)⁻ʲ, and where F′ ≤ −λ it stops growing.",
    hypotheses=f"{_HYPOTHESES} The fit starts at j = 5/δ, where the transient of the first blocks has decayed.",
    needs=("run_picard_rollout",),
    pinned=(
        LinearRolloutCase(truth=ZERO, model=ONE, horizon=HALF, blocks=20),
        replace(_SATURATING_CASE, horizon=HALF, blocks=20),
    ),
    precision="float64",
)
def check_rollout_rate(subject: BuiltInSubject, case: LinearRolloutCase) -> Iterator[Series]:
    is_bounded = case.truth < 0
    yield Series(
        label="F = −u against ρ = 0" if is_bounded else "F = 0 against ρ = Lu",
        variable="block j",
        sizes=range(case.blocks),
        errors=case.measure_errors(subject)[0],
        theory=0 if is_bounded else log(bounds.compute_stability_constant(ONE, case.horizon)),
        margin=0.01 if is_bounded else 0,
        sharp=is_bounded,
        geometric=True,
        asymptotic_from=float(5 / case.horizon),
    )
