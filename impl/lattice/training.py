"""Trains the lattice FNO on pairs of fields, measures its error, and loads its checkpoints."""

import math
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Literal, get_args

import torch
from pydantic import Field, field_validator
from torch import Tensor

from ..arguments import check_size_limit, validate_choice, validate_tensors
from ..kernels.cuda_graphs import MAX_GRAPH_TENSOR_SIZE
from ..training.checkpoint import Configuration, read_checkpoint, restore_model
from ..training.schedule import Schedule
from ..training.trainer import Trainer
from .domain import GridDomain
from .embedding import Embedding
from .grid_model import GridFNO
from .model import LatticeFNO, Units, count_weights
from .points import Grid, Lattice, Points

MAX_STEP_VALUES = 2**33
"""The limit on batch x points x the sum of the widths. A step stores several times that, which no single GPU holds."""

Loss = Literal["squared", "norm"]


class LatticeConfig(Configuration):
    """The settings of a `LatticeFNO` and its training, as a checkpoint stores them.

    Attributes:
        modes: the index set, (modes, d).
        shape: the shape of the grid, or [size] for a lattice.
        generating_vector: that of the lattice, or None for a grid.
        schedule: the hyperparameters of the trainer. Its seed also determines the initial weights.
        origin: metadata of the training data.
        domain: if it is not None, the model is a `GridFNO` on this domain.

    The other attributes are the keyword arguments of `LatticeFNO` with the same names.

    Examples:
        >>> from fnocheck.impl import LatticeConfig, Schedule, Units
        >>> config = LatticeConfig(
        ...     modes=[[-1], [0], [1]], shape=[8], generating_vector=None, channels_in=1, channels_out=1,
        ...     widths=[4, 4], lifting_widths=[], projection_widths=[], embedding="periodic", units=Units(),
        ...     activation="gelu", complex_data=False, schedule=Schedule(epochs=1, batch=4, learning_rate=0.01),
        ... )
        >>> len(config.build_model().layers)
        1
    """

    modes: Annotated[list[list[Annotated[int, Field(gt=-(2**63), lt=2**63)]]], Field(min_length=1)]
    shape: Annotated[list[int], Field(min_length=1)]
    generating_vector: list[int] | None
    channels_in: int
    channels_out: int
    widths: list[int]
    lifting_widths: list[int]
    projection_widths: list[int]
    embedding: Embedding
    units: Units
    activation: str
    complex_data: bool
    domain: GridDomain | None = None

    @field_validator("modes")
    @classmethod
    def _validate_mode_dimensions(cls, modes: list[list[int]]) -> list[list[int]]:
        dims = sorted(set(map(len, modes)))
        if len(dims) > 1:
            raise ValueError(f"the modes differ in dimension: {dims}")
        return modes

    @property
    def min_weight_count(self) -> int:
        input_widths = (self.channels_in, *self.lifting_widths)
        output_widths = (*self.projection_widths, self.channels_out)
        return count_weights(len(self.modes), input_widths, self.widths, output_widths)

    def build_model(self) -> LatticeFNO:
        """Return the untrained model, in the default dtype. The global random state is not changed."""
        points = Grid(self.shape) if self.generating_vector is None else Lattice(self.generating_vector, self.shape[0])
        other_fields = ("modes", "shape", "generating_vector", "schedule", "origin", "domain")
        options = {name: value for name, value in self if name not in other_fields}
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.schedule.seed)
            if self.domain is not None:
                return self._build_grid_model(self.domain)
            return LatticeFNO(torch.tensor(self.modes), points, **options)

    def _build_grid_model(self, domain: GridDomain) -> GridFNO:
        expected = (len(domain.input_means), len(domain.output_means), False, None)
        actual = (self.channels_in, self.channels_out, self.complex_data, self.generating_vector)
        if actual != expected:
            raise ValueError(
                f"with this domain, (channels_in, channels_out, complex_data, generating_vector) must be {expected}, "
                f"got {actual}"
            )
        options = self.model_dump(include={"widths", "lifting_widths", "projection_widths", "activation"})
        return GridFNO(torch.tensor(self.modes), Grid(self.shape), domain, **options)


