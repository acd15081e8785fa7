"""`fnocheck train picard`: accuracy, output files, resumption and invalid input."""

import json
import math
import re
import shutil
import zipfile
from unittest.mock import patch

import numpy as np
import pytest
import safetensors.torch
import torch

from fnocheck import impl
from fnocheck.workflows.picard.training import PicardRun
from fnocheck.workflows.run_files import CHECKPOINT, SAMPLES

SMALL_OPTIONS = {"samples": 48, "epochs": 12, "pieces": 32, "depth": 4, "steps": 4, "batch": 8}
ANGLES = "model.nonlinearity.angles"


def train_model(directory, stop_after=None, **options):
    """Generate fewer test samples and rollout blocks than the command, since solving for them is most of the cost."""
    with patch.multiple("fnocheck.workflows.picard.datasets", _TEST_SAMPLE_COUNT=48, ROLLOUT_BLOCK_COUNT=4):
        run = PicardRun.start(directory, options, "cpu", overwrite=False)
    list(run.run_epochs(stop_after))
    return run


@pytest.fixture(scope="module")
def trajectories():
    """Return the arrays of a data file for F = sin(2u), on 32 points at 21 times."""
    ball = impl.SobolevBall(impl.Torus(), (32,), smoothness=1, radius=1)
    u0 = impl.GaussianProcess(nu=None).sample(ball, 20, torch.Generator().manual_seed(0))
    u = impl.integrate(impl.Torus(), lambda u: torch.sin(2 * u), u0, 1, steps=40).on_grid()[:, ::2]
    return {"u": u.numpy(), "t": np.linspace(0, 1, 21), "x": np.arange(32) * (2 * math.pi / 32)}


def test_default_options_learn_f_and_write_all_files(run_cli, tmp_path):
    result = run_cli("train", "picard", cwd=tmp_path)
    directory = tmp_path / "fnocheck-picard"
    assert result.returncode == 0, result.stderr
    assert "epoch 40/40" in result.stdout
    plots = {"nonlinearity.png", "error_terms.png", "rollout.png"}
    assert {path.name for path in directory.iterdir()} == {CHECKPOINT, SAMPLES, "summary.json", *plots}
    assert all((directory / name).read_bytes().startswith(b"\x89PNG") for name in plots)
    summary = json.loads((directory / "summary.json").read_text(encoding="utf-8"))
    assert 100 * summary["test_risk"] <= summary["baseline_risk"]
    model = impl.load_picard(directory / CHECKPOINT)
    u = torch.linspace(-0.4, 0.4, 9, dtype=torch.float64)
    assert model.taper == "vallee-poussin"
    assert torch.allclose(model.nonlinearity(u), u - u**3, 0, 2e-3)


@pytest.mark.parametrize(
    "options",
    [
        {"operator": name}
        for name in ("dirichlet", "neumann", "robin", "singular", "delta", "variable", "fractional", "biharmonic")
    ]
    + [
        {"operator": '{"kind": "interval", "length": 2, "left": 0, "potential": [1, -1]}'},
        {"operator": "neumann", "dim": 2, "points": 12},
        {"nonlinearity": "100*sin(u)"},
        {"nonlinearity": "u - u^2", "kernel": "squared-exponential", "sensors": 63},
    ],
    ids=str,
)
def test_training_reduces_the_risk_on_every_operator(options, tmp_path):
    assert train_model(tmp_path, **SMALL_OPTIONS | options).evaluate_model().improvement >= 100


def test_default_horizon_is_limited_for_a_small_f(tmp_path):
    result = train_model(tmp_path, nonlinearity="u/1000", **SMALL_OPTIONS | {"steps": 8}).evaluate_model()
    assert (result.regime["horizon"], result.improvement >= 100) == (0.5, True)


def test_risk_bound_includes_the_reconstruction_error(tmp_path):
    runs = [train_model(tmp_path / str(count), 1, sensors=count, scattered=True, **SMALL_OPTIONS) for count in (4, 24)]
    sparse, dense = (run.evaluate_model() for run in runs)
    assert sparse.risk_terms["reconstruction"] > dense.risk_terms["reconstruction"] > dense.test_risk


def test_resumed_run_is_bitwise_equal_to_an_uninterrupted_one(tmp_path):
    uninterrupted = train_model(tmp_path / "uninterrupted", **SMALL_OPTIONS)
    train_model(tmp_path / "resumed", stop_after=5, **SMALL_OPTIONS)
    resumed = PicardRun.resume(tmp_path / "resumed", {"epochs": 12}, "cpu")
    assert len(list(resumed.run_epochs())) == 7
    first, second = (safetensors.torch.load_file(tmp_path / name / CHECKPOINT) for name in ("uninterrupted", "resumed"))
    assert first.keys() == second.keys()
    assert all(torch.equal(first[name], second[name]) for name in first)
    assert uninterrupted.evaluate_model() == resumed.evaluate_model()


