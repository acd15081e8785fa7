"""Both models form one graph under `torch.compile` and `torch.export`, and work under `torch.func` and autocast."""

import pytest
import torch

from fnocheck import impl

REGIME = impl.Regime(radius=0.5, bound=2, lipschitz=1, horizon=0.1)


def create_lattice_model(**options):
    torch.manual_seed(0)
    return impl.LatticeFNO(impl.box(2, 1), impl.Grid([4, 5]), widths=(3, 3), **options), torch.randn(3, 1, 4, 5)


def create_grid_model():
    torch.manual_seed(0)
    symmetries = (impl.Symmetry((0,), -1), impl.Symmetry((1,)))
    domain = impl.GridDomain(padding=(0.25, 0), offsets=(0, 0), is_residual=True, symmetries=symmetries)
    return impl.GridFNO(impl.box(2, 1), impl.Grid([4, 5]), domain, widths=(3, 3)), torch.randn(3, 1, 4, 5)


def create_picard_model(diffusion=1, **options):
    torch.manual_seed(0)
    model = impl.PicardFNO(impl.Torus(diffusion=diffusion), REGIME, cutoff=2, depth=2, steps=2, **options).double()
    if "nonlinearity" not in options:
        model.nonlinearity.interpolate(torch.sin)
    return model, torch.rand(3, 8, dtype=torch.float64) - 0.5


MODELS = [
    pytest.param(create_lattice_model, id="lattice"),
    pytest.param(create_grid_model, id="grid"),
    pytest.param(create_picard_model, id="picard"),
    pytest.param(lambda: create_lattice_model(method="fft", complex_data=True), id="complex", marks=pytest.mark.sweep),
    pytest.param(lambda: create_picard_model(method="fft"), id="picard-fft", marks=pytest.mark.sweep),
]


@pytest.fixture(autouse=True)
def reset_compiler():
    torch.compiler.reset()


def compile_model(model, fullgraph=True):
    return torch.compile(model, fullgraph=fullgraph, backend="eager")


def compute_gradients(function, model, x):
    return torch.autograd.grad(function(x).abs().square().sum(), list(model.parameters()))


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.sweep)])
@pytest.mark.parametrize("create_model", MODELS)
def test_the_first_call_compiles_into_one_graph_with_the_same_gradients(create_model, backend):
    model, x = create_model()
    actual = compute_gradients(torch.compile(model, fullgraph=True, backend=backend), model, x)
    torch.testing.assert_close(actual, compute_gradients(model, model, x), rtol=1e-4, atol=1e-4)


def test_a_compiled_model_follows_its_grid_and_a_loaded_operator():
    model, u0 = create_picard_model()
    compiled = compile_model(model)
    torch.testing.assert_close(compiled(u0), model(u0))
    torch.testing.assert_close(compiled(u0[:2, :7]), model(u0[:2, :7]))
    other_model, _ = create_picard_model(diffusion=3)
    model.load_state_dict(other_model.state_dict())
    torch.testing.assert_close(compiled(u0), other_model(u0))


def test_a_grid_can_be_created_inside_the_compiled_function():
    model, a = create_lattice_model()
    compiled = compile_model(lambda a: model(a, impl.Grid(a.shape[2:])))
    for values in (a, a[:, :, :3, :4]):
        torch.testing.assert_close(compiled(values), model(values, impl.Grid(values.shape[2:])))


def test_a_nonlinearity_that_depends_on_time_compiles():
    model, u0 = create_picard_model(nonlinearity=impl.Varying(lambda t, x, u: torch.cos(t) * u / 2))
    torch.testing.assert_close(compile_model(model)(u0), model(u0))


def test_a_compiled_model_raises_the_original_exception():
    model, a = create_lattice_model()
    with pytest.raises(impl.AliasingError):
        compile_model(model, fullgraph=False)(a[:, :, :2], impl.Grid([2, 5]))


@pytest.mark.parametrize("create_model", MODELS)
def test_an_exported_model_accepts_every_batch_size(create_model):
    model, x = create_model()
    program = torch.export.export(model, (x,), dynamic_shapes=({0: torch.export.Dim("batch")},))
    for batch in (x[:1], x.repeat_interleave(700, dim=0)):
        torch.testing.assert_close(program.module()(batch), model(batch))


def test_a_sample_outside_the_ball_gets_no_prediction():
    model, u0 = create_picard_model()
    u0[1, 3] = 0.6
    output = torch.export.export(model, (u0,)).module()(u0)
    assert output[1].isnan().all()
    torch.testing.assert_close(output[::2], model(u0[::2]))
    with pytest.raises(ValueError, match=r"max \|u0\| = 0.6"):
        torch.vmap(model)(u0)


@pytest.mark.filterwarnings("ignore:There is a performance drop")
@pytest.mark.parametrize("create_model", MODELS[:2])
def test_per_sample_gradients_equal_those_of_single_calls(create_model):
    model, x = create_model()

    def compute_loss(parameters, sample):
        return torch.func.functional_call(model, parameters, sample[None]).square().sum()

    actual = torch.vmap(torch.func.grad(compute_loss), in_dims=(None, 0))(dict(model.named_parameters()), x)
    expected = compute_gradients(model, model, x[1:2])
    torch.testing.assert_close([gradient[1] for gradient in actual.values()], list(expected), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("create_model", MODELS[:2])
def test_autocast_does_not_lower_the_precision(create_model):
    model, x = create_model()
    model.float()
    with torch.autocast("cpu"):
        actual = model(x.float())
    assert torch.equal(actual, model(x.float()))
