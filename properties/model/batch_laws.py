"""The output for a sample depends neither on the size of its batch nor on the other samples."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from fnocheck.core.arrays import Array
from fnocheck.core.causes import Cause
from fnocheck.core.errors import ViolationError

from ..engine.interface import call
from ..engine.measurements import Inequality
from ..engine.protocols.models import SupportsModel
from .calls import cache_by_subject, create_small_inputs, is_finite, run_model, select_small_grid
from .law_support import (
    compare_outputs,
    compute_noise_tolerances,
    convert_crash,
    declare_law,
    list_shapes,
    locate_first_change,
    require_repeatable,
)

MAX_BATCH_SIZE = 3


@dataclass(frozen=True)
class BatchCase:
    """A batch of `batch_size` samples.

    Attributes:
        batch_size: the number of samples.
        amplitude: if None, the samples are compared with themselves in batches of the example's size. Otherwise the
            other samples are replaced by new ones, times this factor. A large factor shows a weak dependence.
    """

    batch_size: int
    amplitude: float | None = None


@declare_law(
    "batch",
    Cause.BATCH,
    "In evaluation mode, a sample has the same output in batches of one, two and three and of the example's size, "
    "whatever the other samples are.",
    pinned=(*(BatchCase(size + 1) for size in range(MAX_BATCH_SIZE)), BatchCase(3, 1.0), BatchCase(2, 4096.0)),
)
def check_batch(subject: SupportsModel, case: BatchCase) -> Iterator[Inequality]:
    example_size = subject.layout.batch_size
    if example_size is None:
        raise NotImplementedError("the example has no batch axis")
    _require_dependence(subject)
    try:
        if case.amplitude is None:
            yield from _compare_batch_sizes(subject, case.batch_size, example_size)
        else:
            yield from _replace_other_samples(subject, case.batch_size, example_size, case.amplitude)
    except ViolationError:
        require_repeatable(subject)
        raise


@cache_by_subject
def _require_dependence(subject: SupportsModel) -> None:
    """Skip the case if the output is constant, as after a last layer of zeros, since every batch then agrees."""
    first, second = (run_model(subject, create_small_inputs(subject, seed)) for seed in range(2))
    if all(map(np.array_equal, first, second)):
        raise NotImplementedError("the output does not depend on the input")


def _select_samples(subject: SupportsModel, inputs: Sequence[Array], sample_indices: list[int]) -> list[Array]:
    layouts = subject.layout.inputs
    return [layout.select_samples(array, sample_indices) for layout, array in zip(layouts, inputs, strict=True)]


def _find_sample_axes(subject: SupportsModel) -> list[int | None]:
    """Return for each output the axis with one entry for each sample, or None if it has no such axis."""
    return [
        axis if (axis := layout.batch_axis) is not None and layout.shape[axis] == subject.layout.batch_size else None
        for layout in subject.layout.outputs
    ]


def _select_ranks(activation: Array, reference: Array) -> tuple[Array, Array]:
    return np.asarray(activation.ndim), np.asarray(reference.ndim)


def _compare_batch_sizes(subject: SupportsModel, batch_size: int, example_size: int) -> Iterator[Inequality]:
    sample_count = max(example_size, MAX_BATCH_SIZE)
    samples = subject.create_inputs(sample_count, select_small_grid(subject))
    # Each sample changes its position too.
    sample_indices = [sample_count - 1, *range(batch_size - 1)]
    inputs = _select_samples(subject, samples, sample_indices)
    starts = {index: index - index % example_size for index in sample_indices}
    reference_inputs = {
        start: _select_samples(subject, samples, [(start + offset) % sample_count for offset in range(example_size)])
        for start in starts.values()
    }
    reference_outputs = {start: run_model(subject, arrays) for start, arrays in reference_inputs.items()}
    first_inputs = reference_inputs[starts[sample_indices[0]]]
    first_outputs = reference_outputs[starts[sample_indices[0]]]
    axes = _find_sample_axes(subject)

    def create_script(tolerance: float) -> str | None:
        return subject.create_script(
            "batch",
            input_axes=[layout.batch_axis for layout in subject.layout.inputs],
            output_axes=axes,
            shapes=list_shapes(first_inputs),
            batch_size=batch_size,
            tolerance=tolerance,
        )

    def select_first_sample(activation: Array, reference: Array) -> tuple[Array, Array] | None:
        if reference.shape[:1] != (example_size,) or (
            activation.shape == reference.shape and batch_size != example_size
        ):
            return None
        return activation[0], reference[sample_indices[0] % example_size]

    def locate_change() -> str:
        return locate_first_change(subject, [(inputs, 0), (first_inputs, 0)], select_first_sample)

    try:
        with convert_crash(f"a batch of {batch_size}", lambda text: ViolationError(text, script=create_script(0))):
            actual = call(subject, subject.run_model, inputs)
    except NotImplementedError as rejection:
        # A module's own validation also rejects an array from which an earlier `squeeze` has removed the batch axis.
        if location := locate_first_change(subject, [(inputs, 0), (first_inputs, 0)], _select_ranks):
            raise ViolationError(f"{rejection}, after it has lost an axis{location}", script=create_script(0)) from None
        raise
    description = f"in a batch of {batch_size} instead of {example_size}"
    if batch_size == example_size:
        description = f"in another batch of {batch_size}"
    if [output.ndim for output in actual] != [output.ndim for output in first_outputs]:
        message = (
            f"{description}, the outputs have shapes {list_shapes(actual)} instead of {list_shapes(first_outputs)}"
        )
        raise ViolationError(message + locate_change(), script=create_script(0))
    if all(axis is None for axis in axes):
        if batch_size != example_size and list_shapes(actual) == list_shapes(first_outputs):
            message = f"{description}, the outputs keep their shapes {list_shapes(actual)}, so they have no batch axis"
            raise ViolationError(message, script=create_script(0))
        raise NotImplementedError("no axis of the output has one entry for each sample")
    expected = [
        actual[output_index]  # An output for the whole batch, such as a loss, is a design.
        if axis is None
        else np.stack(
            [
                reference_outputs[starts[index]][output_index].take(index % example_size, axis)
                for index in sample_indices
            ],
            axis,
        )
        for output_index, axis in enumerate(axes)
    ]
    if not is_finite(expected):
        raise NotImplementedError("the model has no finite output on random inputs within the range of the example")
    yield from compare_outputs(
        subject,
        description,
        actual,
        expected,
        lambda: compute_noise_tolerances(subject, first_inputs),
        create_script,
        locate_change,
    )


def _replace_other_samples(
    subject: SupportsModel, batch_size: int, example_size: int, amplitude: float
) -> Iterator[Inequality]:
    grid = select_small_grid(subject)
    try:
        run_model(subject, subject.create_inputs(batch_size, grid))
    except Exception:  # Another case reports this batch size.
        batch_size = example_size
    inputs = subject.create_inputs(batch_size, grid)
    axes = _find_sample_axes(subject)
    if batch_size == 1 or all(axis is None for axis in axes):
        raise NotImplementedError("the model has no output with several samples")
    outputs = run_model(subject, inputs)
    for sample_index in (0, batch_size - 1):
        yield from _compare_sample(subject, inputs, outputs, sample_index, amplitude)


def _compare_sample(
    subject: SupportsModel, inputs: list[Array], outputs: list[Array], sample_index: int, amplitude: float
) -> Iterator[Inequality]:
    layout = subject.layout
    axes = _find_sample_axes(subject)
    batch_size = len(inputs[layout.field_index])
    changed_inputs = subject.create_inputs(batch_size, select_small_grid(subject), seed=1)
    changed_inputs[layout.field_index] *= np.asarray(amplitude).astype(inputs[layout.field_index].dtype)
    for array_layout, changed, original in zip(layout.inputs, changed_inputs, inputs, strict=True):
        index = ... if array_layout.batch_axis is None else sample_index
        changed[index] = original[index]
    changed_outputs = None
    with suppress(Exception):  # The model may reject an amplitude outside the example's range.
        changed_outputs = run_model(subject, changed_inputs)
    if changed_outputs is None or not is_finite(changed_outputs):
        raise NotImplementedError(f"the model has no finite output on {amplitude:g} times the example's amplitude")

    def select_sample(arrays: Sequence[Array]) -> list[Array]:
        return [
            np.zeros(0) if axis is None else array.take(sample_index, axis)
            for array, axis in zip(arrays, axes, strict=True)
        ]

    def compute_tolerances() -> list[float]:
        # cuFFT transforms two real signals as one complex signal, so a large sample adds its rounding error to another.
        return compute_noise_tolerances(subject, inputs if subject.device == "cpu" else changed_inputs)

    def select_activation(first: Array, second: Array) -> tuple[Array, Array] | None:
        return (first[sample_index], second[sample_index]) if first.shape[:1] == (batch_size,) else None

    yield from compare_outputs(
        subject,
        f"for sample {sample_index} of {batch_size}, when the other samples are replaced"
        + (f" by {amplitude:g} times larger ones" if amplitude != 1 else ""),
        select_sample(changed_outputs),
        select_sample(outputs),
        compute_tolerances,
        lambda tolerance: subject.create_script(
            "leak",
            input_axes=[array_layout.batch_axis for array_layout in layout.inputs],
            output_axes=axes,
            shapes=list_shapes(inputs),
            field_index=layout.field_index,
            sample_index=sample_index,
            amplitude=amplitude,
            tolerance=tolerance,
        ),
        lambda: locate_first_change(subject, [(changed_inputs, 0), (inputs, 0)], select_activation),
    )
