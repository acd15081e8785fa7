"""The Picard FNO as a torch module. Its numerical results are checked by the claims."""

import copy
import io
import math
import re

import numpy as np
import pytest
import torch

from fnocheck.impl import ClippingWarning, LipschitzReLU, PicardFNO, Regime, Torus

REGIME = Regime(radius=0.75, bound=1, lipschitz=2, horizon=0.125)


def create_model(regime=REGIME, dim=1, **overrides):
    model = PicardFNO(Torus(dim), regime, **{"cutoff": 4, "depth": 3, "steps": 8, "taper": "fejer"} | overrides)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter)
    return model


def sample_input(*shape, dtype=torch.float32):
    return torch.rand(shape, dtype=dtype) - 0.5


def test_richardson_extrapolation_reaches_the_continuous_iterate():
    """u0 = cos(x) / 2 + sin(2x) / 4 and F = u - u^3 at x = 1, t = 1/8, where two independent methods agree."""
    x = 1 + torch.arange(17, dtype=torch.float64) * (2 * math.pi / 17)
    coarse, fine = (
        create_model(steps=steps, nonlinearity=lambda u: u - u**3)(x.cos() / 2 + (2 * x).sin() / 4)[-1, 0].item()
        for steps in (128, 256)
    )
    assert (4 * fine - coarse) / 3 == pytest.approx(0.295892082910859644320646918708, abs=2e-14)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"horizon": 0.5}, "TL = 1.0 for R = 0.75, M = 1.0, L = 2.0, T = 0.5"),
        ({"horizon": 0.25}, "R + TLM = 1.25 for R = 0.75, M = 1.0, L = 2.0, T = 0.25; T may be at most 0.125"),
        ({"radius": 1}, "M must exceed R"),
        ({"lipschitz": math.nan}, "lipschitz must be positive and finite"),
        ({"horizon": -1}, "horizon must be positive"),
    ],
)
def test_violation_of_condition_12_is_reported_with_its_values(fields, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        Regime(**vars(REGIME) | fields)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: create_model()(sample_input(8)), "N = 4 needs at least 2N+1 = 9 points on each axis, got 8"),
        (lambda: create_model()(torch.ones(9)), "max |u0| = 1.0, but condition (12) holds only up to R = 0.75"),
        (lambda: create_model()(torch.full((9,), math.nan)), "max |u0| = nan"),
        (
            lambda: create_model()(sample_input(9).double()),
            "u0 is torch.float64 on cpu, but the model is torch.float32",
        ),
        (lambda: create_model().half()(sample_input(9).half()), "single or double precision"),
        (lambda: create_model()(sample_input(9) + 0j), "must be real"),
        (lambda: create_model(dim=2)(sample_input(9)), "must end in 2 grid axes"),
        (lambda: create_model()(sample_input(0, 9)), "not be empty"),
        (lambda: create_model(steps=2**20)(sample_input(1).expand(2**13)), "above the limit"),
        (lambda: create_model().rollout(sample_input(9), 0), "blocks must be an integer"),
        (lambda: create_model().picard_map(sample_input(9), sample_input(8, 9)), "v must have shape (9, 9)"),
        (lambda: create_model(dim=4), "dim must be an integer in [1, 3]"),
        (lambda: create_model(depth=2.0), "depth must be an integer"),
        (lambda: create_model(taper="hann"), "taper must be one of"),
        (
            lambda: create_model(taper="vallee-poussin")(sample_input(16)),
            "condition (17), with the semigroup's norm C = 1.36",
        ),
        (
            lambda: create_model().query(sample_input(9), sample_input(3, 1), torch.ones(3)),
            "t must be in [0, T] = [0, 0.125], got 1.0",
        ),
        (
            lambda: create_model().query(sample_input(9), sample_input(3, 2), torch.zeros(3)),
            "points must have shape (..., 1)",
        ),
        (
            lambda: create_model().query(sample_input(2, 9), sample_input(3, 1), torch.zeros(3)),
            "for a batch of shape (2,)",
        ),
        (
            lambda: create_model().query(sample_input(9), torch.full((1, 1), math.nan), torch.zeros(1)),
            "lies outside the domain",
        ),
        (lambda: create_model(method="dft"), "method must be one of"),
        (lambda: create_model(nonlinearity=torch.cos), "F(0) = 1.0"),
        (lambda: create_model(nonlinearity=lambda u: 3 * u), "slope 3 on [-M, M]"),
        (lambda: create_model(nonlinearity=LipschitzReLU(1, 3)), "may reach slope 3.0, above L = 2.0"),
        (lambda: LipschitzReLU(1, 1, 3), "pieces must be even"),
        (lambda: LipschitzReLU(1, 1, 2).set_slopes([0, 2]), "at most L = 1.0, got 2.0"),
    ],
)
def test_invalid_input_is_rejected_with_the_cause(call, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        call()


@pytest.mark.parametrize("batch", [(), (1,), (2, 3)])
@pytest.mark.parametrize("grid", [(9,), (9, 10), (9, 11, 10)])
def test_outputs_have_the_documented_shapes(batch, grid):
    model = create_model(dim=len(grid))
    u0 = sample_input(*batch, *grid)
    assert model(u0).shape == (*batch, 9, *grid)
    assert model.rollout(u0, 2).shape == (*batch, 2, 9, *grid)
    assert torch.equal(model.rollout(u0, 2).select(len(batch), 0), model(u0))


def test_queries_at_the_nodes_give_the_forward_pass():
    model = create_model().double()
    u0 = sample_input(9, dtype=torch.float64)
    t, x = torch.cartesian_prod(torch.arange(9.0).double() / 64, torch.arange(9.0).double() * (2 * math.pi / 9)).T
    assert torch.allclose(model.query(u0, x[:, None], t), model(u0).flatten(), 0, 1e-15)


def test_clipped_rollout_emits_a_warning():
    model = create_model(nonlinearity=lambda u: 2 * u)
    with pytest.warns(ClippingWarning, match="clipped to R = 0.75"):
        states = model.rollout(torch.full((9,), 0.7), 2)
    assert states[1, 0].tolist() == pytest.approx([0.75] * 9)


def test_fejers_cutoff_loses_98_percent_of_a_cosine_in_64_blocks():
    regime = Regime(radius=1, bound=2, lipschitz=1, horizon=1 / 64)
    x = torch.arange(34) * (2 * math.pi / 34)
    model = PicardFNO(Torus(), regime, cutoff=16, depth=2, steps=1, taper="fejer")
    assert model.rollout(x.cos(), 64)[-1, -1, 0].item() * math.e == pytest.approx((16 / 17) ** 64, rel=1e-4)


def test_parameter_count_is_independent_of_depth_and_cutoff():
    for depth, cutoff in ((1, 1), (20, 30)):
        assert [parameter.numel() for parameter in create_model(depth=depth, cutoff=cutoff).parameters()] == [32]


@pytest.mark.parametrize("method", ["fft", "matrix"])
def test_first_and_second_derivatives_of_a_rollout(method):
    model = create_model(dim=2, cutoff=1, steps=3, nonlinearity=torch.sin, method=method)
    u0 = sample_input(3, 4, dtype=torch.float64).requires_grad_()
    assert torch.autograd.gradcheck(lambda u: model.rollout(u, 2), u0)
    assert torch.autograd.gradgradcheck(model, u0)


def test_training_recovers_a_nonlinearity():
    target_model, model = (create_model(nonlinearity=LipschitzReLU(1, 2, 2)) for _ in range(2))
    target_model.nonlinearity.set_slopes([1.5, -0.5])
    model.nonlinearity.set_slopes([0, 0])
    u0 = sample_input(16, 9)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.05)
    target = target_model(u0).detach()
    for _ in range(200):
        optimiser.zero_grad()
        (model(u0) - target).square().sum().backward()
        optimiser.step()
    assert model.nonlinearity.slopes.tolist() == pytest.approx([1.5, -0.5], abs=1e-3)


