"""The copies of a JAX model on which its state and its gradients are checked."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from ...core.arrays import Array
from .jax_modules import list_arrays
from .jax_primitives import convert_value
from .jax_program import Program, is_inexact
from .torch_copy import copy_model, walk_attributes

if TYPE_CHECKING:
    from .jax_model import JaxModel


class JaxInstance:
    """Implements `ModelInstance`. Each call runs the model's Python code again, and so shows its side effects."""

    draws_random_numbers = False

    def __init__(self, subject: "JaxModel") -> None:
        self.subject = subject
        self.model = copy_model(subject.model)

    def run(self, inputs: Sequence[Array], seed: int = 0, /) -> list[Array]:
        def call_model(*arguments: Any, **keywords: Any) -> Any:  # A function is its own copy, whose trace is cached.
            return self.model(*arguments, **keywords)

        return list(self.subject.evaluate_model(call_model, inputs, seed).values())

    def read_state(self) -> dict[str, Array]:
        arrays = list_arrays(self.model)
        return {
            path: np.array(convert_value(array, array.dtype, False))
            for path, array in arrays.items()
            if is_inexact(array) or array.dtype in (np.int32, np.uint32, np.int64)
        }

    def count_arrays(self) -> dict[str, int]:
        paths = (path for path, value in walk_attributes(self.model) if isinstance(value, jax.Array | np.ndarray))
        return Counter(path.rpartition("[")[0] if path.endswith("]") else path for path in paths)

    def find_overwritten_output(self) -> None:
        return None  # JAX arrays are immutable.


class JaxDifferentiable:
    """Implements `DifferentiableModel`. JAX derives the gradients, and NumPy evaluates them.

    Parameters:
        subject: the model.
        is_widened: whether to compute in float64.
    """

    def __init__(self, subject: "JaxModel", is_widened: bool) -> None:
        self.subject = subject
        self.is_widened = is_widened
        self.dtype = "float64" if is_widened else subject.dtype
        self.parameters: Mapping[str, Array] = {
            name: convert_value(array, array.dtype, is_widened) for name, array in subject.parameters.items()
        }
        self._backward_programs: dict[Program, Program] = {}

    def run(self, inputs: Sequence[Array], parameters: Mapping[str, Array], /) -> list[Array]:
        program, _ = self.subject.get_program(inputs)
        values = dict(self._collect_values(program, inputs, parameters).values())
        return program.run(values, program.outputs, self.is_widened)

    def compute_gradients(
        self,
        inputs: Sequence[Array],
        parameters: Mapping[str, Array],
        cotangents: Sequence[Array],
        variables: Sequence[str | int],
        /,
    ) -> list[Array | None]:
        program, _ = self.subject.get_program(inputs)
        known = self._collect_values(program, inputs, parameters)
        sources = {key: index for key, (index, value) in known.items() if is_inexact(value)}
        outputs = zip(program.outputs, cotangents, strict=True)
        targets = [(index, cotangent) for index, cotangent in outputs if is_inexact(program.variables[index].aval)]
        if program not in self._backward_programs:
            with self.subject.isolate_call():
                self._backward_programs[program] = program.create_backward(
                    [index for index, _ in known.values()], [*sources.values()], [index for index, _ in targets], True
                )
        backward = self._backward_programs[program]
        values = dict(zip(backward.inputs, [value for _, value in (*known.values(), *targets)], strict=True))
        reached = set(backward.inputs[len(known) :])
        for index, step in backward.steps.items():
            if not reached.isdisjoint(step.operands):
                reached.add(index)
        indices = {key: index for key, index in zip(sources, backward.outputs, strict=True) if index in reached}
        keys = [key for key in variables if key in indices]
        gradients = dict(zip(keys, backward.run(values, [indices[key] for key in keys], self.is_widened), strict=True))
        return [gradients.get(key) for key in variables]

    def _collect_values(
        self, program: Program, inputs: Sequence[Array], parameters: Mapping[str, Array]
    ) -> dict[str | int, tuple[int, Array]]:
        """Return the index in `program` and the value of each input and of each parameter that it reads."""
        values: dict[str | int, tuple[int, Array]] = dict(enumerate(zip(program.inputs, inputs, strict=True)))
        for name, index in self.subject.find_parameter_indices(program).items():
            values[name] = index, parameters.get(name, self.parameters[name])
        return values
