"""JAX functions and Equinox and Flax modules under `check` and `compare`, and the NumPy evaluation of their jaxprs."""

import pickle
import runpy
from pathlib import Path
from types import SimpleNamespace

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pdequinox
import pytest
import torch
from flax import nnx
from jax import lax

from fnocheck import CLAIMS, Status, run_claim
from fnocheck.adapters.models import jax_primitives, jax_verification
from fnocheck.adapters.models.factory import create_model_subject
from fnocheck.adapters.models.jax_program import Program
from fnocheck.adapters.models.pair import ModelPair
from fnocheck.runner.model_pickler import pickle_model

MODELS_PATH = Path(__file__).with_name("jax_models.py")
models = SimpleNamespace(**runpy.run_path(str(MODELS_PATH)))


def run_claims(subject, method="run_model"):
    """Return the evidence of the claims about `subject`, by name."""
    claims = [claim for claim in CLAIMS.values() if claim.is_about_model and claim.needs[0] == method]
    return {claim.id.removeprefix("model."): run_claim(claim, subject) for claim in claims}


def list_failures(evidence_by_name):
    accepted = ("pass", "unsupported", Status.NOT_RUN)
    return {name: evidence.message for name, evidence in evidence_by_name.items() if evidence.status not in accepted}


def apply_convolutions(x):
    kernel = x[:, :, :3, :2]
    strided = lax.conv_general_dilated(x, kernel, (2, 1), [(1, 0), (2, 2)], lhs_dilation=(1, 2))
    channels_last = lax.conv_general_dilated(x, x[:2, :2], (1, 1), "SAME", dimension_numbers=("NHWC", "HWOI", "NHWC"))
    return (
        strided.sum()
        + channels_last.sum()
        + lax.conv_general_dilated(x, kernel[:, :1].repeat(3, 0), (1, 1), "VALID", feature_group_count=3).sum()
    )


@pytest.mark.parametrize(
    "function",
    [
        apply_convolutions,
        lambda x: jnp.fft.irfftn(jnp.fft.rfftn(x, axes=(1, 3)) * (1 + 2j), (4, 7), (1, 3)),
        lambda x: jnp.fft.ifft(jnp.fft.fftshift(jnp.fft.fft2(x)).conj()).imag,
        lambda x: lax.pad(x, 0.5, [(0, 0, 0), (-1, 2, 1), (1, -2, 0), (0, 1, 2)])[:, ::-1, ::2],
        lambda x: x[:, np.array([[2], [0]]), :, np.array([1, 1, 4])],
        lambda x: x.at[:, np.array([1, 1, 9])].add(x[:, :3]).at[0, 1:].set(2.0),
        lambda x: jnp.take_along_axis(x, jnp.argsort(x, -1), -1) + lax.dynamic_update_slice(x, x[:1, :2], (5, 0, 0, 0)),
        lambda x: jnp.einsum("abcd,aecd->dbea", x, x) + jnp.arange(-1, 1) // 2 + jnp.arange(-1, 1) % 2,
        lambda x: lax.scan(lambda y, row: (jax.nn.gelu(y + row, False), y), x[0], x)[1] * jax.nn.softmax(x),
        pytest.param(
            lambda x: jax.checkpoint(jax.nn.softplus)(x) + lax.cond(x.sum() > 0, jnp.sin, jax.nn.relu, x),
            marks=pytest.mark.sweep,
        ),
        lambda x: x.astype(jnp.bfloat16).astype(jnp.float32) + jax.random.normal(jax.random.key(0), x.shape),
    ],
)
def test_numpy_evaluation_equals_jax(function):
    x = np.asarray(models.draw_array(0, 2, 3, 4, 5))
    program = Program(lambda arrays: [function(*arrays)], [x])
    cotangent = np.asarray(models.draw_array(1, *program.variables[program.outputs[0]].aval.shape))

    def compute_expected(x):
        output, pull_back = jax.vjp(function, x)
        return output, *pull_back(cotangent)

    backward = program.create_backward(program.inputs, program.inputs, program.outputs, True)
    actual = program.run({program.inputs[0]: x}, program.outputs)
    actual += backward.run(dict(zip(backward.inputs, (x, cotangent), strict=True)), backward.outputs)
    for actual_array, expected in zip(actual, jax.jit(compute_expected)(x), strict=True):
        assert actual_array.dtype == expected.dtype
        np.testing.assert_allclose(actual_array, expected, rtol=0, atol=1e-5 * np.abs(expected).max())
    assert not jax_primitives.DISABLED_RULES


