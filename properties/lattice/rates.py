"""The rates of Theorems 2, 4 and 5, with control methods that must converge more slowly."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from math import sqrt

import numpy as np
import sympy

from fnocheck.reference.lattice import integrands

from ..engine.claim import claim
from ..engine.measurements import Array, checked
from ..engine.rates import Series
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from ..subjects.points import Rank1, TensorGrid
from .cases import PAPER

_SAMPLE_COUNTS = (16, 23, 32, 47, 64, 89, 128, 181, 256, 359, 512, 719, 1024, 1447, 2048)
_PRIMES = tuple(int(sympy.prevprime(round(2 ** (t / 8)))) for t in range(48, 105))
"""Eight primes for each doubling of the size, from 61 to 8191, because the error fluctuates between lattices."""

_SHIFT_COUNT = 16
_DIM = 24
_ROUNDING_FLOOR = 2.0**-53 * 32
_DETERMINISM = "The shifts and the random points are fixed by the case, so the result is deterministic."


def _compute_rms(errors: Array) -> float:
    return sqrt(np.mean(np.square(errors)))


def _measure_monte_carlo_errors(function: Callable[[Array], Array], dim: int, integral: float) -> Series:
    sizes = tuple(2**t for t in range(2, 11))
    values = function(np.random.RandomState(0).rand(64, sum(sizes), dim)) - integral
    errors = [_compute_rms(part.mean(axis=1)) for part in np.split(values, np.cumsum(sizes)[:-1], axis=1)]
    return Series(
        label="Monte Carlo", variable="points", sizes=sizes, errors=errors, theory=-0.5, margin=0.1, sharp=True
    )


@dataclass(frozen=True)
class ParametricCase:
    """A field with beta_j = 0.4 j^-`decay`: Chebyshev of smoothness `alpha`, or affine if `alpha` is 0."""

    alpha: int
    decay: int

    @property
    def beta(self) -> tuple[float, ...]:
        return tuple(0.4 * j**-self.decay for j in range(1, _DIM + 1))

    @property
    def lam(self) -> float:
        """The exponent lambda: 0.55 for the affine field, and otherwise p* / (2 - p*) for p* = 1 / decay."""
        return 1 / (2 * self.decay - 1) if self.alpha else 0.55

    @property
    def integral(self) -> float:
        return integrands.integrate_parametric(self.beta, bool(self.alpha))

    def compute_means(self, subject: BuiltInSubject, size: int) -> Array:
        """Return the mean of the integrand over each random shift of the theorem's lattice of `size` points."""
        weights = subject.build_theorem_weights("spod" if self.alpha else "pod", self.beta, self.alpha, self.lam, 1.0)
        vector, _ = subject.construct_cbc_vector(size, weights, self.alpha or 1, not self.alpha)
        y = checked(
            subject.compute_shifted_points(Rank1(tuple(vector), size), _SHIFT_COUNT, size), (_SHIFT_COUNT, size, _DIM)
        )
        return np.asarray(integrands.evaluate_parametric(y, self.beta, bool(self.alpha)).mean(axis=1))


@lru_cache
def _measure_parametric_control(case: ParametricCase) -> Series:
    return _measure_monte_carlo_errors(
        partial(integrands.evaluate_parametric, beta=case.beta, chebyshev=bool(case.alpha)), _DIM, case.integral
    )


@claim(
    id="lattice.rate_parametric",
    family=Family.RATES,
    kind="rate",
    source=f"{PAPER}, Theorem 2",
    statement="With the weights (48) or (51), the error in y falls at least like n^(−1/(2λ)): nearly 1/n for an affine "
    "field, and n^−(1/p* − 1/2) for a Chebyshev field. Monte Carlo gives n^(−1/2).",
    hypotheses=f"G = 1/a and G_θ = 0, with s = {_DIM}, where the smallest tensor grid has 2^{_DIM} points. Errors "
    f"are root mean squares over {_SHIFT_COUNT} shifts. {_DETERMINISM}",
    needs=("build_theorem_weights", "construct_cbc_vector", "compute_shifted_points"),
    pinned=(ParametricCase(0, 2), ParametricCase(2, 2)),
    precision="any",
)
def check_parametric_rate(subject: BuiltInSubject, case: ParametricCase) -> Iterator[Series]:
    yield Series(
        label=f"Chebyshev, α = {case.alpha}" if case.alpha else "affine",
        variable="samples n",
        sizes=_SAMPLE_COUNTS,
        errors=[_compute_rms(case.compute_means(subject, size) - case.integral) for size in _SAMPLE_COUNTS],
        theory=-1 / (2 * case.lam),
        margin=0.25,
        sharp=False,
        floor=_ROUNDING_FLOOR,
    )
    yield _measure_parametric_control(case)


