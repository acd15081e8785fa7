"""The lattice constructions, the lattice searches and the elliptic solver, as a subject."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import torch

from ..engine.measurements import Array
from .base import to_array
from .lattice import LatticeSubject, forbid_writes
from .points import Rank1

WeightTable = tuple[Sequence[Sequence[float | Fraction]], Sequence[float | Fraction] | None]
"""The `factors` and `ratios` of `impl.Weights`."""


class LatticeRuleSubject(LatticeSubject):
    def build_theorem_weights(
        self, kind: str, beta: Sequence[float], alpha: int, lam: float, gain: float
    ) -> WeightTable:
        """Return the weights (48) for `kind` "pod", (51) for "spod", or (63) in dimension len(beta) for "spatial"."""
        arguments: dict[str, Any] = {"pod": (beta,), "spod": (beta, alpha), "spatial": (len(beta), alpha)}
        weights = getattr(self.library, f"{kind}_weights")(*arguments[kind], lam, gain)
        return weights.factors, weights.ratios

    def construct_cbc_vector(
        self, size: int, weights: WeightTable, alpha: int, shifted: bool = False, min_point_count: int | None = None
    ) -> tuple[list[int], float]:
        """Return the generating vector, and the squared worst-case error that the construction reports for it."""
        result = self.library.cbc(
            size, self.library.Weights(*weights), alpha, shifted=shifted, min_point_count=min_point_count
        )
        return list(result.lattice.generating_vector), result.squared_errors[-1]

    def construct_lattice(
        self, size: int, gammas: Sequence[float], ratios: Sequence[float] | None, **options: Any
    ) -> tuple[Rank1, list[float], int]:
        """Return the lattice for product or POD weights, the squared error after each component, and the precision."""
        weights = self.library.product_weights(gammas)
        result = self.library.cbc(size, replace(weights, ratios=ratios) if ratios else weights, **options)
        return Rank1(result.lattice.generating_vector, result.lattice.size), list(result.squared_errors), result.bits

    def compute_shifted_points(self, points: Rank1, shift_count: int, seed: int) -> Array:
        """Return the points of eq. (21) for `shift_count` random shifts, as (shift_count, n, s)."""
        generator = torch.Generator().manual_seed(seed)
        return to_array(torch.stack([self._build_point_set(points).shifted(generator) for _ in range(shift_count)]))

    def find_reconstructing_lattice(self, modes: Array, greedy: bool, **options: int) -> Rank1:
        """Return a lattice that reconstructs `modes`, from the greedy search or from the full search."""
        search = self.library.find_greedy_lattice if greedy else self.library.find_reconstructing_lattice
        lattice = search(torch.tensor(modes), **options)
        return Rank1(lattice.generating_vector, lattice.size)

    def find_lattice_of_size(self, modes: Array, size: int) -> Rank1 | None:
        """Return the search's lattice with `size` points, or None if it reports that it found none."""
        try:
            lattice = self.library.find_reconstructing_lattice(torch.tensor(modes), size)
        except ValueError:
            return None
        return Rank1(lattice.generating_vector, lattice.size)

    def solve_elliptic(
        self, field_modes: Array, fields: Array, modes: Array, load: Array, **options: float
    ) -> Array | str:
        """Return the coefficients of u for each of `fields`, or the message of the solver's ValueError."""
        solver = self.library.EllipticSolver(torch.tensor(field_modes), torch.tensor(modes), self.method)
        a = self._to_tensor(fields)
        f = self._to_tensor(load)
        with forbid_writes(field=a, load=f):
            try:
                return to_array(solver(a, f, **options))
            except ValueError as error:
                return str(error)

    def compute_forcing(self, modes: Array) -> Array:
        return to_array(self.library.forcing(torch.tensor(modes)))
