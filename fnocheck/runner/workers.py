"""Runs jobs in worker processes. A job that hangs or terminates its worker does not affect the other jobs."""

import faulthandler
import math
import os
import re
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from hypothesis.configuration import set_hypothesis_home_dir
from pebble import CONSTS, ProcessExpired, ProcessPool

from ..properties.engine.interface import HEARTBEAT_CALLBACK
from .exception_format import is_user_file
from .process_context import CLEAN_EXIT_CODE, create_process_context
from .timeouts import TIMEOUT_FACTOR_AFTER_HANG, WORKER_START_TIMEOUT_SECONDS

CONSTS.sleep_unit = 0.02  # pebble's polling interval, for which each pool waits when it stops; the default is 0.1 s

_WATCHDOG_RESET_FRACTION = 1 / 20
"""A reset of the watchdog starts a thread, so resets are at least this fraction of the timeout apart."""

_IS_IMPORTING_SUBJECT = ContextVar("is_importing_subject", default=False)

_STACK_DIRECTORY: ContextVar[Path] = ContextVar("stack_directory")
"""In a worker, the directory for the stacks that it writes when it hangs or crashes."""


@dataclass(frozen=True)
class JobFailure:
    """The result of a job that raised an exception, timed out or lost its worker."""

    reason: str
    is_timeout: bool = field(default=False, compare=False)


def run_jobs[Result](
    jobs: Mapping[str, Callable[[], Result]],
    *,
    process_count: int,
    timeout: float,
    uses_gpu: Callable[[str], bool] = lambda _: False,
    gpu_process_count: int = 1,
) -> Generator[tuple[str, Result | JobFailure], None, None]:
    """Yield the name and result of each job as it finishes. Closing the generator stops the workers.

    Parameters:
        jobs: picklable functions, by name.
        process_count: the maximum number of workers for the jobs that do not use the GPU.
        timeout: the maximum duration of one job, in seconds.
        uses_gpu: takes a job's name. These jobs have their own workers, which start first.
        gpu_process_count: the maximum number of those workers. Each allocates its own GPU memory.
    """
    with ExitStack() as stack:
        temporary_directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="fnocheck-"))
        context = stack.enter_context(create_process_context())
        pending_jobs: dict[Future[Result], str] = {}
        for is_gpu_pool, max_worker_count in ((True, gpu_process_count), (False, process_count)):
            names = [name for name in jobs if uses_gpu(name) == is_gpu_pool]
            if not names:
                continue
            worker_count = min(max_worker_count, len(names))
            pool = ProcessPool(
                worker_count, initializer=_initialize_job_worker, initargs=[temporary_directory], context=context
            )
            stack.callback(pool.join)
            stack.callback(pool.stop)
            pending_jobs |= {pool.schedule(jobs[name], timeout=timeout): name for name in names}
        while finished_futures := wait(pending_jobs, timeout + WORKER_START_TIMEOUT_SECONDS, FIRST_COMPLETED).done:
            for future in [future for future in pending_jobs if future in finished_futures]:
                yield pending_jobs.pop(future), get_job_result(future, timeout, Path(temporary_directory))
        for name in pending_jobs.values():
            yield name, JobFailure("no worker process started the job")


def initialize_worker(temporary_directory: str) -> None:
    """Make this process write its stack to `temporary_directory` if it hangs or crashes, for `get_job_result`."""
    set_hypothesis_home_dir(temporary_directory)  # otherwise Hypothesis writes its caches to the working directory
    _STACK_DIRECTORY.set(Path(temporary_directory))
    crash_descriptor = os.open(Path(temporary_directory, f"{os.getpid()}.crash"), os.O_WRONLY | os.O_CREAT)
    faulthandler.enable(crash_descriptor, all_threads=False)


def _initialize_job_worker(temporary_directory: str) -> None:
    initialize_worker(temporary_directory)
    tempfile.tempdir = temporary_directory  # so that the files of a terminated worker are removed too


