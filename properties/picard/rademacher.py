"""Lemma 7.3: the Rademacher complexity of the Picard class is bounded at every depth."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from math import sqrt

import numpy as np
from hypothesis import strategies as st

from fnocheck.reference.picard import bounds, nets

from ..engine.claim import Extremal, claim
from ..engine.measurements import Inequality, checked, sup
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from . import cases
from .cases import CONDITION, HALF, IDENTITY, NOISE, ONE, PAPER, FieldPattern, Setting, extreme


@dataclass(frozen=True)
class RademacherCase:
    """n initial data, each queried at the same number of `nodes`. A node is a flat index into (time, *grid)."""

    setting: Setting
    data: tuple[FieldPattern, ...]
    nodes: tuple[tuple[int, ...], ...]
    cells_per_side: int = 1


@st.composite
def _draw_rademacher_case(draw: st.DrawFn) -> RademacherCase:
    setting = draw(cases.settings(cases.draw_relu(), depth=8, cutoffs=(6, 2)))
    query_count = draw(st.integers(1, 3))
    data = tuple(draw(st.lists(cases.FIELDS, min_size=1, max_size=10 // query_count)))
    node = st.integers(1, int(np.prod(setting.shape))).map(lambda offset: -offset)
    nodes = tuple(draw(st.tuples(*[node] * query_count)) for _ in data)
    return RademacherCase(setting, data, nodes, draw(st.integers(1, 2)))


def _create_two_point_case(depth: int) -> RademacherCase:
    return RademacherCase(extreme(HALF, depth=depth), (FieldPattern(), FieldPattern(size=-ONE)), ((-1,), (-1,)))


@claim(
    id="picard.rademacher",
    family=Family.ENTROPY,
    kind="bound",
    source=f"{PAPER}, Lemma 7.3 and Theorem 7.4",
    statement="R̂ ≤ C·M·√(LT(1 − δ^ℓ)/((1 − δ)n)) with C = 8√(2 ln 2), which is bounded in the depth. The mean over "
    "signs is exact, by enumeration, so the result is deterministic.",
    hypotheses=f"{CONDITION} The supremum runs over the models with slopes ±L on 2 or 4 cells. That is a lower bound "
    "on R̂, and at depth 2 it is the supremum over all models on those cells.",
    needs=("picard_batch",),
    loose="Dudley's integral treats the class as having radius M and full entropy at every scale, but the iterates "
    "of two nonlinearities differ by at most 2R·sinh(δ), with R ≤ M(1 − δ). The two-point design attains that.",
    # R-hat is R delta at depth 2, and R sinh(delta) in the limit.
    extremal=(
        Extremal(_create_two_point_case(2), 0.043, "u₀ = R and u₀ = −R, queried at t = T, ℓ = 2"),
        Extremal(_create_two_point_case(16), 0.039, "u₀ = R and u₀ = −R, queried at t = T, ℓ = 16"),
    ),
    pinned=(
        RademacherCase(
            Setting(grid=(8,), cutoff=3, depth=4, nonlinearity=IDENTITY),
            (NOISE, FieldPattern("ramp")),
            ((-1, -7), (-3, -12)),
            2,
        ),
    ),
    strategy=_draw_rademacher_case(),
    effort=0.25,
)
def check_rademacher_bound(subject: BuiltInSubject, case: RademacherCase) -> Iterator[Inequality]:
    setting = case.setting
    rho = case.setting.nonlinearity
    u0 = np.stack([field.create_values(setting.grid, setting.radius) for field in case.data])
    nodes = np.array(case.nodes)
    sample_count, query_count = nodes.shape
    predictions = []
    for member in nets.create_packing(rho.bound, rho.lipschitz, case.cells_per_side):
        output = checked(subject.picard_batch(u0, *setting.get_arguments(member)), (sample_count, *setting.shape))
        predictions.append(np.take_along_axis(output.reshape(sample_count, -1), nodes, axis=1).ravel())
    signs = np.array(list(product((-1, 1), repeat=nodes.size)))
    observed = float((signs @ np.transpose(predictions)).max(axis=1).mean()) / (sample_count * sqrt(query_count))
    bound = bounds.compute_rademacher_bound(rho.bound, setting.delta, setting.depth, sample_count)
    yield Inequality("R̂", observed, bound, sqrt(query_count) * setting.rounding(subject, sup(u0)))
