"""Prints claims, results and reports on standard output."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from rich.text import Text

from fnocheck.properties.engine.claim import Claim
from fnocheck.properties.engine.evidence import Evidence, Run, Status
from fnocheck.properties.mutants.matrix import Matrix

from .commands import CommandFormatter
from .console import print_line
from .diff import StatusChange
from .faults import Fault
from .report import Report
from .skipped_checks import SKIPPED_STATUSES, format_skipped_claim
from .text import escape_unprintable, format_case_count, format_measurement, format_ratio

_COLOR_BY_STATUS = {"pass": "green", "fail": "red", "error": "red", "inconclusive": "yellow", "known": "yellow"}


def show_result(claim: Evidence) -> None:
    """Print one line with the status, id, case count and measurement of `claim`."""
    print_line(
        _style_status(claim.status, width=13),
        f"{claim.id:32}",
        f"{format_case_count(claim.examples):>11}  " if claim.examples else "",
        (claim.message or "") if claim.status in SKIPPED_STATUSES else format_measurement(claim),
        " (loose)" if claim.loose else "",
        f" ({claim.refused} unsupported)" if claim.refused else "",
    )


def show_summary(report: Report, report_directory: Path | None) -> None:
    """Print the advice, omissions, faults and verdict. `report_directory` is None if no files were written."""
    commands = CommandFormatter(report, report_directory) if report_directory else None
    for heading, entries in report.advice_sections.items():
        print_line("\n", Text(heading, "bold"))
        for advice in entries:
            print_line(f"  {advice}")
    if report.skipped_checks:
        print_line("\n", Text("Not checked", "bold yellow"))
    for skipped_check in report.skipped_checks:
        print_line(f"  {skipped_check.reason}")
        print_line(Text(f"    claims: {', '.join(map(format_skipped_claim, skipped_check.claims))}", "dim"))
    for fault in report.faults:
        if fault.status not in SKIPPED_STATUSES:
            _show_fault(fault, commands)
    for note in report.notes:
        print_line("\n", Text(escape_unprintable(note), "yellow"))
    details = f" ({report.status_summary}) on {report.options.device_summary}, {report.seconds} s"
    print_line("\nVerdict: ", _style_status(report.verdict), details)
    if report_directory:
        print_line(f"Report: {report_directory / 'report.html'}")


def _show_fault(fault: Fault, commands: CommandFormatter | None) -> None:
    print_line("\n", _style_status(fault.status), ": ", Text(escape_unprintable(fault.headline), "bold"))
    for example in fault.examples if fault.status != Status.KNOWN else ():
        for line in example.lines:
            print_line(f"  {line}")
        if commands and example.finding.case_file:
            print_line(f"    {commands.format_replay(example.finding.case_file)}")
        if commands and (script_command := commands.format_script_call(example.claim_id, example.finding)):
            print_line(f"    {script_command}")
    print_line(Text(f"  claims: {', '.join(claim.id for claim in fault.claims)}", "dim"))


def show_replay(claim_id: str, runs: Iterable[Run]) -> None:
    """Print the result of each run of a replayed case, with its charts and traceback."""
    for run in runs:
        detail = run.message or run.worst
        print_line(_style_status(run.status), f": {claim_id}, {run.name}", f": {detail}" if detail else "")
        for finding in run.findings:
            if finding.chart:
                print_line(finding.chart)
        if run.traceback and "MemoryError" not in (run.message or ""):
            print_line(run.traceback)


def show_changes(changes: Sequence[StatusChange]) -> None:
    """Print one line for each of `changes`, and their count."""
    for change in changes:
        label = Text("regression  ", "red") if change.is_regression else Text("changed     ", "dim")
        print_line(label, f"{change.claim_id:32} {change.old_status} -> {change.new_status}")
    regression_count = sum(change.is_regression for change in changes)
    print_line(f"{len(changes)} changes of status, {regression_count} of them regressions")


def show_claim_list(claims: Iterable[Claim]) -> None:
    """Print one line with the id, kind and source of each of `claims`."""
    for claim in claims:
        print_line(f"{claim.id:32} {claim.kind:10} {claim.source}")


def show_claim(claim: Claim) -> None:
    """Print the statement, hypotheses, cases and requirements of `claim`."""
    print_line(Text(claim.id, "bold"), f" ({claim.kind})\n{claim.source}\n\n{claim.statement}\n")
    print_line(f"Hypotheses: {claim.hypotheses}")
    if claim.loose:
        print_line(f"Loose: {claim.loose}")
    for extremal in claim.extremal:
        print_line(f"Extremal case: {extremal.description}; ratio {format_ratio(extremal.ratio)}")
    generated_cases = ", then cases generated by Hypothesis" if claim.strategy is not None else ""
    print_line(f"Cases: {len(claim.pinned) + len(claim.extremal)} pinned{generated_cases}")
    requirements = [*claim.needs, "a CUDA device"] if claim.cuda else claim.needs
    print_line(f"Needs: {', '.join(requirements) or 'no subject'}")


def show_matrix(matrix: Matrix) -> None:
    """Print the result of each mutant and control, then the problems and the totals."""
    for row in matrix.mutants:
        label = Text("killed    ", "green") if row.killed_by else Text("SURVIVES  ", "red")
        print_line(label, f"{row.id}: {row.description}")
        if row.killed_by:
            print_line(f"          by {', '.join(row.killed_by)}")
    for row in matrix.controls:
        if row.id in matrix.unchecked_controls:
            label = Text("NOT RUN   ", "red")
        else:
            label = Text("FAILS     ", "red") if row.killed_by else Text("passes    ", "green")
        print_line(label, f"{row.id}: {row.description}")
    if matrix.not_run:
        print_line(f"\nNot run: {', '.join(matrix.not_run)}")
    for problem in matrix.problems:
        print_line(Text("problem: ", "red"), problem)
    print_line(f"\n{matrix.status_summary}")


def _style_status(status: str, width: int = 0) -> Text:
    return Text(f"{status:{width}}", _COLOR_BY_STATUS.get(status, "dim"))
