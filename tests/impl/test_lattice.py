"""The lattice FNO as a torch module: arguments, casts and serialization. The claims check its numerical values."""

import copy
import io
import math
import pickle
import re

import numpy as np
import pytest
import safetensors.torch
import torch

from fnocheck import impl
from fnocheck.impl import (
    AliasingError,
    Grid,
    Lattice,
    LatticeFNO,
    SpectralConvolution,
    box,
    find_collision,
    hyperbolic_cross,
)

CROSS = hyperbolic_cross(2, 9)
FIBONACCI = Lattice((1, 13), 34)


def build_model(modes=CROSS, points=FIBONACCI, **overrides):
    return LatticeFNO(modes, points, **{"widths": (2, 3, 2)} | overrides)


@pytest.mark.parametrize(
    ("dim", "bound", "omega", "weights", "mode_count"),
    [
        (2, 9, 1, None, 33),
        (2, 81, 1, None, 129),
        (2, 100, 1, None, 149),
        (2, 81, 2, None, 33),
        (3, 9, 1, None, 135),
        (4, 9, 1, None, 513),
        (8, 3, 0.5, None, 76545),
        (2, 4096, 3, None, 49),
        (2, 15, 1, ["3/5", 0.6], 25),
        (2, 30, 1, [0.3, "3/10"], 17),
        (4, 36, 1, ["1", "1/4", "1/9", "1/16"], 73),
        (4, 64, 1, [0.25] * 4, 137),
    ],
)
def test_hyperbolic_cross_has_the_known_mode_count(dim, bound, omega, weights, mode_count):
    assert hyperbolic_cross(dim, bound, omega, weights).shape == (mode_count, dim)


@pytest.mark.parametrize(("size", "max_cross_bound", "max_box_bound"), [(1024, 24, 13), (4096, 29, 15)])
def test_papers_lattice_reconstructs_up_to_the_known_bounds(size, max_cross_bound, max_box_bound):
    lattice = Lattice((1, 721), size)
    for excess in (0, 1):
        for modes in (hyperbolic_cross(2, max_cross_bound + excess, "1/2"), box(2, max_box_bound + excess)):
            assert (find_collision(modes, lattice) is not None) == bool(excess)


def test_33_modes_need_at_least_34_points():
    def list_components(size):
        return [z for z in range(size) if find_collision(CROSS, Lattice((1, z), size)) is None]

    assert list_components(33) == []
    assert list_components(34) == [13, 21]


def test_bins_are_exact_on_the_largest_lattice():
    size = 2**31 - 1
    vector = (2**31 - 2, 1234567891)
    mode = (2**40 + 3, -(2**33) - 1)
    expected = sum(h * z for h, z in zip(mode, vector, strict=True)) % size
    assert Lattice(vector, size).compute_bins(torch.tensor([mode])).item() == expected


@pytest.mark.parametrize(("modes", "expected_count"), [(CROSS, 34400), (box(2, 3), 50784)])
def test_parameter_count_matches_equation_7(modes, expected_count):
    """The paper's networks have two layers of 16 channels, and take the field and both coordinates."""
    model = LatticeFNO(modes, Lattice((1, 721), 1024), widths=(16, 16, 16), complex_data=True)
    assert sum(parameter.numel() for parameter in model.parameters()) == expected_count


def test_constructor_and_forward_raise_aliasing_error_with_the_colliding_pair():
    with pytest.raises(AliasingError, match=re.escape("modes (-3, 1) and (1, -3)")) as error_info:
        build_model(points=Lattice((1, 721), 64))
    assert pickle.loads(pickle.dumps(error_info.value)).collision == ((-3, 1), (1, -3))
    with pytest.raises(AliasingError):
        build_model()(torch.zeros(1, 1, 64), Lattice((1, 721), 64))


