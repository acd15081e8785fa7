"""The weights gamma_u of a function space, in a single form that covers product, POD and SPOD weights."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import scipy

from ..arguments import convert_to_list, validate_integer, validate_positive
from .points import MAX_LATTICE_DIM

MAX_SMOOTHNESS = 8


@dataclass(frozen=True)
class Weights:
    """The weights of a function space in dimension s, as `cbc` takes them.

    gamma_u is the sum, over all m_j in {1, ..., a} for j in u, of Gamma_|m| times the product of the g_(j, m_j).

    Attributes:
        factors: the positive numbers g, (s, a), with a <= 8.
        ratios: Gamma_l / Gamma_(l-1) for l = 1, ..., a s, where Gamma_0 = 1. None selects product weights, with a = 1.

    Raises:
        ValueError: if a number is not positive, or the lengths do not match.

    Examples:
        >>> from fnocheck.impl import Weights
        >>> Weights([[1], [0.25]], ratios=[1, 2])  # Gamma_l = l!
        Weights(factors=((1.0,), (0.25,)), ratios=(1.0, 2.0))
    """

    factors: tuple[tuple[float, ...], ...]
    ratios: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        factors = convert_to_list("factors", self.factors)
        validate_integer("the number of weights", len(factors), 1, MAX_LATTICE_DIM)
        rows = tuple([_convert_to_positive_floats("a row of factors", "a weight", row) for row in factors])
        object.__setattr__(self, "factors", rows)
        if self.ratios is not None:
            object.__setattr__(self, "ratios", _convert_to_positive_floats("ratios", "a ratio", self.ratios) or None)
        row_length = len(rows[0])
        validate_integer("the length of a row of factors", row_length, 1, MAX_SMOOTHNESS if self.ratios else 1)
        if len(set(map(len, rows))) > 1:
            raise ValueError(f"the rows of factors must have equal lengths, got {sorted({*map(len, rows)})}")
        if self.ratios and len(self.ratios) != row_length * len(rows):
            raise ValueError(f"ratios must have one entry per factor, {row_length * len(rows)}, got {len(self.ratios)}")


def product_weights(gammas: Sequence[float]) -> Weights:
    """Return the product weights gamma_u = product over j in u of gammas[j].

    Parameters:
        gammas: one positive number for each dimension.

    Returns:
        The weights, for `cbc`.

    Examples:
        >>> from fnocheck.impl import product_weights
        >>> product_weights([1, 0.25]).factors
        ((1.0,), (0.25,))
    """
    return Weights(tuple(zip(convert_to_list("gammas", gammas))))


def pod_weights(beta: Sequence[float], lam: float, gain: float = 1) -> Weights:
    """Return the product and order-dependent weights of eq. (48), for a shifted rule and an affine field.

    Parameters:
        beta: the positive sequence beta_j of the field, such as `RandomField.beta`.
        lam: lambda, in (1/2, 1].
        gain: the constant T of the model's regularity bound.

    Returns:
        The weights, for `cbc` with `shifted=True`.

    Examples:
        >>> from fnocheck.impl import pod_weights
        >>> pod_weights([0.5, 0.1], lam=1).ratios
        (2.0, 3.0)
    """
    beta = _convert_to_positive_floats("beta", "beta", beta)
    exponent = _compute_exponent(1, lam)
    constant = validate_positive("gain", gain) * math.sqrt((2 * math.pi**2) ** lam / (2 * scipy.special.zeta(2 * lam)))
    factors = tuple(((constant * beta_j) ** exponent,) for beta_j in beta)
    return Weights(factors, _compute_factorial_ratios(len(beta), 1, exponent))


def spod_weights(beta: Sequence[float], alpha: int, lam: float, gain: float = 1) -> Weights:
    """Return the smoothness-driven product and order-dependent weights of eq. (51), for a Chebyshev field.

    Parameters:
        beta: the positive sequence beta_j of the field, such as `RandomField.beta`.
        alpha: the smoothness, in [1, 8].
        lam: lambda, in (1 / (2 alpha), 1].
        gain: the constant T of the model's regularity bound.

    Returns:
        The weights, for `cbc` with the same `alpha`.

    Examples:
        >>> from fnocheck.impl import spod_weights
        >>> spod_weights([0.5, 0.1], alpha=2, lam=1).ratios
        (2.0, 3.0, 4.0, 5.0)
    """
    beta = _convert_to_positive_floats("beta", "beta", beta)
    exponent = _compute_exponent(validate_integer("alpha", alpha, 1, MAX_SMOOTHNESS), lam)
    gain = validate_positive("gain", gain)
    normaliser = math.sqrt(2 * scipy.special.zeta(2 * alpha * lam))
    coefficients = {m: scipy.special.stirling2(alpha, m, exact=True) / normaliser for m in range(1, alpha + 1)}
    rows = [[(gain * beta_j) ** m * coefficient for m, coefficient in coefficients.items()] for beta_j in beta]
    factors = tuple(tuple((2 * math.pi) ** (2 * alpha) * term**exponent for term in row) for row in rows)
    return Weights(factors, _compute_factorial_ratios(alpha * len(beta), 1, exponent))


def spatial_weights(dim: int, omega: int, lam: float, gain: float = 1) -> Weights:
    """Return the weights of eq. (63) for a lattice in space, in the norm of eq. (28).

    Parameters:
        dim: the spatial dimension d.
        omega: the smoothness, in [1, 8].
        lam: lambda = 1 / (2 (omega - epsilon)), in (1 / (2 omega), 1].
        gain: the constant T-tilde of the model's spatial regularity bound.

    Returns:
        The weights, for `cbc` with `alpha=omega`.

    Examples:
        >>> from fnocheck.impl import spatial_weights
        >>> spatial_weights(dim=2, omega=2, lam=1).ratios
        (6.0, 20.0)
    """
    exponent = _compute_exponent(validate_integer("omega", omega, 1, MAX_SMOOTHNESS), lam)
    gain = validate_positive("gain", gain)
    dim = validate_integer("dim", dim, 1, MAX_LATTICE_DIM)
    normaliser = math.sqrt(2 * scipy.special.zeta(2 * omega * lam))
    factor = (2 * math.pi) ** (2 * omega) * (gain**omega / normaliser) ** exponent
    return Weights(((factor,),) * dim, _compute_factorial_ratios(dim, omega, exponent))


def _convert_to_positive_floats(name: str, element_name: str, values: Sequence[float]) -> tuple[float, ...]:
    return tuple([validate_positive(element_name, value) for value in convert_to_list(name, values)])


def _compute_exponent(smoothness: int, lam: float) -> float:
    """Return the exponent that all of the paper's weights share. Raise ValueError if `lam` is out of range."""
    if not 1 / (2 * smoothness) < lam <= 1:
        raise ValueError(f"lambda must be above 1/{2 * smoothness} and at most 1, got {lam}")
    return 2 / (1 + lam)


def _compute_factorial_ratios(count: int, stride: int, exponent: float) -> tuple[float, ...]:
    """Return Gamma_l / Gamma_(l-1) for l <= `count`, where Gamma_l = ((stride l + 1)!)^exponent would overflow."""
    return tuple(math.perm(stride * order + 1, stride) ** exponent for order in range(1, count + 1))
