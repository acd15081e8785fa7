"""The Sobolev ball, its Gaussian processes and the sensors, on batches and on grids with unequal sides."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import product
from math import log, prod, sqrt

import numpy as np

from fnocheck.reference.picard.fft_scheme import FourierModes
from fnocheck.reference.picard.operators import SECTION_7, BoxLaplacian, OperatorConfig, TorusLaplacian
from fnocheck.reference.picard.sobolev import Ball

from ..engine.claim import claim
from ..engine.measurements import Inequality, checked, compare_output, sup
from ..engine.rounding import count_summation_roundings, get_unit_roundoff
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from .batch_cases import HYPOTHESES, BatchCase, create_fields, create_noise
from .cases import FALSE_POSITIVE_PROBABILITY, HALF, ONE, PAPER, THREE
from .operator_cases import NEUMANN_BOX, SINGULAR
from .sensors import PriorCase

_RECTANGLE = OperatorConfig(BoxLaplacian((Fraction(2), THREE), dirichlet=True))


@claim(
    id="picard.sobolev_norm",
    family=Family.SENSORS,
    kind="agreement",
    source=f"{PAPER}, Section 3.2",
    statement="On the torus, ‖u‖² is Σ(1 + |k|²)ˢ|c_k|² over the modes that each axis resolves, and "
    "R₀ = R/√Σ(1 + |k|²)⁻ˢ, also with over 4096 points and in d = 3 with unequal sides.",
    hypotheses="s > d/2.",
    needs=("measure_sobolev_norms",),
    pinned=(
        Ball(SECTION_7, (8200,), Fraction(3, 4), THREE),
        Ball(SECTION_7, (6, 9), Fraction(5, 2), HALF),
        Ball(SECTION_7, (5, 8, 3), Fraction(7, 4), THREE),
    ),
    precision="float64",
)
def check_sobolev_norm(subject: BuiltInSubject, case: Ball) -> Iterator[Inequality]:
    modes = FourierModes(case.linear, case.grid)
    u = create_fields((2, 3), case.grid, 1, 0)
    weights = (1 + modes.eigenvalues) ** float(case.smoothness)
    expected = np.sqrt(np.abs(modes.transform(u)) ** 2 @ weights)
    expected_radius = case.radius / sqrt(sum(1 / weights))
    actual, actual_radius = subject.measure_sobolev_norms(case, u)
    relative_tolerance = get_unit_roundoff(subject) * (4 * count_summation_roundings(prod(case.grid)) + 16)
    yield compare_output("the norms", actual, expected, relative_tolerance * sqrt(weights.max()))
    yield Inequality("R₀", abs(actual_radius - expected_radius), relative_tolerance * expected_radius)


_DRAW_COUNT = 2**16 + 3
_SMALL_FILL = Fraction(1, 16)


@claim(
    id="picard.prior_variances",
    family=Family.SENSORS,
    kind="agreement",
    source=f"{PAPER}, Remark 3.3",
    statement="Where the ball rejects no draw, the coordinates of the process are uncorrelated, and each has the "
    "variance of the Matérn or squared-exponential spectrum to within 5%. No draw repeats.",
    hypotheses=f"{_DRAW_COUNT} draws, with fill = 1/16. By the Laurent-Massart bound on χ², a correct sampler fails a "
    f"case with probability below {FALSE_POSITIVE_PROBABILITY}.",
    needs=("sample_initial_data",),
    pinned=(
        PriorCase(Ball(SECTION_7, (7,), Fraction(3, 2), THREE), Fraction(3, 4), fill=_SMALL_FILL),
        PriorCase(Ball(_RECTANGLE, (3, 3), Fraction(5, 4), HALF), Fraction(3), Fraction(7, 2), _SMALL_FILL),
        PriorCase(Ball(OperatorConfig(SINGULAR), (4,), Fraction(3, 4), ONE), HALF, Fraction(3, 2), _SMALL_FILL),
    ),
    precision="float64",
)
def check_prior_variances(subject: BuiltInSubject, case: PriorCase) -> Iterator[Inequality]:
    ball = case.ball

    output = subject.sample_initial_data(ball, *case.process_parameters, _DRAW_COUNT, case.seed)
    draws = checked(output, (_DRAW_COUNT, *ball.grid))
    whitened = ball.to_coordinates(draws) / ball.compute_deviations(*case.process_parameters)
    covariance = whitened.T @ whitened / _DRAW_COUNT
    # A covariance is half the difference of two variances, so it obeys the same bound.
    ratio = log(4 * covariance.size / FALSE_POSITIVE_PROBABILITY) / _DRAW_COUNT
    yield compare_output("the whitened covariance", covariance, np.eye(len(covariance)), 2 * sqrt(ratio) + 2 * ratio)
    yield Inequality("the number of repeated draws", _DRAW_COUNT - len(np.unique(whitened[:, 0])), 0)


@dataclass(frozen=True)
class SensorGridCase:
    """A tensor grid of `per_axis` sensors on each of `dim` axes."""

    linear: OperatorConfig
    dim: int
    per_axis: int


@claim(
    id="picard.regular_sensors",
    family=Family.SENSORS,
    kind="agreement",
    source=f"{PAPER}, Section 4.2",
    statement="Regular sensors are the tensor grid in row-major order: from 0 on a torus, and otherwise at the centres "
    "of equal cells.",
    hypotheses="There are at most 4096 sensors.",
    needs=("create_regular_sensors", "with_linear"),
    pinned=(SensorGridCase(SECTION_7, 1, 4096), SensorGridCase(SECTION_7, 2, 5), SensorGridCase(NEUMANN_BOX, 3, 3)),
    precision="any",
)
def check_regular_sensors(subject: BuiltInSubject, case: SensorGridCase) -> Iterator[Inequality]:
    offset = 0 if isinstance(case.linear.operator, TorusLaplacian) else 0.5
    expected = (np.array(list(product(range(case.per_axis), repeat=case.dim))) + offset) / case.per_axis
    actual = subject.with_linear(case.linear).create_regular_sensors(case.dim, case.per_axis)
    yield compare_output("the sensors", actual, expected, 4 * 2.0**-53)


@dataclass(frozen=True)
class ObservationCase:
    """A model whose inputs are read at `sensor_count` quasi-random points."""

    model: BatchCase
    sensor_count: int


@claim(
    id="picard.observed_batches",
    family=Family.SENSORS,
    kind="agreement",
    source=f"{PAPER}, (7) and Section 4.2",
    statement="With over 1024 sensors or 4096 samples, each sample is read, reconstructed and scaled into the ball "
    "independently. The finite-observation model equals the oracle on that reconstruction, at the nodes and between "
    "them, and so does its risk.",
    hypotheses=f"{HYPOTHESES} About half of the samples lie outside the ball.",
    needs=(
        "read_sensors",
        "reconstruct_from_sensors",
        "run_observed_model",
        "query_observed",
        "estimate_observed_risk",
    ),
    pinned=(
        ObservationCase(BatchCase(batch=(4101,), steps=1, depth=2, query_count=1), 4),
        ObservationCase(BatchCase(batch=(2, 3)), 1030),
        ObservationCase(BatchCase(batch=(6,), grid=(4, 4), linear=_RECTANGLE), 5),
    ),
)
def check_observed_batches(subject: BuiltInSubject, case: ObservationCase) -> Iterator[Inequality]:
    model = case.model
    subject = subject.with_linear(case.model.linear)
    ball = Ball(model.linear, model.grid, Fraction(5, 4), model.radius)
    modes = FourierModes(model.linear, model.grid)
    points = (np.arange(case.sensor_count)[:, None] + 0.5) * np.sqrt([0.38, 0.57])[: len(model.grid)] % 1
    basis = modes.transform(ball.to_values(np.eye(len(ball.semi_axes))))
    features = modes.evaluate(basis[:, None], points)
    coordinates = create_noise((len(model.u0), len(basis)), model.seed) * ball.sobolev_radius
    coordinates *= np.geomspace(1 / 8, 8, len(coordinates))[:, None]
    readings = model.unflatten_batch(coordinates @ features)
    rounding_count = count_summation_roundings(prod(model.grid)) + count_summation_roundings(case.sensor_count) + 8
    relative_tolerance = 4 * (get_unit_roundoff(subject) + 2.0**-53) * rounding_count
    u0 = model.unflatten_batch(ball.to_values(coordinates))
    yield compare_output("the readings", subject.read_sensors(ball, points, u0), readings, relative_tolerance * sup(u0))
    min_norm_coordinates = np.linalg.lstsq(features.T, (coordinates @ features).T)[0].T
    norms = np.linalg.norm(min_norm_coordinates, axis=1, keepdims=True)
    expected = ball.to_values(min_norm_coordinates / np.maximum(1, norms / ball.sobolev_radius))
    tolerance = relative_tolerance * float(np.linalg.cond(features) * model.radius)
    actual = subject.reconstruct_from_sensors(ball, points, readings)
    yield compare_output("the reconstruction", actual, model.unflatten_batch(expected), tolerance)
    forcing = model.scheme.compute_forcing(expected, model.nonlinearity, model.depth)
    tolerance = tolerance / float(1 - model.delta) + model.compute_query_tolerance(subject)
    actual = subject.run_observed_model(ball, points, readings, *model.arguments)
    yield compare_output(
        "at the nodes", actual, model.unflatten_batch(model.scheme.apply_map(expected, forcing)), tolerance
    )
    queries = map(model.unflatten_batch, model.queries)
    actual = subject.query_observed(ball, points, readings, *queries, *model.arguments)
    values = model.scheme.evaluate(expected, forcing, *model.queries)
    yield compare_output("between the nodes", actual, model.unflatten_batch(values), tolerance)
    flat_readings = coordinates @ features
    risk = subject.estimate_observed_risk(ball, points, flat_readings, *model.queries, values, *model.arguments)
    yield Inequality("the root of the risk of exact targets", sqrt(risk), tolerance)
