"""Pairs of input and target fields in a data file, which are read in batches."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from .axes import get_spatial_axes
from .fields import Field
from .files import DataFile, open_data_file
from .keys import Selection as Selection
from .keys import choose_pair_keys
from .layouts import choose_pair_axes, fit_axes, infer_trajectory_axes
from .stored_array import BLOCK_SIZE, StoredArray

_DEFAULT_SELECTION = Selection()
_MAX_TIME_STEP_VARIATION = 0.01


class FilePairs:
    """The pairs of a file. The pair i belongs to the sample i // `pairs_per_sample`.

    If a target is also an input, a pair is one time step. Otherwise, if the inputs have a time axis, there is a pair
    for each time. If only the targets have one, their times become channels.

    Attributes:
        file: the open file.
        inputs: the input fields. For time steps, the targets come first.
        targets: the target fields.
        is_time_step: whether a pair is one time step.
        sample_count: the number of independent samples or trajectories.
        pairs_per_sample: the number of pairs in each.
        grid_shape: the sizes of the spatial axes.
    """

    def __init__(self, file: DataFile, inputs: Sequence[Field], targets: Sequence[Field]) -> None:
        self.file = file
        self.is_time_step = any(target in inputs for target in targets)
        if self.is_time_step:
            inputs = sorted(inputs, key=lambda field: targets.index(field) if field in targets else len(targets))
        elif not any("time" in field.axes for field in inputs):
            targets = [_convert_times_to_channels(field) for field in targets]
        self.inputs = tuple(inputs)
        self.targets = tuple(targets)
        self.fields = tuple(dict.fromkeys((*inputs, *targets)))
        self.sample_count = self._get_common_size("sample", "the same number of samples")
        time_count = self._get_common_size("time", "the same number of times")
        self.pairs_per_sample = time_count - self.is_time_step
        if not self.pairs_per_sample:
            raise ValueError(
                f"{targets[0].array.name} is both input and target, so it needs a time axis with two entries or more, "
                f"but has shape {targets[0].array.shape} with the axes {','.join(targets[0].axes)}; pass --axes"
            )
        self.grid_shape = self._get_common_grid()
        self.input_channel_count = sum(field.channel_count for field in self.inputs)
        self.target_channel_count = sum(field.channel_count for field in self.targets)
        self.is_complex = any(field.is_complex for field in self.fields)

    def __len__(self) -> int:
        return self.sample_count * self.pairs_per_sample

    @property
    def values_per_pair(self) -> int:
        return (self.input_channel_count + self.target_channel_count) * math.prod(self.grid_shape)

    def read(self, pair_indices: Tensor) -> tuple[Tensor, Tensor]:
        """Return the inputs and the targets, each (pairs, channels, *grid), in float32 or complex64."""
        sample_indices, time_indices = np.divmod(pair_indices.cpu().numpy(), self.pairs_per_sample)
        targets = [field.read_frames(sample_indices, time_indices + self.is_time_step) for field in self.targets]
        return self.read_inputs(pair_indices), self._concatenate(targets)

    def read_inputs(self, pair_indices: Tensor) -> Tensor:
        """Return the first result of `read`, without reading the targets."""
        sample_indices, time_indices = np.divmod(pair_indices.cpu().numpy(), self.pairs_per_sample)
        return self._concatenate([field.read_frames(sample_indices, time_indices) for field in self.inputs])

    def iterate_batches(self, pair_indices: Tensor, value_count: int = BLOCK_SIZE) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the result of `read` for batches of about `value_count` values."""
        return map(self.read, pair_indices.split(max(1, value_count // self.values_per_pair)))

    def validate(self, part_index: int = 0, part_count: int = 1, inputs_only: bool = False) -> None:
        """Raise ValueError for an element that is not finite in float32. See `StoredArray.validate`."""
        for field in self.inputs if inputs_only else self.fields:
            try:
                field.array.validate(float(np.finfo(np.float32).max), part_index, part_count)
            except ValueError as error:
                raise ValueError(f"in {self.file.path}, {error}") from None

    def describe(self) -> str:
        """Return a message on how the file was interpreted."""
        inputs, targets = (", ".join(field.array.name for field in fields) for fields in (self.inputs, self.targets))
        mapping = f"{inputs} -> {targets}" + (" at the next time" if self.is_time_step else "")
        axes = max((field.axes for field in self.fields), key=len)
        description = f"{self.file.path}: {len(self)} pairs {mapping}, with the axes {','.join(axes)}."
        if (
            self.is_time_step
            and "t" in self.file.arrays
            and self.file.arrays["t"].shape == (self.pairs_per_sample + 1,)
        ):
            steps = np.diff(self.file.arrays["t"].read().real.astype(float))
            if np.ptp(steps) > _MAX_TIME_STEP_VARIATION * np.abs(steps).mean():
                description += (
                    f" The time steps range from {steps.min():.3g} to {steps.max():.3g}, but the model learns one."
                )
        return description

    def _concatenate(self, frames: Sequence[np.ndarray]) -> Tensor:
        expanded = [torch.from_numpy(frame).expand(-1, -1, *self.grid_shape) for frame in frames]
        return torch.cat(expanded, dim=1).to(torch.complex64 if self.is_complex else torch.float32)

    def _get_common_size(self, axis: str, requirement: str) -> int:
        sizes = {field: field.array.shape[field.axes.index(axis)] for field in self.fields if axis in field.axes}
        first = next(iter(sizes), None)
        for field, size in sizes.items():
            if first and size != sizes[first]:
                raise _create_mismatch_error(first, field, requirement, axis)
        return sizes[first] if first else 1

    def _get_common_grid(self) -> tuple[int, ...]:
        """Only a field whose axes the file declares may be constant along a spatial axis."""
        largest = max(self.fields, key=lambda field: math.prod(field.grid_shape))
        for field in self.fields:
            if len(field.grid_shape) != len(largest.grid_shape):
                raise _create_mismatch_error(largest, field, "the same points", None)
            for index, (size, expected) in enumerate(zip(field.grid_shape, largest.grid_shape, strict=True)):
                if size != expected and not (size == 1 and field.array.axes):
                    raise _create_mismatch_error(largest, field, "the same points", field.spatial_axes[index])
        return largest.grid_shape


def open_pairs(
    path: Path,
    selection: Selection = _DEFAULT_SELECTION,
    is_lattice: bool = False,
    stored_grid_shape: Sequence[int] | None = None,
) -> FilePairs:
    """Open the pairs at `path`. Raise ValueError if the keys or the axes are ambiguous, or the shapes do not match.

    Parameters:
        path: a .npz, .pt, MATLAB or HDF5 file.
        selection: the keys and the axes.
        is_lattice: whether the points are a lattice. They also are if a file with the keys a and u has an array z.
        stored_grid_shape: the shape of a model's points, which resolves an ambiguity as channel-first.
    """
    file = open_data_file(path)
    return create_pairs(file, *choose_pair_keys(file, selection), selection.axes, is_lattice, stored_grid_shape)


def create_input_pairs(
    file: DataFile, input_keys: Sequence[str], axes: Sequence[str] | None, stored_grid_shape: Sequence[int] | None
) -> FilePairs:
    """Return pairs for inputs without targets, like `open_pairs`. The first input also stands in for the target."""
    first_input = file.get_array(input_keys[0])
    placeholder = replace(first_input, name=f"the prediction for {first_input.name}")
    file = replace(file, arrays={**file.arrays, placeholder.name: placeholder})
    return create_pairs(file, input_keys, [placeholder.name], axes, False, stored_grid_shape)


def create_pairs(
    file: DataFile,
    input_keys: Sequence[str],
    target_keys: Sequence[str],
    axes: Sequence[str] | None,
    is_lattice: bool,
    stored_grid_shape: Sequence[int] | None,
) -> FilePairs:
    """Return the pairs of the arrays with these keys. See `open_pairs` for the other parameters."""
    inputs, targets = ([file.get_array(key) for key in keys] for keys in (input_keys, target_keys))
    is_lattice = is_lattice or has_generating_vector(file)
    axes_by_name = _choose_axes(file, inputs, targets, axes, is_lattice, stored_grid_shape)
    spatial_axes = max(map(get_spatial_axes, axes_by_name.values()), key=len)
    if is_lattice and len(spatial_axes) != 1:
        raise ValueError(f"--axes must name one spatial axis for data with a vector z, got {','.join(spatial_axes)}")
    fields = {array.name: Field(array, axes_by_name[array.name], spatial_axes) for array in (*inputs, *targets)}
    return FilePairs(file, [fields[array.name] for array in inputs], [fields[array.name] for array in targets])


def has_generating_vector(file: DataFile) -> bool:
    """Return whether the array z of `file` stands for a lattice, and not for coordinates."""
    if not file.arrays.keys() >= {"a", "z"} or file.arrays.keys() >= {"x", "y"}:
        return False
    return "u" in file.arrays or sum(size > 1 for size in file.arrays["z"].shape) <= 1


def _choose_axes(
    file: DataFile,
    inputs: Sequence[StoredArray],
    targets: Sequence[StoredArray],
    axes: Sequence[str] | None,
    is_lattice: bool,
    stored_grid_shape: Sequence[int] | None,
) -> dict[str, tuple[str, ...]]:
    """Return the axes of each array by name: from `axes`, else from the layout of the file, else from the shapes."""
    arrays = (*inputs, *targets)
    if axes is not None:
        if "sample" not in axes and "time" not in axes:
            raise ValueError(f"--axes must name a sample axis, got {','.join(axes)}")
        return fit_axes({array.name: array.shape for array in arrays}, axes)
    if all(array.axes for array in arrays):
        return {array.name: array.axes or () for array in arrays}
    if state := next((array for array in targets if array in inputs), None):
        time_count = file.arrays["t"].shape[-1:] if "t" in file.arrays else ()
        axes = infer_trajectory_axes(state.name, state.shape, time_count)
        return fit_axes({array.name: array.shape for array in arrays}, axes)
    axes_by_name: dict[str, tuple[str, ...]] = {}
    for pair in (*((array, targets[0]) for array in inputs), *((inputs[0], array) for array in targets[1:])):
        shapes = {array.name: array.shape for array in pair}
        axes_by_name = choose_pair_axes(shapes, is_lattice, stored_grid_shape) | axes_by_name
    return axes_by_name


def _convert_times_to_channels(field: Field) -> Field:
    return Field(field.array, ["channel" if axis == "time" else axis for axis in field.axes], field.spatial_axes)


def _create_mismatch_error(first: Field, second: Field, requirement: str, axis: str | None) -> ValueError:
    message = (
        f"{first.array.name} and {second.array.name} must have {requirement}, but {first.array.name} has shape "
        f"{first.array.shape} and {second.array.name} has shape {second.array.shape}"
    )
    if axis in second.axes:
        message += f"; they differ on axis {second.axes.index(axis)} ({axis}) of {second.array.name}"
    return ValueError(message)
