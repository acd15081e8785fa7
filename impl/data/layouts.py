"""Determines from their shapes which axes of the arrays in a data file are samples, times, channels and space."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

from .axes import get_spatial_axes, name_spatial_axes, validate_axes

MAX_INFERRED_CHANNELS = 6
"""A longer axis may be spatial: the default index set needs 7 points on each axis."""

MIN_INFERRED_GRID_SIZE = 12
"""Axes of at least this size are spatial if the input and the target have the same shape."""

type Shape = Sequence[int]


@dataclass(frozen=True)
class Layout:
    """One interpretation of the shape of an array.

    Attributes:
        channel_axis: 1, -1, or None if the array has no channel axis.
        channel_count: the size of that axis, or 1.
        grid_shape: the sizes of the spatial axes.
    """

    channel_axis: int | None
    channel_count: int
    grid_shape: tuple[int, ...]

    @property
    def axes(self) -> tuple[str, ...]:
        """The names of the axes, as `--axes` lists them."""
        spatial_axes = name_spatial_axes(len(self.grid_shape))
        channel_first = ("channel",) if self.channel_axis == 1 else ()
        channel_last = ("channel",) if self.channel_axis == -1 else ()
        return ("sample", *channel_first, *spatial_axes, *channel_last)

    @property
    def has_evident_channels(self) -> bool:
        """Whether there is one channel, or the channel axis is too short to be a spatial axis beside the others."""
        return self.channel_count == 1 or self.channel_count <= min(MAX_INFERRED_CHANNELS, min(self.grid_shape) / 2)


def choose_pair_axes(
    shapes: Mapping[str, Shape], is_lattice: bool, stored_grid_shape: Shape | None = None
) -> dict[str, tuple[str, ...]]:
    """Return the axes of an input and a target by name. Raise ValueError if their shapes are ambiguous or do not match.

    Parameters:
        shapes: the shapes of the input and the target, by name.
        is_lattice: whether the points are a lattice, so that there is one spatial axis.
        stored_grid_shape: the shape of a model's points, which resolves an ambiguity as channel-first.
    """
    if stored_grid_shape and all(tuple(shape[2:]) == tuple(stored_grid_shape) for shape in shapes.values()):
        return dict.fromkeys(shapes, Layout(1, 1, tuple(stored_grid_shape)).axes)
    # In (sample, 1, *grid, 1), both singletons are channel axes.
    a_shape, u_shape = (
        shape[:-1] if len(shape) > 3 and shape[1] == shape[-1] == 1 else shape for shape in shapes.values()
    )
    shapes_text = " and ".join(f"{name} has shape {tuple(shape)}" for name, shape in shapes.items())
    layouts = _infer_layouts(a_shape, u_shape, is_lattice, shapes_text)
    return {
        name: (*layout.axes, *["channel"] * (len(shape) - len(layout.axes)))
        for (name, shape), layout in zip(shapes.items(), layouts, strict=True)
    }


def fit_axes(shapes: Mapping[str, Shape], axes: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """Return the axes of each array by name. An array may lack the channel or time axis, or add one of size 1."""
    candidates_by_name = {name: _list_axes(name, shape, axes) for name, shape in shapes.items()}
    longest_name = max(shapes, key=lambda name: len(shapes[name]))
    grid_shape = _get_grid_shape(shapes[longest_name], candidates_by_name[longest_name][0])
    return {
        name: min(candidates, key=lambda candidate: _get_grid_shape(shapes[name], candidate) != grid_shape)
        for name, candidates in candidates_by_name.items()
    }


def infer_trajectory_axes(name: str, shape: Shape, time_shape: Shape) -> tuple[str, ...]:
    """Return the axes of trajectories whose second or last axis has the `time_shape` of the array t."""
    if len(shape) > 2 and tuple(shape[1:2]) == tuple(time_shape):
        frame_shape = (shape[0], *shape[2:])
        frame_axes = _infer_layouts(frame_shape, frame_shape, False, f"a time of {name} has shape {frame_shape}")[
            0
        ].axes
        return ("sample", "time", *frame_axes[1:])
    if len(shape) > 2 and tuple(shape[-1:]) == tuple(time_shape):
        return ("sample", *name_spatial_axes(len(shape) - 2), "time")
    reason = f"t has {time_shape[0]} entries" if time_shape else "there is no array t"
    raise ValueError(f"the time axis of {name} is unknown: it has shape {tuple(shape)}, and {reason}; pass --axes")


def _list_axes(name: str, shape: Shape, axes: Sequence[str]) -> list[tuple[str, ...]]:
    """Return the variants of `axes` that fit `shape`. Raise ValueError if there is none."""
    omissions = ((), ("channel",), ("time",), ("channel", "time"))
    candidates = [tuple(axis for axis in axes if axis not in omitted) for omitted in omissions]
    if "channel" not in axes and 1 in shape[1:]:
        index = shape.index(1, 1)
        candidates.append((*axes[:index], "channel", *axes[index:]))
    candidates = [candidate for candidate in candidates if len(candidate) == len(shape)]
    if not candidates:
        validate_axes(name, shape, axes)
    return candidates


def _get_grid_shape(shape: Shape, axes: Sequence[str]) -> list[int]:
    return [shape[axes.index(axis)] for axis in get_spatial_axes(axes)]


def _is_evident_grid(sizes: Shape) -> bool:
    """Return whether all `sizes` are long, or equal and too long for channels."""
    return min(sizes) >= MIN_INFERRED_GRID_SIZE or min(sizes) == max(sizes) > MAX_INFERRED_CHANNELS


def _list_layouts(shape: Shape) -> list[Layout]:
    """Return the layouts with the sample axis first and at least one spatial axis; channel-first comes first."""
    if len(shape) < 2:
        return []
    layouts = Layout(1, shape[1], (*shape[2:],)), Layout(-1, shape[-1], (*shape[1:-1],)), Layout(None, 1, (*shape[1:],))
    return [layout for layout in layouts if layout.grid_shape]


def _infer_layouts(a_shape: Shape, u_shape: Shape, is_lattice: bool, shapes_text: str) -> tuple[Layout, Layout]:
    """Return the first evident pair of layouts, or raise ValueError with `shapes_text` and all candidates."""
    candidates = [
        (a_layout, u_layout)
        for a_layout, u_layout in product(_list_layouts(a_shape), _list_layouts(u_shape))
        if a_layout.grid_shape == u_layout.grid_shape
        and (not is_lattice or len(a_layout.grid_shape) == 1)
        and (
            {a_layout.channel_axis, u_layout.channel_axis} != {1, -1}
            or a_layout.channel_count == u_layout.channel_count == 1
        )
    ]
    differing_axes = [axis for axis, sizes in enumerate(zip(a_shape, u_shape, strict=False)) if len(set(sizes)) > 1]
    if differing_axes and len(a_shape) == len(u_shape):
        shapes_text += f", which differ on axis {differing_axes[-1]}"
    if not candidates:
        expected = "(sample, channel, point), since z is given" if is_lattice else "(sample, channel, *grid)"
        raise ValueError(
            f"{shapes_text}; expected {expected}, with the same points in both and the channel axis first, last or "
            "absent. Pass --axes for another order"
        )
    for layouts in candidates:
        channel_axes = {layout.channel_axis for layout in layouts}
        # The same number of axes, all of them long, suggests grids of different sizes rather than many channels.
        is_mismatch = len(a_shape) == len(u_shape) > 2 and _is_evident_grid((*a_shape[1:], *u_shape[1:]))
        if len(candidates) == 1 and channel_axes != {-1} and (is_lattice or not is_mismatch):
            return layouts
        if channel_axes == {None} and _is_evident_grid(a_shape[1:]):
            return layouts
        if (
            is_lattice
            and channel_axes == {1}
            and all(layout.channel_count <= layout.grid_shape[0] for layout in layouts)
        ):
            return layouts
        if channel_axes != {None} and all(layout.has_evident_channels for layout in layouts):
            return layouts
    interpretations = "; or ".join(_describe_layouts(*layouts) for layouts in candidates)
    if len(candidates) == 1:
        raise ValueError(f"{shapes_text}. If one axis holds channels, pass {interpretations}")
    raise ValueError(f"the axes are ambiguous: {shapes_text}. Pass {interpretations}")


def _describe_layouts(a_layout: Layout, u_layout: Layout) -> str:
    axes = max(a_layout.axes, u_layout.axes, key=len)
    grid_shape = a_layout.grid_shape
    points = " x ".join(map(str, grid_shape))
    return (
        f"--axes {','.join(axes)} for {a_layout.channel_count} -> {u_layout.channel_count} channels "
        f"on {points} points ({len(grid_shape)}-D)"
    )
