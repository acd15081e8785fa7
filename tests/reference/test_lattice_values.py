"""The lattice paper's oracles and the elliptic solver, against values computed by two independent methods."""

import math
import re
from fractions import Fraction as F

import pytest
import torch

from fnocheck import impl
from fnocheck.reference.balls import get_context
from fnocheck.reference.lattice import activations, galerkin, sets, worst_case
from fnocheck.reference.lattice.fields import Field


def format_digits(value):
    return get_context(200).nstr(value, 30)


@pytest.mark.parametrize(
    ("alpha", "exact", "decimal"),
    [
        (1, "23264153/79164837199872", "2.93869776315760747012164857652e-7"),
        (2, "1078294780725233/313353572444111882083840819200", "3.44114404796694017049786683501e-15"),
        (
            3,
            "41747785644397857563921/607761321439142142668760217603509614070988800",
            "6.86910867337553166753993553660e-23",
        ),
    ],
)
def test_worst_case_error_of_the_papers_lattice_matches_stored_values(alpha, exact, decimal):
    assert worst_case.compute_squared_error([1, 721], 1024, lambda u: 1, alpha) == F(exact)
    assert F(worst_case.compute_product_squared_error([1, 721], 1024, [1, 1], alpha)) == F(decimal)


def test_worst_case_errors_with_pod_and_spod_weights_match_stored_values():
    def build_weight(*powers):
        factors = [[F(1, j**power) for power in powers] for j in range(1, 5)]
        return worst_case.build_spod_weight(factors, lambda order: math.factorial(order + 1))

    assert worst_case.compute_squared_error([1, 19, 27, 11], 64, build_weight(3), 1, True) == F(
        5299859533462981, 26264993026824732672
    )
    assert worst_case.compute_squared_error([1, 17, 22, 8], 61, build_weight(2, 4), 2) == F(
        128122753323528870934008437912300371, 4551136028740730275076199291979749654528000
    )


def test_galerkin_solution_matches_stored_rationals():
    field = {(0, 0): (1, 0), (1, 0): (F(1, 5), 0), (0, -1): (0, F(1, 10)), (-1, 1): (F(1, 8), F(-1, 8))}
    field |= {(-1, 0): (F(-1, 10), 0), (0, 1): (F(1, 4), 0)}
    assert galerkin.solve_system(field, {(1, 0): (1, 0), (0, -1): (0, 2), (-1, -1): (-1, 0)}, sets.build_box(2, 1)) == {
        (-1, -1): (F(-13494988477, 27200234328), F(623159005, 6800058582)),
        (-1, 0): (F(8286271, 66667241), F(-1420700, 66667241)),
        (-1, 1): (F(-217567025, 13600117164), F(141028975, 54400468656)),
        (0, -1): (F(418835, 4247382), F(4156271, 2123691)),
        (0, 0): (0, 0),
        (0, 1): (F(-39145, 4247382), F(-12125, 8494764)),
        (1, -1): (F(-83891777, 13600117164), F(-835528105, 3400029291)),
        (1, 0): (F(66709458, 66667241), F(4923450, 66667241)),
        (1, 1): (F(-844278475, 6800058582), F(-247213525, 27200234328)),
    }


def test_solver_and_oracle_return_the_series_of_five_log_a():
    modes = [(k, 0) for k in range(1, 7)]
    expected = [1, F(-1, 10), F(1, 75), F(-1, 500), F(1, 3125), F(-1, 18750)]
    exact = galerkin.solve_system({(0, 0): (1, 0), (1, 0): (F(1, 5), 0)}, {(1, 0): (1, 0)}, modes)
    solver = impl.EllipticSolver(torch.tensor([(0, 0), (1, 0)]), torch.tensor(modes))
    actual = solver(
        torch.tensor([[1, 0.2]], dtype=torch.float64), 4 * math.pi**2 * torch.eye(6, dtype=torch.float64)[0]
    )
    assert list(exact.values()) == [(value, 0) for value in expected]
    assert actual[0].tolist() == pytest.approx([*map(float, expected)], abs=1e-12)


def test_forcing_moments_activation_peaks_and_field_constants_match_stored_values():
    assert [format_digits(galerkin.integrate_profile(k)) for k in (0, 1, 3, 5)] == [
        "250.0",
        "126.358956235910983352941367861",
        "15.2757277836602136404207342268",
        "2.38992652513506346008453000836",
    ]
    assert format_digits(activations.find_peak("gelu", 1)[1]) == "1.12890414518515478634074444226"
    assert format_digits(activations.find_peak("swish", 1)[1]) == "1.09983932012886691695818492432"
    assert (sum(Field().beta), Field().j) == (F(16, 3), F(38, 5))


@pytest.mark.parametrize("name", activations.GROWTH_CONSTANTS)
def test_the_growth_constants_hold_to_order_eight(name):
    xi, tau = activations.GROWTH_CONSTANTS[name]
    assert all(value <= xi * tau**n * math.factorial(n) for n, value in enumerate(activations.compute_suprema(name, 8)))


FIELD = impl.RandomField(2, 9, eta=0.2)
SOLVER = impl.EllipticSolver(FIELD.modes, impl.box(2, 5))
CONSTANT_FIELD = FIELD.coefficients(torch.full((1, 66), 0.5).double())
LOAD = impl.forcing(SOLVER.modes)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: SOLVER(torch.cat([CONSTANT_FIELD, FIELD.coefficients(torch.zeros(1, 66).double())]), LOAD),
            "sample 1 is not elliptic",
        ),
        (
            lambda: SOLVER(torch.cat([CONSTANT_FIELD, CONSTANT_FIELD, CONSTANT_FIELD * math.nan]), LOAD),
            "sample 2 is not finite",
        ),
        (lambda: SOLVER(CONSTANT_FIELD, LOAD + 1), "have mean 0"),
        (lambda: SOLVER(CONSTANT_FIELD + 0.01, LOAD, tolerance=1e-20), "sample 0 keeps a residual"),
        (lambda: SOLVER(CONSTANT_FIELD[0], LOAD), "field must have shape (batch, 33)"),
        (lambda: FIELD.coefficients(torch.zeros(1, 33)), "y must have shape (batch, 66)"),
        (lambda: impl.EllipticSolver(impl.box(2, 50), impl.box(2, 50)), "len(field_modes) x len(modes)"),
    ],
)
def test_solver_rejects_invalid_input_and_names_the_cause(call, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        call()
