"""The claims `model.same_*`: no false alarm from rounding, and small real differences are found and located."""

import copy
import random

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import fnocheck
from fnocheck import CLAIMS, run_claim
from fnocheck.adapters.models.pair import ModelPair
from fnocheck.properties.model.pair_differences import format_mode
from fnocheck.properties.model.pair_parameters import match_parameters
from fnocheck.properties.mutants import MUTANTS
from fnocheck.properties.mutants.baseline_subjects import fno, fno_port

CLAIM_NAMES = [claim_id.removeprefix("model.same_") for claim_id in CLAIMS if claim_id.startswith("model.same_")]


def run_comparison(pair, name):
    return run_claim(CLAIMS[f"model.same_{name}"], pair)


def collect_statuses(pair):
    return {name: run_comparison(pair, name).status for name in CLAIM_NAMES}


class Wrapper(nn.Module):
    """Calls `function(model, x)`."""

    def __init__(self, model, function):
        super().__init__()
        self.model = copy.deepcopy(model)
        self.function = function

    def forward(self, x):
        return self.function(self.model, x)


class DeepModel(nn.Module):
    """Repeats the blocks. `shift` and `scale` change the order and the rounding of the operations, not the function."""

    def __init__(self, model, activation, depth, shift=0, scale=1):
        super().__init__()
        self.model = copy.deepcopy(model)
        self.activation = activation
        self.depth = depth
        self.shift = shift
        self.scale = scale

    def forward(self, x):
        x = self.model.lifting(x).roll(self.shift, -1)
        for index in range(self.depth):
            block = self.model.blocks[index % 2]
            x = self.activation(block.spectral(x * self.scale) / self.scale + block.skip(x))
        return self.model.projection(x).roll(-self.shift, -1)


@pytest.mark.parametrize(
    ("activation", "depth", "offset"),
    [
        (functional.gelu, 8, 0),
        (functional.relu, 4, 0),
        (lambda x: functional.instance_norm(functional.gelu(x)), 6, 0),
        (lambda x: torch.sin(3 * x), 6, 0),
        (functional.instance_norm, 2, 1000),
    ],
    ids=["deep", "kinks", "normalised", "chaotic", "cancellation"],
)
def test_reordered_arithmetic_passes(activation, depth, offset):
    model, example = fno.build_model()
    pair = ModelPair(DeepModel(model, activation, depth), DeepModel(model, activation, depth, 5, 3), example + offset)
    assert set(collect_statuses(pair).values()) == {"pass"}


@pytest.mark.parametrize("is_reference_double", [False, True])
def test_other_precision_passes(is_reference_double):
    model, example = fno.build_model()
    double_model = copy.deepcopy(model)
    for parameter in double_model.parameters():
        parameter.data = parameter.data.to(torch.promote_types(parameter.dtype, torch.float64))
    arguments = (double_model, model, example.double()) if is_reference_double else (model, double_model, example)
    assert set(collect_statuses(ModelPair(*arguments)).values()) == {"pass"}


@pytest.mark.parametrize(
    "function",
    [lambda model, x: model(x.half().float()), lambda model, x: model(x) + 1e-4 * torch.randn_like(x[:, :1])],
    ids=["hidden half precision", "random"],
)
def test_noise_of_the_candidate_excuses_nothing(function):
    model, example = fno.build_model()
    assert run_comparison(ModelPair(model, Wrapper(model, function), example), "example").status == "fail"


@pytest.mark.parametrize(
    ("mutant_name", "claim_name", "fragments"),
    [
        ("wrong_mode", "example", ["first layer that differs is 'blocks.1.spectral'", "size, in mode (1, 2)"]),
        ("dropped_conjugate", "example", ["first layer that differs is 'blocks.0.spectral'"]),
        ("tanh_gelu", "amplitudes", ["first layer that differs is 'blocks.0', from its operation gelu"]),
        ("even_period", "grids", ["(2, 2, 13, 13)", "'blocks.0.spectral'"]),
        ("squeezed_batch", "batches", ["the candidate raises RuntimeError"]),
        ("detached_input", "input_gradient", ["the gradient of the input differs"]),
        ("detached_weight", "parameter_gradient", ["(in the candidate 'layers.1.kernel')"]),
    ],
)
def test_failure_is_located_and_reproduced(mutant_name, claim_name, fragments):
    mutant = MUTANTS[f"model.port_{mutant_name}"]
    (finding,) = run_comparison(mutant.subject, claim_name).runs[0].findings
    assert [fragment for fragment in fragments if fragment not in finding.message] == [], finding.message
    assert "fnocheck" not in finding.script
    namespace = {"__name__": "mutant"}
    exec(mutant.source, namespace)
    names = ("reference", "candidate", "example_input")
    with pytest.raises((AssertionError, RuntimeError), match=r"allowed|mat1 and mat2"):
        exec(finding.script, dict(zip(names, namespace["build_models"](), strict=True)))
    exec(finding.script, dict(zip(names, fno_port.build_models(), strict=True)))


