"""Escapes and formats the values that the reports show."""

import math
import re
from typing import TYPE_CHECKING

from markupsafe import Markup, escape

if TYPE_CHECKING:
    from fnocheck.properties.engine.evidence import Evidence

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_SUBSCRIPT_OR_SUPERSCRIPT = re.compile(
    r"(?:(?P<power>\^)|(?<![A-Za-z]{3})_)"
    r"(?:\{(?P<braced>[^{}]+)\}|\((?P<bracketed>[^()]+)\)|(?P<short>−?(?:\d+|[^\W_]|∞))(?![A-Za-z]{2}))"
)


def escape_unprintable(text: str) -> str:
    """Return `text` with escape sequences for the characters that XML forbids or that a terminal interprets."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def escape_markdown(text: str) -> str:
    """Return `text` on one line, with a backslash before each character that Markdown or HTML interprets."""
    return re.sub(
        r"[\\`*\[\]<>|&~$@#!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", r"\\\g<0>", " ".join(text.split())
    )


def format_code_block(text: str, language: str = "") -> Markup:
    """Return a Markdown code block whose fence is longer than any sequence of backticks in `text`."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return Markup(f"{fence}{language}\n{text.rstrip()}\n{fence}")


def typeset_statement(statement: str) -> Markup:
    """Return HTML with subscripts and superscripts for x_j or x^{n+1}. An identifier such as n_modes is unchanged."""

    def format_script(match: re.Match[str]) -> str:
        tag = "sup" if match["power"] else "sub"
        return f"<{tag}>{match['braced'] or match['bracketed'] or match['short']}</{tag}>"

    return Markup(_SUBSCRIPT_OR_SUPERSCRIPT.sub(format_script, str(escape(statement))))


def compute_bar_percentage(ratio: float) -> float:
    """Return the position of `ratio`, in percent, on a logarithmic axis from 1e-4 to 2."""
    return round(100 * min(1, math.log10(max(ratio, 1e-4) * 1e4) / math.log10(2e4)), 1)


def format_case_count(count: int) -> str:
    return f"{count} case" if count == 1 else f"{count} cases"


def format_ratio(value: float | None) -> str:
    """Return `value` with three decimals, or two digits if it is very small or large. Above 1, it is never "1.000"."""
    if value is None:
        return ""
    if 1 < value < 1.001:
        return f"1 + {value - 1:.0e}"
    return f"{value:.3f}" if 0.001 <= value < 1000 or value == 0 else f"{value:.1e}"


def format_measurement(claim: "Evidence") -> str:
    """Return the fitted slopes of `claim`, or its worst ratio if it has none."""
    slopes = [f"{fit.slope:.2f}" for fit in claim.fits if fit.slope is not None]
    return f"slopes {', '.join(slopes)}" if slopes else format_ratio(claim.displayed_ratio)
