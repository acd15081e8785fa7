"""The components of the model: matrix products, grid coordinates, execution modes and saved state."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal

import numpy as np

from fnocheck.reference.picard.nonlinearities import Formula

from ..engine.claim import claim
from ..engine.measurements import Inequality, checked, compare_output
from ..engine.rounding import count_summation_roundings, get_unit_roundoff
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from .batch_cases import BOUND, HYPOTHESES, LIPSCHITZ, BatchCase, create_noise, create_scaling
from .cases import PAPER
from .large_models import SCALED_CASES
from .operator_cases import ACCURATE, DIRICHLET_BOX, NEUMANN_BOX


@dataclass(frozen=True)
class ProductCase:
    """A matrix of `row_count` rows acts on the middle axis of an array of this `shape`."""

    row_count: int
    shape: tuple[int, int, int]
    layout: Literal["rows", "columns", "strided"] = "rows"


@claim(
    id="picard.matrix_products",
    family=Family.AGREEMENT,
    kind="agreement",
    source=f"{PAPER}, (36)",
    statement="A transform's matrix product along any axis, and its derivatives in reverse and forward mode, equal "
    "NumPy's product, for any strides and on both sides of the 2¹⁹ multiplications from which oneDNN computes it.",
    hypotheses="The entries lie in [−1, 1].",
    needs=("multiply_axis",),
    pinned=(
        ProductCase(3, (2, 5, 7)),
        ProductCase(3, (1, 5, 2), "strided"),
        ProductCase(16, (1023, 32, 1)),
        *(ProductCase(16, (1024, 32, 1), layout) for layout in ("rows", "columns", "strided")),
        ProductCase(17, (1, 31, 1030), "strided"),
        ProductCase(5, (1030, 7, 3), "columns"),
        ProductCase(3, (2, 4101, 2)),
    ),
)
def check_matrix_products(subject: BuiltInSubject, case: ProductCase) -> Iterator[Inequality]:
    matrix = create_noise((case.row_count, case.shape[1]), 0)
    values = create_noise(case.shape, 1)
    roundoff = get_unit_roundoff(subject) + 2.0**-53
    tolerance = roundoff * count_summation_roundings(case.shape[1] + 1) * float((abs(matrix) @ abs(values)).max())
    for mode in ("none", "reverse", "forward", "func"):
        actual = subject.multiply_axis(matrix, values, case.layout, mode)
        yield compare_output(f"the product in mode {mode}", actual, matrix @ values, tolerance)


@claim(
    id="picard.varying_batches",
    family=Family.OPERATORS,
    kind="agreement",
    source=f"{PAPER}, Appendix B and Section 6",
    statement="An F(t, x, u) receives the time since the start of the rollout and each coordinate of each node, in "
    "d = 1, 2 and 3 with unequal sides.",
    hypotheses=f"{HYPOTHESES} F = Lu cos(5t + x + 2y + 3z).",
    needs=("run_rollout", "with_linear"),
    pinned=(
        BatchCase(batch=(4,)),
        BatchCase(grid=(5, 8), scaling=create_scaling(2)),
        BatchCase(batch=(2,), grid=(4, 3, 5), linear=DIRICHLET_BOX),
    ),
    precision="float64",
)
def check_varying_batches(subject: BuiltInSubject, case: BatchCase) -> Iterator[Inequality]:
    dim = len(case.grid)
    modes = case.scheme.modes
    radius = float(case.radius)
    nodes = np.moveaxis(np.indices(case.grid) + (0 if modes.is_periodic else 0.5), 0, -1) * modes.lengths / case.grid
    phases = nodes @ np.arange(1, dim + 1)
    subject = subject.with_linear(case.linear, case.scaling)
    formula = Formula(f"3*u*cos(5*t + {' + '.join(['x', '2*y', '3*z'][:dim])})", LIPSCHITZ, BOUND)
    output, _ = subject.run_rollout(dim, case.u0, 2, radius, formula, *case.arguments[1:])
    blocks = checked(output, (len(case.u0), 2, case.steps + 1, *case.grid))
    state = case.u0
    for block in range(2):
        times = np.linspace(block, block + 1, case.steps + 1) * case.scheme.horizon
        slopes = 3 * np.cos(np.add.outer(5 * times, phases))
        expected = case.scheme.apply_map(state, case.scheme.compute_forcing(state, slopes.__mul__, case.depth))
        yield compare_output(f"block {block}", blocks[:, block], expected, case.compute_tolerance(subject))
        state = blocks[:, block, -1].clip(-radius, radius)


@claim(
    id="picard.model_settings",
    family=Family.AGREEMENT,
    kind="agreement",
    source=f"{PAPER}, Definition F.1 and (17)",
    statement="A model whose default network is given the slopes equals the oracle, also under autocast and in "
    "inference mode. It reports the oracle's C_S, and δ = C_S TL.",
    hypotheses=f"{HYPOTHESES} The default network has 32 pieces. The supremum of C_S is at t = 0.",
    needs=("run_default_model", "with_linear"),
    pinned=(
        BatchCase(pieces=32, grid=(9, 6), linear=ACCURATE, delta=Fraction(1, 5)),
        BatchCase(pieces=32, grid=(4, 6, 5), linear=replace(NEUMANN_BOX, taper="vallee-poussin"), delta=Fraction(1, 7)),
    ),
)
def check_model_settings(subject: BuiltInSubject, case: BatchCase) -> Iterator[Inequality]:
    outputs, norm, contraction = subject.with_linear(case.linear).run_default_model(case.u0, *case.arguments)
    for mode, output in outputs.items():
        yield compare_output(f"the output under {mode}", output, case.output, case.compute_tolerance(subject))
    expected = case.scheme.modes.compute_operator_norm(0)
    yield Inequality("C_S", abs(norm - expected), 1e-9 * expected)
    yield Inequality("δ", abs(contraction - expected * float(case.delta)), 1e-9 * expected)


@claim(
    id="picard.state_transfer",
    family=Family.AGREEMENT,
    kind="agreement",
    source=f"{PAPER}, Definition F.1",
    statement="A `state_dict` contains ρ, the lengths and the diffusion coefficient: a model that has already run "
    "with other values equals the oracle once it has loaded one.",
    hypotheses=HYPOTHESES,
    needs=("transfer_state", "with_linear"),
    pinned=SCALED_CASES,
)
def check_state_transfer(subject: BuiltInSubject, case: BatchCase) -> Iterator[Inequality]:
    actual = subject.with_linear(case.linear, case.scaling).transfer_state(case.u0, *case.arguments)
    yield compare_output("the output", actual, case.output, case.compute_tolerance(subject))
