"""Runs one planned claim. Worker processes, in-process sessions and the pytest decorator all use this step."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext

from ..properties.engine.claim import Claim, Subject
from ..properties.engine.evidence import Evidence, Status
from ..properties.engine.interface import configure_subjects, uses_public_protocol
from ..properties.engine.known_failures import KnownFailure
from ..properties.engine.run import create_empty_result, run_claim
from ..properties.options import Options
from ..properties.registry import CLAIMS
from .reproducers import attach_reproducer_scripts
from .subject_loader import is_built_in


def run_planned_claim(
    claim: Claim,
    subject: Subject,
    options: Options,
    known_failures: Sequence[KnownFailure],
    case_context: Callable[[], AbstractContextManager[object]] = nullcontext,
) -> Evidence:
    """Run `claim` on `subject` in each of `options.dtypes`, and attach a reproducer script to each finding.

    A claim about the built-in models or about the mathematics alone is unsupported for any other subject. `subject`
    may be None if `claim` needs none. Each case runs inside `case_context()`.
    """
    is_public = uses_public_protocol(claim) or claim.is_about_model
    if claim.id in CLAIMS and not is_public and not is_built_in(options.subject):
        scope = "the built-in models" if claim.needs else "the mathematics"
        return create_empty_result(claim, Status.UNSUPPORTED, f"the claim is about {scope}, not about this subject")
    device = options.get_claim_device(claim.cuda)
    evidence = run_claim(
        claim,
        None if subject is None else configure_subjects(subject, options.dtypes, device),
        profile=options.profile,
        seed=options.seed,
        known=known_failures,
        case_context=case_context,
    )
    attach_reproducer_scripts(evidence, options.subject)
    return evidence
