"""Measures the power of the claims against randomly sampled faults. docs/mutants.md has the method and the figures."""

import math
import multiprocessing
import resource
import signal
import sys
import time
import tomllib
from collections import Counter
from concurrent.futures import as_completed
from pathlib import Path

import click
import torch
from claim_coverage import ClaimTrace, report_branches, run_pinned_cases, trace_claims
from mutation_sampling import Mutation, sample_mutations
from pebble import ProcessExpired, ProcessPool

from fnocheck.properties import Status
from fnocheck.properties.mutants.impl_copies import load_impl_copy

TARGET_FRACTION = 0.95
MAX_DATA_BYTES = 8 * 2**30
SURVIVORS_PATH = Path(__file__).with_name("survivors.toml")
TRACES: list[ClaimTrace] = []
"""Set before the workers fork, so that they inherit it, together with the oracles' caches."""


def select_traces(mutation: Mutation) -> list[ClaimTrace]:
    """Return the traces that execute the mutated statement or, if none does, any line of its file; fastest first."""
    lines = {(mutation.file, line) for line in mutation.statement_lines}
    traces = [trace for trace in TRACES if trace.lines & lines]
    traces = traces or [trace for trace in TRACES if any(file == mutation.file for file, _ in trace.lines)]
    return sorted(traces, key=lambda trace: trace.cpu_seconds)


def run_mutation(mutation: Mutation, max_seconds: float) -> tuple[str, str]:
    """Return "failed" or "raised" and the first claim that does not pass, or else "survived".

    No further claim starts after `max_seconds` of CPU time.
    """
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_DATA_BYTES, MAX_DATA_BYTES))
    signal.setitimer(signal.ITIMER_PROF, 60)  # SIGPROF terminates a worker that hangs
    try:
        impl_module = load_impl_copy("_fnocheck_mutated", mutation.file, mutation.source)
    except Exception:
        return "raised", "import"
    for trace in select_traces(mutation):
        if time.process_time() > max_seconds:
            return "survived", "until --max-seconds"
        signal.setitimer(signal.ITIMER_PROF, 15 + 5 * trace.cpu_seconds)
        status = run_pinned_cases(trace.claim, impl_module).status
        if status in (Status.FAIL, Status.ERROR):
            return "failed" if status == Status.FAIL else "raised", trace.claim.id
    return "survived", "all claims"


def report_mutations(mutations: list[Mutation], jobs: int, max_seconds: float) -> float:
    """Print each mutation's outcome, and return the killed fraction of those that change a result.

    A mutation counts as changing a result unless survivors.toml gives it another label, in which case it is not run.
    """
    entries = tomllib.loads(SURVIVORS_PATH.read_text(encoding="utf-8"))
    labels = [entries.get(mutation.id, {}).get("label", "result") for mutation in mutations]
    outcome_counts = Counter()
    with ProcessPool(jobs, max_tasks=1, context=multiprocessing.get_context("fork")) as pool:
        mutation_by_future = {
            pool.schedule(run_mutation, [mutation, max_seconds]): mutation
            for mutation, label in zip(mutations, labels, strict=True)
            if label == "result"
        }
        for future in as_completed(mutation_by_future):
            try:
                outcome, detail = future.result()
            except ProcessExpired as error:
                outcome, detail = "terminated", str(error.exitcode)
            outcome_counts[outcome] += 1
            mutation = mutation_by_future[future]
            print(f"{mutation.id} {outcome} {detail}: {mutation.format_edit()}", flush=True)
    print(f"{len(mutations)} mutations by label: {dict(Counter(labels))}; outcomes: {dict(outcome_counts)}")
    return 1 - outcome_counts["survived"] / outcome_counts.total()


@click.command(help=__doc__)
@click.option("--count", type=click.IntRange(1), default=300, show_default=True, help="The number of mutations.")
@click.option("--seed", default=0, show_default=True, help="Selects the mutations.")
@click.option("--jobs", type=click.IntRange(1), default=multiprocessing.cpu_count(), help="The number of processes.")
@click.option("--id", "mutation_ids", multiple=True, help="Run only this mutation of the sample. Repeatable.")
@click.option("--max-seconds", default=math.inf, help="The CPU time for each mutation, for a first pass.")
def main(count: int, seed: int, jobs: int, mutation_ids: tuple[str, ...], max_seconds: float) -> None:
    torch.set_num_threads(1)  # an OpenMP thread pool does not survive a fork
    mutations = [
        mutation for mutation in sample_mutations(count, seed) if mutation.id in (mutation_ids or [mutation.id])
    ]
    if not mutations:
        raise click.BadParameter(f"the sample has none of {mutation_ids}", param_hint="--id")
    TRACES[:], coverage = trace_claims()
    branch_fraction = report_branches(coverage)
    kill_fraction = report_mutations(mutations, jobs, max_seconds)
    print(f"Branch coverage: {branch_fraction:.1%}. Killed, of those that change a result: {kill_fraction:.1%}.")
    sys.exit(min(branch_fraction, kill_fraction) < TARGET_FRACTION)


if __name__ == "__main__":
    main()
