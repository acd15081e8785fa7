"""The float64 kernels of the heat solver equal torch at every edge of their tiles, and stay inside their arrays."""

import math
import os
import pickle
import subprocess
import sys

import pytest
import torch

from fnocheck.impl import Rectangle, Torus, allen_cahn, evolve, integrate, polynomial
from fnocheck.impl.kernels.compiled import combinations, fourier_stages
from fnocheck.impl.kernels.compiled.entrywise import encode_program
from fnocheck.impl.kernels.compiled.fourier_stages import BoundStages
from fnocheck.impl.kernels.compiled.rules import ANALYSIS_RULE, SYNTHESIS_RULE, Rule, Stage, StageKind, get_stage_rule
from fnocheck.impl.picard.full_basis import (
    TorusBasis,
    analyse_values,
    get_mode_shape,
    list_wavenumbers,
    resize_spectrum,
    synthesise_spectrum,
)

GUARD_SIZE = 64

SIZES = [
    *((3, (size,)) for size in (1, 2, 3, 4, 6)),
    *((19, (size,)) for size in range(7, 28)),
    *((2, (size, 10)) for size in range(1, 28)),
    (70, (255,)),
    (5, (2 * 7 * 11 * 3,)),
    (1, (49, 2 * 125)),
    (1, (5, 2, 40)),
    (1, (64, 64)),
    (40, (3, 50)),
    (5, (12, 1)),
    (3, (7, 1, 5)),
    (2, (1, 8, 9)),
    (7, (10, 9, 16)),
]


@pytest.fixture(autouse=True)
def use_three_threads(monkeypatch):
    monkeypatch.setattr(combinations, "_MIN_TASK_VALUES", 1)
    monkeypatch.setattr(fourier_stages, "_MIN_PART_VALUES", 1)
    monkeypatch.setattr(fourier_stages, "_get_stage_plan", fourier_stages._StagePlan)
    previous_count = torch.get_num_threads()
    torch.set_num_threads(3)
    torch.manual_seed(0)
    yield
    torch.set_num_threads(previous_count)


def copy_guarded(tensor):
    """Return a copy between NaNs, which reveal a read or a write outside the array."""
    storage = torch.full([tensor.numel() + 2 * GUARD_SIZE], math.nan, dtype=torch.float64)
    return storage[GUARD_SIZE:-GUARD_SIZE].view(tensor.shape).copy_(tensor)


def create_coefficients(batch, grid):
    values = torch.randn(batch, *grid, dtype=torch.float64)
    return copy_guarded(analyse_values(values, grid) * TorusBasis(Torus(len(grid)), grid).mask)


def assert_close_in_norm(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=32 * 2**-53 * float(expected.abs().max()))


