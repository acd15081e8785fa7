"""The mutant matrix, which records the claims that kill each mutant. Its field names are a file format."""

from collections.abc import Collection, Mapping

from pydantic import BaseModel

from ..engine.evidence import Status
from . import CONTROLS, MUTANTS, Mutant
from .subject_mutant import SubjectMutant


class Row(BaseModel):
    """A mutant or a control.

    Attributes:
        killed_by: for a mutant, the claims that fail, without those that have an error. For a control, every claim
            that does not pass, which is a false positive.
    """

    id: str
    description: str
    killed_by: list[str]


class Matrix(BaseModel):
    """The result of `fnocheck mutants`.

    Attributes:
        idle: the claims about a subject that ran and killed no mutant.
        not_run: the claims that require a GPU and did not run. A mutant that has no other killer is omitted.
        errors: the reason for each claim that returned no result.
        unchecked_controls: the controls on which no claim ran. They do not count as passing.
    """

    mutants: list[Row]
    controls: list[Row]
    idle: list[str]
    not_run: list[str]
    errors: dict[str, str]
    unchecked_controls: list[str] = []

    @property
    def problems(self) -> list[str]:
        """One message for each reason why the exit code is not 0."""
        return [
            *(f"{claim_id} returned no result: {reason}" for claim_id, reason in self.errors.items()),
            *(f"{row.id} survives: {row.description}" for row in self.mutants if not row.killed_by),
            *(f"{row.id} is correct, but {killer} does not pass" for row in self.controls for killer in row.killed_by),
            *(f"no claim ran on {control_id}" for control_id in self.unchecked_controls),
            *(f"{claim_id} kills no mutant" for claim_id in self.idle),
        ]

    @property
    def status_summary(self) -> str:
        killed_count = sum(bool(row.killed_by) for row in self.mutants)
        passing_count = sum(not row.killed_by and row.id not in self.unchecked_controls for row in self.controls)
        return (
            f"{killed_count} of {len(self.mutants)} mutants killed; "
            f"{passing_count} of {len(self.controls)} controls pass"
        )

    @property
    def exit_code(self) -> int:
        return 2 if self.errors else 1 if self.problems else 0


def build_matrix(table: Mapping[str, Mapping[str, Status]], errors: dict[str, str]) -> Matrix:
    """Build the matrix from `table[claim_id][mutant_id]`, which has a status for each pair that was run."""
    not_run = [claim_id for claim_id, column in table.items() if set(column.values()) == {Status.NOT_RUN}]
    columns = {claim_id: column for claim_id, column in table.items() if claim_id not in not_run}

    def build_row(mutant: Mutant, killing_statuses: Collection[Status]) -> Row:
        killers = [claim_id for claim_id, column in columns.items() if column.get(mutant.id) in killing_statuses]
        return Row(id=mutant.id, description=mutant.description, killed_by=killers)

    mutant_rows = [
        build_row(mutant, {Status.FAIL})
        for mutant in MUTANTS.values()
        if not (isinstance(mutant, SubjectMutant) and set(mutant.killers) <= set(not_run))
    ]
    checked_ids = {mutant_id for column in columns.values() for mutant_id in column}
    return Matrix(
        mutants=mutant_rows,
        controls=[build_row(control, set(Status) - {Status.PASS}) for control in CONTROLS.values()],
        idle=[claim_id for claim_id in columns if not any(claim_id in row.killed_by for row in mutant_rows)],
        not_run=not_run,
        errors=errors,
        unchecked_controls=[control_id for control_id in CONTROLS if control_id not in checked_ids],
    )
