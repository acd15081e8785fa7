"""The solver's transforms of a small batch on a torus, as NumPy's matrix products in the layout of `TorusBasis`."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .full_basis import get_mode_shape, list_wavenumbers

MAX_MATRIX_POINTS = 64
"""A matrix product is faster than an FFT only up to this many points on each axis."""

Matrix = NDArray[Any]


class MatrixTransform:
    """`synthesise_spectrum` and `analyse_values` on `grid` as NumPy's matrix products, for one `batch_shape`."""

    def __init__(self, batch_shape: tuple[int, ...], grid: tuple[int, ...]) -> None:
        mode_shape = get_mode_shape(grid)
        self._value_shape = (*batch_shape, *grid)
        self._coefficient_shape = (*batch_shape, *mode_shape)
        self._block_shapes = _list_block_shapes(mode_shape)
        *self._complex_synthesis, self._real_synthesis = _get_synthesis_matrices(grid)
        *self._complex_analysis, self._real_analysis = _get_analysis_matrices(grid)

    def synthesise(self, coefficients: Tensor) -> Tensor:
        """The Nyquist modes of `coefficients` must be 0."""
        array = self._transform_leading_axes(coefficients.numpy(), self._complex_synthesis)
        matrix = self._real_synthesis
        return torch.from_numpy(array.reshape(-1, len(matrix)).dot(matrix).reshape(self._value_shape))

    def analyse(self, values: Tensor) -> Tensor:
        matrix = self._real_analysis
        array = values.numpy(force=True).reshape(-1, len(matrix)).dot(matrix)
        array = self._transform_leading_axes(array, self._complex_analysis)
        return torch.from_numpy(array.reshape(self._coefficient_shape))

    def _transform_leading_axes(self, array: Matrix, matrices: list[Matrix]) -> Matrix:
        for matrix, shape in zip(matrices, self._block_shapes, strict=True):
            array = (matrix @ array.view(np.complex128).reshape(shape)).view(np.float64)
        return array


def _list_block_shapes(mode_shape: tuple[int, ...]) -> list[tuple[int, int, int]]:
    """Return for each axis but the last the shape of the complex coefficients that has this axis in the middle."""
    return [(-1, size, math.prod(mode_shape[axis + 1 :]) // 2) for axis, size in enumerate(mode_shape[:-1])]


@lru_cache(maxsize=64)
def _get_synthesis_matrices(grid: tuple[int, ...]) -> list[Matrix]:
    """Return a complex (points, modes) matrix for each leading axis, then a real (modes, points) one for the last."""
    *complex_matrices, waves = _compute_waves(grid)
    waves[:, 1:] *= 2  # the conjugate coefficients are not stored
    return [*complex_matrices, waves.conj().view(np.float64).T.copy()]


@lru_cache(maxsize=64)
def _get_analysis_matrices(grid: tuple[int, ...]) -> list[Matrix]:
    """Return a complex (modes, points) matrix for each leading axis, then a real (points, modes) one for the last."""
    *duals, last_duals = (waves.conj() / len(waves) for waves in _compute_waves(grid))
    return [*(matrix.T.copy() for matrix in duals), last_duals.view(np.float64)]


def _compute_waves(grid: tuple[int, ...]) -> list[Matrix]:
    """Return exp(i k x) on each axis, (points, complex modes)."""
    *leading_wavenumbers, last_wavenumbers = list_wavenumbers(get_mode_shape(grid))
    wavenumbers = [*leading_wavenumbers, last_wavenumbers[::2]]
    return [
        np.exp(2j * np.pi / size * (np.outer(np.arange(size), axis_wavenumbers) % size))
        for size, axis_wavenumbers in zip(grid, wavenumbers, strict=True)
    ]
