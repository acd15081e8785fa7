"""Runs every claim about a subject on the mutants and controls, in worker processes."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial

from ..properties.engine.evidence import Status
from ..properties.mutants import execution
from ..properties.mutants.matrix import Matrix, build_matrix
from ..properties.options import Options
from ..properties.registry import CLAIMS
from .timeouts import CLAIM_TIMEOUT_SECONDS, MATRIX_TIMEOUT_FACTOR
from .workers import JobFailure, limit_memory, run_jobs

MAX_WORKER_BYTES = 2**33
"""A mutant can disable a size limit of the library, so the memory of a worker on the CPU is limited."""


def compute_kill_matrix(options: Options, process_count: int, on_claim_finished: Callable[[], None]) -> Matrix:
    """Return which claims kill which mutants.

    Only the CUDA claims use `options.device`. The others run on the CPU, in `process_count` worker processes.
    """
    cpu_options = replace(options, device="cpu")
    jobs = {
        claim.id: partial(_compute_statuses, claim.id, options if claim.cuda else cpu_options)
        for claim in execution.get_subject_claims()
    }
    job_results = run_jobs(
        jobs,
        process_count=process_count,
        timeout=MATRIX_TIMEOUT_FACTOR * CLAIM_TIMEOUT_SECONDS[options.profile],
        uses_gpu=lambda claim_id: CLAIMS[claim_id].cuda and options.device != "cpu",
    )
    statuses_by_claim = {}
    errors = {}
    with closing(job_results):
        for claim_id, result in job_results:
            if isinstance(result, JobFailure):
                errors[claim_id] = result.reason
            else:
                statuses_by_claim[claim_id] = result
            on_claim_finished()
    return build_matrix({claim_id: statuses_by_claim[claim_id] for claim_id in jobs if claim_id not in errors}, errors)


def _compute_statuses(claim_id: str, options: Options) -> dict[str, Status]:
    if options.device == "cpu":  # CUDA reserves far more address space than it uses
        limit_memory(MAX_WORKER_BYTES)
    return execution.compute_statuses(claim_id, options)
