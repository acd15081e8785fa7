"""The presets of `fnocheck train lattice`, and the activation, loss and training points that they use."""

import pytest
import torch

from fnocheck import impl
from fnocheck.workflows.lattice import generated_data, reproduction
from fnocheck.workflows.lattice.datasets import Split
from fnocheck.workflows.lattice.options import LatticeOptions
from fnocheck.workflows.lattice.training import LatticeRun
from fnocheck.workflows.run_files import CHECKPOINT

SMALL_OPTIONS = {"dim": 1, "samples": 8, "test_samples": 2, "points": 32, "training_points": 16, "epochs": 2}
POINTS = impl.Lattice([1, 23], 128)


def create_quadratic_model(widths):
    torch.manual_seed(0)
    options = {"activation": "quadratic", "embedding": "sinusoidal", "complex_data": True}
    return impl.LatticeFNO(impl.hyperbolic_cross(2, 9), POINTS, widths=widths, **options)


def test_quadratic_model_satisfies_the_cauchy_riemann_equations():
    model = create_quadratic_model((3, 4, 4)).double()
    a, direction = torch.randn(2, 1, 1, POINTS.size, dtype=torch.complex128)
    real_derivative, imaginary_derivative = (
        torch.autograd.functional.jvp(model, a, step)[1] for step in (direction, 1j * direction)
    )
    assert real_derivative.norm() > 0.01
    torch.testing.assert_close(imaginary_derivative, 1j * real_derivative, rtol=0, atol=1e-13)


@pytest.mark.parametrize("layer_count", [2, 8, 32])
def test_new_quadratic_model_does_not_amplify_a_normalised_input(layer_count):
    model = create_quadratic_model((4,) * (layer_count + 1))
    a = torch.randn(16, 1, POINTS.size, dtype=torch.complex64)
    assert model(a).abs().max() < a.abs().max()


def test_norm_loss_is_the_mean_error_at_the_given_points():
    model = impl.LatticeFNO(impl.box(1, 1), impl.Grid([16]), widths=(2, 2), complex_data=True).double()
    points = impl.Grid([5])
    a, u = torch.randn(2, 3, 1, 5, dtype=torch.complex128)
    errors = (model(a, points) - u).abs().square().sum(dim=(1, 2)).sqrt()
    expected = errors.mean().item() * 3**0.5 / u.norm().item()
    schedule = impl.Schedule(epochs=1, batch=3, learning_rate=0.1)
    assert impl.lattice_trainer(model, a, u, schedule, points=points, loss="norm").run_epoch() == pytest.approx(
        expected
    )
    with pytest.raises(ValueError, match=r"loss must be .* got 'absolute'"):
        impl.lattice_trainer(model, a, u, schedule, points=points, loss="absolute")


def test_training_points_change_only_the_training_data():
    coarse, fine = (
        generated_data.generate_dataset(LatticeOptions(**SMALL_OPTIONS | {"training_points": size}))
        for size in (16, None)
    )
    assert coarse.points == fine.points
    assert torch.equal(coarse.create_pairs(Split.TEST).u, fine.create_pairs(Split.TEST).u)
    torch.testing.assert_close(coarse.create_pairs(Split.TRAINING).u, fine.create_pairs(Split.TRAINING).u[..., ::2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dim": 2, "points": 64, "training_points": 16}, "--training-points cannot be 16: .*no lattice of 16 points"),
        ({"preset": "fast", "grid": True}, "--training-points cannot be 128: with --grid, it must be an integer to"),
        ({"preset": "fast", "data": "pairs.npz"}, "--preset is for generated data"),
    ],
)
def test_incompatible_options_are_rejected(options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        LatticeRun.start(tmp_path, options, "cpu", overwrite=False)


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, "norm"), ({"optimiser": "adam"}, "squared"), ({"loss": "squared"}, "squared"), ({"data": "x"}, "squared")],
)
def test_default_loss_depends_on_the_optimiser_and_the_data(options, expected):
    assert LatticeOptions(**options).apply_defaults().loss == expected


def test_reproductions_use_the_squared_loss():
    for preset in reproduction.PRESETS.values():
        assert {job.options.loss for job in reproduction.list_jobs(preset, ["tables", "dimension"])} == {"squared"}


def test_explicit_options_override_a_preset_and_the_run_resumes(tmp_path):
    arguments = SMALL_OPTIONS | {"preset": "fast"}
    expected_losses = list(LatticeRun.start(tmp_path / "uninterrupted", arguments, "cpu", False).run_epochs())
    losses = list(LatticeRun.start(tmp_path / "resumed", arguments, "cpu", False).run_epochs(stop_after=1))
    run = LatticeRun.resume(tmp_path / "resumed", {"preset": "fast"}, "cpu")
    losses += run.run_epochs()
    assert (losses, len(losses)) == (expected_losses, 2)
    assert run.evaluate_model().history == [loss**2 for loss in losses]
    assert impl.load_lattice(tmp_path / "resumed" / CHECKPOINT).activation == "quadratic"


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("preset", "max_error", "max_parameter_count"), [("fast", 5.2e-3, 35_010), ("accurate", 2.9e-3, 90_000)]
)
def test_preset_reaches_its_error(preset, max_error, max_parameter_count, tmp_path):
    run = LatticeRun.start(tmp_path, {"preset": preset}, "cpu", overwrite=False)
    list(run.run_epochs())
    result = run.evaluate_model()
    assert (result.test_samples, result.test_points) == (4096, 4096)
    assert result.test_error <= max_error
    assert result.parameters <= max_parameter_count
