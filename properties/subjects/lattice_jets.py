"""The random field and the lattice FNO on it, as a subject, with their derivatives in y and in x."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fnocheck.reference.lattice.fields import Field

from ..engine.measurements import Array
from .base import to_array
from .lattice import forbid_writes
from .lattice_rules import LatticeRuleSubject
from .points import ExecutionMode, Points, ScatteredPoints, Target

Weights = Mapping[str, Array]


class LatticeJetSubject(LatticeRuleSubject):
    """Derivatives are along `axes` of x at the points `x` or, if `x` is None, along `axes` of y at `points`."""

    def get_field_beta(self, field: Field) -> Sequence[float]:
        return list(self._build_field(field).beta)

    def evaluate_series(self, modes: Array, coefficients: Array, at: Target) -> Array:
        values = self._to_tensor(coefficients)
        mode_tensor = torch.tensor(modes)
        with forbid_writes(modes=mode_tensor, coefficients=values):
            return to_array(self.library.evaluate(mode_tensor, values, self._build_point_set(at)))

    def evaluate_field(self, field: Field, y: Array, at: Target) -> Array:
        parameters = self._to_tensor(y)
        with forbid_writes(y=parameters):
            return to_array(self._build_field(field)(parameters, self._build_point_set(at)))

    def differentiate_field(
        self, field: Field, y: Array, points: Points, axes: Sequence[int], x: ScatteredPoints | None
    ) -> Array:
        return self._compute_derivative(self._build_field(field), y, points, axes, x)

    def differentiate_fno(
        self,
        field: Field,
        y: Array,
        points: Points,
        axes: Sequence[int],
        x: ScatteredPoints | None,
        modes: Array,
        weights: Weights,
        activation: str,
    ) -> Array:
        """Return the derivative of the model's output on the random `field`, as (channels, points)."""
        random_field = self._build_field(field)
        model, _ = self._build_fno(np.ones((1, 1), complex), points, modes, weights, activation)

        def compute_output(y: Tensor, at: Any) -> Any:
            a = random_field(y, self._build_point_set(points))
            return model(a, at=at, a_at=random_field(y, at)) if x else model(a)

        return self._compute_derivative(compute_output, y, points, axes, x)

    def differentiate_convolution(
        self, v: Array, points: Points, modes: Array, kernel: Array, axes: Sequence[int], x: ScatteredPoints
    ) -> Array:
        layer = self._build_convolution(v, points, modes, kernel)
        field = self._to_tensor(v)
        with forbid_writes(v=field):
            return to_array(
                self.library.compute_derivative(
                    lambda at: layer(field, at=at), self._build_point_set(x).to(self.device), axes
                )
            )

    def differentiate_activation(self, activation: str, order: int, x: Array, execution_mode: ExecutionMode) -> Array:
        function = self.library.lattice.layers.ACTIVATIONS[activation]
        with self._enter_mode(execution_mode):
            return to_array(self.library.compute_derivative(function, self._to_tensor(x[:, None]), [0] * order))[:, 0]

    def count_fno_parameters(
        self, modes: Array, points: Points, channels_in: int, widths: Sequence[int], channels_out: int
    ) -> int:
        """Return the number of real parameters of a model for complex data with the default embedding."""
        options = {
            "channels_in": channels_in,
            "channels_out": channels_out,
            "widths": widths,
            **self._get_layer_options(1j * modes),
        }
        model = self.library.LatticeFNO(modes, self._build_point_set(points), **options)
        return sum(parameter.numel() * (1 + parameter.is_complex()) for parameter in model.parameters())

    def run_fno_with_norms(
        self, a: Array, j: float, deviation: float, *arguments: Any, **options: Any
    ) -> tuple[Array, Any]:
        """Return the output as `run_fno` does, and the norms that the certificate uses for `j` and `deviation`."""
        model, _ = self._build_fno(a, *arguments, **options)
        field = self._to_tensor(a)
        with forbid_writes(a=field):
            return to_array(model(field)), self.library.compute_weight_norms(model, j, deviation)

    def _build_field(self, field: Field) -> Any:
        cross_arguments = len(field.weights), field.bound, field.omega, field.weights
        return self.library.RandomField(*cross_arguments, eta=float(field.eta), chebyshev=field.chebyshev)

    def _compute_derivative(
        self, function: Any, y: Array, points: Points, axes: Sequence[int], x: ScatteredPoints | None
    ) -> Array:
        """Return the derivative of function(y, points) for the sample `y`, as (channels, points)."""
        batch = self._to_tensor(np.stack([(y + 0.25) % 1, y]))  # a second sample exposes faults that mix samples
        with forbid_writes(y=batch):
            if x:
                derivative = self.library.compute_derivative(
                    lambda at: function(batch, at), self._build_point_set(x).to(self.device), axes
                )
            else:
                derivative = self.library.compute_derivative(
                    lambda parameters: function(parameters, self._build_point_set(points)), batch, axes
                )
        return to_array(derivative[1].flatten(1))
