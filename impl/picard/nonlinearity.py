"""The trainable nonlinearity of the Picard FNO, and the validation of a fixed one."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..arguments import validate_integer, validate_positive, validate_tensors
from ..kernels.modes import is_eager_mode
from .reactions import Entrywise

MAX_PIECES = 2**20

_MAX_GATHER_ROWS = 16
"""`torch.gather` uses one thread per row, so the arguments of one function are split into up to this many rows."""


class LipschitzReLU(nn.Module):
    """A ReLU network rho: R -> R with rho(0) = 0 and Lip(rho) <= L for every value of its parameters.

    rho is affine on each of `pieces` equal cells of [-M, M], and extends linearly beyond them. This is one hidden ReLU
    layer with fixed kinks, evaluated by table look-up without forming that layer. The slopes are L sin(angles): unlike
    tanh, the sine attains +-L, and unlike a clamp, it has no region of zero gradient. Initially rho = 0.

    Parameters:
        bound: M.
        lipschitz: L.
        pieces: the number of cells. It is even, so that 0 is a knot.

    Attributes:
        angles: the trainable parameters, (pieces,).

    Raises:
        ValueError: if `bound` or `lipschitz` is not positive, or `pieces` is odd or out of range.

    Examples:
        >>> import torch
        >>> from fnocheck.impl import LipschitzReLU
        >>> rho = LipschitzReLU(bound=1, lipschitz=2, pieces=2)
        >>> rho.set_slopes([0, 2])
        >>> rho(torch.tensor([-0.5, 0.5])).detach().abs()
        tensor([0., 1.])
    """

    def __init__(self, bound: float, lipschitz: float, pieces: int = 32) -> None:
        super().__init__()
        self.bound = validate_positive("bound", bound)
        self.lipschitz = validate_positive("lipschitz", lipschitz)
        self.pieces = validate_integer("pieces", pieces, 2, MAX_PIECES)
        if pieces % 2:
            raise ValueError(f"pieces must be even, so that 0 is a knot, got {pieces}")
        self.angles = nn.Parameter(torch.zeros(pieces))

    @property
    def slopes(self) -> Tensor:
        """The slope on each cell, from left to right, (pieces,)."""
        return self.lipschitz * torch.sin(self.angles)

    @torch.no_grad()
    def set_slopes(self, slopes: Tensor | Sequence[float]) -> None:
        """Set the slopes, (pieces,). Raise ValueError unless all are in [-L, L]."""
        sines = torch.as_tensor(slopes, dtype=torch.float64) / self.lipschitz
        if sines.shape != self.angles.shape:
            raise ValueError(f"slopes must have shape ({self.pieces},), got {tuple(sines.shape)}")
        max_sine = float(sines.abs().max())
        if not max_sine <= 1 + 2 * torch.finfo(self.angles.dtype).eps:
            raise ValueError(f"max |slopes| must be at most L = {self.lipschitz}, got {max_sine * self.lipschitz}")
        self.angles.copy_(torch.asin(sines.clamp(-1, 1)))

    @torch.no_grad()
    def interpolate(self, function: Entrywise) -> None:
        """Set rho to the interpolant rho_F of Theorem 7.2, which is within LM / pieces of `function` on [-M, M]."""
        validate_nonlinearity(function, self.bound, self.lipschitz, self.pieces)
        knots = torch.linspace(-self.bound, self.bound, self.pieces + 1, dtype=torch.float64, device="cpu")
        self.set_slopes((function(knots).diff() / knots.diff()).clamp(-self.lipschitz, self.lipschitz))

    def forward(self, u: Tensor) -> Tensor:
        """Return rho at each entry of `u`."""
        validate_tensors(u=u)
        u = u if u.is_floating_point() else u.to(self.angles.dtype)
        return create_piecewise_linear(self.slopes.to(u.dtype)[None], self.bound)(u)

    def get_extra_state(self) -> Tensor:
        """Return M and L for the state dict, because the angles define rho only together with them."""
        return torch.tensor([self.bound, self.lipschitz], dtype=torch.float64)

    def set_extra_state(self, state: Tensor) -> None:
        """Raise ValueError unless the stored M and L are those of this module."""
        if state.tolist() != [self.bound, self.lipschitz]:
            raise ValueError(
                f"the state dict was saved for [bound, lipschitz] = {state.tolist()}, "
                f"but the module has {[self.bound, self.lipschitz]}"
            )

    def extra_repr(self) -> str:
        return f"bound={self.bound}, lipschitz={self.lipschitz}, pieces={self.pieces}"


def create_piecewise_linear(slopes: Tensor, bound: float) -> Entrywise:
    """Return the functions that vanish at 0 and have `slopes`, (functions, pieces), on equal cells of [-bound, bound].

    The result splits its flattened argument into equal consecutive parts, and applies function i to part i.
    """
    function_count = slopes.shape[0]
    half_count = slopes.shape[1] // 2
    width = bound / half_count
    # Row 0 runs from 0 to the left and row 1 to the right. Continuity at each knot determines the next intercept,
    # and the intercept of the two cells adjacent to 0 is exactly 0.
    outward_slopes = torch.stack([-slopes[:, :half_count].flip(1), slopes[:, half_count:]])
    knots = width * torch.arange(half_count, dtype=slopes.dtype, device=slopes.device)
    offsets = (-torch.diff(outward_slopes, prepend=outward_slopes[..., :1]) * knots).cumsum(2)
    intercepts = torch.cat([offsets[0].flip(1), offsets[1]], dim=1)
    is_split = half_count < 2**10 and not torch.compiler.is_compiling()  # a graph serves every batch size
    max_row_count = _MAX_GATHER_ROWS if is_split else 1
    # `torch.gather` reads as many rows as its index has.
    intercept_rows, slope_rows = (table[:, None].expand(-1, max_row_count, -1) for table in (intercepts, slopes))

    def evaluate_functions(u: Tensor) -> Tensor:
        row_count = math.gcd(u.numel() // function_count, max_row_count) if max_row_count > 1 else 1
        rows = u.reshape(function_count, row_count, -1)
        # `torch.func.vmap` has no batching rule for these two in-place operations.
        clamp, addcmul = (Tensor.clamp_, Tensor.addcmul_) if is_eager_mode() else (Tensor.clamp, Tensor.addcmul)
        positions = (rows.detach() * (1 / width)).nan_to_num_(0, half_count, -half_count)
        positions = clamp(positions, -half_count, half_count - 1)
        cells = positions.floor_().add_(half_count).long()
        return addcmul(intercept_rows.gather(2, cells), slope_rows.gather(2, cells), rows).view(u.shape)

    return evaluate_functions


@torch.no_grad()
def validate_nonlinearity(function: Entrywise, bound: float, lipschitz: float, cell_count: int = 1024) -> None:
    """Raise ValueError unless F(0) = 0 and the secants of `function` on equal cells of [-M, M] are at most L."""
    like = torch.empty(0, dtype=torch.float64, device="cpu")
    if isinstance(function, nn.Module):
        like = next(function.parameters(), like)
    indices = torch.arange(-cell_count // 2, cell_count // 2 + 1, dtype=like.dtype, device=like.device)
    u = indices * (2 * bound / cell_count)
    values = function(u)
    if values.shape != u.shape:
        raise ValueError(
            f"the nonlinearity must act entrywise, but maps shape {tuple(u.shape)} to {tuple(values.shape)}"
        )
    tolerance = 16 * torch.finfo(like.dtype).eps * lipschitz * bound
    value_at_zero = float(values[cell_count // 2])
    if not abs(value_at_zero) <= tolerance:
        raise ValueError(f"the nonlinearity must have F(0) = 0, got F(0) = {value_at_zero}")
    increments = torch.diff(values).abs()
    widths = torch.diff(u)
    if not bool((increments <= lipschitz * widths + tolerance).all()):
        raise ValueError(
            f"the nonlinearity has slope {float((increments / widths).max()):.6g} on [-M, M] = [-{bound}, {bound}], "
            f"above L = {lipschitz}"
        )
