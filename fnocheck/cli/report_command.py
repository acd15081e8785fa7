"""The base class of the commands that write a report to --out."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
import cloup

from ..properties.options import Options


class ReportCommand(cloup.Command):
    """Reserves the report directory before the arguments are validated, so that a usage error leaves no stale pass.

    The callback's `output_directory` is the `ReportDirectory`. Its `shard_paths`, if any, must not be in it.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if ctx.resilient_parsing:  # shell completion
            return super().parse_args(ctx, args)
        values = self._parse_leniently(args)
        output_directory = values["output_directory"]
        if output_directory is None or set(args) & set(ctx.help_option_names):
            super().parse_args(ctx, args)  # shows the help, or what is wrong with --out
            raise click.UsageError("an option has no value", ctx)
        from ..runner.report_directory import reserve_report_directory

        _validate_shard_paths(values.get("shard_paths") or (), output_directory)
        directory = ctx.find_root().with_resource(reserve_report_directory(output_directory))
        try:
            remaining_arguments = super().parse_args(ctx, args)
        except click.UsageError as error:
            if directory.had_report:
                from ..runner.report_files import write_error_report

                with suppress(OSError):
                    write_error_report(f"The command was not valid: {error.format_message()}", Options(), directory)
            raise
        ctx.params["output_directory"] = directory
        return remaining_arguments

    def remove_report(self, args: list[str]) -> None:
        """Remove the report that this command would replace, after a usage error outside its own arguments."""
        with (
            suppress(click.UsageError, click.exceptions.Exit, ValueError, OSError),
            self.context_class(self) as context,
        ):
            self.parse_args(context, args)

    def _parse_leniently(self, args: list[str]) -> dict[str, Any]:
        """Return `output_directory` and `shard_paths`, or None where invalid. Other errors in `args` are ignored."""
        parameters = [parameter for parameter in self.params if parameter.name in ("output_directory", "shard_paths")]
        command = click.Command(None, params=parameters, add_help_option=False)
        return command.make_context(None, list(args), resilient_parsing=True, ignore_unknown_options=True).params


def _validate_shard_paths(shard_paths: Iterable[Path], output_directory: Path) -> None:
    for path in shard_paths:
        report_path = path / "report.json" if path.is_dir() else path
        report_directories = (report_path.parent.resolve(), report_path.resolve().parent)
        if report_path.is_file() and output_directory.resolve() in report_directories:
            raise ValueError(
                f"{output_directory} contains a shard, which the merged report would replace; choose another --out"
            )
