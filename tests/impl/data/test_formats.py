"""Every format gives the same values, in batches, and a damaged or unsafe file gives an error that names the cause."""

import re
import tracemalloc
from unittest.mock import patch

import numpy as np
import pytest
import torch

from fnocheck.impl.data import fields, npz, picard_files, stored_array
from fnocheck.impl.data.arrays import read_arrays
from fnocheck.impl.data.pairs import Selection, open_pairs
from fnocheck.impl.data.picard_files import read_picard_file

VALUES = np.random.default_rng(0).normal(size=(5, 12, 13))


@pytest.fixture(params=["small", "large"])
def size_limits(request, monkeypatch):
    """For "large", the test files exceed every limit above which an array stays on disk."""
    if request.param == "large":
        monkeypatch.setattr(fields, "MAX_CACHED_SIZE", 10)
        monkeypatch.setattr(npz, "MAX_LOADED_BYTES", 200)
        monkeypatch.setattr(stored_array, "BLOCK_SIZE", 100)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float16, np.float64])
def test_pairs_have_the_stored_values(dtype, write_arrays, size_limits):
    inputs = np.abs(3 * VALUES).round().astype(dtype)
    pairs = open_pairs(write_arrays(coeff=inputs, sol=VALUES, Kcoeff=-VALUES))
    pairs.validate()
    a, u = pairs.read(torch.tensor([4, 0, 2]))
    np.testing.assert_array_equal(a, inputs[[4, 0, 2], None].astype(np.float32))
    np.testing.assert_array_equal(u, VALUES[[4, 0, 2], None].astype(np.float32))


def test_named_axes_transpose_the_values(write_arrays, size_limits):
    values = np.arange(120.0).reshape(5, 2, 3, 4)
    stored = values.transpose(3, 1, 2, 0)
    path = write_arrays(first=stored, second=-stored)
    a, u = open_pairs(path, Selection("first,second", "second", ("y", "time", "x", "sample"))).read(torch.arange(5))
    np.testing.assert_array_equal(a, np.stack([-values[:, 0], values[:, 0]], axis=1))
    np.testing.assert_array_equal(u, -values[:, 1:])


def test_non_finite_element_is_reported_with_its_index(write_arrays, size_limits):
    targets = VALUES.copy()
    targets[3, 7, 11] = np.nan
    path = write_arrays(x=VALUES, y=targets)
    with pytest.raises(ValueError, match=re.escape("y[3, 7, 11] is NaN")):
        open_pairs(path).validate()
    with pytest.raises(ValueError, match=re.escape("y[3, 7, 11] is NaN")):
        read_arrays(path, ("y",), ())


def test_parts_of_the_validation_read_each_element_once(monkeypatch):
    monkeypatch.setattr(stored_array, "BLOCK_SIZE", 30)
    counts = np.zeros((2, *VALUES.shape), int)
    for index, part_counts in enumerate(counts):

        def read_slices(slices, part_counts=part_counts):
            part_counts[slices] += 1
            return VALUES[slices]

        stored_array.StoredArray("u", VALUES.shape, read_slices).validate(part_index=index, part_count=2)
    assert (counts.sum(axis=0) == 1).all()
    assert 0.4 < counts[0].mean() < 0.6


def test_truncated_file_is_rejected(write_arrays):
    path = write_arrays(a=VALUES, u=VALUES**2)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(ValueError, match="truncated") as error:
        open_pairs(path).validate()
    assert path.name != "stored.npz" or "its data end before u[2, " in str(error.value)


def test_unknown_keys_are_listed_with_their_shapes(write_arrays):
    path = write_arrays(permeability=VALUES, pressure=VALUES[:, :, :12])
    with pytest.raises(ValueError, match=re.escape("permeability (5, 12, 13), pressure (5, 12, 12)") + ".*--input-key"):
        open_pairs(path)


@pytest.mark.parametrize(
    "pack", [lambda *pair: pair, torch.utils.data.TensorDataset, lambda a, u: {"train": {"x": a, "y": u}}]
)
def test_a_pair_of_tensors_needs_no_keys(pack, tmp_path):
    values = torch.as_tensor(VALUES).float()
    torch.save(pack(values, -values), tmp_path / "pairs.pt")
    a, u = open_pairs(tmp_path / "pairs.pt").read(torch.arange(len(values)))
    torch.testing.assert_close((a[:, 0], u[:, 0]), (values, -values))


