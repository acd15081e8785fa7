"""The fast component-by-component construction (Nuyens and Cools, 2006) for the spaces of Section 3.2.

Throughout, n is the number of points, s is the dimension, and a is the number of factors per dimension of `Weights`.
"""

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate

import flint
import numpy as np
from numpy.typing import NDArray

from ..arguments import check_size_limit, convert_to_list, validate_integer
from .component_sums import OrderSums, ProductSums
from .correlation import Numbers
from .orbits import Orbits
from .points import Lattice
from .screening import Screen, Selection
from .weights import MAX_SMOOTHNESS, Weights, product_weights

MAX_POINTS = 2**24
MAX_STATE = 2**28
"""The limit on points x orders in float64. With more precision the limit is 16 times lower."""

MAX_WORK = 2**34
"""The limit on n s for product weights and on n s (1 + a^2 s / 8) for others, in float64.

With more precision the limit is 64 times lower. A construction at the limit takes about ten minutes on one core.
"""

RESOLUTION = 1e-3
"""The precision is raised until the rounding error is below this fraction of the best component's error increment."""

_FLOAT64_BITS = 53
_FLINT_LOCK = vars(flint).setdefault("_fnocheck_precision_lock", threading.RLock())
"""flint's precision is per process. The lock is stored on flint, so that the oracles acquire the same one."""


@dataclass(frozen=True)
class Construction:
    """The result of `cbc`.

    Attributes:
        lattice: the lattice rule.
        squared_errors: the squared worst-case error of its first 1, 2, ..., s components, with the relative accuracy
            `RESOLUTION`.
        bits: the precision that the search needed.
    """

    lattice: Lattice
    squared_errors: tuple[float, ...]
    bits: int


def cbc(
    size: int,
    weights: Weights | Sequence[float],
    alpha: int = 1,
    *,
    shifted: bool = False,
    min_point_count: int | None = None,
) -> Construction:
    """Construct a rank-1 lattice rule for integration, one component at a time.

    z_1 is 1, and each later z_j <= n / 2 minimises the worst-case error; a tie goes to the smallest. The cost is
    O(s n log n) for product weights, plus O(a^2 s^2 n) for others. With decaying product weights, most components cost
    only O(n).

    Parameters:
        size: the number of points n, a prime or a power of two up to 2^24.
        weights: the weights of the function space, whose length is the dimension s. A sequence of numbers is passed
            to `product_weights`.
        alpha: the smoothness of the Korobov space, in the norm of eq. (26) or (28).
        shifted: minimise the mean square over random shifts in the Sobolev space of eq. (24). `alpha` must be 1.
        min_point_count: construct an embedded sequence for all powers of two from this one to n. Each z_j then
            minimises the largest ratio of the squared error at a size to that of the rule constructed for that size.

    Returns:
        The rule as `lattice`, its `squared_errors` after each component, and the precision in `bits`.

    Raises:
        ValueError: if an argument is out of range, or the construction would exceed its memory or work limit.

    Examples:
        >>> from fnocheck.impl import cbc
        >>> cbc(64, [1, 0.5]).lattice
        Lattice(generating_vector=(1, 19), size=64)
    """
    size = validate_integer("size (the number of points)", size, 2, MAX_POINTS)
    alpha = validate_integer("alpha", alpha, 1, 1 if shifted else MAX_SMOOTHNESS)
    if not isinstance(weights, Weights):
        weights = product_weights(convert_to_list("weights", weights))
    if min_point_count is not None:
        min_point_count = validate_integer("min_point_count", min_point_count, 2, size)
        for name, count in (("min_point_count", min_point_count), ("size", size)):
            if count.bit_count() != 1:
                raise ValueError(f"{name} must be a power of two for an embedded sequence, got {count}")
    # The first component adds at most 2.3 n^(-2 alpha) times the kernel's magnitude; float64 resolves 2^-43 of that.
    _check_limits(size, weights, is_beyond_float64=size ** (2 * alpha) > 2**45)
    reference_errors = None
    if min_point_count is not None:
        sizes = [2**exponent for exponent in range(min_point_count.bit_length() - 1, size.bit_length())]
        reference_errors = np.array([cbc(n, weights, alpha, shifted=shifted).squared_errors for n in sizes]).T
    # No squared error is below about n^(-2 alpha) times the kernel's magnitude, and that of a good rule is close to it.
    extended_precisions = [2 * alpha * size.bit_length() + guard_bits for guard_bits in (48, 256, 2048)]
    for bits in (_FLOAT64_BITS, *extended_precisions):
        is_beyond_float64 = bits > _FLOAT64_BITS
        _check_limits(size, weights, is_beyond_float64)
        with _set_precision(bits), np.errstate(over="ignore", invalid="ignore"):
            orbits = Orbits(size, alpha, use_arb=is_beyond_float64)
            kernel_scale = 2 if shifted else 1
            if construction := _search_components(orbits, weights, kernel_scale, bits, reference_errors):
                return construction
    raise ValueError("with these weights the worst-case error lies outside the range of a float")


