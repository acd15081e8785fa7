"""Matrix-free products with the scaled Galerkin matrix D* a D, where D multiplies the mode h by h / |h|."""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..arguments import check_size_limit
from ..kernels.method import Method, validate_method
from .points import Grid, flatten_indices

MAX_GRID_POINTS = 2**24

_FFT_COST = 3
"""The cost of an FFT per point and axis, in multiplications by an entry of the sparse matrix."""

LinearMap = Callable[[Tensor], Tensor]


class GalerkinSystem(Protocol):
    """The scaled Galerkin matrix. It acts on vectors of shape (batch, `size`), whose layout is its own."""

    size: int

    def scatter(self, coefficients: Tensor) -> Tensor:
        """Convert `coefficients`, (..., modes), to vectors."""

    def gather(self, vectors: Tensor) -> Tensor:
        """Convert `vectors` to coefficients, (..., modes)."""

    def prepare_field(self, field: Tensor) -> Tensor:
        """Convert the coefficients of a, (batch, field modes), to the argument of the next two methods."""

    def create_operator(self, a: Tensor) -> LinearMap:
        """Return the map that multiplies row i of the vectors by the matrix of a[i], in the precision of `a`."""

    def create_preconditioner(self, a: Tensor) -> LinearMap:
        """Return an approximate inverse of that map, up to a factor for each row."""


def create_galerkin_system(field_modes: Tensor, modes: Tensor, directions: Tensor, method: Method) -> GalerkinSystem:
    """Return the system for `directions` h / |h|, (modes, d). "auto" uses FFTs if `modes` is dense in its box."""
    spans = modes.amax(dim=0) - modes.amin(dim=0)
    max_shifts = field_modes.abs().amax(dim=0)
    min_shape = (spans + max_shifts + 1).tolist()  # on this grid, a product aliases only onto discarded modes
    point_count = math.prod(min_shape)
    if validate_method(method) == "fft":
        check_size_limit('the number of grid points for method="fft"', point_count, MAX_GRID_POINTS)
    is_fft_cheaper = _FFT_COST * len(min_shape) * point_count < len(field_modes) * len(modes)
    if method == "fft" or (method == "auto" and point_count <= MAX_GRID_POINTS and is_fft_cheaper):
        return _FftSystem(field_modes, modes, directions, Grid([_find_fast_fft_size(size) for size in min_shape]))
    return _SparseSystem(field_modes, modes, directions)


class _FftSystem:
    """Multiplies by a on a grid. A vector has one entry per FFT bin, and D is 0 on the bins without a mode."""

    def __init__(self, field_modes: Tensor, modes: Tensor, directions: Tensor, grid: Grid) -> None:
        self.field_bin_indices = flatten_indices(grid.compute_bins(field_modes), grid.shape)
        self.grid = grid
        self.size = grid.size
        self.bin_indices = flatten_indices(grid.compute_bins(modes), grid.shape)
        self.directions = self.scatter(directions.T).unflatten(1, grid.shape)

    def scatter(self, coefficients: Tensor) -> Tensor:
        vectors = coefficients.new_zeros(*coefficients.shape[:-1], self.size)
        return vectors.index_copy_(-1, self.bin_indices.to(vectors.device), coefficients)

    def gather(self, vectors: Tensor) -> Tensor:
        return vectors.index_select(-1, self.bin_indices.to(vectors.device))

    def prepare_field(self, field: Tensor) -> Tensor:
        bins = field.new_zeros(len(field), self.size).index_add_(1, self.field_bin_indices.to(field.device), field)
        values: Tensor = torch.fft.ifftn(bins.view(-1, 1, *self.grid.shape), self.grid.shape)
        return values

    def create_operator(self, a: Tensor) -> LinearMap:
        directions = self.directions.to(a)
        axes = tuple(range(-self.grid.dim, 0))

        def apply_operator(vectors: Tensor) -> Tensor:
            gradient = torch.fft.ifftn(vectors.view(-1, 1, *self.grid.shape) * directions, dim=axes, norm="forward")
            flux: Tensor = torch.fft.fftn(gradient.mul_(a), dim=axes)
            divergence: Tensor = flux[:, 0] * directions[0]
            for axis in range(1, self.grid.dim):
                divergence.addcmul_(flux[:, axis], directions[axis])
            return divergence.flatten(1)

        return apply_operator

    def create_preconditioner(self, a: Tensor) -> LinearMap:
        """Return the operator of 1 / a, which inverts that of a up to second order in the variation of a."""
        return self.create_operator(a.conj() * (a.real.square() + a.imag.square()).mul_(self.size**2).reciprocal_())


class _SparseSystem:
    """Sums, over the field's modes k, a-hat(k) times a shift by k and a cosine. A vector has one entry per mode."""

    def __init__(self, field_modes: Tensor, modes: Tensor, directions: Tensor) -> None:
        self.size = len(modes)
        keys = _view_rows_as_keys(modes)
        order = keys.argsort()
        source_indices = []
        cosines = []
        for shift in field_modes:
            shifted_keys = _view_rows_as_keys(modes - shift)
            indices = order[np.searchsorted(keys, shifted_keys, sorter=order) % len(keys)]
            is_in_index_set = torch.from_numpy(keys[indices] == shifted_keys)
            source_indices.append(torch.from_numpy(indices))
            cosines.append((directions * directions[indices]).sum(dim=1) * is_in_index_set)
        self.source_indices = torch.stack(source_indices)
        self.cosines = torch.stack(cosines)[..., None]

    def scatter(self, coefficients: Tensor) -> Tensor:
        return coefficients

    def gather(self, vectors: Tensor) -> Tensor:
        return vectors

    def prepare_field(self, field: Tensor) -> Tensor:
        return field

    def create_operator(self, a: Tensor) -> LinearMap:
        couplings = list(zip(self.source_indices.to(a.device), self.cosines.to(a.real), a.T.contiguous(), strict=True))

        def apply_operator(vectors: Tensor) -> Tensor:
            columns = vectors.T.contiguous()  # a shift then copies contiguous rows
            result = torch.zeros_like(columns)
            for indices, cosines, coefficients in couplings:
                shifted = columns.index_select(0, indices)
                torch.view_as_real(shifted).flatten(1).mul_(cosines)
                result.addcmul_(shifted, coefficients)
            return result.T.contiguous()

        return apply_operator

    def create_preconditioner(self, a: Tensor) -> LinearMap:
        """Return the identity, because 1 / a has no short Fourier series."""
        return torch.as_tensor


def _find_fast_fft_size(min_size: int) -> int:
    """Return the smallest size >= `min_size` that has no prime factor above 7 and, if above 8, is divisible by 4."""
    sizes = range(min_size, 2 * min_size + 1)
    return next(size for size in sizes if (2 * 3 * 5 * 7) ** 32 % size == 0 and (size <= 8 or size % 4 == 0))


def _view_rows_as_keys(modes: Tensor) -> NDArray[np.void]:
    """Return each row of the int64 `modes` as one byte string, which can be sorted and compared."""
    return modes.contiguous().numpy().view(f"V{8 * modes.shape[1]}").ravel()
