"""Each report format shows the evidence, and escapes markup in messages."""

import json
import re
import shlex
from datetime import UTC, datetime
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from fnocheck.properties import CLAIMS, BuiltIn, Status, run_claim, select_claims
from fnocheck.properties.engine.case_files import read_case
from fnocheck.properties.engine.evidence import Finding, Run
from fnocheck.properties.engine.run import create_empty_result
from fnocheck.properties.options import Options
from fnocheck.reports import Report, build_report, terminal
from fnocheck.reports.commands import CommandFormatter
from fnocheck.reports.plan import Plan
from fnocheck.reports.text import format_ratio, typeset_statement
from fnocheck.runner.planning import create_placeholder_results
from fnocheck.runner.report_files import write_report

MARKUP = '<script>alert(1)</script> | *a* _b_ `c` [d](e) ![f](g) &amp; ]]> "q" [red]r[/red] $x$ {{ 7 * 7 }} \\'
UNSAFE_TEXT = f"{MARKUP}\x00\x1b[2J\n# heading"


class ParsedHtml(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags = []
        self.text = ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        if not self.tags or self.tags[-1][0] != "style":
            self.text += data

    def count_tags(self, name):
        return sum(tag == name for tag, _ in self.tags)


def create_report(evidence, planned=None, patterns=(), subject="builtin"):
    planned = create_placeholder_results(planned or [CLAIMS[result.id] for result in evidence])
    return build_report(
        Plan(options=Options(subject=subject), claims=planned, patterns=patterns), evidence, datetime.now(UTC)
    )


def create_failure(message, case):
    evidence = create_empty_result(CLAIMS["picard.agreement"], Status.FAIL, message)
    evidence.runs = [
        Run(dtype="float32", device="cpu", status=Status.FAIL, message=message, traceback=message, case=case)
    ]
    return evidence


@pytest.fixture(scope="module")
def passing_report(tmp_path_factory):
    claims = select_claims(["picard.truncation", "picard.rademacher", "picard.rate_depth", "picard.cuda_agreement"])
    report = create_report([run_claim(claim, BuiltIn()) for claim in claims])
    directory = tmp_path_factory.mktemp("report")
    write_report(report, directory)
    return report, directory


@pytest.fixture(scope="module")
def markup_report(tmp_path_factory):
    evidence = create_failure(UNSAFE_TEXT, {"text": UNSAFE_TEXT, "at": None})
    evidence.statement = UNSAFE_TEXT
    evidence.runs[0].fits = run_claim(CLAIMS["picard.rate_depth"], BuiltIn()).fits[:1]
    evidence.fits[0].label = evidence.fits[0].variable = MARKUP
    texts = dict.fromkeys(["message", "chart", "script", "condition", "when"], f"```\n{UNSAFE_TEXT}")
    evidence.runs[0].findings = [Finding(status=Status.FAIL, cause="window", tried=2, case=1, **texts)]
    report = create_report([evidence], patterns=[UNSAFE_TEXT], subject=UNSAFE_TEXT)
    directory = tmp_path_factory.mktemp("report")
    write_report(report, directory)
    return report, directory


def read_file(directory, name):
    return (directory / name).read_text(encoding="utf-8")


def test_json_has_the_documented_fields_and_round_trips(passing_report):
    report, directory = passing_report
    data = json.loads(read_file(directory, "report.json"))
    claims = {claim["id"]: claim for claim in data["claims"]}
    assert (data["format"], data["verdict"], data["exit_code"], data["complete"]) == (1, "pass", 0, True)
    assert all({"id", "kind", "source", "status", "examples"} <= claim.keys() for claim in claims.values())
    assert claims["picard.truncation"]["worst_ratio"] == pytest.approx(0.985, abs=1e-3)
    assert claims["picard.cuda_agreement"]["status"] == "not-run"
    assert "worst_ratio" not in claims["picard.cuda_agreement"]
    assert Report.model_validate(data) == report


def test_html_starts_with_the_verdict_and_shows_each_claim(passing_report):
    report, directory = passing_report
    page = ParsedHtml(read_file(directory, "report.html"))
    assert page.text.split()[2:4] == ["Verdict:", "pass"]  # after the title
    for claim in report.claims:
        assert ParsedHtml(typeset_statement(claim.statement)).text in page.text
        assert format_ratio(claim.worst_ratio) in page.text
    assert page.count_tags("svg") == 3
    assert "fit, slope -1.386" in page.text
    assert "theorem, slope -0.693" in page.text


def test_html_loads_no_resource_and_its_links_resolve(passing_report):
    text = read_file(passing_report[1], "report.html")
    attributes = [
        (name, value) for _, tag_attributes in ParsedHtml(text).tags for name, value in tag_attributes.items()
    ]
    targets = {value for name, value in attributes if name.endswith(("href", "src"))}
    assert targets
    assert targets <= {f"#{value}" for name, value in attributes if name == "id"}
    assert not re.search(r"@import|url\((?!#)", text)


def test_junit_counts_match_its_cases(tmp_path):
    claims = list(CLAIMS.values())[: len(Status)]
    write_report(
        create_report([create_empty_result(*pair, "why") for pair in zip(claims, Status, strict=True)]), tmp_path
    )
    suite = ElementTree.parse(tmp_path / "junit.xml").find("testsuite")
    elements = [[child.tag for child in case] for case in suite]
    assert elements == [["failure"], ["error"], ["error"], ["skipped"], [], ["skipped"], ["skipped"]]
    assert [suite.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["7", "1", "2", "3"]


def test_junit_has_an_error_if_no_claim_passed(tmp_path):
    write_report(create_report([create_empty_result(CLAIMS["spectral.modes"], Status.UNSUPPORTED, "why")]), tmp_path)
    suite = ElementTree.parse(tmp_path / "junit.xml").find("testsuite")
    assert (suite.get("errors"), suite.find(".//error").get("message")) == ("1", "no claim passed")


@pytest.mark.parametrize(
    ("statement", "html"),
    [
        ("Mδ^ℓ/(1 − δ)", "Mδ<sup>ℓ</sup>/(1 − δ)"),
        ("Σ_{k≥ℓ} |k_j| < h^(3/2)", "Σ<sub>k≥ℓ</sub> |k<sub>j</sub>| &lt; h<sup>3/2</sup>"),
        ("n_modes and lattice_conv", "n_modes and lattice_conv"),
        ("x_{<b>}", "x<sub>&lt;b&gt;</sub>"),
    ],
)
def test_statements_are_typeset(statement, html):
    assert typeset_statement(statement) == html


def test_command_arguments_are_quoted_for_the_shell(markup_report):
    assert shlex.split(CommandFormatter(*markup_report).format_rerun("picard.agreement"))[3:5] == [
        "--subject",
        UNSAFE_TEXT,
    ]


def test_markup_is_escaped_in_html(markup_report):
    page = ParsedHtml(read_file(markup_report[1], "report.html"))
    assert page.count_tags("script") == 1  # the page's own filter
    assert f"{MARKUP}\\x00\\x1b[2J" in page.text


def test_markup_is_escaped_in_markdown(markup_report):
    page = ParsedHtml(MarkdownIt().enable(["table", "strikethrough"]).render(read_file(markup_report[1], "report.md")))
    assert [page.count_tags(tag) for tag in ("script", "em", "code", "a", "img", "h1", "td")] == [0, 0, 2, 0, 0, 1, 6]
    # The subject, the pattern twice, the statement; in two blocks, the message, condition, chart, command and script.
    assert page.text.count(MARKUP) == 9


def test_markup_is_escaped_in_junit(markup_report):
    assert ElementTree.parse(markup_report[1] / "junit.xml").find(".//failure").get("message").startswith(MARKUP)


def test_markup_is_escaped_in_the_terminal(markup_report, capsys):
    terminal.show_summary(*markup_report)
    assert f"{MARKUP}\\x00\\x1b[2J" in capsys.readouterr().out


def test_failing_case_is_stored_with_every_field(markup_report):
    report, directory = markup_report
    stored = read_case(directory / report.claims[0].runs[0].case_file)
    assert (stored.claim, stored.dtype, stored.case) == (
        "picard.agreement",
        "float32",
        {"text": UNSAFE_TEXT, "at": None},
    )


def test_second_run_preserves_earlier_cases_and_other_files(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for n in (1, 2):
        write_report(create_report([create_failure("wrong", {"n": n})]), tmp_path)
    assert sorted(read_case(path).case["n"] for path in (tmp_path / "cases").iterdir()) == [1, 2]
    names = {"cases", "junit.xml", "notes.txt", "report.html", "report.json", "report.md"}
    assert {path.name for path in tmp_path.iterdir()} == names


def test_planned_claim_without_evidence_is_an_error():
    first, second = select_claims(["lattice.gamma_?"])
    report = create_report([create_empty_result(first, Status.PASS, None)], [first, second])
    assert (report.exit_code, report.complete, report.claims[1].status) == (2, False, Status.ERROR)


@pytest.mark.parametrize(("value", "text"), [(0.9999, "1.000"), (1.0001, "1 + 1e-04"), (2e-9, "2.0e-09"), (None, "")])
def test_ratio_above_one_is_never_formatted_as_one(value, text):
    assert format_ratio(value) == text
