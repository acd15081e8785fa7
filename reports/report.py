"""The content of report.json: a verdict, how the run was made, and the evidence for each planned claim."""

import os
import platform
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from fnocheck import __version__
from fnocheck.core.causes import Cause
from fnocheck.properties.engine.advice import Advice
from fnocheck.properties.engine.case_files import read_json
from fnocheck.properties.engine.evidence import Evidence, Status, get_exit_code
from fnocheck.properties.families import Family
from fnocheck.properties.mutants.matrix import Matrix
from fnocheck.properties.options import Options

from .faults import Fault, format_faults, group_faults
from .near_miss import NearMiss
from .plan import KnownFile, Plan, Shard
from .skipped_checks import SKIPPED_STATUSES, SkippedCheck, group_skipped_checks

MAX_REPORT_BYTES = 2**27

_VERDICT_BY_EXIT_CODE = {0: "pass", 1: "fail", 2: "error", 3: "inconclusive"}
_HEADING_BY_TOPIC = {"operator": "Spectral operators", "design": "Designs"}
_ADVICE_HEADING = "Advice, which does not affect the verdict"
_LIBRARY_NAMES = ("torch", "numpy", "scipy", "mpmath", "sympy", "python-flint", "hypothesis")


class Report(BaseModel):
    """The result of a run. `check_model`, `compare_models` and `check_subject` return it, and report.json stores it.

    A report is true only if its verdict is "pass". Its `str` is a summary of the faults and of what was not checked.

    Attributes:
        format: the version of the file format.
        verdict: "pass", "fail", "error" or "inconclusive".
        exit_code: 0, 1, 2 or 3, for these verdicts in that order.
        complete: false if a planned claim has no result, because the run or its worker stopped, or pytest omitted it.
        problem: why the run stopped, or what it left unchecked. A report that has a problem is not a pass.
        options: the subject's name, profile, seed, device and dtypes.
        patterns: the globs that selected the claims; empty for all claims.
        shard: the shard, if the run was one of several.
        known: the known-failure file, if the run used one.
        near_misses: the subject's attributes that may be misspelled names of its interface.
        source_hash: the SHA-256 of the subject's source files.
        started: the start time of the run.
        seconds: the duration of the run.
        versions: the versions of Python, fnocheck and the libraries, by name.
        claims: the evidence of each planned claim.
        mutants: the output of `fnocheck mutants --json`, if the run included one.
        advice: the operators and designs of a model, and the observations that do not affect the verdict.

    Examples:
        >>> import fnocheck
        >>> report = fnocheck.check_subject(fnocheck.load_subject("control.direct_sums"), "lattice.sums")
        >>> report.verdict, [claim.id for claim in report.claims]
        ('pass', ['lattice.sums'])
    """

    format: Literal[1] = 1
    verdict: str
    exit_code: int
    complete: bool
    problem: str | None = None
    options: Options
    patterns: list[str]
    shard: Shard | None = None
    known: KnownFile | None = None
    near_misses: list[NearMiss] = []
    source_hash: str | None = None
    started: datetime
    seconds: float
    versions: dict[str, str]
    claims: list[Evidence]
    mutants: Matrix | None = None
    advice: list[Advice] = []

    @property
    def status_counts(self) -> dict[Status, int]:
        """The number of claims with each status that occurs, with the most severe status first."""
        counts = Counter(claim.status for claim in self.claims)
        return {status: counts[status] for status in Status if counts[status]}

    @property
    def status_summary(self) -> str:
        """The counts of the statuses and of the unsupported cases, as one line of text."""
        parts = [", ".join(f"{count} {status}" for status, count in self.status_counts.items()) or "no claims"]
        if unsupported_count := sum(claim.refused for claim in self.claims):
            case_count = unsupported_count + sum(claim.examples for claim in self.claims)
            counts = f"{unsupported_count} of {case_count} cases"
            is_subject = self.options.command == "run"
            parts.append(f"the subject does not support {counts}" if is_subject else f"{counts} were skipped")
        if not self.complete:
            parts.append("the run is incomplete")
        return "; ".join(parts)

    @property
    def has_passing_claim(self) -> bool:
        """Whether any claim passed, or was checked and has only known failures."""
        return any(claim.is_checked and claim.status != Status.FAIL for claim in self.claims)

    @property
    def notes(self) -> list[str]:
        """The sentences that every format shows with the verdict."""
        summary = self.problem or (None if self.has_passing_claim else "No claim passed.")
        return [*filter(None, [summary]), *map(str, self.near_misses)]

    @property
    def faults(self) -> list[Fault]:
        """The reasons for which claims did not pass, with the most severe first."""
        faults = group_faults(self.claims)
        if self.options.command == "run":
            return faults
        faults = [fault for fault in faults if fault.status not in SKIPPED_STATUSES]
        return [fault for fault in faults if not (self.problem or "").endswith(f". {fault.headline}")]  # `notes` has it

    @property
    def skipped_checks(self) -> list[SkippedCheck]:
        """For a model, the claims and cases that were not checked, by reason. `faults` omits them."""
        return [] if self.options.command == "run" else group_skipped_checks(self.claims)

    @property
    def advice_sections(self) -> dict[str, list[Advice]]:
        """The advice under the headings that have any: the operators, the designs, and the rest."""
        sections: dict[str, list[Advice]] = {heading: [] for heading in (*_HEADING_BY_TOPIC.values(), _ADVICE_HEADING)}
        for advice in self.advice:
            sections[_HEADING_BY_TOPIC.get(advice.topic, _ADVICE_HEADING)].append(advice)
        return {heading: entries for heading, entries in sections.items() if entries}

    @property
    def sections(self) -> dict[tuple[str, str], list[Evidence]]:
        """The claims by topic and family."""
        sections = defaultdict(list)
        for claim in self.claims:
            sections[claim.topic, claim.family].append(claim)
        return sections

    def assert_passed(self) -> None:
        """Raise AssertionError, with the faults as its message, unless the verdict is "pass"."""
        __tracebackhide__ = True
        if not self:
            raise AssertionError(str(self))

    def __bool__(self) -> bool:
        return self.exit_code == 0

    def __repr__(self) -> str:
        return f"<Report: {self.verdict} ({self.status_summary})>"

    def __str__(self) -> str:
        lines = [f"Verdict: {self.verdict} ({self.status_summary})", *self.notes]
        lines += format_faults(self.faults, has_scripts=False)
        lines += (f"not checked: {skipped_check}" for skipped_check in self.skipped_checks)
        return "\n".join(lines)


