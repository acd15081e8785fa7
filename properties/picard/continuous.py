"""A Picard FNO with any time-stepping rule, against Definition F.1 in continuous time."""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from functools import partial

from fnocheck.core.causes import Cause
from fnocheck.reference.picard import bounds
from fnocheck.reference.picard.nonlinearities import Sine

from ..engine.claim import Claim, Extremal
from ..engine.measurements import Inequality, sup
from ..engine.protocols.steppers import SupportsPicard
from ..families import Family
from ..stepper import cases, checks, diagnosis, statements
from ..stepper.cases import (
    ALLEN_CAHN,
    FISHER,
    ZERO,
    EvolutionCase,
    Reaction,
    Wave,
    create_broadband_data,
    create_constant_data,
    create_polynomial,
)
from ..stepper.comparison import Comparison
from .cases import PAPER


def _create_case(
    grid: tuple[int, ...], cutoff: int, depth: int, F: Reaction, horizon: float, max_wavenumber: int | None = None
) -> EvolutionCase:
    """Return a case whose data have every mode up to `max_wavenumber` (by default `cutoff`), and amplitude R."""
    max_wavenumbers = tuple(min(max_wavenumber or cutoff, (side - 1) // 2) for side in grid)
    waves = create_broadband_data(max_wavenumbers, 1 - horizon * float(F.lipschitz))
    return EvolutionCase(grid=grid, waves=waves, nonlinearity=F, horizon=horizon, cutoff=cutoff, depth=depth)


def _create_extremal_case(delta: float, depth: int) -> EvolutionCase:
    """Return the case with F(u) = u, T = `delta` and the constant u0 = R."""
    waves = create_constant_data((1 - delta) * (1 - 2**-20))  # within R, also when rounded
    return EvolutionCase(
        grid=(5,), waves=waves, nonlinearity=create_polynomial(1), horizon=delta, cutoff=1, depth=depth
    )


_create_claim = partial(
    Claim,
    family=Family.CONTINUOUS,
    source=f"{PAPER}, Definition F.1",
    hypotheses=f"Condition (12), with M = 1, on a grid where F(u) does not alias. {statements.HYPOTHESES}",
    needs=("picard",),
    explain=diagnosis.diagnose_evolution,
    effort=0.1,
)
_create_agreement_claim = partial(
    _create_claim, kind="agreement", traits=cases.PICARD_TRAITS, simpler=cases.shrink_case
)

check_linear = _create_agreement_claim(
    id="picard.continuous_linear",
    statement="For F = 0 and F = λu, every mode has its Fejér weight and its decay at every time, and those beyond the "
    "cutoff vanish, in d = 1, 2, 3. Where the scheme has no time error, that holds up to rounding.",
    check=checks.check_agreement,
    cause=Cause.DIFFUSION,
    pinned=(
        _create_case((8,), 2, 1, ZERO, 0.5, max_wavenumber=3),
        _create_case((7,), 3, 2, ZERO, 0.3),
        _create_case((5,), 0, 2, ZERO, 0.3, max_wavenumber=1),
        _create_case((32,), 12, 1, ZERO, 0.03, max_wavenumber=15),
        _create_case((13,), 3, 3, create_polynomial(-2), 0.2, max_wavenumber=4),
        _create_case((8, 8), 2, 1, ZERO, 0.25, max_wavenumber=3),
        _create_case((5, 8), 2, 3, ZERO, 0.3),
        _create_case((11, 9), 2, 2, create_polynomial(3), 0.15),
        _create_case((6, 6, 6), 2, 2, ZERO, 0.25),
        _create_case((7, 5, 6), 1, 4, create_polynomial(2), 0.25, max_wavenumber=2),
    ),
    strategy=cases.draw_evolution(picard=True, linear=True),
)

check_nonlinear = _create_agreement_claim(
    id="picard.continuous_nonlinear",
    statement="At every time the model converges to the iterate of the continuous problem, for Allen-Cahn, Fisher and "
    "sine reactions: at depths 1 to 20, in d = 1, 2, 3, and at prime and composite sizes. With picard_batch, each "
    "sample of a batch has the same output as in a call of its own.",
    check=checks.check_agreement_and_batches,
    cause=Cause.REACTION,
    pinned=(
        *(_create_case((side,), 2, depth, FISHER, 1 / 6) for side, depth in ((16, 1), (9, 2), (13, 3), (10, 20))),
        _create_case((17,), 3, 4, ALLEN_CAHN, 1 / 8, max_wavenumber=4),
        _create_case((50,), 3, 3, ALLEN_CAHN, 0.02),
        replace(_create_case((37,), 2, 3, Sine(Fraction(12)), 1 / 24), steps=15),
        replace(
            _create_extremal_case(0.1, 3), nonlinearity=create_polynomial(1, 1, -1), waves=create_constant_data(-0.39)
        ),
        _create_case((9,), 2, 4, create_polynomial(2**22, -(2**22)), 2**-25),
        _create_case((12, 12), 2, 2, ALLEN_CAHN, 1 / 9),
        _create_case((9, 14), 2, 5, FISHER, 1 / 8),
        _create_case((5, 8, 7), 1, 3, FISHER, 1 / 6),
    ),
    strategy=cases.draw_evolution(picard=True, linear=False),
)


def _check_last_step(subject: SupportsPicard, case: EvolutionCase) -> Iterator[Inequality]:
    deep = Comparison(subject, case)
    shallow = Comparison(subject, replace(case, depth=max(1, (case.depth or 1) - 1)))
    increments = [last - previous for last, previous in zip(deep.refinements, shallow.refinements, strict=True)]
    increment = deep.extrapolate(increments)
    error = sup(increment.value - (deep.exact - shallow.exact))
    tolerance = 2 * (increment.tolerance + deep.compute_space_tolerance())
    yield Inequality(f"u⁽ˡ⁾ − u⁽ˡ⁻¹⁾ for ℓ = {case.depth}", error, tolerance)


check_depth = _create_agreement_claim(
    id="picard.continuous_depth",
    statement="The increment of the last Picard step equals that of the continuous problem, at depths 2 to 12. So the "
    "depth is exact, also where the error of the time steps exceeds that increment.",
    check=_check_last_step,
    cause=Cause.DEPTH,
    pinned=tuple(replace(_create_extremal_case(0.95, depth), steps=16) for depth in (2, 3, 4, 5, 6, 7, 9, 11, 12)),
)

check_end_time = _create_agreement_claim(
    id="picard.end_time",
    statement="With 1 to 93 short steps, output i belongs to the time iT/steps, from 0 to T.",
    hypotheses=statements.END_TIME_HYPOTHESES,
    check=checks.check_end_time,
    cause=Cause.TIME,
    pinned=tuple(replace(case, cutoff=1, depth=3) for case in cases.END_TIME_CASES),
)

check_time_order = _create_claim(
    id="picard.time_order",
    kind="rate",
    statement=statements.TIME_ORDER_STATEMENT,
    hypotheses=statements.TIME_ORDER_HYPOTHESES,
    check=checks.check_time_order,
    cause=Cause.ORDER,
    pinned=(
        _create_case((9,), 2, 4, create_polynomial(-1), 0.5),
        replace(_create_extremal_case(0.9, 8), nonlinearity=create_polynomial(-1)),
        replace(_create_case((9,), 2, 3, create_polynomial(0, 1), 0.25), waves=(Wave((1,), 0.49, 1.0),)),
        _create_case((5, 6), 1, 3, create_polynomial("1/2", "1/4"), 0.5),
        # Weights that suffer cancellation for small h |k|^2 lose their order in this case.
        _create_case((9,), 2, 4, create_polynomial(-(2**24)), 2**-25),
    ),
)

check_space_order = _create_claim(
    id="picard.space_order",
    kind="rate",
    statement=statements.SPACE_ORDER_STATEMENT,
    check=checks.check_space_order,
    cause=Cause.ORDER,
    pinned=tuple(replace(case, cutoff=1, depth=2) for case in cases.SPACE_ORDER_CASES),
)


def _compute_delta(case: EvolutionCase) -> Fraction:
    return Fraction(case.horizon) * case.nonlinearity.lipschitz


def _check_output_bound(subject: SupportsPicard, case: EvolutionCase) -> Iterator[Inequality]:
    comparison = Comparison(subject, case)
    limit = comparison.extrapolate()
    tolerance = limit.tolerance + comparison.compute_space_tolerance()
    yield Inequality("‖u⁽ˡ⁾‖", sup(limit.value), case.nonlinearity.bound, tolerance)


def _check_stability(subject: SupportsPicard, case: EvolutionCase) -> Iterator[Inequality]:
    halved_case = replace(case, waves=tuple(replace(wave, amplitude=wave.amplitude / 2) for wave in case.waves))
    comparison = Comparison(subject, case)
    first = comparison.extrapolate()
    second = Comparison(subject, halved_case).extrapolate()
    distance = sum(abs(wave.amplitude) for wave in halved_case.waves)
    bound = float(bounds.compute_stability_constant(Fraction(1), _compute_delta(case))) * distance
    tolerance = first.tolerance + second.tolerance + 2 * comparison.compute_space_tolerance()
    yield Inequality("‖G u₀ − G v₀‖", sup(first.value - second.value), bound, tolerance)


def _check_truncation(subject: SupportsPicard, case: EvolutionCase) -> Iterator[Inequality]:
    comparison = Comparison(subject, case)
    limit = comparison.extrapolate()
    tolerance = limit.tolerance + comparison.compute_space_tolerance()
    bound = float(bounds.compute_truncation_bound(case.nonlinearity.bound, _compute_delta(case), case.depth or 1))
    yield Inequality("‖u⁽ˡ⁾ − u‖", sup(limit.value - comparison.compute_exact(depth=None)), bound, tolerance)


_create_bound_claim = partial(
    _create_claim,
    kind="bound",
    cause=Cause.REACTION,
    strategy=cases.draw_evolution(picard=True, linear=False),
    effort=0.05,
)
_EXTREMAL_CASES = tuple(
    Extremal(_create_extremal_case(delta, 12), ratio, f"F = u, constant data, δ = {delta}")
    for delta, ratio in ((0.1, 0.995), (0.5, 0.824))
)

check_output_bound = _create_bound_claim(
    id="picard.continuous_ball",
    source=f"{PAPER}, Remark F.2",
    statement="As h → 0, the output stays within M.",
    check=_check_output_bound,
    extremal=_EXTREMAL_CASES,
)
check_stability = _create_bound_claim(
    id="picard.continuous_stability",
    source=f"{PAPER}, Proposition 3.2",
    statement="As h → 0, ‖G u₀ − G v₀‖ ≤ ‖u₀ − v₀‖/(1 − δ), with the data's distance taken as the sum of its modes.",
    check=_check_stability,
    extremal=_EXTREMAL_CASES,
)
check_truncation = _create_bound_claim(
    id="picard.continuous_truncation",
    source=f"{PAPER}, Lemma 4.1",
    statement="As h → 0, ‖u⁽ˡ⁾ − u‖ ≤ Mδ^ℓ/(1 − δ), with u the solution of the continuous problem with this cutoff.",
    check=_check_truncation,
    extremal=tuple(
        Extremal(_create_extremal_case(delta, depth), ratio, f"F = u, u₀ = R, δ = {delta}, ℓ = {depth}")
        for delta, depth, ratio in ((0.1, 1, 0.852), (0.1, 2, 0.419), (0.5, 3, 0.047))
    ),
)
