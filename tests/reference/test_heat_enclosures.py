"""The ball arithmetic of the heat certificate against naive evaluation, and the proved digits of `solve`."""

from dataclasses import replace

import numpy as np
import pytest
import sympy
from flint import arb

from fnocheck.reference import AccuracyError, Problem, compute_digits, parse
from fnocheck.reference.analyticity import bound_log_supremum
from fnocheck.reference.balls import compile_expression, use_precision
from fnocheck.reference.certificates.heat import enclose_heat_errors
from fnocheck.reference.certificates.reactions import approximate_reaction
from fnocheck.reference.certificates.series import Series, compose_polynomial, multiply_midpoints
from fnocheck.reference.picard import enclosure
from fnocheck.reference.picard.collocation import WorkLimit, solve_by_collocation
from fnocheck.reference.picard.solve import _read_digits, solve_adaptively


@pytest.fixture(autouse=True)
def precision():
    with use_precision(200):
        yield


def draw_series(shape, exponent=-10):
    return Series(np.random.default_rng(len(shape) + sum(shape)).integers(-99, 99, shape).astype(object), exponent)


def evaluate_naively(series, angle, point):
    total = arb(0)
    for (order, *indices), value in np.ndenumerate(series.values):
        phase = sum((index - degree) * arb(x) for index, degree, x in zip(indices, series.degrees, point, strict=False))
        total += value * (2 * (order * arb(angle)).cos() if order else 1) * (phase.cos() - phase.sin())
    return total * series.unit + arb(0, series.radius.upper())


POINTS = np.random.default_rng(0).uniform(0, 7, (4, 4)).tolist()


@pytest.mark.parametrize("shapes", [((3, 5), (2, 7)), ((2, 3, 5), (3, 5, 1)), ((1, 3, 1, 5), (2, 3, 3, 3))])
def test_a_product_is_exact(shapes):
    first, second = map(draw_series, shapes)
    product, _ = multiply_midpoints(first, second)
    for angle, *point in POINTS:
        expected = evaluate_naively(first, angle, point) * evaluate_naively(second, angle, point)
        assert abs(evaluate_naively(product, angle, point) - expected) < 1e-50


@pytest.mark.parametrize("tolerance", [1e-2, 1e-20])
def test_a_truncated_composition_encloses_the_polynomial_tightly(tolerance):
    x = draw_series((2, 3, 3), -11)
    coefficients = [arb(-3) ** -order for order in range(8)]
    result, _ = compose_polynomial(coefficients, x, arb(tolerance))
    assert result.radius < tolerance
    for angle, *point in POINTS:
        value = evaluate_naively(x, angle, point)
        expected = sum(coefficient * value.chebyshev_t(order) for order, coefficient in enumerate(coefficients))
        assert evaluate_naively(result, angle, point).contains(expected)


def test_the_range_contains_the_values_between_the_nodes():
    series = Series(np.array([[0, 5, 0], [1, 0, 0]], dtype=object), 0)  # 5 + 2 s (cos x + sin x)
    lower, upper = series.bound_range(0.01)
    assert 5 - 1.02 * 8**0.5 < lower <= 5 - arb(8).sqrt()
    assert 5 + arb(8).sqrt() <= upper < 5 + 1.02 * 8**0.5


@pytest.mark.parametrize(
    "text", ["u - u^3", "sin(9*u)", "sqrt(u)", "1/(1 + 25*(u - 1)^2)", "u^40/2^40", "2^u", "pi", "-1/(u + 0.5)"]
)
def test_an_approximation_bounds_its_remainder_and_its_slope(text):
    reaction = parse(text, ["u"])
    approximation = approximate_reaction(reaction, 0.05, 2.0, 1e-9)
    function = compile_expression(reaction, ["u"])
    slope = compile_expression(reaction.diff(sympy.Symbol("u")), ["u"])
    min_slope, max_slope = approximation.slope_range
    assert approximation.remainder <= 1e-9
    for u in map(arb, np.linspace(0.05, 2, 41)):
        x = (u - approximation.centre) * approximation.scale
        value = sum(coefficient * x.chebyshev_t(order) for order, coefficient in enumerate(approximation.coefficients))
        assert abs(value - function(u)) < approximation.remainder + 1e-50
        assert min_slope - 1e-4 < slope(u) < max_slope + 1e-4


@pytest.mark.parametrize("pole", [0.3, -1.4091796875, 1 / 3])
def test_bisection_never_loses_a_pole(pole):
    region = ((0.0, 16.015625016015626), (0.0, 15.984375015984376))
    assert bound_log_supremum(lambda z: 1 / (z - pole), region, threshold=64) == np.inf


@pytest.mark.parametrize("text", ["1/(u - 0.3)", "abs(u)", "sqrt(u)", "tan(2*u)", "sin(u) + 1e-30/(1e-20 + u^2)"])
def test_a_singularity_prevents_an_approximation(text):
    with pytest.raises(AccuracyError, match="not analytic"):
        approximate_reaction(parse(text, ["u"]), -1.0, 1.0, 1e-9)


