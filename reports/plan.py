"""The plan of a run: its options, its claims and what is known about its subject before they run."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from fnocheck.properties.engine.advice import Advice
from fnocheck.properties.engine.evidence import Evidence, Status
from fnocheck.properties.engine.known_failures import KnownFailure
from fnocheck.properties.mutants.matrix import Matrix
from fnocheck.properties.options import Options

from .near_miss import NearMiss


class Shard(BaseModel):
    """Shard number `index` of `count`, counted from 1. `whole` lists the ids of the claims of all shards."""

    index: int
    count: int
    whole: list[str]


class KnownFile(BaseModel):
    """A known-failure file: its path as the user specified it, and the SHA-256 of its entries."""

    path: str
    sha256: str

    @classmethod
    def from_entries(cls, path: Path, entries: Sequence[KnownFailure]) -> Self:
        """Hash `entries`, independent of their order and of the layout and comments of the file at `path`."""
        content = "\n".join(sorted(entry.model_dump_json() for entry in entries))
        return cls(path=str(path), sha256=hashlib.sha256(content.encode()).hexdigest())


class Plan(BaseModel):
    """The part of a report that is known before the claims run.

    Attributes:
        options: the options, with the dtypes and the device that the subject has.
        patterns: the globs that selected the claims; empty for all claims.
        claims: for each claim, the error that the report shows if the claim never runs.
        source_hash: the SHA-256 of the subject's source files.
        versions: the versions of the packages that the subject lists in `packages`.
        near_misses: the subject's attributes that may be misspelled names of its interface.
        mutants: an output of `fnocheck mutants --json`, to include in the report.
        problem: why no claim can run, such as a model that fails on its example.
        advice: the observations about a model. They are added while the claims run.
    """

    options: Options
    patterns: list[str] = []
    claims: list[Evidence] = []
    source_hash: str | None = None
    versions: dict[str, str] = {}
    shard: Shard | None = None
    known: KnownFile | None = None
    near_misses: list[NearMiss] = []
    mutants: Matrix | None = None
    problem: str | None = None
    advice: list[Advice] = []

    def with_problem(self, cause: str) -> Self:
        """Return the plan in which no claim runs, and each is an error with the message `cause`."""
        claims = [placeholder.with_status(Status.ERROR, cause) for placeholder in self.claims]
        return self.model_copy(update={"claims": claims, "problem": f"No claim was checked. {cause}"})

    def select_shard(self, index: int, count: int) -> Self:
        """Return the plan of the claims at the positions `index`, `index + count`, ..., counted from 1."""
        if not 1 <= count <= len(self.claims):
            raise ValueError(f"the shard count must be in [1, {len(self.claims)}], the number of claims, got {count}")
        if not 1 <= index <= count:
            raise ValueError(f"the shard index must be in [1, {count}], got {index}")
        shard = Shard(index=index, count=count, whole=[claim.id for claim in self.claims])
        return self.model_copy(update={"claims": self.claims[index - 1 :: count], "shard": shard})
