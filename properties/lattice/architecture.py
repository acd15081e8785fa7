"""The model's parameter count, and its options: nonlinear P and Q, the positional embedding and the units."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from hypothesis import strategies as st

from fnocheck.reference.lattice import direct_sums, regularity

from ..engine.claim import claim
from ..engine.measurements import Array, Equality, Inequality, compare_output, sup
from ..engine.rounding import count_summation_roundings, get_unit_roundoff
from ..families import Family
from ..subjects.annotations import BuiltInSubject
from ..subjects.points import Rank1, TensorGrid
from . import cases
from .cases import CROSS_33, FIBONACCI, PAPER, Box
from .networks import NetworkCase, compute_gain, compute_matrix_norm, compute_theorem_gain, draw_network, flatten_points
from .sized_networks import UNITS

_CENTRE, _SPREAD, _SIZE = UNITS
_J = 3.0
"""The constant J of eq. (55) that is passed to the certificate."""


@claim(
    id="lattice.parameter_count",
    family=Family.AGREEMENT,
    kind="identity",
    source=f"{PAPER}, (7)",
    statement="The model has as many real parameters as eq. (7) says, with one input channel for each axis's "
    "embedding.",
    hypotheses="Complex data.",
    needs=("count_fno_parameters",),
    pinned=(NetworkCase(CROSS_33, FIBONACCI, True, widths=(16, 16, 16), channels_in=1),),
    strategy=draw_network(),
    precision="any",
)
def check_parameter_count(subject: BuiltInSubject, case: NetworkCase) -> Iterator[Equality]:
    actual = subject.count_fno_parameters(case.modes, case.points, case.channels_in, case.widths, case.channels_out)
    channels_in = case.channels_in + case.index_set.dim
    yield Equality(
        "N", actual, regularity.count_parameters(len(case.modes), channels_in, case.widths, case.channels_out)
    )


@dataclass(frozen=True)
class ArchitectureCase:
    """A network with nonlinear P and Q, a positional embedding and `UNITS`.

    Attributes:
        before: the hidden widths of P.
        after: the hidden widths of Q.
        deviation: the certificate holds for inputs within this distance of the centre of `UNITS`.
    """

    network: NetworkCase
    before: tuple[int, ...] = (3,)
    after: tuple[int, ...] = (2,)
    embedding: Literal["periodic", "sinusoidal", "coordinates", "none"] = "periodic"
    deviation: Fraction = Fraction(2)

    @property
    def embedding_channels(self) -> Array:
        """The channels of the positional embedding, as (channels, points)."""
        return direct_sums.embed_points(self.network.points.exact, self.embedding, self.network.complex_data)

    def build_pointwise_layers(self, name: str) -> list[tuple[Array, Array]]:
        """Return the matrix and the bias of each layer of `name`, which is "P" or "Q"."""
        network = self.network
        random = np.random.RandomState([network.seed, ord(name)])
        if name == "P":
            widths = (network.channels_in + len(self.embedding_channels), *self.before, network.widths[0])
        else:
            widths = (network.widths[-1], *self.after, network.channels_out)
        has_bias = len(widths) > 2
        return [
            (cases.sample_noise(random, (rows, columns)) / 2, cases.sample_noise(random, (rows,)) * has_bias)
            for columns, rows in pairwise(widths)
        ]


@lru_cache(maxsize=256)
def _merge_layers(case: ArchitectureCase) -> tuple[dict[str, Array], NetworkCase, Array, Array]:
    """Return the weights and the architecture of the plain network of Appendix A.4, an input, and its output."""
    network = case.network
    original_weights = network.build_weights()
    a = (
        _CENTRE
        + network.build_field(1, network.channels_in, network.points, sample_count=2) * float(case.deviation) / 2
    )
    *lifting_layers, (lifting, lifting_bias) = case.build_pointwise_layers("P")
    *projection_layers, (projection, projection_bias) = case.build_pointwise_layers("Q")
    layers = [tuple(original_weights[f"{name}{layer}"] for name in "WKb") for layer in network.layers]
    if lifting_layers:  # K maps a constant to kappa-hat(h) e_h for each h that aliases to 0
        local, kernel, bias = layers[0]
        is_constant = [not any(network.points.exact.compute_phases(mode)) for mode in network.oracle.modes]
        layers[0] = local @ lifting, kernel @ lifting, (local + kernel[is_constant].sum(axis=0)) @ lifting_bias + bias

    def add_zero_kernels(pointwise_layers: list[tuple[Array, Array]]) -> list[tuple[Array, ...]]:
        return [(matrix, np.zeros((len(network.modes), *matrix.shape)), bias) for matrix, bias in pointwise_layers]

    layers = add_zero_kernels(lifting_layers) + layers + add_zero_kernels(projection_layers)
    weights = {"P": np.eye(lifting_layers[0][0].shape[1]) if lifting_layers else lifting, "Q": _SIZE * projection}
    for index, layer in enumerate(layers, 1):
        weights |= {f"{name}{index}": value for name, value in zip("WKb", layer, strict=True)}
    widths = (len(weights["P"]), *(len(layer[0]) for layer in layers))
    merged = replace(network, widths=widths, channels_in=weights["P"].shape[1])
    samples = [np.concatenate([(flatten_points(sample) - _CENTRE) / _SPREAD, case.embedding_channels]) for sample in a]
    outputs = [merged.oracle.compute_output(weights, sample) + _SIZE * projection_bias[:, None] for sample in samples]
    output = np.reshape(outputs, (len(a), -1, *network.points.shape))
    return weights, merged, a, output if network.complex_data else output.real


def _run_model(subject: BuiltInSubject, case: ArchitectureCase) -> tuple[Array, Any]:
    """Return the subject's output and the norms of its certificate."""
    network = case.network
    options = {"embedding": case.embedding, "units": UNITS}
    arguments = network.points, network.modes, network.build_weights(), network.activation
    pointwise_layers = {"lifting": case.build_pointwise_layers("P"), "projection": case.build_pointwise_layers("Q")}
    output, norms = subject.run_fno_with_norms(
        _merge_layers(case)[2], _J, float(case.deviation), *arguments, **pointwise_layers, **options
    )
    return output, norms


