"""The Stirling, Fubini and Gamma sequences of the lattice paper's Appendix A, in rationals.

A sequence is a list whose entry n is the n-th term; entry 0 is 0, since the paper's sequences start at n = 1.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from itertools import accumulate, product
from math import comb, factorial, prod
from operator import mul

from ..balls import get_context

Terms = list[Fraction]
ZERO = Fraction(0)


@cache
def compute_stirling(n: int, k: int) -> int:
    """Return the Stirling number of the second kind S(n, k), by the alternating sum of Section 3.3."""
    return sum((-1) ** (k - i) * comb(k, i) * int(i**n) for i in range(k + 1)) // factorial(k)


def compute_fubini(n: int, z: Fraction) -> Fraction:
    """Return the Fubini polynomial F_n(z), which is the sum of k! S(n, k) z^k over k."""
    return sum((factorial(k) * compute_stirling(n, k) * z**k for k in range(n + 1)), ZERO)


def compute_fubini_bound(n: int, z: Fraction) -> Fraction:
    """Return max(1, z^n) n! / (ln 2)^(n + 1), from the end of the proof of Lemma 8. ln 2 is rounded up at 200 bits."""
    ln2 = Fraction(int(get_context(256).ldexp(get_context(256).ln2, 200)) + 1, 2**200)
    return max(Fraction(1), z**n) * factorial(n) / ln2 ** (n + 1)


def compute_bell_table(gamma: Terms) -> list[Terms]:
    """Return the table B[n][lambda] that the recursions (68) and (72) build from the sequence `gamma`."""
    table = [[ZERO] * len(gamma) for _ in gamma]
    for n in range(1, len(gamma)):
        table[n][1] = gamma[n]
        for part_count in range(2, n + 1):
            terms = (comb(n - 1, i) * gamma[n - i] * table[i][part_count - 1] for i in range(part_count - 1, n))
            table[n][part_count] = sum(terms, ZERO)
    return table


def compute_gamma_y(derivative_bounds: Terms, gains: Sequence[Fraction]) -> Terms:
    """Return Gamma_n^[L] of eq. (67), for A_n = `derivative_bounds` and R_l = `gains`. It does not depend on R_1."""
    return _propagate_through_layers(list(derivative_bounds), derivative_bounds, gains[1:])


def compute_gamma_x(derivative_bounds: Terms, gains: Sequence[Fraction], c: Fraction) -> Terms:
    """Return Gamma-tilde_n^[L] of eq. (71), for A_n = `derivative_bounds`, R_l = `gains` and |P| J = `c`."""
    return _propagate_through_layers([ZERO, *[c] * (len(derivative_bounds) - 1)], derivative_bounds, gains)


def _propagate_through_layers(gamma: Terms, derivative_bounds: Terms, gains: Sequence[Fraction]) -> Terms:
    for gain in gains:
        weights = [bound * gain**part_count for part_count, bound in enumerate(derivative_bounds)]
        gamma = [sum(map(mul, weights, row), ZERO) for row in compute_bell_table(gamma)]
    return gamma


@dataclass(frozen=True)
class Growth:
    """The constants of a network whose activation has A_n = xi tau^n n!, eq. (40), and their closed forms.

    Attributes:
        gains: R_1, ..., R_L.
        c: |P| J of Theorem 7.
    """

    xi: Fraction
    tau: Fraction
    gains: tuple[Fraction, ...]
    c: Fraction

    def compute_derivative_bounds(self, order: int) -> Terms:
        """Return A_n for n <= `order`."""
        return [ZERO, *(self.xi * self.tau**n * factorial(n) for n in range(1, order + 1))]

    @property
    def products(self) -> Terms:
        """Pi_0, ..., Pi_L of eq. (41)."""
        return list(accumulate((self.xi * self.tau * gain for gain in self.gains), mul, initial=Fraction(1)))

    @property
    def total(self) -> Fraction:
        """S_L of eq. (41)."""
        return sum(self.products[1:], ZERO) / self.xi

    @property
    def a(self) -> Fraction:
        """The constant a of eq. (78)."""
        return self.c * self.products[-1]

    @property
    def b(self) -> Fraction:
        """The constant b of eq. (78)."""
        return self.c * self.total

    def compute_gamma_y(self, n: int) -> Fraction:
        """Return Gamma_n^[L] from the closed form of Appendix A.1: R_1^n Gamma_n^[L] = Pi_L S_L^(n - 1) n!."""
        return self.products[-1] * self.total ** (n - 1) * factorial(n) / self.gains[0] ** n

    def compute_gamma_x(self, n: int) -> Fraction:
        """Return Gamma-tilde_n^[L] by eq. (76)."""
        b = self.b
        return self.a * sum(factorial(k) * compute_stirling(n, k) * b ** (k - 1) for k in range(1, n + 1))

    def compute_bell_x(self, n: int, part_count: int) -> Fraction:
        """Return B-tilde_(n, lambda) for lambda = `part_count`, by eq. (77)."""
        b = self.b
        terms = (
            comb(k - 1, part_count - 1) * factorial(k) * compute_stirling(n, k) * b ** (k - part_count)
            for k in range(part_count, n + 1)
        )
        return self.a**part_count / factorial(part_count) * sum(terms)

    def compute_gamma_x_bound(self, n: int) -> Fraction:
        """Return the right side of eq. (79)."""
        return self.a / self.b * (1 + self.b) ** n * factorial(n)


def generate_leibniz_terms(nu: Sequence[int]) -> Iterator[tuple[int, tuple[int, ...], tuple[int, ...]]]:
    """Yield the terms of Leibniz's rule: binom(nu, m), m and nu - m, for each multi-index m <= `nu`."""
    for m in product(*(range(entry + 1) for entry in nu)):
        yield prod(map(comb, nu, m)), m, tuple(entry - part for entry, part in zip(nu, m, strict=True))


def compute_stirling_sum(nu: Sequence[int], beta: Sequence[Fraction], shift: int) -> Fraction:
    """Return the sum of (|m| + `shift`)! beta^m S(nu, m) over m <= `nu`, as in eq. (43) and (50)."""
    terms = (
        factorial(sum(m) + shift) * prod(map(pow, beta, m)) * prod(map(compute_stirling, nu, m))
        for _, m, _ in generate_leibniz_terms(nu)
    )
    return Fraction(sum(terms))
