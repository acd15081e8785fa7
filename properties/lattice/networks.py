"""Small random networks for the lattice claims: their weights, their oracle and their rounding tolerance."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from math import prod, sqrt

import numpy as np
from hypothesis import strategies as st

from fnocheck.reference.lattice import forward

from ..engine.measurements import Array, sup
from ..engine.rounding import count_summation_roundings
from ..subjects.points import Points, Target
from . import cases
from .cases import IndexSet, list_modes


@dataclass(frozen=True)
class NetworkCase:
    """An FNO with random weights that `seed` determines.

    Attributes:
        widths: the channel counts of P a and of each layer's output.
        chain: if not empty, W and b of each layer of a network of width 1 with P = Q = 1 and a zero kernel.
    """

    index_set: IndexSet
    points: Points
    complex_data: bool
    activation: str = "gelu"
    widths: tuple[int, ...] = (2, 3, 2)
    channels_in: int = 2
    channels_out: int = 1
    seed: int = 0
    chain: tuple[tuple[Fraction, Fraction], ...] = ()

    @cached_property
    def modes(self) -> Array:
        return np.array(list_modes(self.index_set))

    @property
    def layers(self) -> range:
        return range(1, len(self.widths))

    @property
    def oracle(self) -> forward.Network:
        return forward.Network(
            list_modes(self.index_set), self.points.exact, len(self.layers), self.activation, self.complex_data
        )

    def build_weights(self, stream: int = 0) -> dict[str, Array]:
        """Return the weights from the random stream `stream`.

        The kernels are scaled by a power of two, so that K and W have similar norms and sigma does not saturate.
        """
        random = np.random.RandomState([self.seed, stream])
        weights = {
            "P": cases.sample_noise(random, (self.widths[0], self.channels_in)),
            "Q": cases.sample_noise(random, (self.channels_out, self.widths[-1])),
        }
        for layer, (columns, rows) in enumerate(pairwise(self.widths), 1):
            kernel = cases.sample_spectrum(random, (len(self.modes), rows, columns), self.complex_data)
            weights[f"K{layer}"] = kernel / 2 ** (len(self.modes).bit_length() // 2)
            weights[f"W{layer}"] = cases.sample_noise(random, (rows, columns))
            weights[f"b{layer}"] = cases.sample_noise(random, (rows,))
        for layer, (local, bias) in enumerate(self.chain, 1):
            weights |= {"P": np.ones((1, 1)), "Q": np.ones((1, 1)), f"K{layer}": 0 * weights[f"K{layer}"]}
            weights |= {f"W{layer}": np.full((1, 1), float(local)), f"b{layer}": np.full(1, float(bias))}
        return weights

    def build_field(self, stream: int, channel_count: int, at: Target, sample_count: int = 1) -> Array:
        """Return noise of shape (sample_count, channel_count, *at.shape) from the random stream `stream`."""
        return cases.sample_noise(
            np.random.RandomState([self.seed, stream]), (sample_count, channel_count, *at.shape), self.complex_data
        )

    def count_roundings(self, layer: int, at: Target | None) -> float:
        """Return the roundings in one term of `layer`: those of K and of W v, and 8 for the bias and the activation."""
        channel_count = self.widths[layer - 1]
        return (
            cases.count_convolution_roundings(self.modes, self.points, channel_count, at)
            + count_summation_roundings(channel_count)
            + 8
        )

    def bound_activation(self, size: float) -> tuple[float, float]:
        """Return bounds on |sigma(z)| and on the slope of sigma, for |z| <= `size`."""
        if self.activation == "quadratic":
            return size + size**2 / 4, 1 + size / 2
        # The real and imaginary parts of tanh and sigmoid are at most 1. The others satisfy |sigma(x)| <= |x|.
        return sqrt(2) if self.activation in ("tanh", "sigmoid") else size, forward.SLOPE_BOUND

    def compute_error_bounds(self, size: float, unit_roundoff: float, at: Target | None = None) -> "ErrorBounds":
        """Propagate bounds on the field and on its rounding error through the layers, for |a| <= `size`."""
        weights = self.build_weights()
        sizes = [compute_matrix_norm(weights["P"]) * size]
        errors = [0.0]
        error = unit_roundoff * (count_summation_roundings(self.channels_in) + 1) * sizes[0]
        for layer in self.layers:
            preactivation_size = compute_gain(weights, layer) * sizes[-1] + sup(weights[f"b{layer}"])
            errors.append(
                compute_gain(weights, layer) * error
                + unit_roundoff * self.count_roundings(layer, at) * preactivation_size
            )
            activation_size, slope = self.bound_activation(preactivation_size)
            sizes.append(activation_size)
            error = slope * errors[-1] + 8 * unit_roundoff * sizes[-1]
        projection_error = unit_roundoff * (count_summation_roundings(self.widths[-1]) + 1) * sizes[-1]
        output = compute_matrix_norm(weights["Q"]) * (error + projection_error)
        return ErrorBounds(sizes, errors, output)


@dataclass(frozen=True)
class ErrorBounds:
    """Bounds in the sup norm on the fields of a network and on their rounding errors.

    Attributes:
        sizes: bounds on P a and on each layer's output.
        errors: the rounding error of each layer's pre-activation. Entry 0 is unused.
        output: the rounding error of the network's output.
    """

    sizes: list[float]
    errors: list[float]
    output: float


def compute_matrix_norm(matrix: Array) -> float:
    """Return the matrix infinity-norm, which is the largest absolute row sum."""
    return float(np.abs(matrix).sum(axis=-1).max())


def compute_gain(weights: dict[str, Array], layer: int) -> float:
    """Return a bound on the operator W + K of `layer` in the sup norm. It is at most R_l."""
    return compute_matrix_norm(np.abs(weights[f"W{layer}"]) + np.abs(weights[f"K{layer}"]).sum(axis=0))


def compute_theorem_gain(weights: dict[str, Array], layer: int) -> float:
    """Return R_l of eq. (39) for l = `layer`."""
    return compute_matrix_norm(weights[f"W{layer}"]) + sum(map(compute_matrix_norm, weights[f"K{layer}"]))


def flatten_points(field: Array) -> Array:
    """Reshape one sample to (channels, points), as the oracle takes it."""
    return field.reshape(len(field), prod(field.shape[1:]))


@st.composite
def draw_network(
    draw: st.DrawFn, activations: tuple[str, ...] = tuple(forward.ACTIVATIONS), max_layer_count: int = 3
) -> NetworkCase:
    index_set = draw(cases.INDEX_SETS)
    channel_counts = st.integers(1, 3)
    return NetworkCase(
        index_set,
        draw(cases.generate_point_sets(index_set)),
        draw(st.booleans()),
        draw(st.sampled_from(activations)),
        tuple(draw(st.lists(channel_counts, min_size=2, max_size=max_layer_count + 1))),
        draw(channel_counts),
        draw(channel_counts),
        draw(cases.SEEDS),
    )
