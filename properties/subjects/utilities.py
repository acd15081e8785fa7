"""Resampling and differentiation by the built-in spectral convolution, with fixed multipliers."""

from collections.abc import Callable
from math import pi

import torch
from torch import Tensor

from fnocheck.core.arrays import Array, Shape

from .base import TorchSubject, to_array


class UtilitySubject(TorchSubject):
    """Provides `spectral_resample` and `spectral_derivative`."""

    def spectral_resample(self, x: Array, out_shape: Shape) -> Array:
        return self._apply_multiplier(x, out_shape, lambda modes: torch.ones(len(modes)))

    def spectral_derivative(self, x: Array, axis: int, order: int, lengths: tuple[float, ...]) -> Array:
        return self._apply_multiplier(
            x, x.shape, lambda modes: 1j**order * (2 * pi * modes[:, axis] / lengths[axis]) ** order
        )

    @torch.no_grad()
    def _apply_multiplier(self, x: Array, out_shape: Shape, compute_factors: Callable[[Tensor], Tensor]) -> Array:
        """Multiply the resolved modes, (count, d), by `compute_factors(modes)`, and evaluate them on `out_shape`."""
        axes = [torch.arange(-((side - 1) // 2), (side + 1) // 2) for side in x.shape]
        modes = torch.cartesian_prod(*axes).view(-1, x.ndim)
        convolution = self.library.SpectralConvolution(modes, self.library.Grid(x.shape), method=self.method).double()
        convolution.kernel.set_matrices(compute_factors(modes.double()).view(-1, 1, 1))
        output = self._move_module(convolution)(self._to_tensor(x[None, None]), at=self.library.Grid(out_shape))
        return to_array(output[0, 0])
