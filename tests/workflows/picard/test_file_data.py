"""`fnocheck train picard --data`: units, lengths, boundary conditions, and data that the model cannot represent."""

import json
import math
import re
from functools import cache

import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp

from fnocheck import impl
from fnocheck.impl.picard.identification import fitting
from fnocheck.workflows.picard.training import PicardRun
from fnocheck.workflows.run_files import CHECKPOINT

LENGTH = 7.0
DIFFUSION = 0.08
POINT_COUNT = 32
X = np.arange(POINT_COUNT) * LENGTH / POINT_COUNT
TIMES = np.linspace(0, 1, 21)


def compute_reaction(u):
    return u - u**3


@cache
def solve_equation(extra_term=None, duration=1, parity=0, lengths=(LENGTH,), grid=(POINT_COUNT,), count=12):
    """Return (count, 21, *grid) with 1% noise. A `parity` of 1 or -1 makes u even or odd about x = 0."""
    generator = np.random.default_rng(0)
    axes = tuple(range(1, len(grid) + 1))
    modes = np.meshgrid(*(np.fft.fftfreq(size, 1 / size) for size in grid), indexing="ij")
    waves = [2 * np.pi * mode / length for mode, length in zip(modes, lengths, strict=True)]

    def apply_symbol(symbol, u):
        return np.fft.ifftn(symbol * np.fft.fftn(u, axes=axes), axes=axes).real

    def compute_rate(time, state):
        u = state.reshape(u0.shape)
        extra = extra_term(time, u, apply_symbol(1j * waves[0], u)) if extra_term else 0
        return (apply_symbol(-DIFFUSION * sum(wave**2 for wave in waves), u) + compute_reaction(u) + extra).ravel()

    u0 = apply_symbol(sum(mode**2 for mode in modes) <= 9, generator.normal(size=(count, *grid)))
    u0 = u0 + parity * np.roll(u0[:, ::-1], 1, 1)
    u0 = u0 / np.abs(u0).max(axes, keepdims=True)
    solution = solve_ivp(compute_rate, (0, duration), u0.ravel(), t_eval=duration * TIMES, rtol=1e-6, atol=1e-8)
    u = np.moveaxis(solution.y.reshape(*u0.shape, -1), -1, 1)
    return u + 0.01 * u.std() * generator.normal(size=u.shape)


@pytest.fixture(autouse=True)
def fit_fewer_values(monkeypatch):
    monkeypatch.setattr(fitting, "VALUE_COUNT", 2**13)


@pytest.fixture
def start_run(tmp_path):
    """Return a function that saves arrays and starts a run on them."""

    def start_training(arrays, **options):
        np.savez(tmp_path / "data.npz", **{"t": TIMES} | arrays)
        return PicardRun.start(tmp_path / "out", {"data": str(tmp_path / "data.npz")} | options, "cpu", overwrite=False)

    return start_training


def assert_reaction(model, scale=1, time_scale=1, offset=0):
    """Assert that rho is within 0.02 of F, in the units of `compute_reaction`."""
    u = torch.linspace(-0.95, 0.95, 39, dtype=torch.float64)
    actual = model.nonlinearity(offset + scale * u).detach() * time_scale / scale
    torch.testing.assert_close(actual, compute_reaction(u), rtol=0, atol=0.02)


