"""Runs a stored case again, in a worker process."""

from ..properties.engine.case_files import StoredCase
from ..properties.engine.evidence import Run
from ..properties.options import Options, select_dtypes
from .model_session import ModelSession
from .model_targets import ModelTarget, create_options
from .subject_loader import MUTANTS_AND_CONTROLS
from .worker_session import WorkerSession


def is_target_case(stored_case: StoredCase) -> bool:
    """Return whether `check` or `compare` stored the case."""
    return stored_case.seed is not None


def replay_stored_case(
    stored_case: StoredCase,
    subject_name: str,
    candidate_name: str | None,
    device: str | None,
    dtype: str | None,
    timeout: float | None,
) -> list[Run]:
    """Run `stored_case` on the named subject or models. Raise ValueError if they do not load or do not match it."""
    if candidate_name is not None and stored_case.candidate is None:
        raise ValueError(f"--candidate needs a case of `fnocheck compare`, got a case of {stored_case.claim}")
    if not is_target_case(stored_case) or subject_name in MUTANTS_AND_CONTROLS:
        options = Options(subject=subject_name, dtypes=select_dtypes(dtype))
        return WorkerSession(options, device, timeout=timeout).replay_case(stored_case)
    if dtype is not None:
        raise ValueError(f"--dtype does not apply to a model, which runs in its own precision, got {dtype}")
    target = ModelTarget(subject_name, candidate=candidate_name)
    options = create_options(target, "quick", stored_case.seed or 0)
    with ModelSession(target, options, device, timeout=timeout) as session:
        return session.replay_case(stored_case)
