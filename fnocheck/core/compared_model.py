"""The interface of a reference or a candidate in a comparison."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

import numpy as np

from .arrays import Array
from .graph import Graph
from .phase_errors import PhaseErrors


class ComparedModel(Protocol):
    """One of the two models of a comparison. A method raises NotImplementedError for what the model cannot do.

    The methods convert their arrays to the model's precision.

    Gradients are those of sum(Re(conj(cotangent) * output)), with d/dRe + i d/dIm for a complex array.

    Attributes:
        device: "cpu", "cuda" or "cuda:N".
        example_inputs: the arrays of the example, in the model's precision.
    """

    device: str
    example_inputs: list[Array]

    @property
    def unit_roundoff(self) -> float:
        """The unit roundoff of the model's lowest declared precision."""

    def compute_outputs(self, inputs: Sequence[Array], /) -> dict[str, Array]:
        """Return the arrays of the output in evaluation mode, by the subscripts that select them."""

    def get_parameter_values(self) -> dict[str, Array]:
        """Return the trainable parameters by name."""

    def run_with_parameters(self, inputs: Sequence[Array], parameters: Mapping[str, Array], /) -> dict[str, Array]:
        """Return the outputs with `parameters` in place of those of the same names."""

    def compute_vjp(
        self, inputs: Sequence[Array], cotangents: Sequence[Array], /
    ) -> tuple[list[Array], dict[str, Array]]:
        """Return the gradient of each input and of each parameter. That of an integer or unused array is zero."""

    def perturb_phases(self, errors: PhaseErrors, /) -> AbstractContextManager[None]:
        """Return a context in which the model's FFTs and constant matrices have `errors`, also in its gradients."""

    def trace_model(self, inputs: Sequence[Array], /) -> Graph:
        """Return the graph of one forward pass."""

    def list_intermediate_values(self, inputs: Sequence[Array], /) -> list[Array]:
        """Return the arrays that one forward pass computes."""

    def format_script_function(self, name: str, /) -> str:
        """Return the source of a function `run_<name>(inputs, cotangents=None)` that does not import fnocheck.

        It calls the model in the variable `name`. It returns the list of outputs, or with `cotangents` the result of
        `compute_vjp`.
        """


def cast_arrays(arrays: Sequence[Array], precision: str) -> list[Array]:
    """Convert the real and complex arrays to `precision`, which is "float32" or "float64"."""
    dtypes_by_kind = {"f": np.dtype(precision), "c": np.result_type(precision, np.complex64)}
    return [array.astype(dtypes_by_kind.get(array.dtype.kind, array.dtype), copy=False) for array in arrays]


def list_graph_values(graph: Graph) -> list[Array]:
    """Return the value of each of `graph.live_nodes`."""
    return [graph.executor.get_value(node.index) for node in graph.live_nodes]
