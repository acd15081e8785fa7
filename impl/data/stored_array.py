"""An array that stays in its file until a part of it is read."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

BLOCK_SIZE = 2**22
"""The number of elements that a pass over an array reads at a time."""

MAX_MAGNITUDE = 1e100
"""The limit on an element, so that products of two elements and sums of those stay finite."""

type Slices = tuple[slice, ...]


@contextmanager
def convert_read_errors(description: str) -> Iterator[None]:
    """Raise any exception as a ValueError after `description`. The libraries document no types for damaged files."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        raise ValueError(f"{description}: {str(error) or type(error).__name__}") from None


@dataclass(frozen=True)
class StoredArray:
    """One array of a data file.

    Attributes:
        name: its key. The key of a nested array is its path, such as "t0_fields/density".
        shape: its shape, as the program that wrote it sees it.
        read_slices: returns the elements at one slice for each axis.
        storage_order: the axes from the slowest to the fastest in the file. The default is C order.
        axes: the name of each axis, if the layout of the file determines it. Several may be "channel".
        verify_checksum: raises an exception for a damaged array, if `read_slices` does not.
        chunk_shape: the shape of the blocks that are decompressed as a whole, if there are any.
        defect: the reason why the array cannot be read, if there is one.
    """

    name: str
    shape: tuple[int, ...]
    read_slices: Callable[[Slices], NDArray[Any]]
    storage_order: tuple[int, ...] | None = None
    axes: tuple[str, ...] | None = None
    verify_checksum: Callable[[], object] | None = None
    chunk_shape: tuple[int, ...] | None = None
    defect: str | None = None

    @classmethod
    def create_unreadable(cls, name: str, defect: str) -> "StoredArray":
        """Return an entry that is listed with the arrays, and raises ValueError if it is read."""
        return cls(name, (), lambda _: np.empty(()), defect=defect)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def axis_order(self) -> tuple[int, ...]:
        """The axes from the slowest to the fastest in the file."""
        return self.storage_order or tuple(range(len(self.shape)))

    def read(self, slices: Slices = ()) -> NDArray[Any]:
        """Return the elements at `slices` of the leading axes. Raise ValueError unless they are numbers."""
        if self.defect:
            raise ValueError(f"{self.name} {self.defect}")
        slices = (*slices, *[slice(None)] * (len(self.shape) - len(slices)))
        with convert_read_errors(f"{self.name} is truncated or damaged in {self.name}[{_format_slices(slices)}]"):
            values = np.asarray(self.read_slices(slices))
        if values.dtype.kind not in "bfiuc" or not self.size:
            raise ValueError(f"{self.name} must hold finite numbers, but is {values.dtype} of shape {self.shape}")
        return values

    def reverse_axes(self) -> "StoredArray":
        """Return the transpose of an array in C order, for a writer that stores its first axis fastest."""
        return replace(
            self,
            shape=self.shape[::-1],
            chunk_shape=self.chunk_shape and self.chunk_shape[::-1],
            read_slices=lambda slices: np.transpose(self.read_slices(slices[::-1])),
            storage_order=tuple(reversed(range(len(self.shape)))),
        )

    def iterate_blocks(self) -> Iterator[Slices]:
        """Yield slices that cover the array in storage order, with at most `BLOCK_SIZE` elements each."""
        steps = [1] * len(self.shape)
        for axis in reversed(self.axis_order):
            steps[axis] = max(1, min(self.shape[axis], BLOCK_SIZE // math.prod(steps)))
        for starts in product(*(range(0, max(1, self.shape[axis]), steps[axis]) for axis in self.axis_order)):
            yield tuple(
                slice(start, min(start + steps[axis], self.shape[axis]))
                for axis, start in sorted(zip(self.axis_order, starts, strict=True))
            )

    def check_integrity(self) -> None:
        """Raise ValueError if the array does not match a checksum that `read` does not verify."""
        if self.verify_checksum:
            with convert_read_errors(f"{self.name} is truncated or damaged"):
                self.verify_checksum()

    def validate(self, max_magnitude: float = MAX_MAGNITUDE, part_index: int = 0, part_count: int = 1) -> None:
        """Raise ValueError, with the index, for an element that is not finite or exceeds `max_magnitude`.

        Only every `part_count`-th block is read, starting with the block `part_index`.
        """
        if part_index == 0:
            self.check_integrity()
        for slices in islice(self.iterate_blocks(), part_index, None, part_count):
            validate_values(self.name, self.read(slices), [part.start for part in slices], max_magnitude)


def validate_values(name: str, values: NDArray[Any], offsets: Sequence[int], max_magnitude: float) -> None:
    """Validate `values`, the block of the array `name` that starts at the index `offsets`."""
    if values.dtype.kind not in "fc":
        return
    limit = np.longdouble(max_magnitude)
    if values.dtype.kind == "f" and -limit <= values.min() and values.max() <= limit:  # both propagate NaN
        return
    magnitudes = np.abs(values)
    if magnitudes.max() <= limit:
        return
    index = np.unravel_index(np.argmin(magnitudes <= limit), values.shape)
    element = f"{name}[{', '.join(str(entry + offset) for entry, offset in zip(index, offsets, strict=True))}]"
    if not np.isfinite(values[index]):
        expected = "numbers" if values.dtype.kind == "c" else "real numbers"
        value = "NaN" if np.isnan(values[index]) else values[index]
        raise ValueError(f"{name} must hold finite {expected}, but {element} is {value}")
    magnitude = np.format_float_scientific(magnitudes[index], 2, unique=False)
    raise ValueError(f"{name} reaches {magnitude}, above the limit of {max_magnitude:.3g}, at {element}")


def _format_slices(slices: Slices) -> str:
    return ", ".join(":" if part.stop is None else f"{part.start or 0}:{part.stop}" for part in slices)