def test_wrong_rule_is_replaced_by_jax(monkeypatch):
    disabled_rules = set()
    for module in (jax_primitives, jax_verification):
        monkeypatch.setattr(module, "DISABLED_RULES", disabled_rules)
    monkeypatch.setattr(jax_verification, "_verified_signatures", set())
    monkeypatch.setitem(jax_primitives._ELEMENTWISE, "tanh", np.arctan)
    pair = ModelPair(torch.atan, jnp.tanh, torch.randn(2, 1, 8))
    assert run_claim(CLAIMS["model.same_example"], pair).status == "fail"
    assert disabled_rules == {"tanh"}


def test_bit_operation_keeps_its_precision_in_a_widened_run():
    x = np.float32([1.5, -2.25])
    program = Program(lambda arrays: [lax.bitcast_convert_type(arrays[0], jnp.int32)], [x])
    (actual,) = program.run({program.inputs[0]: x}, program.outputs, is_widened=True)
    np.testing.assert_array_equal(actual, x.view(np.int32))


@pytest.mark.sweep
def test_while_loop_has_no_gradient_to_check():
    def iterate(x):
        return lax.while_loop(lambda y: jnp.abs(y).max() > 0.1, lambda y: y / 2, x)

    evidence = run_claim(CLAIMS["model.gradient"], create_model_subject(iterate, models.draw_array(0, 2, 1, 8)))
    assert evidence.status == "unsupported"
    assert any("lax.while_loop" in reason for reason in evidence.runs[0].refusals)


def test_pickled_jitted_function_keeps_its_parameters():
    parameters = {"scale": jnp.ones(8), "unused": jnp.zeros(8)}
    model = pickle.loads(pickle_model(jax.jit(lambda x: x * parameters["scale"])))
    assert sorted(create_model_subject(model, jnp.ones((2, 8))).parameters) == ["scale", "unused"]


def test_stopped_channel_matrices_are_parameters_and_a_stopped_filter_is_not():
    arrays = {"mixing": jnp.ones((5, 2, 2)), "filter": jnp.ones(5)}

    def convolve(x):
        stopped = lax.stop_gradient(arrays)
        return jnp.fft.irfft(jnp.einsum("ik,kio->ok", jnp.fft.rfft(x) * stopped["filter"], stopped["mixing"] + 0j))

    assert list(create_model_subject(convolve, jnp.ones((2, 8))).parameters) == ["mixing"]


@pytest.mark.sweep
def test_script_has_the_gradients_of_a_closure():
    parameters = {"scale": models.draw_array(0, 8), "offset": jnp.zeros(8), "other_offset": jnp.zeros(8)}

    @jax.custom_jvp
    def double_gradient(x):
        return x

    double_gradient.defjvp(lambda primals, tangents: (primals[0], 2 * tangents[0]))

    def build_model(convert):
        return lambda x: jnp.sin(x + parameters["offset"]) * parameters["scale"] + convert(parameters["other_offset"])

    reference, candidate, example = build_model(jnp.copy), build_model(double_gradient), models.draw_array(1, 2, 8)
    evidence = run_claim(CLAIMS["model.same_parameter_gradient"], ModelPair(reference, candidate, example))
    script = evidence.runs[0].findings[0].script
    with pytest.raises(AssertionError, match="other_offset"):
        exec(script, {"reference": reference, "candidate": candidate, "example_input": example})
    exec(script, {"reference": reference, "candidate": reference, "example_input": example})


