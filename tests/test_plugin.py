"""The decorator and the plugin, in a user's project."""

import json
import os
import subprocess
import sys

import pytest

from fnocheck import read_report
from fnocheck.runner.report_directory import reserve_report_directory

RETURN_STATEMENT = 'return np.fft.irfft(mixed, size, norm="forward")'
TEST_TEMPLATE = """
import os
import fnocheck
import pytest
from fnocheck.properties.options import MAX_EXAMPLES_BY_PROFILE
from mine import Mine

MAX_EXAMPLES_BY_PROFILE["quick"] = 1  # the pinned cases suffice
CORRECT, FAULTY = "control.one_fft", "lattice.bin_assigned_twice"  # the latter fails only lattice.collisions
BOTH = ["lattice.sums", "lattice.collisions"]
{header}
@fnocheck.parametrize_with_claims({arguments})
def test_conformance(subject, check, subtests):
    {body}
"""
DEFAULT_ARGUMENTS = 'Mine(), claims=["spectral.modes", "spectral.equivariance", "spectral.cast"]'
REPORT_OPTION = ("--fnocheck-report", "out")
KNOWN_FAILURE_ENTRY = '[[known]]\nclaim = "lattice.sums"\nreason = "why"'


@pytest.fixture
def run_suite(write_example_subject, run_python, tmp_path):
    """Return a function that writes test_mine.py and runs pytest on it."""
    write_example_subject()

    def run_pytest(*options, arguments=DEFAULT_ARGUMENTS, body="check(subject)", header="", cwd=tmp_path):
        source = TEST_TEMPLATE.format(arguments=arguments, body=body, header=header)
        (tmp_path / "test_mine.py").write_text(source, encoding="utf-8")
        plugins = ["--disable-plugin-autoload", "-p", "fnocheck", "-p", "xdist", "--assert=plain"]  # for a fast start
        code = f"import pytest, sys; sys.dont_write_bytecode = True; sys.exit(int(pytest.main({[*plugins, *options]})))"
        return run_python(code, cwd)

    return run_pytest


def read_statuses(directory):
    report = json.loads((directory / "report.json").read_text(encoding="utf-8"))
    return report["verdict"], {claim["id"]: claim["status"] for claim in report["claims"]}


def test_remote_xdist_workers_produce_the_report_of_a_serial_run_and_of_the_command_line(
    write_example_subject, run_suite, run_claims, tmp_path
):
    """Two of execnet's socket servers, on the loopback interface, simulate two machines."""
    write_example_subject(RETURN_STATEMENT, f"{RETURN_STATEMENT} + (size % 2) * x[:1].mean() * np.arange(size)")
    serve = (
        "from execnet.script import socketserver as s; import execnet.gateway_base as b;"
        "s.execmodel = b.get_execmodel('thread'); server = s.bind_and_listen(('127.0.0.1', 0), s.execmodel);"
        "print(server.getsockname()[1], flush=True); s.startserver(server)"
    )
    servers = [
        subprocess.Popen([sys.executable, "-c", serve], cwd=tmp_path, stdout=subprocess.PIPE, text=True)
        for _ in range(2)
    ]
    try:
        remote = [f"--tx=socket=127.0.0.1:{int(server.stdout.readline())}//chdir={tmp_path}" for server in servers]
        result = run_suite("--dist=load", *remote, *REPORT_OPTION)
    finally:
        for server in servers:
            server.kill()
            server.communicate()
    assert (result.returncode, "only when axis 0 is odd" in result.stdout) == (1, True), result.stdout
    assert run_suite("--fnocheck-report", "serial").returncode == 1
    expected = run_claims("spectral.modes", "spectral.equivariance", "spectral.cast").statuses
    assert read_statuses(tmp_path / "out") == read_statuses(tmp_path / "serial") == ("fail", expected)
    assert expected["spectral.equivariance"] == "fail"
    assert json.loads(next((tmp_path / "out" / "cases").iterdir()).read_text())["subject"] == "mine.py:Mine"


def test_failure_or_crash_on_one_xdist_worker_is_not_replaced_by_a_pass_on_another(run_suite, tmp_path):
    body = """if os.environ["PYTEST_XDIST_WORKER"] == "gw0":
        check(fnocheck.load_subject("lattice.single_points")) if check.claim.id == "lattice.sums" else os._exit(0)
    check(subject)"""
    result = run_suite(
        "-n2", "--dist=each", "--max-worker-restart=0", *REPORT_OPTION, arguments="CORRECT, claims=BOTH", body=body
    )
    assert result.returncode in (1, 2), result.stdout
    assert read_statuses(tmp_path / "out") == ("fail", {"lattice.sums": "fail", "lattice.collisions": "error"})