@pytest.mark.parametrize(
    "save",
    [
        np.savez,
        np.savez_compressed,
        lambda path, u, t, x: np.savez(path, u=np.asfortranarray(u.astype(">f4")), t=t[:, None] + 7, notes="a title"),
    ],
    ids=["plain", "compressed", "float32, column order, a column of late times and another array"],
)
def test_f_is_learned_from_a_file_of_trajectories(save, trajectories, tmp_path):
    save(tmp_path / "data.npz", **trajectories)
    run = train_model(tmp_path / "out", data=str(tmp_path / "data.npz"), epochs=2)
    u = torch.linspace(-0.5, 0.5, 9, dtype=torch.float64)
    assert run.evaluate_model().improvement >= 100
    assert torch.allclose(run.model.nonlinearity(u), torch.sin(2 * u), 0, 0.02)


def test_samples_file_of_a_run_is_valid_training_data(shared_run_directory, tmp_path):
    assert train_model(tmp_path, data=str(shared_run_directory / SAMPLES), epochs=2).evaluate_model().improvement >= 100


def test_queries_may_have_noise_and_a_channel_axis(shared_run_directory, tmp_path):
    with np.load(shared_run_directory / SAMPLES) as file:
        noise = 1e-3 * np.random.default_rng(0).normal(size=file["u"].shape)
        np.savez(tmp_path / "data.npz", **dict(file) | {"u": (file["u"] + noise)[..., None], "u0": file["u0"][:, None]})
    model = train_model(tmp_path / "out", data=str(tmp_path / "data.npz"), epochs=1).model
    u = torch.linspace(-0.4, 0.4, 9, dtype=torch.float64)
    torch.testing.assert_close(model.nonlinearity(u), u - u**3, rtol=0, atol=0.02)
    assert model.operator.diffusion == pytest.approx(1, rel=0.05)


class CodeExecutingPickle:
    def __reduce__(self):
        return pytest.fail, ("reading the file ran code",)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda u, t, x: {"data": u}, "needs arrays named t and u, but has data"),
        (lambda u, t, x: {"u": np.array([CodeExecutingPickle()]), "t": t}, "Object arrays cannot be loaded"),
        (lambda u, t, x: {"u": u + 0j, "t": t}, "u must hold finite real numbers, but is complex128"),
        (lambda u, t, x: {"u": np.where(u > 0.5, np.nan, u), "t": t}, "u must hold finite real numbers"),
        (lambda u, t, x: {"u": u.transpose(0, 2, 1), "t": t}, "u must be (n, times, *grid)"),
        (lambda u, t, x: {"u": u, "t": t[::-1]}, "the times t must increase"),
        (lambda u, t, x: {"u": u[:1], "t": t}, "two trajectories or more"),
        (lambda u, t, x: {"u": 0 * u, "t": t}, "all 0"),
        (lambda u, t, x: {"u": u, "t": t, "x": x**2}, "x must be equally spaced"),
        (lambda u, t, x: {"u": u, "t": t, "x": x[:9]}, "shape (9,), which fits no spatial axis"),
        (lambda u, t, x: {"u": u, "t": t, "u0": -u[:, 0]}, "u0 differs from u[:, 0]"),
        (lambda u, t, x: {"u0": u[:, 0], "t": u[:, 0] ** 2, "u": u[:, 1]}, "x must be (n, q, d)"),
    ],
)
def test_invalid_data_are_rejected_before_any_file_is_written(corrupt, message, trajectories, tmp_path):
    np.savez(tmp_path / "data.npz", **corrupt(**trajectories))
    with pytest.raises(ValueError, match=re.escape(message)):
        train_model(tmp_path / "out", data=str(tmp_path / "data.npz"))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("corrupt", [lambda data: b"", lambda data: b"t,u\r\n0,1\r\n", lambda data: data[:5000]])
def test_error_names_a_file_that_is_not_an_archive(corrupt, trajectories, tmp_path):
    path = tmp_path / "data.npz"
    np.savez(path, **trajectories)
    path.write_bytes(corrupt(path.read_bytes()))
    with pytest.raises(ValueError, match=r"data\.npz cannot be read as (\.npz )?data"):
        train_model(tmp_path / "out", data=str(path))


