"""The compiled CPU kernels equal torch in float64 at every edge of their tiles, and stay inside their arrays."""

import copy
import ctypes
import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.utils.checkpoint import checkpoint

from fnocheck.impl import Grid, Lattice, LatticeFNO, box, hyperbolic_cross
from fnocheck.impl.kernels import selection
from fnocheck.impl.kernels.compiled.analysis import plan_analysis
from fnocheck.impl.kernels.compiled.complex_products import plan_mode_products, plan_outer_products
from fnocheck.impl.kernels.compiled.fft import plan_fft
from fnocheck.impl.kernels.compiled.launches import LocalTerm
from fnocheck.impl.kernels.compiled.local_gradient import plan_local_gradient
from fnocheck.impl.kernels.compiled.scratch import reserve_scratch
from fnocheck.impl.kernels.compiled.sparse_products import plan_sparse_product
from fnocheck.impl.kernels.compiled.synthesis import plan_pointwise_terms, plan_synthesis
from fnocheck.impl.kernels.programs import Program
from fnocheck.impl.kernels.sparse import SparseMatrix

GUARD_SIZE = 64

# blocks, points, largest wavenumber, samples, channels in, channels out
FIELD_SIZES = [
    (1, 1, 0, 1, 1, 1),
    (1, 2, 1, 3, 2, 5),
    (3, 7, 3, 2, 17, 16),
    (2, 8, 4, 5, 3, 21),
    (1, 97, 2, 1, 1, 33),
    (1, 200, 7, 70, 4, 15),
    (13, 12, 0, 2, 40, 8),
    (2, 195, 16, 9, 5, 256),
]


@pytest.fixture(autouse=True)
def fill_scratch_with_nans():
    """All kernels share this memory, so none may depend on its contents."""
    ctypes.memset(reserve_scratch(2**22), 0xFF, 2**22)


@pytest.fixture(params=[1, 3])
def thread_count(request):
    previous_count = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield request.param
    torch.set_num_threads(previous_count)


def create_guarded(*shape):
    """Return random values between NaNs, which reveal a read or a write outside the array."""
    storage = torch.full([math.prod(shape) + 2 * GUARD_SIZE], math.nan)
    return storage[GUARD_SIZE:-GUARD_SIZE].normal_().view(shape)


def assert_guards_intact(tensor):
    assert torch.cat([tensor._base[:GUARD_SIZE], tensor._base[-GUARD_SIZE:]]).isnan().all()


def build_table(size, max_wavenumber):
    wavenumbers = torch.arange(max_wavenumber + 1)
    angles = torch.outer(torch.arange(size).double(), wavenumbers) * math.tau / size
    return torch.cat([angles.cos(), -angles.sin()[:, 2 * wavenumbers % size != 0]], dim=1)


def assert_close_in_norm(actual, expected, rounding_count=16):
    tolerance = rounding_count * 2**-24 * float(expected.abs().max())
    torch.testing.assert_close(actual.to(expected.dtype), expected, rtol=0, atol=tolerance)


def run_launch(launch, *arrays):
    """Return the flat output of `launch`. None stands for an array that the kernel must not access."""
    output = create_guarded(launch.output_size)
    addresses = [0 if array is None else array.data_ptr() for array in (output, *arrays)]
    launch.kernel.run_tasks(launch.task_count, launch.scratch_size, *addresses, *launch.integers)
    assert_guards_intact(output)
    return output


@pytest.mark.parametrize("allows_segments", [False, True])
@pytest.mark.parametrize("sizes", FIELD_SIZES, ids=str)
def test_analysis_equals_a_matrix_product(sizes, allows_segments, thread_count):
    block_count, size, max_wavenumber, sample_count, channel_count, _ = sizes
    torch.manual_seed(0)
    table = build_table(size, max_wavenumber)
    field = create_guarded(block_count, size, sample_count * channel_count)
    expected = table.T @ field.double()
    launch, segment_count = plan_analysis(
        field.shape, table.shape[1], max_wavenumber + 1, thread_count, allows_segments
    )
    assert allows_segments or segment_count == 1
    segments = run_launch(launch, field, table.float()).view(segment_count, *expected.shape)
    assert_close_in_norm(segments.sum(0), expected)


