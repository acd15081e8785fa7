"""Generates and shrinks the cases of a claim with Hypothesis."""

import random
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any
from unittest.mock import patch

import hypothesis
import numpy as np
from hypothesis.errors import Flaky
from hypothesis.internal.conjecture import providers
from hypothesis.internal.constants_ast import Constants
from hypothesis.strategies import SearchStrategy

from .claim_runner import MAX_SHRINK_SECONDS, ClaimRunner


class _CaseFailedError(Exception):
    """Signals to Hypothesis that a case has failed and should be shrunk."""


class _GlobalRandomState:
    """The state of `random` and `numpy.random`, carried from one case to the next.

    Hypothesis reseeds both before each case. A subject that uses them would then see the same numbers in every case,
    and a fault that occurs with some probability would occur always or never.
    """

    def __init__(self) -> None:
        self.save_state()

    def save_state(self) -> None:
        self.python_state = random.getstate()
        self.numpy_state = np.random.get_state(legacy=False)

    def restore_state(self) -> None:
        random.setstate(self.python_state)
        np.random.set_state(self.numpy_state)

    @contextmanager
    def use_state(self) -> Iterator[None]:
        self.restore_state()
        try:
            yield
        finally:
            self.save_state()


def _ignore_local_constants() -> AbstractContextManager[object]:
    """Keep Hypothesis from drawing the literals of imported local modules, which makes cases depend on the imports.

    Hypothesis has no setting for this, so two private names are replaced while the context is active.
    """
    return patch.multiple(providers, _get_local_constants=Constants, CONSTANTS_CACHE={})


def run_generated_cases(
    runner: ClaimRunner, strategy: SearchStrategy[Any], example_count: int, seed: int, shrink: bool
) -> None:
    """Record up to `example_count` cases in `runner`, until one fails. Shrinking replaces that case's result.

    If the last result of `runner` is already a failure, it is only shrunk.
    """
    deadline = time.monotonic() + MAX_SHRINK_SECONDS if runner.has_failure else None
    random_state = _GlobalRandomState()

    # The parent settings are explicit, so that a Hypothesis profile of the host project cannot change a result.
    @hypothesis.seed(f"{runner.claim.id} {seed}")
    @hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        max_examples=example_count,
        deadline=None,
        database=None,
        derandomize=False,
        phases=[hypothesis.Phase.generate, *([hypothesis.Phase.shrink] if shrink else [])],
        suppress_health_check=list(hypothesis.HealthCheck),
        report_multiple_bugs=False,
        verbosity=hypothesis.Verbosity.quiet,
    )
    @hypothesis.given(strategy)
    @random_state.use_state()
    def run_generated_case(case: Any) -> None:
        nonlocal deadline
        if deadline is None:
            has_failed = runner.record_case(case).is_failure
            if has_failed:
                deadline = time.monotonic() + MAX_SHRINK_SECONDS
        else:
            has_failed = time.monotonic() < deadline and _replace_last_failure(runner, case)
        if has_failed:
            raise _CaseFailedError  # Hypothesis would treat two `raise` statements as two distinct failures.

    try:
        with suppress(_CaseFailedError), _ignore_local_constants():
            run_generated_case()
    except Flaky:
        if deadline is None:  # Otherwise a case failed once and then passed, which is still a failure.
            raise
    finally:
        random_state.restore_state()


def _replace_last_failure(runner: ClaimRunner, case: Any) -> bool:
    """If `case` fails in the same way as the last recorded case, replace that one and return True."""
    result = runner.run_case(case)
    is_same_failure = result.failure_key == runner.results[-1].failure_key
    if is_same_failure:
        runner.results[-1] = result
    return is_same_failure
