"""Rates of convergence of the Picard FNO: in depth, in the cutoff and in the time step."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache
from itertools import product
from math import log

import numpy as np
import sympy

from fnocheck.reference import Problem, parse, picard_iterate
from fnocheck.reference.picard.nonlinearities import Polynomial
from fnocheck.reference.picard.problem import VARIABLES

from ..engine.claim import claim
from ..engine.measurements import Array, sup
from ..engine.rates import Series
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from .cases import ALLEN_CAHN, CONDITION, FISHER, HALF, PAPER, FieldPattern, Setting, extreme
from .truncation import measure_truncation_error


@dataclass(frozen=True)
class DepthRateCase:
    """Each Picard step multiplies the error by `factor` if `sharp`, and otherwise by at most `factor`."""

    label: str
    setting: Setting
    factor: Fraction
    sharp: bool = False


@claim(
    id="picard.rate_depth",
    family=Family.RATES,
    kind="rate",
    source=f"{PAPER}, Lemma 4.1",
    statement="The truncation error falls at least like δ^ℓ. With one time step and F = Lu it falls exactly like "
    "(δ/2)^ℓ.",
    hypotheses=f"{CONDITION} Errors are against the oracle's discrete fixed point, at depths 1 to 12.",
    needs=("picard", "etd2"),
    pinned=(
        DepthRateCase("F = Lu, δ = 0.9", extreme(Fraction(9, 10)), Fraction(9, 10)),
        DepthRateCase(
            "Allen-Cahn, d = 2, δ = 1/2",
            Setting(grid=(5, 6), cutoff=2, nonlinearity=ALLEN_CAHN, initial=FieldPattern("ramp")),
            HALF,
        ),
        DepthRateCase("F = Lu, δ = 1/2, one time step", extreme(HALF, steps=1), HALF / 2, sharp=True),
    ),
    precision="float64",
)
def check_depth_rate(subject: BuiltInSubject, case: DepthRateCase) -> Iterator[Series]:
    depths = range(1, 13)
    yield Series(
        label=case.label,
        variable="depth ℓ",
        sizes=depths,
        errors=[measure_truncation_error(subject, replace(case.setting, depth=depth)) for depth in depths],
        theory=log(case.factor),
        margin=0.01 if case.sharp else 0,
        sharp=case.sharp,
        geometric=True,
        floor=case.setting.rounding(subject, sup(case.setting.u0)),
    )


_PROBE_COUNT = 4
"""Errors are measured on a subgrid with this many points per axis, which every grid of these cases contains."""


@dataclass(frozen=True)
class SmoothCase:
    """Trigonometric data with |u0| <= 1/2 and a polynomial F. The iterates up to T = 1/8 have a closed form."""

    u0: str
    nonlinearity: Polynomial
    dim: int = 1

    def create_setting(self, cutoff: int, point_count: int, steps: int, depth: int = 3) -> Setting:
        rho = self.nonlinearity
        return Setting(
            grid=(point_count,) * self.dim,
            cutoff=cutoff,
            steps=steps,
            depth=depth,
            delta=rho.lipschitz / 8,
            nonlinearity=rho,
        )

    def compute_final_values(self, subject: BuiltInSubject, setting: Setting) -> Array:
        """Return the subject's u(T) on the subgrid of `_PROBE_COUNT` points per axis."""
        u0 = _compile_initial_data(self)(*np.indices(setting.grid) * (2 * np.pi / setting.grid[0]))
        subgrid = (slice(None, None, setting.grid[0] // _PROBE_COUNT),) * self.dim
        return np.asarray(setting.run(subject, u0)[-1][subgrid])


@lru_cache
def _compile_initial_data(case: SmoothCase) -> np.ufunc:
    sampler: np.ufunc = sympy.lambdify(sympy.symbols(VARIABLES[: case.dim]), parse(case.u0, VARIABLES), "numpy")
    return sampler


@lru_cache
def compute_exact_iterate(case: SmoothCase, cutoff: int | None, depth: int) -> Array:
    """Return the continuous iterate at T = 1/8 on the subgrid, from its closed form."""
    iterate = picard_iterate(Problem(parse(case.u0, VARIABLES), case.nonlinearity.expr, case.dim, cutoff, depth))
    points = product([2 * sympy.pi * j / _PROBE_COUNT for j in range(_PROBE_COUNT)], repeat=case.dim)
    values = [float(iterate.evaluate(point, sympy.Rational(1, 8), 17)) for point in points]
    return np.reshape(values, (_PROBE_COUNT,) * case.dim)


_CASE_1D = SmoothCase("1/8 + cos(x)/4 - sin(2*x)/8", FISHER)
_CASE_2D = SmoothCase("1/8 + cos(x)/4 + sin(x - y)/8", FISHER, dim=2)


@claim(
    id="picard.rate_cutoff",
    family=Family.RATES,
    kind="rate",
    source=f"{PAPER}, Theorem 7.2 and (36)",
    statement="On smooth data the error against the iterate without cutoff falls exactly like 1/(N+1), which is the "
    "saturation rate of Fejér means. So does the error of the Duhamel term alone.",
    hypotheses=f"{CONDITION} Errors are at t = T, against the closed form. The fit starts at N + 1 = 16d: the "
    "cutoff has a factor for each axis, and each adds a term in 1/(N+1)².",
    needs=("picard", "etd2"),
    pinned=(_CASE_1D, _CASE_2D),
    precision="float64",
)
def check_cutoff_rate(subject: BuiltInSubject, case: SmoothCase) -> Iterator[Series]:
    sizes = (4, 8, 16, 32, 64, 128, 256) if case.dim == 1 else (4, 8, 16, 32, 48, 64, 96, 128)
    iterate_errors = []
    duhamel_errors = []
    for size in sizes:
        setting = case.create_setting(size - 1, 2 * size, steps=16)
        error = case.compute_final_values(subject, setting) - compute_exact_iterate(case, None, 3)
        iterate_errors.append(sup(error))
        linear_term = case.compute_final_values(subject, replace(setting, depth=1))
        duhamel_errors.append(sup(error - linear_term + compute_exact_iterate(case, None, 1)))
    for label, errors in (("iterate", iterate_errors), ("Duhamel term", duhamel_errors)):
        yield Series(
            label=f"{label}, d = {case.dim}",
            variable="N + 1",
            sizes=sizes,
            errors=errors,
            theory=-1,
            margin=0.1,
            sharp=True,
            floor=setting.rounding(subject, 1),
            asymptotic_from=16 * case.dim,
        )


@claim(
    id="picard.rate_time_step",
    family=Family.RATES,
    kind="rate",
    source=f"{PAPER}, Remark F.3",
    statement="The error against the continuous iterate with the same cutoff falls exactly like h².",
    hypotheses=f"{CONDITION} N = 4 on a grid that does not alias F(u). Errors are at t = T, against the closed form. "
    "The fit starts where h|k|² ≤ 1 for every mode.",
    needs=("picard", "etd2"),
    pinned=(replace(_CASE_1D, nonlinearity=ALLEN_CAHN), _CASE_1D, _CASE_2D),
    precision="float64",
)
def check_time_step_rate(subject: BuiltInSubject, case: SmoothCase) -> Iterator[Series]:
    cutoff = 4
    step_counts = (1, 2, 4, 8, 16, 32, 64, 128)
    settings = [case.create_setting(cutoff, 20, steps) for steps in step_counts]
    expected = compute_exact_iterate(case, cutoff, 3)
    yield Series(
        label=f"F = {case.nonlinearity.expr}, d = {case.dim}",
        variable="time steps",
        sizes=step_counts,
        errors=[sup(case.compute_final_values(subject, setting) - expected) for setting in settings],
        theory=-2,
        margin=0.1,
        sharp=True,
        floor=settings[-1].rounding(subject, 1),
        asymptotic_from=float(settings[0].horizon * case.dim * cutoff**2),
    )
