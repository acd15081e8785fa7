"""CUDA graphs. At typical sizes the host's kernel launches dominate the run time, and a graph needs only one launch."""

import gc
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

MAX_GRAPH_TENSOR_SIZE = 2**23
"""A graph retains its memory between calls, and does not speed up work on tensors with more elements than this."""

WARMUP_CALL_COUNT = 3
"""The number of eager calls with one signature after which a graph is captured."""

MAX_CACHED_GRAPHS = 4
"""The number of signatures that one `CudaGraphCache` stores; the oldest is evicted."""

_STREAMS_PER_DEVICE = 16
_CAPTURE_LOCK = threading.Lock()
_STREAMS_BY_DEVICE = defaultdict[torch.device, list[torch.cuda.Stream]](list)
_GRAPHS_BY_STREAM = WeakValueDictionary[tuple[torch.device, int], torch.cuda.CUDAGraph]()


@dataclass
class _CacheEntry:
    """The state of one signature.

    Attributes:
        call_count: the number of eager calls.
        graph: the graph, once it has been captured.
        inputs: the buffers from which the graph reads its arguments.
        result: the return value, whose tensors each replay overwrites.
        retained_tensors: the tensors that the graph reads but did not allocate.
    """

    call_count: int = 0
    graph: torch.cuda.CUDAGraph | None = None
    inputs: Sequence[Tensor] = ()
    result: Any = None
    retained_tensors: list[Tensor] = field(default_factory=list)


class CudaGraphCache[Result]:
    """Calls a function of tensors, and replays it as a CUDA graph after `WARMUP_CALL_COUNT` calls with one signature.

    The function must not copy a value to the host. Tensors that it reads besides its arguments are read again at the
    addresses they had during capture. No gradient flows to the arguments, and the next call overwrites the result.
    """

    def __init__(self) -> None:
        self._entries: dict[Hashable, _CacheEntry] = {}

    def __call__(self, function: Callable[..., Result], *inputs: Tensor, key: Hashable = ()) -> Result:
        """Return `function(*inputs)`. `key` must change with everything else that affects the kernels it launches."""
        if not all(tensor.is_cuda for tensor in inputs) or torch.cuda.is_current_stream_capturing():
            return function(*inputs)
        signature = (
            key,
            *((tensor.shape, tensor.dtype) for tensor in inputs),
            threading.get_ident(),
            torch.cuda.current_stream(inputs[0].device),
            torch.backends.cuda.matmul.fp32_precision,
        )
        entry = self._entries.get(signature) or self._add_entry(signature)
        if entry.graph is None:
            eager_result = function(*inputs)
            entry.call_count += 1
            # Capture directly after an eager call, while all tables and FFT plans of the function are still cached.
            if entry.call_count >= WARMUP_CALL_COUNT:
                _capture_graph(function, inputs, entry)
            return eager_result
        for buffer, tensor in zip(entry.inputs, inputs, strict=True):
            buffer.copy_(tensor)
        entry.graph.replay()
        result: Result = entry.result
        return result

    def _add_entry(self, signature: Hashable) -> _CacheEntry:
        with _CAPTURE_LOCK:
            if len(self._entries) == MAX_CACHED_GRAPHS:
                oldest_signature = next(iter(self._entries))
                had_graph = self._entries.pop(oldest_signature).graph is not None
                if had_graph:
                    torch.cuda.empty_cache()  # the memory pool of a graph is not available to other allocations
            return self._entries.setdefault(signature, _CacheEntry())


def get_storage_key(*tensors: Tensor) -> Hashable:
    """Return a `key` for `CudaGraphCache` that changes if one of `tensors` is reallocated or frozen."""
    return tuple((tensor.data_ptr(), tensor.requires_grad) for tensor in tensors)


def _capture_graph(function: Callable[..., object], inputs: Sequence[Tensor], entry: _CacheEntry) -> None:
    """Store the graph of `function(*inputs)` in `entry`, unless no stream is free.

    `torch.cuda.graph` is not used because it empties the allocator's cache, which slows the caller's next calls.
    """
    graph = torch.cuda.CUDAGraph()
    was_gc_enabled = gc.isenabled()
    with _CAPTURE_LOCK:
        stream = _reserve_stream(graph, inputs[0].device)
        if stream is None:
            return
        entry.inputs = [tensor.clone() for tensor in inputs]
        with torch.cuda.stream(stream):
            graph.capture_begin(capture_error_mode="thread_local")
            gc.disable()  # destroying another graph during a capture is an error
            try:
                with _TensorRetentionMode(entry.retained_tensors):
                    entry.result = function(*entry.inputs)
            finally:
                if was_gc_enabled:
                    gc.enable()
                graph.capture_end()
    entry.graph = graph


def _reserve_stream(graph: torch.cuda.CUDAGraph, device: torch.device) -> torch.cuda.Stream | None:
    """Return a stream on which no other live graph was captured, or None if there is none.

    Graphs of one stream share a cuBLAS workspace, and destroying one of them frees it while the others still use it
    (https://github.com/pytorch/pytorch/issues/193402). torch assigns 32 streams of each priority round-robin, and
    other code rarely requests a high priority.
    """
    if not _STREAMS_BY_DEVICE[device]:
        _STREAMS_BY_DEVICE[device] = [torch.cuda.Stream(device, priority=-1) for _ in range(_STREAMS_PER_DEVICE)]
    for index, stream in enumerate(_STREAMS_BY_DEVICE[device]):
        if _GRAPHS_BY_STREAM.setdefault((device, index), graph) is graph:
            return stream
    return None


class _TensorRetentionMode(TorchFunctionMode):
    """Appends to `retained_tensors` each tensor that an operation reads and no earlier operation returned.

    An example is a cached table, which its cache may evict while the graph still reads its memory.
    """

    def __init__(self, retained_tensors: list[Tensor]) -> None:
        self.retained_tensors = retained_tensors
        self.known_addresses: set[int] = set()

    def __torch_function__(
        self, func: Any, types: object, args: Sequence[object] = (), kwargs: Mapping[str, object] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        self.retained_tensors += self._register_tensors([*args, *kwargs.values()])
        result = func(*args, **kwargs)
        self._register_tensors([result])
        return result

    def _register_tensors(self, values: Sequence[object]) -> list[Tensor]:
        """Record the storages of the tensors in the nested `values`, and return the tensors whose storage is new."""
        new_tensors = []
        for value in values:
            if isinstance(value, list | tuple):
                new_tensors += self._register_tensors(value)
            elif isinstance(value, Tensor):
                address = value.untyped_storage().data_ptr()
                if address not in self.known_addresses:
                    self.known_addresses.add(address)
                    new_tensors.append(value.detach())
        return new_tensors
