"""`fnocheck train lattice` on real data on a grid: padding, symmetries, test files and resuming."""

import json
import math
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch

from fnocheck import impl
from fnocheck.impl.lattice.domain_inference import add_symmetries, infer_domain
from fnocheck.properties.studies.lattice.certificate import certify
from fnocheck.workflows.lattice import configuration
from fnocheck.workflows.lattice.training import LatticeRun
from fnocheck.workflows.run_files import CHECKPOINT


def create_poisson_pairs(sample_count, size, seed=0):
    """Return f and the exact solution of -u'' = f with u(0) = u(1) = 0, at the points k / size, in odd units."""
    x = np.arange(size) / size
    k = np.arange(1, 5)[:, None]
    coefficients = np.random.default_rng(seed).normal(size=(sample_count, 4))
    solutions = (np.cos(np.pi * k * x) - 1 + (1 - (-1.0) ** k) * x) / (np.pi * k) ** 2
    return {"x": 300 + 50 * coefficients @ np.cos(np.pi * k * x), "y": 1e-4 * (coefficients @ solutions + x * (1 - x))}


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("poisson")
    np.savez(directory / "training.npz", **create_poisson_pairs(60, 16))
    torch.save(
        {key: torch.tensor(array) for key, array in create_poisson_pairs(9, 32, 1).items()}, directory / "test.pt"
    )
    return directory


def test_a_boundary_value_problem_is_padded_and_learned_at_any_resolution(data_directory, run_cli, tmp_path):
    files = ("--data", data_directory / "training.npz", "--test-data", data_directory / "test.pt")
    result = run_cli("train", "lattice", *files, "--widths", "8,8,8", "--epochs", 30, "--no-check", "--out", tmp_path)
    assert "not periodic, with padding by these fractions of the axes: 0.25" in result.stdout, result.stderr
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["padding"], summary["test_samples"], summary["test_points"]) == ([0.25], 9, 32)
    model = impl.load_lattice(tmp_path / CHECKPOINT)
    a, u = (values[:, None].float() for values in torch.load(data_directory / "test.pt").values())
    error = float(((model(a).detach() - u).norm(dim=2) / u.norm(dim=2)).mean())
    assert error == pytest.approx(summary["mean_test_error"], rel=1e-3)
    assert error < float(((u.mean(dim=0) - u).norm(dim=2) / u.norm(dim=2)).mean()) / 4
    with pytest.raises(ValueError, match="--embedding periodic"):
        certify(model)


@pytest.fixture
def symmetric_options(data_directory, monkeypatch):
    """The options of a small run whose pilot reports a reflection."""
    monkeypatch.setattr(configuration, "_MIN_PILOT_STEPS", 0)
    monkeypatch.setattr(
        configuration, "add_symmetries", lambda domain, *_: replace(domain, symmetries=(impl.Symmetry((0,)),))
    )
    return {"data": str(data_directory / "training.npz"), "widths": (2, 2), "epochs": 3}


def test_a_run_with_symmetries_resumes_exactly(symmetric_options, tmp_path):
    list(LatticeRun.start(tmp_path / "whole", symmetric_options, "cpu", overwrite=False).run_epochs())
    list(LatticeRun.start(tmp_path / "resumed", symmetric_options, "cpu", overwrite=False).run_epochs(1))
    run = LatticeRun.resume(tmp_path / "resumed", symmetric_options, "cpu")
    list(run.run_epochs())
    assert run.evaluate_model().symmetries == ("the reflection of axis 1",)
    expected, actual = (safetensors.torch.load_file(tmp_path / name / CHECKPOINT) for name in ("whole", "resumed"))
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_training_matches_the_cpu(symmetric_options, tmp_path):
    options = symmetric_options | {"optimiser": "adam"}
    runs = [LatticeRun.start(tmp_path / device, options, device, overwrite=False) for device in ("cpu", "cuda")]
    expected, actual = ([*run.run_epochs(), run.evaluate_model().test_error] for run in runs)
    assert actual == pytest.approx(expected, rel=1e-3)