def test_wrong_derivative_is_located():
    model, example = fno.build_model()
    candidate = copy.deepcopy(model)
    candidate.blocks[1].spectral.register_forward_pre_hook(lambda module, arguments: arguments[0].detach())
    message = run_comparison(ModelPair(model, candidate, example), "input_gradient").message
    assert "the first layer whose derivative differs is 'blocks.1.spectral'" in message


def test_extra_operation_of_the_candidate_is_located():
    model, example = fno.build_model()
    candidate = copy.deepcopy(model)
    candidate.blocks[0] = nn.Sequential(candidate.blocks[0], nn.GELU())
    message = run_comparison(ModelPair(model, candidate, example), "example").message
    assert "the first layer that differs is 'blocks.0', " in message
    assert "also applies gelu in 'blocks.0.1'" in message


def test_extra_operation_of_a_renamed_candidate_is_located():
    model, example = fno.build_model()
    candidate = nn.Sequential(model.lifting, model.blocks[0], nn.GELU(), model.blocks[1], model.projection)
    message = run_comparison(ModelPair(model, candidate, example), "example").message
    assert "an additional operation on the result of 'blocks.0'" in message


def test_shared_layer_is_located_at_its_second_call():
    model, example = fno.build_model()
    candidate = copy.deepcopy(model)
    candidate.blocks[1].spectral = candidate.blocks[0].spectral
    message = run_comparison(ModelPair(model, candidate, example), "example").message
    assert "the first layer that differs is 'blocks.1.spectral'" in message


class ComplexFilter(nn.Module):
    """Keeps the modes -4..3. With `uses_matrices`, it computes the phases up to 2 pi n in single precision."""

    def __init__(self, strength, uses_matrices):
        super().__init__()
        generator = torch.Generator().manual_seed(0)
        self.weight = nn.Parameter(strength * torch.randn(8, dtype=torch.cfloat, generator=generator))
        self.uses_matrices = uses_matrices

    def forward(self, x):
        point_count = x.shape[-1]
        modes = torch.arange(-4, 4) % point_count
        if self.uses_matrices:
            matrix = torch.exp(-2j * np.pi * torch.arange(point_count)[:, None] * modes / point_count)
            return x + ((x + 3) @ matrix * self.weight) @ matrix.mH / point_count
        spectrum = torch.zeros_like(x)
        spectrum[..., modes] = torch.fft.fft(x + 3)[..., modes] * self.weight
        return x + torch.fft.ifft(spectrum)


@pytest.mark.parametrize("is_reference_matrix", [False, True])
@pytest.mark.parametrize(("point_count", "strength", "relative_error"), [(400, 10, 0.2), (32, 0.01, 0.01)])
def test_phase_tolerance_follows_the_spectral_path(point_count, strength, relative_error, is_reference_matrix):
    reference = ComplexFilter(strength, is_reference_matrix)
    candidate = ComplexFilter(strength, not is_reference_matrix)
    example = torch.randn(2, 1, point_count, dtype=torch.cfloat)
    assert set(collect_statuses(ModelPair(reference, candidate, example)).values()) == {"pass"}
    candidate.weight.data[2] *= 1 + relative_error
    assert "mode (-2)" in run_comparison(ModelPair(reference, candidate, example), "example").message


def test_frozen_parameter_is_reported_as_not_checked():
    model, example = fno.build_model()
    candidate = copy.deepcopy(model)
    assert run_comparison(ModelPair(model, candidate, example), "parameter_gradient").refused == 0
    candidate.lifting.weight.requires_grad_(False)
    (reason,) = run_comparison(ModelPair(model, candidate, example), "parameter_gradient").runs[0].refusals
    assert reason.endswith("('lifting.weight')")


def test_declared_limit_is_skipped_and_crash_fails():
    def reject_other_grids(model, x):
        if x.shape[-2:] != (12, 12):
            raise ValueError("the grid must be 12 x 12")
        return model(x)

    model, example = fno.build_model()
    evidence = run_comparison(ModelPair(model, Wrapper(model, reject_other_grids), example), "grids")
    assert evidence.status == "unsupported"
    assert "the grid must be 12 x 12" in evidence.message
    crashing_model = Wrapper(model, lambda model, x: model(x) + torch.zeros(12, 12))
    assert run_comparison(ModelPair(model, crashing_model, example), "grids").status == "fail"


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda model, x: model(x)[:, 0], "malformed"),
        (lambda model, x: (model(x), x), "malformed"),
        (lambda model, x: model(x) + 0j, "malformed"),
        (lambda model, x: model(x) + 0 * (5 * x).exp().sum(), "not-finite"),
    ],
)
def test_malformed_output_fails(function, cause):
    model, example = fno.build_model()
    (finding,) = run_comparison(ModelPair(model, Wrapper(model, function), example), "amplitudes").runs[0].findings
    assert finding.cause == cause


