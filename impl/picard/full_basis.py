"""The basis of the solver, which has every mode that a grid resolves."""

import math
from functools import lru_cache
from itertools import product
from types import EllipsisType

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..caching import cache_tensors
from .basis import CPU_FLOAT64, Basis, get_basis
from .operators import Operator, Torus


class TorusBasis(Basis):
    """The layout of one real FFT over all axes, with real and imaginary parts interleaved on the last axis.

    Without a cutoff this is faster than one transform per axis. `mask` is 0 on the Nyquist modes, which the grid does
    not resolve.

    Attributes:
        wavevectors: the angular frequencies of each complex coefficient, (*complex modes, d).
        multiplicities: 2 for a complex coefficient whose conjugate is not stored, 0 for a Nyquist mode, otherwise 1.
    """

    def __init__(self, operator: Torus, grid: tuple[int, ...]) -> None:
        super().__init__(operator, grid, cutoff=0)
        del self.mean_squares  # it has the layout of the base class, and the solver does not use it
        wavenumbers = list(map(torch.from_numpy, list_wavenumbers(get_mode_shape(grid))))
        modes = torch.stack(torch.meshgrid(wavenumbers, indexing="ij"), -1)[..., ::2, :].double()
        is_resolved = (2 * modes.abs() < modes.new_tensor(grid)).all(dim=-1).double()
        self.multiplicities = is_resolved * (1 + modes[..., -1].sign())
        self.wavevectors = modes * modes.new_tensor([2 * math.pi / length for length in operator.lengths])
        self.mask = is_resolved.repeat_interleave(2, -1)
        self.base_eigenvalues = self.wavevectors.square().sum(-1).repeat_interleave(2, -1)
        self.eigenvalues = operator.diffusion * self.base_eigenvalues ** (operator.order / 2)

    def analyse(self, values: Tensor) -> Tensor:
        return analyse_values(values, self.grid)

    def synthesise(self, coefficients: Tensor) -> Tensor:
        return synthesise_spectrum(coefficients, self.grid)

    def evaluate_functions(self, x: Tensor, like: Tensor = CPU_FLOAT64) -> Tensor:
        x = self._validate_points(x.to(like.device, torch.float64))
        dim = len(self.grid)
        values = self.multiplicities.to(x).to(torch.complex128)
        for axis, frequencies in enumerate(self.wavevectors.to(x).unbind(-1)):
            axis_frequencies = frequencies[tuple(slice(None if index == axis else 1) for index in range(dim))]
            angles = x[(..., axis, *[None] * dim)] * axis_frequencies
            values = values * torch.complex(angles.cos(), -angles.sin())
        return torch.view_as_real(values).flatten(-2).to(like)


def analyse_values(values: Tensor, grid: tuple[int, ...]) -> Tensor:
    """Map `values`, (..., *grid), to coefficients in the layout of the `TorusBasis` of `grid`."""
    spectrum: Tensor = torch.fft.rfftn(values, grid, norm="forward")
    return spectrum.contiguous().view(spectrum.dtype.to_real())


def synthesise_spectrum(coefficients: Tensor, grid: tuple[int, ...]) -> Tensor:
    """Map `coefficients`, in the layout of the `TorusBasis` of `grid`, to values, (..., *grid)."""
    spectrum = coefficients.view(coefficients.dtype.to_complex())
    values: Tensor = torch.fft.irfftn(spectrum, grid, norm="forward")
    return values


def get_mode_shape(grid: tuple[int, ...]) -> tuple[int, ...]:
    """Return the shape of the coefficients of the `TorusBasis` of `grid`."""
    return (*grid[:-1], 2 * (grid[-1] // 2 + 1))


@lru_cache(maxsize=64)
def list_wavenumbers(mode_shape: tuple[int, ...]) -> list[NDArray[np.intp]]:
    """Return the signed wavenumber of each index on each axis of the layout whose shape is `mode_shape`."""
    leading_wavenumbers = (np.fft.ifftshift(np.arange(size) - size // 2) for size in mode_shape[:-1])
    return [*leading_wavenumbers, np.arange(mode_shape[-1]) // 2]


def resize_spectrum(coefficients: Tensor, grid: tuple[int, ...]) -> Tensor:
    """Truncate or pad `coefficients` to the layout of the `TorusBasis` of `grid`. In that layout they are returned."""
    mode_shape = get_mode_shape(grid)
    if coefficients.shape[-len(grid) :] == mode_shape:
        return coefficients
    resized = coefficients.new_zeros(coefficients.shape[: -len(grid)] + mode_shape)
    copy_common_modes(coefficients, resized, len(grid))
    return resized


def copy_common_modes(source: Tensor, destination: Tensor, dim: int) -> None:
    """Copy the modes that the layouts of the last `dim` axes of `source` and `destination` both resolve, on the CPU."""
    source_array = source.numpy()  # NumPy's indexing has a fraction of torch's overhead
    destination_array = destination.numpy()
    for block in list_common_blocks(source.shape[-dim:], destination.shape[-dim:]):
        destination_array[block] = source_array[block]


@lru_cache(maxsize=256)
def list_common_blocks(first: tuple[int, ...], second: tuple[int, ...]) -> list[tuple[EllipsisType | slice, ...]]:
    """Return the indices of the modes that two layouts, of shapes `first` and `second`, both resolve.

    Where the sizes of an axis differ, the smaller grid must have an even number of points, at least 4, on that axis.
    """
    slices = []
    for axis, sizes in enumerate(zip(first, second, strict=True), 1):
        size = min(sizes)
        if size == max(sizes):
            slices.append([slice(None)])
        elif axis == len(first):
            slices.append([slice(size - 2)])
        else:
            slices.append([slice(size // 2), slice(1 - size // 2, None)])
    return list(product([...], *slices))


@cache_tensors(max_size=16)
def get_full_basis(operator: Operator, grid: tuple[int, ...], device: torch.device) -> Basis:
    """Return a cached float64 basis without a cutoff."""
    if isinstance(operator, Torus):
        return TorusBasis(operator, grid)
    return get_basis(operator, grid, None, "sharp", "auto", torch.float64, device)
