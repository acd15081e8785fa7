"""A third-party subject, checked through the command line."""

import json

import pytest

from fnocheck import load_subject
from fnocheck.runner.convention_inference import infer_declarations

RETURN_STATEMENT = 'return np.fft.irfft(mixed, size, norm="forward")'
DROP_TOP_MODE = ("[:, : weights.shape[2]]", "[:, : min(weights.shape[2], x.shape[1] // 2 + 1 - x.shape[1] % 2)]")


def test_minimal_subject_passes_and_its_unsupported_cases_are_counted(write_example_subject, run_claims):
    write_example_subject()
    result = run_claims()
    assert result.exit_code == 0, result.output
    assert all(name.startswith("spectral.") for name in result.claims)
    assert (result.statuses["spectral.resizing"], result.statuses["spectral.save_load"]) == ("pass", "unsupported")
    assert result.claims["spectral.modes"]["refused"] > result.claims["spectral.modes"]["examples"] > 0
    assert "the subject does not support" in result.output
    assert result.report["options"]["dtypes"] == ["float64"]


def test_one_fault_is_reported_once_with_its_modes_and_replays(
    write_example_subject, run_claims, run_cli, run_python, tmp_path
):
    write_example_subject(*DROP_TOP_MODE)
    result = run_claims()
    assert (result.exit_code, result.output.count("\nfail: ")) == (1, 1)
    assert "mode (1) does not pass" in result.output
    assert "only when axis 0 is odd" in result.output
    assert "expected (? is a convention)" in result.output
    (finding,) = result.claims["spectral.modes"]["runs"][0]["findings"]
    assert finding["failed"] > 1
    assert (finding["case"]["grid"], finding["case"]["channels_in"]) == ([3], 1)
    case = tmp_path / "fnocheck-report" / finding["case_file"]
    scripts = [finding["script"], result.claims["spectral.grids"]["runs"][0]["findings"][0]["script"]]
    scripts.append(
        scripts[0].partition("apply =")[0] + f"fnocheck.check_case('spectral.modes', subject, {finding['case']})"
    )

    def get_reproducer_results():
        replay_exit_code = run_cli("replay", case, cwd=tmp_path).returncode
        script_results = [run_python(script, tmp_path) for script in scripts]
        return replay_exit_code, {
            completed_process.stdout.splitlines()[-1].partition(":")[0] if completed_process.returncode else None
            for completed_process in script_results
        }

    assert get_reproducer_results() == (1, {"AssertionError"})
    write_example_subject()
    assert get_reproducer_results() == (0, {None})


def test_stored_case_cannot_execute_an_untrusted_subject(write_example_subject, run_cli, tmp_path):
    write_example_subject(appended_code="open('ran', 'w')")
    case = {"claim": "spectral.modes", "subject": "mine.py:Mine", "case": {"n_modes": [3], "grid": [4]}}
    (tmp_path / "case.json").write_text(json.dumps(case))
    result = run_cli("replay", "case.json", cwd=tmp_path)
    assert (result.returncode, (tmp_path / "ran").exists()) == (2, False)
    assert "--subject mine.py:Mine" in result.stderr
    assert run_cli("replay", "case.json", "--subject", "mine.py:Mine", cwd=tmp_path).returncode == 0


@pytest.mark.parametrize(
    ("action", "status", "exit_code", "message"),
    [
        ("return np.zeros((channels_out, size))", "fail", 1, "no mode passes"),
        ("return np.full((channels_out, size), np.nan)", "fail", 1, "not finite"),
        ("return np.ones(size)", "fail", 1, "has shape"),
        ("return None", "fail", 1, "has shape ()"),
        ("x += 1", "fail", 1, "was changed"),
        ("raise KeyError('k')", "error", 2, "KeyError"),
        ("raise SystemExit(0)", "error", 2, "SystemExit"),
        ("raise KeyboardInterrupt", "error", 2, "KeyboardInterrupt"),
        ("__import__('os')._exit(0)", "error", 2, "terminated with exit code 0"),
        ("__import__('time').sleep(600)", "error", 2, "hangs"),
        ("__import__('ctypes').PyDLL(None).sleep(600)", "error", 2, 'mine.py", line'),  # holds the interpreter lock
    ],
)
def test_faulty_call_prevents_a_pass_and_does_not_affect_other_claims(
    write_example_subject, run_claims, action, status, exit_code, message
):
    convolution_source = (
        "\n    lattice_conv = __import__('fnocheck').load_subject('control.direct_sums').lattice_conv\n"
    )
    write_example_subject(RETURN_STATEMENT, f"{action}\n            {RETURN_STATEMENT}", convolution_source)
    result = run_claims("spectral.modes", "lattice.collisions", "--timeout", 6, "--jobs", 1)
    assert (result.exit_code, result.statuses) == (exit_code, {"spectral.modes": status, "lattice.collisions": "pass"})
    assert message in result.claims["spectral.modes"]["message"]
    assert result.report["complete"] == (not any(word in action for word in ("_exit", "sleep", "KeyboardInterrupt")))


