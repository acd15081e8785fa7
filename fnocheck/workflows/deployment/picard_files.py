"""Reads trajectories and initial data for a trained Picard FNO."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from torch import Tensor

from fnocheck.impl.data.arrays import load_arrays
from fnocheck.impl.data.axes import get_spatial_axes, transpose_axes
from fnocheck.impl.data.files import DataFile, open_data_file
from fnocheck.impl.data.keys import Selection, choose_input_keys
from fnocheck.impl.data.layouts import fit_axes
from fnocheck.impl.data.picard_files import PicardFile, iterate_picard_parts, read_queries, split_samples
from fnocheck.impl.data.resampling import resample_trajectories
from fnocheck.impl.data.stored_array import StoredArray
from fnocheck.impl.data.trajectories import arrange_trajectories
from fnocheck.impl.picard.operators import Operator
from fnocheck.impl.picard.snapshots import Snapshots

from ..picard.options import format_lengths
from .predictor import complete_selection


class InitialData(NamedTuple):
    """A part of the initial data in a file.

    Attributes:
        u0: the states on the operator's nodes, (n, *grid).
        file_grid: the number of nodes on each axis in the file.
        times: the file's times, counted from the first, or None if it has fewer than two.
    """

    u0: Tensor
    file_grid: tuple[int, ...]
    times: Tensor | None


@dataclass(frozen=True)
class TrajectoryReader:
    """Reads files for one model.

    Attributes:
        operator: the model's operator.
        training_selection: the keys and the axes of its training run.
        add_note: receives each sentence for the user.
    """

    operator: Operator
    training_selection: Selection
    add_note: Callable[[str], None]

    def iterate_parts(self, path: Path, selection: Selection) -> Iterator[PicardFile]:
        """Yield the trajectories or the queries at `path`, in parts that fit the memory."""
        file = open_data_file(path)
        selection = self._complete_selection(file, selection)
        axes = ",".join(selection.axes) if selection.axes else None
        return iterate_picard_parts(file, selection.input_key, selection.target_key, axes)

    def iterate_initial_data(self, path: Path, selection: Selection) -> Iterator[InitialData]:
        """Yield the first state of each sample at `path`. The file may have trajectories, queries or only states."""
        file = open_data_file(path)
        completed_selection = self._complete_selection(file, selection)
        array = self._find_array(file, completed_selection)
        has_times = "t" in file.arrays and file.arrays["t"].size > 1
        has_queries = has_times and array.name != "u0" and "u0" in file.arrays
        has_trajectories = has_times and sum(size > 1 for size in array.shape[1:]) > self.operator.dim
        if not has_queries and not has_trajectories:
            times = _read_elapsed_times(file) if has_times else None
            for u0 in self._iterate_states(file, array, completed_selection.axes):
                file_grid = tuple(self.validate_dim(u0, path).shape[1:])
                yield InitialData(self._resample(u0[:, None])[:, 0], file_grid, times)
            return
        for part in self.iterate_parts(path, selection):
            if part.has_queries:
                u0 = self.validate_dim(read_queries(part).inputs, path)
                yield InitialData(u0, tuple(u0.shape[1:]), None)
            else:
                snapshots, file_grid = self.read_snapshots(part, path)
                yield InitialData(snapshots.u[:, 0], file_grid, snapshots.t - snapshots.t[0])

    def read_snapshots(self, part: PicardFile, path: Path) -> tuple[Snapshots, tuple[int, ...]]:
        """Return the trajectories of `part` on the operator's nodes, and the shape of their grid in the file."""
        data = arrange_trajectories(part.arrays, part.axes)
        file_grid = tuple(self.validate_dim(data.snapshots.u[:, 0], path).shape[1:])
        u = self._resample(data.snapshots.u)
        for spacing, size, length in zip(data.spacings, u.shape[2:], self.operator.lengths, strict=True):
            if spacing and not math.isclose(spacing * size, length, rel_tol=1e-3):
                self.add_note(
                    f"The coordinates in {path} were ignored: the model's domain has the size "
                    f"{format_lengths(self.operator.lengths)}."
                )
        return Snapshots(data.snapshots.t, u), file_grid

    def validate_dim(self, u0: Tensor, path: Path) -> Tensor:
        """Return `u0`. Raise ValueError unless it is (n, *grid) in the operator's dimension."""
        if u0.ndim != self.operator.dim + 1:
            raise ValueError(
                f"the initial data in {path} must be (n, *grid) with the model's {self.operator.dim} spatial axes, "
                f"got {tuple(u0.shape)}; check --axes"
            )
        return u0

    def _complete_selection(self, file: DataFile, selection: Selection) -> Selection:
        """The axes of training describe its arrays, so they do not apply to a file with other keys."""
        completed = complete_selection(file, selection, self.training_selection)
        had_keys = self.training_selection.input_key or self.training_selection.target_key
        has_keys = completed.input_key or completed.target_key
        return replace(completed, axes=selection.axes) if had_keys and not has_keys else completed

    def _find_array(self, file: DataFile, selection: Selection) -> StoredArray:
        """Return the array with the trajectories or the queries, or else that with the initial data."""
        usual_keys = [key for key in (*file.state_keys, "u", "sol", "u0") if key in file.arrays]
        key = selection.target_key or selection.input_key or (usual_keys or choose_input_keys(file, selection))[0]
        if "t" not in file.arrays and (selection.input_key or "u0" in file.arrays):
            key = selection.input_key or "u0"
        return file.get_array(key)

    def _iterate_states(self, file: DataFile, array: StoredArray, axes: Sequence[str] | None) -> Iterator[Tensor]:
        """Yield parts of an array of states, (n, *grid). If `axes` has a time axis, its first entry is used."""
        if axes := axes or array.axes:
            axes = fit_axes({array.name: array.shape}, axes)[array.name]
        array.validate()  # so that a message has the index in the file
        has_samples = "sample" in axes if axes else len(array.shape) > 1
        for part in split_samples(array, axes.index("sample") if axes else 0) if has_samples else [array]:
            values = load_arrays(file, {"u0": part})["u0"].double()
            if axes:
                yield transpose_axes(array.name, values, axes, ("sample", "time", *get_spatial_axes(axes)))[:, 0]
            else:
                yield values.squeeze(tuple(range(1, values.ndim))) if has_samples else values[None]

    def _resample(self, u: Tensor) -> Tensor:
        resampled, notes = resample_trajectories(self.operator, u)
        for note in notes:
            self.add_note(note)
        return resampled


def _read_elapsed_times(file: DataFile) -> Tensor:
    t = load_arrays(file, {"t": file.get_array("t")})["t"].double()
    if t.ndim != 1 or not bool((t.diff() > 0).all()):
        raise ValueError(
            f"t in {file.path} must be an increasing vector, got {tuple(t.shape)}: {t.flatten()[:4].tolist()}"
        )
    return t - t[0]