def list_widths(model: LatticeFNO) -> list[int]:
    """Return the number of output channels of each channel matrix: those of P, of each W and of Q."""
    return [len(weight) for weight in model.parameters() if weight.ndim == 2]


def lattice_trainer(
    model: LatticeFNO, a: Tensor, u: Tensor, schedule: Schedule, *, points: Points | None = None, loss: Loss = "squared"
) -> Trainer:
    """Create a trainer that minimises the error of a sample, relative to the root mean square norm of the targets.

    Parameters:
        model: the model, which is trained in place.
        a: the inputs at `points`, (samples, channels_in, *points.shape).
        u: the targets at the same points, (samples, channels_out, *points.shape).
        schedule: the hyperparameters.
        points: the points of the data, which default to those of the model. A step on fewer points is faster.
        loss: "squared" averages the squares of the errors, as in Section 4.3. "norm" averages the errors, so its
            gradient keeps its magnitude while they decrease.

    Returns:
        A trainer that has not yet taken a step.

    Raises:
        ValueError: if the shapes do not match, `u` is zero, or batch x points x the sum of the widths exceeds 2^33.

    Examples:
        >>> import torch
        >>> from fnocheck.impl import Grid, LatticeFNO, Schedule, box, lattice_trainer
        >>> model = LatticeFNO(box(1, 2), Grid([8]), widths=(4, 4))
        >>> a = torch.randn(16, 1, 8)
        >>> trainer = lattice_trainer(model, a, 2 * a, Schedule(epochs=5, batch=8, learning_rate=0.01))
        >>> while not trainer.finished:
        ...     loss = trainer.run_epoch()
        >>> loss < trainer.history[0]
        True
    """
    validate_tensors(a=a, u=u)
    validate_choice("loss", loss, get_args(Loss))
    if not isinstance(schedule, Schedule):
        raise TypeError(f"schedule must be a Schedule, got {type(schedule).__name__}")
    batch_point_count = min(schedule.batch, len(a)) * a.shape[2:].numel()
    widths = list_widths(model)
    check_size_limit("batch x points x the sum of the widths", batch_point_count * sum(widths), MAX_STEP_VALUES)
    predict = model if points is None else partial(model, points=points)
    with torch.no_grad():
        expected_shape = (len(a), *predict(a[:1]).shape[1:])
    if u.shape != expected_shape:
        raise ValueError(f"u must have shape {expected_shape}, got {tuple(u.shape)}")
    mean_squared_norm = float(_sum_squares(u)) / len(u)
    if not mean_squared_norm > 0:
        raise ValueError("the targets are all 0, so there is nothing to learn")

    def compute_loss(sample_indices: Tensor) -> Tensor:
        sample_indices = sample_indices.to(a.device)
        residual = predict(a.index_select(0, sample_indices)) - u.index_select(0, sample_indices)
        if loss == "norm":
            errors: Tensor = torch.linalg.vector_norm(_flatten_samples(residual), dim=1)
            return errors.mean() / math.sqrt(mean_squared_norm)
        return _sum_squares(residual) / (mean_squared_norm * len(sample_indices))

    # A subclass may copy values to the host, which a CUDA graph cannot replay.
    replayable = type(model) is LatticeFNO and batch_point_count * max(widths) <= MAX_GRAPH_TENSOR_SIZE
    return Trainer(model, compute_loss, len(a), schedule, replayable=replayable)