def test_known_failures_are_xfails_and_each_subject_has_a_report(run_suite, tmp_path):
    (tmp_path / "known.toml").write_text(KNOWN_FAILURE_ENTRY)
    arguments = '"lattice.single_points", "lattice.short_word", claims="lattice.sums", known="known.toml"'
    result = run_suite(*REPORT_OPTION, arguments=arguments)
    assert (result.returncode, "2 xfailed" in result.stdout) == (0, True)
    assert [read_statuses(directory) for directory in (tmp_path / "out").iterdir()] == [
        ("pass", {"lattice.sums": "known"})
    ] * 2
    assert read_report(next((tmp_path / "out").iterdir())).known.path == "known.toml"
    assert run_suite(*REPORT_OPTION, "--bogus").returncode == 4
    assert not list(tmp_path.glob("out/**/report.*"))


def test_paths_do_not_depend_on_the_working_directory(run_suite, tmp_path):
    (tmp_path / "known.toml").write_text(KNOWN_FAILURE_ENTRY)
    (tmp_path / "faulty.py").write_text("import fnocheck\nsubject = fnocheck.load_subject('lattice.short_word')")
    other_directory = tmp_path / "other"
    other_directory.mkdir()
    (other_directory / "known.toml").write_text("the file of another project")
    arguments = '"faulty.py:subject", claims="lattice.sums", known="known.toml"'
    result = run_suite(
        "../test_mine.py", *REPORT_OPTION, arguments=arguments, header="os.chdir('..')", cwd=other_directory
    )
    assert (result.returncode, read_statuses(other_directory / "out")) == (0, ("pass", {"lattice.sums": "known"})), (
        result.stdout
    )
    assert run_suite("../test_mine.py", arguments=arguments, cwd=other_directory).returncode == 0


SKIP_SUMS = "pytest.skip() if check.claim.id == 'lattice.sums' else check(subject)"
TWO_SUBTESTS = """for candidate in (fnocheck.load_subject(FAULTY), subject):
        with subtests.test():
            check(candidate)"""


