"""The Protocols of subjects that create spectral layers and complete models."""

from collections.abc import Callable
from typing import Protocol

from fnocheck.core.arrays import Array


class LayerFunction(Protocol):
    """A layer with fixed weights, as `spectral_layer` and `lattice_layer` return it.

    Examples:
        >>> import numpy as np
        >>> from fnocheck import BuiltIn, LayerFunction
        >>> layer: LayerFunction = BuiltIn().spectral_layer((3,), 1, 2, False, 0)
        >>> layer(np.ones((1, 8)), (16,)).shape
        (2, 16)
    """

    def __call__(self, x: Array, out_shape: tuple[int, ...] | None = None, /) -> Array:
        """Apply the layer to one sample.

        Parameters:
            x: the input, (channels_in, *grid).
            out_shape: the grid on which to sample the output function. The default is the grid of `x`. For a lattice
                layer, (m,) means the lattice with the same generating vector and m points.

        Returns:
            The output, (channels_out, *out_shape).
        """


class SupportsApplyBatch(Protocol):
    """A layer or a model that also accepts batches. Each sample must get the output that it gets alone.

    Examples:
        >>> import numpy as np
        >>> from fnocheck import BuiltIn, SupportsApplyBatch
        >>> layer: SupportsApplyBatch = BuiltIn().spectral_layer((3,), 1, 2, False, 0)
        >>> layer.apply_batch(np.ones((5, 1, 8))).shape
        (5, 2, 8)
    """

    def apply_batch(self, x: Array, out_shape: tuple[int, ...] | None = None, /) -> Array:
        """Map `x`, (batch, channels_in, *grid), to the outputs, (batch, channels_out, *out_shape)."""


class SupportsSpectralLayer(Protocol):
    """A subject of the claims `spectral.*`.

    Examples:
        >>> import numpy as np
        >>> from fnocheck import BuiltIn, SupportsSpectralLayer
        >>> subject: SupportsSpectralLayer = BuiltIn()
        >>> layer = subject.spectral_layer((3,), 1, 2, False, 0)
        >>> layer(np.ones((1, 8))).shape
        (2, 8)
    """

    def spectral_layer(
        self, n_modes: tuple[int, ...], channels_in: int, channels_out: int, complex_data: bool, seed: int, /
    ) -> LayerFunction:
        """Create a spectral layer with random weights. It may add a bias that is constant in space.

        Parameters:
            n_modes: the number of retained modes on each axis. An odd value 2K + 1 retains the wavenumbers -K to K.
            channels_in: the number of input channels.
            channels_out: the number of output channels.
            complex_data: whether inputs and outputs are complex.
            seed: determines the weights.

        Returns:
            The layer, as a function of one sample.
        """


class SupportsWholeModel(Protocol):
    """A subject of the claims `spectral.model_*`.

    Examples:
        >>> import numpy as np
        >>> from fnocheck import BuiltIn, SupportsWholeModel
        >>> subject: SupportsWholeModel = BuiltIn()
        >>> model = subject.whole_model((3,), 1, 2, False, 0)
        >>> model(np.ones((1, 8))).shape
        (2, 8)
    """

    def whole_model(
        self, n_modes: tuple[int, ...], channels_in: int, channels_out: int, complex_data: bool, seed: int, /
    ) -> Callable[[Array], Array]:
        """Create a complete FNO with random weights, without positional embedding or padding.

        Parameters:
            n_modes: the number of retained modes on each axis. An odd value 2K + 1 retains the wavenumbers -K to K.
            channels_in: the number of input channels.
            channels_out: the number of output channels.
            complex_data: whether inputs and outputs are complex.
            seed: determines the weights.

        Returns:
            The model, as a function from (channels_in, *grid) to (channels_out, *grid).
        """
