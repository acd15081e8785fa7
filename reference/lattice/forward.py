"""The FNO of eq. (3)-(4) with the sums (9) and (10) written out, at high precision.

Fields are (channels, points). Inputs are floats, which convert exactly. Results are rounded to complex128.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np
from flint import acb, acb_mat, arb
from numpy.typing import NDArray

from ..balls import Balls, extract_midpoints, use_precision
from .sequences import generate_leibniz_terms
from .sets import Mode, PointSet

BITS = 256
Array = NDArray[Any]

ACTIVATIONS: dict[str, Callable[[arb], arb]] = {
    "gelu": lambda x: x * (1 + (x / arb(2).sqrt()).erf()) / 2,
    "relu": lambda x: (x + abs(x)) / 2,
    "sigmoid": lambda x: 1 / (1 + (-x).exp()),
    "swish": lambda x: x / (1 + (-x).exp()),
    "tanh": lambda x: x.tanh(),
}

SLOPE_BOUND = 1.13
CURVATURE_BOUND = 0.8
"""Upper bounds on |sigma'| for all `ACTIVATIONS`, and on |sigma''| for all except ReLU. GELU is largest in both."""


@dataclass(frozen=True)
class Network:
    """The architecture of an FNO with `layers` layers.

    Its weights are a mapping with the keys P, Q and, for each layer l = 1, 2, ..., Wl, Kl and bl. Kl is (modes, output
    channels, input channels). Unless `complex_data` is set, sigma acts on real parts only. `activation` is a key of
    `ACTIVATIONS`, which act on each part, or "quadratic" for z + z^2 / 4.
    """

    modes: tuple[Mode, ...]
    points: PointSet
    layers: int
    activation: str
    complex_data: bool

    def compute_output(
        self, weights: Mapping[str, Array], a: Array, at: PointSet | None = None, a_at: Array | None = None
    ) -> Array:
        """Return G(`a`) at `self.points`, or at the points `at`, where the input has the values `a_at`."""
        with use_precision(BITS):
            ball_weights = {name: _to_complex_balls(value) for name, value in weights.items()}
            ball_a_at = None if a_at is None else _to_complex_balls(a_at)
            return self._apply_layers(ball_weights, _to_complex_balls(a), at, ball_a_at).astype(complex)

    def compute_derivatives(
        self, weights: Mapping[str, Array], a: Array, directions: Mapping[str, Array]
    ) -> dict[str, Array]:
        """Return the derivative of G(`a`) along each of `directions`, by a forward difference of step 2^-64.

        The keys of `directions` are the names of weights, or "a" for the input.
        """
        with use_precision(BITS):
            ball_weights = {name: _to_complex_balls(value) for name, value in {**weights, "a": a}.items()}
            output = self._apply_layers(ball_weights, ball_weights["a"], None, None)
            derivatives = {}
            for name, direction in directions.items():
                perturbed = {**ball_weights, name: ball_weights[name] + _to_complex_balls(direction) / 2**64}
                difference = self._apply_layers(perturbed, perturbed["a"], None, None) - output
                derivatives[name] = (difference * 2**64).astype(complex)
            return derivatives

    def compute_precise_output(self, weights: Mapping[str, Array], a: Balls, at: PointSet, a_at: Balls) -> Balls:
        """Like `compute_output`, but take mpmath numbers and return unrounded balls, as `differentiate` needs."""
        with use_precision(BITS):
            return self._apply_layers(
                {name: _to_complex_balls(value) for name, value in weights.items()},
                _to_complex_balls(a),
                at,
                _to_complex_balls(a_at),
            )

    def _apply_activation(self, z: acb) -> acb:
        if self.activation == "quadratic":
            argument = z if self.complex_data else acb(z.real)
            return argument * (argument + 4) / 4
        sigma = ACTIVATIONS[self.activation]
        return acb(sigma(z.real), sigma(z.imag) if self.complex_data else 0)

    def _apply_layers(self, weights: Mapping[str, Balls], a: Balls, at: PointSet | None, a_at: Balls | None) -> Balls:
        activate = np.frompyfunc(self._apply_activation, 1, 1)
        fields = [(self.points, weights["P"] @ a)]
        if at is not None and a_at is not None:
            fields.append((at, weights["P"] @ a_at))
        for layer in range(1, self.layers + 1):
            local = weights[f"W{layer}"]
            bias = weights[f"b{layer}"][:, None]
            mixed = _mix_channels(weights[f"K{layer}"], _compute_coefficients(fields[0][1], self.modes, self.points))
            fields = [
                (points, activate(local @ v + _sum_series(mixed, self.modes, points) + bias)) for points, v in fields
            ]
        output: Balls = weights["Q"] @ fields[-1][1]
        return output


