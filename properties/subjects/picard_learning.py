"""The solvers, the data, the sensors and the training of the Picard FNO, as a subject."""

from typing import Any

import torch

from fnocheck.reference.picard.forcing import Forcing
from fnocheck.reference.picard.nonlinearities import Nonlinearity
from fnocheck.reference.picard.sobolev import Ball

from ..engine.measurements import Array, sup
from .base import to_array
from .input_writes import detect_input_writes
from .picard import PicardSubject


@detect_input_writes
class LearningSubject(PicardSubject):
    """Reads only the four fields of a `Ball`, and calls none of its methods, which belong to the oracle."""

    solver_order = 4
    solver_tolerance = 1e-7

    def evaluate_solution(
        self, u0: Array, x: Array, t: Array, F: Nonlinearity, T: float, steps: int | None = None
    ) -> Array:
        """Return the solver's values at the points `x` and the times `t`. With `steps` = None it chooses its steps."""
        operator = self._create_operator(u0.ndim)
        solution = self.library.integrate(
            operator, self._convert_reaction(F, u0.ndim), self._to_tensor(u0), T, steps=steps
        )
        return to_array(solution.at(*self._convert_queries(operator, x, t)))

    def heat_solver(self, u0: Array, F: Nonlinearity, T: float, steps: int) -> Array:
        """Return u(T) on the torus, from `steps` steps of `integrate`."""
        solution = self.library.integrate(self.library.Torus(u0.ndim), F, self._to_tensor(u0), T, steps=steps)
        return to_array(solution.on_grid()[-1])

    def forced_heat_solver(self, u0: Array, F: Forcing, T: float, steps: int) -> Array:
        """Return u(T) on the torus, from `steps` steps of `integrate` with a reaction that depends on time."""
        reaction = self.library.Varying(lambda t, x, u: F(t, u))
        solution = self.library.integrate(self.library.Torus(u0.ndim), reaction, self._to_tensor(u0), T, steps=steps)
        return to_array(solution.on_grid()[-1])

    def compute_final_state(self, u0: Array, F: Nonlinearity, T: float, steps: int | None = None) -> Array:
        """Return u(T) on the grid, from `evolve`, which switches between two time-stepping rules."""
        operator = self._create_operator(u0.ndim)
        reaction = self._convert_reaction(F, u0.ndim)
        return to_array(self.library.evolve(operator, reaction, self._to_tensor(u0), T, steps=steps))

    def sample_initial_data(
        self, ball: Ball, length: float, nu: float | None, fill: float, count: int, seed: int
    ) -> Array:
        """Return `count` draws, (count, *grid), of the Gaussian process conditioned on `ball`."""
        process = self.library.GaussianProcess(length, nu, fill)
        return to_array(process.sample(self._create_ball(ball), count, torch.Generator().manual_seed(seed)))

    def read_sensors(self, ball: Ball, points: Array, u0: Array) -> Array:
        return to_array(self._create_sensors(ball, points).observe(self._to_tensor(u0)))

    def create_regular_sensors(self, dim: int, per_axis: int) -> Array:
        operator = self._create_operator(dim)
        points = self.library.regular_sensors(operator, per_axis)
        return to_array(points / torch.tensor(operator.lengths, dtype=torch.float64))

    def reconstruct_from_sensors(self, ball: Ball, points: Array, readings: Array) -> Array:
        return to_array(self._create_sensors(ball, points).reconstruct(self._to_tensor(readings)))

    def run_observed_model(self, ball: Ball, points: Array, readings: Array, *arguments: Any) -> Array:
        """Return the output of the finite-observation model. `arguments` are those of `picard`."""
        model = self._create_picard_model(len(ball.grid), float(ball.radius), *arguments)
        return to_array(self.library.ObservedFNO(model, self._create_sensors(ball, points))(self._to_tensor(readings)))

    def compute_empirical_risk(self, u0: Array, x: Array, t: Array, targets: Array, *arguments: Any) -> float:
        model = self._create_picard_model(u0.ndim - 1, sup(u0), *arguments)
        return float(self.library.risk(model, self._create_samples(model, u0, x, t, targets)).mean)

    def estimate_rademacher_suprema(self, u0: Array, x: Array, t: Array, signs: Array, *arguments: Any) -> Array:
        """Return the suprema over all networks with the cells and the L of the F in `arguments`."""
        model = self._create_picard_model(u0.ndim - 1, sup(u0), *arguments)
        queries = self._convert_queries(model.operator, x, t)
        return to_array(self.library.rademacher_suprema(model, self._to_tensor(u0), *queries, self._to_tensor(signs)))

    def train_on_trajectories(
        self,
        ball: Ball,
        sample_count: int,
        pieces: int,
        seed: int,
        F: Nonlinearity,
        T: float,
        steps: int,
        cutoff: int,
        depth: int,
    ) -> tuple[float, float]:
        """Return the test risk before and after training rho from 0 on `sample_count` trajectories of F."""
        library = self.library
        operator = self._create_operator(len(ball.grid))
        generator = torch.Generator().manual_seed(seed)
        process = library.GaussianProcess(nu=None)
        u0 = process.sample(self._create_ball(ball), 2 * sample_count, generator).to(self.device)
        samples = library.Samples.solve(operator, self._convert_reaction(F, len(ball.grid)), u0, T, 8, generator)
        regime = library.Regime(radius=ball.radius, bound=F.bound, lipschitz=F.lipschitz, horizon=T)
        rho = self._move_module(library.LipschitzReLU(regime.bound, regime.lipschitz, pieces))
        model = library.PicardFNO(operator, regime, nonlinearity=rho, **self._get_picard_options(steps, cutoff, depth))
        initial_risk = library.risk(model, samples[sample_count:]).mean
        trainer = library.picard_trainer(
            model, samples[:sample_count], library.Schedule(epochs=12, batch=16, learning_rate=0.3)
        )
        while not trainer.finished:
            trainer.run_epoch()
        return initial_risk, library.risk(model, samples[sample_count:]).mean

    def minimise_quadratic(self, target: float, rate: float, epochs: int, batch_count: int) -> float:
        """Return the weight w after the trainer has minimised (w - target)^2 from w = 0."""
        weights = self._move_module(torch.nn.ParameterList([torch.zeros(())]))
        schedule = self.library.Schedule(epochs=epochs, batch=1, learning_rate=rate)
        trainer = self.library.Trainer(weights, lambda indices: (weights[0] - target) ** 2, batch_count, schedule)
        while not trainer.finished:
            trainer.run_epoch()
        return float(weights[0].detach())

    def _create_samples(self, model: Any, u0: Array, x: Array, t: Array, targets: Array) -> Any:
        points, times = self._convert_queries(model.operator, x, t)
        return self.library.Samples(self._to_tensor(u0), points, times, self._to_tensor(targets))

    def _create_ball(self, ball: Ball) -> Any:
        operator = self.with_linear(ball.linear)._create_operator(len(ball.grid))
        return self.library.SobolevBall(
            operator, ball.grid, smoothness=float(ball.smoothness), radius=float(ball.radius)
        )

    def _create_sensors(self, ball: Ball, points: Array) -> Any:
        library_ball = self._create_ball(ball)
        return self.library.Sensors(library_ball, self._convert_points(library_ball.basis.operator, points))
