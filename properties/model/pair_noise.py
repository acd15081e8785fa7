"""Measures the rounding noise of the two models of a comparison, from their response to tiny changes of the input."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from fnocheck.core.arrays import Array
from fnocheck.core.phase_errors import PhaseErrors

from .pair_differences import compute_rms
from .pair_quantities import ROLES, Outputs, Role

MAX_NOISE_RATIO = 4
"""The candidate's noise counts up to this multiple of the reference's, so that a noisy candidate excuses nothing."""

_SHORT_STEP_ROUNDINGS = 4
_MAX_STEP_NOISE_RATIO = 16
"""The noise over the long step may exceed that over the short one by the square root of the ratio of the steps."""


def measure_pair_noise(
    quantity: Outputs, arguments: Sequence[Array], centres: Mapping[Role, list[Array]]
) -> list[Array]:
    """Return for each array of `quantity` a bound on the size of the two models' rounding errors near `arguments`.

    `centres` has the arrays of each model at `arguments`.
    """
    reference_roundoff = quantity.pair.reference.unit_roundoff
    precision_ratio = max(1, quantity.pair.candidate.unit_roundoff / reference_roundoff)
    samples = zip(
        _measure_noise(quantity, "reference", arguments, centres["reference"]),
        _measure_noise(quantity, "candidate", arguments, centres["candidate"]),
        centres["reference"],
        strict=True,
    )
    noises = []
    for reference_noise, candidate_noise, array in samples:
        reference_rms = max(compute_rms(reference_noise), reference_roundoff * compute_rms(array))
        limited_noise = _limit_rms(candidate_noise, MAX_NOISE_RATIO * precision_ratio * float(reference_rms))
        noises.append(math.sqrt(2) * (reference_noise + limited_noise))
    return noises


def measure_phase_noise(
    quantity: Outputs, arguments: Sequence[Array], centres: Mapping[Role, list[Array]], errors: PhaseErrors
) -> list[Array] | None:
    """Return the change of each array of `quantity` if the transforms have `errors`, or None if there is no transform.

    The change is that of the reference, unless only the candidate has a transform that can be perturbed.
    """
    for role in ROLES:
        with suppress(NotImplementedError):
            with getattr(quantity.pair, role).perturb_phases(errors):
                perturbed = quantity.evaluate(role, list(arguments))  # The copy bypasses the stored outputs.
            changes = [
                np.nan_to_num(array + 0.0 - centre, posinf=0, neginf=0)
                for array, centre in zip(perturbed, centres[role], strict=True)
            ]
            if any(change.any() for change in changes):
                return changes
    return None


def displace_arrays(arrays: Sequence[Array], step: float, seed: int) -> list[Array]:
    """Multiply each value by 1 + `step` times a standard normal number, which `seed` selects.

    Small integer values, such as those of a mask, are kept unless there are no others.
    """
    generator = np.random.default_rng(seed)
    is_inexact = [array.dtype.kind in "fc" for array in arrays]
    masks = [
        (array != array.round()) | (abs(array) > 1024) if inexact else np.False_
        for array, inexact in zip(arrays, is_inexact, strict=True)
    ]
    scales = [array * mask for array, mask in zip(arrays, masks, strict=True)]
    if not any(mask.any() for mask in masks):
        scales = [np.where(array == 0, 1, array) for array in arrays]
    return [
        np.asarray(array + step * generator.standard_normal(array.shape) * scale) if inexact else array
        for array, scale, inexact in zip(arrays, scales, is_inexact, strict=True)
    ]


def _measure_noise(quantity: Outputs, role: Role, arguments: Sequence[Array], centres: list[Array]) -> list[Array]:
    """Return a sample of the rounding errors of one model.

    Over a relative step of u^(2/3), for the unit roundoff u, every rounding changes, and the curvature contributes
    less than u. A gradient also jumps where the step crosses a kink, which a step of a few roundings rarely does.
    """
    unit_roundoff = getattr(quantity.pair, role).unit_roundoff

    def compute_second_differences(step: float) -> list[Array]:
        upper, lower = (quantity.evaluate(role, displace_arrays(arguments, sign * step, 0)) for sign in (1, -1))
        return [
            np.nan_to_num((above + 0.0 - centre) + (below + 0.0 - centre), posinf=0, neginf=0) / math.sqrt(6)
            for centre, above, below in zip(centres, upper, lower, strict=True)
        ]

    noises = compute_second_differences(unit_roundoff ** (2 / 3))
    if not quantity.is_gradient:
        return noises
    limits = map(compute_rms, compute_second_differences(_SHORT_STEP_ROUNDINGS * unit_roundoff))
    return [
        _limit_rms(noise, _MAX_STEP_NOISE_RATIO * float(limit) or math.inf)
        for noise, limit in zip(noises, limits, strict=True)
    ]


def _limit_rms(array: Array, max_rms: float) -> Array:
    rms = float(compute_rms(array))
    return array if rms <= max_rms else array * (max_rms / rms)
