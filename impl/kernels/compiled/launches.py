"""Descriptions of calls of kernels. This module does not import numba."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from .jit import ParallelKernel

type Shape = tuple[int, ...]


class Launch(NamedTuple):
    """The arguments of `ParallelKernel.run_tasks` except for its arrays, and the size of the first one, the output."""

    kernel: "ParallelKernel"
    task_count: int
    scratch_size: int
    integers: tuple[int, ...]
    output_size: int


class LocalTerm(NamedTuple):
    """The term W v of a synthesis, and whether GELU follows. The columns of a field are then (samples, channels).

    With `is_transposed`, the array of W is (channels in, channels out).
    """

    channels_out: int
    channels_in: int
    is_transposed: bool
    has_gelu: bool
