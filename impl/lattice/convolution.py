"""The integral kernel operator K of eq. (9)."""

import torch
from torch import Tensor, nn

from ..arguments import check_size_limit, validate_integer, validate_tensors
from ..kernels.method import Method
from ..kernels.modes import disable_autocast
from .affine import Activation, AffineWeights, CoefficientCache, apply_affine_map
from .points import Points
from .spectrum import Spectrum, Target

MAX_CHANNELS = 2**16
MAX_WEIGHTS = 2**32


class Kernel(nn.Module):
    """The matrices kappa-hat(h), one for each mode h.

    They are stored as pairs of real numbers, because `Module.double()` skips complex parameters and
    `Module.to(torch.float32)` discards their imaginary parts. For real data only one of h and -h is stored.

    Attributes:
        pairs: the real and imaginary parts, (free modes, channels out, channels in, 2).
    """

    def __init__(self, spectrum: Spectrum, channels_in: int, channels_out: int) -> None:
        super().__init__()
        self.spectrum = spectrum
        self.channels_in = validate_integer("channels_in", channels_in, 1, MAX_CHANNELS)
        self.channels_out = validate_integer("channels_out", channels_out, 1, MAX_CHANNELS)
        weight_count = len(spectrum.modes) * channels_in * channels_out
        check_size_limit("modes x channels in x channels out", weight_count, MAX_WEIGHTS)
        shape = (len(spectrum.free_indices), channels_out, channels_in, 2)
        self.pairs = nn.Parameter(torch.randn(shape).div_((2 * channels_in) ** 0.5))

    def forward(
        self,
        v: Tensor,
        points: Points,
        at: Target | None,
        v_at: Tensor,
        local: Tensor | None = None,
        bias: Tensor | None = None,
        lifting: Tensor | None = None,
        cache: CoefficientCache | None = None,
        activation: Activation | None = None,
    ) -> Tensor:
        """Return K v, plus the optional terms of `AffineWeights`. See `apply_affine_map` for the other arguments."""
        weights = AffineWeights(self.pairs, local, bias, lifting)
        return apply_affine_map(self.spectrum, weights, v, points, at, v_at, cache, activation)

    def get_matrices(self) -> Tensor:
        """Return kappa-hat(h) for each row of the index set, as complex (modes, channels out, channels in)."""
        stored = torch.view_as_complex(self.pairs)
        if self.spectrum.complex_data:
            return stored.clone()
        free_indices = self.spectrum.free_indices
        mirror_indices = self.spectrum.mirror_indices
        # The mode h = 0 is its own mirror image, so it receives two halves.
        terms = torch.where(free_indices == mirror_indices, 0.5, 1.0).to(self.pairs).view(-1, 1, 1) * stored
        indices = torch.cat([free_indices, mirror_indices]).to(stored.device)
        matrices = stored.new_zeros(len(self.spectrum.modes), *stored.shape[1:])
        return matrices.index_add(0, indices, torch.cat([terms, terms.conj()]))

    @torch.no_grad()
    def set_matrices(self, matrices: Tensor) -> None:
        """Set kappa-hat to `matrices`, (modes, channels out, channels in).

        Raise ValueError for real data unless kappa-hat(-h) = conj(kappa-hat(h)), up to rounding.
        """
        validate_tensors(matrices=matrices)
        expected_shape = (len(self.spectrum.modes), self.channels_out, self.channels_in)
        if matrices.shape != expected_shape:
            raise ValueError(f"matrices must have shape {expected_shape}, got {tuple(matrices.shape)}")
        free_matrices = matrices[self.spectrum.free_indices].to(torch.complex128)
        if not self.spectrum.complex_data:
            asymmetry = float((free_matrices - matrices[self.spectrum.mirror_indices].conj()).abs().max())
            if not asymmetry <= 4 * torch.finfo(self.pairs.dtype).eps * float(free_matrices.abs().max()):
                raise ValueError(
                    "for real data, matrices must satisfy kappa(-h) = conj(kappa(h)), "
                    f"got a difference of {asymmetry:.3g}"
                )
        self.pairs.copy_(torch.view_as_real(free_matrices))

    def get_extra_state(self) -> Tensor:
        """Return the mode of each stored matrix. The points are not saved, since the weights apply to any points."""
        return self.spectrum.modes[self.spectrum.free_indices]

    def set_extra_state(self, state: Tensor) -> None:
        """Raise ValueError unless the saved modes are those of this kernel."""
        if not torch.equal(state.cpu(), self.get_extra_state()):
            raise ValueError("these weights were saved for another index set, or another order of its modes")

    def extra_repr(self) -> str:
        return f"{len(self.spectrum.modes)} modes, {self.channels_in} -> {self.channels_out} channels"


class SpectralConvolution(nn.Module):
    """The linear map (K v)(x) = sum over h of kappa-hat(h) v-hat(h) exp(2 pi i h.x), with v-hat from eq. (10).

    Parameters:
        modes: the index set, (modes, d).
        points: the default points of an input.
        channels_in: the number of input channels.
        channels_out: the number of output channels.
        complex_data: whether fields are complex. If not, kappa-hat(-h) = conj(kappa-hat(h)).
        allow_aliasing: accept points on which two modes have the same values; the terms of those modes then add.
        method: "fft", "matrix", or "auto" for the cheaper of the two.

    Attributes:
        kernel: holds kappa-hat, which `kernel.get_matrices()` returns and `kernel.set_matrices()` replaces.

    Raises:
        AliasingError: if `points` alias two modes and `allow_aliasing` is False.

    Examples:
        >>> import torch
        >>> from fnocheck.impl import Grid, SpectralConvolution, box
        >>> layer = SpectralConvolution(box(1, 2), Grid([8]), channels_out=3)
        >>> layer(torch.ones(4, 1, 8), at=Grid([20])).shape
        torch.Size([4, 3, 20])
    """

    def __init__(
        self,
        modes: Tensor,
        points: Points,
        *,
        channels_in: int = 1,
        channels_out: int = 1,
        complex_data: bool = False,
        allow_aliasing: bool = False,
        method: Method = "auto",
    ) -> None:
        super().__init__()
        self.spectrum = Spectrum(modes, points, complex_data, allow_aliasing, method)
        self.kernel = Kernel(self.spectrum, channels_in, channels_out)

    def forward(self, v: Tensor, points: Points | None = None, *, at: Target | None = None) -> Tensor:
        """Map `v`, (batch, channels_in, *points.shape), to K v at `at`, which defaults to `points`."""
        spectrum = self.spectrum
        kernel = self.kernel
        points = spectrum.resolve_points(points)
        target = points if at is None else at
        if at is not None:
            spectrum.validate_target(at)
        spectrum.validate_field("v", v, kernel.channels_in, points, kernel.pairs)
        parts = spectrum.split_parts(v)
        with disable_autocast(v):
            return spectrum.join_parts(kernel(parts, points, at, parts), target)
