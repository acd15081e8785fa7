"""The claims about `heat_solver`: a solver of u_t = Laplacian(u) + F(u), of any scheme, against the exact solution."""

from dataclasses import replace
from fractions import Fraction
from functools import partial
from math import pi

from fnocheck.core.causes import Cause
from fnocheck.reference.picard.nonlinearities import Sine

from ..engine.claim import Claim
from ..families import Family
from . import cases, checks, diagnosis, statements
from .cases import (
    ALLEN_CAHN,
    FISHER,
    ZERO,
    EvolutionCase,
    Wave,
    create_broadband_data,
    create_constant_data,
    create_polynomial,
)

_create_claim = partial(
    Claim,
    family=Family.CONTINUOUS,
    source="Picard paper, (11)",
    hypotheses=statements.HYPOTHESES,
    needs=("heat_solver",),
    explain=diagnosis.diagnose_evolution,
    effort=0.1,
)
_create_agreement_claim = partial(_create_claim, kind="agreement", traits=cases.TRAITS, simpler=cases.shrink_case)

linear = _create_agreement_claim(
    id="stepper.linear",
    statement="For F = 0 and F = λu, each mode below a quarter of the grid decays at its exact rate, in d = 1, 2, "
    "3. Where the scheme has no time error, that holds up to rounding.",
    check=checks.check_agreement,
    cause=Cause.DIFFUSION,
    pinned=tuple(
        EvolutionCase(
            grid=grid,
            waves=create_broadband_data(tuple((side - 1) // 4 for side in grid), 0.8),
            nonlinearity=F,
            horizon=T,
        )
        for grid, F, T in (
            ((8,), ZERO, 0.5),
            ((13,), ZERO, 0.2),
            ((32,), ZERO, 0.05),
            ((45,), create_polynomial(-2), 0.03),
            ((6,), create_polynomial("3/2"), 0.7),
            ((8, 8), ZERO, 0.25),
            ((9, 14), ZERO, 0.1),
            ((12, 7), create_polynomial(1), 0.15),
            ((8, 8, 8), ZERO, 0.15),
            ((5, 9, 6), create_polynomial(-1), 0.25),
        )
    ),
    strategy=cases.draw_evolution(picard=False, linear=True),
)

_TWO_MODE_DATA = (Wave((0,), 0.1), Wave((1,), 0.8, -pi / 2), Wave((2,), 0.3))

nonlinear = _create_agreement_claim(
    id="stepper.nonlinear",
    statement="The solver converges to the solution for Allen-Cahn, Fisher and sine reactions, in d = 1, 2, 3 and at "
    "prime and composite sizes. In some cases the symbol F′(0) − |k|², or h|k|², is almost 0. With "
    "heat_solver_batch, each sample of a batch gets the output that it gets alone.",
    check=checks.check_agreement_and_batches,
    cause=Cause.REACTION,
    pinned=(
        *(
            EvolutionCase(grid=(side,), waves=_TWO_MODE_DATA, nonlinearity=ALLEN_CAHN, horizon=0.025)
            for side in (50, 49, 53, 64)
        ),
        *(
            EvolutionCase(
                grid=(32,),
                waves=create_broadband_data((1,), 0.9),
                nonlinearity=create_polynomial(slope, 0, -1),
                horizon=0.06,
            )
            for slope in (1 + 2**-44, 1 + 2**-16, 2**-44)
        ),
        EvolutionCase(
            grid=(32,),
            waves=create_broadband_data((1,), 0.5),
            nonlinearity=create_polynomial(2**22, -(2**22)),
            horizon=2**-24,
        ),
        EvolutionCase(
            grid=(4,), waves=create_constant_data(0.3), nonlinearity=create_polynomial(2, 0, -2), horizon=1.0
        ),
        EvolutionCase(
            grid=(5,), waves=create_constant_data(-2.5), nonlinearity=Sine(Fraction(-1)), horizon=1.0, steps=9
        ),
        EvolutionCase(
            grid=(32,), waves=create_broadband_data((1,), 0.9), nonlinearity=create_polynomial(3, -3), horizon=0.06
        ),
        EvolutionCase(grid=(37,), waves=create_broadband_data((1,), 0.9), nonlinearity=Sine(Fraction(2)), horizon=0.04),
        EvolutionCase(grid=(24, 24), waves=create_broadband_data((1, 1), 0.8), nonlinearity=FISHER, horizon=0.04),
        EvolutionCase(grid=(17, 22), waves=create_broadband_data((1, 1), 0.8), nonlinearity=ALLEN_CAHN, horizon=0.06),
        EvolutionCase(
            grid=(13, 10, 14), waves=create_broadband_data((1, 1, 1), 0.8), nonlinearity=FISHER, horizon=0.07
        ),
    ),
    strategy=cases.draw_evolution(picard=False, linear=False),
)

end_time = _create_agreement_claim(
    id="stepper.end_time",
    statement="After 1 to 93 short steps the solver is at T, and not a step before or after it.",
    hypotheses=statements.END_TIME_HYPOTHESES,
    check=checks.check_end_time,
    cause=Cause.TIME,
    pinned=cases.END_TIME_CASES,
)

_COARSE_CASE = EvolutionCase(
    grid=(7,), waves=create_broadband_data((1,), 0.9), nonlinearity=create_polynomial(2, 0, -2), horizon=0.5
)

time_order = _create_claim(
    id="stepper.time_order",
    kind="rate",
    statement=statements.TIME_ORDER_STATEMENT,
    hypotheses=statements.TIME_ORDER_HYPOTHESES,
    check=checks.check_time_order,
    cause=Cause.ORDER,
    pinned=(
        _COARSE_CASE,
        replace(_COARSE_CASE, grid=(6,), nonlinearity=create_polynomial(-4), horizon=0.75),
        replace(_COARSE_CASE, grid=(5,), nonlinearity=Sine(Fraction(-3)), horizon=1.0),
        replace(_COARSE_CASE, nonlinearity=create_polynomial(0, 0, -(2**24)), horizon=2**-24),
        replace(
            _COARSE_CASE, grid=(6, 5), waves=create_broadband_data((1, 1), 0.9), nonlinearity=create_polynomial(-2, 1)
        ),
    ),
)

space_order = _create_claim(
    id="stepper.space_order",
    kind="rate",
    statement=statements.SPACE_ORDER_STATEMENT,
    check=checks.check_space_order,
    cause=Cause.ORDER,
    pinned=(
        *cases.SPACE_ORDER_CASES,
        EvolutionCase(
            grid=(24,), waves=create_broadband_data((1,), 0.9), nonlinearity=create_polynomial(3, -3), horizon=0.02
        ),
    ),
)
