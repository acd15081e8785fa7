"""Mini-batch gradient descent. An epoch depends only on the state before it, so a run resumes exactly."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn

from ..kernels.buffers import retain_freed_memory
from ..kernels.cuda_graphs import CudaGraphCache, get_storage_key
from ..kernels.modes import has_hooks
from .schedule import Schedule
from .soap import Soap, get_state_shapes


class _Objective(nn.Module):
    """Wraps the loss as a module, because DistributedDataParallel must call the code that computes it."""

    def __init__(self, model: nn.Module, loss: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.model = model
        self.loss = loss

    def forward(self, sample_indices: Tensor) -> Tensor:
        return self.loss(sample_indices)


class Trainer:
    """Trains a model on any loss, one epoch at a time.

    In a `torch.distributed` process group, every process computes a part of each batch, and the steps equal those of
    a single process.

    Parameters:
        model: the module whose parameters are trained, in place.
        loss: maps the sample indices of a batch, (batch,), to the mean loss of those samples.
        sample_count: the number of training samples.
        schedule: the hyperparameters.
        replayable: declares that `loss` launches the same kernels for all batches of one size, and copies no value
            to the host. The indices are then on the model's device, and a single CUDA process runs a step as a graph.

    Attributes:
        history: the mean loss of each completed epoch.

    Examples:
        >>> import torch
        >>> from fnocheck.impl import Schedule, Trainer
        >>> model = torch.nn.Linear(1, 1)
        >>> x = torch.linspace(-1, 1, 8)[:, None]
        >>> def compute_loss(indices):
        ...     return (model(x[indices]) - 3 * x[indices]).square().mean()
        >>> trainer = Trainer(model, compute_loss, 8, Schedule(epochs=5, batch=4, learning_rate=0.1))
        >>> while not trainer.finished:
        ...     loss = trainer.run_epoch()
        >>> loss < trainer.history[0]
        True
    """

    def __init__(
        self,
        model: nn.Module,
        loss: Callable[[Tensor], Tensor],
        sample_count: int,
        schedule: Schedule,
        *,
        replayable: bool = False,
    ) -> None:
        self.model = model
        self.sample_count = sample_count
        self.schedule = schedule
        self.history: list[float] = []
        self.rank = dist.get_rank() if dist.is_initialized() else 0
        self.process_count = dist.get_world_size() if dist.is_initialized() else 1
        self._is_replayable = replayable
        self._graph_cache = CudaGraphCache[tuple[Tensor, list[Tensor | None]]]()
        self._objective: nn.Module = _Objective(model, loss)
        if self.process_count > 1:
            self._objective = nn.parallel.DistributedDataParallel(self._objective)
        self._weights = dict(self._objective.named_parameters())
        self.optimiser = _create_optimiser(list(self._weights.values()), schedule)
        retain_freed_memory()

    @property
    def finished(self) -> bool:
        """Whether all epochs of the schedule have run."""
        return len(self.history) >= self.schedule.epochs

    def run_epoch(self, report_batch: Callable[[int, int], None] | None = None) -> float:
        """Run one epoch and return its mean loss. Raise ArithmeticError if that is not finite.

        After each step, `report_batch` receives the number of completed batches and the number of all batches.
        """
        epoch = len(self.history)
        schedule = self.schedule
        order = np.random.default_rng([schedule.seed, epoch]).permutation(self.sample_count)
        device = next(self.model.parameters()).device if self._is_replayable else "cpu"
        batches = torch.from_numpy(order).to(device).split(schedule.batch)
        batch_losses = []
        for index, sample_indices in enumerate(batches):
            if index == 0 or schedule.decay == "cosine":
                learning_rate = schedule.compute_learning_rate(self.history, index / len(batches))
                self.optimiser.param_groups[0]["lr"] = learning_rate
            batch_losses.append(self.step(sample_indices))
            if report_batch:
                report_batch(index + 1, len(batches))
        total_loss = torch.stack(batch_losses).sum()
        if self.process_count > 1:
            dist.all_reduce(total_loss)
        mean_loss = float(total_loss) / self.sample_count
        if not math.isfinite(mean_loss):
            raise ArithmeticError(f"the loss is {mean_loss} in epoch {epoch + 1}")
        self.history.append(mean_loss)
        return mean_loss

    def step(self, sample_indices: Tensor) -> Tensor:
        """Take one step at the current learning rate. Return the summed loss of the samples of this process."""
        local_indices = sample_indices[self.rank :: self.process_count]
        if sample_indices.is_cuda and self._can_use_cuda_graph():
            key = get_storage_key(*self._weights.values())
            loss, gradients = self._graph_cache(self._compute_gradients, sample_indices, key=key)
            for weight, gradient in zip(self._weights.values(), gradients, strict=True):
                weight.grad = gradient
        else:
            self.optimiser.zero_grad()
            # A process without samples must still join the reduction of the gradients, with a weight of 0.
            loss = self._objective(local_indices if len(local_indices) else sample_indices)
            (loss * (len(local_indices) * self.process_count / len(sample_indices))).backward()
        self.optimiser.step()
        return loss.detach() * len(local_indices)

    def _can_use_cuda_graph(self) -> bool:
        """A graph would skip hooks and anomaly detection, which must run in every step."""
        if not self._is_replayable or self.process_count > 1:
            return False
        return not torch.is_anomaly_enabled() and not has_hooks(self.model)

    def _compute_gradients(self, sample_indices: Tensor) -> tuple[Tensor, list[Tensor | None]]:
        """Return the loss on `sample_indices` and one gradient per parameter.

        Differentiates detached copies of the parameters. If the caller retains an earlier model output, its autograd
        graph binds the original parameters to another CUDA stream, which breaks graph capture.
        """
        leaves = {name: weight.detach().requires_grad_(weight.requires_grad) for name, weight in self._weights.items()}
        loss = torch.func.functional_call(self._objective, leaves, sample_indices)
        loss.backward()
        return loss.detach(), [leaf.grad for leaf in leaves.values()]

    def state_dict(self) -> dict[str, Tensor]:
        """Return the weights, the optimiser state and the loss history, as a flat dictionary of tensors."""
        state = {f"model.{name}": value for name, value in self.model.state_dict().items()}
        for index, parameter_state in self.optimiser.state_dict()["state"].items():
            state |= {f"optimiser.{index}.{name}": value for name, value in parameter_state.items()}
        return state | {"history": torch.tensor(self.history, dtype=torch.float64)}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        """Restore a result of `state_dict`. Raise ValueError if it does not match the model and the optimiser."""
        history = state.get("history", torch.empty(0))
        optimiser_state = {}
        for index, (name, weight) in enumerate(self.model.named_parameters()):
            parameter_state = _select_by_prefix(f"optimiser.{index}.", state)
            if not parameter_state and not weight.requires_grad:
                continue
            if not parameter_state or history.ndim != 1 or not len(history):
                raise ValueError("the checkpoint lacks the optimiser's state, so training cannot resume from it")
            # Fused Adam does not check shapes, and would write out of bounds of a moment that is too short.
            actual_shapes = {key: value.shape for key, value in parameter_state.items()}
            expected_shapes = get_state_shapes(weight, is_soap=self.schedule.optimiser == "soap")
            if actual_shapes != expected_shapes or not parameter_state["step"] >= 1:
                raise ValueError(f"the optimiser's state for {name} does not fit the configuration")
            optimiser_state[index] = parameter_state
        load_weights(self.model, state)
        self.history = history.tolist()
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": optimiser_state})


def load_weights(model: nn.Module, state: Mapping[str, Tensor]) -> None:
    """Load the weights in a result of `Trainer.state_dict` into `model`. Raise ValueError if they do not match it."""
    try:
        model.load_state_dict(_select_by_prefix("model.", state))
    except RuntimeError as error:
        raise ValueError(f"the weights do not fit their configuration: {' '.join(str(error).split())}") from None


def _create_optimiser(weights: Sequence[Tensor], schedule: Schedule) -> torch.optim.Optimizer:
    if schedule.optimiser == "soap":
        return Soap(weights, schedule.learning_rate)
    can_fuse = all(weight.device.type in ("cpu", "cuda") for weight in weights)
    return torch.optim.Adam(weights, schedule.learning_rate, fused=can_fuse)


def _select_by_prefix(prefix: str, state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): value for name, value in state.items() if name.startswith(prefix)}
