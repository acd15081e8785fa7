"""The solvers that compute training targets, and the properties of solutions in Remark F.12."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache

import numpy as np
import sympy
from hypothesis import strategies as st

from fnocheck.reference import Problem, parse, solve
from fnocheck.reference.picard.finite_volumes import compute_lowest_eigenvalue
from fnocheck.reference.picard.linear_solutions import compute_solution_factor
from fnocheck.reference.picard.nonlinearities import Formula, Polynomial
from fnocheck.reference.picard.operators import FiniteVolumeOperator, OperatorConfig
from fnocheck.reference.picard.spectra import compute_spectrum

from ..engine.claim import Extremal, claim
from ..engine.measurements import Array, Inequality, checked, compare_output, sup
from ..engine.rates import Series
from ..engine.rounding import count_summation_roundings, get_unit_roundoff
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from . import cases, operator_cases
from .cases import HALF, NOISE, ONE, PAPER, ZERO

_POINT_COUNT = 64
_NODE_FRACTIONS = np.arange(_POINT_COUNT) / _POINT_COUNT
_NODES = 2 * np.pi * _NODE_FRACTIONS


@dataclass(frozen=True)
class EquationCase:
    """An equation on the circle with T = 1/2, evaluated at x = 1 and t = share T.

    `solution` is the closed form in x and t, if one is known.
    """

    u0: str
    nonlinearity: str
    share: Fraction = ONE
    solution: str | None = None

    def measure_error(self, subject: BuiltInSubject, steps: int | None) -> float:
        """Return the error of the solver for trajectories. With `steps` = None it chooses its steps."""
        queries = np.array([[0.5 / np.pi]]), np.array([float(self.share / 2)])
        actual = subject.evaluate_solution(self._initial_values, *queries, Formula(self.nonlinearity, ONE), 0.5, steps)
        return self._compute_error(checked(actual, (1,))[0])

    def measure_final_error(self, subject: BuiltInSubject, steps: int | None) -> float:
        """Return the error of the solver for u(t) alone, evaluated by trigonometric interpolation of its values."""
        formula = Formula(self.nonlinearity, ONE)
        actual = subject.compute_final_state(self._initial_values, formula, float(self.share / 2), steps)
        waves = np.exp(1j * np.fft.fftfreq(_POINT_COUNT, 1 / _POINT_COUNT))
        return self._compute_error(complex(np.fft.fft(checked(actual, (_POINT_COUNT,)), norm="forward") @ waves))

    @property
    def _initial_values(self) -> Array:
        return np.asarray(sympy.lambdify(sympy.Symbol("x"), parse(self.u0, "x"), "numpy")(_NODES) + 0 * _NODES)

    def _compute_error(self, actual: complex) -> float:
        return float(abs(actual - _compute_exact_value(self.u0, self.nonlinearity, self.share / 2, self.solution)))


@lru_cache
def _compute_exact_value(u0: str, nonlinearity: str, time: Fraction, solution: str | None) -> float:
    if solution:
        return float(parse(solution, "xt").subs({"x": 1, "t": time}).evalf(20))
    return float(solve(Problem(parse(u0, "x"), parse(nonlinearity, "u")), [sympy.S.One], sympy.Rational(time), 15))


_ALLEN_CAHN = EquationCase("1/4 + cos(x)/2", "u - u**3")
_MANUFACTURED = EquationCase("1", "u*((cos(t) + sin(t))*cos(x) - (sin(t)*sin(x))**2)", solution="exp(sin(t)*cos(x))")
_EQUATIONS = (_ALLEN_CAHN, replace(_ALLEN_CAHN, share=Fraction(1, 3)), _MANUFACTURED)


@claim(
    id="picard.rate_solver",
    family=Family.RATES,
    kind="rate",
    source=f"{PAPER}, (11)",
    statement="The error of the solver for training targets falls at least like h⁴: at the last node, between nodes, "
    "and where F depends on t and x.",
    hypotheses="Errors are against the oracle's solution, or a manufactured one. For each of the step counts, the "
    "time T/3 lies one third into a step.",
    needs=("evaluate_solution", "solver_order"),
    pinned=_EQUATIONS,
    precision="float64",
)
def check_solver_order(subject: BuiltInSubject, case: EquationCase) -> Iterator[Series]:
    step_counts = (4, 7, 10, 13, 19, 28, 40, 58)
    yield Series(
        label=f"{'F(t, x, u)' if case.solution else 'Allen-Cahn'}, t = {case.share / 2}",
        variable="time steps",
        sizes=step_counts,
        errors=[case.measure_error(subject, steps) for steps in step_counts],
        theory=-subject.solver_order,
        margin=0.2,
        sharp=False,
        floor=get_unit_roundoff(subject) * (count_summation_roundings(_POINT_COUNT) + step_counts[-1]),
        asymptotic_from=10,
    )


@claim(
    id="picard.rate_multistep",
    family=Family.RATES,
    kind="rate",
    source=f"{PAPER}, (11)",
    statement="Where F is smooth in time, the error of the solver for u(T) alone falls at least like h⁵.",
    hypotheses="The multistep rule has order 7, and starts with a fixed number of steps of order 4.",
    needs=("compute_final_state", "solver_order"),
    pinned=(_ALLEN_CAHN, _MANUFACTURED),
    precision="float64",
)
def check_multistep_order(subject: BuiltInSubject, case: EquationCase) -> Iterator[Series]:
    step_counts = (16, 20, 25, 32, 40, 50, 64, 80)
    yield Series(
        label="F(t, x, u)" if case.solution else "Allen-Cahn",
        variable="time steps",
        sizes=step_counts,
        errors=[case.measure_final_error(subject, steps) for steps in step_counts],
        theory=-subject.solver_order - 1,
        margin=0.5,
        sharp=False,
        floor=get_unit_roundoff(subject) * (count_summation_roundings(_POINT_COUNT) + step_counts[-1]),
    )


@claim(
    id="picard.solver",
    family=Family.AGREEMENT,
    kind="agreement",
    source=f"{PAPER}, (11)",
    statement="When it chooses its own steps, each solver is within its stated tolerance of the oracle's solution.",
    hypotheses="The grid resolves the solution, whose magnitude is about 1.",
    needs=("evaluate_solution", "compute_final_state", "solver_tolerance"),
    pinned=(*_EQUATIONS, EquationCase("1", "4*sin(u)", solution="2*atan(exp(4*t)*tan(1/2))")),
    precision="float64",
)
def check_solver_tolerance(subject: BuiltInSubject, case: EquationCase) -> Iterator[Inequality]:
    yield Inequality("the error", case.measure_error(subject, None), subject.solver_tolerance)
    yield Inequality("the error of u(T) alone", case.measure_final_error(subject, None), subject.solver_tolerance)


check_cuda_solver = replace(
    check_solver_tolerance, id="picard.cuda_solver", statement="On CUDA the solver meets its tolerance.", cuda=True
)


@dataclass(frozen=True)
class OperatorSolverCase:
    """F = u / 2 with noise as initial data, up to T = 1/2."""

    linear: OperatorConfig
    grid: tuple[int, ...]


@claim(
    id="picard.operators_solver",
    family=Family.OPERATORS,
    kind="agreement",
    source=f"{PAPER}, (P′) and Appendix B",
    statement="On each operator, the solver's tolerance holds against the exact flow of the oracle's eigenfunctions.",
    hypotheses="F = u/2, and the data are noise on all the modes that the grid resolves.",
    needs=("evaluate_solution", "compute_final_state", "solver_tolerance", "with_linear"),
    pinned=tuple(
        OperatorSolverCase(linear, (min(grid),) * len(grid)) for linear, grid, _ in operator_cases.EXAMPLES[1:-1]
    ),
    precision="float64",
)
def check_solver_on_operators(subject: BuiltInSubject, case: OperatorSolverCase) -> Iterator[Inequality]:
    modes = compute_spectrum(case.linear, case.grid, case.linear.compute_max_cutoff(case.grid))
    u0 = NOISE.create_values(case.grid, ONE)
    factors = np.exp((0.5 - np.array(modes.eigenvalues, float)) / 2)
    expected = modes.float_table @ (factors * (u0.ravel() @ modes.float_table)) / u0.size
    queries = np.array(modes.nodes, float), np.full(u0.size, 0.5)
    subject = subject.with_linear(case.linear)
    tolerance = subject.solver_tolerance * max(1, sup(expected))
    yield compare_output("u(T)", subject.evaluate_solution(u0, *queries, Polynomial((HALF,)), 0.5), expected, tolerance)
    final_state = subject.compute_final_state(u0, Polynomial((HALF,)), 0.5)
    yield compare_output("u(T) alone", final_state, expected.reshape(u0.shape), tolerance)


@dataclass(frozen=True)
class RefinementCase:
    """A finite-volume operator whose lowest eigenvalue converges like h^order."""

    label: str
    operator: FiniteVolumeOperator
    order: Fraction = Fraction(2)


@claim(
    id="picard.rate_space",
    family=Family.RATES,
    kind="rate",
    source=f"{PAPER}, Appendix B",
    statement="The lowest eigenvalue of each finite-volume operator tends to that of the differential operator at "
    "least like h², and like h^(3/2) with the potential |x − x₀|^(−1/2).",
    hypotheses="The oracle uses the shooting method with exact solutions. On each grid, the jumps, point masses and "
    "singularities lie on cell faces.",
    needs=("compute_lowest_eigenvalue", "with_linear"),
    pinned=(
        RefinementCase("Robin", operator_cases.ROBIN),
        RefinementCase("a delta potential", operator_cases.DELTA),
        RefinementCase("rough coefficients", operator_cases.ROUGH),
        RefinementCase("a singular potential", operator_cases.SINGULAR, Fraction(3, 2)),
    ),
    precision="float64",
)
def check_space_rate(subject: BuiltInSubject, case: RefinementCase) -> Iterator[Series]:
    sizes = (24, 48, 72, 96, 144, 192)
    subject = subject.with_linear(OperatorConfig(case.operator))
    expected = compute_lowest_eigenvalue(case.operator)
    yield Series(
        label=case.label,
        variable="cells",
        sizes=sizes,
        errors=[abs(subject.compute_lowest_eigenvalue(size) - expected) for size in sizes],
        theory=-float(case.order),
        margin=0.1,
        sharp=False,
        floor=get_unit_roundoff(subject) * sizes[-1] ** 2,
    )


@dataclass(frozen=True)
class DissipativeCase:
    """F = -linear u - cubic u^3, and u0 = size cos(kx) w, with w = (2 + cos x) / 3."""

    linear: Fraction
    cubic: Fraction
    wave: int = 0
    size: Fraction = ONE
    horizon: Fraction = HALF

    @property
    def u0(self) -> Array:
        return np.asarray(float(self.size) * np.cos(self.wave * _NODES) * (2 + np.cos(_NODES)) / 3)

    def compute_final_values(self, subject: BuiltInSubject, u0: Array) -> Array:
        queries = (_NODE_FRACTIONS[:, None], np.full(_POINT_COUNT, float(self.horizon)))
        coefficients = (-self.linear, ZERO, -self.cubic)
        values = subject.evaluate_solution(u0, *queries, Polynomial(coefficients), float(self.horizon))
        return checked(values, (_POINT_COUNT,))


_STRENGTHS = cases.draw_fraction(0, 8, 4)
_DISSIPATIVE_CASES = st.builds(
    DissipativeCase,
    _STRENGTHS,
    _STRENGTHS,
    st.integers(0, 3),
    cases.draw_fraction(-4, 4, 4),
    cases.draw_fraction(1, 8, 16),
)
_SOLVER_HYPOTHESES = (
    "It is a statement about solutions, so it is checked on the solver: the model's iterates need not obey it."
)


@claim(
    id="picard.defocusing",
    family=Family.ROLLOUT,
    kind="bound",
    source=f"{PAPER}, Remark F.12 (1)",
    statement="If uF(u) ≤ 0 and |u₀| ≤ w, then |u(t)| ≤ exp(tΔ)w at every point, so the exact states never leave the "
    "ball.",
    hypotheses=_SOLVER_HYPOTHESES,
    needs=("evaluate_solution", "solver_tolerance"),
    extremal=(
        Extremal(DissipativeCase(ZERO, ZERO), 1.0, "F = 0 and u₀ = w"),
        Extremal(DissipativeCase(ONE, ZERO), 0.607, "F = −u and u₀ = w, at t = 1/2"),
    ),
    pinned=(DissipativeCase(ZERO, Fraction(2), wave=3),),
    strategy=_DISSIPATIVE_CASES,
    precision="float64",
    effort=0.5,
)
def check_defocusing(subject: BuiltInSubject, case: DissipativeCase) -> Iterator[Inequality]:
    majorant = (2 + compute_solution_factor(1, ZERO, case.horizon) * np.cos(_NODES)) / 3
    observed = sup(case.compute_final_values(subject, case.u0) / majorant)
    yield Inequality("|u| over the heat flow", observed, abs(case.size), 3 * subject.solver_tolerance)


@claim(
    id="picard.dissipative",
    family=Family.ROLLOUT,
    kind="bound",
    source=f"{PAPER}, Remark F.12 (2) and (69)",
    statement="If F′ ≤ −λ, then ‖Φu₀ − Φv₀‖ ≤ exp(−λT)‖u₀ − v₀‖.",
    hypotheses=_SOLVER_HYPOTHESES,
    needs=("evaluate_solution", "solver_tolerance"),
    extremal=(
        Extremal(DissipativeCase(Fraction(2), ZERO, wave=1), 1.0, "F = −2u, and data that differ by a constant"),
    ),
    pinned=(DissipativeCase(ONE, Fraction(2), wave=2),),
    strategy=_DISSIPATIVE_CASES,
    precision="float64",
    effort=0.5,
)
def check_dissipativity(subject: BuiltInSubject, case: DissipativeCase) -> Iterator[Inequality]:
    difference = case.compute_final_values(subject, case.u0 + 0.25) - case.compute_final_values(subject, case.u0)
    bound = compute_solution_factor(0, -case.linear, case.horizon) / 4
    yield Inequality("‖Φu₀ − Φv₀‖", sup(difference), bound, 3 * subject.solver_tolerance)
