"""The subject's output as its time step h goes to 0, the oracle's solution, and the tolerance between the two.

The constant in a scheme's O(h^p) error is not known in advance, so it is measured: the subject runs at four step sizes,
and the tolerance is the difference that remains between its extrapolated outputs. For a scheme without time error, only
the rounding tolerance remains.
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import pairwise
from math import exp, pi, sqrt
from typing import Any

import numpy as np

from fnocheck.reference.picard import method_of_lines

from .. import fourier
from ..engine.interface import call, get_declarations
from ..engine.measurements import Array, checked, sup
from ..engine.protocols.steppers import SupportsHeatSolver, SupportsPicard
from ..engine.rounding import count_summation_roundings, get_unit_roundoff
from .cases import EvolutionCase

_REFINEMENT_FACTORS = (1, 2, 4, 8)

type Stepper = SupportsHeatSolver | SupportsPicard
"""A subject with the method that the case selects: `picard` if the case has a cutoff, and otherwise `heat_solver`."""


@lru_cache(maxsize=256)
def _compute_exact_coefficients(case: EvolutionCase) -> Array:
    """Return the oracle's Fourier coefficients, (time nodes, *grid), with each side rounded up to an odd number."""
    times = np.linspace(0, case.horizon, case.stable_step_count + 1).tolist()
    u0 = case.evaluate_initial_datum(tuple(side | 1 for side in case.grid))
    return method_of_lines.compute_trajectory(u0, case.nonlinearity, times, case.cutoff, case.depth)


@dataclass(frozen=True)
class Extrapolation:
    """An estimate of a field at h = 0, and a bound on the error of that estimate."""

    value: Array
    tolerance: float


