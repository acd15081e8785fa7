"""The buffer pool reuses memory only when no tensor refers to it, and bounds the memory that it retains."""

import gc

import pytest
import torch

from fnocheck.impl import Grid, LatticeFNO, SpectralConvolution, box
from fnocheck.impl.kernels import buffers

LIKE = torch.empty(0, dtype=torch.float32)


@pytest.fixture(autouse=True)
def use_small_buffers(monkeypatch):
    monkeypatch.setattr(buffers, "MIN_BUFFER_BYTES", 64)
    monkeypatch.setattr(buffers, "_idle_buffers", {})
    gc.disable()  # collecting a model of an earlier test would empty the pool
    yield
    gc.enable()


def count_idle_bytes():
    return sum(buffer.nbytes for _, buffer in buffers._idle_buffers.values())


@torch.no_grad()
@pytest.mark.parametrize("create_alias", [torch.detach, torch.t, torch.Tensor.numpy, torch.Tensor.untyped_storage])
def test_a_buffer_is_reused_only_after_its_last_alias_is_deleted(create_alias):
    buffer = buffers.acquire_buffer((4, 4), LIKE)
    address = buffer.data_ptr()
    alias = create_alias(buffer)
    del buffer
    other_buffer = buffers.acquire_buffer((4, 4), LIKE)
    assert other_buffer.data_ptr() != address
    del alias
    assert count_idle_bytes() == 64
    assert buffers.acquire_buffer((2, 4), LIKE.double()).dtype == torch.float64
    assert buffers.acquire_buffer((2, 8), LIKE).data_ptr() == address


def test_small_or_differentiated_results_get_no_buffer():
    assert buffers.acquire_buffer((16,), LIKE) is None
    with torch.no_grad():
        assert buffers.acquire_buffer((15,), LIKE) is None


@torch.no_grad()
def test_idle_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(buffers, "MAX_IDLE_BYTES", 300)
    for element_count in (16, 32, 33):
        buffers.acquire_buffer((element_count,), LIKE)
    assert count_idle_bytes() == 4 * (32 + 33)


@pytest.mark.parametrize("method", ["fft", "matrix"])
def test_training_steps_do_not_grow_the_pool_and_deleting_the_model_empties_it(method):
    model = LatticeFNO(box(1, 1), Grid([64]), widths=(4, 4, 4), method=method)
    byte_counts = []
    for _ in range(3):
        model(torch.ones(2, 1, 64)).sum().backward()
        byte_counts.append(count_idle_bytes())
    assert 0 < byte_counts[1] == byte_counts[2]
    del model
    assert count_idle_bytes() == 0


@pytest.mark.parametrize("method", ["fft", "matrix"])
def test_pooled_fields_have_second_derivatives_and_batched_gradients(method):
    model = LatticeFNO(box(1, 1), Grid([5]), widths=(2, 3, 2), method=method).double()
    a = torch.randn(2, 1, 5, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(model, a, fast_mode=True, check_batched_grad=True, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(model, a, fast_mode=True)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_a_later_call_does_not_overwrite_an_output(mode):
    layer = SpectralConvolution(box(1, 1), Grid([32]), method="matrix")
    with mode():
        output = layer(torch.ones(2, 1, 32))
        expected = output.clone()
        layer(torch.zeros(2, 1, 32))
    assert torch.equal(output, expected)
