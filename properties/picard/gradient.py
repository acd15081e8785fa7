"""Backpropagation through the Picard FNO against finite differences of the oracle."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache

import numpy as np
import sympy
from hypothesis import strategies as st

from fnocheck.reference.picard.nonlinearities import PiecewiseLinear, Polynomial, Sine

from ..engine.claim import claim
from ..engine.measurements import Array, Inequality, checked, sup
from ..engine.rounding import count_summation_roundings, get_unit_roundoff
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from . import cases, oracles
from .cases import ALLEN_CAHN, CONDITION, FISHER, HALF, ONE, PAPER, ZIGZAG, FieldPattern, Setting


@dataclass(frozen=True)
class GradientCase:
    """A setting, and the seed of the cotangent and of the directions in u0 and in the slopes."""

    setting: Setting
    seed: int = 0

    @property
    def cotangent(self) -> Array:
        return FieldPattern("noise", seed=self.seed).create_values(self.setting.shape, ONE)

    def create_direction(self, shape: tuple[int, ...]) -> Array:
        return FieldPattern("noise", seed=self.seed // 2 + 1).create_values(shape, ONE)


@lru_cache(maxsize=2048)
def _compute_derivatives(case: GradientCase) -> dict[str, float]:
    """Return the oracle's derivative of sum(cotangent * output) along the direction in "u0" and in "slopes"."""
    setting = case.setting
    rho = case.setting.nonlinearity
    perturbations = {"u0": (case.create_direction(setting.grid), sympy.S.Zero)}
    if isinstance(rho, PiecewiseLinear):
        slopes = tuple(map(Fraction, case.create_direction((len(rho.slopes),))))
        perturbations["slopes"] = np.zeros(setting.grid), PiecewiseLinear(slopes, rho.bound).expr
    derivatives = {}
    for name, (du0, dF) in perturbations.items():
        tangent = setting.scheme.compute_derivative(setting.u0, du0, rho.expr, dF, setting.depth)
        derivatives[name] = float((tangent * case.cotangent).sum())
    return derivatives


def _bound_slope_error(setting: Setting, rounding_error: float) -> float:
    """Bound the change of F' between an exact iterate and a computed one that is within `rounding_error` of it.

    The slope of a ReLU network is exact unless an iterate is that close to a kink, where either slope is valid.
    """
    rho = setting.nonlinearity
    if isinstance(rho, PiecewiseLinear):
        inputs = oracles.compute_iterates(setting)[:-1]
        slope_jumps = [
            abs(jump) for knot, jump in rho.kinks if (np.abs(inputs - float(knot)) <= rounding_error + 2.0**-60).any()
        ]
        return float(max(slope_jumps, default=0))
    curvature = rho.lipschitz * (len(rho.coefficients) / rho.bound if isinstance(rho, Polynomial) else 1)
    return float(curvature) * rounding_error


def shrink_for_gradients(setting: Setting) -> Setting:
    """Reduce T and u0 so that (17) holds with 4/3 of F's Lipschitz constant, which the subject uses for gradients."""
    initial = replace(setting.initial, size=setting.initial.size / 2)
    return replace(setting, delta=min(setting.delta, HALF / setting.norm), initial=initial)


_HALF_NOISE = FieldPattern("noise", HALF, 3)


@claim(
    id="picard.gradient",
    family=Family.AGREEMENT,
    kind="agreement",
    source=f"{PAPER}, Remark F.3",
    statement="On every code path, the gradients in u₀ and in the slopes of ρ give the oracle's directional "
    "derivatives, up to rounding.",
    hypotheses=f"{CONDITION} An iterate within rounding of a kink of ρ may take either slope.",
    needs=("compute_picard_gradients", "get_code_paths"),
    pinned=(
        GradientCase(
            Setting(grid=(9,), cutoff=4, depth=3, delta=cases.TENTH, nonlinearity=ZIGZAG, initial=_HALF_NOISE)
        ),
        GradientCase(Setting(grid=(8,), cutoff=2, steps=5, depth=4, nonlinearity=ALLEN_CAHN, initial=_HALF_NOISE)),
        GradientCase(
            Setting(grid=(5, 6), cutoff=2, steps=3, depth=3, nonlinearity=ZIGZAG, initial=FieldPattern("ramp", HALF))
        ),
        GradientCase(Setting(grid=(3, 4, 3), steps=2, depth=3, nonlinearity=Sine(ONE), initial=_HALF_NOISE)),
    ),
    strategy=st.builds(GradientCase, cases.settings(depth=4).map(shrink_for_gradients), cases.SEEDS),
    effort=0.5,
)
def check_gradient(subject: BuiltInSubject, case: GradientCase) -> Iterator[Inequality]:
    setting = case.setting
    expected = _compute_derivatives(case)
    cotangent = case.cotangent
    rho = setting.nonlinearity
    horizon = float(setting.horizon)
    growth = setting.growth
    amplitude = sup(setting.u0)
    rounding_error = setting.rounding(subject, amplitude)
    # The derivative solves the same Volterra equation as an iterate does, with these data and this forcing.
    sources = {"u0": 1.0, "slopes": horizon * growth * amplitude}
    relative_tolerance = setting.rounding(subject, 1.0) + growth**2 * horizon * _bound_slope_error(
        setting, rounding_error
    )
    shapes = {"u0": setting.grid, "slopes": (len(rho.slopes) if isinstance(rho, PiecewiseLinear) else 0,)}
    cotangent_norm = float(np.abs(cotangent).sum())
    for path_name, path in subject.get_code_paths().items():
        gradients = path.compute_picard_gradients(setting.u0, *setting.get_arguments(), cotangent)
        for name, expected_derivative in expected.items():
            gradient = checked(gradients[name], shapes[name])
            actual_derivative = float((gradient * case.create_direction(shapes[name])).sum())
            tolerance = sources[name] * relative_tolerance
            if name == "slopes":  # their forcing is a rounded iterate, and their gradient a sum over all points
                tolerance += growth * (
                    horizon * rounding_error
                    + sources[name] * get_unit_roundoff(subject) * count_summation_roundings(cotangent.size)
                )
            error = abs(actual_derivative - expected_derivative)
            yield Inequality(f"along {name}, by {path_name}", error, cotangent_norm * tolerance)


check_cuda_gradient = replace(
    check_gradient,
    id="picard.cuda_gradient",
    statement="On CUDA the gradients give the oracle's directional derivatives, also at 2¹³ points.",
    pinned=(
        *check_gradient.pinned,
        GradientCase(Setting(grid=(2**13,), cutoff=2, steps=1, nonlinearity=FISHER, initial=_HALF_NOISE)),
    ),
    cuda=True,
)
