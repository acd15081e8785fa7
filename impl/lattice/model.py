"""The Fourier neural operator of eq. (3)-(4)."""

from collections.abc import Sequence, Sized
from dataclasses import astuple, dataclass
from functools import partial
from itertools import pairwise
from typing import get_args

import torch
from torch import Tensor, nn

from ..arguments import (
    check_size_limit,
    validate_choice,
    validate_finite,
    validate_integer,
    validate_positive,
    validate_tensors,
)
from ..extra_state import allow_missing_extra_state
from ..kernels.method import Method
from ..kernels.modes import disable_autocast
from .convolution import MAX_CHANNELS, MAX_WEIGHTS
from .embedding import Embedding, count_embedding_channels, get_embedding
from .layers import ACTIVATIONS, FourierLayer, PointwiseNetwork
from .points import Points
from .spectrum import Spectrum, Target

MAX_LAYERS = 1024


@dataclass(frozen=True)
class Units:
    """The fixed normalisation of a `LatticeFNO`: it computes `size` x network((a - `centre`) / `spread`).

    Attributes:
        centre: the real offset that is subtracted from the input.
        spread: the positive scale of the input.
        size: the positive scale of the output.

    Raises:
        ValueError: if a value is not finite, or a scale is not positive.

    Examples:
        >>> from fnocheck.impl import Grid, LatticeFNO, Units, box
        >>> LatticeFNO(box(1, 2), Grid([8]), units=Units(centre=1.0, spread=0.2)).units
        Units(centre=1.0, spread=0.2, size=1.0)
    """

    centre: float = 0.0
    spread: float = 1.0
    size: float = 1.0

    def __post_init__(self) -> None:
        validate_finite("centre", self.centre)
        validate_positive("spread", self.spread)
        validate_positive("size", self.size)


