"""The commands that read reports."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click
import cloup

from ..properties.options import Options
from . import options
from .report_command import ReportCommand

if TYPE_CHECKING:
    from ..runner.report_directory import ReportDirectory


@cloup.command("diff")
@click.argument("old_path", type=Path, metavar="OLD")
@click.argument("new_path", type=Path, metavar="NEW")
def diff_reports(old_path: Path, new_path: Path) -> None:
    """Compare the claims' statuses in two reports.

    OLD and NEW are each a report.json or its directory. Exits with 1 on a regression, 2 if NEW is incomplete, and 3 if
    NEW checked no claim or omits a claim that failed in OLD.
    """
    from ..reports import console, read_report, terminal
    from ..reports.diff import find_inconclusive_reason, find_status_changes

    old_report = read_report(old_path)
    new_report = read_report(new_path)
    status_changes = find_status_changes(old_report, new_report)
    terminal.show_changes(status_changes)
    if any(change.is_regression for change in status_changes):
        sys.exit(1)
    if not new_report.complete:
        raise ValueError(f"the run of {new_path} is incomplete")
    if reason := find_inconclusive_reason(old_report, new_report):
        console.print_line(f"Inconclusive: {reason}")
        sys.exit(3)


@cloup.command("merge", cls=ReportCommand)
@click.argument("shard_paths", nargs=-1, required=True, type=Path, metavar="DIR...")
@options.report_directory
def merge_reports(shard_paths: tuple[Path, ...], output_directory: "ReportDirectory") -> None:
    """Combine the reports of all shards of a run.

    Each DIR is the report directory of one shard. The exit code is that of the complete run.
    """
    from ..reports import read_report, terminal
    from ..runner.report_files import replace_report, write_error_report
    from ..runner.shards import merge_shards

    try:
        report = merge_shards([read_report(path) for path in shard_paths])
    except (ValueError, OSError) as error:
        if output_directory.had_report:
            write_error_report(f"The shards could not be merged: {error}", Options(), output_directory)
        raise
    replace_report(report, output_directory)
    terminal.show_summary(report, output_directory.path)
    sys.exit(report.exit_code)


@cloup.command("schema")
def print_schema() -> None:
    """Print the JSON Schema of report.json."""
    from ..reports.report import build_schema

    click.echo(json.dumps(build_schema(), indent=2))
