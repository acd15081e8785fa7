"""Loads private copies of `fnocheck.impl`, in which the source of one file may be replaced."""

import importlib.abc
import importlib.util
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import CodeType, ModuleType

IMPL_DIRECTORY = Path(__file__).resolve().parents[2] / "impl"
"""impl/ is a sibling of properties/, in a checkout and in an installed package."""

Line = tuple[str, int]
"""A path relative to impl/, and a line number in that file."""


class _SourceImporter(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Imports the module `module_name` from the string `source`."""

    def __init__(self, module_name: str, source: str) -> None:
        self.module_name = module_name
        self.source = source

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name == self.module_name else None

    def exec_module(self, module: ModuleType) -> None:
        exec(compile(self.source, f"<{self.module_name}>", "exec"), vars(module))


def read_impl_source(file: str) -> str:
    """Return the text of `file`, a path relative to impl/."""
    return (IMPL_DIRECTORY / file).read_text(encoding="utf-8")


def load_impl_copy(package_name: str, file: str = "", source: str = "") -> ModuleType:
    """Import `fnocheck.impl` again as `package_name`, with `source` as the text of `file`.

    The copy shares no class and no cache with `fnocheck.impl` or with another copy.
    """
    spec = importlib.util.spec_from_file_location(package_name, IMPL_DIRECTORY / "__init__.py")
    assert spec is not None
    assert spec.loader is not None
    importer = _SourceImporter(f"{package_name}.{file.removesuffix('.py').replace('/', '.')}", source)
    sys.modules[package_name] = package = importlib.util.module_from_spec(spec)
    sys.meta_path.insert(0, importer)
    try:
        spec.loader.exec_module(package)
    finally:
        sys.meta_path.remove(importer)
        for name in [name for name in sys.modules if name.partition(".")[0] == package_name]:
            del sys.modules[name]
    return package


@contextmanager
def trace_impl_copy() -> Iterator[tuple[ModuleType, set[Line]]]:
    """Yield an unchanged copy of `fnocheck.impl`, and a set that collects the lines of every function that is entered.

    The copy is new so that no cache hides a call, and so that the code that runs on import counts too.
    """
    lines: set[Line] = set()
    monitoring = sys.monitoring

    def record_code(code: CodeType, instruction_offset: int) -> object:
        if (path := Path(code.co_filename).resolve()).is_relative_to(IMPL_DIRECTORY):
            file = path.relative_to(IMPL_DIRECTORY).as_posix()
            lines.update((file, line) for *_, line in code.co_lines() if line)
        return monitoring.DISABLE

    monitoring.use_tool_id(monitoring.PROFILER_ID, __name__)
    monitoring.register_callback(monitoring.PROFILER_ID, monitoring.events.PY_START, record_code)
    monitoring.set_events(monitoring.PROFILER_ID, monitoring.events.PY_START)
    try:
        yield load_impl_copy("_fnocheck_traced"), lines
    finally:
        monitoring.set_events(monitoring.PROFILER_ID, monitoring.events.NO_EVENTS)
        monitoring.free_tool_id(monitoring.PROFILER_ID)
