"""Exponential time steps for c' = -lambda c + g(t, c) in float64, from their Butcher tableau and Lagrange form.

States have shape (batch, modes).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import Polynomial

from .fft_scheme import Array, compute_phi, integrate_monomial

ADAMS_NODE_COUNT = 6

MAX_DIFFERENCE_RATIO = 1 / 8
"""An Adams step requires the fifth backward difference of g to be below this multiple of the third, in each sample."""


@dataclass(frozen=True, eq=False)
class ExponentialRule:
    """Takes `steps` equal steps up to `horizon`. `eigenvalues` are lambda, and `forcing` is g."""

    eigenvalues: Array
    forcing: Callable[[float, Array], Array]
    horizon: float
    steps: int

    @property
    def step_size(self) -> float:
        return self.horizon / self.steps

    def run_krogstad(self, initial: Array) -> tuple[Array, Array]:
        """Return the states, (steps + 1, batch, modes), and the forcing at each stage, (steps, 4, batch, modes)."""
        states = [initial]
        stages = []
        for index in range(self.steps):
            state, values = self._step_krogstad(index, states[-1], self.forcing(index * self.step_size, states[-1]))
            states.append(state)
            stages.append(values)
        return np.array(states), np.array(stages)

    def interpolate(self, states: Array, stages: Array, times: Array) -> Array:
        """Return the dense output of `run_krogstad` at times (batch, queries), as (batch, queries, modes)."""
        samples = np.arange(len(times))[:, None]
        nodes = np.minimum(times // self.step_size, self.steps - 1).astype(int)
        fractions = (times / self.step_size - nodes)[..., None]
        decay, *weights = self._compute_output_row(fractions)
        increments = (weight * stages[nodes, stage, samples] for stage, weight in enumerate(weights))
        return np.asarray(decay * states[nodes, samples] + self.step_size * sum(increments))

    def run_multistep(self, initial: Array) -> tuple[Array, int]:
        """Return the last state and the number of Adams steps (predict, evaluate, correct); the rest are Krogstad's."""
        state = initial
        history = [self.forcing(0, initial)]
        adams_count = 0
        predictor, corrector = (self._compute_adams_weights(last_node) for last_node in (0, 1))
        for index in range(self.steps):
            time = (index + 1) * self.step_size
            recent = np.array(history[-ADAMS_NODE_COUNT:])
            if len(recent) == ADAMS_NODE_COUNT and _is_smooth(recent):
                homogeneous = np.exp(-self.step_size * self.eigenvalues) * state
                history.append(self.forcing(time, homogeneous + (predictor * recent).sum(axis=0)))
                state = homogeneous + (corrector * np.array([*recent, history[-1]])).sum(axis=0)
                adams_count += 1
            else:
                state, _ = self._step_krogstad(index, state, history[-1])
                history.append(self.forcing(time, state))
        return state, adams_count

    def _compute_adams_weights(self, last_node: int) -> Array:
        nodes = range(1 - ADAMS_NODE_COUNT, last_node + 1)
        exponents = self.step_size * self.eigenvalues
        moments = np.array([integrate_monomial(exponents, degree) for degree in range(len(nodes))])
        products = [Polynomial.fromroots([other for other in nodes if other != node]) for node in nodes]
        lagrange = np.array(
            [np.asarray(product.coef, float) / product(node) for node, product in zip(nodes, products, strict=True)]
        )
        return np.asarray(self.step_size * lagrange @ moments)[:, None]

    def _compute_output_row(self, fraction: Array | float) -> list[Array]:
        exponents = fraction * self.step_size * self.eigenvalues
        first, second, third = (fraction**order * compute_phi(exponents, order) for order in (1, 2, 3))
        middle = 2 * second - 4 * third
        return [np.exp(-exponents), first - 3 * second + 4 * third, middle, middle, 4 * third - second]

    @cached_property
    def _tableau(self) -> list[tuple[float, list[Array]]]:
        """For each stage after the first, and for the output: its node, its decay and its weights (Krogstad, 2005)."""
        exponents = self.step_size * self.eigenvalues
        half1, half2, full1, full2 = (compute_phi(node * exponents, order) for node in (0.5, 1) for order in (1, 2))
        return [
            (0.5, [np.exp(-exponents / 2), half1 / 2]),
            (0.5, [np.exp(-exponents / 2), half1 / 2 - half2, half2]),
            (1, [np.exp(-exponents), full1 - 2 * full2, 0 * full2, 2 * full2]),
            (1, self._compute_output_row(1)),
        ]

    def _step_krogstad(self, index: int, state: Array, first_stage: Array) -> tuple[Array, list[Array]]:
        stages = [first_stage]
        for node, (decay, *weights) in self._tableau:
            result = decay * state + self.step_size * sum(map(np.multiply, weights, stages))
            if len(weights) < len(self._tableau):
                stages.append(self.forcing((index + node) * self.step_size, result))
        return result, stages


def _is_smooth(history: Array) -> bool:
    third, fifth = (np.linalg.norm(np.diff(history, order, axis=0)[-1], axis=-1) for order in (3, 5))
    return bool((fifth < MAX_DIFFERENCE_RATIO * third).all())
