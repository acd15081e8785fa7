"""Test fields for the utilities, and the comparison of a linear utility with its exact result."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import pi, prod
from typing import Any

import numpy as np
from hypothesis import strategies as st

from fnocheck.core.arrays import Array, Shape
from fnocheck.core.causes import Cause
from fnocheck.core.errors import ViolationError

from .. import fourier
from ..engine.claim import Subject
from ..engine.interface import call, get_declarations
from ..engine.measurements import Diagnosis, Inequality, checked, sup
from ..engine.rounding import count_summation_roundings, get_unit_roundoff
from ..noise import NoiseGenerator

MAX_POINT_COUNT = 2**20
MAX_DIAGNOSED_MODE_COUNT = 256

TRAITS = {
    **{f"d = {dim}": f"dim == {dim}" for dim in (1, 2, 3)},
    "d > 1": "dim > 1",
    "an axis is odd": "any(grid % 2 == 1)",
    "an axis is even": "any(grid % 2 == 0)",
    "the last axis is odd": "grid[-1] % 2 == 1",
    "an axis before the last is odd": "any(grid[:-1] % 2 == 1)",
    "the grid is not square": "any(grid != grid[0])",
}


@dataclass(frozen=True)
class FieldCase:
    """The grid of a real field."""

    grid: Shape

    def __post_init__(self) -> None:
        validate_grid("grid", self.grid)


def validate_grid(name: str, grid: Shape) -> None:
    if not 1 <= len(grid) <= 3 or min(grid) < 3 or prod(grid) > MAX_POINT_COUNT:
        raise ValueError(f"{name} must have 1 to 3 sides >= 3, and at most {MAX_POINT_COUNT} points, got {grid}")


def draw_grid(dim: int) -> st.SearchStrategy[Shape]:
    return st.tuples(*[st.integers(3, (64, 20, 10)[dim - 1])] * dim)


def compute_relative_tolerance(subject: Subject, *grids: Shape) -> float:
    """Return the rounding error of a transform on each of `grids`, which may be a product with a matrix of waves."""
    rounding_count = sum(count_summation_roundings(side) + 2 * pi * min(side, 64) for grid in grids for side in grid)
    return get_unit_roundoff(subject) * rounding_count


def sample_spectrum(mask: Array) -> Array:
    """Return the coefficients, (*grid), of real noise with a root mean square of about 1, set to 0 outside `mask`."""
    noise = NoiseGenerator(0).sample_field((1, *mask.shape), complex_data=False)
    return np.asarray(fourier.compute_coefficients(noise)[0] * mask)


def compute_norm(spectrum: Array) -> float:
    """Return the root mean square of the field with the coefficients `spectrum`."""
    return float(np.linalg.norm(spectrum))


@dataclass(frozen=True)
class LinearUtility:
    """A method of a subject with fixed arguments, as a map between spectra.

    Attributes:
        arguments: the arguments after the field.
        gain: the largest factor on any mode, which also amplifies the rounding error of the input.
        description: names the arguments in messages.
    """

    subject: Subject
    method: Callable[..., Any]
    arguments: tuple[Any, ...]
    grid: Shape
    out_shape: Shape
    gain: float
    description: str

    @property
    def tolerance(self) -> float:
        """The bound on the root mean square error, for an input whose root mean square is at most 1."""
        return self.gain * compute_relative_tolerance(self.subject, self.grid, self.out_shape)

    def apply(self, spectrum: Array) -> Array:
        """Return the output spectrum, (*out_shape), for the real part of the field with the coefficients `spectrum`."""
        x = fourier.compute_values(spectrum[None], complex_data=False)[0]
        output = checked(call(self.subject, self.method, x, *self.arguments), self.out_shape)
        return np.asarray(fourier.compute_coefficients(output[None])[0])

    def compare_modes(self, mask: Array, predict: Callable[[Array], Array]) -> Iterator[Inequality]:
        """Compare `apply` with `predict` on noise in the bins of `mask`, (*grid).

        Raises:
            ViolationError: if the error is that of float32, or if a single mode shows it.
        """
        spectrum = sample_spectrum(mask)
        error = compute_norm(self.apply(spectrum) - predict(spectrum))
        if error > self.tolerance:
            if get_declarations(self.subject).dtype == "float64" and error <= 2**29 * self.tolerance:
                diagnosis = Diagnosis.from_relative_error("float64", error / self.gain, self.description)
                raise ViolationError(diagnosis.message, Cause.PRECISION)
            self._find_wrong_mode(mask, predict, max(self.tolerance, error / 16))
        yield Inequality(f"noise in the resolved modes ({self.description})", error, self.tolerance)

    def _find_wrong_mode(self, mask: Array, predict: Callable[[Array], Array], threshold: float) -> None:
        """Raise ViolationError for the lowest mode of `mask` whose error exceeds `threshold`."""
        modes = fourier.select_distinct_modes(fourier.list_modes_by_frequency(mask)[:MAX_DIAGNOSED_MODE_COUNT], False)
        for mode in modes:
            spectrum = build_cosine_spectrum(mode, self.grid, phase=1)
            actual = self.apply(spectrum)
            expected = predict(spectrum)
            if sup(actual - expected) <= threshold:
                continue
            index = np.unravel_index(np.abs(actual - expected).argmax(), self.out_shape)
            output_mode = fourier.format_mode(fourier.convert_index_to_mode(tuple(map(int, index)), self.out_shape))
            actual_value, expected_value = (np.round(values[index], 6) + 0 for values in (actual, expected))
            raise ViolationError(
                f"for a wave of mode {fourier.format_mode(mode)}, mode {output_mode} of the output has the coefficient "
                f"{actual_value:.6g}, expected {expected_value:.6g} ({self.description})"
            )


def build_cosine_spectrum(mode: fourier.Mode, grid: Shape, phase: float = 0) -> Array:
    """Return the coefficients, (*grid), of cos(mode.x + phase)."""
    spectrum = np.zeros(grid, complex)
    for sign in (1, -1):
        spectrum[*(sign * np.array(mode) % grid)] += np.exp(sign * 1j * phase) / 2
    return spectrum