@pytest.mark.sweep
def test_two_processes_that_read_their_own_parts_match_one(data_directory, run_cli, tmp_path):
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    options = ["--widths", "6,6", "--epochs", "52", "--optimiser", "adam", "--device", "cpu", "--no-check"]
    arguments = ["train", "lattice", "--data", data_directory / "training.npz", *options, "--out"]
    result = subprocess.run(
        [*torchrun, "-m", "fnocheck", *arguments, tmp_path / "two"], capture_output=True, text=True, timeout=600
    )
    assert (result.returncode, result.stdout.count("pilot model")) == (0, 1), result.stderr
    assert run_cli(*arguments, tmp_path / "one").returncode == 0
    expected, actual = (safetensors.torch.load_file(tmp_path / name / CHECKPOINT) for name in ("one", "two"))
    torch.testing.assert_close(actual["history"], expected["history"], rtol=1e-2, atol=0)


def test_one_trajectory_is_split_by_time(tmp_path):
    t = np.arange(21) / 20
    np.savez(tmp_path / "data.npz", u=np.sin(2 * np.pi * np.arange(16) / 16 - t[:, None])[None], t=t)
    run = LatticeRun.start(tmp_path / "run", {"data": str(tmp_path / "data.npz"), "epochs": 1}, "cpu", overwrite=False)
    assert [subset.indices.tolist() for subset in run.splits.values()] == [list(range(16)), [16, 17], [18, 19]]
    assert (run.metadata.is_time_step, run.config.domain.is_residual, run.config.domain.padding) == (True, True, (0,))
    assert "continue the trajectories" in run.evaluate_model().held_out_risk.withheld


@pytest.mark.parametrize(
    ("wave", "padding"),
    [
        (lambda x: torch.sin(2 * math.pi * x), 0),
        (lambda x: (torch.sin(2 * math.pi * x) > 0.3).float(), 0),
        (lambda x: torch.sin(math.pi * x), 0.25),
        (lambda x: torch.cos(math.pi * x), 0.25),
    ],
    ids=["smooth", "discontinuous", "kink", "jump"],
)
def test_only_an_axis_that_is_not_periodic_is_padded(wave, padding):
    x = torch.arange(32) / 32
    random = torch.rand(2, 40, 1, 1, 1, generator=torch.Generator().manual_seed(0))
    u = wave(x[:, None] + random[0] * (padding == 0)) * torch.cos(2 * math.pi * (x + random[1]))
    assert infer_domain(torch.ones_like(u), u).padding == (padding, 0)


@pytest.mark.parametrize(
    ("operator", "expected"),
    [
        (lambda a: a**2, [((0,), 1), ((1,), 1), ((0, 1), 1)]),
        (lambda a: a + a * (a.roll(1, 2) - a.roll(-1, 2)), [((0,), -1), ((1,), 1)]),
        (lambda a: a.roll((1, 2), (2, 3)), []),
    ],
    ids=["isotropic", "burgers", "advection"],
)
def test_only_the_symmetries_of_the_operator_are_confirmed(operator, expected):
    generator = torch.Generator().manual_seed(0)
    a = torch.randn(20, 1, 8, 8, generator=generator)
    u = operator(a)
    domain = add_symmetries(
        infer_domain(a, u), lambda a: operator(a) + 0.05 * torch.randn(a.shape, generator=generator), a, u
    )
    assert [(symmetry.axes, symmetry.sign) for symmetry in domain.symmetries] == expected


def test_picard_tests_on_a_second_file_with_another_key(run_cli, tmp_path):
    """The solutions of u_t = u_xx - u are exact."""
    t = np.arange(8) / 16
    k = np.arange(3)[:, None]
    waves = np.exp(2j * np.pi * k * np.arange(16) / 16 - (1 + k**2) * t[:, None, None])
    u = (np.random.default_rng(0).normal(size=(9, 1, 3, 2)) @ [[1], [1j]] * waves).real.sum(axis=2)
    torch.save({"heat": torch.tensor(u[:6]), "t": torch.tensor(t)}, tmp_path / "training.pt")
    np.savez(tmp_path / "test.npz", heat=u[6:, :5], t=t[:5])
    np.savez(tmp_path / "coarse.npz", heat=u[6:, :, ::2], t=t)
    arguments = (
        "train",
        "picard",
        "--data",
        "training.pt",
        "--input-key",
        "heat",
        "--epochs",
        1,
        "--no-check",
        "--test-data",
    )
    assert "must have the grid of --data, (16,), got (8,)" in run_cli(*arguments, "coarse.npz", cwd=tmp_path).stderr
    result = run_cli(*arguments, "test.npz", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    with np.load(tmp_path / "fnocheck-picard" / "samples.npz") as samples:
        np.testing.assert_array_equal(samples["rollout_u"][0], u[6, :5])
