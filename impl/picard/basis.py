"""An operator's eigenfunctions on a grid, with the spectral cutoff P_N."""

from collections.abc import Callable, Sequence
from functools import reduce
from math import nan, prod
from typing import Literal

import torch
from torch import Tensor

from ..arguments import validate_choice, validate_integer
from ..caching import cache_tensors
from ..kernels.method import Method
from ..kernels.modes import disable_autocast, is_capturing_graph
from .axes import Axis
from .operators import Operator, Torus, get_diffusion

Taper = Literal["vallee-poussin", "fejer", "sharp"]

TAPERS: dict[Taper, Callable[[Tensor], Tensor]] = {
    "vallee-poussin": lambda ratio: (2 - 2 * ratio).clamp(max=1),
    "fejer": lambda ratio: 1 - ratio,
    "sharp": torch.ones_like,
}
"""The weight of wavenumber k along one axis, as a function of k / (N + 1). The weights of the axes multiply."""

MAX_POINTS = 2**26

CPU_FLOAT64 = torch.empty(0, dtype=torch.float64, device="cpu")
"""The default of each parameter `like`, a tensor that specifies a dtype and a device."""


class Basis:
    """The eigenfunctions of an operator on a grid, and the transform over the last `operator.dim` axes of a tensor.

    Parameters:
        operator: a `Torus`, a `Rectangle` or an `Interval`.
        grid: the number of nodes on each axis.
        cutoff: N, the largest wavenumber on each axis. None retains every mode that the grid resolves.
        taper: the weights of P_N; see `PicardFNO`.
        method: "auto", "fft" or "matrix": the algorithm of the transform on a torus.
        like: a tensor with the dtype and device of the values to transform.

    Attributes:
        base_eigenvalues: the eigenvalues of the second-order operator, which are |k|^2 on the default torus. This and
            the following attributes are float64 tensors of shape (*modes) on the CPU.
        eigenvalues: the eigenvalues of A: diffusion * base_eigenvalues^(order / 2).
        mask: the weights of P_N.
        mean_squares: the mean square of each eigenfunction. It is 0 for a coefficient without an eigenfunction, such
            as Im c_0 on the torus.

    Raises:
        ValueError: if `grid` does not match the operator or is too small for `cutoff`, or if the operator has a
            negative eigenvalue and an order other than 2.

    Examples:
        >>> import torch
        >>> from fnocheck.impl import Basis, Torus
        >>> basis = Basis(Torus(), [8])
        >>> (x,) = basis.nodes()
        >>> laplacian = -basis.synthesise(basis.eigenvalues * basis.analyse(torch.cos(2 * x)))
        >>> torch.allclose(laplacian, -4 * torch.cos(2 * x))
        True
    """

    def __init__(
        self,
        operator: Operator,
        grid: Sequence[int],
        cutoff: int | None = None,
        taper: Taper = "sharp",
        method: Method = "auto",
        like: Tensor = CPU_FLOAT64,
    ) -> None:
        validate_grid(operator, grid)
        validate_choice("taper", taper, TAPERS)
        self.operator = operator
        self.grid = tuple(grid)
        self.taper = taper
        self.axes = [operator.create_axis(index, size, cutoff, method, like) for index, size in enumerate(grid)]
        self.base_eigenvalues = _combine_outer(torch.add, [axis.eigenvalues for axis in self.axes])
        if operator.order != 2 and self.base_eigenvalues.min() < 0:
            raise ValueError(
                f"order = {operator.order} needs A >= 0, but the smallest eigenvalue is {self.base_eigenvalues.min()}"
            )
        self.eigenvalues = get_diffusion(operator) * self.base_eigenvalues ** (operator.order / 2)
        self.mask = _combine_outer(torch.mul, [self.compute_taper_weights(axis) for axis in self.axes])
        self.mean_squares = _combine_outer(torch.mul, [axis.mean_squares for axis in self.axes])

    def compute_taper_weights(self, axis: Axis) -> Tensor:
        """Return the weight in P_N of each mode of `axis`."""
        return TAPERS[self.taper](axis.wavenumbers / (axis.cutoff + 1))

    def nodes(self, like: Tensor = CPU_FLOAT64) -> tuple[Tensor, ...]:
        """Return the coordinates of the nodes: one tensor of shape (*grid) per axis, with the type of `like`."""
        return torch.meshgrid([axis.nodes.to(like) for axis in self.axes], indexing="ij")

    def analyse(self, values: Tensor) -> Tensor:
        """Map `values`, (..., *grid), to coefficients, (..., *modes). `mask` is not applied."""
        with disable_autocast(values):
            for index in reversed(range(-len(self.axes), 0)):
                values = self.axes[index].analyse(values, index)
        return values

    def synthesise(self, coefficients: Tensor) -> Tensor:
        """Map `coefficients`, (..., *modes), to values, (..., *grid)."""
        with disable_autocast(coefficients):
            for index in range(-len(self.axes), 0):
                coefficients = self.axes[index].synthesise(coefficients, index)
        return coefficients

    def evaluate_functions(self, x: Tensor, like: Tensor = CPU_FLOAT64) -> Tensor:
        """Return every eigenfunction at the points `x`, (..., d), as (..., *modes) with the type of `like`."""
        x = self._validate_points(x.to(like.device, torch.float64))
        values = self.axes[0].evaluate_functions(x[..., 0]).to(like)
        for index, axis in enumerate(self.axes[1:], 1):
            factor = axis.evaluate_functions(x[..., index]).to(like)
            values = values[..., None] * factor.view(*x.shape[:-1], *[1] * index, -1)
        return values

    def _validate_points(self, x: Tensor) -> Tensor:
        """Return `x`. Raise ValueError unless it has shape (..., d) and lies in the domain, up to float32 rounding.

        A CUDA graph cannot raise, so there a coordinate outside the domain becomes NaN.
        """
        if x.shape[-1:] != (len(self.axes),):
            raise ValueError(f"points must have shape (..., {len(self.axes)}), got {tuple(x.shape)}")
        lengths = _get_lengths(self.operator, x.device) * (1 + torch.finfo(torch.float32).eps)
        is_inside = x.isfinite() if isinstance(self.operator, Torus) else (x >= 0) & (x <= lengths)
        if is_capturing_graph(x):
            return torch.where(is_inside, x, nan)
        if not bool(is_inside.all()):
            point = x[~is_inside.all(dim=-1)][0].tolist()
            raise ValueError(f"the point {point} lies outside the domain with lengths = {self.operator.lengths}")
        return x


