"""Settings on the operators of Appendix B, under each cutoff. Each satisfies condition (17) by construction."""

from dataclasses import replace
from fractions import Fraction
from typing import Any, get_args

from hypothesis import strategies as st

from fnocheck.reference.picard.nonlinearities import Formula, Nonlinearity
from fnocheck.reference.picard.operators import (
    BoxLaplacian,
    FiniteVolumeOperator,
    OperatorConfig,
    Taper,
    TorusLaplacian,
)

from . import cases
from .cases import HALF, NOISE, ONE, THREE, ZERO, ZIGZAG, Setting

CONDITION = (
    "Condition (17) with the oracle's C_S, so that δ = C_S·TL < 1. Every operator of Appendix B is pinned, and more "
    "are drawn, under the Fejér, de la Vallée Poussin and sharp cutoffs."
)


NEUMANN = BoxLaplacian((THREE,), dirichlet=False)
ACCURATE = OperatorConfig(taper="vallee-poussin")
DIRICHLET_BOX = OperatorConfig(BoxLaplacian((THREE, Fraction(2), Fraction(5)), dirichlet=True))
NEUMANN_BOX = OperatorConfig(BoxLaplacian((Fraction(2), Fraction(5), THREE), dirichlet=False))

ROBIN = FiniteVolumeOperator(ends=(ONE, Fraction(1, 4)))
SINGULAR = FiniteVolumeOperator(singularities=((Fraction(9, 8), -ONE, HALF),))
DELTA = FiniteVolumeOperator(deltas=((Fraction(9, 8), Fraction(5)),))
ROUGH = FiniteVolumeOperator(
    ends=(ZERO, None), diffusion=(Fraction(1, 10), Fraction(10), ONE), potential=(ZERO, Fraction(2))
)

_THREE_DELTAS = FiniteVolumeOperator(
    ends=(ONE, None), deltas=((Fraction(1, 8), ONE), (Fraction(1, 4), THREE), (Fraction(5, 8), ONE))
)

EXAMPLES: tuple[tuple[OperatorConfig, tuple[int, ...], int], ...] = (
    (ACCURATE, (12,), 5),
    (ACCURATE, (7, 8), 3),
    (OperatorConfig(BoxLaplacian((THREE,), dirichlet=True)), (7,), 5),
    (OperatorConfig(NEUMANN, "vallee-poussin"), (6,), 5),
    (OperatorConfig(BoxLaplacian((ONE, THREE), dirichlet=True), "vallee-poussin"), (4, 5), 3),
    (OperatorConfig(BoxLaplacian((THREE, Fraction(2)), dirichlet=False)), (5, 3), 2),
    (OperatorConfig(ROBIN, "vallee-poussin"), (7,), 4),
    (OperatorConfig(SINGULAR, "sharp"), (6,), 5),
    (OperatorConfig(FiniteVolumeOperator(singularities=((Fraction(9, 8), THREE, Fraction(1, 4)),))), (5,), 4),
    (OperatorConfig(FiniteVolumeOperator(potential=(-THREE,))), (5,), 3),
    (OperatorConfig(DELTA), (6,), 4),
    (OperatorConfig(_THREE_DELTAS), (4,), 3),
    (OperatorConfig(ROUGH, "sharp"), (7,), 6),
    (OperatorConfig(FiniteVolumeOperator(ends=(ZERO, ZERO)), "sharp", HALF), (5,), 4),
    (OperatorConfig(BoxLaplacian((THREE,), dirichlet=True), order=ONE), (6,), 4),
    (OperatorConfig(order=Fraction(4)), (16,), 7),
)
"""Each row has an operator with its taper, a grid and the cutoff N."""

FORMULAS = st.sampled_from(
    [Formula("tanh(u)", ONE), Formula("exp(u) - 1", THREE), Formula("-abs(u)**(1/2)*u", Fraction(3, 2))]
)
"""The nonlinearities that `cases.NONLINEARITIES` lacks."""


def apply_operator(setting: Setting, linear: OperatorConfig, grid: tuple[int, ...], cutoff: int) -> Setting:
    """Return `setting` on this operator and grid, with T halved until C_S TL <= 19/20, so that (17) allows R > 0."""
    setting = replace(setting, linear=linear, grid=grid, cutoff=cutoff)
    while setting.contraction > Fraction(19, 20):
        setting = replace(setting, delta=setting.delta / 2)
    return setting


def create_example_settings(**changes: Any) -> list[Setting]:
    """Return a setting on each of `EXAMPLES`, all of which have C_S < 5/2. `changes` replaces its fields."""
    base = replace(Setting(steps=3, depth=3, delta=Fraction(1, 5), nonlinearity=ZIGZAG, initial=NOISE), **changes)
    return [replace(base, linear=linear, grid=grid, cutoff=cutoff) for linear, grid, cutoff in EXAMPLES]


_LENGTHS = st.sampled_from([THREE, ONE, Fraction(7)])
_BOUNDARY_CONDITIONS = st.sampled_from([None, ZERO, ONE, Fraction(1, 8), Fraction(20)])
_INTERIOR_POINTS = cases.draw_fraction(1, 23, 8)


def _draw_tuple(values: st.SearchStrategy[Any], min_size: int) -> st.SearchStrategy[tuple[Any, ...]]:
    return st.lists(values, min_size=min_size, max_size=min_size + 2).map(tuple)


@st.composite
def draw_geometry(draw: st.DrawFn) -> tuple[OperatorConfig, tuple[int, ...], int]:
    """Draw an operator with its taper, a grid and a cutoff that the grid resolves."""
    operator_class = draw(st.sampled_from([FiniteVolumeOperator, BoxLaplacian, TorusLaplacian]))
    order = Fraction(draw(st.sampled_from([4, 4, 2, 1, 8])), 2)
    dim = draw(st.integers(1, 2)) if order == 2 and operator_class is not FiniteVolumeOperator else 1
    cutoff = draw(st.integers(1, 6 // dim))
    operator = OperatorConfig().operator
    if operator_class is BoxLaplacian:
        operator = BoxLaplacian(tuple(draw(_LENGTHS) for _ in range(dim)), draw(st.booleans()))
    elif operator_class is FiniteVolumeOperator:
        strengths = cases.draw_fraction(-8 if order == 2 else 0, 16, 4)  # other powers need A >= 0
        operator = FiniteVolumeOperator(
            ends=(draw(_BOUNDARY_CONDITIONS), draw(_BOUNDARY_CONDITIONS)),
            diffusion=draw(_draw_tuple(st.sampled_from([ONE, Fraction(1, 10), Fraction(10)]), 1)),
            potential=draw(_draw_tuple(strengths, 1)),
            singularities=draw(_draw_tuple(st.tuples(_INTERIOR_POINTS, strengths, cases.draw_fraction(1, 3, 4)), 0)),
            deltas=draw(_draw_tuple(st.tuples(_INTERIOR_POINTS, cases.draw_fraction(1, 20, 4)), 0)),
        )
    min_point_count = 2 * cutoff + 1 if operator_class is TorusLaplacian else cutoff + 1
    grid = tuple(min_point_count + draw(st.integers(0, 2)) for _ in range(dim))
    return OperatorConfig(operator, draw(st.sampled_from(get_args(Taper))), order), grid, cutoff


def draw_setting(nonlinearity: st.SearchStrategy[Nonlinearity], depth: int = 6) -> st.SearchStrategy[Setting]:
    bases = cases.settings(nonlinearity, depth, cutoffs=(1,))
    return st.builds(lambda base, geometry: apply_operator(base, *geometry), bases, draw_geometry())
