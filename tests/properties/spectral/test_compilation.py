"""spectral.compile passes only if a compiled graph ran."""

from dataclasses import replace

import pytest
import torch

from fnocheck import CLAIMS, TorchLayers, run_claim
from fnocheck.properties.mutants.baseline_subjects import shifted


class RealLayer(TorchLayers):
    """Supports only real data in d = 1, and cannot resize."""

    compiled_factor = 1

    def module(self, n_modes, channels_in, channels_out, complex_data):
        if len(n_modes) > 1 or complex_data:
            raise NotImplementedError("only real data in d = 1")
        return shifted.Convolution(n_modes, channels_in, channels_out, complex_data)

    def forward(self, module, x, out_shape):
        return super().forward(module, x, out_shape) * (self.compiled_factor if torch.compiler.is_compiling() else 1)


class MiscompiledLayer(RealLayer):
    compiled_factor = 2


@pytest.fixture(autouse=True)
def _skip_code_generation(monkeypatch):
    """Dynamo captures the graph as usual, and it is then interpreted, since Inductor would take a minute."""
    lookup_backend = torch._dynamo.lookup_backend
    monkeypatch.setattr(torch._dynamo, "lookup_backend", lambda _: lookup_backend("eager"))


def check_compilation(subject):
    return run_claim(CLAIMS["spectral.compile"], subject, profile="ci", shrink=False)


def test_real_layer_that_cannot_resize_is_compiled():
    evidence = check_compilation(RealLayer())
    assert (evidence.status, evidence.examples, evidence.refused) == ("pass", 1, 1)
    assert check_compilation(MiscompiledLayer()).status == "fail"


@pytest.mark.parametrize(
    "disable_compiler",
    [lambda: torch._dynamo.config.patch(disable=True), lambda: torch.compiler.set_stance("force_eager")],
    ids=["the setting of TORCH_COMPILE_DISABLE", "stance"],
)
def test_disabled_compiler_is_not_run(disable_compiler):
    with disable_compiler():
        evidence = check_compilation(MiscompiledLayer())
    assert (evidence.status, "nothing was compiled" in evidence.message) == ("not-run", True)


def test_own_compile_layer_is_not_run_if_the_environment_disables_the_compiler(monkeypatch):
    subject = RealLayer()
    subject.compile_layer = lambda layer: replace(layer, forward=torch.compile(layer.forward))
    monkeypatch.setenv("TORCHDYNAMO_DISABLE", "1")
    assert check_compilation(subject).status == "not-run"


def test_compile_layer_that_returns_its_argument_is_not_run():
    subject = RealLayer()
    subject.compile_layer = lambda layer: layer
    assert check_compilation(subject).status == "not-run"
