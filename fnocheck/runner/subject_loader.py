"""Converts between subjects and their names, in the syntax of `--subject`. torch is imported only on demand."""

import importlib
import importlib.util
import inspect
import pkgutil
import sys
from collections.abc import Callable
from difflib import get_close_matches
from functools import partial, reduce
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from ..properties.engine.claim import Subject
from ..properties.engine.interface import configure_subjects
from ..properties.mutants import CONTROLS, MUTANTS
from ..properties.mutants.source_mutant import SourceMutant
from ..properties.options import BUILT_IN, select_dtypes
from .file_modules import import_file

ADAPTERS = {
    "neuraloperator": "neuraloperator:NeuralOperator",
    "torchfsm": "torchfsm:TorchFSM",
    "py-pde": "pypde:PyPDE",
    "exponax": "exponax:Exponax",
}
"""The classes in `fnocheck.adapters`, by subject name. Text after a colon in the name is the constructor's argument."""

INSTALL_COMMANDS = {
    "exponax": "pip install 'fnocheck[exponax]'",
    "neuraloperator": "pip install 'fnocheck[neuraloperator]'",
    "py-pde": "pip install 'fnocheck[py-pde]'",
    # torchfsm requires vape4d, which the adapter does not use and which has no wheel for Python 3.14.
    "torchfsm": "pip install --no-deps torchfsm tqdm",
}

MUTANTS_AND_CONTROLS = MUTANTS | CONTROLS


def is_built_in(name: str) -> bool:
    """Return whether `name` denotes the built-in models, with or without a source mutation."""
    return name == BUILT_IN or isinstance(MUTANTS_AND_CONTROLS.get(name), SourceMutant)


def locate_subject_source(name: str) -> Path | None:
    """Return the file or package directory of a third-party subject without importing it, or None for a bundled one.

    Raises:
        ValueError: if `name` has invalid syntax, or its file or module does not exist.
    """
    if name == BUILT_IN or name in MUTANTS_AND_CONTROLS or name.partition(":")[0] in ADAPTERS:
        return None
    syntax = f"{BUILT_IN}, {', '.join(ADAPTERS)}, file.py:object, module:object"
    return locate_module_source(name, "subject", f"{syntax} or an id that `fnocheck mutants --list` shows")


def locate_module_source(name: str, role: str, syntax: str) -> Path:
    """Return the file or package directory of "file.py:object" or "module:object". Errors name `role` and `syntax`."""
    module_name, _, attribute = name.rpartition(":")
    if not module_name or not all(part.isidentifier() for part in attribute.split(".")):
        raise ValueError(f"the {role} must be {syntax}, got {name!r}")
    if module_name.endswith(".py"):
        if not Path(module_name).is_file():
            raise ValueError(f"the {role}'s file {module_name} does not exist")
        return Path(module_name).resolve()
    package = module_name.partition(".")[0]
    spec = None
    if package.isidentifier():
        spec = PathFinder.find_spec(package, [str(Path.cwd())]) or importlib.util.find_spec(package)
    if spec is None:
        raise ValueError(f"there is no module {package!r} for the {role}, in the working directory or installed")
    return Path(spec.origin or next(iter(spec.submodule_search_locations or [package])))


def import_subject(name: str) -> Subject:
    """Return the subject `name`. This executes the subject's code."""
    return import_factory(name)()


def import_factory(name: str) -> Callable[[], Subject]:
    """Import the module of the subject `name`, and return a function that creates the subject."""
    mutant = MUTANTS_AND_CONTROLS.get(name)
    if mutant is not None and not isinstance(mutant, SourceMutant):
        return lambda: mutant.subject
    if is_built_in(name):
        from ..properties.subjects.builtin import BuiltIn

        return partial(BuiltIn, library=mutant.impl_module) if mutant else BuiltIn
    source_path = locate_subject_source(name)
    if source_path is None:
        return _import_adapter(name)
    return partial(instantiate_subject, import_attribute(name, source_path))


def _import_adapter(name: str) -> Callable[[], Subject]:
    adapter_name, _, argument = name.partition(":")
    try:
        adapter_class: type = pkgutil.resolve_name(f"fnocheck.adapters.{ADAPTERS[adapter_name]}")
    except ModuleNotFoundError as error:
        raise ValueError(f"{error}; install it with: {INSTALL_COMMANDS[adapter_name]}") from None
    return partial(adapter_class, argument) if argument else adapter_class


def import_attribute(name: str, source_path: Path) -> Any:
    """Return the object "file.py:object" or "module:object", whose `source_path` is from `locate_module_source`."""
    module_name, _, attribute = name.rpartition(":")
    is_file = module_name.endswith(".py")
    if not is_file or str(Path.cwd()) in sys.path:
        _prepend_import_path(Path.cwd())  # as `python -m` does
    if is_file:
        _prepend_import_path(source_path.parent)  # as `python file.py` does
    module = import_file(source_path) if is_file else importlib.import_module(module_name)
    try:
        return reduce(getattr, attribute.split("."), module)
    except AttributeError:
        suggestion = "".join(f"; did you mean {name!r}?" for name in get_close_matches(attribute, dir(module), 1))
        raise ValueError(f"{module_name} has no attribute {attribute!r}{suggestion}") from None


def _prepend_import_path(directory: Path) -> None:
    sys.path[:] = dict.fromkeys([str(directory), *sys.path])


def instantiate_subject(target: Subject) -> Subject:
    """Return an instance of `target` if it is a class, and otherwise `target` itself."""
    return target() if isinstance(target, type) else target


def format_subject_name(subject: Subject) -> str:
    """Return the name by which `--subject` loads the class of `subject`, if its constructor needs no arguments."""
    subject_class = type(subject)
    path = Path(getattr(inspect.getmodule(subject_class), "__file__", None) or "/")
    is_local_file = path.is_relative_to(Path.cwd()) and "site-packages" not in path.parts
    module_name = path.relative_to(Path.cwd()).as_posix() if is_local_file else subject_class.__module__
    return f"{module_name}:{subject_class.__qualname__}"


def load_subject(name: str, dtype: str | None = None, device: str = "cpu") -> Subject:
    """Load a subject by name, in this process.

    Parameters:
        name: "builtin", the name of an adapter, "file.py:object", "module:object", or the id of a mutant or control.
        dtype: "float32" or "float64". The default is the lowest precision that the subject has.
        device: "cpu", "cuda" or "cuda:N". It applies only to a subject with the method `configured`.

    Returns:
        The subject, configured for `dtype` and `device`.

    Raises:
        ValueError: if `name` denotes no subject, or the subject does not have `dtype`.

    Examples:
        >>> import fnocheck
        >>> fnocheck.load_subject("builtin", "float64").dtype
        'float64'
    """
    return configure_subjects(import_subject(name), select_dtypes(dtype), device)[0]
