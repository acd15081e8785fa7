"""Calls a model for a claim, tells its deliberate rejections from its crashes, and measures its rounding errors."""

import math
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

import numpy as np

from fnocheck.core.arrays import Array, Shape, sup
from fnocheck.core.errors import NotRunError, ViolationError

from ..engine.interface import call
from ..engine.protocols.models import SupportsModel
from ..engine.unsupported import is_deliberate_rejection

ModelFunction = Callable[[Sequence[Array]], list[Array]]

MAX_SMALL_POINT_COUNT = 256
"""A larger grid is halved where the model accepts that, since most laws do not depend on the grid."""

MIN_SMALL_SIZE = 8

_NOISE_STEP = 2.0**-19
"""32 roundings of float32: enough to change every rounding error, and so little that its square is negligible."""


def cache_by_subject[Subject, *Arguments, Result](
    function: Callable[[Subject, *Arguments], Result],
) -> Callable[[Subject, *Arguments], Result]:
    """Store the results of `function` on its first argument, so that they are released with that subject."""

    def get_result(subject: Subject, *arguments: *Arguments) -> Result:
        results: dict[object, Result] = vars(subject).setdefault("_claim_results", {})
        if (function, arguments) not in results:
            results[function, arguments] = function(subject, *arguments)
        return results[function, arguments]

    return get_result


def run_model(subject: SupportsModel, inputs: Sequence[Array]) -> list[Array]:
    """Return the outputs of the model, with TF32 disabled. Raise NotImplementedError if it rejects `inputs`."""
    with skip_rejected(f"inputs of shape {describe_shapes(inputs)}"):
        return call(subject, subject.run_model, inputs)


@contextmanager
def skip_rejected(description: str) -> Iterator[None]:
    """Skip the case if a `raise` or `assert` statement of the model rejects what `description` names."""
    try:
        yield
    except (ViolationError, NotRunError):
        raise
    except Exception as error:
        if is_deliberate_rejection(error):
            raise NotImplementedError(f"the model rejects {description}: {describe_error(error)}") from error
        raise


def describe_shapes(arrays: Sequence[Array]) -> str:
    return " and ".join(str(array.shape) for array in arrays)


def describe_error(error: BaseException) -> str:
    """Return the class and the first line of `error`, with its notes, in which an adapter names the module."""
    summary = traceback.format_exception_only(error)[0].splitlines()[0]
    return " ".join([summary[:400], *(f"({note})" for note in getattr(error, "__notes__", ()))])


def is_finite(arrays: Sequence[Array]) -> bool:
    return all(np.isfinite(array).all() for array in arrays)


def select_small_grid(subject: SupportsModel) -> Shape:
    """Return the smallest grid, among the example's and its halvings, on which the model has a finite output.

    Raises:
        FloatingPointError: if the output on the example itself is not finite.
    """
    grids = [subject.layout.grid]
    while math.prod(grids[0]) > MAX_SMALL_POINT_COUNT and max(grids[0]) >= 2 * MIN_SMALL_SIZE:
        grids.insert(0, tuple(size // 2 if size >= 2 * MIN_SMALL_SIZE else size for size in grids[0]))
    for grid in grids:
        if _accepts_inputs(subject, subject.layout.batch_size, grid):
            return grid
    if not is_finite(call(subject, subject.run_model, subject.example_inputs)):
        raise FloatingPointError("the output on the example is not finite")
    raise NotImplementedError("the model has no finite output on random inputs within the range of the example")


def create_small_inputs(subject: SupportsModel, seed: int = 0, grid: Shape | None = None) -> list[Array]:
    """Return inputs on `grid`, by default a small one. They have two samples unless the model needs another count."""
    small_grid = select_small_grid(subject)
    batch_size = 2 if _accepts_inputs(subject, 2, small_grid) else None
    return subject.create_inputs(batch_size, small_grid if grid is None else grid, seed)


@cache_by_subject
def _accepts_inputs(subject: SupportsModel, batch_size: int | None, grid: Shape) -> bool:
    with suppress(Exception):
        return is_finite(call(subject, subject.run_model, subject.create_inputs(batch_size, grid)))
    return False


def measure_noise(subject: SupportsModel, inputs: Sequence[Array], run: ModelFunction | None = None) -> list[float]:
    """Return for each output the largest rounding error of `run`, by default the model, near `inputs`.

    The second difference of the outputs over a tiny step cancels the model's response, and leaves the rounding errors
    of three calls. The result is at least one rounding of the largest output value.
    """
    run = run or partial(run_model, subject)
    index = subject.layout.field_index
    field = inputs[index]
    step = _NOISE_STEP * np.random.default_rng(0).standard_normal(field.shape) if field.dtype.kind in "fc" else 0
    displacement = (field * (1 + step)).astype(field.dtype) - field if np.any(step) else np.zeros_like(field)
    fields = (field, field + displacement, field - displacement) if np.any(step) else (field,) * 3
    calls = [run([*inputs[:index], displaced, *inputs[index + 1 :]]) for displaced in fields]
    return [
        max(sup(upper.astype(complex) + lower - 2.0 * centre), get_rounding_floor(centre))
        if centre.dtype.kind in "fc" and centre.size
        else 0.0
        for centre, upper, lower in zip(*calls, strict=True)
    ]


def get_rounding_floor(array: Array) -> float:
    """Return the spacing of the floating-point numbers at the largest value of `array`, or 0 for integers."""
    return float(np.finfo(array.dtype).eps) * sup(array) if array.dtype.kind in "fc" and array.size else 0.0
