"""Samples mutations of `impl` from the operators of Cosmic Ray."""

import ast
import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from cosmic_ray.ast import ast_nodes, get_ast
from cosmic_ray.mutating import mutate_code
from cosmic_ray.operators.provider import OperatorProvider
from scope import list_source_files

from fnocheck.properties.mutants.impl_copies import read_impl_source

OPERATORS = {
    name: operator_class()
    for name in OperatorProvider()
    if not (operator_class := OperatorProvider()[name]).arguments()
    # A bitwise operator on floats is a TypeError, and `is` on numbers is constant: these would be easy kills.
    and not re.search(r"_(Bit(And|Or|Xor)|[LR]Shift|Invert)$|_(Eq|NotEq|Lt|LtE|Gt|GtE)_Is(Not)?$", name)
}


@dataclass(frozen=True)
class Mutation:
    """One edit of a file of `impl`.

    Attributes:
        id: a hash of the file name, the line's text and the edit, which edits of other lines leave unchanged.
        occurrence: the index of the edit among those that the operator can make in the file.
    """

    id: str
    file: str
    line_number: int
    operator_name: str
    occurrence: int

    @cached_property
    def source(self) -> str:
        """The text of `file` after the mutation."""
        return mutate_code(read_impl_source(self.file), OPERATORS[self.operator_name], self.occurrence)

    @property
    def statement_lines(self) -> range:
        """The lines of the innermost statement that contains the mutation, without those of its body."""
        nodes = (node for node in ast.walk(ast.parse(read_impl_source(self.file))) if isinstance(node, ast.stmt))
        enclosing = [node for node in nodes if node.lineno <= self.line_number <= node.end_lineno]
        if not enclosing:  # a decorator at module level
            return range(0)
        statement = enclosing[-1]
        last_line = statement.body[0].lineno - 1 if hasattr(statement, "body") else statement.end_lineno
        return range(statement.lineno, max(last_line, self.line_number) + 1)

    def format_edit(self) -> str:
        old, new = (text.splitlines()[self.line_number - 1] for text in (read_impl_source(self.file), self.source))
        return f"{self.file}:{self.line_number} {self.operator_name}\n  - {old.strip()}\n  + {new.strip()}"


def sample_mutations(count: int, seed: int) -> list[Mutation]:
    """Return one mutation at each of `count` tokens. Both are drawn uniformly, by ranking hashes with `seed`."""
    mutations_by_token = defaultdict(list)
    for file in list_source_files():
        for token_key, mutation in _enumerate_mutations(file):
            mutations_by_token[token_key].append(mutation)
    token_keys = sorted(mutations_by_token, key=lambda key: _compute_hash(seed, key))[:count]
    return [min(mutations_by_token[key], key=lambda mutation: _compute_hash(seed, mutation.id)) for key in token_keys]


def _enumerate_mutations(file: str) -> Iterator[tuple[str, Mutation]]:
    """Yield each mutation of `file` with a key for its token. Annotations and error messages compute nothing."""
    source = read_impl_source(file)
    lines = source.splitlines()
    nodes = list(ast_nodes(get_ast(source)))
    edit_counts = Counter()
    for name, operator in OPERATORS.items():
        positions = ((node, start) for node in nodes for start, _ in operator.mutation_positions(node))
        for occurrence, (node, (line_number, column)) in enumerate(positions):
            if not _is_excluded(node):
                text = lines[line_number - 1]
                token_key = _compute_hash(file, text, lines[:line_number].count(text), column)
                edit_counts[token_key, name] += 1  # NumberReplacer has two edits for a token
                mutation_id = _compute_hash(token_key, name, edit_counts[token_key, name])
                yield token_key, Mutation(mutation_id, file, line_number, name, occurrence)


def _is_excluded(node) -> bool:
    """Return whether the parso node `node` is part of an annotation or of a raise statement."""
    while node.parent is not None:
        previous = node.get_previous_sibling()
        if node.type == "raise_stmt" or previous == "->":
            return True
        if previous == ":" and node.parent.type in ("tfpdef", "annassign"):
            return True
        node = node.parent
    return False


def _compute_hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]
