"""The dataflow graph of one forward pass, independent of the framework that ran it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from fractions import Fraction
from functools import cached_property
from math import prod
from typing import Protocol

from .arrays import Array, Shape

AxisMap = tuple[int | None, ...]
"""For each axis of an operand, the axis of the result that it becomes, or None if it is contracted or removed."""


class NodeKind(Enum):
    """What an operation does, as far as discovery distinguishes it."""

    INPUT = auto()
    PARAMETER = auto()
    CONSTANT = auto()  # a buffer, a literal, or an array that depends only on shapes
    FFT = auto()  # in either direction, along `Node.axes`
    MATMUL = auto()  # a contraction of the last two operands; an earlier operand is added
    RESHAPE = auto()  # preserves the row-major order of the elements
    COPY = auto()  # a transposition, broadcast, cast, negation or conjugation
    REORDER = auto()  # a reversal or a cyclic shift
    COMPLEX = auto()  # converts between a complex array and its real and imaginary parts
    SLICE = auto()
    GATHER = auto()
    PAD = auto()
    CONCATENATE = auto()
    SCATTER = auto()  # writes or adds the last operand into a part of the first
    ADD = auto()  # also a subtraction, or an elementwise choice between two operands
    MULTIPLY = auto()
    DIVIDE = auto()
    SUM = auto()  # also a mean
    CONVOLUTION = auto()  # of the first operand with the second; also a pooling, which has one operand
    RESAMPLE = auto()  # an interpolation to another size
    ELEMENTWISE = auto()  # any other elementwise function, which counts as nonlinear
    STATISTIC = auto()  # nonlinear and independent of the order of the points: a normalisation, softmax or maximum
    OTHER = auto()


@dataclass(frozen=True)
class Node:
    """One array of the forward pass. An operation with several results has one node for each.

    Attributes:
        index: the position in `Graph.nodes`. Every operand has a smaller index.
        kind: the class of the operation.
        name: the framework's name of the operation, or the path of a parameter or of a constant attribute.
        shape: the shape of the array.
        dtype: the name of its dtype, such as "float32", "bfloat16" or "complex64".
        operands: the indices of the nodes that the operation reads.
        module: the path of the innermost module that was running, or "" for the root.
        axis_maps: one for each operand. If it is empty, axes align from the right, as in broadcasting.
        axes: for an FFT the transformed axes, and for a convolution those on which its kernel has several points.
        steps: by axis of the result, the stride of a slice or convolution; the inverse for a transposed convolution.
        offsets: by axis of the result, the number of points that a pad prepends, or minus the start of a slice.
    """

    index: int
    kind: NodeKind
    name: str
    shape: Shape
    dtype: str
    operands: tuple[int, ...] = ()
    module: str = ""
    axis_maps: tuple[AxisMap, ...] = ()
    axes: tuple[int, ...] = ()
    steps: Mapping[int, Fraction] = field(default_factory=dict)
    offsets: Mapping[int, int] = field(default_factory=dict)

    @property
    def size(self) -> int:
        """The number of elements."""
        return prod(self.shape)

    @property
    def is_complex(self) -> bool:
        return self.dtype.startswith("complex")


@dataclass(frozen=True)
class ModuleCall:
    """One call of the module `path`, with the indices of the nodes that it received and returned."""

    path: str
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


class Executor(Protocol):
    """Evaluates parts of a graph in its framework. Arrays are NumPy arrays, and are cast to the dtypes of the nodes."""

    def get_value(self, index: int) -> Array:
        """Return the recorded value of a node. The caller must not modify it."""

    def evaluate(self, overrides: Mapping[int, Array], steps: Sequence[int], targets: Sequence[int]) -> list[Array]:
        """Return `targets` after recomputing the nodes `steps` in order. Other nodes have their recorded values."""

    def pull_back(
        self, overrides: Mapping[int, Array], steps: Sequence[int], target: int, cotangent: Array
    ) -> list[Array]:
        """Return the gradient of Re <`cotangent`, `target`> for each of `overrides`, through `evaluate`.

        The gradient for a complex array is that for its real part plus i times that for its imaginary part.
        """

    def run_backward(self, source: int, target: int, cotangent: Array) -> Array | None:
        """Return that gradient for `source` from the model's own backward pass, with its custom derivative rules.

        The result is None if the framework does not expose the gradient at one of the two nodes.
        """

    def format_script(self) -> str | None:
        """Return code that defines what `format_evaluation` calls, or None if there are no standalone scripts."""

    def format_evaluation(self, edits: Mapping[int, str], target: int) -> str:
        """Return an expression that runs `model` on inputs of the traced shapes, and has the value of `target`.

        Each of `edits` is the code of a function that maps the NumPy value of a node to its replacement.
        """

    def format_backward(self, source: int, target: int, cotangent: str) -> str:
        """Return an expression with the value of `run_backward`, for the NumPy array that `cotangent` computes."""


@dataclass(frozen=True, eq=False)
class Graph:
    """The operations of one forward pass in evaluation mode, in the order of their execution.

    Attributes:
        nodes: every array, in static single assignment form: an in-place operation creates a new node.
        inputs: the node of each array leaf of the input.
        outputs: the node of each array leaf of the output. It is empty if the model raised.
        executor: holds the recorded values.
        calls: the module calls, in the order in which they returned.
        error: the exception that ended the forward pass. `nodes` then has the operations before it.
    """

    nodes: Sequence[Node]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    executor: Executor
    calls: Sequence[ModuleCall] = ()
    error: Exception | None = None

    @cached_property
    def input_dependent(self) -> set[int]:
        """The inputs, and the nodes that depend on them."""
        return self.find_descendants(self.inputs)

    @cached_property
    def parameter_dependent(self) -> set[int]:
        """The parameters, and the nodes that depend on them."""
        return self.find_descendants(node.index for node in self.nodes if node.kind is NodeKind.PARAMETER)

    @cached_property
    def live_nodes(self) -> list[Node]:
        """The input-dependent nodes on which an output depends, or all of them if the model raised."""
        indices = self.input_dependent if self.error else self.input_dependent & self.find_ancestors(self.outputs)
        return [self.nodes[index] for index in sorted(indices)]

    @cached_property
    def consumers(self) -> dict[int, list[int]]:
        """For each node, the nodes of `live_nodes` that read it."""
        consumers: dict[int, list[int]] = {node.index: [] for node in self.nodes}
        for node in self.live_nodes:
            for operand in set(node.operands):
                consumers[operand].append(node.index)
        return consumers

    def get_axis_map(self, node: Node, position: int) -> AxisMap:
        """Return the axis map of the operand of `node` at `position`."""
        if node.axis_maps:
            return node.axis_maps[position]
        rank = len(node.shape)
        operand_rank = len(self.nodes[node.operands[position]].shape)
        return tuple(axis if axis >= 0 else None for axis in range(rank - operand_rank, rank))

    def find_descendants(self, indices: Iterable[int]) -> set[int]:
        """Return `indices` and the nodes that depend on them."""
        descendants = set(indices)
        for node in self.nodes[min(descendants, default=len(self.nodes)) :]:
            if not descendants.isdisjoint(node.operands):
                descendants.add(node.index)
        return descendants

    def find_ancestors(self, indices: Iterable[int], boundary: Collection[int] = ()) -> set[int]:
        """Return `indices` and the nodes on which they depend, without passing through a node of `boundary`."""
        ancestors = set(indices)
        pending = list(ancestors)
        while pending:
            index = pending.pop()
            if index not in boundary:
                operands = set(self.nodes[index].operands) - ancestors
                ancestors |= operands
                pending += operands
        return ancestors

    def list_steps(self, sources: Collection[int], targets: Iterable[int]) -> list[int]:
        """Return the nodes that must be recomputed to obtain `targets` from new values of `sources`, in order."""
        return sorted((self.find_ancestors(targets, sources) & self.find_descendants(sources)).difference(sources))

    def evaluate(self, overrides: Mapping[int, Array], targets: Sequence[int]) -> list[Array]:
        """Return the values of the nodes `targets` if the nodes of `overrides` have these values."""
        return self.executor.evaluate(overrides, self.list_steps(overrides, targets), targets)
