"""The runs for the lattice paper's tables and figures, and for the case d = 4, which the paper does not test."""

from collections.abc import Collection, Hashable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import torch

from fnocheck import impl
from fnocheck.properties.studies.lattice.problem import Problem
from fnocheck.reports.console import print_line

from ..run_files import CHECKPOINT, SUMMARY, reserve_run
from ..runs import read_run
from ..summary import show_epochs, write_summary
from .datasets import Split
from .generated_data import get_solver, solve_split
from .metadata import LatticeMetadata
from .options import LatticeOptions
from .results import FieldValues, LatticeResult, Reproduction, VariantResult
from .training import LatticeRun

Arguments = dict[str, object]
"""Options of `fnocheck train lattice`, by field name."""


@dataclass(frozen=True)
class Preset:
    """The size of a reproduction.

    Attributes:
        protocol: its description in the report.
        seed_count: the number of runs of each model.
        tables: the arguments of the runs in d = 2.
        dimension: the arguments of the runs in d = 4.
    """

    protocol: str
    seed_count: int
    tables: Arguments
    dimension: Arguments


PRESETS = {
    "short": Preset(
        protocol="One seed, 20 epochs of SOAP with a cosine decay, and a periodic embedding. The test has 1024 "
        "samples. In d = 4, 512 training samples and 256 test samples.",
        seed_count=1,
        tables={"epochs": 20, "test_samples": 1024},
        dimension={"epochs": 20, "samples": 512, "test_samples": 256},
    ),
    "paper": Preset(
        protocol="The paper's: five seeds, 2000 epochs of Adam with a rate that falls on a plateau, and the "
        "coordinates as the embedding. The test has 4096 samples. In d = 4, 400 epochs of SOAP.",
        seed_count=5,
        tables={"epochs": 2000, "optimiser": "adam", "decay": "plateau", "embedding": "coordinates"},
        dimension={"epochs": 400, "test_samples": 1024},
    ),
}

_VARIANTS: dict[str, Arguments] = {
    "FNO": {"box": True, "grid": True},
    "FNO-LAT": {"box": True, "z": (1, 721)},
    "FNO-HC": {"grid": True},
    "FNO-HC-LAT": {"z": (1, 721)},
}

_DIMENSION_ARGUMENTS: Arguments = {
    "dim": 4,
    "rho": ("1", "1/4", "1/9", "1/16"),
    "field_bound": "36",
    "eta": 0.15,  # the sum of 1/r(h) is 8.04, so |a - 1| < 0.86 for every y
    "widths": (5, 12, 12),
}

_DIMENSION_SIZES = {"FNO": ((1, 4**4), (2, 6**4), (3, 8**4)), "FNO-HC-LAT": ((16, 128), (36, 401), (81, 1024))}
"""M and the number of points of each model in d = 4."""


@dataclass(frozen=True)
class Job:
    """One training run. `part` is "tables" or "dimension", and `bound` is the M of its index set."""

    part: str
    variant: str
    bound: int
    arguments: Arguments

    @property
    def name(self) -> str:
        """The path of the run's directory, relative to that of the preset."""
        return f"{self.part}/{self.variant}-M{self.bound}-seed{self.arguments['seed']}"

    @property
    def options(self) -> LatticeOptions:
        return LatticeOptions.model_validate(self.arguments).apply_defaults()

    def compute_key(self) -> Hashable:
        """Return a key that is equal for two jobs whose bounds give the same index set, with equal other options."""
        options = self.options
        return options.model_dump_json(exclude={"bound"}), options.build_modes(options.dim).numpy().tobytes()


def list_jobs(preset: Preset, parts: Collection[str]) -> list[Job]:
    """Return one job for each seed and each model in `parts`. All minimise the paper's loss."""
    models = [
        ("tables", variant, bound, preset.tables | arguments)
        for bound in (9, 3, 5, 7)
        for variant, arguments in _VARIANTS.items()
    ]
    for variant, sizes in _DIMENSION_SIZES.items():
        arguments = _DIMENSION_ARGUMENTS | preset.dimension | (_VARIANTS[variant] if variant == "FNO" else {})
        models += [("dimension", variant, bound, arguments | {"points": point_count}) for bound, point_count in sizes]
    return [
        Job(part, variant, bound, arguments | {"bound": str(bound), "seed": seed, "loss": "squared"})
        for part, variant, bound, arguments in models
        if part in parts
        for seed in range(preset.seed_count)
    ]


