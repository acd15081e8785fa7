"""Predictions of a trained Picard FNO at arbitrary times and on any grid."""

import copy
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import torch
from torch import Tensor

from fnocheck import impl
from fnocheck.impl.arguments import check_size_limit
from fnocheck.impl.picard.axes import create_indices
from fnocheck.impl.picard.model import MAX_COUNT, count_blocks
from fnocheck.impl.picard.operators import Operator

_MAX_HALVING_COUNT = 4
"""How often the horizon may be halved to admit a state above R. The last admits 15/16 of the limit M / C_S."""


@torch.no_grad()
def predict_at_times(model: impl.PicardFNO, u0: Tensor, times: Tensor, nodes: Sequence[Tensor]) -> Tensor:
    """Return the solution from `u0`, (batch, *its grid), at the increasing `times` >= 0, as (batch, times, *nodes).

    `nodes` has the float64 coordinates of the output on each axis.

    Unlike `PicardFNO.rollout`, it never clips: a state above R gets a shorter block, which satisfies condition (17).

    Raises:
        ValueError: if a state is too large for any block, or there are too many blocks.
    """
    check_size_limit("the number of blocks", count_blocks(float(times[-1]), model.regime.horizon), MAX_COUNT)
    state_grid = [max(size, get_min_size(model)) for size in u0.shape[1:]]
    state = _resample_field(model, u0, compute_nodes(model.operator, state_grid))
    predictions = [_resample_field(model, u0, nodes)[:, None]] if times[0] == 0 else []
    remaining_times = times[times > 0].to(u0.device, torch.float64)
    start_time = 0.0
    while len(remaining_times):
        trajectory = _adapt_regime(model, state, start_time).trajectory(state)
        is_in_block = remaining_times <= start_time + trajectory.horizon
        if is_in_block.any():
            local_times = (remaining_times[is_in_block] - start_time).expand(len(u0), -1)
            predictions.append(_evaluate_series(trajectory.basis, trajectory.compute_coefficients(local_times), nodes))
        remaining_times = remaining_times[~is_in_block]
        start_time += trajectory.horizon
        state = trajectory.basis.synthesise(trajectory.states[:, -1])
    return torch.cat(predictions, dim=1)


def get_min_size(model: impl.PicardFNO) -> int:
    """Return the smallest number of nodes on an axis that resolves the model's cutoff."""
    return 2 * model.cutoff + 1 if isinstance(model.operator, impl.Torus) else model.cutoff + 1


def compute_nodes(operator: Operator, grid: Sequence[int]) -> list[Tensor]:
    """Return the float64 coordinates of the nodes on each axis. Those of a bounded domain are the centres of cells."""
    offset = 0 if isinstance(operator, impl.Torus) else 0.5
    return [
        (create_indices(size) + offset) * (length / size) for length, size in zip(operator.lengths, grid, strict=True)
    ]


def compute_file_nodes(operator: Operator, grid: Sequence[int], file_grid: Sequence[int]) -> list[Tensor]:
    """Return the coordinates of the nodes of a file with `file_grid`, which `resample_to_nodes` changed to `grid`.

    One more node means all vertices of the cells, and one fewer the interior vertices.
    """
    nodes = compute_nodes(operator, grid)
    for axis, (length, size, file_size) in enumerate(zip(operator.lengths, grid, file_grid, strict=True)):
        if file_size != size:
            vertices = torch.linspace(0, length, size + 1, dtype=torch.float64)
            nodes[axis] = vertices if file_size > size else vertices[1:-1]
    return nodes


def _are_operator_nodes(operator: Operator, grid: Sequence[int], nodes: Sequence[Tensor]) -> bool:
    return all(map(torch.equal, compute_nodes(operator, grid), nodes))


def _resample_field(model: impl.PicardFNO, values: Tensor, nodes: Sequence[Tensor]) -> Tensor:
    """Interpolate `values`, (batch, *their grid), to `nodes` with the eigenfunctions of the model's operator."""
    if _are_operator_nodes(model.operator, values.shape[1:], nodes):
        return values
    basis = impl.Basis(model.operator, values.shape[1:], like=values)
    return _evaluate_series(basis, basis.analyse(values), nodes)


def _evaluate_series(basis: impl.Basis, coefficients: Tensor, nodes: Sequence[Tensor]) -> Tensor:
    """Return the series with `coefficients`, (..., *modes), on the product of the `nodes` of each axis."""
    if _are_operator_nodes(basis.operator, basis.grid, nodes):
        return basis.synthesise(coefficients)
    for axis, axis_nodes in zip(basis.axes, nodes, strict=True):
        coefficients = coefficients.movedim(-len(nodes), -1) @ axis.evaluate_functions(axis_nodes).to(coefficients).T
    return coefficients


def _adapt_regime(model: impl.PicardFNO, state: Tensor, time: float) -> impl.PicardFNO:
    """Return `model` with the longest horizon T / 2^j for which condition (17) holds for `state` on its grid."""
    norm = float(state.abs().max())
    semigroup_norm = model.semigroup_norm(state.shape[1:])
    adapted_model = copy.copy(model)
    for halving_count in range(_MAX_HALVING_COUNT + 1):
        with suppress(ValueError):
            horizon = model.regime.horizon / 2**halving_count
            adapted_model.regime = replace(model.regime, radius=max(norm, model.regime.radius), horizon=horizon)
            adapted_model.regime.compute_contraction(semigroup_norm)
            return adapted_model
    raise ValueError(
        f"max |u| is {norm:.4g} at t = {time:.4g}, but the model was trained for values up to R = "
        f"{model.regime.radius:.4g} and cannot reach {model.regime.bound / semigroup_norm:.4g}; train it on data of "
        "that size"
    )
