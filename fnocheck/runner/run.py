"""The steps of a run that `check_subject`, `check_model` and `compare_models` share."""

import os
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field

from ..core.random_state import preserve_python_random_state
from ..properties.engine.case_files import read_json
from ..properties.engine.claim import Subject
from ..properties.engine.evidence import Evidence
from ..properties.engine.known_failures import read_known_failures
from ..properties.mutants.matrix import Matrix
from ..properties.options import Options, Profile, select_dtypes, validate_device_name
from ..reports import console, terminal
from ..reports.plan import KnownFile, Plan
from ..reports.report import Report, build_report
from .in_process_session import InProcessSession
from .model_session import ModelSession
from .model_targets import ModelTarget, create_options
from .process_context import DEFAULT_PROCESS_COUNT, start_fork_server
from .report_directory import ReportDirectory, reserve_report_directory
from .report_files import replace_report, write_error_report
from .subject_loader import format_subject_name, instantiate_subject, locate_subject_source
from .worker_session import WorkerSession

type _Session = WorkerSession | InProcessSession | ModelSession


class RunInterrupted(KeyboardInterrupt):
    """The `KeyboardInterrupt` that stops a run after its claims were planned.

    Attributes:
        report: the incomplete report, which has the results of the claims that finished.
    """

    def __init__(self, report: Report) -> None:
        super().__init__()
        self.report = report


class _Arguments(BaseModel, title="the arguments"):
    """The validated options of a run. `check_subject` documents them."""

    claims: Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
    profile: Profile
    device: str | None
    dtype: Literal["float32", "float64"] | None = None
    seed: int = Field(ge=0, lt=2**63)
    jobs: int | None = Field(ge=1)
    timeout: float | None = Field(gt=0, allow_inf_nan=False)
    known: Path | None
    shard: tuple[int, int] | None
    mutants: Path | None = None


def run_check(
    subject: Subject | ModelTarget,
    output_directory: str | os.PathLike[str] | ReportDirectory | None,
    verbose: bool,
    **values: Any,
) -> Report:
    """Validate `values`, run the claims on `subject`, and return the report. `check_subject` has the parameters."""
    start_time = datetime.now(UTC)
    with preserve_python_random_state(), ExitStack() as stack:
        directory = _reserve_directory(stack, output_directory)
        arguments = _Arguments.model_validate(values)
        session, plan = _plan_run(stack, instantiate_subject(subject), arguments, directory)
        return _execute_plan(session, plan, directory, start_time, verbose)


def _reserve_directory(
    stack: ExitStack, output_directory: str | os.PathLike[str] | ReportDirectory | None
) -> ReportDirectory | None:
    """Lock `output_directory` in `stack`, unless it is None or the caller has reserved it."""
    if output_directory is None or isinstance(output_directory, ReportDirectory):
        return output_directory
    return stack.enter_context(reserve_report_directory(Path(output_directory)))


def _plan_run(
    stack: ExitStack, subject: Subject, arguments: _Arguments, directory: ReportDirectory | None
) -> tuple[_Session, Plan]:
    """Read the input files and select the claims. If that fails, report the cause in `directory` and raise it."""
    options = _create_run_options(subject, arguments)
    if directory and directory.had_report:
        write_error_report("The run stopped before its claims were planned.", options, directory)
    is_third_party = False
    try:
        validate_device_name(arguments.device)
        matrix = read_json(arguments.mutants, Matrix, "a table of mutants") if arguments.mutants else None
        session = _create_session(stack, subject, options, arguments)
        is_third_party = not isinstance(subject, str) or locate_subject_source(subject) is not None
        plan = session.create_plan(arguments.claims)
        if arguments.shard:
            plan = plan.select_shard(*arguments.shard)
    except (ValueError, OSError) as error:
        # A usage error creates no directory, but a third-party subject that does not load is a result for CI to show.
        if directory and (is_third_party or directory.had_report):
            with suppress(OSError):  # the first error is the one to raise
                write_error_report(f"The run could not start: {error}", options, directory)
        raise
    plan.mutants = matrix
    if arguments.known:
        plan.known = KnownFile.from_entries(arguments.known, session.known_failures)
    return session, plan


def _create_run_options(subject: Subject, arguments: _Arguments) -> Options:
    if isinstance(subject, ModelTarget):
        return create_options(subject, arguments.profile, arguments.seed)
    return Options(
        subject=subject if isinstance(subject, str) else format_subject_name(subject),
        profile=arguments.profile,
        seed=arguments.seed,
        dtypes=select_dtypes(arguments.dtype),
    )


def _create_session(stack: ExitStack, subject: Subject, options: Options, arguments: _Arguments) -> _Session:
    known_failures = read_known_failures(arguments.known) if arguments.known else ()
    if isinstance(subject, ModelTarget):
        return stack.enter_context(
            ModelSession(subject, options, arguments.device, known_failures, arguments.timeout, arguments.jobs)
        )
    if isinstance(subject, str):
        process_count = arguments.jobs or DEFAULT_PROCESS_COUNT
        session = WorkerSession(options, arguments.device, known_failures, arguments.timeout, process_count)
        start_fork_server(subject)
        return session
    if arguments.jobs not in (None, 1):
        raise ValueError(f"jobs must be None or 1 unless the subject is given by name, got {arguments.jobs}")
    if arguments.timeout is not None:
        raise ValueError(f"timeout must be None unless the subject is given by name, got {arguments.timeout:g}")
    return InProcessSession(subject, options, arguments.device, known_failures)


def _execute_plan(
    session: _Session, plan: Plan, directory: ReportDirectory | None, start_time: datetime, verbose: bool
) -> Report:
    """Run the planned claims. Until they have all finished, `directory` holds a report with the verdict `error`."""
    if directory:
        replace_report(build_report(plan, [], start_time), directory)
    results: list[Evidence] = []
    is_interrupted = False
    try:
        with (
            console.show_progress("claims", len(plan.claims), is_enabled=verbose) as advance_progress,
            closing(session.run_claims(plan)) as pending_results,
        ):
            for result in pending_results:
                results.append(result)
                if verbose and not plan.problem:  # A failed example gives every claim the same error.
                    terminal.show_result(result)
                advance_progress()
    except KeyboardInterrupt:
        is_interrupted = True
    finally:
        report = build_report(plan, results, start_time)
        if directory:
            replace_report(report, directory)
    if verbose:
        terminal.show_summary(report, directory.path if directory else None)
    if is_interrupted:
        raise RunInterrupted(report)
    return report
