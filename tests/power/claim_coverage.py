"""Measures which lines and branches of `impl` the pinned cases of each claim execute."""

import json
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType

from coverage import Coverage
from scope import list_source_files

from fnocheck.properties import BuiltIn, Claim, Evidence, Status, run_claim
from fnocheck.properties.engine.interface import applies_to_built_in
from fnocheck.properties.mutants.execution import get_subject_claims
from fnocheck.properties.mutants.impl_copies import IMPL_DIRECTORY, Line, load_impl_copy
from fnocheck.properties.options import DTYPES


@dataclass(frozen=True)
class ClaimTrace:
    """The lines that `claim` executes after the import of `impl`, and the CPU time that it takes."""

    claim: Claim
    lines: set[Line]
    cpu_seconds: float


def run_pinned_cases(claim: Claim, impl_module: ModuleType) -> Evidence:
    return run_claim(
        replace(claim, strategy=None), [BuiltIn(dtype, "cpu", impl_module) for dtype in DTYPES], shrink=False
    )


def trace_claims() -> tuple[list[ClaimTrace], Coverage]:
    """Run each CPU claim of the quick profile on a new copy of `impl`, so that no cache hides a line."""
    paths = {file: str(IMPL_DIRECTORY / file) for file in list_source_files()}
    coverage = Coverage(data_file=None, branch=True, include=list(paths.values()), config_file=False)
    coverage.set_option("run:core", "ctrace")  # the default core has no contexts
    traces = []
    for claim in get_subject_claims():
        if claim.cuda or claim.profile != "quick" or not applies_to_built_in(claim):
            continue
        with coverage.collect():
            coverage.switch_context("import")
            impl_module = load_impl_copy("_fnocheck_covered")
            coverage.switch_context(claim.id)
            start_time = time.process_time()
            evidence = run_pinned_cases(claim, impl_module)
            cpu_seconds = time.process_time() - start_time
        if evidence.status != Status.PASS:
            raise RuntimeError(f"{claim.id} must pass on the unchanged `impl`, got {evidence.status}")
        data = coverage.get_data()
        data.set_query_context(claim.id)
        lines = {(file, line) for file, path in paths.items() for line in data.lines(path) or ()}
        data.set_query_contexts(None)
        traces.append(ClaimTrace(claim, lines, cpu_seconds))
    return traces, coverage


def report_branches(coverage: Coverage) -> float:
    """Print the coverage of each file, and return the covered fraction of the branches that do not raise."""
    for description, exclusions in (("all branches", []), ("branches that do not raise", [r"^\s*raise\b"])):
        coverage.set_option("report:exclude_lines", [*exclusions, "if TYPE_CHECKING:"])
        coverage.exclude(r"^\s*assert\b")  # also resets the cached pattern
        with tempfile.TemporaryDirectory() as directory:
            coverage.json_report(outfile=f"{directory}/coverage.json")
            report = json.loads(Path(directory, "coverage.json").read_text(encoding="utf-8"))
        totals = report["totals"]
        print(
            f"{description}: {totals['covered_branches']} of {totals['num_branches']} covered; "
            f"statements: {totals['covered_lines']} of {totals['num_statements']}"
        )
    for path, result in report["files"].items():
        if result["missing_branches"] or result["missing_lines"]:
            print(f"  {path}: missing branches {result['missing_branches']}, lines {result['missing_lines']}")
    return totals["covered_branches"] / totals["num_branches"]
