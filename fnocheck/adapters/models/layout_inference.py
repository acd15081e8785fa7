"""Infers the batch axis and the spatial axes of a model's arrays.

Sizes alone do not determine them, since a batch size or a channel count can equal a size of the grid. The evidence is
which axes reach a Fourier transform, and which sizes the model lets vary.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, islice, product

import numpy as np

from ...core.arrays import Array, Shape
from ...core.model_layout import ArrayLayout, ModelLayout

MIN_SPATIAL_SIZE = 4
"""A shorter axis is spatial only if it reaches a transform."""

MAX_BATCH_ASSIGNMENT_COUNT = 8

ModelFunction = Callable[[Sequence[Array]], Mapping[str, Array]]


@dataclass(frozen=True)
class _ShapeProbe:
    """Runs the model on the example, repeated or truncated to other shapes."""

    compute_outputs: ModelFunction
    examples: list[Array]

    def find_output_shapes(self, input_shapes: Sequence[Shape]) -> list[Shape] | None:
        """Return the shapes of the outputs, or None if the model raises."""
        inputs = [_tile(example, shape) for example, shape in zip(self.examples, input_shapes, strict=True)]
        try:
            return [output.shape for output in self.compute_outputs(inputs).values()]
        except Exception:
            return None

    def is_resizable(self, field: Array, axis: int) -> bool:
        """Return whether the model accepts twice the size on `axis` of `field` and of the inputs that share it."""
        shapes = [
            _double_axis(example.shape, axis)
            if example.shape[axis : axis + 1] == field.shape[axis : axis + 1] and (axis == 0 or example.ndim > 2)
            else example.shape
            for example in self.examples
        ]
        shapes = [
            _double_axis(field.shape, axis) if example is field else shape
            for example, shape in zip(self.examples, shapes, strict=True)
        ]
        return self.find_output_shapes(shapes) is not None

    def is_recurrent(self, field: Array) -> bool:
        """Return whether a change of entry 1 on axis 0 of `field` changes entry 2 of the output, but not entry 0."""
        if len(field) < 3:
            return False
        changed_field = np.concatenate([field[:1], field[2:3], field[2:]])
        changed_inputs = [changed_field if example is field else example for example in self.examples]
        output, changed = (
            max(self.compute_outputs(inputs).values(), key=np.ndim) for inputs in (self.examples, changed_inputs)
        )
        if output.shape[:1] != field.shape[:1]:
            return False
        return np.array_equal(output[0], changed[0]) and not np.array_equal(output[2], changed[2])


def infer_layout(
    compute_outputs: ModelFunction,
    examples: Mapping[str, Array],
    outputs: Mapping[str, Array],
    transformed_axes: Sequence[tuple[int, ...]],
) -> ModelLayout:
    """Return the layout of a model.

    Parameters:
        compute_outputs: maps a list of inputs to the outputs by path.
        examples: the arrays of the example, by path.
        outputs: the outputs for the example, by path.
        transformed_axes: for each example, the axes that reach a Fourier transform.
    """
    arrays = list(examples.values())
    probe = _ShapeProbe(compute_outputs, arrays)
    field_index = max(
        range(len(arrays)),
        key=lambda index: (
            arrays[index].dtype.kind in "fc",
            len(transformed_axes[index]),
            sum(size > 1 for size in arrays[index].shape[1:]) > 1,
            arrays[index].ndim,
            -index,
        ),
    )
    output_shape = max(outputs.values(), key=np.ndim).shape
    batch_axis, spatial_axes = _find_field_axes(probe, arrays[field_index], transformed_axes[field_index], output_shape)
    field = ArrayLayout(
        list(examples)[field_index], arrays[field_index].shape, batch_axis, spatial_axes, (*range(len(spatial_axes)),)
    )
    inputs = tuple(
        field if index == field_index else _match_input(field, path, array, transformed_axes[index])
        for index, (path, array) in enumerate(examples.items())
    )
    layout = ModelLayout(inputs, (), field_index)
    layout, batch_shapes = _assign_batch_axes(probe, layout)
    return replace(layout, outputs=_find_output_layouts(probe, layout, outputs, batch_shapes))


def _find_field_axes(
    probe: _ShapeProbe, field: Array, transformed: tuple[int, ...], output_shape: Shape
) -> tuple[int | None, Shape]:
    """Return the batch axis and the spatial axes of the main input."""
    spatial_axes = tuple(sorted(transformed)) or _guess_spatial_axes(probe, field)
    if len(spatial_axes) == field.ndim > 1:  # A transform without `dim` also covers the batch and the channels.
        guessed_axes = _guess_spatial_axes(probe, field)
        if min(field.shape) < MIN_SPATIAL_SIZE or len(guessed_axes) < field.ndim - 1:
            spatial_axes = guessed_axes
    elif spatial_axes[:1] == (0,) and len(spatial_axes) > 1 and field.shape[0] < MIN_SPATIAL_SIZE:
        spatial_axes = spatial_axes[1:]
    other_axes = [axis for axis in range(field.ndim) if axis not in spatial_axes]
    if not other_axes or other_axes[0] != 0:
        return None, spatial_axes
    if other_axes[1:2] == [1] and len(other_axes) > 2 and probe.is_recurrent(field) and probe.is_resizable(field, 1):
        return None, spatial_axes  # (times, samples, channels, *grid)
    # A model fixes its channel count. It may also fix its batch size by mistake, but the output then has that size.
    is_batched = (len(other_axes) > 1 and field.shape[:1] == output_shape[:1]) or probe.is_resizable(field, 0)
    return (0 if is_batched else None), spatial_axes


def _guess_spatial_axes(probe: _ShapeProbe, field: Array) -> Shape:
    """Return the spatial axes of a field without the evidence of a transform."""
    if field.ndim < 2:
        return tuple(range(field.ndim))
    candidates = [axis for axis in range(1, field.ndim) if field.shape[axis] >= MIN_SPATIAL_SIZE]
    if resizable_axes := tuple(axis for axis in candidates if probe.is_resizable(field, axis)):
        return resizable_axes
    if field.ndim > 2 and len(candidates) == field.ndim - 1:  # The grid is fixed, and one end has the channels.
        return tuple(candidates[:-1] if field.shape[-1] < field.shape[1] else candidates[1:])
    return tuple(candidates)


def _match_input(field: ArrayLayout, path: str, array: Array, transformed: tuple[int, ...]) -> ArrayLayout:
    """Return the layout of a further input. Its batch axis is provisional."""
    grid = tuple(field.shape[axis] for axis in field.spatial_axes)
    spatial_axes = _find_axes_with_sizes(array.shape, grid, field, transformed)
    grid_indices = tuple(range(len(spatial_axes)))
    if not spatial_axes and array.ndim == 1 and array.size in grid and array.size >= MIN_SPATIAL_SIZE:
        steps = np.diff(array.astype(complex))
        if steps[0] != 0 and np.allclose(steps, steps[0], rtol=1e-3) and grid.count(array.size) == 1:
            spatial_axes, grid_indices = (0,), (grid.index(array.size),)  # the coordinates of one axis
    is_batched = field.batch_axis is not None and array.shape[:1] == field.shape[:1] and 0 not in spatial_axes
    return ArrayLayout(path, array.shape, 0 if is_batched else None, spatial_axes, grid_indices)


def _find_axes_with_sizes(shape: Shape, grid: Shape, field: ArrayLayout, transformed: tuple[int, ...] = ()) -> Shape:
    """Return the axes of `shape` that have the sizes `grid`. Among several choices, prefer that of `field`."""
    matches = [
        axes for axes in combinations(range(len(shape)), len(grid)) if tuple(shape[axis] for axis in axes) == grid
    ]
    if shape == field.shape[:1] and len(field.shape) > 1 and not transformed:  # one number for each sample
        return ()
    return max(matches, key=lambda axes: (axes == transformed, axes == field.spatial_axes, axes), default=())


def _assign_batch_axes(probe: _ShapeProbe, layout: ModelLayout) -> tuple[ModelLayout, list[Shape] | None]:
    """Decide which further inputs have samples, and return the shapes of the outputs on another batch size."""
    if layout.batch_size is None:
        return layout, None
    batch_size = 3 if layout.batch_size == 2 else 2
    choices = [
        (array,) if array is layout.field or array.batch_axis is None else (array, replace(array, batch_axis=None))
        for array in layout.inputs
    ]
    for inputs in islice(product(*choices), MAX_BATCH_ASSIGNMENT_COUNT):
        if output_shapes := probe.find_output_shapes([array.compute_shape(batch_size) for array in inputs]):
            return replace(layout, inputs=inputs), output_shapes
    return layout, None


def _find_output_layouts(
    probe: _ShapeProbe, layout: ModelLayout, outputs: Mapping[str, Array], batch_shapes: list[Shape] | None
) -> tuple[ArrayLayout, ...]:
    grid = layout.grid
    doubled_grid = tuple(2 * size for size in grid)
    is_evident = all(sum(size in grid for size in output.shape) == len(grid) for output in outputs.values())
    batch_size = min(layout.batch_size or 1, 2)
    doubled_shapes = None
    if not is_evident:
        doubled_shapes = probe.find_output_shapes(
            [array.compute_shape(batch_size, doubled_grid) for array in layout.inputs]
        )
    layouts = []
    for index, (path, output) in enumerate(outputs.items()):
        batch_axis = 0 if layout.batch_size is not None and output.shape[:1] == (layout.batch_size,) else None
        if batch_shapes and (changed_axes := _find_changed_axes(output.shape, batch_shapes, index)) is not None:
            batch_axis = changed_axes[0] if changed_axes else None
        spatial_axes = _find_axes_with_sizes(output.shape, grid, layout.field)
        if doubled_shapes and (changed_axes := _find_changed_axes(output.shape, doubled_shapes, index)) is not None:
            spatial_axes = tuple(axis for axis in changed_axes if axis != batch_axis)
        if len(spatial_axes) != len(grid) or batch_axis in spatial_axes:
            spatial_axes = ()
        layouts.append(ArrayLayout(path, output.shape, batch_axis, spatial_axes, (*range(len(spatial_axes)),)))
    return tuple(layouts)


def _find_changed_axes(shape: Shape, other_shapes: list[Shape], index: int) -> Shape | None:
    """Return the axes on which `other_shapes[index]` differs from `shape`, or None if the two are not comparable."""
    if index >= len(other_shapes) or len(other_shapes[index]) != len(shape):
        return None
    return tuple(axis for axis, size in enumerate(shape) if other_shapes[index][axis] != size)


def _double_axis(shape: Shape, axis: int) -> Shape:
    return (*shape[:axis], 2 * shape[axis], *shape[axis + 1 :])


def _tile(array: Array, shape: Shape) -> Array:
    for axis, size in enumerate(shape):
        array = array.take(range(size), axis, mode="wrap")
    return array
