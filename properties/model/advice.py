"""Observations about a model that do not affect its verdict."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from math import prod

import numpy as np

from fnocheck.core.arrays import Array
from fnocheck.core.errors import ViolationError
from fnocheck.core.graph import Node, NodeKind

from .. import fourier
from ..engine.advice import Advice, GainMap
from ..engine.interface import call
from ..engine.protocols.models import SupportsTracing
from .designs import DesignKind, describe_designs
from .differentiation import format_names
from .discovery import Discovery, get_discovery, trace_sample
from .operator_grids import describe_coarse_difference
from .operator_probe import FieldView, OperatorProbe
from .operators import find_parameters, format_grid, format_module
from .resolution_levels import measure_change
from .trace import Trace

GAIN_SAMPLE_COUNT = 4
MAX_PLOTTED_FREQUENCY = 64
MAX_ALIASING_CHANNEL_COUNT = 4
MAX_ACTIVATION_COUNT = 8
MAX_DOUBLED_POINT_COUNT = 2**14

_SHIFT_LAWS = "model.equivariance is skipped unless it holds, and model.block_equivariance checks the other parts."
_FIXED_GRID = " Grids on which the model does not run are skipped."
_LOCAL = " model.refinement is skipped unless it holds."
_CONSEQUENCES = {
    DesignKind.PADDING: "",
    DesignKind.POSITION: _FIXED_GRID,
    DesignKind.LOCAL_CONVOLUTION: _LOCAL,
    DesignKind.RESAMPLING: _LOCAL + _FIXED_GRID,
    DesignKind.SPATIAL_MIXING: _FIXED_GRID,
    DesignKind.FOURIER_NONLINEARITY: " The laws that need linearity are skipped for them. So are model.grids "
    "and model.refinement, unless the nonlinearity is homogeneous and acts on each mode separately.",
    DesignKind.UNKNOWN: _LOCAL,
}


def collect_advice(subject: SupportsTracing) -> list[Advice]:
    """Return the operators and designs of a model, and its measurements that are no laws."""
    aliasing_advice = list(_measure_aliasing(subject))  # Its trace is released before the discovery creates others.
    discovery = get_discovery(subject)
    advice = []
    for name in discovery.example.operators:
        with suppress(ViolationError, NotImplementedError):  # A claim reports the cause.
            probe = discovery.get_probe(discovery.base, name, is_perturbed=True)
            advice.append(_describe_operator(discovery, probe))
            advice += _find_unresolved_modes(discovery, probe)
            advice += _measure_discarded_weights(discovery.get_probe(discovery.base, name))
            if difference := describe_coarse_difference(discovery, name):
                message = f"The model is another function on a grid that cannot hold its window: {difference}."
                advice.append(Advice(topic="coarse_grid", module=probe.operator.module, message=message))
    for kind, consequence in _CONSEQUENCES.items():
        if designs := discovery.example.select_designs(kind):
            message = f"The model has {describe_designs(designs)}. {_SHIFT_LAWS}{consequence}"
            advice.append(Advice(topic="design", module=designs[0].module, message=message))
    advice += _find_shared_weights(discovery.example)
    return [*advice, *aliasing_advice, *_measure_resolution_error(discovery)]


def _describe_operator(discovery: Discovery, probe: OperatorProbe) -> Advice:
    operator = discovery.example.operators[probe.operator.name]
    transforms = [discovery.example.analysis.transforms[index] for index in operator.transforms]
    method = "FFT" if all(transform.matrix is None for transform in transforms) else "DFT matrices"
    axes = [str(discovery.example.grid_indices.get(axis.label, "latent")) for axis in operator.input_axes]
    modes = probe.modes[probe.window]
    ranges = " × ".join(f"{column.min()}..{column.max()}" for column in modes.T) if len(modes) else "no range"
    resizing = f" resized to {format_grid(operator.output_grid)}" if operator.is_resizing else ""
    message = (
        f"The{str(operator).removeprefix('the')}: {method} along the spatial axes ({', '.join(axes)}) on "
        f"{format_grid(operator.grid)}{resizing}, {'complex' if probe.case.complex_data else 'real'} data, "
        f"{probe.source.channel_count} to {probe.sink.channel_count} channels, {len(modes)} modes within {ranges}"
    )
    if not probe.holds_window:
        message += f" on {format_grid(probe.case.grid)}"
    if operator.nonlinearity is not None:
        message += f", with the nonlinearity {operator.nonlinearity.name}"
    gain_map = _create_gain_map(discovery.get_probe(probe.trace, operator.name), probe.window, axes)
    largest_gain = max(map(max, gain_map.gains))
    return Advice(
        topic="operator", module=operator.module, message=f"{message}.", value=largest_gain, gain_map=gain_map
    )


def _create_gain_map(probe: OperatorProbe, window: Array, axis_names: list[str]) -> GainMap:
    generator = np.random.default_rng(0)
    energies = np.zeros(probe.case.grid)
    for _ in range(GAIN_SAMPLE_COUNT):
        signs = generator.choice([-1.0, 1.0], probe.source.channel_count)
        impulses = probe.source.embed_fields(np.multiply.outer(signs, probe.create_impulse()[0]))
        fields = probe.sink.extract_fields(probe.compute_node_response(impulses))[:, 0]
        energies += np.square(np.abs(probe.read_modes(fourier.compute_coefficients(fields)))).mean(axis=0)
    gains = np.sqrt(energies * energies.size / GAIN_SAMPLE_COUNT) * window
    caption = (
        "Root mean square of the output's coefficient, if each input channel has a unit coefficient of random sign"
    )
    if gains.ndim > 2:
        gains = gains.max(axis=tuple(range(2, gains.ndim)))
        caption += "; the maximum over the further axes"
    limits = [min(size // 2, MAX_PLOTTED_FREQUENCY) for size in gains.shape]
    modes = [
        list(range(-limit, min(limit, (size - 1) // 2) + 1)) for limit, size in zip(limits, gains.shape, strict=True)
    ]
    names = [f"k_{name}" for name in axis_names[:2]]
    return GainMap(axis_names=names, modes=modes, gains=np.atleast_2d(gains[np.ix_(*modes)]).tolist(), caption=caption)


def _find_shared_weights(trace: Trace) -> Iterator[Advice]:
    """Report the operators that have all their parameters in common, and of which one follows another."""
    operators_by_parameters = defaultdict(list)
    for operator in trace.operators.values():
        operators_by_parameters[*find_parameters(trace.graph, operator.weights)].append(operator)
    for parameters, (first, *others) in operators_by_parameters.items():
        descendants = trace.graph.find_descendants([first.sink]) if parameters and others else ()
        if count := sum(other.sink in descendants for other in others):
            message = (
                f"{count + 1} successive operators, from {first} on, share the weights "
                f"{format_names([trace.graph.nodes[index].name for index in parameters])}. If each block should have "
                "its own, look for a list such as [layer] * n, which repeats one object."
            )
            yield Advice(topic="shared_weights", module=first.module, message=message, value=count + 1)


def _find_unresolved_modes(discovery: Discovery, probe: OperatorProbe) -> Iterator[Advice]:
    operator = discovery.example.operators[probe.operator.name]
    grid = tuple(map(min, operator.grid, operator.output_grid))
    is_unresolved = probe.window & (2 * np.abs(probe.modes) > grid).any(axis=-1)
    if is_unresolved.any():
        count = int(is_unresolved.sum())
        lowest = fourier.format_mode(fourier.list_modes_by_frequency(is_unresolved)[0])
        message = (
            f"{count} of the {probe.window.sum()} modes of {operator}, from {lowest} on, exceed the "
            f"{format_grid(grid)} that it has on the example. Their weights are not trained on that grid, but take "
            "effect on a finer one."
        )
        yield Advice(topic="unresolved_modes", module=operator.module, message=message, value=count)


def _measure_discarded_weights(probe: OperatorProbe) -> Iterator[Advice]:
    """Measure the part of the spectrum that a real inverse FFT discards because it is not Hermitian."""
    graph = probe.trace.graph
    node = graph.nodes[probe.operator.transforms[-1]]
    if node.kind is not NodeKind.FFT or node.is_complex or probe.operator.nonlinearity is not None:
        return
    noise = np.random.default_rng(0).standard_normal(probe.source.node.shape)
    overrides = {probe.operator.source: probe.input_scale * (noise + 0j if probe.source.node.is_complex else noise)}
    spectrum = call(
        probe.subject,
        graph.executor.evaluate,
        overrides,
        [index for index in probe.steps if index < node.index],
        node.operands,
    )[0].astype(complex)
    sizes = [node.shape[axis] for axis in node.axes]
    retained = np.fft.rfftn(np.fft.irfftn(spectrum, sizes, node.axes), sizes, node.axes)
    if retained.shape != spectrum.shape or not spectrum.any():
        return
    fraction = float(np.linalg.norm((spectrum - retained).ravel()) / np.linalg.norm(spectrum.ravel())) ** 2
    if fraction > probe.relative_tolerance:
        message = (
            f"The real inverse FFT of {probe.operator} discards {fraction:.1%} of the energy of its weights: the "
            "part that is not Hermitian, on the modes whose last wavenumber is 0 or the Nyquist frequency. It has no "
            "effect on the CPU, and an undefined one in cuFFT."
        )
        yield Advice(topic="hermitian", module=probe.operator.module, message=message, value=fraction)


def _measure_aliasing(subject: SupportsTracing) -> Iterator[Advice]:
    inputs = zip(subject.layout.inputs, subject.example_inputs, strict=True)
    trace, _ = trace_sample(subject, [layout.select_samples(array, [0]) for layout, array in inputs])
    graph = trace.graph
    after_operators = graph.find_descendants(operator.sink for operator in trace.operators.values())
    activations = [
        node
        for node in graph.live_nodes
        if node.kind is NodeKind.ELEMENTWISE and node.index in after_operators and node.dtype.startswith("float")
        if len(node.operands)
        and node.shape == graph.nodes[node.operands[0]].shape
        and node.operands[0] in after_operators
        if trace.grid_indices and trace.grid_indices.keys() <= trace.analysis.get_field_axes(node.index).keys()
    ]
    for number, node in enumerate(activations[:MAX_ACTIVATION_COUNT], 1):
        fraction = _estimate_aliased_fraction(trace, node)
        if np.isfinite(fraction):
            message = (
                f"Activation {number} after an operator, {node.name} in {format_module(node.module)}, aliases "
                f"{fraction:.2%} of the energy of its varying part on the example."
            )
            yield Advice(topic="aliasing", module=node.module, message=message, value=fraction)


def _estimate_aliased_fraction(trace: Trace, node: Node) -> float:
    """Apply the activation on a grid that is displaced by half a cell, which reverses the sign of the first aliases."""
    located = trace.analysis.get_field_axes(node.index)
    view = FieldView(node, [located[label] for label in trace.grid_indices], ())
    executor = trace.graph.executor
    fields = view.extract_fields(executor.get_value(node.operands[0]))[:, 0].copy()
    if np.iscomplexobj(fields):
        return float("nan")
    channels = slice(MAX_ALIASING_CHANNEL_COUNT)
    modes = fourier.build_wavenumbers(view.grid)
    is_resolved = fourier.is_resolved(modes, view.grid)
    spectrum = fourier.compute_coefficients(fields[channels]) * is_resolved
    spectra = []
    for phases in (1, np.exp(1j * np.pi * (modes / view.grid).sum(axis=-1))):
        fields[channels] = fourier.compute_values(spectrum * phases, complex_data=False)
        overrides = {node.operands[0]: view.embed_fields(fields)}
        output = call(trace.subject, executor.evaluate, overrides, [node.index], [node.index])[0]
        spectra.append(fourier.compute_coefficients(view.extract_fields(output)[channels, 0]) / phases * is_resolved)
    energy = float(np.square(np.abs(spectra[0] * modes.any(axis=-1))).sum())
    return float(np.square(np.abs(spectra[0] - spectra[1])).sum()) / 4 / energy if energy else float("nan")


def _measure_resolution_error(discovery: Discovery) -> Iterator[Advice]:
    subject = discovery.subject
    grid = discovery.example.grid
    is_halved = prod(grid) * 2 ** len(grid) > MAX_DOUBLED_POINT_COUNT and not any(size % 2 for size in grid)
    grids = (tuple(size // 2 for size in grid), grid) if is_halved else (grid, tuple(2 * size for size in grid))
    try:
        inputs = [subject.create_inputs(discovery.batch_size, sizes, smooth=True) for sizes in grids]
        coarse, fine = (call(subject, subject.run_model, arrays)[0] for arrays in inputs)
    except Exception:  # model.grids reports why the model does not run on another grid.
        return
    variation = float(coarse.std())
    error = measure_change(coarse, fine) / variation if grid and variation else float("nan")
    if np.isfinite(error):
        message = (
            f"For a smooth input, the outputs on {format_grid(grids[0])} and on {format_grid(grids[1])} differ at "
            f"their common points by {error:.2%} of the output's standard deviation."
        )
        yield Advice(topic="resolution", message=message, value=error)
