"""The claims that the model represents one operator between functions, whatever the resolution."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from math import ceil, lcm, log2, prod

import numpy as np

from fnocheck.core.arrays import Shape, sup
from fnocheck.core.causes import Cause
from fnocheck.core.errors import ViolationError

from ..engine.claim import claim
from ..engine.measurements import Inequality
from ..engine.protocols.models import SupportsTracing
from ..families import Family
from ..spectral.probe import FLOAT32_ROUNDOFF
from .designs import DesignKind, describe_designs
from .discovery import Discovery, get_discovery
from .law_support import require_repeatable
from .operator_cases import NEEDS
from .operator_grids import acts_on_each_mode
from .operators import format_grid
from .resolution_levels import MAX_POINT_COUNT, ROUNDING_COUNT, Level, create_level_script, measure_change, refine_grid

MAX_CONTRACTION = 0.9
"""With each doubling, the error of a function with a jump shrinks by a factor of 2^(-1/2), and others shrink faster."""

_FURTHER_LEVEL_COUNT = 2

MAX_EXTENDED_POINT_COUNT = 2**15
"""An output may converge only once the grid resolves a position embedding, so it is refined up to this size."""

NEGLIGIBLE_CHANGE = 1e-3
"""Relative to the part of the output that varies in space."""

MIN_GROWTH_EXPONENT = 0.35
"""A wrong normalisation scales a quantity by a power of the number of points, of exponent 1/2 or more."""

_PADDING_MULTIPLES = (1, 8, 20)
"""Padding by a fraction of the grid is free of rounding if the size is divisible by the fraction's denominator."""


@dataclass(frozen=True)
class AxisCase:
    """The axis of the grid that is refined. None stands for each axis in turn."""

    axis: int | None = None


def _list_axes(subject: SupportsTracing, case: AxisCase) -> list[int]:
    axes = list(range(len(subject.layout.grid))) if case.axis is None else [case.axis]
    if not axes:
        raise NotImplementedError("the model's input has no spatial axis")
    return axes


def _expand_case(subject: SupportsTracing, case: AxisCase) -> list[AxisCase]:
    return [replace(case, axis=axis) for axis in _list_axes(subject, case)]


@claim(
    id="model.period",
    family=Family.OPERATOR_LAWS,
    kind="agreement",
    source="The definition of a Fourier neural operator",
    statement="The interval that each operator treats as one period, as a multiple of the input's domain, is the same "
    "on a grid with at least four times the points. Padding is thus a fraction of the domain, not a number of points.",
    hypotheses="The padding on each side may be rounded to an integer.",
    needs=NEEDS,
    pinned=(AxisCase(),),
    cause=Cause.MODEL,
    expand=_expand_case,
)
def check_period(subject: SupportsTracing, case: AxisCase) -> Iterator[Inequality]:
    discovery = get_discovery(subject)
    for axis in _list_axes(subject, case):
        levels = _select_period_levels(discovery, axis)
        names = [name for name, index in levels[0].periods if index == axis and (name, axis) in levels[1].periods]
        if not names:
            raise NotImplementedError(f"no operator transforms axis {axis} of the input")
        factor = levels[1].grid[axis] // levels[0].grid[axis]
        for name in names:
            coarse, fine = (level.periods[name, axis] - level.grid[axis] for level in levels)
            if coarse == fine < 0:
                raise NotImplementedError(f"the model removes {-fine} points from the boundary before its operators")
            if coarse > fine == 0 and _pads_next_size(discovery, levels[1].grid, name, axis):
                raise NotImplementedError("the model pads its grid to a multiple of some size, which varies the period")
            # Rounding changes the padding by less than a point on each side, but cannot keep it from growing.
            bound = 2 * (factor + 1) * discovery.steps[axis] if abs(fine) > abs(coarse) else 0
            label = f"the padding on axis {axis} against {factor} times that before"
            inequality = Inequality(label, float(abs(fine - factor * coarse)), bound)
            if not inequality.holds:
                _report_period(discovery, levels, name, axis)
            yield inequality


