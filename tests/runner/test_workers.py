"""Worker processes isolate jobs, and share the GPU only where that is safe."""

import os
import time
from functools import partial

import pytest
import torch

from fnocheck import CLAIMS, BuiltIn, Status, check_subject, select_claims
from fnocheck.properties.engine.run import create_empty_result
from fnocheck.properties.options import Options
from fnocheck.reports.commands import CommandFormatter
from fnocheck.reports.plan import Plan
from fnocheck.runner.devices import assign_built_in_devices
from fnocheck.runner.planning import create_placeholder_results
from fnocheck.runner.worker_session import WorkerSession
from fnocheck.runner.workers import JobFailure, run_jobs


def test_job_that_exits_hangs_or_raises_does_not_affect_other_jobs():
    jobs = {
        "dies": partial(os._exit, 7),
        "hangs": partial(time.sleep, 3600),
        "raises": partial(int, "x"),
        "works": torch.get_num_threads,
    }
    assert dict(run_jobs(jobs, process_count=1, timeout=3)) == {
        "dies": JobFailure("the worker process terminated with exit code 7"),
        "hangs": JobFailure("the job exceeded its timeout of 3 s"),
        "raises": JobFailure("invalid literal for int() with base 10: 'x'"),
        "works": 1,
    }


def test_jobs_on_the_gpu_share_one_process():
    jobs = dict.fromkeys(["cpu", *(f"gpu {index}" for index in range(8))], os.getpid)
    process_ids = dict(run_jobs(jobs, process_count=4, timeout=60, uses_gpu=lambda name: name != "cpu"))
    cpu_process_id = process_ids.pop("cpu")
    assert len(set(process_ids.values())) == 1
    assert cpu_process_id not in (*process_ids.values(), os.getpid())


@pytest.mark.parametrize(
    ("subject", "message", "expected_pools"),
    [
        ("builtin", "OutOfMemoryError: CUDA out of memory", [(2, 4), (1, 1)]),
        ("builtin", "RuntimeError: CUDA-capable device(s) is/are busy or unavailable", [(2, 4), (1, 1)]),
        ("builtin", "RuntimeError: an illegal memory access was encountered", [(2, 4)]),
        ("neuraloperator", "OutOfMemoryError: CUDA out of memory", [(2, 1)]),
    ],
)
def test_gpu_is_shared_by_the_built_in_models_and_contention_is_retried(monkeypatch, subject, message, expected_pools):
    """Each of `expected_pools` is a job count and a process count."""
    plan = Plan(
        options=Options(subject=subject, device="cuda"),
        claims=create_placeholder_results(select_claims(["lattice.gamma_?"])),
    )
    pools = []

    def run_fake_jobs(jobs, process_count, timeout, uses_gpu, gpu_process_count):
        assert all(map(uses_gpu, jobs))
        for index, claim_id in enumerate(jobs):
            if index == 0:
                pools.append((len(jobs), gpu_process_count))
            yield claim_id, JobFailure(message) if index else create_empty_result(CLAIMS[claim_id], Status.PASS, None)

    monkeypatch.setattr("fnocheck.runner.worker_session.run_jobs", run_fake_jobs)
    statuses = [evidence.status for evidence in WorkerSession(plan.options, process_count=4).run_claims(plan)]
    assert (pools, statuses) == (expected_pools, ["pass", "pass" if len(expected_pools) > 1 else "error"])


@pytest.mark.parametrize(
    ("device_count", "requested_device", "expected_devices"),
    [
        (0, None, ("cpu", None)),
        (1, None, ("cpu", "cuda")),
        (1, "cpu", ("cpu", None)),
        (1, "cuda", ("cuda", None)),
        (2, "cuda:1", ("cuda:1", None)),
    ],
)
def test_built_in_devices_follow_the_request(monkeypatch, device_count, requested_device, expected_devices):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: device_count > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: device_count)
    options = assign_built_in_devices(Options(), requested_device)
    assert (options.device, options.cuda_device) == expected_devices


def test_default_run_on_a_gpu_host_sends_only_cuda_claims_to_the_gpu(monkeypatch, tmp_path, capsys):
    pools = []
    devices_by_claim = {}

    def run_fake_jobs(jobs, process_count, timeout, uses_gpu=None, gpu_process_count=1):
        if uses_gpu and jobs:
            pools.append((list(filter(uses_gpu, jobs)), gpu_process_count, process_count))
        for name, job in jobs.items():
            yield name, job()

    def run_fake_claim(claim, subjects, **_):
        devices_by_claim[claim.id] = {subject.device for subject in subjects}
        return create_empty_result(claim, Status.FAIL, "a mock failure")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr("fnocheck.runner.worker_session.run_jobs", run_fake_jobs)
    monkeypatch.setattr("fnocheck.runner.worker_session.WorkerSession._load_subject", lambda _: BuiltIn())
    monkeypatch.setattr("fnocheck.runner.execution.run_claim", run_fake_claim)
    report = check_subject(
        "builtin", ["picard.query", "picard.cuda_query"], jobs=3, output_directory=tmp_path, verbose=True
    )
    assert pools == [(["picard.cuda_query"], 3, 3)]
    assert devices_by_claim == {"picard.query": {"cpu"}, "picard.cuda_query": {"cuda"}}
    for text in (capsys.readouterr().out, *((tmp_path / f"report.{suffix}").read_text() for suffix in ("md", "html"))):
        assert "on cpu, with the CUDA claims on cuda" in " ".join(text.split())
    assert "--device" not in CommandFormatter(report, tmp_path).format_rerun("picard.cuda_query")
