"""The FNO of eq. (3)-(4) by direct sums in float64, for sizes at which the ball arithmetic of `forward` is too slow.

Fields are (batch, channels, points). Phases are reduced in integers, and there is no FFT and no factorisation by axis.
The results carry float64's rounding error, which a tolerance must include.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import scipy
from numpy.typing import NDArray

from .sets import PointSet

Array = NDArray[Any]


def compute_waves(modes: Array, points: PointSet) -> Array:
    """Return e_h(x_k) as (modes, points)."""
    period = points.denominator
    roots = np.exp(2j * np.pi * np.arange(period) / period)
    return np.asarray(roots[modes @ np.transpose(points.numerators) % period])


def embed_points(points: PointSet, embedding: str, complex_data: bool) -> Array:
    """Return the channels of `embedding` ("periodic", "sinusoidal", "coordinates" or "none") as (channels, points)."""
    coordinates = np.transpose(points.numerators) % points.denominator / points.denominator
    if embedding in ("coordinates", "none"):
        return np.asarray(coordinates if embedding == "coordinates" else coordinates[:0])
    waves = np.exp(2j * np.pi * coordinates)
    return np.asarray(waves if complex_data and embedding == "periodic" else np.concatenate([waves.real, waves.imag]))


@dataclass(frozen=True)
class DirectNetwork:
    """A network whose `weights` has the keys of `forward.Network`; `modes` is (modes, d)."""

    modes: Array
    points: PointSet
    weights: Mapping[str, Array]
    activation: Literal["tanh", "gelu"] = "tanh"

    @cached_property
    def waves(self) -> Array:
        return compute_waves(self.modes, self.points)

    @property
    def layers(self) -> range:
        return range(1, 1 + sum(name.startswith("W") for name in self.weights))

    def compute_output(self, a: Array, at: PointSet | None = None, a_at: Array | None = None) -> Array:
        """Return G(a) at `points`, or at the points `at`, where the input has the values `a_at`."""
        hidden = self._compute_hidden_fields(a)
        if at is None or a_at is None:
            return np.asarray(self.weights["Q"] @ hidden[-1])
        waves = compute_waves(self.modes, at)
        field = self.weights["P"] @ a_at
        for layer in self.layers:
            field = self._activate(self._apply_affine(layer, hidden[layer - 1], field, waves))
        return np.asarray(self.weights["Q"] @ field)

    def compute_derivatives(self, a: Array, directions: Mapping[str, Array]) -> dict[str, Array]:
        """Return the derivative of G(a) along the direction of each weight and of "a", in forward mode."""
        weights = self.weights
        hidden = self._compute_hidden_fields(a)
        tangents = {"a": weights["P"] @ directions["a"], "P": directions["P"] @ a}
        for layer in self.layers:
            field = hidden[layer - 1]
            slopes = self._activate(self._apply_affine(layer, field, field, self.waves), is_derivative=True)
            local = weights[f"W{layer}"]
            kernel = weights[f"K{layer}"]
            tangents = {name: local @ dv + self.convolve(kernel, dv, self.waves) for name, dv in tangents.items()}
            tangents[f"W{layer}"] = directions[f"W{layer}"] @ field
            tangents[f"K{layer}"] = self.convolve(directions[f"K{layer}"], field, self.waves)
            tangents[f"b{layer}"] = directions[f"b{layer}"][:, None]
            for name, tangent in tangents.items():
                tangents[name] = slopes.real * tangent.real
                if np.iscomplexobj(a):
                    tangents[name] = tangents[name] + 1j * slopes.imag * tangent.imag
        return {name: weights["Q"] @ dv for name, dv in tangents.items()} | {"Q": directions["Q"] @ hidden[-1]}

    def _compute_hidden_fields(self, a: Array) -> list[Array]:
        """Return P a and the output of each layer, at `points`."""
        hidden = [self.weights["P"] @ a]
        for layer in self.layers:
            hidden.append(self._activate(self._apply_affine(layer, hidden[-1], hidden[-1], self.waves)))
        return hidden

    def _activate(self, values: Array, is_derivative: bool = False) -> Array:
        """Apply the activation, or its derivative, to the real and the imaginary part of `values`."""
        if np.iscomplexobj(values):
            return self._activate(values.real, is_derivative) + 1j * self._activate(values.imag, is_derivative)
        if self.activation == "tanh":
            return np.asarray(1 - np.tanh(values) ** 2 if is_derivative else np.tanh(values))
        probability = scipy.special.ndtr(values)
        density = np.exp(-(values**2) / 2) / np.sqrt(2 * np.pi)
        return np.asarray(probability + values * density if is_derivative else values * probability)

    def _apply_affine(self, layer: int, v: Array, v_at: Array, waves: Array) -> Array:
        """Return W v + K v + b of `layer` at the points of `waves`, where the field `v` has the values `v_at`."""
        local, kernel, bias = (self.weights[f"{name}{layer}"] for name in "WKb")
        return np.asarray(local @ v_at + self.convolve(kernel, v, waves) + bias[:, None])

    def convolve(self, kernel: Array, v: Array, waves: Array) -> Array:
        """Return eq. (9) at the points of `waves`, with the coefficients (10) of `v`."""
        batch_size, _, point_count = v.shape
        coefficients = (v.reshape(-1, point_count).conj() @ self.waves.T).conj() / point_count
        mixed = kernel @ coefficients.reshape(batch_size, -1, len(self.modes)).T
        values = (mixed.T.reshape(-1, len(self.modes)) @ waves).reshape(batch_size, -1, waves.shape[1])
        return np.asarray(values if np.iscomplexobj(v) else values.real)
