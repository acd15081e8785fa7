"""Random fields with a flat spectrum, with which the claims measure a Fourier multiplier."""

from functools import lru_cache
from math import prod

import numpy as np

from fnocheck.core.arrays import Array, Shape

from . import fourier

MAX_CACHED_FIELD_SIZE = 2**9
"""A field of up to this many values is cached. The cache then holds at most 32 MiB."""

CACHED_NORMAL_COUNT = 2**13
"""Only the fields from this many leading values of a generator's stream are cached."""


class NoiseGenerator:
    """Draws fields from `np.random.RandomState(seed)`, whose stream is the same in every NumPy release.

    Each dtype runs the same cases, and seeding takes as long as a call of a small layer. So the first small fields
    come from a cache, which does not change their values.
    """

    def __init__(self, seed: int) -> None:
        self._seed = seed % 2**32
        self._cached_normal_count = 0
        self._random: np.random.RandomState | None = None

    @property
    def random(self) -> np.random.RandomState:
        """The underlying generator, in its state after all previous draws."""
        if self._random is None:
            self._random = np.random.RandomState(self._seed)
            self._random.standard_normal(self._cached_normal_count)
        return self._random

    def sample_field(self, shape: Shape, complex_data: bool) -> Array:
        """Return a new field, (channels, *grid), whose modes have random phases and equal magnitudes ±20%.

        Its root mean square is about 1. The magnitudes vary because, for real data, the phase of the mean and of a
        Nyquist mode is only a sign.
        """
        start = self._cached_normal_count
        stop = start + 2 * prod(shape)
        if self._random is not None or prod(shape) > MAX_CACHED_FIELD_SIZE or stop > CACHED_NORMAL_COUNT:
            return _flatten_spectrum(self.random.standard_normal((2, *shape)), complex_data)
        self._cached_normal_count = stop
        return _compute_cached_field(self._seed, start, shape, complex_data).copy()


@lru_cache(maxsize=4096)
def _compute_cached_field(seed: int, start: int, shape: Shape, complex_data: bool) -> Array:
    normals = _draw_leading_normals(seed)[start : start + 2 * prod(shape)]
    return _flatten_spectrum(normals.reshape(2, *shape), complex_data)


@lru_cache(maxsize=32)
def _draw_leading_normals(seed: int) -> Array:
    return np.random.RandomState(seed).standard_normal(CACHED_NORMAL_COUNT)


def _flatten_spectrum(normals: Array, complex_data: bool) -> Array:
    """Return a field with the phases of white noise, whose real and imaginary parts are `normals`, (2, *shape)."""
    real, imaginary = normals
    spectrum = fourier.compute_coefficients(real + 1j * imaginary if complex_data else real)
    random_magnitudes = np.abs(spectrum)
    flat_magnitudes = (5 + np.sin(1000 * random_magnitudes)) / (5 * real[0].size ** 0.5)
    return fourier.compute_values(spectrum * (flat_magnitudes / random_magnitudes), complex_data)
