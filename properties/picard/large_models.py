"""The Picard FNO on both sides of each size threshold, and with a large size along each of its axes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache, partial
from math import inf, sqrt

import numpy as np

from fnocheck.reference.picard.fft_scheme import FourierModes
from fnocheck.reference.picard.operators import UNSCALED, FiniteVolumeOperator, OperatorConfig, Scaling

from ..engine.claim import claim
from ..engine.measurements import Array, Equality, Inequality, checked, compare_output, sup
from ..engine.rounding import count_summation_roundings, get_unit_roundoff
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from .batch_cases import BOUND, HYPOTHESES, BatchCase, create_fields, create_noise, create_scaling, draw_batch_case
from .cases import HALF, ONE, PAPER, THREE, ZERO, create_relu
from .operator_cases import ACCURATE, DIRICHLET_BOX, NEUMANN, NEUMANN_BOX

_UNIFORM_CELLS = FiniteVolumeOperator(ends=(ZERO, ZERO), diffusion=(HALF,), potential=(ONE,))

# The time integral is one matrix product up to batch * (steps + 1)^2 * coefficients = 2^16, and otherwise a scan.
_TIME_CASES = (
    BatchCase(batch=(1,), grid=(15,), cutoff=7, steps=63),
    BatchCase(batch=(2,), grid=(15,), cutoff=7, steps=64),
    BatchCase(batch=(16,), grid=(15,), cutoff=7, steps=15),
    BatchCase(batch=(17,), grid=(15,), cutoff=7, steps=15),
    *(BatchCase(steps=steps) for steps in (255, 1024, 4099)),
    BatchCase(batch=(2,), grid=(3,), cutoff=1, depth=2, steps=2**15 + 2**14 + 1),
)
_SPACE_CASES = (
    BatchCase(batch=(2, 3), grid=(5, 8, 11)),
    BatchCase(batch=(2,), grid=(19, 22, 21), cutoff=9, steps=2),
    BatchCase(grid=(5, 1030)),
    BatchCase(grid=(1027, 6)),
    BatchCase(grid=(1031,), cutoff=515, linear=ACCURATE, delta=Fraction(1, 3)),
    BatchCase(grid=(8200,), cutoff=4099, steps=2),
    BatchCase(batch=(2,), grid=(2**16 + 2**12,), steps=1, depth=2),
    BatchCase(grid=(4, 7, 5), cutoff=3, linear=DIRICHLET_BOX),
    BatchCase(batch=(2, 2), grid=(6, 4, 5), cutoff=3, linear=NEUMANN_BOX),
    BatchCase(grid=(130,), cutoff=129, linear=OperatorConfig(NEUMANN)),
    BatchCase(grid=(70,), cutoff=69, linear=OperatorConfig(_UNIFORM_CELLS)),
)
SCALED_CASES = (
    BatchCase(scaling=create_scaling(1), linear=OperatorConfig(order=THREE)),
    BatchCase(grid=(7, 8, 5), scaling=create_scaling(3)),
    BatchCase(grid=(4, 7, 5), linear=DIRICHLET_BOX, scaling=create_scaling(0)),
)
_OTHER_CASES = (
    BatchCase(batch=(4101,)),
    BatchCase(batch=(64,), pieces=2046),
    BatchCase(batch=(64,), pieces=4100),
    BatchCase(steps=1, depth=70, delta=Fraction(19, 20)),
)


@claim(
    id="picard.large_agreement",
    family=Family.AGREEMENT,
    kind="agreement",
    source=f"{PAPER}, Definition F.1",
    statement="The model equals the discrete scheme with over 4096 time steps, samples, modes, points or ReLU pieces, "
    "in d = 3 with unequal sides, for any diffusion, and on both sides of each choice of a matrix, an FFT or a scan.",
    hypotheses=HYPOTHESES,
    needs=("run_model", "with_linear"),
    pinned=(*_TIME_CASES, *_SPACE_CASES, *SCALED_CASES, *_OTHER_CASES),
    strategy=draw_batch_case(),
    effort=0.25,
)
def check_large_model(subject: BuiltInSubject, case: BatchCase) -> Iterator[Inequality]:
    subject = subject.with_linear(case.linear, case.scaling)
    output = subject.run_model(len(case.grid), case.unflatten_batch(case.u0), *case.arguments)
    yield compare_output("the output", output, case.unflatten_batch(case.output), case.compute_tolerance(subject))


@lru_cache(maxsize=32)
def _compute_duhamel_term(case: BatchCase) -> tuple[Array, Array]:
    iterate = create_fields((len(case.u0),), (case.steps + 1, *case.grid), BOUND, case.seed)
    return iterate, case.scheme.apply_map(0 * case.u0, case.nonlinearity(iterate))


@claim(
    id="picard.large_duhamel",
    family=Family.AGREEMENT,
    kind="agreement",
    source=f"{PAPER}, (38)",
    statement="With u₀ = 0, so that the Duhamel term is the only term, one Picard step equals the oracle's for each "
    "sample of a batch that is rough in time, at each depth of the scan up to 16 levels.",
    hypotheses=HYPOTHESES,
    needs=("run_map",),
    pinned=(*_TIME_CASES, _SPACE_CASES[0], _OTHER_CASES[0]),
)
def check_large_duhamel_term(subject: BuiltInSubject, case: BatchCase) -> Iterator[Inequality]:
    iterate, expected = map(case.unflatten_batch, _compute_duhamel_term(case))
    output = subject.run_map(len(case.grid), case.unflatten_batch(0 * case.u0), iterate, *case.arguments)
    yield compare_output("K_N[F(v)]", output, expected, case.compute_tolerance(subject, case.delta * BOUND))


@claim(
    id="picard.large_query",
    family=Family.AGREEMENT,
    kind="agreement",
    source=f"{PAPER}, Section 3.3 and Definition F.1",
    statement="Each query gets the oracle's value for its own sample, point and time, with over 4096 queries, samples "
    "or time steps, and where the queries are evaluated in several chunks.",
    hypotheses=HYPOTHESES,
    needs=("run_query", "with_linear"),
    pinned=(
        # A chunk has 2^22 // (batch * coefficients) = 1398 queries.
        BatchCase(grid=(9, 10, 11), cutoff=4, depth=2, query_count=1500),
        BatchCase(batch=(2, 3), query_count=4100),
        BatchCase(batch=(4101,), query_count=2),
        BatchCase(steps=4099, query_count=61),
        BatchCase(grid=(2100,), cutoff=1030),
        BatchCase(grid=(4, 7, 5), cutoff=3, linear=DIRICHLET_BOX),
        BatchCase(batch=(2, 2), grid=(6, 4, 5), cutoff=3, linear=NEUMANN_BOX),
        BatchCase(batch=(), query_count=1),
        *SCALED_CASES,
    ),
    strategy=draw_batch_case(),
    effort=0.15,
)
def check_large_query(subject: BuiltInSubject, case: BatchCase) -> Iterator[Inequality]:
    inputs = map(case.unflatten_batch, (case.u0, *case.queries))
    output = subject.with_linear(case.linear, case.scaling).run_query(len(case.grid), *inputs, *case.arguments)
    expected = case.unflatten_batch(case.query_values)
    yield compare_output("the values", output, expected, case.compute_query_tolerance(subject))


@claim(
    id="picard.large_risk",
    family=Family.AGREEMENT,
    kind="agreement",
    source=f"{PAPER}, Section 3.3",
    statement="The risk is the mean of the oracle's losses over all samples, and its standard error is their sample "
    "standard deviation over √n, also where the samples are evaluated in several chunks.",
    hypotheses=f"{HYPOTHESES} The residuals grow with the index of the sample, so each chunk has a different mean.",
    needs=("estimate_risk",),
    pinned=(
        # A chunk has 2^16 // points samples.
        *(BatchCase(batch=(sample_count,), grid=(1030,), depth=2, steps=1) for sample_count in (63, 64, 150)),
        BatchCase(batch=(4101,), grid=(17,), depth=2, steps=1, query_count=2),
        BatchCase(grid=(2**16 + 2**12,), depth=2, steps=1),
        BatchCase(batch=(2,), grid=(5, 6), query_count=4100),
        BatchCase(batch=(1,)),
    ),
)
def check_large_risk(subject: BuiltInSubject, case: BatchCase) -> Iterator[Inequality | Equality]:
    sample_count = len(case.u0)
    residuals = create_noise(case.query_values.shape, case.seed + 3) * np.linspace(0.25, 1, sample_count)[:, None]
    losses = np.square(residuals).mean(axis=1)
    mean, standard_error = subject.estimate_risk(case.u0, *case.queries, case.query_values + residuals, *case.arguments)
    tolerance = 2 * case.compute_query_tolerance(subject) + get_unit_roundoff(subject) * count_summation_roundings(
        residuals.size + 8
    )
    yield Inequality("the risk", abs(mean - losses.mean()), tolerance)
    if sample_count == 1:
        yield Equality("the standard error of one sample", standard_error, inf)
    else:
        expected = losses.std(ddof=1) / sqrt(sample_count)
        yield Inequality("the standard error", abs(standard_error - expected), tolerance / sqrt(sample_count - 1))


@dataclass(frozen=True)
class BatchRolloutCase:
    """With `growth`, F = Lu and one sample is a negative constant that reaches R (1 + growth) after one block."""

    model: BatchCase
    blocks: int
    growth: Fraction | None = None


@claim(
    id="picard.large_rollout",
    family=Family.ROLLOUT,
    kind="agreement",
    source=f"{PAPER}, Section 6",
    statement="For each sample of a batch and over 1024 blocks, each block is the oracle's from the clipped end of "
    "the previous block. One ClippingWarning is issued if and only if a block starts above R(1 + 10⁻⁵).",
    hypotheses=HYPOTHESES,
    needs=("run_rollout",),
    pinned=(
        BatchRolloutCase(BatchCase(batch=(2,), steps=1, depth=2, delta=Fraction(1, 2**10), grid=(3,), cutoff=1), 1030),
        BatchRolloutCase(BatchCase(batch=(2, 3), grid=(5, 6)), 4),
        BatchRolloutCase(BatchCase(batch=(1030,)), 1),
        *(BatchRolloutCase(BatchCase(depth=2), 2, Fraction(growth, 10**6)) for growth in (7, 13)),
    ),
)
def check_large_rollout(subject: BuiltInSubject, case: BatchRolloutCase) -> Iterator[Inequality | Equality]:
    model = case.model
    dim = len(case.model.grid)
    radius = float(case.model.radius)
    u0 = model.u0
    network, *sizes = model.arguments
    nonlinearity = model.nonlinearity
    if case.growth is not None:
        u0 = u0 / 4
        network = replace(create_relu(3, 3), bound=BOUND)
        nonlinearity = partial(np.multiply, 3)
        u0[1] = -radius * float((1 + case.growth) / (1 + model.delta))
    output, warning_count = subject.run_rollout(dim, model.unflatten_batch(u0), case.blocks, radius, network, *sizes)
    block_shape = (model.steps + 1, *model.grid)
    blocks = checked(output, (*model.batch, case.blocks, *block_shape)).reshape(len(u0), case.blocks, *block_shape)
    states = np.concatenate([u0[:, None], blocks[:, :-1, -1]], axis=1).reshape(-1, *model.grid)
    clipped = states.clip(-radius, radius)
    expected = model.scheme.apply_map(clipped, model.scheme.compute_forcing(clipped, nonlinearity, model.depth))
    yield compare_output("the blocks", blocks, expected.reshape(blocks.shape), model.compute_tolerance(subject))
    yield Equality("the number of warnings", warning_count, int(sup(states) > radius * (1 + 1e-5)))


@claim(
    id="picard.rollout_query",
    family=Family.ROLLOUT,
    kind="agreement",
    source=f"{PAPER}, Sections 3.3 and 6",
    statement="A query beyond T gets the oracle's value in its own block, which starts from the clipped end of the "
    "previous block. The risk of such queries uses the same values.",
    hypotheses=f"{HYPOTHESES} The cutoff is applied again at the start of a block, so no query lies on that time.",
    needs=("query_rollout", "estimate_risk", "with_linear"),
    pinned=(
        BatchRolloutCase(BatchCase(batch=(4,), query_count=9, delta=Fraction(3, 4), seed=1), 2),
        BatchRolloutCase(BatchCase(batch=(2, 3), grid=(5, 6), query_count=30, scaling=create_scaling(2)), 5),
        BatchRolloutCase(BatchCase(batch=(2,), query_count=61, steps=1, depth=2, delta=Fraction(1, 64)), 34),
        BatchRolloutCase(BatchCase(), 1),
    ),
)
def check_rollout_query(subject: BuiltInSubject, case: BatchRolloutCase) -> Iterator[Inequality]:
    model = case.model
    subject = subject.with_linear(case.model.linear, case.model.scaling)
    scheme = model.scheme
    radius = sup(model.u0)
    points, times = model.queries
    block_indices = np.linspace(0, case.blocks - 1, times.size).round().reshape(times.shape)
    times = np.where(block_indices < case.blocks - 1, 0.999 * times, times)
    state = model.u0
    expected = np.zeros(times.shape)
    for block in range(case.blocks):
        forcing = scheme.compute_forcing(state, model.nonlinearity, model.depth)
        expected += (block_indices == block) * scheme.evaluate(state, forcing, points, times)
        state = scheme.apply_map(state, forcing)[:, -1].clip(-radius, radius)
    inputs = (model.u0, points, times + block_indices * scheme.horizon)
    # Each block adds its own rounding, and multiplies that of its initial state by at most 1 / (1 - delta).
    tolerance = model.compute_query_tolerance(subject) * case.blocks / float(1 - model.delta) ** (case.blocks - 1)
    actual = subject.query_rollout(len(model.grid), *map(model.unflatten_batch, inputs), *model.arguments)
    yield compare_output("the values", actual, model.unflatten_batch(expected), tolerance)
    mean, _ = subject.estimate_risk(*inputs, expected, *model.arguments)
    yield Inequality("the root of the risk of exact targets", sqrt(mean), tolerance)


@dataclass(frozen=True)
class NormCase:
    """The norm of P_N exp(-tA) is largest at t = 0 or at t = `horizon`."""

    linear: OperatorConfig
    grid: tuple[int, ...]
    cutoff: int
    horizon: Fraction = HALF
    scaling: Scaling = UNSCALED


@claim(
    id="picard.large_norm",
    family=Family.OPERATORS,
    kind="agreement",
    source=f"{PAPER}, Proposition B.1 and (18)",
    statement="C_S is the oracle's to nine decimals also on grids where the times are searched in several chunks, and "
    "in d = 3 with unequal sides.",
    hypotheses="The supremum is at t = 0 or, with a negative potential or order 4, at t = T.",
    needs=("compute_semigroup_norm", "with_linear"),
    pinned=(
        # A chunk has 2^20 // points times on a torus, and 2^20 // points^2 elsewhere.
        NormCase(ACCURATE, (12001,), 20, Fraction(8)),
        NormCase(ACCURATE, (9, 14, 11), 3),
        # Of order 4 the norm rises from 1, and reaches its first maximum after T.
        NormCase(OperatorConfig(taper="sharp", order=Fraction(4)), (9,), 4, Fraction(1, 1000), create_scaling(1)),
        NormCase(OperatorConfig(NEUMANN, "sharp"), (150,), 9),
        NormCase(OperatorConfig(replace(_UNIFORM_CELLS, potential=(-THREE,)), "vallee-poussin"), (150,), 9),
    ),
    precision="any",
)
def check_large_norm(subject: BuiltInSubject, case: NormCase) -> Iterator[Inequality]:
    modes = FourierModes(case.linear, case.grid, case.cutoff, case.scaling)
    horizon = float(case.horizon)
    expected = max(map(modes.compute_operator_norm, (0, horizon)))
    actual = subject.with_linear(case.linear, case.scaling).compute_semigroup_norm(case.grid, horizon, case.cutoff)
    yield Inequality("C_S", abs(actual - expected), 1e-9 * expected)
