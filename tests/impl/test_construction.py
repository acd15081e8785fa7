"""Lattice constructions and searches, compared with independently computed values and with qmcpy."""

import math
import re
from fractions import Fraction

import numpy as np
import pytest
import qmcpy
import torch

from fnocheck import impl
from fnocheck.impl import Weights, cbc, hyperbolic_cross, product_weights
from fnocheck.impl.lattice.correlation import create_correlation
from fnocheck.impl.lattice.orbits import Orbits
from fnocheck.impl.lattice.screening import ESTIMATE_ERROR
from fnocheck.reference.lattice.worst_case import compute_product_squared_error

POD = Weights([[j**-3] for j in range(1, 5)], range(2, 6))
SPOD = Weights([[j**-2, j**-4] for j in range(1, 5)], range(2, 10))


@pytest.mark.parametrize(
    ("size", "weights", "alpha", "expected_vector", "expected_error"),
    [
        (61, POD, 1, (1, 17, 25, 19), 2.16919797847838566e-4),
        (64, POD, 1, (1, 19, 27, 23), 2.00293581880243380e-4),
        (61, SPOD, 2, (1, 17, 25, 13), 2.10757154479994804e-9),
        (64, SPOD, 2, (1, 19, 29, 11), 1.96328252027500043e-9),
    ],
)
def test_cbc_returns_the_known_vector_and_error(size, weights, alpha, expected_vector, expected_error):
    construction = cbc(size, weights, alpha, shifted=weights is POD)
    assert construction.lattice.generating_vector == expected_vector
    assert construction.squared_errors[-1] == pytest.approx(expected_error, rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("alpha", "size", "min_error"),
    [(2, 4093, 1.18e-17), (2, 16381, 5.03e-20), (3, 16381, 3.73e-30), (3, 65521, 8.95e-34)],
)
def test_cbc_finds_the_minimum_below_the_resolution_of_float64(alpha, size, min_error):
    construction = cbc(size, product_weights([1, 1]), alpha)
    exact_error = float(compute_product_squared_error(construction.lattice.generating_vector, size, [1, 1], alpha))
    assert construction.bits > 53
    assert [exact_error, construction.squared_errors[-1]] == pytest.approx([min_error, min_error], rel=5e-3, abs=0)


def test_cbc_chooses_a_distinct_component_for_a_tiny_weight():
    assert len(set(cbc(127, product_weights([1, 1, 1e-30, 1e-30])).lattice.generating_vector[:3])) == 3


def test_embedded_sequence_is_within_20_percent_of_the_error_of_each_size():
    gammas = [Fraction(1, j * j) for j in range(1, 11)]
    vector = cbc(4096, product_weights(gammas), min_point_count=64).lattice.generating_vector
    for size in (64, 512, 4096):
        reference_error = cbc(size, product_weights(gammas)).squared_errors[-1]
        assert float(compute_product_squared_error(vector, size, gammas, 1)) < 1.2**2 * reference_error


@pytest.mark.parametrize("alpha", [1, 2])
def test_points_and_errors_agree_with_qmcpy(alpha):
    gammas = np.array([1, 0.5, 0.25])
    size = 256
    construction = cbc(size, product_weights(gammas * (2 * math.pi) ** (2 * alpha)), alpha)
    vector = np.array(construction.lattice.generating_vector, dtype=np.uint64)
    points = qmcpy.Lattice(3, randomize=False, order="LINEAR", generating_vector=vector, m_max=8)(size, warn=False)
    kernel = qmcpy.KernelShiftInvar(3, alpha=alpha, lengthscales=gammas)
    assert np.array_equal(points, construction.lattice.coordinates().numpy())
    assert kernel(points, np.zeros(3)).mean() - 1 == pytest.approx(construction.squared_errors[-1], rel=1e-8, abs=0)


def test_shifts_are_independent_and_preserve_differences_of_points():
    lattice = impl.Lattice([1, 3], 8)
    generator = torch.Generator().manual_seed(0)
    first = lattice.shifted(generator)
    second = lattice.shifted(generator)
    assert not torch.equal(first, second)
    assert torch.allclose((first - first[0] + 1e-9) % 1, lattice.coordinates(), 0, 1e-8)


