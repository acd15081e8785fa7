"""The choice between an FFT and a matrix product for a Fourier transform."""

from typing import Literal, get_args

from flint import fmpz

from ..arguments import validate_choice

Method = Literal["auto", "fft", "matrix"]
"""How Fourier coefficients are computed. "auto" selects the cheaper of the other two."""

MAX_MATRIX_ENTRIES = 2**22
"""The limit on the size of a transform matrix."""


def validate_method(method: Method) -> Method:
    """Return `method`. Raise ValueError unless it is a value of `Method`."""
    validate_choice("method", method, get_args(Method))
    return method


def should_use_matrix(method: Method, function_count: int, point_count: int, fft_size: int | None = None) -> bool:
    """Return whether to multiply by a (`point_count`, `function_count`) matrix instead of computing an FFT.

    Per point, the product costs `function_count` multiplications and the FFT costs a multiple of log2(`fft_size`).
    The multiple is the crossover on a CPU, as `benchmarks/crossover.py` measures it. `fft_size` defaults to
    `point_count`; it is larger where one axis of a pruned transform competes with the FFT of the full grid.
    """
    is_within_limit = function_count * point_count <= MAX_MATRIX_ENTRIES
    if validate_method(method) == "auto":
        return is_within_limit and function_count <= 8 * (fft_size or point_count).bit_length()
    if method == "matrix" and not is_within_limit:
        raise ValueError(
            f'method="matrix" needs {point_count} x {function_count} entries, above the limit of {MAX_MATRIX_ENTRIES}'
        )
    return method == "matrix"


def sum_prime_factors(size: int, min_prime: int = 2) -> int:
    """Return the sum of the prime factors of `size` from `min_prime` on. An FFT's time per value grows with it."""
    return sum(int(prime) * exponent for prime, exponent in fmpz(size).factor() if prime >= min_prime)
