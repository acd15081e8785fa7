"""The discrete Picard scheme in float64, for sizes at which the direct sums of `discrete` are too slow.

In space, a box is reflected into a torus of twice its size, and all axes share one complex FFT. In time, the forcing
is convolved with the response to one hat function by a second FFT, with no recurrence.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import factorial
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from ..errors import InputError
from .operators import UNSCALED, BoxLaplacian, FiniteVolumeOperator, OperatorConfig, Scaling, TorusLaplacian

Array = NDArray[Any]
Entrywise = Callable[[Array], Array]


def integrate_monomial(exponents: Array, degree: int) -> Array:
    """Return the integral of exp(-z (1 - s)) s^degree over 0 <= s <= 1, for each z in `exponents`."""
    distinct, indices = np.unique(exponents, return_inverse=True)
    return np.asarray(scipy.special.hyp1f1(1, degree + 2, -distinct)[indices] / (degree + 1))


def compute_phi(exponents: Array, order: int) -> Array:
    """Return phi_order(-z) for each z in `exponents`."""
    return np.asarray(integrate_monomial(exponents, order - 1) / factorial(order - 1))


def create_piecewise_linear(slopes: Array, bound: float) -> Entrywise:
    """Return the function that vanishes at 0 and has `slopes` on equal cells of [-bound, bound], extended affinely."""
    half = len(slopes) // 2
    knots = np.arange(-half, half + 1) * (bound / half)
    left = np.cumsum(-slopes[:half][::-1])[::-1]
    right = np.cumsum(slopes[half:])
    values = np.concatenate([left, [0], right]) * (bound / half)
    return lambda u: (
        np.interp(u, knots, values) + slopes[0] * np.minimum(u + bound, 0) + slopes[-1] * np.maximum(u - bound, 0)
    )


@dataclass(frozen=True)
class FourierModes:
    """The complex exponentials up to `cutoff` on each axis; None selects all that `grid` resolves.

    A finite-volume operator must have Neumann ends and constant coefficients, so that its eigenvectors are cosines.
    """

    linear: OperatorConfig
    grid: tuple[int, ...]
    cutoff: int | None = None
    scaling: Scaling = UNSCALED

    @property
    def is_periodic(self) -> bool:
        """Whether the domain is a torus."""
        return isinstance(self.linear.operator, TorusLaplacian)

    @property
    def lengths(self) -> Array:
        """The sides of a torus or a box."""
        if isinstance(self.linear.operator, BoxLaplacian):
            return np.array(self.linear.operator.lengths, float)
        return np.array(self.scaling.torus_lengths or [2 * np.pi] * len(self.grid), float)

    @property
    def _periods(self) -> tuple[int, ...]:
        return tuple(side if self.is_periodic else 2 * side for side in self.grid)

    @property
    def _axes(self) -> tuple[int, ...]:
        return tuple(range(-len(self.grid), 0))

    @cached_property
    def _cutoffs(self) -> Array:
        return np.array([(period - 1) // 2 if self.cutoff is None else self.cutoff for period in self._periods])

    @cached_property
    def wavenumbers(self) -> Array:
        """The integer wave vectors, of shape (modes, d)."""
        return np.asarray(np.indices(2 * self._cutoffs + 1).reshape(len(self.grid), -1).T - self._cutoffs)

    @cached_property
    def weights(self) -> Array:
        """The weight of each mode in P_N."""
        ratios = np.abs(self.wavenumbers) / (self._cutoffs + 1)
        per_axis = {"fejer": 1 - ratios, "vallee-poussin": np.interp(ratios, [0.5, 1], [1, 0]), "sharp": ratios < 1}
        return np.asarray(per_axis[self.linear.taper].prod(axis=1), dtype=float)

    @cached_property
    def eigenvalues(self) -> Array:
        operator = self.linear.operator
        if isinstance(operator, FiniteVolumeOperator):
            is_constant = len(operator.diffusion) == len(operator.potential) == 1
            if any(end != 0 for end in operator.ends) or not is_constant or operator.singularities or operator.deltas:
                raise InputError(f"operator must have Neumann ends and constant coefficients, got {operator}")
            differences = 2 * np.sin(np.pi * self.wavenumbers[:, 0] / self._periods[0]) * self.grid[0]
            levels = float(operator.diffusion[0] / operator.length**2) * differences**2 + float(operator.potential[0])
        else:
            scales = np.pi * (2 if self.is_periodic else 1) / self.lengths
            levels = np.square(self.wavenumbers * scales).sum(axis=1)
        return np.asarray(float(self.scaling.diffusion) * levels ** float(self.linear.order / 2))

    def transform(self, values: Array) -> Array:
        """Map (..., *grid) to coefficients (..., modes)."""
        sign = -1 if getattr(self.linear.operator, "dirichlet", False) else 1
        for axis in () if self.is_periodic else self._axes:
            values = np.concatenate([values, sign * np.flip(values, axis)], axis)
        return np.asarray(scipy.fft.fftn(values, axes=self._axes, norm="forward")[(..., *self.wavenumbers.T)])

    def invert(self, coefficients: Array) -> Array:
        """Map coefficients (..., modes) to (..., *grid)."""
        spectrum = np.zeros((*coefficients.shape[:-1], *self._periods), complex)
        spectrum[(..., *self.wavenumbers.T)] = coefficients
        window: tuple[Any, ...] = (..., *map(slice, self.grid))
        return np.asarray(scipy.fft.ifftn(spectrum, axes=self._axes, norm="forward").real[window])

    def evaluate(self, coefficients: Array, points: Array) -> Array:
        """Sum coefficients (..., modes) at points (..., d), which are fractions of the domain's sides."""
        turns = points if self.is_periodic else points / 2 - 0.5 / np.array(self._periods)
        return np.asarray((coefficients * np.exp(2j * np.pi * (turns @ self.wavenumbers.T % 1))).sum(axis=-1).real)

    def compute_operator_norm(self, time: float) -> float:
        """Return the largest absolute row sum of the matrix of P_N exp(-time A)."""
        point_count = int(np.prod(self.grid))
        impulses = np.eye(1 if self.is_periodic else point_count, point_count).reshape(-1, *self.grid)
        rows = self.invert(self.transform(impulses) * self.weights * np.exp(-time * self.eigenvalues))
        return float(np.abs(rows).sum(axis=self._axes).max())


