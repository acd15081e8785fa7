"""The pytest plugin. It loads wherever fnocheck is installed, so pytest is its only third-party import.

It acts on the tests of `parametrize_with_claims`, and under `--fnocheck-report` on calls of `check_model` and
`compare_models`. Their results are attached to the test reports as JSON, which xdist can serialize.
"""

from collections.abc import Generator, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from .pytest_state import REPORT_RECORDERS, TEST_ID, CheckState, ClaimTest

if TYPE_CHECKING:
    from .runner.report_directory import ReportDirectory

_PROFILES = ("quick", "ci", "deep")

_RECORDED_REPORTS = pytest.StashKey[list[str]]()

_OPTIONS_THAT_RUN_NO_TEST = (
    *("collectonly", "showfixtures", "show_fixtures_per_test", "setuponly", "setupplan"),
    *("cacheshow", "markers", "help", "version"),
)


def pytest_addoption(parser: pytest.Parser) -> None:
    # The values are validated later than argparse would, once the earlier report is removed.
    group = parser.getgroup("fnocheck")
    group.addoption("--fnocheck-report", metavar="DIR", type=Path, help="write fnocheck's report to this directory")
    group.addoption("--fnocheck-profile", metavar="|".join(_PROFILES), help="the number of generated cases")
    group.addoption("--fnocheck-seed", metavar="N", help="the seed of the generated cases")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Remove the earlier report before a conftest.py or a usage error can end the session."""
    options = early_config.known_args_namespace
    if options.fnocheck_report and _runs_tests(options):
        # An xdist worker finds the directory locked by its controller. Any other error recurs when the session starts.
        with suppress(ValueError, OSError), ExitStack() as stack:
            _reserve_directories(stack, options.fnocheck_report)


def pytest_configure(config: pytest.Config) -> None:
    overrides = _parse_overrides(config)
    if not hasattr(config, "workerinput") and _runs_tests(config.option):
        config.pluginmanager.register(_ResultCollector(config, overrides))


def _runs_tests(options: object) -> bool:
    return not any(getattr(options, name, None) for name in _OPTIONS_THAT_RUN_NO_TEST)


def _parse_overrides(config: pytest.Config) -> dict[str, Any]:
    overrides: dict[str, Any] = {}
    if (profile := config.getoption("fnocheck_profile")) is not None:
        if profile not in _PROFILES:
            raise pytest.UsageError(f"--fnocheck-profile must be one of {', '.join(_PROFILES)}, got {profile!r}")
        overrides["profile"] = profile
    if (seed := config.getoption("fnocheck_seed")) is not None:
        try:
            overrides["seed"] = int(seed)
        except ValueError:
            raise pytest.UsageError(f"--fnocheck-seed must be an integer, got {seed!r}") from None
    return overrides


def _reserve_directories(stack: ExitStack, path: Path) -> "ReportDirectory":
    """Lock `path` in `stack`, and remove the reports in it and in the directories of an earlier session's subjects."""
    from .runner.report_directory import reserve_report_directory

    directory = stack.enter_context(reserve_report_directory(path))
    for subject_path in filter(Path.is_dir, path.glob("fnocheck-[0-9]*-*")):
        with reserve_report_directory(subject_path):
            pass
    return directory


def _join_report_option(config: pytest.Config) -> None:
    """Rewrite `--fnocheck-report DIR` as one argument, since xdist rejects an existing path for a remote worker."""
    arguments = list(config.invocation_params.args)
    while "--fnocheck-report" in arguments:
        index = arguments.index("--fnocheck-report")
        arguments[index : index + 2] = [f"--fnocheck-report={arguments[index + 1]}"]
    config.invocation_params = replace(config.invocation_params, args=tuple(arguments))


def _get_check_state(item: pytest.Item) -> CheckState | None:
    values = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return next((value for value in values if isinstance(value, CheckState)), None)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None, None, None]:
    if state := _get_check_state(item):
        state.overrides = _parse_overrides(item.config)
        state.results = []
    yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    with ExitStack() as stack:
        if item.config.getoption("fnocheck_report"):
            item.stash[_RECORDED_REPORTS] = []
            REPORT_RECORDERS.append(item.stash[_RECORDED_REPORTS])
            stack.callback(REPORT_RECORDERS.pop)
        yield
    state = _get_check_state(item)
    if state and not state.results:
        pytest.fail("the test must call check(subject)", pytrace=False)


