"""Checks the properties that `power_spectrum` has for every binning and normalisation."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from fnocheck.core.arrays import Array, Shape
from fnocheck.core.causes import Cause
from fnocheck.core.errors import ViolationError

from .. import fourier
from ..engine.interface import call
from ..engine.measurements import Equality, Inequality, checked, sup
from ..engine.protocols.utilities import SupportsPowerSpectrum
from ..fourier import Mode, format_mode
from .fields import FieldCase, compute_relative_tolerance

MAX_MODE_COUNT = 256
"""On a grid with more resolved modes, only the lowest ones and those on the axes and diagonals are measured."""

CASES = tuple(
    FieldCase(grid)
    for grid in (
        (16,),
        (15,),
        (12, 12),
        (13, 13),
        (32, 32),
        (33, 33),
        (8, 12),
        (12, 9),
        (8, 8, 8),
        (9, 9, 9),
        (6, 7, 8),
    )
)


@dataclass(frozen=True)
class Contribution:
    """The entry of the spectrum of one wave of amplitude 1. `shell` is None if the spectrum omits the wave."""

    mode: Mode
    shell: int | None
    power: float

    @property
    def squared_radius(self) -> int:
        return sum(k * k for k in self.mode)

    def __str__(self) -> str:
        location = "is omitted" if self.shell is None else f"has the power {self.power:.6g} at index {self.shell}"
        return f"mode {format_mode(self.mode)} {location}"


class SpectrumProbe:
    """Measures `power_spectrum` on one grid.

    Attributes:
        tolerance: the rounding error of an entry, relative to the largest entry.
    """

    def __init__(self, subject: SupportsPowerSpectrum, grid: Shape) -> None:
        self.subject = subject
        self.grid = grid
        self.tolerance = 2 * compute_relative_tolerance(subject, grid)
        output = np.asarray(call(subject, subject.power_spectrum, np.zeros(grid)))
        if output.ndim != 1 or not output.size:
            raise ViolationError(f"the output has shape {output.shape}, expected (shells,)", Cause.MALFORMED)
        self.is_empty_shell = output != output  # the mean of an empty shell is NaN

    def measure_spectrum(self, x: Array) -> Array:
        output = np.asarray(call(self.subject, self.subject.power_spectrum, x))
        if output.shape == self.is_empty_shell.shape:
            output = np.where(self.is_empty_shell, 0, output)
        return checked(output, self.is_empty_shell.shape)

    def measure_contributions(self, modes: list[Mode]) -> list[Contribution]:
        """Return the entry of the cosine of each of `modes`. Raise ViolationError if one has several entries."""
        spectra = np.stack([self.measure_spectrum(fourier.build_wave(mode, self.grid).real) for mode in modes])
        contributions = []
        for mode, spectrum in zip(modes, spectra, strict=True):
            shells = np.flatnonzero(np.abs(spectrum) > self.tolerance * sup(spectra)).tolist()
            if len(shells) > 1 or (spectrum[shells] < 0).any():
                entries = ", ".join(f"{spectrum[shell]:.4g} at index {shell}" for shell in shells[:4])
                raise ViolationError(
                    f"the cosine of mode {format_mode(mode)} on the grid {self.grid} has the power {entries}, "
                    "expected one positive entry"
                )
            contributions.append(Contribution(mode, shells[0] if shells else None, float(spectrum[shells].sum())))
        return contributions


def _select_modes(grid: Shape) -> list[Mode]:
    """Return resolved modes in ascending order, with only one of k and -k."""
    modes = fourier.build_wavenumbers(grid)
    mask = fourier.is_resolved(modes, grid)
    if mask.sum() > MAX_MODE_COUNT:
        frequencies = np.abs(modes)
        is_on_line = ((frequencies == 0) | (frequencies == frequencies.max(axis=-1, keepdims=True))).all(axis=-1)
        mask &= is_on_line | (frequencies.sum(axis=-1) <= 4)
    distinct_modes = {max(mode, tuple(-k for k in mode)): None for mode in fourier.list_modes_by_frequency(mask)}
    return list(distinct_modes)


def check_spectrum(subject: SupportsPowerSpectrum, case: FieldCase) -> Iterator[Inequality | Equality]:
    """Check that each wave has one shell, which its radius determines, and that the powers of waves add."""
    probe = SpectrumProbe(subject, case.grid)
    modes = _select_modes(case.grid)
    contributions = probe.measure_contributions(modes)
    shell_count = len({contribution.shell for contribution in contributions} - {None})
    yield Equality(f"whether the resolved modes of {case.grid} occupy several shells", shell_count > 1, True)
    conflicts = _describe_conflicts(contributions, len(set(case.grid)) == 1, probe.tolerance)
    if conflict := next(conflicts, None):
        raise ViolationError(f"on the grid {case.grid}, {conflict}")
    random = np.random.RandomState(0)
    for scale in (1, 2**-10):
        x = np.zeros(case.grid)
        expected = np.zeros(probe.is_empty_shell.shape)
        for contribution in contributions:
            amplitude = scale * random.uniform(0.5, 1)
            phase = random.uniform(0, 2 * np.pi) if any(contribution.mode) else 0
            x += amplitude * (np.exp(1j * phase) * fourier.build_wave(contribution.mode, case.grid)).real
            expected[contribution.shell or 0] += amplitude**2 * contribution.power
        label = f"a sum of waves of amplitude up to {scale:.3g} on {case.grid}, against the sum of their powers"
        yield Inequality(label, sup(probe.measure_spectrum(x) - expected), probe.tolerance * float(expected.sum()))


def _describe_conflicts(contributions: list[Contribution], is_square: bool, tolerance: float) -> Iterator[str]:
    """Describe the modes whose entries contradict a binning by radius.

    On a grid that is not square, the radius depends on whether the axes have equal lengths or equal spacings. Only
    reflections are then compared. Other modes of equal radius may be on the boundary between two shells.
    """
    for first, second in combinations(contributions, 2):
        is_reflection = list(map(abs, first.mode)) == list(map(abs, second.mode))
        has_equal_radius = is_reflection or (is_square and first.squared_radius == second.squared_radius)
        has_equal_power = abs(first.power - second.power) <= tolerance * (first.power + second.power)
        if has_equal_radius and (not has_equal_power if first.shell == second.shell else is_reflection):
            yield f"{first}, but {second}"
    if not is_square:
        return
    counted = [(entry, entry.shell) for entry in contributions if entry.shell is not None]
    for (inner, inner_shell), (outer, outer_shell) in product(counted, repeat=2):
        if inner.squared_radius < outer.squared_radius and inner_shell > outer_shell:
            yield f"{inner}, but {outer}"
    radii = [entry.squared_radius for entry, _ in counted]
    for entry in contributions:
        if entry.shell is None and min(radii) < entry.squared_radius < max(radii):
            yield f"{entry}, but lower and higher modes are not"
