"""Exact descriptions of the operators of Appendix B and of the cutoffs."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import prod
from typing import Literal

from .problem import compute_fejer_weight

Taper = Literal["fejer", "vallee-poussin", "sharp"]


@dataclass(frozen=True)
class TorusLaplacian:
    """The Laplacian on the torus of the grid's dimension."""

    family: Literal["periodic"] = "periodic"


@dataclass(frozen=True)
class BoxLaplacian:
    """The Dirichlet or the Neumann Laplacian on a box."""

    lengths: tuple[Fraction, ...]
    dirichlet: bool
    family: Literal["walls"] = "walls"


@dataclass(frozen=True, kw_only=True)
class FiniteVolumeOperator:
    """-(a u')' + V u on (0, length).

    Attributes:
        ends: gamma of a du/dn + gamma u = 0 at each end, or None for u = 0.
        diffusion, potential: a, and the bounded part of V, on equal pieces.
        singularities: (x0, c, p) for each term c |x - x0|^-p of V.
        deltas: (x0, alpha) for each point mass of V.
    """

    length: Fraction = Fraction(3)
    ends: tuple[Fraction | None, Fraction | None] = (None, None)
    diffusion: tuple[Fraction, ...] = (Fraction(1),)
    potential: tuple[Fraction, ...] = (Fraction(0),)
    singularities: tuple[tuple[Fraction, Fraction, Fraction], ...] = ()
    deltas: tuple[tuple[Fraction, Fraction], ...] = ()
    family: Literal["cells"] = "cells"


@dataclass(frozen=True)
class OperatorConfig:
    """A = operator^(order / 2), and the taper that weights the modes in P_N. The default is that of Section 7."""

    operator: TorusLaplacian | BoxLaplacian | FiniteVolumeOperator = TorusLaplacian()
    taper: Taper = "fejer"
    order: Fraction = Fraction(2)

    def compute_max_cutoff(self, grid: Sequence[int]) -> int:
        """Return the largest N that `grid` resolves."""
        return (min(grid) - 1) // 2 if isinstance(self.operator, TorusLaplacian) else min(grid) - 1


SECTION_7 = OperatorConfig()


@dataclass(frozen=True)
class Scaling:
    """The sides of a torus, or () for 2 pi, and the factor of the eigenvalues of a torus or a box."""

    torus_lengths: tuple[Fraction, ...] = ()
    diffusion: Fraction = Fraction(1)


UNSCALED = Scaling()


def compute_taper_weight(wave: Sequence[int], cutoff: int, taper: Taper) -> Fraction:
    """Return the weight of mode `wave` in P_N. De la Vallee Poussin's is twice Fejer's minus Fejer's of half width."""
    if taper == "fejer":
        return compute_fejer_weight(wave, cutoff)
    if taper == "sharp":
        return Fraction(max(map(abs, wave)) <= cutoff)
    return Fraction(prod(2 * compute_fejer_weight([k], cutoff) - compute_fejer_weight([2 * k], cutoff) for k in wave))
