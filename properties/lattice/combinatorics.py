"""The Stirling and Fubini identities of Lemma 8 and Appendix A.1, in exact rationals."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from math import comb, factorial

from hypothesis import strategies as st

from fnocheck.reference.lattice import generating_functions as series
from fnocheck.reference.lattice import sequences
from fnocheck.reference.lattice.sequences import Growth

from ..engine.claim import Extremal, claim
from ..engine.measurements import Equality, Inequality
from ..families import Family
from .cases import ONE, PAPER

_positive = st.builds(Fraction, st.integers(1, 40), st.integers(1, 12))


@dataclass(frozen=True)
class Order:
    n: int
    z: Fraction = ONE


_orders = st.builds(Order, st.integers(1, 30), _positive)


@claim(
    id="lattice.stirling",
    family=Family.COMBINATORICS,
    kind="identity",
    source=f"{PAPER}, Section 3.3 and Lemma 8",
    statement="The alternating sum for S(n, k) obeys S(n, k) = k·S(n−1, k) + S(n−1, k−1), and gives the coefficients "
    "of (eᶻ − 1)ᵏ/k!. The Fubini polynomials F_n(z) = Σ k!·S(n, k)·zᵏ are those of 1/(1 − z(eᵗ − 1)).",
    hypotheses="n ≥ 1.",
    pinned=(Order(1), Order(2, Fraction(-1, 2)), Order(40, Fraction(3, 7))),
    strategy=_orders,
)
def stirling(subject: None, case: Order) -> Iterator[Equality]:
    n, number = case.n, sequences.stirling
    yield Equality(f"S({n}, 0)", number(n, 0), 0)
    for k in range(1, n + 2):
        yield Equality(f"S({n}, {k}) by recurrence", number(n, k), k * number(n - 1, k) + number(n - 1, k - 1))
        yield Equality(f"S({n}, {k}) by series", number(n, k), series.stirling_column(k, n)[n])
    yield Equality(f"F_{n}({case.z})", sequences.fubini(n, case.z), series.fubini_values(case.z, n)[n])


@claim(
    id="lattice.stirling_bound",
    family=Family.COMBINATORICS,
    kind="bound",
    source=f"{PAPER}, proof of Lemma 8",
    statement="k!·S(n, k) ≤ n!·C(n−1, k−1).",
    hypotheses="n ≥ k ≥ 1.",
    extremal=(Extremal(Order(9), 1.0, "k = n"), Extremal(Order(4), 0.194, "n = 4, k = 2", label="k = 2")),
    strategy=_orders,
)
def stirling_bound(subject: None, case: Order) -> Iterator[Inequality]:
    for k in range(1, case.n + 1):
        observed = Fraction(factorial(k) * sequences.stirling(case.n, k))
        yield Inequality(f"k = {k}", observed, Fraction(factorial(case.n) * comb(case.n - 1, k - 1)))


@claim(
    id="lattice.fubini_bound",
    family=Family.COMBINATORICS,
    kind="bound",
    source=f"{PAPER}, proof of Lemma 8",
    statement="F_n(z) ≤ max(1, zⁿ)·n!/(ln 2)ⁿ⁺¹. It holds for every z > 0, and at z = 1 the ratio tends to 1/2.",
    hypotheses="n ≥ 1 and z > 0.",
    extremal=(
        Extremal(Order(3), 0.5, "n = 3, z = 1, the largest ratio"),
        Extremal(Order(1), 0.48, "n = 1, z = 1"),
        Extremal(Order(60), 0.5, "n = 60, z = 1"),
    ),
    strategy=_orders,
)
def fubini_bound(subject: None, case: Order) -> Iterator[Inequality]:
    yield Inequality(f"F_{case.n}({case.z})", sequences.fubini(case.n, case.z), sequences.fubini_bound(case.n, case.z))


@dataclass(frozen=True)
class Layers:
    """Constants of a network, and the highest order n to check."""

    growth: Growth
    order: int

    @property
    def gamma_x(self) -> list[Fraction]:
        return sequences.gamma_x(self.growth.derivatives(self.order), self.growth.gains, self.growth.c)


def _layers(least: int) -> st.SearchStrategy[Layers]:
    gains = st.lists(_positive, min_size=least, max_size=4).map(tuple)
    return st.builds(Layers, st.builds(Growth, _positive, _positive, gains, _positive), st.integers(1, 9))


_THREE = Layers(
    Growth(Fraction(3, 2), Fraction(2, 3), (Fraction(1, 2), Fraction(3), Fraction(5, 4)), Fraction(3, 4)), 12
)
_UNEVEN = Layers(Growth(Fraction(11, 10), Fraction(2), (Fraction(7, 3), Fraction(1, 5)), Fraction(38, 5)), 9)
_NO_LAYER = Layers(Growth(ONE, ONE, (), Fraction(2)), 6)
_GROWTH = "A_n = ξ·τⁿ·n!, and ξ, τ, c and the R_ℓ are positive rationals."


@claim(
    id="lattice.gamma_x",
    family=Family.COMBINATORICS,
    kind="identity",
    source=f"{PAPER}, Lemma 8, (76)-(79)",
    statement="The recursions (71)-(72) give Γ̃_n = a Σ k!·S(n, k)·bᵏ⁻¹ = (a/b)·F_n(b), and 𝔹̃_{n,λ} of (77).",
    hypotheses=_GROWTH,
    pinned=(_THREE, _UNEVEN, _NO_LAYER),
    strategy=_layers(0),
)
def gamma_x(subject: None, case: Layers) -> Iterator[Equality]:
    growth, gamma = case.growth, case.gamma_x
    table = sequences.bell(gamma)
    for n in range(1, case.order + 1):
        yield Equality(f"(76), n = {n}", gamma[n], growth.gamma_x(n))
        yield Equality(f"(79), n = {n}", growth.b * gamma[n], growth.a * sequences.fubini(n, growth.b))
        for parts in range(1, n + 1):
            yield Equality(f"(77), n = {n}, λ = {parts}", table[n][parts], growth.bell_x(n, parts))


@claim(
    id="lattice.generating_functions",
    family=Family.COMBINATORICS,
    kind="identity",
    source=f"{PAPER}, Lemma 8, (80)-(83)",
    statement="The exponential generating function 𝒢 of Γ̃ is the layers' Möbius maps applied to c(eᶻ − 1), which is "
    "a(eᶻ − 1)/(1 − b(eᶻ − 1)); that of 𝔹̃_λ is 𝒢^λ/λ!.",
    hypotheses=_GROWTH,
    pinned=(_THREE, _UNEVEN, _NO_LAYER),
    strategy=_layers(0),
)
def generating_functions(subject: None, case: Layers) -> Iterator[Equality]:
    gamma = case.gamma_x
    yield Equality("(83)", gamma, series.collapsed(case.growth, case.order))
    table = sequences.bell(gamma)
    for parts in range(1, case.order + 1):
        yield Equality(
            f"(80)-(81), λ = {parts}", [row[parts] for row in table], series.composed(case.growth, parts, case.order)
        )


@claim(
    id="lattice.gamma_x_bound",
    family=Family.COMBINATORICS,
    kind="bound",
    source=f"{PAPER}, Lemma 8, (79)",
    statement="Γ̃_n ≤ (a/b)·(1 + b)ⁿ·n!.",
    hypotheses=f"{_GROWTH} There is at least one layer.",
    # The ratio is b / (1 + b) at n = 1, and b (1 + 2b) / (2 (1 + b)^2) at n = 2.
    extremal=(
        Extremal(Layers(Growth(ONE, ONE, (Fraction(999),), ONE), 6), 0.999, "n = 1, b = 999"),
        Extremal(Layers(Growth(ONE, ONE, (ONE,), ONE), 2), 0.375, "n = 2, b = 1", label="n = 2"),
    ),
    pinned=(_THREE, _UNEVEN),
    strategy=_layers(1),
)
def gamma_x_bound(subject: None, case: Layers) -> Iterator[Inequality]:
    for n, term in enumerate(case.gamma_x[1:], 1):
        yield Inequality(f"n = {n}", term, case.growth.gamma_x_bound(n))


@claim(
    id="lattice.gamma_y",
    family=Family.COMBINATORICS,
    kind="identity",
    source=f"{PAPER}, Theorem 1, A.1 and (67)-(68)",
    statement="The recursions (67)-(68) give R₁ⁿ·Γ_n = Π_L·S_Lⁿ⁻¹·n!, which turns Theorem 6 into Theorem 1.",
    hypotheses=_GROWTH,
    pinned=(_THREE, _UNEVEN),
    strategy=_layers(1),
)
def gamma_y(subject: None, case: Layers) -> Iterator[Equality]:
    gamma = sequences.gamma_y(case.growth.derivatives(case.order), case.growth.gains)
    for n in range(1, case.order + 1):
        yield Equality(f"n = {n}", gamma[n], case.growth.gamma_y(n))


@dataclass(frozen=True)
class MultiIndex:
    nu: tuple[int, ...]
    beta: tuple[Fraction, ...]


@claim(
    id="lattice.leibniz_sums",
    family=Family.COMBINATORICS,
    kind="identity",
    source=f"{PAPER}, A.1, proof of Theorem 2",
    statement="Σ_m C(ν, m)·|m|!·|ν − m|! = (|ν| + 1)!, and Σ_m C(ν, m)·g₀(m)·g₀(ν − m) = g₁(ν), where "
    "g_e(ν) = Σ_{m≤ν} (|m| + e)!·βᵐ·S(ν, m).",
    hypotheses="ν is a multi-index and β is rational.",
    pinned=(MultiIndex((0,), (ONE,)), MultiIndex((4, 3, 3), (Fraction(1, 2), Fraction(3), Fraction(5, 7)))),
    strategy=st.lists(st.tuples(st.integers(0, 3), _positive), min_size=1, max_size=3).map(
        lambda pairs: MultiIndex(*zip(*pairs, strict=True))
    ),
)
def leibniz_sums(subject: None, case: MultiIndex) -> Iterator[Equality]:
    splits = list(sequences.splits(case.nu))
    factorials = sum(ways * factorial(sum(m)) * factorial(sum(rest)) for ways, m, rest in splits)
    yield Equality("the affine field", factorials, factorial(sum(case.nu) + 1))
    g = {m: sequences.stirling_sum(m, case.beta, 0) for _, m, _ in splits}
    products = sum(ways * g[m] * g[rest] for ways, m, rest in splits)
    yield Equality("the Chebyshev field", products, sequences.stirling_sum(case.nu, case.beta, 1))
