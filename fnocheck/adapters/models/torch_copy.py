"""Copies any callable that holds torch tensors, so that no check can change the user's model."""

import copy
import functools
import logging
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, cast

import numpy as np
from torch import Tensor, nn

_OPAQUE_TYPES = (Tensor, np.ndarray, type, ModuleType, logging.Logger, str, bytes)
_MODULE_REGISTRIES = ("_parameters", "_buffers", "_modules")


class CallableModule(nn.Module):
    """A function or another callable as a module. The modules and parameters that it holds are registered."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function
        for path, value in list(walk_attributes(function, enter_modules=False)):
            if isinstance(value, nn.Module | nn.Parameter):
                name = "".join(character if character.isalnum() else "_" for character in path).strip("_")
                while hasattr(self, name):
                    name += "_"
                setattr(self, name, value)

    def forward(self, *arguments: Any, **keywords: Any) -> Any:
        return self.function(*arguments, **keywords)


def create_module(model: Callable[..., Any]) -> nn.Module:
    """Return a copy of `model` as a module, without the wrappers of torch.compile and of data parallelism."""
    while True:
        if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
            model = model.module
        elif isinstance(model, nn.Module) and "_orig_mod" in dict(model.named_children()):
            model = model.get_submodule("_orig_mod")
        elif isinstance(model, FunctionType) and hasattr(model, "_torchdynamo_orig_callable"):
            model = model._torchdynamo_orig_callable
        else:
            model = copy_model(model)
            return model if isinstance(model, nn.Module) else CallableModule(model)


def copy_model[Model](model: Model) -> Model:
    """Return a deep copy of `model`, in which functions refer to the copies of the modules and tensors they hold.

    A tensor with an autograd history becomes a leaf. An object that cannot be copied, such as a lock, is shared.
    """
    memo: dict[int, Any] = {}
    functions = []
    for _, value in walk_attributes(model):
        if isinstance(value, Tensor):
            if not value.is_leaf:
                memo[id(value)] = value.detach().clone().requires_grad_()
        elif isinstance(value, FunctionType):
            functions.append(value)
        elif not _is_copyable(value):
            memo[id(value)] = value
    duplicate = copy.deepcopy(model, memo)
    # deepcopy returns a function unchanged, so the functions that hold tensors are rebuilt and then substituted.
    rebuilt = {id(function): _rebuild_function(function, memo) for function in functions if _holds_tensors(function)}
    if not rebuilt:
        return duplicate
    for container in [value for key, value in memo.items() if key not in (id(value), id(memo))] + list(
        rebuilt.values()
    ):
        _substitute_functions(container, rebuilt)
    return cast(Model, rebuilt.get(id(model), duplicate))


def walk_attributes(root: object, enter_modules: bool = True) -> Iterator[tuple[str, Any]]:
    """Yield each object that `root` holds, once, with its shortest path, such as "blocks.0.layers[1].weight"."""
    queue: deque[tuple[str, Any]] = deque([("", root)])
    visited = {id(root): root}
    while queue:
        path, value = queue.popleft()
        yield path.removeprefix("."), value
        if isinstance(value, _OPAQUE_TYPES) or (isinstance(value, nn.Module) and not enter_modules):
            continue
        for suffix, child in _list_children(value):
            if id(child) not in visited and not isinstance(child, int | float | None):
                visited[id(child)] = child
                queue.append((path + suffix, child))


def _list_children(value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, dict):
        return [(f"[{key!r}]", child) for key, child in value.items()]
    if isinstance(value, list | tuple | set | deque):
        return [(f"[{index}]", child) for index, child in enumerate(value)]
    if isinstance(value, MethodType):
        return [(".self", value.__self__)]
    if isinstance(value, functools.partial):
        return [(".func", value.func), (".args", value.args), (".keywords", value.keywords)]
    if isinstance(value, FunctionType):
        return [(f".{name}", child) for name, child in _find_function_variables(value).items()]
    attributes = dict(getattr(value, "__dict__", {}))
    if isinstance(value, nn.Module):
        registered = {name: child for key in _MODULE_REGISTRIES for name, child in attributes.pop(key, {}).items()}
        attributes = registered | attributes
    return [(f".{name}", child) for name, child in attributes.items()]


def _find_function_variables(function: FunctionType) -> dict[str, Any]:
    """Return the closure's variables, the default arguments, and the globals that can belong to a model."""
    variables = {
        name: value
        for name in _list_names(function.__code__)
        if _is_model_global(value := function.__globals__.get(name), function)
    }
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # an empty cell
            variables[name] = cell.cell_contents
    return variables | {"__defaults__": function.__defaults__, "__kwdefaults__": function.__kwdefaults__}


def _is_model_global(value: object, function: FunctionType) -> bool:
    if (function.__module__ or "").partition(".")[0] in ("torch", "numpy"):
        return False
    if isinstance(value, FunctionType):
        return value.__globals__ is function.__globals__
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else [value]
    return any(isinstance(item, nn.Module | Tensor) for item in items)


def _list_names(code: CodeType) -> list[str]:
    nested = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return [*code.co_names, *(name for child in nested for name in _list_names(child))]


def _holds_tensors(root: object) -> bool:
    return any(isinstance(value, nn.Module | Tensor) for _, value in walk_attributes(root))


def _is_copyable(value: object) -> bool:
    if isinstance(value, nn.Module | np.ndarray | list | tuple | dict) or hasattr(type(value), "__deepcopy__"):
        return True
    try:
        copy.copy(value)
    except Exception:
        return False
    return True


def _rebuild_function(function: FunctionType, memo: dict[int, Any]) -> FunctionType:
    """Return `function` with copies of the variables that hold tensors."""
    copies = {
        name: copy.deepcopy(value, memo) if _holds_tensors(value) else value
        for name, value in _find_function_variables(function).items()
    }
    code = function.__code__
    cells = tuple(CellType(copies.pop(name)) if name in copies else CellType() for name in code.co_freevars)
    defaults = copies.pop("__defaults__")
    keyword_defaults = copies.pop("__kwdefaults__")
    rebuilt = FunctionType(code, function.__globals__ | copies, function.__name__, defaults, cells)
    rebuilt.__kwdefaults__ = keyword_defaults
    return rebuilt


def _substitute_functions(container: Any, rebuilt: dict[int, FunctionType]) -> None:
    """Replace, in a copied object, each function that has been rebuilt."""
    if isinstance(container, FunctionType):
        for cell in container.__closure__ or ():
            with suppress(ValueError):
                cell.cell_contents = rebuilt.get(id(cell.cell_contents), cell.cell_contents)
        container = container.__globals__
    elif isinstance(container, functools.partial):
        function = rebuilt.get(id(container.func), container.func)
        container.__setstate__((function, container.args, container.keywords, vars(container)))  # type: ignore[attr-defined]
    if isinstance(container, list):
        container[:] = [rebuilt.get(id(item), item) for item in container]
        return
    mapping = container if isinstance(container, dict) else getattr(container, "__dict__", {})
    for key, value in list(mapping.items()):
        if id(value) in rebuilt:
            mapping[key] = rebuilt[id(value)]
