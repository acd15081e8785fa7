"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click


class CommaSeparatedList(click.ParamType):  # type: ignore[type-arg]
    """A tuple of values of `item_type`, which are separated by commas."""

    name = "list"

    def __init__(self, item_type: click.ParamType) -> None:  # type: ignore[type-arg]
        self.item_type = item_type

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> tuple[Any, ...]:
        return tuple(self.item_type.convert(item.strip(), param, ctx) for item in value.split(","))


INTEGERS = CommaSeparatedList(click.INT)
RATIONALS = CommaSeparatedList(click.STRING)
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)
DIRECTORY = click.Path(file_okay=False, path_type=Path)

as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
device = click.option("--device", default="cpu", metavar="cpu|cuda|cuda:N", help="The device of the model.")
report_directory = click.option(
    "--out", "output_directory", type=DIRECTORY, default="fnocheck-report", help="The directory for the report."
)


def combine_options[Command: Callable[..., Any]](
    *options: Callable[[Command], Command],
) -> Callable[[Command], Command]:
    """Return a decorator that adds `options` to a command, in this order."""

    def add_options(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add_options


def add_field_options[Command: Callable[..., Any]](command: Command) -> Command:
    """Add the options that define the random field of the elliptic problem to `command`."""
    return combine_options(
        click.option("--field-bound", metavar="M", help="The random field has the modes with r(h) <= M.  [default: 9]"),
        click.option("--omega", type=int, help="The smoothness in r(h).  [default: 1]"),
        click.option("--rho", type=RATIONALS, metavar="R1,R2,...", help="The weights in r(h).  [default: all 1]"),
        click.option("--eta", type=float, help="The amplitude of the random field.  [default: 0.2]"),
        click.option("--chebyshev", is_flag=True, default=None, help="Use the field (23) instead of the affine one."),
    )(command)


def create_run_options[Command: Callable[..., Any]](default_directory: str) -> Callable[[Command], Command]:
    """Return a decorator that adds the options for the device and the output directory of a training run."""
    return combine_options(
        click.option(
            "--device", metavar="cpu|cuda|cuda:N", help="The device of the model.  [default: cuda if available]"
        ),
        click.option(
            "--out", type=DIRECTORY, default=default_directory, help="The directory for the checkpoint and the results."
        ),
        click.option("--resume", is_flag=True, help="Resume from the checkpoint in --out, or start if there is none."),
        click.option("--overwrite", is_flag=True, help="Replace the checkpoint in --out."),
        click.option(
            "--stop-after", type=click.IntRange(1), metavar="EPOCH", help="Stop after this epoch; --resume continues."
        ),
        click.option("--check/--no-check", default=True, help="Run `fnocheck check` on the trained model."),
    )


def get_explicit_options(options: dict[str, Any]) -> dict[str, object]:
    """Return the options that the user specified, which are those that are not None."""
    return {name: value for name, value in options.items() if value is not None}
