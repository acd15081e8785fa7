"""Interpolates fields from one grid of a domain to another."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor


def compute_positions(size: int, new_size: int, offset: float) -> Tensor:
    """Return the points of an axis with `new_size` points, where point k of the `size` old ones is at k / `size`.

    On both axes, the point k of n has the coordinate (k + `offset`) / n.
    """
    return (torch.arange(new_size, dtype=torch.float64) + offset) / new_size - offset / size


def interpolate_field(values: Tensor, positions: Sequence[Tensor], is_periodic: Sequence[bool]) -> Tensor:
    """Evaluate `values`, (batch, channels, *grid), at the results of `compute_positions` for each axis.

    The interpolant is trigonometric along a periodic axis. Along another it is linear, and constant beyond the ends.
    """
    for axis_positions, is_axis_periodic in zip(positions, is_periodic, strict=True):
        lines = values.movedim(2, -1)
        interpolate = _interpolate_periodic if is_axis_periodic else _interpolate_linear
        values = interpolate(lines, axis_positions.to(values.device))
    return values


def _interpolate_periodic(lines: Tensor, positions: Tensor) -> Tensor:
    """Shift the spectrum to the first of the equally spaced `positions`, and add each mode to its bin among them."""
    size = lines.shape[-1]
    wavenumbers = torch.arange(-(size // 2), size // 2 + 1, device=lines.device)
    weights = torch.where(2 * wavenumbers.abs() == size, 0.5, 1) * torch.exp(2j * math.pi * wavenumbers * positions[0])
    coefficients = torch.fft.fft(lines, norm="forward")[..., wavenumbers % size]
    spectrum = coefficients.new_zeros(*lines.shape[:-1], len(positions))
    spectrum.index_add_(-1, wavenumbers % len(positions), coefficients * weights.to(coefficients))
    values: Tensor = torch.fft.ifft(spectrum, norm="forward")
    return values if lines.is_complex() else values.real


def _interpolate_linear(lines: Tensor, positions: Tensor) -> Tensor:
    last_index = lines.shape[-1] - 1
    indices = (positions * lines.shape[-1]).clamp(0, last_index)
    lower_indices = indices.long()
    upper_indices = (lower_indices + 1).clamp(max=last_index)
    return torch.lerp(lines[..., lower_indices], lines[..., upper_indices], indices.frac().to(lines))
