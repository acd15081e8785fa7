"""Section 3.2: the construction of lattices for integration, and the search for lattices that reconstruct."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from math import prod, sqrt
from typing import Any, Literal

import numpy as np
from hypothesis import strategies as st

from fnocheck.reference.lattice import sets, worst_case

from ..engine.claim import Extremal, claim
from ..engine.measurements import Equality, Inequality
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from . import cases
from .cases import CROSS_33, ONE, PAPER, WEIGHTED_4D, Cross, IndexSet, list_modes

RESOLUTION = 1e-3
"""The relative accuracy that the construction guarantees for the reported squared error and for its minimality."""


def _build_weight_function(factors: Any, ratios: Any) -> worst_case.Weight:
    """Return the function gamma_u for the `factors` and `ratios` of `impl.Weights`."""
    rows = [[Fraction(g) for g in row] for row in factors]
    return worst_case.build_spod_weight(rows, lambda order: Fraction(prod(map(Fraction, (ratios or ())[:order]))))


@dataclass(frozen=True)
class SpaceCase:
    """A weighted function space, and the number of points `size` of a lattice for it.

    Attributes:
        gammas: one number for each axis. If `width` is 0, these are product weights.
        width: if positive, selects SPOD weights with Gamma_l = (l + 1)! and the factors gammas[j]^m, m <= `width`.
        alpha: the smoothness.
        shifted: whether the error is the mean over random shifts, in the norm (24).
    """

    size: int
    gammas: tuple[Fraction, ...]
    width: int = 0
    alpha: int = 1
    shifted: bool = False

    @property
    def table(self) -> tuple[Any, Any]:
        """The factors and the ratios of the weights."""
        factors = [[gamma**m for m in range(1, max(1, self.width) + 1)] for gamma in self.gammas]
        return factors, list(range(2, self.width * len(self.gammas) + 2)) or None

    def compute_error(self, vector: list[int], size: int | None = None) -> Fraction:
        """Return the exact squared worst-case error of `vector` with `size` points, by default `self.size`."""
        return worst_case.compute_squared_error(
            vector, size or self.size, _build_weight_function(*self.table), self.alpha, self.shifted
        )


@lru_cache(maxsize=512)
def _construct_naive_vector(case: SpaceCase, size: int) -> list[int]:
    return worst_case.construct_naive_cbc(
        size, len(case.gammas), _build_weight_function(*case.table), case.alpha, case.shifted
    )


def _build_power_decay(power: int, dim: int = 4) -> tuple[Fraction, ...]:
    return tuple(Fraction(1, j**power) for j in range(1, dim + 1))


_GAMMAS = st.lists(st.sampled_from([ONE, ONE / 2, ONE / 16, 3 * ONE, 40 * ONE]), min_size=1, max_size=4).map(tuple)
_SIZES = st.sampled_from([2, 3, 4, 5, 7, 8, 16, 23, 29, 32, 47, 64])
_SPACES = st.builds(SpaceCase, _SIZES, _GAMMAS, st.integers(0, 2), st.integers(1, 3)) | st.builds(
    SpaceCase, _SIZES, _GAMMAS, st.integers(0, 1), shifted=st.just(True)
)


@claim(
    id="lattice.cbc",
    family=Family.CONSTRUCTION,
    kind="agreement",
    source=f"{PAPER}, Section 3.2, (24) and (26)",
    statement="The fast component-by-component (CBC) construction returns the same generating vector and the same "
    "error as a brute-force search in exact rationals.",
    hypotheses="Product, POD and SPOD weights; n is a prime or a power of two. An exact tie selects the smallest z_j.",
    needs=("construct_cbc_vector",),
    pinned=(
        *(SpaceCase(size, _build_power_decay(3), 1, shifted=True) for size in (61, 64)),
        *(SpaceCase(size, _build_power_decay(2), 2, 2) for size in (61, 64)),
        SpaceCase(47, (ONE,) * 4),
        SpaceCase(127, (40 * ONE,) * 3, alpha=3),
    ),
    strategy=_SPACES,
    precision="any",
)
def check_cbc(subject: BuiltInSubject, case: SpaceCase) -> Iterator[Equality | Inequality]:
    vector, error = subject.construct_cbc_vector(case.size, case.table, case.alpha, case.shifted)
    yield Equality("the vector", vector, _construct_naive_vector(case, case.size))
    yield Inequality("the squared error", abs(error / case.compute_error(vector) - 1), RESOLUTION)


@claim(
    id="lattice.cbc_precision",
    family=Family.CONSTRUCTION,
    kind="agreement",
    source=f"{PAPER}, Section 3.2 and (26)",
    statement="Where the squared error is below the rounding of float64, the construction still finds the best vector.",
    hypotheses="d = 2. The oracle has the exact error of every candidate.",
    needs=("construct_cbc_vector",),
    pinned=(
        SpaceCase(509, (ONE, ONE), alpha=5),
        SpaceCase(1024, (ONE, ONE), 2, 4),
        SpaceCase(1021, (ONE, ONE), alpha=3),
    ),
    precision="any",
)
def check_cbc_precision(subject: BuiltInSubject, case: SpaceCase) -> Iterator[Equality | Inequality]:
    yield from check_cbc.check(subject, case)  # type: ignore[misc]


@claim(
    id="lattice.cbc_embedded",
    family=Family.CONSTRUCTION,
    kind="agreement",
    source=f"{PAPER}, Section 4.2",
    statement="Each component of an embedded sequence minimises, over the sizes from 8 to n, the largest ratio of the "
    "squared error to that of a lattice constructed for that size alone.",
    hypotheses="n is a power of two. The oracle tries every candidate at every size.",
    needs=("construct_cbc_vector",),
    pinned=(SpaceCase(128, _build_power_decay(2, 3)), SpaceCase(64, _build_power_decay(1, 3), 2, 2)),
    strategy=st.builds(SpaceCase, st.sampled_from([8, 16, 32]), _GAMMAS, st.integers(0, 2), st.integers(1, 2)),
    precision="any",
    effort=0.5,
)
def check_embedded_cbc(subject: BuiltInSubject, case: SpaceCase) -> Iterator[Inequality]:
    vector, _ = subject.construct_cbc_vector(case.size, case.table, case.alpha, case.shifted, 8)
    sizes = [2**t for t in range(3, case.size.bit_length())]
    for component_count in range(1, len(vector) + 1):
        individual_errors = {
            size: case.compute_error(_construct_naive_vector(case, size)[:component_count], size) for size in sizes
        }
        max_ratios = {
            z: max(
                case.compute_error([*vector[: component_count - 1], z], size) / individual_errors[size]
                for size in sizes
            )
            for z in range(1, case.size // 2 + 1, 2)
        }
        excess = max_ratios[vector[component_count - 1]] / min(max_ratios.values()) - 1
        yield Inequality(f"the excess of component {component_count}", excess, 4 * RESOLUTION)


@dataclass(frozen=True)
class ErrorBoundCase:
    """The exponent of the bound is lambda = `share` + (1 - `share`) / (2 alpha)."""

    space: SpaceCase
    share: Fraction = ONE


@claim(
    id="lattice.cbc_bound",
    family=Family.CONSTRUCTION,
    kind="bound",
    source=f"{PAPER}, (25), (27) and (30)",
    statement="The constructed vector has e ≤ ((2/n) Σ γ_u^λ c_λ^|u|)^(1/(2λ)) for every λ in (1/(2α), 1].",
    hypotheses="Product weights, and n a prime or a power of two, for which the proof has φ(n) ≥ n/2. As the weights "
    "grow, the ratio tends to 1/√2.",
    needs=("construct_cbc_vector",),
    extremal=(Extremal(ErrorBoundCase(SpaceCase(128, (40 * ONE,) * 10)), 0.693, "γ = 40, s = 10, n = 128, λ = 1"),),
    pinned=(
        ErrorBoundCase(SpaceCase(1021, _build_power_decay(2, 5), alpha=2), ONE / 8),
        ErrorBoundCase(SpaceCase(256, _build_power_decay(0, 6), shifted=True)),
    ),
    strategy=st.builds(
        ErrorBoundCase,
        st.builds(SpaceCase, _SIZES | st.just(509), _GAMMAS, alpha=st.integers(1, 3)),
        st.sampled_from([ONE, ONE / 2, ONE / 10]),
    ),
    precision="any",
)
def check_cbc_bound(subject: BuiltInSubject, case: ErrorBoundCase) -> Iterator[Inequality]:
    space = case.space
    vector, _ = subject.construct_cbc_vector(space.size, space.table, space.alpha, space.shifted)
    scaled_gammas = [gamma * (1 + space.shifted) for gamma in space.gammas]
    error = sqrt(float(worst_case.compute_product_squared_error(vector, space.size, scaled_gammas, space.alpha)))
    lam = case.share + (1 - case.share) / (2 * space.alpha)
    yield Inequality(
        "e", error, worst_case.compute_cbc_bound(space.size, space.gammas, space.alpha, lam, space.shifted)
    )


@dataclass(frozen=True)
class WeightFormulaCase:
    """The arguments of one of the theorems' weight formulas. `lam` is lambda, and `gain` is the factor on `beta`."""

    kind: Literal["pod", "spod", "spatial"]
    beta: tuple[Fraction, ...]
    alpha: int
    lam: Fraction
    gain: Fraction


