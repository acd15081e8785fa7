"""The linear operators A of Appendix B. Each is an immutable description that creates one `Axis` per grid axis."""

import math
from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from ..arguments import validate_choice, validate_finite, validate_integer, validate_positive
from ..kernels.method import Method
from .axes import Axis, PeriodicAxis, SineCosineAxis
from .finite_volumes import FiniteVolumeAxis

MAX_DIM = 3
MAX_ORDER = 8
MAX_COEFFICIENT_PIECES = 2**20


@dataclass(frozen=True)
class Torus:
    """The operator diffusion * (-Laplacian)^(order / 2) on a periodic box. An axis has the nodes length * j / m.

    Attributes:
        dim: the spatial dimension d, from 1 to 3.
        order: in (0, 8]. An order other than 2 requires dim = 1.
        kind: the tag that identifies the class in JSON.
        lengths: the period of each axis; 2 pi by default.
        diffusion: the positive diffusion coefficient.

    Raises:
        ValueError: if an attribute is out of range.

    Examples:
        >>> from fnocheck.impl import Basis, Torus
        >>> Basis(Torus(lengths=(1,), diffusion=0.01), [4]).nodes()[0].tolist()
        [0.0, 0.25, 0.5, 0.75]
    """

    dim: int = 1
    order: float = 2
    kind: Literal["torus"] = "torus"
    lengths: tuple[float, ...] = ()
    diffusion: float = 1.0

    def __post_init__(self) -> None:
        validate_integer("dim", self.dim, 1, MAX_DIM)
        _validate_order(self.dim, self.order)
        lengths = _validate_lengths(self.lengths) or (2 * math.pi,) * self.dim
        if len(lengths) != self.dim:
            raise ValueError(f"lengths must have dim = {self.dim} entries, got {lengths}")
        object.__setattr__(self, "lengths", lengths)
        object.__setattr__(self, "diffusion", validate_positive("diffusion", self.diffusion))

    def create_axis(self, index: int, size: int, cutoff: int | None, method: Method, like: Tensor) -> Axis:
        return PeriodicAxis(size, cutoff, method, like, self.lengths[index])


@dataclass(frozen=True)
class Rectangle:
    """The operator diffusion * (-Laplacian)^(order / 2) on a box with Dirichlet or Neumann boundary conditions.

    The eigenfunctions are products of sines or of cosines, and the nodes are the centres of equal cells.

    Attributes:
        lengths: the length of each of the 1 to 3 axes.
        boundary: "dirichlet" or "neumann", on every side.
        order: in (0, 8]. An order other than 2 requires a single axis.
        kind: the tag that identifies the class in JSON.
        diffusion: the positive diffusion coefficient.

    Raises:
        ValueError: if an attribute is out of range.

    Examples:
        >>> from fnocheck.impl import Basis, Rectangle
        >>> Basis(Rectangle((1,), "neumann"), [4]).nodes()[0].tolist()
        [0.125, 0.375, 0.625, 0.875]
    """

    lengths: tuple[float, ...] = (math.pi,)
    boundary: Literal["dirichlet", "neumann"] = "dirichlet"
    order: float = 2
    kind: Literal["rectangle"] = "rectangle"
    diffusion: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "diffusion", validate_positive("diffusion", self.diffusion))
        object.__setattr__(self, "lengths", _validate_lengths(self.lengths))
        validate_integer("the number of lengths", self.dim, 1, MAX_DIM)
        _validate_order(self.dim, self.order)
        validate_choice("boundary", self.boundary, ("dirichlet", "neumann"))

    @property
    def dim(self) -> int:
        """The spatial dimension d."""
        return len(self.lengths)

    def create_axis(self, index: int, size: int, cutoff: int | None, method: Method, like: Tensor) -> Axis:
        return SineCosineAxis(self.lengths[index], self.boundary == "dirichlet", size, cutoff, like)


