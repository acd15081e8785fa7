"""Completes the reproducer script of a model's finding with code that loads the target without fnocheck."""

from pathlib import Path
from pprint import pformat

from ..properties.engine.evidence import Evidence
from ..properties.options import Options
from .model_targets import ModelTarget, is_export_path, is_object

_LOADER = '''import importlib.util
import pkgutil
import random
import sys
from pathlib import Path

import numpy
import torch


def reset_random_state():
    random.seed({seed})
    numpy.random.seed({numpy_seed})
    torch.manual_seed({seed})


def build_target(source, function_name):
    """Import the file or module `source`, and return the result of its function."""
    reset_random_state()
    if source.endswith(".py"):
        sys.path.insert(0, str(Path(source).parent))
        spec = importlib.util.spec_from_file_location(f"target_{{len(sys.modules)}}", source)
        sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        source = spec.name
    function = pkgutil.resolve_name(f"{{source}}:{{function_name}}")
    reset_random_state()
    return function()


sys.path.insert(0, {working_directory!r})'''


def attach_model_scripts(evidence: Evidence, target: ModelTarget, options: Options, working_directory: Path) -> None:
    """Set the `script` of each finding to a program that loads `target` and fails. An empty one uses fnocheck."""
    prologue = _format_prologue(target, options.seed, working_directory)
    arguments = "model, example_input" if target.candidate is None else "reference, example_input, candidate=candidate"
    for finding in (finding for run in evidence.runs for finding in run.findings):
        body = finding.script or (
            f"import fnocheck\n\nsubject = fnocheck.ModelTarget({arguments}).create_subject({options.device!r})\n"
            f"case = {pformat(finding.case, width=110, sort_dicts=False)}\n"
            f"fnocheck.check_case({evidence.id!r}, subject, case)\n"
        )
        finding.script = f"{prologue}\n\n{body}"


def _format_prologue(target: ModelTarget, seed: int, working_directory: Path) -> str:
    """Return code that defines `example_input`, and `model` or `reference` and `candidate`."""
    variable = "model" if target.candidate is None else "reference"
    object_names = []
    statements = []
    if is_object(target.model):
        object_names += [variable, "example_input"]
    else:
        statements.append(f"{variable}, example_input = {_format_call(target.name, working_directory)}")
    if is_object(target.candidate):
        object_names.append("candidate")
    elif is_export_path(target.candidate):
        statements.append(f"candidate = {str(working_directory / target.candidate)!r}")
    elif target.candidate is not None:
        statements.append(f"candidate, _ = {_format_call(target.candidate, working_directory)}")
    if any(isinstance(name, str) and not is_export_path(name) for name in (target.model, target.candidate)):
        statements.insert(
            0, _LOADER.format(seed=seed, numpy_seed=seed % 2**32, working_directory=str(working_directory))
        )
    if object_names:
        statements.insert(0, f"# Define these variables as they were passed to the check: {', '.join(object_names)}.")
    return "\n".join(statements)


def _format_call(name: str, working_directory: Path) -> str:
    source, _, function_name = name.rpartition(":")
    return f"build_target({str(working_directory / source) if source.endswith('.py') else source!r}, {function_name!r})"
