"""Reproducer scripts for failing cases, and the function that these scripts call."""

import json
from pprint import pformat
from typing import Any

from pydantic import JsonValue, ValidationError

from ..core.validation import format_validation_error
from ..properties.engine.claim import Claim, Subject
from ..properties.engine.evidence import Evidence, Status
from ..properties.engine.run import replay_case
from .planning import get_available_claims


def decode_case(claim_id: str, subject: Subject, case_json: JsonValue) -> tuple[Claim, Any]:
    """Return the claim `claim_id` and the case that `case_json` encodes.

    Raises:
        ValueError: if neither fnocheck nor `subject` has that claim, or `case_json` is not a case of it.
    """
    claim = get_available_claims(subject).get(claim_id)
    if claim is None:
        raise ValueError(f"the case belongs to {claim_id!r}, which is not a claim of this version or of the subject")
    try:
        return claim, claim.codec.validate_json(json.dumps(case_json), extra="forbid")
    except ValidationError as error:
        raise ValueError(f"the case is not valid for {claim.id}: {format_validation_error(error)}") from None


def check_case(name: str, subject: Subject, case: JsonValue) -> None:
    """Assert that a subject passes one case of a claim. The reproducer scripts in a report call this function.

    Parameters:
        name: the id of the claim.
        subject: the subject, in one dtype, as `load_subject` returns it.
        case: the fields of the case, as a report or a stored case has them.

    Raises:
        AssertionError: if the status of the case is not `pass`.
        ValueError: if there is no claim `name`, or `case` is not a case of it.

    Examples:
        >>> import fnocheck
        >>> subject = fnocheck.load_subject("control.direct_sums")
        >>> fnocheck.check_case("spectral.modes", subject, {"n_modes": [3], "grid": [4]})
    """
    claim, decoded_case = decode_case(name, subject, case)
    run = replay_case(claim, subject if claim.needs else None, decoded_case)
    if run.status != Status.PASS:
        raise AssertionError(f"{name}: {run.status}: {run.traceback or run.message}")


def attach_reproducer_scripts(evidence: Evidence, subject_name: str) -> None:
    """Set the `script` of each finding in `evidence` to a complete program that loads `subject_name` and fails."""
    for run in evidence.runs:
        device = None if run.device == "cpu" else run.device
        arguments = ", ".join(repr(argument) for argument in (subject_name, run.dtype, device) if argument)
        for finding in run.findings:
            if finding.script and evidence.topic != "model":  # a model's script needs the variables of a target
                imports = "import fnocheck\nimport numpy as np"
                body = finding.script
            else:
                imports = "import fnocheck"
                case = pformat(finding.case, width=110, sort_dicts=False)
                body = f"case = {case}\nfnocheck.check_case({evidence.id!r}, subject, case)\n"
            finding.script = f"{imports}\n\nsubject = fnocheck.load_subject({arguments})\n{body}"
