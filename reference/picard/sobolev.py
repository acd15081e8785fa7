"""The Sobolev ball U_0 on a grid, its Gaussian processes and interpolation from sensors."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ..balls import extract_midpoints, to_ball_matrix, to_balls, use_precision
from .operators import OperatorConfig
from .spectra import BITS, Point, Spectrum, compute_spectrum

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Ball:
    """The H^s ball on a grid with equal sides, in the oracle's eigenfunctions. `radius` is R, and `smoothness` is s.

    The coordinates of a function are its coefficients times (1 + lambda)^(s/2), in float64.
    """

    linear: OperatorConfig
    grid: tuple[int, ...]
    smoothness: Fraction
    radius: Fraction

    @property
    def spectrum(self) -> Spectrum:
        return compute_spectrum(self.linear, self.grid, self.linear.compute_max_cutoff(self.grid))

    @cached_property
    def levels(self) -> Array:
        """The eigenvalues lambda of the second-order operator, shifted so that none is negative."""
        levels = np.array(self.spectrum.levels, float)
        return np.asarray(levels - min(0, levels.min()))

    @cached_property
    def semi_axes(self) -> Array:
        """The coefficient of each mode per unit of its coordinate."""
        return np.asarray((1 + self.levels) ** -float(self.smoothness / 2))

    @cached_property
    def sobolev_radius(self) -> float:
        """R_0, which is R divided by the largest norm of an evaluation at a node."""
        return float(self.radius) / float(np.linalg.norm(self.spectrum.float_table * self.semi_axes, axis=1).max())

    def compute_features(self, points: Sequence[Point]) -> Array:
        """Return the matrix from coordinates to values at `points`, of shape (points, modes)."""
        return np.asarray(
            np.stack([self.spectrum.evaluate_modes(point) for point in points]).astype(float) * self.semi_axes
        )

    def to_values(self, coordinates: Array) -> Array:
        """Map `coordinates`, (..., modes), to values, (..., *grid)."""
        return ((coordinates * self.semi_axes) @ self.spectrum.float_table.T).reshape(
            *coordinates.shape[:-1], *self.grid
        )

    def to_coordinates(self, u: Array) -> Array:
        """Map the values `u`, (..., *grid), to coordinates, (..., modes)."""
        flat = u.reshape(*u.shape[: -len(self.grid)], -1)
        return np.asarray(flat @ self.spectrum.float_table / (flat.shape[-1] * self.semi_axes))

    def reconstruct_coordinates(self, points: Sequence[Point], readings: Array) -> Array:
        """Return the coordinates of the minimum-norm interpolant of `readings`, scaled down into the ball."""
        with use_precision(2 * BITS):
            features = to_ball_matrix(to_balls(self.compute_features(points)))
            solution = (features * features.transpose()).solve(to_ball_matrix(to_balls(readings[:, None])))
            coordinates = extract_midpoints(features.transpose() * solution).astype(float).ravel()
        return np.asarray(coordinates / max(1, float(np.linalg.norm(coordinates)) / self.sobolev_radius))

    def compute_deviations(self, length: float, nu: float | None, fill: float) -> Array:
        """Return each coordinate's standard deviation in the Matern or, for nu = None, squared-exponential process."""
        if nu is None:
            density = np.exp(-(length**2) * self.levels / 2)
        else:
            density = (2 * nu / length**2 + self.levels) ** -(nu + len(self.grid) / 2)
        deviations = np.sqrt(density) / self.semi_axes
        return np.asarray(deviations * (fill * self.sobolev_radius / np.linalg.norm(deviations)))

    def sample_coordinates(self, length: float, nu: float | None, fill: float, count: int, seed: int) -> Array:
        """Return `count` draws, (count, modes), of the process of `compute_deviations` conditioned on the ball."""
        deviations = self.compute_deviations(length, nu, fill)
        random = np.random.RandomState(seed)
        accepted = np.empty((0, len(deviations)))
        while len(accepted) < count:
            draws = random.normal(0, deviations, (count, len(deviations)))
            accepted = np.concatenate([accepted, draws[(draws**2).sum(axis=1) <= self.sobolev_radius**2]])
        return accepted[:count]
