"""Searches for small rank-1 lattices that reconstruct an index set."""

from collections.abc import Iterator

import numpy as np
import scipy
from numpy.typing import NDArray

from ..arguments import check_size_limit, validate_integer
from .index_sets import Modes, validate_modes
from .points import Lattice

Integers = NDArray[np.int64]

MAX_SPAN = 2**26
"""The limit on the range of h.z in the greedy search, and on a requested lattice size."""

MAX_DIFFERENCES = 2**25
"""The limit on modes^2 x dimension in the backtracking search, which stores all differences of two modes."""

_MAX_COARSE_FAILURES = 4
_MAX_FINE_FAILURES = 48
"""The descent over sizes ends after this many consecutive failures with stride 1; a larger stride allows fewer."""


def find_greedy_lattice(modes: Modes) -> Lattice:
    """Find a lattice that reconstructs `modes`, by Kämmerer's greedy search.

    The component z_j is the lattice size for the axes before j. The next size is the smallest one that reconstructs
    the projection of the index set onto the axes up to j.

    Parameters:
        modes: the index set, (modes, d).

    Returns:
        A lattice on which no two modes collide.

    Raises:
        ValueError: if the range of h.z exceeds 2^26.

    Examples:
        >>> from fnocheck.impl import find_greedy_lattice, hyperbolic_cross
        >>> find_greedy_lattice(hyperbolic_cross(2, 9))
        Lattice(generating_vector=(1, 7), size=38)
    """
    mode_array = validate_modes(modes).numpy()
    vector: list[int] = []
    size = 1
    for axis in range(mode_array.shape[1]):
        vector.append(size)
        projection = np.unique(mode_array[:, : axis + 1], axis=0)
        check_size_limit("the range of h.z", size * int(np.ptp(projection[:, -1])), MAX_SPAN)
        size = _find_min_modulus(projection @ vector)
    return Lattice(vector, size)


def find_reconstructing_lattice(modes: Modes, size: int | None = None, *, max_node_count: int = 300) -> Lattice:
    """Find a small lattice that reconstructs `modes`, by backtracking over the components of z.

    Without `size`, the search starts from `find_greedy_lattice` and tries smaller sizes with decreasing strides,
    because success is not monotone in the size. The result need not be minimal. If modes^2 x d exceeds 2^25, it is
    the greedy lattice.

    Parameters:
        modes: the index set, (modes, d).
        size: the required number of points, or None for the smallest that the search finds.
        max_node_count: the number of partial vectors to try for each size, beyond the d of a direct solution.

    Returns:
        A lattice on which no two modes collide.

    Raises:
        ValueError: if `size` is specified, and the search finds no lattice or modes^2 x d exceeds 2^25.

    Examples:
        >>> from fnocheck.impl import find_reconstructing_lattice, hyperbolic_cross
        >>> find_reconstructing_lattice(hyperbolic_cross(2, 9))
        Lattice(generating_vector=(1, 13), size=34)
    """
    mode_array = validate_modes(modes).numpy()
    max_node_count = validate_integer("max_node_count", max_node_count, 1, 2**20)
    if size is None:
        return _minimise_size(mode_array, max_node_count)
    size = validate_integer("size (the number of points)", size, 1, MAX_SPAN)
    mode_count = len(mode_array)
    if size < mode_count:
        raise ValueError(f"no lattice of {size} points reconstructs {mode_count} modes: each mode needs a point")
    check_size_limit("modes^2 x dimension", mode_count * mode_array.size, MAX_DIFFERENCES)
    lattice = _BacktrackingSearch(mode_array).find_lattice(size, max_node_count)
    if lattice is None:
        raise ValueError(f"no lattice of {size} points was found that reconstructs these {mode_count} modes")
    return lattice


