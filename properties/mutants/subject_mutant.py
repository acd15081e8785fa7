"""A subject mutant is a correct subject from `baseline_subjects/`, with at most one edit of its source."""

from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from typing import Any

from ..engine.claim import Subject
from .source_mutant import find_unique_occurrence


@dataclass(frozen=True)
class SubjectMutant:
    """A mutant or a control for the claims that use the public interface.

    Attributes:
        id: the name by which `--subject` selects it.
        description: the injected fault, or for a control its design.
        baseline: "module" or "module:Class" in `baseline_subjects/`. The default class is `Subject`.
        old: the text to replace, which must occur in the module exactly once. If it is empty, there is no edit.
        new: the replacement.
        killers: the ids of the claims that must fail on a mutant. The mutant matrix runs only these on it.
    """

    id: str
    description: str
    baseline: str
    old: str = ""
    new: str = ""
    killers: tuple[str, ...] = ()

    @property
    def source(self) -> str:
        """The text of the baseline's module after the edit."""
        file = f"{self.baseline.partition(':')[0]}.py"
        original = files(f"{__package__}.baseline_subjects").joinpath(file).read_text(encoding="utf-8")
        if self.old:
            find_unique_occurrence(self.id, self.old, original, file)
        return original.replace(self.old, self.new)

    @cached_property
    def subject(self) -> Subject:
        """An instance of the edited class."""
        namespace: dict[str, Any] = {"__name__": __name__}
        exec(compile(self.source, f"<{self.id}>", "exec"), namespace)
        class_name = self.baseline.partition(":")[2] or "Subject"
        return namespace[class_name]()


def create_mutants(topic: str, baseline: str, *rows: tuple[str, str, str, str, str]) -> tuple[SubjectMutant, ...]:
    """Return one mutant of `baseline` for each row (name, description, old, new, killers).

    `killers` is a space-separated list of claim names. They and the mutant's name get the prefix `topic`.
    """
    mutants = []
    for name, description, old, new, killer_names in rows:
        killers = tuple(f"{topic}.{killer_name}" for killer_name in killer_names.split())
        mutants.append(SubjectMutant(f"{topic}.{name}", description, baseline, old, new, killers))
    return tuple(mutants)
