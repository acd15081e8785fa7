"""The claims about `forced_heat_solver`, which solves u_t = Laplacian(u) + F(t, u), against closed forms."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from fnocheck.core.arrays import Array, Shape
from fnocheck.core.causes import Cause
from fnocheck.reference.picard.forcing import Forcing

from .. import fourier
from ..engine.claim import Claim
from ..engine.measurements import Inequality, sup
from ..engine.protocols.steppers import SupportsForcedHeatSolver
from ..engine.rates import Series
from ..families import Family
from . import checks, statements
from .cases import ZERO, EvolutionCase, Wave, create_broadband_data, create_constant_data
from .comparison import Comparison, Stepper


@dataclass(frozen=True)
class ForcedCase:
    """The problem u_t = Laplacian(u) + forcing(t, u). The other attributes are those of `EvolutionCase`."""

    grid: Shape
    waves: tuple[Wave, ...]
    forcing: Forcing
    horizon: float

    def __post_init__(self) -> None:
        if self.forcing.degree == 2 and any(any(wave.mode) for wave in self.unforced_case.waves):
            raise ValueError(f"for a forcing of degree 2, each of waves must have the mode 0, got {self.waves}")

    @cached_property
    def unforced_case(self) -> EvolutionCase:
        return EvolutionCase(grid=self.grid, waves=self.waves, nonlinearity=ZERO, horizon=self.horizon)


class ForcedComparison(Comparison):
    """A `Comparison` with the forcing's closed form as its oracle."""

    def __init__(self, subject: SupportsForcedHeatSolver, case: ForcedCase) -> None:
        super().__init__(cast(Stepper, subject), case.unforced_case)
        self.method_name = "forced_heat_solver"
        self.reaction = self.forcing = case.forcing

    def compute_exact_coefficients(self, **changes: Any) -> Array:
        case = self.case
        u0 = case.evaluate_initial_datum(tuple(side | 1 for side in case.grid))
        times = np.linspace(0, case.horizon, case.stable_step_count + 1)
        eigenvalues = np.square(fourier.build_wavenumbers(u0.shape)).sum(axis=-1)
        decayed = fourier.compute_coefficients(u0[None]) * np.exp(-np.multiply.outer(times, eigenvalues))
        unforced = fourier.compute_values(decayed, complex_data=False)
        return fourier.compute_coefficients(self.forcing.apply_flow(times.reshape(-1, *[1] * u0.ndim), unforced))

    @cached_property
    def amplitude(self) -> float:
        """A bound on the exact field at all time nodes."""
        coefficients = self.compute_exact_coefficients()
        return sup(np.abs(coefficients).reshape(len(coefficients), -1).sum(axis=1))

    @cached_property
    def _reaction_slopes(self) -> Array:
        """The largest |dF/du| on [-amplitude, amplitude]."""
        degree = self.forcing.degree
        return np.array([degree * abs(self.forcing.strength) * self.amplitude ** (degree - 1)])

    @property
    def _max_change_rate(self) -> float:
        source_rate = 0 if self.forcing.degree else abs(self.forcing.strength) / self.amplitude
        return super()._max_change_rate + abs(self.forcing.frequency) + source_rate


def _check_agreement(subject: SupportsForcedHeatSolver, case: ForcedCase) -> Iterator[Inequality]:
    label = f"the error as h → 0, for F = {case.forcing.expr}"
    yield checks.compare_extrapolation(ForcedComparison(subject, case), label)


def _check_time_order(subject: SupportsForcedHeatSolver, case: ForcedCase) -> Iterator[Series]:
    yield checks.measure_time_order(ForcedComparison(subject, case))


_ORDER_CASES = (
    ForcedCase((4,), create_constant_data(0), Forcing(1, 0, frequency=1), 1.0),
    ForcedCase((5,), create_broadband_data((1,), 0.9), Forcing(2, 1, frequency=4, phase=1), 1.0),
)

_create_claim = partial(
    Claim, family=Family.CONTINUOUS, source="Closed-form solutions", needs=("forced_heat_solver",), cause=Cause.FORCING
)

agreement = _create_claim(
    id="stepper.forcing",
    kind="agreement",
    statement="The solver converges to the solution for F(t, u) = a cos(ωt + φ) uⁿ with n = 0, 1, 2, in d = 1, 2, 3.",
    hypotheses=statements.HYPOTHESES,
    check=_check_agreement,
    pinned=(
        *_ORDER_CASES,
        ForcedCase((4,), create_constant_data(0.25), Forcing(2, 0, frequency=5, phase=1), 1.0),
        ForcedCase((4, 4), create_constant_data(0.5, 2), Forcing(1, 2, frequency=4), 1.0),
        ForcedCase((16,), create_broadband_data((3,), 0.9), Forcing(4, 1, frequency=20, phase=2), 0.125),
        ForcedCase((9, 12), create_broadband_data((2, 2), 0.9), Forcing(3, 0, frequency=15), 0.15),
        ForcedCase((6, 5, 8), create_broadband_data((1, 1, 1), 0.9), Forcing(-2, 1, frequency=10, phase=1), 0.25),
    ),
)

time_order = _create_claim(
    id="stepper.forcing_order",
    kind="rate",
    statement="With a forcing that depends on time, the solver keeps its declared order, so each stage evaluates the "
    "forcing at its own time.",
    hypotheses=statements.TIME_ORDER_HYPOTHESES,
    check=_check_time_order,
    pinned=_ORDER_CASES,
)