@contextmanager
def enforce_call_timeout(timeout: float) -> Iterator[None]:
    """Terminate this worker if no call of the subject returns for `timeout` seconds, even inside native code.

    The watchdog writes the stack to a file, from which the parent process reads the location of the call.
    """
    temporary_directory = _STACK_DIRECTORY.get()
    if any(path.stat().st_size for path in temporary_directory.glob("*.stack")):
        timeout *= TIMEOUT_FACTOR_AFTER_HANG
    reset_interval = timeout * _WATCHDOG_RESET_FRACTION
    with (temporary_directory / f"{os.getpid()}.stack").open("a") as stack_file:
        last_reset_time = -math.inf

        def reset_watchdog() -> None:
            nonlocal last_reset_time
            if time.monotonic() > last_reset_time + reset_interval:
                last_reset_time = time.monotonic()
                faulthandler.dump_traceback_later(timeout + reset_interval, file=stack_file, exit=True)

        token = HEARTBEAT_CALLBACK.set(reset_watchdog)
        reset_watchdog()
        try:
            yield
        finally:
            HEARTBEAT_CALLBACK.reset(token)
            faulthandler.cancel_dump_traceback_later()


@contextmanager
def forbid_nested_runs() -> Iterator[None]:
    """Make `reject_nested_run` raise while a worker imports the user's module."""
    token = _IS_IMPORTING_SUBJECT.set(True)
    try:
        yield
    finally:
        _IS_IMPORTING_SUBJECT.reset(token)


def reject_nested_run() -> None:
    """Raise ValueError inside `forbid_nested_runs`, where each worker would start another worker, without end."""
    if _IS_IMPORTING_SUBJECT.get():
        raise ValueError('its module starts a run when it is imported; put that under `if __name__ == "__main__":`')


def limit_memory(additional_byte_count: int) -> None:
    """On Linux, make this worker raise MemoryError if its address space grows by more than `additional_byte_count`."""
    if sys.platform == "linux":
        import resource

        page_count = int(Path("/proc/self/statm").read_text().split()[0])
        limit = page_count * resource.getpagesize() + additional_byte_count
        soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_AS)
        if soft_limit == resource.RLIM_INFINITY or limit < soft_limit:
            resource.setrlimit(resource.RLIMIT_AS, (limit, hard_limit))


def get_job_result[Result](future: Future[Result], timeout: float, temporary_directory: Path) -> Result | JobFailure:
    """Return the result of the finished `future`, or why it has none. `timeout` is that of its job."""
    match future.exception():
        case None:
            return future.result()
        case TimeoutError():
            return JobFailure(f"the job exceeded its timeout of {timeout:g} s", is_timeout=True)
        case ProcessExpired(exitcode=exit_code, pid=process_id):
            if stack_frame := _read_stack_frame(temporary_directory / f"{process_id}.stack"):
                return JobFailure(f"a call hangs: it exceeded its timeout at {stack_frame}", is_timeout=True)
            reason = f"the worker process terminated with exit code {0 if exit_code == CLEAN_EXIT_CODE else exit_code}"
            if -exit_code in signal.Signals:
                reason += f" ({signal.Signals(-exit_code).name}, {signal.strsignal(-exit_code)})"
            if stack_frame := _read_stack_frame(temporary_directory / f"{process_id}.crash"):
                reason += f" at {stack_frame}"
            return JobFailure(reason)
        case ValueError() as error:
            return JobFailure(str(error))
        case error:
            return JobFailure(f"{type(error).__name__}: {error}")


def _read_stack_frame(path: Path) -> str | None:
    """Return the innermost frame of the main thread in a dump of faulthandler, preferably one of the user's code."""
    dump = path.read_text(errors="replace") if path.exists() else ""
    python_stacks = dump.partition("Current thread's C stack trace")[0]
    main_stack = python_stacks.rpartition("(most recent call first):")[2]
    frames = list(re.finditer(r'File "(.*)", line .*', main_stack))
    user_frames = [frame for frame in frames if is_user_file(frame[1])]
    return next((frame[0] for frame in [*user_frames, *frames]), None)