def run_reproduction(preset_name: str, parts: Collection[str], output_directory: Path, device: str) -> Reproduction:
    """Train or resume each distinct run in its own directory. All directories are locked and validated first."""
    directory = output_directory / preset_name
    jobs = list_jobs(PRESETS[preset_name], parts)
    jobs_by_key: dict[Hashable, list[Job]] = {}
    for job in jobs:
        jobs_by_key.setdefault(job.compute_key(), []).append(job)
    results: dict[str, LatticeResult] = {}
    devices: set[str] = set()
    with ExitStack() as stack:
        stored_runs = {}
        for job, *_ in jobs_by_key.values():
            stack.enter_context(reserve_run(directory / job.name, ()))
            stored_runs[job.name] = _read_finished_run(directory / job.name, job)
        for number, equivalent_jobs in enumerate(jobs_by_key.values(), 1):
            job = equivalent_jobs[0]
            title = f"run {number}/{len(jobs_by_key)}: {job.name}"
            result, metadata = stored_runs[job.name] or _finish_run(directory / job.name, job, device, title)
            results |= {equivalent_job.name: result for equivalent_job in equivalent_jobs}
            devices.update(metadata.devices or [device])
        has_tables = any(job.part == "tables" for job in jobs)
        fields = _compute_figure_fields(directory / "tables/FNO-HC-LAT-M9-seed0" / CHECKPOINT) if has_tables else {}
    return Reproduction(
        preset=preset_name,
        device=" and ".join(sorted(devices)),
        protocol=PRESETS[preset_name].protocol,
        tables=_group_results(jobs, results, "tables"),
        dimension=_group_results(jobs, results, "dimension"),
        fields=fields,
    )


def _group_results(jobs: list[Job], results: dict[str, LatticeResult], part: str) -> list[VariantResult]:
    """Group the `results`, which are indexed by job name, of the jobs in `part` that differ only in their seed."""
    runs_by_model: dict[tuple[str, int], list[LatticeResult]] = {}
    for job in jobs:
        if job.part == part:
            runs_by_model.setdefault((job.variant, job.bound), []).append(results[job.name])
    return [VariantResult(variant=variant, bound=bound, runs=runs) for (variant, bound), runs in runs_by_model.items()]


def _read_finished_run(directory: Path, job: Job) -> tuple[LatticeResult, LatticeMetadata] | None:
    """Return the stored result if it describes the last epoch of the checkpoint, and None otherwise.

    Raises:
        ValueError: if the checkpoint was trained with options other than those of `job`.
    """
    if not (directory / CHECKPOINT).exists():
        return None
    try:
        _, state, metadata = read_run(directory, impl.LatticeConfig, LatticeMetadata, dict(job.options))
    except ValueError as error:
        raise ValueError(
            f"{directory} does not hold a run of this preset: {error}. Move it or choose another --out"
        ) from None
    with suppress(FileNotFoundError, ValueError):
        result = LatticeResult.model_validate_json((directory / SUMMARY).read_bytes())
        checkpoint_history = state.get("history", torch.empty(0)).tolist()
        if len(result.history) == job.options.epochs and result.history == checkpoint_history:
            return result, metadata
    return None


def _finish_run(directory: Path, job: Job, device: str, title: str) -> tuple[LatticeResult, LatticeMetadata]:
    """Start or resume the run of `job`, train it to the end and write its summary."""
    if (directory / CHECKPOINT).exists():
        run = LatticeRun.resume(directory, job.arguments, device)
    else:
        run = LatticeRun.start(directory, job.arguments, device, overwrite=False)
    print_line(title)
    show_epochs(run.run_epochs(), len(run.trainer.history), run.config.schedule.epochs, run.LOSS_DESCRIPTION, 2)
    result = run.evaluate_model()
    write_summary(result, directory, images={})
    return result, run.metadata


@torch.no_grad()
def _compute_figure_fields(checkpoint_path: Path) -> dict[str, FieldValues]:
    """Return the fields of Figures 3 to 5 on a 64 x 64 grid, for a sample that is in no run's data."""
    model = impl.load_lattice(checkpoint_path)
    problem = Problem(data_seed=1)
    solver = get_solver(problem)
    a, u = solve_split(problem, Split.TRAINING, 2)
    grid = impl.Grid([64, 64])
    model_input = impl.evaluate(solver.field_modes, a[:1], model.spectrum.points)[:, None]
    fields = {
        "forcing": impl.evaluate(solver.modes, impl.forcing(solver.modes)[None], grid),
        "field": impl.evaluate(solver.field_modes, a[:1], grid),
        "solution": impl.evaluate(solver.modes, u[:1], grid),
        "model": model(model_input, at=grid)[0],
    }
    return {
        name: torch.view_as_real(field[0]).movedim(-1, 0).double().round(decimals=4).tolist()
        for name, field in fields.items()
    }
