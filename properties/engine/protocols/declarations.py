"""The Protocols of the attributes that a subject may declare, and of its configuration."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from ..claim import Claim


class SubjectDeclarations(Protocol):
    """The attributes that a subject may declare. Each is optional, and has the default shown here.

    A subject that inherits from this class gets the same defaults, and a type checker verifies the values that it sets.

    Attributes:
        dtype: the precision of the computation, "float32" or "float64". It determines the tolerances.
        device: the device of the computation.
        time_order: the order of convergence in time of `picard` and `heat_solver`.
        solver_order: the order of `heat_solver`, if it differs from `time_order`.
        space_order: the order of convergence in space, or None for a spectral method.
        node_offset: the nodes on an axis of m points are 2π (j + node_offset) / m. For cell centres it is 0.5.
        mode_window: the modes that `spectral_layer` retains: "box", "cross", "blocks", or a method
            `mode_window(modes, n_modes)` that maps integer modes, (count, d), to a boolean mask, (count,). None means
            "box", or any low-pass window if the layer has a `fourier_nonlinearity`.
        channel_mixing: the channels that `spectral_layer` connects: "dense", "separable", or a method
            `channel_mixing(channels_in, channels_out)` that returns a boolean mask, (channels_out, channels_in).
        fourier_nonlinearity: whether the layer applies a nonlinear function to each mode, as AFNO does.
        supports_small_grids: whether the layer accepts a grid that cannot hold its window.
        max_dim: the largest dimension of a layer's cases, 3 or 4.
        alias_free: whether `heat_solver` dealiases a quadratic F, by any rule. It enables the claim about that.
        retained_fraction: pins the dealiasing rule. F generates the frequencies below this fraction of N/2.
        etd2: whether `picard` uses the ETD2 scheme. It enables the claims about that scheme.
        conventions: the conventions to check, as `fnocheck describe` prints them.
        packages: the distributions whose versions the report records, and whose code may skip a case.
        claims: further claims to run on this subject.

    Examples:
        >>> from fnocheck import SubjectDeclarations
        >>> class FiniteDifferences(SubjectDeclarations):
        ...     space_order = 2
        >>> FiniteDifferences().dtype
        'float32'
    """

    dtype: str = "float32"
    device: str = "cpu"
    time_order: float = 1
    solver_order: float | None = None
    space_order: float | None = None
    node_offset: float = 0
    mode_window: Any = None
    channel_mixing: Any = "dense"
    fourier_nonlinearity: bool = False
    supports_small_grids: bool = True
    max_dim: int = 3
    alias_free: bool = False
    retained_fraction: float | None = None
    etd2: bool = False
    conventions: Mapping[str, object] | None = None
    packages: Sequence[str] = ()
    claims: Sequence[Claim] = ()


class SupportsConfigured(Protocol):
    """A subject that can be checked in several dtypes, and on the device that `--device` selects.

    Examples:
        >>> from fnocheck import SupportsConfigured, TorchLayers
        >>> subject: SupportsConfigured = TorchLayers()
        >>> subject.configured("float32", "cuda").device
        'cuda'
    """

    @property
    def dtypes(self) -> Sequence[str]:
        """The supported dtypes."""

    def configured(self, dtype: str, device: str, /) -> object:
        """Return a copy of the subject that computes in `dtype` on `device`."""
