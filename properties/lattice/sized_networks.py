"""Networks of any size on arbitrary index sets, with their float64 oracle and their tolerance."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from math import prod, sqrt
from typing import Any, Literal

import numpy as np

from fnocheck.reference.lattice import direct_sums

from ..engine.measurements import Array
from ..engine.rounding import count_summation_roundings, get_unit_roundoff
from ..subjects.annotations import BuiltInSubject
from ..subjects.points import Points, Rank1, ScatteredPoints, Target, TensorGrid
from . import cases

UNITS = (0.25, 0.5, 4.0)
"""The `centre`, `spread` and `size` of `impl.Units`: the input's offset and scale, and the output's scale."""


@dataclass(frozen=True)
class ModeSample:
    """An irregular index set: up to `count` random modes with |h_j| <= reaches[j], plus h = 0 if `has_origin`."""

    reaches: tuple[int, ...]
    count: int
    has_origin: bool = True

    @lru_cache(maxsize=64)  # noqa: B019
    def build_modes(self, symmetric: bool = False) -> Array:
        """Return the modes in random order, (count, d). If `symmetric`, row -1 - i is the negative of row i."""
        random = np.random.RandomState(self.count)
        reaches = np.array(self.reaches)
        candidates = random.randint(-reaches, reaches + 1, (8 * self.count, len(reaches))).tolist()
        distinct = {
            max(tuple(mode), tuple(-h for h in mode)) if symmetric else tuple(mode): mode
            for mode in candidates
            if any(mode)
        }
        modes = np.array(list(distinct.values()))[: self.count // (1 + symmetric)]
        origin = np.zeros((int(self.has_origin), len(reaches)), dtype=int)
        if symmetric:
            return np.concatenate([modes, origin, -modes[::-1]])
        return np.concatenate([modes[: len(modes) // 2], origin, modes[len(modes) // 2 :]])


@dataclass(frozen=True)
class SizedNetworkCase:
    """A network with `UNITS`. Its weights are scaled so that every hidden field is of order 1 at any size."""

    index_set: ModeSample
    points: Points
    complex_data: bool
    batch_size: int = 3
    widths: tuple[int, ...] = (2, 3)
    channels_in: int = 2
    channels_out: int = 2
    embedding: Literal["periodic", "coordinates", "none"] = "none"
    activation: Literal["tanh", "gelu"] = "tanh"

    @property
    def modes(self) -> Array:
        return self.index_set.build_modes(symmetric=not self.complex_data)

    @property
    def arguments(self) -> tuple[Points, Array, dict[str, Array], str]:
        """The arguments of a subject's `run_fno` that follow the input."""
        return self.points, self.modes, self.build_weights(), self.activation

    @property
    def options(self) -> dict[str, Any]:
        return {"embedding": self.embedding, "units": UNITS}

    @lru_cache(maxsize=32)  # noqa: B019
    def build_weights(self, seed: int = 0) -> dict[str, Array]:
        random = np.random.RandomState(seed)
        dim = len(self.index_set.reaches)
        embedding_channel_count = {"periodic": dim * (2 - self.complex_data), "coordinates": dim, "none": 0}[
            self.embedding
        ]

        def draw_matrix(rows: int, columns: int) -> Array:
            return cases.sample_noise(random, (rows, columns)) / _round_square_root(columns)

        weights = {"P": draw_matrix(self.widths[0], self.channels_in + embedding_channel_count)}
        weights["Q"] = draw_matrix(self.channels_out, self.widths[-1])
        for layer, (columns, rows) in enumerate(pairwise(self.widths), 1):
            kernel = cases.sample_spectrum(random, (len(self.modes), rows, columns), self.complex_data)
            weights[f"K{layer}"] = 2 * kernel / _round_square_root(columns)
            weights[f"W{layer}"] = draw_matrix(rows, columns)
            weights[f"b{layer}"] = cases.sample_noise(random, (rows,)) / 4
        return weights

    def build_field(self, seed: int, channel_count: int, at: Target) -> Array:
        """Return distinct samples, (batch, channels, *at.shape), that are exact in float32.

        Noise alone has small coefficients on many points, so each sample also has a part on up to 16 of the modes.
        """
        random = np.random.RandomState(seed)
        shape = (self.batch_size * channel_count, prod(at.shape))
        waves = direct_sums.compute_waves(random.permutation(self.modes)[:16], at.exact)
        series = cases.sample_noise(random, (shape[0], len(waves)), True) @ waves / _round_square_root(len(waves))
        values = cases.quantise_values(series if self.complex_data else series.real)
        values += cases.sample_noise(random, shape, self.complex_data) / 2
        return np.asarray(values.reshape(self.batch_size, channel_count, *at.shape))

    def build_oracle(self) -> direct_sums.DirectNetwork:
        """Return the oracle, which takes the result of `embed_input`."""
        return direct_sums.DirectNetwork(
            self.modes, self.points.exact, scale_projection(self.build_weights()), self.activation
        )

    def embed_input(self, a: Array, at: Target) -> Array:
        """Return `a` in the model's units, followed by the embedding's channels, as (batch, channels, points)."""
        embedding_channels = direct_sums.embed_points(at.exact, self.embedding, self.complex_data)
        normalised = (a.reshape(*a.shape[:2], -1) - UNITS[0]) / UNITS[1]
        return np.concatenate(
            [normalised, np.broadcast_to(embedding_channels, (len(a), *embedding_channels.shape))], axis=1
        )

    def compute_output_derivatives(self, a: Array, step: Array, directions: dict[str, Array]) -> dict[str, Array]:
        """Return the derivative of the oracle's output at `a` along each of `directions`, and along `step` as "a"."""
        embedded = self.embed_input(a, self.points)
        embedded_step = self.embed_input(a + step, self.points) - embedded
        return self.build_oracle().compute_derivatives(embedded, scale_projection(directions) | {"a": embedded_step})

    def compute_tolerance(self, subject: BuiltInSubject, at: Target | None = None) -> float:
        """Return the tolerance relative to the size of a result, for the subject's rounding and the oracle's.

        A sum of n terms with independent signs is smaller than the sum of their moduli by a factor of about sqrt(n).
        """
        width = max(self.channels_in, *self.widths)
        per_layer = (
            cases.count_convolution_roundings(self.modes, self.points, width, at)
            + 2 * count_summation_roundings(width)
            + 8
        )
        return (
            (get_unit_roundoff(subject) + 2.0**-53) * per_layer * (len(self.widths) - 1) * sqrt(len(self.modes) * width)
        )