class LatticeFNO(nn.Module):
    """The Fourier neural operator Q T_L ... T_1 P on [0, 1)^d, where T_l(v) = sigma(W_l v + K_l v + b_l).

    As in the paper, P, W, b and Q are real, and sigma acts on the real and imaginary parts separately, unless it is
    "quadratic". Any index set can be combined with any points: a box or a hyperbolic cross, on a grid or a lattice.

    Parameters:
        modes: the index set A, (modes, d), such as a result of `box` or `hyperbolic_cross`.
        points: the default points of an input.
        channels_in: the number of input channels. The paper's d_a also counts those of the embedding.
        channels_out: the number of output channels, d_u.
        widths: the channel counts d_1, ..., d_(L+1). There is one layer between consecutive entries.
        lifting_widths: the widths of the hidden layers of P, which is linear without any.
        projection_widths: the same for Q.
        embedding: the positional channels: "periodic", "sinusoidal", "coordinates" or "none". The paper's
            "coordinates" are discontinuous on the torus, which violates its own hypotheses.
        units: the normalisation of the input and the output. It is not trained, and `load_state_dict` replaces it.
        activation: sigma: "gelu", "relu", "sigmoid", "swish", "tanh" or "quadratic". The last is z + z^2 / 4 with
            the complex square, which makes the model a holomorphic function of its input.
        complex_data: whether fields are complex. If not, kappa-hat(-h) = conj(kappa-hat(h)).
        allow_aliasing: accept points on which two modes have the same values; the terms of those modes then add.
        method: how the transform is computed: "fft", "matrix", or "auto" for the cheaper of the two.

    Raises:
        AliasingError: if `points` alias two modes and `allow_aliasing` is False.
        ValueError: if an option is unknown or a size is out of range.

    Examples:
        >>> import torch
        >>> from fnocheck.impl import Grid, Lattice, LatticeFNO, hyperbolic_cross
        >>> model = LatticeFNO(hyperbolic_cross(2, 9), Lattice([1, 13], 34), widths=(8, 8))
        >>> a = torch.ones(4, 1, 34)
        >>> model(a).shape
        torch.Size([4, 1, 34])
        >>> model(a, at=Grid([10, 10])).shape
        torch.Size([4, 1, 10, 10])
    """

    def __init__(
        self,
        modes: Tensor,
        points: Points,
        *,
        channels_in: int = 1,
        channels_out: int = 1,
        widths: Sequence[int] = (16, 16, 16),
        lifting_widths: Sequence[int] = (),
        projection_widths: Sequence[int] = (),
        embedding: Embedding = "periodic",
        units: Units = Units(),
        activation: str = "gelu",
        complex_data: bool = False,
        allow_aliasing: bool = False,
        method: Method = "auto",
    ) -> None:
        super().__init__()
        _validate_widths(widths, lifting_widths, projection_widths)
        validate_integer("channels_in", channels_in, 1, MAX_CHANNELS)
        validate_integer("channels_out", channels_out, 1, MAX_CHANNELS)
        validate_choice("activation", activation, ACTIVATIONS)
        if not isinstance(units, Units):
            raise TypeError(f"units must be a Units(centre, spread, size), got {units!r}")
        self.activation = activation
        self.embedding = embedding
        self.channels_in = channels_in
        self.units = units
        self.spectrum = Spectrum(modes, points, complex_data, allow_aliasing, method)
        embedded_channel_count = channels_in + count_embedding_channels(embedding, points.dim, complex_data)
        weight_count = count_weights(
            len(self.spectrum.modes), (channels_in, *lifting_widths), widths, (*projection_widths, channels_out)
        )
        check_size_limit("the number of weights", weight_count, 2 * MAX_WEIGHTS)
        self.lifting = PointwiseNetwork((embedded_channel_count, *lifting_widths, widths[0]), activation)
        self.layers = nn.ModuleList(FourierLayer(self.spectrum, *pair) for pair in pairwise(widths))
        self.projection = PointwiseNetwork((widths[-1], *projection_widths, channels_out), activation)
        if activation == "quadratic":
            self._initialise_quadratic_weights(len(lifting_widths) + len(self.layers) + len(projection_widths))
        allow_missing_extra_state(self)

    def forward(
        self, a: Tensor, points: Points | None = None, *, at: Target | None = None, a_at: Tensor | None = None
    ) -> Tensor:
        """Apply the operator.

        Parameters:
            a: the input at `points`, (batch, channels_in, *points.shape).
            points: the points of `a`, which default to those of the constructor.
            at: the points of the output, which default to `points`: a `Grid`, a `Lattice`, or coordinates of shape
                (*shape, d). The coefficients of each layer are still computed on `points`, so the output samples the
                same function, and its values agree wherever the two sets intersect.
            a_at: the input at `at`, which the terms W v need. It may be omitted if `a` has no mode outside the index
                set, because `a` then determines it.

        Returns:
            The output, (batch, channels_out, *shape of its points).
        """
        validate_tensors(a=a)
        spectrum = self.spectrum
        sigma = ACTIVATIONS[self.activation]
        points = spectrum.resolve_points(points)
        if at is None and a_at is not None:
            raise ValueError("a_at must be None if at is None, since it holds the input at the points `at`")
        with disable_autocast(a):
            first_matrix = self.lifting.matrices[0]
            spectrum.validate_field("a", a, self._count_network_channels(), points, first_matrix)
            parts = spectrum.split_parts(a)
            # A linear P that adds channels is fused into the first layer, which then transforms fewer channels.
            is_fused = first_matrix.shape[0] > first_matrix.shape[1] and not self.lifting.biases
            fused_lifting = first_matrix if is_fused else None
            lift = torch.as_tensor if is_fused else self.lifting
            # v is the hidden field at `points`, and v_at is the same field at the points of the output.
            v = v_at = lift(self._embed_input(parts, points))
            if at is not None:
                v_at = lift(self._embed_input(self._get_input_at(parts, points, at, a_at), at))
            for depth, module in enumerate(self.layers, 1):
                layer = module if at is None else partial(module, cache=[])  # both calls transform the same v
                v_at = layer(v, points, at, v_at, fused_lifting, sigma)
                if depth < len(self.layers):
                    v = v_at if at is None else layer(v, points, None, v, fused_lifting, sigma)
                fused_lifting = None
            output = self.projection(v_at)
            if self.units.size != 1:
                output = output * self.units.size
            return spectrum.join_parts(output, points if at is None else at)

    def get_extra_state(self) -> Tensor:
        """Return the units, followed by the index of each option that the shapes of the weights do not determine."""
        indices = [choices.index(value) for value, choices in self._get_options().values()]
        return torch.tensor([*astuple(self.units), *indices], dtype=torch.float64, device="cpu")

    def set_extra_state(self, state: Tensor) -> None:
        """Adopt the stored units. Raise ValueError if the weights were saved with other options."""
        options = self._get_options()
        if state.shape != (3 + len(options),):
            raise ValueError(f"_extra_state must have shape ({3 + len(options)},), got {tuple(state.shape)}")
        centre, spread, size, *indices = state.tolist()
        for (name, (value, choices)), index in zip(options.items(), indices, strict=True):
            stored = dict(enumerate(choices)).get(index, "unknown")
            if stored != value:
                raise ValueError(f"these weights were saved with {name}={stored!r}, but the model has {name}={value!r}")
        self.units = Units(centre, spread, size)

    @torch.no_grad()
    def _initialise_quadratic_weights(self, activation_count: int) -> None:
        """Keep the fields of a new network bounded: z -> z + z^2 / 4 diverges after about 4 / |z| iterations.

        With orthogonal matrices and small kernels each layer has a gain of about 1. The input is scaled in inverse
        proportion to `activation_count`.
        """
        for weight in self.parameters():
            if weight.ndim == 2:
                row_count, column_count = weight.shape
                nn.init.orthogonal_(weight, gain=max(1, row_count / column_count) ** 0.5)
            else:
                weight.mul_(0.25)  # the biases are 0
        self.lifting.matrices[0].mul_(min(1, 3 / activation_count))
        self.projection.matrices[-1].mul_(0.25)

    def _count_network_channels(self) -> int:
        """Return the number of channels that `LatticeFNO.forward` receives. A subclass may add some."""
        return self.channels_in

    def _get_options(self) -> dict[str, tuple[object, tuple[object, ...]]]:
        """Return the value and the accepted values of each option that `get_extra_state` stores."""
        return {
            "activation": (self.activation, tuple(ACTIVATIONS)),
            "embedding": (self.embedding, get_args(Embedding)),
            "complex_data": (bool(self.spectrum.complex_data), (False, True)),
        }

    def _embed_input(self, parts: Tensor, at: Target) -> Tensor:
        """Normalise the input and append the positional channels; both fields are (points, parts, batch, channels)."""
        # The point axis is moved last, because torch is slow on a last axis as short as the input's channels.
        values = parts.movedim(0, 3)
        if self.units.centre != 0:
            values = values.clone()
            values[0].sub_(self.units.centre)
        values = values / self.units.spread
        if self.embedding != "none":
            positions = get_embedding(self.embedding, at, self.spectrum.complex_data, parts)
            values = torch.cat([values, positions.expand(-1, values.shape[1], -1, -1)], dim=2)
        return self.spectrum.arrange_memory(values.movedim(3, 0), at)

    def _get_input_at(self, parts: Tensor, points: Points, at: Target, a_at: Tensor | None) -> Tensor:
        """Return the parts of `a_at`, or else the trigonometric interpolant of the input `parts` at `at`."""
        spectrum = self.spectrum
        if a_at is not None:
            spectrum.validate_field("a_at", a_at, self._count_network_channels(), at, parts)
            if len(a_at) != parts.shape[2]:
                raise ValueError(f"a_at must have the batch size of a, {parts.shape[2]}, got {len(a_at)}")
            return spectrum.split_parts(a_at)
        spectrum.validate_target(at)
        coefficients = spectrum.analyse(parts, points)
        with torch.no_grad():
            residuals = (spectrum.synthesise(coefficients, points) - parts).abs().amax(dim=(0, 1))
            rounding_count = 8 * (points.size.bit_length() + len(spectrum.modes) ** 0.5)
            tolerances = rounding_count * torch.finfo(parts.dtype).eps * parts.abs().amax(dim=(0, 1))
            if not bool((residuals <= tolerances).all()):
                raise ValueError(
                    f"a differs by {float(residuals.max()):.3g} from its projection onto the index set, so its values "
                    "at other points are unknown; pass them as a_at"
                )
        return spectrum.synthesise(coefficients, at)


