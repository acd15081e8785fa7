"""Adapts a torch module to the subject interface, with every optional method."""

import copy
import io
from collections.abc import Callable
from dataclasses import replace
from typing import Self

import torch
from torch import Tensor, nn

from ..core.arrays import Array, Shape
from ..core.errors import NotRunError
from .models.torch_compiler import CompiledFunction
from .models.torch_tensors import cast_tensors
from .module_layer import ModuleLayer


class TorchLayers:
    """The base class of a subject whose layers are torch modules.

    A subclass defines `module`, and also `forward` if the module can resize. It inherits `spectral_layer` and every
    optional method. To disable an optional method, set it to None.

    Attributes:
        dtype: the precision of this instance, which `configured` sets.
        device: the torch device of this instance, which `configured` sets.
        dtypes: the precisions to check. For "float64" every weight is converted, including complex ones.
        supports_autocast: whether the module is meant to run under `torch.autocast`. It enables `autocast_layer`.

    Examples:
        >>> import numpy as np
        >>> import torch
        >>> from fnocheck import TorchLayers
        >>> class Pointwise(TorchLayers):
        ...     def module(self, n_modes, channels_in, channels_out, complex_data):
        ...         return torch.nn.Conv1d(channels_in, channels_out, 1)
        >>> layer = Pointwise().spectral_layer((3,), 2, 5, complex_data=False, seed=0)
        >>> layer(np.ones((2, 8), np.float32)).shape
        (5, 8)
    """

    dtype = "float32"
    device = "cpu"
    dtypes: tuple[str, ...] = ("float32",)
    supports_autocast = False

    def module(self, n_modes: Shape, channels_in: int, channels_out: int, complex_data: bool) -> nn.Module:
        """Create a spectral layer with random weights. A subclass must define this method.

        Parameters:
            n_modes: the number of Fourier modes on each axis.
            channels_in: the number of input channels.
            channels_out: the number of output channels.
            complex_data: whether inputs and outputs are complex.

        Returns:
            A module that maps (batch, channels_in, *grid) to (batch, channels_out, *grid).

        Raises:
            NotImplementedError: in a subclass, if the layer does not support these arguments.
        """
        raise TypeError(f"{type(self).__name__} must define module(n_modes, channels_in, channels_out, complex_data)")

    def forward(self, module: nn.Module, x: Tensor, out_shape: Shape | None) -> Tensor:
        """Call `module` on a batch. Override this method to support resizing.

        Parameters:
            module: a result of `module`.
            x: the input, (batch, channels_in, *grid).
            out_shape: the grid of the output, or None for that of the input.

        Returns:
            The output, (batch, channels_out, *out_shape).

        Raises:
            NotImplementedError: if `out_shape` is not None.
        """
        if out_shape is not None:
            raise NotImplementedError("the subject does not define forward(module, x, out_shape)")
        output: Tensor = module(x)
        return output

    def configured(self, dtype: str, device: str) -> Self:
        """Return a copy of the subject that computes in `dtype` on `device`."""
        subject = copy.copy(self)
        vars(subject).update(dtype=dtype, device=device)
        return subject

    def spectral_layer(
        self, n_modes: Shape, channels_in: int, channels_out: int, complex_data: bool, seed: int
    ) -> ModuleLayer:
        """Return the result of `module` under `seed`, as a function of NumPy arrays."""
        return self.layer(lambda: self.module(n_modes, channels_in, channels_out, complex_data), seed)

    def layer(
        self, build: Callable[[], nn.Module], seed: int, forward: Callable[..., Tensor] | None = None
    ) -> ModuleLayer:
        """Wrap any module as a function of NumPy arrays, for example to implement `whole_model`.

        Parameters:
            build: creates the module.
            seed: the seed of torch's generator during `build`.
            forward: replaces the method `forward` for this module.

        Returns:
            The module in evaluation mode, in the subject's precision and on its device.
        """
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            module = build().eval()
        tensors = (*module.parameters(), *module.buffers())
        cast_tensors(tensors, self.dtype)
        if self.device != "cpu" or not all(tensor.is_cpu for tensor in tensors):
            module = module.to(self.device)
        return ModuleLayer(module, forward or self.forward, self.device)

    def input_gradient(self, layer: ModuleLayer, x: Array, cotangent: Array) -> Array:
        """Return the gradient of Re sum(conj(cotangent) * layer(x)) with respect to `x`."""
        return layer.compute_gradients(x, cotangent, of_weights=False)[0]

    def weight_gradient(self, layer: ModuleLayer, x: Array, cotangent: Array, direction: ModuleLayer) -> float:
        """Return the derivative of Re sum(conj(cotangent) * layer(x)) along the weights of the layer `direction`."""
        if not layer.is_linear_in_weights(x):
            raise NotImplementedError("the output is not linear in the trainable weights")
        return direction.project_gradients(layer.compute_gradients(x, cotangent, of_weights=True))

    def save_layer(self, layer: ModuleLayer) -> bytes:
        """Return the module's `state_dict`, serialised by `torch.save`."""
        buffer = io.BytesIO()
        torch.save(layer.module.state_dict(), buffer)
        return buffer.getvalue()

    def load_layer(self, layer: ModuleLayer, saved: bytes) -> ModuleLayer:
        """Load a result of `save_layer` into `layer`, and return `layer`."""
        layer.module.load_state_dict(torch.load(io.BytesIO(saved), weights_only=True))
        return layer

    def cast_layer(self, layer: ModuleLayer, dtype: str) -> ModuleLayer:
        """Return a copy of `layer` after `Module.double()` or `Module.float()`, which skip complex weights.

        Raises:
            NotImplementedError: unless `dtypes` has both precisions.
        """
        if len(self.dtypes) < 2:
            raise NotImplementedError(f"a cast needs both precisions in dtypes, got {self.dtypes}")
        module = copy.deepcopy(layer.module)
        return replace(layer, module=module.double() if dtype == "float64" else module.float())

    def autocast_layer(self, layer: ModuleLayer) -> ModuleLayer:
        """Return `layer` under `torch.autocast`. It gets real data in bfloat16, and its output is cast to float32.

        Raises:
            NotImplementedError: unless `supports_autocast`.
        """
        if not self.supports_autocast:
            raise NotImplementedError("the subject does not set supports_autocast = True")

        def run_under_autocast(module: nn.Module, x: Tensor, out_shape: Shape | None) -> Tensor:
            with torch.autocast(x.device.type, torch.bfloat16):
                output = layer.forward(module, x if x.is_complex() else x.bfloat16(), out_shape)
            return output.float() if output.is_floating_point() else output

        return replace(layer, forward=run_under_autocast, checks_samples=False)

    def move_layer(self, layer: ModuleLayer, device: str) -> ModuleLayer:
        """Return a copy of `layer` on `device`."""
        return replace(layer, module=copy.deepcopy(layer.module).to(device), device=device)

    def compile_layer(self, layer: ModuleLayer) -> ModuleLayer:
        """Compile with Inductor. A call of the result raises NotRunError unless it executes a compiled graph.

        torch falls back to eager mode silently: under `TORCH_COMPILE_DISABLE`, `torch.compiler.set_stance`,
        `torch.compiler.disable` and `suppress_errors`.
        """
        compiled = CompiledFunction(layer.forward, generates_code=True)

        def run_compiled(module: nn.Module, x: Tensor, out_shape: Shape | None) -> Tensor:
            previous_count = compiled.graph_call_count
            output: Tensor = compiled.run(module, x, out_shape)
            if compiled.graph_call_count == previous_count:
                raise NotRunError("nothing was compiled: torch.compile ran the layer in eager mode")
            return output

        return replace(layer, forward=run_compiled)