@dataclass(frozen=True)
class SpatialCase:
    """Quadrature in x, in d = 2, for the smoothness `omega`."""

    omega: int

    def construct_rules(self, subject: BuiltInSubject, sizes: Sequence[int]) -> list[tuple[Rank1, float]]:
        """Return a lattice and its squared worst-case error for each of `sizes`, for (63) with epsilon = 1/10."""
        weights = subject.build_theorem_weights("spatial", [1.0, 1.0], self.omega, 1 / (2 * self.omega - 0.2), 1.0)
        results = [subject.construct_cbc_vector(size, weights, self.omega) for size in sizes]
        return [(Rank1(tuple(vector), size), error) for size, (vector, error) in zip(sizes, results, strict=True)]

    def compute_mean(self, subject: BuiltInSubject, points: Rank1 | TensorGrid) -> float:
        """Return the mean of the spatial integrand over `points`."""
        return float(
            integrands.evaluate_spatial(
                checked(subject.compute_coordinates(points), (*points.shape, 2)), self.omega
            ).mean()
        )


@claim(
    id="lattice.rate_spatial",
    family=Family.RATES,
    kind="rate",
    source=f"{PAPER}, Theorem 4",
    statement="With the weights (63), the worst-case error in x falls like m^−(ω − ε). A target whose coefficients "
    "fall like |h|^−2ω has the error m^−2ω on these lattices, m^−ω on grids and m^(−1/2) by Monte Carlo.",
    hypotheses=f"d = 2. The paper's own field is analytic, and cannot show a rate. {_DETERMINISM}",
    needs=("build_theorem_weights", "construct_cbc_vector", "compute_coordinates"),
    pinned=(SpatialCase(1), SpatialCase(2)),
    precision="any",
)
def check_spatial_rate(subject: BuiltInSubject, case: SpatialCase) -> Iterator[Series]:
    rules = case.construct_rules(subject, _PRIMES)
    integral = integrands.integrate_spatial(case.omega, 2)
    omega = case.omega
    sides = (8, 12, 16, 24, 32, 48, 64)
    for label, sizes, errors, theory, margin in (
        ("worst case", _PRIMES, [sqrt(error) for _, error in rules], -omega, 0.1 + 0.05 * omega),
        (
            "lattice",
            _PRIMES,
            [abs(case.compute_mean(subject, rule) - integral) for rule, _ in rules],
            -2 * omega,
            0.3 * omega,
        ),
        (
            "grid",
            [m * m for m in sides],
            [abs(case.compute_mean(subject, TensorGrid((m, m))) - integral) for m in sides],
            -omega,
            0.1,
        ),
    ):
        yield Series(
            label=f"{label}, ω = {omega}",
            variable="points m",
            sizes=sizes,
            errors=errors,
            theory=theory,
            margin=margin,
            sharp=True,
            floor=_ROUNDING_FLOOR,
        )
    yield _measure_monte_carlo_errors(partial(integrands.evaluate_spatial, omega=omega), 2, integral)


@claim(
    id="lattice.rate_generalization",
    family=Family.RATES,
    kind="rate",
    source=f"{PAPER}, Theorem 5, (64) and (65)",
    statement="E_G − E_T falls at least like n^(−r/2) + m^(−ω/2). The square root is sharp: a unit error that vanishes "
    "on the lattice has E_T = 0 and E_G of order m^(−ω/2). For a fixed model the gap falls faster.",
    hypotheses=f"d = 2, ω = 1 and n = m. The fixed error is the product of the targets of Theorems 2 and 4. "
    f"{_DETERMINISM}",
    needs=("build_theorem_weights", "construct_cbc_vector", "compute_coordinates", "compute_shifted_points"),
    pinned=(ParametricCase(0, 2), ParametricCase(2, 2)),
    precision="any",
)
def check_generalization_rate(subject: BuiltInSubject, case: ParametricCase) -> Iterator[Series]:
    space = SpatialCase(1)
    sizes = _SAMPLE_COUNTS[:-2]
    exact = sqrt(case.integral * integrands.integrate_spatial(1, 2))
    generalization_gaps = [
        _compute_rms(np.sqrt(case.compute_means(subject, rule.size) * space.compute_mean(subject, rule)) - exact)
        for rule, _ in space.construct_rules(subject, sizes)
    ]
    label = f"a fixed model, {'Chebyshev' if case.alpha else 'affine'}"
    yield Series(
        label=label,
        variable="n = m",
        sizes=sizes,
        errors=generalization_gaps,
        theory=-min(0.45, 1 / (4 * case.lam)),
        margin=0,
        sharp=False,
    )
    if not case.alpha:
        errors = [
            integrands.compute_aliased_error(rule.generating_vector, rule.size)
            for rule, _ in space.construct_rules(subject, _PRIMES[:-8:4])
        ]
        yield Series(
            label="an error that vanishes on the lattice",
            variable="points m",
            sizes=_PRIMES[:-8:4],
            errors=errors,
            theory=-0.5,
            margin=0.1,
            sharp=True,
        )
