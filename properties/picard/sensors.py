"""The distribution of the initial data, and the model of Section 4.2 that takes finitely many sensor readings."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache
from math import log, prod, sqrt

import numpy as np
from hypothesis import strategies as st

from fnocheck.reference.picard import bounds
from fnocheck.reference.picard.nonlinearities import Nonlinearity
from fnocheck.reference.picard.operators import SECTION_7, BoxLaplacian, OperatorConfig
from fnocheck.reference.picard.sobolev import Ball

from ..engine.claim import Extremal, claim
from ..engine.measurements import Array, Inequality, checked, compare_output, sup
from ..engine.rates import Series
from ..engine.rounding import count_summation_roundings, get_unit_roundoff
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from . import cases, operator_cases, oracles
from .cases import (
    CONDITION,
    FALSE_POSITIVE_PROBABILITY,
    HALF,
    NOISE,
    ONE,
    PAPER,
    TENTH,
    ZIGZAG,
    FieldPattern,
    Setting,
    extreme,
)

Points = tuple[tuple[Fraction, ...], ...]
"""Sensor positions. Each coordinate is a fraction of the domain's side length."""

_CIRCLE_BALL = Ball(SECTION_7, (9,), ONE, HALF)
_TORUS_BALL = Ball(SECTION_7, (5, 5), Fraction(3, 2), ONE)
_BOX_BALL = Ball(OperatorConfig(BoxLaplacian((ONE, Fraction(3)), dirichlet=True)), (4, 4), Fraction(2), Fraction(3))
_SINGULAR_BALL = Ball(OperatorConfig(operator_cases.SINGULAR), (6,), ONE, ONE)


def create_ball_member(ball: Ball, direction: FieldPattern) -> Array:
    """Return the function whose coordinates have the pattern `direction`, with norm |direction.size| R_0."""
    coordinates = direction.create_values(ball.semi_axes.shape, ONE)
    norm = ball.sobolev_radius * float(abs(direction.size)) * (1 - 2.0**-20)
    return ball.to_values(coordinates * (norm / np.linalg.norm(coordinates)))


def _compute_coordinate_tolerance(subject: BuiltInSubject, ball: Ball) -> float:
    """Return the tolerance, relative to R_0, of a coordinate of a function whose grid values were rounded."""
    relative_error = (
        get_unit_roundoff(subject) * (2 * count_summation_roundings(prod(ball.grid)) + 8)
        + 2.0**-53 * ball.spectrum.sensitivity
    )
    return float(relative_error * ball.radius / (ball.sobolev_radius * ball.semi_axes.min()))


@dataclass(frozen=True)
class PriorCase:
    """A Gaussian process conditioned on `ball`: Matern's or, for nu = None, the squared-exponential one."""

    ball: Ball
    length: Fraction = ONE
    nu: Fraction | None = None
    fill: Fraction = ONE
    seed: int = 0

    @property
    def process_parameters(self) -> tuple[float, float | None, float]:
        return float(self.length), None if self.nu is None else float(self.nu), float(self.fill)


