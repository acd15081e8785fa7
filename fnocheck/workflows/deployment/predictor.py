"""The interface through which the commands use both kinds of checkpoint."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from torch import Tensor, nn

from fnocheck.impl.data.files import DataFile
from fnocheck.impl.data.keys import Selection
from fnocheck.impl.kernels.buffers import retain_freed_memory
from fnocheck.impl.lattice.points import Points

BATCH_VALUE_COUNT = 2**16
"""The approximate number of input values in one call of a model."""

MAX_BATCH_OUTPUT_VALUES = 2**22
"""The limit on times x points of the rollouts in a batch of more than one sample."""


@dataclass(frozen=True)
class EvaluationBatch:
    """Predictions with their targets.

    Attributes:
        predictions: (samples, frames, *points.shape), where a frame is a channel or a time.
        targets: the same shape.
        points: the points of a frame, or None for scattered queries.
        frame_labels: a description of each frame.
    """

    predictions: Tensor
    targets: Tensor
    points: Points | None
    frame_labels: Sequence[str]


@dataclass(frozen=True)
class PredictionBatch:
    """A part of the predictions for a file.

    Attributes:
        values: consecutive samples, on the first axis.
        axes: the name of each axis of `values`.
        coordinates: the arrays that accompany the predictions, such as the times t.
    """

    values: Tensor
    axes: Sequence[str]
    coordinates: Mapping[str, Tensor] = field(default_factory=dict)


class Predictor(ABC):
    """A trained model, with what its checkpoint records about its data.

    Attributes:
        dim: the spatial dimension.
        notes: sentences for the user on how a file was read, and on the limits of the predictions.
    """

    def __init__(self, dim: int) -> None:
        self.dim = dim
        self.notes: list[str] = []
        retain_freed_memory()

    @abstractmethod
    def iterate_evaluations(self, path: Path, selection: Selection) -> Iterator[EvaluationBatch]:
        """Yield the predictions and the targets of all samples in the file at `path`, in their order."""

    @abstractmethod
    def iterate_predictions(
        self, path: Path, selection: Selection, grid: tuple[int, ...] | None, time: float | None
    ) -> Iterator[PredictionBatch]:
        """Yield the predictions for the inputs at `path`: on `grid`, and as a rollout to `time`, if those are given."""

    @abstractmethod
    def create_example(self, grid: tuple[int, ...] | None) -> tuple[nn.Module, Tensor]:
        """Return a module of one argument and two typical samples for it, on `grid` or on the training points."""

    @abstractmethod
    def use_matrix_transforms(self) -> None:
        """Compute every Fourier transform as a real matrix product, which ONNX can represent."""

    def resolve_grid(self, resolution: Sequence[int] | None) -> tuple[int, ...] | None:
        """Return one size for each axis. Raise ValueError unless `resolution` has one entry, or one for each axis."""
        if resolution is None:
            return None
        if len(resolution) not in (1, self.dim) or min(resolution) < 1:
            raise ValueError(
                f"--resolution must be one positive integer, or one for each of the model's {self.dim} axes, got "
                f"{','.join(map(str, resolution))}"
            )
        return tuple(resolution) * (self.dim // len(resolution))

    def add_note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)


def complete_selection(file: DataFile, selection: Selection, training_selection: Selection) -> Selection:
    """Fill `selection` with the options of the training run. A key of that run is used only if `file` has it."""
    names = {name.rpartition("/")[2] for name in file.arrays}
    input_key, target_key = (
        keys if keys and {key.strip().rpartition("/")[2] for key in keys.split(",")} <= names else None
        for keys in (training_selection.input_key, training_selection.target_key)
    )
    return Selection(
        selection.input_key or input_key, selection.target_key or target_key, selection.axes or training_selection.axes
    )
