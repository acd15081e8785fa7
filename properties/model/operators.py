"""Finds the spectral operators of a graph: the parts from a Fourier transform to its inverse."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import prod

import numpy as np

from fnocheck.core.arrays import Shape
from fnocheck.core.graph import Graph, Node, NodeKind
from fnocheck.core.graph_axes import Axis, AxisAnalysis, Label

_REARRANGING_KINDS = frozenset({NodeKind.RESHAPE, NodeKind.COPY, NodeKind.REORDER})
_SCALING_KINDS = frozenset({NodeKind.MULTIPLY, NodeKind.DIVIDE})
_JOINING_KINDS = _REARRANGING_KINDS | _SCALING_KINDS | {NodeKind.COMPLEX, NodeKind.ADD, NodeKind.CONCATENATE}
_SPLITTING_KINDS = _REARRANGING_KINDS | {NodeKind.COMPLEX, NodeKind.SLICE}
_NONLINEAR_KINDS = frozenset({NodeKind.ELEMENTWISE, NodeKind.STATISTIC, NodeKind.OTHER})
_PRODUCT_KINDS = frozenset({NodeKind.MULTIPLY, NodeKind.MATMUL, NodeKind.CONVOLUTION})


@dataclass(frozen=True)
class Operator:
    """A map between two nodes that passes through Fourier space.

    It includes the adjacent transpositions, reversals, casts and scalar factors, where a fault may also be.

    Attributes:
        name: `module`, followed by " #2" and so on for further operators of that module.
        module: the path of the innermost module that contains all of its transforms.
        source: the node of its input.
        sink: the node of its output.
        steps: the nodes after `source`, up to `sink`. Their other operands keep their recorded values.
        input_axes: the transformed axes in `source`, in the order of the model's input.
        output_axes: the same axes in `sink`.
        transforms: the nodes of its forward and inverse transforms.
        weights: the nodes that multiply the spectrum and are neither among `steps` nor the table of a transform.
        nonlinearity: the first node of `steps` that is not linear, or None.
    """

    name: str
    module: str
    source: int
    sink: int
    steps: tuple[int, ...]
    input_axes: tuple[Axis, ...]
    output_axes: tuple[Axis, ...]
    transforms: tuple[int, ...]
    weights: tuple[int, ...]
    nonlinearity: Node | None

    @property
    def grid(self) -> Shape:
        return tuple(axis.size for axis in self.input_axes)

    @property
    def output_grid(self) -> Shape:
        return tuple(axis.size for axis in self.output_axes)

    @property
    def is_resizing(self) -> bool:
        return self.grid != self.output_grid

    def __str__(self) -> str:
        return f"the operator in {format_module(self.module)}{self.name.removeprefix(self.module)}"


def format_module(path: str) -> str:
    return f"module {path}" if path else "the root module"


def format_grid(grid: Shape) -> str:
    return "×".join(map(str, grid)) + " points"


def find_operators(analysis: AxisAnalysis) -> list[Operator]:
    """Return the operators on which the model's output depends, in the order of their execution."""
    operators = [operator for region in _find_regions(analysis) for operator in _split_region(analysis, region)]
    counts: Counter[str] = Counter()
    named_operators = []
    for operator in sorted(operators, key=lambda operator: operator.transforms):
        counts[operator.module] += 1
        suffix = f" #{counts[operator.module]}" if counts[operator.module] > 1 else ""
        named_operators.append(replace(operator, name=operator.module + suffix))
    return named_operators


def find_parameters(graph: Graph, indices: Iterable[int]) -> list[int]:
    """Return the parameters from which the input-independent nodes among `indices` are computed."""
    ancestors = graph.find_ancestors(index for index in indices if index not in graph.input_dependent)
    return sorted(index for index in ancestors if graph.nodes[index].kind is NodeKind.PARAMETER)


def list_side_inputs(graph: Graph, operator: Operator) -> list[int]:
    """Return the nodes other than its source through which the model's inputs reach `operator`."""
    operands = {operand for index in operator.steps for operand in graph.nodes[index].operands}
    return sorted((operands & graph.input_dependent) - {operator.source, *operator.steps})


def compute_outer_scale(graph: Graph, operator: Operator) -> complex:
    """Return the product of the numbers that scale a field before the padding of `operator`, or after its cropping."""
    chain = []
    index = operator.sink
    while len(graph.consumers[index]) == 1 and _is_scaling_or_resizing(graph, index := graph.consumers[index][0]):
        chain.append(graph.nodes[index])
    index = operator.source
    while len(graph.consumers[index]) == 1 and _is_scaling_or_resizing(graph, index):
        chain.append(graph.nodes[index])
        index = next(operand for operand in graph.nodes[index].operands if operand in graph.input_dependent)
    scale = complex(1)
    for node in chain:
        if node.kind in _SCALING_KINDS:
            ones = {index: np.ones(node.shape, np.float32) for index in node.operands if index in graph.input_dependent}
            scale *= complex(graph.executor.evaluate(ones, [node.index], [node.index])[0].flat[0])
    return scale or 1


