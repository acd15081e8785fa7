"""Groups by reason what a run on a model did not check, so that no skipped law is mistaken for a pass."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from fnocheck.properties.engine.evidence import Evidence, Status

SKIPPED_STATUSES = (Status.UNSUPPORTED, Status.NOT_RUN)

_DETAILS = re.compile(r"(?<=operator in )(the root module|module \S+)( #\d+)?|(?<= points: ).*|\d+")
"""The parts of a reason that differ between operators or grids: a name, the model's exception, and the sizes."""


@dataclass(frozen=True)
class SkippedCheck:
    """One `reason` for which `claims` skipped all or some of their cases."""

    reason: str
    claims: list[Evidence]

    def __str__(self) -> str:
        return f"{', '.join(map(format_skipped_claim, self.claims))}: {self.reason}"


def format_skipped_claim(claim: Evidence) -> str:
    """Return the id of `claim`, with a remark if it did check other cases."""
    return claim.id if claim.status in SKIPPED_STATUSES else f"{claim.id} (some cases)"


def list_skip_reasons(claim: Evidence) -> list[str]:
    """Return each distinct reason for which `claim` skipped a case."""
    reasons = [reason for run in claim.runs for reason in run.refusals]
    if claim.status == Status.NOT_RUN or (claim.status == Status.UNSUPPORTED and not reasons):
        reasons.insert(0, claim.message or claim.status)
    return list(dict.fromkeys(reasons))


def group_skipped_checks(claims: Iterable[Evidence]) -> list[SkippedCheck]:
    """Return one entry for all reasons that differ only in details. Those that disable a complete claim come first."""
    reasons_by_pattern: dict[str, dict[str, None]] = defaultdict(dict)
    claims_by_pattern: dict[str, dict[str, Evidence]] = defaultdict(dict)
    for claim in sorted(claims, key=lambda claim: claim.status not in SKIPPED_STATUSES):
        for reason in list_skip_reasons(claim):
            pattern = _DETAILS.sub("", reason)
            reasons_by_pattern[pattern][reason] = None
            claims_by_pattern[pattern][claim.id] = claim
    return [
        SkippedCheck(_summarise_reasons(list(reasons)), list(claims_by_pattern[pattern].values()))
        for pattern, reasons in reasons_by_pattern.items()
    ]


def _summarise_reasons(reasons: list[str]) -> str:
    return reasons[0] + (f" (and {len(reasons) - 1} more like this)" if len(reasons) > 1 else "")
