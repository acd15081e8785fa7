"""What a comparison evaluates in both models: the outputs, the gradients of the inputs, or those of the parameters."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from fnocheck.core.arrays import Array
from fnocheck.core.causes import Cause
from fnocheck.core.errors import ViolationError

from ..engine.interface import HEARTBEAT_CALLBACK
from ..engine.protocols.model_pairs import SupportsComparison
from ..engine.tf32 import disable_tf32
from ..engine.unsupported import is_deliberate_rejection
from .calls import describe_error, describe_shapes
from .pair_differences import Axes
from .pair_parameters import ParameterMatch

Role = Literal["reference", "candidate"]
ROLES: tuple[Role, Role] = ("reference", "candidate")


@dataclass(frozen=True)
class Item:
    """One compared array.

    Attributes:
        name: its description, such as "the output".
        axes: the meaning of its axes.
        selectors: by role, the code that extracts it from the `result` of the role's function in a script.
    """

    name: str
    axes: Axes
    selectors: dict[Role, str]


class Outputs:
    """The arrays of the output on inputs like `inputs`. The subclasses compare gradients.

    Attributes:
        arguments: the arrays on which the quantity depends: the inputs, and then the cotangents of a gradient.
        items: describes each array that `evaluate` returns.
    """

    is_gradient = False

    def __init__(self, pair: SupportsComparison, inputs: Sequence[Array]) -> None:
        self.pair = pair
        self.inputs = list(inputs)
        self.arguments = list(inputs)
        self.is_example = inputs is pair.example_inputs
        with self.enter_call("reference"):
            self.reference_outputs = pair.reference.compute_outputs(inputs)
        layouts = {layout.path: layout for layout in pair.layout.outputs}
        self.items = []
        for index, (path, output) in enumerate(self.reference_outputs.items()):
            layout = layouts.get(path)
            is_known = layout is not None and len(layout.shape) == output.ndim
            axes = Axes(layout.batch_axis, layout.spatial_axes) if layout and is_known else Axes()
            selectors: dict[Role, str] = {"reference": f"result[{index}]", "candidate": f"result[{index}]"}
            self.items.append(Item(f"the output{path}", axes, selectors))

    def replace_inputs(self, inputs: Sequence[Array]) -> "Outputs":
        """Return the same quantity on other inputs."""
        return type(self)(self.pair, inputs)

    def evaluate(self, role: Role, arguments: Sequence[Array]) -> list[Array]:
        """Return one array for each of `items`."""
        if role == "reference" and arguments is self.arguments:
            return list(self.reference_outputs.values())
        with self.enter_call(role):
            outputs = getattr(self.pair, role).compute_outputs(arguments)
        return self.align_outputs(outputs)

    def align_outputs(self, outputs: dict[str, Array]) -> list[Array]:
        """Order `outputs` as the reference does, and join real and imaginary parts that a last axis separates."""
        if len(outputs) != len(self.reference_outputs):
            message = f"the candidate returns {len(outputs)} arrays, and the reference {len(self.reference_outputs)}"
            raise ViolationError(message, Cause.MALFORMED)
        paths = self.reference_outputs if outputs.keys() == self.reference_outputs.keys() else outputs
        arrays = []
        for path, expected, item in zip(paths, self.reference_outputs.values(), self.items, strict=True):
            array = outputs[path]
            selector = f"result[{list(outputs).index(path)}]"
            if np.iscomplexobj(expected) and not np.iscomplexobj(array) and array.shape == (*expected.shape, 2):
                array = array[..., 0] + 1j * array[..., 1]
                selector += " @ np.array([1, 1j])"
            if selector != item.selectors["reference"]:
                item.selectors["candidate"] = selector
            arrays.append(array)
        return arrays

    @contextmanager
    def enter_call(self, role: Role) -> Iterator[None]:
        """Skip the case if the reference cannot run it or the candidate declares a limit. Any other crash fails it."""
        shapes = f"inputs of shape {describe_shapes(self.inputs)}"
        try:
            with disable_tf32(self.pair.device):
                yield
        except Exception as error:
            is_required = self.is_example and not self.is_gradient
            if role == "reference" and is_required:
                raise
            reason = str(error) if isinstance(error, NotImplementedError) else describe_error(error)
            is_declared = is_deliberate_rejection(error)
            if role == "reference" or (is_declared and not is_required):
                subject = "gives no gradient for" if self.is_gradient else "rejects"
                raise NotImplementedError(f"the {role} {subject} {shapes}: {reason}") from error
            message = f"the reference accepts {shapes}, but the candidate raises {describe_error(error)}"
            raise ViolationError(message, Cause.CANDIDATE_CRASH) from error
        finally:
            HEARTBEAT_CALLBACK.get()()


class InputGradients(Outputs):
    """The gradients of the real and complex inputs, for a random cotangent."""

    is_gradient = True

    def __init__(self, pair: SupportsComparison, inputs: Sequence[Array]) -> None:
        super().__init__(pair, inputs)
        generator = np.random.default_rng(0)
        for output in self.reference_outputs.values():
            parts = generator.standard_normal((2, *output.shape), np.float32)
            self.arguments.append(np.asarray(parts[0] + 1j * parts[1] if np.iscomplexobj(output) else parts[0]))
        self.items = self.list_items()

    @cached_property
    def candidate_order(self) -> list[int]:
        """For each output of the candidate, the index of the reference's output that it corresponds to."""
        with self.enter_call("candidate"):
            outputs = self.pair.candidate.compute_outputs(self.inputs)
        paths = list(self.reference_outputs)
        order = [*map(paths.index, outputs)] if set(paths) == set(outputs) else [*range(len(paths))]
        if [output.shape for output in outputs.values()] != [self.reference_outputs[paths[i]].shape for i in order]:
            raise NotImplementedError(
                "the outputs of the two models have different shapes, and so have no gradient in common"
            )
        return order

    def list_items(self) -> list[Item]:
        return [
            Item(
                f"the gradient of the input{layout.path}",
                Axes(layout.batch_axis, layout.spatial_axes),
                {"reference": f"result[0][{index}]", "candidate": f"result[0][{index}]"},
            )
            for index, layout in enumerate(self.pair.layout.inputs)
        ]

    def evaluate(self, role: Role, arguments: Sequence[Array]) -> list[Array]:
        return self.compute_vjp(role, arguments)[0]

    def compute_vjp(self, role: Role, arguments: Sequence[Array]) -> tuple[list[Array], dict[str, Array]]:
        input_count = len(self.inputs)
        model = self.pair.reference if role == "reference" else self.pair.candidate
        cotangents = arguments[input_count:]
        if role == "candidate":
            cotangents = [cotangents[index] for index in self.candidate_order]
        with self.enter_call(role):
            return model.compute_vjp(arguments[:input_count], cotangents)


