"""The meaning of the axes of a model's inputs and outputs."""

from dataclasses import dataclass

from .arrays import Array, Shape


@dataclass(frozen=True)
class ArrayLayout:
    """The axes of one array of the example, or of the output on the example. Axis numbers are not negative.

    Attributes:
        path: the Python subscripts that select the array, such as "[0]['u']". It is empty for a single array.
        shape: the array's shape on the example.
        batch_axis: the axis of the samples, or None if all samples share the array.
        spatial_axes: the axes that follow the grid, in increasing order. A conditioning vector has none.
        grid_indices: for each of `spatial_axes`, the index in `ModelLayout.grid` of the size that it follows.
    """

    path: str
    shape: Shape
    batch_axis: int | None = None
    spatial_axes: tuple[int, ...] = ()
    grid_indices: tuple[int, ...] = ()

    def compute_shape(self, batch_size: int | None = None, grid: Shape | None = None) -> Shape:
        """Return the shape of an input with this layout on another batch size or grid."""
        shape = list(self.shape)
        if batch_size is not None and self.batch_axis is not None:
            shape[self.batch_axis] = batch_size
        if grid is not None:
            for axis, grid_index in zip(self.spatial_axes, self.grid_indices, strict=True):
                shape[axis] = grid[grid_index]
        return tuple(shape)

    def select_samples(self, array: Array, sample_indices: list[int]) -> Array:
        """Return the given samples of `array`, or all of it if it has no batch axis."""
        return array if self.batch_axis is None else array.take(sample_indices, self.batch_axis)


@dataclass(frozen=True)
class ModelLayout:
    """The layouts of a model's arrays, in the order of `example_inputs` and of the result of `run_model`.

    Attributes:
        inputs: one layout for each array of the example.
        outputs: one layout for each array of the output.
        field_index: the index in `inputs` of the main field, whose spatial axes define the grid.
    """

    inputs: tuple[ArrayLayout, ...]
    outputs: tuple[ArrayLayout, ...]
    field_index: int = 0

    @property
    def field(self) -> ArrayLayout:
        """The layout of the main input."""
        return self.inputs[self.field_index]

    @property
    def grid(self) -> Shape:
        """The example's number of points on each spatial axis."""
        return tuple(self.field.shape[axis] for axis in self.field.spatial_axes)

    @property
    def batch_size(self) -> int | None:
        """The example's number of samples, or None if the model is unbatched."""
        return None if self.field.batch_axis is None else self.field.shape[self.field.batch_axis]
