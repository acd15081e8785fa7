"""Writes the scripts that reproduce a violation of a model's laws with torch alone."""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .torch_copy import CallableModule
from .torch_script_templates import BODIES, FUNCTION_SETUP, IMPORTS, MODULE_SETUP, PREAMBLE
from .torch_tensors import ARRAY_TYPES
from .trees import find_leaves

if TYPE_CHECKING:
    from .torch_model import TorchModel


def create_script(subject: "TorchModel", name: str, /, **values: object) -> str:
    """Return the script `name` in terms of `model` and `example_input`, with `values` as variables."""
    example = subject.create_example(subject.example_inputs)
    if isinstance(example, dict):
        arguments = "**" + _format_tree(subject, example, "")
    else:
        arguments = "*" * isinstance(example, tuple) + _format_tree(subject, example, "")
    preamble = PREAMBLE.format(
        module_setup=FUNCTION_SETUP if isinstance(subject.source_module, CallableModule) else MODULE_SETUP,
        device=subject.device,
        examples=", ".join(f"example_input{path}" for path in subject.input_paths),
        dtypes=", ".join(f"torch.{array.dtype}" for array in subject.example_inputs),
        arguments=arguments,
        outputs=", ".join(f"output{layout.path}" for layout in subject.layout.outputs),
        field_index=subject.layout.field_index,
    )
    values = {"tolerance": 0.0} | values if "tolerance" in BODIES[name] else values
    variables = "".join(f"{variable} = {value!r}\n" for variable, value in values.items())
    return IMPORTS + preamble + variables + BODIES[name]


def _format_tree(subject: "TorchModel", tree: Any, path: str) -> str:
    """Return an expression for the part of the example at `path`, with the items of `arrays` as its arrays."""
    if isinstance(tree, ARRAY_TYPES):
        return f"arrays[{subject.input_paths.index(path)}]"
    if not find_leaves(tree, ARRAY_TYPES):
        return f"example_input{path}"
    if isinstance(tree, Mapping):
        items = [f"{key!r}: {_format_tree(subject, value, f'{path}[{key!r}]')}" for key, value in tree.items()]
        return "{" + ", ".join(items) + "}"
    if isinstance(tree, tuple | list):
        items = [_format_tree(subject, item, f"{path}[{index}]") for index, item in enumerate(tree)]
        if hasattr(tree, "_fields"):
            return f"type(example_input{path})({', '.join(items)})"
        return f"[{', '.join(items)}]" if isinstance(tree, list) else f"({', '.join(items)},)"
    names = [field.name for field in dataclasses.fields(tree) if field.init]
    items = [f"{name}={_format_tree(subject, getattr(tree, name), f'{path}.{name}')}" for name in names]
    return f"dataclasses.replace(example_input{path}, {', '.join(items)})"
