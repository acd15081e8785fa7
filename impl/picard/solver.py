"""The solver for training targets: u_t + A u = F(u) in float64 without a cutoff, by Krogstad's exponential method."""

import math
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from ..arguments import check_size_limit, validate_integer, validate_positive, validate_tensors
from ..kernels.buffers import retain_freed_memory
from ..kernels.modes import is_plain_cpu_tensor
from .basis import Basis
from .coarse_grids import MAX_TRUNCATION, MIN_COARSENED_VALUES, CoarseGridSolver, can_repay_checks
from .full_basis import TorusBasis, get_full_basis
from .multistep import HISTORY_LENGTH
from .operators import Operator
from .reaction_probes import is_entrywise
from .reactions import Reaction, Varying
from .solution import Solution, iterate_values, subtract_states
from .spectral_operations import TracedReaction, should_use_kernels, synthesise_states, trace_reaction
from .stepping import RECORD_LENGTH, Stepper, StepRecord, analyse_initial_data
from .sup_norm import compute_sup_norm
from .trajectory import Trajectory

MAX_STEPS = 2**14

MAX_SEARCH_VALUES = 2**25
"""Beyond 64 steps, `integrate` stops doubling at this many values of u. A solution stores four numbers per value."""

MAX_CHUNK_VALUES = 2**18
"""`evolve` solves a larger batch in chunks, which stay in the cache and bound the memory of its history of F."""

_MIN_CHUNK_COUNT = 3
"""With this many chunks, the history of F takes at most about five times the memory of u0."""

_INITIAL_STEPS = 8

_TOLERANCE_FRACTION = 1 / 16
"""Coarser grids may omit this fraction of `tolerance`. Doubling does not detect what two runs both omit."""

_MIN_BLOW_UP_STEPS = 2**10
"""With fewer steps, an overflow may be an instability of the method, so the search continues."""


