"""The state that the pytest plugin, the decorator and the report builder share. It has no slow imports."""

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .reports.report import Report
    from .runner.shared_session import SharedSession

TEST_ID = re.compile(
    r"(?P<prefix>.*?::.*?\[.*?)fnocheck-(?P<label>\w+)-(?P<claim>[a-z][a-z0-9_]*(?:\.[a-z0-9_]+)+)(?P<suffix>.*)"
)
"""Matches the node id of a claim's test. `label` identifies the subject."""

REPORT_RECORDERS: list[list[str]] = []
"""While a test runs under `--fnocheck-report`, the list that receives the JSON of each report about a model."""


def record_report(report: "Report") -> None:
    """Pass `report` to the plugin, if it is recording."""
    for recorded_reports in REPORT_RECORDERS:
        recorded_reports.append(report.model_dump_json())


@dataclass
class CheckState:
    """The data that the plugin and one check exchange.

    Attributes:
        plans: the JSON of the plan of each subject of the same decorator, by label.
        overrides: the values of `--fnocheck-profile` and `--fnocheck-seed`, by field name of `Options`.
        results: the JSON of the evidence of each call since the test started.
        final_plan: for a model, the JSON of its plan with what the worker found, such as its dtype and the advice.
        shared_session: for a model, the worker that the checks of all its claims share.
    """

    plans: dict[str, str]
    overrides: dict[str, Any] = field(default_factory=dict)
    results: list[str] = field(default_factory=list)
    final_plan: str | None = None
    shared_session: "SharedSession | None" = None


@dataclass
class ClaimTest:
    """The outcomes of one selected test, over all its phases, subtests, reruns and xdist workers."""

    plans: dict[str, str] = field(default_factory=dict)
    results: list[str] = field(default_factory=list)
    final_plan: str | None = None
    failure: str | None = None
    is_skipped: bool = False
