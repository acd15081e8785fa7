"""Nested tuples, lists, mappings and dataclasses of arrays, as the arguments and the result of a model."""

import copy
import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any

_SCALAR_TYPES = frozenset({bool, int, float, str, type(None)})
"""Most arguments of a traced operation have one of these types, and the tests for containers are slow."""


def map_leaves(tree: Any, leaf_types: tuple[type, ...], transform: Callable[[str, Any], Any], path: str = "") -> Any:
    """Return a copy of `tree` with `transform(path, leaf)` in place of each instance of `leaf_types`.

    A path consists of the Python subscripts and attributes that select the leaf, such as "[0]['u']".
    """
    if isinstance(tree, leaf_types):
        return transform(path, tree)
    if type(tree) in _SCALAR_TYPES:
        return tree
    if isinstance(tree, (tuple, list)):
        items = [map_leaves(item, leaf_types, transform, f"{path}[{index}]") for index, item in enumerate(tree)]
        return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)
    if isinstance(tree, Mapping):
        mapping = copy.copy(tree) if isinstance(tree, dict) else dict(tree)
        for key, value in tree.items():
            mapping[key] = map_leaves(value, leaf_types, transform, f"{path}[{key!r}]")
        return mapping
    if dataclasses.is_dataclass(tree) and not isinstance(tree, type):
        instance = copy.copy(tree)
        for field in dataclasses.fields(tree):
            value = map_leaves(getattr(tree, field.name), leaf_types, transform, f"{path}.{field.name}")
            object.__setattr__(instance, field.name, value)
        return instance
    return tree


def find_leaves(tree: Any, leaf_types: tuple[type, ...]) -> dict[str, Any]:
    """Return the instances of `leaf_types` in `tree`, by path."""
    leaves: dict[str, Any] = {}
    map_leaves(tree, leaf_types, leaves.setdefault)
    return leaves


def replace_leaves(tree: Any, leaf_types: tuple[type, ...], leaves: Iterable[Any]) -> Any:
    """Return a copy of `tree` with `leaves`, in the order of `find_leaves`."""
    iterator = iter(leaves)
    return map_leaves(tree, leaf_types, lambda path, leaf: next(iterator))


def split_arguments(example: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Return the positional and the keyword arguments: a tuple is positional, and a dict has keyword arguments."""
    if isinstance(example, tuple):
        return tuple(example), {}
    if isinstance(example, dict):
        return (), dict(example)
    return (example,), {}
