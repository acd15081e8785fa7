"""Cyclic correlations with a fixed kernel of length L: entry i is the sum over l of values[l] kernel[l + i]."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy
import torch
from flint import arb, arb_poly, fmpz
from numpy.typing import NDArray

from ..kernels.method import sum_prime_factors

Numbers = NDArray[Any]
"""An array of float64, or of flint's arb at its current precision."""

type Correlation = Callable[[Numbers], Numbers]

_MAX_CIRCULANT_LENGTH = 128
"""Up to this length, a product with a circulant matrix is faster than two FFTs."""

_MAX_BLOCK_CIRCULANT_LENGTH = 700
_MIN_BLOCK_COUNT = 6
"""Within these limits, three small matrix products are faster than two FFTs."""

_MIN_TWO_STEP_SIZE = 2**15
"""From this size on, an FFT is faster as two batches of short ones, which are vectorized and fit the cache."""

_MIN_THREADED_SIZE = 2**17

_MIN_MATRIX_STEP_SIZE = 1500
_MATRIX_STEP_ROW_COUNTS = range(6, 41)
"""From this size on, a shorter FFT is faster in two steps too, if the first is a product with a small DFT matrix."""

_MAX_BLAS_MULTIPLICATIONS = 2**18
"""OpenBLAS splits a larger matrix product over threads, which makes it many times slower on a busy machine."""


def uses_matrix_products(length: int) -> bool:
    """Return whether a float64 correlation of this length takes no FFT."""
    is_block_circulant = length <= _MAX_BLOCK_CIRCULANT_LENGTH and _find_middle_divisor(length) >= _MIN_BLOCK_COUNT
    return length <= _MAX_CIRCULANT_LENGTH or is_block_circulant


def create_correlation(tiled_kernel: Numbers) -> Correlation:
    """Return the correlation with a kernel. `tiled_kernel` holds two of its periods.

    The result has the dtype of the kernel, which may be float32 unless `uses_matrix_products`.
    """
    length = len(tiled_kernel) // 2
    if tiled_kernel.dtype == object:
        return _create_polynomial_correlation(tiled_kernel[:length])
    if length <= _MAX_CIRCULANT_LENGTH:
        return tiled_kernel[np.add.outer(np.arange(length), np.arange(length))].dot
    if uses_matrix_products(length):
        return _create_block_correlation(tiled_kernel, _find_middle_divisor(length))
    # An FFT of the kernel's own length is slow if that has a large prime factor, so it is padded then.
    is_smooth = all(prime < 100 for prime, _ in fmpz(length).factor())
    size = length if is_smooth else int(scipy.fft.next_fast_len(2 * length, real=True))
    kernel = tiled_kernel[:size]
    if size >= _MIN_TWO_STEP_SIZE:
        return _create_two_step_correlation(kernel, size, _find_middle_divisor(size), has_matrix_step=False)
    if size >= _MIN_MATRIX_STEP_SIZE and (row_count := _find_matrix_row_count(size)):
        return _create_two_step_correlation(kernel, size, row_count, has_matrix_step=True)
    return _create_fft_correlation(kernel, size)


