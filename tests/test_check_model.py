"""`check_model` and `compare_models` on objects of the calling process."""

import ctypes
import os
import random
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import fnocheck
from fnocheck.properties.mutants.baseline_subjects.fno import build_model

FAST_CLAIMS = ["model.batch", "model.diagonal"]


class Wrapper(nn.Module):
    """Applies `transform` to the input of a correct FNO."""

    def __init__(self, transform):
        super().__init__()
        self.fno, self.example_input = build_model()
        self.transform = transform

    def forward(self, x):
        return self.fno(self.transform(x))


def check_wrapper(transform, **options):
    model = Wrapper(transform)
    return fnocheck.check_model(model, model.example_input, **{"claims": FAST_CLAIMS, "device": "cpu"} | options)


def loop_forever(x):
    while True:
        pass


def raise_error(x):
    raise NotImplementedError("no kernel")


def read_random_states():
    return random.getstate(), np.random.get_state()[1].tobytes(), torch.get_rng_state().tolist()


@pytest.mark.filterwarnings("error")
def test_correct_model_passes_and_the_caller_is_unchanged(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, example_input = build_model()
    states = read_random_states()
    thread_variable = os.environ.get("MKL_NUM_THREADS")
    with torch.no_grad():
        report = fnocheck.check_model(model.train(), example_input)
    report.assert_passed()
    assert repr(report).startswith("<Report: pass (")
    assert {claim.id: claim.status for claim in report.claims}["model.gradient"] == "pass"
    operators = [advice.module for advice in report.advice if advice.topic == "operator"]
    assert operators == ["blocks.0.spectral", "blocks.1.spectral"]
    assert model.training
    assert all(parameter.grad is None for parameter in model.parameters())
    assert read_random_states() == states
    assert (os.environ.get("MKL_NUM_THREADS"), list(tmp_path.iterdir())) == (thread_variable, [])


def test_failed_report_is_false_and_its_assertion_names_the_fault():
    report = check_wrapper(lambda x: x - x.mean())
    assert report.exit_code == 1
    assert not report
    with pytest.raises(AssertionError, match="fail: The output depends on the batch"):
        report.assert_passed()


@pytest.mark.parametrize(
    ("transform", "cause"),
    [
        (raise_error, "raises NotImplementedError: no kernel"),
        (lambda x: sys.exit(0), "raises SystemExit: 0"),
        (lambda x: os._exit(0), "exit code 0"),
        (lambda x: ctypes.string_at(0), f'Segmentation fault) at File "{__file__}"'),
        (lambda x: x * torch.nan, "288 NaN among 288 values, which first appear in the root module"),
        (loop_forever, "in loop_forever"),
    ],
)
def test_failing_example_is_an_error_of_every_claim(transform, cause):
    report = check_wrapper(transform, claims=(), timeout=1 if transform is loop_forever else None)
    assert report.exit_code == 2
    assert cause in report.problem
    assert {(claim.status, cause in claim.message) for claim in report.claims} == {("error", True)}


def test_no_claim_starts_after_a_hang(tmp_path):
    log_path = tmp_path / "hangs"

    def hang_on_other_shapes(x):
        if x.shape != (2, 2, 12, 12):
            with log_path.open("a") as file:
                file.write("x")
            threading.Event().wait()
        return x

    report = check_wrapper(hang_on_other_shapes, claims=(), timeout=2, jobs=1)
    assert report.exit_code == 2
    assert log_path.read_text() == "x"
    assert report.claims[-1].message.startswith("the run stopped, since a call hangs")


@pytest.mark.skipif(sys.platform != "linux" or torch.accelerator.is_available(), reason="the workers are not forked")
def test_forked_model_need_not_be_picklable():
    model, example_input = build_model()
    nn.utils.parametrizations.weight_norm(model.lifting)
    fnocheck.check_model(model, example_input, claims="model.batch").assert_passed()


def test_pickled_model_needs_no_importable_class_and_an_unpicklable_one_is_rejected(run_cli, monkeypatch):
    monkeypatch.setattr("fnocheck.runner.model_transfer._can_fork", lambda target: False)
    assert check_wrapper(lambda x: x - x.mean(), claims="model.batch", jobs=1).exit_code == 1
    lock = threading.Lock()
    with pytest.raises(ValueError, match=r"cannot be sent to a worker process: .*lock.*; pass the name"):
        check_wrapper(lambda x: x * lock.locked())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((nn.Identity, torch.ones(4)), "model must be an instance, got the class Identity"),
        (({}, torch.ones(4)), "model must be a torch or JAX module or function, got dict"),
        ((nn.Identity(),), "example_input must be a non-empty array.*got None"),
        ((nn.Identity(), (2, 1, 8)), r"example_input must be .* got \(2, 1, 8\)"),
        ((nn.Identity(), torch.ones(0, 4)), "example_input must be a non-empty array"),
        ((f"{__file__}:build_model", torch.ones(4)), "example_input must be None if the model is a name"),
        ((Path("model.onnx"), torch.ones(4)), "only the candidate"),
    ],
)
def test_invalid_argument_is_rejected(arguments, message):
    with pytest.raises(ValueError, match=message):
        fnocheck.check_model(*arguments)


def test_comparison_names_the_model_that_fails_on_the_example():
    model, example_input = build_model()
    report = fnocheck.compare_models(model, Wrapper(raise_error), example_input)
    assert report.exit_code == 2
    assert "the candidate raises NotImplementedError" in report.problem


def test_gradients_are_checked_after_a_compiled_training_step(run_python, tmp_path):
    code = """
import torch, fnocheck
from fnocheck.properties.mutants.baseline_subjects.fno import build_model
torch.compile(torch.sin, backend="aot_eager")(torch.ones((), requires_grad=True)).backward()
fnocheck.check_model(*build_model(), claims="model.gradient", jobs=1).assert_passed()
"""
    result = run_python(code, tmp_path)
    assert result.returncode == 0, result.stdout
