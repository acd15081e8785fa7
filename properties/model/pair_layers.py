"""Locates the first layer in which a candidate differs. Arrays are paired by value, so that names may differ."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import permutations

import numpy as np

from fnocheck.core.arrays import Array
from fnocheck.core.compared_model import list_graph_values
from fnocheck.core.graph import Graph, ModuleCall, Node, NodeKind

from ..engine.protocols.model_pairs import SupportsComparison
from .pair_differences import NOISE_FACTOR, Axes, compute_rms, describe_modes
from .pair_noise import displace_arrays

_COMPARED_NEIGHBOUR_COUNT = 6
"""An array is compared with this many arrays of the candidate, those with the closest norms."""

_MAX_MATCH_ERROR = 2.0**-14
"""The largest relative error of an array that counts as computed by both models: that of a DFT matrix in float32."""

_GRADIENT_MATCH_ERROR = 2.0**-11

_MAX_REPLACEMENT_COUNT = 12
_LAYOUT_KINDS = (NodeKind.COPY, NodeKind.RESHAPE)


class _ValueIndex:
    """Finds among `values` the closest to a given array, in any order of the axes."""

    def __init__(self, values: Sequence[Array]) -> None:
        self.values = values
        self.norms_by_size: dict[int, dict[int, float]] = defaultdict(dict)
        for position, value in enumerate(values):
            if value.dtype.kind in "fc" and value.size:
                self.norms_by_size[value.size][position] = float(compute_rms(value))

    def find_closest(self, expected: Array, neighbour_count: int | None = None) -> tuple[float, int, Array] | None:
        """Return the relative distance, the position, and the value in the shape of `expected`."""
        norm = float(compute_rms(expected))
        norms = self.norms_by_size[expected.size]
        positions = sorted(norms, key=lambda position: abs(norms[position] - norm))[:neighbour_count]
        options = (
            (float(compute_rms(arranged - expected)) / (norm or 1), position, arranged)
            for position in positions
            for arranged in _list_arrangements(self.values[position], expected.shape)
        )
        return min(options, key=lambda option: option[:2], default=None)


def describe_first_layer(pair: SupportsComparison, inputs: Sequence[Array], relative_difference: float) -> str | None:
    """Describe the first operation of each model that no array of the other confirms, or return None.

    An array that both models compute confirms every operation before it. So a layer that is only restructured is
    passed over, as its output is found again. `relative_difference` is that of the outputs.
    """
    unit_roundoff = max(pair.reference.unit_roundoff, pair.candidate.unit_roundoff)
    match_error = max(NOISE_FACTOR * unit_roundoff, min(_MAX_MATCH_ERROR, relative_difference / NOISE_FACTOR))
    nearby_inputs = displace_arrays(inputs, 2 * unit_roundoff, 0)
    graph = pair.reference.trace_model(inputs)
    candidate_graph = None
    with suppress(NotImplementedError):
        candidate_graph = pair.candidate.trace_model(inputs)
    values = list_graph_values(candidate_graph) if candidate_graph else pair.candidate.list_intermediate_values(inputs)
    index = _ValueIndex(values)
    first = _find_first_unconfirmed(graph, pair.reference.list_intermediate_values(nearby_inputs), index, match_error)
    departure = None
    if candidate_graph:  # An operation that only the candidate has shows only in its own graph.
        nearby_values = pair.candidate.list_intermediate_values(nearby_inputs)
        reference_index = _ValueIndex(list_graph_values(graph))
        departure = _find_first_unconfirmed(candidate_graph, nearby_values, reference_index, match_error)
    if candidate_graph and departure and (call := _find_extended_call(graph, candidate_graph, departure, match_error)):
        description = (
            f"the first layer that differs is {_describe_module(call.path)}, where the candidate computes the "
            f"reference's result and then also applies {departure.name}"
        )
        if departure.module != call.path:
            description += f" in {_describe_module(departure.module)}"
        calls = (other for other in candidate_graph.calls if other.path == call.path and other.outputs)
        output = next((other.outputs[0] for other in calls if other.outputs[0] >= departure.index), departure.index)
        index = _ValueIndex([candidate_graph.executor.get_value(output)])
        return description + _describe_result(pair, graph, graph.nodes[call.outputs[0]], index)
    if first is None:
        return None
    layer_output = _find_layer_output(graph, first)
    remark = ""
    if departure and (departure.name != first.name or departure.module not in (first.module, "")):
        remark = f" (the candidate departs at {departure.name} in {_describe_module(departure.module)})"
    if replaced := _find_replaced_operand(graph, first, layer_output, index, match_error):
        operand, value = replaced
        producers = (repr(call.path) for call in reversed(graph.calls) if operand.index in call.outputs)
        producer = next(producers, f"{operand.name} in {_describe_module(operand.module)}")
        source = "the input" if operand.index in graph.inputs else f"the result of {producer}"
        return (
            f"the first difference is an additional operation on {source}, before {first.name} in "
            f"{_describe_module(first.module)}{remark}{_describe_result(pair, graph, operand, _ValueIndex([value]))}"
        )
    description = f"the first layer that differs is {_describe_module(first.module)}, from its operation {first.name}"
    return description + remark + _describe_result(pair, graph, layer_output, index)


def _describe_result(pair: SupportsComparison, graph: Graph, node: Node, index: _ValueIndex) -> str:
    """Return a clause on how the closest array of `index` differs from `node`, or "" if there is no similar one."""
    expected = graph.executor.get_value(node.index)
    closest = index.find_closest(expected)
    axes = _find_spatial_axes(pair, graph, node)
    if closest is None or not axes.spatial_axes or closest[0] == 0:
        return ""
    if closest[0] >= 0.999 and len(index.values) > 1:  # The closest of several arrays is unrelated.
        return ""
    return f": its result differs by {closest[0]:.2g} of its size, {describe_modes(expected, closest[2], axes)}"


def _find_replaced_operand(
    graph: Graph, first: Node, layer_output: Node, index: _ValueIndex, match_error: float
) -> tuple[Node, Array] | None:
    """Return the operand of `first`, and an array of `index` in its place from which the layer gives another one."""
    operand = first
    while operand is first or operand.kind in _LAYOUT_KINDS:
        sources = [graph.nodes[source] for source in operand.operands if source in graph.input_dependent]
        if len(sources) != 1:
            return None
        (operand,) = sources
    if operand.module == first.module:  # Within a layer, its result shows the modes better.
        return None
    original = graph.executor.get_value(operand.index)
    twin = index.find_closest(original, _COMPARED_NEIGHBOUR_COUNT)
    start = twin[1] if twin and twin[0] <= match_error else -1
    positions = [position for position in index.norms_by_size[original.size] if position > start]
    for position in positions[:_MAX_REPLACEMENT_COUNT]:
        distance, _, value = _ValueIndex([index.values[position]]).find_closest(original) or (0, 0, original)
        if value.dtype.kind == original.dtype.kind and distance > match_error:
            (result,) = graph.evaluate({operand.index: value}, [layer_output.index])
            closest = index.find_closest(result, _COMPARED_NEIGHBOUR_COUNT)
            if closest and closest[1] > position and closest[0] <= match_error:
                return operand, value
    return None


def _find_extended_call(graph: Graph, candidate_graph: Graph, departure: Node, match_error: float) -> ModuleCall | None:
    """Return the reference's call whose result the candidate's module of that path computes and passes to `departure`.

    Such a module is the first that differs, although every one of the reference's operations in it is confirmed.
    """
    ancestors = candidate_graph.find_ancestors(departure.operands)
    operands = [node for node in candidate_graph.live_nodes if node.index in ancestors]
    for call in graph.calls:
        if not call.outputs or call.outputs[0] in call.inputs or not _is_inside(departure, call.path):
            continue
        same_calls = (other for other in candidate_graph.calls if other.path == call.path)
        start = max((i for other in same_calls for i in other.outputs if i < departure.index), default=-1)
        members = [node for node in operands if node.index > start and _is_inside(node, call.path)]  # of this call
        values = [candidate_graph.executor.get_value(node.index) for node in members]
        closest = _ValueIndex(values).find_closest(graph.executor.get_value(call.outputs[0]), _COMPARED_NEIGHBOUR_COUNT)
        if closest and closest[0] <= match_error:
            return call
    return None


def _is_inside(node: Node, path: str) -> bool:
    return not path or f"{node.module}.".startswith(f"{path}.")


def _find_first_unconfirmed(
    graph: Graph, nearby_values: Sequence[Array], index: _ValueIndex, match_error: float
) -> Node | None:
    """Return the first node on which no array of `index` depends. `nearby_values` show each node's rounding noise."""
    confirmed = set(graph.inputs)
    for node, nearby_value in reversed(list(zip(graph.live_nodes, nearby_values, strict=True))):
        if node.index in confirmed or node.index in graph.outputs:
            continue
        value = graph.executor.get_value(node.index)
        if value.dtype.kind not in "fc" or not value.size or (value == value.flat[0]).all():
            continue
        noise = float(compute_rms(nearby_value - value) / compute_rms(value))
        closest = index.find_closest(value, _COMPARED_NEIGHBOUR_COUNT)
        if closest and closest[0] <= max(NOISE_FACTOR * noise, match_error):
            confirmed |= graph.find_ancestors([node.index])
    unconfirmed = [node for node in graph.live_nodes if node.index not in confirmed]
    return next((node for node in unconfirmed if node.kind not in _LAYOUT_KINDS), None)