def test_cuda_run_needs_no_cuda_from_jax():
    subject = create_model_subject(*models.build_function(), device="cuda")
    assert subject.device == "cpu"
    assert run_claim(CLAIMS["model.batch"], subject).status == "pass"


def test_jax_reference_is_given_phase_errors():
    weight = jnp.exp(1j * jnp.arange(128.0))
    phases = 2 * np.pi * torch.arange(128.0)[:, None] * torch.arange(128.0) / 128
    matrix = torch.exp(-1j * phases)

    def build_port(scale):
        return lambda x: (x @ matrix * torch.tensor(np.array(weight)) * scale) @ matrix.conj() / 128

    example = models.draw_array(0, 2, 1, 128) + 0j
    for scale, expected in [(1, "pass"), (1.002, "fail")]:
        pair = ModelPair(lambda x: jnp.fft.ifft(jnp.fft.fft(x) * weight), build_port(scale), example)
        assert run_claim(CLAIMS["model.same_example"], pair).status == expected


@pytest.mark.parametrize(
    ("name", "parameter_names", "module_path"),
    [
        ("function", ["skip", "spectral"], ""),
        ("equinox", ["convs.0.weight", "convs.1.weight", "lifting.bias", "lifting.weight"], "convs.0"),
        ("nnx", ["convs.0.weight", "convs.1.weight", "norm.bias", "norm.scale"], "convs.0"),
        *(
            (
                name,
                ["BatchNorm_0.bias", "BatchNorm_0.scale", "Dense_0.bias", "Dense_0.kernel", "spectral.weight"],
                "spectral",
            )
            for name in ("linen_bound", "linen_partial", "linen_apply")
        ),
    ],
)
def test_correct_model_passes(name, parameter_names, module_path):
    subject = create_model_subject(*getattr(models, f"build_{name}")())
    assert sorted(subject.parameters) == parameter_names
    assert (
        next(node for node in subject.trace_model(subject.example_inputs).nodes if node.name == "fft").module
        == module_path
    )
    evidence_by_name = run_claims(subject)
    assert list_failures(evidence_by_name) == {}
    assert {evidence_by_name[name].status for name in ("gradient", "usage", "state", "compile")} == {"pass"}
    assert "JAX has no autocast" in evidence_by_name["autocast"].message


class MirroredConv(models.EquinoxConv):
    def __call__(self, x):
        return super().__call__(x)[:, ::-1]


class DetachedConv(models.EquinoxConv):
    def __call__(self, x):
        return models.EquinoxConv(lax.stop_gradient(self.weight))(x)


class UnusedConv(models.EquinoxConv):
    def __call__(self, x):
        return x


class RandomConv(models.EquinoxConv):
    def __call__(self, x):
        return super().__call__(x) * np.random.rand()


@jax.custom_vjp
def convolve_with_wrong_adjoint(x, weight):
    return models.convolve(x, weight)


convolve_with_wrong_adjoint.defvjp(
    lambda x, weight: (models.convolve(x, weight), weight),
    lambda weight, cotangent: (models.convolve(cotangent, weight.mT), weight),  # The conjugate is missing.
)


class CountingModel(models.NnxFno):
    def __init__(self):
        super().__init__()
        self.call_count = nnx.BatchStat(jnp.ones(()))

    def __call__(self, x):
        self.call_count[...] += 1
        return super().__call__(x)


