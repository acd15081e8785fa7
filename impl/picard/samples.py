"""The data and the risks of Section 3.3."""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import torch
from torch import Tensor

from ..arguments import check_size_limit, validate_integer, validate_tensors
from .model import PicardFNO, count_blocks
from .operators import Operator
from .reactions import Reaction
from .sensors import ObservedFNO, scattered_points
from .solver import integrate

MAX_QUERIES = 2**20

_MAX_SOLVER_CHUNK_VALUES = 2**21
_MAX_RISK_CHUNK_VALUES = 2**16


@dataclass(frozen=True)
class Samples:
    """n independent trajectories, each observed at q points of space and time. Indexing selects trajectories.

    Attributes:
        inputs: the initial data u0, (n, *grid), or their sensor readings, (n, m).
        x: the query points, (n, q, d).
        t: the query times, (n, q).
        targets: the solution at the queries, (n, q).

    Examples:
        >>> import torch
        >>> from fnocheck.impl import Samples, Torus
        >>> u0 = torch.full((5, 8), 0.25)
        >>> samples = Samples.solve(Torus(), torch.sin, u0, 0.25, 3, torch.Generator().manual_seed(0))
        >>> samples[:4].targets.shape
        torch.Size([4, 3])
    """

    inputs: Tensor
    x: Tensor
    t: Tensor
    targets: Tensor

    def __post_init__(self) -> None:
        validate_tensors(**vars(self))

    @classmethod
    def solve(
        cls,
        operator: Operator,
        reaction: Reaction,
        u0: Tensor,
        horizon: float,
        queries: int,
        generator: torch.Generator,
    ) -> Self:
        """Solve u_t + A u = F(u) from each initial datum, and observe the solution at uniform random queries.

        Parameters:
            operator: A.
            reaction: F.
            u0: the initial data, (n, *grid).
            horizon: the query times are in [0, horizon].
            queries: q, the number of queries per trajectory.
            generator: the CPU generator of the queries.
        """
        validate_tensors(u0=u0)
        validate_integer("queries", queries, 1, MAX_QUERIES)
        check_size_limit("samples x queries x (dimension + 2)", len(u0) * int(queries) * (operator.dim + 2))
        x = scattered_points(operator, (len(u0), queries), generator).to(u0.device)
        t = horizon * torch.rand(len(u0), queries, generator=generator, dtype=torch.float64, device="cpu").to(u0.device)
        # The solver stores every time step, so a problem that needs many steps is solved in smaller chunks.
        time_count = max(32, len(integrate(operator, reaction, u0[0], horizon).states))
        chunk_size = max(1, _MAX_SOLVER_CHUNK_VALUES // (time_count * u0[0].numel()))
        chunks = torch.arange(len(u0), device=u0.device).split(chunk_size)
        targets = [integrate(operator, reaction, u0[chunk], horizon).at(x[chunk], t[chunk]) for chunk in chunks]
        return cls(u0, x, t, torch.cat(targets))

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, indices: Tensor | slice) -> Self:
        return type(self)(self.inputs[indices], self.x[indices], self.t[indices], self.targets[indices])

    def to(self, device: str | torch.device) -> Self:
        """Return the samples on `device`."""
        return type(self)(self.inputs.to(device), self.x.to(device), self.t.to(device), self.targets.to(device))


class Risk(NamedTuple):
    """The mean of the trajectories' losses, and its standard error, which is infinite for a single trajectory."""

    mean: float
    standard_error: float


def compute_losses(model: PicardFNO | ObservedFNO, samples: Samples, block_count: int | None = None) -> Tensor:
    """Return the mean squared error of each trajectory, (n,), with the predictions clipped to [-M, M].

    `block_count` blocks must cover `samples.t`. By default the count is computed, which reads the times on the host.
    """
    query = model.query
    if isinstance(model, PicardFNO):
        block_count = block_count or count_blocks(float(samples.t.max()), model.regime.horizon)
        if block_count > 1:
            query = partial(model._query_blocks, block_count=block_count)
    predictions = query(samples.inputs, samples.x, samples.t).clamp(-model.regime.bound, model.regime.bound)
    return (predictions - samples.targets.to(predictions)).square().mean(dim=1)


@torch.no_grad()
def compute_chunked_losses(model: PicardFNO | ObservedFNO, samples: Samples) -> Tensor:
    """Return `compute_losses` within bounded memory, without gradients."""
    chunk_size = max(1, _MAX_RISK_CHUNK_VALUES // samples.inputs[0].numel())
    chunks = (samples[start : start + chunk_size] for start in range(0, len(samples), chunk_size))
    return torch.cat([compute_losses(model, chunk) for chunk in chunks])


@torch.no_grad()
def risk(model: PicardFNO | ObservedFNO, samples: Samples) -> Risk:
    """Compute the mean squared error of a model, with its predictions clipped to [-M, M].

    On the training samples this is the empirical risk. On independent samples it is an unbiased estimate of the risk
    in eq. (6) or (8).

    Parameters:
        model: a `PicardFNO`, or an `ObservedFNO` if the inputs are sensor readings.
        samples: the trajectories.

    Returns:
        A named tuple of the `mean` over the trajectories and its `standard_error`.

    Examples:
        >>> import torch
        >>> from fnocheck.impl import PicardFNO, Regime, Samples, Torus, risk
        >>> regime = Regime(radius=0.5, bound=2, lipschitz=1, horizon=0.25)
        >>> model = PicardFNO(Torus(), regime, cutoff=3, depth=2, steps=2)
        >>> zeros = torch.zeros(2, 1)
        >>> risk(model, Samples(torch.zeros(2, 8), zeros[..., None], zeros, targets=zeros + 0.5))
        Risk(mean=0.25, standard_error=0.0)
    """
    losses = compute_chunked_losses(model, samples)
    standard_error = float(losses.std()) / math.sqrt(len(losses)) if len(losses) > 1 else math.inf
    return Risk(float(losses.mean()), standard_error)
