"""Records the arithmetic of a polynomial F, so that a compiled kernel can evaluate it between two transforms.

The record keeps F's own order of operations. Expanding it into coefficients would lose digits, as in (u - 1000)^3.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ..kernels.modes import suspend_compilation
from .reactions import Entrywise

MAX_INSTRUCTION_COUNT = 32

Operand = int | float
"""An integer is the index of a register, and a float is a constant."""

Instruction = tuple[Operand, Operand, Operand]
"""The operands of a b + c. Register 0 holds u, instruction i writes register i + 1, and the last one is F(u)."""


class _Recorder(TorchFunctionMode):
    """Records the torch calls that depend on `u`. At a call that is not in `_RULES` it raises, before running it."""

    def __init__(self, u: Tensor) -> None:
        super().__init__()
        self.instructions: list[Instruction] = []
        self.is_complete = True
        self._tensors = [u]  # keeps each id in `_registers` unique
        self._registers = {id(u): 0}

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        was_complete, self.is_complete = self.is_complete, False  # F may catch the exception
        rule = _RULES[func]
        operands = list(map(self.get_operand, args))
        options = {name: self._get_constant(kwargs[name]) for name in kwargs}
        register = rule(self.emit, *operands, **options) if int in map(type, operands) else None
        result = func(*args, **kwargs)
        if register is not None:
            self._tensors.append(result)
            self._registers[id(result)] = register
        self.is_complete = was_complete
        return result

    def get_operand(self, value: Any) -> Operand:
        return self._registers[id(value)] if id(value) in self._registers else self._get_constant(value)

    def emit(self, left: Operand, right: Operand, addend: Operand = 0.0) -> int:
        """Append an instruction, and return the register of its result."""
        if len(self.instructions) == MAX_INSTRUCTION_COUNT:
            raise ValueError(f"F has more than {MAX_INSTRUCTION_COUNT} operations")
        self.instructions.append((left, right, addend))
        return len(self.instructions)

    @staticmethod
    def _get_constant(value: Any) -> float:
        is_real_scalar = isinstance(value, Tensor) and value.ndim == 0 and not value.is_complex()
        if not (is_real_scalar or isinstance(value, int | float)):
            raise TypeError(f"expected a real scalar, got {type(value).__name__}")
        return float(value.detach() if is_real_scalar else value)


def _emit_power(emit: Callable[..., int], base: Operand, exponent: Operand) -> int:
    if not (isinstance(exponent, float) and exponent.is_integer() and exponent >= 1):
        raise ValueError(f"the exponent must be a positive integer, got {exponent}")
    power = emit(base, 1.0 if exponent == 1 else base)
    for _ in range(2, int(exponent)):
        power = emit(power, base)
    return power


def _emit_quotient(emit: Callable[..., int], dividend: Operand, divisor: Operand) -> int:
    if not (isinstance(divisor, float) and 2**-1000 < abs(divisor) < 2**1000):
        raise ValueError("the divisor must be a constant whose reciprocal is a normal number")
    return emit(dividend, 1 / divisor)


_RULES_BY_NAMES: dict[str, Callable[..., int]] = {
    "add __add__ __radd__": lambda emit, left, right, *, alpha=1.0: emit(right, alpha, left),
    "sub __sub__": lambda emit, left, right, *, alpha=1.0: emit(right, -alpha, left),
    "__rsub__": lambda emit, right, left: emit(right, -1.0, left),
    "mul __mul__ __rmul__": lambda emit, left, right: emit(left, right),
    "addcmul": lambda emit, addend, left, right, *, value=1.0: emit(emit(left, right), value, addend),
    "neg __neg__": lambda emit, operand: emit(operand, -1.0),
    "square": lambda emit, operand: emit(operand, operand),
    "pow __pow__": _emit_power,
    "div __truediv__": _emit_quotient,
    "zeros_like": lambda emit, _: emit(0.0, 0.0),
    "ones_like": lambda emit, _: emit(1.0, 1.0),
}

_RULES = {
    getattr(owner, name): rule
    for names, rule in _RULES_BY_NAMES.items()
    for name in names.split()
    for owner in (torch, Tensor)
    if hasattr(owner, name)
}


def trace_polynomial(reaction: Entrywise, dim: int) -> list[Instruction] | None:
    """Return the instructions of `reaction`, or None unless it applies only `_RULES` to u and to real scalars.

    It is also None if two calls differ, as they do for random coefficients.
    """
    instructions = _record_call(reaction, dim)
    return instructions if instructions and repr(instructions) == repr(_record_call(reaction, dim)) else None


def run_instructions(instructions: Sequence[Instruction], u: Tensor) -> Tensor:
    """Return F(`u`) for the `instructions` of F."""
    registers = [u]
    for instruction in instructions:
        left, right, addend = (registers[operand] if isinstance(operand, int) else operand for operand in instruction)
        product = torch.as_tensor(left * right, dtype=u.dtype, device=u.device)
        registers.append(product + addend if isinstance(addend, Tensor) or addend else product)
    return registers[-1]


def _record_call(reaction: Entrywise, dim: int) -> list[Instruction] | None:
    u = torch.zeros([1] * (dim + 1), dtype=torch.float64)
    recorder = _Recorder(u)
    try:
        with suspend_compilation(), recorder:
            result = reaction(u)
        register = recorder.get_operand(result)
        if register != len(recorder.instructions) or register == 0:
            recorder.emit(register, 1.0)
    except Exception:  # the solver then calls F itself, which raises again if the fault is its own
        return None
    return recorder.instructions if recorder.is_complete and isinstance(register, int) else None
