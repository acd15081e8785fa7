"""The forward and the backward pass of a layer, as programs of compiled kernels.

Fields are contiguous (points, parts, batch, channels).
"""

import math
from functools import lru_cache
from typing import NamedTuple

from ..kernels.compiled.launches import Launch, LocalTerm, Shape
from ..kernels.programs import UNUSED, Program, ProgramBuilder
from .transform import AxisSizes, list_steps

_MAX_CACHED_PROGRAMS = 256

_MIN_POOLED_KERNEL_VALUES = 2**21
"""malloc returns larger gradients to the operating system after `zero_grad`, so each step would page-fault on them."""


class LayerSizes(NamedTuple):
    """Everything that the programs of a layer depend on.

    Attributes:
        axes: those of the `CompiledPlan`.
        fft_flags: the same.
        field_shape: the shape of the input v.
        pairs_shape: the shape of kappa-hat.
        bias_mode: the index of h = 0 among the free modes, or None for a layer without b.
        has_lifting: whether K applies a lifting matrix first.
        has_gelu: whether GELU follows.
        thread_count: the number of torch's threads.
    """

    axes: tuple[AxisSizes, ...]
    fft_flags: tuple[bool, ...]
    field_shape: Shape
    pairs_shape: Shape
    bias_mode: int | None
    has_lifting: bool
    has_gelu: bool
    thread_count: int

    @property
    def has_large_kernel(self) -> bool:
        """Whether the gradient of kappa-hat comes from the buffer pool."""
        return math.prod(self.pairs_shape) >= _MIN_POOLED_KERNEL_VALUES

    def list_shapes(self, *names: str) -> dict[str, Shape]:
        """Return the shape of each of these arrays that the layer has."""
        point_count, part_count, batch_size, field_channels = self.field_shape
        mode_count, channels_out, channels_in, _ = self.pairs_shape
        output_shape = (point_count, part_count, batch_size, channels_out)
        shapes = {
            **dict.fromkeys(["v", "v_gradient"], self.field_shape),
            **dict.fromkeys(["pairs", "pairs_gradient"], self.pairs_shape),
            **dict.fromkeys(["output", "output_gradient"], output_shape),
            **dict.fromkeys(["local", "local_gradient"], (channels_out, field_channels)),
            "kernel_input": (mode_count, 2, batch_size, channels_in),
        }
        if self.bias_mode is not None:
            shapes |= dict.fromkeys(["bias", "bias_gradient"], (channels_out,))
        if self.has_gelu:
            shapes |= dict.fromkeys(["slopes", "affine_gradient"], output_shape)
        if self.has_lifting:
            shapes |= dict.fromkeys(["lifting", "lifting_gradient"], (channels_in, field_channels))
            shapes["coefficients"] = (mode_count, 2, batch_size, field_channels)
        return {name: tuple(shapes[name]) for name in names if name in shapes}


@lru_cache(_MAX_CACHED_PROGRAMS)
def build_forward_program(sizes: LayerSizes) -> Program:
    """Return the program of the layer's output, and of the arrays that its backward pass needs."""
    from fnocheck.impl.kernels.compiled.complex_products import plan_mode_products

    _, _, batch_size, field_channels = sizes.field_shape
    _, channels_out, channels_in, _ = sizes.pairs_shape
    builder = ProgramBuilder()
    if sizes.has_lifting:
        _add_analysis(builder, sizes, "coefficients", "v", field_channels, "analysis values")
        lifting = LocalTerm(channels_in, field_channels, is_transposed=False, has_gelu=False)
        _add_lifting(builder, sizes, "kernel_input", "coefficients", lifting)
    else:
        _add_analysis(builder, sizes, "kernel_input", "v", field_channels, "analysis values")
    launch = plan_mode_products(sizes.pairs_shape, batch_size, is_adjoint=False, bias_mode=sizes.bias_mode)
    source = builder.add_launch(launch, None, "kernel_input", "pairs", UNUSED if sizes.bias_mode is None else "bias")
    local = LocalTerm(channels_out, field_channels, is_transposed=False, has_gelu=sizes.has_gelu)
    _add_synthesis(builder, sizes, "output", source, "synthesis values", local, "v")
    input_shapes = sizes.list_shapes("v", "pairs", "local", "bias", "lifting")
    output_shapes = sizes.list_shapes("output", "slopes", "kernel_input", "coefficients")
    return Program(builder, input_shapes, output_shapes, pooled_names=("output", "slopes"))