@dataclass(frozen=True)
class FftScheme:
    """Definition F.1 on a batch: u0 is (batch, *grid), and an iterate is (batch, steps + 1, *grid)."""

    modes: FourierModes
    horizon: float
    steps: int

    def apply_map(self, u0: Array, forcing: Array) -> Array:
        """Return S_N(t) u0 + K_N[forcing]."""
        return self.modes.invert(self._integrate(u0, self.modes.transform(forcing)))

    def compute_forcing(self, u0: Array, nonlinearity: Entrywise, depth: int) -> Array:
        """Return F(u^(depth - 1)), the forcing of the last Picard step."""
        forcing = np.zeros((len(u0), self.steps + 1, *self.modes.grid))
        for _ in range(depth - 1):
            forcing = nonlinearity(self.apply_map(u0, forcing))
        return forcing

    def evaluate(self, u0: Array, forcing: Array, points: Array, times: Array) -> Array:
        """Return `apply_map` at points (batch, queries, d) and times (batch, queries)."""
        step_size = self.horizon / self.steps
        sources = self.modes.transform(forcing)
        samples = np.arange(len(u0))[:, None]
        nodes = np.minimum(times // step_size, self.steps - 1).astype(int)
        elapsed = (times - nodes * step_size)[..., None]
        exponents = elapsed * self.modes.eigenvalues
        start = sources[samples, nodes]
        rise = (sources[samples, nodes + 1] - start) * (elapsed / step_size)
        integral = elapsed * (integrate_monomial(exponents, 0) * start + integrate_monomial(exponents, 1) * rise)
        states = np.exp(-exponents) * self._integrate(u0, sources)[samples, nodes] + self.modes.weights * integral
        return self.modes.evaluate(states, points)

    def _integrate(self, u0: Array, sources: Array) -> Array:
        step_size = self.horizon / self.steps
        exponents = step_size * self.modes.eigenvalues
        decays = np.exp(-np.outer(np.arange(self.steps + 1), exponents))
        rising = integrate_monomial(exponents, 1)
        increments = (integrate_monomial(exponents, 0) - rising) * sources[:, :-1] + rising * sources[:, 1:]
        length = scipy.fft.next_fast_len(2 * self.steps)
        product = np.fft.fft(increments, length, axis=1) * np.fft.fft(decays[:-1], length, axis=0)
        states = decays * self.modes.transform(u0)[:, None]
        states[:, 1:] += step_size * np.fft.ifft(product, axis=1)[:, : self.steps]
        return np.asarray(self.modes.weights * states)
