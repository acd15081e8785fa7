"""Every format shows what a run on a model did not check, and the advice, as text."""

from datetime import UTC, datetime
from pathlib import Path
from xml.etree import ElementTree

import pytest

from fnocheck import CLAIMS, Status
from fnocheck.properties.engine.advice import Advice, GainMap
from fnocheck.properties.engine.evidence import Run
from fnocheck.properties.engine.run import create_empty_result
from fnocheck.properties.options import Options
from fnocheck.reports import build_report, terminal
from fnocheck.reports.plan import Plan
from fnocheck.reports.render import RENDERED_FILE_NAMES, render_report
from fnocheck.reports.skipped_checks import group_skipped_checks

LINE = GainMap(axis_names=["k"], modes=[[0, 1, 2]], gains=[[1, 0.5, 0]])
PLANE = GainMap(axis_names=["k_0", "k_1"], modes=[[-1, 0, 1], [0, 1]], gains=[[1, 0], [2, 1], [0, 0]])
ADVICE = [
    Advice(topic="operator", module="<script>", message="a line of modes", gain_map=LINE),
    Advice(topic="operator", module="convs.0", message="a plane of modes", gain_map=PLANE),
    Advice(topic="aliasing", message="the activation aliases"),
]
TEXTS = ("zero padding", "a position table", "a line of modes", "a plane of modes", "the activation aliases")


def create_report(operator_status):
    """Return a report in which model.batch passes, except for a skipped case."""
    results = [
        create_empty_result(CLAIMS["model.batch"], Status.PASS, None),
        create_empty_result(CLAIMS["model.input"], Status.UNSUPPORTED, "zero padding"),
        create_empty_result(CLAIMS["model.equivariance"], operator_status, None),
    ]
    results[0].runs = [Run(examples=1, refused=1, refusals=["a position table"])]
    plan = Plan(options=Options(subject="<Fno>", command="check"), claims=results, advice=ADVICE)
    return build_report(plan, results, datetime.now(UTC))


@pytest.mark.parametrize("file_name", RENDERED_FILE_NAMES)
def test_file_has_the_skipped_checks_and_the_advice(file_name):
    content = render_report(file_name, create_report(Status.PASS), Path("out"))
    assert [text for text in TEXTS if text not in content] == []
    assert content.count("<script>") == content.count("</script>")
    assert content.count("<svg") == (2 if file_name == "report.html" else 0)
    if file_name == "junit.xml":
        assert "a position table" in ElementTree.fromstring(content).findtext(".//testcase/system-out")


def test_reasons_that_differ_only_in_the_operator_or_the_grid_are_grouped():
    (claim,) = (claim for claim in create_report(Status.UNSUPPORTED).claims if claim.id == "model.batch")
    claim.runs[0].refusals = [
        "the operator in module blocks.0 has no trainable weights",
        "the model does not run on 7×7 points: RuntimeError",
        "the operator in the root module #2 has no trainable weights",
        "the model does not run on 5×5 points: IndexError",
        "the operator in module blocks.0 is zero",
    ]
    assert [skipped_check.reason for skipped_check in group_skipped_checks([claim])] == [
        "the operator in module blocks.0 has no trainable weights (and 1 more like this)",
        "the model does not run on 7×7 points: RuntimeError (and 1 more like this)",
        "the operator in module blocks.0 is zero",
    ]


def test_terminal_has_the_skipped_checks_and_the_advice(capsys):
    terminal.show_summary(create_report(Status.PASS), None)
    output = capsys.readouterr().out
    assert [text for text in (*TEXTS, "model.batch (some cases)") if text not in output] == []


def test_report_without_a_checked_spectral_law_is_inconclusive():
    assert [create_report(status).exit_code for status in (Status.PASS, Status.UNSUPPORTED)] == [0, 3]
