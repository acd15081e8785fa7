"""The result of a claim. These models are stored in report.json, so their field names are a file format."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, JsonValue

from fnocheck.core.causes import Cause

Kind = Literal["identity", "agreement", "bound", "rate", "erratum"]


class Status(StrEnum):
    """The result of a case, a run or a claim. Several statuses combine to the first of them in this order.

    Attributes:
        FAIL: a measurement violates the claim.
        ERROR: the subject or the check raised an exception, timed out or crashed.
        INCONCLUSIVE: the measurements neither confirm nor refute the claim.
        KNOWN: every failure matches an entry of the known-failure file.
        PASS: every case that ran satisfies the claim.
        UNSUPPORTED: the subject lacks a required method, or skipped every case.
        NOT_RUN: the claim requires another profile, device or dtype.

    Examples:
        >>> from fnocheck import Status
        >>> Status("not-run") is Status.NOT_RUN
        True
        >>> Status.PASS == "pass"
        True
    """

    FAIL = "fail"
    ERROR = "error"
    INCONCLUSIVE = "inconclusive"
    KNOWN = "known"
    PASS = "pass"
    UNSUPPORTED = "unsupported"
    NOT_RUN = "not-run"


_EXIT_CODES = {Status.FAIL: 1, Status.ERROR: 2, Status.INCONCLUSIVE: 3, Status.KNOWN: 0, Status.PASS: 0}


def get_worst_status(statuses: Iterable[Status]) -> Status:
    """Return the first of `statuses` in the order of `Status`, or `not-run` if there are none."""
    return min(statuses, key=list(Status).index, default=Status.NOT_RUN)


def get_exit_code(statuses: Iterable[Status]) -> int:
    """Return the exit code of a run.

    Parameters:
        statuses: the statuses of the run's claims.

    Returns:
        1 if a claim failed; otherwise 2 if one had an error; otherwise 3 if one was inconclusive, or if none has the
        status `pass` or `known`; otherwise 0.

    Examples:
        >>> from fnocheck.properties import Status, get_exit_code
        >>> get_exit_code([Status.PASS, Status.UNSUPPORTED])
        0
        >>> get_exit_code([Status.UNSUPPORTED])
        3
    """
    return _EXIT_CODES.get(get_worst_status(statuses), 3)


_NO_OUTPUT_CAUSES = (Cause.EXCEPTION, Cause.MALFORMED, Cause.NOT_FINITE)


class Point(BaseModel):
    """One measured error of a rate claim. `dropped` is the reason why the fit excludes it, if it does."""

    size: float
    error: float
    dropped: str | None = None


class Fit(BaseModel):
    """A fitted rate: ln(error) = intercept + slope ln(size), or + slope size if `geometric`.

    Attributes:
        theory: the predicted slope.
        band_low: the smallest accepted slope, or None if the band is one-sided.
        band_high: the largest accepted slope.
        interval: the confidence interval of `slope` at the level `confidence`, or None if too few points remain.
        tail_slope: the slope of the later half of the points, if that alone made the fit fail.
    """

    label: str
    variable: str
    geometric: bool
    points: list[Point]
    theory: float
    band_low: float | None = None
    band_high: float
    confidence: float
    status: Status
    slope: float | None = None
    intercept: float | None = None
    interval: tuple[float, float] | None = None
    tail_slope: float | None = None

    def __str__(self) -> str:
        band = (
            f"at most {self.band_high:.3f}" if self.band_low is None else f"{self.band_low:.3f} to {self.band_high:.3f}"
        )
        if self.interval is None and self.status == Status.PASS:
            return f"{self.label}: the error is at the rounding floor"
        if self.interval is None:
            return f"{self.label}: too few points are left to fit a slope (allowed: {band})"
        if self.tail_slope is not None:
            return f"{self.label}: the later points have slope {self.tail_slope:.3f} (allowed: {band})"
        return (
            f"{self.label}: slope {self.slope:.3f}, {self.confidence:.0%} interval {self.interval[0]:.3f} to "
            f"{self.interval[1]:.3f} (theory {self.theory:.3f}, allowed: {band})"
        )


class ExtremalResult(BaseModel, title="Reach"):
    """The ratio observed / bound of an extremal case: `known` is its expected value, and `reached` its actual one."""

    description: str
    known: float
    reached: float


class Finding(BaseModel):
    """A group of cases that fail with one cause and under one condition, with the smallest of them as an example.

    Attributes:
        message: the failure of `case`.
        chart: a plain-text table, for example of the actual and the expected modes.
        script: Python code that demonstrates the fault on the variable `subject`.
        condition: the description of what separates the failing cases from the passing ones.
        when: the same condition as an expression for a known-failure file.
        failed: the number of cases in the group.
        tried: `failed`, plus the number of passing cases that satisfy the condition.
        known: the reason of the matching known failure.
        case: the example, as JSON.
        case_file: the file that stores `case`, relative to the report.
    """

    status: Status
    cause: Cause | None = None
    message: str
    chart: str | None = None
    script: str | None = None
    traceback: str | None = None
    condition: str | None = None
    when: str | None = None
    failed: int = 1
    tried: int = 1
    known: str | None = None
    case: JsonValue = None
    case_file: str | None = None


class Run(BaseModel):
    """The result of one claim in one dtype and on one device.

    Attributes:
        examples: the number of checked cases, without unsupported ones and those tried during shrinking.
        refused: the number of cases that the subject skipped as unsupported.
        refusal: the subject's reason for the first of those.
        refusals: for a claim about a model, each distinct reason for those.
        worst_ratio: the largest ratio of an observed value to its allowed value.
        worst: the inequality that has `worst_ratio`.
        message: the reason why the status is not `pass`.
        case: the case that `message` describes, which is that of the first finding.
    """

    dtype: str | None = None
    device: str | None = None
    status: Status = Status.PASS
    examples: int = 0
    refused: int = 0
    refusal: str | None = None
    refusals: list[str] = []
    worst_ratio: float | None = None
    worst: str | None = None
    extremal: list[ExtremalResult] = []
    fits: list[Fit] = []
    message: str | None = None
    traceback: str | None = None
    case: JsonValue = None
    case_file: str | None = None
    findings: list[Finding] = []

    @property
    def name(self) -> str:
        return f"{self.dtype} on {self.device}" if self.dtype else "no subject"


class Evidence(BaseModel):
    """The result of one claim over all its runs, as `run_claim` returns it and report.json stores it.

    The attributes from `id` to `cause` are copies of those of the `Claim`.

    Attributes:
        status: the worst status of any run.
        message: the reason why the status is not `pass`.
        examples: the number of checked cases.
        refused: the number of cases that the subject skipped as unsupported.
        worst_ratio: the largest ratio of an observed value to its allowed value. A ratio above 1 is a violation.
        seconds: the wall-clock duration.
        runs: the result for each dtype, with its failing cases and fitted rates.

    Examples:
        >>> from fnocheck import CLAIMS, BuiltIn, run_claim
        >>> evidence = run_claim(CLAIMS["lattice.points"], BuiltIn("float64"))
        >>> print(evidence.id, evidence.status, evidence.runs[0].name)
        lattice.points pass float64 on cpu
    """

    id: str
    family: str
    kind: Kind
    source: str
    statement: str
    hypotheses: str
    loose: str | None = None
    cause: Cause | None = None
    status: Status
    message: str | None = None
    examples: int = 0
    refused: int = 0
    worst_ratio: float | None = None
    seconds: float = 0.0
    runs: list[Run] = []

    def with_status(self, status: Status, message: str | None) -> "Evidence":
        """Return a copy with this `status` and `message`."""
        return self.model_copy(update={"status": status, "message": message})

    @property
    def topic(self) -> str:
        """The part of `id` before the first dot."""
        return self.id.partition(".")[0]

    @property
    def has_no_result(self) -> bool:
        """Whether the claim was scheduled but returned no result, for example because its worker crashed."""
        return self.status == Status.ERROR and not self.runs

    @property
    def is_checked(self) -> bool:
        """Whether the claim passed or failed. A known failure counts only if some case had an output to compare."""
        if self.status != Status.KNOWN:
            return self.status in (Status.PASS, Status.FAIL)
        findings = (finding for run in self.runs for finding in run.findings)
        return self.examples > sum(finding.failed for finding in findings if finding.cause in _NO_OUTPUT_CAUSES)

    @property
    def displayed_ratio(self) -> float | None:
        """`worst_ratio`, or None if the claim failed for another reason, where a ratio below 1 would suggest a pass."""
        is_misleading = self.status in (Status.FAIL, Status.ERROR, Status.KNOWN) and (self.worst_ratio or 0) <= 1
        return None if is_misleading else self.worst_ratio

    @property
    def fits(self) -> list[Fit]:
        """The fitted rates of all runs."""
        return [fit for run in self.runs for fit in run.fits]
