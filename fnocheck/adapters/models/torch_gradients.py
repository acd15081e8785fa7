"""Differentiates a torch model, and trains a copy of it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.graph import Node, get_gradient_edge
from torch.overrides import TorchFunctionMode

from ...core.arrays import Array
from .torch_copy import CallableModule, walk_attributes
from .torch_isolation import isolate_call
from .torch_tensors import (
    DOUBLE_PRECISION,
    compute_inner_product,
    convert_to_numpy,
    is_inexact,
    list_tensors,
    set_training,
)

if TYPE_CHECKING:
    from .torch_model import TorchModel

_DOUBLE_CASTS: dict[Any, Callable[..., Any]] = {
    **dict.fromkeys((Tensor.float, Tensor.half, Tensor.bfloat16), Tensor.double),
    **dict.fromkeys((Tensor.cfloat, Tensor.chalf), Tensor.cdouble),  # type: ignore[attr-defined, dict-item]
}


class _DoublePrecisionMode(TorchFunctionMode):
    """Replaces each narrower dtype that a model names, such as in `x.float()`, so that differences are accurate."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        keywords = {name: _widen_dtype(value) for name, value in (kwargs or {}).items()}
        result = _DOUBLE_CASTS.get(func, func)(*map(_widen_dtype, args), **keywords)
        return _widen_tensor(result) if isinstance(result, Tensor) else result


def _widen_dtype(value: Any) -> Any:
    return DOUBLE_PRECISION.get(value, value) if isinstance(value, torch.dtype) else value


def _widen_tensor(tensor: Tensor) -> Tensor:
    return tensor.to(DOUBLE_PRECISION[tensor.dtype]) if tensor.dtype in DOUBLE_PRECISION else tensor


def _widen_array(array: Array) -> Array:
    return array.astype(np.result_type(array, float)) if array.dtype.kind in "fc" else array


class TorchDifferentiable:
    """A copy of a model in one mode. It implements the Protocol `DifferentiableModel`.

    Parameters:
        subject: the model. If all of its parameters are frozen, the copy's are trainable.
        is_training: the mode.
        dtype: "float64" computes in double precision throughout, and "float32" leaves the model's dtypes unchanged.
    """

    def __init__(self, subject: "TorchModel", is_training: bool, dtype: str) -> None:
        self.subject = subject
        self.is_training = is_training
        self.dtype = dtype
        self.module = subject.copy_module()
        if dtype == "float64":
            for tensor in list_tensors(self.module):
                tensor.data = _widen_tensor(tensor.data)
        if not any(parameter.requires_grad for parameter in self.module.parameters()):
            for parameter in filter(is_inexact, self.module.parameters()):
                parameter.requires_grad_()
        self._tensors = {name: tensor for name, tensor in self.module.named_parameters() if tensor.requires_grad}
        self.parameters: Mapping[str, Array] = {
            name: convert_to_numpy(tensor) for name, tensor in self._tensors.items()
        }
        self._loaded_values = dict(self.parameters)

    def run(self, inputs: Sequence[Array], parameters: Mapping[str, Array], /) -> list[Array]:
        with self._prepare_call(parameters), torch.no_grad():
            outputs = self.subject.call_module(self.module, self.subject.create_tensors(inputs))
        return [convert_to_numpy(output) for output in outputs.values()]

    def compute_gradients(
        self,
        inputs: Sequence[Array],
        parameters: Mapping[str, Array],
        cotangents: Sequence[Array],
        variables: Sequence[str | int],
        /,
    ) -> list[Array | None]:
        with self._prepare_call(parameters), torch.enable_grad():
            tensors = self.subject.create_tensors(inputs)
            leaves = [
                self._tensors[key] if isinstance(key, str) else tensors[key].requires_grad_() for key in variables
            ]
            # The clones let a model write into its input, which is another claim's concern.
            outputs = self.subject.call_module(self.module, [tensor.clone() for tensor in tensors])
            loss = compute_inner_product(outputs.values(), self.subject.create_tensors(cotangents))
            if loss is None:
                return [None] * len(variables)
            # Given tensors, `grad` would suspend the function mode, which custom backward passes and checkpoints need.
            edges = [get_gradient_edge(leaf) for leaf in leaves]
            gradients = torch.autograd.grad(
                [get_gradient_edge(loss)], edges, [torch.ones_like(loss)], allow_unused=True
            )
        return [None if gradient is None else convert_to_numpy(gradient.to_dense()) for gradient in gradients]

    @contextmanager
    def _prepare_call(self, parameters: Mapping[str, Array]) -> Iterator[None]:
        with torch.no_grad():
            for name, tensor in self._tensors.items():
                value = parameters.get(name, self.parameters[name])
                if value is not self._loaded_values[name]:
                    tensor.copy_(torch.as_tensor(value))
                    self._loaded_values[name] = value
        # Weights change in training mode, and a model may clear its caches of derived weights when the mode is set.
        set_training(set_training(self.module, True), self.is_training)
        with isolate_call(), ExitStack() as stack:
            if self.dtype == "float64":
                stack.callback(torch.set_default_dtype, torch.get_default_dtype())
                torch.set_default_dtype(torch.float64)
                stack.enter_context(_DoublePrecisionMode())
            yield


