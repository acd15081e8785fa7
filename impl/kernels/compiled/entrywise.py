"""An interpreter of entrywise programs in float64, whose only instruction is a b + c.

An operand is an integer, which is the index of a register, or a float, which is a constant. Register 0 holds the input,
and instruction i writes register i + 1.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .jit import advance_pointer, inline_function
from .vectors import DOUBLE_LANE_COUNT as LANE_COUNT
from .vectors import load_vector, store_vector

_OPERAND_SIZE = LANE_COUNT + 1

_REGISTER_LENGTH = 64
"""The number of vectors that an instruction processes at a time, so that the registers stay in the first cache."""

_REGISTER_SIZE = _REGISTER_LENGTH * LANE_COUNT


def encode_program(instructions: Sequence[Sequence[int | float]]) -> Tensor:
    """Return (instructions, 3, `_OPERAND_SIZE`). An operand is its register, or -1 and a vector of its constant."""
    rows = []
    for index, (left, right, addend) in enumerate(instructions):
        for operand in (left, right, addend):
            if isinstance(operand, int) and not 0 <= operand <= index:
                raise ValueError(f"instruction {index} may read the registers 0 to {index}, got {operand}")
            rows.append([operand if isinstance(operand, int) else -1, *[operand] * LANE_COUNT])
    return torch.tensor(rows, dtype=torch.float64, device="cpu").view(-1, 3, _OPERAND_SIZE)


def count_register_values(instruction_count: int) -> int:
    """Return the size of the scratch memory of `run_program`."""
    return instruction_count * _REGISTER_SIZE


@inline_function
def _locate_operand(program: Any, index: int, values: Any, registers: Any) -> Any:
    """Return the address of operand `index`, and the stride of its vectors."""
    register = int(program[index * _OPERAND_SIZE])
    if register < 0:
        return advance_pointer(program, index * _OPERAND_SIZE + 1), 0
    return advance_pointer(registers, (register - 1) * _REGISTER_SIZE) if register else values, LANE_COUNT


@inline_function
def run_program(program: Any, instruction_count: int, panel: Any, vector_count: int, registers: Any) -> None:
    """Replace the `vector_count` vectors of `panel` with the program's result. `registers` is scratch memory."""
    for start in range(0, vector_count, _REGISTER_LENGTH):
        values = advance_pointer(panel, start * LANE_COUNT)
        for instruction in range(instruction_count):
            left, left_stride = _locate_operand(program, 3 * instruction, values, registers)
            right, right_stride = _locate_operand(program, 3 * instruction + 1, values, registers)
            addend, addend_stride = _locate_operand(program, 3 * instruction + 2, values, registers)
            is_last = instruction == instruction_count - 1
            result = values if is_last else advance_pointer(registers, instruction * _REGISTER_SIZE)
            for index in range(min(_REGISTER_LENGTH, vector_count - start)):
                left_vector = load_vector(left, index * left_stride, LANE_COUNT)
                product = left_vector * load_vector(right, index * right_stride, LANE_COUNT)
                total = product + load_vector(addend, index * addend_stride, LANE_COUNT)
                store_vector(total, result, index * LANE_COUNT, LANE_COUNT)