def test_outputs_are_paired_by_key():
    model, example = fno.build_model()
    reference = Wrapper(model, lambda model, x: {"u": model(x), "v": model(2 * x)})
    candidate = Wrapper(model, lambda model, x: {"v": model(x + x), "u": model(x)})
    assert set(collect_statuses(ModelPair(reference, candidate, example)).values()) == {"pass"}


def test_small_channel_has_its_own_tolerance():
    scales = torch.tensor([1e6, 1])[:, None]
    pair = ModelPair(lambda x: x * scales, lambda x: x * scales * torch.tensor([[1], [1.001]]), torch.randn(2, 2, 16))
    assert "of channel 1" in run_comparison(pair, "example").message


def test_unresolved_variation_without_gradients_is_inconclusive():
    pair = ModelPair(lambda x: 1e8 + x, lambda x: 1e8 - x.numpy(), torch.randn(2, 1, 16))
    assert run_comparison(pair, "example").status == "inconclusive"
    assert run_comparison(pair, "input_gradient").status == "unsupported"


def test_channels_last_candidate_uses_its_own_example():
    model, example = fno.build_model()
    candidate = Wrapper(model, lambda model, x: model(x.movedim(-1, 1)).movedim(1, -1))
    assert set(collect_statuses(ModelPair(model, candidate, example, example.movedim(1, -1))).values()) == {"pass"}


def test_candidate_with_an_example_of_another_size_must_have_the_same_output_shape():
    model, example = fno.build_model()
    pair = ModelPair(model, Wrapper(model, lambda model, x: model(x)[:, 0]), example, example.repeat(2, 1, 2, 2))
    assert run_comparison(pair, "example").runs[0].findings[0].cause == "malformed"


def test_reparametrised_weight_does_not_correspond():
    model, example = fno.build_model()
    candidate = copy.deepcopy(model)
    nn.utils.parametrizations.weight_norm(candidate.blocks[0].skip)
    evidence = run_comparison(ModelPair(model, candidate, example), "parameter_gradient")
    assert evidence.status == "pass"
    assert "'blocks.0.skip.weight'" in evidence.runs[0].refusal


def test_compiled_candidate_runs_its_backend_and_is_unchanged():
    def compile_wrongly(graph_module, example_inputs):
        return lambda *arguments: [output * 1.001 for output in graph_module(*arguments)]

    model, example = fno.build_model()
    candidate = torch.compile(model, backend=compile_wrongly)
    states = torch.get_rng_state(), random.getstate()
    assert run_comparison(ModelPair(model, candidate, example), "example").status == "fail"
    assert model.training
    assert all(parameter.grad is None for parameter in model.parameters())
    assert torch.equal(torch.get_rng_state(), states[0])
    assert random.getstate() == states[1]


def test_compiler_failure_skips_the_gradients():
    def compile_inference_only(graph_module, example_inputs):
        if torch.is_grad_enabled():
            raise RuntimeError("no backward pass")
        return graph_module

    model = nn.Conv1d(1, 1, 1)
    pair = ModelPair(model, torch.compile(model, backend=compile_inference_only), torch.randn(2, 1, 8))
    evidence = run_comparison(pair, "input_gradient")
    assert evidence.status == "unsupported"
    assert "the compiler fails" in evidence.message


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_candidate_has_its_own_tolerance(dtype):
    model = nn.Sequential(nn.Conv1d(2, 8, 1), nn.GELU(), nn.Conv1d(8, 2, 1))
    candidate = copy.deepcopy(model).to(dtype)
    example = torch.randn(3, 2, 16)
    assert run_comparison(ModelPair(model, candidate, example), "example").status == "pass"
    candidate[1] = nn.ReLU()
    assert run_comparison(ModelPair(model, candidate, example), "example").status == "fail"


def test_parameters_match_by_value():
    weight = np.random.default_rng(0).standard_normal((4, 6, 2)).view(complex)[..., 0]
    reference = {"weight": weight, "ones": np.ones(3), "other": np.arange(5.0)}
    candidate = {"real": weight.real.T, "imaginary": weight.imag, "renamed_ones": np.ones(3), "other": np.arange(5) / 7}
    matches = match_parameters(reference, candidate)
    assert [(match.reference.name, match.candidate.name) for match in matches] == [
        ("weight", "real"),
        ("weight", "imaginary"),
    ]
    for match in matches:
        np.testing.assert_array_equal(match.reference.select(reference), match.candidate.select(candidate))


@pytest.mark.parametrize(
    ("index", "is_real", "expected"), [((7, 6), True, "(1, 2)"), ((7, 6), False, "(-1, -2)"), ((4, 0), True, "(4, 0)")]
)
def test_mode_is_formatted(index, is_real, expected):
    assert format_mode(index, (8, 8), is_real) == expected


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_copy_passes():
    reference, port, example = fno_port.build_models()
    assert fnocheck.compare_models(port, reference.cuda(), example).exit_code == 0
