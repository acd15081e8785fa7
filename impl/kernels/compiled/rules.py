"""Descriptions of the stages of a time step. This module does not import numba."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from typing import NamedTuple


class StageKind(IntEnum):
    """What a stage of a time step computes from a linear combination of its terms.

    Attributes:
        SUM: the combination itself.
        SYNTHESIS: its values.
        ANALYSIS: the coefficients of the only term, which holds values.
        FORCING: the coefficients of F on its values.
        NORMS: for each sample, the squared norm of one combination minus that of another. The weights are (2, terms).
            It must be the last stage.
    """

    SUM = 0
    SYNTHESIS = 1
    ANALYSIS = 2
    FORCING = 3
    NORMS = 4


class Stage(NamedTuple):
    """One stage of a time step.

    Attributes:
        kind: what it computes.
        terms: their indices among the inputs of the step, which are followed by the result of each stage.
        step_fraction: the time at which F is evaluated.
    """

    kind: StageKind
    terms: tuple[int, ...]
    step_fraction: float = 0

    @property
    def weight_count(self) -> int:
        """A single term has no weight."""
        return len(self.terms) if len(self.terms) > 1 else 0


@dataclass(frozen=True, eq=False)
class Rule:
    """A sequence of `stages` on `input_count` arrays. Rules are compared by identity, so cache lookups are fast."""

    input_count: int
    stages: tuple[Stage, ...]


@cache
def get_stage_rule(kind: StageKind, term_count: int) -> Rule:
    """Return the rule with one stage, whose terms are the inputs."""
    return Rule(term_count, (Stage(kind, tuple(range(term_count))),))


SYNTHESIS_RULE = get_stage_rule(StageKind.SYNTHESIS, 1)
ANALYSIS_RULE = get_stage_rule(StageKind.ANALYSIS, 1)