def test_inputs_are_not_modified():
    u0 = sample_input(9)
    v = sample_input(9, 9)
    original_inputs = u0.clone(), v.clone()
    create_model().picard_map(u0, v)
    create_model().rollout(u0, 2)
    assert all(map(torch.equal, (u0, v), original_inputs))


def test_a_model_that_ran_in_single_precision_has_full_accuracy_in_double():
    model = create_model(Regime(radius=0.5, bound=1, lipschitz=1, horizon=0.3))
    u0 = sample_input(9)
    model(u0)
    model.double().nonlinearity.set_slopes([0] * 32)
    x = torch.arange(9, dtype=torch.float64) * (2 * math.pi / 9)
    assert torch.allclose(model(x.cos() / 2)[-1], 0.4 * math.exp(-0.3) * x.cos(), 0, 1e-15)


def test_caches_hold_no_tensor_of_a_transform_or_an_export():
    def create_scaled_model():
        return PicardFNO(Torus(lengths=(3.25,)), REGIME, cutoff=2, depth=2, steps=2, taper="fejer").double()

    model = create_scaled_model()
    u0 = torch.full((7,), 0.125, dtype=torch.float64)
    torch.export.export(model, (u0,))
    compute_hessian = torch.func.hessian(lambda u: model(u).square().sum())
    assert torch.equal(compute_hessian(u0), compute_hessian(u0))
    torch.func.grad(lambda u: model(u).sum())(u0)
    for candidate in (copy.deepcopy(model), create_scaled_model()):
        assert type(candidate(u0)) is torch.Tensor
        torch.testing.assert_close(candidate(u0), u0.expand(3, 7))


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda model, array: model(array), "u0"),
        (lambda model, array: model.rollout(array.tolist(), 2), "u0"),
        (lambda model, array: model.query(torch.tensor(array), array[:, None], torch.tensor(array)), "x"),
        (lambda model, array: model.nonlinearity(array), "u"),
    ],
)
def test_type_error_names_the_non_tensor_argument(call, name):
    with pytest.raises(TypeError, match=f"^{name} must be a torch.Tensor"):
        call(create_model().double(), np.zeros(9))


def test_autocast_and_inference_mode_do_not_affect_the_result():
    model = create_model(steps=11)
    u0 = sample_input(13)
    with torch.inference_mode(), torch.autocast("cpu"):
        first = model(u0)
    second = model(u0)
    second.sum().backward()
    assert torch.equal(first, second)


def test_saved_weights_load_only_into_the_same_class_of_nonlinearities():
    model = create_model()
    u0 = sample_input(9)
    file = io.BytesIO()
    torch.save(model.state_dict(), file)
    state = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    restored_model = create_model()
    restored_model.load_state_dict(state)
    assert torch.equal(restored_model(u0), model(u0))
    assert torch.equal(copy.deepcopy(model)(u0), model(u0))
    with pytest.raises(ValueError, match="saved for"):
        create_model(nonlinearity=LipschitzReLU(1, 1)).load_state_dict(state)
