"""The part of a model subject that does not depend on the framework."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ...core.arrays import Array, Shape
from ...core.graph import Graph
from ...core.graph_axes import find_spatial_axes
from ...core.model_layout import ModelLayout
from .input_generation import create_inputs
from .layout_inference import infer_layout

MAX_TRACED_SIZE = 2**14
"""A trace retains every intermediate array, so the batch and the grid of a larger example are reduced for it."""

MIN_SUBSAMPLED_SIZE = 32


class ModelSubject(ABC):
    """Derives the layout and further inputs from an example. A subclass sets the attributes and runs the model.

    Attributes:
        dtype: "float32" or "float64", the precision in which the model computes.
        device: "cpu", "cuda" or "cuda:N".
        example_inputs: the arrays of the example.
        input_paths: the subscripts that select each of these arrays from the example.
    """

    dtype: str
    device: str
    example_inputs: list[Array]
    input_paths: list[str]
    _example_outputs: dict[str, Array] | None = None

    @abstractmethod
    def compute_outputs(self, inputs: Sequence[Array]) -> dict[str, Array]:
        """Return the arrays of the output in evaluation mode, by the subscripts that select them."""

    def trace_model(self, inputs: Sequence[Array]) -> Graph:
        """Return the graph of one forward pass in evaluation mode. An exception of the model is in `Graph.error`."""
        raise NotImplementedError(f"{type(self).__name__} cannot trace its model")

    def find_transformed_axes(self) -> Sequence[tuple[int, ...]]:
        """Return for each array of the example the axes that reach a Fourier transform."""
        examples = self.example_inputs
        if type(self).trace_model is ModelSubject.trace_model:
            return [() for _ in examples]
        largest = max(examples, key=lambda example: example.size)
        if largest.size > MAX_TRACED_SIZE and largest.ndim > 2:
            samples = [x[:2] if x.shape[:1] == largest.shape[:1] else x for x in examples]  # probably a batch axis
            candidates = {tuple(x.shape for x in inputs): inputs for inputs in (_subsample_long_axes(samples), samples)}
            candidates.pop(tuple(x.shape for x in examples), None)
            for inputs in candidates.values():
                if (axes := self._trace_reduced_inputs(inputs)) is not None:
                    return axes
        return find_spatial_axes(self.trace_model(examples))

    def _trace_reduced_inputs(self, inputs: Sequence[Array]) -> Sequence[tuple[int, ...]] | None:
        """Return the transformed axes of `inputs`, or None if the trace contradicts the reduction of the example.

        That is so if the model raises, if axis 0 reaches a transform, or if another reduced axis reaches none.
        """
        graph = self.trace_model(inputs)
        axes = find_spatial_axes(graph)
        is_consistent = all(
            0 not in input_axes
            and all(axis in input_axes for axis in range(1, array.ndim) if array.shape[axis] != example.shape[axis])
            for array, example, input_axes in zip(inputs, self.example_inputs, axes, strict=True)
        )
        return axes if graph.error is None and is_consistent else None

    def create_script(self, name: str, /, **values: object) -> str | None:
        """Return the script `name` in terms of `model`, `example_input` and `values`, or None if there is none."""
        return None

    def compute_isolated_outputs(self, inputs: Sequence[Array]) -> dict[str, Array]:
        """Return the outputs without the state of earlier calls. An adapter of stateful models overrides it."""
        return self.compute_outputs(inputs)

    def run_model(self, inputs: Sequence[Array]) -> list[Array]:
        """Return the arrays of the output in evaluation mode. `inputs` replace the arrays of the example."""
        outputs = self.compute_outputs(inputs)
        if inputs is self.example_inputs and self._example_outputs is None:  # `layout` reads their shapes.
            self._example_outputs = outputs
        return list(outputs.values())

    @cached_property
    def layout(self) -> ModelLayout:
        """The batch axis and the spatial axes of each input and output."""
        examples = dict(zip(self.input_paths, self.example_inputs, strict=True))
        # The example runs before the reduced trace, since a model may cache the shape of its first input.
        outputs = self._example_outputs or self.compute_outputs(self.example_inputs)
        return infer_layout(self.compute_isolated_outputs, examples, outputs, self.find_transformed_axes())

    def create_inputs(
        self, batch_size: int | None = None, grid: Shape | None = None, seed: int = 0, smooth: bool = False
    ) -> list[Array]:
        """Return inputs like the example. `SupportsModel.create_inputs` describes the parameters."""
        return create_inputs(self.example_inputs, self.layout, batch_size, grid, seed, smooth)


def _subsample_long_axes(arrays: list[Array]) -> list[Array]:
    """Halve the axes after the first, down to `MIN_SUBSAMPLED_SIZE`, until no array exceeds `MAX_TRACED_SIZE`."""
    while max(array.size for array in arrays) > MAX_TRACED_SIZE:
        halved_arrays = []
        for array in arrays:
            steps = [2 if axis and size >= 2 * MIN_SUBSAMPLED_SIZE else 1 for axis, size in enumerate(array.shape)]
            halved_arrays.append(np.asarray(array[tuple(slice(None, None, step) for step in steps)]))
        if all(halved.shape == array.shape for halved, array in zip(halved_arrays, arrays, strict=True)):
            break
        arrays = halved_arrays
    return arrays