@claim(
    id="picard.prior",
    family=Family.SENSORS,
    kind="agreement",
    source=f"{PAPER}, Section 3.2 and Remark 3.3",
    statement="Every draw lies in the Sobolev ball, and so within R. Its norm and its part in each eigenspace have "
    "the distribution of the Matérn or squared-exponential process conditioned on that ball.",
    hypotheses="4000 draws are compared with 4000 of the oracle in the Kolmogorov-Smirnov distance. By the "
    "Dvoretzky-Kiefer-Wolfowitz inequality, a correct sampler fails a case with probability below "
    f"{FALSE_POSITIVE_PROBABILITY}.",
    needs=("sample_initial_data",),
    pinned=(
        PriorCase(_CIRCLE_BALL, nu=Fraction(3, 2)),
        PriorCase(_CIRCLE_BALL, HALF, fill=Fraction(3, 2)),
        PriorCase(_TORUS_BALL, nu=Fraction(2)),
        PriorCase(_BOX_BALL, HALF / 2),
        PriorCase(_SINGULAR_BALL, nu=Fraction(5, 2)),
    ),
    strategy=st.builds(
        PriorCase,
        st.sampled_from([_CIRCLE_BALL, _TORUS_BALL, _BOX_BALL, _SINGULAR_BALL]),
        cases.draw_fraction(1, 4, 8),
        st.none() | cases.draw_fraction(5, 12, 2),
        cases.draw_fraction(2, 5, 4),
        cases.SEEDS,
    ),
    precision="float64",
    effort=0.25,
)
def check_prior(subject: BuiltInSubject, case: PriorCase) -> Iterator[Inequality]:
    ball = case.ball
    draw_count = 4000
    arguments = (*case.process_parameters, draw_count, case.seed)
    draws = checked(subject.sample_initial_data(ball, *arguments), (draw_count, *ball.grid))
    coordinates = ball.to_coordinates(draws)
    tolerance = _compute_coordinate_tolerance(subject, ball)
    if not sup(draws) <= ball.radius:
        yield Inequality("|u₀|", sup(draws), ball.radius, tolerance)
    max_norm = sup(np.linalg.norm(coordinates, axis=1))
    if not max_norm <= ball.sobolev_radius:
        yield Inequality("the norm", max_norm, ball.sobolev_radius, tolerance)
    # The energy of an eigenspace may consist of rounding errors only, so each statistic is raised to `tolerance`.
    subspaces = np.vstack([np.unique(ball.levels)[:, None] == ball.levels, np.ones(len(ball.levels))])
    actual = np.maximum(coordinates**2 @ subspaces.T, tolerance)
    expected = np.maximum(ball.sample_coordinates(*arguments) ** 2 @ subspaces.T, tolerance)
    distance = max(map(_compute_kolmogorov_distance, actual.T, expected.T))
    bound = sqrt(2 * log(4 * len(subspaces) / FALSE_POSITIVE_PROBABILITY) / draw_count)
    yield Inequality("the Kolmogorov-Smirnov distance", distance, bound)


def _compute_kolmogorov_distance(first: Array, second: Array) -> float:
    """Return the largest difference between the empirical distribution functions of two samples of equal size."""
    points = np.concatenate([first, second])
    first_counts, second_counts = (np.searchsorted(np.sort(sample), points, "right") for sample in (first, second))
    return sup(first_counts - second_counts) / len(first)


@dataclass(frozen=True)
class ReadingCase:
    """The readings of a member of `ball`, times `gain`. For a large `gain`, no member has these readings."""

    ball: Ball
    sensors: Points
    direction: FieldPattern = NOISE
    gain: Fraction = ONE


def _draw_sensors(dim: int, max_count: int) -> st.SearchStrategy[Points]:
    points = st.tuples(*[cases.draw_fraction(1, 15, 16)] * dim)
    return st.lists(points, min_size=1, max_size=max_count, unique=True).map(tuple)


def _draw_reading_case(ball: Ball) -> st.SearchStrategy[ReadingCase]:
    sensors = _draw_sensors(len(ball.grid), 7 if len(ball.grid) == 1 else 3)
    return st.builds(ReadingCase, st.just(ball), sensors, cases.FIELDS, st.sampled_from([ONE, Fraction(100)]))


def create_uniform_sensors(count: int) -> Points:
    return tuple((Fraction(j, count),) for j in range(count))


_SCATTERED_SENSORS = ((Fraction(1, 7), Fraction(2, 7)), (HALF, Fraction(9, 10)), (Fraction(4, 5), Fraction(1, 3)))
_PINNED_READINGS = (
    ReadingCase(_CIRCLE_BALL, create_uniform_sensors(5)),
    ReadingCase(_CIRCLE_BALL, create_uniform_sensors(4), FieldPattern("signs"), Fraction(100)),
    ReadingCase(_TORUS_BALL, _SCATTERED_SENSORS),
    ReadingCase(_BOX_BALL, _SCATTERED_SENSORS, FieldPattern("ramp"), Fraction(100)),
    ReadingCase(_SINGULAR_BALL, tuple(point[:1] for point in _SCATTERED_SENSORS)),
)
_READING_CASES = st.sampled_from([_CIRCLE_BALL, _TORUS_BALL, _BOX_BALL]).flatmap(_draw_reading_case)


def _compute_readings(case: ReadingCase) -> tuple[Array, Array]:
    """Return the case's member of the ball, and its values at the sensors."""
    u0 = create_ball_member(case.ball, case.direction)
    return u0, case.ball.compute_features(case.sensors) @ case.ball.to_coordinates(u0)


