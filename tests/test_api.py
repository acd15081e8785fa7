"""`fnocheck.check_subject`, called from pytest and from scripts."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest

import fnocheck

pytestmark = pytest.mark.usefixtures("run_cli")  # starts the shared fork server

CLAIM_IDS = ["lattice.sums", "lattice.collisions"]
FAULTY_SUBJECT = "lattice.bin_assigned_twice"  # fails only lattice.collisions
UNGUARDED_SCRIPT = """
import fnocheck

print("started")

class Mine:
    dtype = "float64"
    lattice_conv = fnocheck.load_subject("control.direct_sums").lattice_conv

for subject in ("lattice.bin_assigned_twice", "control.direct_sums", Mine()):
    print(fnocheck.check_subject(subject, "lattice.collisions").exit_code)
"""


@pytest.fixture(autouse=True)
def _change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def list_results(report):
    return [(claim.id, claim.status, claim.examples) for claim in report.claims]


def test_script_without_main_guard_runs_once_and_prints_and_writes_nothing_else(tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    result = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout.split(), result.stderr) == (0, ["started", "1", "0", "0"], "")
    assert os.listdir() == ["script.py"]


def test_subject_module_that_starts_a_run_on_import_is_rejected(tmp_path):
    (tmp_path / "mine.py").write_text("import fnocheck\nclass Mine: pass\nfnocheck.check_subject('mine.py:Mine')")
    with pytest.raises(ValueError, match="starts a run when it is imported"):
        fnocheck.check_subject("mine.py:Mine")


def test_name_object_and_command_line_have_the_same_results(run_claims, tmp_path):
    (tmp_path / "known.toml").write_text('[[known]]\nclaim = "lattice.collisions"\ncause = "collisions"\nreason = "a"')
    run_claims(*CLAIM_IDS, "--seed", 5, "--known", "known.toml", subject=FAULTY_SUBJECT)
    expected = fnocheck.read_report("fnocheck-report")
    assert expected.status_counts == {"known": 1, "pass": 1}
    for subject in (FAULTY_SUBJECT, fnocheck.load_subject(FAULTY_SUBJECT)):
        actual = fnocheck.check_subject(subject, CLAIM_IDS, seed=5, known="known.toml", output_directory="out")
        assert (actual.exit_code, actual.known, actual.options.seed) == (0, expected.known, 5)
        assert list_results(actual) == list_results(expected)
        assert fnocheck.read_report("out") == actual


def test_each_call_uses_the_current_source_and_environment(write_example_subject, monkeypatch):
    original_main_module = sys.modules["__main__"]
    for value in ("1", "2"):
        write_example_subject(appended_code=f"import os; assert os.environ['SUBJECT_VERSION'] == '{value}'")
        monkeypatch.setenv("SUBJECT_VERSION", value)
        original_environment = dict(os.environ)
        assert fnocheck.check_subject("mine.py:Mine", "spectral.history").exit_code == 0
        assert dict(os.environ) == original_environment
    assert sys.modules["__main__"] is original_main_module


def test_local_class_is_checked_and_its_exception_is_an_error(capsys):
    class RaisingSubject:
        def lattice_conv(self, *arguments):
            raise SystemExit(0)

    report = fnocheck.check_subject(RaisingSubject, verbose=True)
    assert (report.exit_code, [claim.id for claim in report.claims]) == (2, CLAIM_IDS)
    assert "Verdict: error (2 error)" in capsys.readouterr().out


def test_custom_claim_runs_and_unrelated_claim_is_unsupported():
    class ExtendedSubject:
        dtype = "float64"
        lattice_conv = fnocheck.load_subject("control.direct_sums").lattice_conv
        claims = (replace(fnocheck.CLAIMS["lattice.sums"], id="mine.sums", strategy=None),)

    report = fnocheck.check_subject(ExtendedSubject(), ["mine.*", "lattice.stirling"])
    assert {claim.id: claim.status for claim in report.claims} == {
        "lattice.stirling": "unsupported",
        "mine.sums": "pass",
    }
    assert report.exit_code == 3


def test_interrupt_propagates_after_the_incomplete_report_is_written():
    class InterruptedSubject:
        def lattice_conv(self, *arguments):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as interruption:
        fnocheck.check_subject(InterruptedSubject(), output_directory="out")
    report = fnocheck.read_report("out")
    assert (report.exit_code, report.complete, interruption.value.report) == (2, False, report)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"profile": "slow"}, "profile\n.*'quick', 'ci' or 'deep'.*'slow'"),
        ({"dtype": "float16"}, "dtype\n.*'float32' or 'float64'.*'float16'"),
        ({"seed": -1}, "seed\n.*greater than or equal to 0"),
        ({"jobs": 0}, "jobs\n.*greater than or equal to 1"),
        ({"jobs": 2}, "jobs must be None or 1 unless the subject is given by name, got 2"),
        ({"timeout": 5}, "timeout must be None unless the subject is given by name, got 5"),
        ({"shard": (0, 2)}, r"the shard index must be in \[1, 2\], got 0"),
        ({"shard": (1, 0)}, r"the shard count must be in \[1, 2\]"),
        ({"device": "gpu"}, "the device must be cpu, cuda or cuda:N, got 'gpu'"),
        ({"claims": "absent.*"}, "no claim matches 'absent"),
    ],
)
def test_invalid_argument_raises_and_removes_the_earlier_pass(write_passing_report, tmp_path, arguments, message):
    write_passing_report(tmp_path / "out")
    subject = fnocheck.load_subject(FAULTY_SUBJECT)
    with pytest.raises(ValueError, match=message):
        fnocheck.check_subject(subject, output_directory="out", **{"claims": CLAIM_IDS} | arguments)
    assert all(fnocheck.read_report(path).verdict == "error" for path in tmp_path.glob("out/report.json"))
