"""A data file with named arrays. The layouts of PDEBench and The Well also determine their axes and roles."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from .axes import name_spatial_axes
from .formats import FileContent, open_file
from .layouts import MAX_INFERRED_CHANNELS
from .stored_array import Slices, StoredArray

_MAX_LISTED_ARRAYS = 30
_COMPRESSIBLE_FLOW_KEYS = ("density", "pressure", "Vx", "Vy", "Vz")
_WELL_GROUPS = ("t0_fields", "t1_fields", "t2_fields")


@dataclass(frozen=True)
class DataFile:
    """An open data file.

    Attributes:
        path: its path.
        arrays: its arrays by key. In a published layout, the times and the coordinates have the keys t, x, y and z.
        state_keys: in a published layout of trajectories, the fields that evolve.
        parameter_keys: in such a layout, the other fields on which the evolution depends.
    """

    path: Path
    arrays: Mapping[str, StoredArray]
    state_keys: tuple[str, ...] = ()
    parameter_keys: tuple[str, ...] = ()

    def get_array(self, key: str) -> StoredArray:
        """Return the array whose path is `key`, or the only one whose path ends in it. Raise ValueError otherwise."""
        key = key.strip().removeprefix("/")
        matches = [key] if key in self.arrays else [name for name in self.arrays if name.endswith(f"/{key}")]
        if len(matches) != 1:
            count = f"{len(matches)} arrays" if matches else "no array"
            raise ValueError(f"{self.path} has {count} named {key}; it has {self.describe_arrays()}")
        array = self.arrays[matches[0]]
        if array.defect:
            raise ValueError(f"{self.path} cannot be read as data: {array.name} {array.defect}")
        return array

    def describe_arrays(self) -> str:
        """List the keys with their shapes."""
        entries = [
            f"{key} ({array.defect})" if array.defect else f"{key} {array.shape}" for key, array in self.arrays.items()
        ]
        if len(entries) > _MAX_LISTED_ARRAYS:
            entries[_MAX_LISTED_ARRAYS:] = [f"and {len(entries) - _MAX_LISTED_ARRAYS} more"]
        return ", ".join(entries) or "no arrays"


def open_data_file(path: Path) -> DataFile:
    """Open a .npz, .pt, MATLAB or HDF5 file without reading its elements. Raise ValueError if it is damaged."""
    content = open_file(path)
    arrays = content.arrays
    if "dimensions" in content.attributes and content.attributes.keys() & _WELL_GROUPS:
        file = _interpret_well(path, content)
    elif sample_names := [key[:-5] for key in arrays if key.endswith("/data") and key[:-5].isdecimal()]:
        file = _interpret_sample_groups(path, arrays, sorted(sample_names, key=int))
    else:
        file = _interpret_pdebench(path, arrays)
    return _normalise_times(file)


def _name_axes(array: StoredArray, leading_axes: Sequence[str], has_channels: bool = False) -> StoredArray:
    """Return `array` with the axes (*leading_axes, *grid), or (*leading_axes, *grid, channel), if it has a grid."""
    dimension = len(array.shape) - len(leading_axes) - has_channels
    if dimension < 1:
        return array
    return replace(array, axes=(*leading_axes, *name_spatial_axes(dimension), *["channel"] * has_channels))


def _interpret_pdebench(path: Path, arrays: Mapping[str, StoredArray]) -> DataFile:
    """Recognize the layouts of PDEBench with one array per field: scalar equations, Darcy flow and both fluids."""
    state_keys: tuple[str, ...] = ()
    parameter_keys: tuple[str, ...] = ()
    named_arrays = {}
    if "tensor" in arrays:
        shape = arrays["tensor"].shape
        if "nu" in arrays and len(arrays["nu"].shape) > 2 and shape[1:2] == (1,):
            named_arrays["nu"] = _name_axes(arrays["nu"], ("sample",))
            named_arrays["tensor"] = _name_axes(arrays["tensor"], ("sample", "channel"))
        elif "nu" not in arrays or arrays["nu"].shape != shape:
            state_keys = ("tensor",)
            has_channels = len(shape) > 3 and shape[-1] <= min(MAX_INFERRED_CHANNELS, shape[-2] / 2)
            named_arrays["tensor"] = _name_axes(arrays["tensor"], ("sample", "time"), has_channels)
    elif "density" in arrays and "Vx" in arrays:
        state_keys = tuple(key for key in _COMPRESSIBLE_FLOW_KEYS if key in arrays)
        named_arrays = {key: _name_axes(arrays[key], ("sample", "time")) for key in state_keys}
    elif arrays.keys() >= {"velocity", "particles", "force"}:
        state_keys = ("velocity", "particles")
        parameter_keys = ("force",)
        named_arrays = {key: _name_axes(arrays[key], ("sample", "time"), has_channels=True) for key in state_keys}
        named_arrays["force"] = _name_axes(arrays["force"], ("sample",), has_channels=True)
    renamed_keys = {f"{axis}-coordinate": axis for axis in "txyz" if named_arrays and axis not in arrays}
    arrays = {renamed_keys.get(key, key): named_arrays.get(key, array) for key, array in arrays.items()}
    return DataFile(path, arrays, state_keys, parameter_keys)


def _interpret_sample_groups(path: Path, arrays: Mapping[str, StoredArray], sample_names: Sequence[str]) -> DataFile:
    """Stack PDEBench's groups 0000, 0001, ..., each with `data`, (time, *grid, channel), and `grid/x`, `grid/t`."""
    samples = [DataFile(path, arrays).get_array(f"{name}/data") for name in sample_names]
    first = samples[0]
    for sample in samples:
        if sample.shape != first.shape:
            raise ValueError(f"in {path}, {sample.name} has shape {sample.shape}, but {first.name} has {first.shape}")

    def read_slices(slices: Slices) -> Any:
        return np.stack([sample.read(slices[1:]) for sample in samples[slices[0]]])

    data = StoredArray("data", (len(samples), *first.shape), read_slices)
    grid_keys = {axis: f"{sample_names[0]}/grid/{axis}" for axis in "txyz"}
    coordinates = {axis: arrays[key] for axis, key in grid_keys.items() if key in arrays}
    dimension = len(coordinates.keys() - {"t"})
    has_channels = len(first.shape) > max(dimension, 1) + 1
    return DataFile(path, {"data": _name_axes(data, ("sample", "time"), has_channels), **coordinates}, ("data",))