def test_array_header_with_an_excessive_shape_is_rejected(tmp_path):
    with zipfile.ZipFile(tmp_path / "data.npz", "w") as archive:
        for name in ("u.npy", "t.npy"):
            with archive.open(name, "w") as file:
                np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": (2**50,)})
    with pytest.raises(ValueError, match="cannot be read"):
        train_model(tmp_path / "out", data=str(tmp_path / "data.npz"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"nonlinearity": "1 + u"}, "F(0) = 0"),
        ({"nonlinearity": "0"}, "F is 0"),
        ({"nonlinearity": "x*u"}, "x"),
        ({"operator": "sphere"}, "--operator must be JSON or one of torus"),
        ({"operator": '{"kind": "torus", "sides": 2}'}, "sides"),
        ({"operator": "robin", "dim": 2}, "the operator has dimension 1"),
        ({"horizon": 0.03}, "condition (17)"),
        ({"lipschitz": 0.5}, "--lipschitz 0.5 is below"),
        ({"bound": 1.0}, "must exceed C_S R"),
        ({"cutoff": 40}, "needs at least 2N+1 = 81 points"),
        ({"learning_rate": math.nan}, "--learning-rate"),
        ({"scattered": True}, "--scattered needs --sensors"),
        ({"diffusion": 2.0}, "--diffusion needs --data"),
        ({"length": (1.0, 2.0)}, "--length is one correlation length"),
        ({"data": "data.npz", "dim": 2}, "--dim is for generated data"),
        ({"samples": 2**20, "points": 2**20}, "above the limit"),
    ],
)
def test_invalid_options_are_rejected_before_any_file_is_written(options, message, tmp_path):
    with pytest.raises(ValueError, match=re.escape(message)):
        train_model(tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


@pytest.fixture(scope="module")
def shared_run_directory(tmp_path_factory):
    return train_model(tmp_path_factory.mktemp("shared_run_directory"), stop_after=1, **SMALL_OPTIONS).directory


@pytest.fixture
def run_directory(shared_run_directory, tmp_path):
    return shutil.copytree(shared_run_directory, tmp_path / "run")


def test_checkpoint_loads_in_its_stored_dtype(run_directory):
    assert impl.load_picard(run_directory / CHECKPOINT).nonlinearity.angles.dtype == torch.float64
    rewrite_checkpoint(run_directory / CHECKPOINT, lambda state: state | {ANGLES: state[ANGLES].float()})
    torch.set_default_dtype(torch.float64)
    try:
        assert impl.load_picard(run_directory / CHECKPOINT).nonlinearity.angles.dtype == torch.float32
    finally:
        torch.set_default_dtype(torch.float32)


def test_conflicting_options_leave_an_existing_run_unchanged(run_directory):
    expected_content = (run_directory / CHECKPOINT).read_bytes()
    with pytest.raises(ValueError, match="pass --resume, --overwrite or another --out"):
        train_model(run_directory, **SMALL_OPTIONS)
    with pytest.raises(ValueError, match="--depth cannot be 9: the run was started with 4"):
        PicardRun.resume(run_directory, {"depth": 9}, "cpu")
    with pytest.raises(ValueError, match="training would replace"):
        PicardRun.start(run_directory, {"data": str(run_directory / SAMPLES)}, "cpu", overwrite=True)
    assert (run_directory / CHECKPOINT).read_bytes() == expected_content


def test_resume_rejects_a_modified_samples_file(run_directory):
    np.savez(run_directory / SAMPLES, u=[0], t=[0])
    with pytest.raises(ValueError, match="is not the file that the checkpoint was trained on"):
        PicardRun.resume(run_directory, {}, "cpu")


def rewrite_checkpoint(path, transform_state=lambda state: state, **changes):
    with safetensors.safe_open(path, "pt") as file:
        metadata = file.metadata() | changes
    safetensors.torch.save_file(transform_state(safetensors.torch.load(path.read_bytes())), path, metadata)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), "is not a safetensors file"),
        (
            lambda path: rewrite_checkpoint(path, fnocheck_format="2"),
            "has checkpoint format 2, but this version reads format 1",
        ),
        (lambda path: rewrite_checkpoint(path, config="{}"), "has a bad configuration"),
        (lambda path: rewrite_checkpoint(path, lambda state: state | {ANGLES: torch.ones(3)}), "do not fit"),
    ],
)
def test_corrupt_checkpoint_is_rejected_with_the_cause(corrupt, message, run_directory):
    corrupt(run_directory / CHECKPOINT)
    with pytest.raises(ValueError, match=message):
        impl.load_picard(run_directory / CHECKPOINT)
