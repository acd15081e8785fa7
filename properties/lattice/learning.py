"""Section 4.3: a new model, the loss that it is trained on, and the error that is reported for it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from math import prod, sqrt

import numpy as np

from fnocheck.reference.lattice import direct_sums

from ..engine.claim import claim
from ..engine.measurements import Array, Equality, Inequality, checked, compare_output, sup
from ..engine.rounding import count_summation_roundings, get_unit_roundoff
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from ..subjects.points import Points, Rank1, TensorGrid
from . import cases
from .cases import PAPER
from .sized_networks import ModeSample, SizedNetworkCase, scale_projection, solve_network

_REAL = SizedNetworkCase(ModeSample((2, 3), 8), TensorGrid((5, 8)), False, 5, (5, 3), 2, 3, "periodic")
_COMPLEX = SizedNetworkCase(ModeSample((1, 1), 4), Rank1((1, 3), 11), True, 5, (2, 3, 2), 3, 2, "coordinates")
_NARROW = SizedNetworkCase(ModeSample((2,), 2), TensorGrid((5,)), False, 3, (1, 1), 1, 1)


@lru_cache(maxsize=16)
def _build_targets(network: SizedNetworkCase, at: Points | None = None) -> Array:
    """Return targets, exact in float32, whose size and whose distance from the output differ between the samples."""
    random = np.random.RandomState(5)
    output = solve_network(network, at)[2]
    gains, noise_levels = random.randint(1, 9, (2, len(output), *[1] * (output.ndim - 1))) / 4
    targets = gains * output + noise_levels * cases.sample_noise(random, output.shape, network.complex_data)
    return cases.quantise_values(targets)


@dataclass(frozen=True)
class RelativeErrorCase:
    """If `model_points` is not None, the model is built for them, and the call passes the network's points."""

    network: SizedNetworkCase
    at: Points | None = None
    model_points: Points | None = None


@claim(
    id="lattice.relative_error",
    family=Family.AGREEMENT,
    kind="agreement",
    source=f"{PAPER}, Section 4.3",
    statement="The relative error is the L² norm of G_θ(a) − u divided by that of u, across all samples, channels and "
    "points: at the input's points or at others, in one chunk or several.",
    hypotheses="The samples differ in size and in error. A chunk has 2¹⁵ points, or one sample.",
    needs=("compute_relative_error",),
    pinned=(
        RelativeErrorCase(_REAL),
        RelativeErrorCase(_COMPLEX, TensorGrid((4, 3)), model_points=Rank1((1, 4), 13)),
        # The chunks have 6553, 6553 and 3 samples; 8, 8 and 3; and one each.
        RelativeErrorCase(replace(_NARROW, batch_size=2 * 6553 + 3)),
        RelativeErrorCase(replace(_COMPLEX, batch_size=19, widths=(1, 1)), TensorGrid((32, 128))),
        RelativeErrorCase(replace(_NARROW, points=TensorGrid((2**15 + 32,)))),
    ),
)
def check_relative_error(subject: BuiltInSubject, case: RelativeErrorCase) -> Iterator[Inequality]:
    network = case.network
    a, a_at, output = solve_network(case.network, case.at)
    u = _build_targets(network, case.at)
    model = replace(network, points=case.model_points or network.points)
    points = case.model_points and network.points
    actual = subject.compute_relative_error(a, u, points, case.at, a_at, *model.arguments, **model.options)
    expected = np.linalg.norm(output - u) / np.linalg.norm(u)
    tolerance = network.compute_tolerance(subject, case.at) * np.linalg.norm(output) / np.linalg.norm(u)
    tolerance += 2 * get_unit_roundoff(subject) * count_summation_roundings(2 * u.size) * expected
    yield Inequality("the relative error", abs(actual - float(expected)), float(tolerance))


@dataclass(frozen=True)
class TrainingStepCase:
    """`sample_indices` is the batch. None stands for an epoch with all samples in one batch."""

    network: SizedNetworkCase
    sample_indices: tuple[int, ...] | None = None


@claim(
    id="lattice.training_loss",
    family=Family.AGREEMENT,
    kind="agreement",
    source=f"{PAPER}, Section 4.3",
    statement="The trainer's loss is the batch's mean of ‖G_θ(a) − u‖² over the data set's mean of ‖u‖², and a step "
    "uses the gradient of that loss.",
    hypotheses="The samples differ in size and in error, and a batch is in any order.",
    needs=("run_lattice_training_step",),
    pinned=(
        TrainingStepCase(_REAL, (4, 0, 2)),
        TrainingStepCase(_COMPLEX, (3, 1)),
        TrainingStepCase(_COMPLEX),
        TrainingStepCase(replace(_NARROW, batch_size=4099)),
    ),
)
def check_training_loss(subject: BuiltInSubject, case: TrainingStepCase) -> Iterator[Inequality]:
    network = case.network
    a, _, output = solve_network(case.network)
    u = _build_targets(network)
    directions = network.build_weights(4)
    batch = list(case.sample_indices or range(len(a)))
    loss, derivatives = subject.run_lattice_training_step(
        a, u, case.sample_indices, directions, *network.arguments, **network.options
    )
    residual = (output - u)[batch]
    scale = len(batch) * np.linalg.norm(u) ** 2 / len(u)
    size = np.linalg.norm(residual) + np.linalg.norm(output[batch])
    rounding = 2 * network.compute_tolerance(subject) + 4 * get_unit_roundoff(subject) * count_summation_roundings(
        2 * u.size
    )
    expected = np.linalg.norm(residual) ** 2 / scale
    yield Inequality("the loss", float(abs(loss - expected)), float(rounding * size**2 / scale))
    output_derivatives = network.compute_output_derivatives(a[batch], 0 * a[batch], directions)
    for name in directions:
        error = abs(derivatives[name] - 2 * np.vdot(residual, output_derivatives[name]).real / scale)
        tolerance = 2 * rounding * size * np.linalg.norm(output_derivatives[name]) / scale
        yield Inequality(f"the derivative along {name}", float(error), float(tolerance))


