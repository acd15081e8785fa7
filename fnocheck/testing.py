"""A pytest decorator that runs each claim as a test in the user's own suite."""

import inspect
import os
import re
import sys
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import pytest

from .properties.engine.claim import Claim, Subject
from .properties.engine.evidence import Evidence, Status
from .properties.engine.interface import PRIMARY_METHODS, has_capability
from .properties.engine.known_failures import KnownFailure, read_known_failures
from .properties.options import Options, Profile
from .pytest_state import CheckState
from .reports.faults import format_faults, group_faults
from .reports.plan import KnownFile
from .runner.execution import run_planned_claim
from .runner.in_process_session import InProcessSession
from .runner.model_targets import ModelTarget, create_options, is_export_path, validate_target
from .runner.planning import create_model_plan, get_available_claims
from .runner.shared_session import SharedSession
from .runner.subject_loader import format_subject_name, import_subject, instantiate_subject


@dataclass(kw_only=True)
class Check(CheckState):
    """The `check` argument of a test. A call runs `claim`, and fails, skips or xfails the test unless it passes."""

    claim: Claim
    options: Options
    known_failures: tuple[KnownFailure, ...]

    def __call__(self, subject: Subject) -> None:
        __tracebackhide__ = True
        evidence = self._run_claim(subject, replace(self.options, **self.overrides))
        self.results.append(evidence.model_dump_json())
        if evidence.status in (Status.UNSUPPORTED, Status.NOT_RUN):
            pytest.skip(f"{evidence.status}: {evidence.message}")
        if evidence.status == Status.KNOWN:
            pytest.xfail("; ".join(fault.headline for fault in group_faults([evidence])))
        if evidence.status != Status.PASS:
            pytest.fail("\n".join(format_faults(group_faults([evidence]), has_scripts=True)), pytrace=False)

    def _run_claim(self, subject: Subject, options: Options) -> Evidence:
        return run_planned_claim(self.claim, subject, options, self.known_failures)

    def __repr__(self) -> str:
        return f"<check of {self.claim.id}>"


@dataclass(kw_only=True)
class ModelCheck(Check):
    """A `Check` that runs its claim in a worker process, which consecutive tests of the same target share."""

    shared_session: SharedSession

    def _run_claim(self, subject: Subject, options: Options) -> Evidence:
        if not isinstance(subject, ModelTarget):
            raise ValueError(f"subject must be a ModelTarget, got {type(subject).__name__}")
        evidence, plan = self.shared_session.run_claim(subject, self.claim.id, options)
        self.final_plan = plan.model_dump_json()
        return evidence


