"""The eigenfunctions of an operator along one axis, and the transform between their coefficients and a grid."""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor

from ..kernels.method import Method, should_use_matrix
from ..kernels.products import ONEDNN_MIN_MULTIPLICATIONS, apply_matrix_along_axis

MAX_BOUNDED_POINTS = 2048
"""The limit on the nodes of a non-periodic axis, where the transform is a dense matrix."""


class Axis(ABC):
    """Equally spaced nodes, and the eigenfunctions up to wavenumber `cutoff`, which are orthogonal on those nodes.

    The public tensor attributes are float64, on the CPU.

    Attributes:
        cutoff: N, the largest wavenumber.
        nodes: the coordinates of the grid, (points,).
        wavenumbers: the k of each eigenfunction, which determines its taper weight, (modes,).
        eigenvalues: the eigenvalues of the second-order operator, (modes,).
        mean_squares: the mean square of each eigenfunction over the nodes, (modes,).
    """

    cutoff: int
    nodes: Tensor
    wavenumbers: Tensor
    eigenvalues: Tensor
    mean_squares: Tensor
    _analysis_matrix: Tensor
    _synthesis_matrix: Tensor

    @abstractmethod
    def evaluate_functions(self, x: Tensor) -> Tensor:
        """Return each eigenfunction at the float64 coordinates `x`, as (*x.shape, modes)."""

    def create_impulses(self) -> Tensor:
        """Return unit vectors, (count, points), whose images include every row of a function of the operator."""
        return torch.eye(len(self.nodes), dtype=torch.float64, device="cpu")

    def analyse(self, values: Tensor, axis: int) -> Tensor:
        """Transform the negative `axis` of `values` from points to modes."""
        return _contract_axis(values, self._analysis_matrix, axis)

    def synthesise(self, coefficients: Tensor, axis: int) -> Tensor:
        """Transform the negative `axis` of `coefficients` from modes to points."""
        return _contract_axis(coefficients, self._synthesis_matrix, axis)

    def _store_matrices(self, table: Tensor, like: Tensor) -> None:
        """Derive both transforms from `table`, (points, modes), with the dtype and device of `like`."""
        duals = table / (len(table) * self.mean_squares).clamp(min=1e-300)
        self._analysis_matrix = duals.to(like)
        self._synthesis_matrix = table.T.contiguous().to(like)


class PeriodicAxis(Axis):
    """A Fourier series on the nodes length * j / size. The coefficients are Re c_0, Im c_0, Re c_1, and so on.

    A symbol that is even in each k_j is diagonal in products of cosines and sines. The transform therefore runs axis
    by axis in real arithmetic, and retains only |k_j| <= N.
    """

    def __init__(self, size: int, cutoff: int | None, method: Method, like: Tensor, length: float) -> None:
        cutoff = (size - 1) // 2 if cutoff is None else cutoff
        if size < 2 * cutoff + 1:
            raise ValueError(
                f"cutoff N = {cutoff} needs at least 2N+1 = {2 * cutoff + 1} points on each axis, got {size}"
            )
        self.cutoff = cutoff
        self.nodes = create_indices(size) * (length / size)
        fundamental_frequency = 2 * math.pi / length
        self.wavenumbers = create_indices(cutoff + 1).repeat_interleave(2)
        self.eigenvalues = self.wavenumbers.square() * fundamental_frequency**2
        self.mean_squares = torch.full_like(self.wavenumbers, 2)
        self.mean_squares[0] = 1
        self.mean_squares[1] = 0  # Im c_0 has no eigenfunction
        self._frequencies = (self.wavenumbers[::2] * fundamental_frequency).to(like.device)
        self._amplitudes = self.mean_squares.to(like.device)
        self.uses_fft = not should_use_matrix(method, 2 * cutoff + 2, size)
        if not self.uses_fft:
            phases = torch.outer(create_indices(size), create_indices(cutoff + 1)) % size
            self._store_matrices(self._evaluate_waves(phases * (2 * math.pi / size)), like)

    def evaluate_functions(self, x: Tensor) -> Tensor:
        return self._evaluate_waves(x[..., None] * self._frequencies.to(x))

    def create_impulses(self) -> Tensor:
        """Return a single impulse, because every row of a circulant matrix is a shift of the first."""
        return (self.nodes == 0).double()[None]

    def analyse(self, values: Tensor, axis: int) -> Tensor:
        if not self.uses_fft:
            return super().analyse(values, axis)
        spectrum = torch.fft.rfft(values.movedim(axis, -1), norm="forward")[..., : self.cutoff + 1]
        return torch.view_as_real(spectrum).flatten(-2).movedim(-1, axis)

    def synthesise(self, coefficients: Tensor, axis: int) -> Tensor:
        if not self.uses_fft:
            return super().synthesise(coefficients, axis)
        pairs = coefficients.movedim(axis, -1).unflatten(-1, (-1, 2)).contiguous()
        values: Tensor = torch.fft.irfft(torch.view_as_complex(pairs), n=len(self.nodes), norm="forward")
        return values.movedim(-1, axis)

    def _evaluate_waves(self, angles: Tensor) -> Tensor:
        """Map `angles`, (..., cutoff + 1), to the values of the eigenfunctions, (..., modes)."""
        return torch.stack([angles.cos(), -angles.sin()], dim=-1).flatten(-2) * self._amplitudes.to(angles)


