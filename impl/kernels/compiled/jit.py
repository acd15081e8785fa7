"""Compiles kernels with numba, caches their machine code on disk, and runs them on torch's threads.

numba's own thread pool would compete with torch's for the cores, and aborts in a forked process.
"""

import ctypes
import struct
import sys
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numba
import torch
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from .scratch import reserve_scratch, round_to_pages

_OPTIONS = {"error_model": "numpy", "_nrt": False}

_SOURCE_CHECKSUM = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))

# This function belongs to torch's stable C interface, and has the threads and the limits of torch's own kernels.
_parallel_for = ctypes.CDLL("torch_cpu.dll" if sys.platform == "win32" else torch._C.__file__).torch_parallel_for
_parallel_for.argtypes = [ctypes.c_int64, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p, ctypes.c_char_p]

PARALLEL_FOR_ADDRESS = ctypes.cast(_parallel_for, ctypes.c_void_p).value

INTEGER = types.int64
FLOATS = types.CPointer(types.float32)
DOUBLES = types.CPointer(types.float64)

_separate_callbacks: list[Any] = []
"""These references keep the machine code of the separate functions loaded."""


def compile_callback(function: Callable[..., Any], signature: Any) -> Any:
    """Return `function` as a `numba.cfunc` with this `signature`, from the cache on disk if possible."""
    # numba names a cache file after the function, and would not notice a change in the functions that it calls.
    # Two processes that add different signatures to one file at the same time could confuse their machine code.
    function.__qualname__ = f"{function.__name__}_{zlib.crc32(str(signature).encode(), _SOURCE_CHECKSUM):x}"
    compile_function = partial(numba.cfunc, signature, **_OPTIONS)
    try:
        return compile_function(cache=True)(function)
    except (RuntimeError, OSError):  # no cache directory is writable
        return compile_function()(function)


def inline_function[Function: Callable[..., Any]](function: Function) -> Function:
    """Decorate a function that kernels call."""
    result: Function = register_jitable(forceinline=True, **_OPTIONS)(function)
    return result


def separate_function(*argument_types: Any) -> Callable[[Callable[..., None]], Any]:
    """Return a decorator that compiles a function for these types at once, for kernels to call by its address.

    numba optimises an inline function again in each of its callers, and in theirs. For a large one that takes seconds.
    """

    def decorate(function: Callable[..., None]) -> Any:
        callback = compile_callback(function, types.void(*argument_types))
        symbol = f"fnocheck.{function.__qualname__}"
        binding.add_symbol(symbol, callback.address)
        _separate_callbacks.append(callback)

        def emit(_: Any, builder: Any, __: Any, operands: Any) -> None:
            arguments = cgutils.unpack_tuple(builder, operands[0])
            function_type = ir.FunctionType(ir.IntType(8).as_pointer(), [argument.type for argument in arguments])
            builder.call(cgutils.get_or_insert_function(builder.module, function_type, symbol), arguments)

        return intrinsic(lambda _, *arguments: (types.void(types.StarArgTuple.from_types(argument_types)), emit))

    return decorate


@intrinsic
def advance_pointer(_: Any, pointer: Any, offset: Any) -> Any:
    """Return the address of `pointer[offset]`."""
    return pointer(pointer, types.int64), lambda _, builder, __, operands: builder.gep(operands[0], operands[1:])


class ParallelKernel:
    """A compiled `function(first_task, stop_task, scratch, operands)`, which each thread calls once.

    `scratch` points to the thread's own uninitialised memory. `operands` is a tuple of `pointer_count` pointers to
    values of `dtype`, and then `integer_count` integers. No index is checked, so the caller must validate the shapes.
    """

    def __init__(
        self, function: Callable[..., None], pointer_count: int, integer_count: int, dtype: torch.dtype = torch.float32
    ) -> None:
        run_tasks = inline_function(function)

        def run_threads(first_thread: int, stop_thread: int, arguments: Any) -> None:
            scratch, scratch_size, thread_count, task_count, operands = arguments[0]
            for thread in range(first_thread, stop_thread):
                first_task = thread * task_count // thread_count
                stop_task = (thread + 1) * task_count // thread_count
                run_tasks(first_task, stop_task, advance_pointer(scratch, thread * scratch_size), operands)

        run_threads.__name__ = function.__name__
        pointer_type = {torch.float32: FLOATS, torch.float64: DOUBLES}[dtype]
        operand_types = types.Tuple([pointer_type] * pointer_count + [types.int64] * integer_count)
        argument_types = types.Tuple([pointer_type, types.int64, types.int64, types.int64, operand_types])
        signature = types.void(types.int64, types.int64, types.CPointer(argument_types))
        self._callback = compile_callback(run_threads, signature)
        self.address: int = self._callback.address
        self._dtype = dtype
        self._layout = struct.Struct(f"P3q{pointer_count}P{integer_count}q")

    def run_tasks(self, task_count: int, scratch_size: int, *operands: int) -> None:
        """Run `task_count` tasks, with `scratch_size` values of scratch memory for each thread.

        The pointers among `operands` are addresses. The caller must keep their tensors alive.
        """
        thread_count = min(torch.get_num_threads(), task_count)
        scratch_size = round_to_pages(scratch_size)
        scratch = reserve_scratch(thread_count * scratch_size * self._dtype.itemsize)
        arguments = self._layout.pack(scratch, scratch_size, thread_count, task_count, *operands)
        if error_code := _parallel_for(0, thread_count, 1, self.address, arguments):
            raise RuntimeError(f"torch_parallel_for returned the error code {error_code}")