def _bound_output(
    case: ArchitectureCase, bound_layer: Callable[[dict[str, Array], int], float], unit_roundoff: float = 0
) -> tuple[float, float]:
    """Return bounds on the output and on its rounding error, through the model's own layers, which are not merged."""
    network = case.network
    weights = case.network.build_weights()

    def list_pointwise_layers(name: str) -> list[tuple[float, float, float, bool]]:
        layers = case.build_pointwise_layers(name)
        return [
            (
                compute_matrix_norm(matrix),
                sup(bias),
                count_summation_roundings(matrix.shape[1]) + 1,
                index < len(layers),
            )
            for index, (matrix, bias) in enumerate(layers, 1)
        ]

    spectral_layers = [
        (bound_layer(weights, layer), sup(weights[f"b{layer}"]), network.count_roundings(layer, None), True)
        for layer in network.layers
    ]
    size = max(float(case.deviation) / _SPREAD, case.embedding != "none")
    error = 8 * unit_roundoff * size
    for factor, bias, roundings, has_activation in (
        *list_pointwise_layers("P"),
        *spectral_layers,
        *list_pointwise_layers("Q"),
    ):
        size = factor * size + bias
        error = factor * error + unit_roundoff * roundings * size
        if has_activation:
            size, slope = network.bound_activation(size)
            error = slope * error + 8 * unit_roundoff * size
    return _SIZE * size, _SIZE * error