@claim(
    id="picard.reconstruction",
    family=Family.SENSORS,
    kind="agreement",
    source=f"{PAPER}, (7) and Section 4.2",
    statement="The sensors read the function at their points, and E returns the oracle's minimum-norm interpolant.",
    hypotheses="The sensors are distinct, and no more numerous than the modes of the grid. The tolerance includes the "
    "condition number of the interpolation.",
    needs=("read_sensors", "reconstruct_from_sensors"),
    pinned=_PINNED_READINGS,
    strategy=_READING_CASES,
)
def check_reconstruction(subject: BuiltInSubject, case: ReadingCase) -> Iterator[Inequality]:
    ball = case.ball
    points = np.array(case.sensors, float)
    u0, readings = _compute_readings(case)
    tolerance = _compute_coordinate_tolerance(subject, ball) * float(ball.radius)
    yield compare_output("the readings", subject.read_sensors(ball, points, u0), readings, tolerance)
    expected = ball.to_values(ball.reconstruct_coordinates(case.sensors, readings * float(case.gain)))
    actual = subject.reconstruct_from_sensors(ball, points, readings * float(case.gain))
    condition_number = float(np.linalg.cond(ball.compute_features(case.sensors)))
    yield compare_output("the reconstruction", actual, expected, tolerance * condition_number)


@claim(
    id="picard.reconstruction_in_ball",
    family=Family.SENSORS,
    kind="bound",
    source=f"{PAPER}, Section 4.2 and Lemma 4.2",
    statement="E maps any readings into U₀, as the lemma requires. Trigonometric interpolation does not.",
    hypotheses="None: about half of the readings are those of no member of the ball.",
    needs=("reconstruct_from_sensors",),
    extremal=(Extremal(_PINNED_READINGS[1], 1.0, "readings a hundred times too large"),),
    pinned=_PINNED_READINGS,
    strategy=_READING_CASES,
)
def check_reconstruction_in_ball(subject: BuiltInSubject, case: ReadingCase) -> Iterator[Inequality]:
    ball = case.ball
    readings = _compute_readings(case)[1] * float(case.gain)
    actual = checked(subject.reconstruct_from_sensors(ball, np.array(case.sensors, float), readings), ball.grid)
    norm = float(np.linalg.norm(ball.to_coordinates(actual))) / ball.sobolev_radius
    yield Inequality("‖E a‖ / R₀", norm, 1, _compute_coordinate_tolerance(subject, ball))


@dataclass(frozen=True)
class SensorModelCase:
    """A model on the circle that takes readings at `sensors`. `setting.initial` is a direction in the H^1 ball."""

    setting: Setting
    sensors: Points

    @property
    def ball(self) -> Ball:
        return _create_ball(self.setting.grid, self.setting.radius * (1 - Fraction(1, 2**20)))

    def run(self, subject: BuiltInSubject, u0: Array, rho: Nonlinearity | None = None) -> tuple[Array, float]:
        """Return the prediction from the readings of `u0`, and the error of its reconstruction. `rho` replaces F."""
        points = np.array(self.sensors, float)
        readings = _compute_features(self.ball, self.sensors) @ self.ball.to_coordinates(u0)
        prediction = subject.run_observed_model(self.ball, points, readings, *self.setting.get_arguments(rho))
        reconstruction = subject.reconstruct_from_sensors(self.ball, points, readings)
        return checked(prediction, self.setting.shape), sup(checked(reconstruction, u0.shape) - u0)


@lru_cache(maxsize=256)
def _create_ball(grid: tuple[int, ...], radius: Fraction) -> Ball:
    return Ball(SECTION_7, grid, ONE, radius)


_compute_features = lru_cache(maxsize=256)(Ball.compute_features)

UNOBSERVED_MODE_CASE = SensorModelCase(
    extreme(TENTH, grid=(16,), cutoff=7, steps=2, depth=12, initial=FieldPattern("spike", seed=8)), ((Fraction(3, 8),),)
)
"""u0 is a multiple of cos x + sin x, which vanishes at the only sensor."""


