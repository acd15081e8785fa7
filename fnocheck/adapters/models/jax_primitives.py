"""Evaluates the equations of a jaxpr with NumPy, since JAX would compile each of them for every new shape.

A primitive without a rule here runs in JAX. `jax_verification` disables a rule whose result differs from JAX's.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.extend.core import JaxprEqn, jaxprs_in_params
from scipy import fft, special

from ...core.arrays import Array
from ...core.phase_errors import PhaseErrors

DISABLED_RULES: set[str] = set()
"""The primitives that run in JAX although they have a rule."""

_FIXED_DTYPE_NAMES = ("bitcast_convert_type", "nextafter", "pure_callback", "io_callback", "ffi_call")
"""These depend on the bits of their operands, or call code that is written for the traced dtypes."""


class _NoRuleError(Exception):
    """The NumPy rule does not cover these parameters."""


def convert_value(value: Any, dtype: Any, is_widened: bool) -> Any:
    """Return `value` as a NumPy array that is rounded to `dtype`, or in double precision if `is_widened`.

    Half precision is stored in float32. A random key is returned unchanged.
    """
    if dtype is None or jax.numpy.issubdtype(dtype, jax.dtypes.extended):
        return value
    if not jax.numpy.issubdtype(dtype, np.inexact):
        return np.asarray(value, dtype)
    array = np.asarray(value)
    if array.dtype.kind == "c" and dtype.kind != "c":
        array = array.real
    if is_widened:
        return array.astype(np.complex128 if dtype.kind == "c" else np.float64, copy=False)
    array = array.astype(dtype, copy=False)
    return array if dtype.itemsize >= 4 else array.astype(np.float32)


def get_dtype(variable: Any) -> Any:
    """Return the dtype of a variable or literal of a jaxpr, or None for a token."""
    return getattr(variable.aval, "dtype", None)


def evaluate_equation(
    equation: JaxprEqn, operands: Sequence[Any], is_widened: bool, uses_rule: bool = True
) -> list[Any]:
    """Return the results of `equation`. If `is_widened`, it is computed in double precision wherever NumPy can."""
    name = equation.primitive.name
    try:
        if not uses_rule or name in DISABLED_RULES or not all(isinstance(operand, np.ndarray) for operand in operands):
            raise _NoRuleError
        with np.errstate(all="ignore"):
            result = _ELEMENTWISE[name](*operands) if name in _ELEMENTWISE else _apply_rule(equation, operands)
    except Exception:  # If there is no rule, or the rule raises for these parameters, JAX decides.
        with jax.enable_x64(True):
            result = _bind_primitive(equation, operands, is_widened)
    results = result if equation.primitive.multiple_results else [result]
    return [
        convert_value(value, get_dtype(variable), is_widened)
        for value, variable in zip(results, equation.outvars, strict=True)
    ]


def evaluate_with_phase_errors(
    equation: JaxprEqn, operands: Sequence[Any], is_variable: Sequence[bool], errors: PhaseErrors
) -> list[Any]:
    """Return the results of `equation`, with `errors` around an FFT, or in the constant factor of a product."""

    def perturb(array: Array, axis_count: int) -> Array:
        return (array * errors.create_factors(array.shape, range(array.ndim)[-axis_count:])).astype(array.dtype)

    if equation.primitive.name == "fft":
        axis_count = len(equation.params["fft_lengths"])
        return [perturb(evaluate_equation(equation, [perturb(operands[0], axis_count)], False)[0], axis_count)]
    if equation.primitive.name == "dot_general":
        factors = zip(operands, is_variable, strict=True)
        operands = [x if varies or x.dtype.kind not in "fc" else perturb(x, 2) for x, varies in factors]
    return evaluate_equation(equation, operands, False)


def _apply_rule(equation: JaxprEqn, operands: Sequence[Array]) -> Any:
    if (rule := _RULES.get(equation.primitive.name)) is None:
        raise _NoRuleError
    return rule(equation.params, *operands)


def _bind_primitive(equation: JaxprEqn, operands: Sequence[Any], is_widened: bool) -> Any:
    parameters = dict(equation.primitive.get_bind_params(equation.params))
    has_fixed_dtypes = equation.primitive.name in _FIXED_DTYPE_NAMES or any(jaxprs_in_params(equation.params))
    if is_widened and not has_fixed_dtypes:
        result_types = dict.fromkeys(parameters.keys() & {"preferred_element_type"})
        with suppress(Exception):  # A primitive may require the traced dtypes.
            return equation.primitive.bind(*operands, **(parameters | result_types))
    operands = [
        operand.astype(get_dtype(variable)) if isinstance(operand, np.ndarray) else operand
        for operand, variable in zip(operands, equation.invars, strict=True)
    ]
    return equation.primitive.bind(*operands, **parameters)


def _divide(x: Array, y: Array) -> Array:
    return x / y if x.dtype.kind in "fc" else (x - np.fmod(x, y)) // y


def _broadcast(parameters: Any, x: Array) -> Array:
    shape = np.ones(len(parameters["shape"]), int)
    shape[list(parameters["broadcast_dimensions"])] = x.shape
    return np.broadcast_to(x.reshape(shape), parameters["shape"])


def _slice(parameters: Any, x: Array) -> Array:
    strides = parameters["strides"] or (1,) * x.ndim
    return x[*map(slice, parameters["start_indices"], parameters["limit_indices"], strides)]


def _find_window(shape: Sequence[int], sizes: Sequence[int], starts: Sequence[Array]) -> tuple[slice, ...]:
    clamped = [int(np.clip(start, 0, total - size)) for start, total, size in zip(starts, shape, sizes, strict=True)]
    return tuple(slice(start, start + size) for start, size in zip(clamped, sizes, strict=True))


def _update_slice(parameters: Any, x: Array, update: Array, *starts: Array) -> Array:
    result = x.copy()
    result[_find_window(x.shape, update.shape, starts)] = update
    return result


def _pad(parameters: Any, x: Array, value: Array) -> Array:
    for axis, (low, high, interior) in enumerate(parameters["padding_config"]):
        if low or high or interior:
            size = x.shape[axis] + max(x.shape[axis] - 1, 0) * interior
            start = max(low, 0)
            padded = np.full((*x.shape[:axis], start + size + max(high, 0), *x.shape[axis + 1 :]), value, x.dtype)
            prefix = (slice(None),) * axis
            padded[*prefix, start : start + size : interior + 1] = x
            x = padded[*prefix, start - low : start + size + high]
    return x


def _contract(parameters: Any, x: Array, y: Array) -> Array:
    (x_contracted, y_contracted), (x_batch, y_batch) = parameters["dimension_numbers"]
    x_free = [axis for axis in range(x.ndim) if axis not in (*x_contracted, *x_batch)]
    y_free = [axis for axis in range(y.ndim) if axis not in (*y_contracted, *y_batch)]

    def group_axes(array: Array, *groups: Sequence[int]) -> Array:
        sizes = [int(np.prod([array.shape[axis] for axis in group])) for group in groups]
        return array.transpose([axis for group in groups for axis in group]).reshape(sizes)

    product = group_axes(x, x_batch, x_free, x_contracted) @ group_axes(y, y_batch, y_contracted, y_free)
    return product.reshape([*(x.shape[axis] for axis in (*x_batch, *x_free)), *(y.shape[axis] for axis in y_free)])


def _convolve(parameters: Any, x: Array, kernel: Array) -> Array:
    if (parameters["feature_group_count"], parameters["batch_group_count"], *parameters["rhs_dilation"]) != (
        1,
    ) * x.ndim:
        raise _NoRuleError
    x_order, kernel_order, result_order = parameters["dimension_numbers"]
    kernel = kernel.transpose(kernel_order)
    widths = [(*pair, step - 1) for pair, step in zip(parameters["padding"], parameters["lhs_dilation"], strict=True)]
    x = _pad({"padding_config": [(0, 0, 0), (0, 0, 0), *widths]}, x.transpose(x_order), np.zeros(()))
    if any(size < kernel_size for size, kernel_size in zip(x.shape[2:], kernel.shape[2:], strict=True)):
        raise _NoRuleError
    windows = np.lib.stride_tricks.sliding_window_view(x, kernel.shape[2:], tuple(range(2, x.ndim)))
    windows = windows[:, :, *(slice(None, None, stride) for stride in parameters["window_strides"])]
    result = np.tensordot(windows, kernel, ([1, *range(x.ndim, windows.ndim)], list(range(1, kernel.ndim))))
    return np.moveaxis(result, -1, 1).transpose(np.argsort(result_order))


def _transform(parameters: Any, x: Array) -> Any:
    kind = jax.lax.FftType
    functions = {kind.FFT: fft.fftn, kind.IFFT: fft.ifftn, kind.RFFT: fft.rfftn, kind.IRFFT: fft.irfftn}
    return functions[parameters["fft_type"]](x, parameters["fft_lengths"])


def _compute_indices(
    shape: Sequence[int], indices: Array, window_shape: Sequence[int], numbers: Any
) -> tuple[Any, ...]:
    """Return for each element of a gathered or scattered array of `window_shape` its index in an array of `shape`."""
    window_axes, collapsed_axes, indexed_axes, batch_axes, index_batch_axes = numbers
    other_axes = [axis for axis in range(len(window_shape)) if axis not in window_axes]
    positions = np.indices(window_shape, sparse=True)
    result: list[Any] = [np.zeros((1,) * len(window_shape), int)] * len(shape)
    kept_axes = [axis for axis in range(len(shape)) if axis not in (*collapsed_axes, *batch_axes)]
    for axis, window_axis in zip(kept_axes, window_axes, strict=True):
        result[axis] = positions[window_axis]
    for axis, index_axis in zip(batch_axes, index_batch_axes, strict=True):
        result[axis] = positions[other_axes[index_axis]]
    for component, axis in enumerate(indexed_axes):
        result[axis] = result[axis] + np.expand_dims(indices[..., component], tuple(window_axes))
        if not np.all((result[axis] >= 0) & (result[axis] < shape[axis])):
            raise _NoRuleError  # JAX clips, fills or drops, depending on a mode.
    return tuple(np.broadcast_to(index, window_shape) for index in result)


def _gather(parameters: Any, x: Array, indices: Array) -> Any:
    numbers = parameters["dimension_numbers"]
    removed_axes = (*numbers.collapsed_slice_dims, *numbers.operand_batching_dims)
    window_sizes = (size for axis, size in enumerate(parameters["slice_sizes"]) if axis not in removed_axes)
    index_sizes = iter(indices.shape[:-1])
    rank = len(numbers.offset_dims) + indices.ndim - 1
    shape = [next(window_sizes if axis in numbers.offset_dims else index_sizes) for axis in range(rank)]
    return x[_compute_indices(x.shape, indices, shape, numbers)]


def _scatter(parameters: Any, x: Array, indices: Array, update: Array, accumulate: Any = None) -> Array:
    if accumulate is None and parameters["update_jaxpr"] is not None:
        raise _NoRuleError
    result = x.copy()
    positions = _compute_indices(x.shape, indices, update.shape, parameters["dimension_numbers"])
    if accumulate is None:
        result[positions] = update
    else:
        accumulate.at(result, positions, update)
    return result


_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("add", "abs", "conj", "real", "imag", "sign", "floor", "ceil")},
    **{"sqrt": np.sqrt, "square": np.square},
    **{name: getattr(np, name) for name in ["exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "copy"]},
    **{"sub": np.subtract, "mul": np.multiply, "div": _divide, "rem": np.fmod, "neg": np.negative, "pow": np.power},
    **{"eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal, "gt": np.greater},
    **{"ge": np.greater_equal, "and": np.bitwise_and, "or": np.bitwise_or, "not": np.invert},
    **{"max": np.maximum, "min": np.minimum, "add_any": np.add, "is_finite": np.isfinite},
    **{"logistic": special.expit, "erf": special.erf, "erfc": special.erfc},
    **dict.fromkeys(("convert_element_type", "stop_gradient", "name"), np.asarray),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "complex": lambda real, imaginary: real + 1j * imaginary,
    "select_n": lambda which, *cases: np.choose(which.astype(int), cases),
}

_RULES: dict[str, Callable[..., Any]] = {
    "integer_pow": lambda parameters, x: x * x * x if parameters["y"] == 3 else x ** parameters["y"],
    "broadcast_in_dim": _broadcast,
    "reshape": lambda parameters, x: x.transpose(parameters["dimensions"] or range(x.ndim)).reshape(
        parameters["new_sizes"]
    ),
    "transpose": lambda parameters, x: x.transpose(parameters["permutation"]),
    "squeeze": lambda parameters, x: x.squeeze(parameters["dimensions"]),
    "rev": lambda parameters, x: np.flip(x, parameters["dimensions"]),
    "concatenate": lambda parameters, *arrays: np.concatenate(arrays, parameters["dimension"]),
    "stack": lambda parameters, *arrays: np.stack(arrays, parameters["axis"]),
    "unstack": lambda parameters, x: np.unstack(x, axis=parameters["axis"]),
    "split": lambda parameters, x: np.split(x, np.cumsum(parameters["sizes"])[:-1], parameters["axis"]),
    "iota": lambda parameters: np.broadcast_to(
        np.indices(parameters["shape"], sparse=True)[parameters["dimension"]], parameters["shape"]
    ),
    "slice": _slice,
    "dynamic_slice": lambda parameters, x, *starts: x[_find_window(x.shape, parameters["slice_sizes"], starts)],
    "dynamic_update_slice": _update_slice,
    "pad": _pad,
    # NumPy sums along a strided axis sequentially, which in float32 would add rounding errors that JAX does not have.
    "reduce_sum": lambda parameters, x: x.sum(tuple(parameters["axes"]), np.result_type(x, np.int64)),
    "reduce_max": lambda parameters, x: x.max(tuple(parameters["axes"])),
    "dot_general": _contract,
    "conv_general_dilated": _convolve,
    "fft": _transform,
    "gather": _gather,
    "scatter": _scatter,
    "scatter-add": partial(_scatter, accumulate=np.add),
}
