"""Finds the weights of operators that are plain tensors, and the blocks of their parameters that nothing reads."""

from collections.abc import Collection, Iterator

import numpy as np

from fnocheck.core.arrays import Array
from fnocheck.core.graph import NodeKind

from .operators import find_parameters
from .trace import Trace

MIN_WEIGHT_COUNT = 16

MIN_DISTINCT_FRACTION = 0.75
"""Random weights have distinct magnitudes. A table of wavenumbers repeats its own, because of its symmetries."""


def find_unsaved_weights(trace: Trace, unsaved_paths: Collection[str]) -> list[str]:
    """Return those of `unsaved_paths` that multiply a spectrum and hold random numbers, as only weights do."""
    graph = trace.graph
    weights = {index for operator in trace.operators.values() for index in operator.weights}
    paths = []
    for index in sorted(graph.find_ancestors(weights - graph.input_dependent)):
        node = graph.nodes[index]
        is_matrix = sum(size > 1 for size in node.shape) > 1 and node.size >= MIN_WEIGHT_COUNT
        if node.kind is NodeKind.CONSTANT and node.name in unsaved_paths and is_matrix:
            magnitudes = np.abs(graph.executor.get_value(index))
            if np.unique(magnitudes).size >= MIN_DISTINCT_FRACTION * node.size and _is_rough(magnitudes):
                paths.append(node.name)
    return paths


def _is_rough(magnitudes: Array) -> bool:
    """Return whether the values rise about as often as they fall on every axis, unlike those of a decaying filter."""
    rises = [np.diff(magnitudes, axis=axis) > 0 for axis, size in enumerate(magnitudes.shape) if size > 1]
    return all(1 / 8 < is_rising.mean() < 7 / 8 for is_rising in rises)


def list_weight_dimensions(trace: Trace) -> dict[str, int]:
    """Return by name, for each parameter that multiplies a spectrum, the number of axes of its operator."""
    return {
        trace.graph.nodes[index].name: len(operator.grid)
        for operator in trace.operators.values()
        for index in find_parameters(trace.graph, operator.weights)
    }


def list_unused_blocks(gradient: Array, dim: int) -> Iterator[str]:
    """Yield each block of a weight whose `gradient` is zero, as a suffix such as "[1]" or ".imag".

    A block is the real or the imaginary part, or an entry of a leading axis that stacks complete weights. Single modes
    are no blocks, since a mask may remove them. `dim` is the number of axes of modes.
    """
    blocks: dict[str, Array] = {}
    if np.iscomplexobj(gradient) and gradient.shape[-dim:] != (1,) * dim:  # The mean mode has only a real part.
        blocks |= {".real": gradient.real, ".imag": gradient.imag}
    elif gradient.ndim >= dim + 2 and gradient.shape[-1] == 2 and gradient.shape[-2] > 1:
        blocks |= {f"[..., {index}]": gradient[..., index] for index in range(2)}
    if gradient.ndim >= dim + 3 or (gradient.ndim == dim + 2 and len(gradient) == 2):
        blocks |= {f"[{index}]": block for index, block in enumerate(gradient)}
    yield from (suffix for suffix, block in blocks.items() if not block.any())
