"""Convolutions on a rank-1 lattice by one FFT, in which each mode has a bin."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fnocheck.adapters.module_layer import ModuleLayer
from fnocheck.adapters.torch_layers import TorchLayers
from fnocheck.core.arrays import Array
from fnocheck.properties.mutants.baseline_subjects.batching import map_distinct_samples


class Convolution(nn.Module):
    """The weights are stored in the order of their bins, so a saved state is valid only for the same z."""

    def __init__(
        self, z: Array, points: int, modes: Array, channels_in: int, channels_out: int, complex_data: bool
    ) -> None:
        super().__init__()
        self.z = z.tolist()
        self.points = points
        self.complex_data = complex_data
        products = torch.tensor(sorted(modes @ z, key=lambda product: product % points))
        self.products = products if complex_data else products[products % points <= points // 2]
        self.weight_pairs = nn.Parameter(torch.randn(channels_out, channels_in, len(self.products), 2))

    def forward(self, x: Tensor, out_shape: tuple[int] | None) -> Tensor:
        if x.shape[-1] != self.points:
            raise ValueError(f"x must have {self.points} points, got {x.shape[-1]}")
        size = out_shape[0] if out_shape else self.points
        spectrum = torch.fft.fft(x, norm="forward")[..., self.products % self.points]
        mixed = torch.einsum("oik,bik->bok", torch.view_as_complex(self.weight_pairs), spectrum)
        bins = self.products % size
        if self.complex_data:
            output = mixed.new_zeros(*mixed.shape[:2], size).index_add(2, bins, mixed)
            return torch.fft.ifft(output, norm="forward")  # type: ignore[no-any-return]
        is_folded = bins > size // 2
        mixed = torch.where(is_folded, mixed.conj(), mixed)
        bins = torch.where(is_folded, size - bins, bins)
        output = mixed.new_zeros(*mixed.shape[:2], size // 2 + 1)
        output[..., bins] = mixed
        return torch.fft.irfft(output, size, norm="forward")  # type: ignore[no-any-return]

    def get_extra_state(self) -> list[int]:
        return list(self.z)

    def set_extra_state(self, state: list[int]) -> None:
        if state != self.z:
            raise ValueError(f"the state must have z = {self.z}, got {state}")


class Subject(TorchLayers):
    dtypes = ("float32", "float64")
    spectral_layer: Any = None

    def lattice_conv(self, x: Array, z: Array, modes: Array, weights: Array) -> Array:
        size = x.shape[1]
        bins = modes @ z % size
        mixed = np.einsum("koi,ik->ko", weights, np.fft.fft(x)[:, bins])
        spectrum = np.zeros((size, weights.shape[1]), x.dtype)
        np.add.at(spectrum, bins, mixed)
        return np.fft.ifft(spectrum.T)

    def lattice_conv_batch(self, x: Array, z: Array, modes: Array, weights: Array) -> Array:
        return map_distinct_samples(lambda sample: self.lattice_conv(sample, z, modes, weights), x)

    def lattice_layer(
        self, z: Array, points: int, modes: Array, channels_in: int, channels_out: int, complex_data: bool, seed: int
    ) -> ModuleLayer:
        return self.layer(lambda: Convolution(z, points, modes, channels_in, channels_out, complex_data), seed)

    def forward(self, module: nn.Module, x: Tensor, out_shape: tuple[int, ...] | None) -> Any:
        return module(x, out_shape)
