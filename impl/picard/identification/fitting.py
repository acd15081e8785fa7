"""The stages of the fit of an equation to data.

The equation is solved from denoised snapshots over windows of about the reaction's time scale, and fitted to the later
snapshots by least squares. Only diffusion / length^order on each axis enters the solution, so that quotient,
the axis's rate, is the fitted parameter.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from ..operators import Interval, Operator
from ..samples import Samples
from ..snapshots import Snapshots
from .gauss_newton import Constraints, Step, fit_equation
from .misfit import check_fit
from .shooting import Equation, Shooting
from .splines import Spline
from .windows import Windows, cut_windows, denoise_fields

INTERVAL_COUNT = 32
"""The number of intervals of the spline that represents F."""

VALUE_COUNT = 2**17
"""The approximate number of observations in the final fit."""

_TOLERANCE = 1e-4
_COARSE_TOLERANCE = 1e-2


@dataclass(frozen=True)
class Identification:
    """The equation that was fitted to data.

    Attributes:
        operator: A, with the specified or fitted diffusion coefficient and lengths.
        reaction: F on the range of the data.
        reaction_error: the root mean square over that range of the standard error of F.
        diffusion_error: the relative standard error of the first axis's diffusion / length^order; 0 if it is fixed.
    """

    operator: Operator
    reaction: Spline
    reaction_error: float
    diffusion_error: float

    def compute_reaction(self, u: Tensor) -> Tensor:
        """Return F(u), with F(0) = 0. If the data's range excludes 0, F is linear from 0 almost up to that range."""
        spline = self.reaction
        if spline.low <= 0 <= spline.high:
            return spline(u) - spline(u.new_zeros(()))
        nearest = min(spline.low, spline.high, key=abs)
        anchor = nearest - math.copysign(min((spline.high - spline.low) / 64, abs(nearest) / 8), nearest)
        return torch.where(u / anchor < 1, u / anchor * spline(u.new_tensor(anchor)), spline(u))


@dataclass(frozen=True)
class _FitState:
    """The result of one stage of the fit.

    Attributes:
        shooting: the least-squares problem, with denoised initial states.
        equation: its solution.
        step: the last Gauss-Newton step.
        duration: the limit on the duration of a window.
        raw_windows: the windows before denoising.
    """

    shooting: Shooting
    equation: Equation
    step: Step
    duration: float
    raw_windows: Windows


@torch.no_grad()
def identify_equation(
    reference: Operator,
    data: Snapshots | Samples,
    value_range: tuple[float, float],
    known_lengths: Sequence[bool],
    diffusion: float | None,
    generator: torch.Generator,
) -> Identification:
    """Fit F, the diffusion coefficient and the unknown lengths in u_t + diffusion * A u = F(u) to data.

    Parameters:
        reference: A, with diffusion 1. An `Interval` has its own coefficients, so only F is fitted for it.
        data: `Samples`, or trajectories on a grid. The fit is in float64.
        value_range: the minimum and the maximum of u.
        known_lengths: for each axis, whether its length in `reference` is the true one. The other lengths are fitted.
            If neither a length nor `diffusion` is known, the first length is retained.
        diffusion: the diffusion coefficient, or None to fit it.
        generator: the CPU generator that selects a subset of the data.

    Returns:
        The fit: its `operator`, F as `compute_reaction(u)`, and the standard errors `reaction_error` and
        `diffusion_error`.

    Raises:
        ValueError: if no such equation explains the data, or the data do not determine it. The message names the cause.

    Examples:
        >>> import torch
        >>> from fnocheck import impl
        >>> generator = torch.Generator().manual_seed(0)
        >>> ball = impl.SobolevBall(impl.Torus(), [16], smoothness=1, radius=1)
        >>> u0 = impl.GaussianProcess(nu=None).sample(ball, 16, generator)
        >>> samples = impl.Samples.solve(impl.Torus(diffusion=0.5), torch.sin, u0, 0.25, 16, generator)
        >>> value_range = float(u0.min()), float(u0.max())
        >>> fit = impl.identify_equation(impl.Torus(), samples, value_range, [True], None, generator)
        >>> round(fit.operator.diffusion, 2)
        0.5
    """
    low, high = _extend_range_to_zero(*value_range)
    diffusion = 1 if isinstance(reference, Interval) else diffusion
    is_known = torch.tensor([known or isinstance(reference, Interval) for known in known_lengths], device="cpu")
    ties = torch.eye(reference.dim, dtype=torch.float64, device="cpu")[:, ~is_known]
    if diffusion is None and is_known.any():
        ties = torch.cat([is_known[:, None].double(), ties], dim=1)
    constraints = Constraints(ties)

    coarse_value_count = VALUE_COUNT // 4
    duration = _choose_first_duration(data)
    shooting = Shooting(reference, cut_windows(data, duration, coarse_value_count, generator))
    zero_reaction = Spline(low, high, ties.new_zeros(INTERVAL_COUNT + 3))
    first_rate = _scan_rates(shooting, zero_reaction)
    rates = tuple(diffusion if diffusion and known else first_rate for known in is_known.tolist())
    equation, step = fit_equation(
        shooting,
        Equation(rates, zero_reaction),
        Constraints(ties, min_log_penalty=2),
        max_iterations=12,
        tolerance=_COARSE_TOLERANCE,
    )
    state = _FitState(shooting, equation, step, duration, shooting.windows)

    refit = partial(_refit_on_new_windows, data=data, constraints=constraints, generator=generator)
    state = refit(state, coarse_value_count, _COARSE_TOLERANCE)
    difference_state = _fit_central_differences(state, constraints)
    if difference_state is not None:
        state = refit(difference_state, coarse_value_count, _COARSE_TOLERANCE)
    state = refit(state, VALUE_COUNT, _TOLERANCE)
    equation, step = state.equation, state.step
    check_fit(state.shooting, equation, constraints, step)
    if low <= 0 <= high:
        constraints = Constraints(ties, zero_at_origin=True)
        equation, step = fit_equation(state.shooting, equation, constraints, max_iterations=1, tolerance=math.inf)

    spline = equation.reaction
    deviations, rate_deviations = step.deviations.split([len(spline.coefficients), reference.dim], dim=1)
    reaction_errors = (deviations @ spline.compute_design(spline.sample_range())).norm(dim=0)
    diffusion = diffusion or equation.rates[int(is_known.long().argmax())]
    return Identification(
        operator=_build_operator(reference, equation.rates, diffusion),
        reaction=spline,
        reaction_error=float(reaction_errors.square().mean().sqrt()),
        diffusion_error=float(rate_deviations[:, 0].norm()) / equation.rates[0],
    )


