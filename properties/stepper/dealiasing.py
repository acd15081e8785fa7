"""The claims about a `heat_solver` that declares its quadratic terms free of aliasing.

With F(u) = u^2, the wave of a mode p generates only the multiples of p. If the grid does not resolve 2p, any content
of the bins other than -p, 0 and p is an alias.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import ceil, log2, pi

import numpy as np

from fnocheck.core.arrays import Array, Shape
from fnocheck.core.causes import Cause

from .. import fourier
from ..engine.claim import Claim
from ..engine.interface import get_declarations
from ..engine.measurements import Equality, Inequality
from ..engine.protocols.steppers import SupportsHeatSolver
from ..families import Family
from ..fourier import Mode, format_mode
from . import cases
from .cases import EvolutionCase, Wave
from .comparison import Comparison

MIN_SIDE = 8
STEP_COUNT = 2

_MAX_AMPLITUDE = 3
"""A bound on the solution, which starts from at most two waves of amplitude 1."""


@dataclass(frozen=True)
class AliasingCase:
    """A grid, and the axis along which the frequencies vary."""

    grid: Shape
    axis: int

    def __post_init__(self) -> None:
        if not 0 <= self.axis < len(self.grid) or min(self.grid) < MIN_SIDE:
            raise ValueError(f"axis must index a grid with sides >= {MIN_SIDE}, got {self.axis} and {self.grid}")

    def build_mode(self, frequency: int, other_frequency: int = 0) -> Mode:
        return tuple(frequency if axis == self.axis else other_frequency for axis in range(len(self.grid)))


class _SquareProbe:
    """Runs a few short steps with F(u) = u^2 on one grid."""

    def __init__(self, subject: SupportsHeatSolver, grid: Shape) -> None:
        self.subject = subject
        step = 2.0 ** -ceil(log2(sum((side // 2) ** 2 for side in grid)))
        square = cases.create_polynomial(0, 1)
        self.case = EvolutionCase(grid=grid, waves=(), nonlinearity=square, horizon=STEP_COUNT * step, steps=STEP_COUNT)
        comparison = Comparison(subject, self.case)
        comparison.amplitude = _MAX_AMPLITUDE
        self.tolerance = 2 * comparison.compute_rounding_tolerance(STEP_COUNT)

    def compute_spectrum(self, *modes: Mode, phase: float = 0) -> Array:
        """Return the final coefficients, (*grid), for the sum of the cosines of `modes` as the initial datum."""
        case = replace(self.case, waves=tuple(Wave(mode, 1.0, phase) for mode in modes))
        return np.asarray(fourier.compute_coefficients(Comparison(self.subject, case).run_subject(STEP_COUNT))[0])

    def is_read(self, mode: Mode) -> bool:
        """Return whether F receives `mode`, whose square then changes the mean."""
        return bool(abs(self.compute_spectrum(mode).flat[0]) > self.tolerance)

    def is_written(self, mode: Mode) -> bool:
        """Return whether the product of two waves of about half its frequency generates `mode`."""
        half = tuple(k // 2 for k in mode)
        remainder = tuple(k - k // 2 for k in mode)
        return bool(abs(self.compute_spectrum(half, remainder)[mode]) > self.tolerance)

    def measure_aliases(self, mode: Mode) -> Array:
        """Return the magnitude, (*grid), of what the wave of `mode` generates in the resolved bins by aliasing.

        In the bins of -p, 0 and p, that is the part which does not follow a shift of the wave by the phase pi/3.
        """
        spectrum = self.compute_spectrum(mode)
        shifted_spectrum = self.compute_spectrum(mode, phase=pi / 3)
        for multiple in (-1, 0, 1):
            index = tuple(multiple * k for k in mode)
            spectrum[index] = (spectrum[index] - shifted_spectrum[index] * np.exp(-1j * multiple * pi / 3)) / 2
        grid = self.case.grid
        return np.asarray(np.abs(spectrum) * fourier.is_resolved(fourier.build_wavenumbers(grid), grid))


def _check_aliasing(subject: SupportsHeatSolver, case: AliasingCase) -> Iterator[Inequality | Equality]:
    probe = _SquareProbe(subject, case.grid)
    side = case.grid[case.axis]
    yield Equality("whether F acts on the frequency 1", probe.is_read(case.build_mode(1)), True)
    for frequency in range(side // 4 + 1, (side + 1) // 2):
        for mode in dict.fromkeys([case.build_mode(frequency), case.build_mode(frequency, 1)]):
            magnitudes = probe.measure_aliases(mode)
            index = np.unravel_index(magnitudes.argmax(), case.grid)
            alias = fourier.convert_index_to_mode(tuple(map(int, index)), case.grid)
            # A rule may filter only the input of F, or only its output. It then guarantees nothing outside its band.
            if magnitudes[alias] <= probe.tolerance or (probe.is_written(mode) and probe.is_read(alias)):
                label = f"the square of mode {format_mode(mode)} on the grid {case.grid} aliases into mode "
                yield Inequality(label + format_mode(alias), float(magnitudes[alias]), probe.tolerance)


def _check_retained_fraction(subject: SupportsHeatSolver, case: AliasingCase) -> Iterator[Equality]:
    probe = _SquareProbe(subject, case.grid)
    side = case.grid[case.axis]
    cutoff = (get_declarations(subject).retained_fraction or 1) * side / 2
    for frequency in range(2, (side + 1) // 2):
        if not np.isclose(frequency, cutoff):
            mode = case.build_mode(frequency)
            label = f"whether F generates mode {format_mode(mode)} on {case.grid}, with the cutoff {cutoff:.4g}"
            yield Equality(label, probe.is_written(mode), frequency < cutoff)


_create_claim = partial(
    Claim,
    family=Family.CONTINUOUS,
    kind="agreement",
    source="The convolution theorem",
    pinned=tuple(
        AliasingCase(grid, axis)
        for grid in ((16,), (12,), (15,), (18,), (23,), (32,), (16, 16), (14, 11), (10, 10, 10), (8, 11, 10))
        for axis in range(len(grid))
    ),
    traits={
        **{f"d = {dim}": f"dim == {dim}" for dim in (1, 2, 3)},
        "d > 1": "dim > 1",
        "the axis is odd": "grid[axis] % 2 == 1",
        "the axis is the last": "axis == dim - 1",
        "the axis is not the last": "axis < dim - 1",
        "the size of the axis is a multiple of 3": "grid[axis] % 3 == 0",
    },
)

aliasing = _create_claim(
    id="stepper.dealiasing",
    statement="For F = u², no mode that the solver retains aliases into a mode that F receives, along any axis.",
    hypotheses="The subject sets alias_free. Its rule may be a mask on the input or the output of F, or zero padding.",
    check=_check_aliasing,
    needs=("heat_solver", "alias_free"),
    cause=Cause.ALIASING,
)

retained_fraction = _create_claim(
    id="stepper.retained_fraction",
    statement="Along each axis of N points, F generates the frequencies below retained_fraction · N/2 and none above.",
    hypotheses="The subject pins retained_fraction. A frequency at the cutoff may be generated or not.",
    check=_check_retained_fraction,
    needs=("heat_solver", "retained_fraction"),
    cause=Cause.CONVENTION,
)
