"""The thresholds at which each stage of the check of a fit rejects the data."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from fnocheck.core.causes import Cause
from fnocheck.core.errors import ViolationError

from ..engine.claim import claim
from ..engine.measurements import Array, Equality
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from .batch_cases import create_noise
from .spline_fit import SOURCE
from .thresholds import HYPOTHESES, ThresholdCase, compare_decisions

_threshold_claim = partial(
    claim, family=Family.GENERALIZATION, kind="identity", source=SOURCE, hypotheses=HYPOTHESES, precision="float64"
)


@dataclass(frozen=True)
class ResidualSizeCase(ThresholdCase):
    """Two windows with the targets 9 ± `spread`, and the residuals `residual` and -`residual` / 2."""

    residual: float = 0
    spread: float = 0.03
    change: float = 0.7
    noise_power: float = 0.002


@_threshold_claim(
    id="picard.misfit_residual",
    statement="A fit is rejected if its mean squared residual exceeds a quarter of both the data's mean squared change "
    "and their variance, or if it exceeds 1.5 times the noise by more than 1% of that change.",
    needs=("get_residual_misfit",),
    pinned=(
        ResidualSizeCase("residual", 0.3),
        ResidualSizeCase("residual", 2, noise_power=9),
        ResidualSizeCase("residual", 4, spread=3, noise_power=99),
    ),
)
def check_misfit_residual(subject: BuiltInSubject, case: ResidualSizeCase) -> Iterator[Equality]:
    def get_expected(case: ResidualSizeCase) -> str | None:
        power = np.mean(np.square(_create_residual_windows(case)[1]))
        if 4 * power > max(case.change, case.spread**2):
            return "explains almost nothing"
        return "of their change unexplained" if power > 1.5 * case.noise_power + case.change / 100 else None

    def get_actual(case: ResidualSizeCase) -> str | None:
        return subject.get_residual_misfit(_create_residual_windows(case)[0], case.change, case.noise_power)

    yield from compare_decisions(case, get_actual, get_expected)


def _create_residual_windows(case: ResidualSizeCase) -> tuple[dict[str, Array], Array]:
    """Return the windows, and their residuals under the subject's stub, which predicts the square of the input."""
    residuals = np.array([[case.residual], [-case.residual / 2]])
    targets = 9 + np.array([[case.spread], [-case.spread]], dtype=float)
    return {"inputs": np.sqrt(targets - residuals), "targets": targets}, residuals


@dataclass(frozen=True)
class ReactionErrorCase(ThresholdCase):
    """F(u) = `offset` + `slope` u on [`low`, `high`], with the standard error `error` (2 + u)."""

    low: float = -0.5
    high: float = 0.75
    offset: float = 0
    slope: float = 3
    error: float = 1e-4
    change: float = 0.3
    horizon: float = 0.7


@_threshold_claim(
    id="picard.misfit_reaction",
    statement="The size of F is its root mean square, and at least a tenth of the data's rate of change. F is rejected "
    "if its median standard error exceeds 20% of that size and moves u by 1% of its range over a window, or if 0 is in "
    "the range and |F(0)| exceeds both 4% of the size and five standard errors.",
    needs=("get_reaction_misfit",),
    pinned=(
        ReactionErrorCase("error", 1),
        ReactionErrorCase("error", 1, slope=0.01, change=3),
        ReactionErrorCase("error", 9, change=1e-4, horizon=0.01),
        ReactionErrorCase("offset", 1),
        ReactionErrorCase("offset", -1, error=0.03),
        ReactionErrorCase("offset", 1, low=0),
        ReactionErrorCase("offset", 1, high=0),
        ReactionErrorCase("low", 0.25, offset=1),
        ReactionErrorCase("high", -0.25, offset=1),
    ),
)
def check_misfit_reaction(subject: BuiltInSubject, case: ReactionErrorCase) -> Iterator[Equality]:
    def get_expected(case: ReactionErrorCase) -> str | None:
        u = np.linspace(case.low, case.high, 9)
        size = np.sqrt(max(np.mean((case.offset + case.slope * u) ** 2), case.change / (10 * case.horizon) ** 2))
        if case.error * (2 + np.median(u)) > max(size / 5, np.ptp(u) / (100 * case.horizon)):
            return "do not determine F"
        has_source = case.low * case.high <= 0 and abs(case.offset) > max(size / 25, 5 * (2 * case.error))
        return "a source term" if has_source else None

    def get_actual(case: ReactionErrorCase) -> str | None:
        centres = case.low + (case.high - case.low) * np.arange(-1, 4) / 2
        spline = ((case.low, case.high), case.offset + case.slope * centres)
        deviations = np.outer([0.6, -0.8], [*case.error * (2 + centres), 9])
        return subject.get_reaction_misfit(spline, deviations, change=case.change, horizon=case.horizon)

    yield from compare_decisions(case, get_actual, get_expected)


