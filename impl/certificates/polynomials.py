"""Batches of trigonometric polynomials on the unit torus.

A batch is a complex128 tensor of centred coefficients, (batch, 2 K_1 + 1, ..., 2 K_d + 1). The entry at index
k + K multiplies exp(2 pi i k . x), and K holds the degrees.
"""

from collections.abc import Sequence

import numpy as np
import scipy
import torch
from torch import Tensor

from ..kernels.modes import is_plain_cpu_tensor

UNIT_ROUNDOFF = 2.0**-53


def get_degrees(coefficients: Tensor) -> tuple[int, ...]:
    """Return the degree along each axis."""
    return tuple(size // 2 for size in coefficients.shape[1:])


def build_wavenumbers(degrees: Sequence[int], device: torch.device) -> list[Tensor]:
    """Return k_j for each axis j, as float64 tensors that broadcast against the coefficients."""
    axes = [torch.arange(-degree, degree + 1, dtype=torch.float64, device=device) for degree in degrees]
    return [axis.view(-1, *[1] * (len(axes) - 1 - index)) for index, axis in enumerate(axes)]


def choose_grid(min_sizes: Sequence[int]) -> tuple[int, ...]:
    """Return the smallest grid with at least `min_sizes` points on which the FFT is fast."""
    return tuple(scipy.fft.next_fast_len(size, real=True) for size in min_sizes)


def interpolate_values(values: Tensor) -> Tensor:
    """Return the trigonometric interpolants of `values`, (batch, *grid), of degree size // 2 along each axis.

    On an axis of even size the Nyquist coefficient is split equally between +K and -K, so that real values have a
    real interpolant.
    """
    coefficients = compute_coefficients(values, [size // 2 for size in values.shape[1:]])
    for axis in range(1, values.ndim):
        if values.shape[axis] % 2 == 0:
            coefficients.select(axis, 0).mul_(0.5)
            coefficients.select(axis, -1).mul_(0.5)
    return coefficients


def compute_coefficients(values: Tensor, degrees: Sequence[int]) -> Tensor:
    """Return the discrete Fourier coefficients of `values`, (batch, *grid), up to `degrees`."""
    values = values.to(torch.complex128 if values.is_complex() else torch.float64)
    spectrum: Tensor = torch.fft.fftn(values, dim=tuple(range(1, values.ndim)), norm="forward")
    for axis, degree in enumerate(degrees, start=1):
        negative_modes = spectrum.narrow(axis, spectrum.shape[axis] - degree, degree)
        spectrum = torch.cat([negative_modes, spectrum.narrow(axis, 0, degree + 1)], dim=axis)
    return spectrum


def evaluate_axis(coefficients: Tensor, axis: int, size: int) -> Tensor:
    """Replace the modes along `axis` by the values at j / `size`. `size` must exceed twice the degree."""
    degree = coefficients.shape[axis] // 2
    padding_shape = list(coefficients.shape)
    padding_shape[axis] = size - 2 * degree - 1
    negative_modes, other_modes = coefficients.split([degree, degree + 1], dim=axis)
    spectrum = torch.cat([other_modes, coefficients.new_zeros(padding_shape), negative_modes], dim=axis)
    values: Tensor = torch.fft.ifft(spectrum, dim=axis, norm="forward")
    return values


def evaluate_grid(coefficients: Tensor, grid: Sequence[int]) -> Tensor:
    """Return the complex values, (batch, *grid). Each size in `grid` must exceed twice the degree."""
    for axis, size in enumerate(grid, start=1):
        coefficients = evaluate_axis(coefficients, axis, size)
    return coefficients


def resize_degrees(coefficients: Tensor, degrees: Sequence[int]) -> Tensor:
    """Return a copy of the coefficients that is truncated, or padded with zeros, to `degrees`."""
    changes = [new - old for new, old in zip(degrees, get_degrees(coefficients), strict=True)]
    return torch.nn.functional.pad(coefficients, [change for change in reversed(changes) for _ in range(2)])


def subtract_polynomials(first: Tensor, second: Tensor) -> Tensor:
    """Return `first` - `second`, which may have different degrees."""
    degrees = list(map(max, get_degrees(first), get_degrees(second)))
    difference = resize_degrees(first, degrees)
    modes = [slice(degree - old, degree + old + 1) for degree, old in zip(degrees, get_degrees(second), strict=True)]
    difference[(slice(None), *modes)].sub_(second)
    return difference


def take_real_part(coefficients: Tensor) -> Tensor:
    """Return the coefficients of the real parts of the polynomials."""
    return coefficients.flip(tuple(range(1, coefficients.ndim))).conj_physical_().add_(coefficients).mul_(0.5)


def compute_magnitudes(coefficients: Tensor) -> Tensor:
    """Return |c_k|. On the CPU, NumPy's vectorized `abs` is six times as fast as torch's."""
    if is_plain_cpu_tensor(coefficients):
        return torch.from_numpy(np.abs(coefficients.numpy(force=True)))
    return coefficients.abs()


def compute_l2_norms(coefficients: Tensor) -> Tensor:
    """Return the root mean square of each polynomial, (batch,)."""
    norms: Tensor = torch.linalg.vector_norm(torch.view_as_real(coefficients).flatten(1), dim=1)
    return norms


def sum_other_axes(weights: Tensor, axis: int) -> Tensor:
    """Return `weights`, (batch, *modes), summed over every mode axis except `axis`."""
    other_axes = [index for index in range(1, weights.ndim) if index != axis]
    return weights.sum(other_axes) if other_axes else weights


def find_degrees(weights: Tensor, tolerances: Tensor) -> tuple[int, ...]:
    """Return small degrees outside which the sum of `weights`, (batch, *modes), is at most `tolerances`, (batch,)."""
    degrees = []
    for axis, degree in enumerate(get_degrees(weights), start=1):
        sums = sum_other_axes(weights, axis)
        tail_sums = (sums + sums.flip(1))[:, :degree].cumsum(1)
        is_negligible = tail_sums <= tolerances[:, None] / (weights.ndim - 1)
        degrees.append(degree - int(is_negligible.all(0).sum()))
    return tuple(degrees)


def sum_tails(weights: Tensor, degrees: Sequence[int]) -> Tensor:
    """Return the sum of `weights`, (batch, *modes), outside `degrees`, without cancellation."""
    tail_sums = weights.new_zeros(len(weights))
    for axis, degree in enumerate(degrees, start=1):
        width = max(0, weights.shape[axis] // 2 - degree)
        below, weights, above = weights.split([width, weights.shape[axis] - 2 * width, width], dim=axis)
        tail_sums += below.flatten(1).sum(1) + above.flatten(1).sum(1)
    return tail_sums


def find_binary_scales(values: Tensor) -> Tensor:
    """Return for each sample a power of 2 near its largest magnitude, (batch, 1, ..., 1). Division by it is exact."""
    parts = torch.view_as_real(values.resolve_conj()) if values.is_complex() else values
    exponents = torch.frexp(parts.flatten(1).abs().amax(1).clamp(2.0**-1000, 2.0**1000)).exponent
    bit_patterns = (exponents.long() + 1023) << 52
    return bit_patterns.view(torch.float64).view(-1, *[1] * (values.ndim - 1))
