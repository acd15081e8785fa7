"""Distinguishes a case that the subject skips as unsupported from an exception in a library that it calls."""

import dis
import re
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

ARRAY_LIBRARIES = frozenset({"jax", "jaxlib", "numpy", "scipy", "torch"})
"""These are never the code under test, even if a subject lists them in `packages` to record their versions."""

_TENSOR_UTILITIES = frozenset({"einops", "opt_einsum", "tensorly", "tltorch"})
"""Their shape errors are crashes of the model that calls them."""

_INSTALLATION_DIRECTORIES = ("site-packages", "dist-packages")
_REMOTE_FRAME = re.compile(r'^  File "(.+)", line \d+, in .*\n(?:    (.*))?', re.MULTILINE)


def is_raised_by_subject(
    subject: object, error: BaseException, error_class: type[Exception] = NotImplementedError
) -> bool:
    """Return whether `error` is an `error_class` from a `raise` statement in the subject's own code or in fnocheck."""
    if not isinstance(error, error_class):
        return False
    path = _find_raising_file(error)
    return path is not None and _is_own_file(subject, Path(path))


def is_deliberate_rejection(error: BaseException) -> bool:
    """Return whether `error` comes from a `raise` or `assert` statement outside Python and the array libraries."""
    file = _find_raising_file(error)
    if file is None:
        return False
    if any(frame.f_code.co_name == "_assert" for frame, _ in traceback.walk_tb(error.__traceback__)):
        return True  # torch's traceable form of the statement
    package = _find_installed_package(Path(file))
    return _is_own_file(None, Path(file)) if package is None else package not in ARRAY_LIBRARIES | _TENSOR_UTILITIES


@contextmanager
def suppress_unsupported(subject: object) -> Iterator[None]:
    """Suppress a NotImplementedError that `subject` raises itself. One from a library propagates."""
    try:
        yield
    except NotImplementedError as error:
        if not is_raised_by_subject(subject, error):
            raise


def _find_raising_file(error: BaseException) -> str | None:
    """Return the file of the `raise` statement that raised `error`, or None if native code raised it.

    Native code has no frame, so its exception appears in the caller's frame, at an instruction other than a raise.
    """
    if type(error.__cause__).__name__.endswith("RemoteTraceback"):  # A process pool keeps the traceback as text.
        path, statement = (_REMOTE_FRAME.findall(str(error.__cause__)) or [("", "")])[-1]
        return str(path) if re.search(r"\braise\b", statement) else None
    entry = error.__traceback__
    while entry is not None and entry.tb_next is not None:
        entry = entry.tb_next
    if entry is None:
        return None
    code = entry.tb_frame.f_code
    is_raise = code.co_code[entry.tb_lasti : entry.tb_lasti + 1] == bytes([dis.opmap["RAISE_VARARGS"]])
    return code.co_filename if is_raise else None


def _is_own_file(subject: object, path: Path) -> bool:
    """Return whether `path` is code of `subject` or of fnocheck.

    An installed file counts if its package defines the subject's class or is listed in the subject's `packages`. Any
    other file counts unless it belongs to the standard library.
    """
    package = _find_installed_package(path)
    if package is None:
        return not (str(path).startswith("<frozen ") or path.is_relative_to(sysconfig.get_path("stdlib")))
    if package in ARRAY_LIBRARIES:
        return False
    modules = [__name__, getattr(subject, "__name__", ""), *(base.__module__ for base in type(subject).__mro__)]
    return any(package == str(module).partition(".")[0] for module in modules) or any(
        package in _list_packages(name) for name in getattr(subject, "packages", ())
    )


def _find_installed_package(path: Path) -> str | None:
    """Return the top-level package of `path`, or None unless that is in an installation directory."""
    for child in (path, *path.parents):
        if child.parent.name in _INSTALLATION_DIRECTORIES:
            return child.stem
    return None


@cache
def _list_packages(distribution_name: str) -> frozenset[str]:
    files = (file for distribution in distributions(name=distribution_name) for file in distribution.files or ())
    return frozenset(Path(file.parts[0]).stem for file in files)
