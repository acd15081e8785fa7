"""A source mutant is a copy of `fnocheck.impl` with one edit, so the models need no switch that enables a fault."""

from dataclasses import dataclass
from functools import cached_property
from types import ModuleType

from .impl_copies import Line, load_impl_copy, read_impl_source


def find_unique_occurrence(mutant_id: str, text: str, source: str, file: str) -> int:
    """Return the offset of `text` in `source`, the content of `file`. Raise LookupError unless it occurs once."""
    count = source.count(text)
    if count != 1:
        raise LookupError(f"{mutant_id} replaces {text!r}, which occurs {count} times in {file}, expected once")
    return source.index(text)


@dataclass(frozen=True)
class SourceMutant:
    """A mutant or a control of the built-in models.

    Attributes:
        id: the name by which `--subject` selects it.
        description: the injected fault, or for a control the equivalent algorithm.
        file: the edited file, relative to impl/.
        old: the text to replace, which must occur in `file` exactly once.
        new: the replacement.
        dtype: the only precision in which the edit has an effect, if there is one.
    """

    id: str
    description: str
    file: str
    old: str
    new: str
    dtype: str | None = None

    @cached_property
    def lines(self) -> set[Line]:
        """The lines of the original file that the edit changes."""
        original = read_impl_source(self.file)
        first_line = original.count("\n", 0, find_unique_occurrence(self.id, self.old, original, self.file)) + 1
        return {(self.file, first_line + offset) for offset in range(self.old.rstrip().count("\n") + 1)}

    @property
    def source(self) -> str:
        """The text of `file` after the edit."""
        original = read_impl_source(self.file)
        find_unique_occurrence(self.id, self.old, original, self.file)
        return original.replace(self.old, self.new)

    @cached_property
    def impl_module(self) -> ModuleType:
        """A private copy of `fnocheck.impl` with the edit."""
        return load_impl_copy(f"_fnocheck_{self.id.replace('.', '_')}", self.file, self.source)
