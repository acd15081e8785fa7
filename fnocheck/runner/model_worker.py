"""The jobs of `check` and `compare`, which run in worker processes. Each worker keeps one subject for all its jobs."""

import hashlib
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import JsonValue

from ..core.arrays import Array
from ..core.causes import Cause
from ..properties.engine.advice import Advice
from ..properties.engine.claim import Claim
from ..properties.engine.claim_runner import CaseContext
from ..properties.engine.evidence import Evidence, Run
from ..properties.engine.interface import get_declarations, has_capability
from ..properties.engine.known_failures import KnownFailure
from ..properties.engine.run import replay_case, run_claim
from ..properties.model.advice import collect_advice
from ..properties.options import Options
from ..properties.registry import CLAIMS
from .allocator import enable_heap_reuse
from .devices import choose_device
from .exception_format import format_exception
from .model_targets import LoadedTarget, ModelTarget, load_target, seed_random_generators
from .reproducers import decode_case
from .source_hash import compute_source_hash, find_source_files
from .timeouts import CALL_TIMEOUT_SECONDS, COMPILE_TIMEOUT_FACTOR, EXAMPLE_TIMEOUT_FACTOR, IMPORT_TIMEOUT_FACTOR
from .worker_session import MAX_REPLAY_BYTES
from .workers import enforce_call_timeout, forbid_nested_runs, limit_memory


@dataclass(frozen=True)
class ModelDescription:
    """What a worker knows once the model has run on its example.

    Attributes:
        fingerprint: a hash of the example and its outputs, which shows whether two workers have the same model.
    """

    dtype: str
    device: str
    versions: dict[str, str]
    fingerprint: str


