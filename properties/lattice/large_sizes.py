"""The model and its gradients at sizes that are large along one axis, and in each execution mode of torch."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from ..engine.claim import claim
from ..engine.measurements import Array, Inequality, compare_output, sup
from ..engine.rounding import count_summation_roundings, get_unit_roundoff
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from ..subjects.points import ExecutionMode, Points, Rank1, Target, TensorGrid
from .cases import PAPER, quantise_values
from .sized_networks import (
    NETWORK_WITHOUT_ORIGIN,
    SMALL_NETWORK,
    ModeSample,
    SizedNetworkCase,
    build_scattered,
    solve_network,
)


@dataclass(frozen=True)
class SizedEvaluationCase:
    """The model runs once for each of `methods`, in each of `execution_modes`."""

    network: SizedNetworkCase
    at: Target | None = None
    methods: tuple[str, ...] = ("fft", "matrix")
    execution_modes: tuple[ExecutionMode, ...] = ("autograd",)


_IRREGULAR = (
    SMALL_NETWORK,
    NETWORK_WITHOUT_ORIGIN,
    replace(NETWORK_WITHOUT_ORIGIN, complex_data=False, embedding="coordinates"),
)

_LARGE = (
    SizedEvaluationCase(SizedNetworkCase(ModeSample((2,), 4), TensorGrid((6,)), False, batch_size=4099)),
    SizedEvaluationCase(
        SizedNetworkCase(ModeSample((1, 1), 4), Rank1((1, 3), 11), True, batch_size=1031, widths=(3, 2))
    ),
    SizedEvaluationCase(SizedNetworkCase(ModeSample((900, 5), 4), Rank1((1, 721), 2**16 + 64), False, 2, (1, 2), 1, 1)),
    SizedEvaluationCase(SizedNetworkCase(ModeSample((64, 68), 6), TensorGrid((131, 140)), True, 2, (2, 1), 1, 1)),
    SizedEvaluationCase(SizedNetworkCase(ModeSample((3, 16, 8), 24), TensorGrid((7, 34, 19)), False, 2, (2, 2), 1)),
    SizedEvaluationCase(SizedNetworkCase(ModeSample((20, 15), 1100), TensorGrid((41, 32)), True, 2, (2, 1))),
    SizedEvaluationCase(SizedNetworkCase(ModeSample((600,), 1040), TensorGrid((1201,)), False, 2, (1, 2))),
    SizedEvaluationCase(SizedNetworkCase(ModeSample((2,), 2), TensorGrid((5,)), False, 2, (130, 261), 70, 67)),
    SizedEvaluationCase(SizedNetworkCase(ModeSample((2,), 2), Rank1((2,), 7), True, 2, (3, 1030, 2))),
    SizedEvaluationCase(SizedNetworkCase(ModeSample((1, 2, 1, 1, 2, 1), 30), TensorGrid((3, 5, 2, 4, 5, 3)), True, 2)),
    SizedEvaluationCase(
        SizedNetworkCase(ModeSample((3,) * 70, 12), Rank1(tuple(range(1, 491, 7)), 499), False, embedding="periodic")
    ),
    SizedEvaluationCase(SizedNetworkCase(SMALL_NETWORK.index_set, TensorGrid((5, 7)), False, widths=(4,) * 11)),
    # "auto" takes a matrix up to 8 functions for each bit of the point count: 56 here, two for each wavenumber.
    *(
        SizedEvaluationCase(
            SizedNetworkCase(ModeSample((max_wavenumber,), 400), TensorGrid((64,)), False), methods=("auto",)
        )
        for max_wavenumber in (27, 28)
    ),
    # It takes the FFT if the modes expand into more than 8 products of cosines and sines per point: here from d = 6 on.
    *(
        SizedEvaluationCase(
            SizedNetworkCase(ModeSample((1,) * dim, 3**dim), TensorGrid((3,) * dim), False, 1, (1, 1), 1, 1),
            methods=("auto",),
        )
        for dim in (5, 6)
    ),
)


def _create_kernel_case(
    reaches: tuple[int, ...], points: Points, complex_data: bool, batch_size: int, widths: tuple[int, ...]
) -> SizedEvaluationCase:
    network = SizedNetworkCase(ModeSample(reaches, 14), points, complex_data, batch_size, widths, activation="gelu")
    return SizedEvaluationCase(network, methods=("matrix",))


# In float32 on the CPU, a layer with 8 to 256 channels and at least 2^16 values is trained on compiled kernels.
_AROUND_COMPILED_KERNELS = (
    *(_create_kernel_case((9,), TensorGrid((size,)), False, 16, (3, 16)) for size in (255, 256)),
    *(_create_kernel_case((3, 4), TensorGrid((7, 10)), True, 67, (2, width)) for width in (7, 8)),
    *(_create_kernel_case((2,), TensorGrid((53,)), False, 5, (2, width, 256)) for width in (256, 257)),
    replace(_create_kernel_case((2, 4, 3), TensorGrid((9, 8, 15)), False, 3, (2, 21, 35)), methods=("fft", "matrix")),
    # The kernels have FFTs of up to 2^13 points whose odd prime factors add up to at most 64.
    *(
        replace(_create_kernel_case((40,), TensorGrid((size,)), False, batch_size, (2, 8)), methods=("fft",))
        for size, batch_size in ((122, 68), (134, 62), (2**13, 1), (2**13 + 8, 1))
    ),
    # "auto" takes an FFT on the axis with many modes, and a matrix on the other.
    SizedEvaluationCase(
        SizedNetworkCase(ModeSample((31, 1), 120), TensorGrid((64, 5)), False, 26, (2, 8), activation="gelu"),
        methods=("auto",),
    ),
)

_HYPOTHESES = (
    "tanh or GELU activations, and any index set in any order, also without h = 0. The oracle sums directly in "
    "float64. The cases reach 4099 samples, 65600 points, 1100 modes, 1030 channels, 70 dimensions and 10 layers."
)


@claim(
    id="lattice.large_sizes",
    family=Family.AGREEMENT,
    kind="agreement",
    source=f"{PAPER}, (3)-(4)",
    statement="The model equals the network summed directly when any one of its sizes is large, with either transform, "
    "and with autograd, without it, under autocast and under vmap.",
    hypotheses=_HYPOTHESES,
    needs=("run_fno", "with_lattice_method"),
    pinned=(
        *(
            SizedEvaluationCase(network, at, execution_modes=("autograd", "no_grad", "inference", "autocast", "vmap"))
            for network in _IRREGULAR
            for at in (None, build_scattered(5, 2))
        ),
        *(replace(case, execution_modes=("autograd", "no_grad")) for case in _LARGE),
        *_AROUND_COMPILED_KERNELS,
        SizedEvaluationCase(replace(SMALL_NETWORK, batch_size=2, widths=(2, 2)), TensorGrid((150, 67))),
        # At scattered points a chunk has 2^22 // (2 x modes) points: 2095 here.
        SizedEvaluationCase(
            SizedNetworkCase(ModeSample((40, 40), 1000), TensorGrid((3, 4)), True, 2, (1, 1)),
            build_scattered(2111, 2),
            methods=("auto",),
        ),
    ),
)
def check_large_sizes(subject: BuiltInSubject, case: SizedEvaluationCase) -> Iterator[Inequality]:
    network = case.network
    a, a_at, expected = solve_network(case.network, case.at)
    tolerance = network.compute_tolerance(subject, case.at) * sup(expected)
    for method in case.methods:
        for mode in case.execution_modes:
            path = subject.with_lattice_method(method)
            output = path.run_fno(a, *network.arguments, case.at, a_at, execution_mode=mode, **network.options)
            yield compare_output(f"by {method}, in mode {mode}", output, expected, tolerance)


@lru_cache(maxsize=32)
def _solve_convolution(network: SizedNetworkCase) -> tuple[Array, Array, Array]:
    """Return an input of the first layer, that layer's kernel, and the oracle's K v."""
    v = network.build_field(1, network.widths[0], network.points)
    kernel = network.build_weights()["K1"]
    oracle = network.build_oracle()
    output = oracle.convolve(kernel, v.reshape(*v.shape[:2], -1), oracle.waves)
    return v, kernel, output.reshape(len(v), -1, *network.points.shape)


@claim(
    id="lattice.large_convolution",
    family=Family.AGREEMENT,
    kind="agreement",
    source=f"{PAPER}, (9)-(12)",
    statement="K alone equals the direct sums when any one of its sizes is large, with either transform.",
    hypotheses="The cases are the first layers of those of lattice.large_sizes.",
    needs=("run_convolution", "with_lattice_method"),
    pinned=_LARGE,
)
def check_large_convolution(subject: BuiltInSubject, case: SizedEvaluationCase) -> Iterator[Inequality]:
    network = case.network
    v, kernel, expected = _solve_convolution(case.network)
    for method in case.methods:
        output = subject.with_lattice_method(method).run_convolution(v, network.points, network.modes, kernel)
        yield compare_output(f"by {method}", output, expected, network.compute_tolerance(subject) * sup(expected))


@dataclass(frozen=True)
class SizedGradientCase:
    """If `one_at_a_time`, each derivative is taken with the input and all other weights frozen."""

    evaluation: SizedEvaluationCase
    one_at_a_time: bool = False


@lru_cache(maxsize=32)
def _solve_gradient(network: SizedNetworkCase) -> tuple[Array, Array, dict[str, Array], dict[str, tuple[float, float]]]:
    """Return an input, a cotangent, the directions, and for each the derivative and its Cauchy-Schwarz bound.

    The cotangent is the sum of the output's normalised derivatives, so no derivative is far below its bound.
    """
    a, step = (network.build_field(seed, network.channels_in, network.points) for seed in (1, 3))
    directions = network.build_weights(4)
    output_derivatives = network.compute_output_derivatives(a, step, directions)
    total = sum(derivative / sup(derivative) for derivative in output_derivatives.values())
    cotangent = quantise_values(np.asarray(total))
    derivatives = {
        name: (
            float(np.vdot(cotangent, derivative).real),
            float(np.linalg.norm(cotangent) * np.linalg.norm(derivative)),
        )
        for name, derivative in output_derivatives.items()
    }
    return a, cotangent.reshape(len(a), -1, *network.points.shape), directions | {"a": step}, derivatives


@claim(
    id="lattice.large_gradient",
    family=Family.AGREEMENT,
    kind="agreement",
    source=f"{PAPER}, (3)-(4)",
    statement="Backpropagation gives the oracle's directional derivatives when any one of the model's sizes is large, "
    "under autocast, and when all other weights are frozen.",
    hypotheses=f"{_HYPOTHESES} A backward pass inside autocast, which torch advises against, needs a P that does not "
    "increase the channel count.",
    needs=("compute_fno_derivatives", "with_lattice_method"),
    pinned=(
        *(SizedGradientCase(SizedEvaluationCase(network)) for network in _IRREGULAR),
        SizedGradientCase(SizedEvaluationCase(NETWORK_WITHOUT_ORIGIN, execution_modes=("autocast",))),
        SizedGradientCase(SizedEvaluationCase(SMALL_NETWORK, methods=("auto",)), one_at_a_time=True),
        *(SizedGradientCase(case) for case in _LARGE + _AROUND_COMPILED_KERNELS),
    ),
)
def check_large_gradient(subject: BuiltInSubject, case: SizedGradientCase) -> Iterator[Inequality]:
    network = case.evaluation.network
    a, cotangent, directions, expected = _solve_gradient(network)
    # A weight's gradient is a sum over all samples and points.
    tolerance = 2 * network.compute_tolerance(subject) + 2 * get_unit_roundoff(subject) * count_summation_roundings(
        cotangent.size
    )
    for method in case.evaluation.methods:
        for mode in case.evaluation.execution_modes:
            for names in [[name] for name in expected] if case.one_at_a_time else [list(expected)]:
                actual = subject.with_lattice_method(method).compute_fno_derivatives(
                    a, *network.arguments, cotangent, directions, names, execution_mode=mode, **network.options
                )
                for name in names:
                    derivative, bound = expected[name]
                    label = f"along {name}, by {method}, in mode {mode}"
                    yield Inequality(label, abs(actual[name] - derivative), tolerance * bound)


@dataclass(frozen=True)
class CallSequenceCase:
    """One model is called on each of `point_sets`, and then on each again."""

    network: SizedNetworkCase
    point_sets: tuple[Rank1 | TensorGrid, ...]


_SAME_SIZE: tuple[Rank1 | TensorGrid, ...] = (
    *(TensorGrid(shape) for shape in ((6, 8), (8, 6), (4, 12), (12, 4), (5, 7))),
    *(Rank1((1, z), 48) for z in (5, 7, 11, 13)),
    Rank1((7, 1), 48),
    Rank1((1, 5), 49),
)


@claim(
    id="lattice.point_set_cache",
    family=Family.AGREEMENT,
    kind="agreement",
    source=f"{PAPER}, (3)-(4) and (10)-(12)",
    statement="One model gives the oracle's output on each of many point sets in turn, and again after its caches have "
    "evicted the first ones.",
    hypotheses="Most of the point sets have the same number of points. The model keeps 8 transforms and 4 embeddings.",
    needs=("run_fno_on_point_sets",),
    pinned=(
        CallSequenceCase(SMALL_NETWORK, _SAME_SIZE),
        CallSequenceCase(replace(SMALL_NETWORK, complex_data=True), _SAME_SIZE[4:7]),
    ),
)
def check_point_set_cache(subject: BuiltInSubject, case: CallSequenceCase) -> Iterator[Inequality]:
    networks = [replace(case.network, points=points) for points in 2 * case.point_sets]
    inputs = [(solve_network(network)[0], network.points) for network in networks]
    outputs = subject.run_fno_on_point_sets(inputs, *case.network.arguments, **case.network.options)
    for index, (network, output) in enumerate(zip(networks, outputs, strict=True)):
        expected = solve_network(network)[2]
        tolerance = network.compute_tolerance(subject) * sup(expected)
        yield compare_output(f"call {index}, on {network.points}", output, expected, tolerance)
