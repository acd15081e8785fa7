"""Runs claims on a named subject. Only worker processes load the subject, since it may hang or exit."""

import os
import re
import sys
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

from ..properties.engine.case_files import StoredCase
from ..properties.engine.claim import Subject
from ..properties.engine.evidence import Evidence, Run, Status
from ..properties.engine.interface import configure_subjects, get_declarations
from ..properties.engine.known_failures import KnownFailure
from ..properties.engine.run import replay_case
from ..properties.options import Options
from ..properties.registry import CLAIMS
from ..reports.plan import Plan
from .convention_inference import infer_declarations
from .devices import assign_built_in_devices, choose_device
from .execution import run_planned_claim
from .planning import create_built_in_plan, create_subject_plan, get_available_claims
from .reproducers import decode_case
from .subject_loader import import_factory, is_built_in, locate_subject_source
from .timeouts import CALL_TIMEOUT_SECONDS, IMPORT_TIMEOUT_FACTOR, get_claim_timeout
from .workers import JobFailure, enforce_call_timeout, forbid_nested_runs, limit_memory, reject_nested_run, run_jobs

MAX_REPLAY_BYTES = 2**32
"""The memory that the replay of a stored case may allocate, whatever sizes the case specifies."""

_GPU_CONTENTION = re.compile("out of memory|busy or unavailable|ALLOC_FAILED|CUBLAS_STATUS_NOT_INITIALIZED")
"""Matches the CUDA errors that other processes on the same GPU can cause."""


