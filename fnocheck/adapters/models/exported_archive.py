"""Loads a `.pt2` file without running code from it.

`torch.export.load` unpickles parts of an archive, loads its shared libraries, passes its size expressions and guards to
`eval` and `exec`, imports the modules that its pytree specifications name, and writes its names into generated source.
This module checks each of these against an allowlist, and passes torch a new archive that has only the checked members.
"""

import ast
import io
import json
import pickle
import re
import zipfile
from pathlib import Path
from typing import Any

import torch

MAX_COMPRESSION_RATIO = 100
"""torch stores the members uncompressed. The limit rejects a small file that expands to exhaust the memory."""

_PROGRAM = "models/model.json"
_SAMPLE_INPUTS = "data/sample_inputs/model.pt"
_PAYLOAD_CONFIGS = ("data/weights/model_weights_config.json", "data/constants/model_constants_config.json")
_RAW_MEMBER = re.compile(
    r"archive_format|archive_version|byteorder|\.data/version|data/weights/weight_\d+|data/constants/tensor_\d+"
)

_PATH_FIELDS = ("fqn", "parameter_name", "buffer_name", "tensor_constant_name")
_NAME = re.compile(r"[\w.\-+/ ]*")
_IDENTIFIER = re.compile(r"\w*")

_OPERATOR = re.compile(
    r"torch\.ops\.(aten|prims)\.(?!(from_file|save|_print)\.)(_?[a-z]\w*|__i?(and|or|xor)__)\.(?!_)\w+"
    r"|_operator\.(getitem|add|sub|mul|truediv|floordiv|mod|pow|neg|pos|eq|ne|lt|le|gt|ge|and_|or_|lshift|rshift)"
    r"|math\.(trunc|floor|ceil)|torch\._?sym_(int|float|ite|max|min|not|sqrt|sum)"
    r"|torch\.ops\.higher_order\.(cond|while_loop|scan|map_impl|wrap_with_set_grad_enabled|wrap_with_autocast)"
)

_EXPRESSION_NAME = re.compile(
    r"L|[suz]f?\d+|math|torch|inf|oo|int_oo|true|false|abs|min|max|round|int|float"
    r"|Symbol|Integer|Rational|Float|Add|Mul|Pow|Max|Min|Abs|And|Or|Not|Eq|Ne|Equality|Unequality|floor|ceiling"
    r"|(Strict)?(Less|Greater)Than|Piecewise|ExprCondPair|Where|Identity|ModularIndexing|(Python)?Mod|[LR]Shift"
    r"|(Floor|Ceil|Clean|FloatTrue|IntTrue)Div|(Ceil|Floor|Trunc|Round)ToInt|(Trunc)?ToFloat|PowByNatural|FloatPow"
)
_EXPRESSION_ATTRIBUTE = re.compile(r"size|stride|storage_offset|floor|ceil|trunc|sqrt|_?sym_(float|int|max|min|sqrt)")
_EXPRESSION_NODES = (
    *(ast.Expression, ast.Call, ast.keyword, ast.Subscript, ast.Tuple, ast.Load, ast.IfExp),
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.operator, ast.unaryop, ast.boolop, ast.cmpop),
)
_CONTAINER_TYPES = (None, "builtins.tuple", "builtins.list", "builtins.dict", "collections.OrderedDict")


class _UnsafeContentError(Exception):
    """The archive has content that torch would execute."""


def load_exported_program(path: Path) -> torch.export.ExportedProgram:
    """Return the program that `torch.export.save` wrote to `path`.

    Raises:
        ValueError: if the file is not such an archive, is truncated, or has content that could run code.
    """
    try:
        return torch.export.load(_copy_checked_members(path))
    except _UnsafeContentError as error:
        raise ValueError(
            f"{path} is not loaded, because it could run code: it has {error}. If you trust the file, pass "
            "torch.export.load(path).module() as the model"
        ) from None
    except OSError:
        raise
    except Exception as error:  # Neither zipfile nor torch has one exception class for malformed content.
        raise ValueError(
            f"{path} must be a complete archive from torch.export.save, got {type(error).__name__}: {error}"
        ) from error