@pytest.mark.parametrize("method", ["fft", "matrix"])
def test_colliding_modes_add(method):
    layer = SpectralConvolution([[1], [4]], Lattice([1], 3), complex_data=True, allow_aliasing=True, method=method)
    layer.kernel.set_matrices(torch.tensor([2, 5j]).view(2, 1, 1))
    wave = torch.exp(2j * math.pi * torch.arange(3) / 3).view(1, 1, 3)
    assert torch.allclose(layer(wave), (2 + 5j) * wave)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: box(30, 1), "modes in dimension 30 is"),
        (lambda: hyperbolic_cross(40, 10**6), "modes in dimension 40 is"),
        (lambda: hyperbolic_cross(2, "1e999999999"), "bound must be a positive rational"),
        (lambda: hyperbolic_cross(2, "1/2"), "no mode has r(h) <= bound = 1/2"),
        (lambda: hyperbolic_cross(2, 9, "1/3"), "omega must be a multiple of 1/2"),
        (lambda: hyperbolic_cross(2, 9, 1, [1]), "weights must have length dim = 2, got 1"),
        (lambda: hyperbolic_cross(2, 9, 1, [1, math.nan]), "a weight must be a positive rational"),
        (lambda: Lattice((1, 2.5), 7), "a component of generating_vector must be an integer"),
        (lambda: Lattice((1,), 2**40), "the number of points"),
        (lambda: Lattice((1, 3), 2**31).coordinates(), "above the limit"),
        (lambda: build_model(box(3, 1)), "modes must be integers of shape (count, 2)"),
        (lambda: build_model([[0, 1], [0, 1]]), "mode (0, 1) is listed twice"),
        (lambda: build_model([[0, 1]]), "must contain -h for each h"),
        (lambda: build_model(activation="elu"), "activation must be one of"),
        (lambda: build_model(widths=(2**16, 2**16)), "the number of weights"),
        (lambda: build_model(widths=(2**14, 2**13)), "modes x channels in x channels out"),
        (lambda: build_model()(torch.zeros(1, 1, 35)), "must have shape (batch, 1, 34)"),
        (lambda: build_model()(torch.zeros(1, 1, 34) + 0j), "complex_data=False"),
        (lambda: build_model()(torch.zeros(1, 1, 34).double()), "but the model is torch.float32"),
        (lambda: build_model()(torch.randn(1, 1, 34), at=Grid((9, 9))), "pass them as a_at"),
        (lambda: build_model()(torch.zeros(1, 1, 34), at=Grid((9,))), "the points have dimension 1"),
        (lambda: build_model().layers[0].kernel.set_matrices(torch.randn(33, 3, 2)), "kappa(-h) = conj(kappa(h))"),
    ],
)
def test_invalid_value_raises_value_error_with_the_cause(call, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        call()


@pytest.mark.parametrize("complex_data", [False, True])
def test_output_on_a_finer_lattice_samples_the_same_function(complex_data):
    coarse = Lattice((1, 721), 128)
    fine = Lattice((1, 721), 512)
    model = build_model(points=coarse, complex_data=complex_data).double()
    a = torch.randn(2, 1, 512, dtype=torch.complex128 if complex_data else torch.float64)
    fine_output = model(a[..., ::4], at=fine, a_at=a)
    assert torch.allclose(fine_output[..., ::4], model(a[..., ::4]), 0, 1e-12)
    assert torch.allclose(fine_output, model(a[..., ::4], at=fine.coordinates(), a_at=a), 0, 1e-12)


@pytest.mark.parametrize("complex_data", [False, True])
def test_get_matrices_is_the_inverse_of_set_matrices(complex_data):
    kernel = build_model(CROSS[torch.randperm(33)], complex_data=complex_data).layers[0].kernel
    matrices = kernel.get_matrices().detach()
    kernel.set_matrices(2 * matrices)
    assert torch.equal(kernel.get_matrices(), 2 * matrices)


def test_casts_keep_the_imaginary_parts_of_the_kernel():
    model = build_model(complex_data=True)
    a = torch.randn(1, 1, 34, dtype=torch.complex64)
    expected = model(a)
    assert torch.allclose(model.double()(a.cdouble()), expected.cdouble(), 0, 1e-4)
    assert torch.equal(model.to(torch.float32)(a), expected)


def test_autocast_and_inference_mode_do_not_change_the_output():
    model = build_model()
    a = torch.randn(1, 1, 34)
    with torch.inference_mode(), torch.autocast("cpu"):
        inference_output = model(a)
    training_output = model(a)
    training_output.sum().backward()
    assert torch.equal(inference_output, training_output)


def test_state_dict_requires_the_same_modes_but_not_the_same_points():
    model = build_model()
    a = torch.randn(1, 1, 34)
    file = io.BytesIO()
    torch.save(model.state_dict(), file)
    state = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    grid_model = build_model(points=Grid((8, 7)))
    grid_model.load_state_dict(state)
    assert torch.equal(grid_model(a, FIBONACCI), model(a))
    with pytest.raises(ValueError, match="another index set"):
        build_model(2 * CROSS, Grid((16, 16))).load_state_dict(state)


UNITS = impl.Units(0.1, 3.3, 1e-3)


@pytest.mark.parametrize("serializer", ["torch", "safetensors"])
@pytest.mark.parametrize("is_submodule", [False, True])
def test_state_dict_restores_the_units(serializer, is_submodule):
    model = build_model(units=UNITS)
    new_model = build_model()
    a = torch.randn(2, 1, 34)
    source, target = (torch.nn.Sequential(module) if is_submodule else module for module in (model, new_model))
    if serializer == "torch":
        torch.save(source.state_dict(), stream := io.BytesIO())
        target.load_state_dict(torch.load(io.BytesIO(stream.getvalue()), weights_only=True))
    else:
        target.load_state_dict(safetensors.torch.load(safetensors.torch.save(source.state_dict())))
    assert new_model.units == UNITS
    assert torch.equal(new_model(a), model(a))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"activation": "tanh"}, "saved with activation='tanh', but the model has activation='gelu'"),
        ({"embedding": "coordinates"}, "saved with embedding='coordinates', but the model has embedding='periodic'"),
    ],
)
def test_state_dict_rejects_a_model_with_equal_shapes_and_another_function(options, message):
    state = build_model(complex_data=True, **options).state_dict()
    model = build_model(complex_data=True)
    assert [value.shape for value in state.values()] == [value.shape for value in model.state_dict().values()]
    with pytest.raises(ValueError, match=re.escape(message)):
        model.load_state_dict(state)


