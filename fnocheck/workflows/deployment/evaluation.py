"""The errors of a checkpoint on a file: their distribution, their spectrum and the worst samples."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor

from fnocheck import impl
from fnocheck.impl.lattice.points import Points

from .predictor import EvaluationBatch

QUANTILE_LEVELS = (0, 0.05, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99, 1)
WORST_SAMPLE_COUNT = 3


class ErrorSpectrum(BaseModel):
    """The mean square of the error and of the targets in each shell k - 1/2 <= |h| < k + 1/2, for k = 0, 1, ..."""

    error: list[float]
    target: list[float]


class Evaluation(BaseModel):
    """The content of evaluation.json.

    Attributes:
        relative_error: the mean over the samples of the relative L2 error.
        quantiles: the quantiles of that error, by level.
        sample_errors: that error for each sample, or None where the target is 0.
        worst_samples: the indices of the samples with the largest errors, in descending order of the error.
        spectrum: None for scattered queries.
        notes: sentences on how the file was read.
    """

    format: Literal[1] = 1
    relative_error: float
    quantiles: dict[str, float]
    sample_count: int
    worst_samples: list[int]
    notes: list[str]
    spectrum: ErrorSpectrum | None
    sample_errors: list[float | None]


@dataclass(frozen=True)
class WorstSample:
    """The frame with the largest error of one sample. `prediction` and `target` have the shape of `points`."""

    index: int
    relative_error: float
    frame_label: str
    prediction: Tensor
    target: Tensor
    points: Points | None


def evaluate_batches(batches: Iterable[EvaluationBatch], notes: list[str]) -> tuple[Evaluation, list[WorstSample]]:
    """Measure the errors of `batches`. Raise ValueError if a prediction is not finite, or every target is 0."""
    errors: list[float] = []
    worst_samples: list[WorstSample] = []
    energies = None
    for batch in batches:
        differences = batch.predictions - batch.targets
        error_norms = _compute_frame_norms(differences)
        if not bool(error_norms.isfinite().all()):
            index = len(errors) + int(error_norms.sum(dim=1).isfinite().long().argmin())
            raise ValueError(f"the prediction for sample {index} is not finite")
        target_norms = _compute_frame_norms(batch.targets).norm(dim=1)
        batch_errors = torch.where(target_norms > 0, error_norms.norm(dim=1) / target_norms, math.nan)
        worst_samples += _find_worst_samples(batch, batch_errors, error_norms, len(errors))
        worst_samples = sorted(worst_samples, key=lambda sample: -sample.relative_error)[:WORST_SAMPLE_COUNT]
        errors += batch_errors.tolist()
        if batch.points:
            sums = torch.stack([_sum_shell_energies(values, batch.points) for values in (differences, batch.targets)])
            energies = sums if energies is None else energies + sums
    defined_errors = [error for error in errors if not math.isnan(error)]
    if not defined_errors:
        raise ValueError(f"the targets of all {len(errors)} samples are 0, so the relative error is undefined")
    if zero_count := len(errors) - len(defined_errors):
        notes = [*notes, f"{zero_count} samples have the target 0, and no relative error."]
    spectrum = None
    if energies is not None:
        error_energies, target_energies = (energies / len(errors)).tolist()
        spectrum = ErrorSpectrum(error=error_energies, target=target_energies)
    evaluation = Evaluation(
        relative_error=float(np.mean(defined_errors)),
        quantiles={f"{level:g}": float(np.quantile(defined_errors, level)) for level in QUANTILE_LEVELS},
        sample_count=len(errors),
        worst_samples=[sample.index for sample in worst_samples],
        notes=notes,
        spectrum=spectrum,
        sample_errors=[None if math.isnan(error) else error for error in errors],
    )
    return evaluation, worst_samples


def _find_worst_samples(
    batch: EvaluationBatch, relative_errors: Tensor, frame_errors: Tensor, first_index: int
) -> Iterator[WorstSample]:
    """Yield the worst samples of `batch`. `relative_errors` is NaN for a target of 0."""
    for index in relative_errors.nan_to_num(-1).argsort(descending=True)[:WORST_SAMPLE_COUNT].tolist():
        frame = int(frame_errors[index].argmax())
        if relative_errors[index] >= 0:
            yield WorstSample(
                index=first_index + index,
                relative_error=float(relative_errors[index]),
                frame_label=batch.frame_labels[frame],
                prediction=batch.predictions[index, frame].clone(),
                target=batch.targets[index, frame].clone(),
                points=batch.points,
            )


def _compute_frame_norms(values: Tensor) -> Tensor:
    """Return the float64 norms, (samples, frames), of `values`, (samples, frames, ...)."""
    parts = torch.view_as_real(values) if values.is_complex() else values
    norms: Tensor = torch.linalg.vector_norm(parts.flatten(2), dim=2, dtype=torch.float64)
    return norms


def _sum_shell_energies(values: Tensor, points: Points) -> Tensor:
    """Return the mean square of `values` in each shell, averaged over the frames and summed over the samples."""
    transform = torch.fft.fftn if values.is_complex() else torch.fft.rfftn
    coefficients = transform(values.flatten(0, 1), dim=tuple(range(1, values.ndim - 1)), norm="forward")
    energies = torch.view_as_real(coefficients).double().square_().sum(dim=0).sum(dim=-1) / values.shape[1]
    if not values.is_complex():  # these bins also stand for their conjugates, which are in the same shell
        energies[..., 1 : (values.shape[-1] + 1) // 2] *= 2
    shell_indices = _get_shell_indices(points).view(points.shape)[..., : energies.shape[-1]]
    return shell_indices.flatten().bincount(energies.flatten())


@lru_cache(maxsize=1)
def _get_shell_indices(points: Points) -> Tensor:
    """Return the rounded |h| of each FFT bin. A bin of a lattice stands for the shortest mode that falls into it."""
    if isinstance(points, impl.Grid):
        wavenumbers = [torch.fft.fftfreq(size, 1 / size, dtype=torch.float64) for size in points.shape]
        return torch.stack(torch.meshgrid(wavenumbers, indexing="ij")).square().sum(0).sqrt().round().long().flatten()
    squares = torch.full([points.size], math.inf, dtype=torch.float64)
    squares[0] = 0
    bound = math.ceil(2 * points.size ** (1 / points.dim))
    for component in points.generating_vector:
        previous_squares = squares
        for wavenumber in range(-bound, bound + 1):
            squares = torch.minimum(squares, previous_squares.roll(wavenumber * component) + wavenumber**2)
    return squares.sqrt().round().clamp(max=bound + 1).long()
