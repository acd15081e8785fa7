"""`certify_elliptic` and its command on the inputs that the claims do not generate."""

import json

import numpy as np
import pytest
import torch

import fnocheck
from fnocheck.impl.certificates import elliptic_refinement, extrema, polynomials
from fnocheck.reference.balls import use_precision
from fnocheck.reference.certificates import elliptic as ball_elliptic
from fnocheck.reference.certificates.extrema import enclose_interpolant, enclose_sup_norm

X, Y = np.indices((15, 11)) / np.array([15, 11])[:, None, None]
SOLUTION = np.sin(2 * np.pi * X) * np.cos(2 * np.pi * Y)
COEFFICIENT = 2 + np.cos(2 * np.pi * X)
ERRORS = np.array([1e-1, 1e-3, 1e-6])
PREDICTIONS = SOLUTION + ERRORS[:, None, None] * np.sqrt(2) * np.cos(6 * np.pi * Y)
"""Their root mean square errors are `ERRORS`."""


def compute_load(a, u):
    """Return -div(a grad u) by spectral differentiation."""

    def differentiate(values, axis):
        wavenumbers = np.expand_dims(np.fft.fftfreq(u.shape[axis], 1 / u.shape[axis]), 1 - axis)
        return np.fft.ifft2(2j * np.pi * wavenumbers * np.fft.fft2(values))

    return np.real_if_close(-sum(differentiate(a * differentiate(u, axis), axis) for axis in range(2)), 1e6)


LOAD = compute_load(COEFFICIENT, SOLUTION)


def assert_encloses(bounds, errors, max_ratio=1.05):
    assert (bounds.lower <= errors).all()
    assert (errors <= bounds.upper).all()
    assert (bounds.upper <= max_ratio * bounds.lower).all()
    assert not any(bounds.reasons)


@pytest.fixture
def data_path(tmp_path):
    np.savez(tmp_path / "data.npz", a=np.stack([COEFFICIENT] * 3), f=LOAD, u=PREDICTIONS)
    return tmp_path / "data.npz"


@pytest.mark.parametrize("rigorous", [False, True])
@pytest.mark.parametrize(("norm", "factor"), [("l2", 1), ("h1", 6 * np.pi), ("sup", np.sqrt(2))])
def test_samples_that_finish_in_different_rounds_keep_their_order(norm, factor, rigorous):
    bounds = fnocheck.certify_elliptic(COEFFICIENT, LOAD, PREDICTIONS, norm=norm, rigorous=rigorous)
    assert_encloses(bounds, factor * ERRORS, 1.1 if rigorous else 1.05)


def test_batch_of_several_chunks_keeps_its_order(monkeypatch):
    monkeypatch.setitem(elliptic_refinement._CHUNK_MODE_COUNTS, "cpu", 2 * X.size)
    assert_encloses(fnocheck.certify_elliptic(COEFFICIENT, LOAD, PREDICTIONS), ERRORS)


@pytest.mark.parametrize(
    "device",
    ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))],
)
@pytest.mark.parametrize("rigorous", [False, True])
def test_float32_model_output_with_a_channel_axis_and_a_gradient(device, rigorous):
    a, f, u = (
        torch.tensor(field, dtype=torch.float32, device=device) for field in (COEFFICIENT, LOAD, PREDICTIONS[:2])
    )
    bounds = fnocheck.certify_elliptic(a[None], f[None], u[:, None].requires_grad_(), rigorous=rigorous)
    np.testing.assert_allclose([bounds.lower, bounds.upper], [ERRORS[:2]] * 2, rtol=0.025)


def test_coefficient_with_a_dominant_imaginary_part_converges():
    a = 0.05 + 2j * np.cos(2 * np.pi * (X + Y)) + 1j * np.sin(4 * np.pi * X)
    assert_encloses(fnocheck.certify_elliptic(a, compute_load(a, SOLUTION), PREDICTIONS[1:2]), ERRORS[1:2])


def test_each_invalid_sample_has_its_own_reason():
    a = np.stack([COEFFICIENT - 1.5, COEFFICIENT, COEFFICIENT, 1e-200 * COEFFICIENT, COEFFICIENT])
    f = np.stack([LOAD, LOAD + 1, LOAD, 1e200 * LOAD, LOAD])
    u = np.stack([PREDICTIONS[0]] * 5)
    u[2, 3, 4] = np.nan
    bounds = fnocheck.certify_elliptic(a, f, u)
    phrases = ("a is not elliptic", "f has a mean of magnitude 1,", "u has values that are not finite", "range")
    assert all(phrase in reason for phrase, reason in zip(phrases, bounds.reasons, strict=False))
    assert np.isfinite(bounds.upper).tolist() == [False] * 4 + [True]
    assert [bounds.get_exit_code(max_error) for max_error in (None, 1, 0.01)] == [3, 3, 1]


def test_exact_prediction_has_a_wide_interval_at_the_rounding_level():
    bounds = fnocheck.certify_elliptic(COEFFICIENT, LOAD, SOLUTION[None])
    assert bounds.lower[0] == 0
    assert 1e-16 < bounds.upper[0] < 1e-12
    assert "rounding" in bounds.reasons[0]


@pytest.mark.parametrize(("norm", "factor"), [("l2", 0.5), ("h1", np.sqrt(2) * np.pi), ("sup", 1)])
def test_proof_bounds_the_modes_of_a_that_it_does_not_multiply(monkeypatch, norm, factor):
    monkeypatch.setattr(ball_elliptic, "_TRIMMING_TOLERANCE", 10.0)
    f = compute_load(2, SOLUTION)
    v = np.fft.fftshift(np.fft.fft2(SOLUTION, norm="forward"))  # its residual is 0 for the mean of a
    expected = fnocheck.certify_elliptic(COEFFICIENT, f, SOLUTION[None], norm=norm).lower[0]
    lower, upper = ball_elliptic.enclose_elliptic_error(COEFFICIENT, f, SOLUTION, v, norm)
    assert lower < 0.01 * factor < expected <= upper < np.inf


