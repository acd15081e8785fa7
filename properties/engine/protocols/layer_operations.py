"""The Protocols of the optional methods, which enable further claims about layers.

A `layer` is a result of the same subject's `spectral_layer` or `lattice_layer`, so each subject chooses its type.
"""

from collections.abc import Sequence
from typing import Any, Protocol

from fnocheck.core.arrays import Array

from .layers import LayerFunction


class SupportsInputGradient(Protocol):
    """A subject whose gradients with respect to the input are checked.

    Examples:
        >>> import numpy as np
        >>> from fnocheck import BuiltIn, SupportsInputGradient
        >>> layer = BuiltIn().spectral_layer((3,), 1, 2, False, 0)
        >>> subject: SupportsInputGradient = BuiltIn()
        >>> subject.input_gradient(layer, np.ones((1, 8)), np.ones((2, 8))).shape
        (1, 8)
    """

    def input_gradient(self, layer: Any, x: Array, cotangent: Array, /) -> Array:
        """Differentiate Re sum(conj(cotangent) * layer(x)) with respect to `x`.

        Parameters:
            layer: a layer of this subject.
            x: the input, (channels_in, *grid).
            cotangent: (channels_out, *out_shape). The layer is evaluated on its grid.

        Returns:
            The gradient, with the shape of `x`.
        """


class SupportsWeightGradient(Protocol):
    """A subject whose gradients with respect to the weights are checked.

    Examples:
        >>> import numpy as np
        >>> from fnocheck import BuiltIn, SupportsWeightGradient
        >>> layer = BuiltIn().spectral_layer((3,), 1, 2, False, 0)
        >>> subject: SupportsWeightGradient = BuiltIn()
        >>> float(subject.weight_gradient(layer, np.ones((1, 8)), np.zeros((2, 8)), layer))
        0.0
    """

    def weight_gradient(self, layer: Any, x: Array, cotangent: Array, direction: Any, /) -> float:
        """Differentiate Re sum(conj(cotangent) * layer(x)) with respect to the weights of `layer`.

        Parameters:
            layer: a layer of this subject.
            x: the input, (channels_in, *grid).
            cotangent: (channels_out, *out_shape). The layer is evaluated on its grid.
            direction: a layer with the same sizes, whose weights are the direction of the derivative.

        Returns:
            The directional derivative.
        """


class SupportsSerialization(Protocol):
    """A subject whose layers are checked after their weights are saved and loaded.

    Examples:
        >>> import numpy as np
        >>> from fnocheck import BuiltIn, SupportsSerialization
        >>> layer = BuiltIn().spectral_layer((3,), 1, 2, False, 0)
        >>> subject: SupportsSerialization = BuiltIn()
        >>> other_layer = BuiltIn().spectral_layer((3,), 1, 2, False, 1)
        >>> restored = subject.load_layer(other_layer, subject.save_layer(layer))
        >>> np.array_equal(restored(np.ones((1, 8))), layer(np.ones((1, 8))))
        True
    """

    def save_layer(self, layer: Any, /) -> object:
        """Return the weights of `layer`, in any form that `load_layer` accepts."""

    def load_layer(self, layer: Any, saved: Any, /) -> LayerFunction:
        """Return `layer` with the weights `saved`, which come from a layer with the same sizes."""


class SupportsCastLayer(Protocol):
    """A subject whose layers are checked after a change of precision.

    Examples:
        >>> import numpy as np
        >>> from fnocheck import BuiltIn, SupportsCastLayer
        >>> layer = BuiltIn().spectral_layer((3,), 1, 2, False, 0)
        >>> subject: SupportsCastLayer = BuiltIn()
        >>> subject.cast_layer(layer, "float32")(np.ones((1, 8), dtype=np.float32)).dtype
        dtype('float32')
    """

    def cast_layer(self, layer: Any, dtype: str, /) -> LayerFunction:
        """Return `layer` in `dtype`, which is "float32" or "float64"."""


class SupportsMoveLayer(Protocol):
    """A subject whose layers are compared between the CPU and a GPU.

    Examples:
        >>> import numpy as np
        >>> from fnocheck import BuiltIn, SupportsMoveLayer
        >>> layer = BuiltIn().spectral_layer((3,), 1, 2, False, 0)
        >>> subject: SupportsMoveLayer = BuiltIn()
        >>> subject.move_layer(layer, "cpu")(np.ones((1, 8))).shape
        (2, 8)
    """

    def move_layer(self, layer: Any, device: str, /) -> LayerFunction:
        """Return `layer` on `device`, such as "cpu" or "cuda"."""


class SupportsCompileLayer(Protocol):
    """A subject whose compiled layers are compared with the eager ones, in the profiles `ci` and `deep`.

    Examples:
        >>> from fnocheck import BuiltIn, SupportsCompileLayer
        >>> layer = BuiltIn().spectral_layer((3,), 1, 2, False, 0)
        >>> subject: SupportsCompileLayer = BuiltIn()
        >>> callable(subject.compile_layer(layer))  # The first call compiles it.
        True
    """

    def compile_layer(self, layer: Any, /) -> LayerFunction:
        """Return the compiled `layer`."""


class SupportsAutocastLayer(Protocol):
    """A subject whose float32 layers are checked in mixed precision.

    Examples:
        >>> import numpy as np
        >>> from fnocheck import BuiltIn, SupportsAutocastLayer
        >>> layer = BuiltIn("float32").spectral_layer((3,), 1, 2, False, 0)
        >>> subject: SupportsAutocastLayer = BuiltIn("float32")
        >>> subject.autocast_layer(layer)(np.ones((1, 8), dtype=np.float32)).shape
        (2, 8)
    """

    def autocast_layer(self, layer: Any, /) -> LayerFunction:
        """Return `layer` as it runs under autocast, where the preceding layer passes it real data in bfloat16."""


class SupportsSetNModes(Protocol):
    """A subject whose layers can change their mode count after construction.

    Examples:
        >>> import numpy as np
        >>> from fnocheck import BuiltIn, SupportsSetNModes
        >>> layer = BuiltIn().spectral_layer((5,), 1, 2, False, 0)
        >>> subject: SupportsSetNModes = BuiltIn()
        >>> subject.set_n_modes(layer, (3,))(np.ones((1, 8))).shape
        (2, 8)
    """

    def set_n_modes(self, layer: Any, n_modes: tuple[int, ...], /) -> LayerFunction:
        """Return `layer` with the mode count `n_modes`, which is at most that of its construction on each axis."""


class SupportsGetNModes(Protocol):
    """A subject with `set_n_modes` whose layers also report their mode count.

    Examples:
        >>> from fnocheck import BuiltIn, SupportsGetNModes
        >>> subject: SupportsGetNModes = BuiltIn()
        >>> subject.get_n_modes(BuiltIn().spectral_layer((5,), 1, 2, False, 0))
        (5,)
    """

    def get_n_modes(self, layer: Any, /) -> Sequence[int]:
        """Return the mode count that `layer` reports. Passing it to `set_n_modes` must change nothing."""
