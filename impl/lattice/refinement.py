"""Solves a batch of scaled Galerkin systems by iterative refinement, with conjugate residuals for the corrections."""

import torch
from torch import Tensor

from .galerkin import GalerkinSystem, LinearMap

_MAX_SINGLE_PRECISION_ITERATIONS = 60
_SINGLE_PRECISION_REDUCTION = 5e-7
"""The smallest factor by which one correction in single precision is asked to reduce the residual."""


def solve_by_refinement(
    system: GalerkinSystem,
    field: Tensor,
    load: Tensor,
    guess: Tensor | None,
    tolerance: float,
    max_iterations: int,
    is_verified: bool,
) -> tuple[Tensor, Tensor]:
    """Return the solutions of `system`, (batch, modes), and their relative residuals, (batch,).

    The iteration starts from `guess`, (batch, modes), or from 0, and computes its residuals in double precision. The
    corrections use single precision and a preconditioner while they reach their target reduction within a factor of
    10. After that, one last correction uses double precision and no preconditioner, for which convergence is
    guaranteed. It takes at most `max_iterations` iterations. Unless `is_verified`, the last residual is the one that
    its correction aimed at, and is not computed.
    """
    load_norm = max(float(load.norm()), 1e-300)
    load = system.scatter(load).expand(len(field), -1)
    field_scale = field.abs().amax(dim=1, keepdim=True)  # normalises any field into the range of single precision
    a = system.prepare_field(field / field_scale)
    apply_operator = system.create_operator(a)
    solution = torch.zeros_like(load) if guess is None else system.scatter(guess * field_scale)
    residual = load if guess is None else load - apply_operator(solution)
    relative_residuals = _compute_row_norms(residual) / load_norm
    use_single = True
    while float(relative_residuals.max()) > tolerance:
        reductions = (tolerance / 2 / relative_residuals).clamp(min=_SINGLE_PRECISION_REDUCTION if use_single else 0)
        targets = (10 * _SINGLE_PRECISION_REDUCTION * relative_residuals).clamp(min=5 * tolerance)
        residual_norms = (relative_residuals * load_norm).clamp(min=1e-300)[:, None]
        unit_residual = (residual * residual_norms.reciprocal()).to(torch.complex64 if use_single else torch.complex128)
        iteration_count = _MAX_SINGLE_PRECISION_ITERATIONS if use_single else max_iterations
        correction = _run_conjugate_residuals(system, a.to(unit_residual), unit_residual, reductions, iteration_count)
        solution.addcmul_(correction.to(solution), residual_norms)
        if not is_verified and float((reductions * relative_residuals).max()) <= tolerance:
            relative_residuals = reductions * relative_residuals
            break
        residual = load - apply_operator(solution)
        relative_residuals = _compute_row_norms(residual) / load_norm
        if not use_single:
            break
        use_single = bool((relative_residuals <= targets).all())
    return system.gather(solution) * field_scale.reciprocal(), relative_residuals


def _run_conjugate_residuals(
    system: GalerkinSystem, a: Tensor, residual: Tensor, tolerances: Tensor, max_iterations: int
) -> Tensor:
    """Solve for each row of `residual`, (batch, system.size), until its norm has fallen from 1 to its tolerance.

    `residual` is overwritten. The iteration is preconditioned if it is in single precision.
    """
    is_preconditioned = residual.dtype == torch.complex64

    def create_operators(a: Tensor) -> tuple[LinearMap, LinearMap]:
        return system.create_operator(a), system.create_preconditioner(a) if is_preconditioned else torch.as_tensor

    apply_operator, apply_preconditioner = create_operators(a)
    # `image` is the operator applied to the search direction `direction`.
    solution = direction = image = torch.zeros_like(residual)
    squared_image_norm = torch.ones_like(residual[:, :1].real)
    all_solutions = torch.empty_like(solution)
    sample_indices = torch.arange(len(a), device=a.device)
    for iteration in range(max_iterations):
        is_active = _compute_row_norms(residual) > tolerances
        active_count = int(is_active.sum())
        if not active_count:
            break
        # Remove the converged rows. On a GPU, the FFT plan for the new batch size would cost more than those rows.
        if 4 * active_count <= 3 * len(sample_indices) and a.is_cpu:
            all_solutions[sample_indices] = solution
            active_rows = torch.nonzero(is_active).flatten()
            state = (sample_indices, a, tolerances, solution, residual, direction, image, squared_image_norm)
            sample_indices, a, tolerances, solution, residual, direction, image, squared_image_norm = (
                tensor.index_select(0, active_rows) for tensor in state
            )
            apply_operator, apply_preconditioner = create_operators(a)
        new_direction = apply_preconditioner(residual)
        new_image = apply_operator(new_direction)
        if iteration == 0:
            direction, image = new_direction.clone(), new_image  # without a preconditioner, new_direction is residual
        else:
            projection = _compute_row_products(image, new_image) / squared_image_norm
            direction = new_direction.addcmul(direction, projection, value=-1)
            image = new_image.addcmul_(image, projection, value=-1)
        squared_image_norm = _compute_row_norms(image)[:, None].square().clamp(min=torch.finfo(image.dtype).tiny)
        step_size = _compute_row_products(image, residual) / squared_image_norm
        solution.addcmul_(direction, step_size)
        residual.addcmul_(image, step_size, value=-1)
    return all_solutions.index_copy_(0, sample_indices, solution)


def _compute_row_norms(vectors: Tensor) -> Tensor:
    """Return the Euclidean norms, (batch,), of complex `vectors`, (batch, size)."""
    norms: Tensor = torch.linalg.vector_norm(torch.view_as_real(vectors).flatten(1), dim=1)
    return norms


def _compute_row_products(left: Tensor, right: Tensor) -> Tensor:
    """Return the sums of conj(left) x right, (batch, 1), for operands of shape (batch, size)."""
    return torch.bmm(right[:, None], left[:, None].mH)[:, 0]
