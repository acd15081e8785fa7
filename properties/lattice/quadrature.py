"""The rate of lattice quadrature in the number of points."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from math import prod, sqrt

import numpy as np

from fnocheck.reference.lattice.quadrature import build_fibonacci_lattice, evaluate_korobov_kernel

from ..engine.claim import claim
from ..engine.measurements import Array, checked, sup
from ..engine.rates import Series
from ..engine.rounding import count_summation_roundings, get_unit_roundoff
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from ..subjects.points import Points, Rank1, TensorGrid
from .cases import PAPER


@dataclass(frozen=True)
class QuadratureCase:
    """Quadrature for the smoothness `omega`: on Fibonacci lattices if `lattice`, and otherwise on square grids."""

    omega: int
    lattice: bool = True


@lru_cache(maxsize=128)
def _evaluate_integrand(coordinates: bytes, omega: int) -> Array:
    """Return the Korobov kernel at `coordinates`, the bytes of a (points, 2) array. Bytes can be a cache key."""
    return evaluate_korobov_kernel(np.frombuffer(coordinates).reshape(-1, 2), omega)


@claim(
    id="lattice.rate_quadrature",
    family=Family.RATES,
    kind="rate",
    source=f"{PAPER}, (30)",
    statement="On Fibonacci lattices the worst-case error of the model's mean (10) falls like m^(−ω), which is the "
    "optimal rate. On square grids it falls only like m^(−ω/2).",
    hypotheses="d = 2 and unit weights in the norm (29). The error is the root of the quadrature error of the space's "
    "kernel. The fit starts at m = 100, from where the lattice's factor √(log m) moves the slope by less than 0.11.",
    needs=("compute_coordinates", "run_convolution"),
    pinned=(QuadratureCase(1), QuadratureCase(2), QuadratureCase(1, lattice=False), QuadratureCase(2, lattice=False)),
    precision="float64",
)
def check_quadrature_rate(subject: BuiltInSubject, case: QuadratureCase) -> Iterator[Series]:
    rules: list[Points] = [TensorGrid((side, side)) for side in (4, 6, 8, 12, 16, 23, 32, 45, 64)]
    if case.lattice:
        rules = [Rank1(*build_fibonacci_lattice(index)) for index in range(7, 20)]
    errors = []
    for points in rules:
        coordinates = checked(subject.compute_coordinates(points), (*points.shape, 2))
        values = _evaluate_integrand(coordinates.tobytes(), case.omega).reshape(1, 1, *points.shape)
        batch = np.concatenate([values, -2 * values])
        means = subject.run_convolution(batch, points, np.zeros((1, 2), dtype=int), np.ones((1, 1, 1), dtype=complex))
        errors.append(sqrt(sup(checked(means, batch.shape).reshape(2, -1) / [[1], [-2]] - 1)))
    sizes = [prod(points.shape) for points in rules]
    yield Series(
        label=f"{'lattice' if case.lattice else 'grid'}, ω = {case.omega}",
        variable="points m",
        sizes=sizes,
        errors=errors,
        theory=-case.omega if case.lattice else -case.omega / 2,
        margin=0.11,
        sharp=True,
        floor=sqrt(get_unit_roundoff(subject) * count_summation_roundings(max(sizes)) * float(np.abs(values).mean())),
        asymptotic_from=100,
    )
