"""The summary file and the terminal output that the training of both models shares."""

import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from fnocheck.reports.console import print_line, show_progress

from .distributed import is_rank_zero
from .run_files import SUMMARY, open_run_output

_BATCH_REPORT_INTERVAL_SECONDS = 30


class RunSummary(BaseModel):
    """The leading fields of summary.json: the run has completed `epochs_done` of its `epochs`."""

    format: Literal[1] = 1
    epochs_done: int
    epochs: int


def write_summary(summary: RunSummary, directory: Path, images: Mapping[str, bytes]) -> None:
    """Write summary.json, and the PNG `images` by file name."""
    output = open_run_output(directory)
    output.write(SUMMARY, summary.model_dump_json(serialize_as_any=True))
    for name, image in images.items():
        output.write(name, image)


def show_epochs(
    losses: Iterable[float], completed_count: int, epoch_count: int, loss_description: str, line_count: int = 10
) -> None:
    """Exhaust `losses`, the epochs after `completed_count`, with a progress bar. Print about `line_count` of them."""
    with show_progress("epochs", epoch_count - completed_count) as advance:
        for epoch, loss in enumerate(losses, completed_count + 1):
            if epoch == completed_count + 1 or epoch % max(1, epoch_count // line_count) == 0:
                print_line(f"epoch {epoch:{len(str(epoch_count))}}/{epoch_count}: {loss:.2e} {loss_description}")
            advance()


def create_batch_reporter(title: str) -> Callable[[int, int], None]:
    """Return an argument for `Trainer.run_epoch` that prints the progress within a long epoch."""
    report_time = time.monotonic()

    def report_batch(completed_count: int, batch_count: int) -> None:
        nonlocal report_time
        if time.monotonic() > report_time + _BATCH_REPORT_INTERVAL_SECONDS and is_rank_zero():
            print_line(f"{title}: batch {completed_count}/{batch_count}")
            report_time = time.monotonic()

    return report_batch


def show_run_status(summary: RunSummary, directory: Path) -> None:
    """Print whether the run is incomplete, and the location of its files."""
    if summary.epochs_done < summary.epochs:
        print_line(f"Stopped after epoch {summary.epochs_done} of {summary.epochs}; --resume continues the run.")
    print_line(f"Checkpoint, summary and plots: {directory}")
