"""The Picard-type Fourier neural operator of Definition F.1, for any operator of Appendix B."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from ..arguments import check_size_limit, validate_choice, validate_dtype_and_device, validate_integer, validate_tensors
from ..caching import cache_tensors, call_untraced
from ..extra_state import allow_missing_extra_state
from ..kernels.constants import evaluate_at_compile_time
from ..kernels.method import Method, validate_method
from ..kernels.modes import is_capturing_graph
from .basis import TAPERS, Basis, Taper, get_basis
from .constants import lipschitz_constant, semigroup_norm
from .duhamel import Duhamel
from .nonlinearity import LipschitzReLU, create_piecewise_linear, validate_nonlinearity
from .operators import Interval, Operator, Rectangle, Torus, get_diffusion
from .reactions import Entrywise, Reaction, Varying, bind_coordinates
from .regime import Regime
from .sup_norm import compute_sup_norm
from .trajectory import Trajectory

MAX_COUNT = 2**20
"""The limit on each of cutoff, depth, steps and blocks."""

_OPERATOR_CLASSES = (Torus, Rectangle, Interval)


def count_blocks(duration: float, horizon: float) -> int:
    """Return the number of blocks of length `horizon` that cover `duration`, up to the rounding error of float32."""
    if not math.isfinite(duration):
        raise ValueError(f"the times must be finite, got {duration}")
    return max(1, math.ceil(duration / horizon * (1 - torch.finfo(torch.float32).eps)))


class ClippingWarning(UserWarning):
    """A state of a rollout exceeded R and was clipped, so the later blocks do not follow the equation.

    Examples:
        >>> import warnings
        >>> from fnocheck.impl import ClippingWarning
        >>> with warnings.catch_warnings():
        ...     warnings.simplefilter("error", ClippingWarning)  # a rollout in this block raises instead
    """


class PicardFNO(nn.Module):
    """A neural operator for u_t + A u = F(u) that unrolls the Picard iteration, with rho in place of F.

    It computes u(0) = 0 and u(j+1) = S_N(t) u0 + K_N[rho(u(j))] with the same rho in every iteration, and returns
    u(depth). The grid is that of the input, and may change between calls. On each grid the model computes the norm C_S
    of S_N, and rejects the call if the regime violates condition (17) for that norm.

    Parameters:
        operator: A and its domain: a `Torus`, a `Rectangle` or an `Interval`.
        regime: R, M, L and T.
        cutoff: N, the largest wavenumber on each axis.
        depth: l, the number of Picard iterations.
        steps: the number of time steps. The output has steps + 1 times, from 0 to T.
        taper: the weights of P_N. "fejer" is the paper's eq. (36): on the torus it has C_S = 1, but it damps every
            mode in every block. "vallee-poussin" preserves the modes up to (N + 1) / 2, with C_S near 1.44^d.
            "sharp" preserves all modes up to N.
        nonlinearity: rho. The default is a new `LipschitzReLU`. An entrywise or `Varying` function must have
            F(0) = 0 and a Lipschitz constant of at most L on [-M, M].
        method: "auto", "fft" or "matrix": the algorithm of the transform on a torus. "fft" also disables the matrix
            form of the time integral, which is otherwise used for small inputs.

    Raises:
        TypeError: if `operator`, `regime` or `nonlinearity` has another type.
        ValueError: if a size is out of range, or `nonlinearity` violates its conditions.

    Examples:
        >>> import torch
        >>> from fnocheck.impl import Basis, PicardFNO, Regime, Torus, allen_cahn
        >>> regime = Regime(radius=0.5, bound=1, lipschitz=2, horizon=1 / 16)
        >>> model = PicardFNO(Torus(), regime, cutoff=7, depth=4, steps=8, nonlinearity=allen_cahn)
        >>> (x,) = Basis(Torus(), [32]).nodes()
        >>> model(torch.cos(x) / 2).shape
        torch.Size([9, 32])
    """

    def __init__(
        self,
        operator: Operator,
        regime: Regime,
        *,
        cutoff: int,
        depth: int,
        steps: int,
        taper: Taper = "vallee-poussin",
        nonlinearity: Reaction | None = None,
        method: Method = "auto",
    ) -> None:
        super().__init__()
        allow_missing_extra_state(self)
        if not isinstance(operator, Operator):
            raise TypeError(f"operator must be a Torus, a Rectangle or an Interval, got {operator!r}")
        if not isinstance(regime, Regime):
            raise TypeError(f"regime must be a Regime, got {regime!r}")
        if not (nonlinearity is None or callable(nonlinearity)):
            raise TypeError(f"nonlinearity must be a function of a tensor, got {nonlinearity!r}")
        self.operator = operator
        self.regime = regime
        self.dim = operator.dim
        self.cutoff = validate_integer("cutoff", cutoff, 0, MAX_COUNT)
        self.depth = validate_integer("depth", depth, 1, MAX_COUNT)
        self.steps = validate_integer("steps", steps, 1, MAX_COUNT)
        validate_choice("taper", taper, TAPERS)
        self.taper = taper
        self.method = validate_method(method)
        self.nonlinearity = LipschitzReLU(regime.bound, regime.lipschitz) if nonlinearity is None else nonlinearity
        self._validated_block_count = 0  # of a `Varying` nonlinearity, whose slope depends on the time
        if isinstance(self.nonlinearity, LipschitzReLU):
            self._validate_slope(self.nonlinearity.lipschitz)
        elif not isinstance(self.nonlinearity, Varying):
            validate_nonlinearity(self.nonlinearity, regime.bound, regime.lipschitz)

    def semigroup_norm(self, grid: Sequence[int]) -> float:
        """Return C_S on `grid`, the number of nodes on each axis."""
        return semigroup_norm(self.operator, grid, self.regime.horizon, self.cutoff, self.taper)

    def forward(self, u0: Tensor) -> Tensor:
        """Map `u0`, (*batch, *grid) with values in [-R, R], to the prediction, (*batch, steps + 1, *grid).

        A value outside that range raises ValueError. A compiled or exported model, or a CUDA graph, returns NaN for
        that sample instead.
        """
        return self._predict_on_grid(self._prepare_basis(u0), u0, None, self.depth)

    def query(self, u0: Tensor, x: Tensor, t: Tensor) -> Tensor:
        """Return the prediction at points `x`, (*batch, queries, d), and times `t` in [0, T], (*batch, queries)."""
        return self.trajectory(u0).at(x, t)

    def trajectory(self, u0: Tensor, rho: Entrywise | None = None, depth: int | None = None) -> Trajectory:
        """Return the prediction as a function of space and time.

        `rho` and `depth` override the model's own, and are not validated.
        """
        basis = self._prepare_basis(u0)
        rho = rho or self._bind_nonlinearity(basis, u0, 0)
        states, forcing = self._run_iterations(basis, u0, None, depth or self.depth, rho)
        terms: tuple[Tensor, ...] = ()
        if forcing is not None:
            forcing = self._get_duhamel(basis, u0).mask * forcing
            terms = forcing[:, :-1], forcing.diff(dim=1)
        return Trajectory(basis, self.regime.horizon, states.view(*u0.shape[: -self.dim], *states.shape[1:]), terms)

    def picard_map(self, u0: Tensor, v: Tensor) -> Tensor:
        """Apply one iteration, eq. (38), to `v`. Both `v` and the result are (*batch, steps + 1, *grid)."""
        basis = self._prepare_basis(u0)
        validate_dtype_and_device("v", v, u0)
        if v.shape != self._get_output_shape(u0):
            raise ValueError(f"v must have shape {self._get_output_shape(u0)}, got {tuple(v.shape)}")
        return self._predict_on_grid(basis, u0, v.reshape(-1, *v.shape[-self.dim - 1 :]), 1)

    def rollout(self, u0: Tensor, blocks: int) -> Tensor:
        """Return the prediction of Section 6 on [0, blocks * T], as (*batch, blocks, steps + 1, *grid).

        Each block starts from the final state of the previous one, clipped to [-R, R]. If that changes a state, the
        method emits a `ClippingWarning`.
        """
        basis = self._prepare_basis(u0, validate_integer("blocks", blocks, 1, MAX_COUNT))
        state = u0
        predictions = []
        state_norms = []
        for block in range(blocks):
            state_norms.append(state.detach().abs().max())
            state = state.clamp(-self.regime.radius, self.regime.radius)
            predictions.append(self._predict_on_grid(basis, state, None, self.depth, block))
            state = predictions[-1].select(-self.dim - 1, -1)
        max_norm = 0 if _is_recording_graph(u0) else compute_sup_norm(torch.stack(state_norms))
        if max_norm > self.regime.radius * (1 + 1e-5):
            message = f"the rollout reached |u| = {max_norm:.6g} and was clipped to R = {self.regime.radius}"
            warnings.warn(message, ClippingWarning, stacklevel=2)
        return torch.stack(predictions, dim=-self.dim - 2)

    def query_rollout(self, u0: Tensor, x: Tensor, t: Tensor) -> Tensor:
        """Extend `query` to any `t` >= 0. The blocks are chained and clipped as in `rollout`, without a warning."""
        validate_tensors(x=x, t=t)
        return self._query_blocks(u0, x, t, count_blocks(float(t.max()), self.regime.horizon))

    def _query_blocks(self, u0: Tensor, x: Tensor, t: Tensor, block_count: int) -> Tensor:
        """Do the same as `query_rollout` without reading `t` on the host. `block_count` blocks must cover `t`."""
        horizon = self.regime.horizon
        radius = self.regime.radius
        basis = self._prepare_basis(u0, validate_integer("the number of blocks", block_count, 1, MAX_COUNT))
        t = t.double()
        block_indices = (t.detach() / horizon).floor().clamp(0, block_count - 1)
        local_times = torch.where(block_indices > 0, (t - block_indices * horizon).clamp(0, horizon), t)
        predictions = u0.new_zeros(t.shape)
        for block in range(block_count):
            trajectory = self.trajectory(u0, self._bind_nonlinearity(basis, u0, block))
            values = trajectory.at(x, local_times.clamp(max=horizon))
            predictions = torch.where((block_indices == block).to(u0.device), values, predictions)
            u0 = basis.synthesise(trajectory.states.select(-self.dim - 1, self.steps)).clamp(-radius, radius)
        return predictions

    def get_extra_state(self) -> Tensor:
        """Return the index of the operator's class, its diffusion coefficient and its lengths, for the state dict."""
        values = [_OPERATOR_CLASSES.index(type(self.operator)), get_diffusion(self.operator), *self.operator.lengths]
        return torch.tensor(values, dtype=torch.float64, device="cpu")

    def set_extra_state(self, state: Tensor) -> None:
        """Restore the diffusion and the lengths. A state for another kind of operator must have diffusion 1."""
        class_index, diffusion, *lengths = state.tolist()
        is_same_kind = class_index == _OPERATOR_CLASSES.index(type(self.operator)) and len(lengths) == self.dim
        if is_same_kind and not isinstance(self.operator, Interval):
            self.operator = replace(self.operator, lengths=tuple(lengths), diffusion=diffusion)
            self._validated_block_count = 0
        elif diffusion != 1:
            raise ValueError(
                f"the state dict was saved for diffusion = {diffusion} and lengths = {lengths} on another kind of "
                f"operator than {self.operator}; to transfer only rho, load the state_dict of model.nonlinearity"
            )

    def extra_repr(self) -> str:
        sizes = f"cutoff={self.cutoff}, depth={self.depth}, steps={self.steps}, taper={self.taper!r}"
        return f"{self.operator}, {self.regime}, {sizes}"

    def _predict_on_grid(
        self, basis: Basis, u0: Tensor, iterate: Tensor | None, iteration_count: int, block: int = 0
    ) -> Tensor:
        rho = self._bind_nonlinearity(basis, u0, block)
        states, _ = self._run_iterations(basis, u0, iterate, iteration_count, rho)
        return basis.synthesise(states).reshape(self._get_output_shape(u0))

    def _run_iterations(
        self, basis: Basis, u0: Tensor, iterate: Tensor | None, iteration_count: int, rho: Entrywise
    ) -> tuple[Tensor, Tensor | None]:
        """Return the coefficients of the last iterate and of its forcing, each (batch, steps + 1, *modes).

        The iteration starts from `iterate`, (batch, steps + 1, *grid). None represents 0, where rho is not evaluated.
        """
        duhamel = self._get_duhamel(basis, u0)
        samples = u0.reshape(-1, *basis.grid)
        if _is_recording_graph(u0):  # a graph cannot raise, so a sample outside the ball gets NaN
            samples = torch.where(samples.abs() <= self._get_max_norm(u0), samples, math.nan)
        initial = basis.analyse(samples)
        for remaining_count in reversed(range(iteration_count)):
            forcing = None if iterate is None else basis.analyse(rho(iterate))
            states = duhamel(initial, forcing)
            iterate = basis.synthesise(states) if remaining_count else None
        return states, forcing

    def _bind_nonlinearity(self, basis: Basis, like: Tensor, block: int) -> Entrywise:
        """Return rho as a function of u, (batch, steps + 1, *grid), at the times of the block with index `block`."""
        rho = self.nonlinearity
        if type(rho) is LipschitzReLU:  # build its look-up table once for all iterations
            return create_piecewise_linear(rho.slopes[None], rho.bound)
        if not isinstance(rho, Varying):
            return rho
        fractions = torch.arange(self.steps + 1, dtype=torch.float64, device=like.device) / self.steps
        return bind_coordinates(rho, basis, (self.regime.horizon * (block + fractions)).to(like.dtype))

    def _get_duhamel(self, basis: Basis, like: Tensor) -> Duhamel:
        return _get_duhamel(basis, self.regime.horizon, self.steps, self.method, like.dtype, like.device)

    def _get_output_shape(self, u0: Tensor) -> tuple[int, ...]:
        return (*u0.shape[: -self.dim], self.steps + 1, *u0.shape[-self.dim :])

    def _prepare_basis(self, u0: Tensor, block_count: int = 1) -> Basis:
        """Validate `u0` and the hypotheses of the model for `block_count` blocks, and return the basis on its grid."""
        self._validate_initial_data(u0, block_count)
        grid = tuple(u0.shape[-self.dim :])
        regime = self.regime
        regime.compute_contraction(self.semigroup_norm(grid))
        if isinstance(self.nonlinearity, Varying):
            self._validate_varying_slope(block_count)
        return get_basis(self.operator, grid, self.cutoff, self.taper, self.method, u0.dtype, u0.device)

    @evaluate_at_compile_time
    def _validate_varying_slope(self, block_count: int) -> None:
        regime = self.regime
        while self._validated_block_count < block_count:
            block = self._validated_block_count
            time_range = block * regime.horizon, (block + 1) * regime.horizon
            region = [time_range, *((0.0, length) for length in self.operator.lengths)]
            self._validate_slope(call_untraced(lipschitz_constant, self.nonlinearity, regime.bound, region))
            self._validated_block_count += 1

    def _validate_initial_data(self, u0: Tensor, block_count: int) -> None:
        validate_tensors(u0=u0)
        if u0.is_complex():
            raise ValueError(f"u0 must be real, got {u0.dtype}")
        validate_dtype_and_device("u0", u0, next(self.parameters(), u0))
        if u0.ndim < self.dim:
            raise ValueError(f"u0 must end in {self.dim} grid axes, got shape {tuple(u0.shape)}")
        if u0.numel() == 0:
            raise ValueError(f"u0 must not be empty, got shape {tuple(u0.shape)}")
        if torch.compiler.is_compiling():
            return
        check_size_limit("u0.numel() x (steps + 1) x blocks", u0.numel() * (self.steps + 1) * block_count)
        norm = 0 if is_capturing_graph(u0) else compute_sup_norm(u0)
        if not norm <= self._get_max_norm(u0):
            raise ValueError(f"max |u0| = {norm}, but condition (12) holds only up to R = {self.regime.radius}")

    def _get_max_norm(self, u0: Tensor) -> float:
        """Return R, plus the rounding error of the dtype of `u0`."""
        return self.regime.radius * (1 + 4 * torch.finfo(u0.dtype).eps)

    def _validate_slope(self, slope: float) -> None:
        if slope > self.regime.lipschitz * (1 + 1e-12):
            raise ValueError(f"the nonlinearity may reach slope {slope}, above L = {self.regime.lipschitz}")


def _is_recording_graph(like: Tensor) -> bool:
    """Return whether a compiler or a CUDA graph is recording the operations on `like`."""
    return torch.compiler.is_compiling() or is_capturing_graph(like)


@cache_tensors(max_size=16)
def _get_duhamel(
    basis: Basis, horizon: float, steps: int, method: Method, dtype: torch.dtype, device: torch.device
) -> Duhamel:
    return Duhamel(basis.eigenvalues, basis.mask, horizon, steps, method, torch.empty(0, dtype=dtype, device=device))
