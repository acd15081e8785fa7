"""The Picard FNO against its oracles."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache
from math import exp

import numpy as np
from hypothesis import strategies as st

from fnocheck.reference.picard.linear_solutions import compute_iterate_factor
from fnocheck.reference.picard.nonlinearities import Polynomial, Sine

from ..engine.claim import claim
from ..engine.interface import call
from ..engine.measurements import Array, Inequality, compare_output, sup
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from . import cases, oracles
from .cases import ALLEN_CAHN, CONDITION, FISHER, HALF, NOISE, ONE, PAPER, ZIGZAG, FieldPattern, Setting, StepCase


@claim(
    id="picard.agreement",
    family=Family.AGREEMENT,
    kind="agreement",
    source=f"{PAPER}, Definition F.1",
    statement="On every code path, and for each sample of a batch, the model equals the discrete scheme summed "
    "directly at 128 bits, up to rounding.",
    hypotheses=CONDITION,
    needs=("picard", "picard_batch", "get_code_paths"),
    pinned=(
        Setting(grid=(17,), cutoff=4, depth=3, nonlinearity=ALLEN_CAHN, initial=NOISE),
        Setting(grid=(49,), cutoff=24, steps=7, depth=3, nonlinearity=FISHER, initial=FieldPattern("ramp")),
        Setting(grid=(10,), cutoff=4, steps=67, depth=9, nonlinearity=ZIGZAG, initial=FieldPattern("signs")),
        Setting(grid=(5, 8), cutoff=2, steps=3, depth=4, delta=Fraction(1, 4), nonlinearity=ZIGZAG, initial=NOISE),
        Setting(grid=(8, 5), cutoff=2, steps=1, depth=1, nonlinearity=FISHER, initial=NOISE),
        Setting(grid=(5, 6, 7), cutoff=2, steps=2, depth=3, nonlinearity=Sine(ONE), initial=FieldPattern("ramp")),
        cases.extreme(HALF, depth=4, steps=3),  # the iterates leave the ball of radius R
    ),
    strategy=cases.settings(),
)
def check_agreement(subject: BuiltInSubject, case: Setting) -> Iterator[Inequality]:
    batch = [case, replace(case, initial=FieldPattern("noise", HALF, 1))]
    expected = np.stack([oracles.compute_iterates(sample)[-1] for sample in batch])
    yield compare_output("one sample", case.run(subject), expected[0], case.rounding(subject, sup(case.u0)))
    u0 = np.stack([sample.u0 for sample in batch])
    for name, path in subject.get_code_paths().items():
        output = path.picard_batch(u0, *case.get_arguments())
        yield compare_output(f"a batch, by {name}", output, expected, case.rounding(subject, sup(u0)))


check_cuda_agreement = replace(
    check_agreement,
    id="picard.cuda_agreement",
    statement="On CUDA the model equals the discrete scheme, also at 2¹³ and 2¹⁴ points.",
    pinned=(
        *check_agreement.pinned,
        Setting(grid=(2**13,), cutoff=3, steps=2, nonlinearity=FISHER, initial=FieldPattern("ramp")),
        Setting(grid=(2**14,), cutoff=3, steps=2, nonlinearity=FISHER, initial=FieldPattern("ramp")),
    ),
    cuda=True,
)


@lru_cache(maxsize=2048)
def _compute_exact_step(case: StepCase) -> Array:
    setting = case.setting
    return setting.scheme.apply_map(np.zeros(setting.grid), case.v, setting.nonlinearity.expr).astype(float)


@claim(
    id="picard.duhamel_weights",
    family=Family.AGREEMENT,
    kind="agreement",
    source=f"{PAPER}, (38) and Remark F.3",
    statement="K_N[F(v)] equals the exact integral of the heat kernel against F(v) taken as linear between the time "
    "nodes, also where v is rough in time, and from h|k|² = 1e-9 to 1e3.",
    hypotheses=CONDITION,
    needs=("apply_picard_map", "get_code_paths"),
    pinned=tuple(
        StepCase(Setting(grid=(12,), cutoff=5, steps=2, nonlinearity=cases.create_relu(slope, slope)), NOISE)
        for slope in ("1/160", "1/4", 1, 25, 10**4, 25 * 10**7)
    ),
    strategy=cases.STEP_CASES,
)
def check_duhamel_weights(subject: BuiltInSubject, case: StepCase) -> Iterator[Inequality]:
    setting = case.setting
    tolerance = setting.step_rounding(subject, setting.delta * sup(case.v))
    for name, path in subject.get_code_paths().items():
        actual = setting.apply_map(path, np.zeros(setting.grid), case.v)
        yield compare_output(f"by {name}", actual, _compute_exact_step(case), tolerance)


@dataclass(frozen=True)
class ModeCase:
    """u0 = cos(k.x + 1) / 4 with k = `wave`, and F(u) = rate u, up to T = `horizon`."""

    wave: tuple[int, ...]
    cutoff: int
    rate: Fraction
    horizon: Fraction = Fraction(1, 4)
    depth: int = 3
    steps: int = 64


_MODE_CASES = st.builds(
    ModeCase,
    wave=st.lists(st.integers(-3, 3), min_size=1, max_size=3).map(tuple),
    cutoff=st.integers(1, 4),
    rate=cases.draw_fraction(-4, 4, 2),
    horizon=st.sampled_from([Fraction(1, 4), Fraction(1, 64)]),
    depth=st.integers(1, 6),
    steps=st.sampled_from([16, 33]),
)


@claim(
    id="picard.continuous_modes",
    family=Family.AGREEMENT,
    kind="agreement",
    source=f"{PAPER}, (36)-(39)",
    statement="For F(u) = λu, mode k of the model has the amplitude w·exp(−|k|²t)·Σ_{j<ℓ} (wλt)ʲ/j! of the continuous "
    "problem, with w = m_N(k), up to the error of linear interpolation in time; for λ = 0, up to rounding.",
    hypotheses=CONDITION,
    needs=("picard", "etd2"),
    pinned=(
        ModeCase((1,), 3, Fraction(2)),
        ModeCase((0,), 2, Fraction(-2), depth=2),
        ModeCase((2,), 2, Fraction(0)),
        ModeCase((3,), 2, ONE),
        ModeCase((1, -2), 3, Fraction(2), depth=4),
        ModeCase((1, -1, 2), 2, Fraction(0), steps=5),
    ),
    strategy=_MODE_CASES,
)
def check_continuous_modes(subject: BuiltInSubject, case: ModeCase) -> Iterator[Inequality]:
    grid = tuple(2 * max(case.cutoff, abs(k)) + 1 + axis for axis, k in enumerate(case.wave))
    u0 = np.cos(1 + np.tensordot(2 * np.pi * np.divide(case.wave, grid), np.indices(grid), 1)) / 4
    times = [case.horizon * index / case.steps for index in range(case.steps + 1)]
    factors = [compute_iterate_factor(case.wave, case.cutoff, case.rate, case.depth, t) for t in times]
    expected = np.multiply.outer(factors, u0)
    nonlinearity = Polynomial((case.rate,))
    delta = abs(case.rate) * case.horizon
    setting = Setting(grid=grid, cutoff=case.cutoff, steps=case.steps, delta=delta, nonlinearity=nonlinearity)
    # The error of linear interpolation is h^2 / 8 times the second derivative of F(u), integrated up to T.
    curvature = (sum(k * k for k in case.wave) + abs(case.rate)) ** 2 * exp(delta) / 4
    interpolation_error = setting.growth * delta * (case.horizon / case.steps) ** 2 / 8 * curvature
    phase_error = 2 * np.pi * (sum(map(abs, case.wave)) + 1) * np.finfo(float).eps
    output = call(subject, subject.picard, u0, nonlinearity, float(case.horizon), case.steps, case.cutoff, case.depth)
    tolerance = float(interpolation_error + phase_error + setting.rounding(subject, 1 / 4))
    yield compare_output("one mode", output, expected, tolerance)
