"""A spectral layer as libraries write it: a real FFT, a centred spectrum, a slice of it, and a bias."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx.experimental.proxy_tensor import make_fx

from fnocheck.adapters.module_layer import ModuleLayer
from fnocheck.adapters.torch_layers import TorchLayers
from fnocheck.core.arrays import Shape


class Convolution(nn.Module):
    """Maps (batch, channels_in, *grid) to (batch, channels_out, *out_shape)."""

    def __init__(self, n_modes: Shape, channels_in: int, channels_out: int, complex_data: bool) -> None:
        super().__init__()
        self.n_modes = n_modes
        self.complex_data = complex_data
        self.axes = tuple(range(-len(n_modes), 0))
        self.centred_axes = self.axes if complex_data else self.axes[:-1]
        self.weight_pairs = nn.Parameter(torch.randn(channels_out, channels_in, *n_modes, 2))
        self.bias = nn.Parameter(torch.randn(channels_out, *[1] * len(n_modes)))

    def forward(self, x: Tensor, out_shape: Shape | None = None) -> Tensor:
        grid = x.shape[2:]
        shape = out_shape or grid
        fft = torch.fft.fftn if self.complex_data else torch.fft.rfftn
        inverse_fft = torch.fft.ifftn if self.complex_data else torch.fft.irfftn
        spectrum = fft(x, dim=self.axes, norm="forward")
        if self.centred_axes:
            spectrum = torch.fft.fftshift(spectrum, self.centred_axes)
        input_slices: list[Any] = []
        weight_slices: list[Any] = []
        output_slices: list[Any] = []
        for axis, count, side, out_side in zip(self.axes, self.n_modes, grid, shape, strict=True):
            max_frequency = (min(side, out_side) - 1) // 2
            start = -min(count // 2, max_frequency) if axis in self.centred_axes else 0
            stop = min((count - 1) // 2, max_frequency) + 1
            weight_slices.append(slice(count // 2 + start, count // 2 + stop))
            centre, out_centre = (side // 2, out_side // 2) if axis in self.centred_axes else (0, 0)
            input_slices.append(slice(centre + start, centre + stop))
            output_slices.append(slice(out_centre + start, out_centre + stop))
        kernel = torch.view_as_complex(self.weight_pairs)[..., *weight_slices]
        mixed = torch.einsum("oi...,bi...->bo...", kernel, spectrum[..., *input_slices])
        spectrum_shape = shape if self.complex_data else (*shape[:-1], shape[-1] // 2 + 1)
        output = mixed.new_zeros(len(x), len(kernel), *spectrum_shape)
        output[..., *output_slices] = mixed
        if self.centred_axes:
            output = torch.fft.ifftshift(output, self.centred_axes)
        values: Tensor = inverse_fft(output, s=shape, dim=self.axes, norm="forward")
        return values + self.bias


class Model(nn.Module):
    """Two convolutions with a SiLU activation between them."""

    def __init__(self, n_modes: Shape, channels_in: int, channels_out: int, complex_data: bool) -> None:
        super().__init__()
        self.first = Convolution(n_modes, channels_in, 3, complex_data)
        self.second = Convolution(n_modes, 3, channels_out, complex_data)

    def forward(self, x: Tensor, out_shape: None = None) -> Any:
        hidden = self.first(x)
        return self.second(hidden * torch.sigmoid(hidden.real))


class Subject(TorchLayers):
    dtypes = ("float32", "float64")

    @property
    def conventions(self) -> dict[str, object]:
        return {"bias": True, "even_window_complex": "-M/2..M/2-1", "nyquist": "dropped"}

    def module(self, n_modes: Shape, channels_in: int, channels_out: int, complex_data: bool) -> nn.Module:
        return Convolution(n_modes, channels_in, channels_out, complex_data)

    def forward(self, module: nn.Module, x: Tensor, out_shape: Shape | None) -> Any:
        return module(x, out_shape)

    def whole_model(
        self, n_modes: Shape, channels_in: int, channels_out: int, complex_data: bool, seed: int
    ) -> ModuleLayer:
        return self.layer(lambda: Model(n_modes, channels_in, channels_out, complex_data), seed)

    def compile_layer(self, layer: ModuleLayer) -> ModuleLayer:
        """Trace the module instead of compiling it, which takes milliseconds."""

        def run_traced(module: nn.Module, x: Tensor, out_shape: Shape | None) -> Any:
            graph: Callable[..., Any] = make_fx(lambda inputs: module(inputs, out_shape))(x.detach())
            return graph(x)

        return replace(layer, forward=run_traced)
