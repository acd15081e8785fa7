"""F and the diffusion coefficient are recovered from trajectories, and trajectories are cut into exact samples."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from itertools import product
from math import prod

import numpy as np

from fnocheck.reference.picard.exponential_rules import ExponentialRule
from fnocheck.reference.picard.fft_scheme import FourierModes
from fnocheck.reference.picard.operators import SECTION_7, BoxLaplacian, OperatorConfig, Scaling

from ..engine.claim import claim
from ..engine.measurements import Array, Equality, Inequality, checked, compare_output, sup
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from .batch_cases import create_noise, create_scaling
from .cases import PAPER
from .spline_fit import SOURCE

_SNAPSHOT_COUNT = 5
_STEPS_PER_SNAPSHOT = 8
_QUERY_COUNT = 24
_SCALING = Scaling((Fraction(12),), Fraction(3, 8))

_DISCRETISATION_TOLERANCE = 1e-3
"""The fit takes steps h with h Lip(F) <= 1/2 of a rule of order four, whose relative error is (1/2)^4 / 120."""


@dataclass(frozen=True, kw_only=True)
class IdentificationCase:
    """u_t + diffusion A u = v + v^2 / 2 - v^3 + advection u_x, with v = u - offset, from smooth data with |v| <= 1.

    Attributes:
        noise: the half-width of the uniform noise on each value.
        has_differences: whether the Laplacian is that of central differences.
        rejection: a part of the message with which the data must be rejected.
    """

    grid: tuple[int, ...] = (15,)
    linear: OperatorConfig = SECTION_7
    scaling: Scaling = _SCALING
    trajectory_count: int = 6
    duration: float = 0.8
    offset: float = 0
    noise: float = 0
    known_lengths: tuple[bool, ...] = (True,)
    is_diffusion_known: bool = False
    has_queries: bool = False
    has_differences: bool = False
    advection: float = 0
    rejection: str | None = None

    def compute_reaction(self, u: Array) -> Array:
        v = u - self.offset
        return np.asarray(v + v**2 / 2 - v**3)


@lru_cache(maxsize=16)
def _solve_case(case: IdentificationCase) -> tuple[Array, tuple[Array, Array, Array]]:
    """Return the snapshots, (n, times, *grid), and the points, times and targets of queries."""
    modes = FourierModes(case.linear, case.grid, scaling=case.scaling)
    noise = create_noise((case.trajectory_count, *case.grid), 0)
    u0 = modes.invert(modes.transform(noise) * (np.abs(modes.wavenumbers).max(axis=1) <= 3))
    derivative = 2j * np.pi * modes.wavenumbers[:, 0] / modes.lengths[0]

    def compute_forcing(_: float, state: Array) -> Array:
        return np.asarray(
            modes.transform(case.compute_reaction(modes.invert(state))) + case.advection * derivative * state
        )

    steps = (_SNAPSHOT_COUNT - 1) * _STEPS_PER_SNAPSHOT
    differences = 2 * np.sin(np.pi * modes.wavenumbers / case.grid) * case.grid / modes.lengths
    eigenvalues = float(case.scaling.diffusion) * np.square(differences).sum(axis=1)
    rule = ExponentialRule(
        eigenvalues if case.has_differences else modes.eigenvalues, compute_forcing, case.duration, steps
    )
    states, stages = rule.run_krogstad(modes.transform(case.offset + u0 / sup(u0)))
    u = modes.invert(states[::_STEPS_PER_SNAPSHOT].swapaxes(0, 1))
    fractions = np.abs(create_noise((len(u), _QUERY_COUNT, 1 + len(case.grid)), 2))
    points = fractions[..., 1:]
    times = fractions[..., 0] * case.duration
    targets = modes.evaluate(rule.interpolate(states, stages, times), points)
    return u + case.noise * create_noise(u.shape, 1), (points, times, targets)


@claim(
    id="picard.identification",
    family=Family.GENERALIZATION,
    kind="agreement",
    source=SOURCE,
    statement="From trajectories or queries, `identify_equation` recovers F on the range of the data, the diffusion "
    "coefficient and any unknown length: to 10⁻³ without noise, and within five of its own standard errors with noise. "
    "It rejects data with advection, and names that cause.",
    hypotheses="F is a cubic polynomial, which the spline represents exactly. The oracle works in float64.",
    needs=("identify_equation", "with_linear"),
    pinned=(
        IdentificationCase(offset=-8, known_lengths=(False,), is_diffusion_known=True),
        IdentificationCase(
            grid=(7, 9), scaling=create_scaling(2), known_lengths=(False, True), duration=0.2, has_differences=True
        ),
        IdentificationCase(
            linear=OperatorConfig(BoxLaplacian((Fraction(6),), dirichlet=False)), is_diffusion_known=True
        ),
        IdentificationCase(has_queries=True, duration=0.4),
        IdentificationCase(grid=(32,), trajectory_count=48, noise=0.05),
        IdentificationCase(advection=0.25, rejection="they contain advection"),
    ),
    precision="float64",
)
def check_identification(subject: BuiltInSubject, case: IdentificationCase) -> Iterator[Inequality | Equality]:
    u, queries = _solve_case(case)
    arguments = np.append(np.linspace(u.min(), u.max(), 65), 0)
    diffusion = float(case.scaling.diffusion)
    try:
        values, actual_diffusion, lengths, errors = subject.with_linear(case.linear, case.scaling).identify_equation(
            np.linspace(0, case.duration, _SNAPSHOT_COUNT),
            u,
            arguments,
            case.known_lengths,
            diffusion if case.is_diffusion_known else None,
            queries if case.has_queries else None,
        )
    except ValueError as error:
        is_expected = case.rejection is not None and case.rejection in str(error)
        yield Equality("the rejection", case.rejection if is_expected else str(error), case.rejection)
        return
    yield Equality("the rejection", None, case.rejection)
    yield Equality("F(0)", float(values[-1]), 0)
    expected = case.compute_reaction(arguments[:-1])
    expected_lengths = FourierModes(case.linear, case.grid, scaling=case.scaling).lengths
    reaction_tolerance, diffusion_tolerance = (5 * error if case.noise else 0 for error in errors)
    tolerance = _DISCRETISATION_TOLERANCE * sup(expected) + reaction_tolerance
    if case.noise:
        yield Inequality("the root mean square error of F", np.sqrt(np.mean((values[:-1] - expected) ** 2)), tolerance)
        # Inflated standard errors would widen the tolerances, so both must be below the error of one noisy value.
        yield Inequality("the standard error of F", errors[0], case.noise / case.duration)
        yield Inequality("the relative standard error of the diffusion", errors[1], case.noise)
    else:
        yield compare_output("F", values[:-1], expected, tolerance)
    tolerance = _DISCRETISATION_TOLERANCE + diffusion_tolerance
    yield Inequality("the relative error of the diffusion", abs(actual_diffusion / diffusion - 1), tolerance)
    yield compare_output("the relative lengths", lengths / expected_lengths, np.ones(len(case.grid)), tolerance)


@dataclass(frozen=True)
class DenoisingCase:
    """Fields in the modes up to 3 plus uniform noise; a `resting_fraction` of the fields is 0."""

    grid: tuple[int, ...]
    resting_fraction: float


@claim(
    id="picard.denoising",
    family=Family.GENERALIZATION,
    kind="agreement",
    source=SOURCE,
    statement="The estimate of the initial states retains only the noise of the modes that contain a signal, to "
    "within 10%. Where many values equal one constant, it removes at least three quarters of that noise too.",
    hypotheses="The noise is white, and 100 times below the signal.",
    needs=("denoise_fields",),
    pinned=(DenoisingCase((63,), 0), DenoisingCase((15, 17), 0), DenoisingCase((63,), 0.5)),
    precision="float64",
)
def check_denoising(subject: BuiltInSubject, case: DenoisingCase) -> Iterator[Inequality]:
    modes = FourierModes(SECTION_7, case.grid)
    shape = (512, *case.grid)
    deviation = 0.01 / np.sqrt(3)
    has_signal = np.abs(modes.wavenumbers).max(axis=1) <= 3
    resting_count = int(case.resting_fraction * shape[0])
    expected = modes.invert(modes.transform(create_noise(shape, 0)) * has_signal) / np.sqrt(has_signal.mean())
    expected[:resting_count] = 0
    errors = checked(subject.denoise_fields(expected + 0.01 * create_noise(shape, 1)), shape) - expected
    errors /= deviation * np.sqrt(has_signal.mean())
    yield Inequality("the relative deviation from the retained noise", abs(errors[resting_count:].std() - 1), 0.1)
    if resting_count:
        yield Inequality(
            "the error of the constant fields, relative to the retained noise",
            np.sqrt(np.mean(errors[:resting_count] ** 2)),
            0.25,
        )


@dataclass(frozen=True)
class WindowCase:
    """`windows` has the indices of the first and the last time of each expected window."""

    times: tuple[float, ...]
    horizon: float
    windows: tuple[tuple[int, int], ...]
    grid: tuple[int, ...] = (4,)
    sample_count: int = 64


@claim(
    id="picard.snapshot_windows",
    family=Family.GENERALIZATION,
    kind="agreement",
    source=f"{PAPER}, Section 3.3",
    statement="Trajectories are cut into consecutive windows of at most T, up to the rounding of the times, or of one "
    "time step. Each target is the value of its own trajectory at its own point and time, and each of those is "
    "queried.",
    hypotheses="Each value of u is its own index. A time step above four times both T and the median step is skipped.",
    needs=("cut_samples", "with_linear"),
    pinned=(
        WindowCase((7, 7.25, 7.5, 7.75, 8, 8.25), 0.5, ((0, 2), (2, 4), (4, 5)), grid=(2, 3)),
        WindowCase((0, 0.05, 0.100001, 0.15), 0.1, ((0, 2), (2, 3))),
        WindowCase((0, 0.05, 0.1001, 0.15), 0.1, ((0, 1), (1, 3))),
        WindowCase((0, 1, 2, 3, 7, 11.5, 12.5), 0.125, ((0, 1), (1, 2), (2, 3), (3, 4), (5, 6))),
        WindowCase((0, 1, 2, 3), 1, ((0, 1), (1, 2), (2, 3)), sample_count=5),
    ),
    precision="float64",
)
def check_snapshot_windows(subject: BuiltInSubject, case: WindowCase) -> Iterator[Inequality | Equality]:
    t = np.array(case.times, float)
    shape = (2, len(case.times), *case.grid)
    u = np.arange(prod(shape), dtype=float).reshape(shape)
    subject = subject.with_linear(SECTION_7, create_scaling(len(case.grid)))
    inputs, points, times, targets = subject.cut_samples(t, u, case.horizon, case.sample_count, 512)
    trajectories, starts, *_ = np.unravel_index(inputs.reshape(len(inputs), -1)[:, 0].astype(int), shape)
    target_trajectories, time_indices, *nodes = np.unravel_index(targets.astype(int), shape)
    actual = set(
        zip(trajectories.tolist(), zip(starts.tolist(), time_indices.max(axis=1).tolist(), strict=True), strict=True)
    )
    expected = set(product(range(len(u)), case.windows))
    yield Equality("unexpected windows", actual - expected, set())
    yield Equality("the number of windows", (len(inputs), len(actual)), (min(len(expected), case.sample_count),) * 2)
    yield compare_output("the inputs", inputs, u[trajectories, starts], 0)
    yield Equality(
        "the targets are of their own trajectory", bool((target_trajectories == trajectories[:, None]).all()), True
    )
    value_count = sum(end - start for _, (start, end) in actual) * prod(case.grid)
    yield Equality("the number of queried values", len(np.unique(targets)), value_count)
    yield compare_output("the points", points, np.stack(nodes, axis=-1) / case.grid, 2.0**-50)
    elapsed = t[time_indices] - t[starts, None]
    is_rounded = np.isclose(elapsed, case.horizon, rtol=5e-5)
    yield compare_output("the times", times, np.where(is_rounded, np.minimum(elapsed, case.horizon), elapsed), 0)
