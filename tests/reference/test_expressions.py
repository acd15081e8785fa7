from contextlib import suppress

import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

from fnocheck.reference import InputError, parse

X = sympy.Symbol("x")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0.1", sympy.Rational(1, 10)),
        ("1.00000000000000000000001", 1 + sympy.Rational(1, 10**23)),
        ("2.5e-3", sympy.Rational(1, 400)),
        (" 1/8\r\n", sympy.Rational(1, 8)),
        ("-x^2 + 1", 1 - X**2),
        ("2^3^2", 512),
        ("(1/2)*cos((1)*x)", sympy.cos(X) / 2),
        ("sqrt(pi) * e", sympy.sqrt(sympy.pi) * sympy.E),
        ("+".join(["x"] * 300), 300 * X),
    ],
    ids=lambda value: str(value)[:20],
)
def test_valid_expression_is_parsed_exactly(text, expected):
    assert parse(text, ["x"]) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("__import__('os')", "is not allowed"),
        ("x.real", "is not allowed"),
        ("(lambda: 1)()", "is not allowed"),
        ("'1'", "is not allowed"),
        ("True", "is not allowed"),
        ("2j", "is not allowed"),
        ("7 // 2", "is not allowed"),
        ("0,5", "is not allowed"),
        ("1 # + x", "#"),
        ("2x", "write products with"),
        ("", "cannot read"),
        ("y", "unknown name y"),
        ("1/0", "not a finite real number"),
        ("sqrt(-1)", "not a finite real number"),
        ("(-8)**(1/3)", "not a real number"),
        ("9**9**9", "above 1000"),
        ("(x**999)**999", "above 1000"),
        ("exp(10**9*log(3))", "above 1000"),
        ("exp(exp(exp(9)))", "not a real number below"),
        ("1e999999999", "more than 1000 bits"),
        ("-" * 1000 + "1", "nested"),
        ("(" * 500 + "1" + ")" * 500, "nested"),
        ("atan(tan(1e300))", "too large to simplify"),
        ("1" * 2001, "2000 characters"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_expression_is_rejected_with_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        parse(text, ["x"])


EXPRESSIONS = st.recursive(
    st.sampled_from(["0", "1", "9", "999", "0.5", "1e300", "pi", "e", "x", "\x00", "é"]),
    lambda inner: (
        st.builds("({}{}{})".format, inner, st.sampled_from(["+", "-", "*", "/", "**", "*-"]), inner)
        | st.builds("{}({})".format, st.sampled_from(["exp", "log", "sqrt", "tan", "atan", "abs", "cosh"]), inner)
    ),
    max_leaves=8,
)


@settings(max_examples=300)
@given(EXPRESSIONS)
def test_generated_text_parses_to_a_real_expression_or_raises_input_error(text):
    with suppress(InputError):
        assert not parse(text, ["x"]).has(sympy.Float, sympy.I, sympy.nan, sympy.zoo, sympy.oo)
