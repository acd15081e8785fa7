"""Runs the cases of one claim on one subject, and aggregates their results."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any

from fnocheck.core.causes import Cause

from .claim import Claim, Extremal, Subject
from .conditions import Variables, evaluate_condition, extract_case_variables
from .evaluation import evaluate_case
from .evidence import Finding, Run, Status, get_worst_status
from .failure_grouping import Condition, Predicates, group_failures
from .interface import get_declarations
from .known_failures import KnownFailure

MAX_SHRINK_SECONDS = 20

CaseContext = Callable[[], AbstractContextManager[object]]
"""Returns a context manager that is entered around each case, for example to enforce a timeout."""


@dataclass(frozen=True)
class CaseResult:
    """The result of one case, as a `Run` with one example, and the known failures that match it."""

    case: Any
    run: Run
    matched_known_failures: tuple[KnownFailure, ...] = ()

    @property
    def status(self) -> Status:
        return Status.KNOWN if self.matched_known_failures else self.run.status

    @property
    def is_failure(self) -> bool:
        return self.status in (Status.FAIL, Status.ERROR)

    @property
    def has_chart(self) -> bool:
        return any(finding.chart for finding in self.run.findings)

    @property
    def known_reason(self) -> str | None:
        return self.matched_known_failures[0].reason if self.matched_known_failures else None

    @property
    def failure_key(self) -> tuple[Status, Cause | None, str | None]:
        """Results with equal keys are reported together, and shrinking preserves the key."""
        cause = self.run.findings[0].cause if self.run.findings else None
        return self.status, cause, self.known_reason


class ClaimRunner:
    """Collects the results of `claim` on one subject, which has one dtype and one device."""

    def __init__(
        self,
        claim: Claim,
        subject: Subject,
        known_failures: Sequence[KnownFailure] = (),
        case_context: CaseContext = nullcontext,
    ) -> None:
        self.claim = claim
        self.subject = subject
        self.known_failures = known_failures
        self.case_context = case_context
        self.results: list[CaseResult] = []
        self.configuration = (
            {} if subject is None else get_declarations(subject).model_dump(include={"dtype", "device"})
        )

    @property
    def has_failure(self) -> bool:
        return any(result.is_failure for result in self.results)

    def extract_variables(self, case: Any) -> Variables:
        """Return the variables of `case`, with the subject's `dtype` and its `device` without an index."""
        configuration = {name: value.partition(":")[0] for name, value in self.configuration.items()}
        return extract_case_variables(case) | configuration

    def expand_case(self, case: Any) -> list[Any]:
        """Return the cases that `Claim.expand` derives from `case`, or else `case`, whose check reports the cause."""
        if self.claim.expand:
            with self.case_context(), suppress(Exception, SystemExit):
                return list(self.claim.expand(self.subject, case)) or [case]
        return [case]

    def run_case(self, case: Any, extremal: Extremal | None = None) -> CaseResult:
        """Return the result of `case` without recording it."""
        with self.case_context():
            run = evaluate_case(self.claim, self.subject, case, extremal)
        matches = (
            entry
            for finding in run.findings
            for entry in self.known_failures
            if entry.matches_failure(self.claim, finding, self.extract_variables(case))
        )
        return CaseResult(case, run, tuple(matches))

    def record_case(self, case: Any, extremal: Extremal | None = None) -> CaseResult:
        """Run `case`, and append its result to `results`."""
        self.results.append(self.run_case(case, extremal))
        return self.results[-1]

    def aggregate_results(self, shrink: bool) -> Run:
        """Combine `results` into one `Run`. With `shrink`, reduce the example of each finding by `Claim.simpler`."""
        case_runs = [result.run for result in self.results]
        statuses = [result.status for result in self.results]
        # Unsupported cases determine the status only if there is no other case, not even one that did not run.
        supported_statuses = [status for status in statuses if status != Status.UNSUPPORTED]
        refusals = list(dict.fromkeys(case_run.refusal for case_run in case_runs if case_run.refusal))
        run = Run(
            **self.configuration,
            status=get_worst_status(supported_statuses or statuses),
            examples=sum(case_run.examples for case_run in case_runs),
            refused=sum(case_run.refused for case_run in case_runs),
            refusal=next(iter(refusals), None),
            refusals=refusals if self.claim.is_about_model else [],
            extremal=[extremal for case_run in case_runs for extremal in case_run.extremal],
            fits=[fit for case_run in case_runs for fit in case_run.fits],
            findings=self._build_findings(shrink),
        )
        if runs_with_ratio := [case_run for case_run in case_runs if case_run.worst_ratio is not None]:
            worst_run = max(runs_with_ratio, key=lambda case_run: case_run.worst_ratio or 0)
            run.worst_ratio = worst_run.worst_ratio
            run.worst = worst_run.worst
        if run.status == Status.UNSUPPORTED and run.refusals:
            run.message = run.refusal
        elif run.status == Status.UNSUPPORTED:
            run.message = "the subject supports none of the cases" + (f": {run.refusal}" if run.refusal else "")
        elif run.status != Status.PASS:
            candidates: list[Finding | Run] = [*run.findings, *case_runs]
            example = next(candidate for candidate in candidates if candidate.status == run.status)
            run.message = example.message
            run.traceback = example.traceback
            run.case = example.case
        return run

    def _build_findings(self, shrink: bool) -> list[Finding]:
        """Return one finding for each group of failing cases, with the worst status first."""
        failures_by_key = defaultdict(list)
        for result in self.results:
            if result.run.findings:
                failures_by_key[result.failure_key].append(result)
        if not failures_by_key:
            return []
        passing = [self._evaluate_predicates(result.case) for result in self.results if result.status == Status.PASS]
        findings = []
        for failures in failures_by_key.values():
            failing = [self._evaluate_predicates(result.case) for result in failures]
            for group in group_failures(failing, passing, list(self.claim.traits)):
                members = [failures[index] for index in group.indices]
                findings.append(self._build_finding(members, group.condition, passing, shrink))
        return sorted(findings, key=lambda finding: list(Status).index(finding.status))

    def _build_finding(
        self, failures: list[CaseResult], condition: Condition, passing: list[Predicates], shrink: bool
    ) -> Finding:
        example = max(failures, key=lambda result: result.has_chart)
        if shrink and example.is_failure:
            example = self._shrink_failure(example, condition)
        return example.run.findings[0].model_copy(
            update={
                "status": example.status,
                "known": example.known_reason,
                "failed": len(failures),
                "tried": len(failures) + sum(predicates.issuperset(condition) for predicates in passing),
                "condition": " and ".join(condition) or None,
                "when": " and ".join(self.claim.traits[predicate] for predicate in condition) or None,
            }
        )

    def _evaluate_predicates(self, case: Any) -> Predicates:
        variables = self.extract_variables(case)
        return frozenset(name for name, when in self.claim.traits.items() if evaluate_condition(when, variables))

    def _shrink_failure(self, result: CaseResult, condition: Condition) -> CaseResult:
        """Follow `Claim.simpler` while a smaller case satisfies `condition` and fails in the same way."""
        if self.claim.simpler is None:
            return result
        deadline = time.monotonic() + MAX_SHRINK_SECONDS
        while smaller := self._find_equivalent_failure(self.claim.simpler(result.case), result, condition, deadline):
            result = smaller
        return result

    def _find_equivalent_failure(
        self, cases: Iterable[Any], original: CaseResult, condition: Condition, deadline: float
    ) -> CaseResult | None:
        """Return the result of the first of `cases` that satisfies `condition` and fails as `original` does."""
        for case in cases:
            if time.monotonic() < deadline and self._evaluate_predicates(case).issuperset(condition):
                result = self.run_case(case)
                if result.failure_key == original.failure_key and result.has_chart >= original.has_chart:
                    return result
        return None
