"""Reading and writing generating vectors: supported formats, common variations, and malformed files."""

import errno
import os
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fnocheck.impl import Lattice, read_vector, write_vector

LATTICE = Lattice([1, 19, 27], 64)
KUO = "    1         1\n    2        19\n    3        27\n"
LDDATA = "# lattice\n# A comment\n3 # dimensions\n64 # modulus\n# coordinates:\n1\n19\n27\n"
LATNET = "# Merit: 0.1\n3    # s = 3 dimensions\n64    # modulus = n = 64 points\n1\n19\n27"


def write_file(directory, content, name="vector.txt"):
    (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return directory / name


@pytest.mark.parametrize("text", [KUO, LDDATA, LATNET])
@pytest.mark.parametrize(
    "transform",
    [
        str,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\n\n"),
        lambda text: re.sub(r"(?<=\d) +(?=\d)", ";", text),
        lambda text: f"Vector 2 of my paper\n{text}",
    ],
)
def test_text_format_is_read_despite_encoding_and_spacing_variations(text, transform, tmp_path):
    assert read_vector(write_file(tmp_path, transform(text), "lattice-1-8-64.3")).lattice() == LATTICE


def test_file_without_a_size_requires_the_size_argument(tmp_path):
    np.save(tmp_path / "z.npy", np.array([1, 2**63 + 19, 27], dtype=np.uint64))
    for path in (tmp_path / "z.npy", write_file(tmp_path, KUO)):
        assert read_vector(path).lattice(64, 2) == Lattice([1, 19], 64)
        with pytest.raises(ValueError, match="does not say how many points"):
            read_vector(path).lattice()


@pytest.mark.parametrize(
    "text",
    [
        "1,19,27",
        "1 19 27\n",
        "1;19;27;\r",
        '"1","19","27"',
        "1.0, 19.0, 27.0",
        "z1,z2,z3\n1,19,27",
        ",z0,z1,z2\n0,1,19,27",
        "s;z_3;z_2;z_1;error\n3;27;19;1;0,5",
        "# The components z1, z2 and z3\n1\n19\n27",
        "z1,z2,z3,remark\n1,19,27,checked",
        "# z1 z2 ... zs\n1 19 27",
        "z = (z1, z2, z3)\n1,19,27",
        "# From z1 to z3\n1,19,27",
        "# The components z1 and z2 are tuned\n1 1\n2 19\n3 27",
        "[1, 19, 27]",
        "[ 1 19\n 27]",
        "[\n  1,\n  19,\n  27\n]",
        "z = (1, 19, 27)",
        '{"z": [1, 19.0, 27], "size": 33}',
        "1\n19\n27\n",
        "1,\n19,\n27\n",
        "2024 results\n====\n1\n19\n27\n",
        "# Sobolev weights; 3 of 3600 components\n1\n19\n27\n",
        "3\n64\n1\n19\n27\n",
        '"j";"z"\n"1";"1"\n"2";"19"\n"3";"27"\n;\n',
        "1;1,0\n2;19,0\n3;27,0\n",
        "1\t1\n2\t\t19\n3\t27\n",
        ",0\n0,1\n1,19\n2,27\n",
        "z,j,error\n1,1,0.5\n19,2,0.25\n27,3,1e-3\n",
        "| j | z |\n|---|---|\n| 1 | 1 |\n| 2 | 19 |\n| 3 | 27 |\n",
        "1,2,3\n1,19,27\n",
        "z,remark\n1,checked\n19,checked\n27,checked\n",
        "The vector z of my paper\nj z\n1 1\n2 19\n3 27\n",
        "```csv\n1,19,27\n```\n",
        "z = np.array([1, 19, 27])",
        'Report\n""\nz\n-\n1\n19\n27\n',
    ],
)
def test_plain_table_or_list_is_read(text, tmp_path):
    assert read_vector(write_file(tmp_path, text)).components == (1, 19, 27)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,721", (1, 721)),
        ("1\n721\n", (1, 721)),
        ("1\n433\n27\n", (1, 433, 27)),
        ("1\n2\n", (1, 2)),
        ("j,z\n1,721", (721,)),
        ("z\n2\n64\n3\n19\n", (2, 64, 3, 19)),
        ("# lattice\n2\n64\n3\n19\n", (3, 19)),
        ("433461\n472323\n440637\n", (433461, 472323, 440637)),
        ('1,1\n2,"433,461"\n', (1, 433461)),
    ],
)
def test_a_header_or_the_first_component_selects_the_interpretation(text, expected, tmp_path):
    assert read_vector(write_file(tmp_path, text)).components == expected


