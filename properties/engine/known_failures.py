"""Reads known-failure files, which list the claims that are expected to fail, with a condition and a reason."""

import tomllib
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field, StringConstraints, ValidationError, field_validator

from fnocheck.core.causes import Cause
from fnocheck.core.validation import format_validation_error

from ..options import DTYPES
from .case_files import read_text
from .claim import Claim
from .conditions import Variables, compile_condition, evaluate_condition, extract_case_variables, get_variable_names
from .evidence import Finding

MAX_ENTRY_COUNT = 1000

_DEVICE_TYPES = ("cpu", "cuda")


class KnownFailure(BaseModel, extra="forbid", frozen=True):
    """One entry of a known-failure file.

    Attributes:
        claim: ids or globs. Each claim that they match must have a failure that this entry matches.
        when: a condition on the fields of the case, `dtype` and `device`.
        cause: the cause of the matching failures. `get_causes` has the default.
        reason: the explanation that reports show.
    """

    claim: Annotated[
        tuple[str, ...],
        BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
        Field(min_length=1),
    ]
    when: str = "True"
    cause: Cause | None = None
    reason: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]

    @field_validator("when")
    @classmethod
    def _validate_condition(cls, when: str) -> str:
        compile_condition(when)
        return when

    def matches_claim(self, claim: Claim) -> bool:
        return any(fnmatchcase(claim.id, pattern) for pattern in self.claim)

    def get_causes(self, claim: Claim) -> set[Cause | None]:
        """Return the causes that match. The default is the claim's own, and `precision`, which a small error gets."""
        return {self.cause} if self.cause else {claim.cause, Cause.PRECISION}

    def matches_failure(self, claim: Claim, finding: Finding, variables: Variables) -> bool:
        return finding.cause in self.get_causes(claim) and evaluate_condition(self.when, variables)

    def find_configurations(self, claim: Claim) -> set[tuple[str, str]]:
        """Return the pairs (dtype, device) in which a pinned case of `claim` satisfies `when`.

        Raises:
            ValueError: if `when` reads a variable that no pinned case has, or cannot be evaluated.
        """
        pinned_variables = [extract_case_variables(case) for case, _ in claim.cases]
        available_names = {"dtype", "device"}.union(*pinned_variables)
        if unknown_names := get_variable_names(self.when) - available_names:
            raise ValueError(
                f"the condition {self.when!r} reads {min(unknown_names)}, but cases of {claim.id} have only "
                f"{', '.join(sorted(available_names))}"
            )
        return {
            (dtype, device)
            for dtype in DTYPES
            for device in _DEVICE_TYPES
            for variables in pinned_variables
            if evaluate_condition(self.when, variables | {"dtype": dtype, "device": device})
        }


class _KnownFailureFile(BaseModel, extra="forbid"):
    format: Literal[1] = 1
    known: list[KnownFailure] = Field(default=[], max_length=MAX_ENTRY_COUNT)


def read_known_failures(path: Path) -> tuple[KnownFailure, ...]:
    """Read a known-failure file.

    Parameters:
        path: a TOML file with one `[[known]]` table for each entry.

    Returns:
        The entries, for the parameter `known` of `run_claim`.

    Raises:
        OSError: if the file cannot be read.
        ValueError: if the file is too large, is not TOML, or has an invalid entry.

    Examples:
        >>> from pathlib import Path
        >>> from fnocheck import read_known_failures
        >>> path = Path("known.toml")
        >>> _ = path.write_text('known = [{claim = "spectral.resizing", reason = "The amplitude changes."}]')
        >>> read_known_failures(path)[0].claim
        ('spectral.resizing',)
    """
    text = read_text(path, "a known-failure file")
    try:
        return tuple(_KnownFailureFile.model_validate(tomllib.loads(text)).known)
    except ValidationError as error:
        raise ValueError(f"{path} is not a known-failure file: {format_validation_error(error)}") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not a known-failure file: it is not TOML: {error}") from None


def validate_known_failures(known: Sequence[KnownFailure], claims: Sequence[Claim]) -> None:
    """Raise ValueError if a pattern matches none of `claims`, or a condition cannot be evaluated on their cases."""
    for entry in known:
        for pattern in entry.claim:
            if not any(fnmatchcase(claim.id, pattern) for claim in claims):
                raise ValueError(f"the known failure of {pattern!r} matches no claim about this subject")
        for claim in filter(entry.matches_claim, claims):
            entry.find_configurations(claim)
