"""What `check` and `compare` are run on: models as objects, or the names of functions that build them."""

import os
import random
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ..properties.engine.claim import Subject
from ..properties.options import Options, Profile
from .exception_format import format_exception
from .subject_loader import import_attribute, locate_module_source

EXPORT_SUFFIXES = (".pt2", ".onnx")


@dataclass(frozen=True, eq=False, repr=False)
class ModelTarget:
    """A model, or a reference and a candidate, as an argument of `parametrize_with_claims`.

    Attributes:
        model: a torch module, a JAX function or module, or the name "file.py:function" or "module:function" of a
            function without arguments that returns `(model, example_input)`. With a `candidate`, it is the reference.
        example_input: an array, a tuple of positional arguments or a dict of keyword arguments. It must be None if
            `model` is a name.
        candidate: a model, the name of such a function, or the path of a `.pt2` or `.onnx` file, to compare with
            `model`.

    Examples:
        >>> import fnocheck
        >>> fnocheck.ModelTarget("models.py:build_fno", candidate="fno.onnx")
        ModelTarget(models.py:build_fno, fno.onnx)
    """

    model: Any
    example_input: Any = None
    _: KW_ONLY
    candidate: Any = None

    @property
    def name(self) -> str:
        """The name of `model`. That of an object is in angle brackets, and cannot be loaded."""
        return _format_name(self.model)

    @property
    def candidate_name(self) -> str | None:
        """The name of `candidate`, if there is one."""
        return None if self.candidate is None else _format_name(self.candidate)

    def __repr__(self) -> str:
        return f"ModelTarget({', '.join(filter(None, [self.name, self.candidate_name]))})"

    def create_subject(self, device: str | None = None) -> Subject:
        """Return the subject of the claims `model.*`, for `run_claim` and `check_case`. It runs in this process."""
        validate_target(self)
        return load_target(self, seed=0).create_subject(device)


def is_export_path(value: object) -> bool:
    """Return whether `value` is the path of a `.pt2` or `.onnx` file."""
    return isinstance(value, str | os.PathLike) and Path(value).suffix.lower() in EXPORT_SUFFIXES


def is_object(value: object) -> bool:
    """Return whether `value` is a model in this process, as opposed to None, a name or a path."""
    return not isinstance(value, str | os.PathLike | None)


def _format_name(value: object) -> str:
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    return f"<{getattr(value, '__name__', type(value).__name__)}>"


def locate_target_source(name: str, is_candidate: bool = False) -> Path:
    """Return the file or package directory that `name` denotes, without importing it. Raise ValueError if none."""
    if not is_export_path(name):
        syntax = "file.py:function or module:function" + ", or a .pt2 or .onnx file" * is_candidate
        return locate_module_source(name, "candidate" if is_candidate else "target", syntax)
    if not Path(name).is_file():
        raise ValueError(f"the candidate's file {name} does not exist")
    return Path(name).resolve()


def create_options(target: ModelTarget, profile: Profile, seed: int) -> Options:
    """Return the options of a run on `target`."""
    command: Literal["check", "compare"] = "check" if target.candidate is None else "compare"
    return Options(subject=target.name, candidate=target.candidate_name, command=command, profile=profile, seed=seed)


def validate_target(target: ModelTarget) -> None:
    """Raise ValueError if a name denotes no file or module, or an object is no model or no example. Runs no code."""
    role = "model" if target.candidate is None else "reference"
    if is_export_path(target.model):
        raise ValueError(
            f"only the candidate of a comparison may be a .pt2 or .onnx file, got the {role} {target.name}"
        )
    if isinstance(target.model, str):
        locate_target_source(target.model)
        if target.example_input is not None:
            raise ValueError(f"example_input must be None if the {role} is a name, since {target.name} returns it")
    else:
        _validate_objects(role, target.model, target.example_input)
    if is_object(target.candidate):
        _validate_objects("candidate", target.candidate)
    elif target.candidate_name is not None:
        locate_target_source(target.candidate_name, is_candidate=True)


def _validate_objects(role: str, model: object, *example_inputs: object) -> None:
    from ..adapters.models.factory import validate_example_input, validate_model

    validate_model(role, model)
    for example_input in example_inputs:
        validate_example_input(example_input)


@dataclass(frozen=True)
class LoadedTarget:
    """The objects of a target. `create_model` builds another instance of `model`, if that was given by name."""

    model: Any
    example_input: Any
    create_model: Callable[[], Any] | None = None
    candidate: Any = None
    candidate_input: Any = None

    def create_subject(self, device: str | None) -> Subject:
        """Return the subject of the claims `model.*`."""
        from ..adapters.models.factory import create_model_subject, create_pair_subject

        if self.candidate is None:
            return create_model_subject(self.model, self.example_input, device, self.create_model)
        return create_pair_subject(self.model, self.candidate, self.example_input, self.candidate_input, device)


def load_target(target: ModelTarget, seed: int) -> LoadedTarget:
    """Call the functions that `target` names. Each starts from the random state of `seed`."""
    if isinstance(target.model, str):
        loaded_target = _call_factory(target.model, seed)
    else:
        loaded_target = LoadedTarget(target.model, target.example_input)
    if not isinstance(target.candidate, str) or is_export_path(target.candidate):
        return replace(loaded_target, candidate=target.candidate)
    candidate = _call_factory(target.candidate, seed)
    return replace(loaded_target, candidate=candidate.model, candidate_input=candidate.example_input)


def _call_factory(name: str, seed: int) -> LoadedTarget:
    requirement = f"the target {name} must be a function without arguments that returns (model, example_input)"
    try:
        seed_random_generators(seed)  # the module may build the model when it is imported
        factory = import_attribute(name, locate_target_source(name))
        is_function = callable(factory) and not isinstance(factory, type) and not hasattr(factory, "forward")
        seed_random_generators(seed)
        result = factory() if is_function else None
    except (Exception, SystemExit) as error:
        raise ValueError(f"the target {name} cannot be loaded: {format_exception(error)}") from None
    if not is_function:
        raise ValueError(f"{requirement}, but it is {_describe_value(factory)}")
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise ValueError(f"{requirement}, but it returned {_describe_value(result)}")
    try:
        _validate_objects("model", *result)
    except ValueError as error:
        raise ValueError(f"{requirement}, but {error}") from None
    return LoadedTarget(result[0], result[1], lambda: factory()[0])


def _describe_value(value: object) -> str:
    if isinstance(value, tuple | list):
        return f"a {type(value).__name__} of length {len(value)}"
    return f"the class {value.__name__}" if isinstance(value, type) else f"an object of type {type(value).__name__}"


def seed_random_generators(seed: int) -> None:
    """Seed the global generators of Python, NumPy and torch."""
    import torch

    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.manual_seed(seed)
