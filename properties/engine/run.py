"""Runs a claim: first its pinned cases, then the cases that Hypothesis generates."""

import math
import time
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from ..options import MAX_EXAMPLES_BY_PROFILE, Profile
from .case_generation import run_generated_cases
from .claim import Claim, Subject
from .claim_runner import CaseContext, CaseResult, ClaimRunner
from .conditions import evaluate_condition
from .evidence import Evidence, Run, Status, get_worst_status
from .interface import get_declarations, has_capability
from .known_failures import KnownFailure


def run_claim(
    claim: Claim,
    subject: Subject | list[Subject] = None,
    *,
    profile: Profile = "quick",
    seed: int = 0,
    shrink: bool = True,
    known: Sequence[KnownFailure] = (),
    case_context: CaseContext = nullcontext,
) -> Evidence:
    """Run one claim in this process.

    Parameters:
        claim: the claim to run.
        subject: the code under test. A list represents one subject in several dtypes, each of which gets a run. A claim
            about the mathematics alone ignores the subject.
        profile: "quick", "ci" or "deep". It determines the number of generated cases.
        seed: selects the generated cases.
        shrink: whether to reduce a failing case to a small one. If False, a run ends at its first failure.
        known: the known failures, from `read_known_failures`.
        case_context: returns a context manager that is entered around each case, for example to enforce a timeout.

    Returns:
        The claim's result. An exception in the subject or in the check is not raised, but gives the status `error`.

    Raises:
        ValueError: if the subject declares an invalid attribute, or a known failure's condition cannot be evaluated.

    Examples:
        >>> from fnocheck import CLAIMS, BuiltIn, run_claim
        >>> evidence = run_claim(CLAIMS["lattice.points"], BuiltIn("float64"))
        >>> print(evidence.status)
        pass
        >>> run_claim(CLAIMS["spectral.linearity"], object()).message
        'the subject has no spectral_layer'
    """
    start_time = time.perf_counter()
    subjects = subject if isinstance(subject, list) else [subject]
    if message := _describe_missing_capability(claim, subjects):
        return create_empty_result(claim, Status.UNSUPPORTED, message)
    if list(MAX_EXAMPLES_BY_PROFILE).index(profile) < list(MAX_EXAMPLES_BY_PROFILE).index(claim.profile):
        return create_empty_result(claim, Status.NOT_RUN, f"needs the profile {claim.profile}")
    if claim.cuda:
        subjects = [candidate for candidate in subjects if get_declarations(candidate).device.startswith("cuda")]
        if not subjects:
            return create_empty_result(claim, Status.NOT_RUN, "needs a CUDA device")
    if not claim.needs:
        subjects = [None]
    elif claim.precision == "any":
        subjects = subjects[-1:]
    elif claim.precision != "each":
        subjects = [candidate for candidate in subjects if get_declarations(candidate).dtype == claim.precision]
        if not subjects:
            return create_empty_result(claim, Status.NOT_RUN, f"needs {claim.precision}")

    known = [entry for entry in known if entry.matches_claim(claim)]
    runners = [ClaimRunner(claim, configured_subject, known, case_context) for configured_subject in subjects]
    example_count = math.ceil(MAX_EXAMPLES_BY_PROFILE[profile] * claim.effort)
    generated_cases: list[Any] = []
    for runner in runners:
        _run_pinned_cases(runner, shrink)
        if claim.strategy is not None and not runner.has_failure:
            generated_cases = _run_generated_cases(runner, generated_cases, example_count, seed, shrink)
    evidence = _aggregate_runs(claim, [runner.aggregate_results(shrink) for runner in runners])
    evidence.seconds = round(time.perf_counter() - start_time, 3)
    if evidence.status == Status.FAIL:
        _explain_unmatched_causes(evidence, claim, known)
    elif evidence.status != Status.ERROR:
        for entry in known:
            if problem := _find_entry_problem(entry, claim, runners):
                return evidence.with_status(Status.FAIL, problem)
    return evidence


def replay_case(claim: Claim, subject: Subject, case: Any, case_context: CaseContext = nullcontext) -> Run:
    """Run one case, without shrinking. An extremal case must also reach its known ratio."""
    if message := _describe_missing_capability(claim, [subject]):
        return Run(status=Status.UNSUPPORTED, message=message)
    runner = ClaimRunner(claim, subject, case_context=case_context)
    runner.record_case(case)
    for extremal in claim.extremal:
        if extremal.case == case:
            runner.record_case(case, extremal)
    return runner.aggregate_results(shrink=False)


