"""Checks a layer that applies a nonlinear function to the coefficients of each mode, as AFNO does.

Such a layer has no multiplier. The checks replace some coefficients of a noise input, and observe which coefficients of
the output change.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np

from fnocheck.core.causes import Cause
from fnocheck.core.errors import ViolationError

from .. import fourier
from ..engine.measurements import Array, Equality, sup
from ..fourier import format_lowest_modes
from .channel_mixing import describe_connections
from .grid_probe import GridProbe
from .probe import SEED_COUNT

AMPLITUDES = (1.0, 2.0**16)
"""A saturating activation responds at the first amplitude, and one with a threshold at the second."""

NOISE_MARGIN = 16
"""A change counts as a response if it exceeds this many times the largest measured rounding error of a coefficient."""

SUBSET_COUNT = 6

MIN_SIDE_WITH_MODES = 8
"""A window that is a fraction of the grid may be empty on a grid with a shorter side."""


class _Baseline:
    """The output spectrum for one noise input, against which changed inputs are compared.

    Attributes:
        noise_floor: the smallest change of a coefficient that is not attributed to the measured rounding error.
        tolerance: the largest change that rounding may cause, including that of the entries of a transform matrix.
    """

    def __init__(self, probe: GridProbe, amplitude: float) -> None:
        self.probe = probe
        self.amplitude = amplitude / probe.scale
        self.input = fourier.compute_coefficients(self.amplitude * probe.sample_noise())
        self.output = self._compute_output(self.input)
        jitter = 4 * probe.epsilon * self.amplitude * fourier.compute_coefficients(probe.sample_noise())
        magnitude = sup(self.input) + sup(self.output)
        noise = sup(self._compute_output(self.input + jitter) - self.output)
        self.noise_floor = NOISE_MARGIN * max(noise, probe.epsilon * magnitude)
        self.tolerance = self.noise_floor + probe.epsilon * probe.case.count_roundings(probe.case.grid) * magnitude
        self.has_residual = self._detect_residual()

    def measure_change(self, mask: Array) -> Array:
        """Negate the input coefficients in `mask`, which broadcasts to (channels_in, *grid).

        Return the magnitude of the change of the output spectrum, (channels_out, *grid), without a residual connection.
        """
        input_change = -2 * self.input * mask
        change = self._compute_output(self.input + input_change) - self.output
        return np.asarray(np.abs(change - input_change if self.has_residual else change))

    def _compute_output(self, spectrum: Array) -> Array:
        x = fourier.compute_values(spectrum, self.probe.case.complex_data)
        return fourier.compute_coefficients(self.probe.apply(x))

    def _detect_residual(self) -> bool:
        """Return whether some mode passes unchanged, which shows that the layer adds its input to its output."""
        if self.input.shape != self.output.shape:
            return False
        deviation = np.abs(self.output - self._compute_output(-self.input) - 2 * self.input)
        return bool((deviation.max(axis=0) <= min(self.tolerance, sup(self.input) / NOISE_MARGIN)).any())


def _generate_baselines(probe: GridProbe, seed_count: int) -> Iterator[_Baseline]:
    for seed_offset in range(seed_count):
        seeded_probe = probe.create_reseeded(seed_offset) if seed_offset else probe
        seeded_probe.noise_generator = probe.noise_generator
        for amplitude in AMPLITUDES:
            yield _Baseline(seeded_probe, amplitude)


def _negate_bins(mask: Array) -> Array:
    """Return the mask, (*grid), that has the bin -k wherever `mask` has k."""
    return np.roll(np.flip(mask), 1, tuple(range(mask.ndim)))


def check_locality(probe: GridProbe) -> Iterator[Equality]:
    """Check that a change of the input in a random half of the modes changes the output only in those modes."""
    for baseline, _ in product(_generate_baselines(probe, 1), range(SUBSET_COUNT)):
        subset = probe.random.uniform(size=probe.case.grid) < 0.4
        if not probe.case.complex_data:
            subset |= _negate_bins(subset)
        has_changed = baseline.measure_change(subset).max(axis=0) > baseline.tolerance
        label = "the output modes that depend on other modes of the input"
        yield Equality(label, format_lowest_modes(has_changed & ~subset), [])


def check_window(probe: GridProbe) -> Iterator[Equality]:
    """Check the declared window. If there is none, check that the layer mixes the modes below each that it mixes."""
    grid = probe.case.grid
    is_declared = probe.declarations.mode_window is not None
    is_mixed = np.zeros(grid, bool)
    is_certainly_mixed = np.zeros(grid, bool)
    for baseline in _generate_baselines(probe, SEED_COUNT):
        change = baseline.measure_change(np.ones(grid, bool)).max(axis=0)
        is_mixed |= change > baseline.noise_floor
        is_certainly_mixed |= change > baseline.tolerance
    if not is_declared and not is_mixed.any():
        if min(grid) < MIN_SIDE_WITH_MODES:
            raise NotImplementedError(f"the layer mixes no mode of the grid {grid}")
        raise ViolationError("no mode is mixed: the spectral path does not depend on the input", Cause.WINDOW)
    if is_declared:
        yield Equality(
            "the modes of the window that are not mixed", format_lowest_modes(probe.passband & ~is_mixed), []
        )
        yield Equality(
            "the mixed modes outside the window", format_lowest_modes(probe.stopband & is_certainly_mixed), []
        )
        return
    is_required = _find_lower_modes(probe.modes, is_certainly_mixed)
    label = f"the modes that are not mixed on the grid {grid}, although higher ones are"
    yield Equality(label, format_lowest_modes(is_required & ~is_mixed), [])


def _find_lower_modes(modes: Array, mask: Array) -> Array:
    """Return the mask, (*grid), of the modes k with |k_j| <= max(|h_j| - 1, 0) on each axis, for some h in `mask`."""
    frequencies = np.abs(modes)
    is_lower = np.zeros([side // 2 + 1 for side in mask.shape], bool)
    is_lower[*np.maximum(frequencies[mask] - 1, 0).T] = True
    for axis in range(mask.ndim):
        is_lower = np.flip(np.logical_or.accumulate(np.flip(is_lower, axis), axis), axis)
    return np.asarray(is_lower[*np.moveaxis(frequencies, -1, 0)])


def check_channels(probe: GridProbe) -> Iterator[Equality]:
    """Check that each output channel depends on exactly the declared input channels."""
    expected = probe.connections
    channel_masks = np.eye(probe.case.channels_in).reshape(-1, probe.case.channels_in, *[1] * len(probe.case.grid))
    is_connected = np.zeros_like(expected)
    for baseline in _generate_baselines(probe, SEED_COUNT):
        changes = np.stack([baseline.measure_change(mask) for mask in channel_masks], axis=1)
        largest_changes = changes.reshape(*expected.shape, -1).max(axis=-1)
        is_connected |= largest_changes > baseline.noise_floor
        leaks = describe_connections((largest_changes > baseline.tolerance) & ~expected)
        yield Equality("channels that are connected, although channel_mixing separates them", leaks, [])
        if is_connected[expected].all() and baseline.amplitude * probe.scale == AMPLITUDES[-1]:
            break
    if not is_connected.any() and min(probe.case.grid) < MIN_SIDE_WITH_MODES:
        raise NotImplementedError(f"the layer mixes no mode of the grid {probe.case.grid}")
    yield Equality("channels that are not connected", describe_connections(expected & ~is_connected), [])
