"""Presents a candidate that orders its axes differently, or has no batch axis, in the layout of its reference."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager

import numpy as np

from ...core.arrays import Array
from ...core.compared_model import ComparedModel
from ...core.graph import Graph
from ...core.model_layout import ArrayLayout, ModelLayout
from ...core.phase_errors import PhaseErrors

Permutation = tuple[int, ...]


class RearrangedModel:
    """Implements `ComparedModel` for the reference's arrays. An unbatched `model` is called once for each sample.

    Parameters:
        model: the candidate.
        layout: the layout of the candidate on its own example.
        reference_layout: the layout of the reference.

    Raises:
        ValueError: if the two layouts differ by more than the order of axes and the candidate's missing batch axis.
    """

    def __init__(self, model: ComparedModel, layout: ModelLayout, reference_layout: ModelLayout) -> None:
        self.model = model
        self.device = model.device
        self.example_inputs = model.example_inputs
        self.unit_roundoff = model.unit_roundoff
        self._is_unbatched = layout.batch_size is None and reference_layout.batch_size is not None
        self._input_axes = self._find_axes("input", reference_layout.inputs, layout.inputs)
        self._output_axes = self._find_axes("output", reference_layout.outputs, layout.outputs)

    def compute_outputs(self, inputs: Sequence[Array]) -> dict[str, Array]:
        return self._join_outputs(map(self.model.compute_outputs, _split(inputs, self._input_axes)))

    def get_parameter_values(self) -> dict[str, Array]:
        return self.model.get_parameter_values()

    def run_with_parameters(self, inputs: Sequence[Array], parameters: Mapping[str, Array]) -> dict[str, Array]:
        calls = _split(inputs, self._input_axes)
        return self._join_outputs(self.model.run_with_parameters(arrays, parameters) for arrays in calls)

    def compute_vjp(self, inputs: Sequence[Array], cotangents: Sequence[Array]) -> tuple[list[Array], dict[str, Array]]:
        results = [
            *map(self.model.compute_vjp, _split(inputs, self._input_axes), _split(cotangents, self._output_axes))
        ]
        input_gradients = _join([gradients for gradients, _ in results], self._input_axes)
        return input_gradients, {name: np.sum([result[1][name] for result in results], 0) for name in results[0][1]}

    def perturb_phases(self, errors: PhaseErrors) -> AbstractContextManager[None]:
        return self.model.perturb_phases(errors)

    def trace_model(self, inputs: Sequence[Array]) -> Graph:
        raise NotImplementedError("its graph has another layout")

    def list_intermediate_values(self, inputs: Sequence[Array]) -> list[Array]:
        calls = map(self.model.list_intermediate_values, _split(inputs, self._input_axes))
        return [np.stack(samples) for samples in zip(*calls, strict=True)]

    def format_script_function(self, name: str) -> str:
        return f"""\
{self.model.format_script_function(name)}

def run_{name}(inputs, cotangents=None, run=run_{name}):
    # For each array: the axis of the samples, which are passed one at a time, and the order of the other axes.
    input_axes, output_axes = {self._input_axes!r}, {self._output_axes!r}

    def split(arrays, axes):
        count = max(1 if axis is None else a.shape[axis] for a, (axis, _) in zip(arrays, axes))
        return [
            [(a if axis is None else a.take(index, axis)).transpose(order) for a, (axis, order) in zip(arrays, axes)]
            for index in range(count)
        ]

    def join(calls, axes):
        parts = [[call[index].transpose(np.argsort(order)) for call in calls] for index, (_, order) in enumerate(axes)]
        return [sum(part) if axis is None else np.stack(part, axis) for part, (axis, _) in zip(parts, axes)]

    if cotangents is None:
        return join([run(arrays) for arrays in split(inputs, input_axes)], output_axes)
    gradients, by_name = zip(*map(run, split(inputs, input_axes), split(cotangents, output_axes)))
    return join(gradients, input_axes), {{key: sum(call[key] for call in by_name) for key in by_name[0]}}
"""

    def _find_axes(
        self, role: str, references: Sequence[ArrayLayout], candidates: Sequence[ArrayLayout]
    ) -> list[tuple[int | None, Permutation]]:
        """Return for each array the axis to iterate over, and the permutation from the reference's other axes."""
        shapes = f"{[array.shape for array in references]} and {[array.shape for array in candidates]}"
        message = f"the {role}s of the reference and the candidate must have the same axes, got the shapes {shapes}"
        if len(references) != len(candidates):
            raise ValueError(message)
        axes = []
        for reference, candidate in zip(references, candidates, strict=True):
            sample_axis = reference.batch_axis if self._is_unbatched else None
            source_axes = [
                axis - (sample_axis is not None and axis > sample_axis)
                for axis in _order_axes(reference)
                if axis != sample_axis
            ]
            if len(source_axes) != len(candidate.shape):
                raise ValueError(message)
            axes.append((sample_axis, tuple(source_axes[index] for index in np.argsort(_order_axes(candidate)))))
        return axes

    def _join_outputs(self, calls: Iterable[dict[str, Array]]) -> dict[str, Array]:
        results = list(calls)
        arrays = _join([list(outputs.values()) for outputs in results], self._output_axes)
        return dict(zip(results[0], arrays, strict=True))


def has_same_axes(layout: ModelLayout, reference_layout: ModelLayout) -> bool:
    """Return whether the inputs of both layouts have their batch, channel and spatial axes at the same indices."""
    actual, expected = (
        [(len(array.shape), array.batch_axis, array.spatial_axes) for array in inputs]
        for inputs in (layout.inputs, reference_layout.inputs)
    )
    return actual == expected


def _order_axes(layout: ArrayLayout) -> list[int]:
    """Return the axes in the order batch, channels, space."""
    return sorted(range(len(layout.shape)), key=lambda axis: (axis != layout.batch_axis, axis in layout.spatial_axes))


def _split(arrays: Sequence[Array], axes: Sequence[tuple[int | None, Permutation]]) -> list[list[Array]]:
    pairs = list(zip(arrays, axes, strict=True))
    call_count = max(1 if axis is None else array.shape[axis] for array, (axis, _) in pairs)
    return [
        [(array if axis is None else array.take(index, axis)).transpose(order) for array, (axis, order) in pairs]
        for index in range(call_count)
    ]


def _join(calls: Sequence[Sequence[Array]], axes: Sequence[tuple[int | None, Permutation]]) -> list[Array]:
    """Invert `_split`. The gradients of an array that all calls share are summed."""
    arrays = []
    for index, (axis, order) in enumerate(axes):
        parts = [call[index].transpose(np.argsort(order)) for call in calls]
        arrays.append(np.sum(parts, 0) if axis is None else np.stack(parts, axis))
    return arrays