def test_command_learns_f_and_diffusion_with_several_blocks_per_time_step(run_cli, tmp_path):
    np.savez(tmp_path / "data.npz", u=solve_equation(duration=8)[:, :9], t=8 * TIMES[:9], x=X)
    arguments = ("train", "picard", "--out", "run")
    result = run_cli(*arguments, "--data", "data.npz", "--epochs", 2, "--stop-after", 1, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    result = run_cli(*arguments, "--resume", cwd=tmp_path)
    summary = json.loads((tmp_path / "run" / "summary.json").read_text(encoding="utf-8"))
    assert f"Learned diffusion {summary['diffusion']:.4g}" in result.stdout
    assert summary["diffusion"] == pytest.approx(DIFFUSION, rel=0.05)
    assert (summary["lengths"], summary["epochs_done"]) == ([pytest.approx(LENGTH)], 2)
    assert summary["regime"]["horizon"] < 0.2
    assert summary["improvement"] > 50
    model = impl.load_picard(tmp_path / "run" / CHECKPOINT)
    assert_reaction(model)

    new_model = impl.PicardFNO(
        impl.Torus(),
        model.regime,
        cutoff=model.cutoff,
        depth=model.depth,
        steps=model.steps,
        nonlinearity=impl.LipschitzReLU(model.regime.bound, model.regime.lipschitz, model.nonlinearity.pieces),
    ).double()
    new_model.load_state_dict(model.state_dict())
    u0 = torch.tensor(np.sin(2 * np.pi * X / LENGTH) / 2)
    assert torch.equal(new_model(u0), model(u0))


def test_missing_length_does_not_affect_f_and_is_reported(start_run):
    run = start_run({"u": solve_equation()[..., None]}, epochs=2, horizon=0.05)
    list(run.run_epochs())
    assert_reaction(run.model)
    assert run.model.operator.diffusion == pytest.approx(DIFFUSION * (2 * math.pi / LENGTH) ** 2, rel=0.05)
    assert "the length 6.283 was assumed" in run.dataset.fit.notes[0]
    assert float(run.dataset.training.t.max()) <= 0.05


@pytest.mark.parametrize(
    ("scale", "time_scale", "length_scale", "offset"), [(1e-6, 1e4, 1e-3, 0), (10, 1e-5, 1e4, 300)]
)
def test_units_of_u_t_and_x_are_arbitrary(scale, time_scale, length_scale, offset, start_run):
    u = offset + scale * solve_equation()
    x = length_scale * np.linspace(-LENGTH / 2, LENGTH / 2, POINT_COUNT + 1)
    run = start_run({"u": np.dstack([u, u[..., :1]]), "t": time_scale * (3 + TIMES), "x": x}, epochs=2)
    list(run.run_epochs())
    assert_reaction(run.model, scale, time_scale, offset)
    assert run.model.operator.lengths == pytest.approx((length_scale * LENGTH,))
    assert run.model.operator.diffusion == pytest.approx(DIFFUSION * length_scale**2 / time_scale, rel=0.05)


@pytest.mark.parametrize(
    ("options", "note"),
    [
        ({"length": (LENGTH,)}, "replace those of the file's coordinates, 32"),
        ({"length": (LENGTH,), "diffusion": DIFFUSION}, "replace"),
        ({"operator": json.dumps({"kind": "torus", "lengths": [LENGTH]})}, "replace"),
    ],
)
def test_explicit_length_overrides_the_coordinates(options, note, start_run):
    run = start_run({"u": solve_equation(), "x": np.arange(POINT_COUNT)}, **options)
    assert_reaction(run.model)
    assert run.model.operator.lengths == pytest.approx((LENGTH,))
    assert run.model.operator.diffusion == pytest.approx(DIFFUSION, rel=0 if "diffusion" in options else 0.05)
    assert note in run.dataset.fit.notes[0]


def test_missing_length_of_a_second_axis_is_fitted(start_run):
    u = solve_equation(lengths=(5, 3), grid=(16, 12), count=5)
    run = start_run({"u": u.transpose(1, 0, 3, 2), "x": np.arange(16) * 5 / 16}, axes="time,sample,y,x")
    assert_reaction(run.model)
    assert run.model.operator.lengths == pytest.approx((5, 3), rel=0.02)
    assert run.model.operator.diffusion == pytest.approx(DIFFUSION, rel=0.05)


@pytest.mark.parametrize(("parity", "operator"), [(1, "neumann"), (-1, "dirichlet")])
def test_non_periodic_data_are_rejected_and_the_advised_operator_is_accepted(parity, operator, start_run):
    arrays = {"u": solve_equation(parity=parity, lengths=(10,), grid=(48,))[..., :25], "x": np.linspace(0, 5, 25)}
    with pytest.raises(ValueError, match=f"not periodic along spatial axis 1.*--operator {operator}"):
        start_run(arrays)
    run = start_run(arrays, operator=operator)
    assert_reaction(run.model)
    assert run.model.operator.lengths == pytest.approx((5,))
    assert run.model.operator.diffusion == pytest.approx(DIFFUSION, rel=0.05)


def test_interval_takes_its_length_and_diffusion_from_the_options(start_run):
    u = solve_equation(parity=1, lengths=(10,), grid=(96,))[..., 1:48:2]
    options = {"operator": '{"kind": "interval", "left": 0, "right": 0}', "length": (5,)}
    assert_reaction(start_run({"u": u}, diffusion=DIFFUSION, **options).model)
    with pytest.raises(ValueError, match="The diffusion of an interval is not learned"):
        start_run({"u": u}, **options)


@pytest.mark.parametrize(
    ("extra_term", "message"),
    [
        (lambda t, u, slope: 0.1 * slope, "they contain advection"),
        (lambda t, u, slope: 0.3 * u * slope, "they contain nonlinear advection"),
        (lambda t, u, slope: 0.2 * np.sin(2 * np.pi * X / LENGTH), "a forcing that depends on x or t"),
        (lambda t, u, slope: -0.5 * np.roll(u, 1, axis=0), "a second species"),
        (lambda t, u, slope: 0.3 * t * u, "a reaction that changes with time"),
        (lambda t, u, slope: 0.1, "the data have a source term"),
    ],
)
def test_another_equation_is_rejected_with_the_cause(extra_term, message, start_run, tmp_path):
    with pytest.raises(ValueError, match=message):
        start_run({"u": solve_equation(extra_term), "x": X})
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("create_data", "options", "message"),
    [
        (lambda: np.random.default_rng(0).normal(size=(8, 21, 32)), {}, "explains almost nothing"),
        (lambda: np.ones((8, 21, 32)), {}, "u is 1.0 everywhere"),
        (
            lambda: np.exp(-TIMES)[:, None] * np.sin(2 * np.pi * X / LENGTH + np.arange(8)[:, None, None]),
            {},
            "do not separate diffusion from F",
        ),
        (
            lambda: np.stack([solve_equation(), -solve_equation()[::-1]], axis=2),
            {"axes": "sample,time,x,y"},
            "explains almost nothing|does not represent",
        ),
        (solve_equation, {"diffusion": 2 * DIFFUSION}, "they suggest another diffusion"),
        (solve_equation, {"lipschitz": 0.5}, "--lipschitz 0.5 is below"),
        (solve_equation, {"horizon": 1e-6}, "above the limit of 1024"),
        (solve_equation, {"length": (1, 2)}, "--length must have one value, or one for each of the 1 axes"),
    ],
)
def test_data_that_contradict_the_model_or_the_options_are_rejected(create_data, options, message, start_run):
    with pytest.raises(ValueError, match=message):
        start_run({"u": create_data(), "x": X}, **options)


