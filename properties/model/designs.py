"""Detects the designs that deliberately break a law, such as padding or a position table."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np

from fnocheck.core.arrays import sup
from fnocheck.core.graph import Graph, Node, NodeKind
from fnocheck.core.graph_axes import Axis, AxisAnalysis, Label

from .operators import Operator, format_module

MAX_LISTED_MODULE_COUNT = 3

_MIN_VARIATION = 1e-5
"""Relative to the largest value of an array. A smaller variation along an axis is attributed to rounding."""


class DesignKind(Enum):
    """A design, with its description in reports."""

    PADDING = "padding, cropping or slicing of the grid"
    POSITION = "a coordinate embedding or position table"
    LOCAL_CONVOLUTION = "a local convolution or pooling"
    RESAMPLING = "a stride, patches or resampling"
    SPATIAL_MIXING = "a dense product over the points that is no DFT"
    FOURIER_NONLINEARITY = "a nonlinearity in Fourier space"
    UNKNOWN = "an operation whose effect on the grid is unknown"


@dataclass(frozen=True)
class Design:
    """One occurrence of a design.

    Attributes:
        kind: which design it is.
        node: the first node that need not shift with the model's input.
        module: the path of its module.
        operands: the nodes from which it is computed, and which still must shift.
        table: the node of the position table, if there is one.
    """

    kind: DesignKind
    node: int
    module: str
    operands: tuple[int, ...]
    table: int | None = None


def describe_designs(designs: Iterable[Design]) -> str:
    """Return a list of the kinds of `designs`, each with its first modules."""
    modules_by_kind: dict[DesignKind, dict[str, None]] = {}
    for design in designs:
        modules_by_kind.setdefault(design.kind, {})[format_module(design.module)] = None
    descriptions = []
    for kind, modules in modules_by_kind.items():
        omitted_count = len(modules) - MAX_LISTED_MODULE_COUNT
        suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
        descriptions.append(f"{kind.value} in {', '.join(list(modules)[:MAX_LISTED_MODULE_COUNT])}{suffix}")
    return "; ".join(descriptions)


def find_designs(analysis: AxisAnalysis, operators: Sequence[Operator], labels: Collection[Label]) -> list[Design]:
    """Return the designs that concern the spatial axes `labels`, in the order of their nodes."""
    graph = analysis.graph
    designs = [
        Design(kind, index, operator.module, (operator.source,))
        for operator in operators
        for kind in _classify_operator(analysis, operator)
        for index in operator.transforms
        if not analysis.pending[index]
    ]
    operator_transforms = {index for operator in operators for index in operator.transforms}
    for node in graph.live_nodes:
        operands = tuple(operand for operand in node.operands if operand in graph.input_dependent)
        if node.index in analysis.transforms:
            if node.index not in operator_transforms:
                designs.append(Design(DesignKind.UNKNOWN, node.index, node.module, operands))
        elif not analysis.pending[node.index] and node.kind not in (NodeKind.INPUT, NodeKind.RESHAPE):
            classes = dict(_classify_node(analysis, node, labels))
            designs += [Design(kind, node.index, node.module, operands, table) for kind, table in classes.items()]
    return sorted(designs, key=lambda design: design.node)


def _classify_operator(analysis: AxisAnalysis, operator: Operator) -> Iterator[DesignKind]:
    graph = analysis.graph
    if operator.nonlinearity is not None:
        yield DesignKind.FOURIER_NONLINEARITY
        return
    if operator.is_resizing:
        yield DesignKind.RESAMPLING
    sums = (graph.nodes[index] for index in operator.steps if analysis.pending[index])
    addends = [operand for node in sums if node.kind is NodeKind.ADD for operand in node.operands]
    if any(operand in graph.parameter_dependent and operand not in graph.input_dependent for operand in addends):
        yield DesignKind.POSITION  # A bias on the modes is a fixed function of the position.


def _classify_node(
    analysis: AxisAnalysis, node: Node, labels: Collection[Label]
) -> Iterator[tuple[DesignKind, int | None]]:
    """Yield each design of a node outside Fourier space, with the node of its position table or None."""
    graph = analysis.graph
    axes = {label: axis for label, axis in analysis.get_field_axes(node.index).items() if label in labels}
    for position, operand in enumerate(node.operands):
        operand_axes = analysis.get_field_axes(operand)
        for label in operand_axes.keys() & set(labels):
            if label not in analysis.scrambled.get(node.index, ()):
                for kind in _classify_change(node, operand_axes[label], axes.get(label)):
                    yield kind, None
        for label in axes.keys() - operand_axes.keys():
            if operand_kind := _classify_foreign_operand(graph, node, position, axes[label]):
                yield operand_kind, operand if operand_kind is DesignKind.POSITION else None


def _classify_change(node: Node, before: Axis, after: Axis | None) -> Iterator[DesignKind]:
    if node.kind is NodeKind.OTHER:
        yield DesignKind.UNKNOWN
    elif after is None:
        if node.kind not in (NodeKind.SUM, NodeKind.STATISTIC):  # These are invariant under a shift.
            is_product = node.kind in (NodeKind.MATMUL, NodeKind.CONVOLUTION)
            yield DesignKind.SPATIAL_MIXING if is_product else DesignKind.PADDING
    else:
        if after.spacing != before.spacing:
            yield DesignKind.RESAMPLING
        if node.kind is NodeKind.CONVOLUTION and after.find_dimension(node.shape) in node.axes:
            yield DesignKind.LOCAL_CONVOLUTION
        elif after.length != before.length:
            yield DesignKind.PADDING


def _classify_foreign_operand(graph: Graph, node: Node, position: int, axis: Axis) -> DesignKind | None:
    """Return the design, if any, of an operand that does not shift along `axis` of `node`."""
    operand = graph.nodes[node.operands[position]]
    axis_map = graph.get_axis_map(node, position)
    dim = axis.find_dimension(node.shape)
    size = operand.shape[axis_map.index(dim)] if dim in axis_map else 1
    is_written = node.kind is NodeKind.SCATTER and position == len(node.operands) - 1
    if size != node.shape[dim]:
        return DesignKind.PADDING if is_written or node.kind is NodeKind.CONCATENATE else None
    if size == 1:
        return None
    # The dimension may also hold other axes.
    values = np.moveaxis(graph.executor.get_value(operand.index), axis_map.index(dim), -1)
    inner_stride = axis.stride // int(np.prod(node.shape[dim + 1 :]))
    point_count = axis.size if inner_stride and size % (axis.size * inner_stride) == 0 else size
    values = values.reshape(-1, point_count, inner_stride if point_count != size else 1)
    if not values.size or (values == values[:, :1]).all():
        return None
    is_finite_float = values.dtype.kind in "fc" and np.isfinite(values).all()
    if is_finite_float and sup(values - values[:, :1]) <= _MIN_VARIATION * sup(values):
        return None
    return DesignKind.SPATIAL_MIXING if operand.index in graph.input_dependent else DesignKind.POSITION
