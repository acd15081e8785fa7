"""Runs the check function on one case, and turns its measurements or its exception into a status."""

import traceback
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from fnocheck.core.causes import Cause
from fnocheck.core.errors import InconclusiveError, NotRunError, ViolationError

from .claim import Claim, Extremal, Measurement, Subject
from .evidence import ExtremalResult, Finding, Run, Status, get_worst_status
from .interface import PREVIOUS_OUTPUT
from .measurements import Diagnosis, Equality, Inequality
from .rates import Series, fit_rate
from .unsupported import is_raised_by_subject

EXTREMAL_RATIO_TOLERANCE = 1e-3
"""`Extremal.ratio` has three decimals."""

MAX_RELATIVE_TOLERANCE = 0.05
"""An extremal case whose tolerance is a larger fraction of its bound cannot show that the bound is reached."""

MAX_MESSAGE_LENGTH = 10_000

_LIBRARY_ERROR_NOTE = " (not a skipped case: no `raise` statement of the subject or of its `packages` raised it)"

_MEASUREMENT_TYPES_BY_KIND = {
    "identity": (Equality,),
    "agreement": (Inequality, Equality),
    "bound": (Inequality, Equality),
    "erratum": (Inequality, Equality),
    "rate": (Series,),
}


def evaluate_case(claim: Claim, subject: Subject, case: Any, extremal: Extremal | None = None) -> Run:
    """Return the result of `case` as a run with one example. If the case fails or raises, the run has one finding."""
    PREVIOUS_OUTPUT.set(None)
    try:
        run = _evaluate_measurements(claim, claim.check(subject, case), extremal)
        diagnosis = Diagnosis(claim.cause, run.message or "")
    except ViolationError as violation:
        run = Run(status=Status.FAIL, examples=1)
        diagnosis = Diagnosis(violation.cause or claim.cause, str(violation), script=violation.script)
    except InconclusiveError as error:
        run = Run(status=Status.INCONCLUSIVE, examples=1)
        diagnosis = Diagnosis(None, str(error))
    except NotRunError as error:
        return Run(status=Status.NOT_RUN, message=str(error))
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # This includes sys.exit and pytest.skip, which must not end a run without a result.
        if getattr(subject, "can_skip_cases", subject is not None) and is_raised_by_subject(subject, error):
            return Run(status=Status.UNSUPPORTED, refused=1, refusal=_sanitise_text(str(error)) or None)
        run = Run(status=Status.ERROR, examples=1, traceback=_sanitise_text(traceback.format_exc()))
        diagnosis = Diagnosis(Cause.EXCEPTION, _format_exception(subject, error))
    if run.status == Status.FAIL and diagnosis.cause == claim.cause and claim.explain:
        with suppress(Exception):  # The case has failed, even if the search for the root cause raises.
            diagnosis = claim.explain(subject, case) or diagnosis
    if run.status != Status.PASS:
        run.message = diagnosis.message
        run.case = claim.codec.dump_python(case, mode="json")
    if run.status in (Status.FAIL, Status.ERROR):
        run.findings = [Finding(status=run.status, traceback=run.traceback, case=run.case, **vars(diagnosis))]
    return run


def _format_exception(subject: Subject, error: BaseException) -> str:
    is_from_library = isinstance(error, NotImplementedError) and not is_raised_by_subject(subject, error)
    return _sanitise_text(f"{type(error).__name__}: {error}{_LIBRARY_ERROR_NOTE if is_from_library else ''}")


def _sanitise_text(text: str) -> str:
    """Truncate `text`, which may contain a large array, and escape the lone surrogates that JSON cannot encode."""
    if len(text) > MAX_MESSAGE_LENGTH:
        text = f"{text[: MAX_MESSAGE_LENGTH // 2]} … {text[-MAX_MESSAGE_LENGTH // 2 :]}"
    return text.encode(errors="backslashreplace").decode()


def _evaluate_measurements(claim: Claim, measurements: Iterable[Measurement], extremal: Extremal | None) -> Run:
    run = Run(examples=1)
    inequalities: list[Inequality] = []
    messages_by_status: dict[Status, str] = {}  # the first message of each status other than `pass`
    is_empty = True
    for measurement in measurements:
        is_empty = False
        if not isinstance(measurement, _MEASUREMENT_TYPES_BY_KIND[claim.kind]):
            raise TypeError(f"a claim of kind {claim.kind} cannot yield {type(measurement).__name__}")
        if isinstance(measurement, Series):
            fit = fit_rate(measurement)
            run.fits.append(fit)
            if fit.status != Status.PASS:
                messages_by_status.setdefault(fit.status, str(fit))
            continue
        if isinstance(measurement, Inequality):
            inequalities.append(measurement)
        if not measurement.holds:
            messages_by_status.setdefault(Status.FAIL, str(measurement))
            break  # Later measurements may depend on the wrong value.
    if is_empty:
        raise RuntimeError("the check function yielded no measurement")
    if ratios := [(ratio, inequality) for inequality in inequalities if (ratio := inequality.ratio) is not None]:
        run.worst_ratio, tightest = max(ratios, key=lambda pair: pair[0])
        run.worst = str(tightest)
    if messages_by_status:
        run.status = get_worst_status(messages_by_status)
        run.message = messages_by_status[run.status]
    elif extremal:
        _check_extremal_ratio(run, extremal, inequalities)
    return run


def _check_extremal_ratio(run: Run, extremal: Extremal, inequalities: list[Inequality]) -> None:
    """Record the actual ratio in `run`, and fail `run` if it differs from `extremal.ratio`."""
    tightest = _find_tightest_inequality(
        inequality for inequality in inequalities if extremal.label in (None, inequality.label)
    )
    ratio = float(tightest.observed / tightest.bound)
    relative_tolerance = float(tightest.tolerance / tightest.bound)
    if relative_tolerance > MAX_RELATIVE_TOLERANCE:
        raise RuntimeError(
            f"the tolerance of the extremal case ({extremal.description}) must be at most "
            f"{MAX_RELATIVE_TOLERANCE:.0%} of its bound, got {tightest}"
        )
    run.extremal.append(ExtremalResult(description=extremal.description, known=extremal.ratio, reached=ratio))
    if not abs(ratio - extremal.ratio) <= EXTREMAL_RATIO_TOLERANCE + relative_tolerance:
        run.status = Status.FAIL
        run.message = f"the extremal case ({extremal.description}) has ratio {ratio:.4f}, expected {extremal.ratio:.3f}"


def _find_tightest_inequality(inequalities: Iterable[Inequality]) -> Inequality:
    return max(inequalities, key=lambda inequality: inequality.ratio or 0)
