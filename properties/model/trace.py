"""One forward pass of a model, with its operators and designs."""

import zlib
from collections.abc import Iterable, Sequence
from functools import cached_property
from math import lcm

import numpy as np

from fnocheck.core.arrays import Array
from fnocheck.core.graph import Node, NodeKind
from fnocheck.core.graph_axes import Axis, AxisAnalysis, Label

from ..engine.interface import call
from ..engine.protocols.models import SupportsTracing
from .designs import Design, DesignKind, find_designs
from .operators import Operator, find_operators


class Trace:
    """The graph of a model on one input, and what discovery derives from it.

    Attributes:
        subject: the model.
        graph: the forward pass, which ends early if the model raised.
        analysis: the axes of each node.
        grid: the grid of the input.
        grid_indices: for the label of each spatial axis, its index in `grid`.
    """

    def __init__(self, subject: SupportsTracing, inputs: Sequence[Array]) -> None:
        layout = subject.layout
        self.subject = subject
        self.graph = call(subject, subject.trace_model, inputs)
        self.analysis = AxisAnalysis(self.graph)
        self.grid = tuple(inputs[layout.field_index].shape[axis] for axis in layout.field.spatial_axes)
        self.grid_indices = {
            self.analysis.get_input_label(position, axis): grid_index
            for position, array_layout in enumerate(layout.inputs)
            for axis, grid_index in zip(array_layout.spatial_axes, array_layout.grid_indices, strict=True)
        }

    @cached_property
    def operators(self) -> dict[str, Operator]:
        """The operators by name."""
        return {operator.name: operator for operator in find_operators(self.analysis)}

    @cached_property
    def designs(self) -> list[Design]:
        return find_designs(self.analysis, list(self.operators.values()), self.grid_indices)

    @cached_property
    def element_count(self) -> int:
        """An estimate of the number of elements that the graph retains."""
        shared_kinds = (NodeKind.PARAMETER, NodeKind.RESHAPE, NodeKind.SLICE)
        return sum(node.size for node in self.graph.nodes if node.kind not in shared_kinds)

    def select_designs(self, *kinds: DesignKind) -> list[Design]:
        return [design for design in self.designs if design.kind in kinds]

    def list_labels(self, grid_index: int) -> list[Label]:
        """Return the labels of the inputs' axes that follow the axis `grid_index` of the grid."""
        return [label for label, index in self.grid_indices.items() if index == grid_index]

    def find_axis(self, index: int, grid_index: int) -> Axis | None:
        """Return the axis `grid_index` of the grid within a node, unless it is lost or in Fourier space."""
        axes = self.analysis.get_field_axes(index)
        return next((axes[label] for label in self.list_labels(grid_index) if label in axes), None)

    def find_reversed_nodes(self, grid_index: int) -> set[int]:
        """Return the nodes that follow an odd number of reversals of the axis `grid_index`.

        A field that is extended by its mirror image is not reversed.
        """
        indices: set[int] = set()
        for node in self.graph.live_nodes:
            select = all if node.kind in (NodeKind.CONCATENATE, NodeKind.SCATTER) else any
            is_reversed = select(index in indices for index in node.operands if index in self.graph.input_dependent)
            if is_reversed != (node.kind is NodeKind.REORDER and self._is_reversal(node, grid_index)):
                indices.add(node.index)
        return indices

    def _is_reversal(self, node: Node, grid_index: int) -> bool:
        operand = self.graph.nodes[node.operands[0]]
        before, after = (self.find_axis(index, grid_index) for index in (operand.index, node.index))
        if before is None or after is None:
            return False
        positions, moved_positions = (np.arange(node.size) // axis.stride % axis.size for axis in (before, after))
        overrides = {operand.index: positions.reshape(operand.shape)}
        (result,) = call(self.subject, self.graph.executor.evaluate, overrides, [node.index], [node.index])
        return bool((result.ravel() + moved_positions == after.size - 1).all())

    def compute_step(self, grid_index: int) -> int:
        """Return the smallest number of input points on an axis that is an integer number of points in every node."""
        labels = self.list_labels(grid_index)
        axes = (axis for index in self.analysis.axes for axis in self.analysis.get_field_axes(index).values())
        return lcm(*(axis.spacing.numerator for axis in set(axes) if axis.label in labels))

    def perturb_parameters(self, indices: Iterable[int]) -> dict[int, Array]:
        """Return generic values for the parameters `indices`, which show the structure that training may conceal.

        The values depend only on a parameter's name and values. A mask of zeros and ones is omitted.
        """
        perturbed = {}
        for index in indices:
            values = self.graph.executor.get_value(index)
            is_one = values == 1
            if values.dtype.kind not in "fc" or (is_one.any() and not is_one.all() and not values[~is_one].any()):
                continue
            generator = np.random.default_rng(zlib.crc32(self.graph.nodes[index].name.encode()))
            noise: Array = generator.random((values.size, 2 if np.iscomplexobj(values) else 1), np.float32) - 0.5
            noise = noise.view(np.complex64) if np.iscomplexobj(values) else noise
            scale = float(np.linalg.norm(values.ravel())) / max(values.size, 1) ** 0.5 or 0.1
            perturbed[index] = np.asarray(values + scale * noise.reshape(values.shape))
        return perturbed