def test_greedy_search_returns_the_known_sizes():
    crosses = [hyperbolic_cross(dim, 9) for dim in range(1, 9)]
    assert [len(cross) for cross in crosses] == [7, 33, 135, 513, 1863, 6561, 22599, 76545]
    assert [impl.find_greedy_lattice(cross).size for cross in crosses] == [7, 38, 186, 875, 4061, 18610, 85228, 390428]


def test_search_needs_930_points_where_a_grid_needs_48_million():
    modes = hyperbolic_cross(8, 256, 1, [Fraction(1, j * j) for j in range(1, 9)])
    lattice = impl.find_reconstructing_lattice(modes)
    assert (len(modes), math.prod((2 * modes.amax(0) + 1).tolist())) == (453, 48596625)
    assert lattice.size <= 930
    assert impl.find_collision(modes, lattice) is None


def test_search_agrees_with_exhaustive_enumeration_for_33_modes():
    modes = hyperbolic_cross(2, 9)
    residues = {m: np.sort(np.mgrid[:m, :m].reshape(2, -1).T @ modes.numpy().T % m) for m in range(33, 50)}
    solution_counts = {m: int(np.diff(rows).all(axis=1).sum()) for m, rows in residues.items()}
    assert solution_counts[34] == 32
    assert [m for m, count in solution_counts.items() if not count] == [33, 36]
    assert [z for z in range(34) if not impl.find_collision(modes, impl.Lattice([1, z], 34))] == [13, 21]
    assert impl.find_reconstructing_lattice(modes) == impl.Lattice([1, 13], 34)
    with pytest.raises(ValueError, match="no lattice of 36 points"):
        impl.find_reconstructing_lattice(modes, 36)


@pytest.mark.parametrize(
    ("size", "kind", "bound", "mode_count", "bin_count"),
    [
        (64, "cross", 3, 33, 31),
        (128, "cross", 3, 33, 33),
        (1024, "cross", 3, 33, 33),
        (1024, "cross", 9, 129, 129),
        (1024, "cross", 24, 433, 433),
        (1024, "cross", 25, 449, 443),
        (1024, "box", 3, 49, 49),
        (1024, "box", 9, 361, 361),
        (1024, "box", 13, 729, 729),
        (1024, "box", 14, 841, 805),
        (1024, "box", 15, 961, 881),
        (1024, "box", 25, 2601, 1024),
        (4096, "cross", 29, 529, 529),
        (4096, "cross", 30, 565, 559),
        (4096, "box", 9, 361, 361),
        (4096, "box", 15, 961, 961),
        (4096, "box", 16, 1089, 1057),
        (4096, "box", 25, 2601, 1921),
    ],
)
def test_papers_lattice_has_the_known_number_of_distinct_bins(size, kind, bound, mode_count, bin_count):
    modes = impl.box(2, bound) if kind == "box" else hyperbolic_cross(2, bound**2)
    lattice = impl.Lattice([1, 721], size)
    assert (len(modes), len(lattice.compute_bins(modes).unique())) == (mode_count, bin_count)
    assert (impl.find_collision(modes, lattice) is None) == (mode_count == bin_count)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cbc(12, POD), "a prime or a power of two, got 12"),
        (lambda: cbc(2**30, POD), "size (the number of points) must be an integer in [2, "),
        (lambda: cbc(2**24, impl.pod_weights([1] * 100, 1)), "points times orders is"),
        (lambda: cbc(61, POD, min_point_count=8), "size must be a power of two for an embedded sequence, got 61"),
        (lambda: cbc(64, POD, 2, shifted=True), "alpha must be an integer in [1, 1]"),
        (lambda: cbc(64, product_weights([1e200] * 3)), "outside the range of a float"),
        (lambda: product_weights([1, 0]), "a weight must be positive"),
        (lambda: Weights([[1], [1]], [1]), "ratios must have one entry per factor, 2, got 1"),
        (lambda: impl.spod_weights([1], 2, 0.25), "lambda must be above 1/4"),
        (lambda: impl.find_greedy_lattice(torch.tensor([[0], [2**40]])), "the range of h.z"),
        (lambda: impl.find_greedy_lattice([[0.5]]), "modes must be integers of shape (count, dim)"),
        (lambda: impl.find_collision(impl.box(1, 3), impl.Lattice([1, 3], 8)), "shape (count, 2)"),
        (lambda: impl.find_collision(impl.box(2, 1), impl.Lattice([1], 16)), "shape (count, 1)"),
        (lambda: impl.find_collision(impl.box(2, 1), impl.Grid([16])), "shape (count, 1)"),
        (lambda: impl.box(np.int64(64), np.int64(2)), "modes in dimension 64 is"),
    ],
)
def test_invalid_value_raises_value_error_with_the_cause(call, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        call()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cbc(64, 3), "weights must be a sequence"),
        (lambda: cbc(64, "product"), "weights must be a sequence"),
        (lambda: cbc(64, [[1], [0.5]]), "a weight must be a real number"),
        (lambda: Weights([1, 0.5]), "a row of factors must be a sequence"),
        (lambda: impl.pod_weights(0.4, 1), "beta must be a sequence"),
        (lambda: hyperbolic_cross(2, 9, 1, "11"), "weights must be a sequence"),
        (lambda: impl.Lattice(64, [1, 19]), "generating_vector must be a sequence"),
        (lambda: impl.Grid(16), "shape must be a sequence"),
        (lambda: impl.find_collision(impl.box(2, 1), [1, 19]), "points must be a Grid or a Lattice"),
        (lambda: impl.write_vector("z.txt", cbc(8, [1])), "such as cbc(...).lattice"),
    ],
)
def test_invalid_type_raises_type_error_with_the_parameter_name(call, message):
    with pytest.raises(TypeError, match=re.escape(message)):
        call()


