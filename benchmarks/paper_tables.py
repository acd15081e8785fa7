"""Tables 1 and 2 of the lattice paper, with all runs of `fnocheck reproduce --preset paper` training concurrently.

One run occupies a small part of a GPU, and separate processes would only time-slice it. Here each run has a CUDA
stream, on which it replays a graph of its trainer's steps. Data, initial weights, batches, loss and learning rates are
those of `fnocheck reproduce`. On the CPU the steps are eager and the runs alternate.
"""

import json
import math
import os
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
import torch

from fnocheck import impl
from fnocheck.output import match_text, reserve_file
from fnocheck.workflows.lattice.datasets import Split
from fnocheck.workflows.lattice.reproduction import PRESETS, list_jobs
from fnocheck.workflows.lattice.reproduction_report import PUBLISHED_RESULTS
from fnocheck.workflows.lattice.training import LatticeRun

MODELS = {f"{variant}-M{bound}": (variant, bound) for _, variant, bound in PUBLISHED_RESULTS}
"""FNO-HC-LAT is in both tables, and is trained once."""

STEPS_PER_GRAPH = 8


class ConcurrentRun:
    """Runs the epochs of an untrained Adam `trainer` with plateau decay, with one host synchronization per epoch."""

    def __init__(self, trainer: impl.Trainer) -> None:
        self.trainer = trainer
        schedule = trainer.schedule
        indices_per_graph = math.gcd(STEPS_PER_GRAPH, trainer.sample_count // schedule.batch) * schedule.batch
        if (schedule.optimiser, schedule.decay) != ("adam", "plateau") or trainer.sample_count % schedule.batch:
            raise ValueError(
                "the schedule must have Adam, plateau decay and a batch that divides the sample count "
                f"{trainer.sample_count}, got {schedule}"
            )
        device = next(trainer.model.parameters()).device
        self.sample_indices = torch.arange(indices_per_graph, device=device)
        self.loss_sum = torch.zeros((), device=device)
        self.learning_rate = torch.zeros((), device=device)
        trainer.optimiser = torch.optim.Adam(
            trainer.model.parameters(), self.learning_rate, fused=True, capturable=device.type == "cuda"
        )
        self.backend = torch.get_device_module(device)
        self.stream = self.backend.Stream()
        self.run_steps = self._capture_steps() if device.type == "cuda" else self._run_steps

    def _run_steps(self) -> None:
        for batch_indices in self.sample_indices.split(self.trainer.schedule.batch):
            self.loss_sum += self.trainer.step(batch_indices)

    def _capture_steps(self) -> Callable[[], None]:
        """The warm-up step has learning rate 0 and Adam's state is reset after it, so it does not affect training."""
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            self.trainer.step(self.sample_indices[: self.trainer.schedule.batch])
            for state in self.trainer.optimiser.state.values():
                for tensor in state.values():
                    tensor.zero_()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=self.stream):
            self._run_steps()
        return graph.replay

    def launch_epoch(self) -> None:
        schedule = self.trainer.schedule
        history = self.trainer.history
        order = np.random.default_rng([schedule.seed, len(history)]).permutation(self.trainer.sample_count)
        with self.backend.stream(self.stream):
            self.learning_rate.fill_(schedule.compute_learning_rate(history, 0))
            self.loss_sum.zero_()
            for indices in torch.from_numpy(order).to(self.sample_indices).split(len(self.sample_indices)):
                self.sample_indices.copy_(indices)
                self.run_steps()

    def finish_epoch(self) -> None:
        with self.backend.stream(self.stream):
            self.trainer.history.append(float(self.loss_sum) / self.trainer.sample_count)


def train_concurrently(runs: Sequence[ConcurrentRun], epoch_count: int) -> None:
    """Train for `epoch_count` more epochs. While the host waits for one run, the epochs of the others are queued."""
    for run in runs:
        run.launch_epoch()
    for epoch in range(1, epoch_count + 1):
        for run in runs:
            run.finish_epoch()
            if epoch < epoch_count:
                run.launch_epoch()
        if epoch % 100 == 0:
            click.echo(f"epoch {epoch}: largest loss {max(run.trainer.history[-1] for run in runs):.3e}", err=True)


