"""The nonlinearities F of Appendix B. The remaining ones are `torch.sin`, `torch.tanh` and `torch.expm1`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..caching import cache_tensors
from .basis import Basis

Entrywise = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Varying:
    """A nonlinearity F(t, x, u) that depends on time or space.

    Attributes:
        function: F. Its argument x is a tuple with one tensor per coordinate. These and t broadcast against u.

    Examples:
        >>> import torch
        >>> from fnocheck.impl import Varying, lipschitz_constant
        >>> reaction = Varying(lambda t, x, u: t * torch.cos(x[0]) * u)
        >>> lipschitz_constant(reaction, bound=1, region=[(0, 2), (0, 1)])
        2.0
    """

    function: Callable[[Tensor, tuple[Tensor, ...], Tensor], Tensor]

    def __call__(self, t: Tensor, x: tuple[Tensor, ...], u: Tensor) -> Tensor:
        return self.function(t, x, u)


Reaction = Entrywise | Varying


def apply_reaction(function: Entrywise, u: Tensor) -> Tensor:
    """Return `function(u)` detached, with the shape and dtype of `u`. Raise ValueError if that is impossible."""
    values: object = function(u)
    if not isinstance(values, Tensor) or values.is_complex():
        actual_type = values.dtype if isinstance(values, Tensor) else type(values).__name__
        raise ValueError(f"reaction must return a real tensor, got {actual_type}")
    if values.shape == u.shape and values.dtype == u.dtype and not values.requires_grad:
        return values
    try:
        return values.detach().to(u.dtype).expand_as(u)
    except RuntimeError:
        raise ValueError(
            f"reaction must act entrywise, but maps shape {tuple(u.shape)} to {tuple(values.shape)}"
        ) from None


def bind_coordinates(reaction: Varying, basis: Basis, times: Tensor) -> Entrywise:
    """Return `reaction` at `times` and the nodes of `basis`, as a function of u, (..., len(times), *grid)."""
    t = times.view(-1, *[1] * len(basis.grid))
    x = _get_nodes(basis, times.dtype, times.device)
    return lambda u: reaction(t, x, u)


@cache_tensors(max_size=16)
def _get_nodes(basis: Basis, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, ...]:
    like = torch.empty(0, dtype=dtype, device=device)
    return basis.nodes(like)


def power(strength: float, exponent: float) -> Entrywise:
    """Create the nonlinearity F(u) = lambda |u|^(p - 1) u.

    Parameters:
        strength: lambda.
        exponent: p.

    Returns:
        F, as an entrywise function.

    Raises:
        ValueError: unless p >= 1, which makes F Lipschitz.

    Examples:
        >>> import torch
        >>> from fnocheck.impl import power
        >>> power(3, 2)(torch.tensor([-2.0, 1.0]))
        tensor([-12.,   3.])
    """
    if not exponent >= 1:
        raise ValueError(f"exponent must be at least 1 for the power to be Lipschitz, got {exponent}")
    return lambda u: strength * u if exponent == 1 else strength * u.sign() * u.abs() ** exponent


def polynomial(coefficients: Sequence[float]) -> Entrywise:
    """Create the nonlinearity F(u) = a_1 u + a_2 u^2 + ..., which has no constant term.

    Parameters:
        coefficients: a_1, a_2, and so on.

    Returns:
        F, as an entrywise function.

    Examples:
        >>> import torch
        >>> from fnocheck.impl import polynomial
        >>> polynomial([1, 0, -1])(torch.tensor(2.0))
        tensor(-6.)
    """

    def evaluate_polynomial(u: Tensor) -> Tensor:
        total = torch.zeros_like(u)
        for coefficient in reversed(coefficients):
            total = (total + coefficient) * u
        return total

    return evaluate_polynomial


def allen_cahn(u: Tensor) -> Tensor:
    """Evaluate the nonlinearity of the Allen-Cahn equation.

    Parameters:
        u: a tensor of any shape.

    Returns:
        u - u^3.

    Examples:
        >>> import torch
        >>> from fnocheck.impl import allen_cahn
        >>> allen_cahn(torch.tensor(0.5))
        tensor(0.3750)
    """
    return torch.addcmul(u, u, u * u, value=-1)


def fisher_kpp(u: Tensor) -> Tensor:
    """Evaluate the nonlinearity of the Fisher-KPP equation.

    Parameters:
        u: a tensor of any shape.

    Returns:
        u - u^2.

    Examples:
        >>> import torch
        >>> from fnocheck.impl import fisher_kpp
        >>> fisher_kpp(torch.tensor(0.5))
        tensor(0.2500)
    """
    return u - u**2
