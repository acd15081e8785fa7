"""Encloses one value of the solution, by validating a run of the general solver with `HeatEnclosure`."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import sympy
from flint import acb, arb, arb_mat

from ..analyticity import bound_interpolation_error
from ..balls import Balls, compile_expression, compute_max_abs, extract_midpoints, to_ball_matrix, use_precision
from ..certificates.heat import HeatEnclosure
from ..certificates.series import Series, compute_exponent
from ..errors import AccuracyError
from .collocation import CollocationRun
from .problem import Problem

MAX_WORD_COUNT = 2**26
"""The limit on the total size of the products in one proof, in 64-bit words."""

MAX_INITIAL_POINT_COUNT = 2**18


def enclose_value(problem: Problem, at: Sequence[sympy.Expr], time: sympy.Expr, run: CollocationRun) -> arb:
    """Return a ball that contains the limit of the iterates of `problem` at the point `at` and at `time`.

    Its radius is about the accuracy of `run`, times the factor by which the equation can amplify an error.

    Raises:
        AccuracyError: if the proof fails or exceeds a limit.
    """
    with use_precision(run.bits + 64):
        tolerance = arb(10) ** -run.digits
        initial = _enclose_initial_data(compile_expression(problem.u0, run.variables), run)
        rates = [arb(1)] * len(run.variables)
        enclosure = HeatEnclosure(problem.nonlinearity, rates, initial, problem.cutoff, MAX_WORD_COUNT)
        horizon = compile_expression(time, ())()
        if problem.nonlinearity == 0:
            solution = _apply_semigroup(enclosure.enclose_state(), horizon)
        else:
            to_series = _invert_vandermonde(run.nodes)
            for level, states in run.slabs:
                budget = tolerance * compute_max_abs(states)
                if not 1e-280 < budget < 1e280:
                    raise AccuracyError("the solution is too small or too large for the approximation of F")
                coefficients = extract_midpoints(to_series * to_ball_matrix(states.reshape(len(states), -1)))
                exponent = compute_exponent(budget / (states.size * len(states) ** 2))
                v = Series.from_balls(_convert_to_exponentials(coefficients.reshape(states.shape)), exponent)
                enclosure.advance(v.truncate(budget / 256).get_midpoint(), horizon / 2**level, budget)
            solution = enclosure.enclose_state()
        point = [compile_expression(at[problem.variables.index(name)], ())() for name in run.variables]
        return solution.evaluate_at_point(point)


def _enclose_initial_data(function: Callable[..., Any], run: CollocationRun) -> Series:
    """Enclose an analytic function by its interpolant on `run.initial_grid`, with a bound on the difference.

    Interpolation along one axis of n points has a norm of at most sqrt(n), so the axes' errors add up with that factor.
    """
    grid = [size + 2 for size in run.initial_grid]
    if math.prod(grid) > MAX_INITIAL_POINT_COUNT:
        raise AccuracyError(f"u0 needs {math.prod(grid)} points, above the limit of {MAX_INITIAL_POINT_COUNT}")
    axes = [np.array([2 * arb.pi() * index / size for index in range(size)], dtype=object) for size in grid]
    balls = np.broadcast_to(np.asarray(function(*np.ix_(*axes)), dtype=object), grid)
    magnitude = compute_max_abs(balls)
    if not magnitude.is_finite():
        raise AccuracyError("u0 is not finite on its grid")
    error = arb(0)
    for axis, size in enumerate(grid):
        lines = np.moveaxis(balls, axis, -1)
        spectra = np.array([acb.dft(line) for line in lines.reshape(-1, size).tolist()], dtype=object) / size
        balls = np.moveaxis(np.roll(spectra, size // 2, axis=1).reshape(lines.shape), -1, axis)
        error += arb(math.prod(grid[:axis])).sqrt() * bound_interpolation_error(
            function, len(grid), axis, size // 2, run.digits
        )
    series = Series.from_balls(balls[None], compute_exponent(magnitude) - run.bits - 32)
    return Series(series.values, series.exponent, series.radius + error)


def _apply_semigroup(series: Series, time: arb) -> Series:
    """Enclose the solution of the linear equation, whose semigroup does not increase the radius."""
    eigenvalues = sum(np.ix_(*(np.arange(-degree, degree + 1) ** 2 for degree in series.degrees)))
    decays = np.frompyfunc(lambda eigenvalue: (-eigenvalue * time).exp(), 1, 1)(eigenvalues)
    result = Series.from_balls(series.convert_to_balls() * decays, series.exponent)
    return Series(result.values, result.exponent, result.radius + series.radius)


def _invert_vandermonde(nodes: Balls) -> arb_mat:
    """Return an approximate map from the values at `nodes` in [0, 1] to Chebyshev coefficients."""
    matrix = arb_mat([[(2 * node - 1).chebyshev_t(order).mid() for order in range(len(nodes))] for node in nodes])
    return matrix.solve(matrix**0, algorithm="approx").mid()


def _convert_to_exponentials(coefficients: Balls) -> Balls:
    """Map the coefficients of 1, cos x, sin x, cos 2x, ... along each axis after the first to centred complex ones."""
    for axis in range(1, coefficients.ndim):
        planes = np.moveaxis(coefficients, axis, 0)
        even = planes[1::2] / 2
        odd = planes[2::2] * acb(0, 0.5)
        coefficients = np.moveaxis(np.concatenate([(even + odd)[::-1], planes[:1], even - odd]), 0, axis)
    return coefficients
