"""A report directory preserves the user's files, and contains no pass after a command that did not pass."""

import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fnocheck import read_report
from fnocheck.output import Output
from fnocheck.runner.report_directory import reserve_report_directory

FORMAT1_DIRECTORY = Path(__file__).parents[1] / "data" / "format1"
SHARDS = sorted(FORMAT1_DIRECTORY.glob("shards/*.json"))
RUN = ("run", "lattice.sums", "--subject", "control.one_fft")
PASS_MARKERS = {
    "report.json": '"verdict": "pass"',
    "report.html": "Verdict: pass",
    "report.md": "# fnocheck: pass",
    "junit.xml": 'failures="0" errors="0"',
}


def list_passing_files(directory):
    paths = [directory / name for name in PASS_MARKERS]
    return [path.name for path in paths if path.exists() and PASS_MARKERS[path.name] in path.read_text("utf-8")]


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture
def output_directory(write_passing_report, tmp_path):
    """The default report directory of `tmp_path`, with a passing report."""
    directory = tmp_path / "fnocheck-report"
    write_passing_report(directory)
    assert list_passing_files(directory) == list(PASS_MARKERS)
    return directory


@pytest.mark.parametrize(
    "arguments",
    [
        ("run", "--jobs", "0"),
        ("run", "--profile", "bogus", "--out=fnocheck-report"),
        ("run", "--bogus", "1", "--out", "fnocheck-report"),
        ("run", "--out", "fnocheck-report", "--seed"),
        ("run", "--shard", ""),
        ("run", "--known", "absent.toml"),
        ("run", "--device", "cuda:99"),
        ("--seed", "1", "run"),
        ("merge",),
        ("merge", "absent"),
        ("merge", SHARDS[0]),
        ("merge", *SHARDS, "--bogus"),
    ],
    ids=lambda arguments: " ".join(Path(word).name for word in arguments),
)
def test_usage_error_leaves_no_pass(run_cli, output_directory, tmp_path, arguments):
    assert run_cli(*arguments, cwd=tmp_path).returncode == 2
    assert list_passing_files(output_directory) == []
    if arguments[0] != "--seed":
        assert read_report(output_directory).verdict == "error"


@pytest.mark.parametrize(
    ("arguments", "exit_code"),
    [
        (("run", "--help"), 0),
        (("merge", "-h"), 0),
        (("run", "--subject", "--help"), 2),
        (("run", "--jobs", "0", "--out", "other"), 2),
        (("run", "--out", "fnocheck-report/report.json"), 2),
        (("merge", "fnocheck-report"), 2),
        (("merge", "--bogus", "fnocheck-report/report.json"), 2),
    ],
)
def test_command_that_may_not_write_there_preserves_the_report(
    run_cli, output_directory, tmp_path, arguments, exit_code
):
    expected = read_files(output_directory)
    result = run_cli(*arguments, cwd=tmp_path)
    assert (result.returncode, "Traceback" in result.stderr) == (exit_code, False)
    assert read_files(tmp_path) == expected


def test_kill_at_the_first_slow_import_leaves_no_pass(output_directory, tmp_path):
    code = (
        "import os, sys\n"
        "sys.addaudithook(lambda event, args: event == 'import' and args[0] == 'numpy' and os._exit(9))\n"
        "from fnocheck.cli import main; main(['merge', 'shard'])"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=False).returncode == 9
    assert list_passing_files(output_directory) == []


@pytest.mark.parametrize("write_count", range(4))
def test_disk_that_fills_up_leaves_no_pass(run_cli, output_directory, monkeypatch, write_count):
    write_file = Output.write
    written_names = []

    def write_until_full(output, name, content):
        if len(written_names) == write_count:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        written_names.append(name)
        write_file(output, name, content)

    monkeypatch.setattr(Output, "write", write_until_full)
    result = run_cli("merge", *SHARDS, "--out", output_directory)
    assert (result.returncode, "No space left" in result.stderr) == (2, True)
    assert list_passing_files(output_directory) == []


def test_disk_without_space_for_the_lock_file_leaves_no_pass(run_cli, output_directory, monkeypatch):
    def acquire_on_full_disk(lock):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("filelock.FileLock.acquire", acquire_on_full_disk)
    assert run_cli(*RUN, "--out", output_directory).returncode == 2
    assert list_passing_files(output_directory) == []


@pytest.mark.parametrize("command", [RUN, ("merge", *SHARDS)], ids=["run", "merge"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("report.json", '{"claims": [], "verdict": "pass", "format": 1, "versions": {"other": "1"}}'),
        ("report.json", ""),
        (
            "junit.xml",
            '<?xml version="1.0"?>\n<testsuites name="pytest tests">\n  <testsuite name="fnocheck" tests="1">',
        ),
        ("report.md", "# fnocheck: my notes\n\n**It passes.**"),
        ("report.md", "My thesis\n\n# fnocheck: pass\n\n**1 pass.**"),
        ("report.html", "<!DOCTYPE html>\n<title>fnocheck: an introduction</title>"),
        ("cases", "a file"),
    ],
)
def test_foreign_file_is_rejected_with_or_without_a_report_beside_it(run_cli, output_directory, command, name, content):
    (output_directory / name).write_text(content)
    for _ in range(2):
        result = run_cli(*command, "--out", output_directory)
        assert (result.returncode, f"{name} exists" in result.stderr) == (2, True)
        assert read_files(output_directory) == {output_directory / name: content.encode()}


@pytest.mark.parametrize("command", [RUN, ("merge", *SHARDS), ("run", "--bogus")], ids=["run", "merge", "invalid"])
def test_locked_directory_is_rejected_and_unchanged(run_cli, tmp_path, command):
    with reserve_report_directory(tmp_path) as directory:
        directory.write_report_files({"report.md": "# fnocheck: fail\n\n**1 fail.**"})
        expected = read_files(tmp_path)
        result = run_cli(*command, "--out", tmp_path)
        assert (result.returncode, "locked by another fnocheck process" in result.stderr) == (2, True)
        assert read_files(tmp_path) == expected


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_report_of_the_released_version_is_replaced(run_cli, tmp_path, newline):
    directory = shutil.copytree(FORMAT1_DIRECTORY / "failing_report", tmp_path / "report")
    for path, content in read_files(directory).items():
        path.write_bytes(content.replace(b"\n", newline))
    expected_cases = read_files(directory / "cases")
    assert run_cli("merge", *SHARDS, "--out", directory).returncode == 0
    assert (list_passing_files(directory), read_files(directory / "cases")) == (list(PASS_MARKERS), expected_cases)


def test_edited_case_file_is_preserved(tmp_path):
    with reserve_report_directory(tmp_path) as directory:
        first_name = directory.write_case("lattice.sums", '{"points": 5}')
        assert directory.write_case("lattice.sums", '{"points": 5}') == first_name
        (tmp_path / first_name).write_text('{"points": 7}')
        second_name = directory.write_case("lattice.sums", '{"points": 5}')
    assert [json.loads((tmp_path / name).read_text())["points"] for name in (first_name, second_name)] == [7, 5]
