"""The action of a periodic convolution, from its impulse response, without an FFT."""

from collections.abc import Sequence
from math import fsum, lcm
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .balls import get_context

BITS = 128
Array = NDArray[Any]


def convolve_directly(kernel: Array, field: Array, points: Sequence[Sequence[int]]) -> Array:
    """Return the sums over j of kernel[c, p - j] field[j] in float64, as (channels, points).

    Parameters:
        kernel: the response to a unit impulse at the origin, (channels, *grid).
        field: the input, (*grid).
        points: the indices p at which to evaluate the convolution.
    """
    flat_kernel = kernel.reshape(len(kernel), -1)
    columns = []
    for point in points:
        reflected = field[np.ix_(*((p - np.arange(size)) % size for p, size in zip(point, field.shape, strict=True)))]
        columns.append((flat_kernel * reflected.ravel()).sum(axis=1))
    return np.stack(columns, axis=1)


def compute_fourier_coefficient(field: Array, mode: Sequence[int]) -> complex:
    """Return the mean of `field`, (*grid), times exp(-2 pi i `mode`.x), with a relative error of a few roundings.

    The points of equal phase are added exactly and rounded once. The waves and the remaining sum have `BITS` bits.
    """
    context = get_context(BITS)
    period = lcm(*field.shape)
    terms = zip(mode, np.indices(field.shape), field.shape, strict=True)
    phases = np.ravel(sum(wavenumber * index * (period // size) for wavenumber, index, size in terms)) % period
    order = np.argsort(phases)
    distinct_phases, starts = np.unique(phases[order], return_index=True)
    groups = np.split(field.ravel()[order], starts[1:])
    total = context.fsum(
        context.mpc(fsum(group.real), fsum(group.imag)) * context.expjpi(context.mpf(-2 * int(phase)) / period)
        for phase, group in zip(distinct_phases, groups, strict=True)
    )
    return complex(total / field.size)
