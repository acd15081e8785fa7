"""An ONNX file, run by ONNX Runtime on the CPU, as the candidate of a comparison."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from ...core.arrays import Array
from ...core.graph import Graph
from ...core.phase_errors import PhaseErrors
from .pair_scripts import format_onnx_function

_DTYPE_ALIASES = {"float": "float32", "double": "float64"}


class OnnxModel:
    """Implements `ComparedModel`. A complex input is passed with a last axis of size 2, as torch exports it.

    The graph's inputs take the example's arrays by name if they are keyword arguments, and otherwise in order.

    Parameters:
        path: the `.onnx` file.
        examples: the arrays of the example, by the subscripts that select them.

    Raises:
        ValueError: if ONNX Runtime is not installed, the file is no valid model, or its inputs do not fit `examples`.
    """

    device = "cpu"

    def __init__(self, path: Path, examples: Mapping[str, Array]) -> None:
        self.path = path
        self.example_inputs = list(examples.values())
        self._session = _create_session(path)
        self._graph_inputs = self._session.get_inputs()
        paths = [f"[{graph_input.name!r}]" for graph_input in self._graph_inputs]
        if set(paths) <= set(examples):
            indices = [list(examples).index(path) for path in paths]
        elif len(paths) == len(examples):
            indices = list(range(len(paths)))
        else:
            names = ", ".join(graph_input.name for graph_input in self._graph_inputs)
            raise ValueError(f"{path} must have {len(examples)} inputs, as the example has, got {len(paths)}: {names}")
        self._feeds = {
            graph_input.name: (index, _get_dtype_name(graph_input.type), np.iscomplexobj(self.example_inputs[index]))
            for graph_input, index in zip(self._graph_inputs, indices, strict=True)
        }
        float_dtypes = [dtype for _, dtype, _ in self._feeds.values() if dtype.startswith("float")]
        self.unit_roundoff = max(float(np.finfo(dtype).eps) / 2 for dtype in float_dtypes or ["float32"])

    def compute_outputs(self, inputs: Sequence[Array]) -> dict[str, Array]:
        outputs = self._session.run(None, self._create_feeds(inputs))
        return {f"[{output.name!r}]": array for output, array in zip(self._session.get_outputs(), outputs, strict=True)}

    def get_parameter_values(self) -> dict[str, Array]:
        _reject_gradients()

    def run_with_parameters(self, inputs: Sequence[Array], parameters: Mapping[str, Array]) -> dict[str, Array]:
        _reject_gradients()

    def compute_vjp(self, inputs: Sequence[Array], cotangents: Sequence[Array]) -> tuple[list[Array], dict[str, Array]]:
        _reject_gradients()

    def perturb_phases(self, errors: PhaseErrors) -> NoReturn:
        raise NotImplementedError("an ONNX model is not modified")

    def trace_model(self, inputs: Sequence[Array]) -> Graph:
        raise NotImplementedError("an ONNX model is not traced")

    def list_intermediate_values(self, inputs: Sequence[Array]) -> list[Array]:
        """Return the output of every node of the graph."""
        import onnx

        model = onnx.load(self.path)
        del model.graph.output[:]
        model.graph.output.extend(
            onnx.ValueInfoProto(name=name) for node in model.graph.node for name in node.output if name
        )
        values = _create_session(model.SerializeToString()).run(None, self._create_feeds(inputs))
        return [value for value in values if isinstance(value, np.ndarray)]

    def format_script_function(self, name: str) -> str:
        return format_onnx_function(name, self.path, self._feeds)

    def _create_feeds(self, inputs: Sequence[Array]) -> dict[str, Array]:
        """Raise NotImplementedError for a shape that the graph's inputs exclude."""
        feeds = {}
        for graph_input in self._graph_inputs:
            index, dtype, is_complex = self._feeds[graph_input.name]
            array = np.stack([inputs[index].real, inputs[index].imag], -1) if is_complex else inputs[index]
            feeds[graph_input.name] = array.astype(dtype, order="C")
            if graph_input.shape and not _matches_shape(array.shape, graph_input.shape):
                raise NotImplementedError(f"it declares the shape {graph_input.shape} for {graph_input.name!r}")
        return feeds


def _matches_shape(shape: tuple[int, ...], declared_shape: Sequence[int | str | None]) -> bool:
    """Return whether `shape` has the static sizes of `declared_shape`, and equal sizes where that repeats a symbol."""
    sizes_by_symbol: dict[str, int] = {}
    return len(shape) == len(declared_shape) and all(
        declared is None
        or size == (sizes_by_symbol.setdefault(declared, size) if isinstance(declared, str) else declared)
        for size, declared in zip(shape, declared_shape, strict=True)
    )


def _get_dtype_name(onnx_type: str) -> str:
    name = onnx_type.removeprefix("tensor(").removesuffix(")")
    return _DTYPE_ALIASES.get(name, name)


def _reject_gradients() -> NoReturn:
    raise NotImplementedError("an ONNX model has no gradients")


def _create_session(source: Path | bytes) -> Any:
    try:
        import onnxruntime
    except ImportError:
        raise ValueError("an .onnx file needs ONNX Runtime: pip install 'fnocheck[onnx]'") from None
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # Errors are raised, and need not be logged too.
    try:
        return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # The exceptions of ONNX Runtime have no common base class.
        name = source if isinstance(source, Path) else "the graph"
        raise ValueError(f"{name} must be a complete ONNX model that ONNX Runtime can load, got: {error}") from error
