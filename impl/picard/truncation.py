"""What a coarser grid of the torus omits from a state, or aliases in its forcing.

Every error is a sum of the magnitudes of coefficients, which bounds a sup norm, relative to the largest coefficient of
its sample. The functions use NumPy, whose calls have a fraction of torch's overhead. They avoid its matrix products,
whose threads would compete with those of torch.
"""

import math
from functools import cached_property, lru_cache, reduce
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .basis import Basis
from .full_basis import get_mode_shape, list_wavenumbers
from .reactions import apply_reaction
from .stepping import Stepper

Array = NDArray[np.float64]

NEGLIGIBLE_FRACTION = 2**-44
"""Up to this fraction of the largest coefficient in its sample, a coefficient counts as a rounding error."""

_DOMINANT_FRACTION = 2**-6
"""A sample decays no faster than the modes that have this fraction of its largest coefficient."""

_MAX_EXPONENT = 64

_MIN_ATTENUATION = 2**-7
"""At least this fraction of an error counts, however fast its mode decays."""

_COUPLING_FACTOR = 16
"""The assumed ratio of the harmonics of F', times the duration of an error, to the harmonics of the solution."""

_MAX_SLOW_MODES = 64
"""Higher wavenumbers are assumed to decay no faster than this one, which bounds the cost of a convolution."""

_CELL_SHIFTS = (0.46, 0.27, 0.13)
"""The shift of the grid on each axis, in cells. No sum of their small multiples is an integer."""


class _GridTables(NamedTuple):
    """Flattened tables on the modes of a grid, including its Nyquist modes.

    Attributes:
        phases: the complex factors that shift a field by `_CELL_SHIFTS` on the coarsened axes.
        overshoots: how much a unit coefficient can add to an extremum, above the value at the nearest node.
        rates: the eigenvalues.
        durations: the time over which a forcing accumulates.
        wavenumbers: their magnitudes on each axis. These are not flattened, but broadcast to the modes.
    """

    phases: NDArray[np.complex128]
    overshoots: Array
    rates: Array
    durations: Array
    wavenumbers: tuple[NDArray[np.intp], ...]


class Spectrum:
    """The measurements of the current state of `stepper`, which must not take a step while they are in use.

    Parameters:
        stepper: a stepper on a torus, on the CPU.
        horizon: the final time, which limits the time over which a forcing accumulates.
    """

    def __init__(self, stepper: Stepper, horizon: float) -> None:
        self._stepper = stepper
        self._mode_shape = get_mode_shape(stepper.grid)
        self._horizon = horizon
        self._tables = _get_grid_tables(stepper.basis, stepper.grid, horizon)
        self._magnitudes = np.abs(self._flatten_samples(stepper.state))
        self._scales = self._magnitudes.max(axis=1, keepdims=True, initial=1e-300)

    @classmethod
    def measure_state_tails(cls, stepper: Stepper, horizon: float) -> "Tails":
        """Return the tails of the state of `stepper` alone."""
        spectrum = cls(stepper, horizon)
        return Tails(spectrum._compute_envelope(spectrum._magnitudes).reshape(spectrum._mode_shape))

    def measure_tails(self, forcing: Tensor) -> "Tails":
        """Return the tails of the state, plus those of its response to `forcing`."""
        responses = self._flatten_samples(forcing) * self._tables.durations
        np.abs(responses, out=responses)
        responses += self._magnitudes
        return Tails(self._compute_envelope(responses).reshape(self._mode_shape))

    def measure_min_error(self, error: Tensor) -> float:
        """Return the largest coefficient of `error` in the sample in which it is smallest, or 0 if it is not finite."""
        relative_error = float((np.abs(self._flatten_samples(error)).max(axis=1, keepdims=True) / self._scales).min())
        return relative_error if math.isfinite(relative_error) else 0

    def measure_aliasing(self, forcing: Tensor, attenuations: list[Array] | None) -> float:
        """Return the response to the change of `forcing`, which belongs to the state, when the grid is shifted.

        The shift changes the phase of each harmonic that the grid aliases, so it also detects one beyond a gap.
        An error in a mode that decays more slowly than the state counts with its relative size at the final time.
        """
        shifted_forcing = self._stepper.operations.analyse(
            apply_reaction(self._stepper.bind_reaction(), self._shifted_values)
        )
        difference = self._flatten_samples(shifted_forcing)
        difference.view(np.complex128)[:] *= self._tables.phases.conj()
        difference -= self._flatten_samples(forcing)
        difference *= self._tables.durations
        envelope = self._compute_envelope(np.abs(difference, out=difference))
        rates = self._tables.rates
        state_rate = np.where(self._magnitudes >= _DOMINANT_FRACTION * self._scales, rates, np.inf).min(axis=1).max()
        remaining_time = self._horizon - self._stepper.index * self._stepper.step
        exponents = np.fmin(np.maximum(state_rate - rates, 0) * remaining_time, _MAX_EXPONENT)
        weights = np.exp(exponents)
        if attenuations:
            axis_pairs = zip(attenuations, self._tables.wavenumbers, strict=True)
            weights *= reduce(np.minimum, (table.take(indices, mode="clip") for table, indices in axis_pairs)).ravel()
        return float((envelope * weights).sum())

    def measure_value_range(self) -> tuple[float, float]:
        """Return bounds on the values of all samples, which also hold between the nodes."""
        values = self._shifted_values.numpy()
        overshoot = np.einsum("sm,m->s", self._magnitudes, self._tables.overshoots).max()
        return float(values.min() - overshoot), float(values.max() + overshoot)

    @cached_property
    def _shifted_values(self) -> Tensor:
        state = self._stepper.state
        shifted = self._flatten_samples(state).view(np.complex128) * self._tables.phases
        return self._stepper.operations.synthesise(torch.from_numpy(shifted.view(np.float64).reshape(state.shape)))

    def _flatten_samples(self, coefficients: Tensor) -> Array:
        return coefficients.numpy().reshape(-1, math.prod(self._mode_shape))

    def _compute_envelope(self, magnitudes: Array) -> Array:
        """Return the largest relative magnitude of each mode among the samples. Overwrites `magnitudes`."""
        magnitudes *= 1 / self._scales
        return np.maximum(magnitudes.max(axis=0) - NEGLIGIBLE_FRACTION, 0)


