"""Groups the findings of a run into faults, so that one fault is reported once for all the claims that it fails."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from fnocheck.core.causes import Cause
from fnocheck.properties.engine.evidence import Evidence, Finding, Status


@dataclass(frozen=True)
class FaultExample:
    """A finding that illustrates a fault.

    Attributes:
        exclusive_dtype: the dtype of the finding, if the claim also ran in a dtype that does not show it.
        is_only_example: whether the fault has no other example.
        is_headline: whether the finding's message is the headline of its fault, so that `lines` omits it.
    """

    claim_id: str
    finding: Finding
    exclusive_dtype: str | None
    is_only_example: bool
    is_headline: bool

    @property
    def scope(self) -> str:
        """The condition under which cases fail, and the number of failing cases, as a phrase."""
        conditions = [self.finding.condition] if self.finding.condition else []
        if self.exclusive_dtype:
            conditions.append(f"the dtype is {self.exclusive_dtype}")
        counts = f"{self.finding.failed} of {self.finding.tried}"
        if not conditions:
            return f"in {counts} cases of {self.claim_id}"
        conjunction = "only when" if self.is_only_example else "when"
        return f"{conjunction} {' and '.join(conditions)}: {counts} such cases of {self.claim_id}"

    @property
    def has_scope(self) -> bool:
        """Whether `scope` says more than that the only case failed."""
        return self.finding.tried > 1 or bool(self.exclusive_dtype)

    @property
    def when(self) -> str:
        """The condition as the `when` expression of a known-failure file."""
        dtype_condition = self.exclusive_dtype and f"dtype == '{self.exclusive_dtype}'"
        module = self.finding.case.get("module") if isinstance(self.finding.case, dict) else None
        module_condition = f"module == {module!r}" if module is not None and self.finding.failed == 1 else None
        return " and ".join(filter(None, [self.finding.when, module_condition, dtype_condition]))

    @property
    def lines(self) -> list[str]:
        """The message, followed by the indented scope and chart."""
        details = (self.finding.chart or "").splitlines()
        if self.has_scope:
            details.insert(0, self.scope)
        indented_details = [f"  {line}" for line in details]
        return indented_details if self.is_headline else [*self.finding.message.splitlines(), *indented_details]


@dataclass(frozen=True)
class Fault:
    """One reason for which `claims` did not pass."""

    status: Status
    headline: str
    claims: list[Evidence]
    examples: list[FaultExample]


class _FaultKey(NamedTuple):
    """Identifies a fault. `topic` is set if the same headline may denote faults in different methods."""

    status: Status
    headline: str
    topic: str = ""


def group_faults(claims: Iterable[Evidence]) -> list[Fault]:
    """Return the faults of `claims`, with the most severe status first."""
    claims_by_key: dict[_FaultKey, list[Evidence]] = defaultdict(list)
    for claim in claims:
        for key in dict.fromkeys(_generate_keys(claim)):
            claims_by_key[key].append(claim)
    faults = [
        Fault(key.status, key.headline, affected_claims, _select_examples(key, affected_claims))
        for key, affected_claims in claims_by_key.items()
    ]
    return sorted(faults, key=lambda fault: list(Status).index(fault.status))


def format_faults(faults: Iterable[Fault], has_scripts: bool) -> Iterator[str]:
    """Yield each fault as lines of plain text, with its examples and, if `has_scripts`, their reproducers."""
    for fault in faults:
        yield f"{fault.status}: {fault.headline}"
        for example in fault.examples if fault.status != Status.KNOWN else ():
            yield from (f"  {line}" for line in example.lines)
            if has_scripts:
                yield f"\n{example.finding.traceback or ''}{example.finding.script}"


def _list_findings(claim: Evidence) -> list[Finding]:
    return [finding for run in claim.runs for finding in run.findings]


def _create_key(claim: Evidence, finding: Finding) -> _FaultKey:
    if finding.known:
        return _FaultKey(finding.status, finding.known)
    if not finding.cause:
        # A message contains the tolerance, which differs between dtypes, so the first message represents them all.
        messages = (peer.message for peer in _list_findings(claim) if peer.status == finding.status and not peer.cause)
        return _FaultKey(finding.status, next(messages))
    headline = finding.cause.headline
    if finding.cause == Cause.EXCEPTION:
        exception_name = finding.message.partition(":")[0]
        headline += f" {exception_name}"
    return _FaultKey(finding.status, headline, claim.topic)


def _generate_keys(claim: Evidence) -> Iterator[_FaultKey]:
    findings = _list_findings(claim)
    yield from (_create_key(claim, finding) for finding in findings)
    if claim.status != Status.PASS and all(finding.status != claim.status for finding in findings):
        yield _FaultKey(claim.status, claim.message or "")


def _collect_findings_by_dtype(claim: Evidence, key: _FaultKey) -> dict[str | None, list[Finding]]:
    """Return the findings of `claim` that belong to the fault `key`, for each dtype that has any."""
    findings_by_dtype = {
        run.dtype: [finding for finding in run.findings if _create_key(claim, finding) == key] for run in claim.runs
    }
    return {dtype: findings for dtype, findings in findings_by_dtype.items() if findings}


def _is_targeted_by(claim: Evidence, key: _FaultKey) -> bool:
    """Return whether the fault `key` has the cause that `claim` is designed to detect."""
    return any(finding.cause == claim.cause and _create_key(claim, finding) == key for finding in _list_findings(claim))


def _is_discriminating(finding: Finding) -> bool:
    """Return whether other cases passed, so that the condition of `finding` is informative."""
    return bool(finding.when) or finding.tried > finding.failed


def _select_examples(key: _FaultKey, claims: list[Evidence]) -> list[FaultExample]:
    """Return the findings of one claim, preferably one that targets the fault.

    They are those of one dtype, unless the conditions of the failures differ between dtypes.
    """
    claim = next((claim for claim in claims if _is_targeted_by(claim, key)), claims[0])
    findings_by_dtype = _collect_findings_by_dtype(claim, key)
    dtypes = [dtype for dtype, findings in findings_by_dtype.items() if any(map(_is_discriminating, findings))]
    condition_sets = {frozenset(finding.when for finding in findings_by_dtype[dtype]) for dtype in dtypes}
    has_different_conditions = len(condition_sets) > 1
    if not has_different_conditions:
        dtypes = (dtypes or list(findings_by_dtype))[:1]
    is_dtype_specific = has_different_conditions or len(findings_by_dtype) < len(claim.runs)
    selected_findings = [(dtype, finding) for dtype in dtypes for finding in findings_by_dtype[dtype]]
    return [
        FaultExample(
            claim_id=claim.id,
            finding=finding,
            exclusive_dtype=dtype if is_dtype_specific else None,
            is_only_example=len(selected_findings) == 1,
            is_headline=finding.message == key.headline,
        )
        for dtype, finding in selected_findings
    ]
