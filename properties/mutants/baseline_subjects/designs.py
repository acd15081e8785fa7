"""Torch layers for real data whose window or channel structure is not a dense box, each with its declarations."""

from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fnocheck.adapters.torch_layers import TorchLayers
from fnocheck.core.arrays import Array, Shape


class RealLayers(TorchLayers):
    """Supports real data in the dimensions `dims`."""

    dims: Shape = (2,)
    module_class: Any

    def module(self, n_modes: Shape, channels_in: int, channels_out: int, complex_data: bool) -> Any:
        if complex_data or len(n_modes) not in self.dims:
            raise NotImplementedError(f"only real data with d in {self.dims}")
        return self.module_class(n_modes, channels_in, channels_out)


class AxisConvolutions(nn.Module):
    """A sum of one 1-D convolution for each axis, as in F-FNO."""

    def __init__(self, n_modes: Shape, channels_in: int, channels_out: int) -> None:
        super().__init__()
        shapes = [(channels_in, channels_out, count // 2 + 1) for count in n_modes]
        self.weights = nn.ParameterList(torch.randn(shape, dtype=torch.cfloat) for shape in shapes)

    def forward(self, x: Tensor) -> Any:
        terms = []
        for axis, weight in enumerate(self.weights, start=2):
            lines = torch.fft.rfft(x.movedim(axis, -1))[..., : weight.shape[-1]]
            mixed = torch.einsum("bi...k,iok->bo...k", lines, weight[..., : lines.shape[-1]])
            terms.append(torch.fft.irfft(mixed, x.shape[axis]).movedim(-1, axis))
        return sum(terms)


class Cross(RealLayers):
    module_class = AxisConvolutions
    mode_window = "cross"


class CornerBlocks(nn.Module):
    """The first published layer: one block of weights for each corner of the spectrum of a real FFT."""

    def __init__(self, n_modes: Shape, channels_in: int, channels_out: int) -> None:
        super().__init__()
        sizes = [(count + 1) // 2 for count in n_modes]
        self.corners = list(product(*([slice(size), slice(-size, None)] for size in sizes[:-1]), [slice(sizes[-1])]))
        self.blocks = nn.Parameter(torch.randn(len(self.corners), channels_in, channels_out, *sizes, 2))

    def forward(self, x: Tensor) -> Any:
        axes = tuple(range(2, x.ndim))
        with torch.autocast(x.device.type, enabled=False):
            spectrum = torch.fft.rfftn(x.to(self.blocks.dtype), dim=axes)
            output = spectrum.new_zeros(len(x), self.blocks.shape[2], *spectrum.shape[2:])
            for corner, block in zip(self.corners, torch.view_as_complex(self.blocks), strict=True):
                output[..., *corner] = torch.einsum("bi...,io...->bo...", spectrum[..., *corner], block)
            return torch.fft.irfftn(output, x.shape[2:], dim=axes)


class Blocks(RealLayers):
    module_class = CornerBlocks
    mode_window = "blocks"
    supports_small_grids = False
    supports_autocast = True


class FourDimensionalBlocks(Blocks):
    dims = (4,)
    max_dim = 4


class ChannelFilters(nn.Module):
    """One filter for each channel. `n_modes` may be reduced after construction."""

    def __init__(self, n_modes: Shape, channels_in: int, channels_out: int) -> None:
        super().__init__()
        self.n_modes = n_modes
        self.filters: Any = nn.Parameter(torch.randn(channels_in, *n_modes, dtype=torch.cfloat))

    def forward(self, x: Tensor) -> Any:
        bins = []
        indices = []
        for count, stored_count, side in zip(self.n_modes, self.filters.shape[1:], x.shape[2:], strict=True):
            frequencies = np.arange(count) - count // 2
            frequencies = frequencies[2 * np.abs(frequencies) < side]
            bins.append(frequencies % side)
            indices.append(frequencies + stored_count // 2)
        multiplier = self.filters.new_zeros(len(self.filters), *x.shape[2:])
        multiplier[:, *np.ix_(*bins)] = self.filters[:, *np.ix_(*indices)]
        axes = tuple(range(2, x.ndim))
        return torch.fft.ifftn(multiplier * torch.fft.fftn(x, dim=axes), dim=axes).real


class Separable(RealLayers):
    module_class = ChannelFilters
    channel_mixing = "separable"

    def get_n_modes(self, layer: Any) -> Shape:
        return tuple(layer.module.n_modes)

    def set_n_modes(self, layer: Any, n_modes: Shape) -> Any:
        layer.module.n_modes = n_modes
        return layer


class ModeMixer(nn.Module):
    """One block-diagonal perceptron for all modes of the lower half of the grid, and a residual, as in AFNO."""

    def __init__(self, n_modes: Shape, channels_in: int, channels_out: int) -> None:
        super().__init__()
        if channels_in != channels_out:
            raise NotImplementedError("the residual connection needs equal channel counts")
        mask = torch.from_numpy(connect_pairs(channels_in))
        self.matrices = nn.Parameter(0.02 * mask * torch.randn(2, channels_in, channels_in, dtype=torch.cfloat))
        self.biases = nn.Parameter(0.02 * torch.randn(2, channels_in, dtype=torch.cfloat))

    def forward(self, x: Tensor) -> Any:
        height, width = x.shape[2:]
        coefficients = torch.fft.rfft2(x, norm="ortho").movedim(1, -1)
        hidden = torch.view_as_real(coefficients @ self.matrices[0] + self.biases[0]).relu()
        parts = torch.view_as_real(torch.view_as_complex(hidden) @ self.matrices[1] + self.biases[1])
        shrunk = torch.view_as_complex(nn.functional.softshrink(parts, 0.01)).movedim(-1, 1)
        rows = torch.arange(height, device=x.device)
        is_kept_row = torch.minimum(rows, height - rows) <= height // 4
        kept = shrunk[..., : width // 4 + 1] * is_kept_row[:, None]
        return x + torch.fft.irfft2(kept, (height, width), norm="ortho")


def connect_pairs(channel_count: int) -> Array:
    """Return the block-diagonal mask, (channel_count, channel_count), with blocks of two channels."""
    groups = np.arange(channel_count) // 2
    return np.asarray(np.equal.outer(groups, groups))


class Nonlinear(RealLayers):
    module_class = ModeMixer
    fourier_nonlinearity = True

    def channel_mixing(self, channels_in: int, channels_out: int) -> Array:
        if channels_in != channels_out:
            raise NotImplementedError("the residual connection needs equal channel counts")
        return connect_pairs(channels_out)
