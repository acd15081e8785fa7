"""A call leaves its input and the model unchanged, and its output depends on nothing but the input."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fnocheck.core.arrays import Array, Shape
from fnocheck.core.causes import Cause
from fnocheck.core.errors import ViolationError

from ..engine.interface import call
from ..engine.measurements import Equality, Inequality
from ..engine.protocols.models import SupportsInputWrites, SupportsModelInstances
from .calls import create_small_inputs, describe_shapes, is_finite, select_small_grid
from .law_support import (
    SeedCase,
    compare_outputs,
    compute_repetition_tolerances,
    convert_crash,
    declare_law,
    list_shapes,
    locate_first_change,
    run_new_copy,
)

REPETITION_COUNT = 4

RANDOM_REPETITION_COUNT = 64
"""For a model that draws random numbers. An event with probability 0.1 then occurs with probability 0.999."""


@dataclass(frozen=True)
class ModeCase:
    """A call in training or in evaluation mode."""

    is_training: bool


@dataclass(frozen=True)
class HistoryCase:
    """Two calls whose inputs differ by `change`, which a cache with an incomplete key overlooks.

    The change "none" repeats the shapes, and inspects the model's arrays instead of its output.
    """

    change: Literal["none", "values", "batch", "first_axis", "last_axis", "parity", "transposition"]


@declare_law(
    "input",
    Cause.INPUT_CHANGED,
    "A call does not modify its arguments, in evaluation or in training mode.",
    ("find_input_write",),
    kind="identity",
    pinned=(ModeCase(False), ModeCase(True)),
)
def check_input(subject: SupportsInputWrites, case: ModeCase) -> Iterator[Equality]:
    mode = "training" if case.is_training else "evaluation"
    inputs = create_small_inputs(subject, grid=subject.layout.grid)
    with convert_crash(f"an input in {mode} mode", NotImplementedError):
        write = call(subject, subject.find_input_write, inputs, case.is_training)
    if write is not None:
        path, location = write
        script = subject.create_script("input", is_training=case.is_training)
        raise ViolationError(f"in {mode} mode, example_input{path} is modified {location}", script=script)
    yield Equality(f"the modified input in {mode} mode", write, None)


@declare_law(
    "determinism",
    Cause.RANDOM,
    "In evaluation mode, repeated calls on one input agree, whatever the state of the random generators.",
    ("create_instance",),
)
def check_determinism(subject: SupportsModelInstances, case: SeedCase) -> Iterator[Inequality]:
    inputs = create_small_inputs(subject, case.seed)
    instance = subject.create_instance()
    expected = call(subject, instance.run, inputs, 0)
    for seed in range(1, RANDOM_REPETITION_COUNT if instance.draws_random_numbers else REPETITION_COUNT):
        yield from compare_outputs(
            subject,
            f"in call {seed + 1} on the same input in evaluation mode",
            call(subject, instance.run, inputs, seed),
            expected,
            lambda: compute_repetition_tolerances(subject, inputs),
            lambda tolerance: subject.create_script("determinism", tolerance=tolerance),
            lambda seed=seed: locate_first_change(subject, [(inputs, 0), (inputs, seed)]),  # type: ignore[misc]
        )


@declare_law(
    "state",
    Cause.HISTORY,
    "In evaluation mode, a call changes neither the model's saved state, nor an earlier output, nor a later output. "
    "A cache is allowed if its key is complete.",
    ("create_instance",),
    pinned=tuple(
        HistoryCase(change)
        for change in ("none", "values", "batch", "first_axis", "last_axis", "parity", "transposition")
    ),
)
def check_state(subject: SupportsModelInstances, case: HistoryCase) -> Iterator[Inequality | Equality]:
    if case.change == "none":
        yield from _inspect_state(subject)
        return
    first_inputs, inputs, factors = _create_call_sequence(subject, case)
    instance = subject.create_instance()
    with convert_crash(f"inputs of shape {describe_shapes(inputs)}", NotImplementedError):
        expected = run_new_copy(subject, inputs)
        call(subject, instance.run, first_inputs)
    if not is_finite(expected):
        raise NotImplementedError(f"the model has no finite output on inputs of shape {describe_shapes(inputs)}")

    def create_script(tolerance: float) -> str | None:
        shapes = {"first_shapes": list_shapes(first_inputs), "shapes": list_shapes(inputs)}
        return subject.create_script("history", **shapes, factors=factors, tolerance=tolerance)

    description = (
        f"inputs of shape {describe_shapes(inputs)} after a call on other ones of shape {describe_shapes(first_inputs)}"
    )
    with convert_crash(description, lambda message: ViolationError(message, script=create_script(0.0))):
        actual = call(subject, instance.run, inputs)
    yield from compare_outputs(
        subject,
        f"on {description}",
        actual,
        expected,
        lambda: compute_repetition_tolerances(subject, inputs),
        create_script,
        lambda: _describe_new_arrays(subject.create_instance().count_arrays(), instance.count_arrays()),
    )


def _describe_new_arrays(counts: dict[str, int], later_counts: dict[str, int]) -> str:
    paths = [repr(path) for path, count in later_counts.items() if count > counts.get(path, 0)]
    return f". The calls have stored arrays in {', '.join(paths[:4])}" if paths else ""


def _create_call_sequence(
    subject: SupportsModelInstances, case: HistoryCase
) -> tuple[list[Array], list[Array], list[float]]:
    """Return the inputs of both calls, and the factor that the second call applies to each input."""
    layout = subject.layout
    grid = select_small_grid(subject)
    if (case.change == "batch" and layout.batch_size is None) or (case.change != "values" and not grid):
        raise NotImplementedError("the example has no axis whose size could change")
    first_grid: Shape = (2 * grid[0], *grid[1:]) if case.change == "transposition" else grid
    grids = {
        "first_axis": tuple(2 * size if axis == 0 else size for axis, size in enumerate(grid)),
        "last_axis": tuple(2 * size if axis == len(grid) - 1 else size for axis, size in enumerate(grid)),
        "parity": tuple(
            size ^ 1 if axis == len(grid) - 1 else size for axis, size in enumerate(grid)
        ),  # same rfft size
        "transposition": first_grid[::-1],
    }
    first_inputs = create_small_inputs(subject, 0, first_grid)
    inputs = create_small_inputs(subject, 1, grids.get(case.change, grid))
    if case.change == "batch":
        inputs = subject.create_inputs(len(inputs[layout.field_index]) + 1, grid, 1)
    # A number that all samples share, such as a time step, may also be part of a cache's key.
    factors = [
        0.75 if case.change == "values" and array.dtype.kind == "f" and not array_layout.spatial_axes else 1
        for array, array_layout in zip(inputs, layout.inputs, strict=True)
    ]
    return (
        first_inputs,
        [np.asarray(array * factor, array.dtype) for array, factor in zip(inputs, factors, strict=True)],
        factors,
    )


def _inspect_state(subject: SupportsModelInstances) -> Iterator[Equality]:
    """Check that calls change no saved array, no earlier output and no count of held arrays.

    The first call may give a buffer another shape, or replace its zeros or integers, which is how a cache is filled.
    """
    instance = subject.create_instance()
    state = {name: array for name, array in instance.read_state().items() if array.dtype.kind in "fc" and array.any()}
    counts = []
    for call_index in range(4):  # The last two calls have the same input, so not even a cache of results grows.
        call(subject, instance.run, create_small_inputs(subject, min(call_index, 2)))
        if (path := instance.find_overwritten_output()) is not None:
            message = f"a call overwrites the output{path} of the previous call, so the two share memory"
            raise ViolationError(message, Cause.OUTPUT_CHANGED, subject.create_script("overwrite"))
        later_state = instance.read_state()
        for name, array in state.items():
            later_array = later_state.get(name, array)
            if (call_index or later_array.shape == array.shape) and not np.array_equal(array, later_array, True):
                script = subject.create_script("state", name=name, warm_up_count=call_index)
                raise ViolationError(f"a call in evaluation mode changes {name!r}", Cause.WEIGHTS_CHANGED, script)
        state = later_state
        counts.append(instance.count_arrays())
    growing_paths = [path for path, count in counts[-1].items() if count > counts[-2].get(path, 0)]
    if growing_paths:
        message = f"each call in evaluation mode adds an array to {growing_paths[0]!r}"
        raise ViolationError(message, script=subject.create_script("growth", name=growing_paths[0]))
    yield Equality("the attributes that grow with each call", growing_paths, [])
