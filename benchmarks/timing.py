"""Measures the median times of several workloads, interleaved and after a warm-up, and their peak memory."""

import statistics
import time
import tracemalloc
from collections.abc import Callable
from itertools import accumulate

import torch
from torch.profiler import ProfilerActivity, profile

from fnocheck.impl.kernels.buffers import free_idle_buffers

Workload = Callable[[], object]

CAPTURE_CALL_COUNT = 5
"""After this many calls, every workload that uses a CUDA graph has captured it."""


def measure_median_times(
    *workloads: Workload,
    seconds: float = 2.0,
    warm_up_count: int = 4,
    calls_per_sample: int = 1,
    has_lead_in: bool = False,
) -> list[float]:
    """Return each workload's median time per call, in seconds, over at least five rounds.

    A sample is `calls_per_sample` calls and one synchronization, so that launches overlap execution as in a loop.
    With `has_lead_in`, an untimed call precedes each sample. It absorbs the time for which the threads of the previous
    workload spin or free memory, which no loop of a user has.
    """
    samples: list[list[float]] = [[] for _ in workloads]
    deadline = time.perf_counter() + seconds
    while len(samples[0]) < warm_up_count + 5 or time.perf_counter() < deadline:
        for workload, times in zip(workloads, samples, strict=True):
            if has_lead_in:
                synchronize_devices(workload())
            start_time = time.perf_counter()
            for _ in range(calls_per_sample):
                result = workload()
            synchronize_devices(result)
            times.append((time.perf_counter() - start_time) / calls_per_sample)
    return [statistics.median(times[warm_up_count:]) for times in samples]


def synchronize_devices(result: object) -> None:
    """Wait for torch's kernels and, if `result` is a JAX array, for the computation that produces it."""
    if hasattr(result, "block_until_ready"):
        result.block_until_ready()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def measure_peak_bytes(workload: Workload, device: str) -> int:
    """Return the peak of allocated memory during the first calls of `workload`, above the level before them.

    `workload` must not have been called: a CUDA graph allocates during its capture and never in a replay. The peak
    includes the optimizer's state and cuBLAS's workspaces. For JAX it is `peak_bytes`, which XLA computes. On the
    CPU it is the sum of the peaks of torch and of NumPy and Python, which is an upper bound.
    """
    if hasattr(workload, "peak_bytes"):
        return workload.peak_bytes
    if device != "cpu":
        torch.cuda.reset_peak_memory_stats(device)
        initial_bytes = torch.cuda.memory_allocated(device)
        for _ in range(CAPTURE_CALL_COUNT):
            workload()
        return torch.cuda.max_memory_allocated(device) - initial_bytes
    free_idle_buffers()  # the profiler would not count the buffers that an earlier call left in the pool
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        workload()
        workload()  # the optimizer's state exists from the second call on
    events = [event for event in profiler.profiler.kineto_results.events() if event.name() == "[memory]"]
    sizes = (event.nbytes() for event in sorted(events, key=lambda event: event.start_ns()))
    tracemalloc.start()  # not earlier, since it would count the imports of the first call
    workload()
    numpy_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return max(accumulate(sizes), default=0) + numpy_bytes
