"""A numba type for a few float32 or float64 values, with which a kernel keeps its sums in SIMD registers.

LLVM maps the type to the registers of the host; numba's automatic vectorisation would store such sums to memory. The
operators +, -, * and / accept a vector and a vector or a scalar, and a product may fuse with a sum. Each intrinsic
returns its signature, and a function that emits its instructions.
"""

import operator
from collections.abc import Callable
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANE_COUNT = 16
"""The number of float32 values in a vector."""

DOUBLE_LANE_COUNT = 4
"""The number of float64 values in a vector. With more, the elements of an FFT's stage exceed AVX2's registers."""

_INT32 = ir.IntType(32)


class _VectorType(types.Type):
    def __init__(self, dtype: Any, llvm_type: Any) -> None:
        super().__init__(f"{dtype}_vector")
        self.dtype = dtype
        self.llvm_type = llvm_type


register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm_type))

_VECTOR_TYPES = {
    types.float32: _VectorType(types.float32, ir.VectorType(ir.FloatType(), LANE_COUNT)),
    types.float64: _VectorType(types.float64, ir.VectorType(ir.DoubleType(), DOUBLE_LANE_COUNT)),
}


def _find_vector_type(*operand_types: Any) -> Any:
    """Return the vector type among `operand_types`, or None unless there is exactly one."""
    vector_types = {kind for kind in operand_types if isinstance(kind, _VectorType)}
    return vector_types.pop() if len(vector_types) == 1 else None


def _define_operator(function: Any, instruction: str) -> None:
    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return getattr(builder, instruction)(*_to_vectors(context, builder, signature, operands), flags=["contract"])

    type_callable(function)(lambda _: lambda left, right: _find_vector_type(left, right))
    for operand_types in product([_VectorType, types.Number], repeat=2):
        if _VectorType in operand_types:
            lower_builtin(function, *operand_types)(emit)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@intrinsic
def get_lane_count(_: Any, pointer: Any) -> Any:
    """Return the number of values in a vector with the dtype of `pointer`."""
    lane_count = _VECTOR_TYPES[pointer.dtype].llvm_type.count
    return types.int64(pointer), lambda *_: ir.IntType(64)(lane_count)


@intrinsic
def create_zeros(_: Any, pointer: Any) -> Any:
    """Return a vector of zeros with the dtype of `pointer`."""
    kind = _VECTOR_TYPES[pointer.dtype]
    return kind(pointer), lambda *_: kind.llvm_type(None)


@intrinsic
def load_vector(_: Any, pointer: Any, offset: Any, count: Any) -> Any:
    """Read `count` values, but at most one vector, from `pointer[offset]` on. The other lanes are 0."""
    kind = _VECTOR_TYPES[pointer.dtype]

    def emit(_: Any, builder: Any, __: Any, operands: Any) -> Any:
        lanes = _locate_lanes(builder, kind, *operands)
        return _call_llvm(builder, "masked.load.{}.p0", kind, kind.llvm_type, *lanes, kind.llvm_type(None))

    return kind(pointer, types.int64, types.int64), emit


@intrinsic
def store_vector(_: Any, vector: Any, pointer: Any, offset: Any, count: Any) -> Any:
    """Write the first `count` lanes of `vector`, or all of them, from `pointer[offset]` on."""
    kind = _VECTOR_TYPES[pointer.dtype]

    def emit(_: Any, builder: Any, __: Any, operands: Any) -> None:
        vector, _, _, count = operands
        address, *lanes = _locate_lanes(builder, kind, *operands[1:])
        is_full = builder.icmp_signed(">=", count, count.type(vector.type.count))
        with builder.if_else(is_full, likely=True) as (full, partial):
            with full:  # a masked store is slow on AMD processors
                builder.store(vector, address, align=4)
            with partial:
                _call_llvm(builder, "masked.store.{}.p0", kind, ir.VoidType(), vector, address, *lanes)

    return types.void(kind, pointer, types.int64, types.int64), emit


