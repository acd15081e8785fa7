"""Index sets and points from their definitions, in Python integers."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from itertools import count, product
from math import floor, lcm, prod

import numpy as np

from ..balls import Balls, Real, get_context

Mode = tuple[int, ...]


def build_box(dim: int, bound: int) -> list[Mode]:
    """Return all modes with |h_j| <= `bound`, in lexicographic order."""
    return list(product(range(-bound, bound + 1), repeat=dim))


def build_hyperbolic_cross(bound: Fraction, omega: Fraction, weights: Sequence[Fraction]) -> list[Mode]:
    """Return the modes of eq. (29) with product `weights`, by testing r(h) <= `bound` throughout an enclosing box."""
    power = int(2 * omega)
    max_power = floor(bound * prod(max(Fraction(1), weight) for weight in weights))
    box_bound = next(h for h in range(max_power + 1) if (h + 1) ** power > max_power)
    wavenumbers = range(-box_bound, box_bound + 1)
    factors = [{h: abs(h) ** power / weight if h else 1 for h in wavenumbers} for weight in weights]
    return [
        mode
        for mode in build_box(len(weights), box_bound)
        if prod(factor[h] for factor, h in zip(factors, mode, strict=True)) <= bound
    ]


def grow_hyperbolic_cross(bound: Fraction, omega: Fraction, weights: Sequence[Fraction]) -> list[Mode]:
    """Return the same modes as `build_hyperbolic_cross`, axis by axis, which is feasible in high dimensions.

    No weight may exceed 1, so that r(h) cannot decrease when an axis is added.
    """
    radii: dict[Mode, Fraction] = {(): Fraction(1)}
    for weight in weights:
        prefixes = radii
        radii = {}
        for prefix, radius in prefixes.items():
            radii[(*prefix, 0)] = radius
            h = 1
            while (extended := radius * h ** int(2 * omega) / weight) <= bound:
                radii[(*prefix, h)] = radii[(*prefix, -h)] = extended
                h += 1
    return sorted(radii)


def find_greedy_lattice(modes: Sequence[Mode]) -> tuple[tuple[int, ...], int]:
    """Return z and m of Kämmerer's search, by trying each size on each projection of `modes`."""
    vector: list[int] = []
    size = 1
    for dim in range(1, len(modes[0]) + 1):
        vector.append(size)
        products = np.array(list({mode[:dim] for mode in modes})) @ vector
        size = next(m for m in count(len(products)) if np.bincount(products % m).max() == 1)
    return tuple(component % size for component in vector), size


@dataclass(frozen=True)
class PointSet:
    """The points numerators[k] / denominator."""

    numerators: tuple[tuple[int, ...], ...]
    denominator: int

    def compute_phases(self, mode: Sequence[int]) -> tuple[int, ...]:
        """Return the integers p_k for which e_`mode` at point k is exp(2 pi i p_k / denominator)."""
        return tuple(sum(map(int.__mul__, mode, point)) % self.denominator for point in self.numerators)

    @lru_cache(maxsize=4096)  # noqa: B019
    def compute_wave(self, mode: Mode, bits: int) -> Balls:
        """Return e_`mode` at the points, as mpmath numbers with `bits` bits."""
        return np.array(
            [_compute_root_of_unity(phase, self.denominator, bits) for phase in self.compute_phases(mode)], dtype=object
        )

    def translate(self, offsets: Sequence[Fraction]) -> "PointSet":
        """Return the points translated by the vector `offsets`."""
        scale = lcm(*(offset.denominator for offset in offsets))
        shift = [int(offset * scale * self.denominator) for offset in offsets]
        rows = (
            tuple(x * scale + increment for x, increment in zip(row, shift, strict=True)) for row in self.numerators
        )
        return PointSet(tuple(rows), scale * self.denominator)


@lru_cache(maxsize=2**14)
def _compute_root_of_unity(phase: int, period: int, bits: int) -> Real:
    mp = get_context(bits)
    return mp.expjpi(mp.mpf(2 * phase) / period)


def build_lattice(generating_vector: Sequence[int], size: int) -> PointSet:
    """Return the points of eq. (12), for k = 0, ..., `size` - 1."""
    return PointSet(tuple(tuple(k * z % size for z in generating_vector) for k in range(size)), size)


def build_grid(shape: Sequence[int]) -> PointSet:
    """Return the points of eq. (11), in row-major order."""
    period = lcm(*shape)
    return PointSet(tuple(product(*(range(0, period, period // size) for size in shape))), period)


def group_aliased_modes(modes: Sequence[Mode], points: PointSet) -> list[list[int]]:
    """Return the indices into `modes`, grouped by the values that e_h takes on `points`."""
    classes = defaultdict(list)
    for index, mode in enumerate(modes):
        classes[points.compute_phases(mode)].append(index)
    return list(classes.values())