@pytest.mark.parametrize("sizes", FIELD_SIZES, ids=str)
def test_synthesis_equals_matrix_products(sizes, thread_count):
    block_count, size, max_wavenumber, sample_count, channels_in, channels_out = sizes
    torch.manual_seed(0)
    table = build_table(size, max_wavenumber)
    field = create_guarded(block_count, size, sample_count * channels_in)
    amplitudes = create_guarded(block_count, table.shape[1], sample_count * channels_out)
    transposed_matrix = create_guarded(channels_in, channels_out)
    slopes = create_guarded(block_count, size, sample_count * channels_out)
    series = table @ amplitudes.double()
    total = series + (field.double().view(-1, channels_in) @ transposed_matrix.double()).view(slopes.shape)
    for local, arrays, expected in (
        (None, (None, None, None), series),
        (LocalTerm(channels_out, channels_in, True, False), (transposed_matrix, field, None), total),
        (
            LocalTerm(channels_out, channels_in, False, True),
            (transposed_matrix.T.contiguous(), field, slopes),
            torch.nn.functional.gelu(total),
        ),
    ):
        launch = plan_synthesis(slopes.shape, table.shape[1], max_wavenumber + 1, thread_count, local)
        assert_close_in_norm(run_launch(launch, amplitudes, table.float(), *arrays).view(slopes.shape), expected)
    expected_slopes = torch.ops.aten.gelu_backward(torch.ones_like(total), total)
    assert_close_in_norm(slopes, expected_slopes, 16 * max(1, float(total.abs().max())))
    assert_guards_intact(slopes)


@pytest.mark.usefixtures("thread_count")
@pytest.mark.parametrize(
    ("shape", "wavenumbers"),
    [
        ((3, 2, 5), [0, 1]),
        ((1, 4, 16), [1]),
        ((2, 12, 37), [0, 1, 2, 3, 4, 5, 6]),
        ((1, 64, 17), [3, 16, 32]),
        ((2, 420, 3), [0, 1, 7, 105, 209]),
        ((1, 2048, 1), [1, 511, 1000]),
    ],
    ids=str,
)
def test_ffts_equal_matrix_products(shape, wavenumbers):
    block_count, size, column_count = shape
    torch.manual_seed(0)
    wavenumbers = torch.tensor(wavenumbers)
    angles = torch.outer(torch.arange(size).double(), wavenumbers) * math.tau / size
    matrix = torch.cat([angles.cos(), -angles.sin()[:, 2 * wavenumbers % size != 0]], dim=1)
    roots = torch.exp(-1j * math.tau / size * torch.arange(size).double())
    table = torch.cat([torch.view_as_real(roots).flatten(), wavenumbers]).float()
    for is_synthesis, factor in ((False, matrix.T), (True, matrix)):
        source = create_guarded(block_count, factor.shape[1], column_count)
        output = run_launch(plan_fft(shape, matrix.shape[1], len(wavenumbers), is_synthesis), source, table)
        assert_close_in_norm(output, (factor @ source.double()).flatten())


@pytest.mark.parametrize("sizes", FIELD_SIZES, ids=str)
def test_pointwise_terms_equal_a_matrix_product(sizes, thread_count):
    block_count, size, _, sample_count, channels_in, channels_out = sizes
    torch.manual_seed(0)
    field = create_guarded(block_count * size * sample_count, channels_in)
    addend = create_guarded(len(field), channels_out)
    matrix = create_guarded(channels_out, channels_in)
    local = LocalTerm(channels_out, channels_in, is_transposed=False, has_gelu=False)
    for has_addend in (False, True):
        launch = plan_pointwise_terms((block_count, size, sample_count * channels_out), thread_count, local, has_addend)
        output = run_launch(launch, addend if has_addend else None, None, matrix, field, None)
        assert_close_in_norm(output, (field.double() @ matrix.double().T + has_addend * addend).flatten())


@pytest.mark.parametrize("sizes", [*FIELD_SIZES, (1, 1030, 0, 50, 2, 3)], ids=str)
def test_local_gradient_equals_a_matrix_product(sizes, thread_count):
    block_count, size, _, sample_count, channels_in, channels_out = sizes
    torch.manual_seed(0)
    shape = (block_count, size, sample_count)
    field = create_guarded(math.prod(shape), channels_in)
    product, gradient, slopes = (create_guarded(math.prod(shape), channels_out) for _ in range(3))
    for has_slopes, arrays in ((False, (None, gradient, None)), (True, (product, gradient, slopes))):
        launch = plan_local_gradient(shape, (channels_out, channels_in), has_slopes, thread_count)
        partial_sums = run_launch(launch, field, *arrays).view(-1, channels_out, channels_in)
        expected = (gradient * slopes if has_slopes else gradient).double().T @ field.double()
        assert_close_in_norm(partial_sums.sum(0), expected)
    assert torch.equal(product, gradient * slopes)
    assert_guards_intact(product)


