"""The commands, invoked through the command line."""

import json
import os
import signal
import subprocess
import sys
from functools import partial

import pytest

from fnocheck.properties import CLAIMS

SOLVE = ("solve", "--u0", "cos(x)/2 + sin(2*x)/4", "--F", "u - u**3", "--at", "1", "--time", "1/8")


def read_report_json(directory):
    return json.loads((directory / "report.json").read_text(encoding="utf-8"))


def test_failure_exits_1_and_its_case_replays(run_cli, tmp_path):
    options = ("--subject", "picard.sharp_cutoff", "--dtype", "float32", "--seed", "3", "--out", tmp_path)
    result = run_cli("run", "picard.semigroup_norm", "lattice.points", *options)
    report = read_report_json(tmp_path)
    (case,) = (tmp_path / "cases").iterdir()
    assert (result.returncode, report["verdict"], report["options"]["seed"]) == (1, "fail", 3)
    assert [claim["status"] for claim in report["claims"]] == ["fail", "pass"]
    assert str(case) in result.stdout
    replay_result = run_cli("replay", case)
    assert replay_result.returncode == 1
    assert report["claims"][0]["message"] in replay_result.stdout
    assert run_cli("replay", case, "--subject", "builtin").returncode == 0


def test_run_in_which_nothing_passes_exits_3(run_cli, tmp_path):
    result = run_cli("run", "*.cuda_*", "--device", "cpu", "--out", tmp_path)
    assert result.returncode == 3
    assert {claim["status"] for claim in read_report_json(tmp_path)["claims"]} == {"not-run"}


def test_missing_device_removes_the_earlier_pass(run_cli, tmp_path):
    assert run_cli("run", "lattice.points", "--out", tmp_path).returncode == 0
    result = run_cli("run", "--device", "cuda:99", "--out", tmp_path)
    assert (result.returncode, read_report_json(tmp_path)["verdict"]) == (2, "error")
    assert "cuda:99 was requested" in result.stderr


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGTERM"])
def test_interrupted_run_reports_the_finished_claims(signal_name, tmp_path):
    command = [sys.executable, "-m", "fnocheck", "run", "picard.*", "--profile", "ci", "--jobs", "1", "--out", tmp_path]
    restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's background job inherits "ignore"
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, preexec_fn=restore_sigint
    ) as process:
        first_claim_id = process.stdout.readline().split()[1].decode()
        assert read_report_json(tmp_path)["verdict"] == "error"  # which is what a killed run leaves
        process.send_signal(getattr(signal, signal_name))
        process.communicate()
    report = read_report_json(tmp_path)
    statuses = {claim["id"]: claim["status"] for claim in report["claims"]}
    assert (process.returncode, report["complete"]) == (2, False)
    assert (statuses[first_claim_id], statuses["picard.rate_time_step"]) == ("pass", "error")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("run", "picard.*", "nothing*"), "no claim matches 'nothing*'"),
        (("run", "--subject", "other"), "the subject must be builtin"),
        (("run", "--device", "gpu"), "the device must be cpu, cuda or cuda:N"),
        (("run", "--jobs", "0"), "--jobs"),
        (("run", "--shard", "3/2"), "I from 1 to N"),
        (("run", "lattice.sums", "--shard", "1/2"), "the shard count must be in [1, 1], the number of claims, got 2"),
        (("train", "lattice", "--box", "--bound", "2.5"), "must be a non-negative integer"),
        (("explain", "picard"), "no claim matches"),
        (("plan", "--F", "1 + u", "--R", 1, "--n", 9, "--error", 0.1), "F(0) = 0"),
        (("plan", "--F", "u", "--R", 1, "--n", 9, "--error", 1e-30), "a target of 1e-30 needs"),
        (("plan", "--F", "u", "--R", "nan", "--n", 9, "--error", 0.1), "R must be positive and finite"),
        (("train", "picard", "--resume"), "there is no"),
        (("replay", "absent.json"), "does not exist"),
        ((*SOLVE, "--digits", "1000000"), "digits must be in [1, 200]"),
        ((*SOLVE, "--u0", "__import__('os').mkdir('made')"), "is not allowed"),
        ((*SOLVE, "--u0", "cos(y)"), "u0 uses y"),
        ((*SOLVE, "--u0", "1", "--F", "u^2", "--time", "2", "--digits", "5"), "blows up"),
    ],
)
def test_invalid_usage_exits_2_names_the_cause_and_writes_nothing(run_cli, arguments, cause, tmp_path):
    result = run_cli(*arguments, cwd=tmp_path)
    assert (result.returncode, result.stdout, list(tmp_path.iterdir())) == (2, "", [])
    assert cause in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("claim", "case", "cause"),
    [("lattice.gone", {}, "not a claim of this version"), ("lattice.stirling", {"n": 3, "zz": "2"}, "zz: Unexpected")],
)
def test_replay_rejects_a_case_that_is_invalid_for_its_claim(run_cli, claim, case, cause, tmp_path):
    (tmp_path / "case.json").write_text(json.dumps({"claim": claim, "subject": "builtin", "case": case}))
    result = run_cli("replay", tmp_path / "case.json", "--device", "cpu")
    assert result.returncode == 2
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("claim", "case", "cause"),
    [
        ("spectral.modes", {"n_modes": [3, 3], "grid": [10**6, 10**6]}, "points times channels may be at most"),
        ("picard.no_clipping", {"grid": [10**9], "nonlinearity": {"slopes": [1, 1], "family": "relu"}}, "MemoryError"),
        (
            "picard.no_clipping",
            {"depth": 10**6, "nonlinearity": {"slopes": [1, 1], "family": "relu"}},
            "timeout",
        ),
    ],
)
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps a replay's memory")
def test_stored_case_has_a_memory_limit_and_a_timeout(run_cli, claim, case, cause, tmp_path):
    (tmp_path / "case.json").write_text(
        json.dumps({"claim": claim, "subject": "builtin", "dtype": "float64", "case": case})
    )
    result = run_cli("replay", tmp_path / "case.json", "--device", "cpu", "--timeout", 3)
    (line,) = (result.stdout + result.stderr).splitlines()
    assert (result.returncode, cause in line) == (2, True), line


