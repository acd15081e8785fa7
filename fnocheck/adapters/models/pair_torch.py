"""A torch model, which may be compiled, scripted or exported, as a member of a comparison."""

import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...core.arrays import Array
from ...core.compared_model import cast_arrays, list_graph_values
from ...core.phase_errors import PhaseErrors
from .jax_detection import get_array_types
from .pair_scripts import format_call, format_torch_function
from .pair_torch_phases import PhaseErrorMode
from .torch_copy import CallableModule, walk_attributes
from .torch_isolation import isolate_random_state
from .torch_model import TorchModel
from .torch_tensors import ARRAY_TYPES, convert_to_numpy
from .trees import map_leaves

MAX_RECOMPILE_COUNT = 64
"""At its default limit of 8, torch.compile would run the remaining shapes eagerly, and they would pass unchecked."""

_HALF_DTYPES = (torch.bfloat16, torch.float16)

_DECLARED_LIMIT = re.compile(r"^(Guard failed|Runtime assertion failed|Expected input at).*|builtins\.\w+Error: .+")
"""The message of an exported program's shape constraint, or of a `raise` statement in a scripted module."""


class ComparedTorchModel(TorchModel):
    """Implements `ComparedModel`. Unlike `TorchModel`, it keeps compilation and half precision.

    Attributes:
        path: the `.pt2` file from which the model was loaded, or None.
        is_compiled: whether the model is or holds a result of `torch.compile`.
    """

    def __init__(self, model: Any, example_input: Any, device: str | None = None, path: Path | None = None) -> None:
        model = model.module() if isinstance(model, torch.export.ExportedProgram) else model
        super().__init__(model, example_input, device)
        self.path = path
        self._model = model
        self._phase_mode: PhaseErrorMode | None = None
        self.is_compiled = _is_compiled(model)
        self._call_source = format_call(example_input, ARRAY_TYPES, self.input_paths)
        dtypes = {parameter.dtype for parameter in self.source_module.parameters()}
        self._half_dtype = next((dtype for dtype in _HALF_DTYPES if dtype in dtypes), None)

    @property
    def unit_roundoff(self) -> float:
        return torch.finfo(self._half_dtype or getattr(torch, self.dtype)).eps / 2

    @cached_property
    def compared_module(self) -> nn.Module:
        """The module that is compared. A copy would lose the compilation, so a compiled model runs itself."""
        if self.is_compiled:
            return self._model if isinstance(self._model, nn.Module) else CallableModule(self._model)
        return self.source_module.to(self.device) if self._half_dtype else self.module

    def create_tensors(self, inputs: Sequence[Array]) -> list[Tensor]:
        tensors = super().create_tensors(cast_arrays(inputs, self.dtype))
        if self._phase_mode:
            self._phase_mode.add_variables(tensors)
        return tensors

    @contextmanager
    def perturb_phases(self, errors: PhaseErrors) -> Iterator[None]:
        with ExitStack() as stack:
            stack.callback(setattr, self, "_phase_mode", None)
            self._phase_mode = PhaseErrorMode(errors)
            self._phase_mode.add_variables(self.compared_module.parameters())
            if self.is_compiled:  # Generated code would bypass the mode.
                stack.enter_context(torch.compiler.set_stance("force_eager"))
            stack.enter_context(self._phase_mode)
            yield

    def compute_outputs(self, inputs: Sequence[Array]) -> dict[str, Array]:
        with self._isolate_module(), torch.no_grad():
            outputs = self._call_compared_module(self.create_tensors(inputs))
        return {path: convert_to_numpy(output) for path, output in outputs.items()}

    def get_parameter_values(self) -> dict[str, Array]:
        return {name: convert_to_numpy(parameter) for name, parameter in self._get_trainable_parameters().items()}

    def run_with_parameters(self, inputs: Sequence[Array], parameters: Mapping[str, Array]) -> dict[str, Array]:
        with ExitStack() as stack:
            for name, parameter in self._get_trainable_parameters().items():
                if name in parameters:
                    stack.callback(setattr, parameter, "data", parameter.data)
                    parameter.data = torch.empty_like(parameter).copy_(torch.tensor(parameters[name]))
            return self.compute_outputs(inputs)

    def compute_vjp(self, inputs: Sequence[Array], cotangents: Sequence[Array]) -> tuple[list[Array], dict[str, Array]]:
        tensors = self.create_tensors(inputs)
        parameters = self._get_trainable_parameters()
        leaves = [tensor.requires_grad_() for tensor in tensors if tensor.is_floating_point() or tensor.is_complex()]
        leaves += parameters.values()
        with self._isolate_module(), self._skip_compiler_failure(), torch.enable_grad():
            try:  # A model may write into its input, which autograd forbids for a leaf.
                outputs = self._call_compared_module([tensor.clone() for tensor in tensors]).values()
            except RuntimeError as error:
                if "numpy()" not in str(error) or parameters:
                    raise
                outputs = {}.values()
            terms = [
                (cotangent.to(output.device).conj() * output).real.sum()
                for cotangent, output in zip(self.create_tensors(cotangents), outputs, strict=False)
                if output.requires_grad
            ]
            if not terms and not parameters:
                raise NotImplementedError("it has no trainable parameter, and its output has no autograd graph")
            gradients = torch.autograd.grad(terms, leaves, allow_unused=True) if terms else ()
        gradients_by_id = {id(leaf): gradient for leaf, gradient in zip(leaves, gradients, strict=False)}

        def get_gradient(tensor: Tensor) -> Array:
            gradient = gradients_by_id.get(id(tensor))
            return convert_to_numpy(torch.zeros_like(tensor) if gradient is None else gradient.to_dense())

        return [*map(get_gradient, tensors)], {name: get_gradient(tensor) for name, tensor in parameters.items()}

    def list_intermediate_values(self, inputs: Sequence[Array]) -> list[Array]:
        return list_graph_values(self.trace_model(inputs))

    def format_script_function(self, name: str) -> str:
        precision = str(self._half_dtype or f"torch.{self.dtype}")
        return format_torch_function(name, self._call_source, precision, self.device, self.path)

    def _get_trainable_parameters(self) -> dict[str, nn.Parameter]:
        parameters = self.compared_module.named_parameters()
        return {name.replace("_orig_mod.", ""): parameter for name, parameter in parameters if parameter.requires_grad}

    def _call_compared_module(self, tensors: Sequence[Tensor]) -> dict[str, Tensor]:
        if self._half_dtype:
            tensors = [tensor.to(self._half_dtype) if tensor.is_floating_point() else tensor for tensor in tensors]
        module: Callable[..., Any] = self.compared_module
        if isinstance(module, CallableModule):
            module = partial(_convert_foreign_arrays, module)
        try:
            return self.call_module(module, tensors)
        except (AssertionError, RuntimeError, torch.jit.Error) as error:
            if match := _DECLARED_LIMIT.search(str(error)):
                raise NotImplementedError(f"it declares a limit ({match[0].removeprefix('builtins.')})") from error
            raise

    @contextmanager
    def _skip_compiler_failure(self) -> Iterator[None]:
        """Skip a gradient that the compiler cannot build, as Inductor cannot for many complex weights."""
        try:
            yield
        except RuntimeError as error:
            if self.is_compiled and isinstance(error, torch._dynamo.exc.BackendCompilerFailed):
                raise NotImplementedError(f"the compiler fails: {str(error).splitlines()[0]}") from error
            raise

    @contextmanager
    def _isolate_module(self) -> Iterator[None]:
        """Select evaluation mode. Afterwards restore the random states, and the state of the user's own module."""
        with ExitStack() as stack:
            stack.enter_context(isolate_random_state())
            if "torch._dynamo" in sys.modules:
                stack.enter_context(torch._dynamo.config.patch(recompile_limit=MAX_RECOMPILE_COUNT))
            for module in self.compared_module.modules():
                stack.callback(setattr, module, "training", module.training)
                module.training = False
            for buffer in self.compared_module.buffers() if self.is_compiled else ():
                stack.callback(buffer.data.copy_, buffer.detach().clone())
            yield


def _convert_foreign_arrays(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Call `function`, which takes tensors, and convert the JAX arrays that it returns to NumPy."""
    output = function(*arguments, **keywords)
    return map_leaves(
        output, get_array_types(), lambda path, leaf: leaf if isinstance(leaf, Tensor) else np.array(leaf)
    )


def _is_compiled(model: Callable[..., Any]) -> bool:
    """Return whether `model` is or holds the result of `torch.compile` or of `Module.compile`."""
    return "torch._dynamo" in sys.modules and any(
        hasattr(value, "_torchdynamo_orig_callable") or getattr(value, "_compiled_call_impl", None) is not None
        for _, value in walk_attributes(model)
    )
