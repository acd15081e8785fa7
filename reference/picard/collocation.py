"""One run of the general solver: spectral in space and collocation on time slabs, both adapted to a tolerance.

On a slab, one sweep is one Picard step. The same loop therefore computes an iterate of finite depth, for which each
depth has its own state between slabs, and the limit, for which the sweeps continue until they converge.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import sympy
from flint import arb

from ..analyticity import compute_required_cutoff, compute_required_degree
from ..balls import Balls, Real, compile_expression, compute_max_abs, use_precision
from ..errors import AccuracyError
from .fourier_series import FourierSpace, evaluate_series
from .problem import Problem
from .slab import SlabRule

MAX_AXIS_POINTS = 1025
MAX_SLAB_VALUES = 2_000_000
MAX_HALVING_COUNT = 30
MAX_DEGREE = 2000
MAX_EVALUATION_COUNT = 60_000_000
"""The limit on evaluations of F in all runs for one value. They take a few minutes."""


class RoundingError(AccuracyError):
    """The evaluation of u0 or F loses more bits to cancellation than the run has guard bits."""


@dataclass
class WorkLimit:
    """The number of evaluations of F that remain for all runs."""

    remaining_count: float = MAX_EVALUATION_COUNT


@dataclass(frozen=True)
class CollocationRun:
    """The result of one run.

    Attributes:
        value: the value at the requested point and time.
        digits: the tolerance is 10^-digits.
        bits: the precision.
        variables: the names of the space variables that u0 uses.
        initial_grid: a grid that resolves u0.
        nodes: the times within each slab, from 0 to 1.
        slabs: for the limit of the iterates, each slab's level, which is the base-2 logarithm of the horizon over its
            length, and its coefficients at the nodes, (nodes, *modes).
    """

    value: Real
    digits: int
    bits: int
    variables: list[str]
    initial_grid: tuple[int, ...]
    nodes: Balls
    slabs: list[tuple[int, Balls]]


def solve_by_collocation(
    problem: Problem, at: Sequence[sympy.Expr], time: sympy.Expr, digits: int, guard_bits: int, work_limit: WorkLimit
) -> CollocationRun:
    """Compute u(at, time), with each local error below 10^-digits of the solution's magnitude.

    The global error is not controlled: `solve` encloses it, or compares two runs.
    """
    bits = math.ceil(digits * math.log2(10)) + guard_bits
    with use_precision(bits) as mp:
        solver = _CollocationSolver(problem, compile_expression(time, ())(), digits, bits, work_limit)
        point = [compile_expression(at[problem.variables.index(name)], ())() for name in solver.variables]
        horizon = solver.rule.horizon
        if not all(x.rad() < solver.tolerance for x in point) or not horizon.rad() <= solver.tolerance * horizon:
            raise RoundingError("the point or the time loses too many digits to rounding")
        coefficients = solver.integrate_slabs() if time != 0 else solver.states[0]
        value = mp.mpf(evaluate_series(coefficients, point).mid())
        nodes = np.array([arb(0), *solver.rule.times])
        return CollocationRun(value, digits, bits, solver.variables, solver.initial_grid, nodes, solver.slabs)


class _CollocationSolver:
    """Holds the coefficients of each iterate (`states`) and the grid (`space`), as they advance slab by slab."""

    def __init__(self, problem: Problem, horizon: arb, digits: int, bits: int, work_limit: WorkLimit) -> None:
        self.problem = problem
        self.digits = digits
        self.work_limit = work_limit
        self.tolerance = arb(10) ** -digits
        self.rule = SlabRule(3 * digits // 4 + 8, horizon, bits)
        self.nonlinearity = compile_expression(problem.nonlinearity, ["u"])
        # The solution does not depend on a variable that u0 does not use.
        self.variables = sorted(symbol.name for symbol in problem.u0.free_symbols) or ["x"]
        self.verified_range: tuple[arb, arb] | None = None
        self.failure_cause = ""
        evaluate_u0 = compile_expression(problem.u0, self.variables)
        dim = len(self.variables)
        cutoffs = [compute_required_cutoff(evaluate_u0, dim, axis, digits) for axis in range(dim)]
        if max(cutoffs) == math.inf:
            raise AccuracyError(f"u0 = {problem.u0} is not analytic, or too nearly singular to resolve")
        initial_space = FourierSpace(tuple(2 * int(cutoff) + 1 for cutoff in cutoffs), problem.cutoff, bits)
        self._check_size_limit(initial_space, 1)
        self.initial_grid = initial_space.grid
        self.slabs: list[tuple[int, Balls]] = []
        values = np.asarray(evaluate_u0(*initial_space.create_coordinates()), dtype=object)
        values = np.broadcast_to(values, (1, *initial_space.grid))
        self._check_rounding_error("u0", values, self.tolerance * compute_max_abs(values))
        self.states = [self._perturb_state(initial_space.project_values(values), compute_max_abs(values))]
        self.space = FourierSpace(initial_space.shape, problem.cutoff, bits)

    def integrate_slabs(self) -> Balls:
        """Return the coefficients at the final time. A slab is halved if it fails, and doubled after a small error."""
        elapsed_fraction = Fraction(0)
        level = 0
        while elapsed_fraction < 1:
            can_double = self._advance_slab(level)
            if can_double is None:
                level += 1
                if level > MAX_HALVING_COUNT:
                    time = float(self.rule.horizon) * elapsed_fraction
                    cause = self.failure_cause or "the solution blows up or changes too fast"
                    raise AccuracyError(f"{cause}, near t = {time:.6g}")
                continue
            elapsed_fraction += Fraction(1, 2**level)
            if can_double and level > 0 and (elapsed_fraction * 2 ** (level - 1)).denominator == 1:
                level -= 1
        return self.states[-1]

    def _advance_slab(self, level: int) -> bool | None:
        """Advance `states` by one slab. Return whether the next may be twice as long, or None if this one fails."""
        self.failure_cause = ""
        depth = self.problem.depth
        length = self.rule.get_length(level)
        initial_states = [self._perturb_state(state, compute_max_abs(state)) for state in self.states]
        # The first sweep acts on a constant: u^(0) = 0 for an iterate, and the mean as a guess for the limit.
        constant = self.nonlinearity(arb(0) if depth else initial_states[0].flat[0])
        if not constant.is_finite():
            raise AccuracyError(
                f"F = {self.problem.nonlinearity} is not defined at {'0' if depth else 'the mean of u'}"
            )
        initial_forcing = np.full((self.rule.node_count, *[1] * len(self.variables)), constant, dtype=object)
        iterate = self.rule.advance(self.space, level, initial_states[0], initial_forcing)
        if depth:
            self._check_rounding_error("F", initial_forcing, self.tolerance * compute_max_abs(iterate) / length)
        final_states = [iterate[-1:]]
        change = compute_max_abs(iterate)
        max_error_ratio = arb(0)
        while len(final_states) != depth:
            max_error = self.tolerance * compute_max_abs(iterate)
            # Early sweeps towards the limit will be overwritten, so they need not be resolved in full.
            is_coarse = depth is None and change / 1000 > max_error
            forcing = self._compute_forcing(iterate[:-1], change / 1000 if is_coarse else max_error, length)
            if forcing is None:
                return None
            interpolation_error = self.rule.estimate_interpolation_error(forcing) * length
            if not interpolation_error <= max_error:
                return None
            max_error_ratio = max_error_ratio.max(interpolation_error / max_error) if max_error > 0 else max_error_ratio
            previous = iterate
            last_change = change
            initial_state = initial_states[min(len(final_states), len(initial_states) - 1)]
            iterate = self.rule.advance(self.space, level, initial_state, forcing)
            final_states.append(iterate[-1:])
            change = compute_max_abs(iterate - self.space.resize_series(previous))
            if change <= max_error and not is_coarse and len(final_states) >= len(initial_states):
                break
            if depth is None and not change <= max_error.max(last_change / 2):
                return None
        if depth is None:
            self.slabs.append((level, np.concatenate([self.space.resize_series(initial_states[0]), iterate])))
        self.states = final_states[-1:] if depth is None else final_states
        return bool(max_error_ratio < arb(2) ** -(self.rule.node_count // 2))

    def _perturb_state(self, state: Balls, magnitude: arb) -> Balls:
        """Return `state` with its mean increased by the tolerance times `magnitude`.

        Rounding can put every run exactly on an unstable equilibrium. With this perturbation, an instability that would
        invalidate the digits makes two runs disagree.
        """
        perturbed = state.copy()
        perturbed.flat[0] = (perturbed.flat[0] + self.tolerance * magnitude).mid()
        return perturbed

    def _compute_forcing(self, iterate: Balls, max_error: arb, length: arb) -> Balls | None:
        """Return the coefficients of P_N F(u) at the nodes, or None if F cannot be resolved on the range of u.

        The grid is refined until a further refinement changes the solution by at most `max_error`.
        """
        end_iterates = iterate[[0, -1]]
        values = self.space.evaluate_on_grid(end_iterates)
        if not self._is_resolvable(values):
            return None
        images = self._evaluate_nonlinearity(values)
        self._check_rounding_error("F", images, max_error / length)
        current = self.space.project_values(images)
        axis = converged_axis_count = 0
        while converged_axis_count < len(self.variables):
            refined_space = self.space.refine_axis(axis)
            refined_images = self._evaluate_nonlinearity(refined_space.evaluate_on_grid(end_iterates))
            refined = refined_space.project_values(refined_images)
            difference = refined - refined_space.resize_series(current)
            # Over the slab, a mode integrates its forcing for a time of at most min(length, 1 / |k|^2).
            if (
                compute_max_abs(difference * length / np.maximum(1, refined_space.eigenvalues * float(length)))
                <= max_error
            ):
                converged_axis_count += 1
            else:
                self._check_size_limit(refined_space, self.rule.node_count)
                self.space = refined_space
                current = refined
                converged_axis_count = 0
            axis = (axis + 1) % len(self.variables)
        return self.space.project_values(self._evaluate_nonlinearity(self.space.evaluate_on_grid(iterate)))

    def _evaluate_nonlinearity(self, values: Balls) -> Balls:
        self.work_limit.remaining_count -= values.size * max(1, self.space.bits / 200) + 500
        if self.work_limit.remaining_count < 0:
            raise AccuracyError("the work limit was reached; request fewer digits or an earlier time")
        return np.broadcast_to(np.asarray(self.nonlinearity(values), dtype=object), values.shape)

    def _is_resolvable(self, values: Balls) -> bool:
        """Return whether F is analytic on the range of `values`, and a polynomial of `MAX_DEGREE` matches it there."""
        low = min(values.flat)
        high = max(values.flat)
        if self.verified_range and self.verified_range[0] <= low and high <= self.verified_range[1]:
            return True
        centre = ((low + high) / 2).mid()
        radius = ((high - low) * 0.55 + abs(centre) / 2**20).mid()
        if compute_required_degree(self.nonlinearity, centre, radius, self.digits) <= MAX_DEGREE:
            self.verified_range = centre - radius, centre + radius
            return True
        self.failure_cause = (
            f"F = {self.problem.nonlinearity} is not analytic, or varies too fast, "
            f"between u = {float(low):.6g} and u = {float(high):.6g}"
        )
        return False

    def _check_rounding_error(self, name: str, values: Balls, max_error: arb) -> None:
        if not all(value.rad() <= max_error for value in values.flat):
            raise RoundingError(f"evaluating {name} loses too many digits to rounding")

    @staticmethod
    def _check_size_limit(space: FourierSpace, node_count: int) -> None:
        if max(space.grid) > MAX_AXIS_POINTS or space.point_count * node_count > MAX_SLAB_VALUES:
            raise AccuracyError(
                f"this needs a grid of at least {' x '.join(map(str, space.grid))} points, above the limit; "
                "request fewer digits, an earlier time or a cutoff"
            )