def _minimise_size(modes: Integers, max_node_count: int) -> Lattice:
    best_lattice = find_greedy_lattice(modes)
    if len(modes) * modes.size > MAX_DIFFERENCES:
        return best_lattice
    search = _BacktrackingSearch(modes)
    for stride in filter(None, (best_lattice.size // 16, best_lattice.size // 128, 1)):
        max_failure_count = _MAX_FINE_FAILURES if stride == 1 else _MAX_COARSE_FAILURES
        failure_count = 0
        for size in range(best_lattice.size - stride, len(modes) - 1, -stride):
            if lattice := search.find_lattice(size, max_node_count):
                best_lattice = lattice
                failure_count = 0
            else:
                failure_count += 1
            if failure_count == max_failure_count:
                break
    return best_lattice


def _find_min_modulus(values: Integers) -> int:
    """Return the smallest m modulo which the distinct integers `values` stay distinct.

    That is the case if no multiple of m is a difference of two values. The autocorrelation yields all differences.
    """
    indicator = np.zeros(np.ptp(values) + 1)
    indicator[values - values.min()] = 1
    fft_size = scipy.fft.next_fast_len(2 * len(indicator), real=True)  # scipy.signal takes half a second to import
    autocorrelation = scipy.fft.irfft(np.abs(scipy.fft.rfft(indicator, fft_size)) ** 2, fft_size)
    is_difference = autocorrelation[: len(indicator)] > 0.5
    return next(size for size in range(len(values), len(indicator) + 1) if not is_difference[size::size].any())


class _BacktrackingSearch:
    """A lattice reconstructs the index set if k.z is not 0 modulo its size for any difference k of two modes.

    The differences are grouped by the axis of their last nonzero entry, since the component of z on that axis decides
    the condition. The axes are processed in the order of decreasing range.

    Attributes:
        groups: for each axis, the entries of its differences before that axis, (differences, axis), the distinct
            entries on that axis, and for each difference the index of its entry among those.
    """

    def __init__(self, modes: Integers) -> None:
        dim = modes.shape[1]
        self.axis_order = np.argsort(-np.ptp(modes, axis=0), kind="stable")
        modes = modes[:, self.axis_order]
        differences = (modes[:, None] - modes).reshape(-1, dim)
        self.groups = []
        for axis in reversed(range(dim)):
            group = np.unique(differences[differences[:, axis] > 0, : axis + 1], axis=0)
            self.groups.append((group[:, :-1], *np.unique(group[:, -1], return_inverse=True)))
            differences = differences[differences[:, axis] == 0]
        self.groups.reverse()

    def find_lattice(self, size: int, max_node_count: int) -> Lattice | None:
        """Search depth-first for a lattice with `size` points. Return None if `max_node_count` is exhausted."""
        dim = len(self.groups)
        # Each entry is a partial vector, with an iterator over the untried candidates for its next component.
        stack: list[tuple[list[int], Iterator[int]]] = [([], self._find_candidates([], size, 1))]
        for _ in range(max_node_count + dim):
            while stack and (component := next(stack[-1][1], None)) is None:
                stack.pop()
            if not stack or component is None:
                break
            vector = [*stack[-1][0], component]
            if len(vector) == dim:
                return Lattice(np.array(vector)[np.argsort(self.axis_order)].tolist(), size)
            # A failure is more often due to an early component, so later components get few candidates.
            candidate_count = 3 if len(vector) > 1 else max_node_count + dim
            stack.append((vector, self._find_candidates(vector, size, candidate_count)))
        return None

    def _find_candidates(self, vector: list[int], size: int, count: int) -> Iterator[int]:
        """Return the `count` smallest next components for which no difference has k.z = 0 modulo `size`."""
        prefixes, last_entries, last_entry_indices = self.groups[len(vector)]
        # A difference whose last entry is k excludes at most gcd(k, size) components.
        max_excluded_count = int(np.gcd(last_entries, size)[last_entry_indices].sum())
        candidates = np.arange(1, min(size, max_excluded_count + count) + 1)
        residues = -(prefixes @ np.array(vector, dtype=np.int64)) % size
        for index, last_entry in enumerate(last_entries):
            is_excluded = np.zeros(size, dtype=bool)
            is_excluded[residues[last_entry_indices == index]] = True
            candidates = candidates[~is_excluded[candidates * last_entry % size]]
        return map(int, candidates[:count].tolist())
