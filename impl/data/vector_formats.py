"""Interprets text as a generating vector: the formats of Kuo, LDData and LatNet Builder, JSON, and plain tables."""

import json
import re
from dataclasses import dataclass
from itertools import pairwise

from ..arguments import validate_integer
from ..lattice.points import MAX_LATTICE_DIM, Lattice
from .text_tables import Row, Table, parse_integers, parse_table, split_fields

MAX_LINES = 4 * MAX_LATTICE_DIM

_DECLARED_DIM = (
    r"(?i)(?<![\w.^])(\d+)[ -]*(?:dimension|dims?\b|components|coordinates|rows|entries)"
    r"|\b(?:s|d|dims?|dimensions?|components|rows)\s*[=:]\s*(\d+)|\bdimension (\d+)|lattice-\d+-\d+-\d+\.(\d+)"
)
_OTHER_POINT_SET = r"(?i)\s*(plattice|dnet|sobol)\b|.*polynomial (lattice|modulus)"
_VECTOR_COLUMN_NAME = r"(?i)z(_?[ij]|[\[(][ij][\])])?"
_COMPONENT_COLUMN_NAME = r"(?i)z[_\[(]?([0-9]+)[\])]?"
_SIZE_COLUMN_NAME = r"(?i)[nm]|points|modulus"


@dataclass(frozen=True)
class GeneratingVector:
    """The content of a vector file.

    Attributes:
        components: z_1, ..., z_s.
        size: the number of points that the vector was constructed for, which is the largest for an embedded sequence,
            or None if the file does not state it.
    """

    components: tuple[int, ...]
    size: int | None

    def lattice(self, size: int | None = None, dim: int | None = None) -> Lattice:
        """Return the lattice with `size` points and the first `dim` components. Both default to those of the file."""
        size = self.size if size is None else size
        if size is None:
            raise ValueError("the file does not say how many points the vector is for; pass size, or --points")
        if dim is not None:
            validate_integer("the dimension", dim, 1, len(self.components))
        return Lattice(self.components[:dim], size)


def parse_vector(text: str, has_kuo_name: bool) -> GeneratingVector:
    """Parse `text`, or raise ValueError. With `has_kuo_name`, a single row `1 z_1` is read as in Kuo's format."""
    text = re.sub(r"(?m)^```\w*", "", text)  # a Markdown fence
    if re.match(r'\s*\{\s*"', text):
        return _parse_json(text)
    table = parse_table(text, MAX_LINES, _is_header)
    notes = [*table.titles.items(), *table.comments.items()]
    for line_number, note in notes:
        if re.match(_OTHER_POINT_SET, note):
            raise ValueError(f"line {line_number} marks a polynomial lattice or a digital net, not a rank-1 lattice")
    if not table.rows:
        raise ValueError("it holds no numbers, or only in lines that also hold text")
    first_row = table.rows[0]
    for row in table.rows:
        if len(row.fields) != len(first_row.fields):
            raise ValueError(
                f"line {row.line_number} has {len(row.fields)} fields, {' '.join(row.fields)[:40]!r}, but line "
                f"{first_row.line_number} has {len(first_row.fields)}; look for a missing value, a thousands separator "
                "or text without a leading #"
            )
    vector = _parse_component_columns(table, notes) or _parse_rows(table, has_kuo_name)
    if vector.size is not None:
        return vector
    _validate_notes(table, notes, vector.components)
    # The first line that `lattice build` and `lattice search` print.
    size_match = re.match(r"([0-9]+) points, (reconstructs|\w+ weights)", next(iter(table.titles.values()), ""))
    return GeneratingVector(vector.components, int(size_match[1]) if size_match else None)


def _parse_json(text: str) -> GeneratingVector:
    """Parse the output of `--json`."""
    document = json.loads(text, parse_float=str)
    components = document.get("z")
    if not isinstance(components, list):
        raise ValueError(f'its JSON must have a list under the key "z", but has the keys {list(document)[:10]}')
    validate_integer("the dimension", len(components), 1, MAX_LATTICE_DIM)
    size = None if document.get("points") is None else parse_integers([('"points"', str(document["points"]))])[0]
    return GeneratingVector(parse_integers([('"z"', str(component)) for component in components]), size)


