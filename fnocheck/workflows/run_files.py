"""The files of a run directory, and how each is recognized as fnocheck's own.

`fnocheck train` locks the directory with `reserve_run`, and writes each file through `open_run_output`.
"""

import hashlib
import io
import json
import struct
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from fnocheck.output import (
    MAX_JSON_BYTES,
    Output,
    Recognizer,
    match_json,
    match_png,
    match_text,
    reserve_output,
    set_zip_comment,
)

CHECKPOINT = "checkpoint.safetensors"
SAMPLES = "samples.npz"
SUMMARY = "summary.json"
PENDING_OPTIONS = ".fnocheck-options.json"

PLOT_WIDTHS = {"history.png": (506,), "nonlinearity.png": (660,), "error_terms.png": (660,), "rollout.png": (660, 1100)}
"""The plots of both commands, with their widths in pixels in the releases that wrote no PNG metadata."""

_SAMPLES_COMMENT = b"Training samples written by fnocheck"
_SUMMARY_KEYS = {"format", "epochs_done", "epochs", "history", "test_samples"}
_MODEL_SUMMARY_KEYS = ({"regime", "risk_terms", "baseline_risk"}, {"modes", "generating_vector", "certificate"})


class PendingOptions(BaseModel):
    """The command-line options of a run that has no checkpoint yet."""

    fnocheck_options: dict[str, object]


def reserve_run(directory: Path, names: Iterable[str]) -> AbstractContextManager[Output]:
    """Lock `directory`. Raise ValueError if the checkpoint, the summary or one of `names` is a user's file."""
    recognizers = {name: _RECOGNIZERS.get(name, _match_plot) for name in (CHECKPOINT, SUMMARY, PENDING_OPTIONS, *names)}
    return reserve_output(directory, recognizers)


def open_run_output(directory: Path) -> Output:
    """Return the writer of the checkpoint, the samples, the summary and any PNG file. It takes no lock."""
    return Output(directory.absolute(), _RECOGNIZERS | {"*.png": _match_plot})


def serialize_samples(arrays: Mapping[str, Any]) -> bytes:
    """Return the content of samples.npz. A ZIP comment distinguishes it from a user's file with the same arrays."""
    stream = io.BytesIO()
    np.savez(stream, **arrays)
    set_zip_comment(stream, _SAMPLES_COMMENT)
    return stream.getvalue()


def read_checkpoint_config(path: Path) -> dict[str, Any]:
    """Return the configuration in the checkpoint at `path` without validating it. It is empty for any other file."""
    if not _match_checkpoint(path):
        return {}
    return _parse_object(str(_read_checkpoint_metadata(path).get("config")).encode())


def _read_checkpoint_metadata(path: Path) -> dict[str, Any]:
    """Parse only the safetensors header, so that a truncated checkpoint is still recognized."""
    with path.open("rb") as file:
        header_size = int.from_bytes(file.read(8), "little")
        header = _parse_object(file.read(header_size)) if header_size <= MAX_JSON_BYTES else {}
    metadata = header.get("__metadata__")
    return metadata if isinstance(metadata, dict) else {}


def _parse_object(content: bytes) -> dict[str, Any]:
    """Return the JSON object in `content`, or an empty dict if `content` is anything else."""
    try:
        value = json.loads(content)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _match_checkpoint(path: Path) -> bool:
    return path.is_file() and "fnocheck_format" in _read_checkpoint_metadata(path)


def _match_summary(path: Path) -> bool:
    """Compare keys and not values, because a number that is not finite is stored as null."""
    if not path.is_file() or path.stat().st_size > MAX_JSON_BYTES:
        return False
    keys = _parse_object(path.read_bytes()).keys()
    return any(keys >= _SUMMARY_KEYS | model_keys for model_keys in _MODEL_SUMMARY_KEYS)


def _match_samples(path: Path) -> bool:
    """Recognize the ZIP comment, or the file whose SHA-256 the adjacent checkpoint records."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - len(_SAMPLES_COMMENT)))
        if file.read() == _SAMPLES_COMMENT:
            return True
        origin = read_checkpoint_config(path.with_name(CHECKPOINT)).get("origin")
        if not isinstance(origin, dict) or "training" not in origin:  # a lattice run records its --data file's hash
            return False
        file.seek(0)
        return origin.get("sha256") == hashlib.file_digest(file, "sha256").hexdigest()


def _match_plot(path: Path) -> bool:
    """Recognize the PNG metadata, or a plot without it by its name, size and resolution beside a run's files."""
    if match_png(path):
        return True
    if not (_match_summary(path.with_name(SUMMARY)) or _match_checkpoint(path.with_name(CHECKPOINT))):
        return False
    with path.open("rb") as file:
        head = file.read(256)
    return (
        match_text("PNG\r\n", "tEXtSoftware\0Matplotlib")(path)
        and any(b"IHDR" + struct.pack(">II", width, 440) in head for width in PLOT_WIDTHS.get(path.name, ()))
        and b"pHYs" + struct.pack(">II", 4331, 4331) in head  # 110 dpi, in pixels per metre
    )


_RECOGNIZERS: dict[str, Recognizer] = {
    CHECKPOINT: _match_checkpoint,
    SUMMARY: _match_summary,
    SAMPLES: _match_samples,
    PENDING_OPTIONS: match_json(PendingOptions),
}
