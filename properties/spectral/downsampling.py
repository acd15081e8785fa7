"""Checks the modes ±N/2 after downsampling to an axis with an even number N of points."""

from collections.abc import Iterator

import numpy as np

from fnocheck.core.arrays import Shape

from .. import fourier
from ..engine.measurements import Array, Inequality, sup
from ..engine.protocols.layers import SupportsSpectralLayer
from ..engine.unsupported import suppress_unsupported
from ..multiplier_laws import fit_factor, format_factor
from . import conventions
from .grid_probe import GridProbe


def check_output_nyquist(probe: GridProbe) -> Iterator[Inequality]:
    """Check that each mode at the output's Nyquist frequency is dropped, or sampled with its amplitude and phase."""
    out_shape = probe.case.out_shape
    if out_shape is None or not probe.is_window_resolved:
        return
    doubled_frequencies = 2 * np.abs(probe.window)
    is_nyquist = (doubled_frequencies <= out_shape).all(axis=1) & (doubled_frequencies == out_shape).any(axis=1)
    modes = probe.window[is_nyquist]
    # Modes with the same signs on their Nyquist axes have distinct bins in the output, so they share one call.
    sign_patterns = (-2 * modes == out_shape) @ 2 ** np.arange(len(out_shape))
    for sign_pattern in np.unique(sign_patterns):
        yield _compare_nyquist_modes(probe, modes[sign_patterns == sign_pattern], out_shape)


def _compare_nyquist_modes(probe: GridProbe, modes: Array, out_shape: Shape) -> Inequality:
    """Return the comparison for the mode of `modes`, (count, d), that is farthest from every convention."""
    actual, sampled = _measure_modes(probe, modes, out_shape)
    tolerance = 2 * probe.compute_tolerance(1, out_shape, per_mode=True)

    def compute_errors(factor: float) -> Array:
        return np.asarray(np.abs(actual - factor * sampled).max(axis=0))

    errors = np.minimum(compute_errors(0), compute_errors(1))
    if sup(errors) > tolerance and not probe.case.complex_data and _rescales_input_nyquist(probe.subject):
        errors = np.minimum(errors, compute_errors(0.5))
    index = int(errors.argmax())
    mode_name = fourier.format_mode(tuple(modes[index].tolist()))
    label = f"mode {mode_name} at the Nyquist frequency of the output grid {out_shape}"
    if errors[index] > tolerance and sampled[:, index].any():
        factor = fit_factor(actual[:, index], sampled[:, index])
        label += f" has {format_factor(factor, 3)} times its amplitude, expected 1 (sampled) or 0 (dropped)"
    return Inequality(label, float(errors[index]), tolerance)


def _measure_modes(probe: GridProbe, modes: Array, out_shape: Shape) -> tuple[Array, Array]:
    """Return the output coefficients of `modes` on `out_shape` and on the input grid, each (channels_out, count)."""
    case = probe.case
    amplitude = len(modes) ** -0.5
    bins = tuple((modes % case.grid).T)
    phases = np.exp(2j * np.pi * probe.random.uniform(size=(case.channels_in, len(modes))))
    input_spectrum = np.zeros((case.channels_in, *case.grid), complex)
    input_spectrum[:, *bins] = amplitude * phases
    x = fourier.compute_values(input_spectrum, complex_data=True)
    actual = fourier.select_bins(probe.compute_spectrum(x, out_shape), modes) / amplitude
    return actual, np.einsum("oik,ik->ok", probe.measure_multiplier()[:, :, *bins], phases)


def _rescales_input_nyquist(subject: SupportsSpectralLayer) -> bool:
    """Return whether the layer copies the bins of a real FFT unchanged from one grid to another.

    Such a layer doubles the Nyquist mode on upsampling and halves it on downsampling, so a round trip preserves it.
    """
    for mode_count in (9, 8):
        with suppress_unsupported(subject):
            return conventions.infer_nyquist(subject, mode_count) == conventions.RESCALED_NYQUIST
    return False