def _parse_component_columns(table: Table, notes: list[tuple[int, str]]) -> GeneratingVector | None:
    """Parse a row under a header such as `n,z1,z2`. Return None if the text above the row is not such a header."""
    row = table.rows[0]
    line_number, header = max((note for note in notes if note[0] < row.line_number), default=(0, ""))
    names = split_fields(header)
    columns = _find_component_columns(names)
    if len(row.fields) == 1 or not columns:
        return None
    if len(table.rows) > 1:
        raise ValueError(
            f"line {line_number} names one column per component, so its {len(table.rows)} rows are several vectors; "
            "keep one row"
        )
    has_index_column = header.startswith((",", ";")) and len(row.fields) > len(names)  # unnamed, as pandas writes it
    fields = [(f"line {row.line_number}", field) for field in row.fields[has_index_column:]]
    if len(fields) != len(names):
        raise ValueError(f"line {line_number} names {len(names)} columns, but {len(fields)} have values")
    indices = [index for index, _ in columns]
    if indices != list(range(indices[0], indices[0] + len(indices))):
        raise ValueError(f"line {line_number} must name each component once, but has the indices {indices[:20]}")
    size_fields = [field for name, field in zip(names, fields, strict=True) if re.fullmatch(_SIZE_COLUMN_NAME, name)]
    sizes = parse_integers(size_fields, allow_grouping=True)
    components = parse_integers([fields[column] for _, column in columns], allow_grouping=True)
    return GeneratingVector(components, sizes[0] if len(sizes) == 1 else None)


def _find_component_columns(column_names: list[str]) -> list[tuple[int, int]]:
    """Return the sorted pairs (j, column index) of the names z_j, or none if `column_names` are words of a sentence."""
    matches = [re.fullmatch(_COMPONENT_COLUMN_NAME, name) for name in column_names]
    columns = sorted((int(match[1]), column) for column, match in enumerate(matches) if match)
    has_adjacent_names = any(all(pair) for pair in pairwise(matches))
    return columns if has_adjacent_names and columns[0][0] <= 1 and not {"...", "…"} & {*column_names} else []


def _parse_rows(table: Table, has_kuo_name: bool) -> GeneratingVector:
    """Choose among a named column, one column, one row, and j beside z_j."""
    rows = table.rows
    column_count = len(rows[0].fields)
    column_names = split_fields(table.titles[max(table.titles)]) if table.titles else []
    named_columns = _find_vector_columns(column_names)
    if column_count < len(column_names) and _is_header(table.titles[max(table.titles)]):
        raise ValueError(f"line {max(table.titles)} names {len(column_names)} columns, but {column_count} have values")
    if len(column_names) == column_count and len(named_columns) == 1:
        if column_count == 1:
            return GeneratingVector(_parse_column(rows, 0), None)
        vector_column = named_columns[0]
        index_column = 1 if vector_column == 0 else 0
        if not rows[0].fields[index_column][:1].isdecimal():  # a column of text, such as remarks
            return GeneratingVector(_parse_column(rows, vector_column), None)
        rows = [Row(row.line_number, [row.fields[index_column], row.fields[vector_column]]) for row in rows]
    elif column_count == 1:
        return _parse_single_column(table)
    elif len(rows) == 1 and not (has_kuo_name and column_count == 2 and rows[0].fields[0] == "1"):
        return GeneratingVector(_parse_single_row(rows[0]), None)
    return GeneratingVector(parse_indexed_rows(rows), None)


def _find_vector_columns(column_names: list[str]) -> list[int]:
    return [index for index, name in enumerate(column_names) if re.fullmatch(_VECTOR_COLUMN_NAME, name)]


def _is_header(line: str) -> bool:
    """Return whether `line` names columns z or z_j. Words that only spaces separate may be a sentence."""
    names = split_fields(line)
    has_vector = len(_find_vector_columns(names)) == 1 or bool(_find_component_columns(names))
    return has_vector and (len(names) == 1 or bool(re.search(r"[,;|\t]", line)))


def _parse_column(rows: list[Row], column_index: int) -> tuple[int, ...]:
    fields = [(f"line {row.line_number}", row.fields[column_index]) for row in rows]
    return parse_integers(fields, allow_grouping=len(rows) > 1)


def _parse_single_row(row: Row) -> tuple[int, ...]:
    """Parse a row of components. Raise ValueError if it could be the first row of a table instead."""
    validate_integer("the dimension", len(row.fields), 1, MAX_LATTICE_DIM)
    fields = [(f"line {row.line_number}", field) for field in row.fields]
    components = parse_integers(fields, allow_grouping=len(fields) > 1)
    if row.starts_with_empty_field and components[0] != 1:
        raise ValueError(f"line {row.line_number} starts with an empty field; z_1 is missing")
    if components in ((1, 1), (0, 1)):
        raise ValueError(
            f"line {row.line_number} is ambiguous: it is either z = {components}, or the first row `j z_j` of a table, "
            "with z = (1). Put the components in a column under the header z"
        )
    return components


