"""Training data from the elliptic problem of the lattice paper."""

from functools import lru_cache

import torch
from sympy import isprime
from torch import Tensor

from fnocheck import impl
from fnocheck.impl.arguments import check_size_limit
from fnocheck.impl.data.arrays import MAX_BYTES
from fnocheck.impl.lattice.ellipticity import validate_ellipticity
from fnocheck.impl.lattice.index_sets import validate_modes
from fnocheck.impl.lattice.points import Points, validate_reconstruction
from fnocheck.properties.studies.lattice.problem import Problem

from .datasets import Dataset, Pairs, Split
from .options import LatticeOptions

VALIDATION_SAMPLE_COUNT = 256

_SOLVER_TOLERANCE = 1e-8
"""The relative residual of the targets. It is below the unit roundoff of complex64, in which they are stored."""

_COMMON_POINT_COUNT = 4096
"""For d >= 3, all models are evaluated on one lattice of about this size."""


def generate_dataset(options: LatticeOptions, device: str = "cpu") -> Dataset:
    """Solve the equation for every split on `device`. Raise ValueError if any split is invalid or too large."""
    if options.axes is not None:
        raise ValueError("--axes names the axes of the arrays in a file, and requires --data")
    problem = options.problem
    modes = options.build_modes(options.dim)
    points = _create_points(options, modes)
    training_points = _create_training_points(options, modes) or points
    sample_counts = {
        Split.TRAINING: options.samples,
        Split.VALIDATION: VALIDATION_SAMPLE_COUNT,
        Split.TEST: options.test_samples,
    }
    _check_data_size(options.samples, training_points.size)
    _check_data_size(max(VALIDATION_SAMPLE_COUNT, options.test_samples), max(4 * points.size, _COMMON_POINT_COUNT))
    for split, sample_count in sample_counts.items():  # the inexpensive checks of all splits precede the first solve
        _check_data_size(sample_count, len(get_solver(problem).modes))
        _sample_fields(problem, split, sample_count)
    for split, sample_count in sample_counts.items():  # raises if the solver does not converge, and fills the cache
        solve_split(problem, split, sample_count, device)

    def create_pairs(split: Split) -> Pairs:
        a, u = solve_split(problem, split, sample_counts[split], device)
        if split == Split.TRAINING:
            return _evaluate_pairs(problem, a, u, training_points)
        return evaluate_test_pairs(problem, a, u, points)

    return Dataset(modes, points, create_pairs)


@lru_cache(maxsize=2)
def get_solver(problem: Problem) -> impl.EllipticSolver:
    """Return the cached Galerkin solver.

    For d <= 2 it has the paper's box with max |h_j| <= 25. Otherwise it has the sums of a mode of the forcing, up to
    frequency 7, and two modes of the field.
    """
    field_modes = problem.create_field().modes
    if problem.dim <= 2:
        return impl.EllipticSolver(field_modes, impl.box(problem.dim, 25))
    modes = (torch.arange(-7, 8, 2)[:, None, None] * torch.eye(problem.dim, dtype=torch.int64)).flatten(0, 1)
    for _ in range(2):
        if len(modes) * field_modes.numel() > MAX_BYTES // 32:
            raise ValueError(
                f"a field of {len(field_modes)} modes in dimension {problem.dim} is too large to generate data for"
            )
        modes = (modes[:, None] + field_modes).flatten(0, 1).unique(dim=0)
    return impl.EllipticSolver(field_modes, modes)


@lru_cache(maxsize=3)
def solve_split(problem: Problem, split: Split, sample_count: int, device: str = "cpu") -> tuple[Tensor, Tensor]:
    """Return the cached result of `solve_fields` for the samples of `split`."""
    return solve_fields(problem, _sample_fields(problem, split, sample_count), device)


def solve_fields(problem: Problem, a: Tensor, device: str | torch.device) -> tuple[Tensor, Tensor]:
    """Return the Fourier coefficients `a` and those of their solutions, (samples, modes), in complex64 on the CPU."""
    solver = get_solver(problem)
    u = solver(a.to(device), impl.forcing(solver.modes), _SOLVER_TOLERANCE)
    return a.to(torch.complex64), u.to("cpu", torch.complex64)