@claim(
    id="picard.sensor_truncation",
    family=Family.SENSORS,
    kind="bound",
    source=f"{PAPER}, Lemma 4.2",
    statement="With sensor readings as its input, the error of the model is at most Mδ^ℓ/(1 − δ) + ‖E(P_m u₀) − "
    "u₀‖/(1 − δ).",
    hypotheses=f"{CONDITION} u₀ lies in the ball of H¹. The solution is the oracle's discrete fixed point.",
    needs=("run_observed_model", "reconstruct_from_sensors"),
    # The ratio is (1 - delta) m_N(1).
    extremal=(Extremal(UNOBSERVED_MODE_CASE, 0.788, "a mode that vanishes at the only sensor, δ = 1/10, N = 7"),),
    pinned=(
        SensorModelCase(
            Setting(grid=(9,), cutoff=4, depth=12, delta=TENTH, nonlinearity=ZIGZAG, initial=NOISE),
            create_uniform_sensors(9),
        ),
    ),
    strategy=st.builds(SensorModelCase, cases.settings(depth=8, cutoffs=(6,)), _draw_sensors(1, 7)),
    effort=0.5,
)
def check_sensor_truncation(subject: BuiltInSubject, case: SensorModelCase) -> Iterator[Inequality]:
    setting = case.setting
    u0 = create_ball_member(case.ball, case.setting.initial)
    prediction, reconstruction_error = case.run(subject, u0)
    truncation_error = bounds.compute_truncation_bound(setting.nonlinearity.bound, setting.delta, setting.depth)
    bound = truncation_error + setting.gain * reconstruction_error
    error = sup(prediction - oracles.compute_fixed_point(setting, u0))
    yield Inequality("‖b − G u₀‖", error, bound, setting.rounding(subject, float(setting.radius)))


@dataclass(frozen=True)
class SensorRateCase:
    """Regular sensors on the circle or, if `scattered`, each moved by up to a quarter of their spacing."""

    smoothness: Fraction
    scattered: bool = False


@claim(
    id="picard.rate_sensors",
    family=Family.RATES,
    kind="rate",
    source=f"{PAPER}, Section 5 and Corollary 5.3",
    statement="Over the ball of H^s in d = 1, the worst error of reconstruction falls exactly like m^−β with "
    "β = s − 1/2, for regular and for scattered quasi-uniform sensors.",
    hypotheses="The worst case over the ball is computed from the responses to single readings, not sampled. The grid "
    "has 1025 points.",
    needs=("reconstruct_from_sensors", "create_regular_sensors"),
    pinned=(
        SensorRateCase(ONE),
        SensorRateCase(Fraction(3, 2)),
        SensorRateCase(Fraction(3)),
        SensorRateCase(Fraction(2), scattered=True),
    ),
    precision="float64",
)
def check_sensor_rate(subject: BuiltInSubject, case: SensorRateCase) -> Iterator[Series]:
    ball = replace(_CIRCLE_BALL, grid=(1025,), smoothness=case.smoothness)
    sensor_counts = (4, 8, 12, 16, 24, 32)
    errors = []
    waves = np.arange(-512, 513)
    variances = (1.0 + waves**2) ** -float(case.smoothness)
    for sensor_count in sensor_counts:
        points = checked(subject.create_regular_sensors(1, sensor_count), (sensor_count, 1))
        points += case.scattered * np.resize([0, 0.25, -0.25, 0.125], (sensor_count, 1)) / sensor_count
        amplitude = 2.0**-30  # small enough that E does not rescale, and so is linear
        responses = subject.reconstruct_from_sensors(ball, points, amplitude * np.eye(sensor_count))
        cardinal_functions = checked(responses, (sensor_count, 1025))[:, ::7] / amplitude
        mode_values = np.exp(2j * np.pi * np.outer(np.arange(0, 1025, 7), waves) / 1025)
        mode_errors = mode_values - cardinal_functions.T @ np.exp(2j * np.pi * points * waves)
        errors.append(sqrt(sup(np.abs(mode_errors) ** 2 @ variances)))
    yield Series(
        label=f"{'scattered' if case.scattered else 'regular'}, s = {case.smoothness}",
        variable="sensors m",
        sizes=sensor_counts,
        errors=errors,
        theory=0.5 - case.smoothness,
        margin=0.1,
        sharp=True,
        asymptotic_from=8,
    )
