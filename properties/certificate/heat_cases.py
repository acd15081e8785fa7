"""Predictions for the heat equation whose errors are known, from closed-form, manufactured and computed solutions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

import numpy as np
import sympy
from hypothesis import strategies as st

from fnocheck.reference import parse
from fnocheck.reference.picard.method_of_lines import RELATIVE_ACCURACY, compute_trajectory

from ..engine.measurements import Array
from .series import draw_series, enclose_norm, evaluate_series

SOURCE = "The residual bounds of docs/heat-certificate.md"

type Norm = Literal["l2", "sup"]
type SolutionKind = Literal["linear", "rational", "logarithm", "bistable", "cubic", "sine"]

_NORMS: tuple[Norm, ...] = ("l2", "sup")
_KINDS: tuple[SolutionKind, ...] = ("linear", "rational", "logarithm", "bistable", "cubic", "sine")

_COMPUTED_REACTIONS = {"cubic": "u - u^3", "sine": "sin(2*u)"}
_MAX_SLOPES = {"linear": 0.5, "bistable": 0.0, "cubic": 1.0, "sine": 2.0}


@dataclass(frozen=True)
class RolloutCase:
    """A solution, and a prediction that differs from it by white noise and by the modes that its grid omits.

    Attributes:
        kind: "linear" is F = u / 2 + 1 from white noise. "rational" and "logarithm" are the steady states
            1 / (1 + cos(p) / a) and log(1 + cos(p) / a) in p = x + y + z, for which F is manufactured. "bistable" is
            F = u - u^3 from the constant 3/2. "cubic" and "sine" come from the method of lines, from random data.
        grid: the number of points along each axis.
        steps: the differences of the times, which start at `initial_time`.
        error: the largest value of the noise on the grid.
        rates: the decay rate of the first mode along each axis. The method of lines has only the rate 1.
    """

    kind: SolutionKind
    grid: tuple[int, ...]
    steps: tuple[float, ...] = (0.125,)
    error: float = 1e-3
    norm: Norm = "l2"
    rates: tuple[float, float, float] = (1.0, 1.0, 1.0)
    initial_time: float = 0.0
    seed: int = 0


@dataclass(frozen=True)
class Rollout:
    """The arguments of a certificate, and `errors`, (times - 1, 2): bounds on the error after the initial time."""

    reaction: sympy.Expr
    rates: tuple[float, ...]
    u: Array
    times: list[float]
    errors: Array


def create_rollout(case: RolloutCase) -> Rollout:
    """Return the prediction of `case`, with bounds on its error that include the inaccuracy of the solution."""
    random = np.random.RandomState(case.seed)
    times = list(accumulate(case.steps, initial=case.initial_time))
    elapsed_times = np.array(times) - times[0]
    rates = (1.0,) * len(case.grid) if case.kind in _COMPUTED_REACTIONS else case.rates[: len(case.grid)]
    reaction, solution = _create_solution(case, random, rates, elapsed_times)
    # |F'| is at most 3 times the first mode's rate for the manufactured solutions.
    accuracies = 4 * RELATIVE_ACCURACY * np.exp(_MAX_SLOPES.get(case.kind, 3 * sum(rates)) * elapsed_times)
    shape = [size // 2 * 2 + 1 for size in case.grid]
    states = [evaluate_series(resize_modes(solution[0], shape), case.grid).real]
    errors = []
    for state, accuracy in zip(solution[1:], accuracies[1:], strict=True):
        resolved = resize_modes(resize_modes(state, [(size - 1) // 2 * 2 + 1 for size in case.grid]), shape)
        prediction = resolved + case.error * _draw_real_series(random, case.grid, 0)
        states.append(evaluate_series(prediction, case.grid).real)
        lower, upper = enclose_norm(resize_modes(prediction, state.shape) - state, case.norm)
        errors.append((lower - accuracy, upper + accuracy))
    return Rollout(reaction, rates, np.array(states), times, np.array(errors))


def resize_modes(coefficients: Array, shape: Sequence[int]) -> Array:
    """Return centred `coefficients` truncated, or padded with zeros, to the odd sizes in `shape`."""
    changes = [(new - old) // 2 for new, old in zip(shape, coefficients.shape, strict=True)]
    padded = np.pad(coefficients, [(max(0, change),) * 2 for change in changes])
    return padded[
        tuple(slice(max(0, -change), max(0, -change) + size) for change, size in zip(changes, shape, strict=True))
    ]


def integrate_modes(reaction: sympy.Expr, initial: Array, times: Sequence[float], mode_count: int) -> Array:
    """Return the centred coefficients at `times` by the method of lines, with an odd `mode_count` along each axis."""
    values = evaluate_series(initial, (mode_count,) * initial.ndim).real
    function = sympy.lambdify("u", reaction, "numpy")
    states = compute_trajectory(values, lambda u: function(u) + 0 * u, times, None, None)
    return np.fft.fftshift(states, axes=tuple(range(1, states.ndim)))


def _create_solution(
    case: RolloutCase, random: np.random.RandomState, rates: tuple[float, ...], times: Array
) -> tuple[sympy.Expr, Sequence[Array]]:
    """Return F, and the centred coefficients of the solution at `times`."""
    shape = [size // 2 * 2 + 1 for size in case.grid]
    one = resize_modes(np.ones((1,) * len(shape), dtype=complex), shape)
    if case.kind in _COMPUTED_REACTIONS:
        reaction = parse(_COMPUTED_REACTIONS[case.kind], ["u"])
        initial = _draw_real_series(random, case.grid, 2) / 2
        return reaction, list(integrate_modes(reaction, initial, list(times), 10 * max(case.grid) + 1))
    if case.kind == "bistable":
        return parse("u - u^3", ["u"]), [one / math.sqrt(1 - 5 / 9 * math.exp(-2 * time)) for time in times]
    if case.kind == "linear":
        wavenumbers = np.ix_(*(np.arange(size) - size // 2 for size in shape))
        exponents = 0.5 - sum(rate * k**2 for rate, k in zip(rates, wavenumbers, strict=True))
        shifted = _draw_real_series(random, case.grid, 0) + 2 * one
        return parse("u/2 + 1", ["u"]), [shifted * np.exp(exponents * time) - 2 * one for time in times]

    # The coefficients decay like ratio^|k|, and those beyond the grid are below 2^-42.
    degree = (min(case.grid) - 1) // 2
    ratio = sympy.Rational(1, 2 ** max(3, math.ceil(42 / (degree + 1))))
    a = (ratio + 1 / ratio) / 2
    u = sympy.Symbol("u")
    orders = np.abs(np.arange(-degree, degree + 1))
    if case.kind == "rational":
        reaction = u - 3 * u**2 + 2 * (1 - a**-2) * u**3
        diagonal = (-float(ratio)) ** orders / math.sqrt(1 - a**-2)
    else:
        reaction = sympy.exp(-u) - (1 - a**-2) * sympy.exp(-2 * u)
        diagonal = np.where(orders, -((-float(ratio)) ** orders) / np.maximum(orders, 1), -math.log1p(ratio**2))
    state = np.zeros((len(orders),) * len(shape), dtype=complex)
    state[np.diag_indices(len(orders), len(shape))] = diagonal
    return sum(map(sympy.Rational, rates)) * reaction, [resize_modes(state, shape)] * len(times)


def _draw_real_series(random: np.random.RandomState, grid: Sequence[int], decay: float) -> Array:
    """Return a real polynomial that interpolates its own values on `grid`, the largest of which is 1 in magnitude."""
    coefficients = draw_series(random, grid, decay)
    coefficients = coefficients + np.flip(coefficients).conj()
    return np.asarray(coefficients / np.abs(evaluate_series(coefficients, grid)).max())


@st.composite
def draw_rollout_case(draw: st.DrawFn) -> RolloutCase:
    """Draw a case with an error from 1e-6 to 1e-1. Only a linear solution is stiff, since the others are unstable."""
    kind = draw(st.sampled_from(_KINDS))
    dim = 1 if kind in _COMPUTED_REACTIONS else draw(st.integers(1, 3))
    rates = st.sampled_from([0.01, 1.0, 300.0] if kind == "linear" else [0.125, 0.5, 1.0])
    return RolloutCase(
        kind,
        tuple(draw(st.integers(3, (12, 8, 5)[dim - 1])) for _ in range(dim)),
        tuple(draw(st.lists(st.sampled_from([0.001, 0.0625, 0.2]), min_size=1, max_size=3))),
        10.0 ** -draw(st.integers(1, 6)),
        draw(st.sampled_from(_NORMS)),
        (draw(rates), draw(rates), draw(rates)),
        draw(st.sampled_from([0.0, -3.0, 1000.1])),
        draw(st.integers(0, 2**16)),
    )
