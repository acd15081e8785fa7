"""The trainer against independent implementations of its optimisers and schedules, and its checkpoints."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from math import ceil, sqrt
from typing import Any, Literal

import numpy as np

from fnocheck.reference import optimisers
from fnocheck.reference.picard.fft_scheme import create_piecewise_linear

from ..engine.claim import claim
from ..engine.measurements import Array, Equality, Inequality, checked, compare_output, sup
from ..engine.rounding import get_unit_roundoff
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from .batch_cases import BOUND, HYPOTHESES, LIPSCHITZ, BatchCase, create_fields, create_noise
from .cases import ONE, PAPER
from .operator_cases import ACCURATE, NEUMANN_BOX

_SOURCE = f"{PAPER}, beyond Section 3.3"
_SMALL_SCALE = Fraction(1, 2**34)
"""At this scale, the constant in an optimiser's denominator affects the result and damps rounding noise."""


@dataclass(frozen=True, kw_only=True)
class TrainerCase:
    """One weight of each shape; the loss is `scale` times their squared distance from a sample's targets."""

    shapes: tuple[tuple[int, ...], ...] = ((), (5,), (3, 2))
    sample_count: int = 11
    scale: Fraction = ONE
    epochs: int = 4
    batch: int = 4
    learning_rate: Fraction = Fraction(1, 32)
    decay: Literal["cosine", "plateau"] = "cosine"
    optimiser: Literal["adam", "soap"] = "adam"
    seed: int = 0
    resume_epoch: int | None = None

    @property
    def schedule(self) -> dict[str, Any]:
        names = ("epochs", "batch", "decay", "optimiser", "seed")
        return {name: getattr(self, name) for name in names} | {"learning_rate": float(self.learning_rate)}

    @property
    def targets(self) -> list[Array]:
        return [create_noise((self.sample_count, *shape), index) + 0.25 for index, shape in enumerate(self.shapes)]

    def train(self, subject: BuiltInSubject) -> Any:
        """Return the subject's weights, the mean loss of each epoch, and the sample indices of each step."""
        return subject.train_least_squares(self.targets, float(self.scale), self.schedule, self.resume_epoch)


def _replay_training(case: TrainerCase, epochs: list[list[list[int]]]) -> tuple[list[Array], list[float]]:
    """Return the oracle's weights and epoch losses, given the sample indices of each batch of each epoch."""
    targets = case.targets
    scale = float(case.scale)
    losses: list[float] = []
    weights = [np.zeros(shape) for shape in case.shapes]
    states = [optimisers.Soap() if case.optimiser == "soap" else optimisers.Adam() for _ in weights]
    for epoch, batches in enumerate(epochs):
        total = 0.0
        for index, indices in enumerate(batches):
            factor = optimisers.compute_cosine_factor((epoch + index / len(batches)) / case.epochs)
            if case.decay == "plateau":
                factor = optimisers.compute_plateau_factor(losses)
            for weight, target, state in zip(weights, targets, states, strict=True):
                errors = weight - target[indices]
                total += scale * np.square(errors).sum()
                weight -= float(case.learning_rate) * factor * state.compute_direction(2 * scale * errors.mean(axis=0))
        losses.append(total / case.sample_count)
    return weights, losses


