"""The custom backward pass and the memory order of the lattice FNO are transparent to torch's differentiation APIs."""

from copy import deepcopy
from itertools import product

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.autograd import forward_ad
from torch.func import functional_call

from fnocheck.impl import Grid, Lattice, LatticeFNO, SpectralConvolution, box
from fnocheck.impl.kernels import products

MODES = box(2, 1)
MODEL_FACTORIES = {
    "fused lifting": lambda **options: LatticeFNO(MODES, Grid((4, 3)), widths=(6, 2, 2), **options),
    "hidden layers": lambda **options: LatticeFNO(
        MODES, Lattice((1, 3), 10), widths=(2, 2), lifting_widths=[3], projection_widths=[3], **options
    ),
    "no constant mode": lambda **options: LatticeFNO(MODES[MODES.any(dim=1)], Grid((3, 4)), widths=(1, 2), **options),
    "convolution": lambda **options: SpectralConvolution(MODES, Grid((3, 4)), channels_out=2, **options),
}


@pytest.fixture(
    params=product(MODEL_FACTORIES, ("fft", "matrix"), ("real", "complex")), ids=lambda parameter: ", ".join(parameter)
)
def model_and_input(request):
    """Return a float64 model whose weights are all nonzero, and an input."""
    name, method, data_type = request.param
    model = MODEL_FACTORIES[name](method=method, complex_data=data_type == "complex").double()
    for weight in model.parameters():
        weight.detach().normal_(std=0.7)
    dtype = torch.complex128 if data_type == "complex" else torch.float64
    return model, torch.randn(2, 1, *model.spectrum.points.shape, dtype=dtype, requires_grad=True)


def view_as_real(values):
    return torch.view_as_real(values) if values.is_complex() else values


def compute_gradients(function, model, a):
    return torch.autograd.grad(view_as_real(function(a)).square().sum(), [a, *model.parameters()])


