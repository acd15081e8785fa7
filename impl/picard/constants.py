"""The two constants of Proposition B.1: the norm C_S of the semigroup, and the Lipschitz constant L of F."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from ..arguments import validate_positive
from ..caching import cache_tensors
from .basis import Basis, Taper
from .operators import Operator, get_diffusion
from .reactions import Reaction, Varying

Box = Sequence[tuple[float, float]]
"""The lower and upper limit of each coordinate."""

_REFINEMENT_COUNT = 12
_REFINED_POINT_COUNT = 9
_MAX_CHUNK_VALUES = 2**20


def semigroup_norm(
    operator: Operator, grid: Sequence[int], horizon: float, cutoff: int | None = None, taper: Taper = "sharp"
) -> float:
    """Compute C_S, the largest sup-norm of P_N exp(-tA) on a grid for 0 <= t <= T.

    Parameters:
        operator: A.
        grid: the number of nodes on each axis.
        horizon: T.
        cutoff: N. None retains every mode that the grid resolves.
        taper: the weights of P_N; see `PicardFNO`.

    Returns:
        The norm, rounded to 9 decimals, or 1 if the norm is smaller.

    Raises:
        ValueError: if `horizon` is not positive, or `grid` does not match `operator` and `cutoff`.

    Examples:
        >>> from fnocheck.impl import Torus, semigroup_norm
        >>> semigroup_norm(Torus(), [64], horizon=1, cutoff=15, taper="fejer")
        1.0
    """
    return _compute_semigroup_norm(operator, tuple(grid), validate_positive("horizon", horizon), cutoff, taper)


@cache_tensors(max_size=256)
def _compute_semigroup_norm(
    operator: Operator, grid: tuple[int, ...], horizon: float, cutoff: int | None, taper: Taper
) -> float:
    basis = Basis(operator, grid, cutoff, taper)
    sources = [axis.analyse(axis.create_impulses(), -1) * basis.compute_taper_weights(axis) for axis in basis.axes]
    max_rate = max(float(basis.eigenvalues.abs().max()), 1 / horizon)

    def compute_norms(s: Tensor) -> Tensor:
        """Return the product of the axes' norms at the times sinh(s) / max_rate.

        Equally spaced `s` give times that are equally spaced up to 1 / max_rate, and geometrically spaced beyond.
        """
        times = get_diffusion(operator) * torch.sinh(s) / max_rate
        product = torch.ones_like(s)
        for axis, source in zip(basis.axes, sources, strict=True):
            chunks = times.view(-1, 1, 1).split(max(1, _MAX_CHUNK_VALUES // (len(source) * len(axis.nodes))))
            spectra = (source * torch.exp(-chunk * axis.eigenvalues ** (operator.order / 2)) for chunk in chunks)
            norms = [axis.synthesise(spectrum, -1).abs().sum(-1).amax(-1) for spectrum in spectra]
            product = product * torch.cat(norms)
        return product

    max_s = math.asinh(max_rate * horizon)
    maxima = _search_maximum(compute_norms, [(0, max_s)], 17 + 2 * math.ceil(8 * max_s), tolerance=1e-11)
    return round(max(1.0, *maxima), 9)


@torch.inference_mode(False)
@torch.enable_grad()
def lipschitz_constant(function: Reaction, bound: float, region: Box = ()) -> float:
    """Compute the Lipschitz constant of a nonlinearity F for |u| <= M.

    The search evaluates 2^18 points and refines the mesh around the best one, so it can miss a peak of the slope that
    is narrower than their spacing.

    Parameters:
        function: F, an entrywise function or a `Varying` one.
        bound: M.
        region: for a `Varying` function, the range of t followed by the range of each coordinate.

    Returns:
        The largest |dF/du|.

    Raises:
        ValueError: if F is not finite, is not Lipschitz or has F(0) != 0.

    Examples:
        >>> from fnocheck.impl import allen_cahn, lipschitz_constant
        >>> lipschitz_constant(allen_cahn, bound=2)
        11.0
    """
    if isinstance(function, Varying) != bool(region):
        raise ValueError(f"region must have the ranges of t and x if and only if function is Varying, got {region!r}")

    def compute_values(*point: Tensor) -> Tensor:
        return function(point[0], point[1:-1], point[-1]) if isinstance(function, Varying) else function(point[0])

    def compute_slopes(*point: Tensor) -> Tensor:
        u = point[-1].clone().requires_grad_()
        (gradient,) = torch.autograd.grad((compute_values(*point[:-1], u) + 0 * u).sum(), u)
        return gradient.abs().nan_to_num(0, math.inf)  # autograd returns NaN for 0 * inf, as in |u|^(1/2) u at 0

    validate_positive("bound", bound)
    box = [*region, (-float(bound), bound)]
    point_count = 2 * int(2 ** (18 / len(box) - 1)) + 1
    mesh = _create_mesh(box, point_count)
    values = compute_values(*mesh).detach()
    if not bool(values.isfinite().all()):
        raise ValueError(f"the nonlinearity is not finite at u = {float(mesh[-1][~values.isfinite()][0]):.6g}")
    offset = float(compute_values(*mesh[:-1], torch.zeros_like(mesh[-1])).detach().abs().max())
    if not offset <= 2**-48 * float(values.abs().max()):
        raise ValueError(f"the nonlinearity must have F(0) = 0, got |F(0)| = {offset:.6g}")
    *_, previous_max_slope, max_slope = _search_maximum(compute_slopes, box, point_count, tolerance=0)
    max_secant = float((values.diff() / mesh[-1].diff()).abs().max())
    if not max(max_slope, max_secant) <= previous_max_slope * (1 + 1e-6) < math.inf:
        raise ValueError(
            f"the nonlinearity is not Lipschitz for |u| <= {bound:.6g}: it is discontinuous, or its slope is unbounded"
        )
    return max_slope


def _search_maximum(function: Callable[..., Tensor], box: Box, point_count: int, tolerance: float) -> list[float]:
    """Return the running maximum of `function` after each of a sequence of meshes.

    The first mesh has `point_count` points per axis of `box`. Each later one surrounds the best point of its
    predecessor. The search stops when the values on a mesh differ by less than `tolerance`.
    """
    maxima = [-math.inf]
    window = box
    for _ in range(1 + _REFINEMENT_COUNT):
        mesh = _create_mesh(window, point_count)
        values = function(*mesh)
        maxima.append(max(maxima[-1], float(values.max())))
        if not float(values.max() - values.min()) >= tolerance:
            break
        best_point = [float(coordinate.flatten()[values.argmax()]) for coordinate in mesh]
        spacings = [(high - low) / (point_count - 1) for low, high in window]
        window = [
            (max(low, x - spacing), min(high, x + spacing))
            for (low, high), x, spacing in zip(box, best_point, spacings, strict=True)
        ]
        point_count = _REFINED_POINT_COUNT
    return maxima[1:]


def _create_mesh(box: Box, point_count: int) -> tuple[Tensor, ...]:
    coordinates = [torch.linspace(low, high, point_count, dtype=torch.float64, device="cpu") for low, high in box]
    return torch.meshgrid(coordinates, indexing="ij")
