"""Compares the claims' statuses in two reports."""

from dataclasses import dataclass

from fnocheck.properties.engine.evidence import Status

from .report import Report

ABSENT = "absent"
"""The status of a claim that a report does not list."""

_SEVERITY_BY_STATUS: dict[str, int] = {
    Status.PASS: 0,
    Status.KNOWN: 1,
    **dict.fromkeys([Status.UNSUPPORTED, Status.NOT_RUN, ABSENT], 2),
    Status.INCONCLUSIVE: 3,
    **dict.fromkeys([Status.ERROR, Status.FAIL], 4),
}


@dataclass(frozen=True)
class StatusChange:
    """The different statuses of one claim in two reports."""

    claim_id: str
    old_status: str
    new_status: str

    @property
    def is_regression(self) -> bool:
        """Whether the new status is more severe. This includes a claim that passed and no longer runs."""
        return _SEVERITY_BY_STATUS[self.new_status] > _SEVERITY_BY_STATUS[self.old_status]

    @property
    def is_omitted_failure(self) -> bool:
        """Whether the claim failed, had an error or was inconclusive, and did not run for the new report."""
        is_less_severe = _SEVERITY_BY_STATUS[self.new_status] < _SEVERITY_BY_STATUS[self.old_status]
        return is_less_severe and self.new_status in (ABSENT, Status.NOT_RUN)


def find_status_changes(old_report: Report, new_report: Report) -> list[StatusChange]:
    """Return the claims whose status differs. Ratios are ignored, since generated cases depend on the environment."""
    old_statuses = {claim.id: str(claim.status) for claim in old_report.claims}
    new_statuses = {claim.id: str(claim.status) for claim in new_report.claims}
    return [
        StatusChange(claim_id, old_statuses.get(claim_id, ABSENT), new_statuses.get(claim_id, ABSENT))
        for claim_id in old_statuses | new_statuses
        if old_statuses.get(claim_id) != new_statuses.get(claim_id)
    ]


def find_inconclusive_reason(old_report: Report, new_report: Report) -> str | None:
    """Return why the comparison is inconclusive: `new_report` checked no claim, or omits a claim that failed."""
    if not any(claim.is_checked for claim in new_report.claims):
        return "the new run checked no claim"
    changes = find_status_changes(old_report, new_report)
    omitted_ids = [change.claim_id for change in changes if change.is_omitted_failure]
    return f"the new run omits {', '.join(omitted_ids)}, which did not pass before" if omitted_ids else None
