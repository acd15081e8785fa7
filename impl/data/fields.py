"""Reads samples of a stored array in the order (sample, time, channel, *grid), whatever its own order is."""

import math
import shutil
import tempfile
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arguments import check_size_limit
from .axes import get_spatial_axes
from .stored_array import StoredArray

MAX_CACHED_SIZE = 2**25
"""An array with at most this many elements is kept in memory."""

_MAX_FRAMES_PER_CHUNK = 4


def _get_free_byte_count() -> int:
    return shutil.disk_usage(tempfile.gettempdir()).free


class Field:
    """A stored array with named axes. A sample, time or spatial axis that it lacks counts as one of size 1.

    Parameters:
        array: the array.
        axes: the name of each of its axes. Several axes named "channel" are flattened into one.
        spatial_axes: the spatial axes of the data set, if the array may lack some.

    Attributes:
        is_cached: whether the array is read once and kept in memory. It may be cleared before the first read.
    """

    def __init__(self, array: StoredArray, axes: Sequence[str], spatial_axes: Sequence[str] | None = None) -> None:
        self.array = array
        self.axes = tuple(axes)
        self.spatial_axes = tuple(spatial_axes or get_spatial_axes(axes))
        self.is_cached = array.size <= MAX_CACHED_SIZE
        self._groups = [
            [index for index, axis in enumerate(axes) if axis == name]
            for name in ("sample", "time", "channel", *self.spatial_axes)
        ]
        self._permutation = [index for group in self._groups for index in group]
        sizes = self._arrange_shape(array.shape)
        self.sample_count, self.time_count, self.channel_count = sizes[:3]
        self.grid_shape = sizes[3:]

    @cached_property
    def is_complex(self) -> bool:
        return self.array.read((slice(0, 1),) * len(self.axes)).dtype.kind == "c"

    def read_block(self, samples: slice, times: slice = slice(None)) -> NDArray[Any]:
        """Return a block from the file, in its stored dtype, as (sample, time, channel, *grid)."""
        slices = {"sample": samples, "time": times}
        return self.arrange_axes(self.array.read(tuple(slices.get(axis, slice(None)) for axis in self.axes)))

    def read_frames(self, sample_indices: NDArray[np.int64], time_indices: NDArray[np.int64]) -> NDArray[Any]:
        """Return the frames at these pairs of indices in single precision, as (pairs, channel, *grid)."""
        indices = np.stack([sample_indices % self.sample_count, time_indices % self.time_count])
        if self.is_cached or self._needs_copy:
            return np.asarray(self._copy[tuple(indices)])
        if indices.size:
            starts = indices.min(axis=1)
            stops = indices.max(axis=1) + 1
            if math.prod(stops - starts) <= 2 * len(sample_indices):  # consecutive pairs take one read
                block = self.read_block(*map(slice, starts.tolist(), stops.tolist()))
                return np.asarray(block[tuple(indices - starts[:, None])], self._get_dtype())
        frames = np.empty((len(sample_indices), self.channel_count, *self.grid_shape), self._get_dtype())
        for frame, (sample_index, time_index) in zip(frames, indices.T.tolist(), strict=True):
            frame[...] = self.read_block(slice(sample_index, sample_index + 1), slice(time_index, time_index + 1))[0, 0]
        return frames

    def arrange_axes(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return a block of the array as (sample, time, channel, *grid)."""
        return values.transpose(self._permutation).reshape(self._arrange_shape(values.shape))

    def _arrange_shape(self, shape: Sequence[int]) -> tuple[int, ...]:
        return tuple(math.prod(shape[index] for index in group) for group in self._groups)

    def _get_dtype(self) -> type[np.generic]:
        return np.complex64 if self.is_complex else np.float32

    @cached_property
    def _needs_copy(self) -> bool:
        """Whether a frame cannot be read on its own, or only by decompressing many others and there is disk space."""
        if not self._is_sample_major():
            return True
        chunk_frame_count = math.prod(self._arrange_shape(self.array.chunk_shape)[:2]) if self.array.chunk_shape else 1
        byte_count = self.array.size * np.dtype(self._get_dtype()).itemsize
        return chunk_frame_count > _MAX_FRAMES_PER_CHUNK and 2 * byte_count < _get_free_byte_count()

    def _is_sample_major(self) -> bool:
        """Return whether the file stores each sample in one piece."""
        axes = [self.axes[index] for index in self.array.axis_order if self.array.shape[index] > 1]
        return "sample" not in axes[1:]

    @cached_property
    def _copy(self) -> NDArray[Any]:
        """The array in the order of `arrange_axes`: in memory, or in a temporary file if it is large."""
        shape = tuple(self.array.shape[index] for index in self._permutation)
        dtype = np.dtype(self._get_dtype())
        if self.array.size <= MAX_CACHED_SIZE:
            copy = np.empty(shape, dtype)
        else:
            description = f"the size in bytes of a reordered copy of {self.array.name} in the temporary directory"
            check_size_limit(description, self.array.size * dtype.itemsize, _get_free_byte_count())
            with tempfile.TemporaryFile() as file:
                copy = np.memmap(file, dtype, "w+", shape=shape)
        stored_view = copy.transpose(np.argsort(self._permutation))
        for slices in self.array.iterate_blocks():
            stored_view[slices] = self.array.read(slices)
        return copy.reshape(self._arrange_shape(self.array.shape))