class ParameterGradients(InputGradients):
    """The gradients of the parameter values that `matches` pairs."""

    def __init__(self, pair: SupportsComparison, inputs: Sequence[Array], matches: Sequence[ParameterMatch]) -> None:
        self.matches = matches
        super().__init__(pair, inputs)

    def replace_inputs(self, inputs: Sequence[Array]) -> Outputs:
        return ParameterGradients(self.pair, inputs, self.matches)

    def list_items(self) -> list[Item]:
        return [
            Item(
                f"the gradient of {match.describe()}",
                Axes(),
                {"reference": match.reference.format_selector(), "candidate": match.candidate.format_selector()},
            )
            for match in self.matches
        ]

    def evaluate(self, role: Role, arguments: Sequence[Array]) -> list[Array]:
        gradients = self.compute_vjp(role, arguments)[1]
        return [getattr(match, role).select(gradients) for match in self.matches]


class PerturbedOutputs(Outputs):
    """The outputs after adding `step` to the numbers of `match` in both models."""

    def __init__(self, pair: SupportsComparison, inputs: Sequence[Array], match: ParameterMatch, step: Array) -> None:
        super().__init__(pair, inputs)
        self.parameters = {
            role: getattr(match, role).add_step(getattr(pair, role).get_parameter_values(), step) for role in ROLES
        }

    def evaluate(self, role: Role, arguments: Sequence[Array]) -> list[Array]:
        with self.enter_call(role):
            outputs = getattr(self.pair, role).run_with_parameters(arguments, self.parameters[role])
        return self.align_outputs(outputs)
