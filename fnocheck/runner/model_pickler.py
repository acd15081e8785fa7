"""Pickles models with cloudpickle, including the kinds of torch, Equinox and Flax modules that it does not handle."""

import copyreg
import dataclasses
import io
import pickle
import sys
import weakref
from contextlib import ExitStack
from importlib.machinery import PathFinder
from typing import Any

import cloudpickle
from torch import nn
from torch.nn.utils.parametrize import is_parametrized

from .exception_format import is_user_file


def pickle_model(model: object) -> bytes:
    """Return a pickle that has the code of each class and function that a new process could not import."""
    with ExitStack() as stack:
        for name, module in list(sys.modules.items()):
            if _is_unimportable(name, module) and name not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        buffer = io.BytesIO()
        _ModelPickler(buffer).dump(model)
    return buffer.getvalue()


def _is_unimportable(name: str, module: object) -> bool:
    """Return whether `module` is the user's and is not on `sys.path`, like a test under `--import-mode=importlib`."""
    namespace = getattr(module, "__dict__", {})  # getattr on a lazy module would trigger an import
    file_name = namespace.get("__file__")
    if not isinstance(file_name, str) or namespace.get("__name__") != name or not is_user_file(file_name):
        return False
    finders: list[Any] = [PathFinder, *(finder for finder in sys.meta_path if "pytest" not in type(finder).__module__)]
    return not any(finder.find_spec(name.partition(".")[0], None) for finder in finders)


class _ModelPickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if type(value) is weakref.ref and value() is not None:  # a bound Flax module refers to its parent so
            return weakref.ref, (value(),)
        if isinstance(value, nn.Module) and is_parametrized(value):  # its `__getstate__` raises
            return copyreg.__newobj__, (type(value),), vars(value)  # type: ignore[attr-defined]
        if type(value).__name__ == "PjitFunction" and "__wrapped__" in vars(value):
            constructor, arguments, *states = value.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
            if states:  # It is not pickled by name.
                return constructor, arguments, (states[0], value.__wrapped__), None, None, _restore_jitted_function
        reduced = super().reducer_override(value)
        equinox = sys.modules.get("equinox")
        if reduced is not NotImplemented and equinox and isinstance(value, type) and issubclass(value, equinox.Module):
            _, (_, _, _, namespace, *_), *_ = reduced
            namespace |= _declare_fields(value)
        return reduced


def _restore_jitted_function(function: Any, state: tuple[Any, Any]) -> None:
    """Also restore `__wrapped__`, through which the parameters in its closure are found. JAX's own state omits it."""
    function.__setstate__(state[0])
    function.__wrapped__ = state[1]


def _declare_fields(module_class: Any) -> dict[str, object]:
    """Return a class body with the dataclass fields of `module_class`.

    cloudpickle creates an empty class and then sets its attributes. Equinox reads the fields when the class is created,
    so the module would be a pytree without leaves.
    """
    fields = {
        field.name: dataclasses.field(kw_only=True, metadata={"static": field.metadata.get("static", False)})
        for field in dataclasses.fields(module_class)
    }
    return fields | {"__annotations__": dict.fromkeys(fields, object)}
