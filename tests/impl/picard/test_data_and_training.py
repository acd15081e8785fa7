"""The interface of the solver, the data, the sensors and the trainer. The claims check their numerical results."""

import math
import re

import pytest
import torch
from numpy.polynomial import Polynomial

from fnocheck import impl
from fnocheck.impl import GaussianProcess, Samples, Schedule, Sensors, SobolevBall, Torus, integrate
from fnocheck.impl.picard import multistep, solver
from fnocheck.impl.picard.truncation import NEGLIGIBLE_FRACTION

BALL = SobolevBall(Torus(), (16,), smoothness=1, radius=0.5)
REGIME = impl.Regime(radius=0.5, bound=2, lipschitz=1, horizon=0.25)


def sample_initial_data(count, seed=0, **process_options):
    return GaussianProcess(**process_options).sample(BALL, count, torch.Generator().manual_seed(seed))


def create_samples(count):
    return Samples.solve(
        Torus(), torch.sin, sample_initial_data(count), REGIME.horizon, 8, torch.Generator().manual_seed(1)
    )


def create_model():
    return impl.PicardFNO(Torus(), REGIME, cutoff=7, depth=4, steps=4).double()


def test_draws_depend_only_on_the_generator():
    first = sample_initial_data(3)
    torch.rand(5)
    assert torch.equal(first, sample_initial_data(3))
    assert not torch.equal(first, sample_initial_data(3, seed=1))


def test_integrate_solves_each_sample_independently_of_its_batch():
    u0 = sample_initial_data(6).view(2, 3, 16)
    batched = integrate(Torus(), impl.allen_cahn, u0, 0.5, steps=8).on_grid()
    single = integrate(Torus(), impl.allen_cahn, u0[1, 2], 0.5, steps=8).on_grid()
    assert batched.shape == (2, 3, 9, 16)
    assert torch.allclose(batched[1, 2], single, 0, 1e-15)


@pytest.mark.parametrize("operator", [Torus(), impl.Rectangle()])
def test_evolve_returns_the_final_state_of_integrate(operator):
    u0 = sample_initial_data(6).view(2, 3, 16)
    expected = integrate(operator, torch.sin, u0, 0.5, steps=512).on_grid()[:, :, -1]
    assert torch.allclose(impl.evolve(operator, torch.sin, u0, 0.5, steps=512), expected, 0, 1e-12)
    assert torch.allclose(impl.evolve(operator, torch.sin, u0, 0.5), expected, 0, 1e-7)
    assert not torch.allclose(impl.evolve(operator, torch.sin, u0, 0.5, steps=1), expected, 0, 1e-7)


@pytest.mark.parametrize("amplitude", [1, 1e-170])
@pytest.mark.parametrize("product", [0.01, 0.03, 0.1, 0.2, 0.3, 0.5, 1, 2.5])
def test_evolve_is_stable_wherever_integrate_is(product, amplitude):
    """u' = -lambda u on 400 steps, with h lambda = `product`, batched with a sample for which the step is small."""
    u0 = torch.tensor([amplitude, 1e6], dtype=torch.float64)[:, None].expand(2, 4)

    def compute_reaction(u):
        return torch.where(u.abs() < 1e3, -product * u, -1e-2 * u)

    exact = amplitude * math.exp(-400 * product)
    krogstad_value = integrate(Torus(), compute_reaction, u0, 400, steps=400).on_grid()[0, -1, 0]
    adams_value = impl.evolve(Torus(), compute_reaction, u0, 400, steps=400)[0, 0]
    assert abs(adams_value - exact) <= max(abs(krogstad_value - exact), 1e-2 * exact)


def test_evolve_evaluates_f_about_once_per_step():
    calls = []
    impl.evolve(Torus(), lambda u: calls.append(1) or torch.sin(u), sample_initial_data(4), 0.5, steps=256)
    assert 256 < len(calls) < 1.5 * 256


