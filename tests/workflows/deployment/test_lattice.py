"""`evaluate`, `predict` and `export` for checkpoints of `train lattice`."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch

import fnocheck
from fnocheck import impl
from fnocheck.impl.lattice.product_points import find_axis_coordinates
from fnocheck.output import lock_directory
from fnocheck.workflows.deployment import export
from fnocheck.workflows.deployment.checkpoints import load_predictor
from fnocheck.workflows.deployment.evaluation import evaluate_batches
from fnocheck.workflows.deployment.interpolation import compute_positions, interpolate_field
from fnocheck.workflows.deployment.predictor import EvaluationBatch

SMALL_MODEL = ("--epochs", 1, "--widths", "3,3", "--projection-widths", 4)


@pytest.fixture(scope="module")
def directory(tmp_path_factory, run_cli):
    """A run on pairs with their own keys, and a run on trajectories."""
    directory = tmp_path_factory.mktemp("deployment")
    random = np.random.default_rng(0)
    a = random.normal(size=(12, 12, 14)).astype(np.float32)
    np.savez(directory / "pairs.npz", source=a, response=a.cumsum(1))
    np.savez(directory / "inputs.npz", source=a[:5])
    u = random.normal(size=(6, 1, 16)) * 0.9 ** np.arange(4)[:, None]
    np.savez(directory / "trajectories.npz", u=u, t=np.arange(4) / 4)
    keys = ("--input-key", "source", "--target-key", "response", "--padding", 0.25)
    for name, options in (("pairs", keys), ("trajectories", ())):
        arguments = ("--data", f"{name}.npz", "--out", name, *SMALL_MODEL, *options)
        result = run_cli("train", "lattice", *arguments, cwd=directory)
        assert result.returncode == 0, result.stderr
    return directory


@torch.no_grad()
def call_model(run_directory, a):
    return impl.load_lattice(run_directory / "checkpoint.safetensors")(torch.as_tensor(a).float()[:, None])[
        :, 0
    ].numpy()


def run_prediction(run_cli, directory, *arguments):
    result = run_cli("predict", *arguments, "--out", "predictions.npz", cwd=directory)
    assert result.returncode == 0, result.stderr
    return dict(np.load(directory / "predictions.npz"))


def test_evaluate_reports_the_mean_of_the_relative_errors(directory, run_cli):
    result = run_cli("evaluate", "pairs/checkpoint.safetensors", "--data", "pairs.npz", "--json", cwd=directory)
    evaluation = json.loads(result.stdout)
    data = np.load(directory / "pairs.npz")
    differences = call_model(directory / "pairs", data["source"]) - data["response"]
    errors = np.linalg.norm(differences, axis=(1, 2)) / np.linalg.norm(data["response"], axis=(1, 2))
    assert evaluation["relative_error"] == pytest.approx(errors.mean(), rel=1e-5)
    assert evaluation["quantiles"]["0.5"] == pytest.approx(np.median(errors), rel=1e-5)
    assert evaluation["worst_samples"] == np.argsort(-errors)[:3].tolist()
    assert sum(evaluation["spectrum"]["error"]) == pytest.approx(np.mean(differences**2), rel=1e-5)
    file_names = {path.name for path in (directory / "fnocheck-evaluation").iterdir()}
    assert file_names == {"evaluation.json", "error_spectrum.png", "worst_samples.png"}


def test_a_time_step_is_evaluated_on_its_own_arrays(directory, run_cli):
    u = np.load(directory / "trajectories.npz")["u"]
    np.savez(directory / "no_times.npz", a=u[:, 0], u=u)
    result = run_cli("evaluate", "trajectories", "--data", "no_times.npz", "--json", cwd=directory)
    inputs, targets = u[:, :-1].reshape(-1, 16), u[:, 1:].reshape(-1, 16)
    errors = np.linalg.norm(call_model(directory / "trajectories", inputs) - targets, axis=1)
    assert json.loads(result.stdout)["sample_errors"] == pytest.approx(
        errors / np.linalg.norm(targets, axis=1), rel=1e-4
    )


def test_evaluate_does_not_lock_its_directory_while_it_predicts(directory, run_cli, tmp_path, monkeypatch):
    def evaluate_under_lock(*arguments):
        with lock_directory(tmp_path):
            return evaluate_batches(*arguments)

    monkeypatch.setattr("fnocheck.workflows.deployment.evaluation.evaluate_batches", evaluate_under_lock)
    result = run_cli("evaluate", "trajectories", "--data", "trajectories.npz", "--out", tmp_path, cwd=directory)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("points", [impl.Grid([12, 10]), impl.Lattice([1, 13], 89)])
def test_the_error_of_one_mode_is_in_its_shell(points):
    error = torch.cos(2 * torch.pi * points.coordinates() @ torch.tensor([3.0, -1.0]).double())[None, None]
    targets = torch.cat([torch.ones_like(error), torch.zeros_like(error)])
    evaluation, _ = evaluate_batches([EvaluationBatch(targets + error, targets, points, ["channel 0"])], [])
    assert evaluation.spectrum.error[3] == pytest.approx(0.5)
    assert evaluation.sample_errors == [pytest.approx(0.5**0.5), None]


def test_predict_needs_no_targets_and_refines_the_grid(directory, run_cli):
    expected = call_model(directory / "pairs", np.load(directory / "inputs.npz")["source"])
    u = run_prediction(run_cli, directory, "pairs", "--data", "inputs.npz")["u"]
    np.testing.assert_allclose(u, expected, atol=1e-5)
    offsets = impl.load_lattice(directory / "pairs/checkpoint.safetensors").domain.offsets
    first_x, first_y = (round(2 * offset) for offset in offsets)
    u = run_prediction(run_cli, directory, "pairs", "--data", "inputs.npz", "--resolution", "36,42")["u"]
    np.testing.assert_allclose(u[:, first_x::3, first_y::3], expected, atol=1e-4)


@pytest.mark.parametrize(
    "create_extra_arrays",
    [
        lambda a: {"response": a * np.nan},
        lambda a: {"response": a[:2]},
        lambda a: {"x": np.arange(6.0), "y": np.arange(7.0)},
    ],
    ids=["nan-targets", "fewer-targets", "coordinates"],
)
def test_predict_reads_only_the_inputs_on_a_grid_whose_axes_are_ambiguous(create_extra_arrays, directory, run_cli):
    a = np.load(directory / "inputs.npz")["source"][:, ::2, ::2]
    np.savez(directory / "coarse.npz", source=a, **create_extra_arrays(a))
    u = run_prediction(run_cli, directory, "pairs", "--data", "coarse.npz")["u"]
    np.testing.assert_allclose(u, call_model(directory / "pairs", a), atol=1e-5)


@pytest.mark.parametrize(("shape", "is_complex"), [((7, 9), False), ((7, 9), True), ((5, 6, 8), False)])
def test_sums_by_axis_agree_with_direct_sums(shape, is_complex):
    modes = impl.box(len(shape), 2)
    model = impl.LatticeFNO(modes, impl.Grid(shape), widths=(3, 3, 3), complex_data=is_complex).double()
    generator = torch.Generator().manual_seed(0)
    a = torch.randn(2, 1, *shape, dtype=torch.float64, generator=generator)
    axes = [3 * torch.rand(size, dtype=torch.float64, generator=generator) - 1 for size in shape]
    at = torch.stack(torch.meshgrid(axes, indexing="ij"), dim=-1)
    assert find_axis_coordinates(at, modes) is not None
    assert find_axis_coordinates(at.flip(-1), modes) is None
    with torch.no_grad():
        expected = model(a, at=at.flatten(0, -2), a_at=a.flatten(2))
        torch.testing.assert_close(model(a, at=at, a_at=a).flatten(2), expected, atol=1e-12, rtol=0)


def test_a_grid_too_coarse_for_the_modes_can_be_refined():
    model = impl.GridFNO(impl.box(1, 5), impl.Grid([16]), impl.GridDomain(padding=(0.25,), offsets=(0,)), widths=(3, 3))
    a = torch.randn(2, 1, 4, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(model(a, at=impl.Grid([4]), a_at=a), model(a))


@pytest.mark.parametrize(("key", "times", "t"), [("u", 0, [0, 1]), ("u0", 0, [0, 1]), ("u", slice(1), [0])])
def test_a_rollout_needs_only_initial_states(key, times, t, directory, run_cli):
    u = np.load(directory / "trajectories.npz")["u"]
    np.savez(directory / "initial.npz", **{key: u[:, times]}, t=t)
    predictions = run_prediction(run_cli, directory, "trajectories", "--data", "initial.npz", "--time", 0.25)
    expected = call_model(directory / "trajectories", u[:, 0])
    np.testing.assert_allclose(predictions["u"][:, 1].squeeze(), expected, atol=1e-5)


@pytest.mark.parametrize(("size", "new_size", "offset"), [(8, 13, 0), (9, 4, 0.5), (8, 8, 0.5)])
def test_periodic_interpolation_is_exact_on_resolved_modes(size, new_size, offset):
    def sample_wave(count):
        return torch.sin(6 * torch.pi * (torch.arange(count).double() + offset) / count + 1)[None, None]

    actual = interpolate_field(sample_wave(size), [compute_positions(size, new_size, offset)], [True])
    torch.testing.assert_close(actual, sample_wave(new_size))


def test_a_rollout_repeats_the_time_step(directory, run_cli):
    predictions = run_prediction(run_cli, directory, "trajectories", "--data", "trajectories.npz", "--time", 0.5)
    u0 = np.load(directory / "trajectories.npz")["u"][:, 0]
    expected = call_model(directory / "trajectories", call_model(directory / "trajectories", u0))
    assert predictions["t"].tolist() == [0, 0.25, 0.5]
    np.testing.assert_allclose(predictions["u"][:, -1], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            "predict trajectories --data trajectories.npz --time 0.3 --out u.npz",
            "multiple of the model's time step 0.25",
        ),
        ("predict pairs --data inputs.npz --time 1 --out u.npz", "trained on trajectories"),
        ("predict pairs --data inputs.npz --resolution 4,4,4 --out u.npz", "each of the model's 2 axes"),
        ("predict pairs --data inputs.npz --resolution 100000 --out u.npz", "above the limit"),
        ("predict pairs --data inputs.npz --out pairs.npz", "was not written by fnocheck"),
        ("predict pairs --data inputs.npz --out u.csv", "must end in .npz or .pt"),
        ("evaluate pairs --data trajectories.npz", r"the model was trained on Grid(shape=(12, 14))"),
        ("evaluate pairs.npz --data pairs.npz", "is not a safetensors file"),
        ("export pairs --out model.pt", "must end in .pt2 or .onnx"),
    ],
)
def test_invalid_use_names_its_cause_and_writes_nothing(arguments, message, directory, run_cli):
    modification_times = {path: path.stat().st_mtime_ns for path in directory.glob("*.*")}
    result = run_cli(*arguments.split(), cwd=directory)
    assert (result.returncode, message in result.stderr) == (2, True), result.stderr
    assert {path: path.stat().st_mtime_ns for path in directory.glob("*.*")} == modification_times


def test_a_file_that_prevents_the_check_is_reported_before_training(directory, tmp_path, run_cli):
    (tmp_path / "check").write_text("notes")
    result = run_cli("train", "lattice", "--data", directory / "trajectories.npz", "--check", "--out", tmp_path)
    assert (result.returncode, "is not a directory" in result.stderr) == (2, True)
    assert [path.name for path in tmp_path.iterdir()] == ["check"]


def test_an_export_that_differs_from_the_model_is_not_written(directory, run_cli, monkeypatch):
    trace_model = export._trace_model
    monkeypatch.setattr(
        export, "_trace_model", lambda model, example: trace_model(torch.nn.Sequential(model, torch.nn.Tanh()), example)
    )
    result = run_cli("export", "trajectories", "--out", "wrong.pt2", cwd=directory)
    assert result.returncode == 1
    assert not (directory / "wrong.pt2").exists()


@pytest.mark.sweep
def test_an_exported_program_runs_without_fnocheck(directory, run_cli):
    assert run_cli("export", "pairs", "--out", "model.pt2", "--resolution", 20, cwd=directory).returncode == 0
    code = (
        "import sys, torch; sys.modules['fnocheck'] = None; "
        "print(torch.export.load('model.pt2').module()(torch.ones(5, 1, 20, 20)).sum().item())"
    )
    output = subprocess.run([sys.executable, "-c", code], cwd=directory, capture_output=True, check=True).stdout
    assert float(output) == pytest.approx(call_model(directory / "pairs", np.ones((5, 20, 20))).sum(), rel=1e-4)


@pytest.mark.sweep
def test_a_complex_model_on_a_lattice_is_checked_and_exported(tmp_path, run_cli):
    sizes = ("--z", "1,721", "--points", 128, "--samples", 8, "--test-samples", 8, "--widths", "3,3", "--epochs", 1)
    assert "Check of the model: pass" in run_cli("train", "lattice", *sizes, "--check", "--out", tmp_path).stdout
    assert "float32 (batch, 1, 128, 2)" in run_cli("export", tmp_path, "--out", tmp_path / "model.onnx").stdout


def test_the_check_after_training_covers_the_spectral_operators(directory):
    claims = ["model.channels", "model.diagonal", "model.precision", "model.oracle"]
    report = fnocheck.check_model(*load_predictor(directory / "pairs").create_example(None), claims=claims, jobs=1)
    assert {claim.id: claim.status for claim in report.claims} == dict.fromkeys(claims, "pass")
