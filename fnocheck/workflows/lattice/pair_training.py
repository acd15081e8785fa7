"""Trains and evaluates a lattice FNO on pairs that are read from a file batch by batch."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from fnocheck.impl.arguments import check_size_limit
from fnocheck.impl.data.pairs import FilePairs
from fnocheck.impl.lattice.grid_model import GridFNO
from fnocheck.impl.lattice.model import LatticeFNO
from fnocheck.impl.lattice.points import Points
from fnocheck.impl.lattice.training import MAX_STEP_VALUES, list_widths
from fnocheck.impl.training.schedule import Schedule
from fnocheck.impl.training.trainer import Trainer

_EVALUATION_VALUE_COUNT = 2**16
_MIN_RELATIVE_NORM = 0.05
"""In the loss, a target counts as having at least this fraction of the typical norm."""


@dataclass(frozen=True)
class PairSubset:
    """The pairs of a file with these `indices`, on these `points`."""

    pairs: FilePairs
    indices: Tensor
    points: Points

    def __len__(self) -> int:
        return len(self.indices)

    def read(self) -> tuple[Tensor, Tensor]:
        """Return all inputs and targets, each (pairs, channels, *grid)."""
        return self.pairs.read(self.indices)

    def limit_size(self, value_count: int, min_pair_count: int = 1) -> "PairSubset":
        """Return evenly spaced pairs with about `value_count` values in all."""
        count = min(len(self), max(min_pair_count, value_count // self.pairs.values_per_pair))
        return replace(self, indices=self.indices[torch.arange(count) * len(self) // count])


def create_pair_trainer(model: LatticeFNO, subset: PairSubset, schedule: Schedule, target_scales: Tensor) -> Trainer:
    """Return a trainer that reads only the pairs that this process needs for each step.

    The loss of a `GridFNO` is the mean relative error of a pair, after a random combination of the symmetries, with
    each channel divided by its entry of `target_scales`. That of another model is the loss of `lattice_trainer`.

    Parameters:
        model: the model, which is trained in place.
        subset: the training pairs.
        schedule: the hyperparameters.
        target_scales: the root mean square of each channel of the targets, (channels,).
    """
    widths = list_widths(model)
    batch_point_count = min(schedule.batch, len(subset)) * subset.points.size
    check_size_limit("batch x points x the sum of the widths", batch_point_count * sum(widths), MAX_STEP_VALUES)
    device = next(model.parameters()).device
    mean_squared_norm = float(target_scales.double().square().sum()) * subset.points.size
    scales = torch.where(target_scales > 0, target_scales, target_scales.max()).to(device, torch.float32)[:, None]

    @lru_cache(maxsize=1)
    def draw_flags(epoch: int, symmetry_count: int) -> Tensor:
        random = np.random.default_rng([schedule.seed, epoch, 1])
        return torch.from_numpy(random.integers(2, size=(len(subset), symmetry_count), dtype=bool))

    def compute_loss(sample_indices: Tensor) -> Tensor:
        a, u = (values.to(device) for values in subset.pairs.read(subset.indices[sample_indices]))
        if not isinstance(model, GridFNO):
            residual = model(a) - u
            squares = (torch.view_as_real(residual) if residual.is_complex() else residual).square()
            return squares.sum() / (mean_squared_norm * len(a))
        flags = draw_flags(len(trainer.history), len(model.domain.symmetries))[sample_indices]
        residual = model.predict_augmented(a, flags.tolist()) - u
        errors, norms = (torch.linalg.vector_norm(values.flatten(2) / scales, dim=(1, 2)) for values in (residual, u))
        relative_errors: Tensor = errors / norms.clamp(min=_MIN_RELATIVE_NORM * math.sqrt(u[0].numel()))
        return relative_errors.mean()

    trainer = Trainer(model, compute_loss, len(subset), schedule)
    return trainer


@torch.no_grad()
def compute_pair_norms(model: LatticeFNO, subset: PairSubset) -> tuple[Tensor, Tensor]:
    """Return the Euclidean norms of the error and of the target for each pair, in float64 on the CPU."""
    device = next(model.parameters()).device
    norms = []
    for a, u in subset.pairs.iterate_batches(subset.indices, _EVALUATION_VALUE_COUNT):
        residual = model(a.to(device), subset.points).cpu() - u
        norms.append(torch.stack([residual, u]).abs().double().flatten(2).norm(dim=2))
    errors, target_norms = torch.cat(norms, dim=1)
    return errors, target_norms
