"""Parses and evaluates conditions on a case, such as `grid[0] % 2 == 1 and not complex_data`."""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from fractions import Fraction
from functools import cache
from types import CodeType
from typing import Any

import numpy as np

MAX_CONDITION_LENGTH = 1000

Variables = Mapping[str, Any]


def _is_prime(number: int) -> bool:
    from sympy import isprime  # The import takes a quarter of a second, and reading a report does not need it.

    return bool(isprime(number))


_FUNCTIONS = {"any": np.any, "all": np.all, "min": np.min, "max": np.max, "prime": np.vectorize(_is_prime, [bool])}
# Without attributes, powers and products, an expression can neither reach other code nor build a large value.
_ALLOWED_NODES = (
    *(ast.Expression, ast.Name, ast.Load, ast.Constant, ast.Call, ast.Subscript, ast.Slice, ast.Tuple, ast.List),
    *(ast.BoolOp, ast.And, ast.Or, ast.UnaryOp, ast.Not, ast.USub, ast.Compare, ast.cmpop),
    *(ast.BinOp, ast.Add, ast.Sub, ast.FloorDiv, ast.Mod, ast.BitAnd, ast.BitOr),
)


def extract_case_variables(case: object) -> dict[str, Any]:
    """Return the variables that a condition can read: `dim`, and the fields of `case` and of the dataclasses in it.

    A tuple of numbers becomes an array.
    """
    variables = dict(_extract_fields(case))
    dim = getattr(case, "dim", len(variables["grid"]) if "grid" in variables else None)
    if dim is not None:
        variables["dim"] = dim
    return variables


def _extract_fields(case: object) -> Iterator[tuple[str, Any]]:
    """Yield the fields of nested dataclasses first, so that an outer field overrides an inner one of the same name."""
    values = {field.name: getattr(case, field.name) for field in fields(case)} if is_dataclass(case) else {}
    for value in values.values():
        yield from _extract_fields(value)
    for name, value in values.items():
        if isinstance(value, tuple) and all(isinstance(entry, int | float | Fraction) for entry in value):
            yield name, np.array([float(entry) if isinstance(entry, Fraction) else entry for entry in value])
        elif value is None or isinstance(value, int | float | str | Fraction):
            yield name, value


@cache
def compile_condition(condition: str) -> CodeType:
    """Compile `condition`. Raise ValueError if it is too long, is not an expression, or uses forbidden syntax."""
    if len(condition) > MAX_CONDITION_LENGTH:
        raise ValueError(f"a condition must have at most {MAX_CONDITION_LENGTH} characters, got {len(condition)}")
    try:
        tree = ast.parse(" ".join(condition.split()), mode="eval")
        for node in ast.walk(tree):
            _validate_node(node, condition)
        return compile(tree, "<condition>", "eval")
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError(f"the condition {condition!r} is not an expression") from None


def _validate_node(node: ast.AST, condition: str) -> None:
    match node:
        case ast.Call(func=function) if getattr(function, "id", None) not in _FUNCTIONS or len(node.args) != 1:
            problem = f"may call only {', '.join(_FUNCTIONS)}, each with one argument"
        # A format string, such as '%999999999d' % 1, could exhaust the memory.
        case ast.Constant(value=value) if isinstance(value, bytes) or "%" in str(value):
            problem = f"may not contain the constant {value!r}"
        case _ if not isinstance(node, _ALLOWED_NODES):
            problem = f"may not use {type(node).__name__}"
        case _:
            return
    raise ValueError(f"the condition {condition!r} {problem}")


def get_variable_names(condition: str) -> set[str]:
    """Return the names of the variables that `condition` reads."""
    return set(compile_condition(condition).co_names) - set(_FUNCTIONS)


def evaluate_condition(condition: str, variables: Variables) -> bool:
    """Return the value of `condition`, which is False if it reads an axis or a variable that the case lacks."""
    try:
        with np.errstate(all="raise"):
            value = eval(compile_condition(condition), {"__builtins__": {}, **_FUNCTIONS}, dict(variables))
        if np.ndim(value):
            raise ValueError("it has a value for each axis; use any() or all()")
    except (IndexError, NameError):
        return False
    except (ValueError, TypeError, ArithmeticError) as error:
        raise ValueError(f"the condition {condition!r} cannot be evaluated: {error}") from None
    return bool(value)