def _extend_range_to_zero(low: float, high: float) -> tuple[float, float]:
    """Return the range, extended to 0 if that is within 2% of its width, so that F(0) = 0 constrains the fit."""
    if low == high:
        raise ValueError(f"u is {low} everywhere, so the data do not determine F")
    margin = 0.02 * (high - low)
    return 0 if 0 < low < margin else low, 0 if -margin < high < 0 else high


def _refit_on_new_windows(
    state: _FitState,
    value_count: int,
    tolerance: float,
    data: Snapshots | Samples,
    constraints: Constraints,
    generator: torch.Generator,
) -> _FitState:
    """Continue the fit on new windows, whose duration and denoising follow from `state`."""
    shooting, equation = state.shooting, state.equation
    # The residual includes the noise, so it bounds the noise of data that the grid does not resolve.
    residuals = replace(shooting, windows=state.raw_windows).compute_residuals(equation, shooting.count_steps(equation))
    slopes = equation.reaction.compute_slopes(shooting.windows.inputs).abs().flatten().sort().values
    slope = max(float(slopes[int(0.99 * len(slopes))]), equation.reaction.max_slope / 8)
    duration = 2 / max(slope, 1 / (4 * state.duration))
    raw_windows = cut_windows(data, duration, value_count, generator)
    inputs = denoise_fields(shooting.reference, raw_windows.inputs, 2 * float(residuals.square().mean()))
    shooting = replace(shooting, windows=replace(raw_windows, inputs=inputs))
    equation, step = fit_equation(shooting, equation, constraints, max_iterations=8, tolerance=tolerance)
    return _FitState(shooting, equation, step, duration, raw_windows)


def _fit_central_differences(state: _FitState, constraints: Constraints) -> _FitState | None:
    """Return the fit with the Laplacian of central differences if it is significantly better, and otherwise None.

    On a coarse grid, data from a finite-difference solver would otherwise bias the diffusion or be rejected.
    """
    reference = state.shooting.reference
    if reference.order != 2 or isinstance(reference, Interval):
        return None
    shooting = replace(state.shooting, has_differences=True)
    equation, step = fit_equation(shooting, state.equation, constraints, max_iterations=4, tolerance=_COARSE_TOLERANCE)
    reductions = state.step.validation_errors - step.validation_errors
    standard_error = float(reductions.std(correction=0)) * math.sqrt(len(reductions))
    is_better = reductions.sum() > min(2 * standard_error, float(step.validation_errors.sum()))
    return replace(state, shooting=shooting, equation=equation, step=step) if is_better else None


def _build_operator(reference: Operator, rates: Sequence[float], diffusion: float) -> Operator:
    """Return the operator with this `diffusion` and the lengths that give it `rates`."""
    if isinstance(reference, Interval):
        return reference
    pairs = zip(reference.lengths, rates, strict=True)
    lengths = tuple(length * (diffusion / rate) ** (1 / reference.order) for length, rate in pairs)
    return replace(reference, lengths=lengths, diffusion=diffusion)


def _choose_first_duration(data: Snapshots | Samples) -> float:
    """Return the time in which the data change by a sixth of their standard deviation, and at least one step."""
    if isinstance(data, Samples):
        return float(data.t.max())
    u = data.u[:32]
    changes = (u[:, 1:] - u[:, :1]).square().transpose(0, 1).flatten(1).mean(1)
    threshold = u.var(correction=0) / 36
    is_short = changes < threshold + changes[0] * (changes[0] < threshold)  # a small first change is mostly noise
    return float(data.t[min(int(is_short.cumprod(0).sum()) + 1, len(data.t) - 1)] - data.t[0])


def _scan_rates(shooting: Shooting, zero_reaction: Spline) -> float:
    """Return the rate, of a geometric sequence, that fits best without a reaction."""
    min_rate = 1e4 * shooting.compute_min_rate()
    rates = [min_rate * 4.0**power for power in range(10)]

    def compute_loss(rate: float) -> Tensor:
        return shooting.compute_residuals(Equation((rate,) * shooting.reference.dim, zero_reaction), 1).square().sum()

    return rates[int(torch.stack([compute_loss(rate) for rate in rates]).argmin())]
