"""Trajectories of the continuous problem in float64, by the method of lines.

It serves the claims that compare many fields in up to three dimensions, for which `solve` is too slow. The coefficients
of the iterates of all depths form one system of ordinary differential equations, which an adaptive Runge-Kutta method
of order 8 integrates.
"""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from ..errors import AccuracyError

RELATIVE_ACCURACY = 1e-12
"""Relative to the magnitude of the solution. The tests verify it against `solve`."""

MAX_MATRIX_POINT_COUNT = 100
"""Up to this many points, a product with the matrix of an FFT is faster than a call of that FFT."""

Array = NDArray[Any]
LinearMap = Callable[[Array], Array]


def compute_trajectory(
    u0: Array, nonlinearity: Callable[[Array], Array], times: Sequence[float], cutoff: int | None, depth: int | None
) -> Array:
    """Return the Fourier coefficients at `times`, of shape (len(times), *grid), in FFT order.

    `u0` holds values on a grid with odd sides, on which F(u) is also evaluated. `cutoff` and `depth` are as in
    `Problem`.
    """
    axes = tuple(range(-u0.ndim, 0))
    waves = np.abs(np.meshgrid(*(np.fft.fftfreq(side, 1 / side).round() for side in u0.shape), indexing="ij"))
    mask = np.ones(u0.shape) if cutoff is None else np.maximum(0, 1 - waves / (cutoff + 1)).prod(axis=0)
    is_retained = mask > 0
    retained_indices = slice(None) if cutoff is None else np.flatnonzero(is_retained)
    weights = mask[is_retained]
    rates = np.square(waves).sum(axis=0)[is_retained]

    def scatter_modes(states: Array) -> Array:
        coefficients = np.zeros((len(states), u0.size), complex)
        coefficients[:, retained_indices] = states
        return coefficients.reshape(-1, *u0.shape)

    def synthesise_fields(states: Array) -> Array:
        return np.asarray(scipy.fft.ifftn(scatter_modes(states), axes=axes, norm="forward"))

    def analyse_fields(fields: Array) -> Array:
        spectra = scipy.fft.fftn(fields, axes=axes, norm="forward")
        return np.asarray(weights * spectra.reshape(len(fields), -1)[:, retained_indices])

    synthesise: LinearMap = synthesise_fields
    analyse: LinearMap = analyse_fields
    if u0.size <= MAX_MATRIX_POINT_COUNT:
        synthesise = _tabulate_map(synthesise_fields, weights.shape)
        analyse = _tabulate_map(analyse_fields, u0.shape)

    def compute_derivative(time: float, flat_states: Array) -> Array:
        states = flat_states.reshape(depth or 1, -1)
        fields = synthesise(states).real
        if depth:  # each iterate is forced by the one before it, and the first by F(0)
            fields = np.concatenate([0 * fields[:1], fields[:-1]])
        return np.asarray(analyse(nonlinearity(fields)) - rates * states).ravel()

    initial_state = np.tile(weights * np.fft.fftn(u0, norm="forward")[is_retained], depth or 1)
    # scipy's error norm is a mean over all coefficients, most of which are tiny.
    # max_step limits the error of its interpolant between steps.
    tolerance = RELATIVE_ACCURACY / 100 * max(float(np.abs(u0).max()), 1e-300) / len(initial_state)
    options = {
        "rtol": RELATIVE_ACCURACY / 40,
        "atol": tolerance,
        "max_step": min(times[-1] / 8, 1 / max(1, rates.max())),
    }
    solution = scipy.integrate.solve_ivp(
        compute_derivative, (0, times[-1]), initial_state, "DOP853", t_eval=times, **options
    )
    if not solution.success:
        raise AccuracyError(f"solve_ivp failed: {solution.message}")
    return scatter_modes(solution.y.T[:, -len(weights) :])


def _tabulate_map(function: LinearMap, shape: tuple[int, ...]) -> LinearMap:
    """Return `function`, which is linear on batches of arrays of `shape`, as a product with its matrix."""
    size = prod(shape)
    images = function(np.eye(size).reshape(size, *shape))
    matrix = images.reshape(size, -1)
    return lambda batch: (batch.reshape(-1, size) @ matrix).reshape(-1, *images.shape[1:])
