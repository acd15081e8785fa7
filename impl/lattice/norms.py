"""The norms of a model's weights that enter the regularity bounds. All are matrix infinity-norms."""

import math
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor

from .grid_model import GridFNO
from .layers import FourierLayer, PointwiseNetwork
from .model import LatticeFNO


@dataclass(frozen=True)
class WeightNorms:
    """The result of `compute_weight_norms`. The model's units are included.

    Attributes:
        lifting: the norm of P on the channels of the input field.
        c: |P| J of Theorem 7, where the channels of a periodic embedding have 1 instead of J.
        gains: the layer norms R_l of eq. (39). A nonlinear P or Q adds layers, as in Appendix A.4.
        projection: the norm of Q.
        size: an upper bound on the magnitude |G| of the output.
    """

    lifting: float
    c: float
    gains: tuple[float, ...]
    projection: float
    size: float


@torch.no_grad()
def compute_weight_norms(model: LatticeFNO, j: float, deviation: float) -> WeightNorms:
    """Compute the norms of the weights of `model` that the paper's bounds on its derivatives depend on.

    Parameters:
        model: the model.
        j: the constant J of eq. (55), which bounds the spatial derivatives of the input fields.
        deviation: an upper bound on |a - model.units.centre| for the input fields a.

    Returns:
        The norms, as the attributes `lifting`, `c`, `gains`, `projection` and `size`.

    Raises:
        ValueError: if `model` is a `GridFNO`.

    Examples:
        >>> from fnocheck.impl import Grid, LatticeFNO, box, compute_weight_norms
        >>> model = LatticeFNO(box(1, 2), Grid([8]), widths=(4, 4, 4))
        >>> len(compute_weight_norms(model, j=1, deviation=0.5).gains)
        2
    """
    if isinstance(model, GridFNO):
        raise ValueError(
            "the paper's bounds do not apply to a GridFNO, which pads its input and adds channels; train the paper's "
            "model with --embedding periodic"
        )
    *lifting_hidden, lifting = _get_matrices(model.lifting)
    *projection_hidden, projection = _get_matrices(model.projection)
    layers = cast(list[FourierLayer], list(model.layers))
    # Each stack holds W and all kappa-hat(h) of one layer: (1 + modes, channels out, channels in).
    stacks = [
        torch.cat([layer.local[None], layer.kernel.get_matrices()]).to("cpu", torch.complex128) for layer in layers
    ]
    input_channel_count = model.lifting.matrices[0].shape[1]
    is_field_channel = torch.arange(input_channel_count) < model.channels_in

    def compute_input_scales(field_scale: float, embedding_scale: float) -> Tensor:
        normalised_scale = torch.tensor(field_scale / model.units.spread, dtype=torch.float64)
        return torch.where(is_field_channel, normalised_scale, embedding_scale)

    bound = _bound_pointwise_network(model.lifting, float(compute_input_scales(deviation, 1).max()))
    for stack, layer in zip(stacks, layers, strict=True):
        bound = _bound_activation(model.activation, _sum_norms(stack) * bound + float(layer.bias.abs().max()))
    absolute_lifting = lifting.abs()
    if lifting_hidden:  # P is then the identity, and the last matrix of the lifting merges with the first layer
        absolute_lifting = torch.eye(input_channel_count, dtype=torch.float64)
        stacks[0] = stacks[0] @ lifting.to(stacks[0])
    return WeightNorms(
        lifting=float((absolute_lifting @ compute_input_scales(1, 0)).max()),
        c=float((absolute_lifting @ compute_input_scales(j, 1)).max()),
        gains=tuple(map(_sum_norms, [*lifting_hidden, *stacks, *projection_hidden])),
        projection=_sum_norms(projection) * model.units.size,
        size=_bound_pointwise_network(model.projection, bound) * model.units.size,
    )


def _get_matrices(network: PointwiseNetwork) -> list[Tensor]:
    return [matrix.to("cpu", torch.float64) for matrix in network.matrices]


def _sum_norms(matrices: Tensor) -> float:
    """Return the sum of the infinity-norms of `matrices`, (..., rows, columns)."""
    return float(matrices.abs().sum(-1).amax(-1).sum())


def _bound_pointwise_network(network: PointwiseNetwork, bound: float) -> float:
    """Return a bound on the magnitude of the output, for inputs of magnitude at most `bound`."""
    for index, matrix in enumerate(_get_matrices(network)):
        bound = _sum_norms(matrix) * (_bound_activation(network.activation, bound) if index else bound)
        if network.biases:
            bound += float(network.biases[index].abs().max())
    return bound


def _bound_activation(activation: str, bound: float) -> float:
    """Return a bound on |sigma(z)| for |z| <= `bound`. tanh and the sigmoid are below 1 on both parts of z."""
    if activation == "quadratic":
        return bound * (1 + bound / 4)
    return math.sqrt(2) if activation in ("tanh", "sigmoid") else bound