@pytest.mark.parametrize("convert", [list, np.array, torch.tensor])
def test_sequences_may_be_lists_arrays_or_tensors(convert):
    modes = hyperbolic_cross(2, 9).tolist()
    assert cbc(np.int64(64), convert([1, 0.5]), min_point_count=np.int64(8)) == cbc(
        64, product_weights([1, 0.5]), min_point_count=8
    )
    assert impl.spod_weights(convert([1, 0.5]), 2, 1) == impl.spod_weights((1, 0.5), 2, 1)
    assert Weights(convert([[1], [2]]), convert([2, 3])) == Weights(((1,), (2,)), (2, 3))
    assert len(hyperbolic_cross(2, 15, 1, convert([0.6, 0.6]))) == 25
    assert impl.find_reconstructing_lattice(convert(modes)) == impl.Lattice(convert([1, 13]), 34)
    assert impl.find_collision(convert(modes), impl.Lattice([1, 721], 64)) == ((-3, 1), (1, -3))


def test_int32_modes_do_not_overflow():
    lattice = impl.Lattice([433461], 2**20 - 3)
    assert lattice.compute_bins(torch.tensor([[-1]], dtype=torch.int32)).item() == lattice.size - 433461


def test_a_search_at_the_size_limit_reconstructs():
    modes = hyperbolic_cross(2, 100)
    assert impl.find_collision(modes, impl.find_reconstructing_lattice(modes, 2**26)) is None


@pytest.mark.parametrize(("size", "alpha"), [(4096, 2), (2447, 2), (191, 3), (8, 8)])
def test_sizes_under_the_extended_precision_limits_need_more_than_float64(size, alpha):
    assert size ** (2 * alpha) > 2**45
    assert cbc(size, [1], alpha).bits > 53


@pytest.mark.parametrize("size", [16_381, 20_011, 65_537])
def test_float32_correlation_is_within_its_error_bound(size):
    orbit = Orbits(size, alpha=1, use_arb=False).orbits[-1]
    correlate = create_correlation(orbit.tiled_kernel.astype(np.float32))
    kernel = orbit.shift_kernel(0)
    for values in (kernel, kernel * orbit.shift_kernel(37), np.exp(200 * kernel)):
        error = np.abs(correlate(values.astype(np.float32)) - orbit.correlate(values) / orbit.multiplicity).max()
        assert error <= ESTIMATE_ERROR / 2 * np.linalg.norm(values) * np.linalg.norm(kernel)
