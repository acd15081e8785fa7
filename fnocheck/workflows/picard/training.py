"""A training run of the Picard FNO. It stores its samples next to its checkpoint."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import BaseModel, PositiveInt

from fnocheck import impl
from fnocheck.impl.data.picard_files import convert_to_samples, read_picard_arrays
from fnocheck.impl.picard.snapshots import Snapshots

from ..distributed import compute_on_rank_zero, is_rank_zero
from ..run_files import CHECKPOINT, SAMPLES, serialize_samples
from ..runs import TrainingRun, read_run, validate_data_file, validate_new_run
from ..summary import show_run_status, write_summary
from .datasets import Dataset, HeldOutSet, generate_dataset
from .evaluation import evaluate_model
from .file_data import load_dataset
from .options import PicardOptions, parse_picard_options
from .results import DataFit, PicardResult
from .summary import show_results

_PLOT_NAMES = ("nonlinearity.png", "error_terms.png", "rollout.png")


class PicardMetadata(BaseModel):
    """The description of a run's data in its checkpoint.

    Attributes:
        request: the options of the run.
        sha256: the hash of samples.npz.
        training: the number of leading rows of samples.npz that are training samples.
        independent: `Dataset.independent_count`.
        reconstruction: `Dataset.reconstruction_error`.
        fit: `Dataset.fit`.
        held_out: `Dataset.held_out`.
        grid: the grid of the training data.
    """

    request: PicardOptions
    sha256: str
    training: int
    independent: PositiveInt
    reconstruction: float | None
    fit: DataFit | None = None
    held_out: HeldOutSet | None = None
    grid: tuple[PositiveInt, ...] | None = None


class PicardRun(TrainingRun[impl.PicardConfig]):
    """The run of `fnocheck train picard`."""

    FILE_NAMES = (SAMPLES, *_PLOT_NAMES)
    LOSS_DESCRIPTION = "of the risk of F = 0"

    def __init__(
        self, directory: Path, config: impl.PicardConfig, options: PicardOptions, dataset: Dataset, device: str
    ) -> None:
        self.directory = directory
        self.config = config
        self.options = options
        self.dataset = dataset
        self.model = config.build_model().to(device)
        self.trainer = impl.picard_trainer(self.model, dataset.training.to(device), config.schedule)
        if dataset.initial_slopes is not None:  # only now, because the trainer normalises its loss with rho = 0
            assert isinstance(self.model.nonlinearity, impl.LipschitzReLU)
            self.model.nonlinearity.set_slopes(dataset.initial_slopes)

    @classmethod
    def start(cls, directory: Path, arguments: Mapping[str, object], device: str, overwrite: bool) -> Self:
        options = parse_picard_options(arguments)
        if options.data and Path(options.data).resolve() == (directory / SAMPLES).resolve():
            raise ValueError(f"training would replace {options.data}; choose another --out")
        validate_new_run(directory, (CHECKPOINT, SAMPLES), overwrite)
        schedule = impl.Schedule(**options.model_dump(include={"epochs", "batch", "learning_rate", "seed"}))
        dataset = (
            generate_dataset(options)
            if options.data is None
            else compute_on_rank_zero(partial(load_dataset, options, Path(options.data)))
        )
        run = cls(directory, _create_config(options, dataset, schedule), options, dataset, device)
        impl.risk(run.model, dataset.test.to(device))  # rejects a test query outside the domain before any training
        if is_rank_zero():
            run.pending_files = {SAMPLES: _serialize_dataset(dataset)}
            metadata = PicardMetadata(
                request=options,
                sha256=hashlib.sha256(run.pending_files[SAMPLES]).hexdigest(),
                training=len(dataset.training),
                independent=dataset.independent_count,
                reconstruction=dataset.reconstruction_error,
                fit=dataset.fit,
                held_out=dataset.held_out,
                grid=tuple(dataset.training.inputs.shape[1:]),
            )
            run.config = run.config.model_copy(update={"origin": metadata.model_dump(mode="json")})
        return run

    @classmethod
    def resume(cls, directory: Path, arguments: Mapping[str, object], device: str) -> Self:
        config, state, metadata = read_run(directory, impl.PicardConfig, PicardMetadata, arguments)
        run = cls(directory, config, metadata.request, _read_dataset(directory / SAMPLES, config, metadata), device)
        run.trainer.load_state_dict(state)
        return run

    def evaluate_model(self) -> PicardResult:
        """Move the model to the CPU, and return its summary."""
        return evaluate_model(self.model.cpu(), self.config, self.options, self.dataset, self.trainer.history)

    def report_results(self) -> None:
        from .plots import plot_results

        result = self.evaluate_model()
        write_summary(result, self.directory, dict(zip(_PLOT_NAMES, plot_results(result), strict=True)))
        show_results(result)
        show_run_status(result, self.directory)


def _create_config(options: PicardOptions, dataset: Dataset, schedule: impl.Schedule) -> impl.PicardConfig:
    pieces = options.pieces
    if dataset.fit and dataset.initial_slopes is not None:
        pieces = len(dataset.initial_slopes)
        schedule = _scale_schedule(schedule, dataset, dataset.fit)
    return impl.PicardConfig(
        operator=dataset.operator,
        regime=dataset.regime,
        cutoff=dataset.cutoff,
        depth=options.depth,
        steps=options.steps,
        pieces=pieces,
        taper=options.taper,
        schedule=schedule,
    )


def _scale_schedule(schedule: impl.Schedule, dataset: Dataset, fit: DataFit) -> impl.Schedule:
    """Return a schedule that changes rho by at most about 10 x learning_rate standard errors of the identified F.

    A step of Adam changes rho by up to rate x L x R, and the cosine decay halves the sum of the steps. Larger steps
    would fit the noise of the inputs and the damping of the cutoff, neither of which biases the identification.
    """
    step_count = schedule.epochs * math.ceil(len(dataset.training) / schedule.batch)
    relative_error = max(fit.nonlinearity_error / (dataset.regime.lipschitz * dataset.regime.radius), 1e-9)
    return replace(schedule, learning_rate=schedule.learning_rate * min(1, 20 * relative_error / step_count))


def _serialize_dataset(dataset: Dataset) -> bytes:
    """Return the content of samples.npz: the training samples followed by the test samples, and the rollout."""
    arrays = {
        key: np.concatenate([getattr(dataset.training, attribute), getattr(dataset.test, attribute)])
        for key, attribute in {"u0": "inputs", "x": "x", "t": "t", "u": "targets"}.items()
    }
    if dataset.rollout:
        arrays |= {"rollout_t": dataset.rollout.t.numpy(), "rollout_u": dataset.rollout.u.numpy()}
    return serialize_samples(arrays)


def _read_dataset(path: Path, config: impl.PicardConfig, metadata: PicardMetadata) -> Dataset:
    """Restore the dataset from samples.npz at `path`."""
    validate_data_file(path, metadata.sha256)
    arrays = read_picard_arrays(path, ("u0", "x", "rollout_t", "rollout_u"))
    samples = convert_to_samples(arrays)
    if not 0 < metadata.training < len(samples):
        raise ValueError(f"the checkpoint has {metadata.training} training samples, but {path} has {len(samples)}")
    return Dataset(
        config.operator,
        config.regime,
        config.cutoff,
        training=samples[: metadata.training],
        test=samples[metadata.training :],
        independent_count=metadata.independent,
        rollout=Snapshots(arrays["rollout_t"], arrays["rollout_u"]) if "rollout_u" in arrays else None,
        reconstruction_error=metadata.reconstruction,
        fit=metadata.fit,
        held_out=metadata.held_out,
    )
