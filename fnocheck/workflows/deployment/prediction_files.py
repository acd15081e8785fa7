"""Writes predictions to a file, batch by batch."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np
import torch
from torch import Tensor

from fnocheck.output import match_zip, reserve_file, set_zip_comment

from .predictor import PredictionBatch

_COMMENT = b"Predictions written by fnocheck"

_WRITERS: dict[str, Callable[[BinaryIO, Mapping[str, Tensor]], None]] = {
    ".npz": lambda file, arrays: np.savez(file, allow_pickle=False, **{key: arrays[key].numpy() for key in arrays}),
    ".pt": lambda file, arrays: torch.save(dict(arrays), file),
}


def write_predictions(batches: Iterator[PredictionBatch], path: Path) -> dict[str, int]:
    """Write the array u and its coordinates to `path`, and return the size of each axis of u.

    The batches are collected in a temporary file beside `path`, so u may be larger than the memory.

    Raises:
        ValueError: if `path` has another suffix or is a user's file, or a prediction is not finite.
    """
    if path.suffix.lower() not in _WRITERS:
        raise ValueError(f"--out must end in {' or '.join(_WRITERS)}, got {path}")
    with reserve_file(path, match_zip(_COMMENT)) as write_file:
        with tempfile.TemporaryFile(dir=path.resolve().parent) as buffer:
            sample_count = 0
            for batch in batches:
                _validate_finite(batch.values, sample_count)
                sample_count += len(batch.values)
                buffer.write(batch.values.contiguous().numpy().data)
            buffer.flush()
            u = np.memmap(buffer, batch.values.numpy().dtype, "r+", shape=(sample_count, *batch.values.shape[1:]))

        def write_archive(file: BinaryIO) -> None:
            _WRITERS[path.suffix.lower()](file, {"u": torch.from_numpy(u), **batch.coordinates})
            set_zip_comment(file, _COMMENT)

        write_file(write_archive)
    return dict(zip(batch.axes, u.shape, strict=True))


def _validate_finite(values: Tensor, first_index: int) -> None:
    is_finite = values.isfinite().flatten(1).all(dim=1)
    if not bool(is_finite.all()):
        raise ValueError(f"the prediction for sample {first_index + int(is_finite.long().argmin())} is not finite")