def test_first_and_second_derivatives_agree_with_finite_differences(model_and_input):
    model, a = model_and_input
    names, weights = zip(*model.named_parameters(), strict=True)

    def run_model(a, *weights):
        return functional_call(model, dict(zip(names, weights, strict=True)), a)

    assert torch.autograd.gradcheck(run_model, (a, *weights), fast_mode=True, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(run_model, (a, *weights), fast_mode=True)


def test_gradient_is_unchanged_if_all_other_weights_are_frozen(model_and_input):
    model, a = model_and_input
    expected = compute_gradients(model, model, a)[1:]
    for weight, gradient in zip(model.parameters(), expected, strict=True):
        model.requires_grad_(False)
        weight.requires_grad_()
        (actual,) = torch.autograd.grad(view_as_real(model(a.detach())).square().sum(), weight)
        torch.testing.assert_close(actual, gradient)


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_jacobian_apis_agree(model_and_input):
    model, a = model_and_input
    real_input = view_as_real(a.detach())

    def run_model(x):
        return view_as_real(model(torch.view_as_complex(x) if a.is_complex() else x))

    expected = torch.autograd.functional.jacobian(run_model, real_input)
    torch.testing.assert_close(torch.autograd.functional.jacobian(run_model, real_input, vectorize=True), expected)
    torch.testing.assert_close(torch.func.jacrev(run_model)(real_input), expected)
    torch.testing.assert_close(torch.func.jacfwd(run_model)(real_input), expected)
    torch.testing.assert_close(
        torch.vmap(run_model)(torch.stack([real_input, 2 * real_input]))[1], run_model(2 * real_input)
    )


def test_the_output_is_contiguous_and_may_be_changed_in_place(model_and_input):
    model, a = model_and_input
    assert model(a).is_contiguous()
    torch.testing.assert_close(
        compute_gradients(lambda a: model(a).mul_(3), model, a), compute_gradients(lambda a: 3 * model(a), model, a)
    )


def test_the_input_may_be_changed_in_place_before_the_backward_pass(model_and_input):
    model, a = model_and_input

    def run_residual_block(a):
        x = a.clone()
        return x.add_(model(x)[:, :1])

    torch.testing.assert_close(
        compute_gradients(run_residual_block, model, a), compute_gradients(lambda a: a + model(a)[:, :1], model, a)
    )


def test_a_gradient_may_have_any_strides(model_and_input):
    model, a = model_and_input
    output = model(a)
    inputs = [a, *model.parameters()]
    for cotangent in (output.new_ones(()).expand_as(output), torch.randn_like(output.mT.contiguous()).mT.conj()):
        torch.testing.assert_close(
            torch.autograd.grad(output, inputs, cotangent, retain_graph=True),
            torch.autograd.grad(output, inputs, cotangent.resolve_conj().contiguous(), retain_graph=True),
        )


def test_forward_does_not_modify_the_input(model_and_input):
    model, a = model_and_input
    original = a.detach().clone()
    with torch.no_grad():
        model(a)
    assert torch.equal(a, original)


@pytest.mark.parametrize("method", ["fft", "matrix"])
def test_a_compiled_model_has_the_same_gradients(method):
    model = MODEL_FACTORIES["fused lifting"](method=method)
    a = torch.randn(2, 1, 4, 3, requires_grad=True)
    expected = compute_gradients(model, model, a)
    backend = CompileCounterWithBackend("aot_eager")
    actual = compute_gradients(torch.compile(model, backend=backend), model, a)
    if not backend.frame_count:
        pytest.skip("torch.compile compiled no graph")
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize(
    ("shape", "batch", "widths", "complex_data", "method"),
    list(product([(1,), (5,), (1, 3), (4, 1), (3, 4)], [1, 2], [(1, 1), (5, 1, 3)], [False, True], ["fft", "matrix"])),
)
def test_float32_gradients_are_correct_for_axes_of_length_one(shape, batch, widths, complex_data, method, monkeypatch):
    """Such axes have arbitrary strides, and oneDNN does not check strides."""
    monkeypatch.setattr(products, "ONEDNN_MIN_MULTIPLICATIONS", 0)
    options = {"widths": widths, "complex_data": complex_data, "method": method, "allow_aliasing": True}
    model = LatticeFNO(box(len(shape), 1), Grid(shape), embedding="none", **options)
    a = torch.randn(batch, 1, *shape, dtype=torch.complex128 if complex_data else torch.float64, requires_grad=True)
    float64_model = deepcopy(model).double()
    with forward_ad.dual_level():
        expected = compute_gradients(float64_model, float64_model, a)
    actual = compute_gradients(lambda a: model(a.to(torch.complex64 if complex_data else torch.float32)), model, a)
    scale = max(float(gradient.abs().max()) for gradient in expected)
    torch.testing.assert_close(actual, expected, rtol=0, atol=1e-4 * scale, check_dtype=False)


@pytest.mark.skipif(not products.HAS_ONEDNN, reason="needs oneDNN and AVX-512")
@pytest.mark.parametrize(("rows", "inner", "columns"), list(product([1, 3], repeat=3)))
def test_onednn_product_accepts_any_strides(rows, inner, columns, monkeypatch):
    def create_layouts(count):
        def create_integers(*shape):
            return torch.randint(-9, 9, shape).float()

        sliced = create_integers(2 * count, 3 * inner)[1::2, 1::3]
        return (
            create_integers(count, inner),
            create_integers(inner, count).T,
            sliced,
            create_integers(1, inner).expand(count, -1),
        )

    monkeypatch.setattr(products, "ONEDNN_MIN_MULTIPLICATIONS", 0)
    monkeypatch.delattr(torch, "mm")  # so that the fallback cannot pass the test
    with torch.no_grad():
        for left, right in product(create_layouts(rows), create_layouts(columns)):
            assert torch.equal(products.apply_matrix_along_axis(right, left, 1), left @ right.T)