def _is_scaling_or_resizing(graph: Graph, index: int) -> bool:
    node = graph.nodes[index]
    return node.kind in (NodeKind.SLICE, NodeKind.PAD) or _find_rearranged_operand(graph, node) is not None


def _find_regions(analysis: AxisAnalysis) -> list[set[int]]:
    """Return the connected sets of nodes in Fourier space, each with the inverse transforms that end it."""
    regions: list[set[int]] = []
    for node in analysis.graph.live_nodes:
        if analysis.pending[node.index] or node.index in analysis.transforms:
            spectra = [operand for operand in node.operands if analysis.pending.get(operand)]
            joined = [region for region in regions if not region.isdisjoint(spectra)]
            regions = [region for region in regions if region not in joined] + [{node.index}.union(*joined)]
    return regions


def _split_region(analysis: AxisAnalysis, region: set[int]) -> Iterator[Operator]:
    """Yield one operator for each pair of an input and an output of `region`. Real and imaginary parts count as one."""
    graph = analysis.graph
    sources = {
        operand
        for index in region & analysis.transforms.keys()
        for operand in graph.nodes[index].operands
        if operand in graph.input_dependent and not analysis.pending[operand]
    }
    sinks = {index for index in region if not analysis.pending[index]}

    sources, before = _join_nodes(sources, partial(_list_parents, graph), max)
    sinks, after = _join_nodes(sinks, partial(_list_children, graph), min)
    for source in sorted(sources):
        for sink in sorted(sinks):
            reached = {source}
            for index in sorted(region | before | after):
                if not reached.isdisjoint(graph.nodes[index].operands):
                    reached.add(index)
            outside = set(range(sink)) - reached
            steps = sorted((graph.find_ancestors([sink], outside | {source}) & reached) - {source})
            if sink in reached and (operator := _create_operator(analysis, source, steps)):
                yield operator


def _list_parents(graph: Graph, index: int) -> Iterable[int]:
    return graph.nodes[index].operands if graph.nodes[index].kind in _SPLITTING_KINDS else ()


def _list_children(graph: Graph, index: int) -> Iterable[int]:
    return (consumer for consumer in graph.consumers[index] if graph.nodes[consumer].kind in _JOINING_KINDS)


def _join_nodes(
    indices: set[int], list_neighbours: Callable[[int], Iterable[int]], select_nearest: Callable[[set[int]], int]
) -> tuple[set[int], set[int]]:
    """Return the nearest node that all of `indices` reach, and the nodes visited. If none exists, return `indices`."""
    if len(indices) < 2:
        return indices, set()
    closures = []
    for index in indices:
        closure: set[int] = set()
        frontier = {index}
        while frontier:
            closure |= frontier
            frontier = {neighbour for member in frontier for neighbour in list_neighbours(member)} - closure
        closures.append(closure)
    common = set.intersection(*closures)
    return ({select_nearest(common)}, set.union(*closures)) if common else (indices, set())


def _create_operator(analysis: AxisAnalysis, source: int, steps: list[int]) -> Operator | None:
    """Return the operator that `steps` compute, or None if it has no periodic axes that can be located."""
    graph = analysis.graph
    transforms = {index: analysis.transforms[index] for index in steps if index in analysis.transforms}
    forward_axes = {
        label: analysis.pending[index][label]
        for index, transform in transforms.items()
        for label in transform.labels
        if label in analysis.pending[index] and label in analysis.get_field_axes(steps[-1])
    }
    if not forward_axes:
        return None
    sizes = {label: forward_axes[label].size for label in sorted(forward_axes)}
    weights = {
        operand
        for index in steps
        if index not in transforms and analysis.pending[index]
        if graph.nodes[index].kind in _PRODUCT_KINDS | _SCALING_KINDS
        for operand in graph.nodes[index].operands
    }
    if _has_axes(analysis, source, sizes):
        chain = [source, *_extend_backward(analysis, source, sizes)]
        source = chain.pop()
        steps = [*reversed(chain), *steps]
        input_axes = analysis.get_field_axes(source)
    else:  # The axes are not those of the model's input, so only the arguments of the FFTs locate them.
        shape = graph.nodes[source].shape
        input_axes = {
            label: replace(forward_axes[label], stride=prod(shape[dim + 1 :]))
            for transform in transforms.values()
            for label, dim in zip(transform.labels, transform.dims, strict=False)
            if not transform.is_inverse and shape[dim : dim + 1] == (sizes.get(label),)
        }
    if not sizes.keys() <= input_axes.keys() or _is_cosine_transform(graph, source, steps):
        return None
    steps += _extend_forward(analysis, steps[-1], sizes)
    output_axes = analysis.get_field_axes(steps[-1])
    module = _find_common_module(graph.nodes[index].module for index in transforms)
    varying = {source, *steps}
    return Operator(
        name=module,
        module=module,
        source=source,
        sink=steps[-1],
        steps=tuple(steps),
        input_axes=tuple(input_axes[label] for label in sizes),
        output_axes=tuple(output_axes[label] for label in sizes),
        transforms=tuple(transforms),
        weights=tuple(sorted(weights - varying)),
        nonlinearity=next((graph.nodes[index] for index in steps if _is_nonlinear(graph.nodes[index], varying)), None),
    )


