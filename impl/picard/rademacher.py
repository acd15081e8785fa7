"""The empirical Rademacher complexity (Section 5) of the class of models with one architecture."""

import torch
from torch import Tensor

from ..arguments import check_size_limit, validate_integer
from .model import PicardFNO
from .nonlinearity import LipschitzReLU, create_piecewise_linear

_ASCENT_STEP_COUNT = 4
_MAX_DRAW_COUNT = 2**24
_MAX_CHUNK_VALUES = 2**21


def rademacher_suprema(model: PicardFNO, u0: Tensor, x: Tensor, t: Tensor, signs: Tensor) -> Tensor:
    """Compute, for each draw of signs, the supremum over rho of sum(signs * (b - b_0)) / (n sqrt(q)).

    b is the prediction with the nonlinearity rho, and b_0 the prediction with rho = 0. Subtracting b_0 preserves the
    expectation and reduces the variance. rho ranges over all slopes in [-L, L] on the cells of the model's network.
    At depth 2 the prediction is affine in the slopes, and the supremum is exact. At a greater depth the result is a
    lower bound, from an ascent that repeatedly sets the slopes to L times the sign of the gradient.

    Parameters:
        model: the architecture. Its nonlinearity must be a `LipschitzReLU`.
        u0: the initial data, (n, *grid).
        x: the query points, (n, q, d).
        t: the query times, (n, q).
        signs: entries of +-1, (draws, n, q).

    Returns:
        The suprema, (draws,). Their mean estimates the complexity R-hat.

    Raises:
        ValueError: if the model has another nonlinearity, or the shapes do not match.

    Examples:
        >>> import torch
        >>> from fnocheck.impl import PicardFNO, Regime, Torus, rademacher_suprema
        >>> regime = Regime(radius=0.5, bound=2, lipschitz=1, horizon=0.25)
        >>> model = PicardFNO(Torus(), regime, cutoff=3, depth=2, steps=2)
        >>> u0, x, t = torch.full((1, 8), 0.5), torch.zeros(1, 1, 1), torch.full((1, 1), 0.25)
        >>> rademacher_suprema(model, u0, x, t, signs=torch.ones(1, 1, 1))  # T L u0
        tensor([0.1250])
    """
    rho = model.nonlinearity
    if not isinstance(rho, LipschitzReLU):
        raise ValueError(f"model.nonlinearity must be a LipschitzReLU, got {rho!r}")
    if t.ndim != 2 or signs.shape[1:] != t.shape:
        raise ValueError(
            f"t and signs must have shapes (n, q) and (draws, n, q), got {tuple(t.shape)} and {tuple(signs.shape)}"
        )
    draw_count = validate_integer("draws", len(signs), 1, _MAX_DRAW_COUNT)
    check_size_limit("draws x u0.numel()", draw_count * u0.numel())
    chunk_size = max(1, _MAX_CHUNK_VALUES // (u0.numel() * (model.steps + 1) * model.depth))
    signs = signs.to(u0).flatten(1)

    def predict_queries(slopes: Tensor, depth: int) -> Tensor:
        """Map `slopes`, (count, pieces), to predictions, (count, n q)."""
        inputs, points, times = (torch.cat([tensor] * len(slopes)) for tensor in (u0, x, t))
        trajectory = model.trajectory(inputs, create_piecewise_linear(slopes, rho.bound), depth)
        return trajectory.at(points, times).view(len(slopes), -1)

    def run_ascent(chunk_signs: Tensor, gradient: Tensor) -> Tensor:
        """Return the largest sum that the ascent from `gradient`, (count, pieces), attains for each row of signs."""
        maxima = chunk_signs.new_zeros(len(chunk_signs))
        for _ in range(_ASCENT_STEP_COUNT):
            with torch.enable_grad():
                slopes = (rho.lipschitz * gradient.sign()).requires_grad_()
                sums = (chunk_signs * (predict_queries(slopes, model.depth) - baseline)).sum(1)
                (gradient,) = torch.autograd.grad(sums.sum(), slopes)
            maxima = torch.maximum(maxima, sums.detach())
        return maxima

    unit_slopes = rho.lipschitz * torch.eye(rho.pieces, dtype=u0.dtype, device=u0.device)
    baseline = predict_queries(unit_slopes[:1], 1)
    responses = [predict_queries(chunk, min(2, model.depth)) - baseline for chunk in unit_slopes.split(chunk_size)]
    gradients = signs @ torch.cat(responses).T
    if model.depth <= 2:
        suprema = gradients.abs().sum(1)
    else:
        chunks = zip(signs.split(chunk_size), gradients.split(chunk_size), strict=True)
        suprema = torch.cat([run_ascent(*chunk) for chunk in chunks])
    normalisation: float = len(t) * t.shape[1] ** 0.5
    return suprema / normalisation