def test_timeout_applies_to_each_call_and_not_to_the_case(run_claims, tmp_path):
    (tmp_path / "mine.py").write_text("""
import dataclasses, time, fnocheck

def call_repeatedly(subject, case):
    for _ in range(30):
        fnocheck.call(subject, time.sleep, 0.05)
    yield from fnocheck.CLAIMS["lattice.sums"].check(subject, case)

class Mine:
    dtype = "float64"
    lattice_conv = fnocheck.load_subject("control.one_fft").lattice_conv
    claim = fnocheck.CLAIMS["lattice.sums"]
    claims = [dataclasses.replace(claim, id="mine.slow", check=call_repeatedly, pinned=claim.pinned[:1], strategy=None)]
""")
    assert run_claims("mine.slow", "--timeout", 1).statuses == {"mine.slow": "pass"}


@pytest.mark.parametrize(
    ("edit", "patterns"),
    [
        (("def spectral_layer", "def other"), ()),
        (("len(n_modes) > 1 or complex_data", "True"), ()),
        ((), ("stepper.*",)),
    ],
)
def test_subject_that_supports_nothing_exits_3(write_example_subject, run_claims, edit, patterns):
    write_example_subject(*edit)
    result = run_claims(*patterns)
    assert result.exit_code == 3
    assert "unsupported" in set(result.statuses.values()) <= {"unsupported", "not-run"}


@pytest.mark.parametrize(
    ("subject", "edit", "options", "cause"),
    [
        ("mine.py:Mine", ("import numpy", "import numpy ("), (), "SyntaxError"),
        ("mine.py:Mine", ("import numpy as np", "raise SystemExit(0)"), (), "SystemExit"),
        ("mine.py:Other", (), (), "has no attribute 'Other'"),
        ("absent.py:Mine", (), (), "absent.py does not exist"),
        ("absent:Mine", (), (), "no module 'absent'"),
        ("mine:Mine", ('"float64"', '"float16"'), (), "the subject declares dtype"),
        ("mine:Mine", ('dtype = "float64"', "time_order = 0"), (), "the subject declares time_order"),
        ("mine:Mine", (), ("--dtype", "float32"), "supports (float64), got float32"),
        ("mine:Mine", (), ("--device", "cuda"), "the subject is on cpu"),
        ("mine:Mine", (), ("--known", "absent.toml"), "absent.toml"),
        ("torchfsm:RK9", (), (), "must be one of default"),
    ],
)
def test_run_that_cannot_start_names_the_cause_and_leaves_no_pass(
    write_example_subject, run_claims, write_passing_report, tmp_path, subject, edit, options, cause
):
    write_example_subject(*edit)
    write_passing_report(tmp_path / "fnocheck-report")
    result = run_claims(*options, subject=subject)
    assert (result.exit_code, result.report["verdict"], result.report["complete"]) == (2, "error", False)
    assert cause in result.output
    assert len(result.output.splitlines()) == 1


def test_file_that_fnocheck_did_not_write_is_not_replaced(write_example_subject, run_claims, tmp_path):
    write_example_subject()
    (tmp_path / "report.md").write_text("My thesis")
    result = run_claims("spectral.modes", out=".")
    assert (result.exit_code, (tmp_path / "report.md").read_text()) == (2, "My thesis")
    assert "report.md exists and was not written by fnocheck" in result.output


def test_source_hash_covers_imported_modules_and_ignores_line_endings(write_example_subject, run_claims, tmp_path):
    write_example_subject(appended_code="import helper")
    hashes = []
    for text in ("a = 1\n", "a = 1\r\n", "a = 22\n"):
        (tmp_path / "helper.py").write_bytes(text.encode())
        hashes.append(run_claims("spectral.cast").report["source_hash"])
    assert hashes[0] == hashes[1] != hashes[2]


def test_described_conventions_pass_when_pinned_and_fail_when_they_change(
    write_example_subject, run_claims, run_cli, tmp_path
):
    write_example_subject()
    pinned = run_cli("describe", "--subject", "mine:Mine", cwd=tmp_path).stdout
    assert "'nyquist': 'kept, and rescaled on resizing'" in pinned
    assert "'even_window_real_last_axis': '-M/2..M/2'" in pinned
    description = json.loads(run_cli("describe", "--subject", "mine:Mine", "--json", cwd=tmp_path).stdout)
    assert description["conventions"]["nyquist"] == "kept, and rescaled on resizing"
    appended_code = f"{pinned}\nMine.conventions = conventions\n"
    write_example_subject(appended_code=appended_code)
    assert run_claims("spectral.conventions").exit_code == 0
    write_example_subject("n_modes[0] // 2 + 1", "(n_modes[0] + 1) // 2", appended_code)
    result = run_claims("spectral.conventions", "spectral.modes")
    assert result.statuses == {"spectral.conventions": "fail", "spectral.modes": "pass"}


@pytest.mark.parametrize(
    ("subject", "orders"),
    [("control.differences", {"time_order": 2, "space_order": 2}), ("control.strang", {"time_order": 2})],
)
def test_convergence_orders_are_inferred(subject, orders):
    declarations = infer_declarations(
        load_subject(subject, "float64")
    )  # in this process, where both subjects share the oracle's cache
    assert (declarations.get("solver_order", declarations["time_order"]), declarations.get("space_order")) == (
        orders["time_order"],
        orders.get("space_order"),
    )


def test_subject_that_fails_to_import_leaves_a_report_with_the_cause(write_example_subject, run_claims, tmp_path):
    write_example_subject(appended_code="import absent_module")
    assert run_claims().exit_code == 2
    assert "absent" in (tmp_path / "fnocheck-report" / "report.md").read_text(encoding="utf-8")
