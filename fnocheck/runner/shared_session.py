"""Runs the claims about one model one at a time, as pytest's tests request them, in one worker process."""

import atexit
from dataclasses import dataclass

from ..properties.engine.evidence import Evidence
from ..properties.engine.known_failures import KnownFailure
from ..properties.options import Options
from ..reports.plan import Plan
from .model_session import ModelSession
from .model_targets import ModelTarget


@dataclass(eq=False)
class SharedSession:
    """Opens a `ModelSession` for the first claim, and reuses it until `close`.

    Attributes:
        plan: the result of `create_model_plan` for the target.
        requested_device: the device that the user specified, if any.
    """

    plan: Plan
    requested_device: str | None
    known_failures: tuple[KnownFailure, ...]
    _session: ModelSession | None = None

    def run_claim(self, target: ModelTarget, claim_id: str, options: Options) -> tuple[Evidence, Plan]:
        """Return the evidence, and `plan` with what the worker found. The first claim of `plan` adds the advice."""
        if self._session is None or self._session.target is not target:
            self._open_session(target, options)
        assert self._session is not None
        claim_ids = [placeholder.id for placeholder in self.plan.claims]
        shard_plan = self._started_plan.select_shard(claim_ids.index(claim_id) + 1, len(claim_ids))
        (evidence,) = self._session.run_claims(shard_plan)
        return evidence, shard_plan.model_copy(
            update={"claims": self.plan.claims, "shard": None, "known": self.plan.known}
        )

    def _open_session(self, target: ModelTarget, options: Options) -> None:
        self.close()
        self._session = ModelSession(target, options, self.requested_device, self.known_failures, process_count=1)
        atexit.register(self.close)  # if the plugin is disabled, nothing else stops the worker
        try:
            self._started_plan = self._session.create_plan(self.plan.patterns)
        except ValueError as error:  # every test reports it, without loading the target again
            self._started_plan = self.plan.with_problem(str(error))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Stop the worker. The next claim starts another."""
        if self._session is not None:
            atexit.unregister(self.close)
            self._session.close()
            self._session = None
