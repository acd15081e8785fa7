"""Selects the grids on which a model is traced, and caches the traces and probes that its claims share."""

import weakref
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from math import ceil, lcm, prod
from typing import Literal

from fnocheck.core.arrays import Array, Shape

from ..engine.protocols.models import SupportsTracing
from ..engine.unsupported import is_deliberate_rejection
from .calls import describe_error
from .designs import DesignKind, describe_designs
from .operator_probe import OperatorProbe
from .operators import find_parameters, format_grid
from .trace import Trace

GridName = Literal["example", "base", "odd", "first_odd", "second_odd", "double", "seven", "five"]
"""The base grid is a small even grid that holds every window. The names of the others are in `Discovery.trace_case`."""

COARSE_SIZES = {"seven": 7, "five": 5}

MIN_BASE_SIZE = 8
MAX_ENLARGED_POINT_COUNT = 2**18
"""The example's grid is not enlarged beyond this size to hold a window."""

MAX_CACHED_ELEMENT_COUNT = 2**28

_INCREMENTS = {"odd": (1, 1), "first_odd": (3, 2), "second_odd": (2, 5)}
"""The points that are added to the base grid, alternately on its axes."""

_DISCOVERIES: weakref.WeakKeyDictionary[SupportsTracing, "Discovery"] = weakref.WeakKeyDictionary()


def get_discovery(subject: SupportsTracing) -> "Discovery":
    """Return the discovery of `subject`, which lives as long as the subject."""
    if subject not in _DISCOVERIES:
        _DISCOVERIES[subject] = Discovery(weakref.proxy(subject))
    return _DISCOVERIES[subject]


def trace_sample(subject: SupportsTracing, sample: Sequence[Array]) -> tuple[Trace, int | None]:
    """Return the trace of `sample` and the batch size 1, or that of the example and None if the model needs its batch.

    If the model raises on the example, so does this function.
    """
    trace = Trace(subject, sample)
    ranks = [len(trace.graph.nodes[index].shape) for index in trace.graph.outputs]
    expected_ranks = [len(output.shape) for output in subject.layout.outputs]  # `squeeze` removes an axis of size 1
    if not trace.graph.error and ranks == expected_ranks:
        return trace, 1
    trace = Trace(subject, subject.example_inputs)
    if trace.graph.error:
        raise trace.graph.error
    return trace, None