@dataclass(frozen=True)
class SeparationCase(ThresholdCase):
    """A Jacobian with four B-splines, one further term, two rates and the residual.

    Attributes:
        ties: the axes that share each free rate, as rows of 0 and 1.
        independent_part: the size of the part of the last rate's column that is no combination of the B-splines.
        spline_scale: a factor on the first B-spline's column.
    """

    ties: tuple[tuple[int, int], ...] = ((1, 0), (0, 1))
    independent_part: float = 1e-3
    spline_scale: float = 1


def _create_jacobian(case: SeparationCase) -> Array:
    jacobian = create_noise((12, 8), 0)
    jacobian[:, 6] = jacobian[:, :4].sum(axis=1) + case.independent_part * jacobian[:, 6]
    jacobian[:, 0] *= case.spline_scale
    return jacobian


@_threshold_claim(
    id="picard.misfit_separation",
    statement="A fit is rejected if the B-splines explain more than 99.8% of the squared response to any free rate. "
    "Their singular values below 10⁻⁵ of the largest do not count.",
    needs=("get_separation_misfit",),
    pinned=(
        SeparationCase("independent_part", 1),
        SeparationCase("independent_part", 1, ties=((0, 1),)),
        SeparationCase("spline_scale", 1e-2, spline_scale=1e-7),
    ),
)
def check_misfit_separation(subject: BuiltInSubject, case: SeparationCase) -> Iterator[Equality]:
    ties = np.array(case.ties, dtype=float).T

    def get_expected(case: SeparationCase) -> str | None:
        jacobian = _create_jacobian(case)
        responses = jacobian[:, 5:7] @ ties
        errors = responses - jacobian[:, :4] @ np.linalg.lstsq(jacobian[:, :4], responses, rcond=1e-5)[0]
        is_explained = np.square(errors).sum(axis=0) < 0.002 * np.square(responses).sum(axis=0)
        return "do not separate" if is_explained.any() else None

    def get_actual(case: SeparationCase) -> str | None:
        jacobian = _create_jacobian(case)
        return subject.get_separation_misfit(jacobian.T @ jacobian, ties, 4)

    yield from compare_decisions(case, get_actual, get_expected)


@dataclass(frozen=True)
class PeriodicityCase(ThresholdCase):
    """Fields and residuals that are noise plus a profile along the last axis of `grid`.

    Attributes:
        jump: the amplitude of a cubic in the fields, which is not periodic.
        peak: the residuals at the two ends, from which they decay exponentially.
        has_points: whether the targets are at points, so that only the initial states show the jump.
    """

    grid: tuple[int, ...] = (4, 26)
    jump: float = 0
    peak: float = 0
    change: float = 0.7
    has_points: bool = False


def _create_periodicity_data(case: PeriodicityCase) -> tuple[Array, Array]:
    """Return the fields, (5, *grid), and the residuals, (5, 3, *grid).

    The fields also have a ramp along the batch and along an axis of up to four points, neither of which is a cause.
    """
    indices = np.arange(case.grid[-1])
    fields = create_noise((5, *case.grid), 0) / 100 + case.jump * np.linspace(-1, 1, len(indices)) ** 3
    residuals = create_noise((5, 3, *case.grid), 1) / 100
    residuals += case.peak * np.exp(-np.minimum(indices, indices[::-1]) / 2)
    fields += np.arange(5).reshape(5, *[1] * len(case.grid))
    if case.grid[0] <= 4:
        fields += np.arange(case.grid[0])[:, None]
    return fields, residuals


def _compute_wall_powers(values: Array, margin: int) -> tuple[float, float]:
    """Return the mean square at the ends of the last axis, and its maximum at `margin` or more points from them."""
    powers = np.square(values).reshape(-1, values.shape[-1]).mean(axis=0)
    distances = np.minimum(np.arange(len(powers)), np.arange(len(powers))[::-1])
    return powers[distances == 0].mean(), powers[distances >= margin].max()