@lru_cache(_MAX_CACHED_PROGRAMS)
def build_backward_program(sizes: LayerSizes, needs_v: bool, needs_weights: bool) -> Program:
    """Return the program of the gradients."""
    from fnocheck.impl.kernels.compiled.complex_products import plan_mode_products, plan_outer_products
    from fnocheck.impl.kernels.compiled.local_gradient import plan_local_gradient

    point_count, part_count, batch_size, field_channels = sizes.field_shape
    mode_count, channels_out, channels_in, _ = sizes.pairs_shape
    builder = ProgramBuilder()
    gradient, slopes = ("affine_gradient", "slopes") if sizes.has_gelu else ("output_gradient", UNUSED)
    block_size = math.prod([axis.size for axis in sizes.axes[1:] or sizes.axes])
    shape = (point_count // block_size, block_size, part_count * batch_size)
    local_shape = (channels_out, field_channels if needs_weights else 0)
    launch = plan_local_gradient(shape, local_shape, sizes.has_gelu, sizes.thread_count)
    partial_sums = builder.add_launch(launch, None, "v", gradient, "output_gradient", slopes)
    if needs_weights:
        _add_sum(builder, "local_gradient", partial_sums, launch)
    source = _add_analysis(builder, sizes, None, gradient, channels_out, "adjoint synthesis values")
    if needs_weights:
        launch = plan_outer_products(sizes.pairs_shape, batch_size, sizes.bias_mode)
        bias_gradient = UNUSED if sizes.bias_mode is None else "bias_gradient"
        builder.add_launch(launch, "pairs_gradient", source, "kernel_input", bias_gradient)
    if needs_v or sizes.has_lifting:
        launch = plan_mode_products(sizes.pairs_shape, batch_size, is_adjoint=True)
        source = builder.add_launch(launch, None, source, "pairs", UNUSED)
    if needs_weights and sizes.has_lifting:
        shape = (1, 2 * mode_count, batch_size)
        launch = plan_local_gradient(shape, (channels_in, field_channels), False, sizes.thread_count)
        partial_sums = builder.add_launch(launch, None, "coefficients", UNUSED, source, UNUSED)
        _add_sum(builder, "lifting_gradient", partial_sums, launch)
    if needs_v and sizes.has_lifting:
        lifting = LocalTerm(field_channels, channels_in, is_transposed=True, has_gelu=False)
        source = _add_lifting(builder, sizes, None, source, lifting)
    if needs_v:
        local = LocalTerm(field_channels, channels_out, is_transposed=True, has_gelu=False)
        _add_synthesis(builder, sizes, "v_gradient", source, "adjoint analysis values", local, gradient)
    input_names = ["output_gradient", "v", "pairs", "local", "lifting", "slopes", "kernel_input", "coefficients"]
    output_names = ["affine_gradient"]
    output_names += ["v_gradient"] if needs_v else []
    output_names += ["pairs_gradient", "local_gradient", "bias_gradient", "lifting_gradient"] if needs_weights else []
    shapes = (sizes.list_shapes(*input_names), sizes.list_shapes(*output_names))
    pooled_names = ["affine_gradient", "v_gradient"] + ["pairs_gradient"] * sizes.has_large_kernel
    return Program(builder, *shapes, pooled_names=pooled_names)


def _add_sum(builder: ProgramBuilder, output: str, partial_sums: str, launch: Launch) -> None:
    """Append the sum of `partial_sums`, to which each task of `launch` wrote one array."""
    from fnocheck.impl.kernels.compiled.sparse_products import plan_sparse_product

    size = launch.output_size // launch.task_count
    identity = ("identity values", "identity columns", "identity row offsets")
    builder.add_launch(plan_sparse_product(1, size, launch.task_count, size), output, partial_sums, *identity)


def _add_analysis(
    builder: ProgramBuilder, sizes: LayerSizes, output: str | None, source: str, channel_count: int, values: str
) -> str:
    """Append the map from the field `source` to its coefficients. `values` are the entries of its sparse matrix."""
    from fnocheck.impl.kernels.compiled.analysis import plan_analysis
    from fnocheck.impl.kernels.compiled.sparse_products import plan_sparse_product

    _, part_count, batch_size, _ = sizes.field_shape
    width = batch_size * channel_count
    segment_count = 1
    for axis, block_count, trailing_size in list_steps(sizes.axes, part_count * width, True, is_synthesis=False):
        size, function_count, cosine_count = sizes.axes[axis]
        shape = (block_count, size, trailing_size)
        if sizes.fft_flags[axis]:
            launch = _plan_fft(shape, function_count, cosine_count, is_synthesis=False)
        else:  # only the sparse product can sum segments
            is_only_axis = len(sizes.axes) == 1
            launch, segment_count = plan_analysis(shape, function_count, cosine_count, sizes.thread_count, is_only_axis)
        source = builder.add_launch(launch, None, source, f"table {axis}")
    launch = plan_sparse_product(2 * sizes.pairs_shape[0], width, segment_count, launch.output_size // segment_count)
    return builder.add_launch(launch, output, source, values, "analysis columns", "analysis row offsets")


def _add_synthesis(
    builder: ProgramBuilder, sizes: LayerSizes, output: str, source: str, values: str, local: LocalTerm, field: str
) -> None:
    """Append the map from the coefficients `source` to their field, plus the `local` term of `field`."""
    from fnocheck.impl.kernels.compiled.sparse_products import plan_sparse_product
    from fnocheck.impl.kernels.compiled.synthesis import plan_pointwise_terms, plan_synthesis

    _, part_count, batch_size, _ = sizes.field_shape
    width = batch_size * local.channels_out
    launch = plan_sparse_product(part_count * math.prod([axis.function_count for axis in sizes.axes]), width)
    source = builder.add_launch(launch, None, source, values, "synthesis columns", "synthesis row offsets")
    steps = list_steps(sizes.axes, part_count * width, True, is_synthesis=True)
    for axis, block_count, trailing_size in steps:
        size, function_count, cosine_count = sizes.axes[axis]
        is_last = axis == steps[-1][0]
        shape = (block_count, size, trailing_size)
        if sizes.fft_flags[axis]:
            launch = _plan_fft(shape, function_count, cosine_count, is_synthesis=True)
            source = builder.add_launch(launch, None, source, f"table {axis}")
            if not is_last:
                continue
            launch = plan_pointwise_terms(shape, sizes.thread_count, local, has_addend=True)
        else:
            launch = plan_synthesis(shape, function_count, cosine_count, sizes.thread_count, local if is_last else None)
        arrays = (f"table {axis}", "local", field, "slopes" if local.has_gelu else UNUSED)
        source = builder.add_launch(launch, output if is_last else None, source, *arrays)


def _add_lifting(
    builder: ProgramBuilder, sizes: LayerSizes, output: str | None, source: str, lifting: LocalTerm
) -> str:
    """Append the product of the lifting with the coefficients `source`."""
    from fnocheck.impl.kernels.compiled.synthesis import plan_pointwise_terms

    shape = (1, 2 * sizes.pairs_shape[0], sizes.field_shape[2] * lifting.channels_out)
    launch = plan_pointwise_terms(shape, sizes.thread_count, lifting, has_addend=False)
    return builder.add_launch(launch, output, source, UNUSED, "lifting", source, UNUSED)


def _plan_fft(shape: tuple[int, int, int], function_count: int, cosine_count: int, is_synthesis: bool) -> Launch:
    """Only a layer that needs the FFT kernel compiles it."""
    from fnocheck.impl.kernels.compiled.fft import plan_fft

    return plan_fft(shape, function_count, cosine_count, is_synthesis)
