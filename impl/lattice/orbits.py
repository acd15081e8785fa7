"""The points of a lattice rule, in an order in which multiplication by z is a cyclic shift.

If n is a prime or a power of two, the units modulo n, up to sign, are the powers of one generator g. For each divisor
q of n, the points k / n = g^l / q then form an orbit, on which z = g^i adds i to l. A sum over k for all candidates z
is therefore a cyclic correlation.
"""

import math
from itertools import accumulate, repeat
from typing import Any

import numpy as np
import scipy
from flint import arb, fmpq_poly, fmpz
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from .correlation import Numbers, create_correlation

TIE_TOLERANCE = 2**-48
"""Two scores tie if they differ by at most this fraction, beyond their rounding errors."""

_MAX_BLAS_LENGTH = 10_000
"""OpenBLAS splits an operation on a longer vector over threads, which makes it many times slower on a busy machine."""


class Orbits:
    """All orbits of a rule with `size` points, and the Korobov kernel of smoothness `alpha` on them.

    Attributes:
        use_arb: whether the arithmetic is flint's instead of float64.
        moduli: the divisor q of each orbit, in increasing order.
        candidates: the components z = g^i, each replaced by n - z if that is smaller.
        kernel: (-1)^(alpha + 1) B_(2 alpha)(k / n) / (2 alpha)! on the concatenated orbits.
        orbits: the `Orbit` of each modulus.
    """

    def __init__(self, size: int, alpha: int, use_arb: bool) -> None:
        self.use_arb = use_arb
        self.moduli = [1, size] if size % 2 else [2**exponent for exponent in range(size.bit_length())]
        powers = _compute_powers(_find_generator(size), _compute_orbit_length(size), size)
        self.candidates = np.minimum(powers, size - powers)
        numerators = []
        for modulus in self.moduli:
            residues = powers[: _compute_orbit_length(modulus)]
            residues = residues if modulus == size else residues % modulus
            numerators.append(np.minimum(residues, modulus - residues) * (size // modulus))
        self.kernel = self._evaluate_kernel(self.convert_numbers(np.concatenate(numerators)) / size, alpha)
        self._rounding_factor = _compute_norm(self.kernel) / len(self.kernel)
        self._operation_count = 8 + len(self.candidates).bit_length()
        self.orbits = []
        start = 0
        for modulus in self.moduli:
            indices = slice(start, start + _compute_orbit_length(modulus))
            self.orbits.append(Orbit(indices, self.kernel[indices], multiplicity=2 if modulus > 2 else 1))
            start = indices.stop

    def convert_numbers(self, values: Any) -> Numbers:
        """Round `values` to float64, and convert them to arb if `use_arb`."""
        floats = np.asarray(values, dtype=float)
        return np.asarray(np.frompyfunc(arb, 1, 1)(floats), dtype=object) if self.use_arb else floats

    def multiply_by_kernel(self, values: Numbers, index: int) -> None:
        """Multiply `values`, (rows, orbit elements), in place by the kernel at the points k z / n for z = g^`index`."""
        for orbit in self.orbits:
            block = values[:, orbit.indices]
            block *= orbit.shift_kernel(index)

    def compute_means(self, values: Numbers, min_point_count: int) -> NDArray[np.float64]:
        """Return the mean of values(k) kernel(k z / q) over the rule with q points, as (moduli, candidates).

        There is one row for each modulus q >= `min_point_count`.
        """
        means = np.empty((sum(modulus >= min_point_count for modulus in self.moduli), len(self.candidates)))
        previous_sums = None
        for row, (modulus, orbit) in enumerate(zip(self.moduli, self.orbits, strict=True), -len(self.moduli)):
            sums = orbit.correlate(values[orbit.indices])
            if previous_sums is not None:  # the sums over the smaller orbits are periodic in i
                sums.reshape(-1, len(previous_sums))[:] += previous_sums
            if modulus >= min_point_count:
                np.divide(sums.astype(float, copy=False), modulus, out=means[row].reshape(-1, orbit.length))
            previous_sums = sums
        return means

    def estimate_rounding(
        self, values: Numbers, component_count: int, bits: int, min_point_count: int
    ) -> tuple[float, float]:
        """Return the rounding error of one operation, and the expected one of all, in `compute_means` of `values`."""
        rounding = math.ldexp(self._rounding_factor * _compute_norm(values), -bits)
        operation_count = self._operation_count + 2 * component_count
        # Rounding errors are independent between points, so their mean is smaller than in the worst case.
        return rounding, rounding * operation_count * min(1, 8 / min_point_count**0.5)

    def select_candidate(self, scores: NDArray[np.float64], noise: float) -> tuple[int, float]:
        """Return the index of the smallest candidate that ties with the least of `scores`, and that least score."""
        index = int(scores.argmin())
        min_score = scores.item(index)
        limit = min_score * (1 + TIE_TOLERANCE) + 2 * noise
        scores[index] = math.inf
        has_ties = scores.item(scores.argmin()) <= limit  # argmin is faster than min, or than a comparison
        scores[index] = min_score
        if has_ties and min_score <= limit:
            tied = np.flatnonzero(scores <= limit)
            index = int(tied[self.candidates[tied].argmin()])
        return index, min_score

    def _evaluate_kernel(self, x: Numbers, alpha: int) -> Numbers:
        """Evaluate the scaled Bernoulli polynomial by Horner's rule."""
        polynomial = fmpq_poly.bernoulli_poly(2 * alpha) / math.factorial(2 * alpha)
        values = 0 * x
        for fraction in reversed(polynomial.coeffs()):
            coefficient = arb(fraction) if self.use_arb else int(fraction.p) / int(fraction.q)
            values *= x
            values += coefficient * (-1) ** (alpha + 1)
        return values


class Orbit:
    """One orbit, at `indices` in the concatenation. Each element represents `multiplicity` points, k and n - k.

    Attributes:
        correlate: returns the array whose entry i is the multiplicity times the sum over l of values[l] kernel[l + i].
    """

    def __init__(self, indices: slice, kernel: Numbers, multiplicity: int) -> None:
        self.indices = indices
        self.length = len(kernel)
        self.multiplicity = multiplicity
        self.tiled_kernel = np.concatenate([kernel, kernel])
        strides = 2 * self.tiled_kernel.strides
        self._shifted_kernels = as_strided(self.tiled_kernel, (self.length,) * 2, strides, writeable=False)
        self.correlate = create_correlation(multiplicity * self.tiled_kernel)

    def shift_kernel(self, index: int) -> Numbers:
        """Return a view whose entry l is kernel[l + `index`]."""
        shifted: Numbers = self._shifted_kernels[index % self.length]
        return shifted


def compute_dot(left: Numbers, right: Numbers) -> float:
    """Return the dot product of two vectors of floats, on one thread."""
    if len(left) <= _MAX_BLAS_LENGTH:
        return float(left.dot(right))
    split = len(left) - len(left) % _MAX_BLAS_LENGTH
    blocks = np.vecdot(left[:split].reshape(-1, _MAX_BLAS_LENGTH), right[:split].reshape(-1, _MAX_BLAS_LENGTH))
    return float(sum(blocks.tolist()) + left[split:].dot(right[split:]))


def add_scaled(target: Numbers, source: Numbers, factor: float) -> None:
    """Add `factor` times `source` to the contiguous vector `target`, in one pass and on one thread."""
    if target.dtype.hasobject:
        target += source * factor
        return
    count = len(target)
    if count <= _MAX_BLAS_LENGTH:
        scipy.linalg.blas.daxpy(source, target, count, factor)
        return
    for start in range(0, count, _MAX_BLAS_LENGTH):
        scipy.linalg.blas.daxpy(source, target, min(_MAX_BLAS_LENGTH, count - start), factor, start, 1, start, 1)


def _compute_norm(values: Numbers) -> float:
    """Return the Euclidean norm. dnrm2 is several times slower than a dot product, but its squares cannot overflow."""
    floats = values.astype(float) if values.dtype.hasobject else values
    square = compute_dot(floats, floats)
    return math.sqrt(square) if 1e-280 < square < math.inf else float(scipy.linalg.blas.dnrm2(floats))


def _compute_orbit_length(modulus: int) -> int:
    """Return the number of units modulo `modulus` up to sign, for 1, a prime or a power of two."""
    return max(1, modulus // 2 if modulus % 2 else modulus // 4)


def _find_generator(size: int) -> int:
    """Return a generator of the units modulo `size` up to sign."""
    if size & (size - 1) == 0:
        return 5
    if not fmpz(size).is_prime():
        raise ValueError(f"size (the number of points) must be a prime or a power of two, got {size}")
    primes = [int(prime) for prime, _ in fmpz(size - 1).factor()]
    return next(g for g in range(2, size) if all(pow(g, (size - 1) // prime, size) != 1 for prime in primes))


def _compute_powers(base: int, count: int, modulus: int) -> NDArray[np.int64]:
    """Return base^0, ..., base^(count - 1) modulo `modulus`."""
    stride = math.isqrt(count)
    low_powers, high_powers = (
        list(accumulate(repeat(factor, factor_count), lambda x, y: x * y % modulus, initial=1))
        for factor, factor_count in ((base, stride - 1), (pow(base, stride, modulus), count // stride))
    )
    return np.multiply.outer(high_powers, low_powers).ravel()[:count] % modulus
