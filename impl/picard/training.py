"""Training of the nonlinearity rho from samples of an unknown F, and the checkpoints of a Picard FNO."""

import math
import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from ..arguments import check_size_limit
from ..kernels.cuda_graphs import MAX_GRAPH_TENSOR_SIZE
from ..training.checkpoint import Configuration, read_checkpoint, restore_model
from ..training.schedule import Schedule
from ..training.trainer import Trainer
from .basis import Taper
from .model import PicardFNO, count_blocks
from .nonlinearity import LipschitzReLU
from .operators import Operator
from .regime import Regime
from .samples import Samples, compute_losses, risk


class PicardConfig(Configuration):
    """The architecture of a `PicardFNO` with a `LipschitzReLU`, as a checkpoint stores it.

    Attributes:
        operator: A and its domain.
        regime: R, M, L and T.
        cutoff: N, the largest wavenumber on each axis.
        depth: the number of Picard iterations.
        steps: the number of time steps.
        pieces: the number of linear pieces of rho.
        taper: the weights of P_N.

    Examples:
        >>> from fnocheck.impl import PicardConfig, Regime, Schedule, Torus
        >>> regime = Regime(radius=0.5, bound=2, lipschitz=1, horizon=0.25)
        >>> schedule = Schedule(epochs=10, batch=16, learning_rate=0.3)
        >>> sizes = {"cutoff": 7, "depth": 4, "steps": 4, "pieces": 8}
        >>> config = PicardConfig(operator=Torus(), regime=regime, schedule=schedule, **sizes)
        >>> config.build_model().nonlinearity
        LipschitzReLU(bound=2.0, lipschitz=1.0, pieces=8)
    """

    operator: Annotated[Operator, Field(discriminator="kind")]
    regime: Regime
    cutoff: int
    depth: int
    steps: int
    pieces: int
    taper: Taper = "vallee-poussin"

    @property
    def min_weight_count(self) -> int:
        return self.pieces

    def build_model(self) -> PicardFNO:
        """Return the model with rho = 0, in float64."""
        rho = LipschitzReLU(self.regime.bound, self.regime.lipschitz, self.pieces).double()
        return PicardFNO(
            self.operator,
            self.regime,
            cutoff=self.cutoff,
            depth=self.depth,
            steps=self.steps,
            taper=self.taper,
            nonlinearity=rho,
        )


def picard_trainer(model: PicardFNO, samples: Samples, schedule: Schedule) -> Trainer:
    """Create a trainer whose loss is the empirical risk, divided by that of the untrained model.

    Parameters:
        model: a model with rho = 0.
        samples: the training samples.
        schedule: its learning rate is relative to the slope of F that the data suggest, so one value suits any L and
            any scale of u.

    Returns:
        The trainer. It updates `model` in place.

    Raises:
        ValueError: if rho = 0 fits the samples exactly, or a batch exceeds the size limit.

    Examples:
        >>> import torch
        >>> from fnocheck import impl
        >>> regime = impl.Regime(radius=0.5, bound=2, lipschitz=1, horizon=0.25)
        >>> model = impl.PicardFNO(impl.Torus(), regime, cutoff=3, depth=3, steps=2).double()
        >>> u0 = torch.linspace(-0.5, 0.5, 4).double()[:, None].expand(4, 8)
        >>> samples = impl.Samples.solve(impl.Torus(), torch.sin, u0, 0.25, 8, torch.Generator().manual_seed(0))
        >>> trainer = impl.picard_trainer(model, samples, impl.Schedule(epochs=5, batch=4, learning_rate=0.3))
        >>> losses = [trainer.run_epoch() for _ in range(5)]
        >>> losses[-1] < losses[0] / 2
        True
    """
    iterate_size = min(schedule.batch, len(samples)) * samples.inputs[0].numel() * (model.steps + 1)
    check_size_limit("batch x grid points x (steps + 1) x depth", iterate_size * model.depth)
    baseline_risk = risk(model, samples).mean
    if baseline_risk == 0:
        raise ValueError("F = 0 fits the samples exactly, so there is nothing to learn")

    replayable = _is_replayable(model, samples) and iterate_size <= MAX_GRAPH_TENSOR_SIZE
    block_count = count_blocks(float(samples.t.max()), model.regime.horizon) if replayable else None

    def compute_loss(sample_indices: Tensor) -> Tensor:
        return compute_losses(model, samples[sample_indices], block_count).mean() / baseline_risk

    slope = math.sqrt(baseline_risk / max(float((samples.t * samples.targets).square().mean()), 1e-300))
    learning_rate = schedule.learning_rate * min(1, slope / model.regime.lipschitz)
    schedule = replace(schedule, learning_rate=learning_rate)
    return Trainer(model, compute_loss, len(samples), schedule, replayable=replayable)


def _is_replayable(model: PicardFNO, samples: Samples) -> bool:
    """Return whether the loss runs entirely on a GPU. A subclass or another rho may copy values to the host."""
    is_built_in = type(model) is PicardFNO and type(model.nonlinearity) is LipschitzReLU
    return is_built_in and all(tensor.is_cuda for tensor in vars(samples).values())


def load_picard(path: str | os.PathLike[str], device: str | torch.device = "cpu") -> PicardFNO:
    """Load the model in a checkpoint of `fnocheck train picard`. Loading runs no code from the file.

    Parameters:
        path: the file checkpoint.safetensors.
        device: the device of the result.

    Returns:
        The model, in float64.

    Raises:
        ValueError: if the file is not a valid checkpoint of a Picard FNO.

    Examples:
        >>> import tempfile
        >>> from pathlib import Path
        >>> from fnocheck.impl import PicardConfig, Regime, Schedule, Torus, load_picard
        >>> from fnocheck.impl.training.checkpoint import serialize_checkpoint
        >>> config = PicardConfig(
        ...     operator=Torus(), regime=Regime(radius=0.5, bound=2, lipschitz=1, horizon=0.25), cutoff=7, depth=4,
        ...     steps=4, pieces=8, schedule=Schedule(epochs=10, batch=16, learning_rate=0.3),
        ... )
        >>> state = {f"model.{name}": tensor for name, tensor in config.build_model().state_dict().items()}
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     path = Path(directory, "checkpoint.safetensors")
        ...     _ = path.write_bytes(serialize_checkpoint(config, state))
        ...     model = load_picard(path)
        >>> model.nonlinearity.pieces
        8
    """
    return restore_model(*read_checkpoint(Path(path), PicardConfig)).to(device)