@cache_tensors(max_size=16)
def get_basis(
    operator: Operator,
    grid: tuple[int, ...],
    cutoff: int | None,
    taper: Taper,
    method: Method,
    dtype: torch.dtype,
    device: torch.device,
) -> Basis:
    """Return a cached `Basis`. Its matrices are not buffers of a module, so casting the module cannot round them."""
    return Basis(operator, grid, cutoff, taper, method, torch.empty(0, dtype=dtype, device=device))


@cache_tensors(max_size=16)
def get_distinct_rates(basis: Basis, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the distinct eigenvalues of `basis` and the index of each mode among them, (*modes), on `device`."""
    rates, indices = basis.eigenvalues.unique(return_inverse=True)
    return rates.to(device), indices.to(device)


@cache_tensors(max_size=16)
def _get_lengths(operator: Operator, device: torch.device) -> Tensor:
    return torch.tensor(operator.lengths, dtype=torch.float64, device=device)


def validate_grid(operator: Operator, grid: Sequence[int]) -> None:
    """Raise ValueError unless `grid` has one size per axis of `operator`, and at most `MAX_POINTS` points."""
    if len(grid) != operator.dim:
        raise ValueError(f"grid must have operator.dim = {operator.dim} axes, got {tuple(grid)}")
    sizes = [validate_integer("each size in grid", size, 1, MAX_POINTS) for size in grid]
    validate_integer("the number of grid points", prod(sizes), 1, MAX_POINTS)


def _combine_outer(combine: Callable[[Tensor, Tensor], Tensor], vectors: list[Tensor]) -> Tensor:
    """Return the outer sum or product of `vectors`, with one axis for each."""
    return reduce(lambda table, vector: combine(table[..., None], vector), vectors)
