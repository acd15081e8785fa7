"""The functions that run claims and return a `Report`. The command line calls them."""

import os
from collections.abc import Sequence
from typing import Any

from .properties.engine.claim import Subject
from .properties.options import BUILT_IN, Profile
from .pytest_state import record_report
from .reports.report import Report
from .runner.model_targets import ModelTarget
from .runner.report_directory import ReportDirectory
from .runner.run import run_check


def check_model(
    model: Any,
    example_input: Any = None,
    *,
    claims: str | Sequence[str] = (),
    profile: Profile = "quick",
    device: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
    timeout: float | None = None,
    known: str | os.PathLike[str] | None = None,
    shard: tuple[int, int] | None = None,
    output_directory: str | os.PathLike[str] | ReportDirectory | None = None,
    verbose: bool = False,
) -> Report:
    """Find the spectral operators of a model, and check their laws and those of the model, as `fnocheck check` does.

    The model runs only in worker processes. It, the example and the random state are not changed, and a model that
    hangs, crashes or returns NaN gives a report with the verdict `error`. The calling script needs no main guard.

    Parameters:
        model: a torch module, a JAX function or module, or the name "file.py:function" or "module:function" of a
            function without arguments that returns `(model, example_input)`.
        example_input: an array, a tuple of positional arguments or a dict of keyword arguments. It must be None if
            `model` is a name.
        claims: one or more globs over claim ids. The default is every claim about a model.
        profile: "quick", "ci" or "deep"; the longer profiles also run the slow claims, with longer timeouts.
        device: "cpu", "cuda" or "cuda:N". The default is CUDA if it is available.
        seed: the random state in which a named function builds the model.
        jobs: the number of worker processes. The default is 2; CUDA is used from one.
        timeout: the maximum duration of one call in seconds. The default is 30 in the profile "quick" and otherwise
            300, or 50 times the duration of the example if that is longer.
        known: the path of a known-failure file.
        shard: `(index, count)`; runs the claims at the positions `index`, `index + count`, ..., counted from 1.
        output_directory: the directory for the report files and the failing cases. An earlier report in it is removed
            first. By default no report file is written.
        verbose: whether to print each result and the summary.

    Returns:
        The report. Its `exit_code` is 0 for a pass, 1 if a claim is violated, 2 for an error, and 3 if the run is
        inconclusive. A violated claim raises no exception until `assert_passed` is called.

    Raises:
        ValueError: if an argument is invalid, a named function cannot be loaded, a pattern or a known failure matches
            no claim, or `output_directory` is locked or has a report file that fnocheck did not write.
        OSError: if a file cannot be read or written.
        RunInterrupted: on a keyboard interrupt while the claims run, after the incomplete report is written.

    Examples:
        >>> import torch
        >>> import fnocheck
        >>> def smooth(x):
        ...     return torch.fft.irfft(torch.fft.rfft(x - x.mean())[..., :4], x.shape[-1])  # the mean spans the batch
        >>> fnocheck.check_model(smooth, torch.randn(1, 1, 16), claims="model.batch")
        <Report: fail (1 fail)>
    """
    target = ModelTarget(model, example_input)
    report = run_check(
        target,
        output_directory,
        verbose,
        claims=claims,
        profile=profile,
        device=device,
        seed=seed,
        jobs=jobs,
        timeout=timeout,
        known=known,
        shard=shard,
    )
    record_report(report)
    return report


