"""A JAX function, or an Equinox or Flax module, as a subject of the claims `model.*`."""

import functools
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, ClassVar

import jax
import numpy as np
from torch import Tensor

from ...core.arrays import Array, Shape
from ...core.compared_model import cast_arrays
from ...core.graph import Graph
from .base import ModelSubject
from .jax_capabilities import JaxDifferentiable, JaxInstance
from .jax_detection import get_array_types
from .jax_graph import build_graph
from .jax_modules import ModuleScopes, find_containers, find_parameters, list_arrays, prepare_model
from .jax_primitives import convert_value
from .jax_program import Program, is_inexact
from .jax_scripts import PREAMBLE, format_law_script, format_setup
from .pair_scripts import format_call
from .torch_isolation import isolate_random_state
from .torch_tensors import convert_to_numpy
from .trees import find_leaves, replace_leaves, split_arguments


class JaxModel(ModelSubject):
    """A copy of a JAX model, with an example of its input.

    The model is traced once for each shape, and NumPy evaluates the jaxpr. A model that cannot be traced runs in JAX,
    and the claims that need its graph or its gradients are unsupported.

    Parameters:
        model: a function, which may be jitted or close over its parameters, an Equinox or NNX module, or a bound linen
            module or a partial of its `apply`.
        example_input: an array, a tuple of positional arguments or a dict of keyword arguments. A first positional
            argument that is a dict or list of several arrays, as in `apply(parameters, x)`, has the parameters.
        device: ignored, since NumPy evaluates on the CPU. Only model.compile runs on JAX's default device.
        create_model: builds another instance of the model, into which the leaves of the first are loaded.

    Raises:
        ValueError: if `example_input` has no array.

    Examples:
        >>> import jax.numpy as jnp
        >>> from fnocheck.adapters.models.jax_model import JaxModel
        >>> subject = JaxModel(lambda x: jnp.fft.ifft(2 * jnp.fft.fft(x)).real, jnp.arange(8.0))
        >>> subject.run_model(subject.create_inputs(grid=(5,)))[0].shape
        (5,)
    """

    packages = ("jax",)

    missing_capability_reasons: ClassVar = {
        "find_input_write": "JAX arrays are immutable",
        "find_unregistered_parameters": "JAX has no registry of parameters",
        "run_training_steps": "JAX models have no common training mode",
        "run_cast": "JAX has no cast of a model",
        "run_autocast": "JAX has no autocast",
        "run_moved": "JAX has no move of a model to another device",
    }

    def __init__(
        self, model: Any, example_input: Any, device: str | None = None, create_model: Callable[[], Any] | None = None
    ) -> None:
        self.device = "cpu"
        self.create_model = create_model
        self.model = prepare_model(model)
        self._has_parameter_argument = _has_parameter_argument(example_input)
        if self._has_parameter_argument:
            self.model = functools.partial(self.model, jax.tree.map(_convert_parameter, example_input[0]))
            example_input = (None, *example_input[1:])
        self._example = example_input
        self._leaves = find_leaves(example_input, get_array_types())
        leaves = {path: leaf for path, leaf in self._leaves.items() if not _is_random_key(leaf)}
        if not leaves:
            raise ValueError(f"example_input must contain an array, got {example_input!r:.100}")
        self.input_paths = list(leaves)
        arrays = [convert_to_numpy(leaf) if isinstance(leaf, Tensor) else leaf for leaf in leaves.values()]
        arrays = [convert_value(array, array.dtype, False) for array in arrays]
        held = [value for _, value in find_containers(self.model) if isinstance(value, jax.Array)]
        typed = [array for array in (*held, *leaves.values()) if isinstance(array, jax.Array) and is_inexact(array)]
        precisions = {jax.numpy.finfo(array.dtype).bits for array in typed}  # type: ignore[no-untyped-call]
        is_double = precisions == {64} if typed else jax.config.jax_enable_x64
        self.dtype = "float64" if is_double else "float32"
        self.example_inputs = cast_arrays(arrays, self.dtype)
        self._uses_x64 = 64 in precisions or bool(jax.config.jax_enable_x64)
        self._scopes = ModuleScopes(self.model)
        self._traces: dict[tuple[Shape, ...], tuple[Program, list[str]]] = {}

    @contextmanager
    def isolate_call(self, seed: int = 0) -> Iterator[None]:
        """Select the model's precision, and seed and afterwards restore the global random generators."""
        with jax.enable_x64(self._uses_x64), jax.default_matmul_precision("highest"), isolate_random_state(seed):
            yield

    def call_model(self, model: Any, arrays: Sequence[Any]) -> dict[str, Any]:
        """Call `model` with `arrays` in place of the example's, and return the output's arrays by path."""
        leaves = self._leaves | dict(zip(self.input_paths, arrays, strict=True))
        arguments, keywords = split_arguments(replace_leaves(self._example, get_array_types(), leaves.values()))
        output = model(*arguments[self._has_parameter_argument :], **keywords)
        outputs = find_leaves(output, (jax.Array, np.ndarray)) or list_arrays(output)
        if not outputs:
            raise TypeError(f"the model's output must contain an array, got {type(output).__name__}")
        return {path: array for path, array in outputs.items() if not _is_random_key(array)}

    def trace_program(self, model: Any, inputs: Sequence[Array], seed: int = 0) -> tuple[Program, list[str]]:
        """Return the program of `model` and the paths of its outputs. Raise NotImplementedError if it needs values."""
        paths: list[str] = []

        def compute_arrays(arrays: list[Any]) -> list[Any]:
            outputs = self.call_model(model, arrays)
            paths.extend(outputs)
            return list(outputs.values())

        try:
            with self.isolate_call(seed), self._scopes.mark_calls():
                return Program(compute_arrays, cast_arrays(inputs, self.dtype)), paths
        except Exception as error:
            if isinstance(error, jax.errors.JAXTypeError | jax.errors.JAXIndexError) or "TraceContext" in repr(
                type(error)
            ):
                raise UntraceableError(f"JAX cannot trace the model: {str(error).splitlines()[0]}") from error
            raise

    def get_program(self, inputs: Sequence[Array]) -> tuple[Program, list[str]]:
        """Return the result of `trace_program` for the shapes of `inputs`, which is cached."""
        shapes = tuple(array.shape for array in inputs)
        if shapes not in self._traces:
            self._traces[shapes] = self.trace_program(self.model, inputs)
        return self._traces[shapes]

    def evaluate_model(self, model: Any, inputs: Sequence[Array], seed: int = 0) -> dict[str, Array]:
        """Return the outputs of `model` by path. Only the subject's own model is not traced again."""
        with suppress(UntraceableError):
            program, paths = (
                self.get_program(inputs) if model is self.model else self.trace_program(model, inputs, seed)
            )
            outputs = program.run(dict(zip(program.inputs, inputs, strict=True)), program.outputs)
            return dict(zip(paths, map(np.array, outputs), strict=True))
        with self.isolate_call(seed):
            results = self.call_model(model, [*map(jax.numpy.array, cast_arrays(inputs, self.dtype))])
        return {path: np.array(convert_value(array, array.dtype, False)) for path, array in results.items()}

    def compute_outputs(self, inputs: Sequence[Array]) -> dict[str, Array]:
        return self.evaluate_model(self.model, inputs)

    @cached_property
    def parameters(self) -> dict[str, Any]:
        """The trainable JAX arrays by name."""
        return find_parameters(self.model, self.get_program(self.example_inputs)[0])

    def find_parameter_indices(self, program: Program) -> dict[str, int]:
        """Return the index in `program` of each parameter that it reads."""
        indices = {id(value): index for index, value in program.constants.items()}
        return {name: indices[id(array)] for name, array in self.parameters.items() if id(array) in indices}

    def trace_model(self, inputs: Sequence[Array]) -> Graph:
        try:
            program, _ = self.get_program(inputs)
        except UntraceableError:
            raise
        except Exception as error:
            graph = build_graph(
                Program(lambda arrays: [], inputs), inputs, {}, self._scopes.list_calls, self._script_preamble
            )
            return Graph(graph.nodes, graph.inputs, (), graph.executor, error=error)
        names = {index: name for name, index in self.find_parameter_indices(program).items()}
        return build_graph(program, inputs, names, self._scopes.list_calls, self._script_preamble)

    def find_transformed_axes(self) -> Sequence[tuple[int, ...]]:
        with suppress(UntraceableError):
            return super().find_transformed_axes()
        return [() for _ in self.example_inputs]

    def create_script(self, name: str, /, **values: object) -> str | None:
        names = values.get("names", [values.get("name")])
        if name in ("usage", "gradient") and isinstance(names, list):
            arrays = [self.parameters[key] for key in names if key in self.parameters]
            values["checksums"] = [*map(compute_checksum, arrays)]
        return format_law_script(self._script_preamble, name, {"field_index": self.layout.field_index} | values)

    @cached_property
    def _call_source(self) -> str:
        source = format_call(self._example, get_array_types(), self.input_paths)
        return source.replace("None", "example_input[0]", self._has_parameter_argument)

    @cached_property
    def _script_preamble(self) -> str:
        return PREAMBLE.format(
            setup=format_setup(self.model, "model"),
            examples=", ".join(f"example_input{path}" for path in self.input_paths),
            dtypes=[array.dtype.name for array in self.example_inputs],
            arguments=self._call_source,
        )

    def create_instance(self) -> JaxInstance:
        return JaxInstance(self)

    def create_differentiable(self, is_training: bool, /) -> JaxDifferentiable:
        return JaxDifferentiable(self, is_widened=True)

    def record_activations(self, inputs: Sequence[Array], seed: int = 0, /) -> list[tuple[str, Array]]:
        program, _ = self.trace_program(self.model, inputs, seed)
        graph = build_graph(program, inputs, {}, self._scopes.list_calls)
        calls = (call for call in graph.calls if call.path)
        return [(f"in {call.path!r}", graph.executor.get_value(index)) for call in calls for index in call.outputs]

    def run_compiled(self, calls: Sequence[Sequence[Array]], generates_code: bool, /) -> list[list[Array]]:
        self.get_program(calls[0])  # It rejects a model that cannot be traced.
        compiled = jax.jit(lambda arrays: list(self.call_model(self.model, arrays).values()))
        with self.isolate_call():
            results = [compiled(cast_arrays(inputs, self.dtype)) for inputs in calls]
        return [[convert_value(array, array.dtype, False) for array in outputs] for outputs in results]

    def find_unsaved_arrays(self) -> list[str]:
        saved_ids = {id(leaf) for leaf in jax.tree.leaves(self.model)}
        if not list_arrays(self.model):
            raise NotImplementedError("the model is a function, whose parameters its caller saves")
        held = find_containers(self.model)
        return [
            name for name, value in held if isinstance(value, jax.Array | np.ndarray) and id(value) not in saved_ids
        ]

    def run_reloaded(self, inputs: Sequence[Array], target: str, /) -> list[Array]:
        if target != "rebuilt" or self.create_model is None:
            raise NotImplementedError("a JAX module is saved as its leaves, and holds no state that loading could miss")
        with self.isolate_call(1):
            structure = jax.tree.structure(prepare_model(self.create_model()))
        return list(self.evaluate_model(jax.tree.unflatten(structure, jax.tree.leaves(self.model)), inputs).values())


class UntraceableError(NotImplementedError):
    """The model's control flow or state depends on the values of arrays."""


def compute_checksum(array: Any) -> int:
    """Return the CRC-32 by which a script finds `array` among the constants of a jaxpr."""
    return zlib.crc32(np.asarray(array).tobytes())


def _is_random_key(array: Any) -> bool:
    return isinstance(array, jax.Array) and bool(jax.numpy.issubdtype(array.dtype, jax.dtypes.extended))


def _convert_parameter(leaf: Any) -> Any:
    return jax.numpy.asarray(leaf) if isinstance(leaf, np.ndarray) else leaf


def _has_parameter_argument(example_input: Any) -> bool:
    if not isinstance(example_input, tuple) or len(example_input) < 2:
        return False
    first, *others = example_input
    if isinstance(first, Mapping) and "params" in first:
        return True
    has_field = any(leaf.ndim > 1 for leaf in find_leaves(others, get_array_types()).values())
    return has_field and len(jax.tree.leaves(first)) > 1 and not isinstance(first, tuple)
