import contextlib
import gc
import json
import os
import signal
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import hypothesis
import pytest
import torch
from click.testing import CliRunner

from fnocheck import CLAIMS, Status
from fnocheck.cli import main
from fnocheck.properties.engine.run import create_empty_result
from fnocheck.properties.options import MAX_EXAMPLES_BY_PROFILE, Options
from fnocheck.reports import build_report
from fnocheck.reports.plan import Plan
from fnocheck.runner.process_context import MODEL_MODULE_NAMES, create_process_context, preload_modules
from fnocheck.runner.report_files import write_report

torch.set_num_threads(1)
os.environ["OMP_NUM_THREADS"] = "1"  # for the commands that the tests start, while other workers use the other cores
# autograd decides in its first pass whether it starts threads, which would make `check_model` depend on the test order.
torch.ones((), requires_grad=True).backward()
hypothesis.settings.register_profile("tests", derandomize=True, deadline=None, database=None, max_examples=50)
hypothesis.settings.load_profile("tests")


def pytest_addoption(parser):
    parser.addoption(
        "--profile", choices=list(MAX_EXAMPLES_BY_PROFILE), default="ci", help="the number of generated cases"
    )
    parser.addoption("--seed", type=int, default=0, help="the seed of the generated cases")
    parser.addoption("--seed-count", type=int, default=20, help="the number of seeds after --seed in a sweep")


def pytest_unconfigure():
    gc.unfreeze()  # otherwise Triton's bindings report the frozen objects as leaks at exit


@pytest.fixture(autouse=True)
def _seed_torch():
    torch.manual_seed(0)


@pytest.fixture(scope="module", autouse=True)
def _freeze_existing_objects():
    """Exclude the libraries and the earlier modules' caches from every later garbage collection."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _isolate_configuration_directory(tmp_path_factory):
    os.environ["XDG_CONFIG_HOME"] = str(tmp_path_factory.mktemp("config"))


@pytest.fixture(scope="session")
def run_cli():
    """Return a function that invokes the command line in this process and returns a `CompletedProcess`.

    Claims still run in worker processes. These fork from one server per session, which imports torch only once.
    `train` checks its model only with an explicit `--check`, since that takes longer than a small run.
    """
    option_defaults = {"train": {"lattice": {"check": False}, "picard": {"check": False}}}
    preload_modules(["fnocheck.properties.subjects.builtin", *MODEL_MODULE_NAMES])

    def invoke(*arguments, cwd="."):
        arguments = [str(argument) for argument in arguments]
        sigterm_handler = signal.getsignal(signal.SIGTERM)
        try:
            with contextlib.chdir(cwd):
                result = CliRunner().invoke(
                    main, arguments, prog_name="fnocheck", catch_exceptions=False, default_map=option_defaults
                )
        finally:
            signal.signal(signal.SIGTERM, sigterm_handler)
        return subprocess.CompletedProcess(arguments, result.exit_code, result.stdout, result.stderr)

    return invoke


@pytest.fixture(scope="session")
def run_cli_process():
    """Return a function that runs the command line in a new interpreter, for tests of start-up and environment."""

    def invoke(*arguments, **options):
        command = [sys.executable, "-m", "fnocheck", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, encoding="utf-8", check=False, **options)

    return invoke


@pytest.fixture
def run_python(run_cli, tmp_path_factory):
    """Return a function that runs code in a new process, with its standard error in `stdout`.

    The process forks from the server that `run_cli` has started, so it does not import fnocheck again.
    """

    def run_code(code, cwd):
        output_path = tmp_path_factory.mktemp("process") / "output"
        prologue = (
            f"import os; os.chdir({str(cwd)!r}); descriptor = os.open({str(output_path)!r}, os.O_WRONLY | os.O_CREAT)\n"
            "os.dup2(descriptor, 1); os.dup2(descriptor, 2)\n"
        )
        with create_process_context() as context:
            process = context.Process(target=exec, args=(prologue + code, {}))
            process.start()
        process.join()
        return subprocess.CompletedProcess(code, process.exitcode % 256, output_path.read_text(encoding="utf-8"))

    return run_code


@pytest.fixture
def run_claims(run_cli, tmp_path):
    """Return a function that invokes `fnocheck run` in `tmp_path`, and returns its output and its report."""

    def invoke(*arguments, subject="mine.py:Mine", out="fnocheck-report"):
        result = run_cli("run", "--subject", subject, "--out", out, *arguments, cwd=tmp_path)
        path = tmp_path / out / "report.json"
        report = json.loads(path.read_text(encoding="utf-8")) if path.exists() else {"claims": []}
        return SimpleNamespace(
            exit_code=result.returncode,
            output=result.stdout + result.stderr,
            report=report,
            claims={claim["id"]: claim for claim in report["claims"]},
            statuses={claim["id"]: claim["status"] for claim in report["claims"]},
        )

    return invoke


@pytest.fixture
def write_example_subject(tmp_path):
    """Return a function that copies examples/my_layer.py to mine.py, with one replacement and appended code."""
    source = (Path(__file__).parents[1] / "examples" / "my_layer.py").read_text(encoding="utf-8")

    def write_subject(old="", new="", appended_code=""):
        assert old in source
        (tmp_path / "mine.py").write_text(source.replace(old, new) + appended_code, encoding="utf-8")

    return write_subject


@pytest.fixture(scope="session")
def write_passing_report():
    """Return a function that writes a report with the verdict `pass` to a directory."""
    claim_ids = ("lattice.sums", "lattice.collisions")
    results = [create_empty_result(CLAIMS[claim_id], Status.PASS, None) for claim_id in claim_ids]
    report = build_report(Plan(options=Options(), claims=results), results, datetime.now(UTC))
    return lambda directory: write_report(report, directory)
