"""Plans and runs the claims of `check` and `compare`. The models run only in worker processes."""

from collections import deque
from collections.abc import Generator, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from operator import methodcaller
from pathlib import Path
from typing import Any

from ..core.causes import Cause
from ..properties.engine.advice import Advice
from ..properties.engine.case_files import StoredCase
from ..properties.engine.evidence import Evidence, Run, Status
from ..properties.engine.known_failures import KnownFailure
from ..properties.families import Family
from ..properties.options import Options
from ..reports.plan import Plan
from .model_scripts import attach_model_scripts
from .model_targets import ModelTarget, validate_target
from .model_transfer import prepare_transfer
from .model_worker import ModelService
from .planning import create_model_plan
from .process_context import DEFAULT_MODEL_PROCESS_COUNT
from .timeouts import get_claim_timeout
from .worker_group import WorkerGroup
from .workers import JobFailure, reject_nested_run

_UNSEEDED_MESSAGE = (
    "Two processes that started from the same seed computed different outputs, so the target has a source of "
    "randomness that the seed does not control, such as numpy.random.default_rng(). All claims ran on one instance; "
    "a replay may build another."
)


class ModelSession(ExitStack):
    """Plans and runs claims like `WorkerSession`. Its workers keep the model, until the session is closed.

    Parameters:
        target: the model, or the pair of models.
        options: the options of the run.
        requested_device: the device that the user specified, if any.
        known_failures: the entries of the known-failure file.
        timeout: the maximum duration of one call of a model in seconds, which overrides that of the profile.
        process_count: the maximum number of worker processes. CUDA is used from one process.

    Raises:
        ValueError: if `target` names no file or module, or has an object that is no model or no example.
    """

    def __init__(
        self,
        target: ModelTarget,
        options: Options,
        requested_device: str | None = None,
        known_failures: tuple[KnownFailure, ...] = (),
        timeout: float | None = None,
        process_count: int | None = None,
    ) -> None:
        super().__init__()
        reject_nested_run()
        validate_target(target)
        self.target = target
        self.options = options
        self.requested_device = requested_device
        self.known_failures = known_failures
        self.timeout = timeout
        self._worker_indices = list(range(process_count or DEFAULT_MODEL_PROCESS_COUNT))
        self._timed_out_job: str | None = None

    def create_plan(self, patterns: Sequence[str]) -> Plan:
        """Load the models and run the example. If the example fails, the plan has a `problem` and no claim will run.

        Raises:
            ValueError: if the target cannot be loaded, or a pattern or a known failure matches no claim.
        """
        plan = create_model_plan(self.options, patterns, self.known_failures)
        plan.options = replace(self.options, device=self._start_workers())
        plan.source_hash = self._load_models()
        descriptions = self._run_on_each_worker("describe_model")
        if failure := _find_failure(descriptions.values()):
            return plan.with_problem(f"On the example, {failure.reason}")
        if len({description.fingerprint for description in descriptions.values()}) > 1:
            del self._worker_indices[1:]
            plan.advice.append(Advice(topic="reproducibility", message=_UNSEEDED_MESSAGE))
        description = descriptions[self._worker_indices[0]]
        plan.options = replace(self.options, device=description.device, dtypes=(description.dtype,))
        plan.versions = description.versions
        return plan

    def run_claims(self, plan: Plan) -> Generator[Evidence, None, None]:
        """Yield the evidence of each claim as it finishes. The first or only shard also adds the advice to `plan`.

        The laws of the operators share the traces and multipliers that a subject caches, so the workers take claims
        from opposite ends of a queue. A timeout ends the run, since each further claim could wait as long.
        """
        if plan.problem:
            yield from plan.claims
            return
        queue: deque[Evidence | None] = deque(sorted(plan.claims, key=_get_queue_position))
        if self.options.command == "check" and (plan.shard is None or plan.shard.index == 1):
            queue.appendleft(None)  # stands for the advice
        running: dict[int, Evidence | None] = {}

        def start_next_job(index: int) -> None:
            if queue and not self._timed_out_job:
                running[index] = claim = queue.pop() if self._worker_indices.index(index) % 2 else queue.popleft()
                job = methodcaller("run_claim", claim.id) if claim else methodcaller("collect_advice")
                self._workers.start_job(index, job)

        for index in self._worker_indices:
            start_next_job(index)
        for index, result in self._workers.wait_for_results() if running else ():
            placeholder = running.pop(index)
            if isinstance(result, JobFailure) and result.is_timeout:
                self._timed_out_job = result.reason
            start_next_job(index)
            if placeholder is None:
                plan.advice = [*plan.advice, *_convert_advice(result)]
            elif isinstance(result, JobFailure):
                yield placeholder.with_status(Status.ERROR, result.reason)
            else:
                attach_model_scripts(result, self.target, plan.options, self._working_directory)
                yield result
            if self._timed_out_job:
                break
        for placeholder in filter(None, [*running.values(), *queue]):
            yield placeholder.with_status(Status.ERROR, f"the run stopped, since {self._timed_out_job}")

    def replay_case(self, stored_case: StoredCase) -> list[Run]:
        """Run `stored_case`. Raise ValueError if it is not a case of a claim, or the target or its example fails."""
        del self._worker_indices[1:]
        self._start_workers()
        self._load_models()
        (result,) = self._run_on_each_worker("replay_case", stored_case.claim, stored_case.case).values()
        if isinstance(result, JobFailure):
            raise ValueError(result.reason)
        return [result]

    def _start_workers(self) -> str:
        """Start the first worker, and return the device of the run."""
        receive_target, uses_fork = prepare_transfer(self.target)
        self._working_directory = Path.cwd()
        service = ModelService(receive_target, self.options, self.requested_device, self.known_failures, self.timeout)
        self._workers = WorkerGroup(self, service, uses_fork, get_claim_timeout(self.options.profile, self.timeout))
        self._workers.start_job(0, methodcaller("choose_device"))
        ((_, device),) = self._workers.wait_for_results()
        if isinstance(device, JobFailure):
            raise ValueError(device.reason)
        if device != "cpu":  # each process would allocate its own GPU memory
            del self._worker_indices[1:]
        return str(device)

    def _load_models(self) -> str:
        """Return the hash of the source files. Keep the workers that load the target, which may not allow two."""
        results = self._run_on_each_worker("load_models")
        self._worker_indices = [index for index in self._worker_indices if not isinstance(results[index], JobFailure)]
        if not self._worker_indices:
            reason = results[0].reason
            raise ValueError(reason if reason.startswith("the target ") else f"the target cannot be loaded: {reason}")
        return str(results[self._worker_indices[0]])

    def _run_on_each_worker(self, method_name: str, *arguments: object) -> dict[int, Any]:
        for index in self._worker_indices:
            self._workers.start_job(index, methodcaller(method_name, *arguments))
        return dict(self._workers.wait_for_results())


def _get_queue_position(claim: Evidence) -> tuple[bool, bool]:
    """Put the laws of the operators at the front, and the slowest law at the back, where a second worker starts."""
    return claim.family == Family.MODEL_LAWS, claim.cause == Cause.COMPILED


def _find_failure(results: Iterable[object]) -> JobFailure | None:
    return next((result for result in results if isinstance(result, JobFailure)), None)


def _convert_advice(result: list[Advice] | JobFailure) -> list[Advice]:
    if isinstance(result, JobFailure):
        return [Advice(topic="incomplete", message=f"The advice could not be collected: {result.reason}")]
    return result
