"""Verifies that the real part of a trigonometric polynomial is positive on the entire torus."""

import math

import torch
from torch import Tensor

from .fields import evaluate
from .points import Grid

MAX_CHECKED_POINTS = 2**24
"""The limit on the size of the grid on which a field is sampled."""


def validate_ellipticity(modes: Tensor, field: Tensor) -> None:
    """Raise ValueError unless Re a > 0 everywhere for each row of `field`, the coefficients (batch, modes) of a.

    A field passes if its mean exceeds the sum of its other amplitudes. Otherwise it is sampled on finer and finer
    grids, until its minimum there is not positive or exceeds the possible decrease between the grid points.
    """
    is_finite = field.isfinite().all(dim=1)
    if not bool(is_finite.all()):
        raise ValueError(f"the field of sample {int(is_finite.long().argmin())} is not finite")
    is_constant_mode = (modes == 0).all(dim=1)
    amplitudes = (field.abs() * ~is_constant_mode.to(field.device)).cpu()
    means = field[:, is_constant_mode].real.sum(dim=1).cpu()
    undecided = torch.nonzero(means <= amplitudes.sum(dim=1)).flatten()
    max_wavenumbers = modes.abs().amax(dim=0)
    grid_shape = (4 * max_wavenumbers).clamp(min=1)
    while len(undecided):
        point_count = math.prod(grid_shape.tolist())
        if point_count > MAX_CHECKED_POINTS:
            raise ValueError(
                f"the field of sample {int(undecided[0])} could not be shown to be elliptic (Re a > 0) "
                f"on up to {MAX_CHECKED_POINTS} points"
            )
        grid = Grid(grid_shape.tolist())
        chunks = undecided.split(max(1, 2**22 // point_count))
        minima = torch.cat([evaluate(modes, field[chunk], grid).real.flatten(1).amin(1).cpu() for chunk in chunks])
        if bool((minima <= 0).any()):
            index = int((minima <= 0).long().argmax())
            raise ValueError(
                f"the field of sample {int(undecided[index])} is not elliptic: Re a reaches {minima[index]:.3g}"
            )
        # The gradient vanishes at the true minimum, so the nearest grid point exceeds it by a second-order term.
        max_phase_changes = (math.pi * modes.abs().double() / grid_shape).sum(dim=1)
        margins = amplitudes[undecided] @ max_phase_changes.square() / 2
        undecided = undecided[minima <= margins]
        grid_shape = torch.where(max_wavenumbers > 0, 2 * grid_shape, 1)
