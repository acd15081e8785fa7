"""`fnocheck check` and `fnocheck compare` in a user's project, with replay, shards and pytest."""

import json
import shlex
import subprocess
import sys

import pytest

from fnocheck import read_report

MODELS = """
import numpy as np
import torch
from torch import nn


class Conv(nn.Module):
    def __init__(self, is_mirrored=False):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(2, 2, 3, dtype=torch.cfloat))
        self.is_mirrored = is_mirrored

    def forward(self, x):
        modes = torch.einsum("bik,iok->bok", torch.fft.rfft(x)[..., :3], self.weight)
        y = torch.fft.irfft(modes, x.shape[-1])
        return y.flip(-1) if self.is_mirrored else y


def build(*flags):
    first, second = flags or (False, False)
    return nn.Sequential(Conv(first), nn.Tanh(), Conv(second)), torch.randn(2, 2, 16)


def build_first_mirrored():
    return build(True, False)


def build_both_mirrored():
    return build(True, True)


def build_unseeded():
    torch.manual_seed(int(np.random.default_rng().integers(2**62)))
    return build()


def return_model():
    return Conv()


def return_swapped():
    return torch.ones(3), Conv()


def raise_error():
    raise KeyError("checkpoint")


instance = Conv()
"""
KNOWN_FAILURE = """
[[known]]
claim = "model.diagonal"
when = "module == '0'"
reason = "The first layer is mirrored."
"""
DIAGONAL = ("--claim", "model.diagonal")


@pytest.fixture
def run_command(run_cli, tmp_path):
    """Return a function that runs a command in a directory that has models.py and known.toml."""
    (tmp_path / "models.py").write_text(MODELS, encoding="utf-8")
    (tmp_path / "known.toml").write_text(KNOWN_FAILURE, encoding="utf-8")
    return lambda *arguments: run_cli(*arguments, cwd=tmp_path)


def test_name_without_a_function_or_a_file_is_a_usage_error(run_command):
    assert "must be file.py:function or module:function, got 'models.py'" in run_command("check", "models.py").stderr
    assert "file missing.onnx does not exist" in run_command("compare", "models.py:build", "missing.onnx").stderr


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("models.py:missing", "models.py has no attribute 'missing'"),
        ("models.py:biuld", "did you mean 'build'?"),
        ("models.py:Conv", "but it is the class Conv"),
        ("models:instance", "but it is an object of type Conv"),
        ("models.py:return_model", "but it returned an object of type Conv"),
        ("models.py:return_swapped", "model must be a torch or JAX module or function, got Tensor"),
        ("models.py:raise_error", "cannot be loaded: KeyError: 'checkpoint' (File"),
    ],
)
def test_invalid_target_is_an_error_with_a_report(run_command, tmp_path, target, message):
    result = run_command("check", target, "--jobs", 1)
    assert result.returncode == 2
    assert message in result.stderr
    assert message in read_report(tmp_path / "fnocheck-report").problem


def test_failure_is_replayed_and_has_a_script_without_fnocheck(run_command, run_python, tmp_path):
    result = run_command("check", "models.py:build_first_mirrored", *DIAGONAL, "--seed", 5, "--jobs", 1)
    assert result.returncode == 1
    (finding,) = read_report(tmp_path / "fnocheck-report").claims[0].runs[0].findings
    command = next(line for line in result.stdout.splitlines() if "fnocheck replay" in line)
    _, _, case_path, *_ = shlex.split(command)
    replay = run_command("replay", case_path)
    assert (replay.returncode, finding.message in replay.stdout) == (1, True)
    assert run_command("replay", case_path, "--subject", "models.py:build").returncode == 0
    assert "import fnocheck" not in finding.script
    (script_path,) = tmp_path.glob("fnocheck-report/scripts/*.py")
    assert f"python {script_path.relative_to(tmp_path)}" in result.stdout
    assert "AssertionError" in run_python(script_path.read_text(encoding="utf-8"), tmp_path.parent).stdout


