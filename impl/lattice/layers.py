"""The submodules of `LatticeFNO`. They act on fields of the shape (points, parts, batch, channels) of `spectrum`."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from ..kernels.gelu import apply_gelu
from .affine import Activation, CoefficientCache
from .channels import apply_channel_matrix
from .convolution import Kernel
from .points import Points
from .spectrum import Spectrum, Target


def _apply_quadratic(parts: Tensor) -> Tensor:
    """Return z + z^2 / 4. For complex data z^2 is the complex square, so the function is holomorphic."""
    if parts.shape[1] == 1:
        return parts.addcmul(parts, parts, value=0.25)
    x, y = parts.unbind(1)
    real = x.addcmul(x, x, value=0.25).addcmul(y, y, value=-0.25)
    imaginary = y.addcmul(x, y, value=0.5)
    return torch.stack([real, imaginary], dim=1)


ACTIVATIONS: dict[str, Activation] = {
    "gelu": apply_gelu,
    "relu": torch.relu,
    "sigmoid": torch.sigmoid,
    "swish": nn.functional.silu,
    "tanh": torch.tanh,
    "quadratic": _apply_quadratic,
}
"""A `state_dict` stores the index of a key, so new entries go last."""


class FourierLayer(nn.Module):
    """One layer T_l(v) = sigma(W v + K v + b).

    Attributes:
        kernel: kappa-hat, the weights of K.
        local: W, (channels out, channels in).
        bias: b, (channels out,).
    """

    def __init__(self, spectrum: Spectrum, channels_in: int, channels_out: int) -> None:
        super().__init__()
        self.kernel = Kernel(spectrum, channels_in, channels_out)
        self.local = _create_random_matrix(channels_out, channels_in)
        self.bias = nn.Parameter(torch.zeros(channels_out))

    def forward(
        self,
        v: Tensor,
        points: Points,
        at: Target | None,
        v_at: Tensor,
        lifting: Tensor | None,
        activation: Activation,
        cache: CoefficientCache | None = None,
    ) -> Tensor:
        """See `apply_affine_map`. If `lifting` is a matrix, the layer acts on its product with the field."""
        local = self.local if lifting is None else self.local @ lifting
        if self.kernel.spectrum.origin_index is None:
            return activation(_add_real_bias(self.kernel(v, points, at, v_at, local, None, lifting, cache), self.bias))
        output: Tensor = self.kernel(v, points, at, v_at, local, self.bias, lifting, cache, activation)
        return output


class PointwiseNetwork(nn.Module):
    """The lifting P or the projection Q, with these `widths` from input to output.

    With two widths it is a real matrix without a bias. With more it is a multilayer perceptron, as in Appendix A.4.
    """

    def __init__(self, widths: Sequence[int], activation: str) -> None:
        super().__init__()
        self.activation = activation
        self.matrices = nn.ParameterList(_create_random_matrix(rows, columns) for columns, rows in pairwise(widths))
        self.biases = nn.ParameterList(torch.zeros(width) for width in widths[1:] if len(widths) > 2)

    def forward(self, parts: Tensor) -> Tensor:
        for index, matrix in enumerate(self.matrices):
            if index > 0:
                parts = ACTIVATIONS[self.activation](parts)
            parts = apply_channel_matrix(matrix, parts)
            if self.biases:
                parts = _add_real_bias(parts, self.biases[index])
        return parts


def _create_random_matrix(row_count: int, column_count: int) -> nn.Parameter:
    return nn.Parameter(torch.randn(row_count, column_count) / column_count**0.5)


def _add_real_bias(parts: Tensor, bias: Tensor) -> Tensor:
    """Add `bias`, (channels,), to the real part of the field only."""
    return parts + nn.functional.pad(bias.view(1, 1, -1), (0, 0, 0, 0, 0, parts.shape[1] - 1))
