"""Compares the NumPy evaluation of a jaxpr with JAX's own, so that no verdict rests on a wrong NumPy rule."""

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jax.extend.core import jaxpr_as_fun

from .jax_primitives import DISABLED_RULES, evaluate_equation, get_dtype

if TYPE_CHECKING:
    from .jax_program import Program

_NOISE_FACTOR = 8
_MAX_ROUNDING_COUNT = 256
"""The roundings, relative to the norm of its result, by which two correct evaluations of one equation may differ."""

_COMPILER_OPTIONS = {"xla_backend_optimization_level": 0}

_verified_signatures: set[tuple[str, ...]] = set()


def verify_rules(program: "Program", inputs: Mapping[int, Any]) -> None:
    """Run `program` under `jax.jit` if it has a primitive, or a use of one, that no earlier call has compared.

    If the outputs differ from NumPy's by more than rounding, each rule that differs from its primitive is disabled.
    """
    program.is_verified = True
    signatures = {
        (step.name, str(step.equation.params.get("fft_type")), *(str(get_dtype(x)) for x in step.equation.invars))
        for step in program.steps.values()
        if step.equation is not None
    }
    if signatures <= _verified_signatures:
        return
    agrees = False
    with suppress(Exception):  # If XLA cannot compile the program, its equations are compared one at a time.
        agrees = _agrees_with_jax(program, inputs)
    if not agrees:
        _disable_wrong_rules(program, inputs)
    _verified_signatures.update(signatures)


def _agrees_with_jax(program: "Program", inputs: Mapping[int, Any]) -> bool:
    dtypes = [get_dtype(program.variables[index]) for index in program.inputs]
    arguments = [
        value.astype(dtype) if isinstance(value, np.ndarray) else value
        for value, dtype in zip(inputs.values(), dtypes, strict=True)
    ]
    with jax.enable_x64(True):  # The jaxpr fixes its dtypes.
        jax_outputs = jax.jit(jaxpr_as_fun(program.jaxpr), compiler_options=_COMPILER_OPTIONS)(*arguments)
    outputs = program.evaluate_steps(inputs, program.outputs)
    accurate_outputs = program.evaluate_steps(inputs, program.outputs, is_widened=True)
    return all(
        _is_close(program.convert_value(index, expected), actual, _NOISE_FACTOR, _measure_distance(actual, accurate))
        for index, expected, actual, accurate in zip(
            program.outputs, jax_outputs, outputs, accurate_outputs, strict=True
        )
    )


def _disable_wrong_rules(program: "Program", inputs: Mapping[int, Any]) -> None:
    values = program.evaluate_steps(inputs, range(len(program.variables)))
    for step in program.list_steps(inputs, program.outputs, program.steps):
        if step.equation is not None and step.name not in DISABLED_RULES:
            results = evaluate_equation(step.equation, [values[index] for index in step.operands], False, False)
            for index, expected in zip(step.results, results, strict=True):
                if not _is_close(expected, values[index], _MAX_ROUNDING_COUNT):
                    DISABLED_RULES.add(step.name)


def _is_close(expected: Any, actual: Any, rounding_count: int, noise: float = 0) -> bool:
    """Return whether the arrays differ by at most `rounding_count` times the sum of `noise` and of one rounding."""
    if not isinstance(expected, np.ndarray):  # a random key or a token
        return True
    if expected.dtype.kind not in "fc" or not np.array_equal(np.isfinite(expected), np.isfinite(actual)):
        return np.array_equal(expected, actual)
    rounding = float(np.finfo(expected.dtype).eps) / 2 * _measure_distance(expected, np.zeros(()))
    return _measure_distance(expected, actual) <= rounding_count * (noise + rounding)


def _measure_distance(first: Any, second: Any) -> float:
    """Return the Euclidean distance of the finite values."""
    if not isinstance(first, np.ndarray):
        return 0
    with np.errstate(invalid="ignore"):
        difference = np.ravel(first.astype(complex) - second)
    return float(np.linalg.norm(difference[np.isfinite(difference)]))