def _search_components(
    orbits: Orbits, weights: Weights, kernel_scale: int, bits: int, reference_errors: Numbers | None
) -> Construction | None:
    """Return the construction at this precision, or None if rounding could change the choice of a component."""
    sums = (ProductSums if weights.ratios is None else OrderSums)(orbits, weights, kernel_scale)
    selector: Screen | _ExhaustiveSelector
    if isinstance(sums, ProductSums) and reference_errors is None and not orbits.use_arb:
        selector = Screen(orbits, sums)
    else:
        selector = _ExhaustiveSelector(orbits, reference_errors)
    min_point_count = orbits.moduli[-1 if reference_errors is None else -reference_errors.shape[1]]
    vector = []
    increments = []
    for component in range(len(weights.factors)):
        values, weight = sums.compute_values(component)
        rounding, noise = orbits.estimate_rounding(values, component, bits, min_point_count)
        index, score, min_score = selector.select_component(component, values, weight, noise)
        if not _is_resolved(weight * min_score, weight * max(rounding, noise)):
            return None
        sums.append_component(component, index)
        vector.append(orbits.candidates.item(index))
        increments.append(weight * score)
    return Construction(Lattice(vector, orbits.moduli[-1]), tuple(accumulate(increments)), bits)


class _ExhaustiveSelector:
    """Selects the components in turn from the scores of all candidates, for any weights and for embedded sequences.

    Attributes:
        errors_by_size: the current squared error of each embedded rule; the last one is the full rule.
        reference_errors: for an embedded sequence, the squared errors of the best rule of each size, (s, sizes).
    """

    def __init__(self, orbits: Orbits, reference_errors: Numbers | None) -> None:
        self.orbits = orbits
        self.reference_errors = reference_errors
        self.errors_by_size = np.zeros(1 if reference_errors is None else reference_errors.shape[1])

    def select_component(self, component: int, values: Numbers, weight: float, noise: float) -> Selection:
        """See `Screen.select_component`. The least score is that over all sizes."""
        scores = self.orbits.compute_means(values, self.orbits.moduli[-len(self.errors_by_size)])
        if component == 0:  # all candidates tie
            index = 0
        elif self.reference_errors is None:
            index = self.orbits.select_candidate(scores[0], noise)[0]
        else:
            index = self._select_embedded(weight * scores, weight * noise, self.reference_errors[component])
        self.errors_by_size += weight * scores[:, index]
        return index, float(scores[-1, index]), float(scores.min())

    def _select_embedded(self, increments: NDArray[np.float64], noise: float, reference_errors: Numbers) -> int:
        """Return the index of the best candidate. `increments`, (sizes, candidates), has the rounding error `noise`."""
        # The offset that all candidates share is subtracted first, or it would absorb a small increment.
        offsets = self.errors_by_size / reference_errors
        ratios = (increments / reference_errors[:, None] + (offsets - offsets.max())[:, None]).max(axis=0)
        return self.orbits.select_candidate(ratios, noise / reference_errors.min())[0]


def _is_resolved(min_increment: float, rounding: float) -> bool:
    """Return whether rounding at this precision cannot change the choice of a component."""
    return 0 < rounding <= RESOLUTION * min_increment < math.inf


@contextmanager
def _set_precision(bits: int) -> Iterator[None]:
    with _FLINT_LOCK, flint.ctx.workprec(bits):
        yield


def _check_limits(size: int, weights: Weights, is_beyond_float64: bool) -> None:
    """Raise ValueError if the construction would exceed `MAX_STATE` or `MAX_WORK`."""
    dim = len(weights.factors)
    order_count = len(weights.ratios or ())
    precision = "beyond float64, which these sizes need" if is_beyond_float64 else "in float64"
    context = f"for {size} points in dimension {dim} ({precision})"
    state_limit = MAX_STATE // 16 if is_beyond_float64 else MAX_STATE
    check_size_limit(f"{context}, points times orders", size * max(1, order_count), state_limit)
    work = size * dim * (8 + len(weights.factors[0]) * order_count) // 8
    work_name = "points times dimension" + (" times (1 + a^2 s / 8)" if order_count else "")
    check_size_limit(f"{context}, {work_name}", work, MAX_WORK // 64 if is_beyond_float64 else MAX_WORK)
