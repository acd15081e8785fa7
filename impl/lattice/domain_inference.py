"""Infers the padding, the normalisation and the symmetries of a `GridDomain` from pairs of fields."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise, product

import torch
from torch import Tensor

from .domain import GridDomain, Symmetry

DEFAULT_PADDING = 0.25

MAX_ERROR_RATIO = 1.15
"""A symmetry is accepted if it raises a model's error by at most this factor."""

_MIN_AXIS_SIZE = 6
_MAX_RESIDUAL_RATIO = 0.5


def infer_domain(a: Tensor, u: Tensor, padding: float | None = None) -> GridDomain:
    """Return the domain, without symmetries, of the inputs `a` and the targets `u`, (samples, channels, *grid).

    `padding` applies to every axis. By default, only the axes on which `a` or `u` is not periodic are padded.
    """
    axes = range(2, a.ndim)
    if padding is None:
        fractions = [0.0 if is_periodic(a, axis) and is_periodic(u, axis) else DEFAULT_PADDING for axis in axes]
    else:
        fractions = [padding] * len(axes)
    is_residual = False
    if a.shape[1] >= u.shape[1]:
        difference = u - a[:, : u.shape[1]]
        ratios = torch.tensor(_compute_moments(difference)[1]) / torch.tensor(_compute_moments(u)[1])
        is_residual = float(ratios.log().mean().exp()) < _MAX_RESIDUAL_RATIO
        u = difference if is_residual else u
    input_means, input_scales = _compute_moments(a)
    output_means, output_scales = _compute_moments(u)
    return GridDomain(
        padding=tuple(
            math.ceil(fraction * size - 1e-9) / size for fraction, size in zip(fractions, a.shape[2:], strict=True)
        ),
        offsets=(0.0,) * len(axes),
        input_means=input_means,
        input_scales=input_scales,
        output_means=output_means,
        output_scales=output_scales,
        is_residual=is_residual,
    )


def is_periodic(values: Tensor, axis: int) -> bool:
    """Return whether no channel of `values` has a jump or a kink between the last and the first point of `axis`.

    The first and second differences across that point are compared with those beside it and those of the whole axis.
    """
    if values.shape[axis] < _MIN_AXIS_SIZE:
        return True
    lines = values.movedim((1, axis), (0, -1)).flatten(1, -2).double()
    max_ratio = 2 + 16 / math.sqrt(lines.shape[1])
    rounding = (4 * torch.finfo(values.dtype).eps) ** 2 * lines.square().mean(dim=(1, 2))
    for order in (1, 2):
        squares = torch.cat([lines, lines[..., :order]], dim=-1).diff(order).square().mean(dim=1)
        interior = squares[:, :-order]
        reference = torch.stack([interior[:, 0], interior[:, -1], interior.mean(dim=1), rounding]).amax(dim=0)
        if bool((squares[:, -order:].mean(dim=1) > max_ratio * reference).any()):
            return False
    return True


def add_symmetries(domain: GridDomain, predict: Callable[[Tensor], Tensor], a: Tensor, u: Tensor) -> GridDomain:
    """Return `domain` with the reflections and exchanges of axes that held-out pairs confirm.

    `predict` was trained without symmetries and without the pairs `a` and `u`. A candidate is confirmed if the images
    of the pairs are predicted about as well as the pairs. A model that explains too little of `u` confirms none.
    """
    scales = torch.tensor(domain.output_scales, device=u.device).view(-1, *[1] * (u.ndim - 2))

    def compute_errors(inputs: Tensor, targets: Tensor) -> Tensor:
        return ((predict(inputs) - targets) / scales).square()

    def compute_mean_norm(squares: Tensor) -> float:
        return float(squares.flatten(1).mean(dim=1).sqrt().mean())

    error = compute_mean_norm(compute_errors(a, u))
    if not 0 < error < _MAX_RESIDUAL_RATIO:
        return domain

    def compute_ratio(symmetry: Symmetry, offset: float) -> float:
        inputs, targets = (symmetry.sign * symmetry.move_values(values) for values in (a, u))
        if offset or len(symmetry.axes) > 1:
            return compute_mean_norm(compute_errors(inputs, targets)) / error
        # The image of the point k is n - k. That of the point 0 is missing, unless the axis is periodic.
        dim = 2 + symmetry.axes[0]
        inputs, targets = (values.roll(1, dim) for values in (inputs, targets))
        if not domain.padding[dim - 2]:
            return compute_mean_norm(compute_errors(inputs, targets)) / error
        inputs.select(dim, 0).copy_(inputs.select(dim, 1))
        return compute_mean_norm(compute_errors(inputs, targets).narrow(dim, 1, u.shape[dim] - 1)) / error

    axes = range(len(domain.padding))
    exchanges = [
        (i, j) for i, j in pairwise(axes) if (a.shape[2 + i], domain.padding[i]) == (a.shape[2 + j], domain.padding[j])
    ]
    offsets = list(domain.offsets)
    symmetries = []
    candidate_axes: list[tuple[int] | tuple[int, int]] = [*((axis,) for axis in axes), *exchanges]
    for moved_axes in candidate_axes:
        candidates = product((Symmetry(moved_axes), Symmetry(moved_axes, -1)), (0.0, 0.5)[: 3 - len(moved_axes)])
        ratios = {candidate: compute_ratio(*candidate) for candidate in candidates}
        symmetry, offset = min(ratios, key=ratios.__getitem__)
        if ratios[symmetry, offset] <= MAX_ERROR_RATIO:
            symmetries.append(symmetry)
            if len(moved_axes) == 1:
                offsets[moved_axes[0]] = offset
    return replace(domain, offsets=tuple(offsets), symmetries=tuple(symmetries))


def _compute_moments(values: Tensor) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Return the mean and the standard deviation of each channel. The scale of a constant channel is its size, or 1."""
    deviations, means = torch.std_mean(values.transpose(0, 1).flatten(1).double(), dim=1, correction=0)
    is_constant = deviations <= torch.finfo(values.dtype).eps * means.abs()
    scales = torch.where(is_constant, torch.where(means != 0, means.abs(), 1), deviations)
    return tuple(means.tolist()), tuple(scales.tolist())
