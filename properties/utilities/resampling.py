"""Checks `spectral_resample` against the trigonometric interpolant."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
from hypothesis import strategies as st

from fnocheck.core.arrays import Array, Shape

from .. import fourier
from ..engine.interface import get_declarations
from ..engine.measurements import Inequality
from ..engine.protocols.utilities import SupportsSpectralResample
from . import fields
from .fields import FieldCase, LinearUtility, compute_norm, sample_spectrum


@dataclass(frozen=True)
class ResamplingCase(FieldCase):
    """The grids of the input and of the output."""

    out_shape: Shape

    def __post_init__(self) -> None:
        super().__post_init__()
        fields.validate_grid("out_shape", self.out_shape)
        if len(self.out_shape) != len(self.grid):
            raise ValueError(f"out_shape must have the length of the grid {self.grid}, got {self.out_shape}")


_SIDE_PAIRS = (*product((4, 5, 8, 9), (4, 5, 8, 9)), (3, 6), (7, 14), (12, 6), (14, 7))

CASES = (
    *(ResamplingCase((side,) * dim, (out_side,) * dim) for dim in (1, 2, 3) for side, out_side in _SIDE_PAIRS),
    *(
        ResamplingCase(*shapes)
        for pair in (
            ((97,), (256,)),
            ((33, 33), (64, 64)),
            ((5, 8), (10, 16)),
            ((6, 7), (9, 4)),
            ((7, 6), (7, 11)),
            ((5, 6, 4), (8, 6, 7)),
            ((4, 7, 6), (6, 4, 9)),
            ((6, 4, 5), (8, 8, 5)),
        )
        for shapes in (pair, pair[::-1])
    ),
)

TRAITS = fields.TRAITS | {
    "an axis grows": "any(out_shape > grid)",
    "an axis shrinks": "any(out_shape < grid)",
    "an axis of the output is odd": "any(out_shape % 2 == 1)",
}

STRATEGY = st.integers(1, 3).flatmap(lambda dim: st.builds(ResamplingCase, *[fields.draw_grid(dim)] * 2))


def create_utility(subject: SupportsSpectralResample, case: ResamplingCase) -> LinearUtility:
    description = f"from {case.grid} to {case.out_shape}"
    return LinearUtility(
        subject, subject.spectral_resample, (case.out_shape,), case.grid, case.out_shape, 1, description
    )


def sample_interpolant(subject: SupportsSpectralResample, out_shape: Shape, spectrum: Array) -> Array:
    """Return the spectrum, (*out_shape), of the values of the Fourier series `spectrum` at the nodes of `out_shape`."""
    modes = fourier.build_wavenumbers(spectrum.shape).reshape(-1, spectrum.ndim)
    node_shift = get_declarations(subject).node_offset * (1 / np.array(out_shape) - 1 / np.array(spectrum.shape))
    output = np.zeros(out_shape, complex)
    np.add.at(output, tuple((modes % out_shape).T), spectrum.ravel() * np.exp(2j * np.pi * modes @ node_shift))
    return output


def check_resampling(subject: SupportsSpectralResample, case: ResamplingCase) -> Iterator[Inequality]:
    """Check the modes that both grids resolve, those that only the input resolves, and the input's Nyquist modes."""
    utility = create_utility(subject, case)
    predict = partial(sample_interpolant, subject, case.out_shape)
    modes = fourier.build_wavenumbers(case.grid)
    is_input_resolved = fourier.is_resolved(modes, case.grid)
    is_output_resolved = fourier.is_resolved(modes, case.out_shape)
    yield from utility.compare_modes(is_input_resolved & is_output_resolved, predict)
    if (is_lost := is_input_resolved & ~is_output_resolved).any():
        spectrum = sample_spectrum(is_lost)
        actual = utility.apply(spectrum)
        is_compared = fourier.is_resolved(fourier.build_wavenumbers(case.out_shape), case.out_shape)
        error = min(compute_norm((actual - expected) * is_compared) for expected in (0, predict(spectrum)))
        label = f"the modes beyond the output grid, against all dropped or all sampled ({utility.description})"
        yield Inequality(label, error, utility.tolerance)
    if not is_input_resolved.all():
        nyquist_modes = modes[~is_input_resolved]
        is_alias = np.zeros(case.out_shape, bool)
        for signs in product((1, -1), repeat=len(case.grid)):  # -N/2 also represents N/2
            is_alias[*(nyquist_modes * signs % case.out_shape).T] = True
        leakage = compute_norm(utility.apply(sample_spectrum(~is_input_resolved)) * ~is_alias)
        yield Inequality(f"the Nyquist modes in other bins ({utility.description})", leakage, utility.tolerance)
