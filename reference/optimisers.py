"""Adam (Kingma and Ba, 2015), SOAP (Vyas et al., 2024) and two learning-rate schedules."""

from collections.abc import Sequence
from fractions import Fraction
from math import cos, pi

import numpy as np
from numpy.typing import NDArray

from .balls import get_context

Array = NDArray[np.float64]

MAX_ROTATED_SIDE = 512
REFRESH_INTERVAL = 20
PLATEAU_EPOCH_COUNT = 51


def compute_cosine_factor(progress: float) -> float:
    """Return the multiplier of the learning rate after the fraction `progress` of all steps."""
    return cos(pi * progress / 2) ** 2


def compute_plateau_factor(losses: Sequence[float]) -> float:
    """Return 0.8 to the number of full runs of 51 epochs in which the best loss did not fall by a factor 1 - 1e-4."""
    improvements = [0]
    for epoch, loss in enumerate(losses):
        if loss < 0.9999 * losses[improvements[-1]]:
            improvements.append(epoch)
    run_lengths = np.diff([*improvements, max(1, len(losses))]) - 1
    return 0.8 ** int((run_lengths // PLATEAU_EPOCH_COUNT).sum())


def minimise_quadratic(target: Fraction, learning_rate: Fraction, step_count: int) -> float:
    """Return w after `step_count` Adam steps from w = 0 on the loss (w - target)^2, computed with 100 bits.

    The constants are Adam's defaults, and the rate decays from `learning_rate` to 0 along a cosine.
    """
    mp = get_context(100)
    beta1 = mp.mpf(9) / 10
    beta2 = mp.mpf(999) / 1000
    weight = mean = mean_square = mp.zero
    for step in range(1, step_count + 1):
        gradient = 2 * (weight - target)
        mean = beta1 * mean + (1 - beta1) * gradient
        mean_square = beta2 * mean_square + (1 - beta2) * gradient**2
        rate = mp.cos(mp.pi * (step - 1) / (2 * step_count)) ** 2 * learning_rate
        weight -= rate * mean / (1 - beta1**step) / (mp.sqrt(mean_square / (1 - beta2**step)) + mp.mpf(10) ** -8)
    return float(weight)


def _compute_moving_average(values: Sequence[Array], decay: float) -> Array:
    """Return the mean of `values` under weights that fall by `decay` for each step into the past."""
    return np.asarray(np.average(values, axis=0, weights=decay ** np.arange(len(values))[::-1]))


class Adam:
    """Computes Adam's update directions for one weight in float64, from the history of its gradients."""

    def __init__(self) -> None:
        self.gradients: list[Array] = []

    def compute_direction(self, gradient: Array) -> Array:
        """Record `gradient`, and return the update direction of the same shape, before the learning rate is applied."""
        self.gradients.append(gradient)
        squares = [past**2 for past in self.gradients]
        return _compute_moving_average(self.gradients, 0.9) / (np.sqrt(_compute_moving_average(squares, 0.999)) + 1e-8)


class Soap(Adam):
    """Adam in the singular vectors of each unfolding of the past gradients, with directions clipped to [-1, 1].

    The vectors are recomputed in each of the first 20 steps, and then in every 20th.
    """

    def __init__(self) -> None:
        super().__init__()
        self.bases: dict[int, Array] = {}
        self.squares: list[Array] = []

    def compute_direction(self, gradient: Array) -> Array:
        self.gradients.append(gradient)
        step = len(self.gradients)
        if step <= REFRESH_INTERVAL or step % REFRESH_INTERVAL == 0:
            self._refresh_bases()
        inverses = {axis: basis.T for axis, basis in self.bases.items()}
        self.squares.append(_multiply_axes(gradient, inverses) ** 2)
        mean = _multiply_axes(_compute_moving_average(self.gradients, 0.95), inverses)
        return _multiply_axes(
            np.clip(mean / (np.sqrt(_compute_moving_average(self.squares, 0.99)) + 1e-12), -1, 1), self.bases
        )

    def _refresh_bases(self) -> None:
        weighted = np.stack([0.99 ** (age / 2) * past for age, past in enumerate(reversed(self.gradients))], axis=-1)
        bases = {
            axis: np.linalg.svd(np.moveaxis(weighted, axis, 0).reshape(side, -1), side * side > weighted.size).U
            for axis, side in enumerate(weighted.shape[:-1])
            if side <= MAX_ROTATED_SIDE
        }
        overlaps = {axis: (bases[axis].T @ previous) ** 2 for axis, previous in self.bases.items()}
        self.bases = bases
        self.squares = [_multiply_axes(square, overlaps) for square in self.squares]


def _multiply_axes(values: Array, matrices: dict[int, Array]) -> Array:
    """Apply each of `matrices` to the axis of `values` that is its key."""
    for axis, matrix in matrices.items():
        values = np.moveaxis(np.tensordot(matrix, values, (1, axis)), 0, axis)
    return values