class Comparison:
    """One case on one subject.

    A field is (time nodes, *grid). The nodes are those of `stable_step_count` steps for `picard`, and T alone for
    `heat_solver`.

    Attributes:
        order: the order in time that the subject declares for the method.
        reaction: the argument F of the method.
    """

    def __init__(self, subject: Stepper, case: EvolutionCase) -> None:
        self.subject = subject
        self.case = case
        self.declarations = get_declarations(subject)
        self.reaction: Any = case.nonlinearity
        self.is_picard = case.cutoff is not None
        self.method_name = "picard" if self.is_picard else "heat_solver"
        solver_order = None if self.is_picard else self.declarations.solver_order
        self.order = solver_order or self.declarations.time_order

    def run_subject(self, step_count: int) -> Array:
        """Return the subject's output, with `step_count` + 1 time nodes for `picard` and one for `heat_solver`."""
        output = self.call_method(self.method_name, self.u0, step_count)
        return output if self.is_picard else output[None]

    def call_method(self, name: str, u0: Array, step_count: int) -> Array:
        """Call the subject's method `name` on `u0`, which may have a leading batch axis."""
        case = self.case
        picard_arguments = (case.cutoff, case.depth) if self.is_picard else ()
        time_shape = (step_count + 1,) if self.is_picard else ()
        method = getattr(self.subject, name)
        output = call(self.subject, method, u0, self.reaction, case.horizon, step_count, *picard_arguments)
        return checked(output, (*u0.shape[: -len(case.grid)], *time_shape, *case.grid))

    @cached_property
    def u0(self) -> Array:
        """The initial datum at the subject's nodes, (*grid)."""
        return self.case.evaluate_initial_datum(self.case.grid, self.declarations.node_offset)

    @cached_property
    def refinements(self) -> list[Array]:
        """The subject's fields for 1, 2, 4 and 8 times `stable_step_count` steps."""
        return [self.run_subject(self.case.stable_step_count * factor)[::factor] for factor in _REFINEMENT_FACTORS]

    def extrapolate(self, refinements: list[Array] | None = None) -> Extrapolation:
        """Apply Richardson extrapolation to `self.refinements`, or to a quantity computed from each of them.

        If the estimates converge at order 1 or more, the last one is nearer to the limit than to its predecessor. The
        tolerance never exceeds the error of a first-order scheme, so that a noisy subject cannot enlarge it.
        """
        weight = 2**self.order
        first, second, third = (
            (weight * fine - coarse) / (weight - 1) for coarse, fine in pairwise(refinements or self.refinements)
        )
        step_count = _REFINEMENT_FACTORS[-1] * self.case.stable_step_count
        measured_error = 2 * max(sup(third - second), sup(second - first) / (2 * weight))
        time_tolerance = min(measured_error, self.compute_first_order_tolerance(step_count))
        rounding_tolerance = (weight + 1) / (weight - 1) * self.compute_rounding_tolerance(step_count)
        return Extrapolation(third, time_tolerance + rounding_tolerance)

    def compute_exact_coefficients(self, **changes: Any) -> Array:
        """Return the oracle's coefficients, (time nodes, *odd grid), for the case with `changes` to its fields."""
        return _compute_exact_coefficients(replace(self.case, **changes))

    def compute_exact(self, **changes: int | None) -> Array:
        """Return the oracle's field at the subject's nodes, for the case with `changes` to its depth or cutoff."""
        coefficients = self.compute_exact_coefficients(**changes)
        field = coefficients if self.is_picard else coefficients[-1:]
        for side in self.case.grid:  # each contraction moves the transformed axis to the end
            frequencies = fourier.build_wavenumbers((side | 1,))[:, 0]
            cycles = np.outer(frequencies, np.arange(side) + self.declarations.node_offset) % side / side
            field = np.tensordot(field, np.exp(2j * pi * cycles), (1, 0))
        return np.asarray(field.real)

    @cached_property
    def exact(self) -> Array:
        """The oracle's field for the unchanged case."""
        return self.compute_exact()

    @cached_property
    def amplitude(self) -> float:
        """A bound on the initial datum and on the exact field."""
        return max(sum(abs(wave.amplitude) for wave in self.case.waves), sup(self.exact))

    @cached_property
    def _reaction_slopes(self) -> Array:
        """The difference quotients of F on [-amplitude, amplitude]."""
        u = np.linspace(-self.amplitude, self.amplitude, 65)
        return np.asarray(np.diff(self.case.nonlinearity(u)) / np.diff(u))

    @property
    def _error_amplification(self) -> float:
        """The largest factor by which the equation amplifies an error up to T."""
        return exp(self.case.horizon * max(0, self._reaction_slopes.max()))

    @property
    def _max_change_rate(self) -> float:
        """A bound on the solution's relative rate of change. A nonlinear F doubles the data's frequencies."""
        max_eigenvalue = max(sum(k * k for k in wave.mode) for wave in self.case.waves)
        is_nonlinear = np.ptp(self._reaction_slopes) > 1e-9
        return max_eigenvalue * (4 if is_nonlinear else 1) + sup(self._reaction_slopes)

    def compute_first_order_tolerance(self, step_count: int) -> float:
        """Return four times the error bound of Euler's method with `step_count` steps."""
        relative_change = self._max_change_rate * self.case.horizon
        return 2 * self._error_amplification * self.amplitude * relative_change**2 / step_count

    def compute_rounding_tolerance(self, step_count: int) -> float:
        """Return the bound on the rounding error after `step_count` steps.

        Each step repeats eight roundings of its weights and tables, and the float64 rounding of their phases. The
        roundings of the sums in its transforms are independent from step to step.
        """
        grid = self.case.grid
        unit_roundoff = get_unit_roundoff(self.subject)
        repeated_error = unit_roundoff * 8 + 2.0**-53 * 2 * pi * sum(grid)
        independent_error = unit_roundoff * 2 * sum(map(count_summation_roundings, grid))
        relative_error = repeated_error * step_count + independent_error * sqrt(step_count)
        return self._error_amplification * self.amplitude * relative_error

    def compute_space_tolerance(self, spectral: bool = False) -> float:
        """Return the bound on the oracle's error plus that of the subject's discretisation in space.

        A spectral method may drop every mode from a quarter of a side on, which is the strictest dealiasing rule. A
        method of order q also has the relative error (|k| dx)^q in the decay and reaction of each mode. With
        `spectral`, that term is omitted whatever the subject declares.
        """
        case = self.case
        magnitudes = np.abs(self.compute_exact_coefficients()).max(axis=0)
        frequencies = np.abs(fourier.build_wavenumbers(magnitudes.shape))
        error = 0 if self.is_picard else 4 * magnitudes[(4 * frequencies >= case.grid).any(axis=-1)].sum()
        space_order = self.declarations.space_order
        if space_order and not spectral:
            relative_errors = (2 * pi * frequencies / case.grid).max(axis=-1).clip(max=1) ** space_order
            rates = np.square(frequencies).sum(axis=-1) + sup(self._reaction_slopes)
            error += case.horizon * (magnitudes * rates * relative_errors).sum()
        return float(self._error_amplification * (error + method_of_lines.RELATIVE_ACCURACY * self.amplitude))