@dataclass(frozen=True)
class NewModelCase:
    """A model that is built from a configuration, with these hidden widths in P and in Q."""

    network: SizedNetworkCase
    lifting_widths: tuple[int, ...] = ()
    projection_widths: tuple[int, ...] = ()

    def build_model(self, subject: BuiltInSubject, seed: int) -> tuple[dict[str, Array], dict[str, Array], int]:
        network = self.network
        fields = {name: getattr(network, name) for name in ("channels_in", "channels_out", "widths", "complex_data")}
        fields |= {"lifting_widths": self.lifting_widths, "projection_widths": self.projection_widths}
        a = network.build_field(1, network.channels_in, network.points)
        weights, outputs, count = subject.build_configured_fno(
            a, network.points, network.modes, seed, activation="tanh", **fields, **network.options
        )
        return weights, outputs, count

    def list_shapes(self) -> dict[str, tuple[int, ...]]:
        network = self.network
        shapes: dict[str, tuple[int, ...]] = {name: weight.shape for name, weight in network.build_weights().items()}
        for name, hidden_widths in (("P", self.lifting_widths), ("Q", self.projection_widths)):
            for index, (columns, rows) in enumerate(pairwise((shapes[name][1], *hidden_widths, shapes[name][0]))):
                shapes[f"{name}{index or ''}"] = rows, columns
                shapes |= {f"{name}b{index}": (rows,)} if hidden_widths else {}
        return shapes


_TAIL_EXPONENT = 21
"""A sample moment of normal entries exceeds its tolerance with probability below 2 exp(-21), by Chernoff's bound."""


@claim(
    id="lattice.new_model",
    family=Family.AGREEMENT,
    kind="agreement",
    source=f"{PAPER}, (3)-(4) and A.4",
    statement="A configuration builds the model that it describes, from its seed alone. Biases are 0, and the entries "
    "of each matrix have mean 0 and variance 1/(number of columns). A deep copy, a model that loads the "
    "state_dict and one loaded from a checkpoint compute the same function, in the same units.",
    hypotheses="The seeds are fixed. Normal entries exceed the tolerance of a sample moment with probability below "
    "2·10⁻⁹.",
    needs=("build_configured_fno",),
    pinned=(
        NewModelCase(_REAL),
        NewModelCase(_COMPLEX),
        NewModelCase(replace(_COMPLEX, widths=(90, 30, 200), channels_in=50, channels_out=25)),
        NewModelCase(replace(_REAL, widths=(2, 2000, 3)), (1500, 4), (2500,)),
    ),
)
def check_new_model(subject: BuiltInSubject, case: NewModelCase) -> Iterator[Equality | Inequality]:
    network = case.network
    shapes = case.list_shapes()
    weights, outputs, weight_count = case.build_model(subject, seed=3)
    yield Equality("the shapes of the weights", {name: weight.shape for name, weight in weights.items()}, shapes)
    entry_count = sum(prod(shape) for shape in shapes.values() if len(shape) > 1)
    embedding_entry_count = shapes["P"][0] * (shapes["P"][1] - network.channels_in)
    yield Equality("the configuration's count of weights", weight_count, entry_count - embedding_entry_count)
    for name, weight in weights.items():
        yield from _compare_moments(name, weight, network.complex_data)
    for seed in (3, 4):
        is_equal = np.array_equal(case.build_model(subject, seed)[0]["W1"], weights["W1"])
        yield Equality(f"seeds 3 and {seed} give the same weights", is_equal, seed == 3)
    expected = checked(outputs["model"], outputs["model"].shape, network.complex_data)
    if not case.lifting_widths + case.projection_widths:
        oracle = direct_sums.DirectNetwork(network.modes, network.points.exact, scale_projection(weights))
        a = network.embed_input(network.build_field(1, network.channels_in, network.points), network.points)
        expected = oracle.compute_output(a).reshape(len(a), -1, *network.points.shape)
    else:  # lattice.merged_layer checks a nonlinear P and Q, so here the model is the reference for its copies
        del outputs["model"]
    for name, output in outputs.items():
        yield compare_output(
            f"the output of the {name}", output, expected, network.compute_tolerance(subject) * sup(expected)
        )


def _compare_moments(name: str, weight: Array, complex_data: bool) -> Iterator[Equality | Inequality]:
    if weight.ndim == 1:
        yield Equality(f"the number of non-zero entries of {name}", np.count_nonzero(weight), 0)
        return
    if weight.ndim == 3:  # for real data, half of the modes are conjugates and h = 0 has no imaginary part
        independent_part = weight if complex_data else weight[: len(weight) // 2]
        weight = sqrt(2) * np.stack([independent_part.real, independent_part.imag])
    normalised = weight.astype(float) * sqrt(weight.shape[-1])
    rate = _TAIL_EXPONENT / weight.size
    yield Inequality(f"the mean of {name}", float(abs(normalised.mean())), sqrt(2 * rate))
    yield Inequality(f"the variance of {name}", float(abs((normalised**2).mean() - 1)), 2 * (sqrt(rate) + rate))
