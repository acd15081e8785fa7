"""The cutoffs: de la Vallee Poussin's against Fejer's, and their rates for data of a given smoothness."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from math import sqrt

import numpy as np

from fnocheck.reference.picard import fourier_bounds
from fnocheck.reference.picard.linear_solutions import compute_solution_factor
from fnocheck.reference.picard.operators import OperatorConfig, Taper

from ..engine.claim import claim
from ..engine.measurements import Inequality, compare_output, sup
from ..engine.rates import Series
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from .cases import ALLEN_CAHN, FISHER, IDENTITY, ONE, PAPER, ZERO, FieldPattern, Setting, create_relu
from .operator_cases import ACCURATE
from .rates import SmoothCase, compute_exact_iterate


@claim(
    id="picard.accurate_cutoff",
    family=Family.OPERATORS,
    kind="agreement",
    source=f"{PAPER}, beyond (36)",
    statement="On smooth data, with the same 31 modes per axis, de la Vallée Poussin's cutoff is at least 100 times "
    "more accurate than Fejér's. The reported ratio is its error divided by one hundredth of Fejér's error.",
    hypotheses="Errors are at t = T = 1/8, against the closed form of the iterate without cutoff.",
    needs=("picard", "with_linear"),
    pinned=(
        SmoothCase(
            "1/8 + cos(x)/4 - sin(2*x)/8",
            replace(ALLEN_CAHN, bound=Fraction(5, 4), coefficients=(ONE / 2, ZERO, -ONE / 4)),
        ),
        SmoothCase("1/16 + cos(x)/8 + sin(x - y)/16", replace(FISHER, coefficients=(ONE / 2, -ONE / 2)), dim=2),
    ),
)
def check_accurate_cutoff(subject: BuiltInSubject, case: SmoothCase) -> Iterator[Inequality]:
    setting = case.create_setting(15, 32, steps=16)
    expected = compute_exact_iterate(case, None, 3)
    accurate_error = sup(case.compute_final_values(subject.with_linear(ACCURATE), setting) - expected)
    fejer_error = sup(case.compute_final_values(subject, setting) - expected)
    yield Inequality("the error", accurate_error, fejer_error / 100)


@dataclass(frozen=True)
class UndampedModeCase:
    """u0 = cos(kx) with k = `wave` under the heat equation, up to t = 1 / k^2 in `blocks` blocks."""

    wave: int
    cutoff: int
    blocks: int


@claim(
    id="picard.rollout_undamped",
    family=Family.OPERATORS,
    kind="agreement",
    source=f"{PAPER}, beyond Section 6",
    statement="With default settings, a rollout of any length leaves the modes up to (N + 1)/2 undamped. Fejér's "
    "cutoff damps cos x by 98% over 64 blocks at N = 16.",
    hypotheses="F = 0.",
    needs=("run_default_rollout",),
    pinned=(UndampedModeCase(1, 16, 64), UndampedModeCase(8, 15, 16)),
)
def check_undamped_rollout(subject: BuiltInSubject, case: UndampedModeCase) -> Iterator[Inequality]:
    setting = Setting(grid=(2 * case.cutoff + 2,), cutoff=case.cutoff, steps=1, nonlinearity=IDENTITY)
    u0 = np.cos(2 * np.pi * (case.wave * np.arange(*setting.grid) % setting.grid[0]) / setting.grid[0])
    time = ONE / case.wave**2
    final_state = subject.run_default_rollout(u0, float(time / case.blocks), case.cutoff, case.blocks)
    tolerance = sqrt(2) * case.blocks * setting.step_rounding(subject, 1)
    yield compare_output("the last state", final_state, compute_solution_factor(case.wave, ZERO, time) * u0, tolerance)


@dataclass(frozen=True)
class SmoothnessCase:
    """A taper, and the smoothness s = `order` of the Sobolev ball."""

    taper: Taper
    order: Fraction


@claim(
    id="picard.rate_smoothness",
    family=Family.RATES,
    kind="rate",
    source=f"{PAPER}, Theorem 7.2",
    statement="Over the ball of H^s in d = 1, the worst error of the cutoff falls exactly like N^−(s − 1/2), except "
    "that Fejér's cannot fall faster than 1/N.",
    hypotheses="The worst case over the ball is computed from the model's own multiplier at t = 0, not sampled. At s "
    "= 3/2 Fejér's rate has a logarithmic factor, and is not fitted.",
    needs=("picard", "with_linear"),
    pinned=(
        *(SmoothnessCase("fejer", Fraction(order, 4)) for order in (3, 4, 10)),
        *(SmoothnessCase("vallee-poussin", Fraction(order, 4)) for order in (4, 10, 16)),
    ),
    precision="float64",
)
def check_smoothness_rate(subject: BuiltInSubject, case: SmoothnessCase) -> Iterator[Series]:
    sizes = (8, 16, 32, 64, 128, 256, 512)
    errors = []
    rate = float(case.order) - 0.5
    for size in sizes:
        setting = Setting(grid=(2 * size,), cutoff=size - 1, steps=1, depth=1, nonlinearity=create_relu("1/8", "1/8"))
        u0 = FieldPattern("spike").create_values(setting.grid, Fraction(1, 16))
        output = replace(setting, delta=Fraction(1, 8)).run(subject.with_linear(OperatorConfig(taper=case.taper)), u0)
        multiplier = 16 * np.fft.rfft(output[0])
        errors.append(fourier_bounds.bound_multiplier_error(np.abs(1 - multiplier), float(case.order)))
    yield Series(
        label=f"{case.taper}, s = {float(case.order):g}",
        variable="N + 1",
        sizes=sizes,
        errors=errors,
        theory=-min(1, rate) if case.taper == "fejer" else -rate,
        margin=0.05,
        sharp=True,
        floor=setting.step_rounding(subject, 1) / sqrt(sizes[-1]),
        asymptotic_from=32,
    )
