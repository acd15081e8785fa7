"""Splits text into titles, comments and rows, and parses integers as programs and spreadsheets print them."""

import csv
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice

_COMMENT_START = r"#(?!N/A\b|[A-Z/0]+[!?])"
"""A spreadsheet's error value, such as #DIV/0!, does not start a comment."""

_PADDING = ",;| \t\u00a0"
_NUMBER = r"[+-]?[0-9]{1,40}(\.[0-9]{0,60})?([eE][+-]?[0-9]{1,3})?"
_GROUPED_INTEGER = r"[1-9][0-9]{0,2}([,' \u00a0\u202f][0-9]{3}){1,5}"
_LIST_START = r"(?:[A-Za-z_][\w.]*\s*=\s*)?[\w.]*[\[({]+"


@dataclass(frozen=True)
class Row:
    """One line of a table, split into fields, with its trailing comment."""

    line_number: int
    fields: list[str]
    comment: str = ""
    starts_with_empty_field: bool = False


@dataclass(frozen=True)
class Table:
    """The lines of a text file, classified by their role.

    Attributes:
        rows: the lines from the first numeric one on, without blank lines.
        titles: the lines of text above them, by line number.
        symbol_lines: the lines above them without a letter or digit, such as a rule or a missing value.
        comments: the text after `#`, by line number.
    """

    rows: list[Row]
    titles: dict[int, str]
    symbol_lines: dict[int, str]
    comments: dict[int, str]


def parse_table(text: str, max_line_count: int, is_header: Callable[[str], bool]) -> Table:
    """Split `text`. No title follows a line that satisfies `is_header`. A list in brackets is one row."""
    table = Table([], {}, {}, {})
    lines = text.splitlines()
    if len(lines) > max_line_count:
        raise ValueError(f"it has more than {max_line_count} lines")
    has_header = False
    for line_number, line in enumerate(lines, 1):
        content, comment = [*re.split(_COMMENT_START, line, maxsplit=1), ""][:2]
        if comment:
            table.comments[line_number] = comment
        if not content.strip(_PADDING):
            continue
        if not table.rows and (list_match := _match_bracketed_list(content, islice(lines, line_number, None))):
            table.rows.append(Row(line_number, re.split(r"\s*[,;]\s*|\s+", list_match[1].strip().rstrip(","))))
            break
        if not table.rows and not re.search(r"[^\W_]", content):
            table.symbol_lines[line_number] = content.strip()
        elif not table.rows and not has_header and _is_title(content):
            table.titles[line_number] = content.strip()
            has_header = is_header(content)
        else:
            starts_with_empty_field = content.lstrip(" ")[0] in ",;\t"
            table.rows.append(Row(line_number, split_fields(content), comment, starts_with_empty_field))
    return table


def split_fields(line: str) -> list[str]:
    """Split at semicolons, bars or tabs if `line` has any, else at commas, else at spaces. Quotes are removed."""
    line = re.sub(r"\t+", "\t", line.strip(_PADDING))
    unquoted_text = re.sub(r'"[^"]*"', "", line)
    delimiter = next((character for character in ";|\t," if character in unquoted_text), " ")
    fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [field.strip().strip("',") for field in fields]


def parse_integers(fields: list[tuple[str, str]], *, allow_grouping: bool = False) -> tuple[int, ...]:
    """Parse (location, field) pairs such as 721, 721.0 and 7.21e+02, and 433,461 if `allow_grouping`."""
    has_plain_integer = any(field.isdecimal() for _, field in fields)
    values = []
    for location, field in fields:
        error_prefix = f"{location} has {field[:40]!r}, which"
        if has_plain_integer and re.fullmatch(r"[1-9][0-9]{0,2}[.,]000", field):
            raise ValueError(f"{error_prefix} is ambiguous: {field[:-4]} or {field[:-4]}000; remove the separator")
        number = field
        if allow_grouping and re.fullmatch(r"[0-9]+,0+", field):
            number = field.replace(",", ".")
        elif allow_grouping and re.fullmatch(_GROUPED_INTEGER, field):
            number = re.sub(r"\D", "", field)
        value = Decimal(number) if re.fullmatch(_NUMBER, number) else None
        if value is None or value != int(value):
            hint = "; remove any thousands separator" if re.fullmatch(r"[0-9]+(\D[0-9]{3})+", field) else ""
            raise ValueError(f"{error_prefix} is not an integer{hint}")
        if int(value.as_tuple().exponent) > 0:
            raise ValueError(f"{error_prefix} may have been rounded; save all digits of each integer")
        values.append(int(value))
    return tuple(values)


def _is_title(line: str) -> bool:
    """Return whether `line` has a word, and does not start with a marker of a missing value such as NaN."""
    if line.strip() == ",0":  # the header of an unnamed pandas column
        return True
    words = re.findall(r"(?<![\w.])[^\W\d]\w*", line)
    return bool(words) and not re.match(r'(?i)\W*(nan?|n/a|inf|null|none)\b|\s*"?#', line)


def _match_bracketed_list(line: str, following_lines: Iterable[str]) -> re.Match[str] | None:
    """Match a list such as `z = [1, 19]` that starts in `line` and ends the file. Group 1 has its elements."""
    if not re.match(rf"\s*{_LIST_START}\s*([+-]?[0-9][^\])}}]*[\])}}]*;?\s*)?$", line):
        return None
    text = " ".join([line, *(following_line.partition("#")[0] for following_line in following_lines)])
    return re.fullmatch(rf"{_LIST_START}([^\[\](){{}}]*)[\])}}]+;?", text.strip())