def _select_period_levels(discovery: Discovery, axis: int) -> list[Level]:
    """Return two levels. With padding they are fine, since a small fraction of a coarse grid rounds to a constant."""
    grid = discovery.base.grid
    levels = [refine_grid(discovery, grid, axis, factor) for factor in (1, 4)]
    if any(period != levels[1].grid[axis] for (_, index), period in levels[1].periods.items() if index == axis):
        for factor in (32, 16):
            with suppress(NotImplementedError):
                if factor * prod(grid) <= MAX_EXTENDED_POINT_COUNT:
                    return [levels[1], refine_grid(discovery, grid, axis, factor)]
    return levels


def _pads_next_size(discovery: Discovery, grid: Shape, name: str, axis: int) -> bool:
    """Return whether the operator `name` has padding on `axis` if each axis has one more point than in `grid`."""
    trace = discovery.trace_grid(tuple(size + 1 for size in grid))
    padded_axis = trace.find_axis(trace.operators[name].source, axis) if name in trace.operators else None
    return padded_axis is not None and padded_axis.length > trace.grid[axis]


def _report_period(discovery: Discovery, levels: Sequence[Level], name: str, axis: int) -> None:
    periods = " and ".join(
        f"{float(level.periods[name, axis] / level.grid[axis]):.4g} times the domain on {format_grid(level.grid)}"
        for level in levels
    )
    coarse, fine = (level.periods[name, axis] - level.grid[axis] for level in levels)
    padding = f"{fine} points on both" if coarse == fine else f"{coarse} and then {fine} points"
    message = (
        f"{discovery.base.operators.get(name, name)}: its period on axis {axis} is {periods}, because the padding is "
        f"{padding}. Each mode thus has another frequency on each grid"
    )
    body = (
        "sizes = [array.size / np.prod(grid) for array, grid in zip(arrays, grids)]\n"
        "shapes = [array.shape for array in arrays]\n"
        "assert np.isclose(*sizes, rtol=1e-3), f'on the grids {grids}, the operator receives {shapes}'"
    )
    raise ViolationError(message, Cause.MODEL, create_level_script(levels, name, body))


def _select_levels(discovery: Discovery, axis: int) -> list[Level]:
    """Return three levels, each with twice the points on `axis`, on which every operator has the same period."""
    for multiple in _PADDING_MULTIPLES:
        grid = tuple(
            ceil(size / lcm(multiple, step)) * lcm(multiple, step)
            for size, step in zip(discovery.base.grid, discovery.steps, strict=True)
        )
        levels = [refine_grid(discovery, grid, axis, factor) for factor in (1, 2, 4)]
        periods = [{key: period / level.grid[key[1]] for key, period in level.periods.items()} for level in levels]
        if periods[0] == periods[1] == periods[2]:
            return levels
    raise NotImplementedError("the padding is not the same fraction of the domain on the refined grids")


def _compare_levels(levels: Sequence[Level]) -> Iterator[tuple[str, Inequality]]:
    """Yield the convergence of each quantity over three levels, with its description."""
    for description in levels[0].magnitudes:
        magnitudes = [level.magnitudes.get(description, 0.0) for level in levels]
        if all(0 < magnitude < np.inf for magnitude in magnitudes):
            first, second = (log2(fine / coarse) for coarse, fine in pairwise(magnitudes))
            is_power_law = abs(first - second) <= abs(second) / 4
            values = ", ".join(f"{magnitude:.3g}" for magnitude in magnitudes)
            label = f"{description} has the magnitudes {values}; its exponent of growth"
            yield description, Inequality(label, abs(second) if is_power_law else 0, MIN_GROWTH_EXPONENT)
    for outputs in zip(*(level.outputs for level in levels), strict=True):
        if outputs[0].dtype.kind in "fc" and outputs[0].size:
            first, second = (measure_change(coarse, fine) for coarse, fine in pairwise(outputs))
            floor = NEGLIGIBLE_CHANGE * float(outputs[0].std()) + ROUNDING_COUNT * FLOAT32_ROUNDOFF * sup(outputs[0])
            if np.isfinite(first + second):
                label = f"the output of the root module changes by {first:.3g}; its next change"
                yield "output", Inequality(label, second, MAX_CONTRACTION * first, floor)


