"""The training, validation and test pairs of the lattice FNO in data files."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from fnocheck import impl
from fnocheck.impl.data.arrays import load_arrays
from fnocheck.impl.data.pairs import FilePairs, has_generating_vector, open_pairs
from fnocheck.impl.lattice.points import Points

from ..distributed import get_process_count, run_in_parts
from .datasets import Split
from .options import LatticeOptions
from .pair_training import PairSubset

MIN_TARGET_MAGNITUDE = 1e-15
"""The square of an error that is 1000 times smaller is still a normal float32 number."""

MAX_STATISTICS_VALUES = 2**23
"""The statistics of a split come from evenly spaced pairs with about this many values."""

type FileSplits = Mapping[Split, PairSubset]


def load_splits(options: LatticeOptions, path: Path, stored_grid_shape: Sequence[int] | None = None) -> FileSplits:
    """Open and validate the pairs at `path`. A tenth is held out for validation, and without --test-data for the test.

    A resumed run passes the shape of its points as `stored_grid_shape`. Raise ValueError for invalid data.
    """
    pairs, points = _open_validated_pairs(options, path, stored_grid_shape)
    held_out_count = 1 if options.test_data else 2
    if len(pairs) <= held_out_count:
        raise ValueError(
            f"{path} must have at least {held_out_count + 1} samples, one for each split, got {len(pairs)}"
        )
    if pairs.sample_count > held_out_count:
        order = torch.randperm(pairs.sample_count, generator=torch.Generator().manual_seed(0))
        groups = order[:, None] * pairs.pairs_per_sample + torch.arange(pairs.pairs_per_sample)
    else:  # with too few trajectories, the last times are held out
        groups = torch.arange(len(pairs)).view(pairs.sample_count, -1).T.reshape(-1, 1)
    size = max(1, len(groups) // 10)
    parts = groups.split([len(groups) - held_out_count * size, *[size] * held_out_count])
    splits = {split: PairSubset(pairs, part.flatten(), points) for split, part in zip(Split, parts, strict=False)}
    if options.test_data:
        test_pairs, test_points = _open_validated_pairs(options, Path(options.test_data), stored_grid_shape)
        if _describe_shape(test_pairs) != _describe_shape(pairs):
            raise ValueError(
                f"--test-data {options.test_data} has {_describe_shape(test_pairs)}, but {path} has "
                f"{_describe_shape(pairs)}"
            )
        splits[Split.TEST] = PairSubset(test_pairs, torch.arange(len(test_pairs)), test_points)
    for split, subset in splits.items():
        _validate_targets(split.name.lower(), subset)
    return splits


def read_statistics_sample(subset: PairSubset) -> tuple[Tensor, Tensor]:
    """Return the inputs and the targets of `subset`, or of a part of it if it is large."""
    return subset.limit_size(MAX_STATISTICS_VALUES, min_pair_count=2).read()


def read_points(pairs: FilePairs, z: Sequence[int] | None) -> Points:
    """Return the lattice with the generating vector `z`, or else with that of the file, or else the grid of `pairs`."""
    if z is None and has_generating_vector(pairs.file):
        z = _read_generating_vector(load_arrays(pairs.file, {"z": pairs.file.get_array("z")}, True)["z"])
    return impl.Grid(pairs.grid_shape) if z is None else impl.Lattice(z, pairs.grid_shape[0])


def read_time_step(pairs: FilePairs) -> float | None:
    """Return the duration of a pair, or None unless the pairs are time steps and the file has equally spaced times."""
    times = pairs.file.arrays.get("t")
    if not pairs.is_time_step or times is None or times.shape != (pairs.pairs_per_sample + 1,):
        return None
    steps = np.diff(times.read().real.astype(np.float64))
    time_step = float(steps.mean())
    return time_step if np.abs(steps - time_step).max() < time_step / 100 else None


def _open_validated_pairs(
    options: LatticeOptions, path: Path, stored_grid_shape: Sequence[int] | None
) -> tuple[FilePairs, Points]:
    """Under torchrun, each process validates a part of the file, and later reads only its part of each batch."""
    pairs = open_pairs(path, options.selection, options.z is not None, stored_grid_shape)
    points = read_points(pairs, options.z)
    run_in_parts(pairs.validate)
    for field in pairs.fields:
        field.is_cached &= get_process_count() == 1
    return pairs, points


def _describe_shape(pairs: FilePairs) -> str:
    kind = "complex" if pairs.is_complex else "real"
    return f"{pairs.input_channel_count} -> {pairs.target_channel_count} {kind} channels in {len(pairs.grid_shape)}-D"


def _read_generating_vector(array: Tensor) -> tuple[int, ...]:
    """Return the integers in `array`, which may have a floating-point dtype."""
    if array.is_complex() or array.squeeze().ndim > 1 or bool((array % 1 != 0).any()):
        raise ValueError(
            f"z must be a lattice's generating vector of integers, got {array.dtype} of shape {tuple(array.shape)} "
            f"that starts with {array.flatten()[:3].tolist()}; remove or rename it for data on a grid"
        )
    return tuple(map(int, array.flatten().tolist()))


def _validate_targets(split_name: str, subset: PairSubset) -> None:
    """Raise ValueError unless the relative error on `subset` can be computed in float32."""
    name = ", ".join(field.array.name for field in subset.pairs.targets)
    magnitudes = read_statistics_sample(subset)[1].abs()
    max_magnitude = float(magnitudes.max())
    if max_magnitude == 0:
        raise ValueError(
            f"{name} is 0 in all {len(magnitudes)} {split_name} samples, so the relative error is undefined"
        )
    if max_magnitude < MIN_TARGET_MAGNITUDE or not bool(magnitudes.square().sum().isfinite()):
        raise ValueError(
            f"{name} reaches {max_magnitude:.3g} in the {split_name} samples, and its squared error is outside the "
            f"range of float32; rescale {name}"
        )
