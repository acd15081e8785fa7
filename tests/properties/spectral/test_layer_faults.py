"""Faults of a layer that a batch of one, a wrapper or a dominant bias could hide, and similar correct layers."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from fnocheck import CLAIMS, TorchLayers, run_claim
from fnocheck.runner.convention_inference import infer_declarations


class SpectralConv(torch.nn.Module):
    def __init__(self, mode_count, channels_in, channels_out):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(channels_in, channels_out, mode_count, dtype=torch.cfloat))

    def forward(self, x):
        spectrum = torch.fft.rfft(x)[..., : self.weight.shape[-1]]
        return torch.fft.irfft(
            torch.einsum("bik,iok->bok", spectrum, self.weight[..., : spectrum.shape[-1]]), x.shape[-1]
        )


def check_torch_layer(name, apply_layer, seed=0):
    """Run spectral.`name` on the layer `apply_layer(convolution, x)`."""

    class Subject(TorchLayers):
        def module(self, n_modes, channels_in, channels_out, complex_data):
            if len(n_modes) > 1 or complex_data:
                raise NotImplementedError("only real data in d = 1")
            return SpectralConv(n_modes[0] // 2 + 1, channels_in, channels_out)

        def forward(self, module, x, out_shape):
            return super().forward(lambda x: apply_layer(module, x), x, out_shape)

    claim = CLAIMS[f"spectral.{name}"]
    return run_claim(claim if seed else replace(claim, strategy=None), Subject(), seed=seed, shrink=False)


def list_causes(evidence):
    return [finding.cause for run in evidence.runs for finding in run.findings]


BATCH_FAULTS = {
    "sum": lambda layer, x: layer(x).sum(0).expand(len(x), -1, -1),
    "mean": lambda layer, x: layer(x.mean(0).expand_as(x)),
    "reversed": lambda layer, x: layer(x).flip(0),
    "first sample only": lambda layer, x: layer(x[:1]).expand(len(x), -1, -1),
    "divided by the batch size": lambda layer, x: layer(x) / len(x),
    "weak leak": lambda layer, x: layer(x.lerp(x.roll(1, 0), 1e-3)),
    "batch axis reduced": lambda layer, x: layer(x)[:1],
    "transposed where square": lambda layer, x: layer(x.transpose(0, 1) if len(x) == x.shape[1] else x),
    "reshaped for transposed": lambda layer, x: layer(x.transpose(0, 1).reshape(x.shape)),
    "last partial chunk zeroed": lambda layer, x: (
        layer(x) * (torch.arange(len(x)) < (len(x) // 16 * 16 or 16))[:, None, None]
    ),
    "size 7 only": lambda layer, x: layer(x.roll(int(len(x) == 7), 0)),
    "beyond 256": lambda layer, x: layer(x[torch.arange(len(x)) % 256]),
}


@pytest.mark.parametrize("fault", BATCH_FAULTS)
def test_dependence_on_the_batch_fails(fault):
    evidence = check_torch_layer("batch", BATCH_FAULTS[fault])
    assert (evidence.status, list_causes(evidence)) == ("fail", ["batch"])


def test_sum_over_the_batch_fails_the_other_claims_too():
    assert list_causes(check_torch_layer("linearity", BATCH_FAULTS["sum"])) == ["batch"]


def write_through_numpy(layer, x):
    output = layer(x)
    x.numpy()[:] = 0
    return output


def clamp_weights(layer, x):
    torch.view_as_real(layer.weight.data).clamp_(-0.1, 0.1)
    return layer(x)


def reuse_output_buffer(layer, x):
    output = layer(x)
    return vars(layer).setdefault(str(output.shape), output).copy_(output)


@pytest.mark.parametrize(
    ("apply_layer", "cause"),
    [
        (lambda layer, x: layer(x.mul_(2)), "input-changed"),
        (lambda layer, x: layer(x.clamp_(-1e30, 1e30)), "input-changed"),
        (write_through_numpy, "input-changed"),
        (clamp_weights, "weights-changed"),
        (reuse_output_buffer, "output-changed"),
        (lambda layer, x: layer(x).double(), "malformed"),
        (lambda layer, x: layer(x).bfloat16(), "precision"),
        (lambda layer, x: layer(x).repeat(2, 1, 1), "malformed"),
        (lambda layer, x: [layer(x)[0]], "malformed"),
    ],
)
def test_wrapper_reports_side_effects_and_malformed_outputs(apply_layer, cause):
    evidence = check_torch_layer("history", apply_layer)
    assert (evidence.status, list_causes(evidence)) == ("fail", [cause])


@pytest.mark.parametrize("bias", [1e3, 1e9])
@pytest.mark.parametrize(
    ("name", "apply_layer"),
    [
        ("equivariance", lambda layer, x: layer(x).flip(-1)),
        ("modes", lambda layer, x: layer(x) + x[:, :1] / 100),
        ("batch", BATCH_FAULTS["weak leak"]),
    ],
)
def test_bias_does_not_hide_a_fault(name, apply_layer, bias):
    assert check_torch_layer(name, lambda layer, x: apply_layer(layer, x) + bias).status == "fail"


def test_signal_below_the_rounding_of_the_bias_is_inconclusive():
    evidence = check_torch_layer("equivariance", lambda layer, x: 1 + 1e-6 * layer(x).flip(-1).tanh())
    assert evidence.status == "inconclusive"
    assert "below the rounding tolerance" in evidence.message


CORRECT_LAYERS = {
    "large bias": lambda layer, x: layer(x) + 1e6,
    "small weights": lambda layer, x: layer(x) * 1e-9 + 1,
    "chunked": lambda layer, x: torch.cat([layer(chunk) for chunk in x.split(48)]),
    "in place on a copy": lambda layer, x: layer(x.clone().mul_(2)).add_(1),
}


@pytest.mark.parametrize("name", ["linearity", "modes", "batch", "input_gradient"])
@pytest.mark.parametrize("design", CORRECT_LAYERS)
def test_correct_layer_passes(design, name):
    evidence = check_torch_layer(name, CORRECT_LAYERS[design])
    assert evidence.status == "pass", evidence.message


@pytest.mark.sweep
@pytest.mark.parametrize("name", ["linearity", "diagonal", "modes", "channels", "grids", "batch", "input_gradient"])
@pytest.mark.parametrize("design", CORRECT_LAYERS)
def test_correct_layer_passes_under_other_seeds(design, name, request):
    for seed in range(1, 1 + request.config.getoption("--seed-count")):
        evidence = check_torch_layer(name, CORRECT_LAYERS[design], seed)
        assert evidence.status == "pass", (seed, evidence.message)


class ResizingSubject:
    """`filter_spectrum(spectrum, modes, size)` changes the coefficients on resizing to `size` points."""

    dtype = "float64"

    def __init__(self, filter_spectrum):
        self.filter_spectrum = filter_spectrum

    def spectral_layer(self, n_modes, channels_in, channels_out, complex_data, seed):
        if len(n_modes) > 1 or complex_data:
            raise NotImplementedError("only real data in d = 1")
        modes = np.arange(-(n_modes[0] // 2), n_modes[0] // 2 + 1)
        weights = np.random.default_rng(seed).normal(size=(channels_out, channels_in, len(modes), 2)) @ [1, 1j]
        weights += weights[..., ::-1].conj()

        def apply_layer(x, out_shape=None):
            (size,) = out_shape or x.shape[1:]
            inputs = np.fft.fft(x, norm="forward")[:, modes % x.shape[1]] * (2 * abs(modes) < x.shape[1])
            spectrum = np.einsum("oik,ik->ok", weights, inputs)
            if size != x.shape[1]:
                spectrum = self.filter_spectrum(spectrum, modes, size)
            return (spectrum @ np.exp(2j * np.pi * np.outer(modes, np.arange(size)) / size)).real

        return apply_layer


@pytest.mark.parametrize(
    ("compute_factors", "convention", "status"),
    [
        (lambda modes, size: 2 * abs(modes) <= size, "sampled", "pass"),
        (lambda modes, size: 2 * abs(modes) < size, "dropped", "pass"),
        (lambda modes, size: (2 * abs(modes) <= size) & (2 * modes != size), "halved", "fail"),
        (lambda modes, size: (2 * abs(modes) <= size) * (1 + (2 * abs(modes) == size)), "rescaled", "fail"),
    ],
)
def test_nyquist_mode_of_a_coarser_output_is_checked_and_described(compute_factors, convention, status):
    subject = ResizingSubject(lambda spectrum, modes, size: spectrum * compute_factors(modes, size))
    assert run_claim(replace(CLAIMS["spectral.resizing"], strategy=None), subject, shrink=False).status == status
    assert infer_declarations(subject)["conventions"]["output_nyquist"] == convention


@pytest.mark.parametrize(("part", "keep_other_part"), [("sine", np.real), ("cosine", lambda value: 1j * value.imag)])
def test_lost_part_of_a_mode_is_named(part, keep_other_part):
    subject = ResizingSubject(lambda spectrum, modes, _: np.where(abs(modes) == 1, keep_other_part(spectrum), spectrum))
    evidence = run_claim(CLAIMS["spectral.resizing"], subject, shrink=False)
    assert evidence.message.startswith(f"the {part} of mode (1) vanished")