@pytest.mark.usefixtures("thread_count")
@pytest.mark.parametrize("width", [1, 16, 37])
def test_sparse_product_equals_torch(width):
    torch.manual_seed(0)
    summands = create_guarded(3, 4, width)
    matrix = SparseMatrix(np.array([4, 0, 4, 2, 4]), np.array([3, 0, 1, 3, 1]), np.arange(1.0, 6), (6, 4), summands)
    launch = plan_sparse_product(6, width, 3, 4 * width)
    output = run_launch(launch, summands, matrix.values, matrix.columns, matrix.row_offsets)
    assert_close_in_norm(output.view(6, width), matrix.multiply(summands.sum(0)))


def compute_gelu(values):
    slopes = torch.empty_like(values)
    launch = plan_synthesis((1, 1, len(values)), 1, 1, 1, LocalTerm(1, 1, is_transposed=False, has_gelu=True))
    return run_launch(launch, values, torch.ones(1), torch.zeros(1), torch.zeros_like(values), slopes), slopes


def test_gelu_is_within_four_roundings():
    values = torch.cat([torch.linspace(-12, 12, 100_000), torch.logspace(-30, 30, 61), -torch.logspace(-30, 30, 61)])
    x = values.double()
    probability = torch.special.ndtr(x)
    output, slopes = compute_gelu(values)
    assert float((output / x - probability).abs().max()) <= 2**-22
    assert float((slopes - probability - x * torch.exp(-x * x / 2) / math.sqrt(math.tau)).abs().max()) <= 2**-22


def test_gelu_keeps_values_that_are_not_finite():
    output, slopes = compute_gelu(torch.tensor([math.nan, math.inf, -math.inf, 0]))
    assert output.isfinite().tolist() == slopes.isfinite().tolist() == [False, False, False, True]


@pytest.mark.usefixtures("thread_count")
@pytest.mark.parametrize("sizes", [(1, 1, 1, 1), (4, 3, 5, 8), (2, 2, 33, 9), (3, 17, 2, 16), (1, 4, 300, 41)], ids=str)
def test_mode_products_equal_torch(sizes):
    mode_count, batch_size, channels_in, channels_out = sizes
    torch.manual_seed(0)
    pairs = create_guarded(mode_count, channels_out, channels_in, 2)
    inputs = create_guarded(mode_count, 2, batch_size, channels_in)
    cotangent = create_guarded(mode_count, 2, batch_size, channels_out)
    bias, bias_gradient = create_guarded(channels_out), create_guarded(channels_out)
    bias_mode = mode_count // 2
    leaves = [tensor.double().requires_grad_() for tensor in (inputs, pairs, bias)]
    products = torch.complex(*leaves[0].unbind(1)) @ torch.view_as_complex(leaves[1]).mT
    output = torch.stack([products.real, products.imag], dim=1)
    output[bias_mode, 0] += leaves[2]
    expected = [output.detach(), *torch.autograd.grad(output, leaves, cotangent.double())]
    actual = [
        run_launch(plan_mode_products(pairs.shape, batch_size, False, bias_mode), inputs, pairs, bias),
        run_launch(plan_mode_products(pairs.shape, batch_size, True), cotangent, pairs, None),
        run_launch(plan_outer_products(pairs.shape, batch_size, bias_mode), cotangent, inputs, bias_gradient),
        bias_gradient,
    ]
    for actual_tensor, expected_tensor in zip(actual, expected, strict=True):
        assert_close_in_norm(actual_tensor, expected_tensor.flatten(), 4 * math.sqrt(2 * max(sizes[1:])))
    assert_guards_intact(bias_gradient)


@pytest.mark.parametrize("method", ["matrix", "fft"])
@pytest.mark.parametrize("shape", [(2, 16, 16, 2), (3, 16, 15, 2)], ids=str)
def test_a_weight_of_another_shape_is_refused(shape, method):
    model = LatticeFNO(box(1, 2), Grid([64]), method=method)
    model.layers[1].kernel.pairs.data = torch.ones(shape)
    with pytest.raises(ValueError, match=r"pairs must be a torch.FloatTensor of shape \(3, 16, 16, 2\)"):
        model(torch.ones(64, 1, 64))


def compute_gradient(model, a):
    return torch.autograd.grad(model(a).abs().square().sum(), [a, *model.parameters()])


