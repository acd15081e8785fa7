"""Tensor grids and rank-1 lattices on [0, 1)^d, in integer arithmetic.

Both are groups of points on which an FFT runs. A field on them is an array of shape `shape`, and each mode falls
into one bin of that array's discrete Fourier transform.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..arguments import check_size_limit, convert_to_list, validate_integer
from .index_sets import Modes, convert_modes

MAX_POINTS = 2**31
"""Up to this number of points, a product of two residues fits in int64."""

MAX_COORDINATES = 2**30
"""The limit on points x dimension in `coordinates`."""

MAX_GRID_DIM = 32
MAX_LATTICE_DIM = 2**16

Collision = tuple[tuple[int, ...], tuple[int, ...]]


@dataclass(frozen=True, init=False)
class Grid:
    """The tensor grid of the points (k_1 / m_1, ..., k_d / m_d), eq. (11).

    Parameters:
        shape: the sizes (m_1, ..., m_d), for d <= 32 and at most 2^31 points in total.

    Examples:
        >>> from fnocheck.impl import Grid
        >>> Grid([4]).coordinates().tolist()
        [[0.0], [0.25], [0.5], [0.75]]
    """

    shape: tuple[int, ...]

    def __init__(self, shape: Sequence[int]) -> None:
        shape = convert_to_list("shape", shape)
        validate_integer("len(shape)", len(shape), 1, MAX_GRID_DIM)
        sizes = tuple(validate_integer("each size of a grid", size, 1, MAX_POINTS) for size in shape)
        check_size_limit("the number of grid points", math.prod(sizes), MAX_POINTS)
        object.__setattr__(self, "shape", sizes)

    @property
    def dim(self) -> int:
        """The dimension d."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of points."""
        return math.prod(self.shape)

    def compute_bins(self, modes: Tensor) -> Tensor:
        """Return the FFT bin of each of the `modes`; both have the shape (modes, d)."""
        modes = convert_modes(modes, self.dim)
        return modes % modes.new_tensor(self.shape)

    def coordinates(self) -> Tensor:
        """Return the points as float64 (*shape, d)."""
        check_size_limit("points x dimension", self.size * self.dim, MAX_COORDINATES)
        axes = [torch.arange(size, dtype=torch.float64) / size for size in self.shape]
        return torch.stack(torch.meshgrid(axes, indexing="ij"), dim=-1)


@dataclass(frozen=True, init=False)
class Lattice:
    """The rank-1 lattice of the points (k z mod m) / m, eq. (12), in the order k = 0, ..., m - 1.

    Parameters:
        generating_vector: the integers z, which are stored modulo m.
        size: the number of points m, at most 2^31.

    Examples:
        >>> from fnocheck.impl import Lattice
        >>> Lattice([1, 3], 4).coordinates().tolist()
        [[0.0, 0.0], [0.25, 0.75], [0.5, 0.5], [0.75, 0.25]]
    """

    generating_vector: tuple[int, ...]
    size: int

    def __init__(self, generating_vector: Sequence[int], size: int) -> None:
        generating_vector = convert_to_list("generating_vector", generating_vector)
        validate_integer("len(generating_vector)", len(generating_vector), 1, MAX_LATTICE_DIM)
        size = validate_integer("size (the number of points)", size, 1, MAX_POINTS)
        components = [
            validate_integer("a component of generating_vector", z, -(2**64), 2**64) for z in generating_vector
        ]
        object.__setattr__(self, "size", size)
        object.__setattr__(self, "generating_vector", tuple(z % size for z in components))

    @property
    def dim(self) -> int:
        """The dimension d."""
        return len(self.generating_vector)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape (m,) of a field on the lattice."""
        return (self.size,)

    def compute_bins(self, modes: Tensor) -> Tensor:
        """Return the FFT bin h.z mod m, (modes, 1), of each of the `modes`, (modes, d)."""
        modes = convert_modes(modes, self.dim)
        products = (modes % self.size) * modes.new_tensor(self.generating_vector) % self.size
        return products.sum(dim=1, keepdim=True) % self.size

    def coordinates(self) -> Tensor:
        """Return the points as float64 (m, d). Each entry is the correctly rounded quotient of two integers."""
        check_size_limit("points x dimension", self.size * self.dim, MAX_COORDINATES)
        numerators = torch.outer(torch.arange(self.size), torch.tensor(self.generating_vector)) % self.size
        return numerators.double() / self.size

    def shifted(self, generator: torch.Generator) -> Tensor:
        """Return the points of eq. (21) as float64 (m, d), with a uniform random shift drawn from `generator`."""
        return (self.coordinates() + torch.rand(self.dim, generator=generator, dtype=torch.float64)) % 1


Points = Grid | Lattice


class AliasingError(ValueError):
    """Raised if two modes of an index set have the same values on a set of points.

    Attributes:
        points: the grid or lattice.
        collision: the two modes.

    Examples:
        >>> from fnocheck.impl import AliasingError, Grid, LatticeFNO, box
        >>> try:
        ...     LatticeFNO(box(1, 2), Grid([4]))
        ... except AliasingError as error:
        ...     print(error.collision)
        ((-2,), (2,))
    """

    def __init__(self, points: Points, collision: Collision) -> None:
        super().__init__(points, collision)
        self.points = points
        self.collision = collision

    def __str__(self) -> str:
        first, second = self.collision
        return (
            f"modes {first} and {second} take the same values on {self.points}. Choose other points, "
            "or pass allow_aliasing=True to let colliding modes add"
        )


def validate_points(points: Points) -> Points:
    """Return `points`. Raise TypeError unless it is a grid or a lattice."""
    if not isinstance(points, Points):
        raise TypeError(f"points must be a Grid or a Lattice, got {type(points).__name__}")
    return points


def flatten_indices(indices: Tensor, shape: Sequence[int]) -> Tensor:
    """Return the row-major offsets, (count,), of `indices`, (count, len(shape)), in an array of `shape`."""
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    return (indices * indices.new_tensor(strides)).sum(dim=1)


def find_collision(modes: Modes, points: Points) -> Collision | None:
    """Find two modes that `points` alias, which is the case if they share an FFT bin.

    Parameters:
        modes: the index set, (modes, d).
        points: a `Grid` or a `Lattice` of dimension d.

    Returns:
        One such pair, or None if the points reconstruct the index set.

    Examples:
        >>> from fnocheck.impl import Lattice, find_collision, hyperbolic_cross
        >>> find_collision(hyperbolic_cross(2, 9), Lattice([1, 721], 64))
        ((-3, 1), (1, -3))
        >>> find_collision(hyperbolic_cross(2, 9), Lattice([1, 13], 34)) is None
        True
    """
    modes = convert_modes(modes, validate_points(points).dim)
    bins, order = flatten_indices(points.compute_bins(modes), points.shape).sort(stable=True)
    repeats = torch.nonzero(bins[1:] == bins[:-1]).flatten()
    if len(repeats) == 0:
        return None
    first, second = modes[order[repeats[0] : repeats[0] + 2]].tolist()
    return tuple(first), tuple(second)


def validate_reconstruction(modes: Tensor, points: Points) -> None:
    """Raise AliasingError if `points` alias two of the `modes`."""
    if collision := find_collision(modes, points):
        raise AliasingError(points, collision)