def describe_backward_layer(pair: SupportsComparison, inputs: Sequence[Array]) -> str | None:
    """Describe the first innermost module that has the same values in both models but another derivative."""
    graph = pair.reference.trace_model(inputs)
    candidate_graph = pair.candidate.trace_model(inputs)
    # Of equal values, such as a tensor and its detached copy, the first is the source and the last is the target.
    nodes = candidate_graph.live_nodes
    values = [candidate_graph.executor.get_value(node.index) for node in nodes]
    first_index, last_index = _ValueIndex(values), _ValueIndex(values[::-1])
    for call in graph.calls:
        sources = [source for source in call.inputs if source in graph.input_dependent]
        if not sources or not call.outputs:
            continue
        source, target = sources[0], call.outputs[0]
        output = graph.executor.get_value(target)
        source_match = first_index.find_closest(graph.executor.get_value(source))
        target_match = last_index.find_closest(output)
        if not source_match or not target_match or max(source_match[0], target_match[0]) > _MAX_MATCH_ERROR:
            continue
        candidate_source, candidate_target = nodes[source_match[1]], nodes[-1 - target_match[1]]
        if (candidate_source.shape, candidate_target.shape) != (graph.nodes[source].shape, output.shape):
            continue
        cotangent = np.random.default_rng(0).standard_normal(output.shape).astype(output.dtype)
        expected = graph.executor.run_backward(source, target, cotangent)
        actual = candidate_graph.executor.run_backward(candidate_source.index, candidate_target.index, cotangent)
        if expected is None:
            continue
        actual = np.zeros_like(expected) if actual is None else actual
        if compute_rms(actual - expected) > _GRADIENT_MATCH_ERROR * compute_rms(expected):
            axes = _find_spatial_axes(pair, graph, graph.nodes[source])
            modes = f", {describe_modes(expected, actual, axes)}" if axes.spatial_axes else ""
            return f"the first layer whose derivative differs is {_describe_module(call.path)}{modes}"
    return None


