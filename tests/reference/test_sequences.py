"""The sequences of the regularity bounds, against values computed by two independent methods."""

from fractions import Fraction

import pytest

from fnocheck.reference.lattice import sequences

GAINS = (Fraction(1, 2), Fraction(3), Fraction(5, 4))
FACTORIAL = sequences.Growth(Fraction(3, 2), Fraction(2, 3), GAINS, Fraction(3, 4)).compute_derivative_bounds(6)
HARMONIC = [Fraction(0), *(Fraction(1, n) for n in range(1, 7))]


def test_stirling_and_fubini_numbers_match_stored_values():
    assert [sequences.compute_stirling(6, k) for k in range(8)] == [0, 1, 31, 90, 65, 15, 1, 0]
    assert [sequences.compute_fubini(n, Fraction(1)) for n in range(8)] == [1, 1, 3, 13, 75, 541, 4683, 47293]


@pytest.mark.parametrize(
    ("derivative_bounds", "expected"),
    [
        (FACTORIAL, "15/4 155/4 4805/8 148955/12 23088025/72 715728775/72"),
        (HARMONIC, "15/4 465/32 5165/64 587265/1024 5032851/1024 400963571/8192"),
    ],
)
def test_gamma_y_matches_stored_values(derivative_bounds, expected):
    assert sequences.compute_gamma_y(derivative_bounds, GAINS)[1:] == list(map(Fraction, expected.split()))


@pytest.mark.parametrize(
    ("derivative_bounds", "expected"),
    [
        (FACTORIAL, "45/32 1755/256 202455/4096 7783425/16384 1496234115/262144 172575883935/2097152"),
        (HARMONIC, "45/32 7065/2048 386415/32768 220564305/4194304 9674199513/33554432 4011040405179/2147483648"),
    ],
)
def test_gamma_x_matches_stored_values(derivative_bounds, expected):
    assert sequences.compute_gamma_x(derivative_bounds, GAINS, Fraction(3, 4))[1:] == list(
        map(Fraction, expected.split())
    )
