"""The hash of a subject's source files, which shows whether two reports are about the same code."""

import ast
import hashlib
import inspect
import site
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.util import resolve_name
from itertools import accumulate
from pathlib import Path

from ..properties.engine.claim import Subject


def find_source_files(subject: Subject, module_names: Iterable[str] = ()) -> set[Path]:
    """Return the files of the subject's module, of `module_names`, and of the modules that these import transitively.

    Installed packages and fnocheck are excluded, except for the file that defines `subject`.
    """
    package_directory = Path(__file__).parents[1]
    excluded_directories = [sys.prefix, sys.base_prefix, site.getusersitepackages(), str(package_directory)]
    subject_module = subject if inspect.ismodule(subject) else inspect.getmodule(type(subject))
    paths: set[Path] = set()
    pending_modules = [subject_module, *map(sys.modules.get, module_names)]
    while pending_modules:
        module = pending_modules.pop()
        namespace = getattr(module, "__dict__", {})  # getattr on a lazy module would trigger an import
        path = Path(namespace.get("__file__") or "")
        is_excluded = module is not subject_module and any(map(path.is_relative_to, excluded_directories))
        if path not in paths and path.is_file() and not is_excluded:
            paths.add(path)
            pending_modules += map(sys.modules.get, _find_imported_names(path, namespace.get("__package__")))
    return paths


def compute_source_hash(paths: Iterable[Path], mutation: str = "") -> str:
    """Return the SHA-256 of `mutation` and the files' contents, independent of their paths and line endings."""
    digests = sorted(hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).digest() for path in paths)
    return hashlib.sha256(b"".join([mutation.encode(), *digests])).hexdigest()


def _find_imported_names(path: Path, package: str | None) -> Iterator[str]:
    """Yield each absolute name that an import statement in `path` may load, and the names of its parent packages."""
    if path.suffix != ".py":
        return
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            prefix = ""
        elif isinstance(node, ast.ImportFrom):
            prefix = "." * node.level + (f"{node.module}." if node.module else "")
        else:
            continue
        for alias in node.names:
            with suppress(ImportError):  # a relative import outside a package, which the file must handle itself
                yield from accumulate(resolve_name(prefix + alias.name, package).split("."), "{}.{}".format)
