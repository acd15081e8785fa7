"""Shards, merging, comparing reports, and the schema."""

import json
from pathlib import Path

import jsonschema
import pytest

from fnocheck import Status, read_report
from fnocheck.reports.diff import StatusChange
from fnocheck.reports.report import build_schema
from fnocheck.runner.shards import merge_shards

RUN_ARGUMENTS = (
    "lattice.sums",
    "lattice.collisions",
    "lattice.layer_length",
    "--subject",
    "lattice.bin_assigned_twice",
)
SCHEMA_PATH = Path(__file__).parents[2] / "docs" / "report.schema.json"

pytestmark = pytest.mark.xdist_group("shards")


@pytest.fixture(scope="module")
def runs_directory(run_cli, tmp_path_factory):
    directory = tmp_path_factory.mktemp("runs")
    for out, options in {"unsharded": (), "1": ("--shard", "1/2"), "2": ("--shard", "2/2")}.items():
        run_cli("run", *RUN_ARGUMENTS, *options, "--out", out, cwd=directory)
    return directory


def test_merged_shards_equal_the_unsharded_run(runs_directory, run_cli):
    result = run_cli("merge", "2", "1", "--out", "merged", cwd=runs_directory)
    unsharded_report = read_report(runs_directory / "unsharded")
    merged_report = read_report(runs_directory / "merged")
    assert (result.returncode, merged_report.complete, merged_report.shard) == (1, True, None)
    assert [(claim.id, claim.status, claim.examples) for claim in merged_report.claims] == [
        (claim.id, claim.status, claim.examples) for claim in unsharded_report.claims
    ]
    assert (
        {path.name for path in runs_directory.glob("merged/cases/*")}
        == {path.name for path in runs_directory.glob("unsharded/cases/*")}
        != set()
    )
    assert run_cli("diff", "unsharded", "merged/report.json", cwd=runs_directory).returncode == 0
    incomplete_result = run_cli("merge", "1", "--out", "merged", cwd=runs_directory)
    assert (incomplete_result.returncode, read_report(runs_directory / "merged").verdict) == (2, "error")
    assert "shard 2/2 is missing" in incomplete_result.stderr


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda report: vars(report.options).update(seed=1), "differ in seed"),
        (lambda report: setattr(report, "source_hash", "0"), "differ in the subject's source"),
        (lambda report: report.versions.update(torch="1"), "differ in the version of torch"),
        (lambda report: report.versions.pop("torch"), "differ in the version of torch"),
        (lambda report: setattr(report.shard, "index", 1), "shard 1/2 is given twice"),
        (lambda report: setattr(report.shard, "count", 3), "differ in the number of shards"),
        (lambda report: setattr(report, "shard", None), "not that of a shard"),
        (lambda report: report.claims.pop(), "each planned claim once"),
    ],
)
def test_shards_of_different_runs_are_rejected(runs_directory, corrupt, cause):
    second_report = read_report(runs_directory / "2")
    corrupt(second_report)
    with pytest.raises(ValueError, match=cause):
        merge_shards([read_report(runs_directory / "1"), second_report])


def test_shards_merge_only_with_the_same_known_failures(run_cli, tmp_path):
    entry = '[[known]]\nclaim = "lattice.collisions"\ncause = "collisions"\nreason = "why"\n'
    contents = {"first": entry, "copy": f"# A copy\n\n{entry}", "other": entry.replace("why", "another reason")}
    for name, content in contents.items():
        (tmp_path / f"{name}.toml").write_text(content)
        shard = "1/2" if name == "first" else "2/2"
        run_cli(
            "run",
            *RUN_ARGUMENTS[:2],
            *RUN_ARGUMENTS[3:],
            "--shard",
            shard,
            "--known",
            f"{name}.toml",
            "--out",
            name,
            cwd=tmp_path,
        )
    assert run_cli("merge", "first", "copy", cwd=tmp_path).returncode == 0
    assert read_report(tmp_path / "fnocheck-report").known.path == "first.toml"
    assert "--known first.toml" in (tmp_path / "fnocheck-report" / "report.html").read_text(encoding="utf-8")
    result = run_cli("merge", "first", "other", cwd=tmp_path)
    assert (result.returncode, "differ in the known failures" in result.stderr) == (2, True)
    shards = [read_report(tmp_path / name) for name in ("first", "copy")]
    shards[1].known = None
    with pytest.raises(ValueError, match="differ in the known failures"):
        merge_shards(shards)


def test_incomplete_shard_makes_the_merged_report_an_error(runs_directory):
    shards = [read_report(runs_directory / name) for name in "12"]
    for claim in (claim for shard in shards for claim in shard.claims):
        claim.status = Status.PASS
    shards[1].complete = False
    assert (merge_shards(shards).exit_code, merge_shards(shards).complete) == (2, False)


def test_diff_exits_1_if_a_claim_no_longer_runs(runs_directory, run_cli):
    result = run_cli("diff", "unsharded", "2", cwd=runs_directory)
    assert result.returncode == 1
    assert "pass -> absent" in result.stdout


@pytest.mark.parametrize(
    ("old", "new", "is_regression"),
    [
        *(("pass", new, True) for new in ("fail", "error", "inconclusive", "known", "unsupported", "not-run")),
        *((old, "fail", True) for old in ("known", "absent", "not-run")),
        *((old, "pass", False) for old in ("fail", "known", "absent")),
        ("fail", "known", False),
        ("absent", "not-run", False),
    ],
)
def test_regression_is_a_change_to_a_more_severe_status(old, new, is_regression):
    assert StatusChange("a.b", old, new).is_regression == is_regression


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"format": 2}', "it has format 2, but this version reads format 1"),
        ("{", "Invalid JSON"),
        ("[" * 10**5, "Invalid JSON"),
    ],
    ids=["newer", "truncated", "deeply_nested"],
)
def test_invalid_report_file_is_rejected(runs_directory, run_cli, tmp_path, text, cause):
    (tmp_path / "report.json").write_text(text)
    result = run_cli("diff", runs_directory / "unsharded", tmp_path)
    assert (result.returncode, cause in result.stderr, len(result.stderr.splitlines())) == (2, True, 1)


def test_published_schema_is_current_and_validates_reports(runs_directory):
    assert json.loads(SCHEMA_PATH.read_text(encoding="utf-8")) == build_schema(), "run make docs"
    for name in ("unsharded", "1"):
        jsonschema.validate(
            report := json.loads((runs_directory / name / "report.json").read_text(encoding="utf-8")), build_schema()
        )
    report["claims"][0]["status"] = "fine"
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(report, build_schema())
