"""`certify_risk`, and the data of the training workflows that it accepts or rejects."""

import numpy as np
import pytest
import torch

import fnocheck
from fnocheck import impl
from fnocheck.properties.studies.lattice.problem import Problem
from fnocheck.workflows.lattice import generated_data
from fnocheck.workflows.lattice.datasets import Split
from fnocheck.workflows.lattice.risk import certify_field_risk
from fnocheck.workflows.lattice.training import LatticeRun
from fnocheck.workflows.picard.training import PicardRun

LOSSES = np.random.default_rng(0).exponential(size=300)
INPUTS = np.random.default_rng(1).normal(size=(300, 8))


def test_threshold_from_other_data_uses_every_sample():
    certificate = fnocheck.certify_risk(torch.tensor(LOSSES), torch.tensor(INPUTS), threshold=10)
    assert certificate.calibration_count == 0
    assert LOSSES.mean() < certificate.clipped_mean_bound < 1.3 * LOSSES.mean()
    assert certificate.exceedance_bound == pytest.approx(1 - 0.05 ** (1 / 300))
    assert "P(X > tau) <= 9.937e-03" in str(certificate)


def test_too_few_samples_give_no_quantile():
    assert fnocheck.certify_risk(LOSSES[:299], quantile=0.99).quantile_bound == LOSSES[:299].max()
    assert "no bound on the 99% quantile, which needs 299" in str(fnocheck.certify_risk(LOSSES[:298], quantile=0.99))


@pytest.mark.parametrize(("loss", "exceedance_bound"), [(0.0, 1 - 0.05 ** (1 / 75)), (np.inf, 1)])
def test_extreme_losses_round_trip_through_json(loss, exceedance_bound):
    certificate = fnocheck.certify_risk([loss] * 100)
    assert (certificate.quantile_bound, certificate.exceedance_bound) == (loss, pytest.approx(exceedance_bound))
    assert fnocheck.RiskCertificate.model_validate_json(certificate.model_dump_json()) == certificate
    assert "100 held-out samples" in str(certificate)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"losses": [1, np.nan]}, "got nan for sample 1"),
        ({"losses": []}, "losses must be real with shape"),
        ({"quantile": 95}, "quantile must be strictly between 0 and 1, got 95"),
        ({"inputs": INPUTS[:5]}, "inputs must have 300 samples"),
        ({"used_inputs": [INPUTS]}, "compared with inputs, which is None"),
        ({"inputs": INPUTS, "used_inputs": [INPUTS[:, :4]]}, "each set in used_inputs"),
        ({"inputs": INPUTS, "used_inputs": INPUTS[7:9]}, "sample 7 is also in the data that trained"),
    ],
)
def test_invalid_argument_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        fnocheck.certify_risk(**{"losses": LOSSES} | arguments)


def test_test_set_of_the_lattice_paper_is_rejected():
    problem = Problem(dim=1)
    coefficients, _ = generated_data.solve_split(problem, Split.TEST, 64)
    fields = impl.evaluate(problem.create_field().modes, coefficients, impl.Grid([16]))
    with pytest.raises(ValueError, match="points of a lattice"):
        fnocheck.certify_risk(LOSSES[:64], fields)


def test_model_that_predicts_zero_has_the_loss_one():
    model = impl.LatticeFNO(impl.hyperbolic_cross(1, 9), impl.Grid([16]), widths=(1, 1), complex_data=True)
    for parameter in model.parameters():
        parameter.detach().zero_()
    assert certify_field_risk(model, Problem(dim=1), 64).certificate.quantile_bound == pytest.approx(1)
    assert "not elliptic" in certify_field_risk(model, Problem(dim=1, eta=2), 64).withheld


@pytest.mark.parametrize(
    ("a", "u", "reason"),
    [
        (INPUTS, 2 * INPUTS, None),
        (np.tile(INPUTS[:150], (2, 1)), INPUTS, "not independent"),
        (INPUTS[:-1], INPUTS[1:], "windows of one trajectory"),
        (INPUTS.cumsum(axis=0), INPUTS, "consecutive samples"),
    ],
)
def test_lattice_run_certifies_only_a_file_of_independent_samples(a, u, reason, tmp_path):
    np.savez(tmp_path / "data.npz", a=a[:, None], u=u[:, None])
    options = {"data": str(tmp_path / "data.npz"), "widths": (1, 1), "epochs": 1}
    run = LatticeRun.start(tmp_path / "run", options, "cpu", overwrite=False)
    result = run.evaluate_model().held_out_risk
    assert result.certificate.sample_count == 30 if reason is None else reason in result.withheld


def write_trajectories(path, is_one_trajectory=False, scale=1):
    """Write 20 exact solutions of u_t = u_xx - u, or 20 overlapping windows of one."""
    random = np.random.default_rng(0)
    t = np.arange(8) / 16
    wavenumbers = np.arange(3)[:, None]
    amplitudes = random.normal(size=(1 if is_one_trajectory else 20, 1, 3, 2)) @ [[1], [1j]]
    times = (np.arange(20)[:, None] / 16 * is_one_trajectory + t)[..., None, None]
    waves = np.exp(2j * np.pi * wavenumbers * np.arange(16) / 16 - (1 + wavenumbers**2) * times)
    np.savez(path, u=scale * (amplitudes * waves).real.sum(axis=2), t=t)
    return str(path)


@pytest.mark.parametrize(("scale", "reason"), [(0.5, None), (1, "have the same input"), (2, "chose the model's R")])
def test_picard_test_file_must_not_influence_the_model(scale, reason, tmp_path):
    options = {
        "data": write_trajectories(tmp_path / "data.npz"),
        "test_data": write_trajectories(tmp_path / "test.npz", scale=scale),
    }
    dependence = PicardRun.start(tmp_path / "run", options, "cpu", overwrite=False).dataset.held_out.dependence
    assert dependence is None if reason is None else reason in dependence


@pytest.mark.parametrize("is_one_trajectory", [False, True])
def test_picard_run_counts_each_trajectory_of_a_file_once(is_one_trajectory, tmp_path):
    write_trajectories(tmp_path / "data.npz", is_one_trajectory)
    run = PicardRun.start(tmp_path / "run", {"data": str(tmp_path / "data.npz"), "epochs": 1}, "cpu", overwrite=False)
    list(run.run_epochs())
    result = PicardRun.resume(tmp_path / "run", {}, "cpu").evaluate_model()
    assert result.test_samples > 4
    if is_one_trajectory:
        assert "windows of one trajectory" in result.held_out_risk.withheld
    else:
        assert result.held_out_risk.certificate.sample_count == 4


def test_losses_in_decreasing_order_are_rejected_unless_the_threshold_is_given():
    losses = np.sort(np.random.default_rng(0).exponential(size=(112, 1)), axis=0)[::-1]
    with pytest.raises(ValueError, match="the first 28 losses are larger than the others"):
        fnocheck.certify_risk(losses)
    assert fnocheck.certify_risk(losses, threshold=10.0).clipped_mean_bound > losses.mean()
    assert fnocheck.certify_risk(np.ones(1000)).quantile_bound == 1