@pytest.mark.parametrize("text", ["n,z1,z2,z3\n64,1,19,27", "# s points z[1] z[2] z[3]\n3 6.4e1 1 19 27"])
def test_a_column_with_the_number_of_points_is_not_a_component(text, tmp_path):
    assert read_vector(write_file(tmp_path, text)).lattice() == LATTICE


@pytest.mark.parametrize("array", [[1, 433461, 27], [[1, 433461, 27]], [[1, 1], [2, 433461], [3, 27]]])
@pytest.mark.parametrize("options", [{}, {"fmt": "%d", "header": "z"}, {"fmt": "%.3f", "delimiter": ","}, None])
def test_output_of_numpy_save_and_savetxt_is_read(array, options, tmp_path):
    with (tmp_path / "z").open("wb") as file:
        if options is None:
            np.save(file, np.array(array, dtype=float))
        else:
            np.savetxt(file, array, **options)
    assert read_vector(tmp_path / "z").components == (1, 433461, 27)


@pytest.mark.parametrize("name", ["lattice-1-8-64.{}", "kuo.lattice-1-8-64.{}.npy", "lattice-1-8-64.{} (1).csv"])
def test_the_file_name_gives_the_size_and_the_dimension(name, tmp_path):
    np.save(tmp_path / "z.npy", LATTICE.generating_vector)
    for content in (KUO, "1,19,27", LDDATA, (tmp_path / "z.npy").read_bytes()):
        assert read_vector(write_file(tmp_path, content, name.format(3))).lattice() == LATTICE
        with pytest.raises(ValueError, match="the dimension 3600, but it has 3 components: it is truncated"):
            read_vector(write_file(tmp_path, content, name.format(3600)))
    with pytest.raises(ValueError, match="the dimension 2, but it has 1 components"):
        read_vector(write_file(tmp_path, "1 1\n", name.format(2)))


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space left"):
        write_vector(write_file(tmp_path, KUO), LATTICE)
    assert (tmp_path / "vector.txt").read_text() == KUO


