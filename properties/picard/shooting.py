"""The least-squares problem of identification: its residuals, its linearisation, and the rejection of a misfit."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from math import ceil, isclose

import numpy as np

from fnocheck.reference.picard.exponential_rules import ExponentialRule
from fnocheck.reference.picard.fft_scheme import FourierModes
from fnocheck.reference.picard.fitting import evaluate_spline
from fnocheck.reference.picard.operators import SECTION_7, UNSCALED, BoxLaplacian, OperatorConfig, Scaling

from ..engine.claim import claim
from ..engine.measurements import Array, Equality, Inequality, checked, compare_output, sup
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from .batch_cases import create_fields, create_noise, create_scaling
from .cases import THREE
from .spline_fit import SOURCE

_LIMITS = (-1.25, 1.5)
_COEFFICIENTS = np.array([1.0, -0.5, 0.75, -1.0])
_HORIZON = 0.25
_STEP_COUNT = 12
_WINDOW_COUNT = 10
_DIFFERENCE_STEP = 2.0**-24


@dataclass(frozen=True, kw_only=True)
class ShootingCase:
    """Ten windows with noise as their targets, from `trajectory_count` trajectories.

    Attributes:
        rates: the diffusion coefficient of each axis.
        has_points: whether each time is observed at one point, and not on the grid.
        has_differences: whether the Laplacian is that of central differences.
    """

    grid: tuple[int, ...]
    rates: tuple[float, ...]
    trajectory_count: int
    linear: OperatorConfig = SECTION_7
    scaling: Scaling = UNSCALED
    has_points: bool = False
    has_differences: bool = False


@lru_cache(maxsize=8)
def _linearise_case(case: ShootingCase) -> tuple[list[Array], float, Array, Array]:
    """Return the windows, their mean squared change, the residuals, and the Jacobian, (windows, parameters, values)."""
    modes = FourierModes(case.linear, case.grid, scaling=case.scaling)
    u0 = create_fields((_WINDOW_COUNT,), case.grid, 1, 0)
    times = np.outer(np.linspace(0.75, 1, _WINDOW_COUNT), [0.55 * _HORIZON, _HORIZON])
    points = np.abs(create_noise((*times.shape, len(case.grid)), 1))
    waves = modes.wavenumbers * (2 if modes.is_periodic else 1) * np.pi / modes.lengths
    if case.has_differences:
        spacings = modes.lengths / case.grid
        waves = np.sinc(waves * spacings / (2 * np.pi)) * waves

    def observe_states(states: Array) -> Array:
        return modes.evaluate(states, points) if case.has_points else modes.invert(states)

    def predict_targets(parameters: Array) -> Array:
        coefficients, rates = np.split(parameters, [len(_COEFFICIENTS)])
        rule = ExponentialRule(
            np.square(waves) @ rates,
            lambda _, state: modes.transform(evaluate_spline(_LIMITS, coefficients, modes.invert(state))),
            _HORIZON,
            _STEP_COUNT,
        )
        return observe_states(rule.interpolate(*rule.run_krogstad(modes.transform(u0)), times))

    parameters = np.concatenate([_COEFFICIENTS, case.rates])
    predictions = predict_targets(parameters)
    perturbed = np.stack([predict_targets(row) for row in parameters + _DIFFERENCE_STEP * np.eye(len(parameters))], 1)
    jacobian = (perturbed - predictions[:, None]).reshape(_WINDOW_COUNT, len(parameters), -1) / _DIFFERENCE_STEP
    targets = create_noise(predictions.shape, 2)
    trajectories = 5 * (np.arange(_WINDOW_COUNT) % case.trajectory_count)
    windows = [u0, times, targets, trajectories, np.zeros(_WINDOW_COUNT), *[points * modes.lengths] * case.has_points]
    change = np.square(targets - observe_states(modes.transform(u0)[:, None])).mean()
    return windows, change, targets - predictions, jacobian


@claim(
    id="picard.shooting",
    family=Family.GENERALIZATION,
    kind="agreement",
    source=SOURCE,
    statement="The residuals of a candidate equation are those of Krogstad's rule, with its own diffusion coefficient "
    "on each axis. The Gram matrix of each fold is that of the residuals' derivatives, up to the error of a midpoint "
    "rule. With four trajectories or more, each fold consists of entire trajectories.",
    hypotheses="The oracle takes its derivatives by finite differences. The tolerance of an entry of a Gram matrix, "
    "relative to the norms of its two columns, is 1/n² for n time steps.",
    needs=("linearise_shooting", "with_linear"),
    pinned=(
        ShootingCase(
            grid=(4, 5), rates=(0.5, 1.5), trajectory_count=4, scaling=Scaling(create_scaling(2).torus_lengths)
        ),
        ShootingCase(
            grid=(5,),
            rates=(0.25,),
            trajectory_count=3,
            linear=OperatorConfig(BoxLaplacian((THREE,), dirichlet=False)),
            has_points=True,
            has_differences=True,
        ),
    ),
    precision="float64",
)
def check_shooting(subject: BuiltInSubject, case: ShootingCase) -> Iterator[Inequality]:
    windows, change, residuals, jacobian = _linearise_case(case)
    actual_change, actual_residuals, grams = subject.with_linear(case.linear, case.scaling).linearise_shooting(
        windows, (case.rates, _LIMITS, _COEFFICIENTS), _STEP_COUNT, case.has_differences
    )
    yield Inequality("the mean squared change", abs(actual_change - change), 1e-12 * change)
    yield compare_output("the residuals", actual_residuals, residuals, 1e-12 * sup(residuals))
    fold_count = case.trajectory_count if case.trajectory_count >= 4 else 8
    columns = np.concatenate([jacobian, residuals.reshape(_WINDOW_COUNT, 1, -1)], axis=1)
    window_grams = columns @ columns.mT
    expected = np.array([window_grams[fold::fold_count].sum(axis=0) for fold in range(fold_count)])
    norms = np.sqrt(expected.sum(axis=0).diagonal() / fold_count)
    errors = (checked(grams, expected.shape) - expected) / np.outer(norms, norms)
    yield Inequality("the Gram matrices", sup(errors), _STEP_COUNT**-2)


@dataclass(frozen=True)
class StepCountCase:
    """u0 = 3 + cos(2x) under F = slope u and diffusion `rate`, up to T = 1/4."""

    slope: float
    rate: float


@claim(
    id="picard.shooting_steps",
    family=Family.GENERALIZATION,
    kind="identity",
    source=SOURCE,
    statement="A candidate equation is solved with the fewest steps h, from 8 to 256, for which h·Lip F ≤ 1/2. Up to "
    "32 steps, h also resolves the mean decay rate λ of the initial states: hλ ≤ 1. At the smallest admissible rate, "
    "no mode decays by more than 10⁻⁵.",
    hypotheses="F is linear, and the initial state has one mode besides its mean.",
    needs=("get_shooting_resolution",),
    pinned=tuple(StepCountCase(*pair) for pair in ((1, 1), (-81, 1), (999, 1), (1, 20.5), (1, 99), (81, 99))),
    precision="float64",
)
def check_shooting_steps(subject: BuiltInSubject, case: StepCountCase) -> Iterator[Equality]:
    u0 = 3 + np.cos(4 * np.pi * np.arange(7) / 7)[None]
    windows = [u0, np.array([[_HORIZON / 2, _HORIZON]]), np.zeros((1, 2, 7)), np.zeros(1, int), np.zeros(1)]
    equation = ((case.rate,), (0, 1), case.slope * np.arange(-1.0, 3))
    actual, min_rate = subject.get_shooting_resolution(windows, equation)
    yield Equality("the decay of mode 3 at the smallest rate is 1e-5", isclose(9 * min_rate * _HORIZON, 1e-5), True)
    required = max(2 * abs(case.slope) * _HORIZON, min(4 * case.rate * _HORIZON, 32))
    yield Equality("the number of steps", actual, int(np.clip(ceil(required), 8, 256)))


_TERMS: dict[str, Callable[[float, Array], Array]] = {
    "none": lambda t, d: 0 * d[0],
    "u_x": lambda t, d: d[1],
    "u u_x": lambda t, d: d[0] * d[1],
    "u_x^2": lambda t, d: d[1] ** 2,
    "u_xx": lambda t, d: d[2],
    "(u u_x)_x": lambda t, d: d[0] * d[2] + d[1] ** 2,
    "(u^2 u_x)_x": lambda t, d: d[0] ** 2 * d[2] + 2 * d[0] * d[1] ** 2,
    "u_xxx": lambda t, d: d[3],
    "u_xxxx": lambda t, d: d[4],
    "t u": lambda t, d: (t - _HORIZON / 2) * d[0],
    "mean": lambda t, d: d[0].mean(axis=1, keepdims=True) + 0 * d[0],
    "forcing": lambda t, d: np.cos(10 * np.pi * np.arange(d.shape[-1]) / d.shape[-1]) + 0 * d[0],
}
"""Each takes the time and the derivatives of u of orders 0 to 4, (5, windows, points)."""


@dataclass(frozen=True)
class MisfitCase:
    """The data solve u_t = u_xx / 4 + u + strength term, and the candidate equation has neither `term` nor noise.

    Attributes:
        cause: a part of the message with which the candidate must be rejected, or None if it must be accepted.
        wavenumbers: those of the initial states.
        noise: the half-width of the uniform noise on the targets.
        jump: the height of a ramp that is added to the targets, which is not periodic.
    """

    term: str
    strength: float
    cause: str | None
    wavenumbers: tuple[int, ...] = (0, 1, 2)
    noise: float = 1e-3
    jump: float = 0


@lru_cache(maxsize=32)
def _create_misfit_windows(case: MisfitCase) -> list[Array]:
    modes = FourierModes(SECTION_7, (24,), cutoff=6)
    waves = modes.wavenumbers[:, 0]
    weights = np.isin(np.abs(waves), case.wavenumbers) * np.where(waves == 0, 0.25, 1)
    u0 = modes.invert(modes.transform(create_fields((8,), (24,), 1, 0)) * weights)
    u0 = u0 / sup(u0)
    symbols = (1j * waves) ** np.arange(5)[:, None, None]

    def compute_forcing(time: float, state: Array) -> Array:
        return state + case.strength * modes.transform(_TERMS[case.term](time, modes.invert(symbols * state)))

    states, _ = ExponentialRule(modes.eigenvalues / 4, compute_forcing, _HORIZON, 6).run_krogstad(modes.transform(u0))
    targets = modes.invert(states[2::2].swapaxes(0, 1))
    targets = targets + case.noise * create_noise(targets.shape, 1) + case.jump * np.linspace(-0.5, 0.5, 24)
    return [u0, np.tile(np.arange(1, 4) * _HORIZON / 3, (8, 1)), targets, np.arange(8), np.zeros(8)]


@claim(
    id="picard.misfit_causes",
    family=Family.GENERALIZATION,
    kind="identity",
    source=SOURCE,
    statement="An equation is accepted for its own data, also with noise or a negligible further term. It is rejected, "
    "with the name of the cause, for data with another diffusion coefficient, with a term outside the "
    "model, with a jump at the boundary, or with too little information.",
    hypotheses="The candidate is the true equation without the further term, so the iteration is not checked.",
    needs=("get_misfit",),
    pinned=(
        MisfitCase("none", 0, None, noise=0.03),
        MisfitCase("u_x", 0.005, None),
        MisfitCase("u u_x", 0.3, "nonlinear advection"),
        MisfitCase("u_x^2", 0.3, "a gradient term"),
        MisfitCase("u_xx", 0.1, "another diffusion"),
        MisfitCase("(u u_x)_x", 0.1, "such as (u u_x)_x"),
        MisfitCase("(u^2 u_x)_x", 0.3, "such as (u^2 u_x)_x"),
        MisfitCase("u_xxx", 0.05, "dispersion"),
        MisfitCase("u_xxxx", -0.03, "a fourth-order term", wavenumbers=(0, 1, 2, 3)),
        MisfitCase("t u", 8, "changes with time"),
        MisfitCase("mean", 0.5, "a nonlocal term"),
        MisfitCase("forcing", 0.3, "of their change unexplained"),
        MisfitCase("none", 0, "not periodic along spatial axis 1", jump=0.25),
        MisfitCase("none", 0, "explains almost nothing", noise=1),
        MisfitCase("none", 0, "do not determine F", wavenumbers=(1,), noise=0.01),
        MisfitCase("none", 0, "do not separate diffusion from F", wavenumbers=(1,), noise=1e-6),
    ),
    precision="float64",
)
def check_misfit_causes(subject: BuiltInSubject, case: MisfitCase) -> Iterator[Equality]:
    identity_coefficients = np.linspace(-2, 2.5, 7)
    equation = ((0.25,), (-1.25, 1.75), identity_coefficients)
    message = subject.get_misfit(_create_misfit_windows(case), equation, is_rate_free=case.term != "u_xx")
    is_expected = case.cause is not None and case.cause in (message or "")
    yield Equality("the cause of the rejection", case.cause if is_expected else message, case.cause)