@lru_cache(maxsize=3)
def _sample_fields(problem: Problem, split: Split, sample_count: int) -> Tensor:
    """Return the coefficients of a. The parameters y are a lattice for the weights of Theorem 2, shifted per split."""
    field = problem.create_field()
    if problem.chebyshev:
        construction = impl.cbc(sample_count, impl.spod_weights(field.beta, 2, 1 / 3), 2)
    else:
        construction = impl.cbc(sample_count, impl.pod_weights(field.beta, 0.55), shifted=True)
    generator = torch.Generator().manual_seed(len(Split) * problem.data_seed + split)
    a = field.coefficients(construction.lattice.shifted(generator))
    try:
        validate_ellipticity(field.modes, a)
    except ValueError as error:
        raise ValueError(f"in the {split.name.lower()} data, {error}; lower --eta") from None
    return a


def _evaluate_pairs(problem: Problem, a: Tensor, u: Tensor, points: Points) -> Pairs:
    """Return the pairs with the coefficients `a` and `u`, on `points`."""
    solver = get_solver(problem)
    return Pairs(_evaluate_series(solver.field_modes, a, points), _evaluate_series(solver.modes, u, points), points)


def _evaluate_series(modes: Tensor, coefficients: Tensor, target_points: Points) -> Tensor:
    _check_data_size(len(coefficients), target_points.size)
    return impl.evaluate(modes, coefficients, target_points)[:, None]


def evaluate_test_pairs(problem: Problem, a: Tensor, u: Tensor, points: Points) -> Pairs:
    """Return the pairs with the coefficients `a` and `u`, on points that include some outside the model's `points`."""
    if problem.dim <= 2:
        return _evaluate_pairs(problem, a, u, _refine_points(points))
    solver = get_solver(problem)
    # The size is a prime, so that the lattice differs from the training points of every model.
    common = impl.cbc(_COMMON_POINT_COUNT + 3, _create_spatial_weights(problem)).lattice
    return Pairs(
        a_at=_evaluate_series(solver.field_modes, a, common),
        a=_evaluate_series(solver.field_modes, a, points),
        u=_evaluate_series(solver.modes, u, common),
        at=common,
    )


def _refine_points(points: Points) -> Points:
    if isinstance(points, impl.Lattice):
        return impl.Lattice(points.generating_vector, 4 * points.size)
    return impl.Grid([2 * size for size in points.shape])


def _check_data_size(sample_count: int, values_per_sample: int) -> None:
    byte_count = 16 * sample_count * values_per_sample
    check_size_limit("the size of the data in bytes (16 x samples x values per sample)", byte_count, MAX_BYTES)


def _create_points(options: LatticeOptions, modes: Tensor) -> Points:
    points = _create_grid(options) if options.grid else _create_lattice(options, modes)
    validate_reconstruction(validate_modes(modes, points.dim), points)
    return points


def _create_training_points(options: LatticeOptions, modes: Tensor) -> Points | None:
    """Return the points of --training-points, if it is set. A lattice is constructed for its own size, without --z."""
    if options.training_points is None:
        return None
    try:
        return _create_points(options.model_copy(update={"points": options.training_points, "z": None}), modes)
    except ValueError as error:
        reason = str(error).replace("--points", "it")
        raise ValueError(f"--training-points cannot be {options.training_points}: {reason}") from None


def _create_grid(options: LatticeOptions) -> impl.Grid:
    if options.z:
        raise ValueError("--z is the generating vector of a lattice, and cannot be combined with --grid")
    size = round(options.points ** (1 / options.dim))
    if size**options.dim != options.points:
        raise ValueError(f"with --grid, --points must be an integer to the power {options.dim}, got {options.points}")
    return impl.Grid([size] * options.dim)


def _create_lattice(options: LatticeOptions, modes: Tensor) -> impl.Lattice:
    """Return the lattice of --z, or else the CBC lattice if it reconstructs `modes`, or else any lattice that does."""
    size = options.points
    if options.z:
        return impl.Lattice(options.z, size)
    is_power_of_two = size > 1 and size & (size - 1) == 0
    if is_power_of_two or isprime(size):
        # A power of two is embedded in the lattice of `_refine_points`.
        max_size, min_size = (4 * size, size) if is_power_of_two else (size, None)
        construction = impl.cbc(max_size, _create_spatial_weights(options), min_point_count=min_size)
        lattice = impl.Lattice(construction.lattice.generating_vector, size)
        if impl.find_collision(modes, lattice) is None:
            return lattice
    return impl.find_reconstructing_lattice(modes, size)


def _create_spatial_weights(problem: Problem) -> impl.Weights:
    """Return the weights of the hyperbolic cross, scaled for the norm (28)."""
    return impl.product_weights([(2 * torch.pi) ** 2 * rho for rho in problem.weights])
