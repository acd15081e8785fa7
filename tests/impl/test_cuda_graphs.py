"""CUDA graphs return the results of eager calls, regardless of what the caller does between two calls."""

import copy
import gc
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from fnocheck import impl
from fnocheck.impl.kernels import cuda_graphs
from fnocheck.properties import CLAIMS, BuiltIn, Status, run_claim
from fnocheck.properties.mutants.source_mutant import SourceMutant

CUDA_MARKS = [pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"), pytest.mark.xdist_group("cuda")]


def get_addresses(values):
    return {tensor.untyped_storage().data_ptr() for tensor in tree_leaves(values) if isinstance(tensor, torch.Tensor)}


class FakeCudaGraph(TorchDispatchMode):
    """A graph for the CPU. Like a CUDA graph, it replays on the same memory, and its capture has no side effect."""

    is_capturing = False

    def capture_begin(self, capture_error_mode):
        FakeCudaGraph.is_capturing = True
        self.steps = []
        self.overwritten = []
        self.__enter__()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operation.tags):
            assert operation is torch.ops.aten.index.Tensor, f"{operation} reads from the device during a capture"
        is_mutating = operation._schema.is_mutable and torch.Tag.inplace_view not in operation.tags
        if is_mutating:
            self.overwritten.append((args[0], args[0].clone()))
        result = operation(*args, **(kwargs or {}))
        if is_mutating or not get_addresses(result) <= get_addresses(args):
            self.steps.append((operation, *tree_map_only(torch.Tensor, torch.detach, (args, kwargs or {}, result))))
        return result

    @torch.no_grad()
    def capture_end(self):
        FakeCudaGraph.is_capturing = False
        self.__exit__(None, None, None)
        for tensor, original in reversed(self.overwritten):
            tensor.copy_(original)

    @torch.no_grad()
    def replay(self):
        for operation, args, kwargs, result in self.steps:
            for buffer, value in zip(tree_leaves(result), tree_leaves(operation(*args, **kwargs)), strict=True):
                if isinstance(buffer, torch.Tensor):
                    buffer.copy_(value)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=CUDA_MARKS)])
def device(request, monkeypatch):
    """On the CPU, `FakeCudaGraph` replaces the graphs. That tests what is replayed and when, but not CUDA itself."""
    gc.collect()  # the graphs of earlier tests would still reserve their streams
    if request.param == "cpu":
        monkeypatch.setattr(torch.Tensor, "is_cuda", True, raising=False)
        monkeypatch.setattr(torch.cuda, "CUDAGraph", FakeCudaGraph)
        monkeypatch.setattr(torch.cuda, "stream", nullcontext)
        monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: FakeCudaGraph.is_capturing)
        for name in ("current_stream", "empty_cache"):
            monkeypatch.setattr(torch.cuda, name, lambda *_: None)
        monkeypatch.setattr(torch.cuda, "Stream", type("Stream", (), {"__init__": lambda *_, priority: None}))
    return request.param


@pytest.fixture
def replays(device, monkeypatch):
    """Return a list that gains one entry per launch of a graph."""
    launches = []
    launch = torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: launches.append(launch(graph)))
    return launches


def create_trainer(device, optimiser, method="auto"):
    torch.manual_seed(0)
    model = impl.LatticeFNO(
        impl.hyperbolic_cross(2, 4), impl.Lattice((1, 55), 89), widths=(4, 4, 4), complex_data=True, method=method
    ).to(device, torch.float64)
    a, u = torch.randn(2, 22, 1, 89, dtype=torch.complex128, device=device)
    return impl.lattice_trainer(model, a, u, impl.Schedule(epochs=9, batch=4, learning_rate=0.01, optimiser=optimiser))


def test_capture_retains_only_external_tensors():
    table = torch.ones(3)
    second_table = torch.ones(3)
    retained_tensors = []
    with cuda_graphs._TensorRetentionMode(retained_tensors):
        intermediate = table[1:] * 2
        torch.cat([intermediate, intermediate + 1, second_table])
    assert [tensor.data_ptr() for tensor in retained_tensors] == [table.data_ptr(), second_table.data_ptr()]


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize("method", ["fft", "matrix"])
def test_graph_retains_every_table_of_the_forward_and_backward_pass(method, device):
    """The fake graph references an evicted table itself, but a CUDA graph would read freed memory."""
    trainer = create_trainer(device, "adam", method)
    trainer.run_epoch()
    (entry,) = (entry for entry in trainer._graph_cache._entries.values() if entry.graph)
    known_addresses = get_addresses((entry.retained_tensors, entry.inputs))
    for operation, args, kwargs, result in entry.graph.steps:
        tables = [tensor for tensor in tree_leaves((args, kwargs)) if isinstance(tensor, torch.Tensor) and tensor.ndim]
        assert get_addresses(tables) <= known_addresses, operation
        known_addresses |= get_addresses(result)


@pytest.mark.parametrize("method", ["fft", "matrix"])
@pytest.mark.parametrize("optimiser", ["adam", "soap"])
def test_training_matches_eager_mode_after_cache_eviction(optimiser, method, device, replays, monkeypatch):
    def run_training():
        trainer = create_trainer(device, optimiser, method)
        outputs = []
        while not trainer.finished:
            trainer.run_epoch()
            for size in (97, 101, 103, 107, 109, 113, 127, 131, 137):
                a = torch.zeros(1, 1, 89, dtype=torch.complex128, device=device)
                outputs.append(trainer.model(a, at=impl.Lattice((1, 55), size)))
            outputs += [torch.full((size,), torch.nan, device=device) for size in (8, 128, 512, 4096) * 20]
        return trainer.history

    graph_history = run_training()
    replay_count = len(replays)
    monkeypatch.setattr(cuda_graphs, "WARMUP_CALL_COUNT", 10**9)
    assert graph_history == pytest.approx(run_training(), rel=1e-9)
    assert len(replays) == replay_count >= 9 * 6 - 2 * 3


