"""The evaluation of a trained Picard FNO: its risks, the terms of Theorem 7.4, its nonlinearity and a rollout."""

import math
import warnings
from dataclasses import asdict
from fractions import Fraction

import numpy as np
import torch
from torch import Tensor

from fnocheck import impl
from fnocheck.impl.picard.model import count_blocks
from fnocheck.impl.picard.operators import Operator
from fnocheck.reference.picard import bounds
from fnocheck.reference.picard.plan import FAILURE_PROBABILITY

from .datasets import ROLLOUT_BLOCK_COUNT, Dataset
from .options import STEP_REFINEMENT, PicardOptions
from .polynomial import fit_polynomial
from .results import NonlinearityCurve, PicardResult, RolloutResult
from .risk import certify_test_risk


@torch.no_grad()
def evaluate_model(
    model: impl.PicardFNO, config: impl.PicardConfig, options: PicardOptions, dataset: Dataset, history: list[float]
) -> PicardResult:
    """Return the summary of `model`, which is on the CPU, after the epochs whose losses are `history`."""
    rho = model.nonlinearity
    assert isinstance(rho, impl.LipschitzReLU)
    untrained_model = config.build_model()
    norm = model.semigroup_norm(dataset.test.inputs.shape[1:])
    test_risk = impl.risk(model, dataset.test)
    baseline_risk = impl.risk(untrained_model, dataset.test).mean
    inputs = dataset.training.inputs
    low, high = dataset.fit.value_range if dataset.fit else (float(inputs.min()), float(inputs.max()))
    knots = torch.linspace(-rho.bound, rho.bound, rho.pieces + 1, dtype=torch.float64)
    true_values = None if options.data else options.create_reaction(model.dim)(knots).tolist()
    slopes_on_range = rho.slopes[(knots[:-1] >= low) & (knots[1:] <= high)]
    contraction = dataset.regime.compute_contraction(norm)
    visited_values = torch.linspace(low, high, 257, dtype=torch.float64)
    return PicardResult(
        epochs_done=len(history),
        epochs=config.schedule.epochs,
        regime=asdict(dataset.regime) | {"semigroup_norm": norm, "contraction": contraction},
        training_samples=len(dataset.training),
        test_samples=len(dataset.test),
        training_risk=impl.risk(model, dataset.training).mean,
        test_risk=test_risk.mean,
        test_risk_error=test_risk.standard_error if math.isfinite(test_risk.standard_error) else None,
        baseline_risk=baseline_risk,
        improvement=baseline_risk / max(test_risk.mean, 1e-300),
        saturated=bool((slopes_on_range.abs() > 0.99 * rho.lipschitz).any()),
        risk_terms=_compute_risk_terms(model, rho, dataset, Fraction(norm)),
        history=history,
        nonlinearity=NonlinearityCurve(
            u=knots.tolist(),
            learned=rho(knots).tolist(),
            true=true_values,
            visited=(low, high),
            polynomial=fit_polynomial(visited_values.numpy(), rho(visited_values).numpy()),
        ),
        rollout=_evaluate_rollout(model, untrained_model, dataset),
        diffusion=_get_constant_diffusion(model.operator),
        lengths=list(model.operator.lengths),
        fit=dataset.fit,
        held_out_risk=certify_test_risk(model, dataset, is_generated=options.data is None),
    )


def _get_constant_diffusion(operator: Operator) -> float | None:
    if not isinstance(operator, impl.Interval):
        return operator.diffusion
    return operator.diffusion[0] if len(set(operator.diffusion)) == 1 else None


def _compute_risk_terms(
    model: impl.PicardFNO, rho: impl.LipschitzReLU, dataset: Dataset, norm: Fraction
) -> dict[str, float]:
    """Return the terms of Theorem 7.4.

    The cutoff error a_N is measured, as the largest distance at the model's nodes from the solution for the same rho.
    """
    bound, lipschitz, horizon = map(Fraction, (rho.bound, rho.lipschitz, dataset.regime.horizon))
    delta = norm * horizon * lipschitz
    sensitivity = bounds.compute_sensitivity(norm * horizon, delta, model.depth)
    network_error = float(sensitivity * bounds.compute_interpolation_bound(bound, lipschitz, rho.pieces))
    u0 = dataset.test.inputs[: max(1, 2**14 // dataset.test.inputs[0].numel())]
    solution = impl.integrate(model.operator, rho, u0, dataset.regime.horizon, steps=STEP_REFINEMENT * model.steps)
    cutoff_error = float((model(u0) - solution.on_grid()[:, ::STEP_REFINEMENT]).abs().max())
    terms = bounds.compute_fno_risk_terms(
        bound, delta, model.depth, network_error, cutoff_error, dataset.independent_count, FAILURE_PROBABILITY
    )
    if dataset.reconstruction_error is None:
        return terms
    stability_constant = bounds.compute_stability_constant(norm, delta)
    return bounds.compute_observed_risk_terms(terms, stability_constant, dataset.reconstruction_error)


def _evaluate_rollout(model: impl.PicardFNO, untrained_model: impl.PicardFNO, dataset: Dataset) -> RolloutResult:
    """Roll out both models along `dataset.rollout`, or without it from the first test input."""
    rollout = dataset.rollout
    u0 = rollout.u[0, 0] if rollout else dataset.test.inputs[0]
    block_times = dataset.regime.horizon * torch.arange(ROLLOUT_BLOCK_COUNT + 1, dtype=torch.float64)
    times = rollout.t if rollout else block_times
    with warnings.catch_warnings(record=True, action="always", category=impl.ClippingWarning) as recorded_warnings:
        predictions = _interpolate_clipped_rollout(model, u0, times)
        is_clipped = any(warning.category is impl.ClippingWarning for warning in recorded_warnings or ())
        baseline_predictions = _interpolate_clipped_rollout(untrained_model, u0, times)

    def extract_profiles(fields: Tensor) -> list[list[float]]:
        """Return `fields`, (times, *grid), along the first spatial axis through the centre of the other axes."""
        centre_index = int(np.ravel_multi_index([0, *(size // 2 for size in u0.shape[1:])], u0.shape))
        return fields.reshape(len(fields), len(u0), -1)[..., centre_index].tolist()

    def compute_errors(fields: Tensor) -> list[float] | None:
        return (fields - rollout.u[0]).flatten(1).abs().amax(1).tolist() if rollout else None

    return RolloutResult(
        x=impl.Basis(model.operator, u0.shape).axes[0].nodes.tolist(),
        times=times.tolist(),
        predicted=extract_profiles(predictions),
        true=extract_profiles(rollout.u[0]) if rollout else None,
        errors=compute_errors(predictions),
        baseline_errors=compute_errors(baseline_predictions),
        clipped=is_clipped,
    )


def _interpolate_clipped_rollout(model: impl.PicardFNO, u0: Tensor, times: Tensor) -> Tensor:
    """Return `PicardFNO.rollout` at `times`, as (times, *grid), interpolated linearly between its time nodes."""
    horizon = model.regime.horizon
    blocks = model.rollout(u0, count_blocks(float(times[-1]), horizon))
    states = torch.cat([blocks[0, :1], blocks[:, 1:].flatten(0, 1)])
    positions = times * (model.steps / horizon)
    indices = positions.long().clamp(max=len(states) - 2)
    return torch.lerp(states[indices], states[indices + 1], (positions - indices).view(-1, *[1] * model.dim))
