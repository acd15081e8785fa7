"""Checks `spectral_derivative` against the derivative of the trigonometric interpolant."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import isfinite, pi

import numpy as np
from hypothesis import strategies as st

from .. import fourier
from ..engine.measurements import Inequality
from ..engine.protocols.utilities import SupportsSpectralDerivative
from . import fields
from .fields import FieldCase, LinearUtility, compute_norm, sample_spectrum

MAX_ORDER = 4


@dataclass(frozen=True)
class DerivativeCase(FieldCase):
    """The grid of the field, and the other arguments of `spectral_derivative`."""

    axis: int
    order: int
    lengths: tuple[float, ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.axis < len(self.grid):
            raise ValueError(f"axis must be in [0, {len(self.grid) - 1}], got {self.axis}")
        if not 1 <= self.order <= MAX_ORDER:
            raise ValueError(f"order must be in [1, {MAX_ORDER}], got {self.order}")
        if len(self.lengths) != len(self.grid) or not all(isfinite(length) and length > 0 for length in self.lengths):
            raise ValueError(f"lengths must be {len(self.grid)} positive numbers, got {self.lengths}")


_GRIDS = ((8,), (9,), (50,), (97,), (8, 8), (7, 7), (6, 9), (11, 4), (6, 6, 6), (5, 5, 5), (4, 7, 6), (5, 4, 9))

CASES = tuple(
    DerivativeCase(grid, axis, order, lengths[: len(grid)])
    for grid in _GRIDS
    for axis in range(len(grid))
    for order, lengths in (
        (1, (2 * pi,) * 3),
        (2, (2 * pi,) * 3),
        (1, (1.0, 3.0, 0.7)),
        (2, (5.0,) * 3),
        (3, (1.0,) * 3),
        (4, (9.0, 2.0, 4.0)),
    )
)

TRAITS = fields.TRAITS | {
    "the order is odd": "order % 2 == 1",
    "the order is even": "order % 2 == 0",
    "the order is above 1": "order > 1",
    "the axis is the last": "axis == dim - 1",
    "the axis is not the last": "axis < dim - 1",
    "the differentiated axis is odd": "grid[axis] % 2 == 1",
    "the lengths differ": "any(lengths != lengths[0])",
    "the length is not 2π": f"lengths[axis] != {2 * pi}",
}

STRATEGY = st.integers(1, 3).flatmap(
    lambda dim: st.builds(
        DerivativeCase,
        fields.draw_grid(dim),
        st.integers(0, dim - 1),
        st.integers(1, MAX_ORDER),
        st.tuples(*[st.sampled_from([2 * pi, 1.0, 0.01, 100.0])] * dim),
    )
)


def create_utility(subject: SupportsSpectralDerivative, case: DerivativeCase) -> LinearUtility:
    gain = (pi * case.grid[case.axis] / case.lengths[case.axis]) ** case.order
    lengths = ", ".join(f"{length:.4g}" for length in case.lengths)
    description = f"order {case.order} on axis {case.axis} of the grid {case.grid}, with the lengths {lengths}"
    arguments = case.axis, case.order, case.lengths
    return LinearUtility(subject, subject.spectral_derivative, arguments, case.grid, case.grid, gain, description)


def check_derivative(subject: SupportsSpectralDerivative, case: DerivativeCase) -> Iterator[Inequality]:
    """Check the factor (2 pi i k / length)^order on each resolved mode, and that no Nyquist mode exceeds it."""
    utility = create_utility(subject, case)
    modes = fourier.build_wavenumbers(case.grid)
    symbol = (2j * pi * modes[..., case.axis] / case.lengths[case.axis]) ** case.order
    is_resolved = fourier.is_resolved(modes, case.grid)
    yield from utility.compare_modes(is_resolved, lambda spectrum: symbol * spectrum)
    if not is_resolved.all():
        spectrum = sample_spectrum(~is_resolved)
        excess = np.maximum(np.abs(utility.apply(spectrum)) - np.abs(symbol * spectrum), 0)
        label = f"the Nyquist modes, beyond the magnitude of their derivatives ({utility.description})"
        yield Inequality(label, compute_norm(excess), utility.tolerance)
