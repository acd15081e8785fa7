"""Reads and writes the generating vector of a rank-1 lattice, as a text file or a .npy file."""

import csv
import os
import re
from pathlib import Path

import numpy as np

from fnocheck.output import reserve_file

from ..arguments import validate_integer
from ..lattice.points import MAX_LATTICE_DIM, Lattice
from .text_tables import Row
from .vector_formats import GeneratingVector, describe_count_mismatch, parse_indexed_rows, parse_vector

MAX_BYTES = 2**23

_KUO_NAME = r"lattice-\d+-\d+-(?P<size>\d+)\.(?P<dim>\d+)"


def read_vector(path: str | os.PathLike[str]) -> GeneratingVector:
    """Read a generating vector. The format is detected from the content.

    The formats are those of Kuo, LDData and LatNet Builder, a .npy file as qmcpy uses it, the JSON of
    `fnocheck lattice build --json`, and a plain row, column or table.

    Parameters:
        path: the file, of at most 8 MiB. A name like Kuo's `lattice-ID-MIN-MAX.DIM` supplies the number of points.

    Returns:
        An object with the attributes `components` and `size`, which is None if the file does not state it. Its method
        `lattice(size=None, dim=None)` returns the `Lattice`.

    Raises:
        ValueError: for a malformed or truncated file, with the line number, or for an ambiguous one, with the possible
            interpretations.

    Examples:
        >>> import tempfile
        >>> from pathlib import Path
        >>> from fnocheck.impl import read_vector
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     path = Path(directory, "z.csv")
        ...     _ = path.write_text("1,19,27")
        ...     read_vector(path).lattice(size=64, dim=2)
        Lattice(generating_vector=(1, 19), size=64)
    """
    path = Path(path)
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    name_match = re.search(_KUO_NAME, path.name)
    try:
        if len(data) > MAX_BYTES:
            raise ValueError(f"it has more than {MAX_BYTES} bytes")
        if data.startswith(b"\x93NUMPY"):
            vector = _read_array(path)
        else:
            vector = parse_vector(data.decode("utf-8-sig"), has_kuo_name=bool(name_match))
        dim = validate_integer("the dimension", len(vector.components), 1, MAX_LATTICE_DIM)
        if name_match and dim != int(name_match["dim"]):
            raise ValueError(describe_count_mismatch("its name", int(name_match["dim"]), dim))
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not a generating vector: it is neither UTF-8 text nor a .npy file") from None
    except (ValueError, EOFError, RecursionError, csv.Error) as error:
        raise ValueError(f"{path} is not a generating vector: {error}") from None
    if name_match and vector.size is None:
        return GeneratingVector(vector.components, int(name_match["size"]))
    return vector


def format_vector(lattice: Lattice, comment: str = "") -> str:
    """Return `lattice` in LDData's format, without a final newline."""
    if not isinstance(lattice, Lattice):
        raise TypeError(f"lattice must be a Lattice, such as cbc(...).lattice, got {type(lattice).__name__}")
    header = ["# lattice", *(f"# {line}" for line in comment.splitlines())]
    numbers = [f"{lattice.dim} # dimensions", f"{lattice.size} # points", *map(str, lattice.generating_vector)]
    return "\n".join([*header, *numbers])


def write_vector(path: str | os.PathLike[str], lattice: Lattice, comment: str = "") -> None:
    """Write a lattice in the format of LDData. An existing file is replaced atomically.

    Parameters:
        path: the file.
        lattice: the lattice, whose size and generating vector are written.
        comment: text for the comment lines of the header.

    Examples:
        >>> import tempfile
        >>> from pathlib import Path
        >>> from fnocheck.impl import Lattice, read_vector, write_vector
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     write_vector(Path(directory, "z.txt"), Lattice([1, 19], 64))
        ...     read_vector(Path(directory, "z.txt"))
        GeneratingVector(components=(1, 19), size=64)
    """
    with reserve_file(Path(path), lambda _: True) as write_file:
        write_file(format_vector(lattice, comment))


def _read_array(path: Path) -> GeneratingVector:
    """Read a .npy file with a vector, or with a table of j and z_j."""
    array = np.load(path, mmap_mode="r", allow_pickle=False)
    if array.ndim not in (1, 2) or array.dtype.kind not in "iuf" or not 0 < array.size <= 2 * MAX_LATTICE_DIM:
        raise ValueError(
            f"it must hold a vector of 1 to {MAX_LATTICE_DIM} integers, but has {array.dtype} of shape {array.shape}"
        )
    if array.dtype.kind == "f":
        exact_bit_count = min(np.finfo(array.dtype).nmant + 1, 63)
        is_exact = (np.abs(array) < 2.0**exact_bit_count) & (array == np.floor(array))
        if not is_exact.all():
            raise ValueError(f"its {array.dtype} must be integers below 2^{exact_bit_count}, got {array[~is_exact][0]}")
        array = array.astype(np.int64)
    if array.size in array.shape:
        return GeneratingVector(tuple(array.ravel().tolist()), None)
    rows = [Row(index, [*map(str, values)]) for index, values in enumerate(array.tolist(), 1)]
    return GeneratingVector(parse_indexed_rows(rows), None)
