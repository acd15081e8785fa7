"""The registry of all claims. It collects them from the modules of the topic packages, which need no registration."""

import importlib
import pkgutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from . import certificate, lattice, model, picard, spectral, stepper, utilities
from .engine.claim import Claim
from .families import Family


def index_claims_by_id(claims: Iterable[Claim]) -> dict[str, Claim]:
    """Return `claims` by id. Raise ValueError if two different claims have the same id."""
    claims_by_id: dict[str, Claim] = {}
    for claim in claims:
        if claims_by_id.setdefault(claim.id, claim) is not claim:
            raise ValueError(f"two claims have the id {claim.id}")
    return claims_by_id


def _collect_claims() -> Iterator[Claim]:
    """Yield the claims by topic, and within a topic in the order of `Family`."""
    for topic in (model, spectral, utilities, stepper, picard, lattice, certificate):
        modules = pkgutil.iter_modules(topic.__path__, f"{topic.__name__}.")
        values = [value for module in modules for value in vars(importlib.import_module(module.name)).values()]
        claims = [value for value in values if isinstance(value, Claim)]
        yield from sorted(claims, key=lambda claim: list(Family).index(Family(claim.family)))


CLAIMS = index_claims_by_id(_collect_claims())


def select_claims(patterns: Sequence[str] = (), claims_by_id: Mapping[str, Claim] | None = None) -> list[Claim]:
    """Select claims by id.

    Parameters:
        patterns: globs over claim ids. If there are none, all claims are selected.
        claims_by_id: the claims to select from. The default is `CLAIMS`.

    Returns:
        The claims whose ids match any of `patterns`, in the order of `claims_by_id`.

    Raises:
        ValueError: if a pattern matches no claim.

    Examples:
        >>> from fnocheck import select_claims
        >>> sorted(claim.id for claim in select_claims(["lattice.gamma_?"]))
        ['lattice.gamma_x', 'lattice.gamma_y']
    """
    claims = (CLAIMS if claims_by_id is None else claims_by_id).values()
    for pattern in patterns:
        if not any(fnmatchcase(claim.id, pattern) for claim in claims):
            raise ValueError(f"no claim matches {pattern!r}; `fnocheck list` shows the ids")
    return [claim for claim in claims if any(fnmatchcase(claim.id, pattern) for pattern in patterns or ["*"])]