def create_empty_result(claim: Claim, status: Status, message: str | None) -> Evidence:
    """Return a result of `claim` that has no runs."""
    return Evidence(
        id=claim.id,
        family=claim.family,
        kind=claim.kind,
        source=claim.source,
        statement=claim.statement,
        hypotheses=claim.hypotheses,
        loose=claim.loose,
        cause=claim.cause,
        status=status,
        message=message,
    )


def _describe_missing_capability(claim: Claim, subjects: Sequence[Subject]) -> str | None:
    for name in claim.needs:
        if not all(has_capability(subject, name) for subject in subjects):
            reasons: dict[str, str] = getattr(subjects[0], "missing_capability_reasons", {})
            return reasons.get(name, f"the subject has no {name}")
    return None


def _run_pinned_cases(runner: ClaimRunner, shrink: bool) -> None:
    claim = runner.claim
    stop_at_failure = not (shrink and claim.traits)
    for case, extremal in claim.cases:
        if claim.applies_to and not claim.applies_to(runner.subject, case):
            continue
        results = [runner.record_case(derived_case, extremal) for derived_case in runner.expand_case(case)]
        if stop_at_failure and any(result.is_failure for result in results):
            return


def _run_generated_cases(
    runner: ClaimRunner, previous_cases: list[Any], example_count: int, seed: int, shrink: bool
) -> list[Any]:
    """Record up to `example_count` generated cases, and return them unless one fails.

    The cases do not depend on the dtype, so `previous_cases`, the result for another one, are not generated again.
    """
    claim = runner.claim
    assert claim.strategy is not None
    uses_hypothesis_shrinker = shrink and not claim.simpler
    pinned_count = len(runner.results)
    if previous_cases:
        has_failure = any(runner.record_case(case).is_failure for case in previous_cases)
        if not (has_failure and uses_hypothesis_shrinker):
            return previous_cases
    try:
        run_generated_cases(runner, claim.strategy, example_count, seed, uses_hypothesis_shrinker)
    except Exception as error:  # The runner catches the check's exceptions, so this one is from the strategy.
        run = Run(status=Status.ERROR, message=f"the strategy could not generate cases: {error!r}")
        runner.results.append(CaseResult(None, run))
    return [] if runner.has_failure else [result.case for result in runner.results[pinned_count:]]


def _aggregate_runs(claim: Claim, runs: list[Run]) -> Evidence:
    status = get_worst_status(run.status for run in runs)
    evidence = create_empty_result(claim, status, next((run.message for run in runs if run.status == status), None))
    evidence.runs = runs
    evidence.examples = sum(run.examples for run in runs)
    evidence.refused = sum(run.refused for run in runs)
    evidence.worst_ratio = max((run.worst_ratio for run in runs if run.worst_ratio is not None), default=None)
    return evidence


def _explain_unmatched_causes(evidence: Evidence, claim: Claim, known: Sequence[KnownFailure]) -> None:
    """Append to the message of each finding why a known failure without `cause` does not match it."""
    for finding in (finding for run in evidence.runs for finding in run.findings if finding.status == Status.FAIL):
        if any(not entry.cause and finding.cause not in entry.get_causes(claim) for entry in known):
            finding.message += f' (a known failure matches this only with cause = "{finding.cause}")'


def _find_entry_problem(entry: KnownFailure, claim: Claim, runners: Sequence[ClaimRunner]) -> str | None:
    """Return why `entry` fails `claim`: it matches no failure, or it has no `cause` and may match a new fault."""
    results = [result for runner in runners for result in runner.results]
    matched_results = [result for result in results if entry in result.matched_known_failures]
    if not matched_results:
        is_unexpected_pass = _expects_failure(entry, claim, runners)
        return f"an unexpected pass: no case fails as listed for {entry.reason!r}" if is_unexpected_pass else None
    if entry.cause:
        return None
    causes = {finding.cause for result in matched_results for finding in result.run.findings}
    if len(causes) > 1:
        cause_names = " and ".join(sorted(map(str, causes)))
        return f"the known failure {entry.reason!r} has no `cause`, but matches failures of two causes: {cause_names}"
    if claim.id not in entry.claim and all(result.status != Status.PASS for result in results):
        return f"every case fails, and the known failure {entry.reason!r} names neither this claim's id nor a `cause`"
    return None


def _expects_failure(entry: KnownFailure, claim: Claim, runners: Sequence[ClaimRunner]) -> bool:
    """Return False only if `entry` selects pinned cases that did not run, such as those of another dtype or device."""
    for runner in runners:
        for result in runner.results:
            if result.run.examples and evaluate_condition(entry.when, runner.extract_variables(result.case)):
                return True
    return not entry.find_configurations(claim)
