"""Runs a torch model after saving and loading, a cast, a move or compilation, and under autocast."""

import random
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import inf
from typing import TYPE_CHECKING, Any
from unittest import mock

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ...core.arrays import Array
from ...core.compared_model import cast_arrays
from ...core.errors import NotRunError, ViolationError
from .torch_compiler import CompiledFunction
from .torch_copy import CallableModule, copy_model, create_module, walk_attributes
from .torch_isolation import isolate_call, isolate_random_state
from .torch_tensors import ARRAY_TYPES, cast_tensors, convert_to_numpy, is_inexact, list_tensors, set_training

if TYPE_CHECKING:
    from .torch_model import TorchModel

_PRODUCT_NAMES = ("conv", "linear", "matmul", "mm", "bmm", "addmm", "baddbmm", "einsum", "tensordot")
"""The prefixes of the functions that autocast runs in bfloat16."""

MAX_GRAPH_COUNT = 2
"""At a graph break, torch traces the enclosing functions again. neuraloperator's TFNO has 19 graphs."""

_SCRAMBLING_FACTOR = 0.75


def find_unsaved_arrays(subject: "TorchModel") -> list[str]:
    """Return the paths of the tensors and NumPy arrays that the model holds and that its state dict lacks."""
    module = subject.initial_module
    saved_ids = {id(value) for value in (*module.state_dict(keep_vars=True).values(), *module.parameters())}
    arrays = {path: value for path, value in walk_attributes(module) if isinstance(value, ARRAY_TYPES)}
    return [path for path, array in arrays.items() if id(array) not in saved_ids and 0 not in array.shape]


def run_reloaded(subject: "TorchModel", inputs: Sequence[Array], target: str, /) -> list[Array]:
    """Load the state dict of a copy that has run into another instance, and return the outputs of that instance."""
    source = subject.copy_module()
    subject.evaluate_module(source, inputs)
    if target == "rebuilt" and subject.create_model:
        module = _rebuild_module(subject, subject.create_model)
    else:
        module = _scramble_module(subject)
    if target == "used":  # It may now hold values that it has derived from the other weights.
        subject.evaluate_module(module, inputs)
    module.load_state_dict(copy_model(source.state_dict()))
    return list(subject.evaluate_module(module, inputs).values())


def _scramble_module(subject: "TorchModel") -> nn.Module:
    """Return a copy with other trainable weights."""
    module = subject.copy_module()
    with torch.no_grad():
        for parameter in filter(is_inexact, module.parameters()):
            if parameter.requires_grad:
                parameter.mul_(_SCRAMBLING_FACTOR)
    return set_training(set_training(module, True), False)


def _rebuild_module(subject: "TorchModel", create_model: Callable[[], Callable[..., Any]]) -> nn.Module:
    with isolate_random_state(), _shift_random_initialisation():
        module = subject.prepare_module(create_module(create_model()))
    if any(nn.parameter.is_lazy(tensor) for tensor in list_tensors(module)):
        subject.evaluate_module(module, subject.example_inputs)
    return module


@contextmanager
def _shift_random_initialisation() -> Iterator[None]:
    """Advance the global generators when the first module is constructed.

    A function that seeds them before it builds the model then gives another instance, as a later process would. A
    model that seeds a generator in its own constructor is unaffected.
    """
    initialise = nn.Module.__init__
    is_shifted = False

    def shift_and_initialise(module: nn.Module, *arguments: Any, **keywords: Any) -> None:
        nonlocal is_shifted
        if not is_shifted:
            is_shifted = True
            torch.rand(1), np.random.random(), random.random()
        initialise(module, *arguments, **keywords)

    with mock.patch.object(nn.Module, "__init__", shift_and_initialise):
        yield


def run_cast(subject: "TorchModel", inputs: Sequence[Array], dtypes: Sequence[str], /) -> list[Array]:
    """Cast a copy that has run to each of `dtypes`, including its complex tensors, which `double()` leaves out."""
    module = subject.copy_module()
    subject.evaluate_module(module, inputs)
    for dtype in dtypes:
        module = module.double() if dtype == "float64" else module.float()
        cast_tensors(filter(Tensor.is_complex, (*module.parameters(), *module.buffers())), dtype)
    return list(subject.evaluate_module(module, cast_arrays(inputs, dtypes[-1])).values())


