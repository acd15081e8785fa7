"""`certify_heat` and `fnocheck certify heat`. The claims `certificate.heat_*` check the float64 bounds themselves."""

import json

import numpy as np
import pytest
import torch

from fnocheck import certify_heat
from fnocheck.impl.certificates import heat_solver, series
from fnocheck.properties.certificate.heat_cases import RolloutCase, create_rollout

WAVE = np.cos(2 * np.pi * np.arange(8) / 8)
DECAY = np.array([[WAVE, np.exp(-1) * WAVE + 0.01]])
"""For F = 0 and the times 0 and 1, its error is 0.01 in both norms."""


def certify_case(case, **options):
    rollout = create_rollout(case)
    lengths = [2 * np.pi / np.sqrt(rate) for rate in rollout.rates]
    arguments = rollout.u[None], rollout.times, str(rollout.reaction)
    return certify_heat(*arguments, length=lengths, norm=case.norm, **options), rollout.errors


@pytest.mark.parametrize(
    "case",
    [
        RolloutCase("cubic", (8,), (0.01, 0.1), 1e-6, "sup", initial_time=5.0),
        RolloutCase("sine", (9,), error=1e-5),
        RolloutCase("linear", (6, 5), (0.001, 0.2), 1e-4, "sup", (0.25, 64.0, 1.0)),
        RolloutCase("logarithm", (5, 6, 5), error=1e-2),
        RolloutCase("bistable", (3,), (20.0, 20.0), 1e-6),
    ],
    ids=lambda case: case.kind,
)
def test_rigorous_bounds_contain_the_error_and_are_tight_at_every_time(case):
    bounds, errors = certify_case(case, rigorous=True)
    lower = bounds.lower_by_time[0, 1:]
    upper = bounds.upper_by_time[0, 1:]
    assert (bounds.is_rigorous, bounds.reasons) == (True, (None,))
    assert (lower <= errors[:, 1]).all()
    assert (errors[:, 0] <= upper).all()
    assert (upper <= 1.1 * lower).all()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("rigorous", [False, True])
def test_cuda_bounds_contain_the_error(rigorous):
    bounds, errors = certify_case(RolloutCase("rational", (8, 9), norm="sup"), rigorous=rigorous, device="cuda")
    assert bounds.reasons == (None,)
    assert bounds.lower[0] <= errors[-1, 1]
    assert errors[-1, 0] <= bounds.upper[0]


def test_samples_of_very_different_scales_are_each_tight():
    scales = np.array([1e-40, 1e40, 1.0])
    bounds = certify_heat(scales[:, None, None] * DECAY, [0, 1], "0")
    assert bounds.reasons == (None,) * 3
    assert (bounds.lower <= 0.01 * scales).all()
    assert (0.01 * scales <= bounds.upper).all()


def test_samples_on_both_sides_of_a_pole_are_certified_separately():
    u = np.array([[[1.0], [2.0]], [[-1.0], [-2.5]]])
    bounds = certify_heat(u, [0, 4], "1/u")
    assert (bounds.lower <= [1, 0.5]).all()
    assert (bounds.upper >= [1, 0.5]).all()
    assert bounds.reasons == (None, None)


@pytest.mark.parametrize("reaction", ["u^2 - u^3/1000", "u^2*(1 - (u/1000)^20)"])
def test_fast_growth_to_an_equilibrium_is_not_taken_for_a_singularity(reaction):
    bounds = certify_heat([[[1.0], [999.0]]], [0, 2], reaction)
    assert bounds.reasons == (None,)
    assert bounds.lower[0] <= 1 <= bounds.upper[0]


def test_a_proof_above_its_limit_falls_back_to_a_wider_interval(monkeypatch):
    monkeypatch.setattr("fnocheck.reference.certificates.series.MAX_PRODUCT_WORD_COUNT", 40)
    bounds, errors = certify_case(RolloutCase("bistable", (3,), (1.0,), 1e-6), rigorous=True)
    assert "above the limit of 40" in bounds.reasons[0]
    assert bounds.lower[0] <= errors[-1, 1]
    assert errors[-1, 0] <= bounds.upper[0] < np.inf


@pytest.mark.sweep
def test_a_diverging_bound_ends_the_solve_before_the_time_step_collapses():
    bounds = certify_heat([[WAVE] * 3], [0, 50, 100], "u - u^3")
    assert bounds.reasons[0].startswith("the error bound diverges")
    assert "amplifies errors" in bounds.reasons[0]


@pytest.mark.sweep
def test_a_proof_is_tight_for_a_large_error_near_an_unstable_equilibrium():
    u = np.zeros((1, 17, 64)) + np.linspace(0, 0.1, 17)[:, None]
    u[0, 0] = np.cos(2 * np.pi * np.arange(64) / 64) / 2
    bounds = certify_heat(u, np.arange(17), "u - u^3", rigorous=True)
    assert bounds.upper[0] <= 1.1 * bounds.lower[0]