@pytest.mark.parametrize(("coefficients", "budget"), [([0, 1 / 3 + 0.1j, 0], 1e-20), ([0, 1 / 3, 0], 0.25)])
def test_a_complex_or_coarsely_rounded_v_adds_its_jump_to_the_bound(coefficients, budget):
    slabs = [(1.0, np.array([coefficients], dtype=complex), budget)]
    u = np.array([[1 / 3], [1 / 3 + 2**-4]])
    lower, upper, _ = enclose_heat_errors(sympy.S.Zero, [sympy.S.One], u, [0.0, 1.0], slabs, "l2")
    assert lower[1] <= u[1, 0] - u[0, 0] <= upper[1] < np.inf


def test_digits_are_proved_only_if_both_ends_round_to_them():
    assert _read_digits(arb("0.12344 +/- 5e-6"), 4).is_proved
    assert not _read_digits(arb("0.12344 +/- 2e-5"), 4).is_proved


def create_query(u0, F, at, time, cutoff=None, depth=None):
    point = [parse(x) for x in at.split(",")]
    return Problem(parse(u0, "xyz"), parse(F, "u"), len(point), cutoff, depth), point, parse(time)


@pytest.mark.parametrize(
    "arguments",
    [
        ("cos(x)/2 + sin(2*x)/4", "sin(u)", "1", "1/4", 4),
        ("exp(cos(x))/4", "-u^2", "1", "1/16"),
        ("sin(x + y)/2 + cos(y)/4", "u^2", "1,2", "1/8", 2),
        ("cos(x) + cos(12*x)", "-u", "0", "1/4"),  # stiff: the fastest mode decays by exp(-36)
        ("1/(2 + sin(y))", "0", "0,1", "1"),
    ],
    ids=lambda arguments: arguments[0],
)
def test_proved_digits_are_those_of_the_cross_checked_solver(arguments):
    query = create_query(*arguments)
    result = compute_digits(*query, 8)
    assert result.is_proved
    assert result.text == f"{float(solve_adaptively(*query, 10)):#.8g}"


def test_the_enclosure_of_a_wrong_run_contains_the_solution():
    problem, point, time = create_query("1/2", "u - u^2", "0", "log(3)")
    run = solve_by_collocation(problem, point, time, 20, 32, WorkLimit())
    wrong_run = replace(run, slabs=[(level, states + 1e-6) for level, states in run.slabs])
    assert enclosure.enclose_value(problem, point, time, run).rad() < 1e-18
    assert enclosure.enclose_value(problem, point, time, wrong_run).contains(0.75)


def test_a_rounding_tie_is_reported():
    result = compute_digits(*create_query("1/2", "u - u^2", "0", "log(3)"), 1)
    assert result.text in ("0.7", "0.8")
    assert "tie" in result.evidence


def test_digits_beyond_the_limit_of_the_proof_are_cross_checked(monkeypatch):
    monkeypatch.setattr(enclosure, "MAX_WORD_COUNT", 1)
    result = compute_digits(*create_query("1/2", "u - u^2", "0", "log(3)"), 5)
    assert (result.text, result.is_proved) == ("0.75000", False)
    assert "words" in result.evidence


@pytest.mark.parametrize(("options", "status"), [((), "Proved: "), (("--depth", 2), "Only cross-checked: ")])
def test_solve_prints_only_the_value_on_standard_output(run_cli, options, status):
    result = run_cli("solve", "--u0", "1", "--F", "sin(u)", "--at", "0", "--time", "1", "--digits", 5, *options)
    assert (result.returncode, len(result.stdout.split())) == (0, 1)
    assert result.stderr.startswith(status)


@pytest.mark.parametrize(("u0", "expected"), [("0.15 + cos(x)", "0.2"), ("0.15 - cos(x)", "0.1")])
def test_a_value_next_to_a_tie_is_rounded_to_the_nearest_decimal(u0, expected):
    result = compute_digits(*create_query(u0, "0", "0", "20"), 1)
    assert (result.text, result.is_proved) == (expected, True)


@pytest.mark.parametrize(("F", "depth", "is_proved"), [("-u", None, True), ("u^3", 2, True), ("sin(u)", 2, False)])
def test_a_zero_by_symmetry_is_proved_only_with_the_existence_of_the_solution(F, depth, is_proved):
    result = compute_digits(*create_query("sin(x)/2", F, "0", "1/8", depth=depth))
    assert (result.text, result.is_proved) == ("0", is_proved)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("tan(x)", "0", "0", "1"), "not analytic"),
        pytest.param(("10*sin(x)", "u^3", "0", "1", 1), "blows up", marks=pytest.mark.sweep),
    ],
)
def test_a_symmetry_gives_no_value_without_a_solution(arguments, message):
    with pytest.raises(AccuracyError, match=message):
        compute_digits(*create_query(*arguments))
