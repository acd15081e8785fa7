"""The solvers on smooth data, where a large batch takes its steps on coarser grids than that of the data."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from math import ceil, prod, sqrt

import numpy as np

from fnocheck.reference.picard.exponential_rules import ExponentialRule
from fnocheck.reference.picard.fft_scheme import FourierModes
from fnocheck.reference.picard.nonlinearities import PiecewiseLinear, Polynomial
from fnocheck.reference.picard.operators import SECTION_7, Scaling

from ..engine.claim import claim
from ..engine.measurements import Array, Inequality, compare_output
from ..engine.rounding import count_summation_roundings, get_unit_roundoff
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from .batch_cases import create_noise
from .cases import ONE, PAPER, ZERO

MIN_COARSENED_VALUES = 2**13
MAX_CHUNK_VALUES = 2**18


def _create_cubic(growth: int) -> Polynomial:
    return Polynomial((Fraction(growth), ZERO, -ONE))


_ALLEN_CAHN = _create_cubic(1)
_WEAK_DIFFUSION = Fraction(1, 10**9)


@dataclass(frozen=True)
class SmoothCase:
    """An equation up to T = 1. Sample i is amplitudes[i] times the wave of wavevectors[i], plus its square / 4.

    The subject solves the samples once alone, and once repeated to a batch of at least `value_count` values. At the
    default count, it uses coarser grids although they save no time. At any other count, it decides for itself.

    Attributes:
        ripple: the amplitude of cos(200 x), which is added to every sample.
        is_localised: whether each sample is multiplied by a power of its wave that is nearly 0 on half of the domain.
    """

    grid: tuple[int, ...]
    wavevectors: tuple[tuple[int, ...], ...]
    amplitudes: tuple[float, ...] = (0.5, -0.25)
    diffusion: Fraction = ONE
    reaction: Polynomial | PiecewiseLinear = _ALLEN_CAHN
    steps: int = 12
    value_count: int = MIN_COARSENED_VALUES
    ripple: float = 0
    is_localised: bool = False

    @cached_property
    def modes(self) -> FourierModes:
        return FourierModes(SECTION_7, self.grid, scaling=Scaling(diffusion=self.diffusion))

    @cached_property
    def u0(self) -> Array:
        angles = 2 * np.pi * np.moveaxis(np.indices(self.grid), 0, -1) / self.grid
        waves = [np.cos(angles @ wavevector + 1) for wavevector in self.wavevectors]
        samples = [size * (wave + wave**2 / 4) for size, wave in zip(self.amplitudes, waves, strict=True)]
        windows = ((1 + np.array(waves)) / 2) ** (8 * self.is_localised)
        return np.asarray(windows * samples + self.ripple * np.cos(200 * angles[..., 0]))

    def create_rule(self, steps: int) -> ExponentialRule:
        modes = self.modes
        return ExponentialRule(
            modes.eigenvalues, lambda _, state: modes.transform(self.reaction(modes.invert(state))), 1, steps
        )


@claim(
    id="picard.coarse_grids",
    family=Family.AGREEMENT,
    kind="agreement",
    source=f"{PAPER}, (11)",
    statement="For a large batch, the solvers evaluate F on coarser grids while the spectrum allows it. "
    "In each sample, `integrate` differs from Krogstad's rule on the full grid by at most a quarter of the error of "
    "the time steps, and `evolve` from its own result for a smaller batch by at most that error. This also holds above "
    "2¹⁸ values, where `evolve` splits the batch.",
    hypotheses="The spectra narrow, widen, have gaps, or fill one axis, and the samples differ in scale. F is cubic, "
    "or has a kink. The error of the time steps is measured as the change when they double.",
    needs=("run_solver", "run_multistep", "with_linear", "with_coarse_grids"),
    pinned=(
        SmoothCase((127,), ((1,), (2,)), steps=40),
        # The high modes decay before the final time, but `integrate` also returns the earlier steps.
        SmoothCase((128,), ((1,), (1,)), (0.5, 0.5), steps=40),
        SmoothCase((45, 44), ((1, -1), (-1, 0)), amplitudes=(0.1, 0.05)),
        SmoothCase((33, 3, 20), ((1, 0, 0), (-1, 1, 0)), amplitudes=(0.1, 0.05), steps=7),
        SmoothCase((16, 48), ((3, 0), (1, 0)), diffusion=Fraction(1, 64), steps=7),
        SmoothCase((128,), ((1,), (20,)), (0.5, 1e-20), Fraction(1, 100), _create_cubic(0)),
        SmoothCase((256,), ((1,), (2,)), diffusion=Fraction(1, 100), steps=24),
        # The batch is large enough that each change to a coarser grid saves time.
        SmoothCase((256,), ((1,), (1,)), (1.5, 1.5), Fraction(1, 4), steps=40, value_count=2**16),
        SmoothCase((127,), ((1,), (2,)), steps=2, value_count=MAX_CHUNK_VALUES + 1),
        # The harmonics are negligible after the first step, and then grow. A coarse grid aliases them onto low modes.
        SmoothCase((256,), ((8,), (8,)), (1e-9, 2e-9), Fraction(1, 1000), _create_cubic(19), steps=40),
        # The ripple exceeds the error of the steps: at once, or after it has grown where u is near 0.
        SmoothCase((512,), ((1,), (1,)), (0.1, 0.2), _WEAK_DIFFUSION, _create_cubic(0), ripple=1e-8),
        SmoothCase(
            (1024,), ((1,), (1,)), (1, 2), _WEAK_DIFFUSION, _create_cubic(12), 60, ripple=1e-8, is_localised=True
        ),
        # Only the nodes next to the maximum of the first sample are beyond the kink at u = 1/2.
        SmoothCase((1024,), ((1,), (1,)), (0.40001, 0.2), _WEAK_DIFFUSION, PiecewiseLinear((ZERO, ZERO, ZERO, ONE))),
    ),
    precision="float64",
)
def check_coarse_grids(subject: BuiltInSubject, case: SmoothCase) -> Iterator[Inequality]:
    modes = case.modes
    u0 = case.u0
    dim = len(case.grid)
    subject = subject.with_linear(SECTION_7, modes.scaling)
    fractions = np.abs(create_noise((len(u0), 4, 1 + dim), 2))
    x, t = fractions[..., 1:], fractions[..., 0]
    rule = case.create_rule(case.steps)
    states, stages = rule.run_krogstad(modes.transform(u0))
    expected_nodes = modes.invert(states.swapaxes(0, 1))
    expected_queries = modes.evaluate(rule.interpolate(states, stages, t), x)
    refined_states, _ = case.create_rule(2 * case.steps).run_krogstad(states[0])
    node_errors = _compute_sample_norms(modes.invert(refined_states[::2].swapaxes(0, 1)) - expected_nodes)
    expected_final, refined_final = (
        subject.run_multistep(dim, u0, case.reaction, 1.0, steps=steps) for steps in (case.steps, 2 * case.steps)
    )

    solver = subject.with_coarse_grids() if case.value_count == MIN_COARSENED_VALUES else subject
    sample_indices = np.tile(np.arange(len(u0)), ceil(case.value_count / u0.size))
    batch = u0[sample_indices]
    nodes, queries = solver.run_solver(
        dim, batch, x[sample_indices], t[sample_indices], case.reaction, 1.0, steps=case.steps
    )
    final = solver.run_multistep(dim, batch, case.reaction, 1.0, steps=case.steps)
    rounding_count = 2 * (8 * sum(map(count_summation_roundings, case.grid)) + 4 * case.steps + 16)
    rounding = (
        get_unit_roundoff(subject) * rounding_count * sqrt(prod(case.grid)) * _compute_sample_norms(expected_nodes)
    )
    for label, actual, expected, allowed_errors in (
        ("at the nodes", nodes, expected_nodes, node_errors / 4),
        ("between the nodes", queries, expected_queries, node_errors / 4),
        ("u(T) alone", final, expected_final, _compute_sample_norms(refined_final - expected_final)),
    ):
        tolerances = (rounding + allowed_errors)[sample_indices]
        yield compare_output(label, actual.T / tolerances, expected[sample_indices].T / tolerances, 1)


def _compute_sample_norms(values: Array) -> Array:
    return np.asarray(np.abs(values).reshape(len(values), -1).max(axis=1))
