"""Selects the claims of a run, and records what is known about its subject before they run."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

from ..properties.engine.claim import Claim, Subject
from ..properties.engine.evidence import Evidence, Status
from ..properties.engine.interface import (
    applies_to_built_in,
    configure_subjects,
    get_declarations,
    get_required_schemes,
    has_capability,
    uses_public_protocol,
)
from ..properties.engine.known_failures import KnownFailure, validate_known_failures
from ..properties.engine.run import create_empty_result
from ..properties.options import Options
from ..properties.registry import CLAIMS, index_claims_by_id, select_claims
from ..reports.plan import Plan
from .near_misses import find_near_misses
from .source_hash import compute_source_hash, find_source_files
from .subject_loader import MUTANTS_AND_CONTROLS


def get_available_claims(subject: Subject) -> dict[str, Claim]:
    """Return the registered claims and those in the attribute `claims` of `subject`, by id."""
    custom_claims = list(getattr(subject, "claims", ()))
    for claim in custom_claims:
        if not isinstance(claim, Claim):
            raise ValueError(f"each of the subject's `claims` must be created by fnocheck.claim, got {claim!r}")
    return index_claims_by_id([*CLAIMS.values(), *custom_claims])


def select_subject_claims(
    subject: Subject, patterns: Sequence[str] = (), known_failures: Sequence[KnownFailure] = ()
) -> list[Claim]:
    """Return the claims that a run on `subject` lists, including those whose status will be `unsupported`.

    Without `patterns`, these are the subject's custom claims and the claims about its methods, misspelled ones
    included; if there are none, all applicable claims. A pattern selects the applicable claims that it matches, or
    every claim that it matches if none of them is applicable.

    Raises:
        ValueError: if a pattern or a known failure matches no claim.
    """
    claims = get_available_claims(subject)
    applicable_claims = {claim.id: claim for claim in claims.values() if _is_applicable(claim, subject)}
    misspelled_names = {near_miss.expected for near_miss in find_near_misses(subject) if near_miss.is_misspelling}
    default_claims = [
        claim
        for claim in applicable_claims.values()
        if claim.id not in CLAIMS or has_capability(subject, claim.needs[0]) or claim.needs[0] in misspelled_names
    ]
    validate_known_failures(known_failures, default_claims)
    if not patterns:
        return default_claims or list(applicable_claims.values())
    return _select_by_patterns(patterns, claims, applicable_claims)


def _select_by_patterns(
    patterns: Sequence[str], claims: Mapping[str, Claim], applicable_claims: Mapping[str, Claim]
) -> list[Claim]:
    selected_ids: set[str] = set()
    for pattern in patterns:
        matching_ids = {claim.id for claim in select_claims([pattern], claims)}
        selected_ids |= (matching_ids & applicable_claims.keys()) or matching_ids
    return [claim for claim in claims.values() if claim.id in selected_ids]


def _is_applicable(claim: Claim, subject: Subject) -> bool:
    """Return whether `claim` is a custom claim, or uses the public protocol and only schemes that `subject` has."""
    if claim.id not in CLAIMS:
        return True
    if claim.is_about_model:
        return has_capability(subject, claim.needs[0])
    return uses_public_protocol(claim) and all(has_capability(subject, name) for name in get_required_schemes(claim))


def create_built_in_plan(options: Options, patterns: Sequence[str], known_failures: Sequence[KnownFailure]) -> Plan:
    """Return the plan of a run on the built-in models. Claims about a user's model need a pattern of their own."""
    claims = {claim.id: claim for claim in CLAIMS.values() if applies_to_built_in(claim)}
    validate_known_failures(known_failures, list(claims.values()))
    source_paths = Path(str(files("fnocheck.impl"))).rglob("*.py")
    return Plan(
        options=options,
        patterns=list(patterns),
        claims=create_placeholder_results(
            _select_by_patterns(patterns, CLAIMS, claims) if patterns else claims.values()
        ),
        source_hash=_hash_subject(source_paths, options.subject),
    )


def create_subject_plan(
    subject: Subject,
    options: Options,
    patterns: Sequence[str],
    known_failures: Sequence[KnownFailure],
    imported_modules: Iterable[str] = (),
) -> Plan:
    """Return the plan of a run on `subject`. `imported_modules` names the modules that loading it imported."""
    claims = select_subject_claims(subject, patterns, known_failures)
    configured_subjects = configure_subjects(subject, options.dtypes, options.device)
    dtypes = tuple(get_declarations(configured_subject).dtype for configured_subject in configured_subjects)
    required_names = {name for claim in claims for name in claim.needs}
    near_misses = list(find_near_misses(subject))
    for near_miss in near_misses:
        near_miss.is_misspelling &= near_miss.expected in required_names
    return Plan(
        options=replace(options, dtypes=dtypes),
        patterns=list(patterns),
        claims=create_placeholder_results(claims),
        source_hash=_hash_subject(find_source_files(subject, imported_modules), options.subject),
        versions={name: version(name) for name in getattr(subject, "packages", ())},
        near_misses=near_misses,
    )


def create_model_plan(options: Options, patterns: Sequence[str], known_failures: Sequence[KnownFailure]) -> Plan:
    """Return the plan of `check` or `compare`, which does not depend on the model."""
    method_name = "run_model" if options.command == "check" else "run_candidate"
    claims = {claim.id: claim for claim in CLAIMS.values() if claim.is_about_model and claim.needs[0] == method_name}
    validate_known_failures(known_failures, list(claims.values()))
    placeholders = create_placeholder_results(select_claims(patterns, claims))
    return Plan(options=options, patterns=list(patterns), claims=placeholders)


def create_placeholder_results(claims: Iterable[Claim]) -> list[Evidence]:
    """Return for each claim the error that the report shows if the claim never runs."""
    return [create_empty_result(claim, Status.ERROR, "the run stopped before this claim") for claim in claims]


def _hash_subject(source_paths: Iterable[Path], subject_name: str) -> str:
    return compute_source_hash(source_paths, repr(MUTANTS_AND_CONTROLS.get(subject_name, "")))