def _is_cosine_transform(graph: Graph, source: int, steps: Iterable[int]) -> bool:
    """Return whether FFTs compute a DCT or a DST: they read a field with its reversal, and split complex numbers."""
    if graph.nodes[source].kind is not NodeKind.CONCATENATE:
        return False
    _, parts = _join_nodes({*graph.nodes[source].operands}, partial(_list_parents, graph), max)
    is_reversed = any(graph.nodes[index].kind is NodeKind.REORDER for index in parts)
    return is_reversed and any(graph.nodes[index].kind is NodeKind.COMPLEX for index in steps)


def _has_axes(analysis: AxisAnalysis, index: int, sizes: dict[Label, int]) -> bool:
    axes = analysis.get_field_axes(index)
    return all(label in axes and axes[label].size == size for label, size in sizes.items())


def _find_rearranged_operand(graph: Graph, node: Node) -> int | None:
    """Return the operand of `node` if that only rearranges it, casts it or scales it by a constant number."""
    fields = [operand for operand in node.operands if operand in graph.input_dependent]
    if len(fields) != 1 or graph.nodes[fields[0]].size != node.size:
        return None
    is_scalar = all(graph.nodes[operand].size == 1 for operand in node.operands if operand != fields[0])
    is_scaled = node.kind in _SCALING_KINDS and is_scalar and not _is_nonlinear(node, fields)
    return fields[0] if is_scaled or node.kind in _REARRANGING_KINDS else None


def _extend_backward(analysis: AxisAnalysis, index: int, sizes: dict[Label, int]) -> Iterator[int]:
    """Yield the operands that precede the node `index`, as long as each node serves only the transform."""
    graph = analysis.graph
    while len(graph.consumers[index]) == 1:
        operand = _find_rearranged_operand(graph, graph.nodes[index])
        if operand is None or not _has_axes(analysis, operand, sizes):
            return
        index = operand
        yield index


def _extend_forward(analysis: AxisAnalysis, index: int, labels: Collection[Label]) -> list[int]:
    """Return the chain of sole consumers of the node `index` that rearrange it, add a bias or take its real part."""
    graph = analysis.graph
    size = graph.nodes[index].size
    sizes = {label: analysis.get_field_axes(index)[label].size for label in labels}
    chain: list[int] = []
    while len(graph.consumers[index]) == 1 and index not in graph.outputs:
        node = graph.nodes[graph.consumers[index][0]]
        is_unary = sum(operand in graph.input_dependent for operand in node.operands) == 1
        is_bias = node.kind is NodeKind.ADD and node.size == size
        is_part = node.kind is NodeKind.COMPLEX or (node.kind is NodeKind.SLICE and graph.nodes[index].size > size)
        is_linear = is_bias or is_part or _find_rearranged_operand(graph, node) is not None
        if not (is_unary and is_linear and _has_axes(analysis, node.index, sizes)):
            break
        index = node.index
        chain.append(index)
    while chain and graph.nodes[chain[-1]].size > size:
        chain.pop()
    return chain


def _is_nonlinear(node: Node, varying: Collection[int]) -> bool:
    if node.kind in _PRODUCT_KINDS:
        factors = node.operands[:2] if node.kind is NodeKind.CONVOLUTION else node.operands[-2:]
        return "max" in node.name or (len(factors) == 2 and all(factor in varying for factor in factors))
    if node.kind is NodeKind.DIVIDE:
        return any(divisor in varying for divisor in node.operands[1:])
    return node.kind in _NONLINEAR_KINDS


def _find_common_module(paths: Iterable[str]) -> str:
    names = []
    for level in zip(*(path.split(".") for path in paths), strict=False):
        if len(set(level)) > 1:
            break
        names.append(level[0])
    return ".".join(names)
