"""The claims about each operator's window and channels. Generic weights keep training from concealing either."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from fnocheck.core.arrays import Array, sup
from fnocheck.core.causes import Cause
from fnocheck.core.errors import ViolationError

from .. import fourier
from ..engine.interface import call
from ..engine.measurements import Equality
from .complex_parts import reject_discarded_part
from .discovery import Discovery, GridName
from .operator_cases import (
    Measurements,
    create_operator_claim,
    describe_context,
    require_linear_probe,
    require_multiplier,
)
from .operator_probe import OperatorProbe
from .operator_scripts import create_operator_script

MIN_PASSING_MAGNITUDE = 16
"""A mode counts as passing if its response is this many rounding errors, and as absent if it is at most one."""


def check_window(discovery: Discovery, grid: GridName, module: str) -> Measurements:
    trace = discovery.require_trace(grid)
    probe = _require_generic_probe(discovery, grid, module)
    if not probe.window.any():
        body = """
            output = layer(np.random.default_rng(0).standard_normal(layer_input[0]))
            assert output.any(), "the response to noise is zero"
            """
        _report_fault(probe, "no mode passes, whatever the weights", Cause.WINDOW, body)
    for axis in range(len(probe.case.grid)):
        # A branch for high frequencies is a design if another operator has the low ones.
        others = (discovery.get_probe(trace, name, is_perturbed=True) for name in trace.operators)
        label = probe.operator.input_axes[axis].label
        if probe.parameters and _is_high_pass(probe, axis) and not any(_is_low_pass(other, label) for other in others):
            mode = fourier.list_modes_by_frequency(probe.window)[0]
            message = f"the window lies around the Nyquist frequency of axis {axis}, and starts at"
            _report_missing_mode(probe, f"{message} mode {fourier.format_mode(mode)}", (0,) * len(mode), mode)
        is_passing = (probe.magnitudes > MIN_PASSING_MAGNITUDE) & _find_interior(probe) & probe.is_resolved
        if modes := fourier.list_modes_by_frequency(fourier.find_asymmetric_modes(~probe.window, is_passing, [axis])):
            reflection = (*modes[0][:axis], -modes[0][axis], *modes[0][axis + 1 :])
            message = f"the window is not symmetric on axis {axis}: mode {fourier.format_mode(reflection)} passes"
            _report_missing_mode(probe, message, modes[0], reflection)
        yield Equality(f"the modes that do not pass, although their reflection on axis {axis} does", modes, [])


def _require_generic_probe(discovery: Discovery, grid: GridName, module: str) -> OperatorProbe:
    probe = discovery.get_probe(discovery.require_trace(grid), module, is_perturbed=True)
    if probe.has_half_precision:
        raise NotImplementedError(f"{probe.operator} rounds to half precision, which conceals the zeros of its weights")
    return probe


def _find_interior(probe: OperatorProbe) -> Array:
    """Return the mask of the modes that are not on the edge of the window, which is a convention.

    Such a mode has a passing mode beyond it on each axis. In a narrow window, it may instead have less than the largest
    wavenumber on each axis that has both signs in the stored spectrum.
    """
    is_interior = probe.window.copy()
    for axis in range(is_interior.ndim):
        for sign in (1, -1):
            is_interior &= np.roll(probe.window, -sign, axis) | (sign * probe.modes[..., axis] <= 0)
    halved_axes = _list_halved_axes(probe)
    stored_modes = probe.modes[probe.window & (probe.modes[..., halved_axes] > 0).all(axis=-1)]
    has_both_signs = (stored_modes < 0).any(axis=0) | ~(stored_modes > 0).any(axis=0)
    is_inside = (np.abs(probe.modes) < probe.max_frequencies) | ~has_both_signs
    return np.asarray(is_interior | is_inside.all(axis=-1))


def _list_halved_axes(probe: OperatorProbe) -> list[int]:
    """Return the axes of which an FFT of real data stores only the nonnegative wavenumbers."""
    nodes = probe.trace.graph.nodes
    labels = set()
    for index in probe.operator.transforms:
        transform = probe.trace.analysis.transforms[index]
        shapes = (nodes[index].shape, nodes[nodes[index].operands[0]].shape)
        dims = zip(transform.labels, transform.dims, strict=False)
        labels |= {label for label, dim in dims if shapes[0][dim] < shapes[1][dim]}
    return [position for position, axis in enumerate(probe.operator.input_axes) if axis.label in labels]


def _is_high_pass(probe: OperatorProbe, axis: int) -> bool:
    frequencies = np.abs(probe.modes[probe.window][:, axis])
    return bool(frequencies.min() > 1 and 2 * frequencies.max() + 1 >= probe.case.grid[axis])


def _is_low_pass(probe: OperatorProbe, label: tuple[int, int]) -> bool:
    axes = [position for position, axis in enumerate(probe.operator.input_axes) if axis.label == label]
    return bool((np.abs(probe.modes[probe.window][:, axes]) <= 1).any())


def _report_missing_mode(probe: OperatorProbe, message: str, missing: fourier.Mode, passing: fourier.Mode) -> None:
    require_multiplier(probe)
    body = f"""
        passing, missing = (
            np.abs(compute_spectrum(layer(create_wave(mode, *layer_input)), layer_output[1])[:, *mode]).max()
            for mode in ({passing}, {missing})
        )
        assert missing > 1e-4 * passing, f"mode {passing} has the response {{passing}}, and mode {missing} {{missing}}"
        """
    _report_fault(probe, f"{message}, but mode {fourier.format_mode(missing)} does not pass", Cause.WINDOW, body)


def _report_fault(probe: OperatorProbe, message: str, cause: Cause, body: str) -> None:
    raise ViolationError(f"{describe_context(probe)}: {message}", cause, create_operator_script({"layer": probe}, body))


def check_channels(discovery: Discovery, grid: GridName, module: str) -> Measurements:
    reject_discarded_part(discovery.get_probe(discovery.require_trace(grid), module))
    require_linear_probe(discovery, grid, module)
    probe = _require_generic_probe(discovery, grid, module)
    operator = probe.operator
    if not probe.overrides:
        raise NotImplementedError(f"{operator} has no trainable weights")
    generator = np.random.default_rng(0)
    x, cotangent = (generator.standard_normal(view.node.shape, np.float32) for view in (probe.source, probe.sink))
    overrides = {operator.source: x, **probe.overrides}
    executor = probe.trace.graph.executor
    gradient, *weight_gradients = call(
        probe.subject, executor.pull_back, overrides, probe.steps, operator.sink, cotangent
    )
    for direction, view, values in (
        ("output", probe.sink, probe.compute_node_response(x)),
        ("input", probe.source, gradient),
    ):
        fields = view.extract_fields(values).reshape(view.channel_count, -1)
        faults = list(_find_degenerate_channels(fields, probe.relative_tolerance))
        if faults:
            _report_channels(probe, direction, faults[0], view.extract_fields(np.arange(view.node.size)))
        yield Equality(f"the {direction} channels that are disconnected or have the same weights", faults, [])
    for index, weight_gradient in zip(probe.overrides, weight_gradients, strict=True):
        _check_weight_axes(probe, probe.trace.graph.nodes[index].name, weight_gradient)


def _find_degenerate_channels(fields: Array, tolerance: float) -> Iterator[tuple[int, ...]]:
    """Yield the rows of `fields` that are zero, and then the pairs of rows that are equal."""
    rows = fields.astype(np.result_type(fields, np.float64))
    products = (rows @ rows.conj().T).real
    energies = np.diagonal(products)
    yield from ((int(index),) for index in np.flatnonzero(energies <= tolerance**4 * energies.max()))
    sums = energies[:, None] + energies
    yield from map(tuple, np.argwhere(np.triu(sums - 2 * products < tolerance**2 * sums, 1)).tolist())


def _report_channels(probe: OperatorProbe, direction: str, channels: tuple[int, ...], flat_indices: Array) -> None:
    """Raise the violation for one disconnected channel or two equal ones. `flat_indices` locates their elements."""
    elements = [int(flat_indices[channel].flat[0]) for channel in channels]
    read = "layer(x).flat[index]" if direction == "output" else "layer(np.eye(1, x.size, index).reshape(x.shape))"
    body = f"""
        x = np.random.default_rng(0).standard_normal(layer_input[0])
        responses = [{read} for index in {elements}]  # the first point of each of the {direction} channels {channels}
        assert np.any(responses[0]), "the channel is disconnected"
        tolerance = 1e-4 * np.abs(responses).max()
        assert len(responses) == 1 or not np.allclose(*responses, atol=tolerance), "the channels agree"
        """
    if len(channels) == 1:
        message = f"{direction} channel {channels[0]} of {len(flat_indices)} is connected to no other channel"
    else:
        message = f"the {direction} channels {channels[0]} and {channels[1]} have the same weights in every mode"
    _report_fault(probe, message, Cause.WEIGHTS, body)


def _check_weight_axes(probe: OperatorProbe, name: str, gradient: Array) -> None:
    """Fail if the operator uses only the sum of a weight over an axis, or only its diagonal over two axes."""
    tolerance = probe.relative_tolerance * sup(gradient)
    is_used = gradient != 0
    axes = [axis for axis, size in enumerate(gradient.shape) if size > 1 and tolerance]
    faults = [
        (f"only the sum of the weight {name} over its axis {axis}", f"weight.roll(1, {axis})")
        for axis in axes
        if sup(gradient.take(0, axis) - gradient.take(1, axis)) <= tolerance
        and sup(gradient - gradient.take([0], axis)) <= tolerance
    ]
    for first, second in combinations(axes, 2):
        size = gradient.shape[first]
        other_axes = tuple(axis for axis in range(gradient.ndim) if axis not in (first, second))
        if size == gradient.shape[second] and np.array_equal(is_used.any(axis=other_axes), np.eye(size)):
            description = f"only the diagonal of the weight {name} over its axes {first} and {second}"
            faults.append((description, f"weight.transpose({first}, {second})"))
    for description, replacement in faults:
        body = f"""
            x = np.random.default_rng(0).standard_normal(layer_input[0])
            before = layer(x)
            weight = model.get_parameter({name!r}).data
            weight.copy_({replacement}.clone())
            change = np.linalg.norm(layer(x) - before) / np.linalg.norm(before)
            assert change > 1e-4, f"other weights change the output by only {{change:.1e}}"
            """
        _report_fault(probe, f"it uses {description}", Cause.WEIGHTS, body)


window = create_operator_claim(
    "window",
    check_window,
    ("base",),
    Cause.WINDOW,
    "The modes that an operator passes are symmetric under the reflection of each axis. They do not lie around the "
    "Nyquist frequency, unless another operator has the low modes.",
    "The outermost mode on each axis is a convention, so the window -m..m-1 is symmetric. The weights are perturbed.",
)
channels = create_operator_claim(
    "channels",
    check_channels,
    ("base",),
    Cause.WEIGHTS,
    "Every input and output channel of an operator is connected, and no two have the same weights. No weight enters "
    "only through its sum over an axis, or only through its diagonal. A model of complex data drops no part of a "
    "complex field in an operator.",
    "The operator is linear and has trainable weights, which are perturbed. Dense, separable, grouped and low-rank "
    "weights all satisfy this.",
)
