"""The baselines that no package provides: each is its paper's method, in plain torch or NumPy."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from scipy import fft
from sympy import primitive_root
from torch import Tensor

from fnocheck.impl import PicardFNO


class DirectPicard:
    """Definition F.1: rho as a hidden ReLU layer, one FFT pair in each iteration, a loop over time.

    Its weights are computed once.
    """

    def __init__(self, model: PicardFNO, u0: Tensor) -> None:
        self.model = model
        self.axes = tuple(range(-model.dim, 0))
        size = u0.shape[-1]
        step = model.regime.horizon / model.steps
        frequencies = [torch.fft.fftfreq(size, 1 / size)] * (model.dim - 1) + [torch.fft.rfftfreq(size, 1 / size)]
        k = torch.stack(torch.meshgrid(frequencies, indexing="ij")).double().round()
        z = (step * k.square().sum(0)).clamp(min=1e-7)
        mask = (1 - k.abs() / (model.cutoff + 1)).relu().prod(0)
        phi1 = -torch.expm1(-z) / z
        phi2 = (torch.expm1(-z) + z) / z**2
        weights = (mask, torch.exp(-z), step * mask * (phi1 - phi2), step * mask * phi2)
        self.mask, self.decay, self.left_weight, self.right_weight = (weight.to(u0) for weight in weights)
        self.knots = torch.linspace(-1, 1, model.nonlinearity.pieces + 1)[:-1].to(u0)

    def __call__(self, u0: Tensor) -> Tensor:
        slopes = self.model.nonlinearity.slopes
        jumps = torch.diff(slopes, prepend=slopes.new_zeros(1))
        offset = (-self.knots).relu() @ jumps
        initial_modes = self.mask * torch.fft.rfftn(u0, dim=self.axes)
        u = u0.new_zeros(len(u0), self.model.steps + 1, *u0.shape[1:])
        for _ in range(self.model.depth):
            forcing = torch.fft.rfftn((u[..., None] - self.knots).relu_() @ jumps - offset, dim=self.axes).unbind(1)
            modes = [initial_modes]
            for i in range(self.model.steps):
                modes.append(
                    self.decay * modes[-1] + self.left_weight * forcing[i] + self.right_weight * forcing[i + 1]
                )
            u = torch.fft.irfftn(torch.stack(modes, dim=1), u0.shape[1:], dim=self.axes)
        return u


class DenseGalerkinSolver:
    """Section 4.1: assemble the matrix and solve, in complex64. `modes` lie in a box, and exclude 0.

    The differences and products of the modes are computed once.
    """

    def __init__(self, field_modes: Tensor, modes: Tensor) -> None:
        max_difference = 2 * int(modes.max())
        strides = (2 * max_difference + 1) ** torch.arange(modes.shape[1])
        self.size = (2 * max_difference + 1) ** modes.shape[1]
        self.field_indices = (field_modes + max_difference) @ strides
        self.difference_indices = (modes @ strides)[:, None] - modes @ strides + max_difference * strides.sum()
        self.products = 4 * math.pi**2 * modes.float() @ modes.float().T

    def to(self, device: str) -> "DenseGalerkinSolver":
        self.field_indices = self.field_indices.to(device)
        self.difference_indices = self.difference_indices.to(device)
        self.products = self.products.to(device)
        return self

    def __call__(self, field: Tensor, load: Tensor) -> Tensor:
        table = torch.zeros(self.size, dtype=torch.complex64, device=field.device)
        table[self.field_indices] = field.to(table)
        return torch.linalg.solve(table[self.difference_indices].mul_(self.products), load.to(table))


def compute_fast_cbc_error(size: int, gammas: Sequence[float]) -> float:
    """Return the squared error of Nuyens and Cools's construction for a prime `size`, with alpha = 1."""
    root = primitive_root(size)
    half_size = size // 2  # the kernel is symmetric
    powers = [1]
    for _ in range(half_size - 1):
        powers.append(powers[-1] * root % size)
    x = np.array(powers) / size
    kernel = (x * x - x + 1 / 6) / 2
    kernel_spectrum = fft.rfft(kernel)
    products = np.ones(half_size)
    product_at_origin = 1.0
    for gamma in gammas:
        best_index = fft.irfft(kernel_spectrum * fft.rfft(products).conj(), half_size).argmin()
        products *= 1 + gamma * np.roll(kernel, -best_index)
        product_at_origin *= 1 + gamma / 12
    return (product_at_origin - 1 + 2 * (products - 1).sum()) / size


def build_cross_by_filtering(dim: int, bound: int) -> np.ndarray:
    """Return the cross of Eq. (29), with omega = 1 and unit weights, by masking the box that contains it."""
    frequencies = np.arange(-math.isqrt(bound), math.isqrt(bound) + 1)
    return np.argwhere(math.prod(np.ix_(*[np.maximum(frequencies**2, 1)] * dim)) <= bound) + frequencies[0]
