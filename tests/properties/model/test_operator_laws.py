"""Discovery accepts correct designs, and reports a fault with its module, its modes and a standalone script."""

import numpy as np
import pytest
import torch

from fnocheck import CLAIMS, Status, impl, run_claim
from fnocheck.adapters.models.torch_model import TorchModel
from fnocheck.properties.model.advice import collect_advice
from fnocheck.properties.model.discovery import get_discovery
from fnocheck.properties.mutants import MUTANTS, model_operators
from fnocheck.reference.multipliers import compute_fourier_coefficient, convolve_directly

from .operator_models import CORRECT_MODELS, FAULTY_MODELS, WIDTH, Dense, Model, wrap

TRACING_CLAIMS = [claim for claim in CLAIMS.values() if "trace_model" in claim.needs]

SKIPPED_CLAIMS = {
    "sampled_kernel": "grids equivariance",
    "unit_modes": "operator_equivariance channels adjoint precision oracle grids equivariance refinement",
    "afno": "operator_equivariance channels adjoint precision oracle grids equivariance",
    "patched_afno": "operator_equivariance channels adjoint precision oracle grids equivariance "
    "period refinement alignment",
    "u_shaped": "diagonal operator_equivariance",
    "with_u_net": "equivariance refinement",
    "rounded_padding": "equivariance",
    "zero_weights": "adjoint",
    "cosine_transform": "diagonal operator_equivariance window channels adjoint precision oracle grids equivariance "
    "period alignment",
}


def create_subject(build_model):
    torch.manual_seed(0)
    return TorchModel(*build_model())


def get_advice(subject, topic):
    return [advice for advice in collect_advice(subject) if advice.topic == topic]


def assert_script_fails(script, subject):
    assert "fnocheck" not in script
    with pytest.raises(AssertionError):
        exec(script, {"model": subject.copy_module(), "example_input": torch.tensor(subject.example_inputs[0])})


@pytest.mark.parametrize("name", CORRECT_MODELS)
def test_correct_model_passes_every_law_that_its_design_permits(name):
    subject = create_subject(CORRECT_MODELS[name])
    results = {claim.id.removeprefix("model."): run_claim(claim, subject) for claim in TRACING_CLAIMS}
    skipped = {law for law, evidence in results.items() if evidence.status == Status.UNSUPPORTED}
    assert {law: results[law].message for law in results.keys() - skipped if results[law].status != Status.PASS} == {}
    assert skipped - {"resizing"} <= set(SKIPPED_CLAIMS.get(name, "").split())


@pytest.mark.parametrize("name", FAULTY_MODELS)
def test_faulty_model_fails_its_law(name):
    law, build_model = FAULTY_MODELS[name]
    evidence = run_claim(CLAIMS[f"model.{law}"], create_subject(build_model))
    assert evidence.status == Status.FAIL
    assert "module" in evidence.message


@pytest.mark.parametrize("mutant", model_operators.MUTANTS, ids=lambda mutant: mutant.id)
def test_script_reproduces_the_fault_without_fnocheck(mutant):
    for killer in mutant.killers:
        assert_script_fails(run_claim(CLAIMS[killer], mutant.subject).runs[0].findings[0].script, mutant.subject)


def test_failure_names_the_module_and_the_modes():
    evidence = run_claim(CLAIMS["model.diagonal"], MUTANTS["model.reversed_output"].subject)
    assert "module blocks.0.spectral" in evidence.message
    assert "mode (0, 1) is mapped to mode (0, -1)" in evidence.message


def test_script_passes_once_the_fault_is_removed():
    mutant = MUTANTS["model.mixed_normalisation"]
    script = run_claim(CLAIMS["model.grids"], mutant.subject).runs[0].findings[0].script
    correct = type(mutant)("baseline", "", "fno").subject
    namespace = {"model": correct.copy_module(), "example_input": torch.tensor(correct.example_inputs[0])}
    exec(script, namespace)
    assert namespace["actual"] == pytest.approx(namespace["expected"], rel=1e-4)