@pytest.mark.parametrize(
    ("build_model", "claim_name", "fragment"),
    [
        (lambda: models.build_equinox(DetachedConv), "gradient", "'convs.1.weight'"),
        (lambda: models.build_equinox(UnusedConv), "usage", "convs.1"),
        (lambda: models.build_equinox(RandomConv), "determinism", "'convs.1'"),
        (
            lambda: models.build_function(lambda x, weight: models.convolve(x - x.mean(), weight)),
            "batch",
            "a batch of 1",
        ),
        (lambda: models.build_function(convolve_with_wrong_adjoint), "adjoint", "mode"),
        pytest.param(
            lambda: (CountingModel(), models.build_nnx()[1]), "state", "'call_count'", marks=pytest.mark.sweep
        ),
    ],
)
def test_fault_is_found(build_model, claim_name, fragment):
    model, example = build_model()
    evidence = run_claim(CLAIMS[f"model.{claim_name}"], create_model_subject(model, example))
    assert evidence.status == "fail"
    assert fragment in evidence.message
    with pytest.raises(AssertionError):
        exec(evidence.runs[0].findings[0].script, {"model": model, "example_input": example})


def test_operator_fault_names_the_module():
    model, example = models.build_equinox(MirroredConv)
    evidence = run_claim(CLAIMS["model.equivariance"], create_model_subject(model, example))
    assert evidence.status == "fail"
    assert "convs.1" in evidence.message
    script = evidence.runs[0].findings[0].script
    with pytest.raises(AssertionError):
        exec(script, {"model": model, "example_input": example})
    exec(script, {"model": models.build_equinox()[0], "example_input": example})


def test_pdequinox_swaps_the_channel_axes():
    layer = pdequinox.conv.SpectralConv(1, 2, 3, 4, key=jax.random.key(0))
    assert layer.weights_real.shape == (1, 2, 3, 4)  # (groups, in, out, modes), but it contracts (groups, out, in)
    subject = create_model_subject(layer, jnp.ones((2, 16)))
    with pytest.raises(ValueError, match="label 'i'"):
        subject.run_model(subject.example_inputs)


def build_torch_port(model):
    """Return the function of an `EquinoxFno` as a batched torch module."""

    class TorchFno(torch.nn.Module):
        def __init__(self):
            super().__init__()
            arrays = [model.lifting.weight, model.lifting.bias[:, 0, 0]]
            arrays += [conv.weight[0] + 1j * conv.weight[1] for conv in model.convs]
            self.weights = torch.nn.ParameterList(torch.tensor(np.array(array)) for array in arrays)

        def forward(self, x):
            x = torch.nn.functional.conv2d(x, self.weights[0], self.weights[1])
            rows = [0, 1, 2, -3, -2, -1]
            for weight in self.weights[2:]:
                spectrum = torch.fft.rfft2(x)
                result = torch.zeros_like(spectrum)
                result[:, :, rows, :3] = torch.einsum("bixy,xyio->boxy", spectrum[:, :, rows, :3], weight)
                x = torch.relu(torch.fft.irfft2(result, x.shape[2:]) + x)
            return x

    return TorchFno()


def test_unbatched_port_is_compared():
    model, _ = models.build_equinox()
    reference = build_torch_port(model)
    example = torch.randn(2, 2, 8, 8)
    evidence_by_name = run_claims(ModelPair(reference, model, example), "run_candidate")
    assert {evidence.status for evidence in evidence_by_name.values()} == {"pass"}
    faulty_model = eqx.tree_at(lambda tree: tree.convs[1].weight, model, model.convs[1].weight.at[1, 2, 1].multiply(-1))
    for name in ("example", "input_gradient", "parameter_gradient"):
        (finding,) = (
            run_claim(CLAIMS[f"model.same_{name}"], ModelPair(reference, faulty_model, example)).runs[0].findings
        )
        assert finding.message.endswith("in mode (2, 1)")
        variables = {"reference": reference, "example_input": example}
        with pytest.raises(AssertionError, match="allowed"):
            exec(finding.script, variables | {"candidate": faulty_model})


@pytest.mark.sweep
def test_command_checks_a_jax_target(run_cli, tmp_path):
    result = run_cli("check", f"{MODELS_PATH}:build_equinox", "--out", tmp_path / "report")
    assert result.returncode == 0, result.stdout
