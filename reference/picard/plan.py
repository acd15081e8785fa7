"""Computes the model sizes that (17), Theorem 7.2 and Corollary 5.3 require for F, R, n and a target error."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from fractions import Fraction

from ..errors import InputError
from . import bounds, fourier_bounds
from .operators import Taper

MAX_SIZE = 2**20
"""The limit on the cutoff, on the number of ReLU pieces and on the number of sensors per axis."""

FAILURE_PROBABILITY = 0.05


@dataclass(frozen=True)
class Block:
    """R, M, L, T and C_S of a time block that satisfies condition (17)."""

    radius: Fraction
    bound: Fraction
    lipschitz: Fraction
    horizon: Fraction
    norm: Fraction

    @property
    def contraction(self) -> Fraction:
        return self.norm * self.horizon * self.lipschitz


def find_longest_block(radius: float, compute_lipschitz: Callable[[float], float], norm: float) -> Block:
    """Return the block with the longest T among 32 values of M, with delta <= 1/2 and M, L and T rounded to 4 digits.

    Parameters:
        radius: R.
        compute_lipschitz: maps M to L. A ValueError ends the search, and propagates if it occurs for the smallest M.
        norm: C_S.
    """
    if not 0 < radius < math.inf:
        raise InputError(f"R must be positive and finite, got {radius}")
    exact_radius = Fraction(radius)
    exact_norm = Fraction(norm)
    blocks: list[Block] = []
    for step in range(1, 33):
        bound = _round_to_four_digits(exact_norm * exact_radius * (1 + Fraction(step, 32)), ROUND_FLOOR)
        try:
            lipschitz = _round_to_four_digits(Fraction(compute_lipschitz(float(bound))), ROUND_CEILING)
        except ValueError:
            if not blocks:
                raise
            break
        if lipschitz == 0:
            raise InputError(f"F is 0 for |u| <= {float(bound)}")
        horizon = _round_to_four_digits((1 / exact_norm - exact_radius / bound) / lipschitz, ROUND_FLOOR)
        blocks.append(Block(exact_radius, bound, lipschitz, horizon, exact_norm))
    return max(blocks, key=lambda block: block.horizon)


@dataclass(frozen=True)
class Plan:
    """The sizes of a model, with the error bounds that they achieve.

    Attributes:
        errors: bounds on the four parts of one block's error in the sup norm, each at most a quarter of the target.
        rule_depth, rule_sensors: the lower limits that Corollary 5.3 sets on the depth and the sensor count.
        risk_terms: the terms of Theorem 7.4 for n samples.
        samples_for_target: the n at which the statistical terms add up to the square of the target.
    """

    block: Block
    depth: int
    cutoff: int
    pieces: int
    sensors_per_axis: int
    errors: dict[str, float]
    rule_depth: int
    rule_sensors: int
    risk_terms: dict[str, float]
    samples_for_target: float


def create_plan(block: Block, samples: int, target: float, dim: int, smoothness: float, taper: Taper) -> Plan:
    """Return the smallest sizes that achieve the error `target` for data in the H^s ball on the torus.

    The cutoff N is odd, so that (N + 1) / 2 is a wavenumber.
    """
    if not 1 <= samples <= 10**18:
        raise InputError(f"samples must be in [1, 1e18], got {samples}")
    if not 0 < target < math.inf:
        raise InputError(f"target must be positive and finite, got {target}")
    if not dim / 2 < smoothness <= 16:
        raise InputError(f"smoothness must be in (d/2, 16] = ({dim / 2}, 16], got {smoothness}")
    delta = block.contraction
    scaled_horizon = block.norm * block.horizon
    magnitude = float(block.bound * block.lipschitz)
    sobolev_radius = float(block.radius) / fourier_bounds.compute_embedding_constant(dim, smoothness)
    slope = block.lipschitz / (1 - delta) * sobolev_radius * fourier_bounds.bound_data_slope(dim, smoothness)

    def find_min_size(name: str, compute_error: Callable[[int], float | Fraction], sizes: range) -> int:
        upper_index = next(
            (2**j for j in range(len(sizes).bit_length()) if compute_error(sizes[2**j - 1]) <= target / 4), None
        )
        if upper_index is None:
            raise InputError(
                f"a target of {target} needs {name} above {sizes[-1]}; increase the target or the smoothness"
            )
        return sizes[bisect_left(sizes, True, hi=upper_index, key=lambda size: compute_error(size) <= target / 4)]

    def bound_truncation_error(depth: int) -> Fraction:
        return bounds.compute_truncation_bound(block.bound, delta, depth)

    def bound_network_error(pieces: int) -> Fraction:
        eta = bounds.compute_interpolation_bound(block.bound, block.lipschitz, pieces)
        return bounds.compute_sensitivity(scaled_horizon, delta, depth) * eta

    def bound_cutoff_error(cutoff: int) -> float:
        forcing_error = fourier_bounds.bound_forcing_error(dim, cutoff, taper, float(block.horizon), magnitude, slope)
        data_error = sobolev_radius * fourier_bounds.bound_data_error(dim, cutoff, taper, smoothness)
        return fourier_bounds.bound_cutoff_error(data_error, forcing_error, delta, depth)

    def bound_sensor_error(sensors_per_axis: int) -> float:
        gain = bounds.compute_stability_constant(block.norm, delta)
        return gain * sobolev_radius * fourier_bounds.bound_sensor_error(dim, sensors_per_axis, smoothness)

    rule_depth = bounds.select_depth(samples, delta)
    rule_sensors = bounds.select_sensor_count(samples, smoothness / dim - 0.5)
    if rule_sensors > MAX_SIZE**dim:
        raise InputError(f"Corollary 5.3 requires more than {MAX_SIZE} sensors per axis at smoothness {smoothness}")
    depth = max(rule_depth, find_min_size("a depth", bound_truncation_error, range(1, 1025)))
    pieces = find_min_size("a number of pieces", bound_network_error, range(2, MAX_SIZE + 1, 2))
    cutoff = find_min_size("a cutoff", bound_cutoff_error, range(1, MAX_SIZE, 2))
    sensors_per_axis = max(
        bisect_left(range(MAX_SIZE + 1), rule_sensors, key=lambda side: side**dim),
        find_min_size("a number of sensors per axis", bound_sensor_error, range(1, MAX_SIZE + 1)),
    )
    errors = {
        "truncation": float(bound_truncation_error(depth)),
        "network": float(bound_network_error(pieces)),
        "cutoff": bound_cutoff_error(cutoff),
        "sensors": bound_sensor_error(sensors_per_axis),
    }
    terms = bounds.compute_fno_risk_terms(
        block.bound, delta, depth, errors["network"], errors["cutoff"], samples, FAILURE_PROBABILITY
    )
    samples_for_target = samples * ((terms["complexity"] + terms["confidence"]) / target**2) ** 2
    return Plan(
        block, depth, cutoff, pieces, sensors_per_axis, errors, rule_depth, int(rule_sensors), terms, samples_for_target
    )


def _round_to_four_digits(value: Fraction, direction: str) -> Fraction:
    return Fraction(Context(prec=4, rounding=direction).divide(value.numerator, value.denominator))