@dataclass(frozen=True, kw_only=True)
class Interval:
    """The operator (-(a u')' + V u)^(order / 2) on (0, length), by finite volumes on the centres of equal cells.

    Attributes:
        length: the length of the interval.
        left: "dirichlet", or the gamma >= 0 of the Robin condition a du/dn + gamma u = 0 at x = 0. Neumann's is 0.
        right: the same at x = length.
        diffusion: a > 0 on equal pieces of the interval. Sample a smooth coefficient on many pieces.
        potential: the bounded part of V, of either sign, on equal pieces.
        singularities: each (x0, c, p) adds c |x - x0|^-p to V, with 0 < p < 1 and c of either sign.
        deltas: each (x0, alpha) adds alpha times Dirac's delta at x0 to V, with alpha > 0.
        order: in (0, 8]. An order other than 2 requires nonnegative eigenvalues.
        kind: the tag that identifies the class in JSON.

    Raises:
        ValueError: if an attribute is out of range.

    Examples:
        >>> from fnocheck.impl import Basis, Interval
        >>> basis = Basis(Interval(left=0, right=0, potential=(2,)), [64], cutoff=2)
        >>> [round(eigenvalue, 2) for eigenvalue in basis.eigenvalues.tolist()]
        [2.0, 3.0, 6.0]
    """

    length: float = math.pi
    left: float | Literal["dirichlet"] = "dirichlet"
    right: float | Literal["dirichlet"] = "dirichlet"
    diffusion: tuple[float, ...] = (1.0,)
    potential: tuple[float, ...] = (0.0,)
    singularities: tuple[tuple[float, float, float], ...] = ()
    deltas: tuple[tuple[float, float], ...] = ()
    order: float = 2
    kind: Literal["interval"] = "interval"

    def __post_init__(self) -> None:
        validate_positive("length", self.length)
        _validate_order(self.dim, self.order)
        for name, condition in (("left", self.left), ("right", self.right)):
            if condition != "dirichlet":
                if isinstance(condition, str) or not 0 <= condition < math.inf:
                    raise ValueError(f'{name} must be "dirichlet" or a finite gamma >= 0, got {condition!r}')
                object.__setattr__(self, name, float(condition))
        for name, validate_value in (("diffusion", validate_positive), ("potential", validate_finite)):
            values = getattr(self, name)
            validate_integer(f"the number of pieces of {name}", len(values), 1, MAX_COEFFICIENT_PIECES)
            object.__setattr__(self, name, tuple(validate_value(name, value) for value in values))
        for name in ("singularities", "deltas"):
            rows = tuple(tuple(validate_finite(name, value) for value in row) for row in getattr(self, name))
            object.__setattr__(self, name, rows)
        for position, _, exponent in self.singularities:
            if not 0 <= position <= self.length:
                raise ValueError(f"singularities must have 0 <= x0 <= length = {self.length}, got x0 = {position}")
            if not 0 < exponent < 1:
                raise ValueError(f"singularities must have 0 < p < 1, got p = {exponent}")
        for position, strength in self.deltas:
            if not 0 < position < self.length:
                raise ValueError(f"deltas must have 0 < x0 < length = {self.length}, got x0 = {position}")
            if not strength > 0:
                raise ValueError(f"deltas must have alpha > 0, got alpha = {strength}")

    @property
    def dim(self) -> int:
        """The spatial dimension, 1."""
        return 1

    @property
    def lengths(self) -> tuple[float, ...]:
        """The length, as a tuple like that of the other operators."""
        return (self.length,)

    def create_axis(self, index: int, size: int, cutoff: int | None, method: Method, like: Tensor) -> Axis:
        return FiniteVolumeAxis(self, size, cutoff, like)


Operator = Torus | Rectangle | Interval


def get_diffusion(operator: Operator) -> float:
    """Return the factor of the operator's eigenvalues. Those of an `Interval` already include its coefficient."""
    return 1.0 if isinstance(operator, Interval) else operator.diffusion


def _validate_lengths(lengths: tuple[float, ...]) -> tuple[float, ...]:
    return tuple(validate_positive("each entry of lengths", length) for length in lengths)


def _validate_order(dim: int, order: float) -> None:
    if not 0 < order <= MAX_ORDER:
        raise ValueError(f"order must be in (0, {MAX_ORDER}], got {order!r}")
    if order != 2 and dim != 1:
        raise ValueError(f"order must be 2 in dimension {dim}, got {order}")