def pytest_runtest_teardown(item: pytest.Item, nextitem: pytest.Item | None) -> None:
    """Stop the worker of a model, unless the next test is about the same model."""
    state = _get_check_state(item)
    next_state = _get_check_state(nextitem) if nextitem else None
    if state and state.shared_session and not (next_state and next_state.shared_session is state.shared_session):
        state.shared_session.close()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
    report = yield
    if state := _get_check_state(item):
        plans = state.plans if call.when == "setup" else {}
        report.fnocheck = {"plans": plans, "results": list(state.results), "final_plan": state.final_plan}
    if call.when == "call" and item.stash.get(_RECORDED_REPORTS, None):
        report.fnocheck_reports = item.stash[_RECORDED_REPORTS]
    return report


class _ResultCollector:
    """Collects the results of the selected tests. A test whose xdist worker terminated is reported as an error."""

    def __init__(self, config: pytest.Config, overrides: dict[str, Any]) -> None:
        self.config = config
        self.overrides = overrides
        self.start_time = datetime.now(UTC)
        self.directory: ReportDirectory | None = None
        self.tests: dict[str, ClaimTest] = {}
        self.recorded_reports: dict[str, list[str]] = {}
        self.summary_lines: list[str] = []

    @pytest.hookimpl(tryfirst=True)  # before xdist starts its workers
    def pytest_sessionstart(self) -> None:
        if path := self.config.getoption("fnocheck_report"):
            from .pytest_reports import write_placeholder

            stack = ExitStack()
            self.config.add_cleanup(stack.close)
            try:
                self.directory = _reserve_directories(stack, path)
                write_placeholder(self.directory)
            except (ValueError, OSError) as error:
                raise pytest.UsageError(str(error)) from None
            _join_report_option(self.config)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._add_tests(item.nodeid for item in session.items if _get_check_state(item))

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._add_tests(ids)

    def _add_tests(self, node_ids: Iterable[str]) -> None:
        for node_id in filter(TEST_ID.match, node_ids):
            self.tests.setdefault(node_id, ClaimTest())

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if recorded_reports := getattr(report, "fnocheck_reports", None):
            self.recorded_reports[report.nodeid] = recorded_reports
        test = self.tests.get(report.nodeid)
        if test is None:
            return
        if payload := getattr(report, "fnocheck", None):
            test.plans |= payload["plans"]
            test.final_plan = payload["final_plan"] or test.final_plan
            test.results += [result for result in payload["results"] if result not in test.results]
        elif report.when == "setup":  # another test, whose id only resembles a claim's
            del self.tests[report.nodeid]
        if report.failed:
            crash = getattr(report.longrepr, "reprcrash", None)
            test.failure = test.failure or (crash.message if crash else report.longreprtext)
        test.is_skipped |= report.skipped

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not (self.tests or self.directory):
            return
        from .pytest_reports import build_reports, is_session_failure, parse_recorded_reports, write_reports

        reports = {}
        if self.tests or not self.recorded_reports:
            reports = build_reports(self.tests, self.overrides, self.start_time)
            if is_session_failure(list(reports.values())) and session.exitstatus == pytest.ExitCode.OK:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED
        reports |= parse_recorded_reports(self.recorded_reports)  # their tests decide, and may expect a failure
        paths = {}
        try:
            if self.directory:
                paths = write_reports(reports, self.directory)
        except (ValueError, OSError) as error:
            self.summary_lines.append(f"fnocheck: error: {error}")
            session.exitstatus = pytest.ExitCode.INTERNAL_ERROR
        for name, report in reports.items():
            location = f", in {paths[name]}" if paths else ""
            self.summary_lines.append(f"fnocheck: {name}: {report.verdict} ({report.status_summary}){location}")
            self.summary_lines += [f"  {note}" for note in report.notes]

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        for line in self.summary_lines:
            terminalreporter.write_line(line)
