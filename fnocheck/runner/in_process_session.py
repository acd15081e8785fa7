"""Runs claims on a subject object in the calling process, so that the object need not be picklable or importable."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace

from ..properties.engine.claim import Subject
from ..properties.engine.evidence import Evidence
from ..properties.engine.known_failures import KnownFailure
from ..properties.options import Options
from ..reports.plan import Plan
from .devices import choose_device
from .execution import run_planned_claim
from .planning import create_subject_plan, get_available_claims


@dataclass(frozen=True)
class InProcessSession:
    """Plans and runs claims like `WorkerSession`, but serially and without timeouts.

    Attributes:
        requested_device: the device that the user specified, if any.
    """

    subject: Subject
    options: Options
    requested_device: str | None = None
    known_failures: tuple[KnownFailure, ...] = ()

    def create_plan(self, patterns: Sequence[str]) -> Plan:
        """Raise ValueError if a pattern or a known failure matches no claim, or the subject lacks a dtype or device."""
        options = replace(self.options, device=choose_device(self.requested_device, self.subject))
        return create_subject_plan(self.subject, options, patterns, self.known_failures)

    def run_claims(self, plan: Plan) -> Generator[Evidence, None, None]:
        """Yield the evidence of each planned claim, in the order of `plan`."""
        claims = get_available_claims(self.subject)
        for placeholder in plan.claims:
            yield run_planned_claim(claims[placeholder.id], self.subject, plan.options, self.known_failures)