SMALL_NETWORK = SizedNetworkCase(
    ModeSample((2, 3), 8), TensorGrid((5, 8)), False, widths=(7, 3, 2), embedding="periodic"
)
NETWORK_WITHOUT_ORIGIN = SizedNetworkCase(
    ModeSample((3, 2), 10, has_origin=False), Rank1((1, 7), 37), True, widths=(2, 3, 2)
)


@lru_cache(maxsize=32)
def solve_network(network: SizedNetworkCase, at: Target | None = None) -> tuple[Array, Array | None, Array]:
    """Return an input at the network's points, its values at `at` if that is given, and the oracle's output."""
    a = network.build_field(1, network.channels_in, network.points)
    oracle = network.build_oracle()
    embedded = network.embed_input(a, network.points)
    if at is None:
        return a, None, oracle.compute_output(embedded).reshape(len(a), -1, *network.points.shape)
    a_at = network.build_field(2, network.channels_in, at)
    output = oracle.compute_output(embedded, at.exact, network.embed_input(a_at, at))
    return a, a_at, output.reshape(len(a), -1, *at.shape)


def build_scattered(count: int, dim: int) -> ScatteredPoints:
    """Return `count` fixed random points in [-1, 2)^`dim`."""
    return ScatteredPoints(tuple(map(tuple, np.random.RandomState(0).randint(-1024, 2048, (count, dim)).tolist())))


def scale_projection(weights: dict[str, Array]) -> dict[str, Array]:
    """Return `weights` with the size of the output merged into Q."""
    return weights | {"Q": UNITS[2] * weights["Q"]}


def _round_square_root(count: int) -> int:
    """Return a power of two near the square root of `count`."""
    return 1 << count.bit_length() // 2
