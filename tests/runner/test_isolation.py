"""A subject may change its process, and the working directory may contain any file; neither changes a verdict."""

import os
import select
import signal
import subprocess
import sys

import pytest

from fnocheck import load_subject

CLAIM_IDS = ("lattice.sums", "lattice.collisions")
SUBJECT = """
import os
import numpy as np
{header}

def convolve(x, z, modes, weights):
    waves = np.exp(2j * np.pi * (np.outer(modes @ z % x.shape[1], np.arange(x.shape[1])) % x.shape[1]) / x.shape[1])
    return np.einsum("koi,ik->ok", weights, x @ waves.conj().T / x.shape[1]) @ waves

class Mine:
    dtype = "float64"

    def __init__(self):
        {constructor}

    def lattice_conv(self, *arguments):
        {body}
        return convolve(*arguments)
"""


@pytest.fixture
def write_subject(tmp_path):
    def write_file(name="mine.py", header="", constructor="pass", body=""):
        (tmp_path / name).write_text(SUBJECT.format(header=header, constructor=constructor, body=body))

    return write_file


@pytest.mark.parametrize(
    ("subject", "code"),
    [
        ("mine.py:Mine", {"header": "os.chdir('data')", "body": "os.stat('weights')"}),
        ("mine:Mine", {"constructor": "os.chdir('data')", "body": "os.stat('weights')"}),
        ("mine.py:Mine", {"body": "os.chdir('/')"}),
    ],
    ids=["import", "constructor", "call"],
)
def test_subject_may_change_the_working_directory(write_subject, run_claims, tmp_path, subject, code):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "weights").touch()
    write_subject(**code)
    result = run_claims("--jobs", 1, subject=subject)
    assert (result.exit_code, result.statuses) == (0, dict.fromkeys(CLAIM_IDS, "pass")), result.output


@pytest.mark.parametrize(("file_name", "start_method"), [("my.layer-2.py", "spawn"), ("json.py", "forkserver")])
def test_subject_may_use_a_process_pool(write_subject, run_claims, tmp_path, file_name, start_method):
    header = f"""
import concurrent.futures, functools, multiprocessing

@functools.cache
def get_pool():
    return concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context({start_method!r}))
"""
    write_subject(file_name, header, body="return get_pool().submit(convolve, *arguments).result()")
    result = run_claims("lattice.sums", subject=f"{file_name}:Mine")
    assert (result.exit_code, result.statuses) == (0, {"lattice.sums": "pass"}), result.output


def test_script_that_a_subject_starts_imports_its_sibling_module(write_subject, run_claims, tmp_path):
    (tmp_path / "script.py").write_text("import sibling")
    (tmp_path / "sibling.py").touch()
    write_subject(header="import subprocess, sys; subprocess.run([sys.executable, '-S', 'script.py'], check=True)")
    assert run_claims("lattice.sums").exit_code == 0


def test_unrelated_modules_in_the_working_directory_are_not_executed_and_torch_is_not_imported(
    write_subject, run_cli_process, tmp_path
):
    (tmp_path / "checks").mkdir()
    (tmp_path / "project_module.py").touch()
    write_subject("checks/mine.py", "import project_module")
    for name in ("signal", "socket", "tempfile", "selectors", "click"):
        (tmp_path / f"{name}.py").write_text(f"open('{name}.executed', 'w')")
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    result = run_cli_process("run", "lattice.sums", "--subject", "checks/mine.py:Mine", cwd=tmp_path, env=environment)
    assert (result.returncode, list(tmp_path.glob("*.executed"))) == (0, [])
    assert "Warning" not in result.stderr
    imported_modules = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert imported_modules & {"numpy", "torch"} == {"numpy"}


def wait_for_end_of_file(descriptor):
    """Return whether every process that has the FIFO open for writing ends within a minute."""
    return bool(select.select([descriptor], [], [], 60)[0]) and os.read(descriptor, 1) == b""


@pytest.fixture
def fifo(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    descriptor = os.open(tmp_path / "fifo", os.O_RDONLY | os.O_NONBLOCK)
    yield descriptor
    os.close(descriptor)


START_CHILD = "import subprocess; fifo = open('fifo', 'wb', 0); subprocess.Popen(['sleep', '100'], stdout=fifo)"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the signal that ends a busy worker")
def test_killed_run_leaves_no_process_and_no_lock(write_subject, run_claims, fifo, tmp_path):
    write_subject(body=f"{START_CHILD}; fifo.write(b'x'); sum(range(10**11))")
    command = [sys.executable, "-m", "fnocheck", "run", "lattice.sums", "--subject", "mine.py:Mine", "--timeout", "99"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as process:
        try:
            assert select.select([fifo], [], [], 300)[0]
            assert os.read(fifo, 1) == b"x"
        finally:
            process.send_signal(signal.SIGKILL)
    assert wait_for_end_of_file(fifo)
    write_subject()
    assert run_claims("lattice.sums").exit_code == 0


@pytest.mark.skipif(sys.platform != "linux", reason="workers have their own process group only on Linux")
def test_crashed_worker_leaves_no_process(write_subject, run_claims, fifo):
    write_subject(body=f"{START_CHILD}; os._exit(1)")
    assert run_claims("lattice.sums").exit_code == 2
    assert wait_for_end_of_file(fifo)


@pytest.mark.parametrize(
    ("adapter", "command"),
    [
        ("neuraloperator", "pip install 'fnocheck[neuraloperator]'"),
        ("py-pde", "pip install 'fnocheck[py-pde]'"),
        ("torchfsm:RK4", "pip install --no-deps torchfsm tqdm"),
    ],
)
def test_missing_adapter_package_reports_the_install_command(monkeypatch, adapter, command):
    def import_missing_module(name):
        raise ModuleNotFoundError("No module named package")

    monkeypatch.setattr("pkgutil.resolve_name", import_missing_module)
    with pytest.raises(ValueError, match="install it with") as error:
        load_subject(adapter)
    assert str(error.value).endswith(command)
