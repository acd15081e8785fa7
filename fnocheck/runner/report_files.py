"""Writes the files of a report to a report directory."""

from datetime import UTC, datetime
from pathlib import Path

from ..properties.engine.case_files import StoredCase
from ..properties.engine.evidence import Finding, Run
from ..properties.options import Options
from ..reports.commands import get_script_name
from ..reports.plan import Plan
from ..reports.render import RENDERED_FILE_NAMES, render_report
from ..reports.report import Report, build_report
from .report_directory import ReportDirectory, reserve_report_directory


def write_report(report: Report, output_directory: Path) -> None:
    """Lock `output_directory`, and replace the report in it as `replace_report` does."""
    with reserve_report_directory(output_directory) as directory:
        replace_report(report, directory)


def replace_report(report: Report, directory: ReportDirectory) -> None:
    """Write cases/, scripts/, junit.xml, report.md, report.html and finally report.json, and set each `case_file`."""
    for claim in report.claims:
        for run in claim.runs:
            for failure in list[Run | Finding]([run, *run.findings]):
                if failure.case is not None:
                    content = _serialize_case(claim.id, report.options, run, failure)
                    failure.case_file = directory.write_case(claim.id, content)
            for finding in run.findings:
                if finding.script and (name := get_script_name(report.options, claim.id, finding)):
                    directory.write_script(name, finding.script.rstrip("\n"))
    contents = {name: render_report(name, report, directory.path) for name in RENDERED_FILE_NAMES}
    directory.write_report_files(contents | {"report.json": report.model_dump_json(indent=2, exclude_none=True)})


def write_error_report(problem: str, options: Options, directory: ReportDirectory) -> None:
    """Write a report that has no claims and the verdict `error`, with `problem` as the reason."""
    replace_report(build_report(Plan(options=options), [], datetime.now(UTC), problem), directory)


def _serialize_case(claim_id: str, options: Options, run: Run, failure: Run | Finding) -> str:
    fields = {
        "claim": claim_id,
        "subject": options.subject,
        "candidate": options.candidate,
        "seed": None if options.command == "run" else options.seed,
        "dtype": run.dtype,
        "device": run.device,
        "message": failure.message,
        "case": failure.case,
    }
    return StoredCase.model_validate(fields).model_dump_json(indent=2, exclude_none=True)