def _copy_checked_members(path: Path) -> io.BytesIO:
    buffer = io.BytesIO()
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(buffer, "w") as copy:
        members = {member.filename.partition("/")[2]: member for member in source.infolist()}
        if any(name.startswith("data/aotinductor/") for name in members):
            raise _UnsafeContentError("a library compiled by AOTInductor")
        for name in (_PROGRAM, _SAMPLE_INPUTS, *_PAYLOAD_CONFIGS):
            if name not in members:
                raise ValueError(f"the member {name} is missing")
        if sum(member.file_size for member in members.values()) > MAX_COMPRESSION_RATIO * path.stat().st_size:
            raise ValueError(f"the members expand to more than {MAX_COMPRESSION_RATIO} times the file's size")
        for name, member in members.items():
            if name == _PROGRAM or name in _PAYLOAD_CONFIGS:
                content = json.dumps(_check_json(json.loads(source.read(member)))).encode()
            elif name == _SAMPLE_INPUTS:
                content = _check_sample_inputs(source.read(member))
            elif _RAW_MEMBER.fullmatch(name):
                content = source.read(member)
            else:
                continue
            copy.writestr(f"model/{name}", content)
    buffer.seek(0)
    return buffer


def _check_json(value: Any, key: str = "") -> Any:
    """Return `value`, the content of the field `key`, without its debugging metadata. Check every string in it."""
    if isinstance(value, dict):
        if key == "metadata":
            return {}
        return {_check_text(name, _NAME, "the key"): _check_json(child, name) for name, child in value.items()}
    if isinstance(value, list):
        return [_check_json(child, key) for child in value]
    if key == "use_pickle" and value:
        raise _UnsafeContentError("a pickled weight or constant")
    if key == "torch_version":
        return ""
    if not isinstance(value, str):
        return value
    if key in ("expr_str", "guards_code"):
        _check_expression(value)
    elif key in ("in_spec", "out_spec"):
        _check_tree_spec(json.loads(value)[1])
    elif key in ("target", "as_operator"):
        _check_text(value, _OPERATOR, "the operator")
    elif key in ("as_string", "as_strings"):
        return re.sub(r"""['"\\\s]""", " ", value)  # torch writes constant inputs into its guards without escaping.
    else:
        _check_text(value, _NAME if key in _PATH_FIELDS else _IDENTIFIER, "the name")
    return value


def _check_text(text: str, pattern: re.Pattern[str], description: str) -> str:
    if not pattern.fullmatch(text):
        raise _UnsafeContentError(f"{description} {text[:200]!r}")
    return text


def _check_expression(source: str) -> None:
    """Accept only arithmetic on sizes. sympy evaluates string arguments too, so a string must be a name or a number."""
    _check_text(source, re.compile(r'[^"\\#\r\n]*'), "the expression")
    for node in ast.walk(ast.parse(source, mode="eval")):
        if isinstance(node, ast.Name):
            is_allowed = bool(_EXPRESSION_NAME.fullmatch(node.id))
        elif isinstance(node, ast.Attribute):
            is_allowed = bool(_EXPRESSION_ATTRIBUTE.fullmatch(node.attr))
        elif isinstance(node, ast.Constant):
            is_allowed = not isinstance(node.value, str) or bool(re.fullmatch(r"\w+|[\d.e+\-]+", node.value))
        else:
            is_allowed = isinstance(node, _EXPRESSION_NODES)
        if not is_allowed:
            raise _UnsafeContentError(f"the expression {source[:200]!r}")


def _check_tree_spec(spec: dict[str, Any]) -> None:
    if spec["type"] not in _CONTAINER_TYPES:
        raise _UnsafeContentError(f"an input or output of the type {spec['type']!r}")
    for key in json.loads(spec["context"] or "null") or ():
        _check_text(str(key), _NAME, "the key")
    for child in spec["children_spec"]:
        _check_tree_spec(child)


def _check_sample_inputs(content: bytes) -> bytes:
    """Return `content` if it has only tensors, scalars and containers. torch would retry with `weights_only=False`."""
    if not content:
        return content
    try:
        sample_inputs = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise _UnsafeContentError("sample inputs with a pickled object") from None
    pending = [sample_inputs]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            for key in value:
                _check_text(str(key), _NAME, "the key")
            pending.extend(value.values())
        elif isinstance(value, tuple | list):
            pending.extend(value)
    buffer = io.BytesIO()
    torch.save(sample_inputs, buffer)  # Now on the CPU, so that torch's first attempt cannot fail.
    return buffer.getvalue()
