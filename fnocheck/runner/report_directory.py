"""Locks a report directory and removes the earlier report, so that no failure can leave a stale verdict.

A command calls this before its slow imports and before it validates its options, so this module imports no claims.
"""

import hashlib
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from ..output import Output, Recognizer, lock_directory, match_json

_VERDICT_PATTERN = "(pass|fail|error|inconclusive)"


class _Versions(BaseModel):
    fnocheck: str


class _ReportHeader(BaseModel):
    """The fields that identify a report.json of any format."""

    format: int
    verdict: str
    versions: _Versions


def _match_start(pattern: str) -> Recognizer:
    """Return a recognizer of text files that start with the regular expression, whatever their line endings."""

    def recognize(path: Path) -> bool:
        with path.open(encoding="utf-8-sig") as file:
            return bool(re.match(pattern, file.read(1024)))

    return recognize


_REPORT_RECOGNIZERS = {
    "junit.xml": _match_start(r'<\?xml .*\n<testsuites name="fnocheck">\n  <testsuite name="fnocheck" tests='),
    "report.md": _match_start(rf"# fnocheck: {_VERDICT_PATTERN}\n\n\*\*"),
    "report.html": _match_start(rf"<!DOCTYPE html>\n(<.*>\n)*<title>fnocheck: {_VERDICT_PATTERN}</title>\n<style>"),
    "report.json": match_json(_ReportHeader),
}


def _is_named_after_content(path: Path) -> bool:
    digest = hashlib.sha256(path.read_text(encoding="utf-8").removesuffix("\n").encode()).hexdigest()
    return path.stem.rpartition("-")[2] in (digest[:10], digest)


@dataclass(frozen=True)
class ReportDirectory:
    """A locked directory for one report.

    Attributes:
        path: as the user specified it, for the commands that a report prints.
        had_report: whether an earlier report was removed from it.
    """

    path: Path
    output: Output
    had_report: bool

    def write_report_files(self, contents: Mapping[str, str]) -> None:
        """Write all of these files, by name, or remove all report files, so that no two disagree."""
        try:
            for name, content in contents.items():
                self.output.write(name, content)
        except BaseException:
            self.remove_report()
            raise

    def write_case(self, claim_id: str, content: str) -> str:
        """Store a case under a name derived from its content, and return that name. An edited file is preserved."""
        cases = Output(self.output.directory, {"cases/*.json": _is_named_after_content})
        digest = hashlib.sha256(content.encode()).hexdigest()
        name = f"cases/{claim_id}-{digest[:10]}.json"
        try:
            cases.validate_file(name)
        except ValueError:
            name = f"cases/{claim_id}-{digest}.json"
        if not cases.is_recognized(name):
            cases.write(name, content)
        return name

    def write_script(self, name: str, content: str) -> None:
        """Store a reproducer under `name`, which is derived from its content. An edited file is preserved."""
        if not (self.output.directory / name).exists():
            Output(self.output.directory, {"scripts/*.py": _is_named_after_content}).write(name, content)

    def remove_report(self) -> None:
        """Remove the report files, but not the stored cases."""
        _remove_report(self.output)


@contextmanager
def reserve_report_directory(path: Path) -> Iterator[ReportDirectory]:
    """Lock `path` and remove the report in it, which also works on a full disk. Stored cases are preserved.

    Raises:
        ValueError: if another process holds the lock, or a file that fnocheck did not write has a report file's name.
    """
    output = Output(path.resolve(), _REPORT_RECOGNIZERS)
    with ExitStack() as stack:
        try:
            stack.enter_context(lock_directory(path))
        except OSError:  # the lock file cannot be created, so no other process holds it
            with suppress(OSError):
                _remove_report(output)
            raise
        had_report = _remove_report(output)
        output.validate_files()
        for child in (path / "cases", path / "scripts"):
            if child.exists() and not child.is_dir():
                raise ValueError(f"{child} exists and is not a directory; move it or choose another output path")
        yield ReportDirectory(path, output, had_report)


def _remove_report(output: Output) -> bool:
    """Remove the report files that fnocheck wrote, and return whether there were any."""
    names = list(filter(output.is_recognized, _REPORT_RECOGNIZERS))
    for name in names:
        output.remove(name)
    return bool(names)