@claim(
    id="lattice.weights",
    family=Family.CONSTRUCTION,
    kind="agreement",
    source=f"{PAPER}, Theorems 2 and 4, (48), (51) and (63)",
    statement="The weights make each subset's term in the error bound equal to its term in the norm bound.",
    hypotheses="λ is in (1/(2α), 1]. The oracle solves that equation, and does not use the paper's formulas.",
    needs=("build_theorem_weights",),
    pinned=(
        WeightFormulaCase("pod", _build_power_decay(2), 1, Fraction(11, 20), 3 * ONE),
        WeightFormulaCase("spod", _build_power_decay(2, 3), 3, ONE / 5, ONE / 2),
        WeightFormulaCase("spatial", _build_power_decay(0, 3), 2, ONE / 3, 3 * ONE),
        WeightFormulaCase("pod", _build_power_decay(2, 70), 1, 3 * ONE / 4, ONE / 2),
        WeightFormulaCase("spod", _build_power_decay(1, 2), 8, ONE / 8, 3 * ONE),
        WeightFormulaCase("spod", _build_power_decay(2, 40), 1, ONE, ONE / 2),
        WeightFormulaCase("spatial", _build_power_decay(0, 2), 8, ONE / 8, ONE / 2),
        WeightFormulaCase("spatial", _build_power_decay(0, 24), 1, ONE, ONE / 2),
    ),
    strategy=st.builds(
        WeightFormulaCase,
        st.sampled_from(["pod", "spod", "spatial"]),
        _GAMMAS,
        st.integers(1, 2),
        st.sampled_from([ONE, 3 * ONE / 4]),
        st.sampled_from([ONE, 7 * ONE]),
    ),
    precision="any",
)
def check_weights(subject: BuiltInSubject, case: WeightFormulaCase) -> Iterator[Inequality]:
    alpha = 1 if case.kind == "pod" else case.alpha
    table = subject.build_theorem_weights(case.kind, [*map(float, case.beta)], alpha, float(case.lam), float(case.gain))
    actual_weight = _build_weight_function(*table)
    dim = len(case.beta)
    for u in worst_case.list_subsets(dim) if dim <= 4 else [tuple(range(start, dim)) for start in range(dim)]:
        terms = [worst_case.compute_spatial_norm_term(len(u), alpha, case.gain)]
        if case.kind != "spatial":
            terms = worst_case.compute_parametric_norm_terms(
                [case.gain * case.beta[j] for j in u], alpha, case.kind == "spod"
            )
        expected = worst_case.compute_balanced_weight(terms, len(u), alpha, case.lam, case.kind == "pod")
        # Each factor has 16 roundings. The rounding of its exponent is amplified by a logarithm, which is below 48.
        yield Inequality(f"γ for {u}", abs(actual_weight(u) / expected - 1), 2.0**-53 * 64 * alpha * len(u))


