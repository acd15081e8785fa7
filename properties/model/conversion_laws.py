"""Saving and loading, casts, autocast, a move to another device and compilation keep the model's function."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import cast

from fnocheck.core.arrays import Array, sup
from fnocheck.core.causes import Cause
from fnocheck.core.errors import ViolationError

from ..engine.interface import call, has_capability
from ..engine.measurements import Inequality
from ..engine.protocols.models import (
    ReloadTarget,
    SupportsAutocast,
    SupportsModel,
    SupportsModelCast,
    SupportsModelCompilation,
    SupportsModelInstances,
    SupportsModelMove,
    SupportsModelSerialization,
    SupportsTracing,
)
from .calls import ModelFunction, create_small_inputs, run_model
from .differentiation import format_names
from .discovery import get_discovery
from .law_support import (
    NOISE_FACTOR,
    SeedCase,
    compare_outputs,
    compute_noise_tolerances,
    convert_crash,
    declare_law,
    measure_difference,
    measure_variation,
    require_repeatable,
    run_new_copy,
)
from .operator_weights import find_unsaved_weights

CONSTANT_TOLERANCE = 2.0**-12
"""The relative error of a constant such as sin(1000 t) in float32, which no step of the input shows."""

FLOAT32_EPSILON = 2.0**-23
BFLOAT16_EPSILON = 2.0**-7


@dataclass(frozen=True)
class ReloadCase:
    """The state is loaded into a newly built instance if `is_rebuilt`, and otherwise into one that has been used."""

    is_rebuilt: bool


@dataclass(frozen=True)
class CastCase:
    """A cast to the precision that the model does not have, and back if `is_round_trip`."""

    is_round_trip: bool


def _prepare_comparison(subject: SupportsModel, seed: int = 0) -> tuple[list[Array], list[Array]]:
    """Return inputs and the outputs of the unconverted model."""
    inputs = create_small_inputs(subject, seed)
    require_repeatable(subject)
    if has_capability(subject, "create_instance"):  # The state of earlier calls is model.state's concern.
        return inputs, run_new_copy(cast(SupportsModelInstances, subject), inputs)
    return inputs, run_model(subject, inputs)


def _compute_conversion_tolerances(
    subject: SupportsModel, inputs: Sequence[Array], outputs: Sequence[Array], run: ModelFunction | None = None
) -> list[float]:
    """Return the tolerances for other kernels or another precision, which also compute the constants otherwise."""
    return [
        max(tolerance, NOISE_FACTOR * FLOAT32_EPSILON * sup(output)) + CONSTANT_TOLERANCE * measure_variation(output)
        if tolerance
        else 0.0
        for tolerance, output in zip(compute_noise_tolerances(subject, inputs, run), outputs, strict=True)
    ]


@declare_law(
    "serialization",
    Cause.STATE,
    "Another instance that loads the model's saved state has the same output.",
    ("run_reloaded", "find_unsaved_arrays"),
    pinned=(ReloadCase(False), ReloadCase(True)),
)
def check_serialization(subject: SupportsModelSerialization, case: ReloadCase) -> Iterator[Inequality]:
    inputs, expected = _prepare_comparison(subject)
    unsaved_paths = subject.find_unsaved_arrays()
    # Without unsaved arrays, a new instance equals a copy that has not run, and building one may take long.
    if case.is_rebuilt and unsaved_paths and not has_capability(subject, "create_model"):
        if has_capability(subject, "trace_model"):
            trace = get_discovery(cast(SupportsTracing, subject)).example
            if paths := find_unsaved_weights(trace, unsaved_paths):
                message = f"the saved state lacks the random weights {format_names(paths)} of a spectral operator"
                raise ViolationError(message, script=subject.create_script("rebuild", names=paths))
        raise NotImplementedError(
            f"the saved state lacks {format_names(unsaved_paths)}. Whether a new instance has the same values is "
            "checked only by `fnocheck check`, whose target builds one"
        )
    target: ReloadTarget = "used" if not case.is_rebuilt else "rebuilt" if unsaved_paths else "unused"

    def create_script(tolerance: float) -> str | None:
        if case.is_rebuilt:
            return subject.create_script("rebuild", names=unsaved_paths)
        return subject.create_script("reload", tolerance=tolerance)

    instance = "a new instance" if case.is_rebuilt else "an instance that has run with other weights"
    with convert_crash(
        f"loading its state into {instance}", lambda text: ViolationError(text, script=create_script(0.0))
    ):
        actual = call(subject, subject.run_reloaded, inputs, target)
    yield from compare_outputs(
        subject,
        f"after loading the state into {instance}",
        actual,
        expected,
        lambda: compute_noise_tolerances(subject, inputs),
        create_script,
        lambda: f". The saved state lacks {format_names(unsaved_paths)}" if unsaved_paths else "",
    )


@declare_law(
    "cast",
    Cause.CAST,
    "A cast between float32 and float64, and the cast back, keep the output to the accuracy of float32.",
    ("run_cast",),
    hypotheses="The cast includes the complex weights. The model runs in both precisions.",
    pinned=(CastCase(False), CastCase(True)),
)
def check_cast(subject: SupportsModelCast, case: CastCase) -> Iterator[Inequality]:
    inputs, expected = _prepare_comparison(subject)
    other_dtype = "float64" if subject.dtype == "float32" else "float32"
    dtypes = [other_dtype, subject.dtype] if case.is_round_trip else [other_dtype]
    description = f"a cast to {' and back to '.join(dtypes)}"

    def create_script(tolerance: float) -> str | None:
        return subject.create_script("cast", dtype_names=dtypes, tolerance=tolerance)

    def compute_tolerances() -> list[float]:
        run = (
            None if subject.dtype == "float32" else lambda arrays: call(subject, subject.run_cast, arrays, ["float32"])
        )
        return _compute_conversion_tolerances(subject, inputs, expected, run)

    with convert_crash(description, lambda text: NotImplementedError(f"the model's code fixes its precision: {text}")):
        actual = call(subject, subject.run_cast, inputs, dtypes)
    yield from compare_outputs(subject, f"after {description}", actual, expected, compute_tolerances, create_script)


@declare_law(
    "autocast",
    Cause.AUTOCAST,
    "Under autocast, the output is right to the accuracy of bfloat16. Code that disables autocast casts its input.",
    ("run_autocast",),
    hypotheses="torch has a kernel for each operation that the model leaves to autocast.",
)
def check_autocast(subject: SupportsAutocast, case: SeedCase) -> Iterator[Inequality]:
    inputs, expected = _prepare_comparison(subject, case.seed)
    with convert_crash(
        "autocast", lambda message: NotImplementedError(f"an operation does not support bfloat16: {message}")
    ):
        actual = call(subject, subject.run_autocast, inputs, False)

    def compute_tolerances() -> list[float]:
        dithered = call(subject, subject.run_autocast, inputs, True)
        return [
            NOISE_FACTOR * measure_difference(dithered_output, output) + BFLOAT16_EPSILON * sup(expected_output)
            if output.size
            else 0.0
            for dithered_output, output, expected_output in zip(dithered, actual, expected, strict=True)
        ]

    if any(output.dtype.kind not in "fc" for output in expected):
        raise NotImplementedError("the model has an integer output, which rounding may change arbitrarily")
    yield from compare_outputs(
        subject,
        "under bfloat16 autocast",
        actual,
        expected,
        compute_tolerances,
        lambda tolerance: subject.create_script("autocast", tolerance=tolerance),
    )


@declare_law(
    "device",
    Cause.DEVICE,
    "The model has the same output after it is moved to the CPU and after it is moved to the GPU.",
    ("run_moved",),
    cuda=True,
)
def check_device(subject: SupportsModelMove, case: SeedCase) -> Iterator[Inequality]:
    inputs, expected = _prepare_comparison(subject, case.seed)
    devices = ["cpu", subject.device]

    def create_script(tolerance: float) -> str | None:
        return subject.create_script("device", devices=devices, tolerance=tolerance)

    for device in devices:
        with convert_crash(f"a move to {device}", lambda message: ViolationError(message, script=create_script(0.0))):
            actual = call(subject, subject.run_moved, inputs, device)
        yield from compare_outputs(
            subject,
            f"on {device}",
            actual,
            expected,
            lambda: _compute_conversion_tolerances(subject, inputs, expected),
            create_script,
        )


def _compare_compiled(subject: SupportsModelCompilation, seed: int, generates_code: bool) -> Iterator[Inequality]:
    """Compare two calls, since a value that the compiler has frozen into the graph is right in the first."""
    first_inputs, _ = _prepare_comparison(subject, seed)
    calls = [first_inputs, create_small_inputs(subject, seed + 1)]
    with convert_crash("compilation", lambda message: NotImplementedError(f"the compiler fails: {message}")):
        compiled_outputs = call(subject, subject.run_compiled, calls, generates_code)
    for index, (inputs, actual) in enumerate(zip(calls, compiled_outputs, strict=True)):
        expected = run_model(subject, inputs)
        yield from compare_outputs(
            subject,
            f"in call {index + 1} of the compiled model",
            actual,
            expected,
            partial(_compute_conversion_tolerances, subject, inputs, expected),
            lambda tolerance: subject.create_script("compile", generates_code=generates_code, tolerance=tolerance),
        )


@declare_law(
    "compile",
    Cause.COMPILED,
    "The graph that the compiler captures has the same output as the eager model, with the eager kernels.",
    ("run_compiled",),
)
def check_compile(subject: SupportsModelCompilation, case: SeedCase) -> Iterator[Inequality]:
    return _compare_compiled(subject, case.seed, generates_code=False)


@declare_law(
    "inductor",
    Cause.COMPILED,
    "The code that the compiler generates has the same output as the eager model.",
    ("run_compiled",),
    profile="ci",
)
def check_inductor(subject: SupportsModelCompilation, case: SeedCase) -> Iterator[Inequality]:
    return _compare_compiled(subject, case.seed, generates_code=True)