@pytest.mark.parametrize(
    ("options", "keywords", "exit_code", "verdict", "message"),
    [
        ((), {"arguments": "Mine, claims='spectral.cast'"}, 1, "inconclusive", "inconclusive (1 unsupported"),
        ((), {"arguments": "CORRECT, claims=['*.sums', 'stepper.*']"}, 1, "inconclusive", "matches 'stepper.*'"),
        ((), {"body": "pass"}, 1, "error", "must call check(subject)"),
        ((), {"arguments": ""}, 2, "error", "no claim applies"),
        ((), {"header": "@pytest.mark.skip"}, 1, "inconclusive", "skipped or deselected 2 of 2"),
        ((), {"header": "pytest.importorskip('absent')"}, 5, "error", "ran no claim's test"),
        (("-k", "other"), {"header": "def test_other(): pass"}, 1, "error", "ran no claim's test"),
        ((), {"body": SKIP_SUMS}, 0, "inconclusive", "skipped or deselected 1 of 2"),
        ((), {"body": TWO_SUBTESTS}, 1, "fail", "1 fail, 1 pass"),
        ((), {"body": "check(subject); assert False"}, 1, "error", "2 error"),
        ((), {"arguments": "FAULTY, claims=BOTH", "header": "@pytest.mark.xfail"}, 1, "fail", "1 fail, 1 pass"),
        (("-x",), {"arguments": "'lattice.single_points', claims=BOTH"}, 1, "fail", "1 fail, 1 error"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_session_that_leaves_a_claim_unchecked_or_failing_has_no_passing_report(
    run_suite, write_passing_report, tmp_path, options, keywords, exit_code, verdict, message
):
    write_passing_report(tmp_path / "out")
    result = run_suite(*REPORT_OPTION, *options, **{"arguments": "CORRECT, claims=BOTH"} | keywords)
    assert (result.returncode, read_statuses(tmp_path / "out")[0]) == (exit_code, verdict), result.stdout
    assert message in result.stdout


def test_session_with_every_claim_skipped_fails_without_a_report_too(run_suite):
    assert run_suite(header="@pytest.mark.skip").returncode == 1


def test_deselected_claims_and_subjects_are_recorded(run_suite, tmp_path):
    assert (
        run_suite(*REPORT_OPTION, "-k", "sums", "--fnocheck-seed", "7", arguments="FAULTY, claims=BOTH").returncode == 0
    )
    report = read_report(tmp_path / "out")
    assert (report.complete, report.options.seed) == (False, 7)
    assert read_statuses(tmp_path / "out") == (
        "inconclusive",
        {"lattice.sums": "pass", "lattice.collisions": "not-run"},
    )

    assert run_suite(arguments="FAULTY, claims=BOTH").returncode == 1
    assert run_suite(*REPORT_OPTION, "--lf", arguments="FAULTY, claims=BOTH").returncode == 1
    assert read_statuses(tmp_path / "out") == ("fail", {"lattice.sums": "not-run", "lattice.collisions": "fail"})

    assert run_suite(*REPORT_OPTION, "-k", "not Subject2", arguments="CORRECT, FAULTY, claims=BOTH").returncode == 0
    assert [read_statuses(path.parent)[0] for path in sorted(tmp_path.glob("out/**/report.json"))] == [
        "pass",
        "inconclusive",
    ]


@pytest.mark.parametrize("option", ["--collect-only", "--fixtures", "--fixtures-per-test", "--setup-plan", "--help"])
def test_option_that_runs_no_test_preserves_the_report(run_suite, write_passing_report, tmp_path, option):
    write_passing_report(tmp_path / "out")
    assert run_suite(*REPORT_OPTION, option).returncode == 0
    assert read_statuses(tmp_path / "out")[0] == "pass"


@pytest.mark.parametrize(
    ("options", "conftest"), [(("--fnocheck-profile", "bogus"), ""), (("--fnocheck-seed", "x"), ""), ((), "1 / 0")]
)
def test_session_that_cannot_start_removes_the_report(run_suite, write_passing_report, tmp_path, options, conftest):
    write_passing_report(tmp_path / "out")
    (tmp_path / "conftest.py").write_text(conftest)
    assert run_suite(*REPORT_OPTION, *options).returncode == 4
    assert list((tmp_path / "out").iterdir()) == []


def test_foreign_file_and_locked_directory_are_rejected(run_suite, tmp_path):
    with reserve_report_directory(tmp_path / "out"):
        result = run_suite(*REPORT_OPTION)
        assert (result.returncode, "locked by another fnocheck process" in result.stdout) == (4, True)
        (tmp_path / "out" / "junit.xml").write_text("<testsuites/>")
    assert (run_suite(*REPORT_OPTION).returncode, (tmp_path / "out" / "junit.xml").read_text()) == (4, "<testsuites/>")


def test_class_names_outside_ascii_and_similar_test_ids(run_suite, tmp_path):
    header = """
class Schrödinger(Mine): pass
class Schrédinger(Mine): pass

@pytest.mark.parametrize("name", ["fnocheck-latest-py3.whl"])
def test_other(name): pass
"""
    result = run_suite(*REPORT_OPTION, header=header, arguments="Schrödinger, Schrédinger, claims='spectral.history'")
    assert result.returncode == 0, result.stdout
    subjects = [read_report(path).options.subject for path in sorted((tmp_path / "out").iterdir())]
    assert subjects == ["test_mine.py:Schrödinger", "test_mine.py:Schrédinger"]


def test_plugin_does_not_affect_an_unrelated_project(tmp_path):
    (tmp_path / "test_unrelated.py").write_text("""
import sys

def test_unrelated():
    assert "fnocheck.plugin" in sys.modules
    assert not {"torch", "numpy", "pydantic", "fnocheck.properties"} & sys.modules.keys()
    import hypothesis
    assert hypothesis.settings.default == hypothesis.settings.get_profile("default")
""")
    environment = {name: value for name, value in os.environ.items() if name != "CI"}
    command = [sys.executable, "-m", "pytest", "-p", "no:jaxtyping"]  # that plugin imports NumPy
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, encoding="utf-8", check=False)
    assert result.returncode == 0, result.stdout
    assert "fnocheck:" not in result.stdout


def test_source_hash_equals_that_of_the_command_line_and_covers_transitive_imports(
    write_example_subject, run_suite, run_claims, tmp_path
):
    write_example_subject(appended_code="from parts.outer import value")
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "outer.py").write_text("from . import inner\nvalue = inner.value\n")
    hashes = []
    for text in ("value = 1", "value = 22"):
        (tmp_path / "parts" / "inner.py").write_text(text)
        run_suite(*REPORT_OPTION, arguments='Mine, claims="spectral.cast"')
        hashes.append(read_report(tmp_path / "out").source_hash)
    assert hashes[0] != hashes[1] == run_claims("spectral.cast").report["source_hash"]