def test_skipped_law_names_the_design_and_its_module():
    subject = create_subject(CORRECT_MODELS["rounded_padding"])
    evidence = run_claim(CLAIMS["model.equivariance"], subject)
    assert evidence.status == Status.UNSUPPORTED
    assert "padding" in evidence.message
    assert "module layer" in evidence.message
    assert [advice.module for advice in get_advice(subject, "design")] == ["layer"]


@pytest.mark.parametrize(("name", "expected"), [("split", ["layer.parts"]), ("factorized", ["layer", "layer #2"])])
def test_operators_are_named_by_their_module(name, expected):
    subject = create_subject(CORRECT_MODELS[name])
    assert list(get_discovery(subject).example.operators) == expected


@pytest.mark.parametrize("method", ["fft", "matrix"])
def test_gain_is_that_of_the_trained_weights(method):
    layer = impl.SpectralConvolution(impl.box(2, 2), impl.Grid([8, 10]), method=method)
    (advice,) = get_advice(TorchModel(layer, torch.randn(2, 1, 8, 10)), "operator")
    rows, columns = advice.gain_map.modes
    expected = np.zeros((len(rows), len(columns)))
    for (row, column), matrix in zip(layer.spectrum.modes.tolist(), layer.kernel.get_matrices().detach(), strict=True):
        expected[rows.index(row), columns.index(column)] = matrix.abs().item()
    np.testing.assert_allclose(advice.gain_map.gains, expected, atol=1e-5)


def test_graph_replays_writes_through_views():
    def apply(self, x):
        output = torch.empty(*x.shape, dtype=torch.cfloat)
        earlier_view = output[:, :1]
        output.real[...] = x
        output.imag.copy_(x.flip(-1))
        output[..., ::2].mul_(2)
        return (output + earlier_view).abs()

    subject = TorchModel(Model(apply), torch.randn(2, WIDTH, 8))
    graph = subject.trace_model(subject.example_inputs)
    inputs = subject.create_inputs(seed=1)
    np.testing.assert_allclose(graph.evaluate({graph.inputs[0]: inputs[0]}, graph.outputs), subject.run_model(inputs))


def test_advice_counts_the_modes_beyond_the_grid():
    def apply(self, x):
        spectrum = torch.fft.rfft(x)[..., :8]
        return torch.fft.irfft(spectrum * self.weight[: spectrum.shape[-1]], x.shape[-1])

    layer = Model(apply, weight=torch.nn.Parameter(torch.full((8,), 1 + 1j)))
    subject = TorchModel(layer, torch.randn(2, WIDTH, 8))
    assert [advice.value for advice in get_advice(subject, "unresolved_modes")] == [6]  # the modes +-5, +-6 and +-7
    assert 0 < get_advice(subject, "hermitian")[0].value < 1 / 4  # the imaginary part of one of 8 weights


@pytest.mark.parametrize(("wavenumber", "expected"), [(1, 0), (3, 1)])
def test_advice_measures_the_energy_that_a_square_aliases(wavenumber, expected):
    def apply(self, x):
        return torch.fft.irfft(torch.fft.rfft(x)[..., :4], x.shape[-1]).square()

    wave = torch.cos(2 * torch.pi * wavenumber * torch.arange(8) / 8).expand(2, WIDTH, -1)
    (advice,) = get_advice(TorchModel(Model(apply), wave), "aliasing")
    assert advice.value == pytest.approx(expected, abs=1e-5)


def test_advice_measures_the_error_under_a_change_of_resolution():
    (exact,) = get_advice(create_subject(lambda: wrap(Dense())), "resolution")
    (local,) = get_advice(create_subject(CORRECT_MODELS["with_u_net"]), "resolution")
    assert exact.value < 1e-4 < 1e-2 < local.value


def test_oracles_agree_with_the_fft():
    kernel, field = np.random.default_rng(0).standard_normal((2, 6, 5))
    expected = np.fft.ifft2(np.fft.fft2(kernel) * np.fft.fft2(field)).real
    np.testing.assert_allclose(convolve_directly(kernel[None], field, [(0, 0), (4, 2)])[0], expected[[0, 4], [0, 2]])
    assert compute_fourier_coefficient(field, (-2, 1)) == pytest.approx(np.fft.fft2(field, norm="forward")[-2, 1])
