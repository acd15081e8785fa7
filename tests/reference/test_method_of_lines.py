"""The float64 oracle for trajectories against `solve`, which computes one value to any number of digits."""

import numpy as np
import pytest
import sympy

from fnocheck.reference import Problem, parse, solve
from fnocheck.reference.picard import method_of_lines


@pytest.mark.parametrize(
    ("u0", "F", "grid", "cutoff", "depth"),
    [
        ("1/10 + 4*sin(x)/5 + 3*cos(2*x)/10", "u - u**3", (65,), None, None),
        ("cos(x)/2 + 1/4", "2*sin(u)", (41,), 2, 12),
        ("cos(x)/4 + sin(x - y)/4", "u - u**2", (9, 11), 2, 3),
        ("cos(x + z)/4 + sin(y)/4", "u - u**2", (5, 7, 5), 1, 3),
    ],
)
def test_trajectory_matches_solve_within_the_stated_accuracy(u0, F, grid, cutoff, depth):
    names = sympy.symbols("x y z")[: len(grid)]
    problem = Problem(parse(u0, "xyz"), parse(F, "u"), len(grid), cutoff, depth)
    nodes = np.meshgrid(*(2 * np.pi * np.arange(side) / side for side in grid), indexing="ij")
    reaction = sympy.lambdify(sympy.Symbol("u"), problem.nonlinearity)
    actual = method_of_lines.compute_trajectory(
        sympy.lambdify(names, problem.u0)(*nodes), reaction, [0, 1 / 19, 1 / 8], cutoff, depth
    )
    for coefficients, time in zip(actual[1:], (19, 8), strict=True):
        expected = float(solve(problem, [0] * len(grid), sympy.Rational(1, time), 16))
        assert abs(coefficients.sum() - expected) < method_of_lines.RELATIVE_ACCURACY / 4
