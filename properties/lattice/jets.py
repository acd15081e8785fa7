"""Cases that evaluate a network on a random field and differentiate it in the parameters y or in space x."""

from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache
from itertools import cycle, islice
from math import prod

import numpy as np
from hypothesis import strategies as st

from fnocheck.reference.balls import Balls
from fnocheck.reference.lattice import activations, forward
from fnocheck.reference.lattice.fields import Field
from fnocheck.reference.lattice.regularity import Norms

from ..engine.measurements import Array, checked
from ..engine.rounding import get_unit_roundoff
from ..subjects.annotations import BuiltInSubject
from ..subjects.points import Points, ScatteredPoints, TensorGrid
from . import cases
from .cases import ONE, Box, Cross
from .networks import NetworkCase, compute_matrix_norm, compute_theorem_gain

HALF = ONE / 2
SMOOTH_ACTIVATIONS = tuple(activations.GROWTH_CONSTANTS)


@dataclass(frozen=True)
class JetCase:
    """One mixed derivative of `network` on `field`.

    Attributes:
        axes: the axes of the derivative, with repetition. They are axes of x if `x` is set, and otherwise of y.
        y: the field's parameters, repeated cyclically to the required length.
        x: the points at which a derivative in x is evaluated.
    """

    field: Field
    network: NetworkCase
    axes: tuple[int, ...]
    y: tuple[Fraction, ...] = (HALF,)
    x: ScatteredPoints | None = None

    @property
    def parameters(self) -> list[Fraction]:
        return list(islice(cycle(self.y), len(self.field.beta)))

    @property
    def point_count(self) -> int:
        return prod((self.x or self.network.points).shape)

    @property
    def subject_arguments(self) -> tuple[Field, Array, Points, tuple[int, ...], ScatteredPoints | None]:
        """The leading arguments of the subject's `differentiate_field` and `differentiate_fno`."""
        return self.field, np.array(self.parameters, float), self.network.points, self.axes, self.x

    @property
    def norms(self) -> Norms:
        network = self.network
        weights = network.build_weights()
        gains = tuple(Fraction(compute_theorem_gain(weights, layer)) for layer in network.layers)
        lifting = Fraction(compute_matrix_norm(weights["P"]))
        projection = Fraction(compute_matrix_norm(weights["Q"]))
        return Norms(network.activation, lifting, gains, projection, lifting * self.field.j)

    def differentiate_network(self, subject: BuiltInSubject) -> Array:
        """Return the subject's derivative of the network, as (channels, points)."""
        network = self.network
        output = subject.differentiate_fno(
            *self.subject_arguments, network.modes, network.build_weights(), network.activation
        )
        return checked(output, (network.channels_out, self.point_count), complex_data=True)

    def compute_tolerance(self, subject: BuiltInSubject) -> float:
        """Return the rounding tolerance: the theorem's bound on the derivative's terms times their relative error.

        Each term is a product of derivatives of sigma at rounded arguments, so A_(n+1) is used where it exceeds A_n.
        For a derivative in x the Fourier coefficients are rounded before they are differentiated, so the bound uses the
        size of the entire field, including its constant part.
        """
        network = self.network
        order = len(self.axes)
        size = 1 + sum(self.field.beta)
        bounds = network.compute_error_bounds(float(size), 8 * get_unit_roundoff(subject), self.x)
        roundings = sum(network.count_roundings(layer, self.x) for layer in network.layers)
        relative_error = order * (get_unit_roundoff(subject) * roundings + sum(bounds.errors))
        exact_suprema = activations.compute_suprema(network.activation, order + 1)
        suprema = [exact_suprema[0], *map(max, exact_suprema[1:], exact_suprema[2:])]
        if not self.x:
            return relative_error * self.norms.compute_theorem_6_bound(
                self.axes, self.field.beta, self.field.chebyshev, suprema
            )
        max_frequency_factor = max(1, int(np.abs([*network.modes, *self.field.modes]).max())) ** order
        c = max_frequency_factor * Fraction(max(1, *bounds.sizes))
        return relative_error * replace(self.norms, c=c).compute_theorem_7_bound(order, suprema)


