"""`evaluate`, `predict` and `export` for checkpoints of `train picard`, against solutions of u_t = u_xx + u / 2."""

import json

import numpy as np
import pytest
import torch

from fnocheck import impl
from fnocheck.impl.data import picard_files
from fnocheck.impl.training.checkpoint import serialize_checkpoint
from fnocheck.workflows.picard.polynomial import fit_polynomial

TIMES = np.array([1, 1.1, 1.45, 2])


def compute_solution(amplitudes, times, size):
    x = np.arange(size) * (2 * np.pi / size)
    t = np.asarray(times)[:, None]
    return np.multiply.outer(amplitudes, np.exp(t / 2) + np.exp(-t / 2) * np.cos(x + 1))


@pytest.fixture
def directory(tmp_path):
    config = impl.PicardConfig(
        operator=impl.Torus(),
        regime=impl.Regime(radius=0.5, bound=2, lipschitz=1, horizon=0.25),
        schedule=impl.Schedule(epochs=1, batch=1, learning_rate=1),
        cutoff=3,
        depth=6,
        steps=8,
        pieces=4,
    )
    model = config.build_model()
    model.nonlinearity.set_slopes([0.5] * 4)
    (tmp_path / "checkpoint.safetensors").write_bytes(serialize_checkpoint(config, model.state_dict(prefix="model.")))
    np.savez(tmp_path / "data.npz", u=compute_solution([0.1, -0.2, 0.05], TIMES - 1, 16), t=TIMES)
    return tmp_path


@pytest.mark.parametrize("max_value_count", [2**25, 100], ids=["whole", "parts"])
def test_evaluate_rolls_out_every_sample_to_every_time(max_value_count, directory, run_cli, monkeypatch):
    monkeypatch.setattr(picard_files, "MAX_TRAJECTORY_VALUES", max_value_count)
    evaluation = json.loads(run_cli("evaluate", ".", "--data", "data.npz", "--json", cwd=directory).stdout)
    assert evaluation["sample_count"] == 3
    assert 0 < evaluation["relative_error"] < 1e-4


@pytest.mark.parametrize("size", [5, 16])
def test_predict_rolls_out_beyond_the_radius_on_another_grid(size, directory, run_cli):
    np.savez(directory / "initial.npz", u0=compute_solution([0.3, -0.1], [0], size)[:, 0])
    options = ("--time", 2.1, "--resolution", 21, "--out", "u.pt")
    result = run_cli("predict", ".", "--data", "initial.npz", *options, cwd=directory)
    assert "F is extrapolated" in result.stdout, result.stderr
    predictions = torch.load(directory / "u.pt")
    assert predictions["t"][[0, -1]].tolist() == [0, 2.1]
    np.testing.assert_allclose(predictions["u"], compute_solution([0.3, -0.1], predictions["t"], 21), atol=1e-4)


@pytest.mark.parametrize(("key", "times"), [("u0", 0), ("u", 0), ("state", 0), ("u", slice(1))])
def test_initial_states_are_predicted_at_the_times_and_nodes_of_their_file(key, times, directory, run_cli, monkeypatch):
    monkeypatch.setattr(picard_files, "MAX_TRAJECTORY_VALUES", 40)
    u = np.load(directory / "data.npz")["u"]
    u = np.concatenate([u, u[..., :1]], axis=-1)  # the end of the period is a node
    np.savez(directory / "initial.npz", **{key: u[:, times]}, t=TIMES)
    result = run_cli("predict", ".", "--data", "initial.npz", "--out", "u.npz", cwd=directory)
    assert result.returncode == 0, result.stderr
    np.testing.assert_allclose(np.load(directory / "u.npz")["u"], u, atol=1e-4)


def test_a_rollout_that_leaves_the_range_of_the_model_is_an_error(directory, run_cli):
    result = run_cli("predict", ".", "--data", "data.npz", "--time", 20, "--out", "u.npz", cwd=directory)
    assert result.returncode == 2
    assert "trained for values up to R = 0.5" in result.stderr
    assert not (directory / "u.npz").exists()


def test_an_onnx_file_has_double_precision(directory, run_cli):
    onnxruntime = pytest.importorskip("onnxruntime")
    model = impl.load_picard(directory / "checkpoint.safetensors")
    result = run_cli("export", ".", "--out", "model.onnx", "--resolution", 16, cwd=directory)
    assert result.returncode == 0, result.stderr
    u0 = compute_solution([0.1, 0.2, 0.6], [0], 16)[:, 0]
    (output,) = onnxruntime.InferenceSession(directory / "model.onnx").run(None, {"input": u0})
    np.testing.assert_allclose(output[:2], model(torch.from_numpy(u0[:2])).detach(), atol=1e-14)
    assert np.isnan(output[2]).all()


@pytest.mark.sweep
@pytest.mark.parametrize("options", [(), ("--dim", 2, "--points", 12), ("--operator", "dirichlet")])
def test_a_trained_model_passes_its_check(options, tmp_path, run_cli):
    result = run_cli("train", "picard", "--epochs", 2, "--samples", 8, *options, "--check", "--out", tmp_path)
    assert result.returncode == 0, result.stdout
    assert (tmp_path / "check" / "report.html").exists()


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda u: u - u**3 + 1e-3 * np.cos(40 * u), "1*u - 1*u**3"),
        (lambda u: 300 * u * (1 - u) * (u - 0.25), "-75*u + 375*u**2 - 300*u**3"),
        (lambda u: np.sin(12 * u), None),
    ],
)
def test_the_polynomial_has_the_fewest_terms_that_fit(function, expected):
    u = np.linspace(-1, 1, 257)
    polynomial = fit_polynomial(u, function(u))
    assert (polynomial and polynomial.expression) == expected
