"""Parses mathematical expressions. `sympify` would execute the text as Python, so this module walks its syntax tree."""

import ast
import operator
from collections.abc import Callable, Sequence
from decimal import Decimal

import sympy

from .balls import FUNCTIONS, compile_expression, lock_precision, use_precision
from .errors import InputError

MAX_LENGTH = 2000
MAX_NESTING = 100
MAX_EXPONENT = 1000
MAX_NUMBER_BITS = 1000
"""Each constant, numerator and denominator must be below 2^MAX_NUMBER_BITS, which is about 1e301."""

_CONSTANTS = {"pi": sympy.pi, "E": sympy.E, "e": sympy.E}
_FUNCTIONS_BY_NAME: dict[str, Callable[[sympy.Expr], sympy.Expr]] = {
    **{name: getattr(sympy, name) for name in (*FUNCTIONS, "sqrt")},
    "abs": lambda value: sympy.Abs(value, evaluate=value.is_number),
}
_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}


@lock_precision()
def parse(text: str, variables: Sequence[str] = ()) -> sympy.Expr:
    """Parse `text` into an exact sympy expression, without executing it.

    Parameters:
        text: an expression with numbers, parentheses, `+ - * /`, `**` or `^`, the constants `pi` and `e`, and the
            functions atan, cos, cosh, exp, log, sin, sinh, tan, tanh, sqrt and abs. Decimals such as 0.1 are exact.
        variables: the names of the variables that `text` may use.

    Returns:
        The expression, with a `sympy.Symbol` for each variable.

    Raises:
        InputError: if `text` has any other syntax, is not real and finite, or exceeds a limit: 2000 characters, a
            nesting depth of 100, exponents up to 1000, and numbers below 2^1000.

    Examples:
        >>> from fnocheck.reference import parse
        >>> parse("u - 0.1*u^3", ["u"])
        -u**3/10 + u
    """
    if len(text) > MAX_LENGTH:
        raise InputError(f"an expression may have {MAX_LENGTH} characters, but this one has {len(text)}")
    if "#" in text:  # Python's parser would drop the rest as a comment
        raise InputError(f"cannot read {text!r}: # is not allowed")
    source = " ".join(text.replace("^", "**").split())
    try:
        return _ExpressionBuilder(source, variables).convert_node(ast.parse(source, mode="eval").body, 0)
    except SyntaxError as error:
        raise InputError(f"cannot read {text!r}: {error.msg}; write products with *, as in 2*x") from None
    except (RecursionError, MemoryError):  # Python's parser raises either of these on deep nesting
        raise InputError(f"cannot read {text!r}: it is nested too deeply") from None
    except (TypeError, AttributeError):  # from a comparison beyond sympy's precision, as in atan(tan(1e300))
        raise InputError(f"cannot read {text!r}: a constant in it is too large to simplify") from None
    except ValueError as error:
        raise InputError(f"cannot read {text!r}: {error}") from None


class _ExpressionBuilder:
    """Converts the syntax tree of `source` to sympy, and enforces the limits at each node."""

    def __init__(self, source: str, variables: Sequence[str]) -> None:
        self.source = source
        self.names = {**_CONSTANTS, **{name: sympy.Symbol(name) for name in variables}}

    def convert_node(self, node: ast.expr, depth: int) -> sympy.Expr:
        """Return the value of `node` at the nesting depth `depth`, validated before a parent node uses it."""
        if depth > MAX_NESTING:
            raise ValueError(f"it is nested more than {MAX_NESTING} deep")
        value = self._build_value(node, depth + 1)
        node_text = ast.get_source_segment(self.source, node)
        if value.has(sympy.zoo, sympy.nan, sympy.I):
            raise ValueError(f"{node_text} is not a finite real number")
        if any(max(abs(n.p), n.q).bit_length() > MAX_NUMBER_BITS for n in value.atoms(sympy.Rational)):
            raise ValueError(f"{node_text} needs a number of more than {MAX_NUMBER_BITS} bits")
        if any(power.exp.is_Rational and abs(power.exp) > MAX_EXPONENT for power in value.atoms(sympy.Pow)):
            raise ValueError(f"{node_text} has an exponent above {MAX_EXPONENT}")
        if value.is_number:
            with use_precision(2 * MAX_NUMBER_BITS):
                if not abs(compile_expression(value, ())()) < 2**MAX_NUMBER_BITS:
                    raise ValueError(f"{node_text} is not a real number below 2^{MAX_NUMBER_BITS}")
        return value

    def _build_value(self, node: ast.expr, depth: int) -> sympy.Expr:
        match node:
            case ast.Constant(value=value) if type(value) is int:
                return sympy.Integer(value)
            case ast.Constant(value=float()):
                return self._parse_decimal(ast.get_source_segment(self.source, node) or "")
            case ast.Name(id=name):
                if name not in self.names:
                    raise ValueError(f"unknown name {name}; the names here are {', '.join(self.names)}")
                return self.names[name]
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
                return self.convert_node(operand, depth) * (-1 if isinstance(sign, ast.USub) else 1)
            case ast.BinOp(left=left, op=ast.Pow(), right=right):
                base = self.convert_node(left, depth)
                exponent = self.convert_node(right, depth)
                _validate_exponent(exponent)
                return base**exponent
            case ast.BinOp(left=left, op=symbol, right=right) if type(symbol) in _OPERATORS:
                # A long sum is a chain of left operands in the tree, which does not count towards the nesting depth.
                return _OPERATORS[type(symbol)](self.convert_node(left, depth - 1), self.convert_node(right, depth))
            case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]) if name in _FUNCTIONS_BY_NAME:
                argument_value = self.convert_node(argument, depth)
                if name == "exp" and argument_value.has(sympy.log):  # sympy turns exp(n log(2)) into 2**n
                    _validate_exponent(argument_value)
                return _FUNCTIONS_BY_NAME[name](argument_value)
        raise ValueError(
            f"{ast.get_source_segment(self.source, node)} is not allowed; "
            f"use numbers, + - * / ** and the functions {', '.join(sorted(_FUNCTIONS_BY_NAME))}"
        )

    @staticmethod
    def _parse_decimal(node_text: str) -> sympy.Expr:
        if len(node_text.lower().partition("e")[2]) > 4:
            raise ValueError(f"{node_text} needs a number of more than {MAX_NUMBER_BITS} bits")
        return sympy.Rational(*Decimal(node_text).as_integer_ratio())


def _validate_exponent(exponent: sympy.Expr) -> None:
    if any(abs(number) > MAX_EXPONENT for number in exponent.atoms(sympy.Rational)):
        raise ValueError(f"the exponent {exponent} has a number above {MAX_EXPONENT}")
