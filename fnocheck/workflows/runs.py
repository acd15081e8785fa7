"""The life cycle of a training run of either model: its start, its checkpoints and its resumption."""

import hashlib
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import MappingProxyType
from typing import Any, ClassVar, Self

import torch
from pydantic import BaseModel, ValidationError
from torch import Tensor

from fnocheck import impl
from fnocheck.core.validation import format_validation_error
from fnocheck.impl.arguments import validate_regular_file
from fnocheck.impl.training.checkpoint import read_checkpoint, serialize_checkpoint

from .distributed import compute_on_rank_zero, is_rank_zero
from .options import format_flag
from .run_files import CHECKPOINT, PENDING_OPTIONS, PLOT_WIDTHS, SAMPLES, SUMMARY, PendingOptions, open_run_output
from .summary import create_batch_reporter

_CHECKPOINT_INTERVAL_SECONDS = 1


class TrainingRun[Config: (impl.PicardConfig, impl.LatticeConfig)](ABC):
    """A model, its data and its trainer. Under torchrun every process trains, and only rank 0 writes files.

    An earlier run in the directory remains intact until the first checkpoint replaces it.

    Attributes:
        FILE_NAMES: the files that the run writes in addition to the checkpoint and the summary.
        LOSS_DESCRIPTION: the text that follows each loss in the terminal output.
        pending_files: content by file name, which is written together with the first checkpoint.
    """

    FILE_NAMES: ClassVar[tuple[str, ...]]
    LOSS_DESCRIPTION: str

    directory: Path
    config: Config
    trainer: impl.Trainer
    pending_files: Mapping[str, bytes] = MappingProxyType({})

    @classmethod
    @abstractmethod
    def start(cls, directory: Path, arguments: Mapping[str, object], device: str, overwrite: bool) -> Self:
        """Create a run from the explicit command-line `arguments`. This validates the data, and writes no file."""

    @classmethod
    @abstractmethod
    def resume(cls, directory: Path, arguments: Mapping[str, object], device: str) -> Self:
        """Restore the run in `directory`. Raise ValueError if `arguments` differ from its stored options."""

    @abstractmethod
    def report_results(self) -> None:
        """Evaluate the model, write the summary and the plots, and print the results."""

    def run_epochs(self, stop_after: int | None = None) -> Iterator[float]:
        """Train up to epoch `stop_after` or the end of the schedule, and yield the loss of each epoch.

        A checkpoint is written after the first and the last epoch, and between them at most once per second.
        """
        last_epoch = min(stop_after or math.inf, self.config.schedule.epochs)
        checkpoint_time = -math.inf
        while len(self.trainer.history) < last_epoch:
            torch.set_flush_denormal(True)  # the tails of an activation's derivative produce slow subnormal numbers
            try:
                loss = self._run_epoch()
            finally:
                torch.set_flush_denormal(False)
            is_checkpoint_due = time.monotonic() > checkpoint_time + _CHECKPOINT_INTERVAL_SECONDS
            if is_rank_zero() and (is_checkpoint_due or len(self.trainer.history) == last_epoch):
                self._write_checkpoint()
                checkpoint_time = time.monotonic()
            yield loss

    def _run_epoch(self) -> float:
        title = f"epoch {len(self.trainer.history) + 1}/{self.config.schedule.epochs}"
        return self.trainer.run_epoch(create_batch_reporter(title))

    def _write_checkpoint(self) -> None:
        """Replace the checkpoint, then delete the files that belong to the previous one."""
        output = open_run_output(self.directory)
        obsolete_names = [*PLOT_WIDTHS, SUMMARY, PENDING_OPTIONS]
        if len(self.trainer.history) == 1 and SAMPLES not in self.FILE_NAMES:
            obsolete_names.append(SAMPLES)
        obsolete_names = [name for name in obsolete_names if output.is_recognized(name)]
        for name, content in self.pending_files.items():
            output.write(name, content)
        output.write(CHECKPOINT, serialize_checkpoint(self.config, self.trainer.state_dict()))
        self.pending_files = {}
        for name in obsolete_names:
            (output.directory / name).unlink(missing_ok=True)


@contextmanager
def record_pending_options(directory: Path, arguments: Mapping[str, object]) -> Iterator[None]:
    """Store `arguments` for `--resume`, until there is a checkpoint or an exception other than an interrupt."""
    if not is_rank_zero() or (directory / CHECKPOINT).exists():
        yield
        return
    output = open_run_output(directory)
    output.write(PENDING_OPTIONS, PendingOptions(fnocheck_options=dict(arguments)).model_dump_json())
    try:
        yield
    except Exception:
        output.remove(PENDING_OPTIONS)
        raise


def read_pending_options(directory: Path) -> dict[str, object] | None:
    """Return the options of a run that was killed before its first checkpoint, or None if there is no such run."""
    path = directory / PENDING_OPTIONS
    return PendingOptions.model_validate_json(path.read_bytes()).fnocheck_options if path.exists() else None


def validate_new_run(directory: Path, file_names: Sequence[str], overwrite: bool) -> None:
    """Raise ValueError if one of `file_names` is a user's file, or there is a checkpoint and `overwrite` is false."""
    for name in file_names:
        open_run_output(directory).validate_file(name)
    if not overwrite and (directory / CHECKPOINT).exists():
        raise ValueError(f"{directory / CHECKPOINT} exists; pass --resume, --overwrite or another --out")


def read_run[Config: (impl.PicardConfig, impl.LatticeConfig), Metadata: BaseModel](
    directory: Path, config_class: type[Config], metadata_class: type[Metadata], arguments: Mapping[str, object]
) -> tuple[Config, dict[str, Tensor], Metadata]:
    """Return the configuration, the tensors and the metadata of the checkpoint in `directory`.

    Raises:
        ValueError: if there is no valid checkpoint, or one of `arguments` differs from the metadata's `request`.
    """
    path = directory / CHECKPOINT
    if not path.exists():
        raise ValueError(f"there is no {path} to resume from; start the run without --resume")
    config, state = read_checkpoint(path, config_class)
    try:
        metadata: Any = metadata_class.model_validate(config.origin)
    except ValidationError as error:
        raise ValueError(f"{path} does not describe its data: {format_validation_error(error)}") from None
    for name, value in arguments.items():
        stored_value = getattr(metadata.request, name)
        if value != stored_value:
            description = "without it" if stored_value is None else f"with {stored_value}"
            raise ValueError(f"{format_flag(name)} cannot be {value}: the run was started {description}")
    return config, state, metadata


def compute_sha256(path: Path) -> str:
    """Return the hash of the file at `path`. Under torchrun, only rank 0 reads it."""
    with validate_regular_file(path).open("rb") as file:
        return compute_on_rank_zero(lambda: hashlib.file_digest(file, "sha256").hexdigest())


def validate_data_file(path: Path, expected_sha256: str | None) -> None:
    """Raise ValueError unless the file at `path` has the hash that a checkpoint records for its data."""
    if compute_sha256(path) != expected_sha256:
        raise ValueError(f"{path} is not the file that the checkpoint was trained on")