def compare_models(
    reference: Any,
    candidate: Any,
    example_input: Any = None,
    *,
    claims: str | Sequence[str] = (),
    profile: Profile = "quick",
    device: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
    timeout: float | None = None,
    known: str | os.PathLike[str] | None = None,
    shard: tuple[int, int] | None = None,
    output_directory: str | os.PathLike[str] | ReportDirectory | None = None,
    verbose: bool = False,
) -> Report:
    """Check that a candidate computes the same function as a reference, as `fnocheck compare` does.

    The models are isolated as in `check_model`.

    Parameters:
        reference: a model or the name of a function, as for `check_model`.
        candidate: a model, the name of such a function, or the path of a `.pt2` or `.onnx` file.
        example_input: the arguments of both models. It must be None if `reference` is a name.
        claims: one or more globs over claim ids. The default is every claim of a comparison.
        profile: "quick", "ci" or "deep"; the longer profiles also run the slow claims, with longer timeouts.
        device: "cpu", "cuda" or "cuda:N". The default is CUDA if it is available.
        seed: the random state in which each named function builds its model.
        jobs: the number of worker processes. The default is 2; CUDA is used from one.
        timeout: the maximum duration of one call in seconds. The default is 30 in the profile "quick" and otherwise
            300, or 50 times the duration of the example if that is longer.
        known: the path of a known-failure file.
        shard: `(index, count)`; runs the claims at the positions `index`, `index + count`, ..., counted from 1.
        output_directory: the directory for the report files and the failing cases. An earlier report in it is removed
            first. By default no report file is written.
        verbose: whether to print each result and the summary.

    Returns:
        The report, as for `check_model`.

    Raises:
        ValueError: if `candidate` is None, and as for `check_model`.
        OSError: if a file cannot be read or written.
        RunInterrupted: on a keyboard interrupt while the claims run, after the incomplete report is written.

    Examples:
        >>> import torch
        >>> import fnocheck
        >>> model = torch.nn.Conv1d(1, 1, 1)
        >>> fnocheck.compare_models(model, lambda x: model(x).flip(-1), torch.randn(2, 1, 16)).verdict
        'fail'
    """
    if candidate is None:
        raise ValueError("candidate must be a model, the name of a function or the path of an export, got None")
    target = ModelTarget(reference, example_input, candidate=candidate)
    report = run_check(
        target,
        output_directory,
        verbose,
        claims=claims,
        profile=profile,
        device=device,
        seed=seed,
        jobs=jobs,
        timeout=timeout,
        known=known,
        shard=shard,
    )
    record_report(report)
    return report


def check_subject(
    subject: Subject = BUILT_IN,
    claims: str | Sequence[str] = (),
    *,
    profile: Profile = "quick",
    device: str | None = None,
    dtype: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
    timeout: float | None = None,
    known: str | os.PathLike[str] | None = None,
    shard: tuple[int, int] | None = None,
    mutants: str | os.PathLike[str] | None = None,
    output_directory: str | os.PathLike[str] | ReportDirectory | None = None,
    verbose: bool = False,
) -> Report:
    """Run claims on a subject and return the report, as `fnocheck run` does.

    A subject that is given by name is loaded only in worker processes, so a call that hangs or crashes is reported as
    an error of one claim. The calling script needs no main guard. A subject that is given as an object or a class runs
    serially in the calling process, without timeouts.

    Parameters:
        subject: an object, a class whose constructor needs no arguments, or a name: "builtin", the name of an adapter,
            "file.py:object", "module:object", or the id of a mutant or control.
        claims: one or more globs over claim ids. The default is every claim about the subject.
        profile: "quick", "ci" or "deep"; selects the number of generated cases and the timeouts.
        device: "cpu", "cuda" or "cuda:N". The default is CUDA if it is available and the subject can use it, but
            "builtin" then runs only the claims that require CUDA there.
        dtype: "float32" or "float64". The default is each of these that the subject has.
        seed: the seed of the generated cases.
        jobs: the number of worker processes, for a subject that is given by name. The default is one per CPU, up to 8.
        timeout: the maximum duration of one call in seconds, for a subject that is given by name. The default is 30 in
            the profile "quick" and otherwise 300.
        known: the path of a known-failure file.
        shard: `(index, count)`; runs the claims at the positions `index`, `index + count`, ..., counted from 1.
        mutants: the path of an output of `fnocheck mutants --json`, to include in the report.
        output_directory: the directory for the report files and the failing cases. An earlier report in it is removed
            first. By default no report file is written.
        verbose: whether to print each result and the summary.

    Returns:
        The report. Its `exit_code` is 0 for a pass, 1 if a claim is violated, 2 for an error, and 3 if the run is
        inconclusive. A violated claim raises no exception.

    Raises:
        ValueError: if an argument is invalid, the subject cannot be loaded, a pattern or a known failure matches no
            claim, or `output_directory` is locked or has a report file that fnocheck did not write.
        OSError: if a file cannot be read or written.
        RunInterrupted: on a keyboard interrupt while the claims run, after the incomplete report is written.

    Examples:
        >>> import fnocheck
        >>> subject = fnocheck.load_subject("lattice.bin_assigned_twice")  # has an injected fault
        >>> report = fnocheck.check_subject(subject, ["lattice.sums", "lattice.collisions"])
        >>> report.exit_code, report.status_summary
        (1, '1 fail, 1 pass')
    """
    return run_check(
        subject,
        output_directory,
        verbose,
        claims=claims,
        profile=profile,
        device=device,
        seed=seed,
        jobs=jobs,
        timeout=timeout,
        known=known,
        shard=shard,
        dtype=dtype,
        mutants=mutants,
    )
