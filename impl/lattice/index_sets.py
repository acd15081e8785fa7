"""Frequency index sets, in exact arithmetic. An index set is an int64 tensor (modes, d) with one mode in each row."""

import math
import re
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..arguments import check_size_limit, convert_to_list, validate_integer

MAX_DIM = 128
MAX_ENTRIES = 2**25
"""The limit on modes x dimension."""

Rational = Fraction | int | float | str
"""A float or a string denotes the decimal or fraction as written: 0.6 and "3/5" are both exactly 3/5."""

Modes = Tensor | NDArray[np.int64] | Sequence[Sequence[int]]


def box(dim: int, bound: int) -> Tensor:
    """Return the index set of all h with max |h_j| <= `bound`.

    Parameters:
        dim: the dimension d, at most 128.
        bound: the largest wavenumber on each axis.

    Returns:
        The modes in lexicographic order, int64 (modes, d).

    Raises:
        ValueError: if modes x d exceeds 2^25.

    Examples:
        >>> from fnocheck.impl import box
        >>> box(1, 1).tolist()
        [[-1], [0], [1]]
    """
    dim = validate_integer("dim", dim, 1, MAX_DIM)
    bound = validate_integer("bound", bound, 0, MAX_ENTRIES)
    _validate_mode_count(min((2 * bound + 1) ** dim, 2**63), dim)  # the exact count may have 1000 digits
    return torch.cartesian_prod(*[torch.arange(-bound, bound + 1, device="cpu")] * dim).view(-1, dim)


def hyperbolic_cross(
    dim: int, bound: Rational, omega: Rational = 1, weights: Sequence[Rational] | None = None
) -> Tensor:
    """Return the index set of all h with r(h) <= M, where r(h) is the product of |h_j|^(2 omega) / rho_j over h_j != 0.

    This is eq. (29) with product weights. The cross of Section 2.2, prod max(1, |h_j|) <= M, has omega = 1/2.
    Floats and strings are read as exact rationals: 0.6 and "3/5" are equal.

    Parameters:
        dim: the dimension d, at most 128.
        bound: the bound M.
        omega: the smoothness, a multiple of 1/2 up to 64.
        weights: the d positive weights rho_j, which default to 1.

    Returns:
        The modes in lexicographic order, int64 (modes, d).

    Raises:
        ValueError: if the set is empty, or modes x d exceeds 2^25.

    Examples:
        >>> from fnocheck.impl import hyperbolic_cross
        >>> hyperbolic_cross(2, 9).shape
        torch.Size([33, 2])
    """
    dim = validate_integer("dim", dim, 1, MAX_DIM)
    numerator, denominator = parse_rational("omega", omega).as_integer_ratio()
    exponent, remainder = divmod(2 * numerator, denominator)
    if remainder or exponent > 128:
        raise ValueError(f"omega must be a multiple of 1/2 in (0, 64], got {omega!r}")
    rho = [] if weights is None else [parse_rational("a weight", item) for item in convert_to_list("weights", weights)]
    if weights is not None and len(rho) != dim:
        raise ValueError(f"weights must have length dim = {dim}, got {len(rho)}")
    exact_bound = parse_rational("bound", bound)
    if all(weight == 1 for weight in rho):
        modes = _enumerate_unweighted_cross(_compute_integer_root(math.floor(exact_bound), exponent), dim)
    else:
        modes = _enumerate_cross(exact_bound, exponent, rho)
    if not len(modes):
        raise ValueError(f"no mode has r(h) <= bound = {exact_bound}; r(0) = 1")
    return torch.from_numpy(modes)


def _enumerate_unweighted_cross(max_product: int, dim: int) -> NDArray[np.int64]:
    """Return the modes with prod max(1, |h_j|) <= `max_product`, by extending all prefixes at once on each axis."""
    if not max_product:
        return np.empty((0, dim), np.int64)
    _validate_mode_count(2 * dim * max_product + 1, dim)  # the modes on the axes
    wavenumbers = np.arange(-max_product, max_product + 1)
    quotients: NDArray[np.int64] | int = max_product
    levels = []
    for _ in range(dim - 1):
        quotients = quotients // np.maximum(np.abs(wavenumbers), 1)  # the largest next |h_j| of each prefix
        counts = 2 * quotients + 1
        stops = counts.cumsum()
        levels.append((wavenumbers, stops - counts))
        wavenumbers = np.arange(1, _validate_mode_count(int(stops[-1]), dim) + 1) - (stops - quotients).repeat(counts)
        if len(levels) < dim - 1:
            quotients = quotients.repeat(counts)
    modes = np.empty((len(wavenumbers), dim), np.int64)
    modes[:, -1] = wavenumbers
    mode_counts = None
    for axis, (wavenumbers, starts) in reversed(list(enumerate(levels))):
        mode_counts = counts if mode_counts is None else np.add.reduceat(mode_counts, starts)
        modes[:, axis] = wavenumbers.repeat(mode_counts)
    return modes


