"""A violated law names its cause and has a script that fails without fnocheck. tests/mutants runs the kill matrix."""

import pytest
import torch

from fnocheck import CLAIMS, Status, run_claim
from fnocheck.adapters.models.torch_model import TorchModel
from fnocheck.properties.mutants import MUTANTS, model_laws
from fnocheck.properties.mutants.baseline_subjects import fno

CPU_MUTANTS = [mutant for mutant in model_laws.MUTANTS if not CLAIMS[mutant.killers[0]].cuda]


def run_script(script, build_model):
    model, example_input = build_model()
    default_dtype = torch.get_default_dtype()
    try:
        with torch.enable_grad():  # restores the mode
            exec(script, {"model": model, "example_input": example_input})
    finally:
        torch.set_default_dtype(default_dtype)


def run_law(name, model):
    return run_claim(CLAIMS[f"model.{name}"], TorchModel(model, torch.randn(2, 2, 8, 8)))


@pytest.mark.parametrize("mutant", CPU_MUTANTS, ids=lambda mutant: mutant.id)
def test_script_fails_on_the_mutant_and_passes_on_the_baseline(mutant):
    script = run_claim(CLAIMS[mutant.killers[0]], mutant.subject).runs[0].findings[0].script
    namespace = {"__name__": __name__}
    exec(mutant.source, namespace)
    assert "fnocheck" not in script
    with pytest.raises((AssertionError, RuntimeError)):
        run_script(script, namespace["build_model"])
    names_new_attribute = mutant.id in ("model.running_mean", "model.growing_list", "model.unsaved_constant")
    if not names_new_attribute and mutant.killers[0] != "model.compile":
        run_script(script, fno.build_model)


@pytest.mark.parametrize(
    ("mutant_id", "expected_text"),
    [
        ("batch_mean", "in the root module, before it calls 'blocks.0'"),
        ("batch_squeeze", "shapes [(12, 12)] instead of [(2, 12, 12)]"),
        ("input_scaled", "before it calls 'lifting'"),
        ("stale_cache", "'gains'"),
        ("running_mean", "changes 'mean'"),
        ("plain_list", "'blocks[0].skip.bias'"),
        ("skipped_block", "does not depend on 'blocks.1.spectral.positive_weight'"),
        ("weight_data", "'blocks.1.spectral.negative_weight' affects the output, but gets no gradient"),
        ("uncast_fft", "in module 'blocks.0.spectral'"),
    ],
)
def test_failure_names_its_location(mutant_id, expected_text):
    mutant = MUTANTS[f"model.{mutant_id}"]
    assert expected_text in run_claim(CLAIMS[mutant.killers[0]], mutant.subject).message


def test_deliberately_fixed_batch_size_skips_only_the_other_sizes():
    class FixedBatchFno(fno.Fno):
        def forward(self, field):
            if len(field) != 2:
                raise ValueError("the batch size must be 2")
            return super().forward(field)

    result = run_law("batch", FixedBatchFno())
    assert (result.status, result.refused) == (Status.PASS, 2)


def test_rejection_of_a_squeezed_batch_is_a_fault():
    def validate_rank(module, arguments):
        assert arguments[0].ndim == 4

    model = fno.Fno()
    model.lifting.register_forward_hook(lambda module, arguments, output: output.squeeze(0))
    model.blocks[0].register_forward_pre_hook(validate_rank)
    assert "lost an axis. The change first appears in module 'lifting'" in run_law("batch", model).message


def test_cache_of_the_first_grid_is_a_fault():
    class FirstGridFno(fno.Fno):
        nodes = None

        def forward(self, field):
            self.nodes = torch.linspace(0, 1, field.shape[-1]) if self.nodes is None else self.nodes
            return super().forward(field + self.nodes)

    assert run_law("state", FirstGridFno()).status == Status.FAIL


def test_fixed_precision_is_unsupported_with_its_reason():
    class SinglePrecisionFno(fno.Fno):
        def forward(self, field):
            return super().forward(field.float())

    (run,) = run_law("cast", SinglePrecisionFno()).runs
    assert "fixes its precision" in run.refusal
    assert "module 'lifting'" in run.refusal
    assert run_law("gradient", SinglePrecisionFno()).status == Status.PASS


def test_gradient_passes_where_a_custom_function_rounds_to_float32():
    class RoundedIdentity(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return torch.from_numpy(x.detach().numpy().astype("float32")).to(x.dtype)

        @staticmethod
        def backward(context, gradient):
            return gradient

    model = fno.build_model()[0]
    model.lifting.register_forward_hook(lambda module, arguments, output: RoundedIdentity.apply(output))
    assert run_law("gradient", model).status == Status.PASS


def test_model_with_many_graph_breaks_is_not_run_by_the_quick_compilation():
    def apply_with_breaks(x):
        x = x + 1
        torch._dynamo.graph_break()
        x = x + 1
        torch._dynamo.graph_break()
        x = x + 1
        torch._dynamo.graph_break()
        return x + 1

    result = run_law("compile", apply_with_breaks)
    assert result.status == Status.NOT_RUN
    assert "model.inductor" in result.message


def test_example_without_a_finite_output_is_an_error():
    result = run_law("batch", lambda field: field * torch.nan)
    assert (result.status, result.message) == (
        Status.ERROR,
        "FloatingPointError: the output on the example is not finite",
    )
