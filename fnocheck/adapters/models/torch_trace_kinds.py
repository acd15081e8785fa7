"""Describes an ATen operation in the framework-neutral terms of a graph's `Node`."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import torch
from torch import Tensor

from ...core.graph import AxisMap, NodeKind

Arguments = Mapping[str, Any]
"""The arguments of an operation, by the names in its schema."""

_NAMES_BY_KIND = {
    NodeKind.FFT: "_fft_r2c _fft_c2r _fft_c2c",
    NodeKind.MATMUL: "mm bmm mv addmm addmv baddbmm _linear_pointwise",
    NodeKind.RESHAPE: "view _unsafe_view _reshape_alias squeeze unsqueeze",
    NodeKind.COPY: "permute transpose t expand clone copy _to_copy neg _neg_view _conj conj_physical _conj_physical",
    NodeKind.REORDER: "flip roll rot90",
    NodeKind.COMPLEX: "view_as_real view_as_complex complex",
    NodeKind.SLICE: "slice select split split_with_sizes unsafe_split unbind diagonal",
    NodeKind.GATHER: "index _unsafe_index index_select gather",
    NodeKind.PAD: "constant_pad_nd " + " ".join(f"{a}_pad{d}d" for a in ("reflection", "replication") for d in "123"),
    NodeKind.CONCATENATE: "cat stack repeat",
    NodeKind.SCATTER: "index_put _index_put_impl index_add index_copy index_fill scatter scatter_add slice_scatter "
    "select_scatter masked_scatter",
    NodeKind.ADD: "add sub rsub where",
    NodeKind.MULTIPLY: "mul addcmul masked_fill",
    NodeKind.DIVIDE: "div",
    NodeKind.SUM: "sum mean",
    NodeKind.CONVOLUTION: "convolution _convolution avg_pool2d avg_pool3d max_pool2d_with_indices "
    "max_pool3d_with_indices",
    NodeKind.ELEMENTWISE: "gelu hardswish hardsigmoid hardtanh leaky_relu elu celu mish softplus softshrink hardshrink "
    "threshold _prelu_kernel log_sigmoid_forward rrelu_with_noise glu polar",
    NodeKind.STATISTIC: "native_layer_norm native_group_norm native_batch_norm _native_batch_norm_legit "
    "_native_batch_norm_legit_no_training cudnn_batch_norm _fused_rms_norm _softmax _log_softmax var std var_mean "
    "std_mean amax amin max min linalg_vector_norm logsumexp",
}
_KINDS = {name: kind for kind, names in _NAMES_BY_KIND.items() for name in names.split()}
_EMBEDDING_BAG_SUM = 0


def get_base_name(function: Any) -> str:
    """Return the name of an operation without its overload and without the suffix of an in-place variant."""
    return str(function.overloadpacket.__name__).removesuffix("_")


def describe_operation(
    function: Any, arguments: Arguments, operands: Sequence[Tensor], result: Tensor
) -> dict[str, Any]:
    """Return the fields `kind`, `axis_maps`, `axes`, `steps` and `offsets` of the node of `result`."""
    name = get_base_name(function)
    kind = _KINDS.get(name, NodeKind.ELEMENTWISE if torch.Tag.pointwise in function.tags else NodeKind.OTHER)
    if "upsample_" in name or "adaptive_" in name:
        kind = NodeKind.RESAMPLE
    elif name.startswith("_embedding_bag") and arguments.get("mode", 0) == _EMBEDDING_BAG_SUM:
        kind = NodeKind.GATHER  # a weighted sum of selected rows is linear in those rows
    fields: dict[str, Any] = {"kind": kind, "axis_maps": _find_axis_maps(name, kind, arguments, operands, result)}
    rank = result.ndim
    if kind is NodeKind.FFT:
        fields["axes"] = tuple(axis % rank for axis in arguments["dim"])
    elif kind is NodeKind.PAD:
        widths = arguments.get("pad") or arguments.get("padding") or ()
        fields["offsets"] = {rank - 1 - position: width for position, width in enumerate(widths[::2])}
    elif name == "slice":
        axis = arguments.get("dim", 0) % rank
        start = slice(arguments.get("start"), None).indices(operands[0].shape[axis])[0]
        fields |= {"offsets": {axis: -start}, "steps": {axis: Fraction(arguments.get("step", 1))}}
    elif kind is NodeKind.CONVOLUTION:
        fields |= _describe_convolution(name, arguments, rank)
    return fields


def match_strides(part: Tensor, whole: Tensor) -> AxisMap:
    """Map each axis of `part` to the axis of `whole` with the same stride in memory."""
    axes = {stride * whole.element_size(): axis for axis, stride in enumerate(whole.stride()) if whole.shape[axis] > 1}
    return tuple(
        axes.get(stride * part.element_size()) if size > 1 else None
        for stride, size in zip(part.stride(), part.shape, strict=True)
    )


def _describe_convolution(name: str, arguments: Arguments, rank: int) -> dict[str, Any]:
    is_pooling = "pool" in name
    dim = int(name.partition("pool")[2][0]) if is_pooling else rank - 2
    kernel_sizes = list(arguments["kernel_size"] if is_pooling else arguments["weight"].shape[2:]) * dim
    strides = list(arguments.get("stride") or kernel_sizes) * dim  # One number stands for all axes.
    exponent = -1 if arguments.get("transposed") else 1
    axes = range(rank - dim, rank)
    return {
        "axes": tuple(axis for axis, size in zip(axes, kernel_sizes, strict=False) if size > 1),
        "steps": {axis: Fraction(stride) ** exponent for axis, stride in zip(axes, strides, strict=False)},
    }


def _find_axis_maps(
    name: str, kind: NodeKind, arguments: Arguments, operands: Sequence[Tensor], result: Tensor
) -> tuple[AxisMap, ...]:
    if kind is NodeKind.MATMUL:
        return _map_product_axes(name, operands, result.ndim)
    if name == "stack":
        new_axis = arguments.get("dim", 0) % result.ndim
        return (tuple(axis for axis in range(result.ndim) if axis != new_axis),) * len(operands)
    unmapped: list[AxisMap] = [(None,) * operand.ndim for operand in operands]
    if kind is NodeKind.SCATTER:
        identity = tuple(range(result.ndim))
        written = identity if len(operands) > 1 and operands[-1].ndim == result.ndim else unmapped[-1]
        return (identity, *unmapped[1:-1], written)[: len(operands)]
    first_map = _map_first_operand(name, kind, arguments, operands[0], result) if operands else None
    if kind is NodeKind.GATHER and len(operands) == 2 and operands[1].shape == result.shape[: operands[1].ndim]:
        unmapped[1] = tuple(range(operands[1].ndim))  # A look-up in a table is a pointwise function of the indices.
    return () if first_map is None else (first_map, *unmapped[1:])


def _map_first_operand(name: str, kind: NodeKind, arguments: Arguments, x: Tensor, result: Tensor) -> AxisMap | None:
    """Return the axis map of `x`, or None if all operands broadcast. No axis of another operand reaches the result."""
    axes = list(range(x.ndim))
    if not axes:
        return None
    if name == "permute":
        return tuple([axis % x.ndim for axis in arguments["dims"]].index(axis) for axis in axes)
    if name in ("transpose", "t") or (name == "rot90" and arguments.get("k", 1) % 2):
        default_dims = (0, 1) if name == "rot90" else (arguments.get("dim0", 0), arguments.get("dim1", -1))
        first, second = arguments.get("dims", default_dims)
        axes[first], axes[second] = axes[second], axes[first]
        return tuple(axes)
    if name in ("view_as_real", "view_as_complex"):
        return tuple(axis if axis < result.ndim else None for axis in axes)
    if name == "diagonal":
        return match_strides(x, result)
    if name in ("index", "_unsafe_index"):
        return _map_indexed_axes(arguments["indices"], x.ndim, result.ndim)
    if "convolution" in name:
        return (0, None, *axes[2:])
    if kind is NodeKind.GATHER or "batch_norm" in name or "group_norm" in name:
        return tuple(axes) if result.ndim == x.ndim else (None,) * x.ndim
    if kind in (NodeKind.SLICE, NodeKind.SUM, NodeKind.STATISTIC) and result.ndim < x.ndim:
        dim = arguments.get("dim", 0 if name == "unbind" else None)
        removed_axes = {axis % x.ndim for axis in ([dim] if isinstance(dim, int) else dim or axes)}
        kept_axes = [axis for axis in axes if axis not in removed_axes]
        return tuple(kept_axes.index(axis) if axis in kept_axes else None for axis in axes)
    return None


def _map_product_axes(name: str, operands: Sequence[Tensor], rank: int) -> tuple[AxisMap, ...]:
    addend_maps = [tuple(range(rank - operand.ndim, rank)) for operand in operands[:-2]]
    if name.endswith("mv"):
        return (*addend_maps, (0, None), (None,))
    right_map = (rank - 1, None) if name == "_linear_pointwise" else (*range(rank - 2), None, rank - 1)
    return (*addend_maps, (*range(rank - 1), None), right_map)


def _map_indexed_axes(indices: Sequence[Tensor | None], rank: int, result_rank: int) -> AxisMap:
    """Follow NumPy's rule: the axes of the indices replace adjacent indexed axes, and otherwise come first."""
    indexed_axes: list[int] = []
    axis = 0
    for index in indices:
        axis_count = index.ndim if index is not None and index.dtype == torch.bool else 1
        if index is not None:
            indexed_axes += range(axis, axis + axis_count)
        axis += axis_count
    index_rank = result_rank - rank + len(indexed_axes)
    is_adjacent = indexed_axes[-1] - indexed_axes[0] < len(indexed_axes)
    start = indexed_axes[0] if is_adjacent else 0
    new_axes = range(start, start + index_rank)
    other_axes = (axis for axis in range(result_rank) if axis not in new_axes)
    mesh_axes = dict(zip(indexed_axes, new_axes, strict=True)) if index_rank == len(indexed_axes) else {}
    return tuple(mesh_axes.get(axis) if axis in indexed_axes else next(other_axes) for axis in range(rank))