def test_solve_prints_the_value_last(run_cli):
    result = run_cli(*SOLVE, "--cutoff", 4, "--depth", 3)
    assert (result.returncode, result.stdout.splitlines()[-1]) == (0, "0.295892082910859644320646918708")


@pytest.mark.parametrize(
    ("command", "heading", "first_entry"),
    [
        ((), "Check an implementation:", "run"),
        (("run",), "Select the subject:", "--subject"),
        (("lattice", "check"), "Define the index set:", "--bound"),
    ],
)
def test_help_groups_commands_and_options_by_task(run_cli, command, heading, first_entry):
    help_text = run_cli(*command, "--help").stdout
    assert help_text.partition(heading)[2].split()[0] == first_entry
    assert "Other commands" not in help_text


def test_list_has_a_line_for_each_claim(run_cli):
    assert [line.split()[0] for line in run_cli("list").stdout.splitlines()] == list(CLAIMS)


def test_explain_works_with_ascii_output(run_cli_process):
    result = run_cli_process("explain", "picard.truncation", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert result.returncode == 0
    assert "Lemma 4.1" in result.stdout
    assert "ratio 0.985" in result.stdout


@pytest.mark.parametrize("arguments", [("--help",), ("list",), ("mutants", "--list"), (*SOLVE, "--depth", "1")])
def test_commands_that_run_no_model_do_not_import_torch(run_cli_process, arguments):
    result = run_cli_process(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert (result.returncode, "click" in imported, "torch" in imported) == (0, True, False)


def test_predict_and_certify_elliptic_import_neither_the_claims_nor_sympy():
    modules = "cli", "workflows.deployment.checkpoints", "certificates.elliptic", "runner.devices", "reports.text"
    program = f"import sys, {', '.join(f'fnocheck.{name}' for name in modules)}; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert loaded & {"torch", "sympy", "hypothesis", "matplotlib", "torch._dynamo"} == {"torch"}


def test_importing_the_models_loads_no_large_scipy_module():
    program = "import sys, fnocheck.impl; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert loaded & {"torch", "scipy.fft", "scipy.linalg", "scipy.special"} == {"torch"}
