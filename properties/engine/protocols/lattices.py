"""The Protocols of subjects that work on a rank-1 lattice: the m points (k z mod m) / m for k = 0, ..., m - 1."""

from typing import Protocol

from fnocheck.core.arrays import Array

from .layers import LayerFunction


class SupportsLatticeConv(Protocol):
    """A subject of the claims `lattice.sums` and `lattice.collisions`.

    Examples:
        >>> import numpy as np
        >>> from fnocheck import BuiltIn, SupportsLatticeConv
        >>> subject: SupportsLatticeConv = BuiltIn()
        >>> z, modes, weights = np.array([1, 3]), np.array([[0, 0], [1, 0]]), np.ones((2, 4, 1), complex)
        >>> subject.lattice_conv(np.ones((1, 8), complex), z, modes, weights).shape
        (4, 8)
    """

    def lattice_conv(self, x: Array, z: Array, modes: Array, weights: Array, /) -> Array:
        """Compute the spectral convolution, equation (9) of the lattice paper.

        If modes collide on the lattice, sum them, or raise ValueError or NotImplementedError.

        Parameters:
            x: the complex values at the lattice points, (channels_in, m).
            z: the integer generating vector, (d,).
            modes: the integer wavenumbers, (mode_count, d).
            weights: the complex multipliers, (mode_count, channels_out, channels_in).

        Returns:
            The complex values at the lattice points, (channels_out, m).
        """


class SupportsLatticeConvBatch(Protocol):
    """A subject whose `lattice_conv` is also checked on batches.

    Examples:
        >>> import numpy as np
        >>> from fnocheck import BuiltIn, SupportsLatticeConvBatch
        >>> class Batched(BuiltIn):
        ...     def lattice_conv_batch(self, x, z, modes, weights):
        ...         return np.stack([self.lattice_conv(sample, z, modes, weights) for sample in x])
        >>> subject: SupportsLatticeConvBatch = Batched()
        >>> z, modes, weights = np.array([1, 3]), np.array([[0, 0], [1, 0]]), np.ones((2, 4, 1), complex)
        >>> subject.lattice_conv_batch(np.ones((5, 1, 8), complex), z, modes, weights).shape
        (5, 4, 8)
    """

    def lattice_conv_batch(self, x: Array, z: Array, modes: Array, weights: Array, /) -> Array:
        """Apply `lattice_conv` to `x`, (batch, channels_in, m), and return (batch, channels_out, m)."""


class SupportsLatticeLayer(Protocol):
    """A subject of the claims `lattice.layer_*`.

    Examples:
        >>> import numpy as np
        >>> from fnocheck import BuiltIn, SupportsLatticeLayer
        >>> subject: SupportsLatticeLayer = BuiltIn()
        >>> layer = subject.lattice_layer(np.array([1]), 8, np.array([[-1], [0], [1]]), 1, 2, False, 0)
        >>> layer(np.ones((1, 8))).shape
        (2, 8)
    """

    def lattice_layer(
        self, z: Array, points: int, modes: Array, channels_in: int, channels_out: int, complex_data: bool, seed: int, /
    ) -> LayerFunction:
        """Create a spectral layer on a lattice, with random weights.

        Parameters:
            z: the integer generating vector, (d,).
            points: the number of lattice points, m.
            modes: the integer wavenumbers, (mode_count, d).
            channels_in: the number of input channels.
            channels_out: the number of output channels.
            complex_data: whether inputs and outputs are complex.
            seed: determines the weights.

        Returns:
            The layer, as a function of an input of the shape (channels_in, m).
        """
