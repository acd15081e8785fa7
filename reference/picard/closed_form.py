"""Exact Picard iterates for a polynomial F and trigonometric data with rational coefficients.

Each iterate is a finite sum of terms c exp(i k.x) t^p exp(-a t), where c is a Gaussian rational. Such sums are
polynomials in exp(i x_j), exp(-i x_j), i, t and exp(-t), so flint can multiply them.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, reduce
from operator import mul

import sympy
from flint import arb, fmpq, fmpq_mpoly, fmpq_mpoly_ctx

from ..balls import Real, compile_expression, get_context, use_precision
from ..errors import AccuracyError
from .problem import Problem, compute_fejer_weight

MAX_OPERATION_COUNT = 10**8
"""The limit on products of one-word terms, which take a few seconds in total."""

MAX_BITS = 2**14

Term = tuple[tuple[int, ...], int, int, int, fmpq]
"""(k, j, p, a, c) stands for c i^j exp(i k.x) t^p exp(-a t)."""


class NoClosedFormError(ValueError):
    """The problem is not polynomial and trigonometric, or its closed form has too many terms.

    Examples:
        >>> from fnocheck.reference import NoClosedFormError
        >>> issubclass(NoClosedFormError, ValueError)
        True
    """


@dataclass(frozen=True)
class ClosedForm:
    """The exact iterate u^(depth)(x, t) that `picard_iterate` returns.

    Attributes:
        variables: the names of the space variables.
        terms: a tuple (k, j, p, a, c) for each summand c i^j exp(i k.x) t^p exp(-a t).

    Examples:
        >>> from fnocheck.reference import Problem, parse, picard_iterate
        >>> iterate = picard_iterate(Problem(parse("1/2"), parse("u", ["u"]), depth=2))
        >>> float(iterate.evaluate([parse("0")], parse("1")))
        1.0
    """

    variables: tuple[str, ...]
    terms: tuple[Term, ...]

    @cached_property
    def expr(self) -> sympy.Expr:
        """The iterate as a sympy expression in `variables` and t."""
        time = sympy.Symbol("t")
        summands = []
        for wave, imaginary, power, decay, value in self.terms:
            phase = sum(k * sympy.Symbol(name) for k, name in zip(wave, self.variables, strict=True))
            shape = -sympy.sin(phase) if imaginary else sympy.cos(phase)
            summands.append(sympy.Rational(int(value.p), int(value.q)) * shape * time**power * sympy.exp(-decay * time))
        return sympy.Add(*summands)

    def evaluate(self, at: Sequence[sympy.Expr], time: sympy.Expr, digits: int = 30) -> Real:
        """Return the value at the point `at` and at `time`, to `digits` significant digits.

        The terms may cancel, so the precision is doubled until the enclosure of their sum is narrow enough.

        Raises:
            AccuracyError: if the value cannot be distinguished from 0 with `MAX_BITS` bits.
        """
        bits = 4 * digits + 64
        while self.terms:
            with use_precision(bits) as mp:
                point = [compile_expression(sympy.S(number), ())() for number in at]
                t = compile_expression(sympy.S(time), ())()
                decays = {a: (-a * t).exp() for a in {term[3] for term in self.terms}}
                phases = {k: sum(map(mul, k, point), arb(0)) for k in {term[0] for term in self.terms}}
                shapes = {k: (phase.cos(), -phase.sin()) for k, phase in phases.items()}
                total = sum((shapes[k][j] * decays[a] * t**p * c for k, j, p, a, c in self.terms), arb(0))
                if total.is_zero() or total.rel_accuracy_bits() >= 10 * (digits + 4) // 3:
                    return mp.mpf(total.mid())
                if bits > MAX_BITS:
                    magnitude = mp.nstr(mp.mpf(total.abs_upper()), 2)
                    raise AccuracyError(f"the value is within {magnitude} of 0, and none of its digits is known")
            bits *= 2
        return get_context(bits).zero


def picard_iterate(problem: Problem) -> ClosedForm:
    """Compute the closed form of the Picard iterate u^(depth).

    Parameters:
        problem: has a finite `depth`, a polynomial F and a trigonometric polynomial u0, with rational coefficients.

    Returns:
        The exact iterate.

    Raises:
        NoClosedFormError: if `problem` is not of that form, or needs more than `MAX_OPERATION_COUNT` operations.

    Examples:
        >>> from fnocheck.reference import Problem, parse, picard_iterate
        >>> picard_iterate(Problem(parse("1/2"), parse("u", ["u"]), depth=2)).expr
        t/2 + 1/2
    """
    if problem.depth is None:
        raise NoClosedFormError("problem.depth must be an integer for a closed form, got None")
    algebra = _TermAlgebra(problem.variables, problem.cutoff)
    linear = algebra.collect_terms(algebra.apply_semigroup(algebra.convert_expression(problem.u0, None)))
    iterate = algebra.ring.constant(0)
    for _ in range(problem.depth):
        iterate = linear + algebra.collect_terms(
            algebra.integrate_forcing(algebra.convert_expression(problem.nonlinearity, iterate))
        )
    return ClosedForm(problem.variables, tuple(algebra.iterate_terms(iterate)))


class _TermAlgebra:
    """Arithmetic on sums of `Term`s, represented as flint polynomials, with a limit on the number of operations."""

    def __init__(self, variables: tuple[str, ...], cutoff: int | None) -> None:
        self.variables = variables
        self.cutoff = cutoff
        self.operation_count = 0
        self.ring = fmpq_mpoly_ctx.get(("v", 2 * len(variables) + 3), "lex")
        *waves, unit, _, _ = self.ring.gens()
        self.relations = [unit**2 + 1, *(up * down - 1 for up, down in zip(waves[::2], waves[1::2], strict=True))]

    def convert_expression(self, expr: sympy.Expr, u: fmpq_mpoly | None) -> fmpq_mpoly:
        """Convert `expr` as a trigonometric polynomial if `u` is None, and otherwise as a polynomial in `u`."""
        if expr.is_Rational:
            return self.ring.constant(fmpq(int(expr.p), int(expr.q)))
        if expr.is_Symbol and u is not None:
            return u
        if expr.is_Add:
            return sum((self.convert_expression(part, u) for part in expr.args), self.ring.constant(0))
        if expr.is_Mul:
            return reduce(self.multiply, (self.convert_expression(part, u) for part in expr.args))
        if expr.is_Pow and expr.exp.is_Integer and expr.exp > 0:
            return reduce(self.multiply, [self.convert_expression(expr.base, u)] * int(expr.exp))
        if isinstance(expr, sympy.sin | sympy.cos) and u is None:
            weights = {str(name): weight for name, weight in expr.args[0].as_coefficients_dict().items()}
            if all(name in self.variables and weight.is_Integer for name, weight in weights.items()):
                wave = tuple(int(weights.get(name, 0)) for name in self.variables)
                odd = int(isinstance(expr, sympy.sin))
                mirror = tuple(-k for k in wave)
                return self.collect_terms(
                    iter([(wave, odd, 0, 0, fmpq(1 - 2 * odd, 2)), (mirror, odd, 0, 0, fmpq(1, 2))])
                )
        kind = "a trigonometric polynomial" if u is None else "a polynomial"
        raise NoClosedFormError(f"{expr} is not {kind} with rational coefficients")

    def multiply(self, left: fmpq_mpoly, right: fmpq_mpoly) -> fmpq_mpoly:
        word_count = max((value.height_bits() for value in left.coeffs()), default=0) // 64 + 1
        self._count_operations(len(left) * (len(right) * word_count + 20))
        return reduce(lambda product, relation: product % relation, self.relations, left * right)

    def apply_semigroup(self, initial: fmpq_mpoly) -> Iterator[Term]:
        """Yield the terms of S_N(t) u0."""
        for wave, imaginary, _, _, value in self._apply_cutoff(initial):
            yield wave, imaginary, 0, sum(k * k for k in wave), value

    def integrate_forcing(self, forcing: fmpq_mpoly) -> Iterator[Term]:
        """Yield the terms of K_N[forcing], integrated by parts.

        If a term decays at the rate of its own mode, its integral has the next power of t instead.
        """
        for wave, imaginary, power, decay, value in self._apply_cutoff(forcing):
            rate = sum(k * k for k in wave)
            if rate == decay:
                yield wave, imaginary, power + 1, rate, value / (power + 1)
                continue
            value /= rate - decay
            for lower in range(power, 0, -1):
                yield wave, imaginary, lower, decay, value
                value *= fmpq(lower, decay - rate)
            yield wave, imaginary, 0, decay, value
            yield wave, imaginary, 0, rate, -value

    def iterate_terms(self, polynomial: fmpq_mpoly) -> Iterator[Term]:
        self._count_operations(100 * len(polynomial))
        for exponents, value in polynomial.terms():
            *waves, imaginary, power, decay = map(int, exponents)
            wave = tuple(up - down for up, down in zip(waves[::2], waves[1::2], strict=True))
            yield wave, imaginary, power, decay, value

    def collect_terms(self, terms: Iterator[Term]) -> fmpq_mpoly:
        sums: dict[tuple[int, ...], fmpq] = defaultdict(fmpq)
        for wave, imaginary, power, decay, value in terms:
            self._count_operations(100)
            sums[(*(max(0, sign * k) for k in wave for sign in (1, -1)), imaginary, power, decay)] += value
        return self.ring.from_dict(sums)

    def _apply_cutoff(self, polynomial: fmpq_mpoly) -> Iterator[Term]:
        weights: dict[tuple[int, ...], Fraction] = {}
        for wave, imaginary, power, decay, value in self.iterate_terms(polynomial):
            if wave not in weights:
                weights[wave] = compute_fejer_weight(wave, self.cutoff)
            if weight := weights[wave]:
                yield wave, imaginary, power, decay, value * weight.numerator / weight.denominator

    def _count_operations(self, count: int) -> None:
        self.operation_count += count
        if self.operation_count > MAX_OPERATION_COUNT:
            raise NoClosedFormError(
                f"the closed form has too many terms: it needs over {MAX_OPERATION_COUNT} operations"
            )
