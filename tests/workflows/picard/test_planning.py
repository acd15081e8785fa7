"""`fnocheck plan`: a model with the planned sizes meets the target error, measured against the oracle."""

import json
import math

import pytest
import sympy
import torch

from fnocheck import impl
from fnocheck.properties.subjects.formulas import create_torch_reaction
from fnocheck.reference import Problem, parse, solve
from fnocheck.workflows.picard.planning import plan_picard


@pytest.mark.parametrize("taper", ["vallee-poussin", "fejer"])
@pytest.mark.parametrize("formula", ["u - u**3", "sin(u)"])
def test_the_planned_model_meets_its_target(formula, taper):
    plan = plan_picard(formula, 0.5, 100, 0.01, taper=taper)
    F = parse(formula, "u")
    regime = impl.Regime(**plan.model_dump(include={"radius", "bound", "lipschitz", "horizon"}))
    rho = impl.LipschitzReLU(plan.bound, plan.lipschitz, plan.pieces).double()
    rho.interpolate(create_torch_reaction(F, 1))
    model = impl.PicardFNO(
        impl.Torus(), regime, cutoff=plan.cutoff, depth=plan.depth, steps=64, taper=taper, nonlinearity=rho
    )
    ball = impl.SobolevBall(impl.Torus(), (plan.points,), smoothness=2.5, radius=plan.radius)
    (x,) = ball.basis.nodes()
    sensors = impl.Sensors(ball, impl.regular_sensors(impl.Torus(), plan.sensors))
    u0 = 0.35 + x.cos() / 8
    assert 0.9 < ball.compute_norm(u0) / ball.sobolev_radius < 1
    exact = solve(Problem(parse("7/20 + cos(x)/8", "x"), F), [sympy.S.Zero], sympy.Rational(plan.horizon), 8)
    with torch.no_grad():
        error = abs(float(impl.ObservedFNO(model, sensors)(sensors.observe(u0))[-1, 0]) - float(exact))
    assert error <= sum(plan.errors.values()) <= 0.01


def test_linear_f_with_fejer_cutoff_has_contraction_one_half():
    plan = plan_picard("4*u", 1, 10**4, 0.5, taper="fejer")
    assert (plan.bound, plan.lipschitz, plan.horizon, plan.semigroup_norm) == (2, 4, 0.125, 1)
    assert plan.depth == 5  # the smallest l with 2 (1/2)^l / (1/2) <= 1/8
    assert plan.corollary_depth == math.ceil(math.log(10**4) / (4 * math.log(2)))


def test_the_command_prints_the_same_plan_as_text_and_as_json(run_cli):
    arguments = ("plan", "--F", "u - u^3", "--R", 1, "--n", 1000, "--error", 0.01, "--dim", 2)
    plan = json.loads(run_cli(*arguments, "--json").stdout)
    text = run_cli(*arguments).stdout
    assert (
        plan["semigroup_norm"] * (plan["radius"] + plan["horizon"] * plan["lipschitz"] * plan["bound"]) <= plan["bound"]
    )
    for label, name in (("depth", "depth"), ("cutoff N", "cutoff"), ("width", "pieces"), ("sensors", "sensors")):
        assert f"{label} {plan[name]} " in " ".join(text.split())