def test_a_float32_tensor_that_requires_gradients_stands_for_its_exact_values():
    u = torch.tensor(DECAY, dtype=torch.float32, requires_grad=True)
    actual = certify_heat(u, torch.tensor([0, 1]), "0")
    expected = certify_heat(u.detach().double().numpy(), [0, 1], "0")
    assert (actual.lower, actual.upper) == (expected.lower, expected.upper)


@pytest.mark.parametrize("rigorous", [False, True])
def test_an_exact_prediction_has_a_small_bound_and_a_reason(rigorous):
    bounds = certify_heat([[[1.0, 1.0], [1.0, 1.0]]], [0, 1], "u - u^3", rigorous=rigorous)
    assert bounds.lower[0] == 0
    assert bounds.upper[0] < 1e-11
    assert "rounding level" in bounds.reasons[0]


@pytest.mark.parametrize(
    ("reaction", "cause"), [("log(u)", "domain of F"), ("abs(u)", "not analytic"), ("30*u", "amplifies errors")]
)
def test_a_missing_or_wide_bound_names_its_cause(reaction, cause):
    bounds = certify_heat([[WAVE, 0 * WAVE]], [0, 2], reaction, diffusion=40)
    assert cause in bounds.reasons[0]
    assert bounds.upper[0] > 1.05 * bounds.lower[0]


@pytest.mark.parametrize(
    ("module", "limit", "cause"),
    [(series, "MAX_POINT_COUNT", "a grid of"), (heat_solver, "MAX_VALUE_COUNT", "in total")],
)
def test_an_exceeded_limit_gives_no_bound_and_is_named(module, limit, cause, monkeypatch):
    monkeypatch.setattr(module, limit, 10)
    bounds = certify_heat(np.concatenate([DECAY] * 2), [0, 100], "u - u^3")
    assert np.isinf(bounds.upper).all()
    assert all(cause in reason for reason in bounds.reasons)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"u": DECAY[0]}, r"u must have the shape .* got \(2, 8\)"),
        ({"u": DECAY[:, :1], "t": [0]}, "at least 2 times"),
        ({"u": DECAY * np.nan}, "u must hold finite numbers"),
        ({"u": DECAY * 1j}, "u must hold real numbers"),
        ({"u": torch.zeros(()).expand(1, 2, 2**23)}, "above the limit"),
        ({"t": [0, 1, 2]}, r"t must have the shape \(2,\)"),
        ({"t": [1, 1]}, "t must increase"),
        ({"t": [0, np.nan]}, "t must increase"),
        ({"F": "u + x"}, "unknown name x"),
        ({"length": [1, 2]}, "length must have 1 entry"),
        ({"length": "-pi"}, "length must be a number in"),
        ({"diffusion": 0}, "diffusion must be a number in"),
        ({"norm": "h1"}, "norm must be one of"),
    ],
)
def test_invalid_arguments_are_rejected_with_the_cause(changes, cause):
    with pytest.raises(ValueError, match=cause):
        certify_heat(**{"u": DECAY, "t": [0, 1], "F": "0"} | changes)


@pytest.mark.parametrize(("max_error", "exit_code"), [(0.011, 0), (0.009, 1), (0.01, 3)])
def test_command_prints_json_and_compares_with_max_error(run_cli, tmp_path, max_error, exit_code):
    np.savez(tmp_path / "data.npz", u=np.stack([DECAY] * 3, axis=-1), t=[2, 3])
    options = "--F", "0", "--length", "pi,7", "--diffusion", "1/4", "--norm", "sup", "--max-error", max_error
    result = run_cli("certify", "heat", "--data", tmp_path / "data.npz", "--json", *options)
    output = json.loads(result.stdout)
    assert (result.returncode, output["times"]) == (exit_code, [2, 3])
    assert output["lower"][0] <= 0.01 <= output["upper"][0] <= 1.05 * output["lower"][0]


@pytest.mark.parametrize("flags", [(), ("--rigorous",)])
def test_command_gives_no_bound_after_a_blow_up(run_cli, tmp_path, flags):
    np.savez(tmp_path / "data.npz", u=np.ones((1, 3, 4), dtype=np.float32), t=[0, 0.5, 2])
    result = run_cli("certify", "heat", "--data", tmp_path / "data.npz", "--F", "u^2", "--json", *flags)
    output = json.loads(result.stdout)
    assert (result.returncode, output["upper"]) == (3, [None])
    assert output["lower_by_time"][0][1] <= 1 <= output["upper_by_time"][0][1]
    assert "may blow up" in result.stderr
