"""The convergence of the iterates to the solution as the depth grows."""

from collections.abc import Iterator
from fractions import Fraction

from fnocheck.reference.picard import bounds

from ..engine.claim import Extremal, claim
from ..engine.measurements import Inequality, sup
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from . import cases, oracles
from .cases import CONDITION, FISHER, HALF, NOISE, PAPER, TENTH, Setting, extreme

_HYPOTHESES = f"{CONDITION} u is the fixed point of the discrete scheme, from the oracle."
_PINNED = (
    Setting(grid=(7, 8), cutoff=3, depth=5, nonlinearity=FISHER, initial=NOISE),
    extreme(Fraction(19, 20), steps=1, depth=40),
)
_SETTINGS = cases.settings(depth=12, cutoffs=(6, 2, 1))


def measure_truncation_error(subject: BuiltInSubject, case: Setting) -> float:
    """Return the distance of the subject's iterate from the oracle's discrete fixed point."""
    return sup(case.run(subject) - oracles.compute_fixed_point(case, case.u0))


@claim(
    id="picard.truncation",
    family=Family.TRUNCATION,
    kind="bound",
    source=f"{PAPER}, Lemma 4.1 and Theorem 7.4",
    statement="‖u⁽ˡ⁾ − u‖ ≤ Mδ^ℓ/(1 − δ) in the sup norm.",
    hypotheses=_HYPOTHESES,
    needs=("picard", "etd2"),
    # The ratio is (1 - delta)^2 delta^-l times the sum over k >= l of delta^k / k!.
    extremal=tuple(
        Extremal(extreme(delta, depth=depth), ratio, f"F = Lu, u₀ = R, δ = {delta}, ℓ = {depth}")
        for delta, depth, ratio in ((Fraction(1, 100), 1, 0.985), (TENTH, 2, 0.419), (HALF, 1, 0.324), (HALF, 3, 0.047))
    ),
    pinned=_PINNED,
    strategy=_SETTINGS,
)
def check_geometric_truncation(subject: BuiltInSubject, case: Setting) -> Iterator[Inequality]:
    bound = bounds.compute_truncation_bound(case.nonlinearity.bound, case.contraction, case.depth)
    yield Inequality("‖u⁽ˡ⁾ − u‖", measure_truncation_error(subject, case), bound, case.rounding(subject, sup(case.u0)))


@claim(
    id="picard.truncation_factorial",
    family=Family.TRUNCATION,
    kind="bound",
    source=f"{PAPER}, Lemma 4.1, sharpened",
    statement="‖u⁽ˡ⁾ − u‖ ≤ ‖u₀‖ Σ_{k≥ℓ} δᵏ/k!, up to the O(h²) by which the trapezoid rule overestimates that sum.",
    hypotheses=_HYPOTHESES,
    needs=("picard", "etd2"),
    extremal=tuple(
        Extremal(extreme(delta, depth=depth), 1.0, f"F = Lu, u₀ = R, δ = {delta}, ℓ = {depth}")
        for delta, depth in ((TENTH, 1), (TENTH, 2), (HALF, 2), (HALF, 3))
    ),
    pinned=_PINNED,
    strategy=_SETTINGS,
)
def check_factorial_truncation(subject: BuiltInSubject, case: Setting) -> Iterator[Inequality]:
    amplitude = Fraction(sup(case.u0))
    bound = bounds.compute_factorial_bound(amplitude, case.delta, case.depth)
    discrete_bound = bounds.compute_discrete_factorial_bound(amplitude, case.delta, case.depth, case.steps)
    tolerance = discrete_bound - bound + case.rounding(subject, float(amplitude))
    yield Inequality("‖u⁽ˡ⁾ − u‖", measure_truncation_error(subject, case), bound, tolerance)
