"""Follows the axes of a model's inputs through its graph, and finds the Fourier transforms along them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from math import prod

import numpy as np

from .arrays import Array, Shape
from .dft_matrices import is_dft_matrix
from .graph import AxisMap, Graph, Node, NodeKind

Label = tuple[int, int]
"""The position of an input and one of its axes. An axis that first appears at a transform has a larger position."""


@dataclass(frozen=True)
class Axis:
    """An axis of an input within a node. Its position refers to the flattened node, so a reshape preserves it.

    Attributes:
        label: the identity of the axis.
        stride: the distance between consecutive points in row-major order.
        size: the number of points.
        length: the extent of these points, in grid spacings of the input. Padding increases it; resampling does not.
        offset: the position of the input's first point, in the same unit, or None if that is unknown.
        is_provisional: whether `label` may still be exchanged with that of another axis of an inverse transform.
    """

    label: Label
    stride: int
    size: int
    length: Fraction
    offset: Fraction | None = Fraction(0)
    is_provisional: bool = False

    @property
    def spacing(self) -> Fraction:
        """The distance between two points, in grid spacings of the input."""
        return self.length / self.size

    def find_dimension(self, shape: Shape) -> int:
        """Return the dimension of `shape` that contains the outermost part of this axis."""
        return next(dim for dim in range(len(shape)) if prod(shape[dim + 1 :]) < self.stride * self.size)


@dataclass(frozen=True)
class Transform:
    """A Fourier transform along `labels`. A product has the node `matrix`, and an FFT a dimension for each label."""

    labels: tuple[Label, ...]
    is_inverse: bool
    matrix: int | None = None
    dims: tuple[int, ...] = ()


class AxisAnalysis:
    """The axes of each input-dependent node of a graph.

    Attributes:
        axes: by node, the axes whose position is known.
        pending: by node, the axes that are in Fourier space, as they were before their transform.
        transforms: by node, the Fourier transform that it computes.
        scrambled: by node, the axes that a preceding reshape has interleaved with other data.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.axes: dict[int, list[Axis]] = {}
        self.pending: dict[int, dict[Label, Axis]] = {}
        self.transforms: dict[int, Transform] = {}
        self.scrambled: dict[int, list[Label]] = {}
        self._merged_labels: dict[Label, Label] = {}
        self._input_labels: dict[Label, Label] = {}
        self._propagate()
        if self._merged_labels:  # Repeat with one label for the axes that several inputs share.
            self._input_labels = {label: self._find_root(label) for label in self._merged_labels}
            self._propagate()

    def get_input_label(self, position: int, dim: int) -> Label:
        """Return the label of the dimension `dim` of the input at `position`."""
        return self._input_labels.get((position, dim), (position, dim))

    def get_field_axes(self, index: int) -> dict[Label, Axis]:
        """Return the axes of a node that are not in Fourier space."""
        return {axis.label: axis for axis in self.axes.get(index, ()) if axis.label not in self.pending[index]}

    def _find_root(self, label: Label) -> Label:
        while label in self._merged_labels:
            label = self._merged_labels[label]
        return label

    def _propagate(self) -> None:
        for results in (self.axes, self.pending, self.transforms, self.scrambled):
            results.clear()
        for position, index in enumerate(self.graph.inputs):
            shape = self.graph.nodes[index].shape
            self.pending[index] = {}
            self.axes[index] = [
                Axis(self.get_input_label(position, dim), prod(shape[dim + 1 :]), size, Fraction(size))
                for dim, size in enumerate(shape)
                if size > 1 and 0 not in shape
            ]
        for node in self.graph.live_nodes:
            if node.kind is NodeKind.INPUT:
                continue
            operands = [operand for operand in node.operands if operand in self.axes]
            field_labels = {label for operand in operands for label in self.get_field_axes(operand)}
            pending = {label: axis for operand in operands for label, axis in self.pending[operand].items()}
            self.pending[node.index] = {label: axis for label, axis in pending.items() if label not in field_labels}
            self.axes[node.index] = self._merge_axes(node)
            if node.kind is NodeKind.FFT:
                self._apply_fft(node)
            elif node.kind is NodeKind.MATMUL:
                self._apply_matrix(node)

    def _merge_axes(self, node: Node) -> list[Axis]:
        """Return the axes that the operands pass to `node`. Where two overlap, the earlier operand's is retained."""
        merged: list[Axis] = []
        for position in range(len(node.operands) if node.size else 0):
            for axis in self._map_axes(node, position):
                rivals = [other for other in merged if other.label == axis.label or _overlaps(other, axis)]
                if not rivals:
                    merged.append(axis)
                elif rivals[0].label == axis.label and rivals[0].offset != axis.offset:
                    merged[merged.index(rivals[0])] = replace(rivals[0], offset=None)
                elif (rivals[0].stride, rivals[0].size) == (axis.stride, axis.size):
                    first, second = sorted((self._find_root(rivals[0].label), self._find_root(axis.label)))
                    if first[0] != second[0] < len(self.graph.inputs):
                        self._merged_labels[second] = first
        return merged

    def _map_axes(self, node: Node, position: int) -> Iterator[Axis]:
        operand = self.graph.nodes[node.operands[position]]
        axes = self.axes.get(operand.index, ())
        axis_map = self.graph.get_axis_map(node, position)
        is_unchanged = operand.shape == node.shape and axis_map == tuple(range(len(node.shape)))
        if node.kind is NodeKind.RESHAPE or (is_unchanged and node.kind is not NodeKind.FFT):
            yield from axes if operand.size == node.size else ()
            return
        for axis in axes:
            part = _find_outer_part(axis, operand.shape)
            if part is None:
                if stride := _find_stride_in_block(axis, operand.shape, axis_map, node):
                    yield replace(axis, stride=stride)
                elif axis.label not in self.pending[operand.index] and node.kind is not NodeKind.OTHER:
                    self.scrambled.setdefault(node.index, []).append(axis.label)
                continue
            dim = part.find_dimension(operand.shape)
            target = axis_map[dim]
            if target is None:
                continue
            stride = part.stride // prod(operand.shape[dim + 1 :]) * prod(node.shape[target + 1 :])
            if node.shape[target] == operand.shape[dim]:
                yield replace(part, stride=stride)
            elif part.size == operand.shape[dim] and node.shape[target] > 1:
                yield replace(_resize_axis(part, node, target), stride=stride)

    def _apply_fft(self, node: Node) -> None:
        operand = self.graph.nodes[node.operands[0]]
        pending = self.pending[node.index]
        dims = sorted(dim for dim in node.axes if max(node.shape[dim], operand.shape[dim]) > 1)
        sources = {axis.find_dimension(operand.shape): axis for axis in self.axes[operand.index]}
        unlocated = self._list_unlocated(node.index, self.axes[operand.index])
        axes = [axis for axis in self.axes[node.index] if axis.find_dimension(node.shape) not in dims]
        dims_by_label = {}
        is_inverse = False
        for dim in dims:
            source = sources.get(dim)
            is_provisional = source is None and bool(unlocated)
            if is_provisional or (source is not None and source.label in pending):
                is_inverse = True
                source = pending.pop(unlocated.pop(0) if source is None else source.label)
            elif node.is_complex:
                new_label = (len(self.graph.inputs) + node.index, dim)
                source = source or Axis(new_label, 1, operand.shape[dim], Fraction(operand.shape[dim]))
                pending[source.label] = replace(source, size=operand.shape[dim])
            else:
                continue  # The model synthesises a field from coefficients that no transform has produced.
            dims_by_label[source.label] = dim
            if node.shape[dim] > 1:
                stride = prod(node.shape[dim + 1 :])
                axes.append(replace(source, stride=stride, size=node.shape[dim], is_provisional=is_provisional))
        self._finish_transform(node, axes, Transform((*dims_by_label,), is_inverse, dims=(*dims_by_label.values(),)))

    def _apply_matrix(self, node: Node) -> None:
        positions = range(len(node.operands) - 2, len(node.operands))
        field_positions = [position for position in positions if node.operands[position] in self.axes]
        if len(field_positions) != 1 or not node.size:
            return
        field_position = field_positions[0]
        matrix_position = sum(positions) - field_position
        matrix_index = node.operands[matrix_position]
        pending = self.pending[node.index]
        contracted = self._find_contracted_axes(node, field_position)
        unlocated = self._list_unlocated(node.index, self.axes[node.index])
        if not contracted and not unlocated:
            return
        matrix, free_stride = self._read_matrix(node, field_position, matrix_position)
        analysed = [axis for axis in contracted if is_dft_matrix(matrix, axis.stride, axis.size)]
        if analysed:
            pending |= {axis.label: axis for axis in analysed}
            self.transforms[node.index] = Transform(tuple(axis.label for axis in analysed), False, matrix_index)
            if len(analysed) == 1 and len(matrix) > 1:
                self.axes[node.index].append(replace(analysed[0], stride=free_stride, size=len(matrix)))
            return
        operand_labels = {axis.label for axis in self.axes[node.operands[field_position]]}
        summed = [label for label in unlocated if label in operand_labels]
        unlocated = summed or unlocated
        for positions_of_points in _list_point_layouts(len(matrix), [pending[label].size for label in unlocated]):
            if all(is_dft_matrix(matrix.T, stride, size) for stride, size in positions_of_points):
                restored = [
                    replace(pending.pop(label), stride=stride * free_stride, size=size, is_provisional=len(summed) != 1)
                    for label, (stride, size) in zip(unlocated, positions_of_points, strict=False)
                ]
                transform = Transform(tuple(axis.label for axis in restored), True, matrix_index)
                self._finish_transform(node, [*self.axes[node.index], *restored], transform)
                return

    def _find_contracted_axes(self, node: Node, position: int) -> list[Axis]:
        """Return the field axes that a product contracts, with their strides within the contracted index."""
        shape = self.graph.nodes[node.operands[position]].shape
        dims = [dim for dim, target in enumerate(self.graph.get_axis_map(node, position)) if target is None]
        contracted = []
        for axis in self.get_field_axes(node.operands[position]).values():
            dim = axis.find_dimension(shape)
            if dim in dims and _find_outer_part(axis, shape) == axis:
                stride = axis.stride // prod(shape[dim + 1 :]) * prod(shape[other] for other in dims if other > dim)
                contracted.append(replace(axis, stride=stride))
        return contracted

    def _read_matrix(self, node: Node, field_position: int, matrix_position: int) -> tuple[Array, int]:
        """Return the constant factor of a product as (free index, contracted index), and the free index's stride."""
        values = self.graph.executor.get_value(node.operands[matrix_position])
        axis_map = self.graph.get_axis_map(node, matrix_position)
        batch_targets = set(self.graph.get_axis_map(node, field_position)) - {None}
        values = values[tuple(slice(1) if target in batch_targets else slice(None) for target in axis_map)]
        dims = [dim for dim, target in enumerate(axis_map) if target is None]
        free_targets = [target for target in axis_map if target is not None and target not in batch_targets]
        column_count = prod(values.shape[dim] for dim in dims)
        matrix = np.moveaxis(values, dims, range(-len(dims), 0)).reshape(-1, max(column_count, 1))
        return matrix, prod(node.shape[max(free_targets, default=0) + 1 :])

    def _list_unlocated(self, index: int, axes: Sequence[Axis]) -> list[Label]:
        return sorted(self.pending[index].keys() - {axis.label for axis in axes})

    def _finish_transform(self, node: Node, axes: list[Axis], transform: Transform) -> None:
        """Record `transform`. After the last inverse, axes whose position was lost get the order of the input's."""
        if not self.pending[node.index]:
            slots = sorted((axis for axis in axes if axis.is_provisional), key=lambda axis: -axis.stride)
            axes = [axis for axis in axes if not axis.is_provisional] + [
                replace(axis, stride=slot.stride, size=slot.size, is_provisional=False)
                for axis, slot in zip(sorted(slots, key=lambda axis: axis.label), slots, strict=True)
            ]
        self.axes[node.index] = axes
        if transform.labels:
            self.transforms[node.index] = transform