def create_differentiable(subject: "TorchModel", is_training: bool, /) -> TorchDifferentiable:
    """Return the model in one mode: in float64 if it runs in that precision, and otherwise with its own dtypes."""
    model = TorchDifferentiable(subject, is_training, "float64")
    for batch_size in (1, None):
        with suppress(Exception):
            inputs = subject.create_inputs(batch_size)
            model.run([_widen_array(array) for array in inputs], {})
            return model
    return TorchDifferentiable(subject, is_training, "float32")


def find_unregistered_parameters(subject: "TorchModel", inputs: Sequence[Array], /) -> list[str]:
    """Return the paths of the leaves of the autograd graph that the model holds or creates, but does not register."""
    module = set_training(subject.copy_module(), True)
    # The references keep the ids from being reused.
    held = {id(value): (path, value) for path, value in walk_attributes(module) if isinstance(value, Tensor)}
    with isolate_call(), torch.enable_grad():
        outputs = subject.call_module(module, subject.create_tensors(inputs))
    registered: list[object] = [*module.parameters(), *module.buffers()]
    if isinstance(module, CallableModule):  # A function has no registry for the tensors that it holds itself.
        registered += [value for _, value in walk_attributes(module.function, enter_modules=False)]
    registered_ids = set(map(id, registered))
    paths = [
        held[id(leaf)][0] if id(leaf) in held else f"a Parameter of shape {tuple(leaf.shape)} that no attribute holds"
        for leaf in _find_graph_leaves(list(outputs.values()))
        if id(leaf) not in registered_ids and (id(leaf) in held or isinstance(leaf, nn.Parameter))
    ]
    return sorted(set(paths))


def _find_graph_leaves(outputs: Sequence[Tensor]) -> list[Tensor]:
    pending: list[Node | None] = [output.grad_fn for output in outputs]
    nodes: set[Node] = set()
    while pending:
        if (node := pending.pop()) is not None and node not in nodes:
            nodes.add(node)
            pending.extend(successor for successor, _ in node.next_functions)
    return [node.variable for node in nodes if isinstance(getattr(node, "variable", None), Tensor)]  # type: ignore[attr-defined]


def run_training_steps(subject: "TorchModel", inputs: Sequence[Array], step_count: int, /) -> dict[str, Array]:
    """Run forward and backward passes on one copy, and return the last outputs and gradients by description."""
    module = set_training(subject.copy_module(), True)
    parameters = {name: tensor for name, tensor in module.named_parameters() if tensor.requires_grad}
    results: dict[str, Tensor] = {}
    with isolate_call(), torch.enable_grad():
        for _ in range(step_count):
            outputs = subject.call_module(module, subject.create_tensors(inputs))
            results = {f"the output{path}": output for path, output in outputs.items()}
            generator = np.random.default_rng(0)
            cotangents = subject.create_tensors([generator.random(output.shape, "f") for output in outputs.values()])
            loss = compute_inner_product(outputs.values(), cotangents)
            if loss is not None and parameters:
                gradients = torch.autograd.grad(loss, list(parameters.values()), materialize_grads=True)
                results |= {
                    f"the gradient of {name!r}": value for name, value in zip(parameters, gradients, strict=True)
                }
    return {description: convert_to_numpy(tensor.to_dense()) for description, tensor in results.items()}