def parse_indexed_rows(rows: list[Row]) -> tuple[int, ...]:
    """Parse Kuo's format, a row `j z_j` for each component, or its transpose. j starts at 0 or 1."""
    first_fields = rows[0].fields
    if len(rows) == 2 and (len(first_fields) > 2 or first_fields == ["1", "2"]):
        rows = [Row(rows[0].line_number, list(pair)) for pair in zip(first_fields, rows[1].fields, strict=True)]
    if len(rows[0].fields) != 2:
        raise ValueError(
            f"it is ambiguous: z may be any of its {len(rows)} rows or {len(first_fields)} columns. Keep one row or "
            "column, or name the columns j and z in a header"
        )
    indices = _parse_column(rows, 0)
    for expected, (row, actual) in enumerate(zip(rows, indices, strict=True), 0 if indices[0] == 0 else 1):
        if actual != expected:
            raise ValueError(
                f"line {row.line_number} should be that of component {expected}, but is that of {actual}. Two columns "
                "are read as j and z_j; a file of several vectors must be split"
            )
    return _parse_column(rows, 1)


def _parse_single_column(table: Table) -> GeneratingVector:
    """Distinguish the components alone from s, n and the components, by the comments or else by z_1 = 1."""
    values = _parse_column(table.rows, 0)
    dim = values[0]
    if len(values) > 2 and values == tuple(range(1, len(values) + 1)):
        raise ValueError(
            f"it is ambiguous: 1 to {len(values)} are either z, or the indices j of a table whose column z_j is "
            "missing. Add a first line `z` for a column of components"
        )
    is_marked = dim != 1 and re.search(r"(?i)dim|\bs\b", table.rows[0].comment)
    if is_marked or any(comment.strip() == "lattice" for comment in table.comments.values()):
        return _parse_counted_column(table.rows, values)
    has_consistent_header = len(values) > 2 and dim == len(values) - 2 and max(values[2:]) < values[1]
    if has_consistent_header and values[2] == 1 and (dim > 1 or table.rows[0].comment):
        return _parse_counted_column(table.rows, values)
    if dim == 1:
        is_ambiguous = has_consistent_header and values[2] == 1
    else:
        has_modulus = len(values) > 1 and max(values[2:], default=0) < values[1]
        is_ambiguous = dim == 0 or 1 in values[1:4] or (has_modulus and dim <= MAX_LATTICE_DIM)
    if is_ambiguous:
        state = "" if has_consistent_header else ", and then the file is truncated or malformed"
        raise ValueError(
            f"line {table.rows[0].line_number} is ambiguous: {dim} is either z_1 of a column of {len(values)} "
            f"components, or starts a header such as the dimension s and the number of points n{state}. Add a first "
            "line `z` for a column of components, or `# lattice` for s, n and the components"
        )
    return GeneratingVector(values, None)


def _parse_counted_column(rows: list[Row], values: tuple[int, ...]) -> GeneratingVector:
    """Parse the format of LDData and LatNet Builder: s, n, and then the s components."""
    components = values[2:]
    if len(components) != values[0] or not components:
        raise ValueError(describe_count_mismatch(f"line {rows[0].line_number}", values[0], len(components)))
    size = values[1]
    for row, component in zip(rows[2:], components, strict=True):
        if not 0 <= component < max(2, size):
            raise ValueError(
                f"line {row.line_number} has the component {component}, but line {rows[1].line_number} gives {size} "
                "points"
            )
    return GeneratingVector(components, size)


def _validate_notes(table: Table, notes: list[tuple[int, str]], components: tuple[int, ...]) -> None:
    """Raise ValueError if a title or comment declares more components, or a title may hold the first component."""
    for line_number, note in notes:
        declared_dims = [int("".join(groups)) for groups in re.findall(_DECLARED_DIM, note)]
        is_excerpt = re.search(rf"\b{len(components)}\b", note)  # such as "3 of 3600 components"
        if declared_dims and max(declared_dims) > len(components) and not is_excerpt:
            raise ValueError(describe_count_mismatch(f"line {line_number}", max(declared_dims), len(components)))
    for line_number, title in (table.titles | table.symbol_lines).items():
        if components[0] != 1 and len(table.rows[0].fields) == 1 and re.search(r"\b[0-9]+\b|^\W+$", title):
            raise ValueError(
                f"line {line_number}, {title[:40]!r}, is ambiguous: it is either a title or holds z_1. Put # before "
                "its text"
            )


def describe_count_mismatch(location: str, expected: int, actual: int) -> str:
    """Return the message for a file with `actual` components whose `location` declares `expected`."""
    cause = "it is truncated" if actual < expected else "it has extra rows"
    return f"{location} gives the dimension {expected}, but it has {actual} components: {cause}"
