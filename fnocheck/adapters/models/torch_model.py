"""A torch module, or any function of tensors, as a subject of the claims `model.*`."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...core.arrays import Array
from ...core.compared_model import cast_arrays
from ...core.graph import Graph
from . import torch_conversions, torch_gradients, torch_optional_arguments, torch_scripts, torch_state
from .base import ModelSubject
from .torch_copy import copy_model, create_module
from .torch_isolation import isolate_call
from .torch_tensors import ARRAY_TYPES, SINGLE_PRECISION, add_module_note, convert_to_numpy, list_tensors, set_training
from .torch_trace import trace_module
from .trees import find_leaves, replace_leaves, split_arguments

_DOUBLE_DTYPES = (torch.float64, torch.complex128)


class TorchModel(ModelSubject):
    """A copy of a torch model, with an example of its input.

    The model, the example and the random states of torch, NumPy and Python are never changed. Half-precision weights
    are checked in float32, and compiled or data-parallel wrappers are removed.

    Parameters:
        model: a module, or any callable that takes and returns tensors.
        example_input: a tensor, a tuple of positional arguments or a dict of keyword arguments. Arguments may be
            nested in tuples, lists, dicts and dataclasses. NumPy arrays become tensors of the model's precision.
        device: where the copy runs. The default is the device of the model.
        create_model: builds another instance of the model, into which the saved state is loaded.

    Raises:
        ValueError: if `model` is not callable, or `example_input` has no array with an element.

    Examples:
        >>> import torch
        >>> from fnocheck.adapters.models.torch_model import TorchModel
        >>> subject = TorchModel(torch.nn.Conv1d(3, 2, 1), torch.randn(1, 3, 8))
        >>> subject.run_model(subject.create_inputs(batch_size=4, grid=(5,)))[0].shape
        (4, 2, 5)
    """

    # The optional capabilities. `fnocheck.properties.engine.protocols.models` has their Protocols.
    create_instance = torch_state.create_instance
    record_activations = torch_state.record_activations
    find_input_write = torch_state.find_input_write
    create_differentiable = torch_gradients.create_differentiable
    find_unregistered_parameters = torch_gradients.find_unregistered_parameters
    find_optional_attributes = torch_optional_arguments.find_optional_attributes
    run_training_steps = torch_gradients.run_training_steps
    find_unsaved_arrays = torch_conversions.find_unsaved_arrays
    run_reloaded = torch_conversions.run_reloaded
    run_cast = torch_conversions.run_cast
    run_autocast = torch_conversions.run_autocast
    run_moved = torch_conversions.run_moved
    run_compiled = torch_conversions.run_compiled

    def __init__(
        self,
        model: Callable[..., Any],
        example_input: Any,
        device: str | None = None,
        create_model: Callable[[], Callable[..., Any]] | None = None,
    ) -> None:
        if not callable(model):
            raise ValueError(f"model must be a torch module or another callable, got {type(model).__name__}")
        leaves = find_leaves(example_input, ARRAY_TYPES)
        if not any(0 not in leaf.shape for leaf in leaves.values()):
            raise ValueError(f"example_input must contain an array with an element, got {example_input!r:.100}")
        self.create_model = create_model
        self.source_module = create_module(model)
        tensors = list_tensors(self.source_module)
        example_tensors = [leaf for leaf in leaves.values() if isinstance(leaf, Tensor)]
        devices = [str(tensor.device) for tensor in (*example_tensors, *self.source_module.parameters())]
        self.device = device or next((name for name in devices if name != "cpu"), "cpu")
        self.dtype = _find_precision(list(self.source_module.parameters()) or tensors, list(leaves.values()))
        self.input_paths = list(leaves)
        self.example_inputs = [_convert_example(leaf, self.dtype) for leaf in leaves.values()]
        self._example = replace_leaves(example_input, ARRAY_TYPES, self.example_inputs)
        self._moves_tensors = (
            device is not None and torch.device(device).type != torch.device((*devices, "cpu")[0]).type
        )

    @cached_property
    def initial_module(self) -> nn.Module:
        """The model in evaluation mode on `device`. It is only copied, so that it holds no state of earlier calls."""
        module = self.prepare_module(copy_model(self.source_module))
        if any(nn.parameter.is_lazy(tensor) for tensor in list_tensors(module)):
            self.evaluate_module(module, self.example_inputs)
        return module

    @cached_property
    def module(self) -> nn.Module:
        """The copy that `run_model` calls."""
        return self.copy_module()

    def copy_module(self) -> nn.Module:
        """Return a copy of the model that has not been called."""
        return copy_model(self.initial_module)

    def prepare_module(self, module: nn.Module, moves_tensors: bool = True) -> nn.Module:
        """Move `module` to `device`, widen its half-precision tensors, and select evaluation mode, all in place."""
        moves_tensors &= self._moves_tensors
        for tensor in list_tensors(module):
            device = self.device if moves_tensors else tensor.device
            if moves_tensors or tensor.dtype in SINGLE_PRECISION:
                tensor.data = tensor.data.to(device, SINGLE_PRECISION.get(tensor.dtype, tensor.dtype))
        return set_training(module, False)

    def create_tensors(self, inputs: Sequence[Array]) -> list[Tensor]:
        """Return copies of `inputs` as tensors on `device`."""
        return [torch.tensor(np.array(array, order="C"), device=self.device) for array in inputs]

    def call_module(self, module: Callable[..., Any], tensors: Sequence[Tensor]) -> dict[str, Tensor]:
        """Call `module` with `tensors` in place of the example's arrays, and return the output's tensors by path."""
        return self.call_with_example(module, self.create_example(tensors))

    def create_example(self, arrays: Sequence[Tensor | Array]) -> Any:
        """Return a copy of the example with `arrays` in place of its own."""
        return replace_leaves(self._example, ARRAY_TYPES, arrays)

    def call_with_example(self, module: Callable[..., Any], example: Any) -> dict[str, Tensor]:
        """Call `module` with the arguments in `example`. An exception gets a note that names the module that raised."""
        arguments, keywords = split_arguments(example)
        try:
            output = module(*arguments, **keywords)
        except Exception as error:
            if isinstance(module, nn.Module):
                add_module_note(error, module)
            raise
        if leaves := find_leaves(output, ARRAY_TYPES):
            return {path: torch.as_tensor(leaf) for path, leaf in leaves.items()}
        raise TypeError(f"the model's output must contain a tensor, got {type(output).__name__}")

    def evaluate_module(self, module: Callable[..., Any], inputs: Sequence[Array], seed: int = 0) -> dict[str, Array]:
        """Return the outputs of `module` by path, without autograd and with the global generators at `seed`."""
        with isolate_call(seed), torch.no_grad():
            outputs = self.call_module(module, self.create_tensors(inputs))
        return {path: convert_to_numpy(output) for path, output in outputs.items()}

    def compute_isolated_outputs(self, inputs: Sequence[Array]) -> dict[str, Array]:
        return self.evaluate_module(self.copy_module(), inputs)

    def create_script(self, name: str, /, **values: object) -> str:
        return torch_scripts.create_script(self, name, **values)

    def compute_outputs(self, inputs: Sequence[Array]) -> dict[str, Array]:
        return self.evaluate_module(self.module, inputs)

    def trace_model(self, inputs: Sequence[Array]) -> Graph:
        """Return the graph of one forward pass in evaluation mode."""
        module = self.module
        with isolate_call():
            return trace_module(module, self.create_tensors(inputs), lambda x: self.call_module(module, x).values())


def _find_precision(weights: Sequence[Tensor], examples: Sequence[Tensor | Array]) -> str:
    """Return "float64" if the weights and the example's tensors are in double precision, and otherwise "float32"."""
    tensors = [*weights, *(example for example in examples if isinstance(example, Tensor))]
    inexact = [tensor for tensor in tensors if tensor.is_floating_point() or tensor.is_complex()]
    if inexact:
        is_double = all(tensor.dtype in _DOUBLE_DTYPES for tensor in inexact)
    else:
        is_double = any(example.dtype in (np.float64, np.complex128) for example in examples)
    return "float64" if is_double else "float32"


def _convert_example(leaf: Tensor | Array, precision: str) -> Array:
    if isinstance(leaf, Tensor):
        return convert_to_numpy(leaf)
    return cast_arrays([leaf], precision)[0].copy(order="K")
