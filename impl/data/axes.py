"""Named axes of the arrays in a data file, as `--axes` lists them."""

import re
from collections.abc import Sequence

from torch import Tensor

_CARTESIAN_AXES = ("x", "y", "z")
_NON_SPATIAL_AXES = ("sample", "time", "channel")
_NUMBERED_AXIS = re.compile(r"x[1-9][0-9]{0,2}")
_ALIASES = {"samples": "sample", "batch": "sample", "t": "time", "times": "time", "channels": "channel"}


def parse_axes(axes: str | Sequence[str]) -> tuple[str, ...]:
    """Return the canonical names in a list such as "sample,time,x,channel".

    The spatial axes are x, y and z, or x1, x2, ... in any dimension. Raise ValueError for an unknown or repeated name,
    or if no axis is spatial.
    """
    entries = [entry.strip().lower() for entry in (axes.split(",") if isinstance(axes, str) else axes)]
    names = tuple(_ALIASES.get(entry, entry) for entry in entries)
    for name in names:
        if name not in _NON_SPATIAL_AXES + _CARTESIAN_AXES and not _NUMBERED_AXIS.fullmatch(name):
            raise ValueError(f"--axes accepts sample, time, channel and x, y, z (or x1, x2, ...), got {name!r}")
        if names.count(name) > 1:
            raise ValueError(f"--axes must name each axis once, got {name!r} {names.count(name)} times")
    spatial_axes = {name for name in names if name not in _NON_SPATIAL_AXES}
    if not spatial_axes:
        raise ValueError(f"--axes must name a spatial axis such as x, got {','.join(names)}")
    if spatial_axes & set(_CARTESIAN_AXES) and spatial_axes - set(_CARTESIAN_AXES):
        raise ValueError(f"--axes must use either x, y, z or x1, x2, ..., got {','.join(names)}")
    return names


def get_spatial_axes(axes: Sequence[str]) -> tuple[str, ...]:
    """Return the spatial names among `axes`, in the order x, y, z or x1, x2, ..."""
    return tuple(sorted((name for name in axes if name not in _NON_SPATIAL_AXES), key=lambda name: (len(name), name)))


def name_spatial_axes(dimension: int) -> tuple[str, ...]:
    """Return the default names of `dimension` spatial axes."""
    if dimension <= len(_CARTESIAN_AXES):
        return _CARTESIAN_AXES[:dimension]
    return tuple(f"x{index + 1}" for index in range(dimension))


def validate_axes(array_name: str, shape: Sequence[int], axes: Sequence[str]) -> dict[str, int]:
    """Return the size of each named axis. Raise ValueError unless `axes` has one name for each entry of `shape`."""
    if len(axes) != len(shape):
        raise ValueError(
            f"--axes {','.join(axes)} names {len(axes)} axes, but {array_name} has {len(shape)}: shape {tuple(shape)}"
        )
    return dict(zip(axes, shape, strict=True))


def transpose_axes(array_name: str, array: Tensor, axes: Sequence[str], order: Sequence[str]) -> Tensor:
    """Return a contiguous tensor with the axes `order`, from `array` with the axes `axes`.

    A name that only `order` has becomes an axis of size 1. An axis that `order` lacks is removed; raise ValueError
    unless it has size 1.
    """
    sizes = validate_axes(array_name, array.shape, axes)
    removed_axes = [name for name in axes if name not in order]
    for name in removed_axes:
        if sizes[name] != 1:
            raise ValueError(
                f"the {name} axis of {array_name} must have size 1, got {sizes[name]} "
                f"(axis {axes.index(name)} of shape {tuple(array.shape)})"
            )
    permutation = [axes.index(name) for name in (*order, *removed_axes) if name in sizes]
    return array.permute(permutation).reshape([sizes.get(name, 1) for name in order]).contiguous()
