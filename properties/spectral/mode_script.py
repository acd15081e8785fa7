"""A NumPy script that reproduces a fault by applying the layer to one wave."""

import numpy as np

from fnocheck.core.arrays import Shape

from .. import fourier
from .grid_probe import GridProbe

_TEMPLATE = """\
apply = subject.spectral_layer{arguments}
grid, mode = {grid}, {mode}
phase = 2 * np.pi * np.tensordot(np.divide(mode, grid), np.indices(grid), 1)
x = np.stack([{scale}{wave}] * {channel_count}).astype("{dtype}")
y = np.array(apply(x{out_shape}))
y = y - apply(0 * x{out_shape})
size = np.abs(np.fft.fftn(y, axes=range(1, y.ndim), norm="forward")).max(axis=0)
bins = set(map(tuple, np.argwhere(size > {threshold:.1e}).tolist()))
assert bins {relation} {expected_bins}, f"the output has the bins {{bins}}"
"""


def create_mode_script(
    probe: GridProbe, mode: fourier.Mode, out_shape: Shape | None, must_pass: bool | None
) -> str | None:
    """Return a script whose assertion fails on the wave of `mode`, or None if that wave does not show the fault.

    `must_pass` is None for a mode that passes or not by convention.
    """
    case = probe.case
    wave = fourier.build_wave(mode, case.grid)
    threshold = float(f"{probe.scale * probe.compute_tolerance():.1e}")  # as the script prints it
    signs = (1,) if case.complex_data else (1, -1)
    mode_bins = {tuple((np.multiply(sign, mode) % (out_shape or case.grid)).tolist()) for sign in signs}
    expected_bins = set() if must_pass is False else mode_bins
    if case.complex_data:
        inputs = {"np.exp(1j * phase)": wave}
    else:
        inputs = {"np.cos(phase)": wave.real, "np.sin(phase)": wave.imag}
    for expression, x in inputs.items():
        magnitudes = np.abs(probe.compute_spectrum(np.stack([x] * case.channels_in), out_shape)).max(axis=0)
        actual_bins = set(map(tuple, np.argwhere(probe.scale * magnitudes > threshold).tolist()))
        is_correct = actual_bins <= expected_bins if must_pass is None else actual_bins == expected_bins
        if not is_correct:
            return _TEMPLATE.format(
                arguments=case.get_arguments(case.seed),
                grid=case.grid,
                mode=mode,
                scale=f"{probe.scale} * " if probe.scale > 1 else "",
                wave=expression,
                channel_count=case.channels_in,
                dtype=np.result_type(probe.declarations.dtype, np.complex64 if case.complex_data else np.float32),
                out_shape=f", {out_shape}" if out_shape else "",
                threshold=threshold,
                relation="<=" if must_pass is None else "==",
                expected_bins=expected_bins,
            )
    return None
