"""The Protocols of spectral utilities. Each takes one real field, (*grid), on a periodic uniform grid."""

from typing import Protocol

from fnocheck.core.arrays import Array


class SupportsSpectralResample(Protocol):
    """A subject of the claims `utilities.resampling*`.

    Examples:
        >>> import numpy as np
        >>> from fnocheck import BuiltIn, SupportsSpectralResample
        >>> subject: SupportsSpectralResample = BuiltIn()
        >>> subject.spectral_resample(np.ones(3), (4,)).round(6)
        array([1., 1., 1., 1.])
    """

    def spectral_resample(self, x: Array, out_shape: tuple[int, ...], /) -> Array:
        """Return the trigonometric interpolant of `x`, (*grid), on another grid, (*out_shape)."""


class SupportsSpectralDerivative(Protocol):
    """A subject of the claims `utilities.derivative*`.

    Examples:
        >>> import numpy as np
        >>> from fnocheck import BuiltIn, SupportsSpectralDerivative
        >>> subject: SupportsSpectralDerivative = BuiltIn()
        >>> sine = np.array([0.0, 1.0, 0.0, -1.0])
        >>> float(subject.spectral_derivative(sine, 0, 1, (2 * np.pi,))[0].round(6))
        1.0
    """

    def spectral_derivative(self, x: Array, axis: int, order: int, lengths: tuple[float, ...], /) -> Array:
        """Differentiate the trigonometric interpolant of a field.

        Parameters:
            x: the field, (*grid).
            axis: the axis of the derivative, from 0 to d - 1.
            order: the order of the derivative, from 1 to 4.
            lengths: the period of each axis.

        Returns:
            The derivative at the nodes, (*grid).
        """


class SupportsPowerSpectrum(Protocol):
    """A subject of the claims `utilities.spectrum*`.

    Examples:
        >>> import numpy as np
        >>> from fnocheck import SupportsPowerSpectrum
        >>> class Periodogram:
        ...     def power_spectrum(self, x):
        ...         return np.abs(np.fft.rfft(x, norm="forward")) ** 2
        >>> subject: SupportsPowerSpectrum = Periodogram()
        >>> subject.power_spectrum(np.ones(4))
        array([1., 0., 0.])
    """

    def power_spectrum(self, x: Array, /) -> Array:
        """Return the power of `x`, (*grid), in shells of increasing |k|, (shells,). An empty shell may be NaN."""
