"""Opens the arrays of a data file with the library of its format. No code from the file runs."""

import pickle
import re
import zipfile
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import TensorDataset

from ..arguments import validate_regular_file
from .npz import open_npz
from .stored_array import Slices, StoredArray, convert_read_errors

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_MAX_NESTING_DEPTH = 4
_MAX_OPEN_DATASETS = 8
"""Opening an HDF5 dataset takes longer than reading a small sample, but each open one retains its chunk cache."""

_ATTRIBUTE_NAMES = ("spatial_dims", "field_names", "dim_varying", "sample_varying", "time_varying")
"""The HDF5 attributes that determine the layout of a file of The Well."""


class FileContent(NamedTuple):
    """The arrays of a file by name, and the HDF5 attributes of its groups and arrays by name."""

    arrays: dict[str, StoredArray]
    attributes: Mapping[str, Mapping[str, Any]]


def open_file(path: Path) -> FileContent:
    """Open a .npz, .pt, MATLAB or HDF5 file. Raise ValueError if it is damaged."""
    with validate_regular_file(path).open("rb") as file:
        head = file.read(16)
    if not head:
        raise ValueError(f"{path} cannot be read as data: it is empty")
    suffix = path.suffix.lower()
    is_matlab = head.startswith(b"MATLAB") or suffix == ".mat"
    if head.startswith((_HDF5_SIGNATURE, b"MATLAB 7.3")) or suffix in (".h5", ".hdf5"):
        with convert_read_errors(f"{path} cannot be read as {'MATLAB 7.3' if is_matlab else 'HDF5'} data"):
            return _open_hdf5(path, is_matlab)
    if is_matlab:
        format_name, open_arrays = "MATLAB", _open_matlab5
    elif suffix in (".pt", ".pth"):
        format_name, open_arrays = ".pt", _open_torch
    elif suffix == ".npz" or head.startswith(b"PK"):
        format_name, open_arrays = ".npz", open_npz
    else:
        raise ValueError(f"{path} cannot be read as data: expected a .npz, .pt, MATLAB .mat or HDF5 file")
    with convert_read_errors(f"{path} cannot be read as {format_name} data"):
        return FileContent({array.name: array for array in open_arrays(path)}, {})


def _open_matlab5(path: Path) -> list[StoredArray]:
    """SciPy reads a variable only as a whole. The format limits its size to 2 GiB."""
    import scipy.io

    @cache
    def load_variable(name: str) -> Any:
        return scipy.io.loadmat(path, appendmat=False, variable_names=[name], spmatrix=False)[name]

    def read_slices(name: str, slices: Slices) -> Any:
        return load_variable(name)[slices]

    return [
        StoredArray.create_unreadable(name, f"is a MATLAB {matlab_class} array; expected a full numeric array")
        if matlab_class in ("cell", "char", "function", "object", "opaque", "sparse", "struct")
        else StoredArray(name, tuple(shape), partial(read_slices, name), tuple(reversed(range(len(shape)))))
        for name, shape, matlab_class in scipy.io.whosmat(path, appendmat=False)
    ]


def _open_torch(path: Path) -> list[StoredArray]:
    try:
        with torch.serialization.safe_globals([TensorDataset]):
            content = torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except pickle.UnpicklingError as error:  # its message recommends weights_only=False
        raise ValueError(_describe_rejected_pickle(str(error))) from None
    except (RuntimeError, OSError, EOFError) as error:
        raise ValueError(f"it is truncated or damaged: {str(error).partition('. ')[0]}") from None
    return list(_collect_tensors(content, ()))


def _describe_rejected_pickle(message: str) -> str:
    """Return the cause and the remedy for the `message` with which `torch.load` rejected a file."""
    if match := re.search(r"GLOBAL (\S+)", message):
        remedy = ", so convert each array with torch.from_numpy" if match[1].startswith("numpy.") else ""
        return f"it holds {match[1]}, and loading that could run code; expected tensors from torch.save{remedy}"
    if "zipfile format" in message:
        return "it is not a zip archive, which torch.save writes since PyTorch 1.6; other formats could run code"
    return "it is damaged or has other objects; expected a dict of tensors from torch.save"


def _collect_tensors(content: object, keys: tuple[str, ...]) -> Iterator[StoredArray]:
    """Yield the tensors in nested dicts, lists and tuples."""
    if isinstance(content, torch.Tensor):
        name = "/".join(keys) or "data"
        if content.layout != torch.strided:
            yield StoredArray.create_unreadable(name, f"has the layout {content.layout}; expected a dense tensor")
            return
        storage_order = sorted(range(content.ndim), key=content.stride().__getitem__, reverse=True)
        yield StoredArray(name, tuple(content.shape), partial(_read_tensor, content), tuple(storage_order))
    elif isinstance(content, TensorDataset):
        yield from _collect_tensors(content.tensors, keys)
    elif isinstance(content, dict | list | tuple) and len(keys) < _MAX_NESTING_DEPTH:
        for key, value in content.items() if isinstance(content, dict) else enumerate(content):
            yield from _collect_tensors(value, (*keys, str(key)))


def _read_tensor(tensor: torch.Tensor, slices: Slices) -> NDArray[Any]:
    values = tensor.detach()[slices]
    if values.is_floating_point() or values.is_complex():  # NumPy lacks bfloat16 and complex32
        values = values.to(torch.promote_types(values.dtype, torch.float32))
    return values.numpy(force=True)


def _open_hdf5(path: Path, is_matlab: bool) -> FileContent:
    """Only hard links are followed, because a soft link may lead through an external link."""
    if find_spec("h5py") is None:
        raise ValueError("the package h5py is not installed; run `pip install h5py`")
    import h5py

    file = h5py.File(path, "r")
    open_dataset = lru_cache(_MAX_OPEN_DATASETS)(file.__getitem__)
    arrays = {}
    attributes = {}

    def read_slices(name: str, slices: Slices) -> Any:
        values = open_dataset(name)[slices]
        return values["real"] + 1j * values["imag"] if np.asarray(values).dtype.names == ("real", "imag") else values

    def add_link(name: str, link: object) -> None:
        if name.startswith("#"):  # MATLAB's internal groups
            return
        if not isinstance(link, h5py.HardLink):
            kind = "a soft link" if isinstance(link, h5py.SoftLink) else "an external link to another file"
            arrays[name] = StoredArray.create_unreadable(name, f"is {kind}, which is not followed")
            return
        item = file[name]
        attributes[name] = {key: item.attrs[key] for key in _ATTRIBUTE_NAMES if key in item.attrs}
        if not isinstance(item, h5py.Dataset):
            return
        if item.is_virtual or item.external:
            arrays[name] = StoredArray.create_unreadable(name, "has its data in external files, which are not read")
            return
        chunk_shape = item.chunks if item.compression else None
        array = StoredArray(name, item.shape or (), partial(read_slices, name), chunk_shape=chunk_shape)
        arrays[name] = array.reverse_axes() if is_matlab else array

    file.visititems_links(add_link)
    return FileContent(arrays, attributes)