@lru_cache(maxsize=512)
def compute_exact_derivative(case: JetCase, of_field: bool = False) -> Array:
    """Return the oracle's derivative of the network or, if `of_field`, of the random field itself."""
    field = case.field
    points = case.network.points.exact
    y = case.parameters
    weights = case.network.build_weights()
    unperturbed_input = field.compute_values(y, points)[None]

    def compute_output(shift: list[Fraction]) -> Balls:
        if case.x:
            at = case.x.exact.translate(shift)
            a = unperturbed_input
            a_at = field.compute_values(y, at)[None]
        else:
            at = points
            shifted_y = [value + offset for value, offset in zip(y, shift, strict=True)]
            a = a_at = field.compute_values(shifted_y, at)[None]
        return a_at if of_field else case.network.oracle.compute_precise_output(weights, a, at, a_at)

    return forward.differentiate(compute_output, len(field.weights if case.x else y), case.axes)


def build_scalar_network(activation: str, *layers: tuple[Fraction, Fraction], max_wavenumber: int = 0) -> NetworkCase:
    """Return a network of width 1 in d = 1 with P = Q = 1, a zero kernel, and (W, b) from each of `layers`."""
    return NetworkCase(
        Box(1, max_wavenumber),
        TensorGrid((2 * max_wavenumber + 1,)),
        True,
        activation,
        (1,) * (len(layers) + 1),
        1,
        chain=layers,
    )


def find_rounded_peak(activation: str, order: int) -> Fraction:
    """Return the point where |sigma^(`order`)| is largest, rounded to a multiple of 2^-12."""
    return Fraction(round(activations.find_peak(activation, order)[0] * 2**12), 2**12)


_PARAMETER_VALUES = st.integers(0, 16).map(lambda numerator: Fraction(numerator, 16))
SMALL_FIELDS = st.builds(
    Field,
    st.sampled_from([ONE, 4 * ONE]),
    st.sampled_from([(ONE,), (2 * ONE,), (ONE, ONE / 4)]),
    st.integers(1, 2),
    st.sampled_from([ONE / 4, ONE / 64, 2 * ONE]),
    st.booleans(),
)


@st.composite
def draw_jet(draw: st.DrawFn, spatial: bool, max_layer_count: int = 2) -> JetCase:
    """Draw a derivative in x if `spatial`, and otherwise in y.

    A derivative in x uses a grid twice as fine as the modes require. A derivative in y uses any point set.
    """
    field = draw(SMALL_FIELDS)
    index_set = Cross(field.bound, field.weights, Fraction(field.omega))
    points = (
        TensorGrid(tuple(int(side) for side in 2 * np.ptp(field.modes, axis=0) + 1))
        if spatial
        else draw(cases.generate_point_sets(index_set))
    )
    widths = tuple(draw(st.lists(st.integers(1, 2), min_size=2, max_size=max_layer_count + 1)))
    network = NetworkCase(
        index_set, points, True, draw(st.sampled_from(SMOOTH_ACTIVATIONS)), widths, 1, seed=draw(cases.SEEDS)
    )
    y = tuple(draw(st.lists(_PARAMETER_VALUES, min_size=1, max_size=5)))
    dim = len(field.weights)
    if not spatial:
        parameter_axes = tuple(draw(st.lists(st.integers(0, min(3, len(field.beta) - 1)), min_size=1, max_size=3)))
        return JetCase(field, network, parameter_axes, y)
    axes = draw(st.permutations([*range(dim)] * field.omega))[: draw(st.integers(1, 3))]
    x = draw(st.lists(st.tuples(*[st.integers(0, 1023)] * dim), min_size=1, max_size=3))
    return JetCase(field, network, tuple(axes), y, ScatteredPoints(tuple(x)))