def _interpret_well(path: Path, content: FileContent) -> DataFile:
    """Read the axes of the scalar, vector and tensor fields of The Well from their attributes."""
    arrays = dict(content.arrays)
    dimension_names = _decode_names(content.attributes["dimensions"].get("spatial_dims", ()))
    if not dimension_names:
        raise ValueError(f"in {path}, the group dimensions lacks the attribute spatial_dims of The Well's layout")
    spatial_axes = name_spatial_axes(len(dimension_names))
    for name, axis in zip(("time", *dimension_names), ("t", *spatial_axes), strict=True):
        if f"dimensions/{name}" in arrays:
            arrays[axis] = arrays.pop(f"dimensions/{name}")
    state_keys: list[str] = []
    parameter_keys: list[str] = []
    for group in (*_WELL_GROUPS, "scalars"):
        names = _decode_names(content.attributes.get(group, {}).get("field_names", ()))
        for key in [f"{group}/{name}" for name in names] or [key for key in arrays if key.startswith(f"{group}/")]:
            array = DataFile(path, arrays).get_array(key)
            attributes = content.attributes[key]
            is_field = group in _WELL_GROUPS
            axes = [axis for axis in ("sample", "time") if attributes.get(f"{axis}_varying", is_field)]
            if is_field:
                axes += _select_stored_axes(array, len(axes), _WELL_GROUPS.index(group), spatial_axes, attributes)
            elif not axes:
                continue
            if len(axes) > len(array.shape):
                raise ValueError(f"in {path}, {key} has shape {array.shape}, but its attributes give the axes {axes}")
            arrays[key] = replace(array, axes=(*axes, *["channel"] * (len(array.shape) - len(axes))))
            (state_keys if is_field and "time" in axes else parameter_keys).append(key)
    return DataFile(path, arrays, tuple(state_keys), tuple(parameter_keys))


def _select_stored_axes(
    array: StoredArray,
    leading_count: int,
    tensor_order: int,
    spatial_axes: Sequence[str],
    attributes: Mapping[str, Any],
) -> list[str]:
    """Return the spatial axes of a field. One along which it does not vary has size 1, or is absent."""
    is_varying = np.resize(attributes.get("dim_varying", True), len(spatial_axes))
    if len(array.shape) >= leading_count + len(spatial_axes) + tensor_order:
        return list(spatial_axes)
    return [axis for axis, varies in zip(spatial_axes, is_varying, strict=True) if varies]


def _decode_names(names: Any) -> list[str]:
    return [name.decode() if isinstance(name, bytes) else str(name) for name in np.atleast_1d(names)]


def _normalise_times(file: DataFile) -> DataFile:
    """Make MATLAB's row or column `t` a vector, and drop the last entry if it is PDEBench's surplus one."""
    times = file.arrays.get("t")
    if times is None or times.defect or len(times.shape) not in (1, 2) or times.size != max(times.shape):
        return file
    if "u0" in file.arrays:  # the times of queries, (n, q)
        return file
    count = times.size
    for state in (file.arrays[key] for key in file.state_keys[:1]):
        if state.axes and state.shape[state.axes.index("time")] == count - 1:
            count -= 1
    vector = StoredArray(times.name, (count,), lambda slices: times.read().ravel()[:count][slices])
    return replace(file, arrays={**file.arrays, "t": vector})
