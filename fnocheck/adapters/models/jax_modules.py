"""Finds the parameters and the modules that a JAX model holds, and marks the calls of those modules in a trace."""

import functools
import inspect
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from types import FunctionType
from typing import Any

import jax

from .jax_program import Program, is_inexact
from .torch_copy import copy_model, walk_attributes

_SCOPE = re.compile(r"fnocheck_call_\d+")
_WEIGHT_NAME = re.compile(r"weight|kernel|bias|(^|\.)[wb]\d*$", re.IGNORECASE)


def _get_class(module_name: str, class_name: str) -> tuple[type[Any], ...]:
    """Return the class in a tuple, which is empty unless the user has imported its library."""
    return (getattr(sys.modules[module_name], class_name),) if module_name in sys.modules else ()


def _get_module_classes() -> tuple[type[Any], ...]:
    return (*_get_class("equinox", "Module"), *_get_class("flax.nnx", "Module"))


def prepare_model(model: Any) -> Any:
    """Return a copy of `model` in evaluation mode, without an outer `jax.jit`."""
    while hasattr(model, "lower") and hasattr(model, "__wrapped__"):
        model = model.__wrapped__
    if isinstance(model, _get_class("flax.linen", "Module")) and model.scope is not None:
        module, variables = model.unbind()
        return functools.partial(module.apply, variables)
    model = copy_model(model)
    if isinstance(model, _get_class("flax.nnx", "Module")):
        model.eval()
    elif isinstance(model, _get_class("equinox", "Module")):
        model = sys.modules["equinox"].nn.inference_mode(model)
    return model


def find_containers(model: Any) -> list[tuple[str, Any]]:
    """Return the modules, mappings, sequences and arrays that `model` holds, outermost first, each with its name."""
    values = list(walk_attributes(model))
    for _, function in list(values):
        if isinstance(function, FunctionType) and "site-packages" not in function.__code__.co_filename:
            with suppress(ValueError):  # an empty cell
                for name, value in inspect.getclosurevars(function).globals.items():
                    values += [(f"{name}.{path}".rstrip("."), child) for path, child in walk_attributes(value)]
    return [(re.split(r"\.", path)[-1], value) for path, value in values if not isinstance(value, FunctionType)]


def list_arrays(tree: Any) -> dict[str, Any]:
    """Return the JAX arrays among the leaves of a pytree, by dotted path."""
    arrays = {}
    for keys, leaf in jax.tree_util.tree_leaves_with_path(tree, lambda node: isinstance(node, _get_variable_class())):
        value = leaf.get_value() if isinstance(leaf, _get_variable_class()) else leaf
        if isinstance(value, jax.Array):
            arrays[jax.tree_util.keystr(keys, simple=True, separator=".")] = value
    return arrays


def _get_variable_class() -> tuple[type[Any], ...]:
    return _get_class("flax.nnx", "Variable")


def find_parameters(model: Any, program: Program) -> dict[str, Any]:
    """Return the trainable arrays of `model` by name. `program` is its trace on the example.

    They are the real and complex arrays of each pytree from which the trace reads one. Flax marks them, as the
    collection "params" or as `nnx.Param`. Elsewhere an array that only `stop_gradient` reads is a buffer, unless it is
    named like a weight or mixes the channels of each mode.
    """
    readers: dict[int, set[str]] = {id(value): set() for value in program.constants.values()}
    for step in program.steps.values():
        for index in program.constants.keys() & set(step.operands):
            readers[id(program.constants[index])].add(step.name)
    for index in _find_spectral_weights(program):
        readers[id(program.constants[index])].add("dot_general")
    visited_ids: set[int] = set()
    groups = []
    for name, container in find_containers(model):
        try:
            arrays = {path: array for path, array in list_arrays(container).items() if id(array) not in visited_ids}
        except (TypeError, ValueError):  # JAX cannot sort the keys of this mapping.
            continue
        if any(id(array) in readers for array in arrays.values()):
            visited_ids.update(map(id, arrays.values()))
            groups.append((name, _select_trainable(container, arrays, readers)))
    parameters: dict[int, tuple[str, Any]] = {}
    for index, (name, arrays) in enumerate(groups):
        prefix = name if [other for other, _ in groups].count(name) == 1 else f"{name}_{index}"
        for path, array in arrays.items():
            parameters.setdefault(id(array), (path if path and len(groups) == 1 else f"{prefix}.{path}", array))
    return {name.strip("."): array for name, array in parameters.values()}


