"""The dataset of a lattice run: an index set, points, and pairs of input and target fields."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

from torch import Tensor

from fnocheck.impl.lattice.points import Points


class Split(IntEnum):
    """A part of the data. Its value enters the seed of generated samples."""

    TRAINING = 0
    VALIDATION = 1
    TEST = 2


@dataclass(frozen=True)
class Pairs:
    """Inputs `a` and targets `u`, (samples, channels, *points), and the other arguments of `compute_relative_error`."""

    a: Tensor
    u: Tensor
    points: Points | None = None
    at: Points | None = None
    a_at: Tensor | None = None


@dataclass(frozen=True)
class Dataset:
    """Generated data.

    Attributes:
        modes: the model's index set, (modes, d).
        points: the model's default points.
        create_pairs: returns the pairs of a split, on the CPU. They are created on demand to limit the memory.
    """

    modes: Tensor
    points: Points
    create_pairs: Callable[[Split], Pairs]
