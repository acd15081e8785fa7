"""Restricts the subjects that a stored case may name. A data file must not be able to execute code.

Without --subject, a case replays only on a bundled subject, or on a subject that this user has run from the same path.
Each such subject has an empty marker file, named by a hash, in fnocheck's configuration directory.
"""

import hashlib
import shlex
from contextlib import suppress
from pathlib import Path

import click

from ..runner.model_targets import locate_target_source
from ..runner.subject_loader import locate_subject_source


def add_trusted_subject(subject_name: str, is_target: bool) -> None:
    """Record that the user has run `subject_name` from its current source path."""
    with suppress(OSError):  # without a writable configuration directory, replay needs --subject
        if marker_path := _get_marker_path(subject_name, is_target):
            marker_path.parent.mkdir(parents=True, exist_ok=True)
            marker_path.touch()


def validate_trusted_subject(subject_name: str, option: str, is_target: bool) -> None:
    """Raise ValueError unless `subject_name` is bundled, or `add_trusted_subject` has recorded it."""
    try:
        marker_path = _get_marker_path(subject_name, is_target)
    except ValueError as error:
        raise ValueError(f"{error}; specify the case's subject with {option}") from None
    if marker_path and not marker_path.exists():
        raise ValueError(
            f"the case names code that you have not run here; to run it, pass {option} {shlex.quote(subject_name)}"
        )


def _get_marker_path(subject_name: str, is_target: bool) -> Path | None:
    """Return the path of the subject's marker file, or None for a bundled subject. `is_target` means a model's."""
    source_path = locate_target_source(subject_name) if is_target else locate_subject_source(subject_name)
    if source_path is None:
        return None
    digest = hashlib.sha256(bytes(source_path) + subject_name.encode(errors="replace")).hexdigest()
    return Path(click.get_app_dir("fnocheck"), "subjects", digest)
