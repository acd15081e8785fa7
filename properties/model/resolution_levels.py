"""Runs a model on one smooth input at several resolutions, and retains what the claims compare."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import prod
from weakref import WeakKeyDictionary

import numpy as np

from fnocheck.core.arrays import Array, Shape, sup

from ..spectral.probe import FLOAT32_ROUNDOFF
from .designs import DesignKind
from .discovery import Discovery
from .operator_probe import OperatorProbe
from .operator_scripts import create_script
from .operators import compute_outer_scale, format_grid, format_module
from .trace import Trace

MAX_POINT_COUNT = 2**18
"""The largest grid of a refinement."""

ROUNDING_COUNT = 256
"""A variation of fewer roundings of float32 is attributed to rounding."""


@dataclass(frozen=True)
class Level:
    """What the claims retain of the trace of a smooth input on one grid.

    Attributes:
        grid: the grid.
        outputs: the arrays of the output.
        periods: by the name of an operator and the index of an axis, the extent that it transforms, in input points.
        magnitudes: by description, the root mean square of an operator's response or the maximum of a position table.
        expressions: by description, the code that computes the array that has this magnitude, also for "output".
        prologue: the script that defines the functions of `expressions`, or None.
    """

    grid: Shape
    outputs: list[Array]
    periods: dict[tuple[str, int], Fraction]
    magnitudes: dict[str, float]
    expressions: dict[str, str]
    prologue: str | None


_LEVELS: WeakKeyDictionary[Discovery, dict[Shape, Level | str]] = WeakKeyDictionary()


def _measure_level(discovery: Discovery, grid: Shape) -> Level:
    """Return the level of `grid`. Skip the case if the model does not run on it."""
    levels = _LEVELS.setdefault(discovery, {})
    if grid not in levels:
        if prod(grid) > MAX_POINT_COUNT:
            raise NotImplementedError(f"a refinement would need {format_grid(grid)}, more than {MAX_POINT_COUNT}")
        trace = Trace(discovery.subject, discovery.subject.create_inputs(discovery.batch_size, grid, smooth=True))
        try:
            levels[grid] = _summarise_trace(discovery.require_completion(trace))
        except NotImplementedError as error:
            levels[grid] = str(error)
    level = levels[grid]
    if isinstance(level, str):
        raise NotImplementedError(level)
    return level


def _summarise_trace(trace: Trace) -> Level:
    graph = trace.graph
    executor = graph.executor
    prologue = create_script(trace, "")

    def format_node(index: int, edits: dict[int, str] | None = None) -> str:
        return executor.format_evaluation(edits or {}, index) if prologue else ""

    periods = {}
    magnitudes: dict[str, float] = {}
    expressions = {"output": format_node(graph.outputs[0])}
    for design in trace.select_designs(DesignKind.POSITION):
        if design.table is not None:
            description = f"the position-dependent constant {len(magnitudes) + 1}, in {format_module(design.module)},"
            magnitudes[description] = sup(executor.get_value(design.table))
            expressions[description] = format_node(design.table)
    for operator in trace.operators.values():
        for axis in operator.input_axes:
            if axis.label in trace.grid_indices:
                periods[operator.name, trace.grid_indices[axis.label]] = axis.length
        expressions[operator.name] = format_node(operator.source)
        response = executor.get_value(operator.sink) - OperatorProbe(trace, operator).offset
        description = f"the output of {operator}"
        magnitudes[description] = _compute_rms(response) * abs(compute_outer_scale(graph, operator))
        expressions[description] = " - ".join(
            format_node(operator.sink, edits) for edits in ({}, {operator.source: "lambda x: 0 * x"})
        )
    outputs = [executor.get_value(index) for index in graph.outputs]
    if axes := trace.subject.layout.outputs[0].spatial_axes:
        variation = _compute_rms(outputs[0] - outputs[0].mean(axis=axes, keepdims=True))
        if variation > ROUNDING_COUNT * FLOAT32_ROUNDOFF * _compute_rms(outputs[0]):
            description = "the part of the root module's output that varies in space"
            magnitudes[description] = variation
            expressions[description] = f"(lambda y: y - y.mean({axes}, keepdims=True))({expressions['output']})"
    return Level(trace.grid, outputs, periods, magnitudes, expressions, prologue)


def _compute_rms(values: Array) -> float:
    return float(np.sqrt(np.mean(np.square(np.abs(values), dtype=float))))


def refine_grid(discovery: Discovery, grid: Shape, axis: int, factor: int) -> Level:
    """Return the level with `factor` times the points on `axis`, or on all axes if the model needs a square grid."""
    try:
        return _measure_level(discovery, (*grid[:axis], factor * grid[axis], *grid[axis + 1 :]))
    except NotImplementedError:
        return _measure_level(discovery, tuple(factor * size for size in grid))


def create_level_script(levels: Sequence[Level], description: str, body: str) -> str | None:
    """Return a script that defines `grids` and, for each, the array of `description` in `arrays`, before `body`."""
    arrays = "".join(f"    {level.expressions[description]},\n" for level in levels)
    grids = [level.grid for level in levels]
    return levels[0].prologue and f"{levels[0].prologue}grids = {grids}\narrays = [\n{arrays}]\n{body}\n"


def measure_change(coarse: Array, fine: Array) -> float:
    """Return the root mean square difference at the points of `coarse`, or NaN if `fine` lacks them."""
    if coarse.ndim != fine.ndim or any(
        size % max(other, 1) for size, other in zip(fine.shape, coarse.shape, strict=True)
    ):
        return float("nan")
    samples = fine[
        tuple(slice(None, None, size // other) for size, other in zip(fine.shape, coarse.shape, strict=True))
    ]
    return _compute_rms(samples - coarse)
