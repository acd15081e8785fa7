"""The weights and the construction that the options of `fnocheck lattice build` and `error` specify."""

import sys
from collections.abc import Callable, Sequence
from fractions import Fraction

from fnocheck import impl
from fnocheck.impl.arguments import validate_integer
from fnocheck.impl.lattice.cbc import Construction
from fnocheck.impl.lattice.index_sets import parse_rational
from fnocheck.impl.lattice.points import MAX_LATTICE_DIM
from fnocheck.reference.balls import to_ball, use_precision

MAX_DECAY = 32

WEIGHT_BITS = 192
"""The precision of an irrational j^-decay. It changes a worst-case error by less than 2^-160 of its value."""


def compute_weight_sequence(dim: int, weights: Sequence[str] | None, scale: str, decay: str) -> list[Fraction]:
    """Return `weights` as rationals or, without them, `scale` / j^`decay` for j up to `dim`."""
    validate_integer("--dim", dim, 1, MAX_LATTICE_DIM)
    factor = parse_rational("--scale", scale)
    exponent = parse_rational("--decay", decay, allow_zero=True)
    if exponent > MAX_DECAY:
        raise ValueError(f"--decay must be at most {MAX_DECAY}, got {decay}")
    if weights is None:
        return [factor * _compute_power(j, -exponent) for j in range(1, dim + 1)]
    if factor != 1 or exponent != 0:
        raise ValueError("--weights cannot be combined with --scale or --decay, which define other weights")
    if len(weights) != dim:
        raise ValueError(f"--weights must have a weight for each axis: the dimension is {dim}, got {len(weights)}")
    return [parse_rational("a weight", weight) for weight in weights]


def construct_lattice(
    kind: str,
    size: int,
    sequence: Sequence[Fraction],
    alpha: int,
    lam: float | None,
    gain: float,
    min_point_count: int | None,
) -> Construction:
    """Run the CBC construction. `sequence` is gamma_j for product weights, and beta_j for POD and SPOD weights."""
    for j, weight in enumerate(sequence, 1):
        if not sys.float_info.min <= weight <= sys.float_info.max:
            raise ValueError(f"weight {j} is outside the range of float64")
    values = [float(weight) for weight in sequence]
    lam = 1 / (2 * alpha - 0.2) if lam is None else lam
    factories: dict[str, Callable[[], impl.Weights]] = {
        "product": lambda: impl.product_weights(values),
        "pod": lambda: impl.pod_weights(values, lam, gain),
        "spod": lambda: impl.spod_weights(values, alpha, lam, gain),
        "spatial": lambda: impl.spatial_weights(len(values), alpha, lam, gain),
    }
    return impl.cbc(size, factories[kind](), alpha, shifted=kind == "pod", min_point_count=min_point_count)


def _compute_power(base: int, exponent: Fraction) -> Fraction:
    if exponent.denominator == 1:
        return Fraction(base) ** exponent.numerator
    with use_precision(WEIGHT_BITS):
        mantissa, binary_exponent = (base ** to_ball(exponent)).mid().man_exp()
    return int(mantissa) * Fraction(2) ** int(binary_exponent)
