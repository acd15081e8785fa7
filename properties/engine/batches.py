"""Checks that each sample of a batch gets the output that it gets alone."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from fnocheck.core.causes import Cause

from .measurements import Array, Inequality, checked, require_inequality, sup
from .unsupported import suppress_unsupported

BATCH_SIZES = (*range(2, 21), 24, 32, 33, 48, 50, 64, 65, 100, 128, 129, 256, 257)
"""Every size that may equal a channel count or a small grid's side, and both sides of the usual chunk sizes."""


def compare_batches(
    subject: object,
    apply_batch: Callable[[Array], object],
    samples: Sequence[Array],
    outputs: Sequence[Array],
    batch_sizes: Iterable[int],
    tolerance: float,
    norm: Callable[[Array], float] = sup,
) -> Iterator[Inequality]:
    """Yield one comparison for each batch size that the subject supports.

    Parameters:
        apply_batch: maps (batch_size, *sample shape) to (batch_size, *output shape).
        samples: at least two distinct inputs. A batch draws from them so that adjacent samples differ.
        outputs: the output for each sample alone.
        norm: measures the error of one sample.

    Raises:
        ViolationError: with the cause `batch`, if an error exceeds `tolerance`.
    """
    inputs = np.stack(samples)
    expected_outputs = np.stack(outputs)
    sample_count = len(samples)
    for batch_size in batch_sizes:
        strides = np.random.default_rng(batch_size).integers(1, sample_count, batch_size)
        strides[:sample_count] = 1
        indices = (np.cumsum(strides) - 1) % sample_count
        expected = expected_outputs[indices]
        with suppress_unsupported(subject):
            errors = checked(apply_batch(inputs[indices]), expected.shape, np.iscomplexobj(expected)) - expected
            index = int(np.abs(errors).reshape(batch_size, -1).max(axis=1).argmax())
            label = f"sample {index} of a batch of {batch_size} against the same sample alone"
            yield require_inequality(Inequality(label, norm(errors[index]), tolerance), Cause.BATCH)
