"""Reading stored cases."""

import json

import pytest

from fnocheck.properties.engine.case_files import MAX_FILE_BYTES, StoredCase, read_case

FIELDS = {"format": 1, "claim": "lattice.stirling", "subject": "builtin", "case": {"n": 3, "z": "1/2"}}
TEXT = json.dumps(FIELDS, indent=2)


@pytest.mark.parametrize(
    "data", [TEXT.encode(), TEXT.encode("utf-8-sig"), TEXT.replace("\n", "\r\n").encode(), f"\n{TEXT}\n\n".encode()]
)
def test_read_case_accepts_bom_crlf_and_blank_lines(data, tmp_path):
    (tmp_path / "case.json").write_bytes(data)
    assert read_case(tmp_path / "case.json") == StoredCase(**FIELDS)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "EOF while parsing"),
        (TEXT[:-9].encode(), "line 7"),
        (TEXT.encode("utf-16"), "not UTF-8"),
        (b"[" * 10**5, "recursion limit"),
        (b" " * (MAX_FILE_BYTES + 1), "more than"),
        (json.dumps(FIELDS | {"format": 2}).encode(), "it has format 2, but this version reads format 1"),
        (json.dumps(FIELDS | {"dtype": "float16"}).encode(), "dtype"),
        (b'{"format": 1, "claims": []}', "claim: Field required"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_read_case_rejects_invalid_file_and_names_cause(data, cause, tmp_path):
    (tmp_path / "case.json").write_bytes(data)
    with pytest.raises(ValueError, match=cause):
        read_case(tmp_path / "case.json")