def parametrize_with_claims(
    *subjects: Subject,
    claims: str | Sequence[str] = (),
    known: str | os.PathLike[str] | None = None,
    profile: Profile = "quick",
    seed: int = 0,
    device: str | None = None,
) -> pytest.MarkDecorator:
    """Parametrize a test with `(subject, check)` for each claim about each subject. It must call `check(subject)`.

    A relative path, in `known` or in a subject's name, is searched from the directory of the test's file upwards, so
    it does not depend on the directory in which pytest starts.

    Parameters:
        subjects: objects, classes, names in the syntax of `--subject`, or instances of `ModelTarget`; or one list of
            these. The name of a function that returns `(model, example_input)` stands for its `ModelTarget`.
        claims: one or more globs over claim ids. The default is every claim about the subject.
        known: the path of a known-failure file. A claim with only known failures is an xfail.
        profile: "quick", "ci" or "deep"; selects the number of generated cases. `--fnocheck-profile` overrides it.
        seed: the seed of the generated cases. `--fnocheck-seed` overrides it.
        device: "cpu", "cuda" or "cuda:N". The default is CUDA if it is available and the subject can use it.

    Returns:
        The `pytest.mark.parametrize` decorator.

    Raises:
        ValueError: if there is no subject, a subject cannot be loaded, or a pattern or known failure matches no claim.

    Examples:
        >>> import fnocheck
        >>> @fnocheck.parametrize_with_claims("control.direct_sums", claims="lattice.sums")
        ... def test_conformance(subject, check):
        ...     check(subject)
    """
    test_directory = Path(sys._getframe(1).f_globals.get("__file__", "test.py")).absolute().parent
    known_path = _locate_file(Path(known), test_directory) if known else None
    known_failures = read_known_failures(known_path) if known_path else ()
    patterns = [claims] if isinstance(claims, str) else list(claims)
    if len(subjects) == 1 and isinstance(subjects[0], list | tuple):
        subjects = tuple(subjects[0])
    parameters = []
    plans: dict[str, str] = {}
    for argument in subjects:
        subject, name = _load_subject(argument, test_directory)
        create_check: Callable[..., Check]
        if isinstance(subject, ModelTarget):
            validate_target(subject)
            plan = create_model_plan(create_options(subject, profile, seed), patterns, known_failures)
            create_check = partial(ModelCheck, shared_session=SharedSession(plan, device, known_failures))
        else:
            options = Options(subject=name, profile=profile, seed=seed)
            plan = InProcessSession(subject, options, device, known_failures).create_plan(patterns)
            create_check = Check
        if known_path:
            plan.known = KnownFile.from_entries(known_path, known_failures)
        label = _create_label(subject, plans)
        plans[label] = plan.model_dump_json()
        claims_by_id = get_available_claims(subject)
        for placeholder in plan.claims:
            claim = claims_by_id[placeholder.id]
            check = create_check(plans, claim=claim, options=plan.options, known_failures=known_failures)
            parameters.append(pytest.param(subject, check, id=f"fnocheck-{label}-{claim.id}"))
    if not parameters:  # pytest would skip the test
        raise ValueError("no claim applies: pass a subject, and patterns that match claims about it")
    return pytest.mark.parametrize(("subject", "check"), parameters)


def _locate_file(path: Path, test_directory: Path) -> Path:
    """Return the file nearest to `test_directory`; one in the working directory precedes any outside of it."""
    working_directory = Path.cwd()
    ancestors = [test_directory, *test_directory.parents]
    inner_ancestors = [directory for directory in ancestors if directory.is_relative_to(working_directory)]
    for directory in (test_directory, *inner_ancestors, working_directory, *ancestors):
        candidate = directory / path
        if candidate.is_file():
            is_inside = candidate.is_relative_to(working_directory)
            return candidate.relative_to(working_directory) if is_inside else candidate
    return path


def _load_subject(argument: Subject, test_directory: Path) -> tuple[Subject, str]:
    """Return the subject and its name for `--subject`."""
    if isinstance(argument, ModelTarget):
        model, candidate = (_locate_name(value, test_directory) for value in (argument.model, argument.candidate))
        target = replace(argument, model=model, candidate=candidate)
        return target, target.name
    if not isinstance(argument, str):
        subject = instantiate_subject(argument)
        return subject, format_subject_name(subject)
    name = _locate_name(argument, test_directory)
    subject = import_subject(name)
    is_factory = inspect.isfunction(subject) and not any(has_capability(subject, method) for method in PRIMARY_METHODS)
    return ModelTarget(name) if is_factory else subject, name


def _locate_name(value: Any, test_directory: Path) -> Any:
    """Return `value`, with the result of `_locate_file` for its file if it is a name or the path of an export."""
    if is_export_path(value):
        return str(_locate_file(Path(value), test_directory))
    file_name, _, attribute = value.rpartition(":") if isinstance(value, str) else ("", "", "")
    return f"{_locate_file(Path(file_name), test_directory)}:{attribute}" if file_name.endswith(".py") else value


def _create_label(subject: Subject, used_labels: Container[str]) -> str:
    """Return the class or function name, numbered if it is in use. It is ASCII, since pytest escapes other ids."""
    name = subject.name.rpartition(":")[2].strip("<>") if isinstance(subject, ModelTarget) else type(subject).__name__
    name = re.sub(r"\W", "_", name, flags=re.ASCII)
    labels = (f"{name}{number}" if number > 1 else name for number in count(1))
    return next(label for label in labels if label not in used_labels)
