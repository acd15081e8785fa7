"""Re-evaluates and differentiates parts of a recorded torch graph."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from torch.autograd.graph import GradientEdge

from ...core.arrays import Array, Shape
from .torch_tensors import SINGLE_PRECISION

_SCRIPT = '''\
from collections import Counter

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten


class Interceptor(TorchDispatchMode):
    """Applies `edits` to tensors of the forward pass, stores them in `tensors`, and stops after `target`."""

    def __init__(self, edits, target):
        super().__init__()
        self.edits, self.target, self.tensors, self.counts = edits, target, {}, Counter()

    def visit(self, label, tree, is_in_place):
        leaves, structure = tree_flatten(tree)
        positions = [position for position, leaf in enumerate(leaves) if torch.is_tensor(leaf)]
        for number, position in enumerate(positions):
            key, leaf = f"{label} {number}", leaves[position]
            if self.edits.get(key):
                values = torch.tensor(np.ascontiguousarray(self.edits[key](leaf.numpy(force=True).copy())))
                leaves[position] = (leaf.data if is_in_place else torch.empty_like(leaf)).copy_(values)
            if key == self.target or key in self.edits:
                self.tensors[key] = leaves[position]
        return leaves, structure

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        name = f"{function}{[tuple(leaf.shape) for leaf in tree_leaves(args) if torch.is_tensor(leaf)]}"
        self.counts[name] += 1
        call = f"call {self.counts[name]} of {name}"
        self.visit(f"{call}: argument", args, True)
        if self.target in self.tensors and "detach" not in name:
            raise InterruptedError("the target was reached")
        return tree_unflatten(*self.visit(f"{call}: result", function(*args, **kwargs or {}), "_." in str(function)))


def intercept(shapes, edits, target):
    """Run the model on the example, resampled to `shapes`, and return the tensors of `edits` and `target`."""
    leaves, structure = tree_flatten(example_input)
    positions = [position for position, leaf in enumerate(leaves) if isinstance(leaf, (torch.Tensor, np.ndarray))]
    for position, shape in zip(positions, shapes):
        leaf = torch.as_tensor(leaves[position]).detach()
        leaf = leaf[np.ix_(*(np.arange(new) * old // new for old, new in zip(leaf.shape, shape)))].clone()
        leaves[position] = leaf.requires_grad_(leaf.is_floating_point() or leaf.is_complex()).clone()
    interceptor = Interceptor(edits, target)
    interceptor.visit("input", leaves, True)
    arguments = tree_unflatten(leaves, structure)
    if isinstance(model, torch.nn.Module):
        model.eval()
    try:
        with interceptor:
            if isinstance(arguments, dict):
                output = model(**arguments)
            else:
                output = model(*arguments) if isinstance(arguments, tuple) else model(arguments)
        interceptor.visit("output", output, True)
    except Exception:
        if target not in interceptor.tensors:
            raise
    return interceptor.tensors


def evaluate(shapes, edits, target):
    tensor = intercept(shapes, edits, target)[target]
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32)).numpy(force=True).copy()


def backpropagate(shapes, source, target, cotangent):
    tensors = intercept(shapes, {source: None}, target)
    weights = torch.tensor(cotangent).to(tensors[target])
    return torch.autograd.grad(tensors[target], tensors[source], weights, materialize_grads=True)[0].numpy(force=True)
'''


@dataclass
class Record:
    """What the trace retains of one node.

    Attributes:
        value: the tensor, or a copy of it once the model overwrites its memory.
        operands: the indices of the nodes that `replay` takes.
        replay: computes the value from those of the operands, without modifying them.
        edge: the position of an overwritten tensor in the autograd graph.
        key: the name by which the standalone script finds the tensor.
    """

    value: Tensor
    operands: tuple[int, ...] = ()
    replay: Callable[[Sequence[Tensor]], Tensor] | None = None
    edge: GradientEdge | None = None
    key: str | None = None

    def get_edge(self) -> GradientEdge | None:
        """Return the position of the recorded value in the model's autograd graph, if it has one."""
        if self.edge is None and self.value.grad_fn is not None:
            return GradientEdge(self.value.grad_fn, self.value.output_nr)
        return self.edge


@dataclass
class TorchExecutor:
    """The `Executor` of a torch graph. Its Protocol documents the methods."""

    input_shapes: list[Shape]
    records: list[Record] = field(default_factory=list)

    def get_value(self, index: int) -> Array:
        return _view_as_numpy(self.records[index].value)

    def evaluate(self, overrides: Mapping[int, Array], steps: Sequence[int], targets: Sequence[int]) -> list[Array]:
        with torch.no_grad():
            tensors = {index: self._create_tensor(index, array) for index, array in overrides.items()}
            return [_view_as_numpy(tensor) for tensor in self._replay(tensors, steps, targets)]

    def pull_back(
        self, overrides: Mapping[int, Array], steps: Sequence[int], target: int, cotangent: Array
    ) -> list[Array]:
        leaves = {index: self._create_tensor(index, array).requires_grad_() for index, array in overrides.items()}
        with torch.enable_grad():
            (output,) = self._replay(leaves, steps, [target])
        weights = self._create_tensor(target, cotangent)
        return list(
            map(_view_as_numpy, torch.autograd.grad(output, [*leaves.values()], weights, materialize_grads=True))
        )

    def run_backward(self, source: int, target: int, cotangent: Array) -> Array | None:
        source_edge = self.records[source].get_edge()
        target_edge = self.records[target].get_edge()
        if source_edge is None or target_edge is None:
            return None
        weights = self._create_tensor(target, cotangent)
        (gradient,) = torch.autograd.grad([target_edge], [source_edge], [weights], retain_graph=True, allow_unused=True)
        return np.zeros_like(self.get_value(source)) if gradient is None else _view_as_numpy(gradient)

    def format_script(self) -> str:
        return _SCRIPT

    def format_evaluation(self, edits: Mapping[int, str], target: int) -> str:
        items = ", ".join(f"{self.records[index].key!r}: {code}" for index, code in edits.items())
        return f"evaluate({self.input_shapes}, {{{items}}}, {self.records[target].key!r})"

    def format_backward(self, source: int, target: int, cotangent: str) -> str:
        keys = (self.records[source].key, self.records[target].key)
        return f"backpropagate({self.input_shapes}, {keys[0]!r}, {keys[1]!r}, {cotangent})"

    def _create_tensor(self, index: int, array: Array) -> Tensor:
        like = self.records[index].value
        return torch.from_numpy(np.array(array, order="C")).to(like.device, like.dtype)

    def _replay(self, overrides: Mapping[int, Tensor], steps: Sequence[int], targets: Sequence[int]) -> list[Tensor]:
        values = dict(overrides)

        def get_tensor(index: int) -> Tensor:
            return values[index] if index in values else self.records[index].value.detach()

        last_readers = {operand: index for index in steps for operand in self.records[index].operands}
        for index in steps:
            record = self.records[index]
            if record.replay is not None:
                values[index] = record.replay([get_tensor(operand) for operand in record.operands])
            for operand in record.operands:
                if last_readers[operand] == index and operand not in targets:
                    values.pop(operand, None)
        return [get_tensor(index) for index in targets]


def _view_as_numpy(tensor: Tensor) -> Array:
    """Return `tensor` in at least single precision. The array may share its memory."""
    return tensor.detach().to_dense().to(SINGLE_PRECISION.get(tensor.dtype, tensor.dtype)).numpy(force=True)
