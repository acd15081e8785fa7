"""The claims that the model, and each part of it between two designs, commutes with shifts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fnocheck.core.arrays import Array
from fnocheck.core.causes import Cause
from fnocheck.core.errors import ViolationError
from fnocheck.core.graph import NodeKind

from ..engine.claim import claim
from ..engine.interface import call
from ..engine.measurements import Equality, Inequality
from ..engine.protocols.models import SupportsTracing
from ..families import Family
from ..spectral.probe import FLOAT32_ROUNDOFF
from .designs import Design, DesignKind, describe_designs
from .discovery import Discovery, GridName, get_discovery
from .operator_cases import NEEDS
from .operator_scripts import create_script
from .operators import format_grid, format_module
from .trace import Trace

NOISE_FACTOR = 32
"""The tolerance, as a multiple of the change of a node when every shifted array changes by one rounding."""

MIN_ROUNDING_COUNT = 64


@dataclass(frozen=True)
class GridCase:
    """A grid relative to the model's example."""

    grid: GridName


@dataclass(frozen=True)
class _Shift:
    """A cyclic shift by `distance` input points along the axis `grid_index`."""

    trace: Trace
    grid_index: int
    distance: int

    def locate(self, index: int) -> tuple[int, int, int] | None:
        """Return the size and the stride of the axis in a node, and the shift in its points."""
        axis = self.trace.find_axis(index, self.grid_index)
        distance = -self.distance if index in self.reversed_nodes else self.distance
        return None if axis is None else (axis.size, axis.stride, int(distance / axis.spacing))

    @cached_property
    def reversed_nodes(self) -> set[int]:
        """The nodes in which the axis is reversed, if the model undoes that, as a mean over reflections does."""
        indices = self.trace.find_reversed_nodes(self.grid_index)
        return indices if indices.isdisjoint(self.trace.graph.outputs) else set()

    def apply(self, index: int) -> Array:
        """Return the recorded value of a node after the shift."""
        values = self.trace.graph.executor.get_value(index)
        if (location := self.locate(index)) is None:
            return values
        size, stride, count = location
        return np.roll(values.reshape(-1, size, stride), count, axis=1).reshape(values.shape)

    def format(self, index: int) -> str:
        """Return the code of the function `apply` for a node."""
        if (location := self.locate(index)) is None:
            return "lambda x: x"
        return "lambda x: np.roll(x.reshape(-1, {}, {}), {}, axis=1).reshape(x.shape)".format(*location)


def _list_shifts(trace: Trace) -> list[_Shift]:
    shifts = [_Shift(trace, axis, trace.compute_step(axis)) for axis in range(len(trace.grid))]
    if shifts := [shift for shift in shifts if shift.distance < trace.grid[shift.grid_index]]:
        return shifts
    raise NotImplementedError("no shift of the input is an integer number of points in every layer")


def _measure_errors(
    discovery: Discovery, shift: _Shift, sources: Sequence[int], targets: Sequence[int]
) -> dict[int, Inequality]:
    """Compare each of `targets`, computed from the shifted `sources`, with its shifted value."""
    graph = shift.trace.graph
    generator = np.random.default_rng(0)

    def evaluate(overrides: Mapping[int, Array]) -> list[Array]:
        return call(discovery.subject, graph.evaluate, overrides, targets)

    def add_rounding(values: Array) -> Array:
        if values.dtype.kind not in "fc":
            return values
        return np.asarray(values * (1 + 8 * FLOAT32_ROUNDOFF * (generator.random(values.shape, np.float32) - 0.5)))

    shifted = {index: shift.apply(index) for index in sources}
    outputs = evaluate(shifted)
    noisy_outputs = evaluate({index: add_rounding(values) for index, values in shifted.items()})
    probes = (discovery.get_probe(shift.trace, name) for name in shift.trace.operators)
    floor = max([MIN_ROUNDING_COUNT * FLOAT32_ROUNDOFF, *(probe.relative_tolerance for probe in probes)])
    label = f"a shift by {shift.distance} on axis {shift.grid_index}"
    errors = {}
    for index, actual, noisy in zip(targets, outputs, noisy_outputs, strict=True):
        if actual.dtype.kind in "fc" and np.isfinite(actual).all() and (norm := _compute_norm(actual)):
            tolerance = floor + NOISE_FACTOR * _compute_norm(noisy - actual) / norm
            errors[index] = Inequality(label, _compute_norm(actual - shift.apply(index)) / norm, tolerance)
    return errors


