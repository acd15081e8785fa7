"""PNG images of index sets and lattices, of a training run, and of the lattice paper's figures."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from numpy.typing import NDArray

from fnocheck.reference.lattice import sets

from ..plots import encode_png
from .results import FieldValues, LatticeResult

Array = NDArray[Any]
Rows = Sequence[Mapping[str, Any]]

_MAX_PLOTTED_POINTS = 2**14


def plot_lattice(modes: Array, rule: tuple[Sequence[int], int, Array] | None) -> bytes:
    """Plot `modes`, (count, d), projected on the first two axes.

    `rule` has a lattice's generating vector, its size and the residue of each mode. It adds the lattice's points, and
    a line between modes with equal residues.
    """
    figure, panels = _create_panels(2 if rule else 1)
    projected_modes = np.pad(modes, ((0, 0), (0, 1)))[:, :2]
    _draw_points(panels[0], np.unique(projected_modes, axis=0), f"{len(modes)} modes", "h")
    if rule:
        vector, size, residues = rule
        order = np.argsort(residues, kind="stable")
        collisions = np.flatnonzero(np.diff(residues[order]) == 0)[:_MAX_PLOTTED_POINTS]
        pairs = np.stack([projected_modes[order[collisions]], projected_modes[order[collisions + 1]]], axis=1)
        if len(pairs):
            panels[0].add_collection(LineCollection(list(pairs), colors="C3", linewidths=0.7))
            panels[0].plot(*pairs.reshape(-1, 2).T, "x", color="C3")
            panels[0].set_title(f"{len(modes)} modes; lines join collisions")
        points = np.outer(np.arange(min(size, _MAX_PLOTTED_POINTS)), [*vector, 0][:2]) % size / size
        title = f"{size} points" if len(points) == size else f"{size} points, the first {len(points)}"
        _draw_points(panels[1], points, title, "x")
    return encode_png(figure)


def plot_history(result: LatticeResult) -> bytes:
    """Plot the training error of each epoch, and the final test error."""
    figure, (axes,) = _create_panels(1)
    axes.set(xlabel="epoch", ylabel="relative error", yscale="log")
    axes.plot(range(1, result.epochs_done + 1), np.sqrt(result.history), label="training")
    axes.plot(result.epochs_done, result.test_error, "o", label="test")
    axes.legend()
    return encode_png(figure)


def plot_paper_figures(fields: Mapping[str, FieldValues], rows: Rows) -> dict[str, bytes]:
    """Return Figures 1 to 6 of the paper, by number. `rows` has the statistics of each model."""
    figures = {
        "1": _plot_index_sets(),
        "2": _plot_point_sets(),
        "3": _plot_fields(fields, ["forcing"]),
        "4": _plot_fields(fields, ["field", "solution"]),
        "5": _plot_fields(fields, ["model"]),
        "6": _plot_time_and_error(rows),
    }
    return {number: encode_png(figure) for number, figure in figures.items()}


def plot_dimension_study(rows: Rows) -> bytes:
    """Plot the errors in d = 4 against the numbers of points and of parameters."""
    figure, panels = _create_panels(2)
    for axes, key in zip(panels, ("points", "parameters"), strict=True):
        _draw_curves(axes, rows, key, "error", xlabel=key, ylabel="relative error", xscale="log", yscale="log")
    return encode_png(figure)


def _plot_index_sets() -> Figure:
    figure, panels = _create_panels(2)
    box = np.array(sets.build_box(2, 10))
    cross = box[np.abs(box).clip(min=1).prod(axis=1) <= 10]
    _draw_points(panels[0], box, f"box, {len(box)} modes", "h")
    _draw_points(panels[1], cross, f"cross, {len(cross)} modes", "h")
    return figure


def _plot_point_sets() -> Figure:
    figure, panels = _create_panels(2)
    point_sets = {
        "32 × 32 grid": sets.build_grid([32, 32]),
        "z = (1, 721), m = 1024": sets.build_lattice([1, 721], 1024),
    }
    for axes, (title, points) in zip(panels, point_sets.items(), strict=True):
        _draw_points(axes, np.array(points.numerators) / points.denominator, title, "x")
    return figure


def _plot_time_and_error(rows: Rows) -> Figure:
    figure, panels = _create_panels(2)
    _draw_curves(panels[0], rows, "bound", "seconds", xlabel="M", ylabel="training time, s")
    _draw_curves(panels[1], rows, "parameters", "error", xlabel="parameters", ylabel="relative error", xscale="log")
    return figure


def _plot_fields(fields: Mapping[str, FieldValues], names: Sequence[str]) -> Figure:
    """Plot the real and the imaginary part of each field in `names`, one field per row."""
    figure, panels = _create_panels(2, len(names))
    parts = [
        (f"{name}, {part} part", values)
        for name in names
        for part, values in zip(("real", "imaginary"), fields[name], strict=True)
    ]
    for axes, (title, values) in zip(panels, parts, strict=True):
        figure.colorbar(axes.imshow(np.transpose(values), origin="lower", extent=(0, 1, 0, 1)), ax=axes, shrink=0.8)
        axes.set(title=title, xlabel="$x_1$", ylabel="$x_2$")
    return figure


def _create_panels(column_count: int, row_count: int = 1) -> tuple[Figure, list[Axes]]:
    figure = Figure((4.6 * column_count, 4 * row_count), layout="constrained")
    return figure, list(figure.subplots(row_count, column_count, squeeze=False).flat)


def _draw_points(axes: Axes, points: Array, title: str, symbol: str) -> None:
    axes.plot(*points.T, ".", markersize=float(np.clip(100 / len(points) ** 0.5, 1, 8)))
    axes.set(title=title, xlabel=f"${symbol}_1$", ylabel=f"${symbol}_2$", box_aspect=1)


def _draw_curves(axes: Axes, rows: Rows, x_key: str, y_key: str, **properties: Any) -> None:
    """Draw one curve for each variant in `rows`, and set the `properties` of `axes`."""
    for variant in dict.fromkeys(row["variant"] for row in rows):
        points = sorted((row[x_key], row[y_key]) for row in rows if row["variant"] == variant)
        axes.plot(*zip(*points, strict=True), "o-", label=variant)
    axes.set(**properties)
    axes.tick_params("x", which="minor", labelbottom=False)
    axes.legend()
