"""Records one forward pass of a torch model as a `Graph`.

The trace sees ATen operations, so it does not depend on how the model spells them, and includes TorchScript code.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from ...core.graph import Graph, ModuleCall, Node, NodeKind
from .torch_copy import CallableModule, walk_attributes
from .torch_graph import Record, TorchExecutor
from .torch_trace_kinds import describe_operation, get_base_name, match_strides
from .trees import find_leaves, map_leaves

_ALIAS_NAMES = frozenset({"alias", "detach", "lift_fresh"})
_OVERWRITING_NAMES = frozenset({"copy", "fill", "zero", "bernoulli", "normal", "uniform"})


def trace_module(
    module: nn.Module, tensors: Sequence[Tensor], run: Callable[[Sequence[Tensor]], Iterable[Tensor]]
) -> Graph:
    """Return the graph of `run(tensors)`, which calls `module` and returns the tensors of its output.

    The pass runs with autograd, so that the model's own backward pass is available, unless the model forbids that.
    """
    graph = _record_pass(module, tensors, run, has_autograd=True)
    if graph.error is not None and "grad" in str(graph.error):
        return _record_pass(module, tensors, run, has_autograd=False)
    return graph


def _record_pass(
    module: nn.Module,
    tensors: Sequence[Tensor],
    run: Callable[[Sequence[Tensor]], Iterable[Tensor]],
    has_autograd: bool,
) -> Graph:
    with ExitStack() as stack:
        stack.enter_context(torch.set_grad_enabled(has_autograd))
        # The clone is no leaf, so the model may write into it.
        tensors = [x.detach().requires_grad_(x.is_floating_point() or x.is_complex()).clone() for x in tensors]
        recorder = _Recorder(module, tensors)
        for path, child in module.named_modules():
            if not isinstance(child, torch.jit.ScriptModule):
                enter, leave = partial(recorder.enter_module, path), recorder.leave_module
                stack.enter_context(child.register_forward_pre_hook(enter, prepend=True, with_kwargs=True))
                stack.enter_context(child.register_forward_hook(leave, always_call=True))
        try:
            with recorder:
                results = list(run(tensors))
        except Exception as error:
            return Graph(recorder.nodes, recorder.inputs, (), recorder.executor, recorder.calls, error)
    outputs = tuple(recorder.read(tensor, f"output {position}") for position, tensor in enumerate(results))
    return Graph(recorder.nodes, recorder.inputs, outputs, recorder.executor, recorder.calls)


@dataclass(frozen=True)
class _Geometry:
    """The position of a tensor's elements in its storage."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    dtype: torch.dtype

    @classmethod
    def from_tensor(cls, tensor: Tensor) -> "_Geometry":
        return cls(tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset()), tensor.dtype)

    def select(self, memory: Tensor) -> Tensor:
        """Return the view of the flat tensor `memory` that has this geometry."""
        if self.dtype.is_complex:
            memory = torch.view_as_complex(memory.view(-1, 2))
        return memory.as_strided(self.shape, self.strides, self.offset)


