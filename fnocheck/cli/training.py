"""The command group `train`, and the training loop that its commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from . import options

if TYPE_CHECKING:
    from fnocheck.workflows.runs import TrainingRun


_DATA_PATH = click.Path(exists=True, dir_okay=False)

file_options = options.combine_options(
    click.option("--data", type=_DATA_PATH, help="Train on this .npz, .pt, MATLAB .mat or HDF5 file."),
    click.option("--test-data", type=_DATA_PATH, help="Test on this file.  [default: a part of --data]"),
    click.option("--input-key", metavar="KEY", help="The array of the inputs.  [default: one of the usual keys]"),
    click.option("--target-key", metavar="KEY", help="The array of the targets.  [default: one of the usual keys]"),
)


@click.group()
def train() -> None:
    """Train a model, with checkpoints and plots."""


def run_training(
    run_class: "type[TrainingRun[Any]]",
    out: Path,
    device: str | None,
    resume: bool,
    overwrite: bool,
    stop_after: int | None,
    check: bool,
    **model_options: Any,
) -> None:
    """Start or resume a run in the locked directory `out`, train it, and report its results on rank 0."""
    from fnocheck.runner.devices import choose_device
    from fnocheck.workflows.deployment.run_check import check_trained_model, prepare_check_directory
    from fnocheck.workflows.distributed import init_distributed, is_rank_zero, reserve_on_rank_zero
    from fnocheck.workflows.run_files import CHECKPOINT
    from fnocheck.workflows.runs import read_pending_options, record_pending_options
    from fnocheck.workflows.summary import show_epochs

    if resume and overwrite:
        raise click.UsageError("--resume and --overwrite exclude each other")
    with init_distributed(choose_device(device)) as chosen_device:
        click.get_current_context().with_resource(reserve_on_rank_zero(out, run_class.FILE_NAMES))
        arguments = options.get_explicit_options(model_options)
        if resume and not (out / CHECKPOINT).exists():
            pending_arguments = read_pending_options(out)
            if arguments or pending_arguments is not None:
                resume = False
                arguments = (pending_arguments or {}) | arguments
                if is_rank_zero():
                    click.echo(f"There is no {out / CHECKPOINT} yet; starting at epoch 1.")
        with record_pending_options(out, arguments):
            if resume:
                run = run_class.resume(out, arguments, chosen_device)
            else:
                run = run_class.start(out, arguments, chosen_device, overwrite)
            losses = run.run_epochs(stop_after)
            if not is_rank_zero():
                list(losses)
                return
            if len(run.trainer.history) < run.config.schedule.epochs:
                prepare_check_directory(out, check)
            show_epochs(losses, len(run.trainer.history), run.config.schedule.epochs, run.LOSS_DESCRIPTION)
    run.report_results()
    if check and run.trainer.finished and check_trained_model(out).verdict == "fail":
        click.get_current_context().exit(1)
