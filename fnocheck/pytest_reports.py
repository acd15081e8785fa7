"""Builds and writes the reports of a pytest session from the outcomes of its claim tests."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from fnocheck.reports.plan import Plan

from .properties.engine.evidence import Evidence, Status, get_exit_code, get_worst_status
from .properties.options import Options
from .pytest_state import TEST_ID, ClaimTest
from .reports import Report, build_report
from .runner.report_directory import ReportDirectory, reserve_report_directory
from .runner.report_files import replace_report, write_error_report


def write_placeholder(directory: ReportDirectory) -> None:
    """Write the error report that remains if the session does not finish."""
    write_error_report("pytest did not finish fnocheck's tests.", Options(subject="pytest"), directory)


def build_reports(
    tests: Mapping[str, ClaimTest], overrides: Mapping[str, Any], start_time: datetime
) -> dict[str, Report]:
    """Return a report for each subject of each test function, under the tests' node id without the claim.

    The report lists every planned claim, also those that pytest deselected. With no tests, there is one error report.
    """
    plans: dict[str, str] = {}
    tests_by_name: dict[str, dict[str, ClaimTest]] = defaultdict(dict)
    for node_id, test in tests.items():
        match = TEST_ID.match(node_id)
        assert match is not None
        prefix, label, claim_id, suffix = match.group("prefix", "label", "claim", "suffix")
        plans |= {f"{prefix}fnocheck-{other_label}{suffix}": plan for other_label, plan in test.plans.items()}
        tests_by_name[f"{prefix}fnocheck-{label}{suffix}"][claim_id] = test
    reports = {}
    for name in dict.fromkeys([*plans, *tests_by_name]) or ["pytest"]:
        if name in plans:
            final_plans = [test.final_plan for test in tests_by_name[name].values() if test.final_plan]
            plan = max(map(Plan.model_validate_json, final_plans or [plans[name]]), key=lambda plan: len(plan.advice))
            plan.options = replace(plan.options, **overrides)
            reports[name] = _build_subject_report(plan, tests_by_name[name], start_time)
        else:
            reports[name] = build_report(
                Plan(options=Options(subject=name)), [], start_time, "pytest ran no claim's test."
            )
    return reports


def parse_recorded_reports(recorded_reports: Mapping[str, Sequence[str]]) -> dict[str, Report]:
    """Return the reports that the tests received from `check_model` and `compare_models`, under their node ids."""
    return {
        node_id if len(contents) == 1 else f"{node_id} {number}": Report.model_validate_json(content)
        for node_id, contents in sorted(recorded_reports.items())
        for number, content in enumerate(contents, 1)
    }


def _build_subject_report(plan: Plan, tests: Mapping[str, ClaimTest], start_time: datetime) -> Report:
    evidence = []
    omitted_count = 0
    for placeholder in plan.claims:
        test = tests.get(placeholder.id)
        if test is None or (test.is_skipped and not test.results and not test.failure):
            omitted_count += 1
            evidence.append(
                placeholder.with_status(Status.NOT_RUN, f"pytest {'skipped' if test else 'deselected'} its test")
            )
        else:
            evidence.append(_select_evidence(test, placeholder))
    omission = f"pytest skipped or deselected {omitted_count} of {len(plan.claims)} claims." if omitted_count else None
    return build_report(plan, evidence, start_time, omission=omission)


def _select_evidence(test: ClaimTest, placeholder: Evidence) -> Evidence:
    """Return the worst result of a test. A test that failed is never reported as a claim that passed."""
    results = [Evidence.model_validate_json(result) for result in test.results]
    status = get_worst_status(result.status for result in results)
    evidence = next((result for result in results if result.status == status), placeholder)
    if test.failure and not (results and status in (Status.FAIL, Status.ERROR, Status.INCONCLUSIVE)):
        return placeholder.with_status(Status.ERROR, f"its test failed: {test.failure:.2000}")
    return evidence


def is_session_failure(reports: Sequence[Report]) -> bool:
    """Return whether no claim passed, or a report does not pass for a reason other than deselected or skipped tests."""
    return not any(report.has_passing_claim for report in reports) or any(
        report.exit_code if report.complete else _has_failure(report) for report in reports
    )


def _has_failure(report: Report) -> bool:
    return get_exit_code([Status.PASS, *report.status_counts]) != 0


def write_reports(reports: Mapping[str, Report], directory: ReportDirectory) -> dict[str, Path]:
    """Write all reports or none, and return their paths. If there are several, each has a subdirectory."""
    if len(reports) == 1:
        ((name, report),) = reports.items()
        replace_report(report, directory)
        return {name: directory.path}
    paths = {}
    with ExitStack() as locks, ExitStack() as rollback:
        for number, (name, report) in enumerate(reports.items(), 1):
            parameter_id = name.partition("[")[2].removeprefix("fnocheck-").rstrip("]")
            label = re.sub("[^A-Za-z0-9]+", "-", parameter_id or name.rpartition("::")[2])
            subdirectory_name = f"fnocheck-{number}-{label:.100}"
            subdirectory = locks.enter_context(reserve_report_directory(directory.output.directory / subdirectory_name))
            rollback.callback(subdirectory.remove_report)
            paths[name] = directory.path / subdirectory_name
            replace_report(report, replace(subdirectory, path=paths[name]))
        directory.remove_report()
        rollback.pop_all()
    return paths
