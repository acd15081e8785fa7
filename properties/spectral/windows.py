"""The set of modes that a layer retains, which a subject declares in `mode_window`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fnocheck.core.arrays import Array, Shape

from ..engine.interface import ModeWindow
from ..fourier import list_box_modes

_SCAN_FACTOR = 8
"""A window that extends to this many times the largest mode count along an axis is unbounded on that axis."""


@dataclass(frozen=True)
class Window:
    """The window of one layer.

    Attributes:
        declaration: the subject's `mode_window`. None means "box".
    """

    declaration: ModeWindow | None
    n_modes: Shape
    complex_data: bool

    @property
    def is_box(self) -> bool:
        return self.declaration in (None, "box")

    def select_modes(self, modes: Array, with_edges: bool) -> Array:
        """Return which of `modes`, (..., d), must pass or, `with_edges`, pass under some convention.

        For real data, a mode k with a positive last frequency also determines -k.
        """
        is_selected = self._evaluate_declaration(modes, with_edges)
        if self.complex_data or self.is_box:
            return is_selected
        is_mirror_selected = self._evaluate_declaration(-modes, with_edges)
        return np.asarray((is_selected & (modes[..., -1] >= 0)) | (is_mirror_selected & (modes[..., -1] <= 0)))

    def list_modes(self, grid: Shape) -> Array:
        """Return the modes, (count, d), that pass under some convention. `grid` limits an unbounded window."""
        if self.is_box:
            return list_box_modes(self.max_frequencies)
        modes = list_box_modes(tuple(max(k, side // 2) for k, side in zip(self.max_frequencies, grid, strict=True)))
        return np.asarray(modes[self.select_modes(modes, with_edges=True)])

    @property
    def max_frequencies(self) -> Shape:
        """The largest frequency on each axis that has a weight of its own."""
        return tuple(max(-lowest, highest) for lowest, highest in self._frequency_ranges)

    @property
    def min_grid(self) -> Shape:
        """The smallest grid on which each weight has its own bin."""
        sides = [highest - lowest + 1 for lowest, highest in self._frequency_ranges]
        return (*sides[:-1], sides[-1] if self.complex_data else 2 * self.max_frequencies[-1] + 1)

    @cached_property
    def _frequency_ranges(self) -> list[tuple[int, int]]:
        """The lowest and the highest frequency of the window along each axis, or those of the box if it has none."""
        ranges = [(-(count // 2), count // 2) for count in self.n_modes]
        if self.is_box:
            return ranges
        limit = _SCAN_FACTOR * max(self.n_modes)
        frequencies = np.arange(-limit, limit + 1)
        for axis, unit_vector in enumerate(np.eye(len(ranges), dtype=int)):
            retained = frequencies[self._evaluate_declaration(np.outer(frequencies, unit_vector), with_edges=True)]
            if retained.size and np.abs(retained).max() < limit:
                ranges[axis] = int(retained.min()), int(retained.max())
        return ranges

    def _evaluate_declaration(self, modes: Array, with_edges: bool) -> Array:
        counts = np.array(self.n_modes)
        if callable(self.declaration):
            mode_list = modes.reshape(-1, len(counts))
            mask = np.asarray(self.declaration(mode_list.copy(), self.n_modes))
            return validate_mask("mode_window", mask, (len(mode_list),)).reshape(modes.shape[:-1])
        if self.declaration == "blocks":
            block_sizes = (counts + 1) // 2
            is_in_range = (-block_sizes <= modes) & (modes < block_sizes)
            if not self.complex_data:
                is_in_range[..., -1] &= modes[..., -1] >= 0
        else:
            is_in_range = 2 * np.abs(modes) < counts + with_edges
        return np.asarray(is_in_range.any(axis=-1) if self.declaration == "cross" else is_in_range.all(axis=-1))


def validate_mask(name: str, mask: Array, shape: Shape) -> Array:
    """Return `mask`, a result of the subject's method `name`. Raise ValueError unless it is boolean and has `shape`."""
    if mask.shape != shape or mask.dtype != bool:
        raise ValueError(f"{name} must return a boolean array of shape {shape}, got {mask.dtype} of shape {mask.shape}")
    return mask