@dataclass(frozen=True)
class LatticeSearchCase:
    """A search for a lattice that reconstructs `index_set`.

    Attributes:
        most: the size of a lattice that is known to reconstruct the set, if one is known.
        greedy: selects the greedy search instead of the full search.
        stretch: the factor by which each mode is multiplied.
    """

    index_set: IndexSet
    most: int | None = None
    greedy: bool = False
    stretch: int = 1


@claim(
    id="lattice.search",
    family=Family.RECONSTRUCTION,
    kind="identity",
    source=f"{PAPER}, Section 2.4",
    statement="The search returns a lattice that reconstructs the index set, and is no larger than the smallest grid "
    "that does. For the 33-mode cross it has 34 points, the fewest possible.",
    hypotheses="None.",
    needs=("find_reconstructing_lattice",),
    pinned=(
        LatticeSearchCase(CROSS_33, 34),
        LatticeSearchCase(WEIGHTED_4D),
        LatticeSearchCase(Cross(Fraction(9), (ONE,) * 3), 186, greedy=True),
        LatticeSearchCase(CROSS_33, greedy=True, stretch=6),
    ),
    strategy=st.builds(LatticeSearchCase, cases.INDEX_SETS, greedy=st.booleans(), stretch=st.sampled_from([1, 2, 6])),
    precision="any",
    effort=0.5,
)
def check_search(subject: BuiltInSubject, case: LatticeSearchCase) -> Iterator[Equality]:
    modes = [tuple(case.stretch * h for h in mode) for mode in list_modes(case.index_set)]
    lattice = subject.find_reconstructing_lattice(np.array(modes), case.greedy)
    yield Equality(
        f"the classes of modes on {lattice}", len(sets.group_aliased_modes(modes, lattice.exact)), len(modes)
    )
    max_size = case.most or prod(np.ptp(modes, axis=0) + 1)
    yield Equality(f"{lattice.size} points are at most {max_size}", lattice.size <= max_size, True)
