"""No cache retains a wrapped, fake or inference tensor, whichever mode is active during the first call."""

import copy
import io
import itertools
import pickle

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch._subclasses import FakeTensorMode

from fnocheck.impl import Grid, LatticeFNO, SpectralConvolution, box
from fnocheck.impl.caching import cache_tensors, call_untraced

GRID_SIZES = itertools.count(53)
"""Each test has its own grid, so that the module-level caches have no entry for it."""


class DataDependentBranch(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, a):
        output = self.model(a)
        return output if output.sum() > 0 else -output


def run_failing_export(model, a):
    with pytest.raises(Exception, match="data-dependent"):
        torch.export.export(DataDependentBranch(model), (a,))


def run_with_fake_tensors(model, a):
    with FakeTensorMode(allow_non_fake_inputs=True) as mode:
        model(mode.from_tensor(a))


def run_hessian_twice(model, a):
    compute_hessian = torch.func.hessian(lambda a: model(a).sum())
    assert torch.equal(compute_hessian(a), compute_hessian(a))


def run_export(model, a):
    torch.testing.assert_close(torch.export.export(model, (a,)).module()(2 * a), model(2 * a))


def run_compiled(model, a):
    backend = CompileCounterWithBackend("aot_eager")
    with torch.inference_mode():
        torch.compile(model, backend=backend)(a)
    if not backend.frame_count:
        pytest.skip("torch.compile compiled no graph")


FIRST_CALLS = {
    "hessian": run_hessian_twice,
    "grad": lambda model, a: torch.func.grad(lambda a: model(a).sum())(a),
    "vmap": lambda model, a: torch.vmap(model)(torch.stack([a, a])),
    "inference": lambda model, a: torch.inference_mode()(model)(a),
    "fake": run_with_fake_tensors,
    "export": run_export,
    "failed export": run_failing_export,
    "compile": run_compiled,
}


@pytest.mark.filterwarnings("ignore:There is a performance drop")
@pytest.mark.parametrize("first_call", FIRST_CALLS)
def test_the_lattice_model_works_after_any_first_call(first_call):
    grid = Grid([next(GRID_SIZES)])
    model, new_model = (LatticeFNO(box(1, 2), grid, widths=(2, 2)) for _ in range(2))
    new_model.load_state_dict(model.state_dict())
    a = torch.randn(1, 1, *grid.shape)
    FIRST_CALLS[first_call](model, a)
    expected = new_model(a, at=grid.coordinates(), a_at=a)
    for candidate in (model, new_model, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        output = candidate(a)
        output.sum().backward()
        assert type(output) is torch.Tensor
        torch.testing.assert_close(output, expected)


def test_a_loaded_model_rebuilds_its_plans():
    model = LatticeFNO(box(1, 2), Grid([8]), widths=(2, 2))
    model(torch.zeros(1, 1, 8))
    torch.save(model, stream := io.BytesIO())
    assert model.spectrum._plans
    assert not torch.load(io.BytesIO(stream.getvalue()), weights_only=False).spectrum._plans


def test_a_value_is_computed_once_and_outside_the_transform():
    call_sizes = []

    @cache_tensors(max_size=1)
    def build_table(size):
        call_sizes.append(size)
        return torch.ones(size)

    torch.func.grad(lambda x: (x * build_table(3)).sum())(torch.zeros(3))
    assert torch.func.debug_unwrap(build_table(3)) is build_table(3)
    assert call_sizes == [3]


def test_an_exception_propagates_through_a_transform():
    with pytest.raises(ValueError, match="invalid literal"):
        torch.func.grad(lambda x: x * call_untraced(int, "one"))(torch.zeros(()))


def test_equal_small_index_sets_share_their_plans():
    def get_plan(bound=2, size=8, dtype=torch.float32, **options):
        layer = SpectralConvolution(box(1, bound), Grid([size]), **options)
        return layer.spectrum.get_plan(layer.spectrum.points, torch.empty(0, dtype=dtype))

    plan = get_plan()
    assert get_plan(channels_out=3) is plan
    differences = [{"bound": 1}, {"size": 9}, {"dtype": torch.float64}, {"method": "fft"}, {"complex_data": True}]
    assert not any(get_plan(**options) is plan for options in differences)
    assert get_plan(size=2**13) is not get_plan(size=2**13)