def run_moved(subject: "TorchModel", inputs: Sequence[Array], device: str, /) -> list[Array]:
    """Move a copy of the user's model with `to`, which leaves out the tensors that are not registered."""
    if isinstance(subject.source_module, CallableModule):
        raise NotImplementedError("the model is a function, which has no method `to`")
    module = subject.prepare_module(copy_model(subject.source_module), moves_tensors=False).to(device)
    with isolate_call(), torch.no_grad():
        outputs = subject.call_module(module, [tensor.to(device) for tensor in subject.create_tensors(inputs)])
    for path, output in outputs.items():
        if output.device.type != torch.device(device).type:
            raise ViolationError(f"the output{path} is on {output.device}, but the model and its input are on {device}")
    return [convert_to_numpy(output) for output in outputs.values()]


class _AutocastMode(TorchFunctionMode):
    """Records whether an operation raises where the model has disabled autocast, and can dither the products."""

    def __init__(self, device_type: str, is_dithered: bool) -> None:
        self.device_type = device_type
        self.generator = torch.Generator().manual_seed(0) if is_dithered else None
        self.uncast_function: str | None = None

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        name = getattr(func, "__name__", "").strip("_")
        try:
            result = func(*args, **kwargs or {})
        except RuntimeError:
            self.uncast_function = None if torch.is_autocast_enabled(self.device_type) else name
            raise
        if self.generator and name.startswith(_PRODUCT_NAMES) and getattr(result, "dtype", None) == torch.bfloat16:
            errors = torch.randn(result.shape, generator=self.generator) * torch.finfo(torch.bfloat16).eps
            return (result * (1 + errors.to(result.device))).to(result.dtype)
        return result


def run_autocast(subject: "TorchModel", inputs: Sequence[Array], is_dithered: bool, /) -> list[Array]:
    """Return the outputs of a new copy under bfloat16 autocast.

    Raises:
        ViolationError: if an operation raises in a region where the model disables autocast without a cast.
    """
    device_type = torch.device(subject.device).type
    module = subject.copy_module()
    mode = _AutocastMode(device_type, is_dithered)
    try:
        with torch.autocast(device_type, torch.bfloat16), mode:
            return list(subject.evaluate_module(module, inputs).values())
    except RuntimeError as error:
        if mode.uncast_function is None:
            raise
        location = " ".join(getattr(error, "__notes__", ()))
        raise ViolationError(
            f"bfloat16 reaches {mode.uncast_function} {location}, which disables autocast without casting its input "
            f"to float32: {error}",
            script=subject.create_script("uncast"),
        ) from error


def run_compiled(subject: "TorchModel", calls: Sequence[Sequence[Array]], generates_code: bool, /) -> list[list[Array]]:
    """Compile a new copy, and return its outputs for each of `calls`. The backend is inductor if `generates_code`.

    Raises:
        NotRunError: if the compiler captures no graph or, unless `generates_code`, more than `MAX_GRAPH_COUNT`.
    """
    max_graph_count = inf if generates_code else MAX_GRAPH_COUNT
    module = subject.copy_module()
    outputs = []
    with warnings.catch_warnings(action="ignore"), isolate_random_state(), torch.no_grad():
        compiled = CompiledFunction(module, generates_code, max_graph_count)
        try:
            for inputs in calls:
                with isolate_random_state():
                    tensors = subject.call_module(compiled.run, subject.create_tensors(inputs))
                outputs.append([convert_to_numpy(tensor) for tensor in tensors.values()])
        except Exception:
            if compiled.graph_count <= max_graph_count:
                raise
            raise NotRunError(
                f"torch.compile splits the model into more than {MAX_GRAPH_COUNT} graphs, which takes too long for "
                "this claim; model.inductor compiles it in the profile ci"
            ) from None
    if not compiled.graph_count:
        raise NotRunError("torch.compile captured no graph: it is disabled, or it cannot trace the model")
    return outputs
