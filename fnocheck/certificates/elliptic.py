"""The a posteriori certificate of the elliptic problem."""

import math
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from fnocheck.core.error_bounds import MAX_BOUND_RATIO, MAX_RIGOROUS_BOUND_RATIO, ErrorBounds
from fnocheck.impl.arguments import check_size_limit
from fnocheck.impl.certificates.elliptic import SampleBounds, arrange_fields, bound_elliptic_errors

from .arrays import convert_to_tensor


def certify_elliptic(
    a: ArrayLike | Tensor,
    f: ArrayLike | Tensor,
    u: ArrayLike | Tensor,
    *,
    norm: str = "l2",
    rigorous: bool = False,
    device: str | torch.device | None = None,
) -> ErrorBounds:
    """Bound the error of predictions for -div(a grad u) = f on the torus [0, 1)^d, where f and u have mean 0.

    Each array stands for its trigonometric interpolant, and may be real or complex. No reference solution is needed.

    Parameters:
        a: the coefficient, (samples, *grid) or (*grid), with 1 to 3 grid axes.
        f: the right-hand side, (samples, *grid) or (*grid).
        u: the predictions, (samples, *grid).
        norm: "l2" (the root mean square), "h1" (that of the gradient) or "sup".
        rigorous: whether to evaluate the bounds in ball arithmetic, on the CPU.
        device: where the float64 computation runs. The default is the device of `u`.

    Returns:
        The bounds on each sample's absolute error. The upper one is at most 1.05 times the lower one, or 1.1 times if
        `rigorous`; otherwise the sample has a reason. A sample that violates a hypothesis has a reason and no bound.

    Raises:
        ValueError: if the shapes do not match, or the grid has more than 2^24 points, or 2^22 if `rigorous`.

    Examples:
        >>> import numpy as np
        >>> import fnocheck
        >>> wave = np.sin(2 * np.pi * np.arange(16) / 16)
        >>> bounds = fnocheck.certify_elliptic(np.ones(16), 4 * np.pi**2 * wave, [1.01 * wave], norm="sup")
        >>> bounds.lower.round(3), bounds.upper.round(3)
        (array([0.01]), array([0.01]))
    """
    a, f, u = arrange_fields(convert_to_tensor("a", a), convert_to_tensor("f", f), convert_to_tensor("u", u))
    if rigorous:
        from fnocheck.reference.certificates.elliptic import MAX_MODE_COUNT  # the oracles import sympy

        check_size_limit("with rigorous=True, the number of grid points", u[0].numel(), MAX_MODE_COUNT // 2)
    samples = []
    for index, sample in enumerate(bound_elliptic_errors(a, f, u, norm, device)):
        bounds = _prove_bounds(a[index], f[index], u[index], sample, norm) if rigorous else sample
        samples.append(replace(bounds, solution=None))  # a solution may be far larger than its sample
    max_ratio = MAX_RIGOROUS_BOUND_RATIO if rigorous else MAX_BOUND_RATIO
    return ErrorBounds(
        equation="elliptic",
        norm=norm,
        is_rigorous=rigorous,
        lower=np.array([sample.lower for sample in samples]),
        upper=np.array([sample.upper for sample in samples]),
        reasons=tuple(_get_reason(sample, max_ratio) for sample in samples),
        error_coefficients=tuple(None if item.difference is None else item.difference.numpy() for item in samples),
        relative_upper=None if rigorous else np.array([sample.relative_upper for sample in samples]),
        grid=tuple(u.shape[1:]),
    )


def _prove_bounds(a: Tensor, f: Tensor, u: Tensor, sample: SampleBounds, norm: str) -> SampleBounds:
    """Replace the float64 bounds by those that ball arithmetic proves from the same validated solution."""
    from fnocheck.reference.certificates.elliptic import MAX_MODE_COUNT, enclose_elliptic_error

    if sample.solution is None:
        return sample
    mode_count = math.prod(size + width for size, width in zip(a.shape, sample.solution.shape, strict=True))
    if mode_count > MAX_MODE_COUNT:
        return SampleBounds(reason=f"the residual has {mode_count} modes, above {MAX_MODE_COUNT} for ball arithmetic")
    a_values, f_values, u_values = (field.cpu().to(torch.complex128).numpy(force=True) for field in (a, f, u))
    lower, upper = enclose_elliptic_error(a_values, f_values, u_values, sample.solution.numpy(), norm)
    if not math.isfinite(upper):
        return SampleBounds(reason="a cannot be proved to be elliptic: Re a is too near 0 for the finest grid")
    return replace(sample, lower=lower, upper=upper)


def _get_reason(sample: SampleBounds, max_ratio: float) -> str | None:
    if sample.upper <= max_ratio * sample.lower:
        return None
    return sample.reason or "the search for an extremum of a or of the error reached its limit on grid points"