def test_state_dict_without_units_keeps_those_of_the_constructor():
    model = build_model(units=UNITS)
    new_model = build_model(units=UNITS)
    a = torch.randn(2, 1, 34)
    state = model.state_dict()
    del state["_extra_state"]
    new_model = copy.deepcopy(new_model)  # the copy must keep the hook that accepts such a state
    new_model.load_state_dict(state)
    assert "_extra_state" not in state
    assert torch.equal(new_model(a), model(a))


ARRAY = np.ones((1, 1, 34), np.float32)
TENSOR = torch.ones(1, 1, 34)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: build_model()(ARRAY), "a must be a torch.Tensor, got ndarray"),
        (lambda: build_model()(ARRAY.tolist()), "a must be a torch.Tensor, got list"),
        (lambda: build_model()(TENSOR, (34,)), "points must be a Grid or a Lattice, got tuple"),
        (lambda: build_model()(TENSOR, at=np.zeros((5, 2))), "at must be a Grid, a Lattice or a tensor"),
        (lambda: build_model()(TENSOR, at=FIBONACCI, a_at=ARRAY), "a_at must be a torch.Tensor, got ndarray"),
        (lambda: SpectralConvolution(CROSS, FIBONACCI)(ARRAY), "v must be a torch.Tensor, got ndarray"),
        (lambda: build_model(points=(8, 8)), "points must be a Grid or a Lattice, got tuple"),
        (lambda: build_model(widths=16), "widths must be a sequence of integers, got 16"),
        (lambda: build_model(units=(0, 1, 1)), "units must be a Units"),
        (lambda: impl.Units("0"), "centre must be a real number, got '0'"),
        (lambda: build_model().layers[0].kernel.set_matrices(ARRAY), "matrices must be a torch.Tensor"),
        (lambda: impl.compute_relative_error(build_model(), TENSOR, ARRAY), "u must be a torch.Tensor"),
        (lambda: impl.lattice_trainer(build_model(), ARRAY, TENSOR, None), "a must be a torch.Tensor"),
        (
            lambda: impl.lattice_trainer(build_model(), TENSOR, TENSOR, {"epochs": 1}),
            "schedule must be a Schedule, got dict",
        ),
        (lambda: impl.evaluate(CROSS, np.ones((1, 33)), FIBONACCI), "coefficients must be a torch.Tensor"),
        (lambda: impl.RandomField(1, 1, eta=0.1)(np.ones((1, 6)), Grid([4])), "y must be a torch.Tensor"),
        (lambda: impl.EllipticSolver(CROSS, CROSS)(np.ones((1, 33)), torch.ones(33)), "field must be a torch.Tensor"),
        (lambda: impl.forcing([[1, 0]]), "modes must be a torch.Tensor, got list"),
    ],
)
def test_invalid_type_raises_type_error_with_the_parameter_name(call, message):
    with pytest.raises(TypeError, match=re.escape(message)):
        call()


@pytest.mark.parametrize(
    ("u", "message"), [(TENSOR[:, 0], "u must have shape (1, 1, 34), got (1, 34)"), (0 * TENSOR, "u is 0 everywhere")]
)
def test_relative_error_rejects_targets_that_broadcast_or_vanish(u, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        impl.compute_relative_error(build_model(), TENSOR, u)
