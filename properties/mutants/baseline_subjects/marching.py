"""A time stepper in NumPy. The Picard iterates of all depths form one system, so one rule serves both methods.

A rule advances the Fourier coefficients c by one step of length h of the equation c' = -rates c + forcing(c).
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, Self

import numpy as np
import scipy

from fnocheck.core.arrays import Array, Shape
from fnocheck.properties.mutants.baseline_subjects.batching import map_distinct_samples

Forcing = Callable[[Array], Array]


def step_etd2(c: Array, rates: Array, forcing: Forcing, h: float) -> Array:
    """The exponential Runge-Kutta rule of order 2."""
    decay, phi1, phi2 = _compute_etd2_weights(rates.tobytes(), rates.dtype, rates.shape, h)
    initial_forcing = forcing(c)
    predictor = decay * c + h * phi1 * initial_forcing
    return np.asarray(predictor + h * phi2 * (forcing(predictor) - initial_forcing))


@lru_cache(maxsize=1)
def _compute_etd2_weights(rate_bytes: bytes, dtype: np.dtype[Any], grid: Shape, h: float) -> tuple[Array, Array, Array]:
    """Return the weights that all steps of a run share. A Taylor series replaces the phi functions near z = 0."""
    rates = np.frombuffer(rate_bytes, dtype).reshape(grid)
    z = h * rates.astype(float)
    is_small = np.abs(z) < 1e-4
    safe_z = np.where(is_small, 1, z)
    phi1 = np.where(is_small, 1 - z / 2 + z * z / 6, -np.expm1(-safe_z) / safe_z).astype(dtype)
    phi2 = np.where(is_small, 1 / 2 - z / 6 + z * z / 24, (np.expm1(-safe_z) + safe_z) / safe_z**2).astype(dtype)
    return np.exp(-h * rates), phi1, phi2


def step_euler(c: Array, rates: Array, forcing: Forcing, h: float) -> Array:
    return np.asarray(c + h * (forcing(c) - rates * c))


def step_rk4(c: Array, rates: Array, forcing: Forcing, h: float) -> Array:
    slopes = [forcing(c) - rates * c]
    for stage_time in (h / 2, h / 2, h):
        stage = c + stage_time * slopes[-1]
        slopes.append(forcing(stage) - rates * stage)
    return np.asarray(c + h / 6 * (slopes[0] + 2 * slopes[1] + 2 * slopes[2] + slopes[3]))


def step_strang(c: Array, rates: Array, forcing: Forcing, h: float) -> Array:
    half_step_decay = np.exp(-h / 2 * rates)
    return np.asarray(half_step_decay * step_rk4(half_step_decay * c, 0 * rates, forcing, h))


class Subject:
    """A spectral method in space, with the rule `rule` in time."""

    dtype = "float64"
    dtypes = ("float32", "float64")
    rule = staticmethod(step_etd2)
    time_order = 2

    def configured(self, dtype: str, device: str) -> Self:
        subject = type(self)()
        subject.dtype = dtype
        return subject

    def heat_solver(self, u0: Array, F: Any, T: float, steps: int) -> Array:
        wavenumbers = self._build_wavenumbers(u0)
        slope = float(F.expr.diff("u").subs("u", 0))
        rates = (self._compute_symbol(wavenumbers, u0.shape) - slope).astype(self.dtype)

        def forcing(c: Array) -> Array:
            u = _invert_transform(c, u0.ndim)
            return _transform(F(u) - slope * u, u0.ndim)

        states = self._integrate(_transform(u0, u0.ndim), rates, forcing, T, steps)
        return _invert_transform(states[-1], u0.ndim)

    def picard(self, u0: Array, F: Any, T: float, steps: int, cutoff: int, depth: int) -> Array:
        wavenumbers = self._build_wavenumbers(u0)
        mask = np.maximum(0, 1 - np.abs(wavenumbers) / (cutoff + 1)).prod(axis=0).astype(self.dtype)

        def forcing(c: Array) -> Array:
            previous_iterates = np.concatenate([0 * c[:1], c[:-1]])
            return np.asarray(mask * _transform(F(_invert_transform(previous_iterates, u0.ndim)), u0.ndim))

        start = np.stack([mask * _transform(u0, u0.ndim)] * depth)
        rates = self._compute_symbol(wavenumbers, u0.shape).astype(self.dtype)
        states = self._integrate(start, rates, forcing, T, steps)
        return _invert_transform(np.stack([state[-1] for state in states]), u0.ndim)

    def heat_solver_batch(self, u0: Array, *arguments: Any) -> Array:
        return map_distinct_samples(lambda sample: self.heat_solver(sample, *arguments), u0)

    def picard_batch(self, u0: Array, *arguments: Any) -> Array:
        return map_distinct_samples(lambda sample: self.picard(sample, *arguments), u0)

    def _integrate(self, start: Array, rates: Array, forcing: Forcing, T: float, steps: int) -> list[Array]:
        states = [start]
        for _ in range(steps):
            states.append(self.rule(states[-1], rates, forcing, T / steps))
        return states

    def _build_wavenumbers(self, u0: Array) -> Array:
        frequencies = [2 * np.pi * np.fft.fftfreq(side, 2 * np.pi / side) for side in u0.shape]
        return np.stack(np.meshgrid(*frequencies, indexing="ij"))

    def _compute_symbol(self, wavenumbers: Array, grid: tuple[int, ...]) -> Array:
        return np.asarray(np.square(wavenumbers).sum(axis=0))


class Differences(Subject):
    """Second-order finite differences on cell centres."""

    space_order = 2
    node_offset = 0.5

    def _compute_symbol(self, wavenumbers: Array, grid: tuple[int, ...]) -> Array:
        spacings = [2 * np.pi / side for side in grid]
        return np.asarray(
            sum(
                (2 * np.sin(np.pi * k / side) / dx) ** 2
                for k, side, dx in zip(wavenumbers, grid, spacings, strict=True)
            )
        )


def _transform(u: Array, dim: int) -> Array:
    return np.fft.fft(u) if dim == 1 else np.asarray(scipy.fft.fftn(u, axes=range(-dim, 0)))


def _invert_transform(c: Array, dim: int) -> Array:
    return (np.fft.ifft(c) if dim == 1 else np.asarray(scipy.fft.ifftn(c, axes=range(-dim, 0)))).real
