"""Observes what a call of a torch model does besides returning its output."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from ...core.arrays import Array
from .torch_copy import walk_attributes
from .torch_isolation import isolate_call
from .torch_tensors import ARRAY_TYPES, TensorSnapshot, are_identical, convert_to_numpy, describe_module, set_training
from .trees import find_leaves

if TYPE_CHECKING:
    from .torch_model import TorchModel


class TorchInstance:
    """One copy of a model. It implements the Protocol `ModelInstance`."""

    def __init__(self, subject: "TorchModel") -> None:
        self.subject = subject
        self.module = subject.copy_module()
        self.draws_random_numbers = False
        self._last_outputs: dict[str, tuple[Tensor, Tensor]] = {}
        self._overwritten_path: str | None = None

    def run(self, inputs: Sequence[Array], seed: int = 0, /) -> list[Array]:
        with isolate_call(seed), torch.no_grad():
            random_state = torch.get_rng_state()
            outputs = self.subject.call_module(self.module, self.subject.create_tensors(inputs))
            self.draws_random_numbers = not torch.equal(random_state, torch.get_rng_state())
        self._overwritten_path = next(
            (path for path, (output, clone) in self._last_outputs.items() if not are_identical(output, clone)), None
        )
        self._last_outputs = {path: (output, output.detach().clone()) for path, output in outputs.items()}
        return [convert_to_numpy(output) for output in outputs.values()]

    def read_state(self) -> dict[str, Array]:
        state = self.module.state_dict()
        return {name: convert_to_numpy(value.to_dense()) for name, value in state.items() if isinstance(value, Tensor)}

    def count_arrays(self) -> dict[str, int]:
        paths = (path for path, value in walk_attributes(self.module) if isinstance(value, ARRAY_TYPES))
        return Counter(path.partition("[")[0] for path in paths)

    def find_overwritten_output(self) -> str | None:
        return self._overwritten_path


def create_instance(subject: "TorchModel") -> TorchInstance:
    """Return a copy of the model that has not been called."""
    return TorchInstance(subject)


def record_activations(subject: "TorchModel", inputs: Sequence[Array], seed: int = 0, /) -> list[tuple[str, Array]]:
    """Return the tensors that enter and leave the modules of a new copy, in order, each with its location.

    If the model raises, the result ends there.
    """
    module = subject.copy_module()
    activations: list[tuple[str, Array]] = []

    def record_tensors(location: str, values: Any) -> None:
        activations.extend((location, convert_to_numpy(tensor)) for tensor in find_leaves(values, (Tensor,)).values())

    with _observe_modules(module, record_tensors), suppress(Exception):
        subject.evaluate_module(module, inputs, seed)
    return activations


def find_input_write(subject: "TorchModel", inputs: Sequence[Array], is_training: bool, /) -> tuple[str, str] | None:
    """Return the path of the first input that a call changes and the location of the change, if there is one."""
    module = set_training(subject.copy_module(), is_training)
    tensors = subject.create_tensors(inputs)
    snapshots = [TensorSnapshot(tensor) for tensor in tensors]
    example = subject.create_example(tensors)
    writes: list[tuple[str, str]] = []

    def record_writes(location: str, values: Any = None) -> None:
        leaves = find_leaves(example, ARRAY_TYPES)  # The model may also replace or remove an item of a list or a dict.
        for path, snapshot in zip(subject.input_paths, snapshots, strict=True):
            if leaves.get(path) is not snapshot.tensor or snapshot.is_modified():
                writes.append((path, location))

    with isolate_call(), torch.no_grad(), _observe_modules(module, record_writes):
        subject.call_with_example(module, example)
    record_writes("in the model")
    return next(iter(writes), None)


@contextmanager
def _observe_modules(root: nn.Module, observe: Callable[[str, Any], None]) -> Iterator[None]:
    """Call `observe(location, values)` whenever a module starts or returns.

    The location names the code that has run since the previous observation.
    """
    active_paths: list[str] = []

    def enter_module(path: str, module: nn.Module, arguments: Any) -> None:
        if active_paths:
            observe(f"in {describe_module(active_paths[-1])}, before it calls {path!r}", arguments)
        active_paths.append(path)

    def leave_module(path: str, module: nn.Module, arguments: Any, output: Any) -> None:
        active_paths.pop()
        observe(f"in {describe_module(path)}", output)

    with ExitStack() as stack:
        for path, module in root.named_modules():
            if not isinstance(module, torch.jit.ScriptModule):  # TorchScript has no hooks.
                stack.enter_context(module.register_forward_pre_hook(partial(enter_module, path)))
                stack.enter_context(module.register_forward_hook(partial(leave_module, path)))
        yield
