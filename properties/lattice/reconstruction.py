"""A lattice reconstructs an index set if and only if no two of its modes collide."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

import numpy as np
from hypothesis import strategies as st

from fnocheck.reference.lattice import forward, sets

from ..engine.claim import claim
from ..engine.measurements import Equality, Inequality, checked, compare_output, sup
from ..engine.rounding import get_unit_roundoff
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from ..subjects.points import Points, Rank1, TensorGrid
from . import cases
from .cases import (
    ALIASING,
    CROSS_33,
    FIBONACCI,
    PAPER,
    Box,
    IndexSet,
    is_reconstructing,
    list_alias_classes,
    list_modes,
)


@dataclass(frozen=True)
class SamplingCase:
    """An index set and the points that sample it. `seed` determines the input."""

    index_set: IndexSet
    points: Points
    seed: int = 0


def _generate_sampling_cases(is_lattice: st.SearchStrategy[bool]) -> st.SearchStrategy[SamplingCase]:
    """Return a strategy for cases on a lattice where `is_lattice` draws True, and otherwise on a grid."""

    def generate_for_index_set(index_set: IndexSet, on_lattice: bool) -> st.SearchStrategy[SamplingCase]:
        point_sets = cases.draw_lattice(index_set) if on_lattice else cases.generate_grids(index_set)
        return st.builds(SamplingCase, st.just(index_set), point_sets, cases.SEEDS)

    return st.tuples(cases.INDEX_SETS, is_lattice).flatmap(lambda pair: generate_for_index_set(*pair))


_LATTICE_CASES = _generate_sampling_cases(st.just(True))
# The smallest lattice for the 33 modes and two lattices next to it; as many points as modes, and one fewer; and a z
# that has a common factor with m.
_BOUNDARY_CASES = (
    SamplingCase(CROSS_33, FIBONACCI),
    SamplingCase(CROSS_33, Rank1((1, 13), 33)),
    SamplingCase(CROSS_33, Rank1((1, 12), 34)),
    SamplingCase(CROSS_33, ALIASING),
    SamplingCase(CROSS_33, Rank1((1, 721), 128)),
    SamplingCase(Box(1, 3), Rank1((1,), 7)),
    SamplingCase(Box(1, 3), Rank1((1,), 6)),
    SamplingCase(Box(1, 1), Rank1((6,), 12)),
)


def _get_lattice(case: SamplingCase) -> Rank1:
    assert isinstance(case.points, Rank1)
    return case.points


@claim(
    id="lattice.reconstruction",
    family=Family.RECONSTRUCTION,
    kind="agreement",
    source=f"{PAPER}, Section 2.4",
    statement="The transform (10) followed by (9) returns every trigonometric polynomial on A if and only if "
    "h ↦ h·z mod m is injective on A. Otherwise e_h is multiplied by the number of modes in its bin.",
    hypotheses="None: about half of the cases alias.",
    needs=("lattice_conv", "get_code_paths"),
    pinned=_BOUNDARY_CASES,
    strategy=_LATTICE_CASES,
)
def check_reconstruction(subject: BuiltInSubject, case: SamplingCase) -> Iterator[Inequality | Equality]:
    lattice = _get_lattice(case)
    modes = np.array(list_modes(case.index_set))
    # Input channel j is the j-th mode, and the kernel is the identity matrix at every mode.
    waves = np.exp(
        2j
        * np.pi
        * np.array([lattice.exact.compute_phases(mode) for mode in list_modes(case.index_set)])
        / lattice.size
    )
    identity_kernel = np.broadcast_to(np.eye(len(modes), dtype=complex), (len(modes),) * 3)
    tolerance = get_unit_roundoff(subject) * cases.count_convolution_roundings(modes, lattice, 1, None) * len(modes)
    is_injective = len({int(product) % lattice.size for product in modes @ lattice.generating_vector}) == len(modes)
    multiplicities = np.empty((len(modes), 1))
    for members in list_alias_classes(case.index_set, lattice):
        multiplicities[members] = len(members)
    for name, path in subject.get_code_paths().items():
        output = checked(path.lattice_conv(waves, lattice.generating_vector, modes, identity_kernel), waves.shape, True)
        yield Equality(f"every mode is returned, by {name}", sup(output - waves) <= tolerance, is_injective)
        yield compare_output(
            f"each mode, times the modes in its bin, by {name}", output, multiplicities * waves, tolerance
        )


@claim(
    id="lattice.aliasing_formula",
    family=Family.RECONSTRUCTION,
    kind="agreement",
    source=f"{PAPER}, (10) and Section 2.4",
    statement="The computed coefficient at h is the sum of the true coefficients at h + ℓ over all ℓ with ℓ·z ≡ 0 "
    "mod m, whether h + ℓ lies inside the index set or outside it.",
    hypotheses="The input is a trigonometric polynomial, with modes on and off the index set.",
    needs=("lattice_conv", "get_code_paths"),
    pinned=_BOUNDARY_CASES,
    strategy=_LATTICE_CASES,
)
def check_aliasing_formula(subject: BuiltInSubject, case: SamplingCase) -> Iterator[Inequality]:
    lattice = _get_lattice(case)
    inner_modes = list_modes(case.index_set)
    random = np.random.RandomState(case.seed)
    outer_modes = random.randint(-lattice.size, lattice.size + 1, (12, case.index_set.dim))
    outer_modes[0] = np.add(inner_modes[0], lattice.size)  # always collides with inner_modes[0]
    input_modes = [*inner_modes, *(tuple(mode) for mode in outer_modes.tolist())]
    coefficients = cases.sample_noise(random, (len(input_modes),), complex_data=True)
    x = forward.evaluate_series(coefficients[None], input_modes, lattice.exact)
    modes = np.array(inner_modes)
    is_dual_vector = (np.array(input_modes) - modes[:, None]) @ lattice.generating_vector % lattice.size == 0
    # Output channel j selects the j-th mode, so its value at x = 0 is that mode's coefficient.
    selecting_kernel = np.eye(len(modes), dtype=complex)[:, :, None]
    tolerance = (
        get_unit_roundoff(subject)
        * cases.count_convolution_roundings(modes, lattice, 1, None)
        * float(np.abs(x).mean())
    )
    for name, path in subject.get_code_paths().items():
        output = path.lattice_conv(x, lattice.generating_vector, modes, selecting_kernel)
        at_origin = checked(output, (len(modes), lattice.size), True)[:, 0]
        yield compare_output(f"the coefficients, by {name}", at_origin, is_dual_vector @ coefficients, tolerance)


@claim(
    id="lattice.aliasing_refused",
    family=Family.RECONSTRUCTION,
    kind="identity",
    source=f"{PAPER}, Sections 2.3 and 2.4",
    statement="By default the model rejects a lattice or a grid if and only if two modes take the same values on it, "
    "and the pair that it names is such a pair.",
    hypotheses="None: about half of the cases alias.",
    needs=("find_collision",),
    pinned=(*_BOUNDARY_CASES, SamplingCase(CROSS_33, TensorGrid((7, 7))), SamplingCase(CROSS_33, TensorGrid((9, 6)))),
    strategy=_generate_sampling_cases(st.booleans()),
    precision="any",
)
def check_aliasing_rejection(subject: BuiltInSubject, case: SamplingCase) -> Iterator[Equality]:
    modes = list_modes(case.index_set)
    pair = subject.find_collision(np.array(modes), case.points)
    yield Equality("accepted", pair is None, is_reconstructing(case.index_set, case.points))
    if pair is not None:
        yield Equality(f"the number of modes of the index set in {pair}", len(set(pair) & set(modes)), 2)
        yield Equality(
            f"the number of distinct functions that {pair} give on the points",
            len(sets.group_aliased_modes(pair, case.points.exact)),
            1,
        )


@claim(
    id="lattice.erratum_point_count",
    family=Family.REMARKS,
    kind="erratum",
    source=f"{PAPER}, Section 2.3",
    statement="Remark: |A| ≤ m is necessary to avoid aliasing, but not sufficient. The paper offers it as intuition "
    "(“Intuitively, …”) for grids, and for lattices Section 2.4 adds the reconstruction property. The 33-mode cross "
    "aliases on the 6 × 6 grid, and on z = (1, 721) with m = 64, a size that the paper does not use. The exact "
    "condition is that of lattice.reconstruction.",
    hypotheses="None.",
    pinned=(SamplingCase(CROSS_33, TensorGrid((6, 6))), SamplingCase(CROSS_33, ALIASING)),
)
def check_point_count(subject: None, case: SamplingCase) -> Iterator[Equality]:
    yield Equality("|A| ≤ m", len(list_modes(case.index_set)) <= prod(case.points.shape), True)
    yield Equality("free of aliasing", is_reconstructing(case.index_set, case.points), False)
