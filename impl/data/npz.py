"""Opens the arrays of a .npz file without unpickling. Unlike `numpy.load`, it can read a part of an array."""

import math
import shutil
import struct
import tempfile
import zipfile
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from ..arguments import check_size_limit
from .stored_array import Slices, StoredArray

MAX_LOADED_BYTES = 2**26
"""A larger member is mapped from the archive, or from a temporary file if it is compressed."""

_LOCAL_HEADER = struct.Struct("<4s4xH16xHH")
"""The signature, the compression method, and the lengths of the name and the extra field of a ZIP member."""

_CHUNK_BYTES = 2**20


class _Header(NamedTuple):
    shape: tuple[int, ...]
    is_fortran_order: bool
    dtype: np.dtype[Any]

    @property
    def byte_count(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


class _Member:
    """The elements of one .npy member, with the axes in storage order."""

    def __init__(self, path: Path, info: zipfile.ZipInfo, header: _Header, data_offset: int) -> None:
        self.path = path
        self.info = info
        self.header = header
        self.data_offset = data_offset
        self.shape = header.shape[::-1] if header.is_fortran_order else header.shape

    def read_slices(self, slices: Slices) -> NDArray[Any]:
        if self.info.file_size <= MAX_LOADED_BYTES:
            return np.array(self._loaded_array[slices])
        if self.info.compress_type != zipfile.ZIP_STORED:
            return self._copy_slices(self._extracted_file, 0, slices)
        with self.path.open("rb") as file:
            file.seek(self.info.header_offset)
            _, _, *lengths = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
            return self._copy_slices(file, file.tell() + sum(lengths), slices)

    def verify_checksum(self) -> None:
        """zipfile verifies the checksum on reaching the end of the member."""
        with zipfile.ZipFile(self.path) as archive, archive.open(self.info) as file:
            while file.read(_CHUNK_BYTES):
                pass

    def _copy_slices(self, file: IO[bytes], member_offset: int, slices: Slices) -> NDArray[Any]:
        """Map only the requested rows, and only for this call, so that they do not stay resident."""
        start, stop, step = slices[0].indices(self.shape[0])
        offset = member_offset + self.data_offset + start * (self.header.byte_count // self.shape[0])
        rows = np.memmap(file, self.header.dtype, "r", offset, (stop - start, *self.shape[1:]))
        return np.array(rows[(slice(None, None, step), *slices[1:])])

    @cached_property
    def _loaded_array(self) -> NDArray[Any]:
        with zipfile.ZipFile(self.path) as archive:
            return np.frombuffer(archive.read(self.info), self.header.dtype, offset=self.data_offset).reshape(
                self.shape
            )

    @cached_property
    def _extracted_file(self) -> IO[bytes]:
        free_bytes = shutil.disk_usage(tempfile.gettempdir()).free
        check_size_limit("its uncompressed size in the temporary directory", self.info.file_size, free_bytes)
        extracted_file = tempfile.TemporaryFile()  # noqa: SIM115
        with zipfile.ZipFile(self.path) as archive, archive.open(self.info) as file:
            shutil.copyfileobj(file, extracted_file, _CHUNK_BYTES)
        extracted_file.flush()
        return extracted_file


def open_npz(path: Path) -> list[StoredArray]:
    """Return the arrays of the archive at `path`. Only their headers are read."""
    try:
        archive = zipfile.ZipFile(path)
    except zipfile.BadZipFile as error:
        raise ValueError(_describe_truncation(path) or str(error)) from None
    with archive:
        return [_open_member(path, archive, info) for info in archive.infolist()]


def _open_member(path: Path, archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> StoredArray:
    name = info.filename.removesuffix(".npy")
    try:
        with archive.open(info) as file:
            header = _read_header(file)
            data_offset = file.tell()
    except (ValueError, SyntaxError, TokenError) as error:
        return StoredArray.create_unreadable(name, f"cannot be read as .npy data: {error}")
    available_bytes = info.file_size - data_offset
    if header.dtype.hasobject:
        return StoredArray.create_unreadable(name, "holds pickled objects. Object arrays cannot be loaded")
    if min(header.shape, default=0) < 0 or available_bytes > header.byte_count:
        return StoredArray.create_unreadable(name, f"has more bytes than its shape {header.shape} needs")
    if available_bytes < header.byte_count:
        return StoredArray.create_unreadable(name, _describe_missing_elements(name, header, available_bytes))
    member = _Member(path, info, header, data_offset)
    array = StoredArray(name, member.shape, member.read_slices)
    if info.file_size > MAX_LOADED_BYTES and info.compress_type == zipfile.ZIP_STORED:
        array = replace(array, verify_checksum=member.verify_checksum)
    return array.reverse_axes() if header.is_fortran_order else array


def _read_header(file: IO[bytes]) -> _Header:
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    return _Header(*read_header(file))


def _describe_missing_elements(name: str, header: _Header, available_bytes: int) -> str:
    element_count = available_bytes // header.dtype.itemsize
    index = []
    for size in header.shape if header.is_fortran_order else header.shape[::-1]:
        element_count, entry = divmod(element_count, size)
        index.append(entry)
    index = index if header.is_fortran_order else index[::-1]
    return f"is truncated: it declares the shape {header.shape}, but its data end before {name}{index}"


def _describe_truncation(path: Path) -> str | None:
    """Find the member in which an archive ends, from the local headers. Return None if it is no ZIP archive."""
    file_size = path.stat().st_size
    description = None
    with path.open("rb") as file, suppress(ValueError, SyntaxError, TokenError, struct.error):
        while file.tell() < file_size:
            signature, method, name_length, extra_length = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
            if signature != b"PK\x03\x04":
                break
            name = file.read(name_length).decode().removesuffix(".npy")
            description = f"it is truncated after {file_size} bytes, in or after the array {name}"
            if method != zipfile.ZIP_STORED:
                break
            file.seek(extra_length, 1)
            header = _read_header(file)
            if header.byte_count > file_size - file.tell():
                return f"{name} {_describe_missing_elements(name, header, file_size - file.tell())}"
            file.seek(header.byte_count, 1)
    return description
