"""Checks the batched form of a layer, which is its attribute `apply_batch`."""

from collections.abc import Iterable, Iterator
from functools import partial

from fnocheck.core.causes import Cause

from .. import fourier
from ..engine.batches import compare_batches
from ..engine.measurements import Array, Inequality, require_inequality
from . import invariants
from .probe import Probe


def create_samples(probe: Probe, sample_count: int) -> list[Array]:
    """Return noise fields that differ in amplitude and mean, so that a batch's statistics differ from a sample's."""
    return [
        (probe.sample_noise() + (-1) ** index * index / sample_count) / (1 + index % 3) for index in range(sample_count)
    ]


def check_batches(probe: Probe, batch_sizes: Iterable[int], sample_count: int) -> Iterator[Inequality]:
    """Compare batches of each of `batch_sizes`, drawn from `sample_count` inputs, with those inputs alone."""
    if not probe.has_batches:
        raise NotImplementedError("the layer has no apply_batch")
    out_shape = probe.case.out_shape
    samples = create_samples(probe, sample_count)
    outputs = [probe.apply(sample, out_shape) for sample in samples]
    # A layer with less precision than it declares fails the precision claim, and rounds differently in a batch.
    probe = probe.with_tolerance_mode(relaxed=probe.is_linear and not invariants.compare_superposition(probe).holds)
    repetition = probe.compare_outputs("the same input twice", probe.apply(samples[0], out_shape), outputs[0])
    require_inequality(repetition, Cause.HISTORY)
    apply_batch = partial(probe.apply_batch, out_shape=out_shape)
    tolerance = float(repetition.bound)
    comparisons = list(
        compare_batches(probe.subject, apply_batch, samples, outputs, batch_sizes, tolerance, fourier.compute_rms)
    )
    if not comparisons:
        raise NotImplementedError("the layer supports no batch of more than one sample")
    yield from comparisons
