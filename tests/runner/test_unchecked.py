"""A run, a pattern, a shard or a diff that checked nothing is not a pass."""

import pytest

from fnocheck import CLAIMS, BuiltIn, Status, load_subject, read_report
from fnocheck.runner.near_misses import find_near_misses
from fnocheck.runner.report_files import write_report

LATTICE_SUBJECT = """
import fnocheck

class Mine:
    dtype = "float64"
    lattice_conv = fnocheck.load_subject("control.direct_sums").lattice_conv
"""


@pytest.fixture
def lattice_subject(tmp_path):
    (tmp_path / "mine.py").write_text(LATTICE_SUBJECT)
    return tmp_path / "mine.py"


def test_patterns_that_check_nothing_are_listed_and_make_the_run_inconclusive(lattice_subject, run_claims, tmp_path):
    empty_patterns = ("stepper.*", "lattice.stirling", "picard.contraction", "picard.semigroup_norm")
    result = run_claims("lattice.sums", *empty_patterns)
    assert (result.exit_code, result.report["verdict"], result.statuses.pop("lattice.sums")) == (
        3,
        "inconclusive",
        "pass",
    )
    expected_ids = [*empty_patterns[1:], *(claim_id for claim_id in CLAIMS if claim_id.startswith("stepper."))]
    assert result.statuses == dict.fromkeys(expected_ids, "unsupported")
    assert all(f"No claim that matches {pattern!r} was checked" in result.output for pattern in empty_patterns)
    assert 'errors="1"' in (tmp_path / "fnocheck-report" / "junit.xml").read_text(encoding="utf-8")


def test_pattern_that_checks_some_of_its_claims_passes(lattice_subject, run_claims):
    result = run_claims("lattice.*")
    assert (result.exit_code, result.statuses["lattice.sums"]) == (0, "pass")
    assert (result.statuses["lattice.layer_modes"], "lattice.stirling" in result.statuses) == ("unsupported", False)


def test_pattern_is_evaluated_over_all_shards(lattice_subject, run_claims, run_cli, tmp_path):
    patterns = ("stepper.*", "lattice.sums", "lattice.collisions")
    results = [run_claims(*patterns, "--shard", f"{index}/2", out=index) for index in "12"]
    assert all("stepper.*" not in result.output for result in results)
    result = run_cli("merge", "1", "2", cwd=tmp_path)
    assert (result.returncode, "No claim that matches 'stepper.*'" in result.stdout) == (3, True)


def test_misspelled_method_is_reported_and_prevents_a_pass_until_it_is_disabled(lattice_subject, run_claims, tmp_path):
    source = f"{LATTICE_SUBJECT}\n    def spectral_layers(self): pass\n"
    lattice_subject.write_text(source)
    result = run_claims()
    assert (result.exit_code, result.statuses["spectral.modes"], result.statuses["lattice.sums"]) == (
        3,
        "unsupported",
        "pass",
    )
    reports = [
        (tmp_path / "fnocheck-report" / name).read_text(encoding="utf-8") for name in ("report.md", "report.html")
    ]
    assert all("has spectral_layers but no spectral_layer" in text for text in (result.output, *reports))

    result = run_claims("lattice.sums")
    assert (result.exit_code, "spectral_layers" in result.output) == (0, True)

    lattice_subject.write_text(f"{source}    spectral_layer = None\n")
    result = run_claims()
    assert (result.exit_code, "spectral_layers" in result.output) == (0, False)


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("heatSolver", abs, [("heat_solver", True)]),
        ("pciard", abs, [("picard", True)]),
        ("input_gradients", abs, [("input_gradient", True)]),
        ("lattice_convolution", abs, [("lattice_conv", False)]),
        ("last_layer", abs, [("cast_layer", False)]),
        ("time_ordr", 4, [("time_order", True)]),
        ("convention", {}, [("conventions", True)]),
        ("spectral_layers", 4, []),
        ("_spectral_layer", abs, []),
        ("type", abs, []),
        ("forward", abs, []),
    ],
)
def test_similar_attribute_name_is_a_near_miss(name, value, expected):
    subject = type("Subject", (), {name: value})()
    assert [(near_miss.expected, near_miss.is_misspelling) for near_miss in find_near_misses(subject)] == expected


def test_bundled_subjects_have_no_misspelled_method():
    for subject in (BuiltIn(), *map(load_subject, ("control.one_fft", "control.euler", "control.strang"))):
        assert not any(near_miss.is_misspelling for near_miss in find_near_misses(subject))


@pytest.mark.parametrize(
    ("old_statuses", "new_statuses", "exit_code"),
    [
        ("fail fail", "unsupported unsupported", 3),
        ("unsupported not-run", "unsupported not-run", 3),
        ("inconclusive inconclusive", "inconclusive inconclusive", 3),
        ("fail", "", 3),
        ("pass fail", "pass", 3),
        ("pass fail", "pass not-run", 3),
        ("pass pass", "unsupported unsupported", 1),
        ("pass fail", "pass fail", 0),
        ("pass error", "pass unsupported", 0),
        ("unsupported", "pass pass", 0),
    ],
)
def test_diff_passes_only_if_the_new_report_checks_the_failed_claims(
    run_cli, write_passing_report, tmp_path, old_statuses, new_statuses, exit_code
):
    for name, statuses in (("old", old_statuses), ("new", new_statuses)):
        write_passing_report(tmp_path / name)
        report = read_report(tmp_path / name)
        report.claims = [
            claim.with_status(Status(status), None)
            for claim, status in zip(report.claims, statuses.split(), strict=False)
        ]
        write_report(report, tmp_path / name)
    assert run_cli("diff", "old", "new", cwd=tmp_path).returncode == exit_code
