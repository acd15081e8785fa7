"""The dataset of a Picard run, and its generation from a known F."""

from dataclasses import dataclass, replace
from math import prod

import torch
from pydantic import BaseModel, NonNegativeInt
from torch import Tensor

from fnocheck import impl
from fnocheck.impl.arguments import check_size_limit
from fnocheck.impl.data.arrays import MAX_BYTES
from fnocheck.impl.picard.operators import Operator
from fnocheck.impl.picard.reactions import Entrywise
from fnocheck.impl.picard.snapshots import Snapshots

from .options import PicardOptions
from .regimes import choose_cutoff, choose_regime
from .results import DataFit

ROLLOUT_BLOCK_COUNT = 32

_DEFAULT_SAMPLE_COUNT = 256
_TEST_SAMPLE_COUNT = 256


class HeldOutSet(BaseModel):
    """The test samples of a file that may certify the risk.

    Attributes:
        indices: one sample of each test trajectory.
        dependence: why the test trajectories depend on each other or chose the model, if that was detected.
    """

    indices: list[NonNegativeInt]
    dependence: str | None


@dataclass(frozen=True)
class Dataset:
    """The samples of a run, and the parameters of the model that depend on them.

    Attributes:
        independent_count: the number of independent trajectories among the training samples.
        rollout: a test trajectory over several blocks, if one is known.
        reconstruction_error: the mean squared sup-norm error of the inputs, if they are reconstructed from sensors.
        fit: for a data file, the accuracy of the identified equation.
        initial_slopes: for a new run on a data file, the slopes of rho before the first epoch.
        held_out: for a data file, its independent test samples.
    """

    operator: Operator
    regime: impl.Regime
    cutoff: int
    training: impl.Samples
    test: impl.Samples
    independent_count: int
    rollout: Snapshots | None = None
    reconstruction_error: float | None = None
    fit: DataFit | None = None
    initial_slopes: Tensor | None = None
    held_out: HeldOutSet | None = None


def generate_dataset(options: PicardOptions) -> Dataset:
    """Solve the equation with the F of `options` from draws of a Gaussian process."""
    generator = torch.Generator().manual_seed(options.seed)
    operator = options.create_operator(options.dim)
    dim = operator.dim
    grid = (options.points or 128 >> dim,) * dim
    reaction = options.create_reaction(dim)
    training_count = options.samples or _DEFAULT_SAMPLE_COUNT
    sample_count = training_count + _TEST_SAMPLE_COUNT
    value_count = (sample_count + ROLLOUT_BLOCK_COUNT + 2) * (prod(grid) + options.queries * (dim + 2))
    check_size_limit("the size of the samples in bytes", 8 * value_count, MAX_BYTES)
    cutoff = choose_cutoff(options, operator, grid)
    regime = choose_regime(options, operator, grid, reaction)

    smoothness = options.smoothness or (dim + 1) / 2
    ball = impl.SobolevBall(operator, grid, smoothness=smoothness, radius=regime.radius)
    nu = (options.nu or smoothness + 4) if options.kernel == "matern" else None
    process = impl.GaussianProcess(options.length[0] if options.length else dim, nu)
    u0 = process.sample(ball, sample_count, generator)
    samples = impl.Samples.solve(operator, reaction, u0, regime.horizon, options.queries, generator)
    reconstruction_error = None
    if options.sensors:
        points = impl.regular_sensors(operator, options.sensors)
        if options.scattered:
            points = impl.scattered_points(operator, (len(points),), generator)
        sensors = impl.Sensors(ball, points)
        samples = replace(samples, inputs=sensors.reconstruct(sensors.observe(u0)))
        reconstruction_error = float((samples.inputs - u0).flatten(1).abs().amax(1).square().mean())
    test = samples[training_count:]
    rollout = _solve_rollout(operator, reaction, regime, u0[training_count], test.inputs[0])
    return Dataset(
        operator, regime, cutoff, samples[:training_count], test, training_count, rollout, reconstruction_error
    )


def _solve_rollout(
    operator: Operator, reaction: Entrywise, regime: impl.Regime, u0: Tensor, model_input: Tensor
) -> Snapshots:
    """Return `model_input`, then the solution from `u0` at the end of each block until it exceeds R."""
    states = [u0]
    while len(states) <= ROLLOUT_BLOCK_COUNT and float(states[-1].abs().max()) <= regime.radius:
        states.append(impl.evolve(operator, reaction, states[-1], regime.horizon))
    times = regime.horizon * torch.arange(len(states), dtype=torch.float64)
    return Snapshots(times, torch.stack([model_input, *states[1:]])[None])