class SineCosineAxis(Axis):
    """sin(k pi x / length) for k >= 1 (Dirichlet) or cos(k pi x / length) for k >= 0 (Neumann), on cell centres."""

    def __init__(self, length: float, is_dirichlet: bool, size: int, cutoff: int | None, like: Tensor) -> None:
        min_wavenumber = int(is_dirichlet)
        self.cutoff = resolve_bounded_cutoff(size, cutoff, min_wavenumber)
        self.wave = torch.sin if is_dirichlet else torch.cos
        self.nodes = (create_indices(size) + 0.5) * (length / size)
        self.wavenumbers = create_indices(self.cutoff + 1)[min_wavenumber:]
        frequencies = self.wavenumbers * (math.pi / length)
        self._frequencies = frequencies.to(like.device)
        self.eigenvalues = frequencies.square()
        self.mean_squares = 1 / (1 + self.wavenumbers.sign())
        phases = torch.outer(2 * create_indices(size) + 1, self.wavenumbers) % (4 * size)
        self._store_matrices(self.wave(phases * (math.pi / (2 * size))), like)

    def evaluate_functions(self, x: Tensor) -> Tensor:
        return self.wave(x[..., None] * self._frequencies.to(x))


def resolve_bounded_cutoff(size: int, cutoff: int | None, minimum: int = 0) -> int:
    """Return the validated `cutoff` of a non-periodic axis with `size` nodes. None selects the largest."""
    if size > MAX_BOUNDED_POINTS:
        raise ValueError(f"a non-periodic grid axis must have at most {MAX_BOUNDED_POINTS} points, got {size}")
    cutoff = size - 1 if cutoff is None else cutoff
    if not minimum <= cutoff < size:
        raise ValueError(f"cutoff must be in [{minimum}, {size - 1}] on an axis of {size} points, got {cutoff}")
    return cutoff


def create_indices(count: int) -> Tensor:
    """Return 0, 1, ..., `count` - 1 in float64 on the CPU."""
    return torch.arange(count, dtype=torch.float64, device="cpu")


def _contract_axis(values: Tensor, matrix: Tensor, axis: int) -> Tensor:
    """Contract the negative `axis` of `values` with the first axis of `matrix`, without a transposed copy."""
    if (
        axis == -1
        and not torch.compiler.is_compiling()
        and values.numel() * matrix.shape[1] < ONEDNN_MIN_MULTIPLICATIONS
    ):
        return values @ matrix  # for a small product, the views below take as long as the product
    trailing_shape = values.shape[axis:][1:]
    product = apply_matrix_along_axis(matrix.T, values, trailing_shape.numel())
    return product.view(*values.shape[:axis], matrix.shape[1], *trailing_shape)