def start_session(options: dict[str, object], device: str) -> LatticeRun:
    with TemporaryDirectory() as output_directory:
        return LatticeRun.start(Path(output_directory), options, device, False)


def create_sessions(model_name: str, overrides: dict[str, object], device: str) -> list[LatticeRun]:
    """Return one session for each seed of the preset."""
    model_jobs = [
        job for job in list_jobs(PRESETS["paper"], ["tables"]) if (job.variant, job.bound) == MODELS[model_name]
    ]
    return [start_session(job.arguments | overrides, device) for job in model_jobs]


def compare_first_epoch(session: LatticeRun, device: str) -> float:
    """Return the relative difference of the first epoch's loss from that of the ordinary trainer."""
    options = session.metadata.request.model_dump(exclude_none=True)
    expected = start_session(options, device).trainer.run_epoch()
    return abs(session.trainer.history[0] / expected - 1)


def evaluate_sessions(model_name: str, sessions: Sequence[LatticeRun], device: str) -> dict[str, object]:
    test_pairs = sessions[0].dataset.create_pairs(Split.TEST)  # the seeds share their data
    compute_error = partial(
        impl.compute_relative_error, a=test_pairs.a.to(device), u=test_pairs.u.to(device), points=test_pairs.points
    )
    test_errors = [compute_error(session.model) for session in sessions]
    return {
        "model": model_name,
        "parameter_count": sum(parameter.numel() for parameter in sessions[0].model.parameters()),
        "mean": statistics.mean(test_errors),
        "standard_deviation": statistics.stdev(test_errors),
        "test_errors": test_errors,
        "training_errors": [session.trainer.history[-1] ** 0.5 for session in sessions],
        "first_epoch_difference": compare_first_epoch(sessions[0], device),
    }


def run_protocol(model_names: Sequence[str], device: str, epoch_count: int) -> dict[str, object]:
    sessions_by_model = {name: create_sessions(name, {"epochs": epoch_count}, device) for name in model_names}
    runs = [ConcurrentRun(session.trainer) for sessions in sessions_by_model.values() for session in sessions]
    start_time = time.perf_counter()
    train_concurrently(runs, epoch_count)
    training_seconds = time.perf_counter() - start_time
    click.echo(f"{len(runs)} runs of {epoch_count} epochs in {training_seconds:.1f} s")
    results = []
    for name, sessions in sessions_by_model.items():
        results.append(result := evaluate_sessions(name, sessions, device))
        click.echo(
            "{model:14} {parameter_count:7} parameters, test error {mean:.3e} +- {standard_deviation:.1e}; the first "
            "epoch differs from the ordinary trainer's by {first_epoch_difference:.0e}".format(**result)
        )
    return {
        "device": torch.cuda.get_device_name() if device == "cuda" else device,
        "torch": torch.__version__,
        "epochs": epoch_count,
        "training_seconds": training_seconds,
        "models": results,
    }


@click.command(help=__doc__)
@click.argument("model_names", nargs=-1, type=click.Choice(list(MODELS)))
@click.option("--device", type=click.Choice(["cpu", "cuda"]), default="cuda", show_default=True)
@click.option("--epochs", type=click.IntRange(1), default=PRESETS["paper"].tables["epochs"], show_default=True)
@click.option("--out", "output_path", type=Path, default="build/paper_tables.json", show_default=True)
def main(model_names: tuple[str, ...], device: str, epochs: int, output_path: Path) -> None:
    os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")  # by default the streams share 8 hardware queues
    with reserve_file(output_path, match_text('"training_seconds"', '"first_epoch_difference"')) as write_file:
        write_file(json.dumps(run_protocol(model_names or list(MODELS), device, epochs), indent=2))


if __name__ == "__main__":
    main()
