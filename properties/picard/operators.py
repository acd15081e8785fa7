"""Proposition B.1: the checks of the torus, run on every operator and cutoff with its own C_S."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import wraps
from math import prod, sqrt
from typing import Any

import numpy as np
from hypothesis import strategies as st

from fnocheck.reference.picard import bounds
from fnocheck.reference.picard.operators import FiniteVolumeOperator, OperatorConfig

from ..engine.claim import Claim, Extremal, Measurement, claim
from ..engine.measurements import Equality, Inequality, sup
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from . import agreement, cases, contraction, entropy, gradient, operator_cases, queries, rollout, stability, truncation
from .admissibility import check_suggested_horizon
from .cases import HALF, IDENTITY, PAPER, TENTH, ZERO, FieldPattern, Setting, StepCase, create_relu, extreme
from .operator_cases import ACCURATE, CONDITION, NEUMANN, create_example_settings


def _derive_operator_claim(original: Claim, name: str, citation: str, statement: str, **fields: Any) -> Claim:
    """Return `original` as picard.operators_`name`, with the subject set to the operator and the taper of each case.

    `citation` is the part of the paper that it checks, and `fields` replaces further fields of the claim.
    """

    @wraps(original.check)
    def check_on_operator(subject: BuiltInSubject, case: Any) -> Iterable[Measurement]:
        return original.check(subject.with_linear(getattr(case, "setting", case).linear), case)

    return replace(
        original,
        id=f"picard.operators_{name}",
        family=Family.OPERATORS,
        source=f"{PAPER}, Proposition B.1 and {citation}",
        statement=statement,
        hypotheses=CONDITION,
        check=check_on_operator,
        needs=(*original.needs, "with_linear"),
        effort=0.5,
        **fields,
    )


_SETTINGS = operator_cases.draw_setting(cases.NONLINEARITIES | operator_cases.FORMULAS)
_RELU_SETTINGS = operator_cases.draw_setting(cases.draw_relu())
_STEP_CASES = st.builds(StepCase, _SETTINGS, cases.FIELDS, cases.FIELDS)
_ROUGH_STEPS = tuple(
    StepCase(setting, FieldPattern("signs"), FieldPattern("noise", seed=1)) for setting in create_example_settings()
)


def _create_neumann_extreme(delta: Fraction, **changes: Any) -> Setting:
    """Return `extreme` under Neumann's condition, which preserves constants, so that the case stays extremal."""
    return extreme(delta, linear=OperatorConfig(NEUMANN), **changes)


_SMALL_NOISE = FieldPattern("noise", Fraction(1, 8))
_NEUMANN_DESCRIPTION = "Neumann, F = Lu, constant data"

