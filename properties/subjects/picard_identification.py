"""The identification of an equation from data, and the cutting of trajectories into samples, as a subject."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch

from ..engine.measurements import Array
from .base import to_array
from .picard_batches import BatchSubject


class IdentificationSubject(BatchSubject):
    """These run in float64 on the CPU, whatever device the model is trained on."""

    def identify_equation(
        self,
        t: Array,
        u: Array,
        arguments: Array,
        known_lengths: Sequence[bool],
        diffusion: float | None,
        queries: tuple[Array, Array, Array] | None = None,
    ) -> tuple[Array, float, Array, tuple[float, float]]:
        """Return F at `arguments`, the diffusion, the lengths, and the standard errors of F and the diffusion.

        With `queries` (points, times and targets), only u[:, 0] is used. An unknown length starts from 1.
        """
        picard = self.library.picard
        operator = self._create_operator(u.ndim - 2)
        lengths = tuple(length if known else 1 for length, known in zip(operator.lengths, known_lengths, strict=True))
        data = picard.snapshots.Snapshots(torch.tensor(t), torch.tensor(u))
        if queries is not None:
            points, times, targets = queries
            data = self.library.Samples(*map(torch.tensor, (u[:, 0], points * operator.lengths, times, targets)))
        reference = replace(operator, lengths=lengths, diffusion=1)
        generator = torch.Generator().manual_seed(0)
        value_range = float(u.min()), float(u.max())
        fit = self.library.identify_equation(reference, data, value_range, known_lengths, diffusion, generator)
        values = to_array(fit.compute_reaction(torch.tensor(arguments)))
        errors = (fit.reaction_error, fit.diffusion_error)
        return values, fit.operator.diffusion, fit.operator.lengths, errors

    def denoise_fields(self, fields: Array) -> Array:
        """Return the estimate of `fields`, (n, *grid), from which the equation is solved."""
        operator = self._create_operator(fields.ndim - 1)
        return to_array(
            self.library.picard.identification.windows.denoise_fields(operator, torch.tensor(fields), math.inf)
        )

    def cut_samples(self, t: Array, u: Array, horizon: float, sample_count: int, query_count: int) -> tuple[Array, ...]:
        """Return the inputs, points (as fractions of the sides), times and targets of `Snapshots.draw_samples`."""
        operator = self._create_operator(u.ndim - 2)
        generator = torch.Generator().manual_seed(0)
        snapshots = self.library.picard.snapshots.Snapshots(torch.tensor(t), torch.tensor(u))
        samples = snapshots.draw_samples(operator, horizon, sample_count, query_count, generator)
        return (
            to_array(samples.inputs),
            to_array(samples.x) / operator.lengths,
            to_array(samples.t),
            to_array(samples.targets),
        )