def integrate(
    operator: Operator,
    reaction: Reaction,
    u0: Tensor,
    horizon: float,
    *,
    steps: int | None = None,
    tolerance: float = 1e-7,
) -> Trajectory:
    """Solve u_t + A u = F(u) on [0, horizon] with fourth order in time, on every mode that the grid resolves.

    A large batch on a torus omits the high modes while they are small against the error of the time steps.

    Parameters:
        operator: A.
        reaction: F, an entrywise function or a `Varying` one. An entrywise F may be called on a coarser grid.
        u0: the initial data, (*batch, *grid).
        horizon: the final time.
        steps: the number of time steps. By default it doubles, starting at 8, until `tolerance` is met.
        tolerance: the limit on the change of any value at the nodes when the steps double, relative to the largest
            value. It does not cover the spatial error.

    Returns:
        The float64 solution, without gradients. Its `on_grid()` returns the values at the nodes,
        (*batch, steps + 1, *grid), and `at(x, t)` the values at any points and times, as `PicardFNO.query` does.

    Raises:
        ValueError: if `u0` is not real and finite, the solution is not finite, or `tolerance` is not met within the
            limits on steps and memory.

    Examples:
        >>> import torch
        >>> from fnocheck.impl import Torus, integrate
        >>> solution = integrate(Torus(), lambda u: u, torch.ones(4), horizon=1)
        >>> round(float(solution.at(torch.zeros(1, 1), torch.tensor([0.5]))), 5)  # exp(0.5)
        1.64872
    """
    basis = _validate_problem(operator, u0)
    horizon = validate_positive("horizon", horizon)
    u0 = u0.detach().double()
    run_steps = partial(integrate_in_basis, basis, reaction, u0, horizon)
    if steps is None:
        max_steps = min(MAX_STEPS, max(64, MAX_SEARCH_VALUES // u0.numel()))
        return _double_steps(run_steps, Solution.get_node_states, basis, u0, horizon, tolerance, max_steps)
    solution = run_steps(validate_integer("steps", steps, 1, MAX_STEPS), MAX_TRUNCATION)
    _validate_final_state(solution.get_node_states()[-1], horizon, steps)
    return solution


def evolve(
    operator: Operator,
    reaction: Reaction,
    u0: Tensor,
    horizon: float,
    *,
    steps: int | None = None,
    tolerance: float = 1e-7,
) -> Tensor:
    """Solve u_t + A u = F(u) for the final state only, in memory that does not grow with the number of steps.

    While F is smooth in time for the entire batch, it takes exponential Adams steps, which evaluate F only once. The
    result for one sample can therefore depend on its batch, within the time discretisation error.

    Parameters:
        operator: A.
        reaction: F, an entrywise function or a `Varying` one. An entrywise F may be called on a coarser grid.
        u0: the initial data, (*batch, *grid).
        horizon: the final time.
        steps: the number of time steps. By default it doubles, starting at 8, until `tolerance` is met.
        tolerance: the limit on the change of the result when the steps double, relative to the largest value.

    Returns:
        The float64 solution at `horizon`, (*batch, *grid), without gradients.

    Raises:
        ValueError: for the same reasons as `integrate`.

    Examples:
        >>> import torch
        >>> from fnocheck.impl import Torus, evolve
        >>> round(float(evolve(Torus(), lambda u: u, torch.ones(4), horizon=1)[0]), 5)  # exp(1)
        2.71828
    """
    basis = _validate_problem(operator, u0)
    horizon = validate_positive("horizon", horizon)
    u0 = u0.detach().double()
    run_steps = partial(_compute_final_values, basis, reaction, u0, horizon)
    if steps is None:
        return _double_steps(run_steps, lambda values: [values], None, u0, horizon, tolerance, MAX_STEPS)
    values = run_steps(validate_integer("steps", steps, 1, MAX_STEPS), MAX_TRUNCATION)
    _validate_final_state(values, horizon, steps)
    return values


def _double_steps[Result](
    run_steps: Callable[[int, float], Result],
    list_states: Callable[[Result], list[Tensor]],
    basis: Basis | None,
    u0: Tensor,
    horizon: float,
    tolerance: float,
    max_steps: int,
) -> Result:
    """Return the first `run_steps(steps, max_truncation)` whose values change by at most `tolerance`.

    `list_states` returns the states of a result at its nodes: their coefficients in `basis` or, without one, their
    values.
    """
    tolerance = validate_positive("tolerance", tolerance)
    max_truncation = min(MAX_TRUNCATION, _TOLERANCE_FRACTION * tolerance)
    steps = _INITIAL_STEPS
    coarse = list_states(run_steps(steps, max_truncation))
    while 2 * steps <= max_steps:
        steps *= 2
        result = run_steps(steps, max_truncation)
        fine = list_states(result)
        if steps >= _MIN_BLOW_UP_STEPS and not math.isfinite(compute_sup_norm(fine[-1])):
            break
        if _has_converged(basis, coarse, fine, u0, tolerance):
            return result
        coarse = fine
        del result  # release its memory before the next solution is allocated
    raise ValueError(
        f"{steps} steps do not reach tolerance = {tolerance}: the solution may blow up before t = {horizon}. "
        "If it does not, reduce horizon or the batch size, or pass steps"
    )


def _has_converged(basis: Basis | None, coarse: list[Tensor], fine: list[Tensor], u0: Tensor, tolerance: float) -> bool:
    """Return whether no value changes by more than `tolerance` times the largest value of `fine` and of `u0`.

    On a torus, bounds from the coefficients decide most cases without the values.
    """
    synthesise = iter if basis is None else partial(iterate_values, basis)
    initial_norm = max(compute_sup_norm(u0), 1e-300)
    differences: Iterable[Tensor] = map(subtract_states, fine[::2], coarse)
    max_change = sys.float_info.max
    if isinstance(basis, TorusBasis) and should_use_kernels(basis, u0):
        dim = len(basis.grid)
        max_change = min(max_change, tolerance * max(initial_norm, *(_bound_values(state, dim) for state in fine)))
        differences = (state for state in differences if not _bound_values(state, dim) <= tolerance * initial_norm)
    change = 0.0
    for norm in map(compute_sup_norm, synthesise(differences)):
        if not norm <= max_change:
            return False
        change = max(change, norm)
    norms = chain([initial_norm], map(compute_sup_norm, synthesise(fine)))
    return any(change <= tolerance * norm for norm in norms)


def _bound_values(state: Tensor, dim: int) -> float:
    """Return a bound on the magnitudes of the values of `state` on a torus. A coefficient stands for two modes."""
    return 2 * float(torch.linalg.vector_norm(state.flatten(-dim), 1, -1).max())


def _validate_problem(operator: Operator, u0: Tensor) -> Basis:
    """Raise ValueError unless `u0` is valid initial data for `operator`, and return the basis on its grid."""
    validate_tensors(u0=u0)
    if u0.is_complex():
        raise ValueError(f"u0 must be real, got {u0.dtype}")
    if u0.numel() == 0:
        raise ValueError(f"u0 must not be empty, got shape {tuple(u0.shape)}")
    if u0.is_floating_point() and not math.isfinite(compute_sup_norm(u0)):
        raise ValueError(f"u0 must be finite, got {u0[~u0.isfinite()][0].item()}")
    return get_full_basis(operator, tuple(u0.shape[-operator.dim :]), u0.device)


def _validate_final_state(state: Tensor, horizon: float, steps: int) -> None:
    if not math.isfinite(compute_sup_norm(state)):
        raise ValueError(f"the solution is not finite: it blows up before t = {horizon}, or {steps} steps are too few")


@torch.no_grad()
def integrate_in_basis(
    basis: Basis, reaction: Reaction, u0: Tensor, horizon: float, steps: int, max_truncation: float = 0
) -> Solution:
    """Return the solution for the eigenvalues of `basis`. No argument is validated, and the result may overflow.

    `max_truncation` limits what coarser grids may omit; see `MAX_TRUNCATION`. With 0, every step is on the full grid.
    """
    check_size_limit("the number of values that the solver stores", u0.numel() * 5 * (steps + 1))
    u0 = u0.unsqueeze(-len(basis.grid) - 1)
    reaction = trace_reaction(basis, reaction, u0)
    is_divisible = max_truncation > 0 and _is_divisible(basis, reaction, u0)
    state = analyse_initial_data(basis, u0)
    compute_records = partial(_compute_records, basis, reaction, state, horizon, steps, max_truncation, is_divisible)
    if isinstance(reaction, TracedReaction):  # it cannot change, so the forcings can be computed again on demand
        return Solution(basis, horizon, state, compute_records(1), partial(compute_records, RECORD_LENGTH))
    return Solution(basis, horizon, state, compute_records(RECORD_LENGTH))


@torch.no_grad()
def _compute_records(
    basis: Basis,
    reaction: Reaction,
    state: Tensor,
    horizon: float,
    steps: int,
    max_truncation: float,
    is_divisible: bool,
    record_length: int,
) -> list[StepRecord]:
    stepper = Stepper(basis, reaction, horizon / steps, state, record_length)
    return _run_steps(stepper, steps, max_truncation, is_divisible).records


@torch.no_grad()
def _compute_final_values(
    basis: Basis, reaction: Reaction, u0: Tensor, horizon: float, steps: int, max_truncation: float
) -> Tensor:
    """Do the same as `integrate_in_basis` with Adams steps, and return only the values at `horizon`."""
    check_size_limit("the number of values that the solver stores", u0.numel() * (10 + HISTORY_LENGTH))
    samples = u0.unsqueeze(-len(basis.grid) - 1)
    reaction = trace_reaction(basis, reaction, samples)
    is_divisible = _is_divisible(basis, reaction, samples)
    chunks: Sequence[Tensor] = [samples]
    if is_divisible and u0.numel() > MAX_CHUNK_VALUES:
        chunk_count = max(_MIN_CHUNK_COUNT, math.ceil(u0.numel() / MAX_CHUNK_VALUES))
        chunks = samples.reshape(-1, 1, *basis.grid).chunk(chunk_count)
    final_values = []
    for chunk in chunks:
        stepper = Stepper(basis, reaction, horizon / steps, analyse_initial_data(basis, chunk), record_length=0)
        state = _run_steps(stepper, steps, max_truncation, is_divisible).state
        del stepper  # release the history of F
        final_values.append(synthesise_states(basis, state[None], chunk.new_empty(1, *chunk.shape))[0])
    return (torch.cat(final_values) if len(chunks) > 1 else final_values[0]).view(u0.shape)


def _is_divisible(basis: Basis, reaction: Reaction, u0: Tensor) -> bool:
    """Return whether F may be evaluated on a part of the points of `u0`, (*batch, 1, *grid), and that may save time."""
    if isinstance(reaction, Varying) or u0.numel() < MIN_COARSENED_VALUES or not is_plain_cpu_tensor(u0):
        return False
    return isinstance(reaction, TracedReaction) or is_entrywise(reaction, u0, len(basis.grid))


def _run_steps(stepper: Stepper, steps: int, max_truncation: float, is_divisible: bool) -> Stepper:
    """Return `stepper`, or its copy on a coarser grid, after `steps` steps."""
    is_compiled_torus = isinstance(stepper.basis, TorusBasis) and should_use_kernels(stepper.basis, stepper.state)
    uses_coarse_grids = is_divisible and steps > 1 and is_compiled_torus and can_repay_checks(stepper, steps - 1)
    array_count = (4 if uses_coarse_grids else 8) + (steps if stepper.is_dense else 0)  # fewer than the steps allocate
    retain_freed_memory(array_count * stepper.state.nbytes)
    with np.errstate(all="ignore"):  # the caller detects an overflow in the result
        if uses_coarse_grids:
            return CoarseGridSolver(stepper, steps, max_truncation).run_steps()
        stepper.advance_state(steps)
        return stepper
