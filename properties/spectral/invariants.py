"""Checks the properties that every spectral layer L has, for all weights and conventions."""

from collections.abc import Iterator
from itertools import batched, combinations, compress
from math import log2, prod

import numpy as np

from .. import fourier
from ..engine.measurements import Array, Equality, Inequality, sup
from ..engine.unsupported import suppress_unsupported
from ..fourier import format_lowest_modes
from .channel_mixing import describe_connections
from .grid_probe import GridProbe
from .probe import Probe

MAX_POINT_COUNT_FOR_SINGLE_MODES = 24
"""On a grid of up to this many points, `check_diagonality` also applies the layer to each mode alone."""


def compare_superposition(probe: Probe) -> Inequality:
    """Compare L(ax + by) with a L(x) + b L(y), for noise x and y."""
    probe.require_linearity()
    x = probe.sample_noise()
    y = probe.sample_noise()
    a, b = (0.6 + 0.5j, -0.3 + 0.7j) if probe.case.complex_data else (0.7, -0.9)
    expected = a * probe.compute_response(x) + b * probe.compute_response(y)
    actual = probe.compute_response(a * x + b * y)
    return probe.compare_outputs("L(ax + by) against a L(x) + b L(y)", actual, expected, amplitude=2)


def check_linearity(probe: Probe) -> Iterator[Inequality]:
    """Check that the bias is constant in space, and that the response is homogeneous and additive."""
    constant = np.broadcast_to(probe.bias, probe.output_at_zero.shape)
    yield probe.compare_outputs("L(0) against a constant", probe.output_at_zero, constant, amplitude=1 / probe.scale)
    yield compare_superposition(probe)
    x = probe.sample_noise()
    response = probe.compute_response(x)
    factors = [2.0**20, 2.0**-30]
    if probe.scale > 1:
        factors.append(1 / probe.scale)
    for factor in factors:
        power = f"2^{log2(factor):.0f}"
        label = f"L({power} x) against {power} L(x)"
        yield probe.compare_outputs(label, probe.compute_response(factor * x), factor * response, amplitude=factor)
    impulse = np.zeros(x.shape)
    impulse.flat[0] = prod(probe.case.grid) ** 0.5
    constant = np.ones(x.shape)
    responses = batched(probe.compute_responses([x + constant, constant, x + impulse, impulse]), 2)
    for name, (actual, response_to_y) in zip(("a constant", "an impulse"), responses, strict=True):
        expected = response + response_to_y
        yield probe.compare_outputs(f"L(x + y) against L(x) + L(y), y {name}", actual, expected, amplitude=2)


def check_repeatability(probe: Probe) -> Iterator[Inequality]:
    """Compare the first two calls of a new layer on the same input."""
    x = probe.sample_noise()
    new_probe = probe.create_reseeded(0)
    yield probe.compare_outputs("the same input twice", new_probe.apply(x), new_probe.apply(x))


def check_merged_calls(probe: Probe) -> Iterator[Inequality]:
    """If the probe merges calls, compare the samples of a batch with separate calls."""
    if probe.merges_calls:
        inputs = [probe.sample_noise(), 2 * probe.sample_noise()]
        for x, output in zip(inputs, probe.apply_each(inputs), strict=True):
            yield probe.compare_outputs("a sample of a batch against the same sample alone", output, probe.apply(x), 2)


