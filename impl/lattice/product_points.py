"""Evaluates a Fourier series axis by axis at points that are the product of one list of coordinates for each axis."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor


def find_axis_coordinates(coordinates: Tensor, modes: Tensor) -> list[Tensor] | None:
    """Return the coordinates on each axis if `coordinates`, (*shape, d), is their product, and otherwise None.

    The result is also None if the box around `modes` has more entries than `shape` on an axis, or if d = 1. Direct
    sums then need less memory, or are the same algorithm.
    """
    dim = coordinates.shape[-1]
    if dim < 2 or coordinates.ndim != dim + 1:
        return None
    box_shape = (modes.amax(dim=0) - modes.amin(dim=0) + 1).tolist()
    if any(mode_count > size for mode_count, size in zip(box_shape, coordinates.shape, strict=False)):
        return None
    axes = []
    for axis, component in enumerate(coordinates.unbind(-1)):
        lines = component.movedim(axis, 0).flatten(1)
        if not bool((lines == lines[:, :1]).all()):
            return None
        axes.append(lines[:, 0])
    return axes


def synthesise_on_product(coefficients: Tensor, modes: Tensor, axes: Sequence[Tensor]) -> Tensor:
    """Return `synthesise_at` for the product of `axes`. The cost per point is that of the modes on one axis."""
    pairs = coefficients.reshape(len(modes), 2, -1)
    min_modes = modes.amin(dim=0)
    box_indices = (modes - min_modes).to(pairs.device)
    box_shape = (modes.amax(dim=0) - min_modes + 1).tolist()
    complex_coefficients = torch.complex(pairs[:, 0], pairs[:, 1])
    values = complex_coefficients.new_zeros(*box_shape, pairs.shape[-1])
    values = values.index_put(box_indices.unbind(1), complex_coefficients)

    def compute_waves(axis: int) -> Tensor:
        wavenumbers = int(min_modes[axis]) + torch.arange(box_shape[axis], dtype=torch.float64, device=pairs.device)
        turns = torch.outer(axes[axis].to(wavenumbers) % 1, wavenumbers)
        return torch.exp(2j * math.pi * (turns - turns.round())).to(values.dtype)

    for axis in range(1, len(axes)):
        values = torch.tensordot(compute_waves(axis), values, dims=([1], [axis])).movedim(0, axis)
    waves = compute_waves(0)  # only the real part of the last product is needed
    real_values = torch.cat([waves.real, -waves.imag], dim=1) @ torch.cat([values.real, values.imag]).flatten(1)
    return real_values.view(-1, pairs.shape[-1])
