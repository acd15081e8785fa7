"""The parts of a reproducer script that call one model. `ComparedModel.format_script_function` has their contract."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .trees import map_leaves, split_arguments

LIST_ARRAYS = """\
def list_arrays(tree):
    if hasattr(tree, "shape"):
        return [tree]
    children = tree.values() if isinstance(tree, dict) else getattr(tree, "__dict__", {}).values()
    return [array for child in (tree if isinstance(tree, tuple | list) else children) for array in list_arrays(child)]
"""
"""Defines a function that the sources of this module call."""

_CLOSURE_GRADIENTS = """\
    with jax.disable_jit():  # The parameters in a closure are constants of the jaxpr.
        traced = jax.make_jaxpr(lambda arrays: compute_loss(call(model, arrays)))(arrays)
    constants = [jax.numpy.asarray(constant) for constant in traced.consts]
    results = jax.grad(lambda values: jax.core.eval_jaxpr(traced.jaxpr, values, *arrays)[0], allow_int=True)(constants)
    checksums = [jax.numpy.issubdtype(c.dtype, np.inexact) and zlib.crc32(np.asarray(c).tobytes()) for c in constants]
    for key, (checksum, index, size) in {constants!r}.items():
        matches = [result for result, other in zip(results, checksums) if other == checksum]
        gradients[1][key] = matches[index] if index < len(matches) else np.zeros(size, complex)
"""


class _Source(str):
    """Code, which `repr` does not quote."""

    def __repr__(self) -> str:
        return str(self)


def format_call(example_input: Any, array_types: tuple[type, ...], paths: Sequence[str]) -> str:
    """Return the source of the example's arguments, with `arrays[index]` in place of the array at `paths[index]`."""

    def format_leaf(path: str, leaf: Any) -> _Source:
        return _Source(f"arrays[{paths.index(path)}]" if path in paths else f"example_input{path}")

    arguments, keywords = split_arguments(map_leaves(example_input, array_types, format_leaf))
    return ", ".join([*map(repr, arguments), *([f"**{keywords!r}"] if keywords else [])])


def format_torch_function(name: str, call_source: str, precision: str, device: str, path: Path | None) -> str:
    """Return the function of a torch model that computes in the dtype `precision`, such as "torch.float32"."""
    setup = f"{name} = torch.export.load({str(path)!r}).module()"
    if path is None:
        setup = f"if isinstance({name}, torch.nn.Module) and not isinstance({name}, torch.fx.GraphModule):\n"
        setup += f"    {name}.eval()"
    complex_precision = "torch.complex128" if precision == "torch.float64" else "torch.complex64"
    return f"""\
import torch

{setup}


def run_{name}(inputs, cotangents=None):
    dtypes = {{"f": {precision}, "c": {complex_precision}}}
    tensors = [torch.tensor(array, dtype=dtypes.get(array.dtype.kind), device={device!r}) for array in inputs]
    for tensor, array in zip(tensors, inputs):
        tensor.requires_grad_(cotangents is not None and array.dtype.kind in "fc")
    arrays = [tensor.clone() for tensor in tensors]
    with torch.set_grad_enabled(cotangents is not None):
        outputs = list_arrays({name}({call_source}))

    def convert(tensor):
        return tensor.to(torch.promote_types(tensor.dtype, torch.float32)).numpy(force=True)

    if cotangents is None:
        return [convert(torch.as_tensor(output)) for output in outputs]
    parameters = dict({name}.named_parameters()) if isinstance({name}, torch.nn.Module) else {{}}
    for parameter in parameters.values():
        parameter.grad = None
    sum((torch.tensor(c, device=y.device).conj() * y).real.sum() for c, y in zip(cotangents, outputs)).backward()

    def get_gradient(leaf):
        return convert(torch.zeros_like(leaf) if leaf.grad is None else leaf.grad)

    gradients = {{key.replace("_orig_mod.", ""): get_gradient(leaf) for key, leaf in parameters.items()}}
    return [get_gradient(tensor) for tensor in tensors], gradients
"""


def format_onnx_function(name: str, path: Path, feeds: dict[str, tuple[int, str, bool]]) -> str:
    """Return the function of an ONNX file. `feeds` has (index in `inputs`, dtype, is complex) for each graph input."""
    return f"""\
import onnxruntime


def run_{name}(inputs):
    feeds = {{}}
    for key, (index, dtype, is_complex) in {feeds!r}.items():
        array = inputs[index]
        feeds[key] = (np.stack([array.real, array.imag], -1) if is_complex else array).astype(dtype)
    return onnxruntime.InferenceSession({str(path)!r}).run(None, feeds)
"""


def format_jax_function(name: str, call_source: str, setup: str, constants: dict[str, tuple[int, int, int]]) -> str:
    """Return the function of a JAX model.

    A function's parameters are found among the constants of its jaxpr. `constants` has for each its CRC-32, its index
    among the constants with that checksum, and its size.
    """
    return f"""\
import zlib

import jax

{setup}


def run_{name}(inputs, cotangents=None, model={name}):
    def call(model, arrays):
        return list_arrays(model({call_source}))

    arrays = [jax.numpy.asarray(array) for array in inputs]
    if cotangents is None:
        return [np.asarray(output) for output in call(model, arrays)]
    paths, structure = jax.tree_util.tree_flatten_with_path(model)
    names = [jax.tree_util.keystr(path, simple=True, separator=".").removesuffix(".value") for path, _ in paths]
    leaves = dict(zip(names, [leaf for _, leaf in paths]))

    def compute_loss(outputs):
        return sum((np.conj(cotangent) * output).real.sum() for cotangent, output in zip(cotangents, outputs))

    def call_with_parameters(arrays, parameters):
        return compute_loss(call(jax.tree.unflatten(structure, (leaves | parameters).values()), arrays))

    parameters = {{key: leaf for key, leaf in leaves.items() if isinstance(leaf, jax.Array)}}
    gradients = jax.grad(call_with_parameters, (0, 1), allow_int=True)(arrays, parameters)
{_CLOSURE_GRADIENTS.format(constants=constants) if constants else ""}\
    return jax.tree.map(lambda array: np.conj(array) if array.dtype.kind == "c" else np.asarray(array), gradients)
"""