def _find_matrix_row_count(size: int) -> int | None:
    """Return the divisor of `size` for which a matrix and FFTs are fastest, or None if no divisor is suitable."""

    def estimate_cost(row_count: int) -> float:
        """SciPy transforms four columns at a time, each in a time proportional to the sum of its prime factors."""
        column_count = 4 * math.ceil((row_count // 2 + 1) / 4)
        factor_sum = sum_prime_factors(size // row_count)
        return column_count / row_count * factor_sum + row_count / 4

    divisors = [count for count in _MATRIX_STEP_ROW_COUNTS if size % count == 0]
    row_counts = [count for count in divisors if size * (count + 2) <= _MAX_BLAS_MULTIPLICATIONS]
    return min(row_counts, key=estimate_cost, default=None)


def _build_real_dft(size: int) -> tuple[NDArray[np.complex128], NDArray[np.complex128]]:
    """Return exp(2 pi i j k / `size`), (j, k), for k <= `size` / 2, and the same times the number of modes +-k."""
    indices = np.arange(size)
    frequencies = np.arange(size // 2 + 1)
    phases = np.exp(2j * math.pi / size * indices)[np.outer(indices, frequencies) % size]
    return phases, phases * np.where(2 * frequencies % size, 2, 1)


def _find_middle_divisor(length: int) -> int:
    """Return the largest divisor of `length` that is at most its square root."""
    return next(divisor for divisor in range(math.isqrt(length), 0, -1) if length % divisor == 0)


def _create_polynomial_correlation(kernel: Numbers) -> Correlation:
    polynomial = arb_poly(kernel.tolist())

    def correlate_values(values: Numbers) -> Numbers:
        """Multiply by the reversed `values` as polynomials, and reduce modulo x^L - 1."""
        coefficients = (polynomial * arb_poly(np.roll(values[::-1], 1).tolist())).coeffs()
        coefficients += [arb(0)] * (2 * len(kernel) - len(coefficients))
        return np.asarray(np.array(coefficients).reshape(2, -1).sum(axis=0))

    return correlate_values


def _create_block_correlation(tiled_kernel: Numbers, block_count: int) -> Correlation:
    """The matrix is block circulant, so a DFT over the `block_count` blocks makes it block diagonal."""
    block_size = len(tiled_kernel) // 2 // block_count
    rows = np.arange(block_count)
    phases, weighted_phases = _build_real_dft(block_count)
    analysis = phases.view(float)
    synthesis = (weighted_phases.conj() / block_count).view(float)
    windows = tiled_kernel[np.add.outer(block_size * rows, np.arange(2 * block_size - 1))]
    blocks = (phases.T.conj() @ windows).take(np.add.outer(np.arange(block_size), np.arange(block_size)), axis=1)
    input_parts, output_parts = np.empty((2, block_size, analysis.shape[1]))
    input_spectrum, output_spectrum = (parts.view(complex).T for parts in (input_parts, output_parts))

    def correlate_values(values: Numbers) -> Numbers:
        values.reshape(block_count, block_size).T.dot(analysis, input_parts)
        np.matvec(blocks, input_spectrum, output_spectrum)
        sums: Numbers = synthesis.dot(output_parts.T).ravel()
        return sums

    return correlate_values


def _create_fft_correlation(kernel: Numbers, size: int) -> Correlation:
    kernel_spectrum = scipy.fft.rfft(kernel, size)

    def correlate_values(values: Numbers) -> Numbers:
        spectrum = scipy.fft.rfft(values, size)
        np.conjugate(spectrum, out=spectrum)
        spectrum *= kernel_spectrum
        return np.asarray(scipy.fft.irfft(spectrum, size, overwrite_x=True)[: len(values)])

    return correlate_values


def _create_two_step_correlation(kernel: Numbers, size: int, row_count: int, has_matrix_step: bool) -> Correlation:
    """Transform the columns of a matrix, apply twiddle factors, and transform its rows. The modes stay transposed.

    With `has_matrix_step`, a matrix product transforms the columns.
    """
    complex_dtype = np.result_type(kernel, np.complex64)
    twiddles = _compute_twiddles(size, row_count).astype(complex_dtype, copy=False)
    options = {"workers": torch.get_num_threads()} if size >= _MIN_THREADED_SIZE else {}
    if has_matrix_step:
        phases, weighted_phases = _build_real_dft(row_count)
        analysis = phases.conj().astype(complex_dtype).view(kernel.dtype)
        synthesis = weighted_phases.astype(complex_dtype).view(kernel.dtype)
        twiddles = np.asfortranarray(twiddles)  # the memory order of the product

    def transform_values(values: Numbers) -> Numbers:
        padded = values if len(values) == size else np.concatenate([values, np.zeros(size - len(values), values.dtype)])
        rows = padded.reshape(row_count, -1)
        if has_matrix_step:
            spectrum = rows.T.dot(analysis).view(complex_dtype).T
        else:
            spectrum = scipy.fft.rfft(rows, axis=0, **options)
        spectrum *= twiddles
        return np.asarray(scipy.fft.fft(spectrum, overwrite_x=True, **options))

    kernel_spectrum = transform_values(kernel).conj() * (1 / size)

    def correlate_values(values: Numbers) -> Numbers:
        """The result is real, so it is also the forward transform of its conjugate spectrum."""
        spectrum = transform_values(values)
        spectrum *= kernel_spectrum
        spectrum = scipy.fft.fft(spectrum, overwrite_x=True, **options)
        spectrum *= twiddles
        if has_matrix_step:
            sums = synthesis.dot(np.ascontiguousarray(spectrum.T).view(kernel.dtype).T)
        else:
            sums = scipy.fft.hfft(spectrum, row_count, axis=0, **options)
        return np.asarray(sums.ravel()[: len(values)])

    return correlate_values


def _compute_twiddles(size: int, row_count: int) -> NDArray[np.complex128]:
    """Return exp(-2 pi i k j / `size`), (k, j), as products of two small tables, since exponentials are slow."""
    column_count = size // row_count
    stride = math.isqrt(column_count)
    exponents = -2j * math.pi / size * np.arange(row_count // 2 + 1)[:, None, None]
    twiddles = np.exp(exponents * np.arange(0, column_count, stride)[:, None]) * np.exp(exponents * np.arange(stride))
    return np.ascontiguousarray(twiddles.reshape(len(twiddles), -1)[:, :column_count])
