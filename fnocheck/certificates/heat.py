"""The a posteriori certificate of the semilinear heat equation."""

import math
import numbers
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import sympy
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from fnocheck.core.error_bounds import MAX_BOUND_RATIO, MAX_RIGOROUS_BOUND_RATIO, ErrorBounds
from fnocheck.impl.arguments import check_size_limit, validate_choice
from fnocheck.impl.certificates.heat import NEGLIGIBLE_ERROR, SampleBounds, bound_heat_errors
from fnocheck.impl.certificates.heat_equation import HeatEquation
from fnocheck.impl.certificates.heat_solves import run_solve
from fnocheck.properties.subjects.heat_certificates import create_heat_equation
from fnocheck.reference import parse
from fnocheck.reference.certificates.heat import enclose_heat_errors
from fnocheck.reference.certificates.series import ProductLimitError

from .arrays import convert_to_tensor

MAX_GRID_POINT_COUNT = 2**22
MAX_MAGNITUDE = 1e100
MAX_PROOF_COUNT = 4

type Scalar = float | str


def certify_heat(
    u: ArrayLike | Tensor,
    t: ArrayLike | Tensor,
    F: str,
    *,
    length: Scalar | Sequence[Scalar] = "2*pi",
    diffusion: Scalar = 1,
    norm: str = "l2",
    rigorous: bool = False,
    device: str | torch.device | None = None,
) -> ErrorBounds:
    """Bound the error of predictions for u_t = D Laplacian(u) + F(u) on a torus, at each of their times.

    Each state stands for its trigonometric interpolant. No reference solution is needed.

    Parameters:
        u: the real rollouts, (samples, times, *grid), with 1 to 3 grid axes. `u[:, 0]` is the initial datum.
        t: the increasing times, (times,). There are at least two.
        F: an expression in u, such as "u - u^3". It must be analytic on the values that the solution takes.
        length: the period, or one for each axis. A number may be an exact expression, such as "2*pi".
        diffusion: D, which is positive.
        norm: "l2" (the root mean square) or "sup".
        rigorous: whether to evaluate the bounds in ball arithmetic, on the CPU.
        device: where the float64 computation runs. The default is the device of `u`.

    Returns:
        The bounds on each sample's absolute error. At the last time the upper one is at most 1.05 times the lower one,
        or 1.1 times if `rigorous`; otherwise the sample has a reason. If the solution may blow up or leave the domain
        of F, the sample has a reason, and no bound from that time on.

    Raises:
        ValueError: if an argument is invalid, the shapes do not match, or the grid has more than 2^22 points.

    Examples:
        >>> import numpy as np
        >>> import fnocheck
        >>> wave = np.cos(2 * np.pi * np.arange(16) / 16)
        >>> bounds = fnocheck.certify_heat([[wave, np.exp(-2) * wave + 0.01]], [0, 1], "-u")
        >>> bounds.lower.round(4), bounds.upper.round(4)
        (array([0.01]), array([0.01]))
    """
    validate_choice("norm", norm, ("l2", "sup"))
    rollouts = _convert_rollouts(u)
    times = _convert_times(t, rollouts.shape[1])
    if not isinstance(F, str):
        raise TypeError(f"F must be an expression in u, such as 'u - u^3', got {F!r}")
    reaction = _parse_expression(F, ("u",))
    rates = _compute_rates(length, diffusion, rollouts.ndim - 2)
    rollouts = rollouts.to(device)
    equation = create_heat_equation(reaction, tuple(map(float, rates)))
    samples = bound_heat_errors(equation, rollouts, times, norm, MAX_BOUND_RATIO)
    if rigorous:
        pairs = zip(rollouts, samples, strict=True)
        samples = [_prove_bounds(equation, reaction, rates, times, norm, *pair) for pair in pairs]
    lower = np.stack([sample.lower for sample in samples])
    upper = np.stack([sample.upper for sample in samples])
    return ErrorBounds(
        equation="heat",
        norm=norm,
        is_rigorous=rigorous,
        lower=lower[:, -1],
        upper=upper[:, -1],
        reasons=tuple(
            item.explain_width(MAX_RIGOROUS_BOUND_RATIO if rigorous else MAX_BOUND_RATIO) for item in samples
        ),
        error_coefficients=tuple(None if item.difference is None else item.difference.numpy() for item in samples),
        times=np.array(times),
        lower_by_time=lower,
        upper_by_time=upper,
        grid=tuple(rollouts.shape[2:]),
    )