check_agreement = _derive_operator_claim(
    agreement.check_agreement,
    "agreement",
    "Definition F.1",
    "On each operator and under each cutoff, the model equals the scheme summed over the oracle's eigenfunctions.",
    pinned=tuple(create_example_settings()),
    strategy=_SETTINGS,
)
check_query = _derive_operator_claim(
    queries.check_query,
    "query",
    "Section 3.3",
    "On each operator, the model equals the oracle between the nodes too, up to the boundary.",
    pinned=tuple(queries.QueryCase(setting) for setting in create_example_settings(depth=2)),
    strategy=st.builds(queries.QueryCase, _SETTINGS, cases.SEEDS),
)
check_gradient = _derive_operator_claim(
    gradient.check_gradient,
    "gradient",
    "Remark F.3",
    "On each operator, the gradients in u₀ and in the slopes give the oracle's directional derivatives.",
    pinned=tuple(
        gradient.GradientCase(setting) for setting in create_example_settings(initial=FieldPattern("noise", HALF))[::2]
    ),
    strategy=st.builds(gradient.GradientCase, _RELU_SETTINGS.map(gradient.shrink_for_gradients), cases.SEEDS),
)
check_self_map = _derive_operator_claim(
    contraction.check_self_map,
    "self_map",
    "Assumption 3.1",
    "‖𝒯[v]‖ ≤ C_S‖u₀‖ + C_S·TL‖v‖ ≤ M.",
    extremal=(Extremal(StepCase(_create_neumann_extreme(HALF)), 1.0, _NEUMANN_DESCRIPTION),),
    pinned=_ROUGH_STEPS,
    strategy=_STEP_CASES,
)
check_contraction = _derive_operator_claim(
    contraction.check_contraction,
    "contraction",
    "Assumption 3.1",
    "‖𝒯[v] − 𝒯[w]‖ ≤ C_S·TL‖v − w‖, also under de la Vallée Poussin's cutoff, where C_S > 1.",
    extremal=(
        Extremal(StepCase(_create_neumann_extreme(HALF)), 1.0, _NEUMANN_DESCRIPTION),
        Extremal(StepCase(extreme(TENTH, linear=ACCURATE, grid=(16,), cutoff=3)), 0.686, "the ratio 1/C_S for C_S > 1"),
    ),
    pinned=_ROUGH_STEPS,
    strategy=_STEP_CASES,
)
check_stability = _derive_operator_claim(
    stability.check_stability,
    "stability",
    "Proposition 3.2",
    "‖G u₀ − G v₀‖ ≤ C_S‖u₀ − v₀‖/(1 − δ), at every depth.",
    extremal=(Extremal(stability.DataPairCase(_create_neumann_extreme(TENTH, depth=12)), 0.995, _NEUMANN_DESCRIPTION),),
    pinned=tuple(stability.DataPairCase(setting, FieldPattern("signs")) for setting in create_example_settings()),
    strategy=st.builds(stability.DataPairCase, _SETTINGS, cases.FIELDS),
)
check_truncation = _derive_operator_claim(
    truncation.check_geometric_truncation,
    "truncation",
    "Lemma 4.1",
    "‖u⁽ˡ⁾ − u‖ ≤ Mδ^ℓ/(1 − δ).",
    extremal=(Extremal(_create_neumann_extreme(Fraction(1, 100), depth=1), 0.985, _NEUMANN_DESCRIPTION),),
    pinned=tuple(create_example_settings(delta=Fraction(1, 100))),
    strategy=_SETTINGS,
)
check_sensitivity = _derive_operator_claim(
    entropy.check_sensitivity,
    "entropy",
    "(58)",
    "‖u_F⁽ˡ⁾ − u_G⁽ˡ⁾‖ ≤ C_S·T(1 − δ^ℓ)/(1 − δ)·‖F − G‖, so the entropy is bounded at every depth.",
    extremal=(
        Extremal(
            entropy.NonlinearityPairCase(_create_neumann_extreme(TENTH, depth=8), create_relu(1, 1, 0, 1)),
            0.947,
            _NEUMANN_DESCRIPTION,
        ),
    ),
    pinned=tuple(entropy.NonlinearityPairCase(setting, IDENTITY) for setting in create_example_settings()),
    strategy=entropy.draw_pair_case(_RELU_SETTINGS),
)
check_rollout_bound = _derive_operator_claim(
    rollout.check_rollout_bound,
    "rollout",
    "Theorem 6.1",
    "The error on block j is at most ε Σ_{r≤j} (C_S/(1 − δ))ʳ.",
    extremal=(
        Extremal(
            replace(
                rollout.CONSTANT_OFFSET_CASE,
                setting=replace(rollout.CONSTANT_OFFSET_CASE.setting, linear=OperatorConfig(NEUMANN)),
            ),
            0.985,
            _NEUMANN_DESCRIPTION,
            label="block 5",
        ),
    ),
    pinned=tuple(
        rollout.RolloutCase(setting, create_relu(1, -1), 2)
        for setting in create_example_settings(delta=Fraction(1, 100), initial=_SMALL_NOISE)[::2]
    ),
    strategy=rollout.draw_rollout_case(_RELU_SETTINGS),
)
check_cuda_agreement = replace(
    check_agreement,
    id="picard.cuda_operators",
    statement="On CUDA the model equals the oracle on each operator and under each cutoff.",
    cuda=True,
)

_IMPULSE_SETTINGS = operator_cases.draw_setting(st.just(IDENTITY), depth=1)


@claim(
    id="picard.operators_norm",
    family=Family.OPERATORS,
    kind="agreement",
    source=f"{PAPER}, Proposition B.1, (15) and (18)",
    statement="The C_S that the model computes is the oracle's supremum over time of the largest absolute row sum, to "
    "nine decimals, and it bounds the model's own responses to unit impulses.",
    hypotheses=CONDITION,
    needs=("compute_semigroup_norm", "picard_batch", "with_linear"),
    pinned=tuple(create_example_settings(depth=1)),
    strategy=_IMPULSE_SETTINGS,
    effort=0.5,
)
def check_semigroup_norm(subject: BuiltInSubject, case: Setting) -> Iterator[Inequality | Equality]:
    subject = subject.with_linear(case.linear)
    point_count = prod(case.grid)
    actual_norm = subject.compute_semigroup_norm(case.grid, float(case.horizon), case.cutoff)
    yield Inequality("C_S", abs(actual_norm - case.scheme.spectrum.compute_max_norm(case.horizon)), 1e-9 * case.norm)
    amplitude = sup(FieldPattern().create_values((1,), case.radius))
    responses = subject.picard_batch(amplitude * np.eye(point_count).reshape(-1, *case.grid), *case.get_arguments())
    max_row_sum = sup(np.abs(responses).sum(axis=0)) / amplitude
    tolerance = 1e-9 + sqrt(point_count) * case.step_rounding(subject, 1)
    yield Equality("C_S bounds the responses", max_row_sum <= actual_norm + tolerance, True)


