"""The batched methods of the baseline subjects in NumPy."""

from collections.abc import Callable

import numpy as np

from fnocheck.core.arrays import Array


def map_distinct_samples(function: Callable[[Array], Array], batch: Array) -> Array:
    """Return `function` of each sample of `batch`. It is called once for each distinct sample."""
    samples = {sample.tobytes(): sample for sample in batch}
    outputs = {key: function(sample) for key, sample in samples.items()}
    return np.stack([outputs[sample.tobytes()] for sample in batch])
