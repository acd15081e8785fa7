"""Output files are locked, replaced atomically, and replaced only if fnocheck wrote them."""

import errno
import io
import os
import signal
import subprocess
import sys

import pytest
from pydantic import BaseModel

from fnocheck.output import PNG_METADATA, match_json, match_png, match_text, reserve_file, reserve_output

MATCH_MARKER = match_text("marker")
RECOGNIZERS = {"result.txt": MATCH_MARKER, "cases/*.txt": MATCH_MARKER}


def list_tree(directory):
    return sorted(str(path.relative_to(directory)) for path in directory.rglob("*"))


def test_own_files_are_replaced_and_removed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other").mkdir()
    for version in (1, 2):
        with reserve_output(tmp_path.joinpath("a/b").relative_to(tmp_path), RECOGNIZERS) as output:
            os.chdir(tmp_path / "other")
            output.write("result.txt", f"marker {version}")
            output.write("cases/1.txt", b"marker")
            output.remove("cases/1.txt")
            output.remove("cases/2.txt")
            with pytest.raises(KeyError, match="must match"):
                output.write("cases/result.json", "marker")
        os.chdir(tmp_path)
    assert list_tree(tmp_path) == ["a", "a/b", "a/b/cases", "a/b/result.txt", "other"]
    assert (tmp_path / "a/b/result.txt").read_text() == "marker 2\n"


@pytest.mark.parametrize(
    ("name", "create"),
    [
        ("result.txt", lambda path: path.write_text("user data")),
        ("result.txt", lambda path: path.touch()),
        ("result.txt", lambda path: path.mkdir()),
        ("result.txt", lambda path: path.symlink_to("missing")),
        ("result.txt", os.mkfifo),
        ("cases", lambda path: path.write_text("marker")),
    ],
)
def test_foreign_entry_is_rejected(tmp_path, name, create):
    create(tmp_path / name)
    with pytest.raises(ValueError, match=f"{name} exists and"), reserve_output(tmp_path, RECOGNIZERS):
        pass
    assert list_tree(tmp_path) == [name]


def test_foreign_file_created_after_the_reservation_survives(tmp_path):
    with reserve_output(tmp_path, RECOGNIZERS) as output:
        (tmp_path / "result.txt").write_text("user data")
        with pytest.raises(ValueError, match="not written by fnocheck"):
            output.write("result.txt", "marker")
        with pytest.raises(ValueError, match="not written by fnocheck"):
            output.remove("result.txt")
    assert (tmp_path / "result.txt").read_text() == "user data"


def test_unused_directories_are_removed(tmp_path):
    with pytest.raises(ZeroDivisionError), reserve_output(tmp_path / "a/b", RECOGNIZERS):
        raise ZeroDivisionError
    with reserve_output(tmp_path, RECOGNIZERS), reserve_file(tmp_path / "c/d.txt", MATCH_MARKER):
        pass
    assert tmp_path.is_dir()
    assert list_tree(tmp_path) == []


def test_old_file_survives_a_full_disk(tmp_path, monkeypatch):
    def raise_no_space(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "result.txt").write_text("marker")
    monkeypatch.setattr(os, "fsync", raise_no_space)
    with reserve_output(tmp_path, RECOGNIZERS) as output, pytest.raises(OSError, match=r"result\.txt: No space"):
        output.write("result.txt", "marker 2")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"result.txt": "marker"}


def test_file_reservation_locks_one_file_and_follows_links(tmp_path):
    target, link = tmp_path / "z[1].txt", tmp_path / "link.txt"
    target.touch(mode=0o600)
    link.symlink_to(target)
    with reserve_file(link, MATCH_MARKER) as write_file, reserve_file(tmp_path / "other.txt", MATCH_MARKER):
        with pytest.raises(ValueError, match="locked by another"), reserve_file(target, MATCH_MARKER):
            pass
        write_file("user data")
    with pytest.raises(ValueError, match="not written by fnocheck"), reserve_file(target, MATCH_MARKER):
        pass
    assert (link.is_symlink(), target.read_text(), target.stat().st_mode & 0o777) == (True, "user data\n", 0o600)
    assert list_tree(tmp_path) == ["link.txt", "z[1].txt"]


def test_lock_excludes_other_processes_and_is_not_inherited(tmp_path):
    script = """
import os, sys
from fnocheck.output import reserve_output
with reserve_output(sys.argv[1], {}):
    if os.fork() == 0:
        print("locked", flush=True)
    sys.stdin.read()
"""
    command = [sys.executable, "-c", script, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"locked\n"
        with pytest.raises(ValueError, match="locked by another"), reserve_output(tmp_path, RECOGNIZERS):
            pass
        process.kill()
        assert process.wait() == -signal.SIGKILL
        with reserve_output(tmp_path, RECOGNIZERS):  # the forked child is still running
            pass
    assert list_tree(tmp_path) == []


def test_recognizers_inspect_the_content(tmp_path):
    from matplotlib.figure import Figure

    class Summary(BaseModel):
        epoch_count: int

    path = tmp_path / "file"
    for content, expected in ((b'{"epoch_count": 1}', True), (b'{"epochs": 1}', False), (b"\xff", False)):
        path.write_bytes(content)
        assert match_json(Summary)(path) is expected
    for metadata, expected in ((PNG_METADATA, True), (None, False)):
        Figure(figsize=(1, 1)).savefig(buffer := io.BytesIO(), format="png", metadata=metadata)
        path.write_bytes(buffer.getvalue())
        assert match_png(path) is expected
