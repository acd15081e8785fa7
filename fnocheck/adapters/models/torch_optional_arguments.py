"""Finds the parts of a torch model that only an omitted optional argument enables."""

import ast
import inspect
import textwrap
from collections.abc import Collection, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from .trees import split_arguments

if TYPE_CHECKING:
    from .torch_model import TorchModel


def find_optional_attributes(subject: "TorchModel") -> dict[str, str]:
    """Return by path the attributes that a `forward` reads after it tests an argument that is None or False.

    Each value is the name of that argument. The result is empty if the example supplies every argument of the model.
    """
    root = subject.copy_module()
    if not _list_unset_arguments(root, *split_arguments(subject.create_example(subject.example_inputs))):
        return {}
    arguments_by_path = {}

    def record_attributes(path: str, module: nn.Module, arguments: Any, keywords: Any) -> None:
        for attribute, name in _list_guarded_attributes(module, _list_unset_arguments(module, arguments, keywords)):
            arguments_by_path[f"{path}.{attribute}".removeprefix(".")] = name

    with ExitStack() as stack:
        for path, module in root.named_modules():
            if not isinstance(module, torch.jit.ScriptModule):
                hook = partial(record_attributes, path)
                stack.enter_context(module.register_forward_pre_hook(hook, with_kwargs=True))
        subject.evaluate_module(root, subject.example_inputs)
    return arguments_by_path


def _list_unset_arguments(module: nn.Module, arguments: Any, keywords: Any) -> list[str]:
    with suppress(TypeError, ValueError):  # A built-in function has no signature.
        bound = inspect.signature(module.forward).bind(*arguments, **keywords)
        bound.apply_defaults()
        return [name for name, value in bound.arguments.items() if value is None or value is False]
    return []


def _list_guarded_attributes(module: nn.Module, names: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yield each attribute that `module.forward` reads in or after a condition on one of `names`, with that name."""
    try:
        nodes = list(ast.walk(ast.parse(textwrap.dedent(inspect.getsource(module.forward))))) if names else []
    except (OSError, TypeError, SyntaxError):  # The source is not available.
        return
    instance_name = next((node.arg for node in nodes if isinstance(node, ast.arg)), None)
    attributes = [
        node for node in nodes if isinstance(node, ast.Attribute) and ast.unparse(node.value) == instance_name
    ]
    conditions = [node.test for node in nodes if isinstance(node, ast.If | ast.IfExp)]
    for name in (node for condition in conditions for node in ast.walk(condition)):
        if isinstance(name, ast.Name) and name.id in names:
            yield from ((node.attr, name.id) for node in attributes if node.lineno >= name.lineno)