def check_history(probe: GridProbe) -> Iterator[Inequality]:
    """Check that calls on other grids do not change the output, and that earlier calls do not change theirs."""
    yield from check_repeatability(probe)
    grid = probe.case.grid
    x = probe.sample_noise()
    first_output = probe.apply(x)
    is_seeded = probe.compare_outputs("a new layer", probe.create_reseeded(0).apply(x), first_output).holds
    for other_grid, out_shape in (
        (grid[::-1], None),
        (grid, tuple(2 * side for side in grid)),
        ((*grid[:-1], grid[-1] ^ 1), None),
        (tuple(side // 2 for side in grid), None),
    ):
        with suppress_unsupported(probe.subject):
            y = probe.sample_noise(tuple(max(3, side) for side in other_grid))
            actual = probe.apply(y, out_shape)
            label = f"a call from {y.shape[1:]} to {out_shape or y.shape[1:]}"
            if is_seeded:  # a subject that ignores the seed cannot be compared with a new layer
                expected = probe.create_reseeded(0).apply(y, out_shape)
                yield probe.compare_outputs(f"{label} after others, against a new layer", actual, expected)
            yield probe.compare_outputs(f"the same input before and after {label}", probe.apply(x), first_output)


def check_equivariance(probe: Probe) -> Iterator[Inequality]:
    """Check that the layer commutes with cyclic shifts."""
    for label, actual, expected in apply_shifts(probe, probe.sample_noise()):
        yield probe.compare_outputs(label, actual, expected)


def apply_shifts(probe: Probe, x: Array) -> Iterator[tuple[str, Array, Array]]:
    """Yield a label, the output for the shifted `x` and the shifted output for `x`, for two shifts along each axis."""
    output = probe.apply(x)
    shifts = [
        (shift, axis) for axis in range(1, x.ndim) for shift in (1, int(probe.random.randint(2, max(3, x.shape[axis]))))
    ]
    shifted_outputs = probe.apply_each(np.roll(x, shift, axis) for shift, axis in shifts)
    for (shift, axis), shifted_output in zip(shifts, shifted_outputs, strict=True):
        yield f"a shift by {shift} on axis {axis - 1}", shifted_output, np.roll(output, shift, axis)


def compare_with_multiplier(probe: Probe) -> Inequality:
    """Compare the output spectrum for new noise with the prediction of the measured multiplier."""
    x = probe.sample_noise()
    expected = np.einsum("oi...,i...->o...", probe.measure_multiplier(), fourier.compute_coefficients(x))
    return probe.compare_spectra("new noise against the multiplier", probe.compute_spectrum(x), expected)


def check_diagonality(probe: Probe) -> Iterator[Inequality]:
    """Check that the layer maps each mode to a multiple of itself."""
    yield compare_with_multiplier(probe)
    case = probe.case
    if prod(case.grid) > MAX_POINT_COUNT_FOR_SINGLE_MODES:
        return
    all_modes = fourier.list_modes_by_frequency(np.ones(case.grid, bool))
    tolerance = 2 * probe.compute_tolerance(per_mode=True)
    modes = list(fourier.select_distinct_modes(all_modes, case.complex_data))
    waves = fourier.build_waves(modes, case.grid)
    factors = probe.measure_multiplier().sum(axis=1)
    responses = probe.compute_responses(list(waves[:, None].repeat(case.channels[0], axis=1)))
    for mode, wave, actual in zip(modes, waves, responses, strict=True):
        expected = np.multiply.outer(fourier.select_bins(factors, np.array(mode)), wave)
        yield Inequality(f"{case.describe_bin(mode, case.grid)} alone", sup(actual - expected), tolerance)


def find_zero_modes(probe: Probe, candidates: Array) -> Array:
    """Return the mask, (*grid), of the bins in the mask `candidates` whose multiplier is zero under every seed."""
    return probe.intersect_over_seeds(
        lambda multiplier, tolerance: candidates & (np.abs(multiplier) <= tolerance).all(axis=(0, 1))
    )


def check_modes(probe: GridProbe) -> Iterator[Inequality | Equality]:
    """Check that the multiplier is nonzero in the passband and zero in the stopband."""
    zero_modes = find_zero_modes(probe, probe.passband)
    yield Equality("the modes of the window that do not pass", format_lowest_modes(zero_modes), [])
    leakage = sup(probe.measure_multiplier() * probe.stopband)
    yield Inequality("the multiplier outside the window", leakage, probe.compute_tolerance(per_mode=True))


def check_symmetry(probe: GridProbe) -> Iterator[Equality]:
    """Check that the modes that pass are symmetric under the reflection of each axis with an odd mode count."""
    case = probe.case
    is_on_edge = (2 * np.abs(probe.modes) == case.n_modes).any(axis=-1)  # of an even mode count: a convention
    candidates = fourier.is_resolved(probe.modes, case.grid) & ~is_on_edge
    if not probe.mode_window.is_box:  # a declared window may be asymmetric
        candidates &= probe.passband

    def find_asymmetric_modes(multiplier: Array, tolerance: float) -> Array:
        magnitudes = np.abs(multiplier).max(axis=(0, 1))
        axes = (axis for axis, mode_count in enumerate(case.n_modes) if mode_count % 2)
        return fourier.find_asymmetric_modes(candidates & (magnitudes <= tolerance), magnitudes > 2 * tolerance, axes)

    asymmetric_modes = format_lowest_modes(probe.intersect_over_seeds(find_asymmetric_modes))
    yield Equality("the modes that do not pass, although a reflection of them does", asymmetric_modes, [])


def check_weights(probe: GridProbe) -> Iterator[Equality]:
    """Check that exactly the declared channels are connected, and that channels and modes do not share weights."""
    passband = probe.passband
    connections = probe.connections
    largest_weights = np.abs(probe.measure_multiplier()).reshape(*connections.shape, -1).max(axis=-1)
    leaks = describe_connections(~connections & (largest_weights > probe.compute_tolerance(per_mode=True)))
    yield Equality("channels that are connected, although channel_mixing separates them", leaks, [])
    has_weight = np.logical_and.outer(connections, passband)
    is_zero = probe.intersect_over_seeds(lambda multiplier, tolerance: has_weight & (np.abs(multiplier) <= tolerance))
    disconnected_pairs = [
        f"input {input_index} to output {output_index} at {format_lowest_modes(mask)[0]}"
        for output_index, masks in enumerate(is_zero)
        for input_index, mask in enumerate(masks)
        if mask.any()
    ]
    yield Equality("channels that are not connected", disconnected_pairs[:3], [])

    def find_shared_weights(multiplier: Array, tolerance: float) -> Array:
        return np.array(list(_compute_weight_differences(multiplier, passband, connections).values())) <= tolerance

    is_shared = probe.intersect_over_seeds(find_shared_weights)
    descriptions = _compute_weight_differences(probe.measure_multiplier(), passband, connections)
    yield Equality("channels or modes with the same weights", list(compress(descriptions, is_shared))[:3], [])


def _compute_weight_differences(multiplier: Array, passband: Array, connections: Array) -> dict[str, float]:
    """Return the largest difference of weights for each pair of channels and along each axis, by description."""
    differences = {}
    for axis, direction in ((1, "input"), (0, "output")):
        for first, second in combinations(range(multiplier.shape[axis]), 2):
            weights = [multiplier.take(index, axis)[connections.take(index, axis)] for index in (first, second)]
            if len(weights[0]) == len(weights[1]) > 0:
                differences[f"{direction} channels {first} and {second}"] = sup((weights[0] - weights[1]) * passband)
    for axis in range(passband.ndim):
        if passband.take(1, axis).any():
            difference = multiplier - multiplier.take([0], axis + 2)
            differences[f"all modes along axis {axis}"] = sup(difference * passband)
    return differences


def check_grid_independence(probe: GridProbe) -> Iterator[Inequality]:
    """Check that the multiplier on a second grid predicts the output on the case's grid."""
    probe.measure_multiplier()
    second_grid = probe.resolving_grid
    if second_grid is None:
        raise NotImplementedError("no second grid is supported")
    x = probe.sample_masked_noise(probe.find_non_nyquist_bins(probe.case.grid))
    actual = probe.compute_spectrum(x)
    expected = probe.find_nearest_prediction(actual, x, second_grid)
    yield probe.compare_spectra(f"against the grid {second_grid}", actual, expected, second_grid)


def check_resizing(probe: GridProbe) -> Iterator[Inequality]:
    """Check that the multiplier predicts the output on `out_shape`, except for the amplitudes of Nyquist modes."""
    grid = probe.case.grid
    out_shape = probe.case.out_shape
    if out_shape is None:
        return
    reference_grid = probe.reference_grid
    is_nyquist = ~probe.find_non_nyquist_bins(out_shape)
    x = probe.sample_masked_noise(~is_nyquist)
    actual = probe.compute_spectrum(x, out_shape)
    expected = probe.find_nearest_prediction(actual, x, reference_grid)
    yield probe.compare_spectra(f"from {grid} to {out_shape}", actual, expected, reference_grid)
    if is_nyquist.any():  # a Nyquist mode may be scaled or split, but contributes only to the bins of its aliases
        nyquist_modes = probe.window[fourier.select_bins(is_nyquist, probe.window)]
        is_alias = fourier.build_bin_mask(nyquist_modes, out_shape)
        actual = probe.compute_spectrum(probe.sample_masked_noise(is_nyquist), out_shape)
        yield probe.compare_spectra(f"the Nyquist modes from {grid} to {out_shape}", actual, actual * is_alias)


def check_precision(probe: Probe) -> Iterator[Inequality]:
    """Check that the layer's rounding errors are those of the declared dtype."""
    yield compare_superposition(probe)
    # A transform matrix of lower precision leaves the layer linear, but not diagonal. A layer that is not diagonal
    # even under the relaxed tolerance has another fault.
    is_float64 = probe.declarations.dtype == "float64"
    if is_float64 and compare_with_multiplier(probe.with_tolerance_mode(relaxed=True)).holds:
        yield compare_with_multiplier(probe)
