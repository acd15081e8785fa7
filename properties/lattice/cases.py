"""Index sets, points and data for the lattice claims."""

from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from itertools import count
from math import prod
from typing import Literal

import numpy as np
from hypothesis import strategies as st

from fnocheck.reference.lattice import sets
from fnocheck.reference.lattice.sets import Mode

from ..engine.measurements import Array
from ..engine.rounding import count_summation_roundings
from ..subjects.points import Points, Rank1, ScatteredPoints, Target, TensorGrid

PAPER = "Lattice paper"
ONE = Fraction(1)


@dataclass(frozen=True)
class Box:
    """The modes with |h_j| <= `bound` in `dim` dimensions."""

    dim: int
    bound: int
    family: Literal["box"] = "box"


@dataclass(frozen=True)
class Cross:
    """The hyperbolic cross r(h) <= M of eq. (29), with M = `bound`, the product `weights` and smoothness `omega`."""

    bound: Fraction
    weights: tuple[Fraction, ...] = (ONE, ONE)
    omega: Fraction = ONE
    family: Literal["cross"] = "cross"

    @property
    def dim(self) -> int:
        return len(self.weights)


IndexSet = Box | Cross

CROSS_33 = Cross(Fraction(9))
"""The 33 modes of the paper's experiments."""

FIBONACCI = Rank1((1, 13), 34)
"""The smallest lattice that reconstructs `CROSS_33`."""

ALIASING = Rank1((1, 721), 64)
"""The paper's generating vector, at a size that aliases `CROSS_33`."""

WEIGHTED_4D = Cross(Fraction(9), tuple(Fraction(1, j**2) for j in range(1, 5)))


@lru_cache(maxsize=1024)
def list_modes(index_set: IndexSet) -> tuple[Mode, ...]:
    """Return the oracle's modes of `index_set`, in lexicographic order."""
    if isinstance(index_set, Box):
        return tuple(sets.build_box(index_set.dim, index_set.bound))
    return tuple(sets.build_hyperbolic_cross(index_set.bound, index_set.omega, index_set.weights))


@lru_cache(maxsize=1024)
def list_alias_classes(index_set: IndexSet, points: Points) -> list[list[int]]:
    """Return the indices of the modes, grouped by their values on `points`."""
    return sets.group_aliased_modes(list_modes(index_set), points.exact)


def is_reconstructing(index_set: IndexSet, points: Points) -> bool:
    return len(list_alias_classes(index_set, points)) == len(list_modes(index_set))


def sample_noise(random: np.random.RandomState, shape: tuple[int, ...], complex_data: bool = False) -> Array:
    """Return random multiples of 2^-12 in [-1, 1]. They are exact in float32, so both dtypes share one oracle."""
    real, imaginary = random.randint(-4096, 4097, (2, *shape)) / 4096
    return np.asarray(real + 1j * imaginary if complex_data else real)


def quantise_values(values: Array) -> Array:
    """Round `values` to multiples of 2^-12, which are exact in float32 below 2^12."""
    return np.asarray(np.round(values * 4096) / 4096)


def sample_spectrum(random: np.random.RandomState, shape: tuple[int, ...], complex_data: bool) -> Array:
    """Return complex noise with one row for each mode. Unless `complex_data`, row -1 - i is the conjugate of row i.

    For a symmetric index set in lexicographic order, this makes the spectrum Hermitian.
    """
    values = sample_noise(random, shape, complex_data=True)
    return values if complex_data else np.asarray((values + values[::-1].conj()) / 2)


def count_convolution_roundings(modes: Array, points: Points, channel_count: int, at: Target | None) -> float:
    """Return the number of roundings in one term of K: the sums over points, channels and modes, and e_h.

    The phase of e_h contributes 2 pi roundings for each axis. At scattered points it contributes 2 pi |h|_1 more,
    because h.x is not reduced modulo 1 exactly.
    """
    phase_roundings = modes.shape[1] + (np.abs(modes).sum(axis=1).max() if isinstance(at, ScatteredPoints) else 0)
    sum_roundings = (
        count_summation_roundings(prod(points.shape))
        + count_summation_roundings(2 * channel_count)
        + count_summation_roundings(2 * len(modes))
    )
    return float(sum_roundings + 2 * (2 * np.pi * phase_roundings + 2))


SEEDS = st.integers(0, 2**32 - 1)
_WEIGHTS = st.sampled_from([ONE, Fraction(1, 4), Fraction(3, 5), Fraction(1, 2)])
INDEX_SETS = st.one_of(
    st.sampled_from([Box(2, 1), Box(1, 1), Box(1, 2), Box(1, 7), Box(2, 2), Box(3, 1), Box(2, 0)]),
    st.builds(Cross, st.integers(1, 12).map(Fraction), st.lists(_WEIGHTS, min_size=1, max_size=2).map(tuple)),
    st.builds(
        Cross,
        st.integers(1, 5).map(Fraction),
        st.lists(_WEIGHTS, min_size=2, max_size=3).map(lambda weights: (*weights, Fraction(1, 4))),
        st.sampled_from([ONE, Fraction(2)]),
    ),
)


def _compute_extents(index_set: IndexSet) -> list[int]:
    """Return the number of wavenumbers that `index_set` spans on each axis."""
    return [2 * int(max_wavenumber) + 1 for max_wavenumber in np.max(list_modes(index_set), axis=0)]


@st.composite
def draw_lattice(draw: st.DrawFn, index_set: IndexSet) -> Rank1:
    """Draw a lattice. Half of them reconstruct `index_set`; the others have any z and a size near the mode count."""
    mode_count = len(list_modes(index_set))
    if draw(st.booleans()):
        extents = _compute_extents(index_set)
        vector = tuple(draw(st.sampled_from([1, -1])) * prod(extents[:axis]) for axis in range(index_set.dim))
        sizes = count(mode_count + draw(st.integers(0, 12)))
        products = np.array(list_modes(index_set)) @ vector
        return Rank1(vector, next(size for size in sizes if len(set(products % size)) == mode_count))
    size = draw(st.integers(max(1, mode_count - 3), 2 * mode_count + 8))
    return Rank1(draw(st.tuples(*[st.integers(-size, 2 * size)] * index_set.dim)), size)


def generate_grids(index_set: IndexSet) -> st.SearchStrategy[TensorGrid]:
    """Draw a grid whose sides differ by -1, 0, 1 or 2 from the smallest ones that reconstruct `index_set`."""
    sides = (
        st.sampled_from([extent, extent + 1, extent + 2, max(1, extent - 1)]) for extent in _compute_extents(index_set)
    )
    return st.builds(TensorGrid, st.tuples(*sides))


def generate_point_sets(index_set: IndexSet) -> st.SearchStrategy[Points]:
    return st.one_of(draw_lattice(index_set), generate_grids(index_set))


def generate_output_points(index_set: IndexSet) -> st.SearchStrategy[Target | None]:
    """Draw the points at which an output is evaluated. None stands for the points of the input."""
    point = st.tuples(*[st.integers(-1024, 2048)] * index_set.dim)
    return st.one_of(
        st.none(),
        generate_point_sets(index_set),
        st.builds(ScatteredPoints, st.lists(point, min_size=1, max_size=4).map(tuple)),
    )
