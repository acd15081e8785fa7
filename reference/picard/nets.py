"""Covers and packings of the Lipschitz class F_(M,L), for (59). `bound` is M, `lipschitz` is L and `radius` is r.

With n = ceil(ML / r), both have 4^(n - 1) members, which is therefore the exact covering number.
"""

from fractions import Fraction
from itertools import product
from math import ceil

from .nonlinearities import PiecewiseLinear


def count_cells(bound: Fraction, lipschitz: Fraction, radius: Fraction) -> int:
    """Return n, the number of cells on each side of 0."""
    return ceil(bound * lipschitz / radius)


def create_net(bound: Fraction, lipschitz: Fraction, radius: Fraction) -> list[PiecewiseLinear]:
    """Return an r-net: the functions with slope 0 on the two cells next to 0, and slope +-L on each other cell."""
    outer_cell_count = count_cells(bound, lipschitz, radius) - 1
    zero_slopes = (Fraction(0), Fraction(0))
    choices = product((-lipschitz, lipschitz), repeat=2 * outer_cell_count)
    return [
        PiecewiseLinear((*slopes[:outer_cell_count], *zero_slopes, *slopes[outer_cell_count:]), bound)
        for slopes in choices
    ]


def find_net_member(target: PiecewiseLinear, lipschitz: Fraction, radius: Fraction) -> PiecewiseLinear:
    """Return a member of `create_net` within r of `target`.

    From 0 outwards, it increases on a cell if `target` at the cell's outer knot is at least its current value.
    """
    cell_count = count_cells(target.bound, lipschitz, radius)
    width = target.bound / cell_count
    sides = []
    for side in (-1, 1):
        slopes = [Fraction(0)]
        height = Fraction(0)
        for cell in range(2, cell_count + 1):
            slope = lipschitz if target.evaluate_exactly(side * cell * width) >= height else -lipschitz
            height += slope * width
            slopes.append(side * slope)
        sides.append(slopes)
    return PiecewiseLinear((*reversed(sides[0]), *sides[1]), target.bound)


def create_packing(bound: Fraction, lipschitz: Fraction, cells_per_side: int) -> list[PiecewiseLinear]:
    """Return all functions with slope +-L on `cells_per_side` cells on each side of 0.

    Any two are at least 2 L M / cells_per_side apart.
    """
    return [PiecewiseLinear(slopes, bound) for slopes in product((-lipschitz, lipschitz), repeat=2 * cells_per_side)]
