"""Determines on which nodes a data file samples u, and resamples it to the nodes of an operator."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ..picard.operators import Interval, Operator, Torus

_END_NODE_COUNT = 5
"""The number of nodes at each end of an axis that determine the kind of grid."""


def resample_trajectories(operator: Operator, u: Tensor) -> tuple[Tensor, list[str]]:
    """Apply `resample_to_nodes` to each spatial axis of `u`, (n, times, *grid), and describe each change."""
    notes = []
    for index in range(operator.dim):
        u, change = resample_to_nodes(operator, u, index + 2)
        if change:
            notes.append(f"On spatial axis {index + 1} {change}.")
    return u, notes


def resample_to_nodes(operator: Operator, u: Tensor, axis: int) -> tuple[Tensor, str | None]:
    """Return `u` on the operator's nodes along `axis`, with the same spacing, and a description of any change.

    The file's nodes are taken to be those for which u continues most smoothly across the boundary. The coordinates are
    ambiguous: linspace(0, 1, m) is also a grid without the endpoint, for a period of m / (m - 1).
    """
    if u.shape[axis] <= _END_NODE_COUNT:
        return u, None
    lines = u.movedim(axis, -1)
    ends = torch.cat([lines[..., :_END_NODE_COUNT], lines[..., -_END_NODE_COUNT:]], dim=-1).view(
        -1, 2 * _END_NODE_COUNT
    )
    noise_floor = 1e-14 * float(u.var())
    threshold = 1 / (1 + 8 / math.sqrt(len(ends)))  # below the ratio that noise alone can give
    if isinstance(operator, Torus):
        if _has_repeated_endpoint(ends, noise_floor, threshold):
            return u.narrow(axis, 0, u.shape[axis] - 1), "the last node repeats the first, and was dropped"
        return u, None
    ends = torch.cat([ends, ends.flip(1)])
    if isinstance(operator, Interval):
        if float(ends[:, 0].abs().max()) < 1e-6 * float(ends[:, 1].abs().max()):
            raise ValueError("u is 0 at both ends; the nodes of an interval must be the centres of its cells")
        return u, None
    sign = -1 if operator.boundary == "dirichlet" else 1
    # The roughness of the reflected values, if the nodes are the centres, all vertices, or the interior vertices.
    centres = threshold * (_compute_roughness(ends, (3, 2, 1, 0, 0, 1, 2, 3), (sign,) * 4) + noise_floor)
    vertices = _compute_roughness(ends, (3, 2, 1, 0, 1, 2, 3), (sign,) * 3) + noise_floor
    interior = _compute_roughness(ends, (2, 1, 0, 0, 0, 1, 2), (-1, -1, -1, 0)) + noise_floor if sign < 0 else math.inf
    if centres <= min(vertices, interior):
        return u, None
    if interior < vertices:
        lines = torch.nn.functional.pad(lines, (1, 1))
    description = "the nodes are the vertices of cells, and u was interpolated to their centres"
    return _interpolate_centres(lines, sign).movedim(-1, axis).contiguous(), description


def _has_repeated_endpoint(ends: Tensor, noise_floor: float, threshold: float) -> bool:
    """Return whether the last column of `ends`, the first and last values of periodic lines, repeats the first."""
    jump = float((ends[:, 0] - ends[:, -1]).square().mean())
    step = float(ends.diff()[:, [0, -1]].square().mean())
    without_endpoint = _compute_roughness(ends, (-4, -3, -2, -1, 0, 1, 2, 3))
    with_endpoint = _compute_roughness(ends, (-5, -4, -3, -2, 0, 1, 2, 3))
    # The ends are also equal if u is even about the face between them. Repeating a node smooths white noise.
    max_ratio = 10 if jump < 1e-6 * step else 1
    return jump + noise_floor < threshold * step and with_endpoint < max_ratio * without_endpoint


def _compute_roughness(ends: Tensor, indices: Sequence[int], first_signs: Sequence[int] = ()) -> float:
    """Return the mean square fourth difference of the columns `indices` of `ends`, relative to that of white noise."""
    selection = torch.eye(ends.shape[1], dtype=ends.dtype)[list(indices)]
    selection[: len(first_signs)] *= ends.new_tensor(first_signs)[:, None]
    stencils = selection.diff(4, dim=0)
    return float((ends @ stencils.T).square().mean(0).sum() / stencils.square().sum())


def _interpolate_centres(lines: Tensor, sign: int) -> Tensor:
    """Return the cosine (sign 1) or sine (sign -1) interpolant of the last axis, midway between its entries."""
    cell_count = lines.shape[-1] - 1
    spectrum = torch.fft.rfft(torch.cat([lines, sign * lines[..., 1:-1].flip(-1)], dim=-1))
    phases = torch.arange(cell_count + 1, dtype=lines.dtype) * (math.pi / (2 * cell_count))
    values: Tensor = torch.fft.irfft(spectrum * torch.exp(1j * phases))
    return values[..., :cell_count]