@pytest.mark.parametrize("field", ["subject", "candidate"])
def test_stored_case_cannot_execute_an_untrusted_target(run_command, tmp_path, field):
    result = run_command("compare", "models.py:build", "models.py:build_first_mirrored", "--claim", "*.same_example")
    assert result.returncode == 1
    (case_path,) = tmp_path.glob("fnocheck-report/cases/*.json")
    (tmp_path / "other.py").write_text("open('executed', 'w')", encoding="utf-8")
    case_path.write_text(json.dumps(json.loads(case_path.read_bytes()) | {field: "other.py:build"}), encoding="utf-8")
    result = run_command("replay", case_path)
    assert (result.returncode, f"pass --{field} other.py:build" in result.stderr) == (2, True)
    assert not (tmp_path / "executed").exists()


def test_known_failure_of_one_module_does_not_hide_another(run_command):
    options = (*DIAGONAL, "--known", "known.toml", "--jobs", 1)
    assert run_command("check", "models.py:build_first_mirrored", *options).returncode == 0
    assert run_command("check", "models.py:build_both_mirrored", *options).returncode == 1


def test_both_targets_of_a_comparison_start_from_one_random_state(run_command):
    result = run_command("compare", "models.py:build", "models:build", "--claim", "*.same_example", "--jobs", 1)
    assert result.returncode == 0, result.stdout


@pytest.mark.sweep
def test_check_in_a_new_process_writes_nothing_to_standard_error(tmp_path):
    (tmp_path / "models.py").write_text(MODELS, encoding="utf-8")
    command = [sys.executable, "-m", "fnocheck", "check", "models.py:build", *DIAGONAL]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (0, "")


def test_target_that_ignores_the_seed_is_reported(run_command):
    result = run_command("check", "models.py:build_unseeded", *DIAGONAL, "--jobs", 2)
    assert result.returncode == 0
    assert "the seed does not control" in result.stdout


def test_merged_shards_have_the_claims_and_the_advice_once(run_command, tmp_path):
    options = (*DIAGONAL, "--claim", "model.batch", "--jobs", 1)
    for index in (1, 2):
        run_command("check", "models.py:build", *options, "--shard", f"{index}/2", "--out", index)
    assert run_command("merge", 2, 1).returncode == 0
    report = read_report(tmp_path / "fnocheck-report")
    assert report.status_summary.startswith("2 pass")
    assert [advice.module for advice in report.advice if advice.topic == "operator"] == ["0", "2"]


@pytest.mark.parametrize("worker_count", ["0", pytest.param("2", marks=pytest.mark.sweep)])
def test_pytest_reports_claim_tests_and_direct_calls(run_command, run_python, tmp_path, worker_count):
    (tmp_path / "test_models.py").write_text(
        """
import fnocheck
import models

CLAIMS = ["model.diagonal", "model.batch"]

@fnocheck.parametrize_with_claims("models.py:build_first_mirrored", claims=CLAIMS, known="known.toml")
def test_claims(subject, check):
    check(subject)

def test_call():
    assert not fnocheck.check_model(*models.build_both_mirrored(), claims=CLAIMS, jobs=1)
""",
        encoding="utf-8",
    )
    arguments = ["--disable-plugin-autoload", "-p", "fnocheck", "-p", "xdist", "--assert=plain"]
    arguments += ["-n", worker_count, "--fnocheck-report", "out"]
    result = run_python(f"import pytest; pytest.main({arguments})", tmp_path)
    assert "2 passed, 1 xfailed" in result.stdout, result.stdout
    claim_report, call_report = map(read_report, sorted(tmp_path.glob("out/fnocheck-*")))
    assert (claim_report.verdict, call_report.verdict) == ("pass", "fail")
    assert claim_report.options.dtypes == ("float32",)
    assert any(advice.gain_map for advice in claim_report.advice)
