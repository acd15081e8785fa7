"""Calls that `torch.compile` evaluates while it traces, so that their results are constants of one unbroken graph."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import wraps
from itertools import count
from typing import Any, cast

import torch

_MAX_RESULT_COUNT = 64

_IS_SUPPORTED = torch.__version__ >= "2.16"
"""Earlier versions of Dynamo, such as 2.11, cannot pass an object to a constant function. There the graph breaks."""


class _Results:
    """The results that graphs read, as attributes. Dynamo can call a method only on an object that has a name."""


_RESULTS = _Results()
_RESULT_INDICES = count()


def evaluate_at_compile_time[**Parameters, Result](
    function: Callable[Parameters, Result],
) -> Callable[Parameters, Result]:
    """Decorate a function whose result depends only on its arguments, which must not be traced tensors.

    The graph is specialised to the values of numbers, tuples and frozen dataclasses, and to the identity of any other
    object. If the function raises, the graph breaks, so that the caller receives the original exception.
    """

    def evaluate_encoded(*encoded_arguments: Any) -> str | None:
        try:
            return _store_result(cast(Any, function)(*map(_decode_value, encoded_arguments)))
        except Exception:
            return None

    # This is `torch.compiler.assume_constant_result`, without its import of Dynamo, which takes seconds.
    cast(Any, evaluate_encoded)._dynamo_marked_constant = True

    @wraps(function)
    def call_function(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        if not torch.compiler.is_dynamo_compiling():
            return function(*args, **kwargs)
        name = None
        if _IS_SUPPORTED and not kwargs:
            name = evaluate_encoded(*[_encode_value(argument) for argument in args])
        if name is None:
            return cast(Result, torch.compiler.disable(function)(*args, **kwargs))
        return cast(Result, getattr(_RESULTS, name))

    return call_function


def _store_result(result: object) -> str:
    """Store `result` in `_RESULTS`, and return its name. A graph whose result was evicted is compiled again."""
    results_by_name = vars(_RESULTS)
    # A name is never reused, since a graph would accept another object's tensors in place of those that it traced.
    stored_names = [name for name, value in results_by_name.items() if value is result]
    name = stored_names[0] if stored_names else f"result_{next(_RESULT_INDICES)}"
    results_by_name[name] = results_by_name.pop(name, result)
    if len(results_by_name) > _MAX_RESULT_COUNT:
        del results_by_name[next(iter(results_by_name))]
    return name


def _encode_value(value: Any) -> Any:
    """Return `value` without symbolic numbers and dataclasses, which Dynamo cannot pass to untraced code."""
    from torch.fx.experimental.symbolic_shapes import guard_scalar

    if isinstance(value, (int, float)):
        return guard_scalar(value)
    if isinstance(value, tuple):
        return tuple(_encode_value(element) for element in value)
    if is_dataclass(value):
        return [type(value), {field.name: _encode_value(getattr(value, field.name)) for field in fields(value)}]
    return value


def _decode_value(encoded: Any) -> Any:
    if isinstance(encoded, tuple):
        return tuple(map(_decode_value, encoded))
    if isinstance(encoded, list):
        value_type, values_by_field = encoded
        return value_type(**{name: _decode_value(value) for name, value in values_by_field.items()})
    return encoded