def _find_spectral_weights(program: Program) -> set[int]:
    """Return the constants in a factor that multiplies each mode of a spectrum by its own channel matrix."""
    sources: dict[int, set[int]] = {index: {index} for index in program.constants}  # of the input-independent arrays
    transformed: set[int] = set()
    weights: set[int] = set()
    for index, step in program.steps.items():
        if all(operand in sources for operand in step.operands):
            sources[index] = set().union(*(sources[operand] for operand in step.operands))
        elif step.name == "fft" or not transformed.isdisjoint(step.operands):
            transformed.add(index)
            numbers = step.equation.params["dimension_numbers"] if step.equation and step.name == "dot_general" else ()
            if numbers and all(left_axes for left_axes, _ in numbers):  # It has contracted axes and batch axes.
                weights.update(*(sources.get(operand, ()) for operand in step.operands))
    return weights


def _select_trainable(container: Any, arrays: Mapping[str, Any], readers: Mapping[int, set[str]]) -> dict[str, Any]:
    # A trace has a scalar as a literal, which cannot be told from an equal number.
    arrays = {
        path: array for path, array in arrays.items() if is_inexact(array) and (array.ndim or id(array) in readers)
    }
    if marked := {
        f".{path}".partition(".params.")[2]: array for path, array in arrays.items() if ".params." in f".{path}"
    }:
        return marked
    leaves = jax.tree.leaves(container, lambda node: isinstance(node, _get_variable_class()))
    if parameter_ids := {id(leaf.get_value()) for leaf in leaves if isinstance(leaf, _get_class("flax.nnx", "Param"))}:
        return {path: array for path, array in arrays.items() if id(array) in parameter_ids}
    return {
        path: array
        for path, array in arrays.items()
        if readers.get(id(array)) != {"stop_gradient"} or _WEIGHT_NAME.search(path)
    }


class ModuleScopes:
    """Wraps each call of a module of `model` in a `jax.named_scope`, from which an equation's module is then read."""

    def __init__(self, model: Any) -> None:
        self._paths_by_scope: dict[str, str] = {}
        self._call_counter = count()
        self._modules: dict[int, tuple[str, Any]] = {}
        roots = []
        for name, container in find_containers(model):
            if isinstance(container, _get_module_classes()) and id(container) not in self._modules:
                roots.append(name)
                for path, value in walk_attributes(container):
                    if isinstance(value, _get_module_classes()) and callable(value):
                        dotted_path = re.sub(r"\['?(.*?)'?]", r".\1", path)
                        self._modules.setdefault(
                            id(value), (f"{name * (len(roots) > 1)}.{dotted_path}".strip("."), value)
                        )

    def list_calls(self, scope: str) -> list[tuple[str, str]]:
        """Return the identifier and the module's path of each call in `scope`, outermost first."""
        return [(name, self._paths_by_scope[name]) for name in _SCOPE.findall(scope) if name in self._paths_by_scope]

    @contextmanager
    def mark_calls(self) -> Iterator[None]:
        """Mark the calls within the context. Equinox and NNX have no hooks, so `__call__` is replaced for that time."""
        with ExitStack() as stack:
            classes = {type(module) for _, module in self._modules.values()}
            for owner in {next(base for base in cls.__mro__ if "__call__" in vars(base)) for cls in classes}:
                stack.callback(type.__setattr__, owner, "__call__", vars(owner)["__call__"])
                type.__setattr__(owner, "__call__", self._wrap_method(vars(owner)["__call__"]))
            if "flax.linen" in sys.modules:
                stack.enter_context(sys.modules["flax.linen"].intercept_methods(self._intercept_linen_method))
            yield

    @contextmanager
    def _enter_scope(self, path: str) -> Iterator[None]:
        name = f"fnocheck_call_{next(self._call_counter)}"
        self._paths_by_scope[name] = path
        try:
            with jax.named_scope(name):
                yield
        except Exception as error:
            if path and not any(note.startswith("in module") for note in getattr(error, "__notes__", ())):
                error.add_note(f"in module {path!r}")
            raise

    def _wrap_method(self, descriptor: Any) -> Callable[..., Any]:
        def call_module(module: Any, /, *arguments: Any, **keywords: Any) -> Any:
            with ExitStack() as stack:
                if id(module) in self._modules:
                    stack.enter_context(self._enter_scope(self._modules[id(module)][0]))
                return descriptor.__get__(module, type(module))(*arguments, **keywords)

        return call_module

    def _intercept_linen_method(self, method: Callable[..., Any], arguments: Any, keywords: Any, context: Any) -> Any:
        with ExitStack() as stack:
            if context.module.scope is not None:
                stack.enter_context(self._enter_scope(".".join(context.module.path)))
            return method(*arguments, **keywords)