def _replay_write(whole: _Geometry, part: _Geometry, byte_count: int, operands: Sequence[Tensor]) -> Tensor:
    """Return the first operand after a write of the second into the storage that they share."""
    dtype = whole.dtype.to_real()
    memory = operands[0].new_zeros(byte_count // dtype.itemsize, dtype=dtype)
    for geometry, values in zip((whole, part), operands, strict=True):
        distinct = tuple(slice(None) if stride else slice(1) for stride in geometry.strides)  # for a broadcast view
        geometry.select(memory)[distinct].copy_(values[distinct])
    return whole.select(memory)


@dataclass(frozen=True)
class _Slot:
    """Stands for a tensor argument: the operand at `position`, or if that is None an array that is overwritten."""

    position: int | None
    is_written: bool
    shape: tuple[int, ...]
    dtype: torch.dtype
    device: torch.device

    def fill(self, operands: Sequence[Tensor]) -> Tensor:
        if self.position is None:
            return torch.zeros(self.shape, dtype=self.dtype, device=self.device)
        return operands[self.position].clone() if self.is_written else operands[self.position]


def _replay_call(function: Any, template: Any, position: int, operands: Sequence[Tensor]) -> Tensor:
    args, kwargs = map_leaves(template, (_Slot,), lambda _, slot: slot.fill(operands))
    name = get_base_name(function)
    # A recomputed operand may have other strides than the recorded one.
    if name in ("view", "_unsafe_view", "_reshape_alias") and not isinstance(args[1], torch.dtype):
        return operands[0].reshape(args[1])
    if name in ("view_as_complex", "view_as_real"):
        args = (operands[0].resolve_conj().clone(memory_format=torch.contiguous_format),)
    elif "_norm" in name:
        args = map_leaves(args, (Tensor,), lambda _, x: x.clone(memory_format=torch.contiguous_format))
    if function is torch.ops.aten._embedding_bag_forward_only.default:  # a replay may be differentiated
        function = torch.ops.aten._embedding_bag.default
    return _list_tensors(function(*args, **kwargs))[position]


def _list_tensors(tree: Any) -> list[Tensor]:
    return list(find_leaves(tree, (Tensor,)).values())


def _get_storage_key(tensor: Tensor) -> Hashable:
    return tensor.untyped_storage().data_ptr() if tensor.layout == torch.strided and tensor.numel() else id(tensor)


def _get_view_key(tensor: Tensor) -> Hashable:
    if tensor.layout != torch.strided:
        return id(tensor)
    return _get_storage_key(tensor), _Geometry.from_tensor(tensor), tensor.is_conj(), tensor.is_neg()


class _Recorder(TorchDispatchMode):
    """Appends a node for each result of an operation, and for each tensor that a write into its storage changes."""

    def __init__(self, module: nn.Module, tensors: Sequence[Tensor]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.nodes: list[Node] = []
        self.calls: list[ModuleCall] = []
        self.executor = TorchExecutor([tuple(tensor.shape) for tensor in tensors])
        self._parameter_names = {_get_view_key(tensor): name for name, tensor in module.named_parameters()}
        attributes = () if isinstance(module, CallableModule) else walk_attributes(module)
        self._attribute_paths = {id(value): path for path, value in attributes if isinstance(value, Tensor)}
        self._module_stack: list[tuple[str, tuple[int, ...]]] = []
        self._call_counts: Counter[str] = Counter()
        self._indices: dict[Hashable, int] = {}  # by the id of a tensor, and by its view key
        self._retained: list[Tensor] = []  # so that no id or address is reused
        self._unsaved: dict[Hashable, list[int]] = defaultdict(list)
        self._writes: dict[Hashable, list[tuple[int, Tensor]]] = defaultdict(list)
        self.inputs = tuple(
            self._add_node(Record(tensor, key=f"input {position}"), kind=NodeKind.INPUT, name="input")
            for position, tensor in enumerate(tensors)
        )

    def enter_module(self, path: str, module: nn.Module, args: Any, kwargs: Any) -> None:
        self._module_stack.append((path, tuple(map(self.read, _list_tensors((args, kwargs))))))

    def leave_module(self, module: nn.Module, args: Any, output: Any) -> None:
        outputs = tuple(map(self.read, _list_tensors(output)))
        self.calls.append(ModuleCall(*self._module_stack.pop(), outputs))

    def read(self, tensor: Tensor, key: str | None = None) -> int:
        """Return the node with the current value of `tensor`. `key` is its name in scripts, unless it has one."""
        view_key = _get_view_key(tensor)
        index = self._indices.get(id(tensor), self._indices.get(view_key))
        if index is None:
            name = self._parameter_names.get(view_key)
            kind = NodeKind.CONSTANT if name is None else NodeKind.PARAMETER
            index = self._add_node(
                Record(tensor), kind=kind, name=name or self._attribute_paths.get(id(tensor), "constant")
            )
        version = index
        for written_index, written in self._writes.get(_get_storage_key(tensor), ()):
            if written_index > version:
                index = self._add_write(index, tensor, written_index, written)
        record = self.executor.records[index]
        record.key = record.key or key
        return index

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = get_base_name(function)
        if name in _ALIAS_NAMES or not hasattr(function, "_schema"):  # The view key identifies an alias.
            return function(*args, **kwargs)
        signature = f"{function}{[tuple(tensor.shape) for tensor in _list_tensors(args)]}"
        self._call_counts[signature] += 1
        call = f"call {self._call_counts[signature]} of {signature}"
        parameters = function._schema.arguments
        arguments = dict(zip((parameter.name for parameter in parameters), args, strict=False)) | kwargs
        written_names = {p.name for p in parameters if p.alias_info is not None and p.alias_info.is_write}
        is_factory = name.startswith("new_") or name.endswith("_like")
        is_view = torch.Tag.inplace_view in function.tags
        operands: list[Tensor] = []

        def create_slot(argument_name: str, _: str, tensor: Tensor) -> _Slot:
            is_written = argument_name in written_names
            is_read = not is_factory and not (is_written and (argument_name in kwargs or name in _OVERWRITING_NAMES))
            operands.extend([tensor] * is_read)
            return _Slot(
                len(operands) - 1 if is_read else None, is_written, (*tensor.shape,), tensor.dtype, tensor.device
            )

        slots = {key: map_leaves(value, (Tensor,), partial(create_slot, key)) for key, value in arguments.items()}
        template = (list(slots.values())[: len(args)], {key: slots[key] for key in kwargs})
        keys = {id(tensor): f"{call}: argument {number}" for number, tensor in enumerate(_list_tensors(args))}
        indices = tuple(self.read(tensor, keys.get(id(tensor))) for tensor in operands)
        written = _list_tensors([arguments.get(key) for key in written_names])
        for tensor in written:
            self._save_values(tensor)
        output = function(*args, **kwargs)
        recorded_operands = [self.executor.records[index].value for index in indices] if is_view else operands
        for position, result in enumerate(_list_tensors(output)):
            if "empty" in name and result.layout == torch.strided:
                result.zero_()  # Otherwise arbitrary memory would appear as a position-dependent constant.
            record = Record(result, indices, partial(_replay_call, function, template, position))
            record.key = f"{call}: result {position}"
            fields = describe_operation(function, arguments, recorded_operands, result) if indices else {}
            index = self._add_node(record, **({"kind": NodeKind.CONSTANT, "name": name} | fields))
            if not is_view and any(result is tensor for tensor in written):
                self._writes[_get_storage_key(result)].append((index, result))
        return output

    def _add_node(self, record: Record, **fields: Any) -> int:
        index = len(self.nodes)
        tensor = record.value
        module = self._module_stack[-1][0] if self._module_stack else ""
        dtype = str(tensor.dtype).removeprefix("torch.")
        shape = tuple(tensor.shape)
        self.nodes.append(Node(index, shape=shape, dtype=dtype, operands=record.operands, module=module, **fields))
        self.executor.records.append(record)
        self._indices[id(tensor)] = self._indices[_get_view_key(tensor)] = index
        self._retained.append(tensor)
        self._unsaved[_get_storage_key(tensor)].append(index)
        return index

    def _add_write(self, index: int, tensor: Tensor, written_index: int, written: Tensor) -> int:
        """Return a node for `tensor`, whose value was the node `index` before the write of `written`."""
        whole, part = _Geometry.from_tensor(tensor), _Geometry.from_tensor(written)
        is_same_range = (whole.offset, whole.dtype, tensor.numel()) == (part.offset, part.dtype, written.numel())
        if is_same_range and tensor.is_contiguous() and written.is_contiguous():
            record = Record(tensor, (written_index,), lambda operands: operands[0].reshape(whole.shape))
            return self._add_node(record, kind=NodeKind.RESHAPE, name="view")
        replay = partial(_replay_write, whole, part, tensor.untyped_storage().nbytes())
        axis_maps = (tuple(range(tensor.ndim)), match_strides(written, tensor))
        record = Record(tensor, (index, written_index), replay)
        return self._add_node(record, kind=NodeKind.SCATTER, name="assignment", axis_maps=axis_maps)

    def _save_values(self, tensor: Tensor) -> None:
        """Copy the value of each node in the storage of `tensor`, which is about to be overwritten."""
        for index in self._unsaved.pop(_get_storage_key(tensor), ()):
            record = self.executor.records[index]
            with suppress(RuntimeError):  # Autograd rejects a modified view that was created without it.
                record.edge = record.get_edge()
            record.value = record.value.detach().clone()