def create_even_weights(term_count, grid):
    """Return the weights as the kernels take them, and on all modes."""
    mode_shape = get_mode_shape(grid)
    weights = copy_guarded(
        torch.randn(term_count, *(size // 2 + 1 for size in grid[:-1]), mode_shape[-1] // 2).repeat_interleave(2, -1)
    )
    expanded = weights
    for axis, wavenumbers in enumerate(list_wavenumbers(mode_shape)[:-1], 1):
        expanded = expanded.index_select(axis, torch.tensor(abs(wavenumbers)))
    return weights, expanded[:, None]


@pytest.mark.parametrize(("batch", "grid"), SIZES, ids=str)
def test_transforms_equal_the_fft(batch, grid):
    shapes = ((batch,), get_mode_shape(grid), grid)
    values = copy_guarded(torch.randn(batch, *grid))
    assert_close_in_norm(BoundStages(ANALYSIS_RULE, shapes, [None])([values])[0], analyse_values(values, grid))

    coefficients = create_coefficients(batch, grid)
    BoundStages(SYNTHESIS_RULE, shapes, [None])([coefficients], values)
    assert_close_in_norm(values, synthesise_spectrum(coefficients, grid))
    assert int(values._base.isnan().sum()) == 2 * GUARD_SIZE


@pytest.mark.parametrize("max_private_values", [0, 2**19])
@pytest.mark.parametrize(("batch", "grid"), SIZES, ids=str)
def test_the_stages_of_a_rule_equal_torch(monkeypatch, batch, grid, max_private_values):
    monkeypatch.setattr(fourier_stages, "_MAX_PRIVATE_VALUES", max_private_values)
    stages = Stage(StageKind.FORCING, (2, 0, 1)), Stage(StageKind.SUM, (3, 1)), Stage(StageKind.NORMS, (4, 0))
    terms = [create_coefficients(batch, grid) for _ in range(3)]
    (first_weights, first_factors), (second_weights, second_factors) = (create_even_weights(n, grid) for n in (3, 2))
    weights = [first_weights, second_weights, copy_guarded(torch.tensor([[3, 1], [0, 0.125]]))]
    program = encode_program([(0, 0, 3.0), (1, -0.5, 0)])
    shapes = ((batch,), get_mode_shape(grid), grid)
    run_rule = BoundStages(Rule(3, stages), shapes, weights, program)
    forcing, total, excesses = run_rule(terms)

    u = synthesise_spectrum((first_factors * torch.stack([terms[2], terms[0], terms[1]])).sum(0), grid)
    synthesise = BoundStages(get_stage_rule(StageKind.SYNTHESIS, 3), shapes, [first_weights])
    assert_close_in_norm(synthesise([terms[2], terms[0], terms[1]])[0], u)
    assert_close_in_norm(forcing, analyse_values(u - (u * u + 3) / 2, grid))
    assert_close_in_norm(total, second_factors[0] * forcing + second_factors[1] * terms[1])
    assert_close_in_norm(excesses, ((3 * total + terms[0]).square() - (terms[0] / 8).square()).flatten(1).sum(1))


@pytest.mark.parametrize(
    ("coarse_grid", "grid"),
    [((4,), (5,)), ((12,), (13,)), ((20,), (1000,)), ((8, 7), (33, 7)), ((5, 12), (5, 30)), ((4, 8, 12), (9, 20, 14))],
)
def test_synthesis_pads_the_modes_of_a_coarser_grid(coarse_grid, grid):
    coefficients = create_coefficients(5, coarse_grid)
    (actual,) = BoundStages(SYNTHESIS_RULE, ((5,), get_mode_shape(coarse_grid), grid), [None])([coefficients])
    assert_close_in_norm(actual, synthesise_spectrum(resize_spectrum(coefficients, grid), grid))


@pytest.mark.parametrize("grid", [(3, 10), (10,), (9,)])
def test_a_sample_that_is_not_finite_leaves_the_others_unchanged(grid):
    shapes = ((20,), get_mode_shape(grid), grid)
    run_rule = BoundStages(get_stage_rule(StageKind.FORCING, 1), shapes, [None], encode_program([(0, 0, 0.0)]))
    coefficients = create_coefficients(20, grid)
    (expected,) = run_rule([coefficients])
    coefficients[0] = math.nan
    (actual,) = run_rule([coefficients])
    if grid[-1] % 2:  # the imaginary part of the mean is then a sum of zeros
        assert actual[0, 1] == 0
        actual[0, 1] = math.nan
    assert actual[0].isnan().all()
    assert torch.equal(actual[1:], expected[1:])


@pytest.mark.parametrize("term_count", [1, 2, 5, combinations.MAX_TERM_COUNT])
@pytest.mark.parametrize("mode_count", [2, 8, 22])
def test_combinations_and_their_norms_equal_torch(term_count, mode_count):
    terms = [copy_guarded(torch.randn(7, mode_count)) for _ in range(term_count)]
    weights = copy_guarded(torch.randn(term_count, mode_count))
    matrix = copy_guarded(torch.randn(2, term_count))
    assert_close_in_norm(combinations.combine_terms(weights, terms), (weights[:, None] * torch.stack(terms)).sum(0))
    expected = torch.einsum("rt,tsm->srm", matrix, torch.stack(terms)).square().sum(2)
    assert_close_in_norm(combinations.compare_norms(matrix, terms, mode_count), expected[:, 0] - expected[:, 1])


@pytest.mark.parametrize(
    "term",
    [
        torch.ones(4, 6),
        torch.ones(3, 6).double(),
        torch.ones(6, 4).double().T,
        torch.ones(4, 6, device="meta").double(),
    ],
    ids=["float32", "short", "transposed", "device"],
)
def test_a_kernel_refuses_an_array_that_it_cannot_address(term):
    with pytest.raises(ValueError, match="expected 24 contiguous float64 values"):
        combinations.combine_terms(torch.ones(2, 6).double(), [torch.ones(4, 6).double(), term])


@pytest.mark.parametrize(("operator", "grid"), [(Torus(2), (12, 10)), (Torus(), (300,)), (Rectangle((3,)), (99,))])
def test_adams_steps_are_the_same_without_the_kernels(monkeypatch, operator, grid):
    wave = torch.sin(torch.arange(grid[-1]) * math.tau / grid[-1]).expand(11, *grid)
    u0 = wave * torch.rand(11, *[1] * len(grid))
    actual = evolve(operator, allen_cahn, u0, 1, steps=30)
    monkeypatch.setattr("fnocheck.impl.picard.spectral_operations.is_numba_disabled", lambda: True)
    assert_close_in_norm(actual, evolve(operator, allen_cahn, u0, 1, steps=30))


def test_values_between_the_steps_belong_to_the_reaction_at_the_time_of_the_solve():
    """The forcings of a polynomial are computed again on demand."""
    coefficients = [1.0]
    u0 = torch.ones(16, 64, dtype=torch.float64)
    solution = integrate(Torus(), polynomial(coefficients), u0, 1, steps=32)
    coefficients[0] = -1.0
    u0.zero_()
    values = pickle.loads(pickle.dumps(solution)).at(torch.zeros(16, 1, 1), u0[:, :1] + 0.3)
    torch.testing.assert_close(values, torch.full_like(values, math.exp(0.3)), rtol=1e-7, atol=0)


def test_values_between_the_steps_do_not_depend_on_the_mode_of_their_first_query():
    solutions = [integrate(Torus(), allen_cahn, u0, 1, steps=4) for u0 in torch.rand(16, 64).expand(2, -1, -1)]
    with torch.device("cpu"):
        forcing = solutions[0].forcing
    torch.testing.assert_close(forcing, solutions[1].forcing, rtol=0, atol=0)


@pytest.mark.parametrize(("disable_jit", "is_loaded"), [("0", "True"), ("1", "False")])
def test_only_a_large_batch_loads_the_kernels(disable_jit, is_loaded):
    program = """
import sys, torch
from fnocheck.impl import Torus, integrate
for batch in (15, 128):
    growth = integrate(Torus(), lambda u: u, torch.ones(batch, 64), 1).on_grid()[:, -1]
    print("fnocheck.impl.kernels.compiled.jit" in sys.modules, f"{growth.mean():.6f}")
"""
    environment = os.environ | {"NUMBA_DISABLE_JIT": disable_jit}
    result = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True, env=environment
    )
    assert result.stdout.split() == ["False", "2.718282", is_loaded, "2.718282"]