@pytest.mark.parametrize("has_file", [False, True])
def test_advised_horizon_is_accepted(has_file, start_run, tmp_path):
    def start_training(horizon):
        if has_file:
            return start_run({"u": solve_equation()}, horizon=horizon)
        return PicardRun.start(tmp_path, {"horizon": horizon, "samples": 2, "points": 8}, "cpu", overwrite=False)

    with pytest.raises(ValueError, match=r"condition \(17\)") as error:
        start_training(5)
    horizon = float(re.search(r"pass --horizon (\S+)", str(error.value))[1])
    assert start_training(horizon).model.regime.horizon == horizon


def test_noise_around_an_unstable_root_does_not_bias_f(start_run):
    """Bumps on the background u = 0, which is an equilibrium at which the equation amplifies any noise."""
    x = torch.arange(64, dtype=torch.float64) / 64
    u0 = torch.linspace(0.3, 0.95, 12)[:, None] * torch.exp(-(((x - 0.5) / 0.05) ** 2))
    u = impl.integrate(impl.Torus(lengths=(1,), diffusion=5e-4), compute_reaction, u0, 3, steps=20).on_grid().numpy()
    run = start_run({"u": u + 0.003 * np.random.default_rng(0).normal(size=u.shape), "t": 3 * TIMES})
    values = torch.linspace(*run.dataset.fit.value_range, 101, dtype=torch.float64)
    torch.testing.assert_close(run.model.nonlinearity(values), compute_reaction(values), rtol=0, atol=0.02)
