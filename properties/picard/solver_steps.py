"""The solvers against independent implementations of their time-stepping rules, and the targets that they compute."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache
from math import log, prod, sqrt
from typing import Any

import numpy as np

from fnocheck.reference.picard.exponential_rules import ADAMS_NODE_COUNT, ExponentialRule
from fnocheck.reference.picard.fft_scheme import FourierModes
from fnocheck.reference.picard.nonlinearities import Formula, Polynomial, Sine
from fnocheck.reference.picard.operators import SECTION_7, UNSCALED, OperatorConfig, Scaling

from ..engine.claim import claim
from ..engine.measurements import Array, Equality, Inequality, checked, compare_output, sup
from ..engine.rounding import count_summation_roundings, get_unit_roundoff
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from .batch_cases import create_fields, create_noise, create_scaling
from .cases import FALSE_POSITIVE_PROBABILITY, HALF, ONE, PAPER
from .operator_cases import DIRICHLET_BOX, NEUMANN, NEUMANN_BOX

DEFAULT_TOLERANCE = 1e-7
INITIAL_STEP_COUNT = 8
_CUBIC = Polynomial((ONE, HALF, -ONE))


@dataclass(frozen=True, kw_only=True)
class SolverCase:
    """Rough data of size `amplitude`. Without `steps`, the solver chooses them for `tolerance`, or for its default."""

    batch: tuple[int, ...] = (3,)
    grid: tuple[int, ...] = (6,)
    linear: OperatorConfig = SECTION_7
    scaling: Scaling = UNSCALED
    horizon: Fraction = Fraction(3, 10)
    amplitude: Fraction = ONE
    reaction: Polynomial | Sine = _CUBIC
    query_count: int = 4
    steps: int | None = None
    tolerance: float | None = None

    @cached_property
    def modes(self) -> FourierModes:
        return FourierModes(self.linear, self.grid, scaling=self.scaling)

    @cached_property
    def u0(self) -> Array:
        return create_fields((prod(self.batch),), self.grid, self.amplitude, 0)

    @property
    def queries(self) -> tuple[Array, Array]:
        fractions = np.abs(create_noise((len(self.u0), self.query_count, 1 + len(self.grid)), 2))
        return fractions[..., 1:], fractions[..., 0] * float(self.horizon)

    @property
    def options(self) -> dict[str, Any]:
        return {name: value for name, value in (("steps", self.steps), ("tolerance", self.tolerance)) if value}

    def unflatten_batch(self, values: Array) -> Array:
        return values.reshape(*self.batch, *values.shape[1:])


@lru_cache(maxsize=64)
def _run_krogstad(case: SolverCase, steps: int) -> tuple[Array, Array]:
    """Return the solution at the nodes, (batch, steps + 1, *grid), and at the queries."""
    modes = case.modes
    points, times = case.queries
    rule = ExponentialRule(
        modes.eigenvalues,
        lambda _, state: modes.transform(case.reaction(modes.invert(state))),
        float(case.horizon),
        steps,
    )
    states, stages = rule.run_krogstad(modes.transform(case.u0))
    return modes.invert(states.swapaxes(0, 1)), modes.evaluate(rule.interpolate(states, stages, times), points)


def _choose_step_count(case: SolverCase) -> int:
    """Return the step count at which doubling changes the oracle's solution by at most the case's tolerance."""
    steps = INITIAL_STEP_COUNT
    while True:
        coarse, fine = (_run_krogstad(case, count)[0] for count in (steps, 2 * steps))
        steps *= 2
        if sup(fine[:, ::2] - coarse) <= (case.tolerance or DEFAULT_TOLERANCE) * sup(fine):
            return steps


@claim(
    id="picard.solver_steps",
    family=Family.AGREEMENT,
    kind="agreement",
    source=f"{PAPER}, (11)",
    statement="For each sample of a batch, at the nodes and between them, `integrate` equals Krogstad's rule up to "
    "rounding, and doubles its steps from 8 exactly until the relative change is within the tolerance. `evolve` is "
    "within that tolerance of it. This holds with over 1024 steps or 4096 samples or points, in d = 3, and with the "
    "compiled kernels.",
    hypotheses="F = u + u²/2 − u³ or sin(u), and the data are rough. The oracle works in float64, from the Butcher "
    "tableau.",
    needs=("run_solver", "run_multistep", "with_linear"),
    pinned=(
        SolverCase(batch=(2, 2), grid=(4, 7, 6)),
        SolverCase(grid=(7, 4, 5), steps=3),
        SolverCase(grid=(8, 5), steps=1),
        SolverCase(grid=(5, 4, 7), scaling=create_scaling(3), steps=2),
        SolverCase(linear=OperatorConfig(order=Fraction(3)), scaling=create_scaling(1), steps=2),
        SolverCase(grid=(3, 5, 4), linear=DIRICHLET_BOX, steps=5),
        SolverCase(grid=(5, 3, 4), linear=NEUMANN_BOX, scaling=create_scaling(0), steps=2),
        *(SolverCase(linear=OperatorConfig(order=Fraction(order)), steps=4) for order in (1, 3)),
        SolverCase(batch=(4101,), steps=2, query_count=1),
        SolverCase(grid=(8200,), steps=2, query_count=1),
        # From 2^10 values on, kernels run a polynomial F, and the transforms if the grid's primes are small.
        *(
            SolverCase(batch=(batch,), grid=grid, reaction=reaction, steps=2, query_count=1)
            for batch, grid in ((5, (251,)), (4, (257,)), (4, (256,)), (5, (20, 23)), (5, (9, 10, 12)))
            for reaction in (_CUBIC, Sine(ONE))
        ),
        SolverCase(batch=(1,), grid=(180, 184), steps=1, query_count=1),  # several threads share this sample
        SolverCase(batch=(1,), grid=(2**15 + 32,), steps=1, query_count=1),  # too long for the kernels' transforms
        SolverCase(grid=(1030,), linear=OperatorConfig(NEUMANN), steps=2),
        SolverCase(steps=2, query_count=4100),
        SolverCase(batch=(2,), grid=(3,), steps=1030, horizon=Fraction(2)),
        SolverCase(horizon=Fraction(1, 100)),
        SolverCase(amplitude=Fraction(1, 64), horizon=Fraction(2)),
        SolverCase(amplitude=Fraction(3), tolerance=1e-5),
        # With the kernels, bounds from the coefficients replace most values. The second solution exceeds its data.
        SolverCase(batch=(171,), amplitude=Fraction(3), tolerance=1e-5, query_count=1),
        SolverCase(batch=(171,), amplitude=Fraction(1, 64), horizon=Fraction(2), query_count=1),
    ),
    precision="float64",
)
def check_solver_steps(subject: BuiltInSubject, case: SolverCase) -> Iterator[Inequality]:
    steps = case.steps or _choose_step_count(case)
    dim = len(case.grid)
    subject = subject.with_linear(case.linear, case.scaling)
    u0, x, t = map(case.unflatten_batch, (case.u0, *case.queries))
    expected, expected_queries = map(case.unflatten_batch, _run_krogstad(case, steps))
    # Subject and oracle each transform twice in each of four stages, and round the state in each step.
    rounding_count = 2 * (8 * sum(map(count_summation_roundings, case.grid)) + 4 * steps + 16)
    tolerance = get_unit_roundoff(subject) * rounding_count * sqrt(prod(case.grid)) * sup(expected)
    actual, actual_queries = subject.run_solver(dim, u0, x, t, case.reaction, float(case.horizon), **case.options)
    yield compare_output("at the nodes", actual, expected, tolerance)
    yield compare_output("between the nodes", actual_queries, expected_queries, tolerance)
    if case.steps is None:
        tolerance = (case.tolerance or DEFAULT_TOLERANCE) * sup(expected)
    if case.steps is None or case.steps < ADAMS_NODE_COUNT:
        final_state = subject.run_multistep(dim, u0, case.reaction, float(case.horizon), **case.options)
        yield compare_output("u(T) alone", final_state, np.take(expected, -1, axis=-dim - 1), tolerance)


@dataclass(frozen=True)
class MultistepCase:
    """u = a(t) cos(x) under F = u / 2 + cos(frequency t^2) cos(x) up to t = 2, with a(0) in `amplitudes`."""

    frequency: int
    steps: int | None
    amplitudes: tuple[float, ...] = (0.75, -2.0, 0.125)


@lru_cache(maxsize=32)
def _run_multistep(case: MultistepCase, steps: int) -> Array:
    rule = ExponentialRule(np.ones(1), lambda time, state: state / 2 + np.cos(case.frequency * time**2), 2, steps)
    return rule.run_multistep(np.array(case.amplitudes)[:, None])[0]


@claim(
    id="picard.multistep_steps",
    family=Family.AGREEMENT,
    kind="agreement",
    source=f"{PAPER}, (11)",
    statement="Up to rounding, `evolve` takes an exponential Adams step where the fifth difference of F is below an "
    "eighth of the third in every sample, and otherwise Krogstad's. It doubles its steps from 8 until u(T) converges.",
    hypotheses="One mode is forced at an increasing frequency, so that the solver switches between the rules many "
    "times.",
    needs=("run_multistep",),
    pinned=(
        MultistepCase(1, 24),
        MultistepCase(3, 61),
        MultistepCase(60, 1030),
        MultistepCase(1, None),
        # The large sample is smooth in every step, and the other is not.
        MultistepCase(3, 61, (0.75, 2.0**24)),
        MultistepCase(3, 61, (0.75, -2.0, 0.125) * 114),  # enough values for the compiled kernels
    ),
    precision="float64",
)
def check_multistep_steps(subject: BuiltInSubject, case: MultistepCase) -> Iterator[Inequality]:
    steps = case.steps or 2 * INITIAL_STEP_COUNT
    wave = np.cos(2 * np.pi * np.arange(3) / 3)
    amplitudes = np.array(case.amplitudes)[:, None]
    while case.steps is None:
        coarse, fine = (_run_multistep(case, count) for count in (steps // 2, steps))
        if sup(fine - coarse) <= DEFAULT_TOLERANCE * max(sup(fine), sup(amplitudes)):
            break
        steps *= 2
    reaction = Formula(f"u/2 + cos({case.frequency}*t**2)*cos(x)", HALF)
    actual = checked(subject.run_multistep(1, amplitudes * wave, reaction, 2.0, steps=case.steps), (len(amplitudes), 3))
    scales = np.maximum(2, np.abs(amplitudes))
    # A sixth difference magnifies the rounding of F, whose phase reaches 4 * frequency, by 2^6.
    tolerance = get_unit_roundoff(subject) * (8 * steps + 2**6 * (16 + 4 * case.frequency))
    expected = _run_multistep(case, steps) * wave
    yield compare_output("u(T), relative to each sample", actual / scales, expected / scales, tolerance)


@claim(
    id="picard.sample_targets",
    family=Family.GENERALIZATION,
    kind="agreement",
    source=f"{PAPER}, Section 3.3",
    statement="Each target of `Samples.solve` is the solution from its own input at its own point and time, also where "
    "the inputs are solved in several chunks. The queries are distinct, and uniform on the domain and on [0, T].",
    hypotheses="F = u/2, whose flow is known. By the Dvoretzky-Kiefer-Wolfowitz inequality, uniform queries fail a "
    f"case with probability below {FALSE_POSITIVE_PROBABILITY}.",
    needs=("solve_samples", "with_linear"),
    pinned=(
        # A chunk has 2^21 // (32 * points) samples: 3855, and 63.
        SolverCase(batch=(4101,), grid=(17,), horizon=Fraction(1, 200), query_count=2),
        SolverCase(batch=(70,), grid=(1030,), horizon=Fraction(1, 10**6), query_count=1),
        SolverCase(grid=(3, 4, 2), linear=NEUMANN_BOX, query_count=1500),
    ),
    precision="float64",
)
def check_sample_targets(subject: BuiltInSubject, case: SolverCase) -> Iterator[Inequality | Equality]:
    horizon = float(case.horizon)
    shape = (len(case.u0), case.query_count)
    modes = case.modes
    subject = subject.with_linear(case.linear, case.scaling)
    inputs, points, times, targets = subject.solve_samples(case.u0, Polynomial((HALF,)), horizon, case.query_count, 0)
    points = checked(points, (*shape, len(case.grid)))
    times = checked(times, shape)
    yield compare_output("the inputs", inputs, case.u0, 0)
    coordinates = np.column_stack([points.reshape(times.size, -1), times.ravel() / horizon])
    yield Equality("the number of distinct coordinates", len(np.unique(coordinates)), coordinates.size)
    distance = sup(np.sort(coordinates, axis=0) - (np.arange(times.size)[:, None] + 0.5) / times.size)
    bound = sqrt(log(2 * coordinates.shape[1] / FALSE_POSITIVE_PROBABILITY) / (2 * times.size))
    yield Inequality("the distance from the uniform distribution", distance, bound)
    coefficients = modes.transform(case.u0)[:, None] * np.exp(times[..., None] * (0.5 - modes.eigenvalues))
    yield compare_output("the targets", targets, modes.evaluate(coefficients, points), DEFAULT_TOLERANCE * sup(case.u0))
