"""The spline that represents F during identification, and the penalised least-squares step that fits it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import scipy

from fnocheck.reference.picard.fitting import PenalisedFit, PenalisedProblem, evaluate_spline

from ..engine.claim import claim
from ..engine.measurements import Array, Inequality, compare_output, sup
from ..engine.rounding import get_unit_roundoff
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from .batch_cases import create_noise
from .cases import PAPER

SOURCE = f"{PAPER}, beyond Section 3.3"


@dataclass(frozen=True)
class SplineCase:
    """A spline with noise as its coefficients. If `limits` exclude 0, F is linear from 0 up to `anchor`."""

    limits: tuple[float, float]
    interval_count: int
    anchor: float | None = None


@claim(
    id="picard.spline_values",
    family=Family.GENERALIZATION,
    kind="agreement",
    source=SOURCE,
    statement="The spline, its slopes and its B-splines equal the oracle's sums of truncated powers, with a linear "
    "extension beyond its range. The F that is derived from it vanishes at 0: by a shift if the range contains 0, and "
    "otherwise by a line through 0.",
    hypotheses="The line ends 1/64 of the range, or 1/8 of the distance to 0 if that is less, before the range.",
    needs=("evaluate_spline",),
    pinned=(
        SplineCase((-0.75, 2), 5),
        SplineCase((0, 3), 1),
        SplineCase((-3, 0), 32),
        SplineCase((2, 6), 3, anchor=2 - 4 / 64),
        SplineCase((-4.25, -0.25), 3, anchor=-0.25 + 0.25 / 8),
    ),
    precision="float64",
)
def check_spline_values(subject: BuiltInSubject, case: SplineCase) -> Iterator[Inequality]:
    coefficients = create_noise((case.interval_count + 3,), 0)
    u = np.linspace(-7, 7, 561).reshape(3, -1)
    points = np.linspace(*case.limits, 4 * case.interval_count + 1)
    values = evaluate_spline(case.limits, coefficients, u)
    value_at_anchor = evaluate_spline(case.limits, coefficients, np.array(case.anchor or 0))
    reaction = values - value_at_anchor
    if case.anchor is not None:
        is_beyond_anchor = u > case.anchor if case.anchor > 0 else u < case.anchor
        reaction = np.where(is_beyond_anchor, values, value_at_anchor * u / case.anchor)
    impulses = np.eye(len(coefficients))
    expected = {
        "values": values,
        "slopes": evaluate_spline(case.limits, coefficients, u, 1),
        "B-splines": np.array([evaluate_spline(case.limits, impulse, u.clip(*case.limits)) for impulse in impulses]),
        "sample points": points,
        "largest slope": np.array(sup(evaluate_spline(case.limits, coefficients, points, 1))),
        "F": reaction,
    }
    actual = subject.evaluate_spline(case.limits, coefficients, u)
    for name, array in expected.items():
        # Each side rounds 32 times, and the error of the local coordinate grows with the number of intervals.
        tolerance = 64 * get_unit_roundoff(subject) * (case.interval_count + 3) * max(1, sup(array))
        yield compare_output(name, actual[name], array, tolerance)


_LIMITS = (-1.0, 2.0)
_COEFFICIENT_COUNT = 9
_RATES = (0.5, 2.0, 0.25)


@dataclass(frozen=True, kw_only=True)
class PenalisedStepCase:
    """A linear model with a random Jacobian in a spline, three rates and `extra_count` further parameters.

    Attributes:
        ties: for each free rate, the axes that share it.
        rate_change: the relative change of the first rate with which the residuals are generated.
        noise: the half-width of the uniform noise on the residuals.
    """

    ties: tuple[tuple[int, ...], ...] = ((0,), (1, 2))
    rate_change: float = 0.5
    noise: float = 0.25
    extra_count: int = 0
    fold_count: int = 4
    zero_at_origin: bool = False
    min_log_penalty: int | None = None

    @property
    def tie_matrix(self) -> Array:
        return np.array([[axis in tie for tie in self.ties] for axis in range(len(_RATES))], float)


def _compute_grams(problem: PenalisedProblem) -> Array:
    """Return the Gram matrix of the Jacobian's columns and the residual on each fold."""
    columns = np.concatenate([problem.jacobian, problem.residuals[..., None]], axis=-1)
    return np.asarray(columns.mT @ columns)


def _compute_tolerance(subject: BuiltInSubject, expected: Array) -> float:
    """The normal equations have a condition number of up to 1e7, and their solution takes about 2^10 roundings."""
    return 1e7 * 2**10 * get_unit_roundoff(subject) * max(1, sup(expected))