def test_a_compressed_chunk_of_many_samples_is_read_once(tmp_path, monkeypatch):
    h5py = pytest.importorskip("h5py")
    with h5py.File(tmp_path / "pairs.h5", "w") as file:
        for key in ("a", "u"):
            file.create_dataset(key, data=VALUES, chunks=(5, 4, 4), compression="gzip")
    monkeypatch.setattr("fnocheck.impl.data.fields.MAX_CACHED_SIZE", 1)
    pairs = open_pairs(tmp_path / "pairs.h5")
    pairs.read(torch.tensor([0]))
    monkeypatch.delattr(h5py.Dataset, "__getitem__")
    np.testing.assert_allclose(pairs.read(torch.tensor([3, 1]))[0][:, 0], VALUES[[3, 1]], rtol=1e-6)


def test_trajectories_and_their_times_are_loaded(write_arrays, size_limits, monkeypatch):
    path = write_arrays(u=VALUES, t=np.arange(12.0), x=np.arange(13.0))
    np.testing.assert_array_equal(read_arrays(path, ("u", "t"), ())["t"], np.arange(12))
    monkeypatch.setattr(picard_files, "MAX_TRAJECTORY_VALUES", 3 * VALUES[0].size)
    file = read_picard_file(path)
    np.testing.assert_array_equal(file.arrays["u"], VALUES[[0, 1, 3]])
    assert "3 of the 5 trajectories" in file.notes[0]


def test_bfloat16_tensors_in_a_nested_dict_are_read(tmp_path):
    values = torch.tensor(VALUES).bfloat16()
    torch.save({"train": {"x": values, "y": -values}, "note": "text"}, tmp_path / "data.pt")
    _, u = open_pairs(tmp_path / "data.pt", Selection("x", "train/y")).read(torch.arange(5))
    assert torch.equal(u[:, 0], -values.float())


@pytest.mark.parametrize("indices", [[5, 6, 7], [2, 3, 4, 5], [11, 0, 11], [7, 4]])
def test_consecutive_pairs_of_a_large_file_take_one_read(indices, tmp_path, monkeypatch):
    monkeypatch.setattr(fields, "MAX_CACHED_SIZE", 1)
    u = np.arange(4 * 5 * 8.0).reshape(4, 5, 8)
    np.savez(tmp_path / "data.npz", u=u)
    pairs = open_pairs(tmp_path / "data.npz", Selection("u", "u", ("sample", "time", "x")))
    with patch.object(fields.Field, "read_block", autospec=True, side_effect=fields.Field.read_block) as read_block:
        inputs, targets = pairs.read(torch.tensor(indices))
    assert inputs[:, 0].tolist() == u[:, :-1].reshape(-1, 8)[indices].tolist()
    assert targets[:, 0].tolist() == u[:, 1:].reshape(-1, 8)[indices].tolist()
    assert read_block.call_count == (2 * len(indices) if 11 in indices else 2)


def test_memory_does_not_grow_with_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(fields, "MAX_CACHED_SIZE", 2**14)
    monkeypatch.setattr(npz, "MAX_LOADED_BYTES", 2**16)
    monkeypatch.setattr(stored_array, "BLOCK_SIZE", 2**14)
    values = np.ones((1024, 64, 64), np.float32)
    np.savez(tmp_path / "data.npz", a=values, u=values)
    tracemalloc.start()
    pairs = open_pairs(tmp_path / "data.npz")
    pairs.validate()
    pairs.read(torch.arange(0, 1024, 100))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < values.nbytes / 4


class CodeExecutingPickle:
    def __reduce__(self):
        return pytest.fail, ("reading the file ran code",)


def test_torch_file_runs_no_code(tmp_path):
    torch.save({"x": torch.ones(3), "y": CodeExecutingPickle()}, tmp_path / "data.pt")
    with pytest.raises(ValueError, match="loading that could run code"):
        open_pairs(tmp_path / "data.pt")


@pytest.mark.parametrize("kind", ["link", "virtual", "storage"])
def test_hdf5_file_reads_no_other_file(kind, tmp_path):
    h5py = pytest.importorskip("h5py")
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["u"] = VALUES
    with h5py.File(tmp_path / "data.h5", "w") as file:
        file["a"] = VALUES
        if kind == "link":
            file["u"] = h5py.ExternalLink(str(tmp_path / "other.h5"), "u")
        elif kind == "virtual":
            layout = h5py.VirtualLayout(VALUES.shape, VALUES.dtype)
            layout[:] = h5py.VirtualSource(str(tmp_path / "other.h5"), "u", VALUES.shape)
            file.create_virtual_dataset("u", layout)
        else:
            file.create_dataset("u", VALUES.shape, "u1", external=[(str(tmp_path / "other.h5"), 0, VALUES.size)])
    with pytest.raises(ValueError, match=r"u (is an|has its data in) external"):
        open_pairs(tmp_path / "data.h5")