@pytest.mark.parametrize("duration", [0.25, 0.5])
def test_picard_training_matches_eager_mode(duration, device, replays, monkeypatch):
    regime = impl.Regime(radius=0.5, bound=2, lipschitz=1, horizon=0.25)
    generator = torch.Generator().manual_seed(0)
    u0, x, t, targets = torch.rand(4, 6, 8, dtype=torch.float64, generator=generator).to(device)
    samples = impl.Samples(u0 / 4, x[..., None], duration * t, targets / 4)

    def run_training():
        model = impl.PicardFNO(impl.Torus(), regime, cutoff=3, depth=2, steps=2).to(device, torch.float64)
        trainer = impl.picard_trainer(model, samples, impl.Schedule(epochs=2, batch=2, learning_rate=0.3))
        return [trainer.run_epoch() for _ in range(2)]

    graph_history = run_training()
    monkeypatch.setattr(cuda_graphs, "WARMUP_CALL_COUNT", 10**9)
    assert graph_history == pytest.approx(run_training(), rel=1e-9)
    assert len(replays) == 3


@pytest.mark.parametrize("optimiser", ["adam", "soap"])
def test_trainer_with_graphs_resumes_from_an_earlier_state(optimiser, device):
    trainer = create_trainer(device, optimiser)
    for _ in range(5):
        trainer.run_epoch()
    state = copy.deepcopy(trainer.state_dict())
    expected = [trainer.run_epoch() for _ in range(4)]
    trainer.load_state_dict(state)
    assert [trainer.run_epoch() for _ in range(4)] == expected


def test_trainer_is_unaffected_by_the_destruction_of_other_graphs(device):
    baseline = create_trainer(device, "adam")
    expected = [baseline.run_epoch() for _ in range(4)]
    first = create_trainer(device, "adam")
    second = create_trainer(device, "adam")
    first.run_epoch()
    second.run_epoch()
    del baseline, first
    gc.collect()
    torch.cuda.empty_cache()
    assert [second.run_epoch() for _ in range(3)] == pytest.approx(expected[1:], rel=1e-9)


def test_oldest_signature_is_evicted(device, replays):
    cache = cuda_graphs.CudaGraphCache()
    inputs = [torch.ones(size, device=device) for size in range(1, cuda_graphs.MAX_CACHED_GRAPHS + 2)]
    for x in inputs:
        for _ in range(cuda_graphs.WARMUP_CALL_COUNT):
            cache(torch.neg, x)
    assert (cache(torch.neg, 2 * inputs[-1]).sum(), len(replays)) == (-2 * len(inputs), 1)
    assert (cache(torch.neg, 2 * inputs[0]).sum(), len(replays)) == (-2, 1)


def test_threads_do_not_share_a_graph(device):
    cache = cuda_graphs.CudaGraphCache()
    x = torch.ones(2, device=device)
    main_result = [cache(torch.neg, x) for _ in range(cuda_graphs.WARMUP_CALL_COUNT + 1)][-1]
    with ThreadPoolExecutor(1) as pool:
        worker_result = pool.submit(cache, torch.neg, 2 * x).result()
    assert (main_result.tolist(), worker_result.tolist()) == ([-1, -1], [-2, -2])


def test_live_graphs_have_distinct_streams_and_fall_back_to_eager_calls(device, monkeypatch):
    streams = []
    enter_stream = torch.cuda.stream
    x = torch.ones(2, device=device)
    monkeypatch.setattr(torch.cuda, "stream", lambda stream: streams.append(stream) or enter_stream(stream))
    caches = [cuda_graphs.CudaGraphCache() for _ in range(20)]
    assert all(cache(torch.neg, x * scale).tolist() == [-scale] * 2 for cache in caches for scale in range(5))
    assert 0 < len(streams) == len(set(streams)) < len(caches)


@pytest.mark.parametrize(
    "register_hook",
    [
        lambda model, hook: model.layers[0].register_forward_hook(hook),
        lambda model, hook: model.layers[0].bias.register_hook(hook),
    ],
)
def test_hook_runs_in_every_step(register_hook, device):
    trainer = create_trainer(device, "adam")
    calls = []
    trainer.run_epoch()
    register_hook(trainer.model, lambda *_: calls.append(None))
    trainer.run_epoch()
    assert len(calls) == 6


def test_gradient_claim_passes_on_graphs_and_kills_a_graph_with_stale_inputs(device, replays):
    def run_gradient_claim(library):
        subject = BuiltIn("float64", device, library, replayed=True)
        return run_claim(replace(CLAIMS["lattice.gradient"], strategy=None), subject, shrink=False).status

    assert run_gradient_claim(impl) == Status.PASS
    assert replays
    assert (
        run_gradient_claim(
            SourceMutant("stale", "", "kernels/cuda_graphs.py", "buffer.copy_(tensor)", "pass").impl_module
        )
        == Status.FAIL
    )
