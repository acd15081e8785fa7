"""Converts a parsed sympy expression to a torch nonlinearity."""

from types import ModuleType
from typing import Any

import sympy
import torch

from fnocheck import impl
from fnocheck.reference.balls import FUNCTIONS
from fnocheck.reference.picard.problem import VARIABLES

_TORCH_FUNCTIONS = {name: getattr(torch, name) for name in (*FUNCTIONS, "sqrt")} | {"cot": lambda x: 1 / torch.tan(x)}


def create_torch_reaction(expr: sympy.Expr, dim: int, library: ModuleType = impl) -> Any:
    """Return `expr` as an entrywise function of u, or as a `library.Varying` if it uses t or a coordinate.

    Raises:
        ValueError: if `expr` uses a variable other than t, u and the first `dim` coordinates.
    """
    names = ("t", *VARIABLES[:dim], "u")
    used_names = {symbol.name for symbol in expr.free_symbols}
    if unknown_names := sorted(used_names - set(names)):
        raise ValueError(f"F uses {unknown_names[0]}, but in dimension {dim} it may use only {', '.join(names)}")
    # Constants become numbers first, since torch's functions take tensors only.
    function = sympy.lambdify(sympy.symbols(names), expr.evalf(17), [_TORCH_FUNCTIONS, "math"])
    if used_names - {"u"}:
        return library.Varying(lambda t, x, u: function(t, *x, u) + torch.zeros_like(u))
    return lambda u: function(*[None] * (dim + 1), u) + torch.zeros_like(u)
