"""A traced JAX function as a flat list of equations over numbered arrays."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.extend.core import JaxprEqn, Literal

from ...core.phase_errors import PhaseErrors
from .jax_primitives import convert_value, evaluate_equation, evaluate_with_phase_errors, get_dtype
from .jax_verification import verify_rules

_CUSTOM_CALLS = ("custom_jvp_call", "custom_vjp_call")
INLINED_CALLS = (*_CUSTOM_CALLS, "jit", "closed_call", "remat2", "checkpoint")

_NO_DERIVATIVE = re.compile("Reverse-mode differentiation does not work|Pure callbacks do not support")

PHASE_ERRORS: ContextVar[PhaseErrors | None] = ContextVar("PHASE_ERRORS", default=None)
"""The errors that `Program.run` gives to each FFT and to each constant matrix."""


@dataclass(frozen=True)
class Step:
    """One equation. Without an `equation`, it passes on the result of a function with a custom derivative.

    Attributes:
        operands: the indices of the arrays that it reads.
        results: the indices of the arrays that it defines.
        scope: the names of the enclosing `jax.named_scope` contexts, joined by slashes.
    """

    equation: JaxprEqn | None
    operands: tuple[int, ...]
    results: tuple[int, ...]
    scope: str

    @property
    def name(self) -> str:
        return "custom_derivative" if self.equation is None else self.equation.primitive.name


class Program:
    """The jaxpr of `function` on a list of arrays like `arguments`, with its nested calls and fixed loops inlined.

    Attributes:
        is_verified: whether `verify_rules` has seen the program.
        variables: the jaxpr's variable of each array.
        held_arrays: the constants of the outermost jaxpr.
        constants: by index, the literals and the arrays that the function holds, as the original objects.
        steps: by the index of each of its results, the step that defines an array.
        custom_steps: by the index of each of its results, a call with a custom derivative, before it was inlined.
    """

    def __init__(self, function: Callable[[list[Any]], Sequence[Any]], arguments: Sequence[Any]) -> None:
        specifications = [jax.ShapeDtypeStruct(argument.shape, argument.dtype) for argument in arguments]
        try:
            with jax.disable_jit():  # The new function bypasses the cache of traces.
                traced = jax.make_jaxpr(lambda *arrays: list(function(list(arrays))))(*specifications)
        except Exception as error:
            error.__notes__ = [note for note in getattr(error, "__notes__", ()) if "JAX_TRACEBACK" not in note]
            raise
        self.variables: list[Any] = []
        self.constants: dict[int, Any] = {}
        self.steps: dict[int, Step] = {}
        self.custom_steps: dict[int, Step] = {}
        self.jaxpr = traced
        self.is_verified = False
        self.held_arrays = list(traced.consts)
        self.inputs = self._add_variables(traced.jaxpr.invars)
        self.outputs = self._inline_jaxpr(traced, self.inputs, "")

    def run(self, values: Mapping[int, Any], targets: Sequence[int], is_widened: bool = False) -> list[Any]:
        """Return the arrays `targets`, computed with NumPy from `values` and the constants."""
        if not self.is_verified and values.keys() >= set(self.inputs):
            verify_rules(self, {index: self.convert_value(index, values[index]) for index in self.inputs})
        return self.evaluate_steps(values, targets, is_widened, PHASE_ERRORS.get())

    def evaluate_steps(
        self,
        values: Mapping[int, Any],
        targets: Sequence[int],
        is_widened: bool = False,
        phase_errors: PhaseErrors | None = None,
    ) -> list[Any]:
        """Return the result of `run`, without a comparison with JAX."""
        known = {index: self.convert_value(index, value, is_widened) for index, value in values.items()}
        variables = set(known)
        steps = self.list_steps(known, targets, self.steps)
        last_readers = {operand: step for step in steps for operand in step.operands}
        kept = set(targets)

        def get_value(index: int) -> Any:
            return known[index] if index in known else self.convert_value(index, self.constants[index], is_widened)

        for step in steps:
            operands = [*map(get_value, step.operands)]
            is_variable = [operand in variables for operand in step.operands]
            if any(is_variable):
                variables.update(step.results)
            if step.equation is None:
                results = operands
            elif phase_errors and any(is_variable):
                results = evaluate_with_phase_errors(step.equation, operands, is_variable, phase_errors)
            else:
                results = evaluate_equation(step.equation, operands, is_widened)
            for index, result in zip(step.results, results, strict=True):
                known.setdefault(index, result)
            for operand in step.operands:
                if last_readers[operand] is step and operand not in kept:
                    known.pop(operand, None)
        return [*map(get_value, targets)]

    def create_backward(
        self, knowns: Sequence[int], sources: Sequence[int], targets: Sequence[int], uses_custom_rules: bool
    ) -> "Program":
        """Return the program of the gradients of `sources`, which are among `knowns`.

        Its inputs are the arrays `knowns`, and then the cotangents of `targets`. Gradients and cotangents are the
        conjugates of JAX's. Unless `uses_custom_rules`, custom derivatives and `stop_gradient` are ignored.
        """
        steps = self.list_steps(set(knowns), targets, self.steps | (self.custom_steps if uses_custom_rules else {}))

        def compute_gradients(arrays: list[Any]) -> list[Any]:
            values = self.constants | dict(zip(knowns, arrays, strict=False))

            def compute_targets(*source_values: Any) -> list[Any]:
                known = values | dict(zip(sources, source_values, strict=True))
                for step in steps:
                    results = _bind_step(step, [known[index] for index in step.operands], uses_custom_rules)
                    for index, result in zip(step.results, results, strict=True):
                        known.setdefault(index, result)
                return [jax.numpy.asarray(known[index]) for index in targets]

            _, pull_back = jax.vjp(compute_targets, *(values[index] for index in sources))
            return [gradient.conj() for gradient in pull_back([array.conj() for array in arrays[len(knowns) :]])]

        try:
            return Program(compute_gradients, [self.variables[index].aval for index in (*knowns, *targets)])
        except ValueError as error:
            if _NO_DERIVATIVE.match(str(error)):
                raise NotImplementedError(f"JAX has no gradient for it: {str(error).partition('. ')[0]}") from error
            raise

    def convert_value(self, index: int, value: Any, is_widened: bool = False) -> Any:
        """Return `value` as a NumPy array in the precision of the array `index`."""
        return convert_value(value, get_dtype(self.variables[index]), is_widened)

    def list_steps(self, known: Iterable[int], targets: Iterable[int], steps: Mapping[int, Step]) -> list[Step]:
        """Return those of `steps` that compute `targets` from the arrays `known` and the constants, in order."""
        visited = set(known)
        pending = list(targets)
        needed = {}
        while pending:
            if (index := pending.pop()) not in visited and index in steps:
                visited.add(index)
                needed[steps[index].results[0]] = steps[index]
                pending += steps[index].operands
        return [needed[index] for index in sorted(needed)]

    def _add_variables(self, variables: Sequence[Any]) -> tuple[int, ...]:
        self.variables += variables
        return tuple(range(len(self.variables) - len(variables), len(self.variables)))

    def _add_constant(self, variable: Any, value: Any) -> int:
        (index,) = self._add_variables([variable])
        self.constants[index] = value
        return index

    def _inline_jaxpr(self, jaxpr: Any, inputs: Sequence[int], scope: str) -> tuple[int, ...]:
        indices = dict(zip(jaxpr.invars, inputs, strict=True))
        for variable, value in zip(jaxpr.constvars, jaxpr.consts, strict=True):
            held = (index for index, constant in self.constants.items() if constant is value)
            indices[variable] = next(held, None) or self._add_constant(variable, value)

        def find_index(atom: Any) -> int:
            return self._add_constant(atom, atom.val) if isinstance(atom, Literal) else indices[atom]

        for equation in jaxpr.eqns:
            operands = tuple(map(find_index, equation.invars))
            inner_scope = f"{scope}/{equation.source_info.name_stack}"
            name = equation.primitive.name
            if name in INLINED_CALLS:
                inner = equation.params.get("call_jaxpr") or equation.params["jaxpr"]
                results = self._inline_jaxpr(inner, operands, inner_scope)
                if name in _CUSTOM_CALLS:
                    copies = self._add_variables(equation.outvars)
                    for copy, result in zip(copies, results, strict=True):
                        self.steps[copy] = Step(None, (result,), (copy,), inner_scope)
                    self.custom_steps |= dict.fromkeys(copies, Step(equation, operands, copies, inner_scope))
                    results = copies
            else:
                results = self._add_variables(equation.outvars)
                self.steps |= dict.fromkeys(results, Step(equation, operands, results, inner_scope))
            indices.update(zip(equation.outvars, results, strict=True))
        return tuple(map(find_index, jaxpr.outvars))


def is_inexact(array: Any) -> bool:
    """Return whether a JAX or NumPy array is real or complex, in any precision."""
    return bool(jax.numpy.issubdtype(array.dtype, np.inexact))


def _bind_step(step: Step, operands: list[Any], uses_custom_rules: bool) -> Sequence[Any]:
    if step.equation is None or (step.equation.primitive.name == "stop_gradient" and not uses_custom_rules):
        return operands
    primitive = step.equation.primitive
    result = primitive.bind(*operands, **primitive.get_bind_params(step.equation.params))
    return list(result) if primitive.multiple_results else [result]