@intrinsic
def prefetch_line(_: Any, pointer: Any, offset: Any) -> Any:
    """Start to load the cache line of `pointer[offset]`, which may lie outside every array."""

    def emit(_: Any, builder: Any, __: Any, operands: Any) -> None:
        arguments = [builder.gep(operands[0], operands[1:]), _INT32(0), _INT32(2), _INT32(1)]
        function_type = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0"), arguments)

    return types.void(pointer, types.int64), emit


@intrinsic
def compute_magnitude(_: Any, vector: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, operands: Any) -> Any:
        return _call_llvm(builder, "fabs.{}", vector, vector.llvm_type, *operands)

    return vector(vector), emit


@intrinsic
def select_if_less(_: Any, left: Any, right: Any, if_less: Any, otherwise: Any) -> Any:
    """Return `if_less` in the lanes where `left` < `right`, and `otherwise` in the others, such as those with a NaN."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        left, right, *choices = _to_vectors(context, builder, signature, operands)
        return builder.select(builder.fcmp_ordered("<", left, right), *choices)

    return _find_vector_type(left, right, if_less, otherwise)(left, right, if_less, otherwise), emit


@intrinsic
def shift_into_exponent(_: Any, vector: Any) -> Any:
    """Return the float32 numbers whose sign and exponent bits are the nine lowest bits of `vector`."""
    kind = _VECTOR_TYPES[types.float32]
    integers = ir.VectorType(_INT32, LANE_COUNT)

    def emit(_: Any, builder: Any, __: Any, operands: Any) -> Any:
        return builder.bitcast(builder.shl(builder.bitcast(operands[0], integers), integers(23)), kind.llvm_type)

    return kind(kind), emit


def define_permutation(list_lanes: Callable[[int], list[int]]) -> Any:
    """Return a function that maps a pair of vectors to the pair with their lanes `list_lanes(lane_count)`."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        lane_count = operands[0].type.count
        lanes = list_lanes(lane_count)
        indices = map(ir.VectorType(_INT32, lane_count), (lanes[:lane_count], lanes[lane_count:]))
        halves = [builder.shuffle_vector(*operands, half) for half in indices]
        return context.make_tuple(builder, signature.return_type, halves)

    return intrinsic(lambda _, first, second: (types.UniTuple(first, 2)(first, first), emit))


deinterleave_lanes = define_permutation(lambda count: [2 * lane + part for part in range(2) for lane in range(count)])
interleave_lanes = define_permutation(lambda count: [part * count + lane for lane in range(count) for part in range(2)])


def _locate_lanes(builder: Any, kind: Any, pointer: Any, offset: Any, count: Any) -> tuple[Any, Any, Any]:
    """Return the address, the alignment and the mask of a load or a store."""
    lane_count = kind.llvm_type.count
    address = builder.bitcast(builder.gep(pointer, [offset]), kind.llvm_type.as_pointer())
    counts = _broadcast_scalar(builder, builder.trunc(count, _INT32), lane_count)
    return address, _INT32(4), builder.icmp_signed("<", counts.type(list(range(lane_count))), counts)


def _to_vectors(context: Any, builder: Any, signature: Any, operands: Any) -> list[Any]:
    result = signature.return_type
    return [
        value
        if kind == result
        else _broadcast_scalar(builder, context.cast(builder, value, kind, result.dtype), result.llvm_type.count)
        for value, kind in zip(operands, signature.args, strict=True)
    ]


def _broadcast_scalar(builder: Any, scalar: Any, lane_count: int) -> Any:
    zeros = ir.VectorType(scalar.type, lane_count)(None)
    first_lanes = ir.VectorType(_INT32, lane_count)(None)
    return builder.shuffle_vector(builder.insert_element(zeros, scalar, _INT32(0)), zeros, first_lanes)


def _call_llvm(builder: Any, name_template: str, kind: Any, return_type: Any, *operands: Any) -> Any:
    """Call the LLVM intrinsic for vectors of `kind`, whose suffix replaces the braces in `name_template`."""
    name = "llvm." + name_template.format(f"v{kind.llvm_type.count}f{kind.dtype.bitwidth}")
    function_type = ir.FunctionType(return_type, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), operands)
