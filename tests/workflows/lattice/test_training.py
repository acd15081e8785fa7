"""`fnocheck train lattice` and `fnocheck reproduce`."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch
import torch

from fnocheck import impl
from fnocheck.properties.studies.lattice.problem import Problem
from fnocheck.workflows.lattice import generated_data, reproduction
from fnocheck.workflows.lattice.datasets import Split
from fnocheck.workflows.lattice.reproduction_report import write_reproduction
from fnocheck.workflows.lattice.training import LatticeRun
from fnocheck.workflows.run_files import CHECKPOINT

SMALL_OPTIONS = {
    "dim": 1,
    "samples": 61,
    "test_samples": 16,
    "points": 32,
    "widths": (2, 8, 8),
    "epochs": 40,
    "batch": 4,
}


def train_model(directory, stop_after=None, **options):
    run = LatticeRun.start(directory, options, "cpu", overwrite=False)
    list(run.run_epochs(stop_after))
    return run


def format_flags(options):
    values = {name: ",".join(map(str, value)) if isinstance(value, tuple) else value for name, value in options.items()}
    return [argument for name, value in values.items() for argument in (f"--{name.replace('_', '-')}", str(value))]


def test_command_reduces_the_error_and_stores_the_certificate_of_its_checkpoint(run_cli, tmp_path):
    result = run_cli("train", "lattice", *format_flags(SMALL_OPTIONS), cwd=tmp_path)
    directory = tmp_path / "fnocheck-lattice"
    assert result.returncode == 0, result.stderr
    assert {path.name for path in directory.iterdir()} == {CHECKPOINT, "summary.json", "history.png"}
    summary = json.loads((directory / "summary.json").read_text())
    _, solutions = generated_data.solve_split(Problem(dim=1), Split.TEST, 16)
    assert summary["test_error"] < float((solutions - solutions.mean(0)).norm() / solutions.norm()) / 3
    certificate = json.loads(run_cli("lattice", "certify", directory / CHECKPOINT, "--json").stdout)
    assert certificate == summary["certificate"] | {"held_out_risk": summary["held_out_risk"]}
    assert summary["held_out_risk"]["certificate"]["sample_count"] == summary["test_samples"]


@pytest.mark.parametrize(
    "options", [{}, {"optimiser": "adam", "decay": "plateau", "grid": True, "chebyshev": True, "eta": 0.1}]
)
def test_resumed_run_is_bitwise_equal_to_an_uninterrupted_one(options, tmp_path):
    options = SMALL_OPTIONS | {"epochs": 8} | options
    train_model(tmp_path / "uninterrupted", **options)
    train_model(tmp_path / "resumed", stop_after=3, **options)
    assert len(list(LatticeRun.resume(tmp_path / "resumed", {}, "cpu").run_epochs())) == 5
    first, second = (safetensors.torch.load_file(tmp_path / name / CHECKPOINT) for name in ("uninterrupted", "resumed"))
    assert first.keys() == second.keys()
    assert all(torch.equal(first[name], second[name]) for name in first)


def test_plateau_schedule_matches_reduce_lr_on_plateau():
    losses = [1 / min(epoch, 20) for epoch in range(1, 140)] + [0.01] * 60
    optimiser = torch.optim.SGD([torch.zeros(1)], lr=0.01)
    torch_scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimiser, factor=0.8, patience=50)
    schedule = impl.Schedule(epochs=200, batch=1, learning_rate=0.01, decay="plateau")
    for count, loss in enumerate(losses, 1):
        torch_scheduler.step(loss)
        assert schedule.compute_learning_rate(losses[:count], 0) == optimiser.param_groups[0]["lr"]
    assert schedule.compute_learning_rate(losses, 0) == pytest.approx(0.01 * 0.8**3)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("lattice", SMALL_OPTIONS | {"epochs": 2, "optimiser": "adam"}),
        ("picard", {"samples": 13, "batch": 6, "epochs": 2, "points": 16, "pieces": 4}),
    ],
)
def test_two_torchrun_processes_match_a_single_process(model, options, run_cli, tmp_path):
    """The last batch has one sample, so one process has an empty batch."""
    torchrun_command = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    arguments = ["train", model, *format_flags(options), "--out"]
    result = subprocess.run(
        [*torchrun_command, "-m", "fnocheck", *arguments, tmp_path / "two"], capture_output=True, text=True, timeout=600
    )
    assert (result.returncode, result.stdout.count("epoch 2/2")) == (0, 1), result.stderr
    assert run_cli(*arguments, tmp_path / "one").returncode == 0
    expected, actual = (safetensors.torch.load_file(tmp_path / name / CHECKPOINT) for name in ("one", "two"))
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-4)


def test_splits_have_no_sample_in_common():
    fields = torch.cat([generated_data.solve_split(Problem(dim=1), split, 16)[0] for split in Split])
    assert float(torch.pdist(torch.view_as_real(fields).flatten(1)).min()) > 1e-3


@pytest.mark.parametrize("on_lattice", [True, False])
def test_operator_is_learned_from_a_file(on_lattice, tmp_path):
    points = impl.Lattice([1, 3], 16) if on_lattice else impl.Grid([4, 5])
    modes = impl.box(2, 1)
    terms = torch.randn(100, 9, dtype=torch.complex128)
    a, u = (
        impl.evaluate(modes, coefficients, points)[:, None].numpy()
        for coefficients in (terms, terms / (1 + modes.square().sum(1)))
    )
    np.savez(
        tmp_path / "data.npz", **({"a": a, "u": 1e3 * u, "z": [1, 3]} if on_lattice else {"a": a.real, "u": u.real})
    )
    run = train_model(tmp_path / "out", data=str(tmp_path / "data.npz"), bound="1", widths=(4, 4), epochs=30, batch=8)
    assert run.evaluate_model().test_error < 0.05
    assert impl.load_lattice(tmp_path / "out" / CHECKPOINT).spectrum.points == points
    np.savez(tmp_path / "data.npz", a=a, u=a)
    with pytest.raises(ValueError, match="is not the file that the checkpoint was trained on"):
        LatticeRun.resume(tmp_path / "out", {}, "cpu")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"eta": 2.0}, "in the training data, the field of sample"),
        ({"samples": 100}, "a prime or a power of two, got 100"),
        ({"test_samples": 100}, "a prime or a power of two, got 100"),
        ({"samples": 2**20, "points": 2**20}, "above the limit"),
        ({"dim": 2, "z": (1, 721), "points": 64}, "take the same values"),
        ({"dim": 2, "points": 16}, "no lattice of 16 points"),
        ({"dim": 2, "grid": True}, "an integer to the power 2, got 32"),
        ({"widths": (4,)}, "the number of widths"),
        ({"data": "data.npz"}, "--dim is for generated data"),
    ],
)
def test_invalid_options_are_rejected_before_any_file_is_written(options, message, tmp_path):
    with pytest.raises(ValueError, match=re.escape(message)):
        train_model(tmp_path / "out", **SMALL_OPTIONS | options)
    assert not (tmp_path / "out").exists()


def test_interrupted_reproduction_resumes_without_repeating_an_epoch(tmp_path, monkeypatch):
    arguments = {"epochs": 2, "samples": 4, "test_samples": 2, "widths": (1, 1), "activation": "relu"}
    monkeypatch.setitem(
        reproduction.PRESETS, "short", reproduction.Preset("<b>", 1, arguments, arguments | {"field_bound": "4"})
    )
    monkeypatch.setattr(generated_data, "VALIDATION_SAMPLE_COUNT", 2)
    titles = []
    trained_runs = []

    def record_epochs(losses, *_):
        for _ in losses:
            trained_runs.append(titles[-1])
            if len(trained_runs) == 5:
                raise KeyboardInterrupt

    monkeypatch.setattr(reproduction, "print_line", titles.append)
    monkeypatch.setattr(reproduction, "show_epochs", record_epochs)
    with pytest.raises(KeyboardInterrupt):
        reproduction.run_reproduction("short", ["tables", "dimension"], tmp_path, "cpu")
    write_reproduction(reproduction.run_reproduction("short", ["tables", "dimension"], tmp_path, "cpu"), tmp_path)
    page = (tmp_path / "reproduction.html").read_text(encoding="utf-8")
    assert (len(trained_runs), len(set(trained_runs)), page.count("<img")) == (40, 20, 7)
    assert all(text in page for text in ("Table 1", "Table 2", "2.93e-02 ± 3.5e-04", "370850", "&lt;b&gt;"))


@pytest.fixture
def single_job(monkeypatch):
    """Reduce every preset to one small job."""
    options = SMALL_OPTIONS | {
        "samples": 4,
        "test_samples": 2,
        "widths": (1, 1),
        "epochs": 2,
        "activation": "relu",
        "seed": 0,
    }
    job = reproduction.Job("dimension", "FNO-HC-LAT", 9, options)
    monkeypatch.setattr(reproduction, "list_jobs", lambda preset, parts: [job])
    monkeypatch.setattr(generated_data, "VALIDATION_SAMPLE_COUNT", 2)
    return job


@pytest.mark.parametrize("changes", [{"dim": 2, "points": 64}, {"epochs": 3}, {"seed": 1}, {"grid": True}])
def test_a_reproduction_rejects_a_run_with_other_options(changes, single_job, run_cli, tmp_path):
    directory = tmp_path / "short" / single_job.name
    run = train_model(directory, **single_job.arguments | changes)
    (directory / "summary.json").write_text(run.evaluate_model().model_dump_json())
    result = run_cli("reproduce", "--out", tmp_path)
    assert result.returncode == 2
    assert f"does not hold a run of this preset: --{next(iter(changes))} cannot be" in result.stderr
    assert not (tmp_path / "reproduction.json").exists()


def test_a_reproduction_finishes_a_stopped_run_and_then_reuses_it(single_job, run_cli, tmp_path):
    directory = tmp_path / "short" / single_job.name
    run = train_model(directory, stop_after=1, **single_job.arguments)
    (directory / "summary.json").write_text(run.evaluate_model().model_dump_json())
    assert [run_cli("reproduce", "--out", tmp_path).stdout.count("epoch 2/2") for _ in range(2)] == [1, 0]
    assert json.loads((tmp_path / "reproduction.json").read_text())["dimension"][0]["runs"][0]["epochs_done"] == 2


@pytest.mark.parametrize("name", ["reproduction.json", "reproduction.html", "short/{job}/summary.json"])
def test_a_reproduction_does_not_overwrite_a_user_file(name, single_job, run_cli, tmp_path):
    path = tmp_path / name.format(job=single_job.name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text('{"format": 1}')
    assert "was not written by fnocheck" in run_cli("reproduce", "--out", tmp_path).stderr
    assert path.read_text() == '{"format": 1}'
