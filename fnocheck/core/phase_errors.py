"""A model of the errors that rounded phases cause in a DFT matrix, or in an FFT with a chirp such as ONNX Runtime's."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from .arrays import Array, Shape

MAX_PHASE_POINT_COUNT = 2048
"""A longer axis is allowed the errors of this length, so that the tolerance stays below 1% of a transform."""


@dataclass(frozen=True)
class PhaseErrors:
    """The phase 2 pi j k / n, with k < n, is below 2 pi j. Its rounding changes the entry by up to 2 pi j roundings.

    One part of that error is the same for all entries, because it comes from the factor 2 pi / n. The other is random.

    Attributes:
        relative_error: the size of each part, relative to the phase.
        seed: selects the random part.
    """

    relative_error: float
    seed: int

    def create_factors(self, shape: Shape, axes: Iterable[int]) -> Array:
        """Return factors with such errors along `axes`, which broadcast to `shape`."""
        generator = np.random.default_rng(self.seed)
        factors = np.ones((1,) * len(shape))
        indices = np.indices(shape, sparse=True)
        for axis in axes:
            phases = 2 * math.pi * indices[axis] * min(1, MAX_PHASE_POINT_COUNT / max(shape[axis], 1))
            factors = factors + self.relative_error * phases * (1 + generator.standard_normal(phases.shape))
        return factors
