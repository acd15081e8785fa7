"""The built-in spectral layer and lattice FNO, behind the same interface as a third-party subject."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fnocheck.adapters.module_layer import ModuleLayer
from fnocheck.adapters.torch_layers import TorchLayers
from fnocheck.core.arrays import Shape

from ..engine.measurements import Array
from ..fourier import list_box_modes
from .base import TorchSubject

_SAMPLES_PER_FORWARD_PASS = 8
"""Each backward pass processes all samples of its forward pass, so a larger batch would cost more than it saves."""


class LayerSubject(TorchSubject, TorchLayers):
    """Provides `spectral_layer`, `whole_model`, `lattice_layer` and their optional methods."""

    dtypes = ("float32", "float64")
    max_dim = 4
    supports_autocast = True

    can_merge_calls = True
    """Lets a probe pass several inputs as one batch. Any other subject gets separate calls, so that a fault in its
    handling of batches fails only the batch claims."""

    @property
    def conventions(self) -> dict[str, object]:
        return {
            "bias": False,
            "weights": "complex",
            **dict.fromkeys(["even_window_complex", "even_window_real", "even_window_real_last_axis"], "-M/2..M/2"),
            "nyquist": "kept",
            "beyond_input_grid": "summed",
            "beyond_output_grid": "sampled",
            "output_nyquist": "sampled",
            "resampling_nyquist": "dropped",
            "resampling_output_nyquist": "sampled",
            "resampling_beyond_output_grid": "sampled",
            "derivative_nyquist": "dropped",
        }

    def module(self, n_modes: Shape, channels_in: int, channels_out: int, complex_data: bool) -> Any:
        options = self._build_options(channels_in, channels_out, complex_data)
        return self.library.SpectralConvolution(_build_window(n_modes), self.library.Grid(n_modes), **options)

    def forward(self, module: nn.Module, x: Tensor, out_shape: Shape | None) -> Any:
        return module(x, self.library.Grid(x.shape[2:]), at=out_shape and self.library.Grid(out_shape))

    def layer(
        self, build: Callable[[], nn.Module], seed: int, forward: Callable[..., Tensor] | None = None
    ) -> ModuleLayer:
        """Skip the wrapper's check of independent samples: the batch claims cover it, and it adds 10% to the time."""
        return replace(super().layer(build, seed, forward), checks_samples=False)

    def autocast_layer(self, layer: ModuleLayer) -> ModuleLayer:
        """Cast the input as a caller must, since the layer rejects bfloat16. Autocast stays enabled inside it."""

        def cast_and_forward(module: nn.Module, x: Tensor, out_shape: Shape | None) -> Tensor:
            return layer.forward(module, x.float() if x.is_floating_point() else x, out_shape)

        return super().autocast_layer(replace(layer, forward=cast_and_forward))

    def compute_input_gradients(self, layer: ModuleLayer, x: Array, cotangents: Array) -> Array:
        """Return `input_gradient` for each of `cotangents`, (batch, channels_out, *out_shape), from one pass."""
        ((gradients,),) = layer.compute_batch_gradients(np.stack([x] * len(cotangents)), cotangents[None], False)
        return gradients

    def compute_weight_gradients(
        self, layer: ModuleLayer, inputs: Array, cotangents: Array, direction: ModuleLayer
    ) -> Array:
        """Return `weight_gradient` for each pair of `inputs` and `cotangents`, each from its own backward pass."""
        derivatives: list[float] = []
        for start in range(0, len(inputs), _SAMPLES_PER_FORWARD_PASS):
            chunk = slice(start, start + _SAMPLES_PER_FORWARD_PASS)
            count = len(inputs[chunk])
            isolated_cotangents = np.zeros((count, *cotangents[chunk].shape), cotangents.dtype)
            isolated_cotangents[range(count), range(count)] = cotangents[chunk]
            gradients = layer.compute_batch_gradients(inputs[chunk], isolated_cotangents, of_weights=True)
            derivatives += map(direction.project_gradients, gradients)
        return np.array(derivatives)

    def get_n_modes(self, layer: ModuleLayer) -> Shape:
        """Return the sides of the layer's box of modes."""
        module: Any = layer.module
        return tuple((2 * module.kernel.spectrum.modes.amax(dim=0) + 1).tolist())

    def set_n_modes(self, layer: ModuleLayer, n_modes: Shape) -> ModuleLayer:
        """Transfer the matrices of the remaining modes to a new layer, since a layer's index set is immutable."""
        kernel: Any = getattr(layer.module, "original_kernel", layer.module.kernel)
        arguments = kernel.channels_in, kernel.channels_out, kernel.spectrum.complex_data
        new_layer = self.spectral_layer(n_modes, *arguments, seed=0)
        module: Any = new_layer.module
        modes = kernel.spectrum.modes.cpu()
        module.kernel.set_matrices(kernel.get_matrices()[(2 * modes.abs() <= torch.tensor(n_modes)).all(dim=1)])
        module.original_kernel = kernel
        return new_layer

    def whole_model(
        self, n_modes: Shape, channels_in: int, channels_out: int, complex_data: bool, seed: int
    ) -> ModuleLayer:
        options = self._build_options(channels_in, channels_out, complex_data)
        options |= {"widths": (4, 4, 4), "embedding": "none"}
        return self.layer(
            lambda: self.library.LatticeFNO(_build_window(n_modes), self.library.Grid(n_modes), **options), seed
        )

    def lattice_layer(
        self,
        z: Sequence[int],
        points: int,
        modes: Array,
        channels_in: int,
        channels_out: int,
        complex_data: bool,
        seed: int,
    ) -> ModuleLayer:
        options = self._build_options(channels_in, channels_out, complex_data)
        return self.layer(
            lambda: self.library.SpectralConvolution(modes, self.library.Lattice(z, points), **options),
            seed,
            lambda module, x, out_shape: module(x, at=out_shape and self.library.Lattice(z, *out_shape)),
        )

    def _build_options(self, channels_in: int, channels_out: int, complex_data: bool) -> dict[str, Any]:
        channel_counts = {"channels_in": channels_in, "channels_out": channels_out}
        return channel_counts | {"complex_data": complex_data, "allow_aliasing": True, "method": self.method}


def _build_window(n_modes: Shape) -> Tensor:
    """Return the modes, (count, d), with |k_j| <= n_modes[j] / 2."""
    return torch.from_numpy(list_box_modes(tuple(count // 2 for count in n_modes)).copy())
