"""The Picard FNO, its solver and its data on batches. `dim` counts the grid axes; all leading axes are batch axes."""

import warnings
from typing import Any

import torch

from fnocheck.reference.picard.nonlinearities import Nonlinearity, PiecewiseLinear
from fnocheck.reference.picard.sobolev import Ball

from ..engine.measurements import Array, sup
from .base import to_array
from .input_writes import detect_input_writes
from .picard_learning import LearningSubject


@detect_input_writes
class BatchSubject(LearningSubject):
    """`arguments` are those of `picard`: F, T, steps, cutoff and depth."""

    @torch.no_grad()
    def run_model(self, dim: int, u0: Array, *arguments: Any) -> Array:
        return to_array(self._create_picard_model(dim, sup(u0), *arguments)(self._to_tensor(u0)))

    def run_default_model(
        self, u0: Array, F: PiecewiseLinear, T: float, steps: int, cutoff: int, depth: int
    ) -> tuple[dict[str, Array], float, float]:
        """Give the default network the slopes of F. Return the output in each execution mode, C_S and delta."""
        regime = self.library.Regime(radius=sup(u0), bound=float(F.bound), lipschitz=float(F.lipschitz), horizon=T)
        operator = self._create_operator(u0.ndim - 1)
        sizes = self._get_picard_options(steps, cutoff, depth)
        model = self._move_module(self.library.PicardFNO(operator, regime, **sizes))
        model.nonlinearity.set_slopes([float(slope) for slope in F.slopes])
        tensor = self._to_tensor(u0)
        outputs = {}
        for name, context in (
            ("inference mode", torch.inference_mode()),
            ("autocast", torch.autocast(tensor.device.type)),
        ):
            with context:
                outputs[name] = to_array(model(tensor).double())
        norm = model.semigroup_norm(u0.shape[1:])
        return outputs, norm, regime.compute_contraction(norm)

    def run_map(self, dim: int, u0: Array, v: Array, *arguments: Any) -> Array:
        model = self._create_picard_model(dim, sup(u0), *arguments)
        return to_array(model.picard_map(self._to_tensor(u0), self._to_tensor(v)))

    @torch.no_grad()
    def run_query(self, dim: int, u0: Array, x: Array, t: Array, *arguments: Any) -> Array:
        model = self._create_picard_model(dim, sup(u0), *arguments)
        return to_array(model.query(self._to_tensor(u0), *self._convert_queries(model.operator, x, t)))

    @torch.no_grad()
    def query_rollout(self, dim: int, u0: Array, x: Array, t: Array, *arguments: Any) -> Array:
        model = self._create_picard_model(dim, sup(u0), *arguments)
        return to_array(model.query_rollout(self._to_tensor(u0), *self._convert_queries(model.operator, x, t)))

    def transfer_state(self, u0: Array, *arguments: Any) -> Array:
        """Return the output of an unscaled model with rho = 0 after it has loaded this subject's `state_dict`."""
        source, target = (
            subject._create_picard_model(u0.ndim - 1, sup(u0), *arguments)
            for subject in (self, self.with_linear(self.linear))
        )
        target.nonlinearity.angles.detach().zero_()
        target(self._to_tensor(u0))
        target.load_state_dict(source.state_dict())
        return to_array(target(self._to_tensor(u0)))

    @torch.no_grad()
    def run_rollout(self, dim: int, u0: Array, blocks: int, radius: float, *arguments: Any) -> tuple[Array, int]:
        """Return the rollout, and the number of `ClippingWarning`s that are attributed to its caller."""
        with warnings.catch_warnings(record=True, action="always") as records:
            output = self._create_picard_model(dim, radius, *arguments).rollout(self._to_tensor(u0), blocks)
        own_records = [record for record in records if record.filename == __file__]
        return to_array(output), sum(record.category is self.library.ClippingWarning for record in own_records)

    def estimate_risk(self, u0: Array, x: Array, t: Array, targets: Array, *arguments: Any) -> tuple[float, float]:
        """Return the mean loss and its standard error."""
        model = self._create_picard_model(u0.ndim - 1, sup(u0), *arguments)
        mean, standard_error = self.library.risk(model, self._create_samples(model, u0, x, t, targets).to(self.device))
        return mean, standard_error

    def run_solver(
        self, dim: int, u0: Array, x: Array, t: Array, F: Nonlinearity, T: float, **options: Any
    ) -> tuple[Array, Array]:
        """Return the solution of `integrate` at its nodes and at the queries. `options` are its keyword arguments."""
        operator = self._create_operator(dim)
        tensor = self._to_tensor(u0).requires_grad_()  # the solver's in-place operations must not be recorded
        solution = self.library.integrate(operator, self._convert_reaction(F, dim), tensor, T, **options)
        return to_array(solution.on_grid()), to_array(solution.at(*self._convert_queries(operator, x, t)))

    def run_multistep(self, dim: int, u0: Array, F: Nonlinearity, T: float, **options: Any) -> Array:
        """Return u(T) from `evolve`. `options` are its keyword arguments."""
        reaction = self._convert_reaction(F, dim)
        return to_array(self.library.evolve(self._create_operator(dim), reaction, self._to_tensor(u0), T, **options))

    def solve_samples(self, u0: Array, F: Nonlinearity, T: float, query_count: int, seed: int) -> tuple[Array, ...]:
        """Return the inputs, points (as fractions of the sides), times and targets of `Samples.solve`."""
        operator = self._create_operator(u0.ndim - 1)
        generator = torch.Generator().manual_seed(seed)
        reaction = self._convert_reaction(F, operator.dim)
        samples = self.library.Samples.solve(operator, reaction, self._to_tensor(u0), T, query_count, generator)
        return (
            to_array(samples.inputs),
            to_array(samples.x) / operator.lengths,
            to_array(samples.t),
            to_array(samples.targets),
        )

    def measure_sobolev_norms(self, ball: Ball, u: Array) -> tuple[Array, float]:
        """Return the H^s norm of each sample of `u`, and R_0."""
        library_ball = self._create_ball(ball)
        return to_array(library_ball.compute_norm(self._to_tensor(u))), library_ball.sobolev_radius

    def estimate_observed_risk(
        self, ball: Ball, points: Array, readings: Array, x: Array, t: Array, targets: Array, *arguments: Any
    ) -> float:
        """Return the mean loss of the finite-observation model."""
        model = self._create_picard_model(len(ball.grid), float(ball.radius), *arguments)
        observed = self.library.ObservedFNO(model, self._create_sensors(ball, points))
        return float(self.library.risk(observed, self._create_samples(model, readings, x, t, targets)).mean)

    def query_observed(self, ball: Ball, points: Array, readings: Array, x: Array, t: Array, *arguments: Any) -> Array:
        """Return the values of the finite-observation model at the queries."""
        model = self._create_picard_model(len(ball.grid), float(ball.radius), *arguments)
        observed = self.library.ObservedFNO(model, self._create_sensors(ball, points))
        return to_array(observed.query(self._to_tensor(readings), *self._convert_queries(model.operator, x, t)))