def test_write_and_read_round_trip(tmp_path):
    write_vector(tmp_path / "z.txt", LATTICE, "two\n3 lines")
    assert (tmp_path / "z.txt").read_text().startswith("# lattice\n")
    assert read_vector(tmp_path / "z.txt").lattice() == LATTICE


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it holds no numbers"),
        (KUO.replace("19", "1 9"), "line 2 has 3 fields"),
        (KUO.replace("19", "1.95e1"), "line 2 has '1.95e1', which is not an integer"),
        (KUO.replace("19", "4.33E+05"), "line 2 has '4.33E+05', which may have been rounded"),
        (KUO.replace("19", "433.461"), "remove any thousands separator"),
        (KUO.replace("19", "433.000"), "ambiguous: 433 or 433000"),
        (KUO.replace("    1         1\n", ""), "line 1 should be that of component 1, but is that of 2"),
        ("j,z\n1,1\n2,\n3,27\n", "line 3 has 1 fields"),
        ("1,,27\n", "line 1 has '', which is not an integer"),
        ("1\n433,461\n", "a thousands separator"),
        ('"1,721"', "line 1 has '1,721', which is not an integer"),
        ("nan\n19\n27\n", "line 1 has 'nan'"),
        ("1\n19\n...\n27\n", "line 3 has '...'"),
        ("[1 19 ... 27]", "line 1 has '...'"),
        ("[1, 19, 2", "line 1 has '[1'"),
        ("1 first\n433461\n27\n", "either a title or holds z_1"),
        ("1 1\n", "either z = (1, 1), or the first row `j z_j` of a table"),
        ("1,19,27\n1,5,7\n1,3,9\n", "z may be any of its 3 rows or 3 columns"),
        ("1,19,27\n1,5,7\n", "a file of several vectors"),
        ("0\n1\n19\n27\n", "0 is either z_1 of a column of 4 components, or starts a header"),
        ("64\n1\n19\n27\n", "64 is either z_1"),
        ("2\n64\n3\n19\n", "2 is either z_1"),
        ("1\n64\n1\n", "1 is either z_1"),
        ("3600\n1048576\n1\n433461\n", "and then the file is truncated"),
        (LATNET.removesuffix("27"), "line 2 gives the dimension 3, but it has 2 components: it is truncated"),
        ("# 3600 rows\n" + KUO, "line 1 gives the dimension 3600, but it has 3 components: it is truncated"),
        ("Lattice, s = 3600\n1\n19\n27\n", "line 1 gives the dimension 3600"),
        ("# lattice-39102-1024-1048576.3600\n" + KUO, "line 1 gives the dimension 3600"),
        ('{"size": 33}', 'a list under the key "z"'),
        ('{"z": [1, true]}', "\"z\" has 'True'"),
        ('{"z": [1, 19], "points": 6.5}', "\"points\" has '6.5'"),
        ('{"z": [1, 19', "line 1 column 13"),
        (b"1\n" * 2**19, "more than 262144 lines"),
        ("z\nabout 1\n433461\n", "line 3 has 1 fields"),
        ("about 1\n433461\n", "either a title or holds z_1"),
        ('z\n""\n433461\n', "either a title or holds z_1"),
        ("n/a\n433461\n", "line 1 has 'n/a'"),
        ("1\n#DIV/0!\n27\n", "line 2 has '#DIV/0!'"),
        (",19,27", "z_1 is missing"),
        ("j,z\n1,\n2,\n", "line 1 names 2 columns, but 1 have values"),
        ("z1,z2\n1,19\n2,27\n", "its 2 rows are several vectors"),
        ("z1,z2,z3\n1,19\n", "line 1 names 3 columns, but 2 have values"),
        ("z1,z3\n1,27\n", "line 1 must name each component once"),
        ("j\n1\n2\n3\n", "either z, or the indices j"),
        (KUO.replace("    2        19\n", ""), "line 2 should be that of component 2, but is that of 3"),
        (LDDATA.removesuffix("27\n"), "line 3 gives the dimension 3, but it has 2 components: it is truncated"),
        (LDDATA.replace("19", "-19"), "line 7 has the component -19"),
        (LDDATA.replace("19", "190"), "line 7 has the component 190, but line 4 gives 64 points"),
        ("# plattice\n2\n4\n19\n1\n7\n", "line 1 marks a polynomial lattice"),
        ("2\n4\n19\n1\n7\n", "line 1 is ambiguous"),
        (b"\xff\xfe1\x00", "neither UTF-8 text nor a .npy file"),
        (b"\x93NUMPY\x01\x00", "is not a generating vector"),
        (b"1 1\n" * 2**22, "more than 8388608 bytes"),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_malformed_file_raises_value_error_with_the_line_number(content, message, tmp_path):
    with pytest.raises(ValueError, match=re.escape(message)):
        read_vector(write_file(tmp_path, content))


@pytest.mark.parametrize(
    "array",
    [np.array([1, 1.5]), np.array([1, np.nan]), np.float32([1, 2**24 + 1]), np.ones((2, 2), int), np.array([print])],
)
def test_an_array_must_be_one_row_of_integers(array, tmp_path):
    np.save(tmp_path / "z.npy", array)
    with pytest.raises(ValueError, match="is not a generating vector"):
        read_vector(tmp_path / "z.npy")


@given(st.text("0123456789 #\n-,x", max_size=30))
def test_arbitrary_text_is_read_or_raises_value_error(tmp_path_factory, text):
    try:
        assert read_vector(write_file(tmp_path_factory.getbasetemp(), text)).components
    except ValueError as error:
        assert "is not a generating vector" in str(error)  # noqa: PT017