def _compute_norm(values: Array) -> float:
    return float(np.linalg.norm(values.astype(np.result_type(values, np.float64)).ravel()))


def _check_shift(discovery: Discovery, shift: _Shift, designs: Sequence[Design]) -> Iterator[Inequality]:
    """Shift the inputs and the results of `designs`, and check the outputs and the operands of `designs`."""
    trace = shift.trace
    graph = trace.graph
    sources = sorted({*graph.inputs, *(design.node for design in designs)})
    operands = {operand for design in designs for operand in design.operands}
    targets = sorted(
        index for index in {*graph.outputs, *operands} - {*sources} if not trace.analysis.pending.get(index)
    )
    for target, error in _measure_errors(discovery, shift, sources, targets).items():
        if error.holds:
            yield error
            continue
        fields = [index for index in graph.list_steps(sources, [target]) if not trace.analysis.pending[index]]
        errors = _measure_errors(discovery, shift, sources, fields)
        first = next((index for index in errors if not errors[index].holds), target)
        node = graph.nodes[first]
        message = (
            f"on {format_grid(trace.grid)}, {error.label} of the input does not shift the result of "
            f"{format_module(graph.nodes[target].module)}: the relative error is {error.observed:.2g}, and "
            f"{error.bound:.1e} is allowed. The first difference is after {node.name} in {format_module(node.module)}"
        )
        raise ViolationError(message, Cause.MODEL, _create_shift_script(shift, sources, target, float(error.bound)))


def _create_shift_script(shift: _Shift, sources: Sequence[int], target: int, tolerance: float) -> str | None:
    graph = shift.trace.graph
    executor = graph.executor
    if executor.format_script() is None:
        return None
    used_sources = sorted(graph.find_ancestors([target], sources) & {*sources})
    lines = [
        f"shifted_{index} = ({shift.format(index)})({executor.format_evaluation({}, index)})" for index in used_sources
    ]
    edits = {index: f"lambda _: shifted_{index}" for index in used_sources}
    lines += [
        f"actual = {executor.format_evaluation(edits, target)}",
        f"expected = ({shift.format(target)})({executor.format_evaluation({}, target)})",
        "error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)",
        f"assert error <= {tolerance:.1e}, f'a shift changes the result by {{error:.1e}}'",
    ]
    return create_script(shift.trace, "\n".join(lines))


def _reject_scrambling(trace: Trace) -> None:
    """Fail if a reshape, where a transposition was needed, interleaves the points of an axis with other data."""
    graph = trace.graph
    for index, labels in trace.analysis.scrambled.items():
        if grid_indices := [trace.grid_indices[label] for label in labels if label in trace.grid_indices]:
            node = graph.nodes[index]
            ancestors = sorted(graph.find_ancestors([index]) & graph.input_dependent)
            reshapes = [graph.nodes[i] for i in reversed(ancestors) if graph.nodes[i].kind is NodeKind.RESHAPE]
            matches = [other for other in reshapes if (other.shape, other.module) == (reshapes[0].shape, node.module)]
            reshape = (matches or reshapes[:1])[-1]
            message = (
                f"a reshape from {graph.nodes[reshape.operands[0]].shape} to {reshape.shape} in "
                f"{format_module(reshape.module)} interleaves axis {grid_indices[0]} of the grid with other axes, "
                f"before {node.name} in {format_module(node.module)}"
            )
            shift = _Shift(trace, grid_indices[0], 1)
            raise ViolationError(
                message, Cause.MODEL, _create_shift_script(shift, graph.inputs, graph.outputs[0], 1e-4)
            )


def _require_measurement(measurements: list[Inequality]) -> list[Inequality]:
    if not measurements:
        raise NotImplementedError("the model has no nonzero, finite result on random inputs")
    return measurements


@claim(
    id="model.equivariance",
    family=Family.OPERATOR_LAWS,
    kind="agreement",
    source="The definition of a Fourier neural operator",
    statement="A cyclic shift of the model's inputs causes the same shift of its outputs.",
    hypotheses="No design, such as padding or a position table, breaks it. A shift is a multiple of every stride.",
    needs=NEEDS,
    pinned=(GridCase("base"), GridCase("first_odd")),
    cause=Cause.MODEL,
)
def check_equivariance(subject: SupportsTracing, case: GridCase) -> list[Inequality]:
    discovery = get_discovery(subject)
    trace = discovery.require_trace(case.grid)
    try:
        return _require_measurement(
            [error for shift in _list_shifts(trace) for error in _check_shift(discovery, shift, ())]
        )
    except ViolationError:
        if trace.designs:
            raise NotImplementedError(f"the model has {describe_designs(trace.designs)}") from None
        raise


