"""SOAP (Vyas et al., 2024): Adam in the eigenbasis of the gradients' second moments along each axis of a weight."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..kernels.cuda_graphs import MAX_GRAPH_TENSOR_SIZE, CudaGraphCache, get_storage_key

MAX_ROTATED_AXIS_SIZE = 512
"""A longer axis of a weight keeps its standard basis."""

_BETA1 = 0.95
_BETA2 = 0.99
_BASIS_UPDATE_INTERVAL = 20


class Soap(torch.optim.Optimizer):
    """The optimiser. Its state changes in place, so a step without a basis update can run as a CUDA graph."""

    def __init__(self, parameters: Iterable[Tensor], lr: float) -> None:
        super().__init__(parameters, {"lr": lr})
        self._graph_cache = CudaGraphCache[None]()

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            weights = [weight for weight in group["params"] if weight.grad is not None]
            if not weights:
                continue
            steps = [int(self._get_state(weight)["step"].add_(1)) for weight in weights]
            scalars = torch.tensor(
                [[group["lr"], 1 - _BETA1**step, 1 - _BETA2**step] for step in steps], dtype=weights[0].dtype
            ).to(weights[0].device, non_blocking=True)
            gradients = [weight.grad for weight in weights]
            update = partial(self._update_weights, weights, steps)
            if (
                any(map(_is_basis_update_step, steps))
                or sum(weight.numel() for weight in weights) > MAX_GRAPH_TENSOR_SIZE
            ):
                update(scalars, *gradients)
            else:
                state_tensors = [value for weight in weights for value in self.state[weight].values()]
                self._graph_cache(update, scalars, *gradients, key=get_storage_key(*weights, *state_tensors))

    def _get_state(self, weight: Tensor) -> dict[str, Any]:
        """Return the state of `weight`, which is initialised to zeros on the first call."""
        state: dict[str, Any] = self.state[weight]
        if not state:
            state |= {name: weight.new_zeros(shape) for name, shape in get_state_shapes(weight, is_soap=True).items()}
            state["step"] = torch.zeros((), dtype=torch.float64)
        return state

    def _update_weights(
        self, weights: Sequence[Tensor], steps: Sequence[int], scalars: Tensor, *gradients: Tensor
    ) -> None:
        """`scalars`, (weights, 3), holds the learning rate and the two bias corrections of each weight."""
        for weight, step, (rate, *corrections), gradient in zip(weights, steps, scalars, gradients, strict=True):
            state = self.state[weight]
            rotated = _rotate_gradient(state, gradient, _is_basis_update_step(step))
            direction = _compute_direction(state, *rotated, *corrections)
            weight.addcmul_(_rotate_back(state, direction), rate, value=-1)


def get_state_shapes(weight: Tensor, is_soap: bool) -> dict[str, tuple[int, ...]]:
    """Return the shape of each tensor that SOAP, or else Adam, stores for `weight`."""
    shapes: dict[str, tuple[int, ...]] = {"step": (), "exp_avg": weight.shape, "exp_avg_sq": weight.shape}
    if is_soap:
        for axis in _get_rotated_axes(weight):
            shapes[f"moments{axis}"] = shapes[f"basis{axis}"] = (weight.shape[axis], weight.shape[axis])
    return shapes


def _get_rotated_axes(weight: Tensor) -> list[int]:
    return [axis for axis, size in enumerate(weight.shape) if 1 < size <= MAX_ROTATED_AXIS_SIZE]


def _is_basis_update_step(step: int) -> bool:
    return step < _BASIS_UPDATE_INTERVAL or step % _BASIS_UPDATE_INTERVAL == 0


def _update_basis(state: dict[str, Tensor], axis: int) -> None:
    """Recompute the eigenbasis of `axis`, and transform the variances as if the old coordinates were independent."""
    stored_basis = state[f"basis{axis}"]
    moments = state[f"moments{axis}"].to("cpu", torch.float64)
    if not bool(moments.isfinite().all()):
        raise ArithmeticError(f"the gradient is not finite in step {int(state['step'])}")
    new_basis = torch.linalg.eigh(moments).eigenvectors.to(stored_basis).contiguous()
    variances = state["exp_avg_sq"].movedim(axis, -1)
    variances.copy_(variances @ (stored_basis.T @ new_basis).square())
    stored_basis.copy_(new_basis)


def _rotate_gradient(state: dict[str, Tensor], gradient: Tensor, should_update_bases: bool) -> tuple[Tensor, Tensor]:
    """Update the moments and the moving average of `gradient`. Return `gradient` and that average in the eigenbases.

    Each product contracts the leading axis and appends the result as the last axis, so no tensor is transposed in
    memory. The bases are orthogonal, so the rotation of the preceding axes does not change the moments of an axis.
    """
    shape = gradient.shape
    mean = state["exp_avg"].lerp_(gradient, 1 - _BETA1)
    for axis, size in enumerate(shape):
        unfolded = gradient.reshape(size, -1)
        gradient = unfolded.t()
        mean = mean.reshape(size, -1).t()
        if (basis := state.get(f"basis{axis}")) is not None:
            state[f"moments{axis}"].addmm_(unfolded, gradient, beta=_BETA2)
            if should_update_bases:
                _update_basis(state, axis)
            gradient = torch.mm(gradient, basis)
            mean = torch.mm(mean, basis)
    return gradient.reshape(shape), mean.reshape(shape)


def _compute_direction(
    state: dict[str, Tensor], gradient: Tensor, mean: Tensor, mean_correction: Tensor, square_correction: Tensor
) -> Tensor:
    """Update the variances and return Adam's direction, in the eigenbases. The corrections are 1 - beta^step."""
    mean_squares = state["exp_avg_sq"].lerp_(gradient * gradient, 1 - _BETA2) / square_correction
    # A mean exceeds the root mean square only after a basis update, while the variances lag; the clamp covers that.
    return (mean / mean_correction).div_(mean_squares.sqrt_().add_(1e-12)).clamp_(-1, 1)


def _rotate_back(state: dict[str, Tensor], direction: Tensor) -> Tensor:
    """Return `direction` in the standard basis. Each product contracts the last axis and prepends the result."""
    shape = direction.shape
    for axis in reversed(range(len(shape))):
        direction = direction.reshape(-1, shape[axis]).t()
        if (basis := state.get(f"basis{axis}")) is not None:
            direction = torch.mm(basis, direction)
    return direction.reshape(shape)