@pytest.mark.parametrize(("sample_count", "is_coarsened"), [(97, False), (98, True)])
def test_a_large_batch_of_smooth_data_is_solved_on_a_coarser_grid(sample_count, is_coarsened):
    (x,) = impl.Basis(Torus(), [128]).nodes()
    sizes = []
    impl.evolve(Torus(), lambda u: sizes.append(u.shape[-1]) or u - u**3, x.cos().expand(sample_count, -1), 1, steps=16)
    assert (sum(sizes) < 0.6 * 128 * len(sizes)) == is_coarsened


@pytest.mark.parametrize("kind", ["field", "stencil", "varying"])
def test_a_reaction_that_depends_on_the_grid_is_evaluated_on_the_full_grid(kind):
    (x,) = impl.Basis(Torus(), [128]).nodes()
    reaction = {
        "field": lambda u: x.sin() * u,
        "stencil": lambda u: u.roll(1, -1) - u,
        "varying": impl.Varying(lambda t, nodes, u: nodes[0].sin() * u),
    }[kind]
    actual = impl.evolve(Torus(), reaction, x.cos().expand(128, -1), 1, steps=4)
    assert torch.allclose(actual, impl.evolve(Torus(), reaction, x.cos(), 1, steps=4), 0, 1e-14)


def test_a_reaction_with_a_parameter_for_each_sample_receives_the_whole_batch():
    (x,) = impl.Basis(Torus(), [128]).nodes()
    rates = torch.linspace(0, 1, 64, dtype=torch.float64)[:, None]
    actual = impl.evolve(Torus(), lambda u: rates[..., None] * u, x.cos().expand(64, -1), 1)
    assert torch.allclose(actual, torch.exp(rates - 1) * x.cos(), 0, 1e-7)


@pytest.mark.parametrize("sample_count", [1, 128])
@pytest.mark.parametrize("reaction", [lambda u: torch.tensor(2.0), lambda u: torch.full(u.shape, 2)])
def test_the_values_of_a_reaction_are_broadcast_and_cast(reaction, sample_count):
    (x,) = impl.Basis(Torus(), [64]).nodes()
    actual = impl.evolve(Torus(), reaction, x.cos().expand(sample_count, -1), 1, steps=2)
    assert torch.allclose(actual, 2 + x.cos() / math.e, 0, 1e-14)


@pytest.mark.parametrize(("grid", "growth", "horizon"), [((512,), 1, 0.3), ((45, 64), 20, 0.9)])
def test_a_coarse_grid_aliases_only_rounding_errors_onto_modes_that_outlast_the_solution(grid, growth, horizon):
    """sin(8x) decays by a factor of over 10^8, but its harmonics can alias onto the mean, which grows."""
    torus = Torus(len(grid))
    u0 = torch.sin(8 * impl.Basis(torus, grid).nodes()[-1] + 1)
    expected, actual = (
        impl.evolve(torus, lambda u: growth * (u - u**3), batch, horizon, steps=90)
        for batch in (u0, u0.expand(16, *grid))
    )
    assert (actual - expected).abs().max() <= NEGLIGIBLE_FRACTION * math.exp(growth * horizon)


def test_an_adams_step_is_exact_for_a_forcing_of_degree_six():
    """With h = 1, c = p(t) solves c' + z c = p' + z p."""
    z = torch.tensor([0, 1e-9, 0.99, 1.01, 30, 1e6], dtype=torch.float64)
    p = Polynomial.fromroots([-4.5, -3.5, -2.5, -1.5, -0.5, 0.5])
    history = [p.deriv()(time) + z * p(time) for time in range(1, -multistep.HISTORY_LENGTH, -1)]
    _, corrector_weights = multistep.compute_adams_weights(z, 1)
    actual = (corrector_weights * torch.stack([torch.full_like(z, p(0)), *history])).sum(0)
    assert torch.allclose(actual, torch.full_like(z, p(1)), 1e-13, 0)