def compute_input_gradient(model, a):
    model.requires_grad_(False)
    return torch.autograd.grad(model(a).abs().square().sum(), a)


def compute_second_derivative(model, a):
    (gradient,) = torch.autograd.grad(model(a).abs().square().sum(), a, create_graph=True)
    return torch.autograd.grad(gradient.abs().square().sum(), [a, *model.parameters()])


def compute_batched_gradient(model, a):
    output = model(a)
    cotangents = torch.stack([output.detach(), torch.ones_like(output)])
    return torch.autograd.grad(output, [a, *model.parameters()], cotangents, is_grads_batched=True)


def compute_checkpointed_gradient(model, a):
    loss = checkpoint(model, a, use_reentrant=False).abs().square().sum()
    return torch.autograd.grad(loss, [a, *model.parameters()])


def compute_gradient_twice(model, a):
    loss = model(a).abs().square().sum()
    loss.backward(retain_graph=True)
    return torch.autograd.grad(loss, [a, *model.parameters()])


def compute_gradient_in_threads(model, a):
    with ThreadPoolExecutor(3) as pool:
        return [tensor for result in pool.map(compute_gradient, [model] * 6, [a] * 6) for tensor in result]


@pytest.mark.parametrize(
    "differentiate",
    [
        compute_gradient,
        compute_input_gradient,
        compute_second_derivative,
        compute_batched_gradient,
        compute_checkpointed_gradient,
        compute_gradient_twice,
        compute_gradient_in_threads,
    ],
)
@pytest.mark.parametrize("complex_data", [False, True])
def test_every_way_to_differentiate_agrees_with_float64(differentiate, complex_data, monkeypatch):
    monkeypatch.setattr(selection, "MIN_COMPILED_ELEMENTS", 0)
    torch.manual_seed(0)
    modes, points = (hyperbolic_cross(2, 3), Lattice((1, 7), 37)) if complex_data else (box(2, 2), Grid([6, 7]))
    model = LatticeFNO(modes, points, widths=(9, 17, 8), complex_data=complex_data)
    a = torch.randn(3, 1, *points.shape)
    actual = differentiate(model, a.clone().requires_grad_())
    expected = differentiate(copy.deepcopy(model).double(), a.double().requires_grad_())
    for actual_tensor, expected_tensor in zip(actual, expected, strict=True):
        assert_close_in_norm(actual_tensor, expected_tensor, 256)


def test_numba_can_be_disabled(monkeypatch):
    monkeypatch.setattr("numba.config.DISABLE_JIT", 1)
    monkeypatch.setattr(Program, "run", lambda *_: pytest.fail("a kernel was called"))
    model = LatticeFNO(box(1, 2), Grid([64]))
    gradients = compute_gradient(model, torch.ones(64, 1, 64, requires_grad=True))
    assert all(gradient.isfinite().all() for gradient in gradients)


def test_only_training_on_a_large_field_loads_numba():
    program = """
import sys, torch
from fnocheck.impl import Grid, LatticeFNO, box
model = LatticeFNO(box(1, 2), Grid([64]))
with torch.no_grad():
    model(torch.ones(64, 1, 64))
model(torch.ones(63, 1, 64)).sum().backward()
print("numba" in sys.modules)
torch.set_num_threads(3)
model(torch.ones(64, 1, 64)).sum().backward()
print("numba" in sys.modules, torch.get_num_threads())
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert result.stdout.split() == ["False", "True", "3"]


def test_a_new_process_loads_a_kernel_from_the_cache():
    program = """
from fnocheck.impl.kernels.compiled.scratch import reserve_scratch
from fnocheck.impl.kernels.compiled.sparse_products import plan_sparse_product
print(plan_sparse_product(1, 1).kernel._callback.cache_hits)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert result.stdout.split() == ["1"]


def test_pooled_gradients_of_a_large_kernel_survive_later_passes():
    torch.manual_seed(0)
    model = LatticeFNO(box(1, 16), Grid([64]), widths=[256, 256], embedding="none")
    pairs = model.layers[0].kernel.pairs
    inputs = torch.randn(2, 4, 1, 64)
    gradients = [torch.autograd.grad(model(batch).square().sum(), pairs)[0] for batch in inputs]
    assert not gradients[0].untyped_storage().resizable()  # it belongs to the pool
    model.double()
    for batch, actual in zip(inputs, gradients, strict=True):
        (expected,) = torch.autograd.grad(model(batch.double()).square().sum(), model.layers[0].kernel.pairs)
        assert_close_in_norm(actual, expected)
