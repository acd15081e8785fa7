"""The oracles of the agreement claims are accurate to far more digits than float64."""

from fractions import Fraction

import numpy as np
import pytest
from flint import arb

from fnocheck.reference import InputError, parse
from fnocheck.reference.balls import use_precision
from fnocheck.reference.lattice import forward, sets
from fnocheck.reference.picard.discrete import Scheme
from fnocheck.reference.picard.nonlinearities import PiecewiseLinear

U = parse("u", "u")


def test_constant_data_follow_the_trapezoid_rule():
    final = Scheme((3, 4), 1, Fraction(1, 2), 5).compute_fixed_point(np.ones((3, 4)), U, digits=35)[-1, 1, 2]
    with use_precision(128):
        assert abs(final - (arb(21) / 19) ** 5) < 1e-33


def test_a_network_keeps_all_digits_of_tiny_data():
    rho = PiecewiseLinear(tuple(map(Fraction, ("1/3", 1, 1, "1/7"))))
    final = Scheme((1,), 0, Fraction(1, 2), 5).compute_fixed_point(np.array([2.0**-200]), rho.expr, digits=35)[-1, 0]
    with use_precision(128):
        assert abs(final * 2**200 - (arb(21) / 19) ** 5) < 1e-33


def test_data_that_the_cutoff_removes_have_the_fixed_point_0():
    u0 = np.cos(8 * np.pi * np.arange(9) / 9)
    assert np.abs(Scheme((9,), 2, Fraction(1, 2), 1).compute_fixed_point(u0, parse("exp(u) - 1", "u"))).max() < 1e-15


def test_a_forcing_that_is_linear_in_time_is_integrated_exactly():
    """Mode 1 on four points, with m_1(1) = 1/2: the integral of s exp(s - 1) over [0, 1] is 1/e."""
    v = np.outer([0, 0.5, 1], [1.0, 0, -1, 0])
    final = Scheme((4,), 1, Fraction(1), 2).apply_map(np.zeros(4), v, U)[-1, 0]
    with use_precision(128):
        assert abs(final - arb(-1).exp() / 2) < 1e-35


@pytest.mark.parametrize(("grid", "cutoff", "cause"), [((4,), 2, "cutoff must be at most 1"), ((99, 99), 40, "tables")])
def test_scheme_rejects_an_unresolved_cutoff_and_oversized_tables(grid, cutoff, cause):
    with pytest.raises(InputError, match=cause):
        Scheme(grid, cutoff, Fraction(1), 1)


def test_the_lattice_sums_have_the_papers_signs():
    """h.z = 3 = -1 mod 4, so e_h takes the values 1, -i, -1, i."""
    points = sets.build_lattice((1, 2), 4)
    wave = np.array([[1, -1j, -1, 1j]])
    kernel = np.array([2j, 5]).reshape(2, 1, 1)
    assert np.abs(forward.convolve(wave, kernel, [(1, 1), (-1, -1)], points, points) - 2j * wave).max() < 1e-35
