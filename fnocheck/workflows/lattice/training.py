"""A training run of the lattice FNO. When it resumes, it generates or reads its data again."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import torch

from fnocheck import impl
from fnocheck.properties.studies.lattice.certificate import certify
from fnocheck.reference.lattice.activations import GROWTH_CONSTANTS
from fnocheck.reports.console import print_line

from ..distributed import is_rank_zero
from ..options import parse_training_options
from ..run_files import CHECKPOINT
from ..runs import TrainingRun, compute_sha256, read_run, validate_data_file, validate_new_run
from ..summary import show_run_status, write_summary
from .configuration import compute_target_scales, create_file_config, create_paper_config
from .datasets import Split
from .file_data import load_splits, read_time_step
from .generated_data import generate_dataset
from .metadata import LatticeMetadata
from .options import GENERATOR_OPTIONS, LatticeOptions
from .pair_training import compute_pair_norms, create_pair_trainer
from .results import LatticeResult
from .risk import MAX_DEFAULT_SAMPLE_COUNT, certify_field_risk, certify_file_risk
from .summary import show_results

_HISTORY_PLOT = "history.png"


class LatticeRun(TrainingRun[impl.LatticeConfig]):
    """The run of `fnocheck train lattice`. A resumed run passes its stored `config`."""

    FILE_NAMES = (_HISTORY_PLOT,)

    def __init__(
        self, directory: Path, metadata: LatticeMetadata, device: str, config: impl.LatticeConfig | None = None
    ) -> None:
        self.directory = directory
        self.metadata = metadata
        self.device = device
        if metadata.request.data is None:
            self._prepare_generated_data(config)
        else:
            self._prepare_file_data(Path(metadata.request.data), config)
        self._is_loss_squared = self.config.domain is None and metadata.request.loss == "squared"
        self.LOSS_DESCRIPTION = "squared relative error" if self._is_loss_squared else "mean relative error"

    def _prepare_generated_data(self, config: impl.LatticeConfig | None) -> None:
        options = self.metadata.request
        self.dataset = generate_dataset(options, self.device)
        pairs = self.dataset.create_pairs(Split.TRAINING)
        self.config = config or create_paper_config(options, self.dataset.modes, self.dataset.points, pairs.a, pairs.u)
        self.model = self.config.build_model().to(self.device, torch.float32)
        self.trainer = impl.lattice_trainer(
            self.model,
            pairs.a.to(self.device),
            pairs.u.to(self.device),
            self.config.schedule,
            points=pairs.points,
            loss=options.loss,
        )

    def _prepare_file_data(self, path: Path, config: impl.LatticeConfig | None) -> None:
        metadata = self.metadata
        self.splits = load_splits(metadata.request, path, config.shape if config else None)
        training = self.splits[Split.TRAINING]
        if is_rank_zero():
            print_line(training.pairs.describe())
        if config is None:
            metadata.request, config = create_file_config(metadata.request, self.splits, self.device)
            metadata.input_keys = [field.array.name for field in training.pairs.inputs]
            metadata.target_keys = [field.array.name for field in training.pairs.targets]
            metadata.is_time_step = training.pairs.is_time_step
            metadata.time_step = read_time_step(training.pairs)
        self.config = config
        self.model = config.build_model().to(self.device, torch.float32)
        self.trainer = create_pair_trainer(self.model, training, config.schedule, compute_target_scales(training))

    @classmethod
    def start(cls, directory: Path, arguments: Mapping[str, object], device: str, overwrite: bool) -> Self:
        options = parse_training_options(LatticeOptions, arguments, GENERATOR_OPTIONS).apply_defaults()
        validate_new_run(directory, (CHECKPOINT,), overwrite)
        sha256 = compute_sha256(Path(options.data)) if options.data else None
        return cls(directory, LatticeMetadata(request=options, sha256=sha256), device)

    @classmethod
    def resume(cls, directory: Path, arguments: Mapping[str, object], device: str) -> Self:
        """The data file is identified by its hash, so --data may differ from the stored path. So may --test-data."""
        paths = {name: value for name, value in arguments.items() if name in ("data", "test_data")}
        fixed_arguments = {name: value for name, value in arguments.items() if name not in paths}
        config, state, metadata = read_run(directory, impl.LatticeConfig, LatticeMetadata, fixed_arguments)
        has_test_data = metadata.request.test_data is not None
        metadata.request = metadata.request.model_copy(update=paths)
        if "test_data" in paths and not has_test_data:
            raise ValueError(f"--test-data cannot be {paths['test_data']}: the run was started without it")
        if metadata.request.data:
            path = Path(metadata.request.data)
            if not path.exists():
                raise ValueError(
                    f"the run was trained on {path}, which does not exist; pass its current path with --data"
                )
            validate_data_file(path, metadata.sha256)
        run = cls(directory, metadata, device, config)
        run.trainer.load_state_dict(state)
        return run

    def evaluate_model(self) -> LatticeResult:
        """Return the model's errors, with a certificate if the data are generated and the activation satisfies (40)."""
        options = self.metadata.request
        domain = self.config.domain
        has_certificate = options.data is None and options.activation in GROWTH_CONSTANTS
        return LatticeResult(
            epochs_done=len(self.trainer.history),
            epochs=options.epochs,
            seconds=self.metadata.seconds,
            modes=len(self.config.modes),
            points=self.model.spectrum.points.size,
            generating_vector=self.config.generating_vector,
            parameters=sum(parameter.numel() for parameter in self.model.parameters()),
            history=[loss if self._is_loss_squared else loss**2 for loss in self.trainer.history],
            certificate=certify(self.model, options.problem, is_training_field=True) if has_certificate else None,
            padding=list(domain.padding) if domain else None,
            symmetries=tuple(symmetry.describe() for symmetry in domain.symmetries) if domain else (),
            **(self._measure_generated_errors() if options.data is None else self._measure_file_errors()),
        )

    def _measure_generated_errors(self) -> dict[str, Any]:
        test_pairs = self.dataset.create_pairs(Split.TEST)
        validation_pairs = self.dataset.create_pairs(Split.VALIDATION)
        return {
            "validation_error": impl.compute_relative_error(self.model, **vars(validation_pairs)),
            "test_error": impl.compute_relative_error(self.model, **vars(test_pairs)),
            "test_samples": len(test_pairs.u),
            "test_points": test_pairs.u[0, 0].numel(),
        }

    def _measure_file_errors(self) -> dict[str, Any]:
        test = self.splits[Split.TEST]
        validation_errors, validation_norms = compute_pair_norms(self.model, self.splits[Split.VALIDATION])
        errors, norms = compute_pair_norms(self.model, test)
        return {
            "validation_error": float(validation_errors.norm() / validation_norms.norm()),
            "test_error": float(errors.norm() / norms.norm()),
            "mean_test_error": float((errors / norms)[norms > 0].mean()),
            "test_samples": len(test),
            "test_points": test.points.size,
            "held_out_risk": certify_file_risk(self.splits, errors, norms),
        }

    def report_results(self) -> None:
        from .plots import plot_history

        result = self.evaluate_model()
        options = self.metadata.request
        if options.data is None:
            sample_count = min(options.test_samples, MAX_DEFAULT_SAMPLE_COUNT)
            result.held_out_risk = certify_field_risk(self.model, options.problem, sample_count)
        write_summary(result, self.directory, {_HISTORY_PLOT: plot_history(result)})
        show_results(result, self.config)
        show_run_status(result, self.directory)

    def _run_epoch(self) -> float:
        start_time = time.perf_counter()
        loss = super()._run_epoch()
        self.metadata.seconds += time.perf_counter() - start_time
        self.metadata.devices = sorted({*self.metadata.devices, self.device})
        self.config = self.config.model_copy(update={"origin": self.metadata.model_dump(mode="json")})
        return loss
