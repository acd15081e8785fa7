"""Training data of the Picard model in files: trajectories on a grid, or initial data with scattered queries."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..picard.samples import Samples
from .arrays import load_arrays, read_arrays
from .axes import parse_axes
from .fields import Field
from .files import DataFile, open_data_file
from .stored_array import Slices, StoredArray
from .trajectories import COORDINATE_KEYS, SPECIES_LIMIT

MAX_TRAJECTORY_VALUES = 2**25
"""Of a file with more values, evenly spaced trajectories with about this many values are loaded."""

_MIN_TRAJECTORY_COUNT = 2


@dataclass(frozen=True)
class PicardFile:
    """The loaded content of a file.

    Attributes:
        arrays: t and u, and the coordinates and u0 if the file has them, in float64.
        axes: the axes of u, from --axes or from the layout of the file, or None if they are to be inferred.
        notes: sentences for the user on what was loaded.
    """

    arrays: dict[str, Tensor]
    axes: str | None
    notes: tuple[str, ...] = ()

    @property
    def has_queries(self) -> bool:
        """Whether the file has initial data with scattered queries, and not trajectories."""
        return "u0" in self.arrays and sum(size > 1 for size in self.arrays["u"].shape[1:]) <= 1


def read_picard_file(
    path: Path, input_key: str | None = None, target_key: str | None = None, axes: str | None = None
) -> PicardFile:
    """Validate a file in any format, and load its trajectories or queries. Raise ValueError for invalid data.

    Either key names the array u. If both are given and differ, `input_key` names u0.
    """
    file = open_data_file(path)
    arrays, u, axes = _select_arrays(file, input_key, target_key, axes)
    notes = []
    if u.size > MAX_TRAJECTORY_VALUES and len(u.shape) > 2 and "sample" in (names := parse_axes(axes or "sample,x")):
        u.validate()
        sample_axis = names.index("sample")
        sample_count = arrays["u"].shape[sample_axis]
        count = min(sample_count, max(_MIN_TRAJECTORY_COUNT, sample_count * MAX_TRAJECTORY_VALUES // u.size))
        arrays["u"] = _select_samples(arrays["u"], sample_axis, count)
        arrays.pop("u0", None)
        notes.append(f"{count} of the {sample_count} trajectories in {path} were used, evenly spaced.")
    elif arrays["u"] is not u:
        u.validate()  # so that a message has the index in the file
    return PicardFile(_load_doubles(file, arrays), axes, tuple(notes))


def iterate_picard_parts(
    file: DataFile, input_key: str | None, target_key: str | None, axes: str | None
) -> Iterator[PicardFile]:
    """Yield all samples of `file`, in consecutive parts that fit the memory. See `read_picard_file` for the keys."""
    arrays, u, axes = _select_arrays(file, input_key, target_key, axes)
    names = parse_axes(axes or "sample,x")
    if u.size <= MAX_TRAJECTORY_VALUES or len(u.shape) <= 2 or "sample" not in names:
        yield PicardFile(_load_doubles(file, arrays), axes)
        return
    u.validate()
    arrays.pop("u0", None)
    sample_axis = names.index("sample")
    for part in split_samples(arrays["u"], sample_axis):
        yield PicardFile(_load_doubles(file, arrays | {"u": part}), axes)


def split_samples(array: StoredArray, axis: int) -> Iterator[StoredArray]:
    """Split `array` along `axis` into parts of about `MAX_TRAJECTORY_VALUES` values."""
    sample_count = array.shape[axis]
    part_size = max(1, sample_count * MAX_TRAJECTORY_VALUES // max(1, array.size))
    for start in range(0, max(1, sample_count), part_size):
        size = min(part_size, sample_count - start)
        part_slices = (*[slice(None)] * axis, slice(start, start + size))
        read_part = cache(partial(array.read, part_slices))
        shape = (*array.shape[:axis], size, *array.shape[axis + 1 :])
        yield StoredArray(array.name, shape, partial(lambda read, slices: read()[slices], read_part))


def _select_arrays(
    file: DataFile, input_key: str | None, target_key: str | None, axes: str | None
) -> tuple[dict[str, StoredArray], StoredArray, str | None]:
    """Return the arrays to load by their standard names, the array u as the file stores it, and the axes of u."""
    arrays = {key: file.get_array(key) for key in ("t", "u0", *COORDINATE_KEYS) if key in file.arrays}
    u = _choose_trajectories(file, target_key or input_key)
    arrays = {key: array for key, array in arrays.items() if array is not u} | {"u": u}
    if input_key and target_key and input_key != target_key:
        arrays["u0"] = file.get_array(input_key)
    if u.axes and axes is None:
        arrays["u"], axes = _arrange_declared_axes(u)
    return arrays, u, axes


def _load_doubles(file: DataFile, arrays: dict[str, StoredArray]) -> dict[str, Tensor]:
    return {name: tensor.double() for name, tensor in load_arrays(file, arrays).items()}


def _choose_trajectories(file: DataFile, key: str | None) -> StoredArray:
    if key is None and len(file.state_keys) > 1:
        raise ValueError(
            f"{file.path} has the fields {', '.join(file.state_keys)}, but {SPECIES_LIMIT}; if one of them evolves on "
            "its own, name it with --input-key"
        )
    key = key or next((key for key in (*file.state_keys, "u", "sol") if key in file.arrays), None)
    if key is None or "t" not in file.arrays:
        raise ValueError(
            f"{file.path} needs arrays named t and u, but has {file.describe_arrays()}; "
            "--input-key names another array for u"
        )
    return file.get_array(key)


def _arrange_declared_axes(array: StoredArray) -> tuple[StoredArray, str]:
    """Return `array` as (sample, time, channel, *grid), and those axes."""
    field = Field(array, array.axes or ())
    if field.channel_count > 1:
        raise ValueError(f"{array.name} has {field.channel_count} channels, but {SPECIES_LIMIT}")

    def read_slices(slices: Slices) -> np.ndarray:
        return field.read_block(*slices[:2])[(slice(None), slice(None), *slices[2:])]

    shape = (field.sample_count, field.time_count, 1, *field.grid_shape)
    return StoredArray(array.name, shape, read_slices), ",".join(("sample", "time", "channel", *field.spatial_axes))


def _select_samples(array: StoredArray, axis: int, count: int) -> StoredArray:
    """Return `count` evenly spaced entries of `axis`, which are read block by block."""
    indices = np.arange(count) * array.shape[axis] // count

    def read_slices(slices: Slices) -> np.ndarray:
        values = np.empty(shape, array.read((slice(0, 1),) * len(shape)).dtype)
        for block in array.iterate_blocks():
            first, last = np.searchsorted(indices, [block[axis].start, block[axis].stop])
            if first < last:
                selected = array.read(block).take(indices[first:last] - block[axis].start, axis)
                values[(*block[:axis], slice(first, last), *block[axis + 1 :])] = selected
        return values[slices]

    shape = (*array.shape[:axis], count, *array.shape[axis + 1 :])
    return StoredArray(array.name, shape, read_slices)


def read_picard_arrays(path: Path, optional_names: tuple[str, ...]) -> dict[str, Tensor]:
    """Return the arrays t and u, and those of `optional_names` that the file has, in float64."""
    return {name: array.double() for name, array in read_arrays(path, ("t", "u"), optional_names).items()}


def read_queries(file: PicardFile) -> Samples:
    """Return the initial data and the scattered queries of `file`."""
    arrays = file.arrays
    u0 = arrays["u0"]
    squeezed = {"u0": u0.squeeze(tuple(range(1, u0.ndim))) if u0.ndim else u0}
    squeezed |= {name: arrays[name].squeeze(tuple(range(2, arrays[name].ndim))) for name in ("t", "u")}
    return convert_to_samples(arrays | squeezed)


def convert_to_samples(arrays: dict[str, Tensor]) -> Samples:
    """Validate and wrap the arrays u0, (n, *grid); x, (n, q, d), or (n, q) if d = 1; and t and u, (n, q)."""
    u0, x, t, u = (arrays.get(name, torch.empty(0)) for name in ("u0", "x", "t", "u"))
    x = x[..., None] if x.ndim == 2 else x
    if not (
        u0.ndim >= 2
        and t.ndim == 2
        and x.shape == (*t.shape, u0.ndim - 1)
        and u.shape == t.shape == (len(u0), t.shape[1])
    ):
        shapes = ", ".join(f"{name} {tuple(array.shape)}" for name, array in arrays.items())
        raise ValueError(
            f"with u0 of shape (n, *grid), x must be (n, q, d), and t and u (n, q), but the file has {shapes}"
        )
    if not float(t.min()) >= 0 < float(t.max()):
        raise ValueError(f"t must be at least 0 and not all 0, got the range [{float(t.min())}, {float(t.max())}]")
    return Samples(u0, x, t, u)
