"""Time-stepping schemes pass at their own order, and fail if they declare the next higher one."""

import numpy as np
import pytest
from scipy.integrate import DOP853, RK45

from fnocheck.properties import CLAIMS, Status, run_claim
from fnocheck.properties.mutants.baseline_subjects import marching


def create_runge_kutta_rule(a, b):
    """Return the explicit rule with the Butcher tableau (a, b)."""

    def step_runge_kutta(c, rates, forcing, h):
        slopes = []
        for row in a:
            stage = c + h * sum(float(weight) * slope for weight, slope in zip(row, slopes, strict=False))
            slopes.append(forcing(stage) - rates * stage)
        return c + h * sum(float(weight) * slope for weight, slope in zip(b, slopes, strict=True))

    return step_runge_kutta


def step_lawson4(c, rates, forcing, h):
    decay = np.exp(-h / 2 * rates)  # over half a step
    first = forcing(c)
    second = forcing(decay * (c + h / 2 * first))
    third = forcing(decay * c + h / 2 * second)
    fourth = forcing(decay * (decay * c + h * third))
    return decay * (decay * (c + h / 6 * first) + h / 3 * (second + third)) + h / 6 * fourth


def step_trapezoid(c, rates, forcing, h):
    explicit_part = c + h / 2 * (forcing(c) - rates * c)
    iterate = c
    for _ in range(6):
        iterate = (explicit_part + h / 2 * forcing(iterate)) / (1 + h / 2 * rates)
    return iterate


def use_one_step_rule(rule):
    """Return the methods of a subject with the one-step `rule`."""
    return {"rule": staticmethod(rule)}


def use_multistep_rule(*weights):
    """Return the methods of a subject with the Adams-Bashforth rule of `weights`, started by RK4."""

    def integrate(self, start, rates, forcing, T, steps):
        states = [start]
        slopes = []
        for _ in range(steps):
            c = states[-1]
            slopes.insert(0, forcing(c) - rates * c)
            increment = T / steps * sum(weight * slope for weight, slope in zip(weights, slopes, strict=False))
            states.append(
                c + increment if len(slopes) >= len(weights) else marching.step_rk4(c, rates, forcing, T / steps)
            )
        return states

    return {"_integrate": integrate}


def integrate_bdf2(self, start, rates, forcing, T, steps):
    h = T / steps
    states = [start, (start + h * forcing(start)) / (1 + h * rates)]
    for _ in range(steps - 1):
        previous, current = states[-2:]
        states.append(
            (4 * current - previous + 2 * h * (2 * forcing(current) - forcing(previous))) / (3 + 2 * h * rates)
        )
    return states


SCHEMES = {
    "euler": (1, use_one_step_rule(marching.step_euler)),
    "imex": (1, use_one_step_rule(lambda c, rates, forcing, h: (c + h * forcing(c)) / (1 + h * rates))),
    "lie": (
        1,
        use_one_step_rule(
            lambda c, rates, forcing, h: np.exp(-h * rates) * marching.step_rk4(c, 0 * rates, forcing, h)
        ),
    ),
    "etd2": (2, use_one_step_rule(marching.step_etd2)),
    "strang": (2, use_one_step_rule(marching.step_strang)),
    "trapezoid": (2, use_one_step_rule(step_trapezoid)),
    "bdf2": (2, {"_integrate": integrate_bdf2}),
    "ab2": (2, use_multistep_rule(3 / 2, -1 / 2)),
    "ab3": (3, use_multistep_rule(23 / 12, -16 / 12, 5 / 12)),
    "ssp3": (3, use_one_step_rule(create_runge_kutta_rule([[], [1], [1 / 4, 1 / 4]], [1 / 6, 1 / 6, 2 / 3]))),
    "ab4": (4, use_multistep_rule(55 / 24, -59 / 24, 37 / 24, -9 / 24)),
    "rk4": (4, use_one_step_rule(marching.step_rk4)),
    "lawson4": (4, use_one_step_rule(step_lawson4)),
    "dormand_prince5": (5, use_one_step_rule(create_runge_kutta_rule(RK45.A, RK45.B))),
    "dormand_prince8": (8, use_one_step_rule(create_runge_kutta_rule(DOP853.A, DOP853.B))),
}

QUICK_SCHEMES = ("imex", "ab2", "rk4")


def create_parameter(name, *values):
    """The schemes outside `QUICK_SCHEMES` run only in the sweeps."""
    return pytest.param(name, *values, marks=() if name in QUICK_SCHEMES else pytest.mark.sweep)


def create_subject(name, dtype, order_excess=0):
    order, methods = SCHEMES[name]
    return type(name, (marching.Subject,), {"time_order": order + order_excess, "dtype": dtype, **methods})()


@pytest.mark.parametrize("topic", ["stepper", "picard"])
@pytest.mark.parametrize("name", [create_parameter(name) for name in SCHEMES])
def test_scheme_passes_at_its_order(name, topic):
    evidence = run_claim(
        CLAIMS[f"{topic}.time_order"], [create_subject(name, "float32"), create_subject(name, "float64")]
    )
    assert evidence.status == Status.PASS, evidence.message


@pytest.mark.parametrize("topic", ["stepper", "picard"])
@pytest.mark.parametrize(
    ("name", "dtype"),
    [create_parameter(name, "float32") for name, (order, _) in SCHEMES.items() if order <= 3]
    + [create_parameter(name, "float64") for name, (order, _) in SCHEMES.items() if order <= 5],
)
def test_scheme_fails_if_it_declares_a_higher_order(name, dtype, topic):
    evidence = run_claim(CLAIMS[f"{topic}.time_order"], create_subject(name, dtype, order_excess=1))
    if (name, dtype, topic) == ("strang", "float32", "picard"):  # under (12), 8 steps already reach float32's rounding
        assert max(fit.points[0].error for fit in evidence.fits) < 1e-5
    else:
        assert evidence.status == Status.FAIL
