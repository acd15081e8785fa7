"""What the laws of a whole model share: the fields of their claims, and the comparison of two lists of outputs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np

from fnocheck.core.arrays import Array, Shape, sup
from fnocheck.core.causes import Cause
from fnocheck.core.errors import NotRunError, ViolationError

from ..engine.claim import Check, Claim, claim
from ..engine.interface import call, has_capability
from ..engine.measurements import Inequality
from ..engine.protocols.models import SupportsActivations, SupportsModel, SupportsModelInstances
from ..engine.unsupported import is_deliberate_rejection
from ..families import Family
from .calls import (
    ModelFunction,
    cache_by_subject,
    create_small_inputs,
    describe_error,
    get_rounding_floor,
    measure_noise,
    skip_rejected,
)

NOISE_FACTOR = 8
"""The tolerance in measured rounding errors. Two correct evaluations differ by less than one such error."""

MAX_RELATIVE_NOISE = 2.0**-14
"""A larger relative change is not rounding. The limit matters where a model's own generator adds to the noise."""


@dataclass(frozen=True)
class SeedCase:
    """Random inputs like the example, which `seed` selects."""

    seed: int = 0


def declare_law(
    name: str, cause: Cause, statement: str, needs: tuple[str, ...] = (), **overrides: Any
) -> Callable[[Check], Claim]:
    """Return the decorator of the claim model.`name`. `overrides` replaces any other field of `Claim`."""
    fields: dict[str, Any] = {
        "family": Family.MODEL_LAWS,
        "kind": "agreement",
        "source": "The laws of a model",
        "hypotheses": "The inputs are random, with the layout and the range of the example.",
        "pinned": (SeedCase(),),
    }
    return claim(
        id=f"model.{name}", cause=cause, statement=statement, needs=("run_model", *needs), **fields | overrides
    )


@contextmanager
def convert_crash(description: str, create_exception: Callable[[str], Exception]) -> Iterator[None]:
    """Raise `create_exception(message)` if the model crashes. A deliberate rejection skips the case instead."""
    try:
        with skip_rejected(description):
            yield
    except (ViolationError, NotRunError):
        raise
    except Exception as error:
        if is_deliberate_rejection(error):
            raise
        raise create_exception(f"the model raises on {description}: {describe_error(error)}") from error


def compare_outputs(
    subject: SupportsModel,
    description: str,
    actual: Sequence[Array],
    expected: Sequence[Array],
    compute_tolerances: Callable[[], Sequence[float]],
    create_script: Callable[[float], str | None],
    locate_change: Callable[[], str] = str,
) -> Iterator[Inequality]:
    """Yield the difference of each output, or raise ViolationError with a script for the first that is too large.

    Parameters:
        subject: the model.
        description: says when `actual` was computed, such as "after a cast to float64".
        actual: the outputs under test.
        expected: the outputs that they must equal.
        compute_tolerances: returns one tolerance for each output. It is called only if two outputs differ.
        create_script: takes a tolerance.
        locate_change: returns the end of the message of a failure.
    """
    actual_shapes, expected_shapes = ([output.shape for output in outputs] for outputs in (actual, expected))
    if actual_shapes != expected_shapes:
        message = f"{description}, the outputs have shapes {actual_shapes}, expected {expected_shapes}"
        raise ViolationError(message, script=create_script(0.0))
    differences = [measure_difference(*pair) for pair in zip(actual, expected, strict=True)]
    tolerances = [get_rounding_floor(output) for output in expected]
    if not all(np.less_equal(differences, tolerances)):
        tolerances = list(compute_tolerances())
    for index, (difference, tolerance) in enumerate(zip(differences, tolerances, strict=True)):
        name = f"the output{subject.layout.outputs[index].path}"
        if not difference <= tolerance:
            change = f"changes by {difference:.3g}" if np.isfinite(difference) else "is not finite"
            raise ViolationError(
                f"{description}, {name} {change}; it varies by {measure_variation(expected[index]):.3g}, "
                f"and the tolerance is {tolerance:.3g}{locate_change()}",
                script=create_script(max(tolerances)),
            )
        yield Inequality(f"the change of {name} {description}", difference, tolerance)


def measure_difference(actual: Array, expected: Array) -> float:
    """Return the largest absolute difference, which is NaN if a value is."""
    return sup(actual.astype(complex) - expected) if actual.size else 0.0


def measure_variation(output: Array) -> float:
    """Return the largest deviation from the mean, which is the signal without a constant bias."""
    return sup(output - output.mean()) if output.size else 0.0


def compute_noise_tolerances(
    subject: SupportsModel, inputs: Sequence[Array], run: ModelFunction | None = None
) -> list[float]:
    """Return for each output the tolerance of two evaluations that differ only in the order of their operations."""
    return [NOISE_FACTOR * noise for noise in measure_noise(subject, inputs, run)]


def run_new_copy(subject: SupportsModelInstances, inputs: Sequence[Array]) -> list[Array]:
    return call(subject, subject.create_instance().run, inputs)


def compute_repetition_tolerances(subject: SupportsModelInstances, inputs: Sequence[Array]) -> list[float]:
    """Return the tolerances of two calls on `inputs`, which new copies measure so that no state counts as noise."""
    noise_tolerances = compute_noise_tolerances(subject, inputs, partial(run_new_copy, subject))
    return [
        min(tolerance, MAX_RELATIVE_NOISE * sup(output)) if tolerance else 0.0
        for tolerance, output in zip(noise_tolerances, run_new_copy(subject, inputs), strict=True)
    ]


def list_shapes(inputs: Sequence[Array]) -> list[Shape]:
    return [array.shape for array in inputs]


@cache_by_subject
def require_repeatable(subject: SupportsModel) -> None:
    """Skip the case if two calls disagree, since no two outputs can then be compared."""
    if not has_capability(subject, "create_instance"):
        return
    subject = cast(SupportsModelInstances, subject)
    inputs = create_small_inputs(subject)
    instance = subject.create_instance()
    first, second = (call(subject, instance.run, inputs, seed) for seed in (1, 2))
    differences = [measure_difference(*pair) for pair in zip(first, second, strict=True)]
    if any(differences) and any(np.greater(differences, compute_repetition_tolerances(subject, inputs))):
        raise NotImplementedError("two calls on one input disagree, which model.determinism reports")


def locate_first_change(
    subject: SupportsModel,
    calls: Sequence[tuple[Sequence[Array], int]],
    select_values: Callable[[Array, Array], tuple[Array, Array] | None] = lambda first, second: (first, second),
) -> str:
    """Return a clause that names the module in which two calls first differ, or "" if none can be named.

    Parameters:
        subject: the model.
        calls: the inputs and the seed of each of the two calls.
        select_values: returns the parts of two activations that must agree, or None if they cannot be compared.
    """
    if not has_capability(subject, "record_activations"):
        return ""
    with suppress(Exception):  # The law has failed, whether or not the change can be located.
        record = cast(SupportsActivations, subject).record_activations
        first_records, second_records = (call(subject, record, inputs, seed) for inputs, seed in calls)
        for (location, first), (_, second) in zip(first_records, second_records, strict=False):
            if (values := select_values(first, second)) is not None and (
                values[0].shape != values[1].shape
                or not measure_difference(*values) <= MAX_RELATIVE_NOISE * sup(values[1])
            ):
                return f". The change first appears {location}"
    return ""
