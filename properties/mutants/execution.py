"""Runs a claim on the mutants and controls that can affect its result."""

from dataclasses import replace
from types import ModuleType

from ..engine.claim import Claim, Subject
from ..engine.evidence import Evidence, Status
from ..engine.interface import configure_subjects, get_required_schemes, has_required_capabilities, uses_public_protocol
from ..engine.run import run_claim
from ..options import Options
from ..registry import CLAIMS
from . import CONTROLS, MUTANTS, Mutant
from .controls import UNCHANGED
from .impl_copies import trace_impl_copy
from .source_mutant import SourceMutant
from .subject_mutant import SubjectMutant


def get_subject_claims() -> list[Claim]:
    """Return the claims that call a subject, as opposed to those about the mathematics alone."""
    return [claim for claim in CLAIMS.values() if claim.needs]


def runs_on_subject_mutants(claim: Claim) -> bool:
    """Return whether `claim` is run on the subject mutants, as opposed to the source mutants."""
    return claim.is_about_model or (uses_public_protocol(claim) and not get_required_schemes(claim))


def compute_statuses(claim_id: str, options: Options) -> dict[str, Status]:
    """Return the claim's status on each relevant mutant and control, by id. The runs share the oracles' caches."""
    claim = CLAIMS[claim_id]
    if claim.cuda and options.device == "cpu":
        return {UNCHANGED.id: Status.NOT_RUN}
    if runs_on_subject_mutants(claim):
        return _run_on_subject_mutants(claim, options)
    return _run_on_source_mutants(claim, options)


def run_on_mutant(claim: Claim, mutant: Mutant, options: Options) -> Evidence:
    """Run `claim` on a mutant or a control.

    In the quick profile a mutant gets only the pinned cases, so that the result does not depend on a seed, and only
    its highest precision, which halves the time.
    """
    if isinstance(mutant, SourceMutant):
        if mutant.dtype in options.dtypes:
            options = replace(options, dtypes=(mutant.dtype,))
        subjects = _create_subjects(mutant.impl_module, options)
    else:
        subjects = configure_subjects(mutant.subject, options.dtypes, options.device)
    if mutant.id not in CONTROLS and options.profile == "quick":
        return _run_claim(replace(claim, strategy=None), subjects[-1:], options)
    return _run_claim(claim, subjects, options)


def _run_claim(claim: Claim, subjects: list[Subject], options: Options) -> Evidence:
    """Run `claim` up to its first failure, regardless of the profile that it requires."""
    claim = replace(claim, profile="quick")
    return run_claim(claim, subjects, profile=options.profile, seed=options.seed, shrink=False)


def _create_subjects(impl_module: ModuleType, options: Options) -> list[Subject]:
    from ..subjects.builtin import BuiltIn  # It imports torch, which subject mutants may not need.

    return [BuiltIn(dtype, options.device, impl_module) for dtype in options.dtypes]


def _run_on_subject_mutants(claim: Claim, options: Options) -> dict[str, Status]:
    """Run `claim` on each control that has its methods, and on the mutants that name it as a killer."""
    status_by_id: dict[str, Status] = {}
    for mutant in (CONTROLS | MUTANTS).values():
        if not isinstance(mutant, SubjectMutant) or (mutant.id in MUTANTS and claim.id not in mutant.killers):
            continue
        if has_required_capabilities(mutant.subject, claim):
            status = run_on_mutant(claim, mutant, options).status
            if status not in (Status.NOT_RUN, Status.UNSUPPORTED):  # A control may skip every case.
                status_by_id[mutant.id] = status
    return status_by_id


def _run_on_source_mutants(claim: Claim, options: Options) -> dict[str, Status]:
    """Run `claim` on each source mutant and control whose edit is in a function that the claim enters."""
    with trace_impl_copy() as (impl_module, entered_lines):
        status_by_id = {UNCHANGED.id: _run_claim(claim, _create_subjects(impl_module, options), options).status}
    for mutant in (CONTROLS | MUTANTS).values():
        if isinstance(mutant, SourceMutant) and mutant.lines & entered_lines and mutant is not UNCHANGED:
            status_by_id[mutant.id] = run_on_mutant(claim, mutant, options).status
    return status_by_id