def _describe_module(path: str) -> str:
    return repr(path) if path else "the root module"


def _list_arrangements(array: Array, shape: tuple[int, ...]) -> Iterator[Array]:
    """Yield the transpositions of `array` that have `shape`, apart from axes of size 1, or else its reshaping."""
    squeezed = array.squeeze()
    sizes = tuple(size for size in shape if size != 1)
    if sorted(squeezed.shape) != sorted(sizes):
        yield array.reshape(shape)
        return
    for order in permutations(range(squeezed.ndim)):
        if tuple(squeezed.shape[axis] for axis in order) == sizes:
            yield squeezed.transpose(order).reshape(shape)


def _find_layer_output(graph: Graph, node: Node) -> Node:
    """Return the array in physical space that shows the effect of `node`: its module's output if that is a leaf."""
    descendants = graph.find_descendants([node.index])
    if not any(call.path.startswith(f"{node.module}.") or (call.path and not node.module) for call in graph.calls):
        for call in graph.calls:
            if call.path == node.module and (outputs := descendants.intersection(call.outputs)):
                return graph.nodes[min(outputs)]
    if node.is_complex:
        return next((other for other in graph.live_nodes if other.index in descendants and not other.is_complex), node)
    return node


def _find_spatial_axes(pair: SupportsComparison, graph: Graph, node: Node) -> Axes:
    """Return the axes of `node` that have the sizes of the grid, or of the padded grid of an FFT."""
    field = pair.layout.field
    transformed = [other for other in graph.live_nodes if other.kind is NodeKind.FFT]
    field_shape = graph.nodes[graph.inputs[pair.layout.field_index]].shape
    dimension = len(field.spatial_axes)
    options = [(field_shape, field.spatial_axes)] + [(other.shape, other.axes) for other in transformed]
    for shape, axes in options:
        grid = tuple(shape[axis] for axis in axes)
        rank = len(node.shape)
        for node_axes in (axes, range(rank - dimension, rank), range(rank - dimension - 1, rank - 1)):
            is_valid = len(node_axes) == dimension and all(0 <= axis < rank for axis in node_axes)
            if is_valid and tuple(node.shape[axis] for axis in node_axes) == grid:
                return Axes(None, tuple(node_axes))
    return Axes()
