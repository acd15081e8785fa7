"""The inputs on which two models are compared."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fnocheck.core.arrays import Array, Shape

from ..engine.protocols.model_pairs import SupportsComparison
from .calls import describe_shapes

MAX_POINT_COUNT = 2**18
"""The most points, over all samples, of an input that is several times as large as the example."""

MAX_BATCH_POINT_COUNT = 2**12


@dataclass(frozen=True)
class InputCase:
    """An input relative to the example.

    Attributes:
        values: "example" is the example itself. The others are white noise or smooth functions in its range.
        grid: on `axis` or on all axes, "other_parity" adds a point, and "finer" multiplies the size.
        axis: an index into the grid, or None for all axes.
        factor: the factor of "finer".
        batch_size: the number of samples, or None for the example's. If it equals the example's, 3 are added.
        amplitude: multiplies the main input, apart from coordinates.
    """

    values: Literal["example", "noise", "smooth"] = "noise"
    grid: Literal["example", "other_parity", "finer"] = "example"
    axis: int | None = None
    factor: int = 2
    batch_size: int | None = None
    amplitude: float = 1.0

    def find_grid(self, grid: Shape) -> Shape:
        """Return this case's grid for an example on `grid`."""
        sizes = list(grid)
        for axis in range(len(grid)) if self.axis is None else range(len(grid))[self.axis :][:1]:
            if self.grid == "finer":
                sizes[axis] *= self.factor
            elif self.grid == "other_parity":
                sizes[axis] += 1
        return tuple(sizes)

    def create_inputs(self, pair: SupportsComparison, keeps_batch_size: bool = False) -> list[Array]:
        """Return the arrays. Raise NotImplementedError if the case does not apply to the example.

        Unless `keeps_batch_size`, a large batch is reduced to one sample where the case does not concern the batch.
        """
        if self.values == "example":
            return pair.example_inputs
        layout = pair.layout
        if self.grid != "example" and not layout.grid:
            raise NotImplementedError("the reference has no spatial axis whose size can change")
        if self.batch_size is not None and layout.batch_size is None:
            raise NotImplementedError("the reference has no batch axis")
        grid = self.find_grid(layout.grid)
        batch_size = layout.batch_size
        if self.batch_size is not None:
            batch_size = self.batch_size + 3 * (self.batch_size == layout.batch_size)
        elif batch_size and not keeps_batch_size and batch_size * math.prod(grid) > MAX_BATCH_POINT_COUNT:
            batch_size = 1
        point_count = math.prod(grid) * (batch_size or 1)
        if point_count > max(MAX_POINT_COUNT, 4 * math.prod(layout.grid) * (layout.batch_size or 1)):
            raise NotImplementedError(f"{batch_size or 1} samples on the grid {grid} are too large to compare")
        inputs = pair.create_inputs(batch_size, grid, 0, self.values == "smooth")
        field = inputs[layout.field_index]
        if self.amplitude != 1 and field.dtype.kind in "fc":
            is_random = field != pair.create_inputs(batch_size, grid, 1)[layout.field_index]
            is_random = is_random.any(layout.field.spatial_axes, keepdims=True)
            inputs[layout.field_index] = np.where(is_random, self.amplitude * field, field)
        return inputs

    def describe(self, inputs: Sequence[Array]) -> str:
        if self.values == "example":
            return "the example"
        amplitude = f", scaled by {self.amplitude:g}" if self.amplitude != 1 else ""
        return (
            f"{'smooth' if self.values == 'smooth' else 'random'} inputs of shape {describe_shapes(inputs)}{amplitude}"
        )


@dataclass(frozen=True)
class ParameterCase(InputCase):
    """An input for the gradients of the parameters.

    Attributes:
        parameters: "matched" compares those that correspond. "others" is skipped, with the names of the others.
    """

    parameters: Literal["matched", "others"] = "matched"
