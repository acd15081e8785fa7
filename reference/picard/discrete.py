"""The discrete Picard scheme at high precision, by direct sums.

Coefficients are means over the grid nodes, and F(u) is linear between the times i T / steps. Everything else follows
Definition F.1. To be independent of the model, the sums in space run over d-dimensional eigenfunctions, without an FFT
or a factorisation by axis. In time, the forcing is written as a sum of ramps, and each is integrated against the
semigroup, without a recurrence.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from itertools import islice
from math import prod
from typing import Any

import numpy as np
import sympy
from flint import arb, arb_mat
from numpy.typing import ArrayLike, NDArray

from ..balls import (
    Balls,
    Real,
    compile_expression,
    compute_max_abs,
    extract_midpoints,
    to_ball,
    to_ball_matrix,
    to_balls,
    use_precision,
)
from ..errors import AccuracyError, InputError
from .operators import SECTION_7, OperatorConfig
from .problem import VARIABLES
from .spectra import BITS, Point, Spectrum, compute_spectrum

MAX_TABLE_ENTRIES = 2**22


@dataclass(frozen=True)
class Scheme:
    """The discretisation of one time block, which starts at t = `start`.

    The methods take `u0` as floats or balls of shape `grid`, and return arrays of balls. `nonlinearity` is an
    expression in u and optionally t, x, y and z.
    """

    grid: tuple[int, ...]
    cutoff: int
    horizon: Fraction
    steps: int
    linear: OperatorConfig = SECTION_7
    start: Fraction = Fraction(0)

    def __post_init__(self) -> None:
        max_cutoff = self.linear.compute_max_cutoff(self.grid)
        if self.cutoff > max_cutoff:
            raise InputError(f"cutoff must be at most {max_cutoff} on the grid {self.grid}, got {self.cutoff}")
        mode_count = (2 * self.cutoff + 1) ** len(self.grid)
        entry_count = mode_count * max(prod(self.grid), (self.steps + 1) ** 2)
        if entry_count > MAX_TABLE_ENTRIES:
            raise InputError(f"the tables of the sums may have {MAX_TABLE_ENTRIES} entries, but need {entry_count}")

    @property
    def spectrum(self) -> Spectrum:
        return compute_spectrum(self.linear, self.grid, self.cutoff)

    def compute_iterates(self, u0: NDArray[Any], nonlinearity: sympy.Expr, depth: int) -> list[Balls]:
        """Return u^(1), ..., u^(depth), each of shape (steps + 1, *grid)."""
        with use_precision(BITS):
            return [values for values, _ in islice(self._generate_iterates(u0, nonlinearity), depth)]

    def evaluate_queries(
        self, u0: NDArray[Any], nonlinearity: sympy.Expr, depth: int, queries: Sequence[tuple[Point, Fraction]]
    ) -> Balls:
        """Return u^(depth) at each of `queries`, which are pairs of a point and a time as a fraction of T."""
        with use_precision(BITS):
            _, sources = next(islice(self._generate_iterates(u0, nonlinearity), depth - 1, None))
            values = []
            for point, time_fraction in queries:
                rows = [
                    _compute_time_row(rate, self.horizon, self.steps, time_fraction)
                    for rate in self.spectrum.eigenvalues
                ]
                values.append(((np.transpose(rows) * sources).sum(axis=0) * self.spectrum.evaluate_modes(point)).sum())
            return np.array(values, dtype=object)

    def apply_map(self, u0: NDArray[Any], v: NDArray[np.float64], nonlinearity: sympy.Expr) -> Balls:
        """Return the Picard map (38) of `v`. Both have shape (steps + 1, *grid)."""
        with use_precision(BITS):
            return next(self._generate_iterates(u0, nonlinearity, v))[0]

    def compute_fixed_point(self, u0: NDArray[Any], nonlinearity: sympy.Expr, digits: int = 20) -> Balls:
        """Return the first iterate that differs from its predecessor by at most 10^-digits of its magnitude.

        The magnitude of `u0` is a lower limit on that scale, since the cutoff may leave only rounding errors of `u0`.
        """
        with use_precision(BITS):
            previous: Balls | int = 0
            size = compute_max_abs(to_balls(u0))
            for iterate, _ in islice(self._generate_iterates(u0, nonlinearity), 1000):
                if compute_max_abs(iterate - previous) <= max(size, compute_max_abs(iterate)) / 10**digits:
                    return iterate
                previous = iterate
        raise AccuracyError("the discrete Picard iteration did not converge in 1000 steps")

    def compute_derivative(
        self, u0: NDArray[np.float64], du0: NDArray[np.float64], nonlinearity: sympy.Expr, dF: sympy.Expr, depth: int
    ) -> Balls:
        """Return the derivative of u^(depth) along (`du0`, `dF`) to about 19 digits, by a difference of step 2^-64."""
        with use_precision(BITS):
            perturbed_u0 = to_balls(u0) + to_balls(du0) / 2**64
            perturbed_iterate = self.compute_iterates(perturbed_u0, nonlinearity + dF / 2**64, depth)[-1]
            derivative: Balls = (perturbed_iterate - self.compute_iterates(u0, nonlinearity, depth)[-1]) * 2**64
            return derivative

    def _generate_iterates(
        self, u0: NDArray[Any], nonlinearity: sympy.Expr, v: ArrayLike = 0.0
    ) -> Iterator[tuple[Balls, Balls]]:
        """Yield each iterate after `v`, with its sources: the coefficients of P_N u0, then of P_N F at each time."""
        analysis, synthesis, shells = _create_transform_matrices(self.spectrum)
        evaluate_nonlinearity = compile_expression(nonlinearity, ["u", "t", *VARIABLES[: len(self.grid)]])
        is_varying = any(symbol.name != "u" for symbol in nonlinearity.free_symbols)
        coordinates = self._create_coordinates() if is_varying else []
        initial = extract_midpoints(to_ball_matrix(to_balls(u0).reshape(1, -1)) * analysis)
        iterate = to_balls(np.broadcast_to(v, (self.steps + 1, *self.grid))).reshape(self.steps + 1, -1)
        while True:
            forcing = np.broadcast_to(
                np.asarray(evaluate_nonlinearity(iterate, *coordinates), dtype=object), iterate.shape
            )
            sources = np.concatenate([initial, extract_midpoints(to_ball_matrix(forcing) * analysis)])
            modes = np.empty_like(sources[1:])
            for eigenvalue, columns in shells.items():
                weights = _compute_time_weights(eigenvalue, self.horizon, self.steps)
                modes[:, columns] = extract_midpoints(weights * to_ball_matrix(sources[:, columns]))
            iterate = extract_midpoints(to_ball_matrix(modes) * synthesis)
            yield iterate.reshape(-1, *self.grid), sources

    def _create_coordinates(self) -> list[Balls]:
        """Return the times, of shape (steps + 1, 1), followed by each coordinate of the nodes, of shape (nodes,)."""
        times = [[to_ball(self.start + self.horizon * i / self.steps)] for i in range(self.steps + 1)]
        points = np.array([[*map(to_ball, node)] for node in self.spectrum.nodes]) * to_balls(self.spectrum.sides)
        return [np.array(times), *points.T]


@lru_cache(maxsize=64)
def _create_transform_matrices(modes: Spectrum) -> tuple[arb_mat, arb_mat, dict[Real, list[int]]]:
    """Return the analysis matrix of P_N, the synthesis matrix, and the column indices of each eigenvalue."""
    weights = np.array([to_ball(weight / len(modes.nodes)) for weight in modes.weights], dtype=object)
    shells = defaultdict(list)
    for column, eigenvalue in enumerate(modes.eigenvalues):
        shells[eigenvalue].append(column)
    return to_ball_matrix(modes.table * weights).mid(), to_ball_matrix(modes.table.T), shells


@lru_cache(maxsize=1024)
def _compute_time_weights(eigenvalue: Real, horizon: Fraction, steps: int) -> arb_mat:
    """Return the matrix of `_compute_time_row` at every time node, of shape (steps + 1, steps + 2)."""
    rows = [_compute_time_row(eigenvalue, horizon, steps, Fraction(index, steps)) for index in range(steps + 1)]
    return to_ball_matrix(np.stack(rows)).mid()


def _compute_time_row(eigenvalue: Real, horizon: Fraction, steps: int, time_fraction: Fraction) -> Balls:
    """Return the weights of u0 and of the forcing at each time node, for t = `time_fraction` T.

    They are exp(-eigenvalue t), followed by the integral over [0, t] of exp(-eigenvalue (t - s)) times each hat
    function.
    """
    step = horizon / steps
    node_index = int(time_fraction * steps)
    decay, integrals, ramps = _compute_kernel_integrals(eigenvalue, step, time_fraction * steps - node_index, steps)
    # A hat function is a second difference of ramps. The first has no left half: it is a step minus a first difference.
    active_ramps = np.concatenate([ramps[node_index::-1], np.full(steps + 1 - node_index, arb(0))])
    with use_precision(4 * BITS):
        first_weight = integrals[node_index] + (active_ramps[1] - active_ramps[0])
        return np.concatenate([[decay[node_index], first_weight], np.diff(active_ramps, 2)])


@lru_cache(maxsize=1024)
def _compute_kernel_integrals(
    eigenvalue: Real, step: Fraction, offset: Fraction, steps: int
) -> tuple[Balls, Balls, Balls]:
    """Return exp(-eigenvalue r), its integral from 0, and its second integral divided by h, at r = (offset + j) h.

    Here h = `step`. Their differences cancel like (eigenvalue h)^2, so they are computed with 384 guard bits.
    """
    with use_precision(4 * BITS):
        rate = arb(eigenvalue)
        r = np.array([to_ball((offset + j) * step) for j in range(steps + 1)])
        decay = np.array([(-rate * value).exp() for value in r])
        integrals = (1 - decay) / rate if eigenvalue else r
        return decay, integrals, ((r - integrals) / rate if eigenvalue else r * r / 2) / to_ball(step)
