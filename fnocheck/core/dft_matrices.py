"""Recognises the matrix of a discrete Fourier transform by its values."""

import numpy as np

from .arrays import Array

MIN_POINT_COUNT = 4
MAX_ROW_COUNT = 64

MAX_RESIDUAL = 1e-2
"""Relative to the largest entry. It admits a table that was rounded to half precision."""


def measure_lowest_frequency(matrix: Array, stride: int, size: int) -> float | None:
    """Return the lowest nonzero frequency of the rows of `matrix`, in cycles, or None unless all are sinusoids.

    A sequence is a sinusoid of the angular frequency w exactly if t[j+1] + t[j-1] = 2 cos(w) t[j]. The frequency need
    not be an integer, so a table on the wrong nodes is also recognised, and then fails the laws.

    Parameters:
        matrix: (rows, columns).
        stride: the distance between the columns of consecutive points.
        size: the number of points.
    """
    if size < MIN_POINT_COUNT or not matrix.size:
        return None
    rows = matrix[:MAX_ROW_COUNT].astype(complex)
    rows = rows.reshape(len(rows), -1, size, stride)
    scale = np.abs(rows).max()
    rows = rows[np.abs(rows).max(axis=(1, 2, 3)) > MAX_RESIDUAL * scale]
    centres = rows[:, :, 1:-1]
    neighbours = rows[:, :, 2:] + rows[:, :, :-2]
    energies = np.square(np.abs(centres)).sum(axis=(1, 2, 3), keepdims=True)
    if not len(rows) or not energies.all():
        return None
    factors = (neighbours * centres.conj()).real.sum(axis=(1, 2, 3), keepdims=True) / energies
    if not np.abs(neighbours - factors * centres).max() <= MAX_RESIDUAL * scale:
        return None
    cycles = np.arccos(np.clip(factors / 2, -1, 1)) * size / (2 * np.pi)
    return float(cycles[cycles > 0.2].min()) if (cycles > 0.2).any() else None


def is_dft_matrix(matrix: Array, stride: int, size: int) -> bool:
    """Return whether the rows of `matrix` are Fourier modes. A real basis with half waves is a DCT or a DST instead."""
    frequency = measure_lowest_frequency(matrix, stride, size)
    return frequency is not None and (frequency > 0.75 or bool(matrix.imag.any()))
