"""Index sets and point sets equal their definitions exactly."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass
from fractions import Fraction
from math import log, sqrt
from operator import mul

import numpy as np
from hypothesis import strategies as st

from fnocheck.reference.lattice import sets

from ..engine.claim import claim
from ..engine.measurements import Array, Equality, Inequality, checked, sup
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from ..subjects.points import Points, Rank1, TensorGrid
from .cases import CROSS_33, ONE, PAPER, WEIGHTED_4D, Box, Cross, IndexSet, list_modes
from .sized_networks import ModeSample

_WEIGHTS = st.sampled_from([ONE, Fraction(3, 5), Fraction(3, 10), Fraction(1, 9), Fraction(2), Fraction(7, 3)])


@st.composite
def _draw_cross(draw: st.DrawFn) -> Cross:
    """Draw a cross whose bound M equals r(h) of some mode, or is 1e-20 below it, to test the boundary."""
    weights = tuple(draw(st.lists(_WEIGHTS, min_size=1, max_size=3)))
    omega = draw(st.sampled_from([ONE, Fraction(2), Fraction(3), Fraction(3, 2), *[ONE / 2] * (len(weights) < 3)]))
    bound = draw(st.integers(1, 12 // len(weights) ** 2 + 1)) ** int(2 * omega) / weights[0]
    return Cross(max(ONE, bound - draw(st.sampled_from([0, Fraction(1, 10**20)]))), weights, omega)


@claim(
    id="lattice.index_set",
    family=Family.AGREEMENT,
    kind="identity",
    source=f"{PAPER}, Section 2.2 and (29)",
    statement="The box and the weighted hyperbolic cross contain exactly the modes of their definitions, each "
    "once, including those with r(h) = M.",
    hypotheses="M and the product weights are positive rationals; a weight may exceed 1.",
    needs=("build_box", "build_hyperbolic_cross"),
    pinned=(
        Box(2, 3),
        CROSS_33,
        WEIGHTED_4D,
        Cross(Fraction(4096), omega=Fraction(3)),
        Cross(Fraction(4096) - Fraction(1, 10**20), omega=Fraction(3)),
        Cross(Fraction(15), (Fraction(3, 5),) * 2),
        Cross(Fraction(30), (Fraction(3, 10),) * 2),
        Cross(Fraction(10), omega=Fraction(1, 2)),
        Cross(Fraction(2), (Fraction(1, 4), Fraction(9))),
        Cross(Fraction(1, 2), (Fraction(2), Fraction(2))),
        Cross(Fraction(1, 2), (Fraction(9), ONE, Fraction(3, 2))),
        Cross(Fraction(1, 2), (Fraction(9), ONE)),
        Box(1, 4100),
        Box(8, 1),
    ),
    strategy=st.one_of(_draw_cross(), st.builds(Box, st.integers(1, 4), st.integers(0, 3))),
    precision="any",
)
def check_index_set(subject: BuiltInSubject, case: IndexSet) -> Iterator[Equality]:
    if isinstance(case, Box):
        actual = subject.build_box(case.dim, case.bound)
    else:
        actual = subject.build_hyperbolic_cross(case.bound, case.omega, case.weights)
    yield from _compare_modes(actual, set(list_modes(case)))


def _compare_modes(actual: Array, expected: set[sets.Mode]) -> Iterator[Equality]:
    modes = [tuple(mode) for mode in actual.tolist()]
    yield Equality("modes that are missing", sorted(expected - set(modes)), [])
    yield Equality("modes that are not in the definition", sorted(set(modes) - expected), [])
    yield Equality("the number of modes", len(modes), len(expected))


@dataclass(frozen=True)
class IndexSetTextCase:
    """The options of an index set, as text. No weight exceeds 1."""

    dim: int
    bound: str
    omega: str = "1"
    weights: tuple[str, ...] | None = None
    as_box: bool = False


@claim(
    id="lattice.large_index_set",
    family=Family.AGREEMENT,
    kind="identity",
    source=f"{PAPER}, Section 2.2 and (29)",
    statement="An index set that is specified as text contains exactly the modes of its definition, also with "
    "thousands of modes and in 128 dimensions.",
    hypotheses="A decimal is parsed as an exact fraction. No weight exceeds 1.",
    needs=("build_index_set",),
    pinned=(
        IndexSetTextCase(3, "2", as_box=True),
        IndexSetTextCase(2, "15", weights=("0.6", "3/5")),
        IndexSetTextCase(1, "2.5E7"),
        IndexSetTextCase(3, "70", "0.5", ("1", "1/3", "0.25")),
        IndexSetTextCase(2, str(5**128), "64"),
        IndexSetTextCase(128, "4", weights=("1", *["0.2"] * 60, *["0.25"] * 66, "1/3")),
    ),
    precision="any",
)
def check_large_index_set(subject: BuiltInSubject, case: IndexSetTextCase) -> Iterator[Equality]:
    if case.as_box:
        expected = sets.build_box(case.dim, int(case.bound))
    else:
        weights = [Fraction(weight) for weight in case.weights or ["1"] * case.dim]
        expected = sets.grow_hyperbolic_cross(Fraction(case.bound), Fraction(case.omega), weights)
    yield from _compare_modes(subject.build_index_set(*astuple(case)), set(expected))


@dataclass(frozen=True)
class PointSetCase:
    points: Points


_LATTICES = st.builds(
    Rank1, st.lists(st.integers(-(2**63), 2**63), min_size=1, max_size=5).map(tuple), st.integers(1, 300)
)


@claim(
    id="lattice.points",
    family=Family.AGREEMENT,
    kind="identity",
    source=f"{PAPER}, (11) and (12)",
    statement="Each coordinate of a lattice is (k·z mod m)/m, and of a grid k/m, rounded once to float64.",
    hypotheses="z is any vector of 64-bit integers.",
    needs=("compute_coordinates",),
    # k z exceeds 2^24, 2^31 and 2^63, at sizes for which an overflow changes the result.
    pinned=(
        PointSetCase(Rank1((1, 721), 2**15)),
        PointSetCase(Rank1((1, 65519), 65521)),
        PointSetCase(Rank1((433461, 2**62 + 1), 16381)),
        PointSetCase(TensorGrid((3, 49, 2))),
        PointSetCase(TensorGrid((4099, 3))),
        PointSetCase(TensorGrid((2, 1, 3, 2, 1, 2, 5, 2, 3))),
        PointSetCase(Rank1(tuple(range(1100)), 13)),
    ),
    strategy=st.builds(
        PointSetCase, _LATTICES | st.builds(TensorGrid, st.lists(st.integers(1, 7), min_size=1, max_size=3).map(tuple))
    ),
    precision="any",
)
def check_points(subject: BuiltInSubject, case: PointSetCase) -> Iterator[Equality]:
    exact = case.points.exact
    expected = (np.array(exact.numerators) / exact.denominator).reshape(*case.points.shape, -1)
    is_mismatch = checked(subject.compute_coordinates(case.points), expected.shape) != expected
    yield Equality("the number of wrong coordinates", int(is_mismatch.sum()), 0)


@dataclass(frozen=True)
class ShiftedLatticeCase:
    points: Rank1
    shift_count: int


@claim(
    id="lattice.shifted_points",
    family=Family.CONSTRUCTION,
    kind="agreement",
    source=f"{PAPER}, (21)",
    statement="A shifted lattice is the lattice plus one vector, modulo 1, in float64. The components of the shifts "
    "are distinct and uniform on [0, 1).",
    hypotheses="The seed is fixed. A uniform sample exceeds the bound on its distribution function with probability "
    "10⁻⁹, by the Dvoretzky-Kiefer-Wolfowitz inequality.",
    needs=("compute_shifted_points",),
    pinned=(ShiftedLatticeCase(Rank1(tuple(range(1, 131)), 7), 64), ShiftedLatticeCase(Rank1((1, 721), 4099), 2)),
    precision="any",
)
def check_shifted_points(subject: BuiltInSubject, case: ShiftedLatticeCase) -> Iterator[Equality | Inequality]:
    unshifted = np.array(case.points.exact.numerators) / case.points.size
    actual = checked(
        subject.compute_shifted_points(case.points, case.shift_count, 0), (case.shift_count, *unshifted.shape)
    )
    yield Equality("the number of coordinates outside [0, 1)", int(((actual < 0) | (actual >= 1)).sum()), 0)
    offsets = actual - actual[:, :1] - unshifted
    yield Inequality("the distance from the lattice plus its shift", sup(offsets - offsets.round()), 8 * 2.0**-53)
    shifts = np.sort(actual[:, 0], axis=None)
    yield Equality("the number of distinct components of the shifts", len(set(shifts)), len(shifts))
    deviation = sup(shifts - (np.arange(len(shifts)) + 0.5) / len(shifts))
    yield Inequality("the distance from the uniform distribution", deviation, sqrt(log(2e9) / (2 * len(shifts))))


@dataclass(frozen=True)
class CollisionCase:
    """If `offset` is not None, the first mode plus `offset` is added as the last mode."""

    index_set: ModeSample
    points: Points
    offset: tuple[int, ...] | None = None


_LARGE_LATTICE = Rank1((1, 1_234_567_891, 2_147_000_003), 2**31 - 1)
_LARGE_GRID = TensorGrid((1021, 2003, 1049))


@claim(
    id="lattice.large_collision",
    family=Family.RECONSTRUCTION,
    kind="identity",
    source=f"{PAPER}, Section 2.4",
    statement="Among thousands of modes on up to 2³¹ points, the model finds the one pair that collides, and reports "
    "none where there is none.",
    hypotheses="h·z exceeds 2⁶³. The oracle computes in Python integers.",
    needs=("find_collision",),
    pinned=(
        *(
            CollisionCase(ModeSample((2**40,) * 3, 2100), _LARGE_LATTICE, offset)
            for offset in (
                None,
                (0, 2_147_000_003, -1_234_567_891),
                (0, 500 * _LARGE_LATTICE.size, 0),
                (1, 0, 0),
                (2**30, 0, 0),
            )
        ),
        *(
            CollisionCase(ModeSample((500, 1000, 500), 2100), _LARGE_GRID, offset)
            for offset in (None, (1021, -2003, 0), (1049, 0, 1021))
        ),
    ),
    precision="any",
)
def check_large_collision(subject: BuiltInSubject, case: CollisionCase) -> Iterator[Equality]:
    modes = case.index_set.build_modes()
    target = case.points
    if case.offset:
        modes = np.vstack([modes, modes[0] + case.offset])

    def compute_bin(mode: sets.Mode) -> object:
        if isinstance(target, Rank1):
            return sum(map(mul, mode, target.generating_vector)) % target.size
        return tuple(h % side for h, side in zip(mode, target.shape, strict=True))

    bins = {mode: compute_bin(mode) for mode in map(tuple, modes.tolist())}
    pair = subject.find_collision(modes, target)
    yield Equality("a collision is reported", pair is not None, len(set(bins.values())) < len(modes))
    if pair is not None:
        yield Equality(f"{pair} are distinct modes", len(set(pair) & bins.keys()), 2)
        yield Equality(f"the bins of {pair}", bins[pair[0]], bins[pair[1]])
