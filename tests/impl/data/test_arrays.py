"""A corrupt or oversized .npz file raises a ValueError that names the cause."""

import io
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fnocheck.impl.data import arrays


def create_archive(save=np.savez, **values):
    stream = io.BytesIO()
    save(stream, **values)
    return stream.getvalue()


def create_zip_member(content):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as file:
        file.writestr("u.npy", content)
    return stream.getvalue()


def set_encryption_flag(data):
    flags_offset = data.index(b"PK\x01\x02") + 8
    return data[:flags_offset] + b"\x01" + data[flags_offset + 1 :]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: create_archive(u=np.ones(101, np.int8)), "its number of elements is 101, above the limit of 100"),
        (lambda: create_archive(u=[1e300]), r"u reaches 1\.00e\+300, above the limit"),
        (lambda: create_archive(u=np.ones(9000)).replace(b"(9000,)", b"(9,)   "), "more bytes than its shape"),
        (lambda: set_encryption_flag(create_archive(u=[1])), "is encrypted"),
        (lambda: create_zip_member("1, 2, 3, 4, 5"), "the magic string is not correct"),
        (lambda: create_zip_member(b"\x93NUMPY\x01\x00\x10\x00{'descr': (((((\n"), "cannot be read as"),
    ],
)
def test_invalid_archive_is_rejected_with_the_cause(content, message, tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "MAX_ELEMENT_COUNT", 100)
    (tmp_path / "data.npz").write_bytes(content())
    with pytest.raises(ValueError, match=message):
        arrays.read_arrays(tmp_path / "data.npz", ("u",), ())


@settings(max_examples=400)
@given(st.sampled_from([np.savez, np.savez_compressed]), st.data())
def test_corrupted_bytes_give_the_original_values_or_a_value_error(tmp_path_factory, save, data):
    content = bytearray(create_archive(save, u=np.arange(6.0)))
    path = tmp_path_factory.getbasetemp() / "fuzzed.npz"
    for _ in range(data.draw(st.integers(1, 3))):
        content[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    path.write_bytes(content)
    with suppress(ValueError):
        assert arrays.read_arrays(path, ("u",), ())["u"].tolist() == [0, 1, 2, 3, 4, 5]
