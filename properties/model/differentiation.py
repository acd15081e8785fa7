"""What the laws about gradients and about the use of parameters share."""

from collections.abc import Sequence
from math import prod

import numpy as np

from fnocheck.core.arrays import Array, Shape

from ..engine.interface import call
from ..engine.protocols.models import DifferentiableModel, SupportsModelGradients
from .calls import cache_by_subject

MAX_NAME_COUNT = 6

GATE_SCALE = 0.1
"""The norm of each row that replaces a parameter of zeros."""


@cache_by_subject
def get_differentiable(
    subject: SupportsModelGradients, is_training: bool
) -> tuple[DifferentiableModel, dict[str, Array]]:
    """Return the model in one mode, and random values for its parameters that are zero.

    A zero-initialised gate makes the gradients behind it zero, whether or not they are computed correctly.
    """
    model = call(subject, subject.create_differentiable, is_training)
    generator = np.random.default_rng(0)
    point = {
        name: GATE_SCALE * (array.size // len(array) if array.ndim else 1) ** -0.5 * draw_like(array, generator)
        for name, array in model.parameters.items()
        if array.size and not array.any()
    }
    return model, point


def widen_inputs(model: DifferentiableModel, inputs: Sequence[Array]) -> list[Array]:
    """Return `inputs` in at least the precision of `model`."""
    return [array.astype(np.result_type(array, model.dtype)) if array.dtype.kind in "fc" else array for array in inputs]


def draw_like(array: Array, generator: np.random.Generator) -> Array:
    """Return an array with the shape and dtype of `array`, whose real components are uniform with variance 1."""
    component_count = 2 if array.dtype.kind == "c" else 1
    components = generator.uniform(-(3**0.5), 3**0.5, array.size * component_count)
    return np.asarray(components.view(complex if component_count == 2 else float).reshape(array.shape), array.dtype)


def draw_cotangents(outputs: Sequence[Array], generator: np.random.Generator) -> list[Array]:
    """Return a random cotangent for each output, divided by the output's scale so that none dominates."""
    return [
        draw_like(output, generator) / (compute_scale(output) or 1)
        if output.dtype.kind in "fc"
        else np.zeros(output.shape)
        for output in outputs
    ]


def preserve_statistics(direction: Array, field: Array, axes: Shape) -> Array:
    """Return the part of `direction` that, to first order, preserves the statistics of `field` over `axes`.

    These are the mean, the mean magnitude, the variance and both extrema.
    """
    last_axes = range(-len(axes), 0)
    arranged = np.moveaxis(direction, axes, last_axes)
    point_count = prod(field.shape[axis] for axis in axes)
    values = np.moveaxis(field, axes, last_axes).reshape(-1, point_count)
    extrema = [values == extremum(values, axis=1, keepdims=True) for extremum in (np.min, np.max)]
    gradients = np.stack([np.ones_like(values), np.sign(values), values, *extrema], axis=-1)
    steps = arranged.reshape(-1, point_count, 1)
    steps = steps - gradients @ (np.linalg.pinv(gradients) @ steps)
    return np.asarray(np.moveaxis(steps.reshape(arranged.shape), last_axes, axes))


def compute_scale(array: Array) -> float:
    """Return the root mean square of `array`."""
    return float(np.linalg.norm(array.ravel())) / float(np.sqrt(max(array.size, 1)))


def format_names(names: Sequence[str]) -> str:
    listed = ", ".join(repr(name) if " " not in name else name for name in names[:MAX_NAME_COUNT])
    return listed + (f" and {len(names) - MAX_NAME_COUNT} more" if len(names) > MAX_NAME_COUNT else "")