@dataclass(frozen=True)
class WorkerSession:
    """Plans and runs claims on `options.subject` in worker processes, to which it is sent by pickle.

    Attributes:
        requested_device: the device that the user specified, if any.
        timeout: the maximum duration of one call of the subject in seconds, which overrides that of the profile.
        process_count: the maximum number of worker processes.
        working_directory: the directory in which the subject's name is resolved.
    """

    options: Options
    requested_device: str | None = None
    known_failures: tuple[KnownFailure, ...] = ()
    timeout: float | None = None
    process_count: int = 1
    working_directory: Path = field(default_factory=Path.cwd)

    def __post_init__(self) -> None:
        reject_nested_run()
        locate_subject_source(self.options.subject)  # rejects an invalid name before a worker starts

    def create_plan(self, patterns: Sequence[str]) -> Plan:
        """Raise ValueError if the subject cannot be loaded, or a pattern or a known failure matches no claim."""
        return self._run_in_subprocess(partial(self._create_plan, patterns))

    def run_claims(self, plan: Plan) -> Generator[Evidence, None, None]:
        """Yield the evidence of each planned claim as it finishes. A claim that hangs or loses its worker is an error.

        The claims that use the GPU have their own workers, so the others do not wait for the initialisation of CUDA.
        The built-in models use the GPU from several workers, and a claim that fails from GPU contention runs again
        after the others, in one process. Any other subject uses one worker, since it may reserve all GPU memory.
        """
        options = plan.options
        uses_gpu = options.get_claim_device(requires_cuda=True) != "cpu"
        shares_gpu = uses_gpu and self.process_count > 1 and is_built_in(options.subject)
        gpu_process_count = self.process_count if shares_gpu else 1
        retry_ids = set()
        with closing(self._run_in_pool(plan.claims, options, gpu_process_count)) as results:
            for evidence in results:
                if shares_gpu and evidence.status == Status.ERROR and _GPU_CONTENTION.search(evidence.message or ""):
                    retry_ids.add(evidence.id)
                else:
                    yield evidence
        yield from self._run_in_pool([claim for claim in plan.claims if claim.id in retry_ids], options, 1)

    def replay_case(self, stored_case: StoredCase) -> list[Run]:
        """Run `stored_case` in its dtype if the subject has that. Raise ValueError if it is not a case of a claim."""
        return self._run_in_subprocess(partial(self._replay_case, stored_case))

    def infer_declarations(self) -> dict[str, object]:
        """Return the attributes that the subject can declare, measured in its highest precision."""
        return self._run_in_subprocess(self._infer_declarations)

    @property
    def _call_timeout(self) -> float:
        return self.timeout or CALL_TIMEOUT_SECONDS[self.options.profile]

    @property
    def _claim_timeout(self) -> float:
        return get_claim_timeout(self.options.profile, self.timeout)

    def _run_in_pool(
        self, placeholders: Sequence[Evidence], options: Options, gpu_process_count: int
    ) -> Generator[Evidence, None, None]:
        placeholders_by_id = {placeholder.id: placeholder for placeholder in placeholders}
        jobs = {claim_id: partial(self._run_claim, claim_id, options) for claim_id in placeholders_by_id}
        cuda_claim_ids = {claim.id for claim in CLAIMS.values() if claim.cuda}
        results = run_jobs(
            jobs,
            process_count=self.process_count,
            timeout=self._claim_timeout,
            uses_gpu=lambda claim_id: options.get_claim_device(claim_id in cuda_claim_ids) != "cpu",
            gpu_process_count=gpu_process_count,
        )
        with closing(results):
            for claim_id, result in results:
                if isinstance(result, JobFailure):
                    yield placeholders_by_id[claim_id].with_status(Status.ERROR, result.reason)
                else:
                    yield result

    def _run_in_subprocess[Result](self, job: Callable[[], Result]) -> Result:
        ((_, result),) = run_jobs({"": job}, process_count=1, timeout=self._claim_timeout)
        if isinstance(result, JobFailure):
            raise ValueError(result.reason)
        return result

    # The remaining methods run in a worker process.

    def _load_subject(self) -> Subject:
        try:
            with enforce_call_timeout(IMPORT_TIMEOUT_FACTOR * max(self._call_timeout, CALL_TIMEOUT_SECONDS["quick"])):
                create_subject, subject_directory = _import_factory_once(self.options.subject, self.working_directory)
                os.chdir(subject_directory)
                return create_subject()
        except (Exception, SystemExit) as error:
            raise ValueError(
                f"the subject {self.options.subject} cannot be loaded: {type(error).__name__}: {error}"
            ) from None

    def _configure_subject(self, subject: Subject) -> list[Subject]:
        return configure_subjects(subject, self.options.dtypes, choose_device(self.requested_device, subject))

    def _create_plan(self, patterns: Sequence[str]) -> Plan:
        if is_built_in(self.options.subject):
            options = assign_built_in_devices(self.options, self.requested_device)
            return create_built_in_plan(options, patterns, self.known_failures)
        preloaded_modules = set(sys.modules)
        subject = self._load_subject()
        imported_modules = sys.modules.keys() - preloaded_modules
        options = replace(self.options, device=choose_device(self.requested_device, subject))
        return create_subject_plan(subject, options, patterns, self.known_failures, imported_modules)

    def _run_claim(self, claim_id: str, options: Options) -> Evidence:
        is_third_party = not is_built_in(options.subject)
        subject = self._load_subject() if is_third_party or CLAIMS[claim_id].needs else None
        claim = get_available_claims(subject)[claim_id]
        has_timeout = is_third_party or self.timeout is not None
        case_context = partial(enforce_call_timeout, self._call_timeout) if has_timeout else nullcontext
        return run_planned_claim(claim, subject, options, self.known_failures, case_context)

    def _replay_case(self, stored_case: StoredCase) -> list[Run]:
        subject = self._load_subject()
        if not (self.requested_device or "cpu").startswith("cuda"):  # CUDA reserves far more memory than it uses
            limit_memory(MAX_REPLAY_BYTES)
        case_context = partial(enforce_call_timeout, self._call_timeout)
        with case_context():
            claim, case = decode_case(stored_case.claim, subject, stored_case.case)
        if not claim.needs:
            return [replay_case(claim, None, case, case_context)]
        subjects = self._configure_subject(subject)
        matching_subjects = [subject for subject in subjects if get_declarations(subject).dtype == stored_case.dtype]
        return [replay_case(claim, subject, case, case_context) for subject in matching_subjects or subjects]

    def _infer_declarations(self) -> dict[str, object]:
        return infer_declarations(self._configure_subject(self._load_subject())[-1])


@cache
def _import_factory_once(name: str, working_directory: Path) -> tuple[Callable[[], Subject], Path]:
    """Return the subject's factory and the working directory after its import, in which every job starts."""
    os.chdir(working_directory)
    with forbid_nested_runs():
        return import_factory(name), Path.cwd()
