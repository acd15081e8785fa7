"""Splines, penalised least squares and denoising in float64, for the identification of an equation from data."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from .fft_scheme import Array


def evaluate_spline(limits: tuple[float, float], coefficients: Array, u: Array, derivative_order: int = 0) -> Array:
    """Evaluate the cubic spline on equal intervals of `limits`, or its first derivative, extended linearly beyond."""
    width = (limits[1] - limits[0]) / (len(coefficients) - 3)
    clipped = np.clip(u, *limits)
    distances = np.subtract.outer((clipped - limits[0]) / width + 1, np.arange(len(coefficients)))
    # The B-spline that is centred at 0, as a sum of two truncated powers.
    outer, inner = (np.maximum(radius - np.abs(distances), 0) for radius in (2, 1))
    slopes = (np.sign(distances) * (4 * inner**2 - outer**2)) @ coefficients / (2 * width)
    values = (outer**3 - 4 * inner**3) @ coefficients / 6 + (u - clipped) * slopes
    return np.asarray(slopes if derivative_order else values)


@dataclass(frozen=True)
class PenalisedFit:
    """The solution for one penalty.

    Attributes:
        updates: the solution without each fold, and then with all folds, (folds + 1, parameters).
        validation_errors: the sum of squared residuals on each fold, of the solution without that fold.
        degrees_of_freedom: the trace of the hat matrix.
        penalty: the matrix whose product with the spline's coefficients has the penalty as its squared norm.
    """

    updates: Array
    validation_errors: Array
    degrees_of_freedom: float
    penalty: Array


@dataclass(frozen=True)
class PenalisedProblem:
    """Minimise |jacobian update - residuals|^2 plus a penalty on the spline, with update = offset + directions y.

    Attributes:
        jacobian: (folds, rows, parameters). The first parameters are the spline's coefficients.
        residuals: (folds, rows).
        coefficients: those of the spline before the update.
        constraint: a linear function of the coefficients that a weight of 1e7 forces to 0.
    """

    jacobian: Array
    residuals: Array
    coefficients: Array
    constraint: Array
    directions: Array
    offset: Array

    def select_fit(self, min_log_weight: int) -> PenalisedFit:
        """Return the fit with the fewest degrees of freedom within a standard error of the best validation error."""
        grid = product((2, 4, 6), range(min_log_weight, 15))
        fits = [self._fit(order, 10.0**log_weight) for order, log_weight in grid if log_weight <= 2 * order + 2]
        best = min(fits, key=lambda fit: fit.validation_errors.sum())
        excesses = [fit.validation_errors - best.validation_errors for fit in fits]
        is_close = [excess.sum() <= excess.std() * np.sqrt(len(excess)) for excess in excesses]
        return min((fits[index] for index in np.flatnonzero(is_close)), key=lambda fit: fit.degrees_of_freedom)

    def _fit(self, order: int, weight: float) -> PenalisedFit:
        """Penalise the differences of this `order`. Weights are relative to the mean squared norm of a column."""
        count = len(self.coefficients)
        scale = np.sqrt(np.square(self.jacobian[..., :count]).sum() / count)
        differences = np.diff(np.eye(count), order, axis=0)
        penalty = scale * np.vstack([np.sqrt(weight) * differences, np.sqrt(1e7) * self.constraint])
        design = self.jacobian @ self.directions
        targets = self.residuals - self.jacobian @ self.offset
        fold_count = len(design)
        is_used = 1 - np.eye(fold_count + 1, fold_count)
        data_rows = (is_used[..., None, None] * design).reshape(fold_count + 1, -1, design.shape[-1])
        penalty_rows = np.tile(penalty @ self.directions[:count], (fold_count + 1, 1, 1))
        q, r = np.linalg.qr(np.concatenate([penalty_rows, data_rows], axis=1))
        right_side = np.concatenate([-penalty @ self.coefficients, targets.ravel()])
        solutions = np.linalg.solve(r, (right_side @ q)[..., None])[..., 0]
        errors = np.einsum("frp,fp->fr", design, solutions[:-1]) - targets
        updates = self.offset + solutions @ self.directions.T
        return PenalisedFit(updates, np.square(errors).sum(axis=1), np.square(q[-1, len(penalty) :]).sum(), penalty)


def denoise_fields(fields: Array, max_variance: float) -> tuple[Array, Array]:
    """Return the noise variance of each of `fields`, (n, odd point count) on a circle, and their estimate.

    The variance is the mean power in the top quarter of the modes. The estimate is the Wiener filter on the modes
    whose power is three standard errors above it, followed by Tweedie's formula for the noise that remains.
    """
    point_count = fields.shape[1]
    wavenumbers = (np.arange(point_count) + 1) // 2
    angles = 2 * np.pi * np.outer(np.arange(point_count), wavenumbers) / point_count
    basis = np.where((np.arange(point_count) % 2 == 0) & (wavenumbers > 0), np.sin(angles), np.cos(angles))
    basis /= np.linalg.norm(basis, axis=0)
    power = np.square(fields @ basis)
    variances = power[:, wavenumbers >= wavenumbers[3 * point_count // 4]].mean(axis=1)
    variance = min(variances.mean(), max_variance)
    ratios = power.mean(axis=0) / variance
    gains = np.where(ratios > 1 + 3 * np.sqrt(2 / len(fields)), 1 - 1 / ratios, 0)
    filtered = (fields @ basis * gains) @ basis.T
    return variances, _apply_tweedie_formula(filtered, np.sqrt(variance * np.square(gains).mean()))


def _apply_tweedie_formula(values: Array, deviation: float) -> Array:
    """The density is a Gaussian kernel estimate, cut at 4 `deviation`, of the values rounded to `deviation` / 4."""
    positions = np.round(4 * (values.ravel() - values.min()) / deviation) / 4
    distances = positions - positions[:, None]
    kernel = np.exp(-(distances**2) / 2) * (np.abs(distances) <= 4)
    return np.asarray(values + 2 * deviation * np.average(distances, axis=1, weights=kernel).reshape(values.shape))
