"""The regularity bounds of Theorems 1, 3, 6 and 7, and of Appendix A.3.

A derivative is specified by `axes`: (0, 0, 3) stands for the multi-index with nu_0 = 2 and nu_3 = 1.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from math import factorial, pi, prod

from . import activations, sequences
from .sequences import Growth, Terms


@dataclass(frozen=True)
class Norms:
    """The constants of a network that the theorems use, in the matrix infinity-norm.

    Attributes:
        activation: the name of a smooth activation.
        lifting: |P|, restricted to the field's channel.
        gains: R_1, ..., R_L of eq. (39).
        projection: |Q|.
        c: |P| J of Theorem 7.
        size: a bound on |G|. It is needed only for nu = 0, so the value 0 gives tighter bounds for all other nu.
    """

    activation: str
    lifting: Fraction
    gains: tuple[Fraction, ...]
    projection: Fraction
    c: Fraction
    size: Fraction = Fraction(0)

    @property
    def growth(self) -> Growth:
        return Growth(*activations.GROWTH_CONSTANTS[self.activation], self.gains, self.c)

    @property
    def constant(self) -> Fraction:
        """C_L of eq. (41), which is also that of (57)."""
        return max(self.size, self.projection * self.growth.products[-1] / (self.growth.total or 1))

    def compute_theorem_1_bound(self, axes: Sequence[int], beta: Sequence[Fraction], chebyshev: bool) -> float:
        """Return the bound (42) on the derivative in y along `axes`, or (43) if `chebyshev` is set."""
        terms = [self.constant * factorial(n) * self.growth.total**n for n in range(len(axes) + 1)]
        return _compute_parametric_bound(terms, axes, [self.lifting * b for b in beta], chebyshev)

    def compute_theorem_6_bound(
        self, axes: Sequence[int], beta: Sequence[Fraction], chebyshev: bool, suprema: Terms | None = None
    ) -> float:
        """Return the bound (69) on the derivative in y along `axes`, or (70) if `chebyshev` is set.

        `suprema` holds the bounds A_n, and defaults to the activation's true suprema.
        """
        gamma = sequences.compute_gamma_y(
            suprema or activations.compute_suprema(self.activation, len(axes)), self.gains
        )
        scaled_beta = [self.gains[0] * self.lifting * b for b in beta]
        return _compute_parametric_bound([self.projection * term for term in gamma], axes, scaled_beta, chebyshev)

    def compute_theorem_3_bound(self, order: int) -> float:
        """Return the bound (58) on any derivative in x of total order `order`."""
        return float(self.constant * factorial(order) * (1 + self.growth.b) ** order) * (2 * pi) ** order

    def compute_theorem_7_bound(self, order: int, suprema: Terms | None = None) -> float:
        """Return the bound (73) on any derivative in x of total order `order`. `suprema` defaults to the true A_n."""
        gamma = sequences.compute_gamma_x(
            suprema or activations.compute_suprema(self.activation, order), self.gains, self.c
        )
        return float(self.projection * gamma[order]) * (2 * pi) ** order


def _compute_parametric_bound(terms: Terms, axes: Sequence[int], beta: Sequence[Fraction], chebyshev: bool) -> float:
    """Return terms[|nu|] beta^nu or, if `chebyshev`, (2 pi)^|nu| times the sum of terms[|m|] beta^m S(nu, m)."""
    if not chebyshev:
        return float(terms[len(axes)] * prod(beta[axis] for axis in axes))
    nu = Counter(axes)
    summands = (
        terms[sum(m)]
        * prod(beta[axis] ** k * sequences.compute_stirling(nu[axis], k) for axis, k in zip(nu, m, strict=True))
        for _, m, _ in sequences.generate_leibniz_terms(list(nu.values()))
    )
    return float(sum(summands)) * (2 * pi) ** len(axes)


def bound_reciprocal_derivative(order: int, j: Fraction, min_modulus: Fraction) -> float:
    """Return the bound of Appendix A.3 on a derivative in x of 1/a, where |a| >= `min_modulus` and J = `j`."""
    return float(sequences.compute_fubini(order, j / min_modulus) / min_modulus) * (2 * pi) ** order


def count_parameters(mode_count: int, channels_in: int, widths: Sequence[int], channels_out: int) -> int:
    """Return the number of real parameters by eq. (7)."""
    layer_total = sum(width_out * (width_in * (1 + 2 * mode_count) + 1) for width_in, width_out in pairwise(widths))
    return widths[0] * channels_in + layer_total + channels_out * widths[-1]