@dataclass
class ModelService:
    """Loads the target on first use, so that a worker that replaces a crashed one needs no preparation.

    Attributes:
        receive_target: the function from `prepare_transfer`.
        requested_device: the device that the user specified, if any.
        timeout: the maximum duration of one call in seconds, if the user specified one.
    """

    receive_target: Callable[[], ModelTarget]
    options: Options
    requested_device: str | None
    known_failures: Sequence[KnownFailure]
    timeout: float | None
    working_directory: Path = field(default_factory=Path.cwd)
    _example_seconds: float = 0

    def initialize(self) -> None:
        """Undo the settings of the calling process that would change a result or oversubscribe the cores."""
        import torch  # the process that starts the workers does not need it

        os.chdir(self.working_directory)
        torch.set_num_threads(1)
        enable_heap_reuse()
        warnings.simplefilter("ignore")  # the filter "error" would turn a warning of torch into a failure

    def choose_device(self) -> str:
        """Return the device of the run, without loading the target."""
        return choose_device(self.requested_device)

    def load_models(self) -> str:
        """Load the target, and return the hash of its source files."""
        preloaded_modules = set(sys.modules)
        target, _ = self._target_and_subject
        imported_modules = sys.modules.keys() - preloaded_modules
        models = (model for model in (target.model, target.candidate) if callable(model))
        return compute_source_hash({path for model in models for path in find_source_files(model, imported_modules)})

    def describe_model(self) -> ModelDescription:
        """Run the example. Raise ValueError with the cause if it raises or its output is not finite."""
        _, subject = self._target_and_subject
        seed_random_generators(self.options.seed)
        roles = ("model",) if self.options.command == "check" else ("reference", "candidate")
        outputs = [output for role in roles for output in self._run_example(role)]
        declarations = get_declarations(subject)
        digest = hashlib.sha256(b"".join(array.tobytes() for array in (*subject.example_inputs, *outputs)))
        versions = {name: version(name) for name in getattr(subject, "packages", ())}
        return ModelDescription(declarations.dtype, declarations.device, versions, digest.hexdigest())

    def run_claim(self, claim_id: str) -> Evidence:
        """Return the evidence of one claim."""
        with self._start_job() as subject:
            return run_claim(
                CLAIMS[claim_id],
                subject,
                profile=self.options.profile,
                seed=self.options.seed,
                known=self.known_failures,
                case_context=self._create_case_context(CLAIMS[claim_id]),
            )

    def collect_advice(self) -> list[Advice]:
        """Return the operators, the designs and the advice."""
        with self._start_job() as subject, enforce_call_timeout(self._call_timeout):
            return collect_advice(subject)

    def replay_case(self, claim_id: str, case_json: JsonValue) -> Run:
        """Return the result of one stored case."""
        with self._start_job() as subject:
            self.describe_model()
            if subject.device == "cpu":  # CUDA reserves far more memory than it uses
                limit_memory(MAX_REPLAY_BYTES)
            claim, case = decode_case(claim_id, subject, case_json)
            return replay_case(claim, subject, case, self._create_case_context(claim))

    def _create_case_context(self, claim: Claim) -> CaseContext:
        may_compile = claim.cause == Cause.COMPILED or getattr(self._target_and_subject[1], "is_compiled", False)
        factor = COMPILE_TIMEOUT_FACTOR if may_compile else 1
        return partial(enforce_call_timeout, factor * self._call_timeout)

    @contextmanager
    def _start_job(self) -> Iterator[Any]:
        """Yield the subject, in a random state that does not depend on earlier jobs. Discard what the model prints."""
        _, subject = self._target_and_subject
        seed_random_generators(self.options.seed)
        with open(os.devnull, "w", encoding="utf-8") as null_file, redirect_stdout(null_file):
            yield subject

    @property
    def _call_timeout(self) -> float:
        default_timeout = CALL_TIMEOUT_SECONDS[self.options.profile]
        return self.timeout or max(default_timeout, EXAMPLE_TIMEOUT_FACTOR * self._example_seconds)

    @cached_property
    def _target_and_subject(self) -> tuple[LoadedTarget, Any]:
        timeout = max(IMPORT_TIMEOUT_FACTOR * self._call_timeout, CALL_TIMEOUT_SECONDS["quick"])
        with enforce_call_timeout(timeout), forbid_nested_runs():
            target = load_target(self.receive_target(), self.options.seed)
            return target, target.create_subject(self.choose_device())

    def _run_example(self, role: str) -> list[Array]:
        _, subject = self._target_and_subject
        may_compile = role != "model" and self.timeout is None
        start_time = time.perf_counter()
        try:
            with enforce_call_timeout(self._call_timeout * (COMPILE_TIMEOUT_FACTOR if may_compile else 1)):
                outputs: list[Array] = getattr(subject, f"run_{role}")(subject.example_inputs)
        except (Exception, SystemExit) as error:
            raise ValueError(f"the {role} raises {format_exception(error)}") from None
        self._example_seconds = max(self._example_seconds, time.perf_counter() - start_time)
        if description := _describe_non_finite(outputs):
            raise ValueError(f"the {role}'s output is not finite: it has {description}{self._locate_non_finite()}")
        return outputs

    def _locate_non_finite(self) -> str:
        """Return a clause that says where the first value that is not finite appears, or "" if that is unknown."""
        _, subject = self._target_and_subject
        if description := _describe_non_finite(subject.example_inputs):
            return f", and the example itself has {description}"
        if not has_capability(subject, "record_activations"):
            return ""
        with enforce_call_timeout(self._call_timeout):
            records = subject.record_activations(subject.example_inputs, 0)
        return next(
            (f", which first appear {location}" for location, array in records if _describe_non_finite([array])), ""
        )


def _describe_non_finite(arrays: Sequence[Array]) -> str | None:
    """Return a phrase such as "3 NaN among 512 values", or None if every value is finite."""
    counts = {
        "NaN": sum(np.count_nonzero(np.isnan(array)) for array in arrays),
        "infinite": sum(np.count_nonzero(np.isinf(array)) for array in arrays),
    }
    phrase = " and ".join(f"{count} {name}" for name, count in counts.items() if count)
    return f"{phrase} among {sum(array.size for array in arrays)} values" if phrase else None
