"""Adapts neuraloperator's `SpectralConv`, `FNO` and spectral utilities to the subject interface."""

from typing import Any

import torch
from neuralop.layers.resample import resample
from neuralop.layers.spectral_convolution import SpectralConv
from neuralop.losses.differentiation import FourierDiff
from neuralop.models import FNO
from neuralop.utils import spectrum_2d
from torch import Tensor, nn

from ..core.arrays import Array, Shape
from .module_layer import ModuleLayer
from .torch_layers import TorchLayers


class NeuralOperator(TorchLayers):
    """Passes `factorization` and `options` to both classes, as in `NeuralOperator(factorization="tucker")`."""

    dtypes = ("float32", "float64")
    packages = ("neuraloperator",)
    max_dim = 4
    supports_autocast = True

    def __init__(self, factorization: str | None = None, **options: Any) -> None:
        self.options = options | {"factorization": factorization}
        self.channel_mixing = "separable" if options.get("separable") else "dense"

    def module(self, n_modes: Shape, channels_in: int, channels_out: int, complex_data: bool) -> Any:
        return SpectralConv(channels_in, channels_out, n_modes, complex_data=complex_data, **self.options)

    def forward(self, module: nn.Module, x: Tensor, out_shape: Shape | None) -> Any:
        return module(x, output_shape=out_shape)

    def get_n_modes(self, layer: Any) -> Shape:
        return tuple(layer.module.n_modes)

    def set_n_modes(self, layer: Any, n_modes: Shape) -> Any:
        layer.module.n_modes = n_modes
        return layer

    def whole_model(
        self, n_modes: Shape, channels_in: int, channels_out: int, complex_data: bool, seed: int
    ) -> ModuleLayer:
        options = {"hidden_channels": 8, "n_layers": 2, "positional_embedding": None} | self.options
        return self.layer(lambda: FNO(n_modes, channels_in, channels_out, complex_data=complex_data, **options), seed)

    def spectral_resample(self, x: Array, out_shape: Shape) -> Any:
        if x.ndim < 3:
            raise NotImplementedError("resample is a Fourier interpolation only from d = 3 on")
        batch = torch.as_tensor(x[None, None], device=self.device)
        return resample(batch, 1.0, list(range(2, batch.ndim)), out_shape)[0, 0].numpy(force=True)

    def spectral_derivative(self, x: Array, axis: int, order: int, lengths: tuple[float, ...]) -> Any:
        field = torch.as_tensor(x, device=self.device)
        return FourierDiff(x.ndim, lengths).partial(field, "xyz"[axis], order).numpy(force=True)

    def power_spectrum(self, x: Array) -> Any:
        if x.shape != (len(x), len(x)) or len(x) % 2:
            raise NotImplementedError("spectrum_2d needs an even, square grid in d = 2")
        return spectrum_2d(torch.as_tensor(x[None]), len(x)).numpy()
