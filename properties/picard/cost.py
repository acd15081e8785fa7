"""Remark F.3: the number of parameters, the number of retained modes, and the growth of the computational cost."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..engine.claim import claim
from ..engine.measurements import Equality
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from .cases import CONDITION, PAPER, ZIGZAG, FieldPattern, Setting


@claim(
    id="picard.cost",
    family=Family.HYPOTHESES,
    kind="identity",
    source=f"{PAPER}, Remark F.3",
    statement="Only ρ has trainable parameters, for every N and ℓ. Exactly (2N + 1)^d modes are retained. The number "
    "of computed values is linear in the depth and in the number of time steps.",
    hypotheses=CONDITION,
    needs=("picard", "measure_picard_cost"),
    pinned=tuple(
        Setting(grid=grid, cutoff=cutoff, steps=16, depth=3, nonlinearity=ZIGZAG, initial=FieldPattern("spike"))
        for grid, cutoff in (((24,), 5), ((9, 8), 2), ((5, 5, 6), 1))
    ),
    precision="any",
)
def check_cost(subject: BuiltInSubject, case: Setting) -> Iterator[Equality]:
    def measure_cost(**changes: Any) -> tuple[int, int]:
        parameter_count, value_count = subject.measure_picard_cost(case.u0, *replace(case, **changes).get_arguments())
        return parameter_count, value_count

    parameter_counts, costs = zip(*(measure_cost(depth=case.depth * factor) for factor in (1, 2, 3)), strict=True)
    yield Equality("the number of parameters", {*parameter_counts, measure_cost(cutoff=0)[0]}, {len(ZIGZAG.slopes)})
    spectrum = np.abs(np.fft.fftn(case.run(subject)[0])) / case.u0.max()
    mode_count = int((spectrum > (case.cutoff + 1) ** -len(case.grid) / 2).sum())
    yield Equality("the number of retained modes", mode_count, (2 * case.cutoff + 1) ** len(case.grid))
    yield Equality("the cost of three more Picard steps", costs[2] - costs[1], costs[1] - costs[0])
    _, refined_cost = measure_cost(steps=8 * case.steps)
    yield Equality("8 times the steps cost at most 9 times as much", refined_cost <= 9 * costs[0], True)
