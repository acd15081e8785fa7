"""The commands that run claims."""

import json
import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from pprint import pformat
from typing import TYPE_CHECKING, Any

import click
import cloup

from ..properties.options import BUILT_IN, DTYPES, MAX_EXAMPLES_BY_PROFILE, Options, Profile, select_dtypes
from ..runner.process_context import (
    DEFAULT_MODEL_PROCESS_COUNT,
    DEFAULT_PROCESS_COUNT,
    MODEL_MODULE_NAMES,
    preload_modules,
    start_fork_server,
)
from . import options
from .report_command import ReportCommand
from .start_up import suspend_garbage_collection

if TYPE_CHECKING:
    from ..reports.report import Report


def _parse_shard(context: click.Context, parameter: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"([0-9]{1,4})/([0-9]{1,4})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise click.BadParameter(f"must be I/N with I from 1 to N, got {text!r}")
    return int(match[1]), int(match[2])


def _create_jobs_option(default: int) -> Callable[[Any], Any]:
    return click.option(
        "--jobs", type=click.IntRange(1, 256), default=default, metavar="N", help="The number of worker processes."
    )


_SEED_RANGE = click.IntRange(0, 2**63 - 1)

_subject = click.option(
    "--subject",
    default=BUILT_IN,
    metavar="NAME",
    help="The implementation to check: builtin, neuraloperator, torchfsm[:INTEGRATOR], py-pde, file.py:object, "
    "module:object or a mutant's id.",
)
_profile = click.option(
    "--profile",
    type=click.Choice(list(MAX_EXAMPLES_BY_PROFILE)),
    default="quick",
    help=f"The number of generated cases per claim: {', '.join(map(str, MAX_EXAMPLES_BY_PROFILE.values()))}.",
)
_device = click.option(
    "--device", metavar="cpu|cuda|cuda:N", help="The device of the subject.  [default: cuda if available]"
)
_seed = click.option("--seed", type=_SEED_RANGE, default=0, metavar="N", help="The seed of the generated cases.")
_dtype = click.option("--dtype", type=click.Choice(DTYPES), help="Run only in this precision.")
_jobs = _create_jobs_option(DEFAULT_PROCESS_COUNT)
_timeout = click.option(
    "--timeout",
    type=click.IntRange(1, 86400),
    metavar="SECONDS",
    help="The timeout of one call of the subject.  [default: 30; in the profiles ci and deep, 300]",
)
_shard = click.option(
    "--shard",
    callback=_parse_shard,
    metavar="I/N",
    help="Run every Nth claim, starting at the Ith. `fnocheck merge` combines the reports.",
)
_known = click.option("--known", type=Path, metavar="FILE", help="A TOML file of known failures.")

_add_model_options = options.combine_options(
    cloup.option_group(
        "Select the work",
        click.option(
            "--claim", "claims", multiple=True, metavar="PATTERN", help="Run only the claims that match these globs."
        ),
        click.option(
            "--profile",
            type=click.Choice(list(MAX_EXAMPLES_BY_PROFILE)),
            default="quick",
            help="The profiles ci and deep also run the slow claims.",
        ),
        _device,
        click.option(
            "--seed", type=_SEED_RANGE, default=0, metavar="N", help="The random state in which a model is built."
        ),
    ),
    cloup.option_group(
        "Distribute and limit the work", _create_jobs_option(DEFAULT_MODEL_PROCESS_COUNT), _timeout, _shard
    ),
    cloup.option_group("Report the results", options.report_directory, _known),
)


@cloup.command("check", cls=ReportCommand)
@click.argument("target")
@_add_model_options
def check_model(target: str, **arguments: Any) -> None:
    """Check a model, trained or not, and write the report.

    TARGET is file.py:name or module:name: a function without arguments that returns (model, example_input). The example
    is an array, a tuple of positional arguments or a dict of keyword arguments.
    """
    preload_modules(MODEL_MODULE_NAMES)
    with suspend_garbage_collection():
        from .. import api
        from ..reports import plots  # noqa: F401  # The report needs matplotlib; here it loads concurrently with torch.

    _exit_with_verdict(partial(api.check_model, target, verbose=True, **arguments))


@cloup.command("compare", cls=ReportCommand)
@click.argument("reference")
@click.argument("candidate")
@_add_model_options
def compare_models(reference: str, candidate: str, **arguments: Any) -> None:
    """Check that two models compute the same function, and write the report.

    REFERENCE and CANDIDATE are each a TARGET of `fnocheck check`, and are built from the same random state. CANDIDATE
    may also be a .pt2 or .onnx file. The example is that of REFERENCE.
    """
    preload_modules(MODEL_MODULE_NAMES)
    with suspend_garbage_collection():
        from .. import api

    _exit_with_verdict(partial(api.compare_models, reference, candidate, verbose=True, **arguments))


@cloup.command("run", cls=ReportCommand)
@click.argument("patterns", nargs=-1, metavar="[PATTERN]...")
@cloup.option_group("Select the subject", _subject, _device, _dtype)
@cloup.option_group("Generate cases", _profile, _seed)
@cloup.option_group(
    "Distribute and limit the work",
    _jobs,
    _timeout,
    _shard,
)
@cloup.option_group(
    "Report the results",
    options.report_directory,
    _known,
    click.option("--mutants", type=Path, metavar="FILE", help="Include this output of `fnocheck mutants --json`."),
)
def run_claims(patterns: tuple[str, ...], subject: str, **arguments: Any) -> None:
    """Run claims on a subject and write the report.

    A PATTERN is a glob over claim ids, such as 'picard.*'. Without a pattern, every claim about the subject runs.
    Without --device, the built-in models use a GPU only for the claims that require CUDA.
    """
    start_fork_server(subject)
    with suspend_garbage_collection():
        from ..api import check_subject

    _exit_with_verdict(partial(check_subject, subject, patterns, verbose=True, **arguments))


def _exit_with_verdict(run_check: Callable[[], "Report"]) -> None:
    """Call `run_check`, permit the replay of the cases that it stored, and exit with its report's code."""
    from ..runner.run import RunInterrupted
    from .trust import add_trusted_subject

    try:
        report = run_check()
    except RunInterrupted as interruption:
        click.echo("Interrupted; the report contains the claims that finished.", err=True)
        report = interruption.report
    if any(run.case_file for claim in report.claims for run in claim.runs):
        for name in filter(None, [report.options.subject, report.options.candidate]):
            add_trusted_subject(name, is_target=report.options.command != "run")
    sys.exit(report.exit_code)


@cloup.command("describe")
@_subject
@_device
@_dtype
@options.as_json
def describe_subject(subject: str, device: str | None, dtype: str | None, as_json: bool) -> None:
    """Infer a subject's conventions and convergence orders.

    Prints them as class attributes. If the subject declares these attributes, a change of its behavior fails a claim.
    """
    start_fork_server(subject)
    from ..runner.worker_session import WorkerSession

    declarations = WorkerSession(Options(subject=subject, dtypes=select_dtypes(dtype)), device).infer_declarations()
    lines = (f"{name} = {pformat(value, sort_dicts=False)}" for name, value in declarations.items())
    click.echo(json.dumps(declarations, indent=2) if as_json else "\n".join(lines))


@cloup.command("replay")
@click.argument("case_path", type=options.FILE, metavar="CASE")
@click.option(
    "--subject",
    metavar="NAME",
    help="The implementation to check.  [default: that of CASE, if it is bundled or you have run it from this path]",
)
@click.option("--candidate", metavar="NAME", help="The candidate of a comparison.  [default: as for --subject]")
@click.option("--device", metavar="cpu|cuda|cuda:N", help="The device of the subject.  [default: that of CASE]")
@_dtype
@_timeout
def replay_case(
    case_path: Path,
    subject: str | None,
    candidate: str | None,
    device: str | None,
    dtype: str | None,
    timeout: int | None,
) -> None:
    """Run a stored failing case again.

    CASE is a JSON file in the directory cases/ of a report. For a case of `check` or `compare`, --subject is the
    TARGET or the REFERENCE.
    """
    from ..properties.engine.case_files import read_case
    from ..properties.engine.evidence import get_exit_code
    from ..reports import terminal
    from ..runner.replay import is_target_case, replay_stored_case
    from .trust import validate_trusted_subject

    stored_case = read_case(case_path)
    is_target = is_target_case(stored_case)
    if subject is None:
        subject = stored_case.subject
        validate_trusted_subject(subject, "--subject", is_target)
    if candidate is None and stored_case.candidate is not None:
        candidate = stored_case.candidate
        validate_trusted_subject(candidate, "--candidate", is_target=True)
    runs = replay_stored_case(stored_case, subject, candidate, device or stored_case.device, dtype, timeout)
    terminal.show_replay(stored_case.claim, runs)
    sys.exit(get_exit_code(run.status for run in runs))


@cloup.command("mutants")
@options.as_json
@click.option("--list", "only_list", is_flag=True, help="List the mutants and controls without running them.")
@_profile
@_device
@_seed
@_jobs
def run_mutants(as_json: bool, only_list: bool, profile: Profile, device: str | None, seed: int, jobs: int) -> None:
    """Test the claims against injected faults.

    Shows which claims kill each mutant. Exits with 1 if a mutant survives, a correct control fails, or a claim kills no
    mutant.
    """
    from ..properties.mutants.execution import get_subject_claims
    from ..reports import console, terminal
    from ..runner.devices import choose_device
    from ..runner.kill_matrix import compute_kill_matrix
    from ..runner.subject_loader import MUTANTS_AND_CONTROLS

    if only_list:
        for mutant in MUTANTS_AND_CONTROLS.values():
            console.print_line(f"{mutant.id:32} {mutant.description}")
        return
    start_fork_server(BUILT_IN)
    run_options = Options(profile=profile, seed=seed, device=choose_device(device))
    with console.show_progress("claims", len(get_subject_claims())) as advance_progress:
        matrix = compute_kill_matrix(run_options, jobs, advance_progress)
    if as_json:
        click.echo(matrix.model_dump_json(indent=2))
    else:
        terminal.show_matrix(matrix)
    sys.exit(matrix.exit_code)