class Discovery:
    """The traces of one model.

    Attributes:
        subject: the model.
        batch_size: 1, or None if the model needs the batch size of its example.
        example: the trace on the example's grid.
    """

    def __init__(self, subject: SupportsTracing) -> None:
        self.subject = subject
        self.example, self.batch_size = trace_sample(subject, subject.create_inputs(1))
        self._traces = {self.example.grid: self.example}
        self._probes: dict[tuple[Shape, str, bool], OperatorProbe] = {}

    def trace_grid(self, grid: Shape) -> Trace:
        """Return the trace on `grid`. Its graph has an error if the model raised."""
        if grid not in self._traces:
            retained_grids = {self.example.grid, vars(self).get("base", self.example).grid}
            for other_grid in reversed([other for other in self._traces if other not in retained_grids]):
                if sum(trace.element_count for trace in self._traces.values()) > MAX_CACHED_ELEMENT_COUNT:
                    del self._traces[other_grid]
                    self._probes = {key: probe for key, probe in self._probes.items() if key[0] != other_grid}
            self._traces[grid] = Trace(self.subject, self.subject.create_inputs(self.batch_size, grid))
        return self._traces[grid]

    def get_probe(self, trace: Trace, name: str, is_perturbed: bool = False) -> OperatorProbe:
        """Return the probe of the operator `name`. Skip the case if `trace` lacks that operator."""
        if name not in trace.operators:
            raise NotImplementedError(f"on {format_grid(trace.grid)}, the model has no operator {name!r}")
        key = (trace.grid, name, is_perturbed)
        if key not in self._probes:
            self._probes[key] = OperatorProbe(trace, trace.operators[name], is_perturbed=is_perturbed)
        return self._probes[key]

    @cached_property
    def steps(self) -> Shape:
        """For each axis, the number by which a size must be divisible so that no stride leaves a remainder."""
        return tuple(map(self.example.compute_step, range(len(self.example.grid))))

    @cached_property
    def base(self) -> Trace:
        """The trace on a small even grid that holds every window, or else that on the example's grid."""
        operators = self.example.operators
        names = [name for name, operator in operators.items() if find_parameters(self.example.graph, operator.weights)]
        names = names or list(operators)
        for factor in (1, 2, 4):
            grid = tuple(factor * size for size in self.example.grid)
            if factor > 1 and prod(grid) > MAX_ENLARGED_POINT_COUNT:
                break
            trace = self.trace_grid(grid)
            if self._holds_windows(trace, names):
                small_trace = self.trace_grid(self._find_small_grid(trace, names))
                return small_trace if self._holds_windows(small_trace, names) else trace
        return self.example

    def _holds_windows(self, trace: Trace, names: list[str]) -> bool:
        if trace.graph.error or trace.operators.keys() != self.example.operators.keys():
            return False
        return all(self.get_probe(trace, name, is_perturbed=True).holds_window for name in names)

    def _find_small_grid(self, trace: Trace, names: list[str]) -> Shape:
        sizes = [min(size, MIN_BASE_SIZE) for size in trace.grid]
        for name in names:
            probe = self.get_probe(trace, name, is_perturbed=True)
            axes = zip(probe.operator.input_axes, probe.operator.output_axes, probe.max_frequencies, strict=True)
            for axis, output_axis, frequency in axes:
                if (index := trace.grid_indices.get(axis.label)) is not None:
                    sizes[index] = max(sizes[index], ceil((2 * frequency + 4) * max(axis.spacing, output_axis.spacing)))
        if len(set(trace.grid)) == 1:  # The model may require a square grid.
            sizes = [max(sizes)] * len(sizes)
        multiples = (lcm(2, step) for step in self.steps)
        return tuple(ceil(size / multiple) * multiple for size, multiple in zip(sizes, multiples, strict=True))

    def trace_case(self, name: GridName, is_divisible: bool = False) -> Trace:
        """Return the trace on the grid `name`, whose graph may have an error.

        "odd" adds a point to each axis of the base grid. "first_odd" and "second_odd" are not square, and have
        alternating parities. If `is_divisible`, the increments are multiplied by `steps`.
        """
        if name == "example":
            return self.example
        grid = self.base.grid
        if name in COARSE_SIZES:
            grid = (COARSE_SIZES[name],) * len(grid)
        elif name == "double":
            grid = tuple(2 * size for size in grid)
        elif name in _INCREMENTS:
            units = self.steps if is_divisible else (1,) * len(grid)
            grid = tuple(size + _INCREMENTS[name][axis % 2] * units[axis] for axis, size in enumerate(grid))
        return self.trace_grid(grid)

    def require_trace(self, name: GridName) -> Trace:
        """Return a complete trace for the grid `name`. Skip the case if the model does not run on such a grid."""
        trace = self.trace_case(name)
        if trace.graph.error:
            with suppress(NotImplementedError):
                return self.require_completion(self.trace_case(name, is_divisible=True))
        return self.require_completion(trace)

    def require_completion(self, trace: Trace) -> Trace:
        """Return `trace`, or skip the case if the model raised."""
        error = trace.graph.error
        if error is None:
            return trace
        if is_deliberate_rejection(error):
            raise NotImplementedError(f"the model rejects {format_grid(trace.grid)}: {describe_error(error)}")
        designs = self.example.select_designs(DesignKind.POSITION, DesignKind.RESAMPLING, DesignKind.SPATIAL_MIXING)
        reason = f". It has {describe_designs(designs)}" if designs else ""
        if max(trace.grid) < MIN_BASE_SIZE:
            reason = ". That is too few points for most windows"
        raise NotImplementedError(
            f"the model does not run on {format_grid(trace.grid)}: {describe_error(error)}{reason}"
        )
