"""Worker processes that keep an object between jobs, and to which the caller assigns each job itself."""

import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Protocol

from pebble import ProcessPool

from .process_context import create_process_context
from .timeouts import WORKER_START_TIMEOUT_SECONDS
from .workers import JobFailure, get_job_result, initialize_worker


class _Service(Protocol):
    def initialize(self) -> None: ...


_service: _Service
"""In a worker, the object whose methods are its jobs."""


class WorkerGroup:
    """Calls methods of a copy of `service` in numbered worker processes, each of which starts with its first job.

    A worker that crashes or times out is replaced by one with a new copy.

    Parameters:
        stack: stops the workers when it closes.
        service: an object with a method `initialize`, which each worker calls first.
        uses_fork: whether the workers are forked from this process. Otherwise `service` is pickled.
        timeout: the maximum duration of one job, in seconds.
    """

    def __init__(self, stack: ExitStack, service: _Service, uses_fork: bool, timeout: float) -> None:
        self._service = service
        self._timeout = timeout
        self._directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="fnocheck-"))
        self._context = stack.enter_context(create_process_context(uses_fork))
        self._pools: dict[int, ProcessPool] = {}
        self._pending_jobs: dict[Future[Any], int] = {}
        stack.callback(self._stop_workers)

    def start_job(self, index: int, job: Callable[[Any], object]) -> None:
        """Let worker `index` call the picklable function `job` on its service."""
        if index not in self._pools:
            arguments = [self._directory, self._service]
            self._pools[index] = ProcessPool(1, initializer=_initialize, initargs=arguments, context=self._context)
        self._pending_jobs[self._pools[index].schedule(_run_job, [job], timeout=self._timeout)] = index

    def wait_for_results(self) -> Iterator[tuple[int, Any]]:
        """Yield the worker's index and the result or `JobFailure` of each job, including those started meanwhile."""
        while self._pending_jobs:
            finished = wait(self._pending_jobs, self._timeout + WORKER_START_TIMEOUT_SECONDS, FIRST_COMPLETED).done
            future = next(iter(finished or self._pending_jobs))
            index = self._pending_jobs.pop(future)
            if finished:
                yield index, get_job_result(future, self._timeout, Path(self._directory))
            else:
                yield index, JobFailure("no worker process started the job", is_timeout=True)

    def _stop_workers(self) -> None:
        for pool in self._pools.values():
            pool.stop()
        for pool in self._pools.values():
            pool.join()


def _initialize(temporary_directory: str, service: _Service) -> None:
    global _service
    _service = service
    initialize_worker(temporary_directory)
    service.initialize()


def _run_job(job: Callable[[Any], object]) -> object:
    return job(_service)
