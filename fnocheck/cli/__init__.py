"""The command line. Each command imports its dependencies when it runs, so that --help is fast."""

import io
import re
import signal
import sys
import traceback
from typing import Any

import click
import cloup

from .. import __version__
from . import (
    certify_options,
    checks,
    claims,
    deployment,
    lattice,
    oracles,
    reports,
    train_lattice,
    train_picard,
    training,
)
from .certify_elliptic import certify_elliptic_file
from .certify_heat import certify_heat_file
from .report_command import ReportCommand


class _RootGroup(cloup.Group):
    """Converts exceptions to exit code 2. Python would exit with 1, which is reserved for a violated claim."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, list(args))
        except click.UsageError:  # such as an option of `run` before the command name
            name = next((argument for argument in args if argument in self.commands), "")
            command = self.commands.get(name)
            if isinstance(command, ReportCommand):
                args.remove(name)
                command.remove_report(args)
            raise

    def invoke(self, ctx: click.Context) -> Any:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # statements have symbols that a code page may lack
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except KeyboardInterrupt:
            click.echo("Error: interrupted", err=True)
        except (ValueError, ArithmeticError, OSError) as error:
            click.echo(f"Error: {error}", err=True)
        except Exception as error:
            if isinstance(error, MemoryError) or re.search("can't allocate memory|out of memory", str(error)):
                cause = str(error).rpartition("memory: ")[2].partition("\n")[0]  # torch raises RuntimeError
                click.echo(f"Error: there is not enough memory for these sizes. {cause}", err=True)
            else:
                traceback.print_exc()
        ctx.exit(2)


@cloup.group(
    cls=_RootGroup,
    context_settings=cloup.Context.settings(
        show_default=True, help_option_names=["-h", "--help"], max_content_width=120
    ),
)
@click.version_option(__version__)
def main() -> None:
    """Check Fourier neural operators against high-precision references and their papers' theorems.

    Exit codes: 0 pass, 1 a claim is violated, 2 an error or invalid usage, 3 inconclusive or nothing passed.
    """


main.section("Check a model", checks.check_model, checks.compare_models)
main.section("Check an implementation", checks.run_claims, checks.describe_subject, checks.replay_case)
main.section("Process reports", reports.diff_reports, reports.merge_reports, reports.print_schema)
main.section("Inspect the claims", claims.list_claims, claims.explain_claim, checks.run_mutants)
main.section(
    "Design and train models", oracles.plan_model, lattice.lattice, training.train, train_lattice.reproduce_paper
)
main.section(
    "Use a trained model", deployment.evaluate_checkpoint, deployment.predict_outputs, deployment.export_checkpoint
)
main.section("Bound the error of predictions", certify_options.certify_predictions)
main.section("Compute reference values", oracles.solve_equation)
certify_options.certify_predictions.add_command(certify_elliptic_file)
certify_options.certify_predictions.add_command(certify_heat_file)
training.train.add_command(train_picard.train_picard)
training.train.add_command(train_lattice.train_lattice)