@claim(
    id="picard.trainer_steps",
    family=Family.AGREEMENT,
    kind="agreement",
    source=_SOURCE,
    statement="Each epoch visits every sample once, in batches of the given size and in an order that depends on the "
    "seed and the epoch. The weights and the mean losses are those of Adam or SOAP under the schedule, also after a "
    "new trainer has restored the state, with over 4096 samples, and for sides of 512 (rotated) and 513 (not "
    "rotated).",
    hypotheses="The loss is a squared distance. Close singular values magnify rounding, so the relative tolerance for "
    "SOAP is the square root of the unit roundoff.",
    needs=("train_least_squares",),
    pinned=(
        TrainerCase(resume_epoch=1),
        TrainerCase(scale=_SMALL_SCALE * 64, seed=5, batch=12),
        TrainerCase(shapes=((2,),), sample_count=4101, batch=1500, epochs=2),
        TrainerCase(shapes=((2,),), sample_count=6, batch=6, epochs=70, decay="plateau", learning_rate=ONE / 2**22),
        TrainerCase(shapes=((2,),), sample_count=3, batch=2, epochs=54, decay="plateau", learning_rate=ONE / 2**23),
        TrainerCase(optimiser="soap", shapes=((), (3,), (2, 1, 3)), scale=_SMALL_SCALE, epochs=15, resume_epoch=9),
        TrainerCase(optimiser="soap", shapes=((2, 3, 4),), epochs=8, learning_rate=ONE / 4),
        TrainerCase(optimiser="soap", shapes=((512,), (513, 2)), scale=_SMALL_SCALE, epochs=1, batch=6),
    ),
    precision="float64",
)
def check_trainer_steps(subject: BuiltInSubject, case: TrainerCase) -> Iterator[Inequality | Equality]:
    weights, losses, batches = case.train(subject)
    batch_count = ceil(case.sample_count / case.batch)
    batch_sizes = [min(case.batch, case.sample_count - index * case.batch) for index in range(batch_count)]
    yield Equality("the batch sizes", [len(batch) for batch in batches], batch_sizes * case.epochs)
    epochs = [batches[epoch * batch_count : (epoch + 1) * batch_count] for epoch in range(case.epochs)]
    orders = np.array([np.concatenate(epoch) for epoch in epochs])
    yield Equality("each epoch is a permutation", bool((np.sort(orders) == np.arange(case.sample_count)).all()), True)
    if case.sample_count > 10 and case.optimiser == "adam":
        yield Equality("the number of distinct orders", len(np.unique(orders, axis=0)), case.epochs)
        _, _, reseeded_batches = replace(case, seed=case.seed + 1).train(subject)
        yield Equality("another seed changes the order", reseeded_batches != batches, True)
    if case.resume_epoch:
        yield Equality("the batches without a restart", replace(case, resume_epoch=None).train(subject)[2], batches)
    expected_weights, expected_losses = _replay_training(case, epochs)
    # An Adam step rounds 16 times, and 1 - 0.999^step magnifies one of those by up to 1000.
    relative_tolerance = (
        sqrt(get_unit_roundoff(subject)) if case.optimiser == "soap" else (16 + 1000) * get_unit_roundoff(subject)
    )
    for actual, expected in zip(weights, expected_weights, strict=True):
        tolerance = relative_tolerance * len(batches) * float(case.learning_rate)
        yield compare_output(f"the weight of shape {expected.shape}", actual, np.asarray(expected), tolerance)
    tolerance = relative_tolerance * len(batches) * max(expected_losses)
    yield compare_output("the losses", losses, np.array(expected_losses), tolerance)


@dataclass(frozen=True)
class ProcessCase:
    """One batch of `sample_count` samples, distributed over `process_count` processes."""

    sample_count: int
    process_count: int


@claim(
    id="picard.process_gradients",
    family=Family.AGREEMENT,
    kind="agreement",
    source=_SOURCE,
    statement="The mean of the processes' gradients is the gradient of the full batch, and their losses add up to its "
    "loss, also where the batch does not divide evenly or a process has no sample.",
    hypotheses="The ranks are simulated in one process, so the communication between them is counted but not "
    "performed.",
    needs=("compute_process_gradients",),
    pinned=(ProcessCase(5, 1), ProcessCase(3, 2), ProcessCase(7, 3), ProcessCase(2, 3)),
)
def check_process_gradients(subject: BuiltInSubject, case: ProcessCase) -> Iterator[Inequality | Equality]:
    targets = create_noise((case.sample_count, 3), 0)
    loss_sums, gradients, call_counts = subject.compute_process_gradients(targets, case.process_count)
    tolerance = 2 * get_unit_roundoff(subject) * (targets.size + 8)
    yield compare_output("the mean gradient", gradients.mean(axis=0), -2 * targets.mean(axis=0), tolerance)
    yield Inequality("the loss", abs(float(loss_sums.sum()) / np.square(targets).sum() - 1), tolerance)
    expected_counts = (1, 1) if case.process_count > 1 else (0, 0)
    yield Equality("the calls of DistributedDataParallel and all_reduce", call_counts, expected_counts)


@dataclass(frozen=True)
class PlateauCase:
    """Each segment multiplies the loss by a factor, and then holds it for a number of epochs."""

    segments: tuple[tuple[Fraction, int], ...]