def _prove_bounds(
    equation: HeatEquation,
    reaction: sympy.Expr,
    rates: list[sympy.Expr],
    times: tuple[float, ...],
    norm: str,
    rollout: Tensor,
    sample: SampleBounds,
) -> SampleBounds:
    """Replace the float64 bounds by those that ball arithmetic proves, around a solve that is just accurate enough."""
    values = rollout.double().numpy(force=True)
    is_bounded = np.isfinite(sample.upper)
    min_error = min(sample.lower[is_bounded][-1], NEGLIGIBLE_ERROR * sample.scale)
    is_tight = (sample.upper <= MAX_BOUND_RATIO * sample.lower) & (sample.lower >= min_error)
    unbounded = SampleBounds.create_unbounded(len(times), sample.scale, sample.tolerance)
    proved = replace(sample, lower=unbounded.lower, upper=unbounded.upper)
    tolerance = sample.proof_tolerance
    is_limited = False
    for _ in range(MAX_PROOF_COUNT if is_bounded[1] else 0):
        solve = run_solve(equation, rollout[None], times, norm, [tolerance], keep_slabs=True)
        assert solve is not None, "only a batch is split"
        slabs = ((slab.end, slab.series[:, 0].numpy(force=True), float(slab.budgets)) for slab in solve.slabs)
        lower, upper, error = enclose_heat_errors(reaction, rates, values, times, slabs, norm)
        proved.intersect_bounds(lower, upper)
        if error and not sample.failure:
            proved.failure = f"the proof in ball arithmetic stopped: {error}"
        proved.failure = proved.failure or solve.failures.get(0)
        is_limited |= isinstance(error, ProductLimitError)
        is_complete = np.isfinite(proved.upper[is_bounded]).all()
        is_wide = is_tight & (proved.upper > MAX_RIGOROUS_BOUND_RATIO * proved.lower)
        if is_complete and (is_limited or not is_wide.any()):
            break
        if is_limited:
            tolerance = min(300 * tolerance, 0.1 * sample.scale)
        elif is_complete:
            relative_width = float(((proved.upper[is_wide] - proved.lower[is_wide]) / sample.lower[is_wide]).max())
            tolerance *= min(1 / 8, max(1e-6, (MAX_RIGOROUS_BOUND_RATIO - 1) / 8 / relative_width))
        else:
            tolerance = min(tolerance / 8, sample.last_tolerance)
    return proved


def _convert_real_tensor(name: str, values: ArrayLike | Tensor) -> Tensor:
    tensor = convert_to_tensor(name, values)
    if tensor.is_complex() or tensor.dtype == torch.bool:
        raise ValueError(f"{name} must hold real numbers, got the dtype {tensor.dtype}")
    return tensor


def _convert_rollouts(u: ArrayLike | Tensor) -> Tensor:
    rollouts = _convert_real_tensor("u", u)
    if not 3 <= rollouts.ndim <= 5 or rollouts.shape[1] < 2 or rollouts.numel() == 0:
        raise ValueError(
            "u must have the shape (samples, times, *grid), with at least 2 times and 1 to 3 grid axes, "
            f"got {tuple(rollouts.shape)}"
        )
    check_size_limit("the number of grid points of u", rollouts[0, 0].numel(), MAX_GRID_POINT_COUNT)
    magnitude = float(rollouts.abs().max())
    if not magnitude <= MAX_MAGNITUDE:
        raise ValueError(f"u must hold finite numbers of magnitude at most {MAX_MAGNITUDE}, got {magnitude}")
    return rollouts


def _convert_times(t: ArrayLike | Tensor, time_count: int) -> tuple[float, ...]:
    times = _convert_real_tensor("t", t).double().cpu()
    if times.shape != (time_count,):
        raise ValueError(f"t must have the shape ({time_count},) to match axis 1 of u, got {tuple(times.shape)}")
    steps = times.diff()
    is_valid = (steps >= 1 / MAX_MAGNITUDE) & (steps <= MAX_MAGNITUDE)
    if not is_valid.all():
        index = int(is_valid.int().argmin())
        raise ValueError(
            f"t must increase, in steps from {1 / MAX_MAGNITUDE} to {MAX_MAGNITUDE}, "
            f"got t[{index}] = {float(times[index])} and t[{index + 1}] = {float(times[index + 1])}"
        )
    return tuple(times.tolist())


def _compute_rates(length: Scalar | Sequence[Scalar], diffusion: Scalar, dim: int) -> list[sympy.Expr]:
    """Return D (2 pi / L_j)^2 for each axis j, exactly."""
    lengths = np.array(length, dtype=object).ravel().tolist()
    if len(lengths) not in (1, dim):
        raise ValueError(f"length must have 1 entry, or one for each of the {dim} grid axes, got {len(lengths)}")
    coefficient = _convert_positive("diffusion", diffusion)
    rates = [coefficient * (2 * sympy.pi / _convert_positive("length", entry)) ** 2 for entry in lengths]
    return rates * (dim // len(rates))


def _convert_positive(name: str, value: object) -> sympy.Expr:
    number = None
    if isinstance(value, str):
        number = _parse_expression(value, ())
    elif isinstance(value, numbers.Real | Tensor) and math.isfinite(value):
        number = sympy.Rational(float(value))
    if number is None or not 1e-30 <= float(number) <= 1e30:
        raise ValueError(f"{name} must be a number in [1e-30, 1e30], got {value!r}")
    return number


_parse_expression = lru_cache(maxsize=32)(parse)
