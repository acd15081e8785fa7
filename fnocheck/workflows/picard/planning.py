"""`fnocheck plan`: the sizes that the theorems require, with L and C_S computed by `fnocheck.impl`."""

from functools import cache, partial

from fnocheck import impl
from fnocheck.properties.subjects.formulas import create_torch_reaction
from fnocheck.reference import parse
from fnocheck.reference.picard.operators import Taper
from fnocheck.reference.picard.plan import create_plan, find_longest_block

from .results import PlanResult


def plan_picard(
    nonlinearity: str,
    radius: float,
    sample_count: int,
    target_error: float,
    dim: int = 1,
    smoothness: float | None = None,
    taper: Taper = "vallee-poussin",
) -> PlanResult:
    """Return the sizes of a model on the torus whose error over one block is at most `target_error`.

    C_S depends on N and T, which depend on C_S. The assumed C_S is increased until it bounds that of the plan.
    """
    compute_lipschitz = cache(partial(impl.lipschitz_constant, create_torch_reaction(parse(nonlinearity, ("u",)), dim)))
    smoothness = dim / 2 + 2 if smoothness is None else smoothness
    norm = 1.0
    while True:
        block = find_longest_block(radius, compute_lipschitz, norm)
        sizes = create_plan(block, sample_count, target_error, dim, smoothness, taper)
        point_count = 4 * (sizes.cutoff + 1)
        axis_norm = impl.semigroup_norm(impl.Torus(), (point_count,), float(block.horizon), sizes.cutoff, taper)
        # The norms of the axes multiply. Each is rounded to 9 decimals.
        plan_norm = axis_norm if axis_norm == 1 else (axis_norm + 1e-9) ** dim
        if not plan_norm > norm:
            break
        norm = plan_norm
    return PlanResult(
        target=target_error,
        samples=sample_count,
        radius=float(block.radius),
        bound=float(block.bound),
        lipschitz=float(block.lipschitz),
        horizon=float(block.horizon),
        contraction=float(block.contraction),
        semigroup_norm=norm,
        taper=taper,
        depth=sizes.depth,
        cutoff=sizes.cutoff,
        points=point_count,
        pieces=sizes.pieces,
        sensors=sizes.sensors_per_axis**dim,
        errors=sizes.errors,
        corollary_depth=sizes.rule_depth,
        corollary_sensors=sizes.rule_sensors,
        risk_terms=sizes.risk_terms,
        samples_for_target=sizes.samples_for_target,
    )