def _enumerate_cross(bound: Fraction, exponent: int, rho: Sequence[Fraction]) -> NDArray[np.int64]:
    """Return the modes with r(h) <= `bound`, by a memoised recursion over the axes; `exponent` is 2 omega.

    The state of the recursion is `axis` and `quotient`, which is `bound` / r of the components before that axis.
    """
    dim = len(rho)
    # A weight above 1 lowers r, so r of a prefix may exceed `bound` by the product of such weights on later axes.
    max_gains = [math.prod(weight for weight in rho[axis:] if weight > 1) for axis in range(dim + 1)]

    @cache
    def compute_max_wavenumber(axis: int, quotient: Fraction) -> int:
        return _compute_integer_root(math.floor(quotient * rho[axis] * max_gains[axis + 1]), exponent)

    def generate_branches(axis: int, quotient: Fraction) -> Iterator[tuple[int, Fraction]]:
        """Yield each feasible |h_j| on `axis`, with the quotient after it."""
        if quotient * max_gains[axis + 1] >= 1:
            yield 0, quotient
        for wavenumber in range(1, compute_max_wavenumber(axis, quotient) + 1):
            yield wavenumber, quotient * rho[axis] / wavenumber**exponent

    @cache
    def count_suffixes(axis: int, quotient: Fraction) -> int:
        """Raise ValueError as soon as a partial count exceeds the limit."""
        nonzero_count = _validate_mode_count(2 * compute_max_wavenumber(axis, quotient), dim)
        if axis == dim - 1:
            return _validate_mode_count(nonzero_count + (quotient >= 1), dim)
        count = 0
        for wavenumber, next_quotient in generate_branches(axis, quotient):
            count += (2 if wavenumber else 1) * count_suffixes(axis + 1, next_quotient)
            _validate_mode_count(count, dim)
        return count

    @cache
    def list_suffixes(axis: int, quotient: Fraction) -> NDArray[np.int64]:
        """Return the components from `axis` on, (suffixes, dim - axis), in lexicographic order."""
        if axis == dim - 1:
            max_wavenumber = compute_max_wavenumber(axis, quotient)
            wavenumbers = np.arange(-max_wavenumber, max_wavenumber + 1)
            return wavenumbers[(wavenumbers != 0) | (quotient >= 1), None]
        branches = generate_branches(axis, quotient)
        tails = {head: list_suffixes(axis + 1, next_quotient) for head, next_quotient in branches}
        tails |= {-head: tail for head, tail in tails.items()}
        heads = sorted(tails)
        first_column = np.repeat(heads, [len(tails[head]) for head in heads])
        return np.column_stack([first_column, np.concatenate([tails[head] for head in heads])])

    return list_suffixes(0, bound) if count_suffixes(0, bound) else np.empty((0, dim), np.int64)


def convert_modes(modes: Modes, dim: int | None) -> Tensor:
    """Return `modes` as an int64 tensor of shape (count, `dim`), on its device; None allows any dimension."""
    if not isinstance(modes, Tensor):
        modes = torch.as_tensor(np.array(convert_to_list("modes", modes)), device="cpu")
    if modes.is_floating_point() or modes.is_complex() or modes.ndim != 2 or dim not in (None, modes.shape[1]):
        expected_shape = "(count, dim)" if dim is None else f"(count, {dim}) for these points"
        raise ValueError(
            f"modes must be integers of shape {expected_shape}, got {modes.dtype} of shape {tuple(modes.shape)}"
        )
    return modes.long()


def validate_modes(modes: Modes, dim: int | None = None) -> Tensor:
    """Return a copy of `convert_modes(modes, dim)` on the CPU. Raise ValueError if it is empty or repeats a mode."""
    modes = convert_modes(modes, dim).cpu()
    if modes.numel() == 0:
        raise ValueError(f"modes must not be empty, got shape {tuple(modes.shape)}")
    sorted_modes = modes.numpy()[np.lexsort(modes.numpy().T)]
    duplicates = sorted_modes[1:][(sorted_modes[1:] == sorted_modes[:-1]).all(axis=1)]
    if len(duplicates):
        raise ValueError(f"mode {tuple(duplicates[0].tolist())} is listed twice")
    return modes.to(torch.int64, copy=True)


def build_index_set(
    dim: int, bound: Rational, omega: Rational, weights: Sequence[Rational] | None, as_box: bool
) -> Tensor:
    """Return a box or a hyperbolic cross, from options that may be command-line strings."""
    if not as_box:
        return hyperbolic_cross(dim, bound, omega, weights)
    if not re.fullmatch(r"[0-9]+(\.0*)?", str(bound)):
        raise ValueError(f"the bound of a box must be a non-negative integer, got {bound!r}")
    return box(dim, int(Fraction(bound)))


def parse_rational(name: str, value: Rational, *, allow_zero: bool = False) -> Fraction:
    """Return `value` as a Fraction. Raise ValueError unless it is positive, or zero with `allow_zero`."""
    if type(value) is int and 0 < value < 2**63:
        return Fraction(value)
    sign = "non-negative" if allow_zero else "positive"
    error = ValueError(f"{name} must be a {sign} rational such as 3/5, 0.6 or 2, got {value!r}")
    text = str(value).lower()
    if len(text) > 1000 or len(text.partition("e")[2]) > 4:  # 1e999999999 would take minutes to expand
        raise error
    try:
        number = Fraction(text)
    except (ValueError, ZeroDivisionError):
        raise error from None
    if number < 0 or (number == 0 and not allow_zero):
        raise error
    return number


def _compute_integer_root(value: int, exponent: int) -> int:
    """Return the largest integer root with root^`exponent` <= `value`, capped at `MAX_ENTRIES`."""
    if value >= MAX_ENTRIES**exponent:
        return MAX_ENTRIES
    nearest = round(math.exp(math.log(value) / exponent)) if value else 0
    return nearest if nearest**exponent <= value else nearest - 1


def _validate_mode_count(min_count: int, dim: int) -> int:
    check_size_limit(f"a lower bound on the number of modes in dimension {dim}", min_count, MAX_ENTRIES // dim)
    return min_count
