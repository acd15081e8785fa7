"""Runs a sequence of kernels in one call, since a call from Python takes as long as a small kernel."""

import ctypes
import struct
from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .jit import PARALLEL_FOR_ADDRESS, advance_pointer, compile_callback
from .launches import Launch

_MAX_ARGUMENT_COUNT = 72
_HEADER_SIZE = 4
"""The number of arguments of a `ParallelKernel` before its operands, and of those of a record before its slots."""

_INT64 = ir.IntType(64)
_INTEGERS = types.CPointer(types.int64)


@intrinsic
def _allocate_arguments(_: Any) -> Any:
    return _INTEGERS(), lambda _, builder, *__: cgutils.alloca_once(builder, _INT64, _MAX_ARGUMENT_COUNT)


@intrinsic
def _call_parallel_for(_: Any, address: Any, thread_count: Any, callback: Any, arguments: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, operands: Any) -> Any:
        address, thread_count, callback, arguments = operands
        values = [_INT64(0), thread_count, _INT64(1), builder.inttoptr(callback, arguments.type), arguments]
        function_type = ir.FunctionType(ir.IntType(32), [value.type for value in values])
        return builder.call(builder.inttoptr(address, function_type.as_pointer()), values)

    return types.int32(types.int64, types.int64, types.int64, _INTEGERS), emit


def _run_records(record: Any, record_count: int, addresses: Any, max_thread_count: int, parallel_for: int) -> int:
    arguments = _allocate_arguments()
    arguments[0] = addresses[0]
    arguments[1] = addresses[1]
    for _ in range(record_count):
        callback, task_count, pointer_count, operand_count = record[0], record[1], record[2], record[3]
        arguments[2] = min(max_thread_count, task_count)
        arguments[3] = task_count
        for index in range(_HEADER_SIZE, _HEADER_SIZE + operand_count):
            is_pointer = index < _HEADER_SIZE + pointer_count
            arguments[index] = addresses[2 + record[index]] if is_pointer else record[index]
        error_code: int = _call_parallel_for(parallel_for, arguments[2], callback, arguments)
        if error_code:
            return error_code
        record = advance_pointer(record, _HEADER_SIZE + operand_count)
    return 0


_CALLBACK = compile_callback(_run_records, types.int64(_INTEGERS, types.int64, _INTEGERS, types.int64, types.int64))
_POINTER, _INTEGER = ctypes.c_char_p, ctypes.c_int64
_call_run_records = ctypes.CFUNCTYPE(_INTEGER, _POINTER, _INTEGER, _POINTER, _INTEGER, _INTEGER)(_CALLBACK.address)


class Launcher:
    """Runs `launches` in turn. Each comes with the slots of its arrays: their indices in the addresses of a call."""

    def __init__(self, launches: Sequence[tuple[Launch, Sequence[int]]]) -> None:
        values: list[int] = []
        for launch, slots in launches:
            operands = (*slots, *launch.integers)
            assert _HEADER_SIZE + len(operands) <= _MAX_ARGUMENT_COUNT
            values += [launch.kernel.address, launch.task_count, len(slots), len(operands), *operands]
        self._records = struct.pack(f"{len(values)}q", *values)
        self._record_count = len(launches)

    def __call__(self, thread_count: int, scratch: int, scratch_size: int, addresses: Sequence[int]) -> None:
        """`scratch` is the address of `scratch_size` values for each thread. No address is checked."""
        packed = struct.pack(f"{len(addresses) + 2}Q", scratch, scratch_size, *addresses)
        error_code = _call_run_records(self._records, self._record_count, packed, thread_count, PARALLEL_FOR_ADDRESS)
        if error_code:
            raise RuntimeError(f"torch_parallel_for returned the error code {error_code}")
