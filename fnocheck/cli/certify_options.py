"""The command group `certify`, and the options and output that its commands share."""

import json
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import cloup

from . import options

if TYPE_CHECKING:
    from ..core.error_bounds import ErrorBounds

_PAGE = "certificate.html"
_RESULT = "certificate.json"


@cloup.group("certify")
def certify_predictions() -> None:
    """Bound the error of any model's predictions from both sides, without reference solutions.

    With --max-error, exits with 0 if every upper bound is within it, with 1 if a lower bound exceeds it, and otherwise
    with 3. Without it, exits with 3 if a sample has no bound.
    """


def add_certify_options[Command: Callable[..., Any]](*norms: str) -> Callable[[Command], Command]:
    """Return a decorator that adds the options of a `certify` command that supports these norms."""
    return options.combine_options(
        click.option("--data", type=options.FILE, required=True, help="The file with the arrays."),
        click.option("--norm", type=click.Choice(norms), default="l2", help="The norm; l2 is the root mean square."),
        click.option("--rigorous", is_flag=True, help="Evaluate the bounds in ball arithmetic, rounding included."),
        click.option("--device", default="cpu", metavar="cpu|cuda|cuda:N", help="The device of the computation."),
        click.option("--max-error", type=float, metavar="X", help="Set the exit code by comparing the errors with X."),
        click.option("--out", type=options.DIRECTORY, help=f"Write {_PAGE} and {_RESULT} to this directory."),
        options.as_json,
    )


def run_certificate(
    compute_bounds: Callable[[], "ErrorBounds"], max_error: float | None, out: Path | None, as_json: bool
) -> None:
    """Compute and print the bounds, and exit with their exit code."""
    from ..reports.bounds_text import describe_verdict, format_table

    if max_error is not None and not 0 <= max_error < math.inf:
        raise click.UsageError(f"--max-error must be finite and at least 0, got {max_error}")
    bounds = compute_bounds() if out is None else _write_bounds(compute_bounds, max_error, out)
    if as_json:
        click.echo(json.dumps(bounds.to_dict(), allow_nan=False))
        for index, reason in enumerate(bounds.reasons):
            if reason:
                click.echo(f"sample {index}: {reason}", err=True)
    else:
        click.echo(format_table(bounds))
    if max_error is not None:
        click.echo(describe_verdict(bounds, max_error), err=as_json)
    if out is not None:
        click.echo(f"HTML page: {out / _PAGE}", err=as_json)
    sys.exit(bounds.get_exit_code(max_error))


def _write_bounds(
    compute_bounds: Callable[[], "ErrorBounds"], max_error: float | None, directory: Path
) -> "ErrorBounds":
    """Compute the bounds and write their files. Earlier files are removed first, so an error leaves no stale pass."""
    from ..output import match_text, reserve_output
    from ..reports.bounds_page import render_bounds_page

    recognizers = {
        _PAGE: match_text("<title>fnocheck: error certificate</title>"),
        _RESULT: match_text('{"equation": ', '"rigorous": '),
    }
    with reserve_output(directory, recognizers) as output:
        for name in recognizers:
            output.remove(name)
        bounds = compute_bounds()
        output.write(_RESULT, json.dumps(bounds.to_dict(), allow_nan=False))
        output.write(_PAGE, render_bounds_page(bounds, max_error))
    return bounds