@lru_cache(maxsize=16)
def _solve_step_case(case: PenalisedStepCase) -> tuple[PenalisedProblem, PenalisedFit]:
    coefficients = create_noise((_COEFFICIENT_COUNT,), 0)
    target = np.sin(np.linspace(-2, 4, _COEFFICIENT_COUNT) - 2 / 3)
    true_update = np.concatenate([target - coefficients, [case.rate_change * _RATES[0], 0, 0], [1] * case.extra_count])
    jacobian = 3 * create_noise((case.fold_count, 12, len(true_update)), 1)
    residuals = jacobian @ true_update + case.noise * create_noise(jacobian.shape[:2], 2)
    origin = np.array([evaluate_spline(_LIMITS, impulse, np.zeros(())) for impulse in np.eye(_COEFFICIENT_COUNT)])
    directions = scipy.linalg.block_diag(np.eye(_COEFFICIENT_COUNT), case.tie_matrix, np.eye(case.extra_count))
    offset = np.zeros(len(true_update))
    problem = PenalisedProblem(jacobian, residuals, coefficients, case.zero_at_origin * origin, directions, offset)
    min_log_weight = -6 if case.min_log_penalty is None else case.min_log_penalty
    fit = problem.select_fit(min_log_weight)
    if fit.updates[-1, _COEFFICIENT_COUNT] < -0.9 * _RATES[0]:  # fix the first rate at its lower limit
        offset[_COEFFICIENT_COUNT] = -0.9 * _RATES[0]
        fit = replace(problem, directions=np.delete(directions, _COEFFICIENT_COUNT, axis=1)).select_fit(min_log_weight)
    return problem, fit


@claim(
    id="picard.penalised_step",
    family=Family.GENERALIZATION,
    kind="agreement",
    source=SOURCE,
    statement="A Gauss-Newton step is the penalised least-squares solution with the fewest degrees of freedom within "
    "one standard error of the best cross-validation error. Tied rates change together, no rate falls below a tenth "
    "of its value, and the jackknife deviations and the validation errors are those of the folds' own solutions.",
    hypotheses="The oracle solves each problem by QR. The subject uses the normal equations, in which the weight 10⁷ "
    "of the constraint F(0) = 0 magnifies rounding.",
    needs=("solve_penalised_step",),
    pinned=(
        PenalisedStepCase(),
        PenalisedStepCase(rate_change=-0.85, noise=0.01),
        PenalisedStepCase(ties=((0,),), rate_change=2, extra_count=2, zero_at_origin=True),
        PenalisedStepCase(rate_change=-0.95, noise=0.01, fold_count=3, min_log_penalty=-1),
        PenalisedStepCase(ties=(), rate_change=0, noise=6),
    ),
    precision="float64",
)
def check_penalised_step(subject: BuiltInSubject, case: PenalisedStepCase) -> Iterator[Inequality]:
    problem, fit = _solve_step_case(case)

    constraints = {"zero_at_origin": case.zero_at_origin or None, "min_log_penalty": case.min_log_penalty}
    actual = subject.solve_penalised_step(
        _compute_grams(problem),
        (_RATES, _LIMITS, problem.coefficients),
        case.tie_matrix,
        **{name: value for name, value in constraints.items() if value is not None},
    )
    fold_updates = fit.updates[:-1]
    expected = {
        "update": fit.updates[-1],
        "deviations": (fold_updates - fold_updates.mean(axis=0)) * np.sqrt((case.fold_count - 1) / case.fold_count),
        "validation_errors": fit.validation_errors,
        "penalty": fit.penalty.T @ fit.penalty,
    }
    actual["penalty"] = actual["penalty"].T @ actual["penalty"]
    for name, array in expected.items():
        yield compare_output(name, actual[name], array, _compute_tolerance(subject, array))


@dataclass(frozen=True)
class LineSearchCase:
    """The first `rejected_count` candidates raise the penalised loss by 0.1%, and the next lowers it by 0.1%.

    The threshold for a negligible change is `threshold_ratio` times the change that the full step makes.
    """

    rejected_count: int
    threshold_ratio: float = 0


@claim(
    id="picard.line_search",
    family=Family.GENERALIZATION,
    kind="agreement",
    source=SOURCE,
    statement="A Gauss-Newton step is halved until it lowers the penalised loss, and is discarded after six trials. A "
    "step that changes the solution by less than the tolerance is taken in full, without a trial.",
    hypotheses="A stub supplies the Gram matrices and the residuals of each trial.",
    needs=("run_line_search",),
    pinned=(*map(LineSearchCase, (0, 1, 5, 6)), LineSearchCase(6, 0.99), LineSearchCase(6, 1.01)),
    precision="float64",
)
def check_line_search(subject: BuiltInSubject, case: LineSearchCase) -> Iterator[Inequality]:
    step_case = PenalisedStepCase()
    problem, fit = _solve_step_case(step_case)
    update = fit.updates[-1]
    candidates = np.concatenate([problem.coefficients, _RATES]) + np.outer([*0.5 ** np.arange(7), 0], update)
    *penalties, initial_penalty = np.square(candidates[:, :_COEFFICIENT_COUNT] @ fit.penalty.T).sum(axis=1)
    loss = np.square(problem.residuals).sum() + initial_penalty
    trial_losses = loss * np.where(np.arange(7) < case.rejected_count, 1.001, 0.999)
    trial_residuals = np.sqrt(trial_losses - penalties)[:, None] * [0.6, -0.8]
    min_change = case.threshold_ratio * np.square(problem.jacobian @ update).sum()
    equation = (_RATES, _LIMITS, problem.coefficients)
    grams = _compute_grams(problem)
    actual = subject.run_line_search(grams, equation, step_case.tie_matrix, trial_residuals, min_change)
    expected = candidates[case.rejected_count if case.rejected_count < 6 else -1]
    if case.threshold_ratio > 1:
        expected = candidates[0]
    yield compare_output("the parameters", actual, expected, _compute_tolerance(subject, expected))
