"""Determines which arrays of a data file are the inputs and which are the targets."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass

from .files import DataFile

USUAL_KEYS = (
    ("a", "u"),
    ("coeff", "sol"),
    ("nu", "tensor"),
    ("input", "output"),
    ("input", "target"),
    ("inputs", "outputs"),
    ("inputs", "targets"),
    ("X", "Y"),
    ("x", "y"),
)
"""The keys of an input and its target, in order of precedence."""

type Keys = Sequence[str]


@dataclass(frozen=True)
class Selection:
    """The options that select and interpret the arrays of a file. None leaves the choice to the file.

    Attributes:
        input_key: the keys of the inputs, separated by commas. Their channels are concatenated.
        target_key: the same for the targets.
        axes: a result of `parse_axes`.
    """

    input_key: str | None = None
    target_key: str | None = None
    axes: tuple[str, ...] | None = None


def find_pair_keys(file: DataFile, selection: Selection) -> tuple[Keys, Keys] | None:
    """Return the keys of the inputs and of the targets, or None if `file` and `selection` do not determine them."""
    input_keys, target_keys = (key.split(",") if key else [] for key in (selection.input_key, selection.target_key))
    if input_keys and target_keys:
        return input_keys, target_keys
    for key in (*input_keys, *target_keys):
        file.get_array(key)
    has_times = "t" in file.arrays or "time" in (selection.axes or ())
    state_keys = file.state_keys or [key for key in ("u", "sol") if has_times and key in file.arrays][:1]
    for input_key, target_key in () if file.state_keys else _list_usual_keys(file):
        inputs = input_keys or [key for key in [input_key] if key in file.arrays]
        targets = target_keys or [key for key in [target_key] if key in file.arrays]
        if not inputs or not targets or inputs == targets:
            continue
        is_vector = any(len(file.get_array(key).shape) < 2 for key in (*inputs, *targets))
        are_coordinates = posixpath.basename(input_key).lower() == "x" and (is_vector or bool(state_keys))
        if not are_coordinates:
            return inputs, targets
    if input_keys and (has_times or file.state_keys):
        return input_keys, input_keys
    if target_keys and (has_times or file.state_keys):
        state_keys = target_keys
    field_keys = [key for key, array in file.arrays.items() if len(array.shape) > 2]
    if not state_keys and has_times and len(field_keys) == 1:
        state_keys = field_keys
    return ((*state_keys, *file.parameter_keys), state_keys) if state_keys else None


def choose_pair_keys(file: DataFile, selection: Selection) -> tuple[Keys, Keys]:
    """Return the result of `find_pair_keys`. Instead of None, raise a ValueError that lists the arrays."""
    if keys := find_pair_keys(file, selection):
        return keys
    usual_keys = ", ".join("/".join(keys) for keys in USUAL_KEYS)
    raise ValueError(
        f"{file.path} has {file.describe_arrays()}, and none of the usual keys ({usual_keys}, tensor, u with t); "
        "name the arrays with --input-key and --target-key, or the axes of trajectories with --axes sample,time,..."
    )


def choose_input_keys(file: DataFile, selection: Selection) -> Keys:
    """Return the keys of the inputs in a file without targets. Raise ValueError if they are ambiguous."""
    if selection.input_key:
        return selection.input_key.split(",")
    keys = [key for key, array in file.arrays.items() if len(array.shape) > 1]
    if len(keys) != 1:
        usual_keys = ["u0", *(input_key for input_key, _ in _list_usual_keys(file))]
        keys = [key for key in usual_keys if key in keys]
    if not keys:
        raise ValueError(f"{file.path} has {file.describe_arrays()}; name the input with --input-key")
    return keys[:1]


def _list_usual_keys(file: DataFile) -> list[tuple[str, str]]:
    """Return `USUAL_KEYS` in the group that holds all arrays of `file`, and the keys of a tuple of two tensors."""
    group = posixpath.commonpath([key.rpartition("/")[0].lstrip("/") for key in file.arrays] or [""])
    key_pairs = [*USUAL_KEYS, *([("0", "1")] if len(file.arrays) == 2 else [])]
    return [(posixpath.join(group, first), posixpath.join(group, second)) for first, second in key_pairs]
