"""Infers the conventions of a layer, which are the choices in which correct layers differ. A subject may pin them."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fnocheck.core.arrays import Shape

from .. import fourier
from ..engine.interface import get_declarations
from ..engine.measurements import Array, sup
from ..engine.protocols.layers import SupportsSpectralLayer
from ..engine.unsupported import suppress_unsupported
from ..fourier import Mode
from . import invariants
from .cases import LayerCase
from .grid_probe import GridProbe

RESCALED_NYQUIST = "kept, and rescaled on resizing"

_CHANNEL_COUNT = 2

_OUTPUT_NYQUIST_FACTORS = {
    "dropped": (0, 0),
    "sampled": (1, 1),
    "halved": (0.5, 0.5),
    "-N/2 only": (1, 0),
    "N/2 only": (0, 1),
}
"""The factors on the modes -N/2 and N/2 of an output with N points."""


def _create_probe(
    subject: SupportsSpectralLayer, n_modes: Shape, grid: Shape, complex_data: bool | None = None
) -> GridProbe:
    """Return a probe in the lowest dimension that the subject supports. Added leading axes have 3 modes on 8 points.

    If `complex_data` is None, real data are tried first, and then complex data.
    """
    for added_axis_count in range(get_declarations(subject).max_dim + 1 - len(grid)):
        padded_shapes = (3,) * added_axis_count + n_modes, (8,) * added_axis_count + grid
        for is_complex in (False, True) if complex_data is None else (complex_data,):
            with suppress_unsupported(subject):
                case = LayerCase(*padded_shapes, is_complex, _CHANNEL_COUNT, _CHANNEL_COUNT)
                probe = GridProbe(subject, case, relaxed=True)
                probe.require_linearity()
                probe.measure_multiplier()
                return probe
    raise NotImplementedError(f"the subject supports no layer with n_modes {n_modes} on the grid {grid}")


def _pad_mode(probe: GridProbe, mode: Mode) -> Mode:
    """Return `mode` with the frequency 0 on each added leading axis."""
    return (0,) * (len(probe.case.grid) - len(mode)) + mode


def _measure_spectrum(probe: GridProbe, frequency: int, out_side: int) -> Array:
    """Return the output spectrum, (channels, out_side), along the last axis for a wave of `frequency` on that axis."""
    grid = probe.case.grid
    x = np.stack([fourier.build_wave(_pad_mode(probe, (frequency,)), grid)] * _CHANNEL_COUNT)
    out_shape = None if out_side == grid[-1] else (*grid[:-1], out_side)
    spectrum = probe.compute_spectrum(x, out_shape)
    return spectrum.reshape(_CHANNEL_COUNT, -1, out_side)[:, 0]


def _infer_even_window(subject: SupportsSpectralLayer, complex_data: bool, is_last_axis: bool) -> str:
    """Return the range of frequencies that pass on an axis with an even mode count M."""
    dim = 1 if is_last_axis else 2
    probe = _create_probe(subject, (4, 3)[:dim], (8, 8)[:dim], complex_data)
    if not probe.mode_window.is_box:
        raise NotImplementedError("the subject declares its mode_window")
    is_zero = invariants.find_zero_modes(probe, np.ones(probe.case.grid, bool))
    lowest = "-M/2+1" if is_zero[_pad_mode(probe, (-2, 1)[:dim])] else "-M/2"
    highest = "M/2-1" if is_zero[_pad_mode(probe, (2, 1)[:dim])] else "M/2"
    return f"{lowest}..{highest}"


def infer_nyquist(subject: SupportsSpectralLayer, mode_count: int = 9) -> str:
    """Return what a layer with `mode_count` modes does to the Nyquist mode of an input with 8 points."""
    probe = _create_probe(subject, (mode_count,), (8,))
    coefficients = _measure_spectrum(probe, 4, 8)[:, 4]
    if sup(coefficients) <= probe.compute_tolerance():
        return "dropped"
    with suppress_unsupported(subject):
        upsampled_coefficients = _measure_spectrum(probe, 4, 16)[:, [4, -4]].sum(axis=1)
        if sup(upsampled_coefficients - coefficients) > probe.compute_tolerance():
            return RESCALED_NYQUIST
    return "kept"


def _infer_beyond_input_grid(subject: SupportsSpectralLayer) -> str:
    """Return whether the weight of the mode -3 is added to that of the mode 1, its alias on 4 points."""
    probe = _create_probe(subject, (7,), (4,))
    actual = _measure_spectrum(probe, 1, 4)[:, 1]
    multiplier = probe.measure_multiplier((*probe.case.grid[:-1], 8))
    unaliased = multiplier.reshape(_CHANNEL_COUNT, _CHANNEL_COUNT, -1)[:, :, 1].sum(axis=1)
    return "dropped" if sup(actual - unaliased) <= probe.compute_tolerance() else "summed"


def _infer_beyond_output_grid(subject: SupportsSpectralLayer) -> str:
    """Return what happens to the mode 3 on downsampling from 8 to 4 points."""
    probe = _create_probe(subject, (7,), (8,))
    return "dropped" if sup(_measure_spectrum(probe, 3, 4)) <= probe.compute_tolerance() else "sampled"


def _infer_output_nyquist(subject: SupportsSpectralLayer) -> str:
    """Return what happens to the modes -2 and 2 on downsampling from 8 to 4 points."""
    probe = _create_probe(subject, (7,), (8,))
    outputs = [(_measure_spectrum(probe, k, 4)[:, 2], _measure_spectrum(probe, k, 8)[:, k]) for k in (-2, 2)]
    for name, factors in _OUTPUT_NYQUIST_FACTORS.items():
        errors = (sup(actual - factor * sampled) for factor, (actual, sampled) in zip(factors, outputs, strict=True))
        if max(errors) <= probe.compute_tolerance():
            return name
    return "rescaled"


def _has_bias(subject: SupportsSpectralLayer) -> bool:
    return bool(_create_probe(subject, (3,), (8,)).bias.any())


def _infer_weight_type(subject: SupportsSpectralLayer) -> str:
    probe = _create_probe(subject, (5,), (8,))
    return "complex" if sup(probe.measure_multiplier().imag) > probe.compute_tolerance(per_mode=True) else "real"


CONVENTIONS: dict[str, Callable[[SupportsSpectralLayer], object]] = {
    "bias": _has_bias,
    "weights": _infer_weight_type,
    "even_window_complex": partial(_infer_even_window, complex_data=True, is_last_axis=True),
    "even_window_real": partial(_infer_even_window, complex_data=False, is_last_axis=False),
    "even_window_real_last_axis": partial(_infer_even_window, complex_data=False, is_last_axis=True),
    "nyquist": infer_nyquist,
    "beyond_input_grid": _infer_beyond_input_grid,
    "beyond_output_grid": _infer_beyond_output_grid,
    "output_nyquist": _infer_output_nyquist,
}
"""The function that infers each convention. Users' subjects pin these names and the returned values."""
