"""Training with several processes under torchrun."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, cast

import torch
import torch.distributed as dist

from .run_files import reserve_run


@contextmanager
def init_distributed(device: str) -> Iterator[str]:
    """Join the process group of torchrun, if there is one, and yield the device of this process."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        yield device
        return
    if device != "cpu":
        device = _select_cuda_device(device)
        torch.cuda.set_device(device)  # DistributedDataParallel and NCCL use the current device
    dist.init_process_group("gloo" if device == "cpu" else "nccl")
    try:
        yield device
    finally:
        dist.destroy_process_group()


def is_rank_zero() -> bool:
    """Return whether this process writes the files and the terminal output. Without torchrun it always does."""
    return not dist.is_initialized() or dist.get_rank() == 0


def get_process_count() -> int:
    """Return the number of processes of torchrun, or 1 without it."""
    return dist.get_world_size() if dist.is_initialized() else 1


def compute_on_rank_zero[Result](function: Callable[[], Result]) -> Result:
    """Call `function` on rank 0, and return its result on every rank. Its ValueError is raised on every rank."""
    return cast(Result, _gather_results(function if is_rank_zero() else lambda: None)[0])


def run_in_parts(function: Callable[[int, int], None]) -> None:
    """Call `function(rank, process count)` on every rank. A ValueError on any rank is raised on all."""
    _gather_results(lambda: function(dist.get_rank() if dist.is_initialized() else 0, get_process_count()))


def reserve_on_rank_zero(directory: Path, file_names: Sequence[str]) -> ExitStack:
    """Enter `reserve_run` on rank 0, and return the stack that exits it. Its ValueError is raised on every rank."""
    stack = ExitStack()

    def reserve_directory() -> None:
        try:
            stack.enter_context(reserve_run(directory, file_names))
        except OSError as error:
            raise ValueError(str(error)) from None

    compute_on_rank_zero(reserve_directory)
    return stack


def _gather_results(function: Callable[[], object]) -> list[object]:
    """Return the result of `function` from each rank, or raise the first ValueError."""
    if not dist.is_initialized():
        return [function()]
    try:
        result = function()
    except ValueError as error:
        result = ValueError(str(error))
    results: list[Any] = [None] * get_process_count()
    dist.all_gather_object(results, result)
    for result in results:
        if isinstance(result, ValueError):
            raise result
    return results


def _select_cuda_device(device: str) -> str:
    process_count = int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    device_count = torch.cuda.device_count()
    if device != "cuda":
        if process_count > 1:
            raise ValueError(
                f"--device must be cuda or cpu when torchrun starts {process_count} processes on a node, got {device}; "
                "select the GPUs with CUDA_VISIBLE_DEVICES"
            )
        return device
    if process_count > device_count:
        raise ValueError(f"--nproc-per-node must be at most the {device_count} CUDA devices, got {process_count}")
    return f"cuda:{os.environ['LOCAL_RANK']}"