class Tails:
    """For each axis and each k, the sum of `envelope`, (*modes), over the modes with |wavenumber| >= k on that axis."""

    def __init__(self, envelope: Array) -> None:
        self._sums = []
        for axis, wavenumbers in enumerate(list_wavenumbers(envelope.shape)):
            marginal = envelope.sum(axis=tuple(other for other in range(envelope.ndim) if other != axis))
            # Each stored coefficient also represents its conjugate.
            self._sums.append(2 * np.bincount(np.abs(wavenumbers), marginal)[::-1].cumsum()[::-1])

    def get_min_sizes(self, truncation: float, attenuations: list[Array] | None = None) -> list[int]:
        """Return the points per axis that omit at most `truncation`. A mode that is not finite is never omitted."""
        errors = map(np.multiply, self._sums, attenuations) if attenuations else self._sums
        counts = (len(sums) - np.count_nonzero(sums <= truncation / len(self._sums)) for sums in errors)
        return [max(2 * int(count) - 1, 1) for count in counts]

    def estimate_attenuations(self, axis_rates: list[Array], duration: float) -> list[Array]:
        """Return for each axis and each k the fraction of an error in wavenumber k that remains after `duration`.

        F' moves the error to a lower wavenumber j through its harmonic k - j, which is proportional to that of the
        solution. There the error decays at the rate of j in `axis_rates`.
        """
        attenuations = []
        for sums, rates in zip(self._sums, axis_rates, strict=True):
            decays = np.exp(-duration * rates[:_MAX_SLOW_MODES])
            coupled = _COUPLING_FACTOR * np.convolve(np.minimum(sums, 1), decays)[: len(sums)]
            attenuations.append(np.fmin(np.maximum(coupled, max(decays[-1], _MIN_ATTENUATION)), 1))
        return attenuations


def list_axis_rates(basis: Basis) -> list[Array]:
    """Return for each axis the eigenvalues of its wavenumbers k >= 0, where those of the other axes are 0."""
    eigenvalues = basis.eigenvalues.numpy()[..., ::2]
    return [np.moveaxis(eigenvalues, axis, -1).flat[: size // 2 + 1] for axis, size in enumerate(basis.grid)]


@lru_cache(maxsize=32)
def _get_grid_tables(basis: Basis, grid: tuple[int, ...], horizon: float) -> _GridTables:
    mode_shape = get_mode_shape(grid)
    wavenumbers = np.ix_(*list_wavenumbers(mode_shape))
    cell_angles = [
        2 * np.pi / size * axis_wavenumbers * (size < full_size)
        for axis_wavenumbers, size, full_size in zip(wavenumbers, grid, basis.grid, strict=True)
    ]
    shift_angles = sum(shift * angles for shift, angles in zip(_CELL_SHIFTS, cell_angles, strict=False))
    # The gradient vanishes at an extremum, and the nearest node is at most half a cell away on each axis.
    overshoots = np.square(sum(map(np.abs, cell_angles)) / 2)
    rates = basis.eigenvalues.numpy()[(*wavenumbers[:-1], np.arange(mode_shape[-1]))].ravel()
    durations = 1 / np.maximum(rates, 1 / horizon)
    phases = np.exp(1j * shift_angles).ravel()[::2].copy()
    return _GridTables(phases, overshoots.ravel(), rates, durations, tuple(map(np.abs, wavenumbers)))
