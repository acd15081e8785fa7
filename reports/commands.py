"""The shell commands that a report prints. Each argument is quoted for a POSIX shell."""

import hashlib
import shlex
from dataclasses import dataclass
from pathlib import Path

from fnocheck.properties.engine.evidence import Finding
from fnocheck.properties.options import BUILT_IN, Options

from .report import Report


def get_script_name(options: Options, claim_id: str, finding: Finding) -> str | None:
    """Return the file of a model's reproducer in the report directory, or None if the script is not complete."""
    has_objects = any(name.startswith("<") for name in (options.subject, options.candidate or ""))
    if options.command == "run" or has_objects or not finding.script:
        return None
    digest = hashlib.sha256(finding.script.rstrip("\n").encode()).hexdigest()
    return f"scripts/{claim_id}-{digest[:10]}.py"


@dataclass(frozen=True)
class CommandFormatter:
    """Formats commands for the working directory of the run that wrote `report` to `report_directory`."""

    report: Report
    report_directory: Path

    @property
    def _subject_arguments(self) -> list[str]:
        options = self.report.options
        if options.command == "run":
            return [] if options.subject == BUILT_IN else ["--subject", options.subject]
        return [word for pair in zip(("--subject", "--candidate"), self._target_names, strict=False) for word in pair]

    @property
    def _target_names(self) -> list[str]:
        """The names of the models. One that was passed as an object has none, so the user must write a function."""
        names = filter(None, [self.report.options.subject, self.report.options.candidate])
        return ["FILE.py:FUNCTION" if name.startswith("<") else name for name in names]

    def format_replay(self, case_file: str) -> str:
        """Return the command that replays `case_file`, a path relative to the report directory."""
        return shlex.join(["fnocheck", "replay", str(self.report_directory / case_file), *self._subject_arguments])

    def format_script_call(self, claim_id: str, finding: Finding) -> str | None:
        """Return the command that runs the reproducer of `finding`, if the report directory has one."""
        name = get_script_name(self.report.options, claim_id, finding)
        return name and shlex.join(["python", str(self.report_directory / name)])

    def format_rerun(self, claim_id: str) -> str:
        """Return the command that runs one claim with the options of the report."""
        options = self.report.options
        if options.command == "run":
            arguments = ["fnocheck", "run", claim_id, *self._subject_arguments]
        else:
            arguments = ["fnocheck", options.command, *self._target_names, "--claim", claim_id]
        arguments += ["--profile", options.profile, "--seed", str(options.seed)]
        if options.cuda_device is None:  # otherwise the default selects the device of each claim
            arguments += ["--device", options.device]
        if options.command == "run" and len(options.dtypes) == 1:
            arguments += ["--dtype", *options.dtypes]
        if self.report.known:
            arguments += ["--known", self.report.known.path]
        return shlex.join(arguments)
