"""Descriptions of point sets, as cases pass them to a subject. `exact` is the oracle's version of each."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from fnocheck.reference.lattice import sets


@dataclass(frozen=True)
class Rank1:
    """The rank-1 lattice of eq. (12): the points (k z mod m) / m, for z = `generating_vector` and m = `size`."""

    generating_vector: tuple[int, ...]
    size: int

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.size,)

    @cached_property
    def exact(self) -> sets.PointSet:
        return sets.build_lattice(self.generating_vector, self.size)


@dataclass(frozen=True)
class TensorGrid:
    """The uniform grid of eq. (11), with shape[j] points on axis j."""

    shape: tuple[int, ...]

    @cached_property
    def exact(self) -> sets.PointSet:
        return sets.build_grid(self.shape)


@dataclass(frozen=True)
class ScatteredPoints:
    """The points numerators[k] / denominator. If `denominator` is a power of two, they are exact as floats."""

    numerators: tuple[tuple[int, ...], ...]
    denominator: int = 1024

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.numerators),)

    @cached_property
    def exact(self) -> sets.PointSet:
        return sets.PointSet(self.numerators, self.denominator)


Points = Rank1 | TensorGrid
Target = Rank1 | TensorGrid | ScatteredPoints

ExecutionMode = Literal["autograd", "no_grad", "inference", "autocast", "vmap"]
"""The state of torch during a call of the model."""
