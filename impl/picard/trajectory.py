"""A solution on [0, T] that can be evaluated at any point of space and time."""

import math
from functools import reduce

import torch
from torch import Tensor

from ..arguments import validate_tensors
from ..kernels.modes import is_capturing_graph
from .basis import Basis, get_distinct_rates
from .duhamel import compute_phi_functions

_MAX_CHUNK_VALUES = 2**22


class Trajectory:
    """A batch of solutions. Between two time nodes, each coefficient solves c' + lambda c = p exactly.

    Attributes:
        basis: the eigenfunctions and their eigenvalues lambda.
        horizon: T.
        states: the coefficients at the equally spaced time nodes, (*batch, steps + 1, *modes).
        forcing: the coefficients of the polynomial p in the elapsed fraction of a step, by ascending power. Each is
            (*batch, steps, *modes).
    """

    def __init__(self, basis: Basis, horizon: float, states: Tensor, forcing: tuple[Tensor, ...]) -> None:
        self.basis = basis
        self.horizon = horizon
        self.states = states
        self.forcing = forcing

    def on_grid(self) -> Tensor:
        """Return the values at the nodes of space and time, (*batch, steps + 1, *grid)."""
        return self.basis.synthesise(self.states)

    def at(self, x: Tensor, t: Tensor) -> Tensor:
        """Return the values at the points `x`, (*batch, queries, d), and times `t`, (*batch, queries), as t.shape."""
        validate_tensors(x=x, t=t)
        batch_shape = self.states.shape[: -len(self.basis.grid) - 1]
        if t.ndim == 0 or t.shape[:-1] != batch_shape or x.shape[:-1] != t.shape or t.numel() == 0:
            raise ValueError(
                f"for a batch of shape {tuple(batch_shape)}, t and x must have shapes (*batch, queries) and "
                f"(*batch, queries, d) with queries >= 1, got {tuple(t.shape)} and {tuple(x.shape)}"
            )
        t = t.to(self.states.device, torch.float64)
        is_inside = (t >= 0) & (t <= self.horizon * (1 + torch.finfo(torch.float32).eps))
        if is_capturing_graph(t):  # a graph cannot raise
            t = torch.where(is_inside, t, math.nan)
        elif not bool(is_inside.all()):
            raise ValueError(f"t must be in [0, T] = [0, {self.horizon}], got {float(t[~is_inside][0])}")
        batch_size = batch_shape.numel()
        chunk_size = max(1, _MAX_CHUNK_VALUES // (batch_size * self.basis.mask.numel()))
        point_chunks = x.reshape(batch_size, -1, x.shape[-1]).split(chunk_size, 1)
        time_chunks = t.reshape(batch_size, -1).split(chunk_size, 1)
        chunks = zip(point_chunks, time_chunks, strict=True)
        return torch.cat([self._evaluate_chunk(*chunk) for chunk in chunks], dim=1).view(t.shape)

    def compute_coefficients(self, t: Tensor) -> Tensor:
        """Return the coefficients, (batch, queries, *modes), at the float64 times `t`, (batch, queries), in [0, T]."""
        step_count = self.states.shape[-len(self.basis.grid) - 1] - 1
        step = self.horizon / step_count
        step_indices = (t.detach() / step).long().clamp(0, step_count - 1)
        elapsed = (t - step_indices.double() * step)[..., None]
        rates, rate_indices = get_distinct_rates(self.basis, t.device)
        weights = [torch.exp(-elapsed * rates)]
        for power, phi in enumerate(compute_phi_functions(elapsed * rates, len(self.forcing))):
            weights.append(math.factorial(power) * elapsed * (elapsed / step) ** power * phi)
        sample_indices = torch.arange(len(t), device=t.device)[:, None]
        shape = (len(t), -1, *self.basis.mask.shape)

        def expand_to_modes(weight: Tensor) -> Tensor:
            """`index_select` on a matrix is nine times faster on the CPU than advanced indexing of the last axis."""
            rows = weight.to(self.states).flatten(0, 1)
            return rows.index_select(1, rate_indices.flatten()).view(*t.shape, *rate_indices.shape)

        products = (
            expand_to_modes(weight) * term.reshape(shape)[sample_indices, step_indices]
            for weight, term in zip(weights, (self.states, *self.forcing), strict=True)
        )
        return reduce(torch.add, products)

    def _evaluate_chunk(self, x: Tensor, t: Tensor) -> Tensor:
        """Return the values at `x`, (batch, queries, d), and `t`, (batch, queries), for the flattened batch."""
        return (self.basis.evaluate_functions(x, self.states) * self.compute_coefficients(t)).flatten(2).sum(2)
