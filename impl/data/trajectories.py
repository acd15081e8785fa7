"""Determines the axes and the coordinates of the trajectories `u` in a data file."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from ..picard.snapshots import Snapshots
from .axes import get_spatial_axes, name_spatial_axes, parse_axes, transpose_axes, validate_axes

COORDINATE_KEYS = ("x", "y", "z", "x1", "x2", "x3")

SPECIES_LIMIT = "the model has one species, so it cannot represent a system of equations"


@dataclass(frozen=True)
class TrajectoryData:
    """The content of a file of trajectories.

    Attributes:
        snapshots: the times and the values.
        spacings: the distance between nodes on each spatial axis, or None where the file has no coordinates.
    """

    snapshots: Snapshots
    spacings: tuple[float | None, ...]


def arrange_trajectories(arrays: Mapping[str, Tensor], axes_option: str | None) -> TrajectoryData:
    """Return u as (n, times, *grid). Raise ValueError if its axes are ambiguous or it has several channels."""
    u = arrays["u"]
    t = arrays["t"].squeeze()
    t = t[0] if t.ndim == 2 and bool((t == t[0]).all()) else t
    coordinates = {key: arrays[key].squeeze() for key in COORDINATE_KEYS if key in arrays}
    if axes_option is None:
        u = u.squeeze(tuple(range(1, u.ndim)))
        axes = _infer_axes(tuple(arrays["u"].shape), tuple(t.shape), coordinates)
        names = axes[2:]
    else:
        axes = parse_axes(axes_option)
        names = get_spatial_axes(axes)
        channel_count = validate_axes("u", u.shape, axes).get("channel", 1)
        if channel_count > 1:
            raise ValueError(f"axis {axes.index('channel')} of u has {channel_count} channels, but {SPECIES_LIMIT}")
    snapshots = Snapshots(t, transpose_axes("u", u, axes, ("sample", "time", *names)))
    if "u0" in arrays and not torch.equal(arrays["u0"].flatten(), u.select(axes.index("time"), 0).flatten()):
        raise ValueError("u0 differs from u[:, 0]; trajectories must begin with their initial data")
    sizes = {name: size for name, size in zip(axes, u.shape, strict=True) if name in names}
    spacings = _read_spacings(coordinates, sizes)
    return TrajectoryData(snapshots, tuple(spacings.get(name) for name in names))


def _infer_axes(shape: tuple[int, ...], t_shape: tuple[int, ...], coordinates: Mapping[str, Tensor]) -> tuple[str, ...]:
    """Return the names of the first axis and of each later axis with more than one entry."""
    indices = [index for index, size in enumerate(shape) if index == 0 or size > 1]
    sizes = [shape[index] for index in indices]

    def format_axes(fixed: Mapping[int, str]) -> str:
        """Name the axes of size 1 `channel`, the first other axis `sample`, and the rest as spatial axes."""
        names = {index: "channel" for index in range(len(shape)) if index not in indices} | dict(fixed)
        remaining_names = iter(("sample", *name_spatial_axes(len(shape) - len(names) - 1)))
        return "--axes " + ",".join(names.get(index) or next(remaining_names) for index in range(len(shape)))

    if len(sizes) < 3 or t_shape != (sizes[1],):
        candidates = [
            format_axes({index: "time"}) for index in indices if t_shape == (shape[index],) and len(sizes) > 2
        ]
        advice = f"; for another order of the axes, pass {' or '.join(candidates)}" if candidates else ""
        raise ValueError(f"u must be (n, times, *grid) and t (times,), got {shape} and {t_shape}{advice}")
    coordinate_sizes = {size for array in coordinates.values() if array.ndim == 1 for size in array.shape}
    for index in indices[2:] if len(sizes) > 3 else ():
        if shape[index] not in coordinate_sizes and shape[index] < min(8, max(4, max(sizes[2:]) / 2)):
            as_channel, as_space = (format_axes({indices[1]: "time"} | fixed) for fixed in ({index: "channel"}, {}))
            raise ValueError(
                f"axis {index} of u, with shape {shape}, is ambiguous. If it holds {shape[index]} species "
                f"({as_channel}): {SPECIES_LIMIT}. If it is a spatial axis, pass {as_space}"
            )
    return ("sample", "time", *name_spatial_axes(len(sizes) - 2))


def _read_spacings(coordinates: Mapping[str, Tensor], sizes: Mapping[str, int]) -> dict[str, float]:
    """Return the spacing of each axis that has coordinates. `sizes` has the spatial axes in the file's order.

    A mesh belongs to the axis along which it varies. A vector belongs to the axis of its name, or if that has another
    size to the first unassigned axis of its size.
    """
    names = list(sizes)
    grid = tuple(sizes.values())
    spacings = {}
    arrays = dict(coordinates)
    if len(grid) > 1 and "x" in arrays and arrays["x"].shape in ((*grid, len(grid)), (len(grid), *grid)):
        parts = arrays["x"].unbind(-1 if arrays["x"].shape[:-1] == grid else 0)
        arrays = {f"x{index + 1}": part for index, part in enumerate(parts)}
    for key, array in arrays.items():
        if array.ndim == 0:
            continue
        index = COORDINATE_KEYS.index(key) % 3
        candidates = list(get_spatial_axes(names)[index : index + 1]) + names
        if array.shape == grid:
            axis = max(range(len(grid)), key=lambda axis: float(array.diff(dim=axis).abs().sum()))
            candidates = [names[axis]]
            array = array.movedim(axis, 0).reshape(grid[axis], -1)
        else:
            array = array[..., None]
        # One more coordinate than nodes: the edges of the cells, or the nodes with the end of the period.
        matches = [name for extra in (0, 1) for name in candidates if array.shape[:-1] == (sizes[name] + extra,)]
        name = next((name for name in matches if name not in spacings), None)
        if name is None:
            raise ValueError(
                f"the coordinates {key} have shape {tuple(coordinates.get(key, array).shape)}, which fits no spatial "
                f"axis of u: {dict(sizes)}; check --axes"
            )
        spacings[name] = _compute_spacing(key, array)
    return spacings


def _compute_spacing(key: str, lines: Tensor) -> float:
    """Return the spacing of `lines`, (nodes, count). The tolerance admits coordinates with few decimal digits."""
    spacing = float(lines[-1, 0] - lines[0, 0]) / (len(lines) - 1)
    offsets = spacing * torch.arange(len(lines), dtype=lines.dtype)[:, None]
    deviation = float((lines - lines[0, 0] - offsets).abs().max())
    if not deviation < 0.1 * abs(spacing):
        steps = lines.diff(dim=0)
        raise ValueError(
            f"the coordinates {key} must be equally spaced, got steps from {float(steps.min()):.6g} to "
            f"{float(steps.max()):.6g}; interpolate u to a uniform grid"
        )
    return abs(spacing)