def find_spatial_axes(graph: Graph) -> list[tuple[int, ...]]:
    """Return for each input of `graph` the dimensions that reach a Fourier transform."""
    analysis = AxisAnalysis(graph)
    labels = {label for transform in analysis.transforms.values() for label in transform.labels}
    return [
        tuple(dim for dim in range(len(graph.nodes[index].shape)) if analysis.get_input_label(position, dim) in labels)
        for position, index in enumerate(graph.inputs)
    ]


def _overlaps(first: Axis, second: Axis) -> bool:
    return first.stride < second.stride * second.size and second.stride < first.stride * first.size


def _find_outer_part(axis: Axis, shape: Shape) -> Axis | None:
    """Return the part of `axis` in its outermost dimension of `shape`, or None if `shape` scrambles the axis.

    A division into patches leaves at least one end of the axis at the boundary of a dimension.
    """
    boundaries = [prod(shape[dim:]) for dim in range(len(shape) + 1)]
    dim = axis.find_dimension(shape)
    extent = axis.stride * axis.size
    stride = max(axis.stride, boundaries[dim + 1])
    if boundaries[dim] % extent or extent % stride or stride % axis.stride or stride % boundaries[dim + 1]:
        return None
    if stride != axis.stride and extent not in boundaries and axis.stride not in boundaries:
        return None
    return replace(axis, stride=stride, size=extent // stride)


def _find_stride_in_block(axis: Axis, shape: Shape, axis_map: AxisMap, node: Node) -> int | None:
    """Return the stride of `axis` in `node`, if that preserves the block of dimensions of `shape` that contains it."""
    boundaries = [prod(shape[dim:]) for dim in range(len(shape) + 1)]
    start = max(dim for dim, boundary in enumerate(boundaries) if boundary % (axis.stride * axis.size) == 0)
    stop = min(dim for dim, boundary in enumerate(boundaries) if axis.stride % boundary == 0)
    first = axis_map[start]
    if first is None or node.kind is NodeKind.FFT:
        return None
    targets = range(first, first + stop - start)
    if axis_map[start:stop] != tuple(targets) or node.shape[first : targets.stop] != shape[start:stop]:
        return None
    return axis.stride // boundaries[stop] * prod(node.shape[targets.stop :])


def _resize_axis(axis: Axis, node: Node, dim: int) -> Axis:
    size = node.shape[dim]
    if node.kind is NodeKind.RESAMPLE or (node.kind is NodeKind.GATHER and axis.size % size == 0):
        return replace(axis, size=size)
    length = size * axis.spacing * node.steps.get(dim, 1)
    if axis.offset is None or dim not in node.offsets:
        return replace(axis, size=size, length=length, offset=None)
    return replace(axis, size=size, length=length, offset=axis.offset + node.offsets[dim] * axis.spacing)


def _list_point_layouts(count: int, sizes: Sequence[int]) -> Iterator[list[tuple[int, int]]]:
    """Yield the strides and sizes with which an index of `count` values may run over the points of axes of `sizes`.

    It covers all of these axes, or one axis of any size, possibly with the two parts of a complex number.
    """
    if len(sizes) > 1 and prod(sizes) == count:
        yield [(prod(sizes[position + 1 :]), size) for position, size in enumerate(sizes)]
    if sizes:
        yield [(1, count)]
    if sizes and count % 2 == 0:
        yield [(1, count // 2)]
        yield [(2, count // 2)]