def differentiate(function: Callable[[list[Fraction]], Balls], dim: int, axes: Sequence[int]) -> Array:
    """Return the mixed derivative of `function` at 0 along `axes`, by central differences of step 2^-40.

    `function` takes `dim` coordinates. For up to four `axes` the result has about 20 correct digits.
    """
    step = Fraction(1, 2**40)
    total = np.array(acb(0))
    with use_precision(BITS):
        orders = [axes.count(axis) for axis in range(dim)]
        for multiplicity, forward_counts, backward_counts in generate_leibniz_terms(orders):
            shift = [
                (forward_count - backward_count) * step
                for forward_count, backward_count in zip(forward_counts, backward_counts, strict=True)
            ]
            total = total + _to_complex_balls(function(shift)) * (multiplicity * (-1) ** sum(backward_counts))
        return np.asarray(total * 2 ** (39 * len(axes)), dtype=complex)


def convolve(v: Array, kernel: Array, modes: Sequence[Mode], points: PointSet, at: PointSet) -> Array:
    """Return eq. (9) at the points `at`, with the coefficients (10) of `v` on `points`."""
    with use_precision(BITS):
        mixed = _mix_channels(
            _to_complex_balls(kernel), _compute_coefficients(_to_complex_balls(v), tuple(modes), points)
        )
        return _sum_series(mixed, tuple(modes), at).astype(complex)


def evaluate_series(coefficients: Array, modes: Sequence[Mode], points: PointSet) -> Array:
    """Return the sum of coefficients[:, h] e_h over `modes`, as (channels, points)."""
    with use_precision(BITS):
        return _sum_series(_to_complex_balls(coefficients), tuple(modes), points).astype(complex)


def _compute_coefficients(v: Balls, modes: tuple[Mode, ...], points: PointSet) -> Balls:
    means: Balls = extract_midpoints(acb_mat(v.tolist()) * _build_wave_matrices(modes, points)[1]) / len(
        points.numerators
    )
    return means


def _mix_channels(kernel: Balls, coefficients: Balls) -> Balls:
    mixed: Balls = (kernel * coefficients.T[:, None, :]).sum(axis=2).T
    return mixed


def _sum_series(coefficients: Balls, modes: tuple[Mode, ...], points: PointSet) -> Balls:
    return extract_midpoints(acb_mat(coefficients.tolist()) * _build_wave_matrices(modes, points)[0])


@lru_cache(maxsize=4)
def _build_wave_matrices(modes: tuple[Mode, ...], points: PointSet) -> tuple[acb_mat, acb_mat]:
    """Return the matrix e_h(x_k) with one row for each mode, and its conjugate transpose."""
    table = acb_mat([[acb(root) for root in points.compute_wave(mode, BITS)] for mode in modes])
    return table, table.transpose().conjugate()


def _to_complex_balls(values: Array) -> Balls:
    return np.asarray(
        np.frompyfunc(acb, 1, 1)(values if values.dtype == object else values.astype(complex).astype(object)),
        dtype=object,
    )