def count_weights(
    mode_count: int, input_widths: Sequence[int], widths: Sequence[int], output_widths: Sequence[int]
) -> int:
    """Return the number of entries of all matrices, without the columns for the embedding.

    `input_widths` are the widths of P before `widths[0]`, and `output_widths` are those of Q after `widths[-1]`.
    """
    entries_per_mode = sum(rows * columns for columns, rows in pairwise(widths))
    pointwise_entries = sum(rows * columns for columns, rows in pairwise((*input_widths, *widths, *output_widths)))
    return mode_count * entries_per_mode + pointwise_entries


def _validate_widths(widths: Sequence[int], lifting_widths: Sequence[int], projection_widths: Sequence[int]) -> None:
    arguments = {"widths": widths, "lifting_widths": lifting_widths, "projection_widths": projection_widths}
    for name, values in arguments.items():
        if isinstance(values, str) or not isinstance(values, Sized):
            raise TypeError(f"{name} must be a sequence of integers, got {values!r}")
    validate_integer("the number of widths", len(widths), 2, MAX_LAYERS + 1)
    hidden_layer_count = len(lifting_widths) + len(projection_widths)
    check_size_limit("len(lifting_widths) + len(projection_widths)", hidden_layer_count, MAX_LAYERS)
    for name, values in arguments.items():
        for index, width in enumerate(values):
            validate_integer(f"{name}[{index}]", width, 1, MAX_CHANNELS)