@pytest.mark.parametrize("shape", [(7, 6), (6, 8), (3, 5, 3)])
def test_ball_interpolant_agrees_with_the_float64_one(shape):
    values = np.random.default_rng(0).normal(size=(*shape, 2)).view(complex)[..., 0]
    expected = polynomials.interpolate_values(torch.from_numpy(values)[None])[0].numpy()
    with use_precision(96):
        balls = enclose_interpolant(values)
    np.testing.assert_allclose(balls.astype(complex), expected, rtol=0, atol=1e-15)
    assert max(ball.rad() for ball in balls.flat) < 1e-24


@pytest.mark.parametrize("shape", [(12,), (3, 10), (9, 2, 4)])
def test_fft_and_matrix_products_enclose_the_same_sup_norm(monkeypatch, shape):
    values = np.random.default_rng(0).normal(size=(*shape, 2)).view(complex)[..., 0]
    expected = extrema.bound_sup_norms(polynomials.interpolate_values(torch.from_numpy(values)[None]), 1e-3)
    for max_size in (2**20, 3):
        monkeypatch.setattr("fnocheck.reference.certificates.extrema._MAX_MATRIX_SIZE", max_size)
        with use_precision(96):
            lower, upper = map(float, enclose_sup_norm(enclose_interpolant(values)))
        assert lower <= float(expected[1])
        assert float(expected[0]) <= upper <= 1.021 * lower


@pytest.mark.sweep
def test_proof_of_a_sup_norm_on_a_long_axis_is_tight():
    error = np.zeros(2**14 + 1)
    error[5] = 0.01  # its interpolant is the Dirichlet kernel, which has every mode
    assert_encloses(fnocheck.certify_elliptic(1 + 0 * error, 0 * error, [error], norm="sup", rigorous=True), 0.01, 1.1)


def test_mode_limit_gives_a_valid_interval_and_a_reason(monkeypatch):
    monkeypatch.setattr(elliptic_refinement, "MAX_MODE_COUNT", 3)
    bounds = fnocheck.certify_elliptic(COEFFICIENT, LOAD, PREDICTIONS[2:])
    assert bounds.lower[0] <= ERRORS[2] <= bounds.upper[0] < np.inf
    assert "more Fourier modes" in bounds.reasons[0]


def test_point_limit_of_the_extrema_gives_a_valid_interval_and_a_reason(monkeypatch):
    monkeypatch.setattr(extrema, "MAX_REFINED_POINT_COUNT", 0)
    noise = np.random.default_rng(0).normal(size=X.shape)
    bounds = fnocheck.certify_elliptic(COEFFICIENT, LOAD, [SOLUTION + noise], norm="sup")
    assert np.abs(noise).max() <= bounds.upper[0] < np.inf
    assert "limit on grid points" in bounds.reasons[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"f": LOAD.T}, r"f must have the shape of u, \(3, 15, 11\), or of its grid"),
        ({"u": np.zeros(5)}, "1 to 3 grid axes"),
        ({"u": np.zeros((1, 2, 2, 2, 2))}, "1 to 3 grid axes"),
        ({"u": torch.zeros(1).expand(1, 2**13, 2**12)}, "above the limit of 16777216"),
        ({"norm": "L2"}, "norm must be one of"),
    ],
)
def test_invalid_argument_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        fnocheck.certify_elliptic(**{"a": COEFFICIENT, "f": LOAD, "u": PREDICTIONS} | arguments)


def test_command_prints_json_and_gates_on_the_bounds(run_cli, data_path):
    result = json.loads(run_cli("certify", "elliptic", "--data", data_path, "--json").stdout)
    np.testing.assert_allclose([result["lower"], result["upper"]], [ERRORS] * 2, rtol=0.025)
    for max_error, exit_code in ((0.11, 0), (0.09, 1), (0.1, 3), ("nan", 2)):
        assert run_cli("certify", "elliptic", "--data", data_path, "--max-error", max_error).returncode == exit_code


def test_command_states_which_axes_it_took_for_the_grid(run_cli, data_path):
    assert "on 15 x 11 points (d = 2)" in run_cli("certify", "elliptic", "--data", data_path).stdout


def test_command_reports_a_sample_without_a_bound(run_cli, tmp_path):
    np.savez(tmp_path / "data.npz", a=COEFFICIENT, f=np.stack([LOAD, LOAD + 1]), u=PREDICTIONS[:2])
    result = run_cli("certify", "elliptic", "--data", tmp_path / "data.npz", "--json", "--max-error", 1)
    assert result.returncode == 3
    assert json.loads(result.stdout)["upper"][1] is None
    assert "sample 1: f has a mean" in result.stderr


def test_failed_command_removes_its_earlier_page(run_cli, data_path, tmp_path):
    arguments = ("certify", "elliptic", "--data", data_path, "--out", tmp_path / "out", "--max-error", 1)
    assert run_cli(*arguments).returncode == 0
    page = (tmp_path / "out" / "certificate.html").read_text(encoding="utf-8")
    assert (page.count("<svg"), "pass: of 3 samples" in page) == (4, True)
    np.savez(data_path, a=COEFFICIENT, u=PREDICTIONS)
    assert run_cli(*arguments).returncode == 2
    assert not list((tmp_path / "out").iterdir())