@cache
def _read_library_versions() -> dict[str, str]:
    return {name: version(name) for name in _LIBRARY_NAMES}


def build_report(
    plan: Plan,
    results: Iterable[Evidence],
    start_time: datetime,
    problem: str | None = None,
    *,
    omission: str | None = None,
) -> Report:
    """Return the report of `plan`. A planned claim that is not in `results` is an error.

    Parameters:
        problem: why the run stopped. It makes the verdict `error`, unless a claim failed.
        omission: which planned claims were omitted on purpose. The report is then incomplete and not a pass.
    """
    problem = problem or plan.problem
    results_by_id = {result.id: result for result in results}
    claims = [results_by_id.get(placeholder.id, placeholder) for placeholder in plan.claims]
    is_finished = not problem and not any(claim.has_no_result for claim in claims)
    return Report(
        **compute_verdict(plan, claims, problem or omission, is_finished=is_finished),
        complete=is_finished and not omission,
        options=plan.options,
        patterns=plan.patterns,
        shard=plan.shard,
        known=plan.known,
        near_misses=plan.near_misses,
        source_hash=plan.source_hash,
        started=start_time.replace(microsecond=0),
        seconds=round((datetime.now(UTC) - start_time).total_seconds(), 1),
        versions={"fnocheck": __version__, "python": platform.python_version()}
        | _read_library_versions()
        | plan.versions,
        claims=claims,
        mutants=plan.mutants,
        advice=plan.advice,
    )


def compute_verdict(
    plan: Plan | Report, claims: Sequence[Evidence], problem: str | None, *, is_finished: bool
) -> dict[str, Any]:
    """Return the fields `verdict`, `exit_code` and `problem`. A run with a `problem` or an omission cannot pass."""
    statuses = [claim.status for claim in claims]
    if not is_finished:
        statuses.append(Status.ERROR)
    problem = problem or " ".join(_find_omissions(plan, claims)) or None
    if problem:
        statuses.append(Status.INCONCLUSIVE)
    exit_code = get_exit_code(statuses)
    return {"verdict": _VERDICT_BY_EXIT_CODE[exit_code], "exit_code": exit_code, "problem": problem}


def _find_omissions(plan: Plan | Report, claims: Sequence[Evidence]) -> Iterator[str]:
    """Yield a sentence for each pattern or method that the run had to check, and for which no claim has a result."""
    unchecked_ids = {
        claim.id
        for claim in claims
        if claim.status in (Status.KNOWN, Status.UNSUPPORTED, Status.NOT_RUN) and not claim.is_checked
    }
    if len(unchecked_ids) == len(claims) and any(claim.status == Status.KNOWN for claim in claims):
        yield "Nothing was checked: in every case the subject raised, or its output was malformed or not finite."
    spectral_ids = {claim.id for claim in claims if _is_about_spectral_part(claim)}
    if plan.options.command == "check" and not plan.shard and spectral_ids and spectral_ids <= unchecked_ids:
        yield "No law of a spectral operator was checked, and neither was whether the model has one."
    planned_ids = plan.shard.whole if plan.shard else [claim.id for claim in claims]
    for pattern in dict.fromkeys(plan.patterns):
        if all(claim_id in unchecked_ids for claim_id in planned_ids if fnmatchcase(claim_id, pattern)):
            yield f"No claim that matches {pattern!r} was checked."
    for near_miss in plan.near_misses:
        if near_miss.is_misspelling:
            yield f"The claims that need {near_miss.expected} were not checked."


def _is_about_spectral_part(claim: Evidence) -> bool:
    """Return whether a claim of `check` concerns the spectral operators, unlike a law that any network satisfies."""
    return claim.family != Family.MODEL_LAWS or claim.cause == Cause.POINTWISE


def build_schema() -> dict[str, Any]:
    """Return the JSON Schema of report.json, which omits the fields that are None."""
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | Report.model_json_schema()


def read_report(path: str | os.PathLike[str]) -> Report:
    """Read a report from a file.

    Parameters:
        path: a report.json, or the directory that contains it.

    Returns:
        The report.

    Raises:
        ValueError: if the file is not a report, or has a newer format.
        OSError: if the file cannot be read.

    Examples:
        >>> import tempfile
        >>> import fnocheck
        >>> subject = fnocheck.load_subject("control.direct_sums")
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     report = fnocheck.check_subject(subject, "lattice.sums", output_directory=directory)
        ...     fnocheck.read_report(directory) == report
        True
    """
    path = Path(path)
    return read_json(path / "report.json" if path.is_dir() else path, Report, "a report", MAX_REPORT_BYTES)
