"""The check of the model that a training run produced."""

from pathlib import Path

import click

import fnocheck
from fnocheck.reports.console import print_line
from fnocheck.reports.report import Report
from fnocheck.runner.report_directory import reserve_report_directory

from .checkpoints import load_predictor

_REPORT_DIRECTORY = "check"


def check_trained_model(run_directory: Path) -> Report:
    """Run `check_model` on the checkpoint in `run_directory`, write its report there, and print the verdict."""
    directory = run_directory / _REPORT_DIRECTORY
    model, example = load_predictor(run_directory).create_example(None)
    report = fnocheck.check_model(model, example, device="cpu", output_directory=directory)
    if report.exit_code:
        click.echo(str(report))
    print_line(f"Check of the model: {report.verdict} ({report.status_summary}). Report: {directory / 'report.html'}")
    return report


def prepare_check_directory(run_directory: Path, will_check: bool) -> None:
    """Remove the report about an earlier model, if there is one.

    If `will_check`, raise ValueError now, and not after the training, if a user's file prevents the report.
    """
    directory = run_directory / _REPORT_DIRECTORY
    if will_check or (directory / "report.json").is_file():
        with reserve_report_directory(directory):
            pass
