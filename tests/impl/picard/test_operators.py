"""The operators and nonlinearities of Appendix B: known constants, and invalid arguments."""

import math
import re

import pytest
import torch

from fnocheck import impl
from fnocheck.impl import Interval, PicardFNO, Rectangle, Regime, Torus, Varying, lipschitz_constant, semigroup_norm

MIDDLE = math.pi / 2
REGIME = Regime(radius=0.5, bound=2, lipschitz=1, horizon=0.25)


@pytest.mark.parametrize(
    "operator",
    [
        Interval(),
        Interval(left=0, right=0),
        Interval(left=1, right=1),
        Interval(singularities=((MIDDLE, 1, 0.5),)),
        Interval(deltas=((MIDDLE, 5),)),
        Interval(diffusion=(0.1, 10, 1, 0.3)),
        Interval(order=1),
    ],
)
def test_an_operator_with_a_maximum_principle_has_norm_1(operator):
    assert semigroup_norm(operator, (64,), 1) == 1


def test_a_negative_potential_has_the_norm_of_its_series():
    """For V = -3 the largest row is at pi / 2 and t = 1, where the flow of 1 is a sine series."""
    exact = sum(4 / (math.pi * k) * (-1) ** (k // 2) * math.exp(3 - k * k) for k in (1, 3, 5))
    assert semigroup_norm(Interval(potential=(-3,)), (201,), 1) == pytest.approx(exact, rel=1e-4)


@pytest.mark.parametrize(("order", "kernel_mass"), [(3, 1.1285), (4, 1.2373), (6, 1.4025)])
def test_higher_orders_reach_the_mass_of_their_kernel(order, kernel_mass):
    """Fejer's cutoff at N = 1023 smooths the kernel, and reduces its mass by about 1/N."""
    norm = semigroup_norm(Torus(order=order), (8192,), 1, 1023, "fejer")
    assert kernel_mass - 0.02 < norm < kernel_mass


def test_vallee_poussin_cutoff_has_its_known_lebesgue_constant():
    constant = 1 / 3 + 2 * math.sqrt(3) / math.pi
    assert semigroup_norm(Torus(), (4096,), 1, 15, "vallee-poussin") == pytest.approx(constant, abs=1e-4)
    assert semigroup_norm(Torus(2), (4096, 4096), 1, 3, "vallee-poussin") == pytest.approx(constant**2, abs=1e-4)


def test_a_rectangle_decays_at_the_rate_of_its_eigenvalue():
    operator = Rectangle((1.0, 2.0))
    x, y = impl.Basis(operator, (8, 12)).nodes()
    u0 = torch.sin(math.pi * x) * torch.sin(math.pi * y) / 4
    final = PicardFNO(operator, Regime(**vars(REGIME) | {"horizon": 0.01}), cutoff=7, depth=1, steps=1).double()(u0)[-1]
    assert torch.allclose(final, math.exp(-0.02 * math.pi**2) * u0, 0, 1e-15)


def run_rollout(operator, point_count=8, **overrides):
    model = PicardFNO(operator, REGIME, **{"cutoff": 3, "depth": 2, "steps": 2} | overrides)
    return model.rollout(torch.zeros(point_count), 8)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Torus(2, order=4), "order must be 2 in dimension 2, got 4"),
        (lambda: Torus(order=0), "order must be in (0, 8], got 0"),
        (lambda: Rectangle((1, -1)), "each entry of lengths must be positive"),
        (lambda: Rectangle(boundary="robin"), "boundary must be"),
        (lambda: Interval(left=-1), "a finite gamma >= 0, got -1"),
        (lambda: Interval(diffusion=(1, 0)), "diffusion must be positive"),
        (lambda: Interval(potential=()), "the number of pieces of potential"),
        (lambda: Interval(singularities=((1, 1, 1),)), "0 < p < 1"),
        (lambda: Interval(deltas=((1, -5),)), "alpha > 0"),
        (lambda: run_rollout(Interval(potential=(-3,), order=1)), "needs A >= 0"),
        (lambda: run_rollout(Interval(potential=(-9,))), "condition (17)"),
        (lambda: run_rollout(Interval(), point_count=3), "cutoff must be in [0, 2]"),
        (lambda: run_rollout(Rectangle(), point_count=4096), "at most 2048 points"),
        (
            lambda: run_rollout(Torus(), nonlinearity=Varying(lambda t, x, u: t * u)),
            "may reach slope 1.25, above L = 1.0",
        ),
        (lambda: run_rollout(Torus(), nonlinearity=Varying(lambda t, x, u: u + x[0].sin())), "F(0) = 0"),
        (lambda: lipschitz_constant(lambda u: u.sign() * u.abs().sqrt(), 1), "is not Lipschitz"),
        (lambda: lipschitz_constant(torch.sign, 1), "is not Lipschitz"),
        (lambda: lipschitz_constant(torch.log1p, 2), "is not finite"),
        (lambda: impl.power(1, 0.5), "exponent must be at least 1"),
    ],
)
def test_invalid_input_is_rejected_with_the_cause(call, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        call()