@dataclass(frozen=True)
class MarginCase:
    """R is the largest radius that (17) allows, times 1 + `excess`."""

    setting: Setting
    excess: Fraction


_MARGINS = (Fraction(1, 1000), -Fraction(1, 1000))


@claim(
    id="picard.operators_refusals",
    family=Family.OPERATORS,
    kind="identity",
    source=f"{PAPER}, Proposition B.1, (17) and Appendix E",
    statement="The model runs if and only if C_S·R + C_S·TLM ≤ M. So a short enough T exists if and only if M > C_S·R.",
    hypotheses="R is 0.1% above or below the limit.",
    needs=("get_picard_rejection", "with_linear"),
    pinned=tuple(MarginCase(setting, excess) for setting in create_example_settings() for excess in _MARGINS),
    strategy=st.builds(MarginCase, _IMPULSE_SETTINGS, st.sampled_from(_MARGINS)),
    precision="any",
)
def check_regime_validation(subject: BuiltInSubject, case: MarginCase) -> Iterator[Equality]:
    setting = case.setting
    rho = case.setting.nonlinearity
    regime = float(setting.radius * (1 + case.excess)), float(rho.bound), float(rho.lipschitz), float(setting.horizon)
    rejection = subject.with_linear(setting.linear).get_picard_rejection(*regime, setting.cutoff, setting.grid)
    yield Equality("accepted", rejection is None, case.excess < 0)
    if case.excess > 0 and setting.delta >= TENTH:  # for a smaller delta, the rounding of C_S exceeds the tolerance
        max_horizon = (1 / setting.norm - setting.radius * (1 + case.excess) / rho.bound) / rho.lipschitz
        yield from check_suggested_horizon(rejection, max_horizon, setting.horizon)


@dataclass(frozen=True)
class PotentialPairCase:
    """Two potentials c >= 0 under Neumann's condition, with no cutoff."""

    step: StepCase
    first: tuple[Fraction, ...]
    second: tuple[Fraction, ...]


_POTENTIALS = st.tuples(*[cases.draw_fraction(0, 16, 4)] * 3)


@claim(
    id="picard.operators_potential",
    family=Family.OPERATORS,
    kind="bound",
    source=f"{PAPER}, Appendix B, corrected",
    statement="For potentials c, c′ ≥ 0 the Picard maps differ by at most T(R + δM/2)‖c − c′‖. So a class of "
    "potentials that is compact in the sup norm has finite entropy.",
    hypotheses="Condition (12), Neumann's boundary condition, and no cutoff.",
    needs=("apply_picard_map", "with_linear"),
    extremal=(
        Extremal(
            PotentialPairCase(StepCase(extreme(HALF)), (ZERO,), (Fraction(1, 100),)),
            0.998,
            "constant data, c = 0, c′ = 1/100",
        ),
    ),
    strategy=st.builds(
        PotentialPairCase, st.builds(StepCase, cases.settings(cutoffs=(3,)), cases.FIELDS), _POTENTIALS, _POTENTIALS
    ),
    effort=0.5,
)
def check_potential_sensitivity(subject: BuiltInSubject, case: PotentialPairCase) -> Iterator[Inequality]:
    base = case.step.setting
    images = []
    tolerance = 0.0
    for values in (case.first, case.second):
        linear = OperatorConfig(FiniteVolumeOperator(ends=(ZERO, ZERO), potential=values), "sharp")
        setting = replace(base, linear=linear, cutoff=base.grid[0] - 1)
        images.append(setting.apply_map(subject.with_linear(linear), base.u0, case.step.v))
        tolerance += setting.step_rounding(subject, float(base.nonlinearity.bound))
    distance = max(abs(a - b) for a, b in zip(case.first, case.second, strict=True))
    sensitivity = bounds.compute_potential_sensitivity(base.radius, base.nonlinearity.bound, base.delta, base.horizon)
    yield Inequality("‖𝒯_c[v] − 𝒯_c′[v]‖", sup(images[0] - images[1]), sensitivity * distance, tolerance)