@_threshold_claim(
    id="picard.misfit_periodicity",
    statement="Data on a torus are rejected if, along an axis of five points or more, the power of their second "
    "differences at the ends exceeds 4 times its interior maximum. On a grid, the residuals' power at the ends must "
    "also exceed 0.1% of the data's change. That power suffices alone if it exceeds, by 1% of the change, 3 times its "
    "maximum at 1/8 of the axis, and at least two points, from the ends.",
    needs=("get_periodicity_misfit",),
    pinned=(
        PeriodicityCase("jump", 1, has_points=True),
        PeriodicityCase("jump", 1, grid=(3, 6), has_points=True),
        PeriodicityCase("jump", 1, grid=(5,), has_points=True),
        PeriodicityCase("jump", 1, peak=0.05),
        PeriodicityCase("peak", 0.05, jump=1),
        *(PeriodicityCase("peak", 1, grid=(point_count,)) for point_count in (9, 24, 31)),
    ),
)
def check_misfit_periodicity(subject: BuiltInSubject, case: PeriodicityCase) -> Iterator[Equality]:
    dim = len(case.grid)

    def get_expected(case: PeriodicityCase) -> str | None:
        fields, residuals = _create_periodicity_data(case)
        differences = np.diff(np.concatenate([fields[..., -1:], fields, fields[..., :1]], axis=-1), 2)
        wall_curvature, interior_curvature = _compute_wall_powers(differences, 1)
        wall_power, interior_power = _compute_wall_powers(residuals, max(2, case.grid[-1] // 8))
        has_kink = wall_curvature > 4 * interior_curvature and (case.has_points or wall_power > case.change / 1000)
        has_peak = not case.has_points and wall_power > 3 * interior_power + case.change / 100
        return f"not periodic along spatial axis {dim}" if has_kink or has_peak else None

    def get_actual(case: PeriodicityCase) -> str | None:
        fields, residuals = _create_periodicity_data(case)
        windows = {"targets": np.stack([0 * fields, 0 * fields, fields], axis=1)}
        if case.has_points:
            windows = {"inputs": fields, "x": np.zeros((5, 3, dim))}
        return subject.get_periodicity_misfit(("Torus", {"dim": dim}), windows, residuals, case.change)

    yield from compare_decisions(case, get_actual, get_expected)


_TERM_CAUSES = (
    "changes with time",
    "a nonlocal term",
    "advection, such as u_x",
    "such as u u_x",
    "such as u_x^2",
    "such as (u u_x)_x",
    "such as (u^2 u_x)_x",
    "dispersion",
    "a fourth-order term",
    "another diffusion, 0.75",
)
_TOTAL_ERROR = 3.5
_TARGET_COUNT = 11


@dataclass(frozen=True)
class TermCase(ThresholdCase):
    """Each alternative to the fit reduces the validation error by 1%, except the one for `_TERM_CAUSES[cause_index]`.

    Attributes:
        reduction: the fraction of the validation error that this alternative removes.
        bias: the constant that it adds to F = 3.
        is_misfit: whether the residual is already too large.
        is_periodic: whether the Gram matrices have columns for the seven local terms of each axis.
    """

    cause_index: int = 2
    reduction: float = 0.1
    bias: float = 0
    change: float = 0.7
    is_misfit: bool = False
    is_periodic: bool = True
    dim: int = 2


def _solve_columns(case: TermCase, columns: tuple[int, ...], free_rate_count: int) -> tuple[Array, Array]:
    """Return the update and the validation errors. Columns 0 to 4 are the B-splines, and 5 and 6 the global terms."""
    local_columns = np.arange(7, 7 + 7 * case.dim).reshape(case.dim, 7).T.tolist()
    alternatives = [(extra_columns, 0) for extra_columns in ([5], [6], *local_columns)] + [([], case.dim)]
    selection = (list(columns[5 + case.dim : -1]), free_rate_count)
    first_rate_column = 7 + 7 * case.dim * case.is_periodic
    required_columns = (*range(5), *range(first_rate_column, first_rate_column + case.dim + 1))
    if (*columns[: 5 + case.dim], columns[-1]) != required_columns or selection not in [*alternatives, ([], 0)]:
        raise ViolationError(f"the columns {columns} belong to no candidate term", Cause.MALFORMED)
    update = np.full(len(columns) - 1, 0.25)
    reduction = 0.01 * (selection in alternatives)
    if selection == alternatives[case.cause_index]:
        update[:5] += case.bias
        reduction = case.reduction
    return update, (1 - reduction) * _TOTAL_ERROR * np.array([0.25, 0.75])


@_threshold_claim(
    id="picard.misfit_terms",
    statement="Of free rates and the candidate terms, each on all axes, the alternative with the smallest validation "
    "error is named as the cause if it reduces that error by more than 20%, and one of these holds: the residual is "
    "too large; it changes F by more than 4%; it is not of fourth order, and explains more than 4% of the change.",
    needs=("get_term_misfit",),
    pinned=(
        *(TermCase("reduction", 0.9, cause_index=index) for index in range(len(_TERM_CAUSES)) if index != 8),
        TermCase("reduction", 0.9, cause_index=1, is_periodic=False, dim=3),
        TermCase("reduction", 0.9, cause_index=8, is_misfit=True, change=999, dim=1),
        TermCase("change", 999, reduction=0.6),
        TermCase("bias", 1, reduction=0.6, change=999),
        TermCase("bias", -1, cause_index=8, reduction=0.6),
    ),
)
def check_misfit_terms(subject: BuiltInSubject, case: TermCase) -> Iterator[Equality]:
    def get_expected(case: TermCase) -> str | None:
        cause = _TERM_CAUSES[case.cause_index]
        has_effect = case.reduction * _TOTAL_ERROR / _TARGET_COUNT > case.change / 25**2 and "fourth" not in cause
        is_relevant = case.is_misfit or abs(case.bias) > 3 / 25 or has_effect
        return cause if case.reduction > 1 / 5 and is_relevant else None

    def get_actual(case: TermCase) -> str | None:
        equation = ((0.5,) * case.dim, (-1, 2), np.full(5, 3.0))
        column_count = 8 + case.dim + 7 * case.dim * case.is_periodic
        solve_columns = partial(_solve_columns, case)
        return subject.get_term_misfit(
            equation, solve_columns, column_count, _TARGET_COUNT, case.is_misfit, change=case.change, horizon=9
        )

    yield from compare_decisions(case, get_actual, get_expected)
