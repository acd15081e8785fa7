"""Training, which replaces the exact minimiser of Theorem 7.4: its steps, and the risk that it reaches."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction

from hypothesis import strategies as st

from fnocheck.reference import optimisers
from fnocheck.reference.picard import bounds, fourier_bounds
from fnocheck.reference.picard.nonlinearities import Nonlinearity, Sine
from fnocheck.reference.picard.sobolev import Ball

from ..engine.claim import Extremal, claim
from ..engine.measurements import Equality, Inequality
from ..engine.rounding import get_unit_roundoff
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from . import cases
from .cases import ONE, PAPER, Setting
from .operator_cases import ACCURATE


@dataclass(frozen=True)
class QuadraticCase:
    """Every batch has the loss (w - target)^2, so the order of the batches does not matter."""

    target: Fraction
    rate: Fraction
    epochs: int
    batches: int


@claim(
    id="picard.optimiser",
    family=Family.AGREEMENT,
    kind="agreement",
    source=f"{PAPER}, beyond Section 3.3",
    statement="The trainer takes the steps of Adam, with a rate that falls to 0 along a cosine.",
    hypotheses="The loss is (w − target)², and the weight never reaches the target, so that no step magnifies a "
    "rounding error.",
    needs=("minimise_quadratic",),
    pinned=(QuadraticCase(Fraction(3), Fraction(1, 4), 3, 4),),
    strategy=st.builds(
        QuadraticCase,
        st.sampled_from([5 * ONE, -9 * ONE]),
        cases.draw_fraction(1, 8, 32),
        st.integers(1, 4),
        st.integers(1, 4),
    ),
    precision="float64",
    effort=0.25,
)
def check_adam_steps(subject: BuiltInSubject, case: QuadraticCase) -> Iterator[Inequality]:
    step_count = case.epochs * case.batches
    actual = subject.minimise_quadratic(float(case.target), float(case.rate), case.epochs, case.batches)
    # A step rounds 16 times, and 1 - 0.999^step magnifies one of those by up to 1000.
    tolerance = get_unit_roundoff(subject) * (16 + 1000) * step_count * case.rate
    expected = optimisers.minimise_quadratic(case.target, case.rate, step_count)
    yield Inequality("the weight", abs(actual - expected), tolerance)


@dataclass(frozen=True)
class LearningCase:
    """A network of `pieces` cells is trained on `samples` trajectories of `nonlinearity`."""

    nonlinearity: Nonlinearity
    seed: int = 0
    samples: int = 64
    pieces: int = 32


@claim(
    id="picard.learning",
    family=Family.GENERALIZATION,
    kind="bound",
    source=f"{PAPER}, Theorem 7.4",
    statement="A model that is trained on trajectories of an unknown F has a test risk within the bound, and at least "
    "100 times below that of F = 0.",
    hypotheses="The circle, de la Vallée Poussin's cutoff, and data in the ball of H¹, with ρ = 0.05. Gradient "
    "descent replaces the theorem's exact minimiser. The terms have claims of their own that are attained or nearly "
    "so: picard.network_error, picard.fourier_error, picard.truncation, picard.rademacher_exact and picard.deviation.",
    needs=("train_on_trajectories", "with_linear"),
    loose="The theorem is true but far from sharp: the worst ratio of this claim measures by how much. At n = 64 its "
    "statistical terms exceed the trivial bound 4M². They hold for noisy targets and the worst distribution, and "
    "these targets have no noise.",
    extremal=(Extremal(LearningCase(Sine(ONE)), 0.0, "F = sin u, n = 64"),),
    strategy=st.builds(LearningCase, st.sampled_from([Sine(-ONE), cases.FISHER, cases.ALLEN_CAHN]), cases.SEEDS),
    precision="float64",
    effort=0.05,
)
def check_learning(subject: BuiltInSubject, case: LearningCase) -> Iterator[Inequality | Equality]:
    rho = case.nonlinearity
    setting = Setting(grid=(32,), cutoff=15, depth=4, delta=Fraction(1, 4), nonlinearity=rho, linear=ACCURATE)
    ball = Ball(ACCURATE, setting.grid, ONE, setting.radius)
    initial_risk, final_risk = subject.with_linear(ACCURATE).train_on_trajectories(
        ball, case.samples, case.pieces, case.seed, *setting.get_arguments()
    )
    data_error = ball.sobolev_radius * fourier_bounds.bound_data_error(1, setting.cutoff, ACCURATE.taper, 1)
    forcing_error = fourier_bounds.bound_forcing_error(
        1, setting.cutoff, ACCURATE.taper, float(setting.horizon), float(rho.bound * rho.lipschitz)
    )
    eta = bounds.compute_interpolation_bound(rho.bound, rho.lipschitz, case.pieces)
    network_error = float(setting.sensitivity * eta)
    cutoff_error = fourier_bounds.bound_cutoff_error(data_error, forcing_error, setting.contraction, setting.depth)
    terms = bounds.compute_fno_risk_terms(
        rho.bound, setting.contraction, setting.depth, network_error, cutoff_error, case.samples, 0.05
    )
    yield Inequality("the test risk", final_risk, sum(terms.values()))
    yield Equality(
        f"the test risk {final_risk:.3g} is 100 times below {initial_risk:.3g}", 100 * final_risk <= initial_risk, True
    )


check_cuda_learning = replace(
    check_learning, id="picard.cuda_learning", statement="On CUDA, training reaches the same test risk.", cuda=True
)
