"""Times the default `fnocheck run` of this checkout against that of another one, each in a new process."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]


def time_run(checkout: Path, patterns: Sequence[str]) -> tuple[float, list[str]]:
    """Return the wall time of a passing run of `checkout` on the CPU, and the ids of the claims that ran."""
    environment = os.environ | {"PYTHONPATH": str(checkout), "PYTHONDONTWRITEBYTECODE": ""}
    with tempfile.TemporaryDirectory() as directory:
        command = [sys.executable, "-m", "fnocheck", "run", *patterns, "--device", "cpu", "--out", directory]
        start_time = time.perf_counter()
        subprocess.run(command, cwd=checkout, env=environment, check=True, stdout=subprocess.DEVNULL)
        seconds = time.perf_counter() - start_time
        report = json.loads(Path(directory, "report.json").read_text(encoding="utf-8"))
    return seconds, [claim["id"] for claim in report["claims"] if claim["status"] != "not-run"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baseline", type=Path, help="the root directory of the other checkout")
    parser.add_argument("patterns", nargs="*", help="globs that select the claims; the default is all claims")
    arguments = parser.parse_args()
    baseline = arguments.baseline.resolve()
    if not (baseline / "fnocheck" / "__main__.py").is_file():
        parser.error(f"baseline must be a checkout of fnocheck, got {baseline}")
    for checkout in (baseline, CHECKOUT):  # compiles the bytecode, as an installation does
        time_run(checkout, ["lattice.points"])
    baseline_seconds, baseline_ids = time_run(baseline, arguments.patterns)
    print(f"{'the baseline':40} {len(baseline_ids):4} claims {baseline_seconds:6.1f} s", flush=True)
    for name, patterns in (("the baseline's claims", baseline_ids), ("all claims", arguments.patterns)):
        seconds, claim_ids = time_run(CHECKOUT, patterns)
        ratio = baseline_seconds / seconds
        print(
            f"{f'this checkout, {name}':40} {len(claim_ids):4} claims {seconds:6.1f} s, speedup {ratio:.2f}", flush=True
        )


if __name__ == "__main__":
    main()
