"""The choice of the cutoff N, and of parameters R, M, L and T that satisfy condition (17)."""

from fnocheck import impl
from fnocheck.impl.picard.operators import Operator
from fnocheck.impl.picard.reactions import Entrywise
from fnocheck.reference.picard.plan import find_longest_block

from .options import PicardOptions

MAX_DEFAULT_HORIZON = 0.5
"""A small F allows a large T, over which the default time steps could not resolve the diffusion."""


def choose_regime(
    options: PicardOptions, operator: Operator, grid: tuple[int, ...], reaction: Entrywise
) -> impl.Regime:
    """Return the regime for a known F, with the longest T unless `options` specify one.

    C_S increases with T, and T is longest for C_S = 1. The norm at that T therefore bounds the norm at the final T.
    """

    def get_lipschitz(bound: float) -> float:
        max_slope = impl.lipschitz_constant(reaction, bound)
        lipschitz = options.lipschitz or max_slope
        if lipschitz < max_slope * (1 - 1e-12):
            raise ValueError(
                f"--lipschitz {lipschitz} is below {max_slope:.6g}, the Lipschitz constant of F for |u| <= {bound:.6g}"
            )
        return lipschitz

    max_horizon = min(float(find_longest_block(options.radius, get_lipschitz, 1).horizon), MAX_DEFAULT_HORIZON)
    norm = compute_semigroup_norm(options, operator, grid, options.horizon or max_horizon)
    if options.bound is None:
        block = find_longest_block(options.radius, get_lipschitz, norm)
        bound = float(block.bound)
        lipschitz = float(block.lipschitz)
        horizon = float(block.horizon)
    else:
        bound = options.bound
        lipschitz = get_lipschitz(bound)
        max_horizon = min(1 / lipschitz, MAX_DEFAULT_HORIZON)
        norm = compute_semigroup_norm(options, operator, grid, options.horizon or max_horizon)
        horizon = compute_max_product(options.radius, bound, norm) / lipschitz
    horizon = options.horizon or min(horizon, MAX_DEFAULT_HORIZON)
    norm = compute_semigroup_norm(options, operator, grid, horizon)
    return build_regime(options.radius, bound, lipschitz, horizon, norm)


def build_regime(radius: float, bound: float, lipschitz: float, horizon: float, norm: float) -> impl.Regime:
    """Return the regime. Raise ValueError, naming a valid horizon, unless (17) holds for the semigroup's `norm`."""
    max_horizon = compute_max_product(radius, bound, norm) / lipschitz
    if horizon > max_horizon * (1 + 2e-9):
        raise ValueError(
            f"condition (17) does not allow --horizon {horizon:.6g} for R = {radius:.6g}, M = {bound:.6g}, "
            f"L = {lipschitz:.6g} and C_S = {norm:.6g}; omit it, or pass --horizon {0.99 * max_horizon:.3g} or less"
        )
    regime = impl.Regime(radius=radius, bound=bound, lipschitz=lipschitz, horizon=horizon)
    regime.compute_contraction(norm)
    return regime


def compute_max_product(radius: float, bound: float, norm: float) -> float:
    """Return the largest product TL that (17) allows, less a margin for rounding."""
    if bound <= norm * radius:
        raise ValueError(f"--bound {bound} must exceed C_S R = {norm} x {radius}")
    return (1 / norm - radius / bound) * (1 - 1e-9)


def choose_cutoff(options: PicardOptions, operator: Operator, grid: tuple[int, ...]) -> int:
    """Return --cutoff, or else the largest cutoff that every axis of `grid` resolves."""
    return options.cutoff or min(axis.cutoff for axis in impl.Basis(operator, grid).axes)


def compute_semigroup_norm(options: PicardOptions, operator: Operator, grid: tuple[int, ...], horizon: float) -> float:
    """Return C_S for the cutoff and the taper of `options`."""
    return impl.semigroup_norm(operator, grid, horizon, choose_cutoff(options, operator, grid), options.taper)
