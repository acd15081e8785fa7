"""Only impl/kernels may use a private torch API, so that a torch upgrade has one package to review."""

import ast
from pathlib import Path

import pytest
import torch

from fnocheck import impl

IMPL_DIRECTORY = Path(impl.__file__).resolve().parent
MEMBER_NAMES = {*dir(torch.nn.Module()), *dir(torch.Tensor), *dir(torch.optim.SGD([torch.zeros(1)]))}


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def find_private_torch_names(source):
    """Return the private names that `source` imports from torch, or reads from its modules, tensors or optimisers."""
    nodes = list(ast.walk(ast.parse(source)))
    imports = {}
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            imports |= {alias.asname or alias.name: prefix + alias.name for alias in node.names}
    torch_imports = {name: path for name, path in imports.items() if path.partition(".")[0] == "torch"}
    names = {part for path in torch_imports.values() for part in path.split(".")}
    for node in nodes:
        if isinstance(node, ast.Attribute):
            root = ast.unparse(node).partition(".")[0]
            if root == "torch" or root in torch_imports or node.attr in MEMBER_NAMES:
                names.add(node.attr)
    return sorted(filter(is_private, names))


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("import torch; torch._C.is_grad_enabled()", ["_C"]),
        ("import torch._dynamo", ["_dynamo"]),
        ("from torch._subclasses import FakeTensorMode", ["_subclasses"]),
        ("from torch.autograd import forward_ad as ad; ad._current_level", ["_current_level"]),
        ("model._forward_hooks or weight._version", ["_forward_hooks", "_version"]),
        ("import torch; torch.__version__, self._plans", []),
    ],
)
def test_private_names_are_detected(source, expected):
    assert find_private_torch_names(source) == expected


def test_only_the_kernels_package_uses_private_torch_names():
    names_by_file = {
        path.relative_to(IMPL_DIRECTORY): find_private_torch_names(path.read_text(encoding="utf-8"))
        for path in IMPL_DIRECTORY.rglob("*.py")
    }
    assert names_by_file[Path("kernels/modes.py")]
    assert {file: names for file, names in names_by_file.items() if names and file.parts[0] != "kernels"} == {}