_HIDDEN_WIDTHS = st.lists(st.integers(1, 3), max_size=2).map(tuple)
_ARCHITECTURES = st.builds(
    ArchitectureCase,
    draw_network(max_layer_count=2),
    _HIDDEN_WIDTHS,
    _HIDDEN_WIDTHS,
    st.sampled_from(["periodic", "sinusoidal", "coordinates", "none"]),
)
_PINNED = (
    ArchitectureCase(NetworkCase(Box(2, 1), Rank1((1, 3), 11), True, "tanh")),
    ArchitectureCase(NetworkCase(Box(2, 1), TensorGrid((4, 3)), False, "tanh", (1, 2)), (), (2, 2)),
    ArchitectureCase(NetworkCase(Box(1, 2), Rank1((1,), 2), True, "sigmoid", (2, 1)), (2, 1), (), "coordinates"),
    ArchitectureCase(
        NetworkCase(Box(1, 2), TensorGrid((5,)), False, "gelu", (2, 4)), (2, 3), (4, 5), deviation=Fraction(1, 4)
    ),
    ArchitectureCase(
        NetworkCase(Box(1, 1), TensorGrid((4,)), True, "relu", (3, 2), channels_out=3), (), (), "none", Fraction(1, 4)
    ),
    ArchitectureCase(NetworkCase(Box(1, 1), TensorGrid((4,)), False, "swish", (3, 2)), (), (3,), "coordinates"),
    ArchitectureCase(
        NetworkCase(Box(2, 1), Rank1((1, 3), 11), True, "quadratic", (2, 2)), (), (2,), "sinusoidal", Fraction(1, 4)
    ),
)


@claim(
    id="lattice.merged_layer",
    family=Family.AGREEMENT,
    kind="agreement",
    source=f"{PAPER}, A.4 and Section 4.3",
    statement="With nonlinear P and Q, the model equals the plain network in which the affine end of P is merged into "
    "the first layer, applied to the normalised input and the positional embedding.",
    hypotheses="The merged bias includes K b, so it is complex for complex data, although the bias of eq. (4) is real.",
    needs=("run_fno_with_norms",),
    pinned=_PINNED,
    strategy=_ARCHITECTURES,
    effort=0.5,
)
def check_merged_layer(subject: BuiltInSubject, case: ArchitectureCase) -> Iterator[Inequality]:
    _, tolerance = _bound_output(case, compute_gain, get_unit_roundoff(subject))
    yield compare_output("the output", _run_model(subject, case)[0], _merge_layers(case)[3], tolerance)


@claim(
    id="lattice.certificate",
    family=Family.REGULARITY,
    kind="agreement",
    source=f"{PAPER}, (39), (41) and A.4",
    statement="The certificate's ‖P‖, c, R_l and ‖Q‖ are those of the merged network. Its bound on ‖G_θ‖ holds, "
    "and equals the bound computed from the layers' norms.",
    hypotheses="The embedding's channels do not depend on y, and have 1 in place of J.",
    needs=("run_fno_with_norms",),
    pinned=(
        *_PINNED,
        ArchitectureCase(
            NetworkCase(Box(1, 1), TensorGrid((3,)), False, "relu", (2, 67, 2), channels_in=35), (), (3, 2, 3, 2)
        ),
        ArchitectureCase(NetworkCase(Box(1, 20), TensorGrid((3,)), True, "tanh", (2,) * 10), (2, 1, 2, 3), ()),
    ),
    strategy=_ARCHITECTURES,
    precision="float64",
    effort=0.5,
)
def check_certificate(subject: BuiltInSubject, case: ArchitectureCase) -> Iterator[Inequality | Equality]:
    weights, merged, _, output = _merge_layers(case)
    norms = _run_model(subject, case)[1]
    field_columns, embedding_columns = np.split(np.abs(weights["P"]), [case.network.channels_in], axis=1)
    expected = [
        compute_matrix_norm(field_columns) / _SPREAD,
        compute_matrix_norm(np.hstack([field_columns * _J / _SPREAD, embedding_columns])),
        compute_matrix_norm(weights["Q"]),
    ]
    expected += [compute_theorem_gain(weights, layer) for layer in merged.layers]
    tolerance = get_unit_roundoff(subject) * (count_summation_roundings(len(merged.modes)) + 16) * max(expected)
    yield compare_output(
        "the norms", [norms.lifting, norms.c, norms.projection, *norms.gains], np.array(expected), tolerance
    )
    size, _ = _bound_output(case, compute_theorem_gain)
    roundings = len(merged.widths) * (count_summation_roundings(len(merged.modes)) + 16)
    yield Inequality(
        "the error of the bound on ‖G‖", abs(norms.size - size), get_unit_roundoff(subject) * roundings * size
    )
    yield Equality(f"‖G‖ = {sup(output):.4g} is at most {norms.size:.4g}", sup(output) <= norms.size, True)
