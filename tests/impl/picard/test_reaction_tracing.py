"""A polynomial F is recorded with its own operations, and every other F is left to torch."""

import contextlib
import itertools
import math

import pytest
import torch

from fnocheck import impl
from fnocheck.impl.picard.reaction_tracing import MAX_INSTRUCTION_COUNT, run_instructions, trace_polynomial
from fnocheck.impl.picard.spectral_operations import MIN_COMPILED_VALUES

SCALAR = torch.nn.Parameter(torch.tensor(0.3))
COUNTER = itertools.count()


def ignore_result(u):
    result = u * u
    _ = result * u
    return result


def catch_exception(u):
    with contextlib.suppress(Exception):
        return torch.sin(u)
    return u * u


def add_in_place(u):
    result = u * u
    result += u
    return result


POLYNOMIALS = {
    "allen_cahn": impl.allen_cahn,
    "fisher_kpp": impl.fisher_kpp,
    "horner": impl.polynomial([1, 0, -1, 0.25]),
    "identity": lambda u: u,
    "operators": lambda u: (2 - u) * (u - 3) * (1 + u) * (u + 0.5) / 7 + 2 * -u,
    "functions": lambda u: torch.sub(torch.add(torch.square(u), u, alpha=3), torch.pow(u, 5.0), alpha=0.5),
    "methods": lambda u: u.pow(1).mul(u.neg()).div(3).addcmul(u, u.square(), value=-2),
    "constants": lambda u: torch.ones_like(u) - u * u + torch.zeros_like(u),
    "parameter": lambda u: SCALAR * 3 * u - u * u * SCALAR,
    "earlier_result": ignore_result,
}

OTHER_REACTIONS = {
    "sine": torch.sin,
    "magnitude": impl.power(-1, 3),
    "quotient": lambda u: u / (1 + u * u),
    "reciprocal": lambda u: 1 / (2 + u),
    "exponential": lambda u: 2**u,
    "fractional_power": lambda u: (2 + u) ** 1.5,
    "negative_power": lambda u: (2 + u) ** -1,
    "floor": lambda u: torch.div(u, 0.3, rounding_mode="floor"),
    "field": lambda u: torch.linspace(0, 1, 64) * u,
    "shape": lambda u: u / u.shape[-1],
    "mean": lambda u: u - u.mean(-1, keepdim=True),
    "numpy": lambda u: torch.from_numpy(u.numpy() ** 2),
    "branch": lambda u: u if u.max() > 0 else -u,
    "cast": lambda u: u.float() * u,
    "constant": lambda u: SCALAR * 2,
    "long": lambda u: u ** (MAX_INSTRUCTION_COUNT + 2),
    "in_place": add_in_place,
    "caught_exception": catch_exception,
    "changing_coefficient": lambda u: next(COUNTER) * u,
    "complex": lambda u: 1j * u,
}


def create_initial_data():
    generator = torch.Generator().manual_seed(0)
    return torch.rand(MIN_COMPILED_VALUES // 64, 64, dtype=torch.float64, generator=generator) - 0.5


def solve_without_tracing(reaction, u0):
    return impl.evolve(impl.Torus(), impl.Varying(lambda t, x, u: reaction(u)), u0, 0.1, steps=3)


@pytest.mark.parametrize("name", POLYNOMIALS)
def test_a_traced_polynomial_gives_the_solution_of_the_function_itself(name):
    reaction = POLYNOMIALS[name]
    u0 = create_initial_data()
    values = run_instructions(trace_polynomial(reaction, 1), u0)
    torch.testing.assert_close(values.expand_as(u0), reaction(u0), rtol=0, atol=1e-15)
    actual = impl.evolve(impl.Torus(), reaction, u0, 0.1, steps=3)
    torch.testing.assert_close(actual, solve_without_tracing(reaction, u0), rtol=0, atol=1e-15)


@pytest.mark.parametrize("name", OTHER_REACTIONS)
def test_any_other_function_is_not_traced(name):
    assert trace_polynomial(OTHER_REACTIONS[name], 1) is None


def test_tracing_draws_no_random_number():
    state = torch.get_rng_state()
    assert trace_polynomial(lambda u: u + torch.randn(()), 1) is None
    assert torch.equal(torch.get_rng_state(), state)


def test_tracing_does_not_compile_a_compiled_function():
    graphs = []
    reaction = torch.compile(impl.allen_cahn, backend=lambda graph, _: graphs.append(graph) or graph)
    assert trace_polynomial(reaction, 1) == trace_polynomial(impl.allen_cahn, 1)
    assert not graphs
    reaction(torch.ones(3))
    assert len(graphs) == 1


def test_a_shifted_power_is_not_expanded():
    """The expanded coefficients reach 10^18, so their sum would have no correct digit."""
    u0 = 1000 + create_initial_data()
    actual = impl.evolve(impl.Torus(), lambda u: -((u - 1000) ** 6), u0, 0.1, steps=3)
    expected = 1000 + impl.evolve(impl.Torus(), lambda u: -(u**6), u0 - 1000, 0.1, steps=3)
    torch.testing.assert_close(actual, expected, rtol=1e-14, atol=0)


def test_each_solve_reads_the_current_coefficients():
    coefficients = [1.0]
    reaction = impl.polynomial(coefficients)
    for coefficients[0] in (1.0, -2.0):
        actual = impl.evolve(impl.Torus(), reaction, torch.ones(MIN_COMPILED_VALUES // 64, 64), 1)
        torch.testing.assert_close(actual, torch.full_like(actual, math.exp(coefficients[0])), rtol=0, atol=1e-7)


@pytest.mark.parametrize(
    "reaction",
    [
        lambda u: u.transpose(0, -1).contiguous().transpose(0, -1),
        lambda u: (-1j * u).conj().imag,
        lambda u: u.mean(-1, keepdim=True),
        lambda u: u.sin_(),
    ],
    ids=["permuted", "negated_view", "broadcast", "in_place"],
)
def test_the_kernels_accept_any_layout_of_the_values_of_a_function(reaction):
    u0 = create_initial_data()
    expected = torch.cat([impl.evolve(impl.Torus(), reaction, half, 0.1, steps=3) for half in u0.chunk(2)])
    torch.testing.assert_close(impl.evolve(impl.Torus(), reaction, u0, 0.1, steps=3), expected, rtol=0, atol=1e-15)


@pytest.mark.parametrize("solve", [impl.evolve, impl.integrate])
def test_a_traced_polynomial_that_blows_up_is_reported(solve):
    with pytest.raises(ValueError, match="not finite"):
        solve(impl.Torus(), lambda u: u**3, 10 + create_initial_data().repeat(8, 1), 1, steps=20)
