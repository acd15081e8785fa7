"""Whole models whose biases and skip paths dominate the output, as they do in the published FNO."""

from dataclasses import replace

import pytest
import torch
from torch import nn
from torch.nn import functional

from fnocheck import CLAIMS, TorchLayers, run_claim
from fnocheck.properties.engine.tf32 import disable_tf32

WIDTH = 20


class Fno(nn.Module):
    """`apply_block(spectral, skip, x)` gets the spectral convolution and the pointwise one as functions."""

    def __init__(self, mode_count, channels_in, channels_out, apply_block, width):
        super().__init__()
        self.apply_block = apply_block
        self.lifting = nn.Conv1d(channels_in, width, 1)
        self.projection = nn.Conv1d(width, channels_out, 1)
        self.skips = nn.ModuleList(nn.Conv1d(width, width, 1) for _ in range(3))
        self.weights = nn.Parameter(torch.rand(3, width, width, mode_count, dtype=torch.cfloat) / width**2)

    def forward(self, x):
        x = self.lifting(x)
        for weight, skip in zip(self.weights, self.skips, strict=True):

            def convolve(x, weight=weight):
                spectrum = torch.fft.rfft(x)[..., : weight.shape[-1]]
                return torch.fft.irfft(torch.einsum("bik,iok->bok", spectrum, weight), x.shape[-1])

            x = self.apply_block(convolve, skip, x)
        return self.projection(x)


def apply_plain_block(spectral, skip, x):
    return functional.gelu(spectral(x) + skip(x))