def test_memory_of_evolve_is_independent_of_the_step_count(monkeypatch):
    monkeypatch.setattr("fnocheck.impl.arguments.MAX_VALUE_COUNT", 16 * 32)
    assert impl.evolve(Torus(), torch.sin, sample_initial_data(2), 1, steps=64).shape == (2, 16)
    with pytest.raises(ValueError, match="above the limit"):
        integrate(Torus(), torch.sin, sample_initial_data(2), 1, steps=64)


def test_step_doubling_stops_at_the_memory_limit(monkeypatch):
    monkeypatch.setattr(solver, "MAX_SEARCH_VALUES", 128 * 32)
    with pytest.raises(ValueError, match="128 steps do not reach"):
        integrate(Torus(), torch.sin, sample_initial_data(2), 100)


def test_an_equation_is_identified_from_float32_samples():
    generator = torch.Generator().manual_seed(0)
    u0 = sample_initial_data(16, nu=None)
    samples = Samples.solve(Torus(diffusion=0.5), torch.sin, u0, 0.25, 16, generator)
    rounded = Samples(*(values.float() for values in vars(samples).values()))
    fit = impl.identify_equation(Torus(), rounded, (float(u0.min()), float(u0.max())), [True], None, generator)
    assert fit.operator.diffusion == pytest.approx(0.5, rel=1e-3)


def test_one_sensor_per_mode_preserves_the_risk():
    sensors = Sensors(BALL, impl.regular_sensors(Torus(), 15))
    data = create_samples(4)
    observed = Samples(sensors.observe(data.inputs), data.x, data.t, data.targets)
    assert impl.risk(impl.ObservedFNO(create_model(), sensors), observed) == pytest.approx(
        impl.risk(create_model(), data)
    )


def test_the_risk_is_the_mean_over_trajectories_with_its_standard_error():
    zero = torch.zeros(2, 1, dtype=torch.float64)
    data = Samples(zero.expand(2, 16), zero[..., None], zero, torch.tensor([[1.0], [math.sqrt(3)]], dtype=zero.dtype))
    assert impl.risk(create_model(), data) == pytest.approx((2, 1))


def test_trainer_rejects_samples_with_zero_baseline_risk():
    data = create_samples(2)
    exact = Samples(data.inputs, data.x, data.t, create_model().query(data.inputs, data.x, data.t).detach())
    with pytest.raises(ValueError, match="nothing to learn"):
        impl.picard_trainer(create_model(), exact, Schedule(epochs=1, batch=1, learning_rate=1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SobolevBall(Torus(2), (8, 8), smoothness=1, radius=1), "above d/2 = 1.0"),
        (lambda: sample_initial_data(1, nu=1), "nu must exceed the smoothness s = 1"),
        (lambda: sample_initial_data(1, fill=1e6), "draws lie in the ball"),
        (lambda: GaussianProcess(length=0), "length must be positive"),
        (lambda: BALL.compute_norm(torch.zeros(8)), "must end in the grid (16,)"),
        (lambda: Sensors(BALL, torch.zeros(0, 1)), "the number of sensors"),
        (lambda: Sensors(BALL, torch.zeros(2, 1)).reconstruct(torch.zeros(3)), "readings must have shape (..., 2)"),
        (
            lambda: Sensors(BALL, torch.zeros(1, 1)).reconstruct(torch.tensor([math.inf])),
            "readings must be finite, got inf",
        ),
        (lambda: impl.regular_sensors(Torus(3), 100), "the number of sensors"),
        (lambda: integrate(Torus(), torch.square, torch.ones(4), 2), "blow up"),
        (lambda: integrate(Torus(), torch.square, torch.ones(4), 2, steps=64), "blows up"),
        (lambda: integrate(Torus(), lambda u: 1j * u, torch.ones(4), 1), "real tensor, got torch.complex128"),
        (lambda: integrate(Torus(), torch.diff, torch.ones(4), 1), "must act entrywise"),
        (lambda: integrate(Torus(), torch.sin, torch.tensor([math.nan]), 1), "u0 must be finite, got nan"),
        (lambda: Schedule(epochs=0, batch=1, learning_rate=1), "epochs must be an integer"),
    ],
)
def test_invalid_input_is_rejected_with_the_cause(call, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        call()
