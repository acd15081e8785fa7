"""Explicit time steppers on the nodal values: one with a forcing F(t, u), and two that dealias F(u)."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fnocheck.core.arrays import Array


def build_modes(u: Array) -> Array:
    """Return the mode of each bin, (d, *grid)."""
    return np.stack(np.meshgrid(*(np.fft.fftfreq(side, 1 / side).round() for side in u.shape), indexing="ij"))


def apply_multiplier(multiplier: Array, u: Array) -> Array:
    return np.fft.ifftn(multiplier * np.fft.fftn(u)).real


class Forced:
    """The strong-stability-preserving Runge-Kutta rule of order 3."""

    dtype = "float64"
    time_order = 3

    def forced_heat_solver(self, u0: Array, F: Callable[[float, Array], Array], T: float, steps: int) -> Array:
        symbol = -np.square(build_modes(u0)).sum(axis=0)
        h = T / steps

        def step_euler(time: float, u: Array) -> Array:
            return np.asarray(u + h * (apply_multiplier(symbol, u) + F(time, u)))

        u = u0
        for index in range(steps):
            t = index * h
            stage = (3 * u + step_euler(t + h, step_euler(t, u))) / 4
            u = (u + 2 * step_euler(t + h / 2, stage)) / 3
        return u


class Masked:
    """Euler's rule with an integrating factor. The 2/3 rule masks the output of F."""

    dtype = "float64"
    alias_free = True
    retained_fraction: float | None = 2 / 3

    def heat_solver(self, u0: Array, F: Any, T: float, steps: int) -> Array:
        modes = build_modes(u0)
        decay = np.exp(-T / steps * np.square(modes).sum(axis=0))
        react = self.create_reaction(F, modes)
        u = u0
        for _ in range(steps):
            u = apply_multiplier(decay, u + T / steps * react(u))
        return u

    def create_reaction(self, F: Any, modes: Array) -> Callable[[Array], Array]:
        is_high = [3 * np.abs(k) >= side for k, side in zip(modes, modes.shape[1:], strict=True)]
        mask = ~np.any(is_high, axis=0)
        return lambda u: apply_multiplier(mask, F(u))


class Padded(Masked):
    """Evaluates F on a grid with 3/2 times the points."""

    retained_fraction = 1

    def create_reaction(self, F: Any, modes: Array) -> Callable[[Array], Array]:
        grid = modes.shape[1:]
        bins = np.ix_(*(np.arange(-((side - 1) // 2), (side + 1) // 2) for side in grid))

        def resample(u: Array, shape: tuple[int, ...]) -> Array:
            spectrum = np.zeros(shape, complex)
            spectrum[bins] = np.fft.fftn(u, norm="forward")[bins]
            return np.fft.ifftn(spectrum, norm="forward").real

        return lambda u: resample(F(resample(u, tuple(3 * side // 2 for side in grid))), grid)