def check_model(name, apply_block=apply_plain_block, wrap=lambda model, x: model(x) + 1, *, seed=0, **options):
    """Run spectral.model_`name` on `wrap(model, x)`."""

    class Subject(TorchLayers):
        spectral_layer = None
        device = options.get("device", "cpu")

        def whole_model(self, n_modes, channels_in, channels_out, complex_data, case_seed):
            if len(n_modes) > 1 or complex_data:
                raise NotImplementedError("only real data in d = 1")
            return self.layer(
                lambda: Fno(n_modes[0] // 2 + 1, channels_in, channels_out, apply_block, options.get("width", WIDTH)),
                case_seed,
                lambda model, x, _: wrap(model, x),
            )

    claim = CLAIMS[f"spectral.model_{name}"]
    cases = tuple(replace(case, seed=seed) for case in claim.pinned)
    return run_claim(replace(claim, pinned=cases), Subject(), shrink=False)


def assert_fails(evidence, cause):
    assert (evidence.status, [finding.cause for finding in evidence.runs[0].findings]) == ("fail", [cause])


CORRECT_BLOCKS = {
    "plain": apply_plain_block,
    "relu": lambda spectral, skip, x: (spectral(x) + skip(x)).relu_(),
    "tanh": lambda spectral, skip, x: (spectral(x) + skip(x)).tanh(),
    "sine": lambda spectral, skip, x: (spectral(x) + skip(x)).sin(),
    "residual": lambda spectral, skip, x: x + functional.gelu(spectral(x)),
    "no skip": lambda spectral, _, x: functional.gelu(WIDTH * spectral(x)),
    "gated": lambda spectral, skip, x: spectral(x) * skip(x).sigmoid() + x,
    "layer norm": lambda *block: functional.layer_norm(apply_plain_block(*block).mT, (WIDTH,)).mT,
    "group norm": lambda *block: functional.group_norm(apply_plain_block(*block), 1),
    "weak spectral path": lambda spectral, skip, x: functional.gelu(spectral(x) / 100 + skip(x)),
}


@pytest.mark.parametrize("name", ["equivariance", "resolution"])
@pytest.mark.parametrize("design", CORRECT_BLOCKS)
def test_correct_model_passes(design, name):
    evidence = check_model(name, CORRECT_BLOCKS[design])
    assert evidence.status == "pass", evidence.message


@pytest.mark.sweep
@pytest.mark.parametrize("name", ["equivariance", "resolution"])
@pytest.mark.parametrize("design", CORRECT_BLOCKS)
def test_correct_model_passes_under_other_seeds(design, name, request):
    for seed in range(1, 1 + request.config.getoption("--seed-count")):
        evidence = check_model(name, CORRECT_BLOCKS[design], seed=seed)
        if design == "weak spectral path" and evidence.status == "inconclusive":
            # Under some seeds its effect is as small as float32 rounding, which must be reported and not passed.
            assert "times the rounding tolerance" in evidence.message, (seed, evidence.message)
        else:
            assert evidence.status == "pass", (seed, evidence.message)


@pytest.mark.parametrize("bias", [1, 1e4])
@pytest.mark.parametrize(
    ("name", "transform"),
    [
        ("equivariance", lambda output: output.flip(-1)),
        ("equivariance", lambda output: functional.pad(output[..., 1:], (1, 0))),
        ("resolution", lambda output: output * 8 / output.shape[-1]),
    ],
    ids=["mirrored", "edge zeroed", "wrong normalisation"],
)
def test_fault_in_the_spectral_path_fails(name, transform, bias):
    def apply_block(spectral, skip, x):
        return functional.gelu(transform(spectral(x)) + skip(x))

    assert_fails(check_model(name, apply_block, lambda model, x: model(x) + bias), "model")


@pytest.mark.parametrize(
    "apply_block",
    [
        lambda _, skip, x: functional.gelu(skip(x)),
        lambda spectral, skip, x: functional.gelu(0 * spectral(x) + skip(x)),
        lambda _, skip, x: functional.gelu(skip(x) + x.roll(1, -1) + x.roll(-1, -1)),
        lambda _, skip, x: functional.gelu(skip(x) + x.mean(-1, keepdim=True)),
        lambda _, skip, x: functional.gelu(functional.instance_norm(skip(x))),
        lambda _, skip, x: functional.gelu(skip(torch.fft.irfft(torch.fft.rfft(x), x.shape[-1]))),
    ],
    ids=["pointwise", "zero weights", "stencil", "mean only", "normalisation", "round trip of FFTs"],
)
def test_model_without_a_spectral_path_fails(apply_block):
    assert_fails(check_model("equivariance", apply_block), "pointwise")


@pytest.mark.parametrize(
    ("apply_block", "cause"),
    [
        (lambda spectral, skip, x: functional.gelu(spectral(x).mean(0) + skip(x)), "batch"),
        (lambda spectral, skip, x: functional.gelu(spectral(x).roll(int(len(x) > 32), 0) + skip(x)), "batch"),
        (lambda *block: functional.batch_norm(apply_plain_block(*block), None, None, training=True), "batch"),
        (lambda *block: functional.dropout(apply_plain_block(*block), 0.1), "history"),
    ],
    ids=["mean", "large batches", "batch statistics", "dropout"],
)
def test_dependence_on_other_samples_or_on_random_numbers_fails(apply_block, cause):
    assert_fails(check_model("equivariance", apply_block), cause)


def test_write_into_the_input_fails():
    assert_fails(check_model("equivariance", wrap=lambda model, x: model(x.sub_(0.5))), "input-changed")


@pytest.mark.parametrize("name", ["equivariance", "resolution"])
def test_signal_below_rounding_is_inconclusive(name):
    assert check_model(name, wrap=lambda model, x: 1 + 1e-5 * model(x.tanh())).status == "inconclusive"


def get_tf32_flags():
    return torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32


@pytest.fixture
def tf32_enabled():
    torch.set_float32_matmul_precision("high")
    yield
    torch.set_float32_matmul_precision("highest")


@pytest.mark.usefixtures("tf32_enabled")
def test_tf32_flags_are_cleared_and_restored():
    with disable_tf32("cuda"):
        assert get_tf32_flags() == (False, False)
    assert get_tf32_flags() == (True, True)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.usefixtures("tf32_enabled")
@pytest.mark.parametrize("name", ["equivariance", "resolution"])
def test_tf32_causes_no_false_positive_on_cuda(name):
    evidence = check_model(name, device="cuda", width=64)
    assert evidence.status == "pass", evidence.message
    assert get_tf32_flags() == (True, True)

    def apply_mirrored_block(spectral, skip, x):
        return functional.gelu(spectral(x).flip(-1) + skip(x))

    assert_fails(check_model("equivariance", apply_mirrored_block, device="cuda", width=64), "model")


@pytest.mark.parametrize(
    ("mix_points", "status"),
    [
        (lambda x: x.mean(2, keepdim=True) + x.mean(3, keepdim=True), "pass"),
        (lambda x: x.mean((2, 3), keepdim=True), "fail"),
        (lambda x: sum(x.roll(step, axis) for step in (-2, -1, 1, 2) for axis in (2, 3)), "fail"),
    ],
    ids=["factorised with one mode", "global mean", "stencil"],
)
def test_spectral_path_of_a_model_for_square_grids(mix_points, status):
    def apply_model(module, x, _):
        if x.shape[2:] != x.shape[-1:] * 2 or x.is_complex():
            raise NotImplementedError("only real data on square grids")
        return module(x + mix_points(x)).tanh()

    class Subject(TorchLayers):
        def whole_model(self, n_modes, channels_in, channels_out, complex_data, seed):
            return self.layer(lambda: nn.Conv2d(channels_in, channels_out, 1), seed, apply_model)

    assert run_claim(CLAIMS["spectral.model_equivariance"], Subject(), shrink=False).status == status
