"""The stages of the fit of an equation: its first guess, its refits, the choice of a Laplacian, and their order."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fnocheck.reference.picard.fitting import evaluate_spline

from ..engine.claim import claim
from ..engine.measurements import Array, Equality, Inequality, compare_output
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from .batch_cases import create_noise
from .spline_fit import SOURCE
from .thresholds import HYPOTHESES, ThresholdCase, compare_decisions

_stage_claim = partial(claim, family=Family.GENERALIZATION, source=SOURCE, precision="float64")


@dataclass(frozen=True)
class RangeCase:
    """The minimum and the maximum of the data."""

    low: float
    high: float


@_stage_claim(
    id="picard.fit_range",
    kind="identity",
    statement="The range of F is that of the data, extended to 0 if the distance to 0 is less than 2% of its width. "
    "Constant data are rejected.",
    hypotheses="The cases lie on both sides of the threshold, and on it.",
    needs=("extend_fit_range",),
    pinned=(
        *(RangeCase(distance, distance + 25) for distance in (-0.25, 0.499, 0.5, 0.501)),
        *(RangeCase(-distance - 25, -distance) for distance in (-0.25, 0.499, 0.5, 0.501)),
        RangeCase(2, 2),
    ),
)
def check_fit_range(subject: BuiltInSubject, case: RangeCase) -> Iterator[Equality]:
    limits = (case.low, case.high)
    is_near_zero = 50 * min(np.abs(limits)) < np.ptp(limits)
    expected = (min(case.low, 0), max(case.high, 0)) if is_near_zero else limits
    yield Equality("the range", subject.extend_fit_range(limits), expected if np.ptp(limits) else None)


@dataclass(frozen=True)
class FirstDurationCase(ThresholdCase):
    """33 trajectories of noise. At the five later times, `first_change` and `amplitude` (2, 3, 1, 4) are added."""

    first_change: float = 0.03
    amplitude: float = 1e-3


@_stage_claim(
    id="picard.fit_first_duration",
    kind="identity",
    statement="The first windows end at the first snapshot whose mean squared change, over the first 32 trajectories, "
    "reaches 1/36 of their variance, or else at the last snapshot. A first change below that is subtracted as noise.",
    hypotheses=HYPOTHESES,
    needs=("choose_first_duration",),
    pinned=(
        FirstDurationCase("first_change", 0.5),
        FirstDurationCase("amplitude", 0.04),
        FirstDurationCase("amplitude", 0.5, amplitude=0.04),
    ),
)
def check_fit_first_duration(subject: BuiltInSubject, case: FirstDurationCase) -> Iterator[Equality]:
    times = 0.75 + np.arange(6.0) ** 2
    initial_states = create_noise((33, 1, 3), 0)

    def create_trajectories(case: FirstDurationCase) -> Array:
        changes = np.array([0, case.first_change, *case.amplitude * np.array([2, 3, 1, 4])])
        return np.asarray(initial_states + changes[:, None])

    def get_expected(case: FirstDurationCase) -> str:
        u = create_trajectories(case)[:32]
        changes = np.square(u - u[:, :1]).mean(axis=(0, 2))
        noise = changes[1] if 36 * changes[1] < u.var() else 0
        end = min(times[36 * (changes - noise) >= u.var()], default=times[-1])
        return f"duration {end - times[0]:.6f}"

    def get_actual(case: FirstDurationCase) -> str:
        return f"duration {subject.choose_first_duration(times, create_trajectories(case)):.6f}"

    yield from compare_decisions(case, get_actual, get_expected)


@dataclass(frozen=True)
class RateScanCase:
    """The residuals vanish at the rate `best_rate`."""

    best_rate: float
    dim: int


@_stage_claim(
    id="picard.fit_first_rate",
    kind="agreement",
    statement="The first rate is the best of ten candidates, each solved with one time step and the same rate on all "
    "axes. They start at 10⁴ times the smallest admissible rate, and grow by factors of 4.",
    hypotheses="The residuals are a stub: the logarithm of each rate over the best one.",
    needs=("scan_rates",),
    pinned=(RateScanCase(1e-3, 1), RateScanCase(40, 2), RateScanCase(1e9, 3)),
)
def check_fit_first_rate(subject: BuiltInSubject, case: RateScanCase) -> Iterator[Inequality]:
    calls = []

    def compute_residuals(rates: tuple[float, ...], step_count: int) -> Array:
        calls.append([*rates, step_count])
        return np.log(np.abs(rates) / case.best_rate + 1e-300)

    rate = subject.scan_rates(case.dim, 3e-5, compute_residuals)
    candidates = np.geomspace(0.3, 0.3 * 4**9, 10)
    expected_calls = np.column_stack([*[candidates] * case.dim, np.ones(10)])
    yield compare_output("the candidates and their step counts", calls, expected_calls, 1e-9)
    yield Inequality("the rate", abs(rate - candidates[np.abs(np.log(candidates / case.best_rate)).argmin()]), 1e-9)


@dataclass(frozen=True)
class RefitCase:
    """The previous stage has windows of `duration`, and a spline whose last coefficient lies beyond the data."""

    duration: float
    last_coefficient: float


@_stage_claim(
    id="picard.fit_refit",
    kind="agreement",
    statement="A refit takes up to 8 iterations on windows of duration 2/s, and at most 8 times the previous duration. "
    "s is the 99th percentile of |F'| on the denoised inputs, and at least 1/8 of the largest slope. The denoising "
    "assumes a variance of at most twice the mean squared residual of the raw inputs.",
    hypotheses="The other stages are stubs. Each of the three limits on the duration is the smallest in one case.",
    needs=("refit_on_new_windows",),
    pinned=(RefitCase(0.7, 1), RefitCase(0.7, 99), RefitCase(0.01, 1)),
)
def check_fit_refit(subject: BuiltInSubject, case: RefitCase) -> Iterator[Inequality]:
    limits = (-1, 3)
    coefficients = np.array([2, -1, 0.5, -0.25, 0, 1, case.last_coefficient])
    inputs, denoised_inputs = create_noise((2, 3, 110), 0)
    targets = 30 * create_noise((3, 2), 1)
    windows = {"inputs": inputs, "targets": targets}
    actual = subject.refit_on_new_windows((limits, coefficients), windows, denoised_inputs, case.duration)
    slope = np.quantile(np.abs(evaluate_spline(limits, coefficients, denoised_inputs, 1)), 0.99, method="inverted_cdf")
    max_slope = np.abs(evaluate_spline(limits, coefficients, np.linspace(*limits, 17), 1)).max()
    residuals = targets - np.square(inputs).sum(axis=1, keepdims=True)
    expected = {
        "duration": min(2 / slope, 16 / max_slope, 8 * case.duration),
        "max_variance": 2 * np.square(residuals).mean(),
        "max_iterations": 8,
    }
    for name, value in expected.items():
        yield Inequality(name, abs(actual[name] - value), 1e-12 * value)


@dataclass(frozen=True)
class DifferenceCase(ThresholdCase):
    """Central differences have the validation error `error` on each of three folds.

    Attributes:
        reduction: the mean over the folds of the exact Laplacian's excess over that error.
    """

    reduction: float = 0
    error: float = 9


@_stage_claim(
    id="picard.fit_differences",
    kind="identity",
    statement="The fit selects central differences if, within four iterations, they reduce the validation error by "
    "more than two standard errors, or by more than half. It never does on an interval, or for an order other "
    "than 2.",
    hypotheses=HYPOTHESES,
    needs=("selects_central_differences",),
    pinned=(DifferenceCase("reduction", 3), DifferenceCase("reduction", 3, error=0.3)),
)
def check_fit_differences(subject: BuiltInSubject, case: DifferenceCase) -> Iterator[Equality]:
    variations = np.array([-0.25, -0.25, 0.5])

    def get_expected(case: DifferenceCase) -> str | None:
        standard_error = np.linalg.norm(variations) / len(variations)
        return "differences" if case.reduction > 2 * standard_error or case.reduction > case.error else None

    def get_actual(
        case: DifferenceCase, class_name: str = "Torus", order: float = 2, iteration_count: int = 4
    ) -> str | None:
        errors = np.full(3, float(case.error))
        operator = (class_name, {"order": order})
        is_selected = subject.selects_central_differences(
            operator, errors + case.reduction + variations, errors, iteration_count
        )
        return "differences" if is_selected else None

    yield from compare_decisions(case, get_actual, get_expected)
    for class_name, order in (("Interval", 2), ("Torus", 1.5), ("Torus", 4)):
        decision = get_actual(case.replace_parameter(case.limit), class_name, order)
        yield Equality(f"the decision for {class_name}(order={order})", decision, None)
    decision = get_actual(case.replace_parameter(case.limit), iteration_count=5)
    yield Equality("the decision if the reduction needs five iterations", decision, None)


@dataclass(frozen=True)
class StageOrderCase:
    """The arguments of `identify_equation`, for a torus or an interval.

    Attributes:
        has_differences: whether central differences fit better.
    """

    limits: tuple[float, float]
    known_lengths: tuple[bool, ...]
    diffusion: float | None = None
    has_differences: bool = False
    is_interval: bool = False


@_stage_claim(
    id="picard.fit_stages",
    kind="agreement",
    statement="The fit starts from F = 0 on 32 intervals. Axes of known length share one rate, which a known diffusion "
    "fixes. Coarse fits on 2¹⁵ values precede one on 2¹⁷ values and its check; one more step imposes F(0) = 0 if the "
    "range contains 0. The lengths reproduce the fitted rates, and the standard errors are those of the jackknife.",
    hypotheses="The stages are stubs that record their arguments.",
    needs=("trace_fit_stages",),
    pinned=(
        StageOrderCase((-0.5, 0.75), (False, True, True)),
        StageOrderCase((0, 0.75), (True, False), diffusion=0.3, has_differences=True),
        StageOrderCase((-0.75, 0), (False, False)),
        StageOrderCase((0.25, 0.75), (False,), is_interval=True),
        StageOrderCase((-0.75, -0.25), (False,), diffusion=0.3),
    ),
)
def check_fit_stages(subject: BuiltInSubject, case: StageOrderCase) -> Iterator[Equality | Inequality]:
    dim = len(case.known_lengths)
    lengths = (3.0, 5.0, 7.0)[:dim]
    order = 4 if dim == 1 else 2
    first_rate = 0.375
    fitted_rates = (0.7, 1.3, 2.1)[:dim]
    deviations = create_noise((3, 35 + dim), 0)
    operator: tuple[str, dict[str, Any]] = ("Torus", {"dim": dim, "order": order, "lengths": lengths})
    if case.is_interval:
        operator = ("Interval", {"length": lengths[0]})
    arguments = (case.limits, case.known_lengths, case.diffusion)
    calls, results = subject.trace_fit_stages(
        operator, arguments, first_rate, fitted_rates, deviations, case.has_differences
    )

    is_known = np.array(case.known_lengths) | case.is_interval
    diffusion = 1 if case.is_interval else case.diffusion
    ties = [is_known.tolist()] * (diffusion is None and bool(is_known.any())) + np.eye(dim)[~is_known].tolist()
    rates = tuple(np.where(is_known, diffusion or first_rate, first_rate))
    first_options = {"zero_at_origin": False, "min_log_penalty": 2, "max_iterations": 12, "tolerance": 1e-2}
    last_options = {"zero_at_origin": True, "min_log_penalty": -6, "max_iterations": 1, "tolerance": math.inf}
    expected_calls = [
        ("cut", 2**15, int),
        ("fit", rates, case.limits, [0] * 35, {"ties": ties} | first_options),
        ("refit", False, 2**15, 1e-2),
        *[("refit", True, 2**15, 1e-2)] * case.has_differences,
        ("refit", case.has_differences, 2**17, 1e-4),
        ("check", {"is_grad_enabled": False}),
        *[("fit", fitted_rates, case.limits, [0] * 35, {"ties": ties} | last_options)] * (math.prod(case.limits) <= 0),
    ]
    yield Equality("the number of stages", len(calls), len(expected_calls))
    for index, (call, expected_call) in enumerate(zip(calls, expected_calls, strict=False)):
        yield Equality(f"stage {index}", call, expected_call)

    values = np.array([evaluate_spline(case.limits, row[:35], np.linspace(*case.limits, 129)) for row in deviations])
    errors = [np.linalg.norm(values) / np.sqrt(129), np.linalg.norm(deviations[:, 35]) / fitted_rates[0]]
    diffusion = diffusion or fitted_rates[is_known.argmax()]
    geometry = [*np.multiply(lengths, (diffusion / np.array(fitted_rates)) ** (1 / order)), diffusion]
    expected = np.array([*errors, *(lengths if case.is_interval else geometry)])
    yield compare_output("the standard errors, the lengths and the diffusion", results, expected, 1e-12)
