"""The construction and the searches on both sides of their thresholds, and at large sizes."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from math import gcd

import numpy as np

from fnocheck.reference.lattice import sets, worst_case

from ..engine.claim import claim
from ..engine.measurements import Equality, Inequality
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from ..subjects.points import Rank1
from .cases import ONE, PAPER
from .construction import RESOLUTION
from .sized_networks import ModeSample

_MAX_CANDIDATE_TERMS = 2**22
"""The oracle evaluates a random subset of the candidates if all of them would take more terms than this."""


@dataclass(frozen=True)
class LargeConstructionCase:
    """A construction with gamma_j = 2 / j and alpha = 1. If `order_dependent`, the weights have Gamma_l = l!."""

    size: int
    dim: int
    order_dependent: bool = False

    @property
    def gammas(self) -> list[float]:
        return [2 / j for j in range(1, self.dim + 1)]

    @property
    def ratios(self) -> list[float]:
        return [float(order) if self.order_dependent else 1.0 for order in range(1, self.dim + 1)]


@lru_cache(maxsize=512)
def _compute_errors(case: LargeConstructionCase, vector: tuple[int, ...]) -> tuple[float, float]:
    """Return the squared error of `vector`, and the minimum over the candidates for its last component."""
    *prefix, last = vector
    sample_count = _MAX_CANDIDATE_TERMS // case.size if prefix else 0
    sampled = np.random.RandomState(0).permutation(case.size // 2)[:sample_count] + 1
    candidates = [last, *(z for z in sampled.tolist() if gcd(z, case.size) == 1)]
    orders = np.cumprod(case.ratios).tolist()
    errors = worst_case.compute_candidate_errors(prefix, candidates, case.size, case.gammas, orders)
    return errors[0], min(errors)


@claim(
    id="lattice.cbc_large",
    family=Family.CONSTRUCTION,
    kind="agreement",
    source=f"{PAPER}, Section 3.2 and (26)",
    statement="No candidate improves on a component of the constructed vector, and the error that is reported after "
    "each component is the oracle's: by a circulant matrix, by its blocks, by an FFT in one step or two and by a "
    "padded FFT, and in 70 dimensions.",
    hypotheses="α = 1. Orbits of 129 to 700 points take blocks if their length has a suitable factor. Others above 128 "
    "take an FFT, padded if their length has a prime factor above 100, and in two steps from 2¹⁵ points on. "
    "Beyond 2900 points the oracle tries a random subset of the candidates.",
    needs=("construct_lattice",),
    pinned=(
        *(LargeConstructionCase(size, 3) for size in (257, 263, 269, 271, 512, 1024, 1409, 2063)),
        LargeConstructionCase(1031, 3, order_dependent=True),
        LargeConstructionCase(31, 70),
        LargeConstructionCase(64, 40, order_dependent=True),
        LargeConstructionCase(2**17, 2),
        LargeConstructionCase(66_047, 2),
    ),
    precision="any",
)
def check_large_construction(subject: BuiltInSubject, case: LargeConstructionCase) -> Iterator[Equality | Inequality]:
    ratios = case.ratios if case.order_dependent else None
    lattice, reported, bits = subject.construct_lattice(case.size, case.gammas, ratios)
    # A fault in the float64 search makes the construction raise its precision, which would hide the fault.
    yield Equality("bits", bits, 53)
    vector = lattice.generating_vector
    previous_error = 0.0
    yield Equality(
        "n, s and the number of errors", (lattice.size, len(vector), len(reported)), (case.size, *[case.dim] * 2)
    )
    yield Equality("z₁, and whether every z_j ≤ n/2", (vector[0], 2 * max(vector) <= case.size), (1, True))
    for component_count in range(1, case.dim + 1):
        error, minimum = _compute_errors(case, vector[:component_count])
        tolerance = RESOLUTION * (minimum - previous_error)
        yield Inequality(f"the excess of component {component_count}", error - minimum, 4 * tolerance)
        yield Inequality(
            f"the error reported for component {component_count}",
            abs(reported[component_count - 1] - error),
            RESOLUTION * error,
        )
        previous_error = error


@dataclass(frozen=True)
class ScreeningCase:
    """A construction in `dim` dimensions with gamma_j = scale / j^decay."""

    size: int
    dim: int
    decay: int
    scale: int = 1


@claim(
    id="lattice.cbc_screening",
    family=Family.CONSTRUCTION,
    kind="agreement",
    source=f"{PAPER}, Section 3.2 and (26)",
    statement="For product weights, the construction finds most components from lower bounds on the errors. It returns "
    "the same vector and errors as for the same weights in order-dependent form, where it evaluates every candidate.",
    hypotheses="α = 1. The weights decay quickly, so that the bounds decide, or slowly or not at all, so that they do "
    "not. `lattice.cbc_large` checks the order-dependent form against the oracle.",
    needs=("construct_lattice",),
    pinned=(
        ScreeningCase(13, 12, 2),
        ScreeningCase(1021, 20, 0),
        ScreeningCase(2003, 40, 2),
        ScreeningCase(2003, 20, 0),
        ScreeningCase(2048, 40, 1, scale=8),
        ScreeningCase(4099, 30, 2, scale=40),
        ScreeningCase(16_381, 16, 0),
        ScreeningCase(65_537, 12, 3),
    ),
    precision="any",
)
def check_screening(subject: BuiltInSubject, case: ScreeningCase) -> Iterator[Equality | Inequality]:
    gammas = [case.scale / j**case.decay for j in range(1, case.dim + 1)]
    actual, actual_errors, bits = subject.construct_lattice(case.size, gammas, None)
    expected, expected_errors, _ = subject.construct_lattice(case.size, gammas, [1.0] * case.dim)
    yield Equality("bits", bits, 53)
    yield Equality("the vector", actual.generating_vector, expected.generating_vector)
    difference = float(np.abs(np.divide(actual_errors, expected_errors) - 1).max())
    yield Inequality("the relative difference of the errors", difference, RESOLUTION)


@dataclass(frozen=True)
class PrecisionSwitchCase:
    """`spare_bits` is the expected precision beyond 2 alpha bits for each bit of `size`; None stands for float64."""

    size: int
    alpha: int
    spare_bits: int | None
    resolution_exponent: int | None = None
    embedded_from: int | None = None


@claim(
    id="lattice.cbc_bits",
    family=Family.CONSTRUCTION,
    kind="agreement",
    source=f"{PAPER}, Section 3.2 and (26)",
    statement="The construction stays in float64 while that resolves the best component, and otherwise reports the "
    "first of its higher precisions that does. On both sides, each squared error that it reports is the exact one.",
    hypotheses="Unit product weights in d = 3. 256 extra bits are reached by lowering the resolution.",
    needs=("construct_lattice", "override_lattice_constants"),
    pinned=(
        PrecisionSwitchCase(101, 3, None),
        PrecisionSwitchCase(113, 3, 48),
        PrecisionSwitchCase(1024, 2, None),
        PrecisionSwitchCase(2048, 2, 48),
        PrecisionSwitchCase(7, 7, None),
        PrecisionSwitchCase(8, 7, 48),
        PrecisionSwitchCase(13, 8, 48),
        PrecisionSwitchCase(64, 5, 48, embedded_from=2),
        PrecisionSwitchCase(64, 1, None, embedded_from=16),
        PrecisionSwitchCase(13, 2, 256, resolution_exponent=-100),
    ),
    precision="any",
)
def check_precision_switch(subject: BuiltInSubject, case: PrecisionSwitchCase) -> Iterator[Equality | Inequality]:
    constants = [("lattice.cbc.RESOLUTION", 2.0**case.resolution_exponent)] if case.resolution_exponent else []
    with subject.override_lattice_constants(constants):
        options = {"alpha": case.alpha, "min_point_count": case.embedded_from}
        lattice, reported, bits = subject.construct_lattice(case.size, [1.0] * 3, None, **options)
    yield Equality("bits", bits, 2 * case.alpha * case.size.bit_length() + case.spare_bits if case.spare_bits else 53)
    for component_count in (1, 2, 3):
        exact = worst_case.compute_squared_error(
            lattice.generating_vector[:component_count], case.size, lambda _: ONE, case.alpha
        )
        yield Inequality(
            f"the error of {component_count} components",
            abs(Fraction(reported[component_count - 1]) / exact - 1),
            RESOLUTION,
        )


@dataclass(frozen=True)
class IrregularSearchCase:
    """A search for a lattice that reconstructs `index_set`.

    Attributes:
        known_size: the size of a reconstructing lattice that the search is known to find.
        difference_limit: replaces the library's `MAX_DIFFERENCES`.
        max_node_count: passed to the search unless it is None.
    """

    index_set: ModeSample
    known_size: int | None = None
    difference_limit: int | None = None
    max_node_count: int | None = None


def _count_bins(modes: list[sets.Mode], lattice: Rank1) -> int:
    return len(set(np.array(modes) @ lattice.generating_vector % lattice.size))


_SIXTY_MODES = ModeSample((2, 5, 3), 59)


@claim(
    id="lattice.search_irregular",
    family=Family.RECONSTRUCTION,
    kind="identity",
    source=f"{PAPER}, Section 2.4",
    statement="On irregular index sets the greedy search returns the same lattice as a brute-force search over sizes. "
    "The full search returns a reconstructing lattice that is no larger than a known one. Above its size limit it "
    "returns the greedy lattice.",
    hypotheses="The limit on modes squared times dimension is 2²⁵, or is lowered for the check.",
    needs=("find_reconstructing_lattice", "override_lattice_constants"),
    pinned=(
        IrregularSearchCase(ModeSample((40,), 12), 29),
        IrregularSearchCase(ModeSample((3, 0, 9), 20), 39),
        IrregularSearchCase(_SIXTY_MODES, 146, difference_limit=60 * 60 * 3),
        IrregularSearchCase(_SIXTY_MODES, difference_limit=60 * 60 * 3 - 1),
        IrregularSearchCase(ModeSample((1, 2, 1, 3, 2, 1), 24), 36),
        IrregularSearchCase(ModeSample((33, 35), 4200)),
        IrregularSearchCase(ModeSample((1, 1, 2), 7), 8),  # as many points as modes
        # With few nodes, the result is sensitive to the candidates and the sizes that the search tries.
        IrregularSearchCase(ModeSample((2, 4, 4, 9, 2), 20), 32, max_node_count=1),
        IrregularSearchCase(ModeSample((2, 4, 9, 1), 12), 14, max_node_count=2),
        IrregularSearchCase(ModeSample((2, 2, 4, 2), 12), 17, max_node_count=4),
    ),
    precision="any",
)
def check_irregular_search(subject: BuiltInSubject, case: IrregularSearchCase) -> Iterator[Equality]:
    mode_table = case.index_set.build_modes()
    modes = list(map(tuple, mode_table.tolist()))
    greedy = Rank1(*sets.find_greedy_lattice(modes))
    yield Equality("the greedy lattice", subject.find_reconstructing_lattice(mode_table, True), greedy)
    options = {"max_node_count": case.max_node_count} if case.max_node_count else {}
    constants = [("lattice.search.MAX_DIFFERENCES", case.difference_limit)] if case.difference_limit else []
    with subject.override_lattice_constants(constants):
        lattice = subject.find_reconstructing_lattice(mode_table, False, **options)
    yield Equality(f"the number of bins on {lattice}", _count_bins(modes, lattice), len(modes))
    if case.known_size is None:
        yield Equality("the lattice above the limit", lattice, greedy)
    else:
        yield Equality(f"{lattice.size} points are at most {case.known_size}", lattice.size <= case.known_size, True)


@dataclass(frozen=True)
class SizedSearchCase:
    index_set: ModeSample
    primes: tuple[int, ...]


@claim(
    id="lattice.search_size",
    family=Family.RECONSTRUCTION,
    kind="identity",
    source=f"{PAPER}, Section 2.4",
    statement="For a requested number of points, the search returns a lattice of that size that reconstructs the "
    "index set if and only if one exists.",
    hypotheses="d = 2 and the size is prime, so one component can be fixed at 1. The oracle tries every value of the "
    "second component.",
    needs=("find_lattice_of_size",),
    pinned=(
        SizedSearchCase(ModeSample((3, 6), 20), (19, 23, 29, 31, 37, 41, 43, 47, 53, 59)),
        SizedSearchCase(ModeSample((30, 20), 70), (337, 401, 409, 419, 421, 431, 1031)),
    ),
    precision="any",
)
def check_sized_search(subject: BuiltInSubject, case: SizedSearchCase) -> Iterator[Equality]:
    mode_table = case.index_set.build_modes()
    for size in case.primes:
        vectors = np.array([(0, 1), *((1, z) for z in range(size))])
        exists = bool(np.diff(np.sort(vectors @ mode_table.T % size)).all(axis=1).any())
        lattice = subject.find_lattice_of_size(mode_table, size)
        yield Equality(f"a lattice of {size} points is found", lattice is not None, exists)
        if lattice is not None:
            actual = lattice.size, _count_bins(mode_table.tolist(), lattice)
            yield Equality(f"the size of {lattice} and its number of bins", actual, (size, len(mode_table)))