@claim(
    id="picard.plateau_schedule",
    family=Family.AGREEMENT,
    kind="agreement",
    source=_SOURCE,
    statement="The plateau rate is multiplied by 0.8 after each 51 epochs in which the best loss has not fallen by "
    "more than one part in 10⁴.",
    hypotheses="The losses are positive.",
    needs=("compute_learning_rates",),
    pinned=(
        PlateauCase(((3 * ONE, 160),)),
        PlateauCase(((3 * ONE, 51), (ONE / 2, 52), (ONE / 2, 30), (3 * ONE, 10), (ONE / 2, 60))),
        PlateauCase(((3 * ONE, 30), (1 - Fraction(99, 10**6), 30), (ONE / 2, 30), (1 - Fraction(101, 10**6), 60))),
    ),
    precision="any",
)
def check_plateau_schedule(subject: BuiltInSubject, case: PlateauCase) -> Iterator[Inequality]:
    factors, lengths = zip(*case.segments, strict=True)
    losses = np.repeat(np.cumprod(np.array(factors, float)), lengths).tolist()
    schedule = {"epochs": len(losses), "batch": 1, "learning_rate": 0.375, "decay": "plateau"}
    expected = 0.375 * np.array([optimisers.compute_plateau_factor(losses[:end]) for end in range(len(losses) + 1)])
    yield compare_output("the rates", subject.compute_learning_rates(losses, schedule), expected, 8 * 2.0**-53)


@dataclass(frozen=True)
class FirstStepCase:
    """The targets differ from the predictions of F = 0 by residuals of size `residual`."""

    model: BatchCase
    residual: Fraction


@claim(
    id="picard.first_training_step",
    family=Family.GENERALIZATION,
    kind="agreement",
    source=_SOURCE,
    statement="A new model has ρ = 0 and loss 1. Its first step is an Adam step on the oracle's gradient of risk/r, "
    "where r is the risk of F = 0. The learning rate is scaled by min(1, s/L), with s² = r/mean((tu)²).",
    hypotheses=f"{HYPOTHESES} At ρ = 0 the gradient is that of depth 2.",
    needs=("start_picard_training",),
    pinned=tuple(FirstStepCase(BatchCase(batch=(5,), pieces=6), residual) for residual in (ONE / 16, ONE / 2)),
    precision="float64",
)
def check_first_training_step(subject: BuiltInSubject, case: FirstStepCase) -> Iterator[Inequality]:
    model = case.model
    lipschitz = float(LIPSCHITZ)
    learning_rate = 0.375
    baseline = model.evaluate_queries(np.zeros_like, 1)
    points, times = model.queries
    residuals = create_fields((len(baseline),), baseline.shape[1:], case.residual, model.seed + 5)
    samples = (model.u0, points, times, baseline - residuals)
    risk = np.square(residuals).mean()
    loss, angles = subject.start_picard_training(samples, *model.arguments, learning_rate=learning_rate)
    relative_tolerance = 4 * model.compute_query_tolerance(subject) / sqrt(risk)
    yield Inequality("the first loss", abs(loss - 1), relative_tolerance)
    ramps = (create_piecewise_linear(slopes, float(BOUND)) for slopes in lipschitz * np.eye(model.pieces))
    responses = [model.evaluate_queries(ramp, 2) - baseline for ramp in ramps]
    gradient = np.array([2 * np.mean(residuals * response) for response in responses]) / risk
    rate = learning_rate * min(1, sqrt(risk / np.square(times * samples[-1]).mean()) / lipschitz)
    expected = -rate * optimisers.Adam().compute_direction(gradient)
    yield compare_output("the angles", angles, expected, relative_tolerance * rate)


@dataclass(frozen=True)
class CheckpointCase:
    """A model that is trained for three epochs with `optimiser`, and checkpointed after the second."""

    model: BatchCase
    optimiser: Literal["adam", "soap"]


@claim(
    id="picard.checkpoint",
    family=Family.AGREEMENT,
    kind="agreement",
    source=_SOURCE,
    statement="The model that is loaded from a checkpoint predicts what the saved one does. A trainer that is restored "
    "from it ends with the weights, moments and history of the run that was not interrupted.",
    hypotheses="A GPU adds gradients in any order, so the tolerance is that of rounding, not 0.",
    needs=("resume_picard_training", "with_linear"),
    pinned=(
        CheckpointCase(BatchCase(batch=(5,), grid=(12,), cutoff=5, pieces=4100, linear=ACCURATE), "adam"),
        CheckpointCase(BatchCase(batch=(5,), grid=(3, 5, 4), steps=1, depth=4, pieces=2, linear=NEUMANN_BOX), "soap"),
    ),
    precision="float64",
)
def check_checkpoint(subject: BuiltInSubject, case: CheckpointCase) -> Iterator[Inequality]:
    model = case.model
    subject = subject.with_linear(case.model.linear)
    schedule = {"epochs": 3, "batch": 3, "learning_rate": 0.25, "seed": 7, "optimiser": case.optimiser}
    samples = (model.u0, *model.queries, model.query_values)
    for name, (actual, saved) in subject.resume_picard_training(samples, *model.arguments, schedule=schedule).items():
        expected = checked(saved, saved.shape)
        yield compare_output(name, actual, expected, model.compute_tolerance(subject, sup(expected)))
