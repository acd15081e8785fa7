"""The array operations of the solver's time steps, with the fastest implementation for each size and device."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial

import numpy as np
import torch
from torch import Tensor

from ..kernels.compiled.rules import ANALYSIS_RULE, SYNTHESIS_RULE, Rule, Stage, StageKind, get_stage_rule
from ..kernels.method import sum_prime_factors
from ..kernels.modes import is_plain_cpu_tensor
from ..kernels.selection import is_numba_disabled
from .basis import Basis
from .full_basis import TorusBasis, analyse_values, get_mode_shape, resize_spectrum, synthesise_spectrum
from .matrix_transform import MAX_MATRIX_POINTS, MatrixTransform
from .reaction_tracing import Instruction, run_instructions, trace_polynomial
from .reactions import Entrywise, Reaction, Varying, apply_reaction

MIN_COMPILED_VALUES = 2**10
"""A smaller batch is solved in milliseconds without the compiled kernels, which take half a second to load."""

MAX_COMPILED_FACTOR_SUM = 256
"""The limit on the sum of the grid's prime factors above 5. The kernels' time per value is proportional to it."""

MAX_COMPILED_POINTS = 2**15
"""The limit on the points of an axis. It bounds the scratch memory of a thread."""

Transform = Callable[[Tensor], Tensor]
_TermFunction = Callable[[Sequence[Tensor]], Tensor]

ReactionBinder = Callable[[float], Entrywise]
"""Returns F at a fraction of the current step."""

BoundRule = Callable[[Sequence[Tensor], ReactionBinder], list[Tensor]]
"""Maps the inputs of a rule to the result of each stage. It does not modify them."""

Weights = Sequence[Tensor | None]
"""The contiguous weights of each stage of a rule, (terms, *weighted modes), or None if it has a single term."""


@dataclass(frozen=True)
class TracedReaction:
    """An entrywise F as the `instructions` of its arithmetic, and as a `program` that evaluates it inside a kernel."""

    instructions: list[Instruction]
    program: Tensor

    def __call__(self, u: Tensor) -> Tensor:
        return run_instructions(self.instructions, u)


class SpectralOperations:
    """Operations on coefficients, (*batch, *mode_shape), in torch."""

    def __init__(self, synthesise: Transform, analyse: Transform, mode_shape: tuple[int, ...]) -> None:
        self.synthesise = synthesise
        self.analyse = analyse
        self._mode_count = math.prod(mode_shape)

    def select_weighted_modes(self, table: Tensor) -> Tensor:
        """Return the part of `table`, (*mode_shape), whose modes `bind_rule` needs weights for."""
        return table

    def bind_rule(self, rule: Rule, weights: Weights, reaction: Reaction) -> BoundRule:
        """Return a function that runs `rule`. Its `ReactionBinder` must evaluate `reaction`."""
        return partial(self._run_stages, rule, list(map(self._bind_stage, rule.stages, weights)))

    def _run_stages(
        self, rule: Rule, functions: list[_TermFunction], inputs: Sequence[Tensor], bind_reaction: ReactionBinder
    ) -> list[Tensor]:
        arrays = list(inputs)
        for stage, function in zip(rule.stages, functions, strict=True):
            result = function([arrays[index] for index in stage.terms])
            if stage.kind == StageKind.FORCING:
                result = apply_reaction(bind_reaction(stage.step_fraction), result)
                result = self.analyse(result)
            arrays.append(result)
        return arrays[len(inputs) :]

    def _bind_stage(self, stage: Stage, weights: Tensor | None) -> _TermFunction:
        """Return the function of the terms of `stage`. For a forcing, it returns the values to which F is applied."""
        if weights is None:
            return lambda terms: self.synthesise(terms[0])
        if stage.kind == StageKind.NORMS:
            return partial(self._compare_norms, weights)
        combine = self._bind_sum(weights)
        return combine if stage.kind == StageKind.SUM else lambda terms: self.synthesise(combine(terms))

    def _bind_sum(self, weights: Tensor) -> _TermFunction:
        return partial(_sum_products, weights.unbind())

    def _compare_norms(self, matrix: Tensor, terms: Sequence[Tensor]) -> Tensor:
        sums = (_sum_products(row.unbind(), terms).view(-1, self._mode_count) for row in matrix)
        first, second = (torch.linalg.vecdot(total, total) for total in sums)
        return torch.sub(first, second)


def _sum_products(weights: Sequence[Tensor], terms: Sequence[Tensor]) -> Tensor:
    total = weights[0] * terms[0]
    for weight, term in zip(weights[1:], terms[1:], strict=True):
        total.addcmul_(weight, term)
    return total


class _SmallSums(SpectralOperations):
    """The same for a small batch on the CPU, where the norms take fewer and faster calls in NumPy."""

    def _compare_norms(self, matrix: Tensor, terms: Sequence[Tensor]) -> Tensor:
        stacked_terms = np.array([term.numpy() for term in terms]).reshape(len(terms), -1, self._mode_count)
        sums = matrix.numpy() @ stacked_terms.swapaxes(0, 1)
        squares = np.vecdot(sums, sums)
        return torch.from_numpy(squares[:, 0] - squares[:, 1])


class _CompiledSums(SpectralOperations):
    """The same with kernels for the sums, on the CPU. They need contiguous coefficients."""

    def _bind_sum(self, weights: Tensor) -> _TermFunction:
        from fnocheck.impl.kernels.compiled.combinations import combine_terms

        return partial(combine_terms, weights)

    def _compare_norms(self, matrix: Tensor, terms: Sequence[Tensor]) -> Tensor:
        from fnocheck.impl.kernels.compiled.combinations import compare_norms

        return compare_norms(matrix, terms, self._mode_count)


class _CompiledTransforms(SpectralOperations):
    """The same on a torus. One kernel computes a stage up to F or, for a `TracedReaction`, an entire rule."""

    def __init__(self, batch_shape: tuple[int, ...], grid: tuple[int, ...]) -> None:
        self._shapes = (batch_shape, get_mode_shape(grid), grid)
        super().__init__(self._synthesise_state, self._analyse_values, self._shapes[1])

    def select_weighted_modes(self, table: Tensor) -> Tensor:
        """The eigenvalues are even in each wavenumber."""
        return table[tuple(slice(size // 2 + 1) for size in table.shape[:-1])]

    def bind_rule(self, rule: Rule, weights: Weights, reaction: Reaction) -> BoundRule:
        if not isinstance(reaction, TracedReaction):
            return super().bind_rule(rule, weights, reaction)
        run_rule = _bind_kernel(rule, self._shapes, weights, reaction.program)
        return lambda inputs, _: run_rule(inputs)

    def _bind_stage(self, stage: Stage, weights: Tensor | None) -> _TermFunction:
        kind = StageKind.SYNTHESIS if stage.kind == StageKind.FORCING else stage.kind
        run_rule = _bind_kernel(get_stage_rule(kind, len(stage.terms)), self._shapes, [weights])
        return lambda terms: run_rule(terms)[0]

    def _synthesise_state(self, state: Tensor) -> Tensor:
        return _bind_kernel(SYNTHESIS_RULE, self._shapes)([state])[0]

    def _analyse_values(self, values: Tensor) -> Tensor:
        if type(values) is not Tensor or not (values.is_cpu and values.is_contiguous()) or values.is_neg():
            values = torch.empty(values.shape, dtype=torch.float64, device="cpu").copy_(values)
        return self._run_analysis([values])[0]

    @cached_property
    def _run_analysis(self) -> Callable[..., list[Tensor]]:
        return _bind_kernel(ANALYSIS_RULE, self._shapes)


def _bind_kernel(
    rule: Rule, shapes: tuple[tuple[int, ...], ...], weights: Weights = (None,), program: Tensor | None = None
) -> Callable[..., list[Tensor]]:
    """`shapes` are those of the batch, the modes and the grid."""
    from fnocheck.impl.kernels.compiled.fourier_stages import BoundStages

    return BoundStages(rule, shapes, weights, program)


def trace_reaction(basis: Basis, reaction: Reaction, u0: Tensor) -> Reaction:
    """Return `reaction`, as a `TracedReaction` if it is a polynomial and the solver uses kernels for `u0`."""
    if isinstance(reaction, Varying) or not isinstance(basis, TorusBasis) or not should_use_kernels(basis, u0):
        return reaction
    from fnocheck.impl.kernels.compiled.entrywise import encode_program

    instructions = trace_polynomial(reaction, len(basis.grid))
    return reaction if instructions is None else TracedReaction(instructions, encode_program(instructions))


def is_fused(reaction: Reaction, grid: tuple[int, ...]) -> bool:
    """Return whether one kernel evaluates `reaction` and both transforms on `grid`."""
    return isinstance(reaction, TracedReaction) and _has_fast_kernel(grid)


def select_operations(basis: Basis, like: Tensor, grid: tuple[int, ...]) -> SpectralOperations:
    """Return the operations for the batch and the device of `like`. On a torus, `grid` may be a coarser one."""
    batch_shape = tuple(like.shape[: -len(grid)])
    is_compiled = should_use_kernels(basis, like)
    is_small = is_plain_cpu_tensor(like) and math.prod(batch_shape + basis.grid) < MIN_COMPILED_VALUES
    operations_type = _CompiledSums if is_compiled else _SmallSums if is_small else SpectralOperations
    if not isinstance(basis, TorusBasis):
        return operations_type(basis.synthesise, lambda values: basis.analyse(values).contiguous(), basis.mask.shape)
    mode_shape = get_mode_shape(grid)
    if is_compiled and _has_fast_kernel(grid):
        return _CompiledTransforms(batch_shape, grid)
    if is_small and max(grid) <= MAX_MATRIX_POINTS:
        transform = MatrixTransform(batch_shape, grid)
        return operations_type(transform.synthesise, transform.analyse, mode_shape)
    return operations_type(partial(synthesise_spectrum, grid=grid), partial(analyse_values, grid=grid), mode_shape)


def synthesise_states(basis: Basis, coefficients: Tensor, out: Tensor) -> Tensor:
    """Write the values of `coefficients`, which on a torus may have the layout of a coarser grid, to `out`.

    Their first axis is time, and `out` is contiguous. The kernels avoid the padding and the transform of its zeros.
    """
    grid = basis.grid
    if not isinstance(basis, TorusBasis):
        return out.copy_(basis.synthesise(coefficients))
    batch_shape = tuple(coefficients.shape[: -len(grid)])
    mode_shape = tuple(coefficients.shape[-len(grid) :])
    if should_use_kernels(basis, coefficients[0]) and _has_fast_kernel(grid):
        return _bind_kernel(SYNTHESIS_RULE, (batch_shape, mode_shape, grid))([coefficients.contiguous()], out)[0]
    return out.copy_(basis.synthesise(resize_spectrum(coefficients, grid)))


def should_use_kernels(basis: Basis, like: Tensor) -> bool:
    """Return whether the solver uses compiled kernels for the batch of `like`, (*batch, *grid) or (*batch, *modes)."""
    return (
        like.shape[: -len(basis.grid)].numel() * math.prod(basis.grid) >= MIN_COMPILED_VALUES
        and is_plain_cpu_tensor(like)
        and not is_numba_disabled()
    )


@lru_cache(maxsize=256)
def _has_fast_kernel(grid: tuple[int, ...]) -> bool:
    factor_sum = sum_prime_factors(math.prod(grid), min_prime=7)
    return factor_sum <= MAX_COMPILED_FACTOR_SUM and max(grid) <= MAX_COMPILED_POINTS
