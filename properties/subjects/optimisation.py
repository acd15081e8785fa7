"""The trainer, its optimisers and its checkpoints as a subject."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor

from fnocheck.reference.picard.nonlinearities import PiecewiseLinear

from ..engine.measurements import Array, sup
from .base import to_array
from .input_writes import detect_input_writes
from .picard_learning import LearningSubject


@detect_input_writes
class OptimisationSubject(LearningSubject):
    """`schedule` holds the keyword arguments of `Schedule`."""

    def compute_learning_rates(self, losses: Sequence[float], schedule: Mapping[str, Any]) -> list[float]:
        """Return the rate at the start of each epoch, given the mean losses of all epochs."""
        library_schedule = self.library.Schedule(**schedule)
        return [library_schedule.compute_learning_rate(losses[:epoch], 0) for epoch in range(len(losses) + 1)]

    def train_least_squares(
        self, targets: Sequence[Array], scale: float, schedule: Mapping[str, Any], resume_epoch: int | None
    ) -> tuple[list[Array], list[float], list[list[int]]]:
        """Train one weight per array of `targets`, from 0, on scale times the batch mean of |weight - target|^2.

        The model also has a frozen weight. After `resume_epoch` epochs, a new model and trainer restore the state.

        Returns:
            The weights, the mean loss of each epoch, and the sample indices of each step.
        """
        tensors = [self._to_tensor(target) for target in targets]
        batches = []

        def create_trainer() -> Any:
            weights = self._move_module(
                torch.nn.ParameterList([torch.zeros(1), *(torch.zeros(t.shape[1:]) for t in tensors)])
            )
            weights[0].requires_grad_(False)

            def compute_loss(indices: Tensor) -> Any:
                batches.append(indices.tolist())
                errors = (weight - target[indices] for weight, target in zip(list(weights)[1:], tensors, strict=True))
                return scale * sum(error.square().sum() for error in errors) / len(indices)

            return self.library.Trainer(weights, compute_loss, len(targets[0]), self.library.Schedule(**schedule))

        trainer = create_trainer()
        losses: list[float] = []
        while not trainer.finished and len(losses) <= schedule["epochs"]:
            losses.append(trainer.run_epoch())
            if len(losses) == resume_epoch:
                state = trainer.state_dict()
                trainer = create_trainer()
                trainer.load_state_dict(state)
        return [to_array(weight) for weight in trainer.model][1:], losses, batches

    def compute_process_gradients(self, targets: Array, process_count: int) -> tuple[Array, Array, tuple[int, int]]:
        """Take one step from w = 0 on the mean of |w - target|^2 in each rank of a simulated process group.

        The ranks run one after another, so the caller averages the gradients as DistributedDataParallel would.

        Returns:
            Each rank's loss sum and gradient; and the numbers of calls of DistributedDataParallel and of
            all_reduce that one trainer makes up to the end of an epoch.
        """
        tensor = self._to_tensor(targets)
        weights = self._move_module(torch.nn.ParameterList([torch.zeros(targets.shape[1])]))
        schedule = self.library.Schedule(epochs=1, batch=len(targets), learning_rate=1)

        def compute_loss(indices: Tensor) -> Any:
            return (weights[0] - tensor[indices]).square().sum(1).mean()

        loss_sums = []
        gradients = []
        for rank in range(process_count):
            weights[0].detach().zero_()
            with (
                patch.object(self.library.training.trainer, "dist") as dist,
                patch("torch.nn.parallel.DistributedDataParallel", side_effect=lambda module: module) as wrapper,
            ):
                dist.is_initialized.return_value = process_count > 1
                dist.get_rank.return_value = rank
                dist.get_world_size.return_value = process_count
                trainer = self.library.Trainer(weights, compute_loss, len(targets), schedule)
                loss_sums.append(trainer.step(torch.arange(len(targets))))
                gradients.append(weights[0].grad.clone())
                trainer.run_epoch()
        call_counts = (wrapper.call_count, dist.all_reduce.call_count)
        return to_array(torch.stack(loss_sums)), to_array(torch.stack(gradients)), call_counts

    def start_picard_training(
        self, samples: Sequence[Array], F: PiecewiseLinear, *arguments: Any, learning_rate: float
    ) -> tuple[float, Array]:
        """Return the loss of the first full-batch step of `picard_trainer` from rho = 0, and the angles after it."""
        config = self._create_config(samples[0], F, *arguments, epochs=1, batch=2**20, learning_rate=learning_rate)
        trainer = self._create_picard_trainer(config, samples)
        return trainer.run_epoch(), to_array(trainer.model.nonlinearity.angles)

    def resume_picard_training(
        self, samples: Sequence[Array], F: PiecewiseLinear, *arguments: Any, schedule: Mapping[str, Any]
    ) -> dict[str, tuple[Array, Array]]:
        """Write a checkpoint one epoch before the end. Return, by name, what is read from it and what was saved."""
        checkpoint = self.library.training.checkpoint
        config = self._create_config(samples[0], F, *arguments, **schedule)
        original = self._create_picard_trainer(config, samples)
        for _ in range(schedule["epochs"] - 1):
            original.run_epoch()
        with TemporaryDirectory() as directory:
            path = Path(directory, "checkpoint.safetensors")
            path.write_bytes(checkpoint.serialize_checkpoint(config, original.state_dict()))
            loaded = self.library.load_picard(path, self.device)
            stored_config, state = checkpoint.read_checkpoint(path, self.library.PicardConfig)
        u0 = self._to_tensor(samples[0])
        direct = self._create_picard_model(u0.ndim - 1, sup(samples[0]), F, *arguments)
        direct.load_state_dict(original.model.state_dict())
        results = {"predictions": (to_array(loaded(u0)), to_array(direct(u0)))}
        resumed = self._create_picard_trainer(stored_config, samples)
        resumed.load_state_dict(state)
        for trainer in (resumed, original):
            trainer.run_epoch()
        resumed_state = resumed.state_dict()
        return results | {
            name: (to_array(resumed_state[name]), to_array(value)) for name, value in original.state_dict().items()
        }

    def _create_config(
        self, u0: Array, F: PiecewiseLinear, T: float, steps: int, cutoff: int, depth: int, **schedule: Any
    ) -> Any:
        return self.library.PicardConfig(
            schedule=self.library.Schedule(**schedule),
            operator=self._create_operator(u0.ndim - 1),
            regime=self.library.Regime(radius=sup(u0), bound=float(F.bound), lipschitz=float(F.lipschitz), horizon=T),
            cutoff=cutoff,
            depth=depth,
            steps=steps,
            pieces=len(F.slopes),
            taper=self.linear.taper,
        )

    def _create_picard_trainer(self, config: Any, samples: Sequence[Array]) -> Any:
        model = config.build_model().to(self.device)
        return self.library.picard_trainer(
            model, self._create_samples(model, *samples).to(self.device), config.schedule
        )
