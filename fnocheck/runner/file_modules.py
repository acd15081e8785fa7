"""Imports a Python file under a name that any process can import, which pickle needs to load the file's functions.

The name is that of a submodule of this one, and encodes the path. Importing this module installs the finder of such
names. The file's own stem is not suitable: another module or another subject's file may have it.
"""

import importlib
import os
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType

__path__: list[str] = []

_PREFIX = f"{__name__}.file_"


def import_file(path: Path) -> ModuleType:
    """Return the module of the file at the absolute `path`. It is executed once per process."""
    return importlib.import_module(_PREFIX + bytes(path).hex())


class _UncachedLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        """Bypass the bytecode cache, which misses an edit of the same length within one second."""
        return compile(self.get_data(self.path), self.path, "exec")


class _Finder:
    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if not name.startswith(_PREFIX):
            return None
        file_path = os.fsdecode(bytes.fromhex(name.removeprefix(_PREFIX)))
        return spec_from_file_location(
            name, file_path, loader=_UncachedLoader(name, file_path), submodule_search_locations=None
        )


sys.meta_path.append(_Finder())
