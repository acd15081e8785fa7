"""Evaluation of Fourier series, and the random fields of eq. (22) and (23)."""

import math
from collections.abc import Sequence
from fractions import Fraction

import torch
from torch import Tensor

from ..arguments import validate_positive, validate_tensors
from ..caching import call_untraced
from .index_sets import Rational, hyperbolic_cross, parse_rational
from .points import Grid
from .spectrum import Spectrum, Target


def evaluate(modes: Tensor, coefficients: Tensor, at: Target) -> Tensor:
    """Evaluate a batch of Fourier series: the sums over h of coefficients[i, h] exp(2 pi i h.x).

    Parameters:
        modes: the index set, (modes, d). The points may alias it.
        coefficients: real or complex, (batch, modes).
        at: a `Grid`, a `Lattice`, or coordinates of shape (*shape, d).

    Returns:
        The complex values, (batch, *shape of the points).

    Raises:
        ValueError: if the shapes or the dimensions do not match.

    Examples:
        >>> import torch
        >>> from fnocheck.impl import Grid, evaluate
        >>> evaluate(torch.tensor([[0], [1]]), torch.tensor([[3.0, 1.0]]), Grid([2])).real
        tensor([[4., 2.]])
    """
    validate_tensors(modes=modes, coefficients=coefficients)
    if modes.ndim != 2 or coefficients.shape[1:] != modes.shape[:1]:
        raise ValueError(
            "modes and coefficients must have shapes (count, d) and (batch, count), "
            f"got {tuple(modes.shape)} and {tuple(coefficients.shape)}"
        )
    single_point = Grid([1] * modes.shape[1])
    spectrum = call_untraced(Spectrum, modes, single_point, complex_data=True, allow_aliasing=True, method="auto")
    pairs = torch.view_as_real((coefficients + 0j).T).transpose(1, 2)[..., None]
    chunks = pairs.split(max(1, 2**22 // math.prod(spectrum.validate_target(at))), dim=2)
    return torch.cat([spectrum.join_parts(spectrum.synthesise(chunk, at), at)[:, 0] for chunk in chunks])


class RandomField:
    """The field a(x, y) = 1 + sum over j of t(y_j) psi_j(x), with the basis of eq. (52) on a hyperbolic cross.

    Parameters:
        dim: the spatial dimension d.
        bound: the bound M of the cross r(h) <= M; see `hyperbolic_cross`.
        omega: the smoothness of the cross.
        weights: the weights of the cross.
        eta: the amplitude; the basis functions of the mode h have the magnitude eta / r(h).
        chebyshev: use t(y) = sin(2 pi y), eq. (23), instead of t(y) = y - 1/2, eq. (22).

    Attributes:
        modes: h_1, h_2, ..., (modes, d), by increasing r(h) and then lexicographically. If the cross does not contain
            h = 0, it is appended.
        beta: the sequence of eq. (53), with one entry for each of the s = 2 |A| parameters y_j.

    Examples:
        >>> import torch
        >>> from fnocheck.impl import Grid, RandomField
        >>> field = RandomField(2, 9, eta=0.2)
        >>> len(field.beta)
        66
        >>> field(torch.rand(4, 66), Grid([8, 8])).shape
        torch.Size([4, 1, 8, 8])
    """

    def __init__(
        self,
        dim: int,
        bound: Rational,
        omega: Rational = 1,
        weights: Sequence[Rational] | None = None,
        *,
        eta: float,
        chebyshev: bool = False,
    ) -> None:
        modes = hyperbolic_cross(dim, bound, omega, weights).tolist()
        exponent = int(2 * parse_rational("omega", omega))
        rho = [parse_rational("a weight", weight) for weight in weights or [1] * dim]
        eta = validate_positive("eta", eta)

        def compute_radius(mode: list[int]) -> Fraction:
            factors = (abs(h) ** exponent / weight for h, weight in zip(mode, rho, strict=True) if h)
            return math.prod(factors, start=Fraction(1))

        radii_and_modes = sorted((compute_radius(mode), mode) for mode in modes)
        sorted_modes = [mode for _, mode in radii_and_modes]
        if [0] * dim not in modes:
            sorted_modes.append([0] * dim)
        self.modes = torch.tensor(sorted_modes, device="cpu")
        self.beta = tuple(float(Fraction(eta) / radius) for radius, _ in radii_and_modes for _ in range(2))
        self.chebyshev = chebyshev

    def coefficients(self, y: Tensor) -> Tensor:
        """Return the complex coefficients on `modes`, (batch, modes), for the parameters `y`, (batch, s)."""
        validate_tensors(y=y)
        if y.ndim != 2 or y.shape[1] != len(self.beta):
            raise ValueError(f"y must have shape (batch, {len(self.beta)}), got {tuple(y.shape)}")
        if not y.is_floating_point():
            raise ValueError(f"y must be real and have a floating-point dtype, got {y.dtype}")
        terms = (torch.sin(2 * math.pi * y) if self.chebyshev else y - 0.5) * y.new_tensor(self.beta)
        terms = torch.nn.functional.pad(terms, (0, 2 * len(self.modes) - len(self.beta)))
        constant_one = (self.modes == 0).all(dim=1).to(y)
        return torch.complex(terms[:, ::2] + constant_one, terms[:, 1::2])

    def __call__(self, y: Tensor, at: Target) -> Tensor:
        """Return the values at `at` for the parameters `y`, (batch, s), as a model input (batch, 1, *shape)."""
        return evaluate(self.modes, self.coefficients(y), at)[:, None]
