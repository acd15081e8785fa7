"""Starts and terminates worker processes. This module has no slow imports, so that a command can use it first."""

import faulthandler
import gc
import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing.context import BaseContext
from multiprocessing.process import BaseProcess
from types import ModuleType
from typing import Any, cast

DEFAULT_PROCESS_COUNT = min(8, getattr(os, "process_cpu_count", os.cpu_count)() or 1)
"""From Python 3.13 on, only the CPUs that this process may use are counted."""

DEFAULT_MODEL_PROCESS_COUNT = min(2, DEFAULT_PROCESS_COUNT)
"""Each process that checks a model has copies of it and traces it again, so more of them gain little."""

MODEL_MODULE_NAMES = ("fnocheck.runner.model_worker", "fnocheck.adapters.models.factory", "torch._dynamo", "networkx")
"""The modules that every check of a model needs. They are imported once, before the workers are forked."""

CLEAN_EXIT_CODE = 256
"""The exit code that a worker reports instead of 0."""

_SINGLE_THREAD_VARIABLES = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "TORCHINDUCTOR_COMPILE_THREADS"], "1")

# multiprocessing starts its helper processes with `python -c`, which imports from the working directory unless
# PYTHONSAFEPATH is set. This value shows a worker that fnocheck set the variable, and not the user.
_SAFE_PATH_MARKER = "fnocheck"

# Only Linux forks safely once libraries are loaded. The fork server only imports modules, so the workers inherit no
# threads and no CUDA state.
_USES_FORK_SERVER = sys.platform == "linux"

_BASE_CONTEXT: Any = multiprocessing.get_context("forkserver" if _USES_FORK_SERVER else "spawn")
_FORK_CONTEXT: Any = multiprocessing.get_context("fork" if _USES_FORK_SERVER else "spawn")

_MAIN_MODULE_LOCK = threading.Lock()
_WARNING_FILTER_LOCK = threading.Lock()


class _SupervisedProcess(BaseProcess):
    """A process that terminates with its parent. On Linux, so do the processes that a subject starts in it."""

    _is_group_killed = False

    def run(self) -> None:
        # Hypothesis runs a full collection, which would scan and copy every preloaded object. It then warns that its
        # own generator has no referrer, since `gc.get_referrers` ignores frozen objects.
        gc.freeze()
        gc.enable()
        warnings.filterwarnings("ignore", "It looks like `register_random` was passed an object")
        parent = multiprocessing.parent_process()
        assert parent is not None
        _exit_with_parent(parent)
        super().run()

    def terminate(self) -> None:
        self._signal_group(signal.SIGTERM)
        super().terminate()

    def is_alive(self) -> bool:
        """Return whether the worker runs, and otherwise kill its remaining child processes. pebble polls this."""
        is_alive: bool = super().is_alive()
        if sys.platform == "linux" and not is_alive and not self._is_group_killed:
            self._is_group_killed = True
            self._signal_group(signal.SIGKILL)
        return is_alive

    def _signal_group(self, signal_number: int) -> None:
        if sys.platform == "linux":
            with suppress(ProcessLookupError):
                os.killpg(cast(int, self.pid), signal_number)

    @property
    def exitcode(self) -> int | None:
        """The exit code, with `CLEAN_EXIT_CODE` for 0. pebble treats 0 as an idle exit, and would wait for the job."""
        exit_code: int | None = super().exitcode
        return CLEAN_EXIT_CODE if exit_code == 0 else exit_code


class _Worker(_SupervisedProcess, _BASE_CONTEXT.Process):  # type: ignore[misc]
    """A process that inherits no objects from its parent."""

    def start(self) -> None:
        """Start the process with the current environment variables, and without importing the caller's script.

        multiprocessing executes the file of `__main__` in each new process, which would repeat a script that has no
        main guard. It has no option against that, so a copy without a file replaces `__main__` during the start.
        """
        self._environment = dict(os.environ)  # the fork server has the variables of the time when it started
        with _MAIN_MODULE_LOCK:
            main_module = sys.modules["__main__"]
            main_copy = ModuleType("__main__")
            vars(main_copy).update(vars(main_module), __file__=None, __spec__=None)
            sys.modules["__main__"] = main_copy
            try:
                super().start()
            finally:
                sys.modules["__main__"] = main_module

    def run(self) -> None:
        os.environ.clear()
        os.environ.update(self._environment)
        if os.environ.get("PYTHONSAFEPATH") == _SAFE_PATH_MARKER:
            del os.environ["PYTHONSAFEPATH"]  # a script that the subject starts may import its sibling modules
        super().run()


class _ForkedWorker(_SupervisedProcess, _FORK_CONTEXT.Process):  # type: ignore[misc]
    """A copy of the calling process, which has all of its objects and imported modules. It is used on Linux only."""

    def start(self) -> None:
        """Fork from a new thread, which has no OpenMP thread pool and none of torch's thread-local modes.

        An OpenMP region would wait forever for pool threads that the child lacks, and a surrounding `torch.no_grad()`
        would disable the gradients.
        """
        faulthandler.cancel_dump_traceback_later()  # the child's watchdog would wait forever for the parent's thread
        # Python and JAX warn about a fork of a process with threads. `catch_warnings` is not thread-safe.
        with _WARNING_FILTER_LOCK, warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(1) as executor:
            executor.submit(super().start).result()


def _exit_with_parent(parent: BaseProcess) -> None:
    """Terminate this process when `parent` exits, even by SIGKILL. The exit closes the pipe `parent.sentinel`."""

    def wait_and_exit() -> None:
        parent.join()
        os._exit(1)

    if sys.platform == "linux":
        import fcntl

        # The kernel sends the signal, since a thread cannot run while a subject holds the interpreter lock.
        os.setpgid(0, 0)
        fcntl.fcntl(parent.sentinel, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(parent.sentinel, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(parent.sentinel, fcntl.F_SETFL, os.O_ASYNC)
        if not parent.is_alive():
            os._exit(1)
    else:
        threading.Thread(target=wait_and_exit, daemon=True).start()


class _WorkerContext(type(_BASE_CONTEXT)):  # type: ignore[misc]
    Process = _Worker


class _ForkContext(type(_FORK_CONTEXT)):  # type: ignore[misc]
    Process = _ForkedWorker


@contextmanager
def create_process_context(uses_fork: bool = False) -> Iterator[BaseContext]:
    """Yield a context whose processes have one thread each, and import nothing from the working directory.

    With `uses_fork`, the processes are copies of this one instead.
    """
    variables = _SINGLE_THREAD_VARIABLES | {"PYTHONSAFEPATH": os.environ.get("PYTHONSAFEPATH") or _SAFE_PATH_MARKER}
    original_values = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield _ForkContext() if uses_fork else _WorkerContext()
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(original_values)


def start_fork_server(subject_name: str) -> None:
    """Start the fork server unless it runs. It imports the workers' modules once, concurrently with the caller.

    It imports torch only if `subject_name` denotes a bundled subject that may need it.
    """
    needs_torch = ":" not in subject_name and subject_name != "py-pde"
    preload_modules(["fnocheck.properties.subjects.builtin"] if needs_torch else [])


def preload_modules(module_names: Iterable[str]) -> None:
    """Start the fork server unless it runs, and let it import `module_names` after the workers' own modules."""
    if not _USES_FORK_SERVER:
        return
    from multiprocessing import forkserver

    with create_process_context():
        forkserver.set_forkserver_preload(
            ["fnocheck.runner.fork_server", "fnocheck.runner.worker_session", *module_names]
        )
        forkserver.ensure_running()