@claim(
    id="model.refinement",
    family=Family.OPERATOR_LAWS,
    kind="agreement",
    source="The definition of a Fourier neural operator",
    statement="For a smooth input, the output converges as the points on an axis double. No output of the model or of "
    "an operator, and no coordinate embedding, scales with a power of the number of points.",
    hypotheses="The model has no local convolution, no patches, and no nonlinearity in Fourier space that depends on "
    "the scale of the coefficients.",
    needs=NEEDS,
    pinned=(AxisCase(),),
    cause=Cause.MODEL,
    expand=_expand_case,
)
def check_refinement(subject: SupportsTracing, case: AxisCase) -> Iterator[Inequality]:
    discovery = get_discovery(subject)
    for axis in _list_axes(subject, case):
        levels = _select_levels(discovery, axis)
        comparisons = list(_compare_levels(levels))
        if not comparisons:
            raise NotImplementedError("the outputs on the refined grids are not finite, or have no common points")
        violated = {description for description, inequality in comparisons if not inequality.holds}
        if violated:
            require_repeatable(subject)
            _skip_local_designs(discovery)
        first_levels = levels
        for number in range(3 * _FURTHER_LEVEL_COUNT):  # The first levels may precede the asymptotic regime.
            limit = (
                MAX_POINT_COUNT
                if number < _FURTHER_LEVEL_COUNT
                else MAX_EXTENDED_POINT_COUNT * (violated == {"output"})
            )
            if violated and 2 * prod(levels[-1].grid) <= limit:
                try:
                    levels = [*levels[1:], refine_grid(discovery, levels[-1].grid, axis, 2)]
                except NotImplementedError:
                    break
                comparisons = [item for item in _compare_levels(levels) if item[0] in violated]
                violated = {description for description, inequality in comparisons if not inequality.holds}
        if not violated and levels is not first_levels:
            _reject_later_growth(discovery, first_levels, levels, axis)
        for description, inequality in comparisons:
            if not inequality.holds:
                _report_divergence(levels, description, inequality)
            yield inequality


def _reject_later_growth(discovery: Discovery, first_levels: list[Level], levels: list[Level], axis: int) -> None:
    """Fail if the contraction over `levels` was a coincidence: the next change far exceeds those of `first_levels`."""
    try:
        levels = [*levels[1:], refine_grid(discovery, levels[-1].grid, axis, 2)]
    except NotImplementedError:
        return
    first_change = max(measure_change(coarse.outputs[0], fine.outputs[0]) for coarse, fine in pairwise(first_levels))
    for description, inequality in _compare_levels(levels):
        if description == "output" and not inequality.holds and inequality.observed > 2 * first_change:
            _report_divergence(levels, description, inequality)


def _skip_local_designs(discovery: Discovery) -> None:
    """Skip the case if the model has a design whose effect depends on the grid spacing."""
    base = discovery.base
    nonlinear_operators = [operator for operator in base.operators.values() if operator.nonlinearity]
    designs = base.select_designs(DesignKind.LOCAL_CONVOLUTION, DesignKind.RESAMPLING, DesignKind.UNKNOWN)
    if not all(acts_on_each_mode(discovery.get_probe(base, operator.name)) for operator in nonlinear_operators):
        designs += base.select_designs(DesignKind.FOURIER_NONLINEARITY)
    if designs:
        raise NotImplementedError(f"the model has {describe_designs(designs)}")


def _report_divergence(levels: Sequence[Level], description: str, inequality: Inequality) -> None:
    if description == "output":
        body = (
            "steps = [np.floor_divide(array.shape, arrays[0].shape) for array in arrays]\n"
            "samples = [x[tuple(slice(None, None, n) for n in step)].ravel() for x, step in zip(arrays, steps)]\n"
            "changes = np.linalg.norm(np.diff(samples, axis=0), axis=1)\n"
            f"assert changes[1] <= {MAX_CONTRACTION} * changes[0], f'over {{grids}}, the output changes by {{changes}}'"
        )
    else:
        body = (
            "magnitudes = [float(np.abs(array).mean()) for array in arrays]\n"
            "assert 0.7 < magnitudes[2] / magnitudes[0] < 1.4, f'on {grids}, the magnitudes are {magnitudes}'"
        )
    grids = ", ".join(format_grid(level.grid) for level in levels)
    message = f"a smooth input on {grids} does not converge: {inequality}"
    raise ViolationError(message, Cause.MODEL, create_level_script(levels, description, body))