@claim(
    id="model.block_equivariance",
    family=Family.OPERATOR_LAWS,
    kind="agreement",
    source="The definition of a Fourier neural operator",
    statement="The parts of the model between the designs that depend on the position, such as its blocks between "
    "padding and cropping, commute with cyclic shifts. No reshape interleaves a spatial axis with other axes.",
    hypotheses="A shift is a multiple of every stride.",
    needs=NEEDS,
    pinned=(GridCase("base"), GridCase("first_odd")),
    cause=Cause.MODEL,
)
def check_block_equivariance(subject: SupportsTracing, case: GridCase) -> list[Inequality]:
    discovery = get_discovery(subject)
    trace = discovery.require_trace(case.grid)
    _reject_scrambling(trace)
    shifts = _list_shifts(trace)
    return _require_measurement([error for shift in shifts for error in _check_shift(discovery, shift, trace.designs)])


@claim(
    id="model.alignment",
    family=Family.OPERATOR_LAWS,
    kind="identity",
    source="The definition of a Fourier neural operator",
    statement="An output on the input's grid has the spatial axes in the input's order, and cropping removes the "
    "points that padding has added.",
    hypotheses="The model has an operator, and an output with the spatial axes of its input.",
    needs=NEEDS,
    pinned=(GridCase("base"),),
    cause=Cause.MODEL,
)
def check_alignment(subject: SupportsTracing, case: GridCase) -> Iterator[Equality]:
    trace = get_discovery(subject).require_trace(case.grid)
    graph = trace.graph
    measurement_count = 0
    for index in graph.outputs if trace.operators else ():
        located = [axis for axis in trace.analysis.get_field_axes(index).values() if axis.label in trace.grid_indices]
        axes = {trace.grid_indices[axis.label]: axis for axis in sorted(located, key=lambda axis: -axis.stride)}
        if not axes or any(axis.length != trace.grid[grid_index] for grid_index, axis in axes.items()):
            continue
        offsets = {grid_index: int(axis.offset) for grid_index, axis in axes.items() if axis.offset}
        faults = [f"has the spatial axes in the order {tuple(axes)}"] if list(axes) != sorted(axes) else []
        faults += [f"is displaced by {offset} points on axis {axis}" for axis, offset in offsets.items()]
        if faults:
            designs = trace.select_designs(DesignKind.PADDING) if offsets else []
            context = f". The model has {describe_designs(designs)}" if designs else ""
            message = f"on {format_grid(trace.grid)}, the output of the root module {' and '.join(faults)}{context}"
            raise ViolationError(message, Cause.MODEL, _create_alignment_script(trace, index))
        measurement_count += 1
        yield Equality("the displacements and transpositions of the output", faults, [])
    if not measurement_count:
        raise NotImplementedError("the model has no operator, or no output on the domain of its input")


def _create_alignment_script(trace: Trace, output: int) -> str | None:
    """Return a script that perturbs one point of the input, and locates the largest change of the output."""
    executor = trace.graph.executor
    layout = trace.subject.layout
    if executor.format_script() is None:
        return None
    source = trace.graph.inputs[layout.field_index]
    point = tuple(size // 2 + axis - 1 for axis, size in enumerate(trace.grid))
    points = dict(zip(layout.field.spatial_axes, point, strict=True))
    selection = ", ".join(str(points.get(axis, ":")) for axis in range(len(layout.field.shape)))
    axes = [axis for axis in trace.analysis.get_field_axes(output).values() if axis.label in trace.grid_indices]
    locations = sorted(((axis.stride, axis.size) for axis in axes), reverse=True)
    body = f"""
        def perturb(x):
            x[{selection}] += 1
            return x


        change = {executor.format_evaluation({source: "perturb"}, output)} - {executor.format_evaluation({}, output)}
        peak = tuple(int(np.abs(change).argmax()) // stride % size for stride, size in {locations})
        assert peak == {point}, f"a change of the input at {point} changes the output most at {{peak}}"
        """
    return create_script(trace, body)