def compute_relative_error(
    model: LatticeFNO,
    a: Tensor,
    u: Tensor,
    points: Points | None = None,
    *,
    at: Points | None = None,
    a_at: Tensor | None = None,
) -> float:
    """Estimate the relative L2 error of `model` as in Section 4.3, in chunks on the model's device.

    Parameters:
        model: the model.
        a: the inputs at `points`, (samples, channels_in, *points.shape).
        u: the targets at `at`, (samples, channels_out, *at.shape).
        points: the points of `a`, which default to those of the model.
        at: the points of `u`, which default to `points`.
        a_at: the inputs at `at`; see `LatticeFNO.forward`.

    Returns:
        The norm of model(a) - u over the norm of u, where each norm is taken over all samples together.

    Raises:
        ValueError: if `u` has the wrong shape or is zero.

    Examples:
        >>> import torch
        >>> from fnocheck.impl import Grid, LatticeFNO, box, compute_relative_error
        >>> model = LatticeFNO(box(1, 2), Grid([8]))
        >>> a = torch.randn(4, 1, 8)
        >>> round(compute_relative_error(model, a, 2 * model(a)), 3)
        0.5
    """
    validate_tensors(a=a, u=u)
    if a_at is not None:
        validate_tensors(a_at=a_at)
    target = model.spectrum.resolve_points(points) if at is None else at
    expected_shape = (len(a), len(model.projection.matrices[-1]), *model.spectrum.validate_target(target))
    if u.shape != expected_shape:
        raise ValueError(f"u must have shape {expected_shape}, got {tuple(u.shape)}")
    if not bool(u.any()):
        raise ValueError("u is 0 everywhere, so the relative error is undefined")
    squared_error = 0.0
    squared_norm = 0.0
    for chunk_errors, chunk_norms in iterate_squared_norms(model, a, u, points, at, a_at):
        squared_error += float(chunk_errors.sum())
        squared_norm += float(chunk_norms.sum())
    return float((squared_error / squared_norm) ** 0.5)


@torch.no_grad()
def iterate_squared_norms(
    model: LatticeFNO, a: Tensor, u: Tensor, points: Points | None, at: Points | None, a_at: Tensor | None
) -> Iterator[tuple[Tensor, Tensor]]:
    """For each chunk of samples, yield the squared norms of model(a) - u and of u, each (samples,).

    The arguments are those of `compute_relative_error`.
    """
    device = next(model.parameters()).device
    chunk_size = max(1, 2**15 // u[0, 0].numel())
    for start in range(0, len(a), chunk_size):
        chunk = slice(start, start + chunk_size)
        targets = u[chunk].to(device)
        output = model(a[chunk].to(device), points, at=at, a_at=None if a_at is None else a_at[chunk].to(device))
        yield _flatten_samples(output - targets).square().sum(dim=1), _flatten_samples(targets).square().sum(dim=1)


def load_lattice(path: str | os.PathLike[str], device: str | torch.device = "cpu") -> LatticeFNO:
    """Load the model in a checkpoint of `fnocheck train lattice`. Loading runs no code from the file.

    Parameters:
        path: the file `checkpoint.safetensors` of a run.
        device: the device of the returned model.

    Returns:
        The trained model, in the dtype of its stored weights. For real data on a grid it is a `GridFNO`.

    Raises:
        ValueError: if the file is not a valid checkpoint of a lattice FNO.

    Examples:
        >>> import tempfile
        >>> from pathlib import Path
        >>> from fnocheck.impl import LatticeConfig, Schedule, Units, load_lattice
        >>> from fnocheck.impl.training.checkpoint import serialize_checkpoint
        >>> config = LatticeConfig(
        ...     modes=[[0]], shape=[8], generating_vector=None, channels_in=1, channels_out=1,
        ...     widths=[4, 4], lifting_widths=[], projection_widths=[], embedding="periodic", units=Units(),
        ...     activation="gelu", complex_data=False, schedule=Schedule(epochs=1, batch=4, learning_rate=0.01),
        ... )
        >>> state = config.build_model().state_dict(prefix="model.")
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     path = Path(directory, "checkpoint.safetensors")
        ...     _ = path.write_bytes(serialize_checkpoint(config, state))
        ...     load_lattice(path).spectrum.points
        Grid(shape=(8,))
    """
    return restore_model(*read_checkpoint(Path(path), LatticeConfig)).to(device)


def _sum_squares(values: Tensor) -> Tensor:
    return _flatten_samples(values).square().sum()


def _flatten_samples(values: Tensor) -> Tensor:
    """Return the real numbers of each sample of `values`, (samples, numbers)."""
    return (torch.view_as_real(values) if values.is_complex() else values).flatten(1)
