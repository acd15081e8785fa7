"""Measures a discovered operator in the context of its model, with the probe of a bare layer."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil, log2, pi, prod
from typing import Any

import numpy as np

from fnocheck.core.arrays import Array, Shape, sup
from fnocheck.core.causes import Cause
from fnocheck.core.errors import ViolationError
from fnocheck.core.graph import Node
from fnocheck.core.graph_axes import Axis

from .. import fourier
from ..engine.interface import call
from ..engine.rounding import count_summation_roundings
from ..spectral.probe import FLOAT32_ROUNDOFF, MAX_ROUNDING_ERROR, NONLINEAR_INPUT_SCALE, Probe
from .operators import Operator, find_parameters
from .trace import Trace

OUTPUT_COUNT = 4
"""The number of random combinations of the output channels that a probe reads."""

HALF_DTYPES = frozenset({"float16", "bfloat16", "complex32"})

_MAX_SCALING_COUNT = 3
_ROUNDINGS_PER_FFT_STAGE = 8


class FieldView:
    """Converts between the array of a node and (channels, passive points, *grid).

    A passive axis is a spatial axis that the operator does not transform. Every other axis counts as channels.
    """

    def __init__(self, node: Node, axes: Sequence[Axis], passive_axes: Sequence[Axis]) -> None:
        self.node = node
        self.axes = axes
        self.grid = tuple(axis.size for axis in axes)
        self.passive_count = prod(axis.size for axis in passive_axes)
        self.channel_count = node.size // prod(self.grid) // self.passive_count
        ordered_axes = sorted((*axes, *passive_axes), key=lambda axis: -axis.stride)
        self._split_shape = []
        extent = node.size
        for axis in ordered_axes:
            self._split_shape += [extent // (axis.stride * axis.size), axis.size]
            extent = axis.stride
        self._split_shape.append(extent)
        channel_dims = range(0, len(self._split_shape), 2)
        self._order = [*channel_dims, *(2 * ordered_axes.index(axis) + 1 for axis in (*passive_axes, *axes))]

    def extract_fields(self, array: Array) -> Array:
        """Return the node's `array` as (channels, passive points, *grid)."""
        return array.reshape(self._split_shape).transpose(self._order).reshape(-1, self.passive_count, *self.grid)

    def embed_fields(self, fields: Array) -> Array:
        """Return the node's array for `fields`, (channels, *grid), which are constant along the passive axes."""
        repeated = np.broadcast_to(fields[:, None], (self.channel_count, self.passive_count, *self.grid))
        split = repeated.reshape([self._split_shape[dim] for dim in self._order])
        return split.transpose(np.argsort(self._order)).reshape(self.node.shape)


@dataclass(frozen=True)
class _OperatorSizes:
    """The `ProbeCase` of an operator."""

    grid: Shape
    out_shape: Shape | None
    channels: tuple[int, int]
    complex_data: bool
    seed: int
    channel_count: int
    has_matrices: bool

    def create_layer(self, subject: Any, seed: int) -> Any:
        raise NotImplementedError("an operator of a model has fixed weights")

    def count_roundings(self, grid: Shape) -> float:
        """Return the roundings of the sum over the channels and of two transforms.

        A matrix adds direct sums, and the rounding of phases of up to pi times the number of points.
        """
        count = count_summation_roundings(2 * self.channel_count) + 2 * _ROUNDINGS_PER_FFT_STAGE * log2(2 * prod(grid))
        if self.has_matrices:
            count += 2 * count_summation_roundings(prod(grid)) + 2 * pi * sum(grid)
        return count

    def describe_bin(self, index: tuple[int, ...], grid: Shape, /) -> str:
        return f"mode {fourier.format_mode(fourier.convert_index_to_mode(index, grid))}"


class OperatorProbe(Probe):
    """An operator as a layer without a bias, from one input channel to `OUTPUT_COUNT` output channels.

    The input is multiplied by a random vector over the operator's channels, and the outputs are random combinations of
    its channels. A linear map that violates a law does so for almost all such vectors, so the number of evaluations
    does not grow with the width. The vectors depend only on `seed` and the channel counts.

    Parameters:
        trace: the forward pass that contains the operator.
        operator: the operator.
        is_perturbed: whether to replace the trained weights by generic ones.
        is_strict: whether the tolerance is that of the model's dtype. Otherwise a loss of precision is tolerated,
            so that it fails only the laws about precision.
        seed: selects the random vectors.
    """

    def __init__(
        self, trace: Trace, operator: Operator, *, is_perturbed: bool = False, is_strict: bool = False, seed: int = 0
    ) -> None:
        graph = trace.graph
        self.trace = trace
        self.operator = operator
        self.source = self._create_view(operator.source, operator.input_axes)
        self.sink = self._create_view(operator.sink, operator.output_axes)
        self.parameters = find_parameters(graph, operator.weights)
        self.overrides = trace.perturb_parameters(self.parameters) if is_perturbed else {}
        self.steps = sorted({*operator.steps, *graph.list_steps(self.overrides, operator.weights)})
        sizes = _OperatorSizes(
            grid=operator.grid,
            out_shape=operator.output_grid if operator.is_resizing else None,
            channels=(1, OUTPUT_COUNT),
            complex_data=self.source.node.is_complex and self.sink.node.is_complex,
            seed=seed,
            channel_count=self.source.channel_count,
            has_matrices=any(trace.analysis.transforms[index].matrix is not None for index in operator.transforms),
        )
        super().__init__(trace.subject, sizes, layer=self.apply, scale=1)
        self.input_vector = _draw_vectors(self.source, 1, seed)[0]
        self.output_vectors = _draw_vectors(self.sink, OUTPUT_COUNT, seed + 1)
        self.has_half_precision = any(graph.nodes[index].dtype in HALF_DTYPES for index in operator.steps)
        roundoff = self.epsilon / 2 if is_strict else FLOAT32_ROUNDOFF
        self.relative_tolerance = roundoff * max(map(sizes.count_roundings, (operator.grid, operator.output_grid)))
        if self.has_half_precision and not is_strict:
            self.relative_tolerance = max(self.relative_tolerance, MAX_ROUNDING_ERROR)

    def _create_view(self, index: int, axes: Sequence[Axis]) -> FieldView:
        passive_labels = sorted(self.trace.grid_indices.keys() - {axis.label for axis in axes})
        located = self.trace.analysis.get_field_axes(index)
        passive_axes = [located[label] for label in passive_labels if label in located]
        if not all(located.get(axis.label) == axis for axis in axes):
            passive_axes = []
        return FieldView(self.trace.graph.nodes[index], axes, passive_axes)

    def evaluate(self, values: Array) -> Array:
        """Return the array of the operator's sink, if that of its source is `values`."""
        overrides = {**self.overrides, self.operator.source: values}
        executor = self.trace.graph.executor
        output = call(self.subject, executor.evaluate, overrides, self.steps, [self.operator.sink])[0]
        if not np.isfinite(output).all():
            raise ViolationError(f"{self.operator} has an output that is not finite", Cause.NOT_FINITE)
        return output

    @cached_property
    def offset(self) -> Array:
        """The array of the sink for a zero input."""
        return self.evaluate(np.zeros(self.source.node.shape, np.float32))

    @cached_property
    def input_scale(self) -> float:
        """The power of two by which inputs are multiplied, so that the response exceeds `offset`."""
        if self.operator.nonlinearity is not None:
            return NONLINEAR_INPUT_SCALE
        scale = 1.0
        offset = sup(self.offset)
        for _ in range(_MAX_SCALING_COUNT if offset and not self.has_half_precision else 0):
            response = self.evaluate(self._embed_input(scale * self.create_impulse())) - self.offset
            signal = float(np.linalg.norm(response.ravel())) / response.size**0.5
            scale *= 2.0 ** max(0, ceil(log2(offset / max(signal, offset * FLOAT32_ROUNDOFF))))
            if signal > offset * FLOAT32_ROUNDOFF**0.5:  # The signal was measured accurately.
                break
        return scale

    def compute_node_response(self, values: Array) -> Array:
        """Return the array of the sink, without its offset, for the array `values` of the source."""
        return np.asarray((self.evaluate(self.input_scale * values) - self.offset) / self.input_scale)

    def _embed_input(self, x: Array) -> Array:
        dtype = np.result_type(self.declarations.dtype, np.complex64 if self.source.node.is_complex else np.float32)
        return self.source.embed_fields(np.multiply.outer(self.input_vector.astype(dtype), x[0].astype(dtype)))

    def apply(self, x: Array, out_shape: Shape | None = None) -> Array:
        """Return the response, (`OUTPUT_COUNT`, *output grid), to `x`, (1, *grid). The model sets the output grid."""
        fields = self.sink.extract_fields(self.compute_node_response(self._embed_input(x)))
        return self._restrict(np.tensordot(self.output_vectors, fields, 1).mean(axis=1))

    def apply_adjoint(self, cotangent: Array) -> Array | None:
        """Return the adjoint of `apply` from the model's own backward pass, or None if that is not accessible."""
        fields = np.tensordot(self.output_vectors.conj().T, cotangent, 1) / self.sink.passive_count
        executor = self.trace.graph.executor
        arguments = (self.operator.source, self.operator.sink, self.sink.embed_fields(fields))
        gradient = call(self.subject, executor.run_backward, *arguments)
        if gradient is None:
            return None
        fields = self.source.extract_fields(gradient)
        return self._restrict(np.tensordot(self.input_vector.conj()[None], fields, 1).sum(axis=1))

    def _restrict(self, fields: Array) -> Array:
        """Drop the imaginary part unless both ends are complex. With complex vectors, both parts still contribute."""
        return fields if self.case.complex_data else fields.real

    @cached_property
    def bias(self) -> Array:
        return np.zeros((OUTPUT_COUNT, *(1,) * len(self.case.grid)))

    @property
    def common_grid(self) -> Shape:
        """The smaller of the input's and the output's size on each axis."""
        return tuple(map(min, self.case.grid, self.operator.output_grid))

    @cached_property
    def is_resolved(self) -> Array:
        """The mask, (*grid), of the modes below the Nyquist frequencies of the input and of the output."""
        return fourier.is_resolved(self.modes, self.common_grid)

    def create_impulse(self) -> Array:
        """Return an impulse at the origin, (1, *grid). If the operator resizes, it has only the resolved modes."""
        if self.operator.is_resizing:
            spectrum = self.is_resolved[None] / prod(self.case.grid) ** 0.5
            return fourier.compute_values(spectrum, self.case.complex_data)
        impulse = np.zeros((1, *self.case.grid))
        impulse.flat[0] = impulse.size**0.5
        return impulse

    def read_modes(self, spectrum: Array) -> Array:
        """Return the output's `spectrum` on the bins of the input. Resizing retains only the resolved modes."""
        if not self.operator.is_resizing:
            return spectrum
        return np.asarray(fourier.select_bins(spectrum, self.modes) * self.is_resolved)

    @cached_property
    def impulse_response(self) -> Array:
        return self.apply(self.create_impulse())

    @cached_property
    def multiplier(self) -> Array:
        """The factor on each bin, (`OUTPUT_COUNT`, *grid), if the operator is diagonal."""
        return self.read_modes(fourier.compute_coefficients(self.impulse_response)) * float(prod(self.case.grid) ** 0.5)

    def get_weights(self, mode: fourier.Mode) -> Array:
        """Return the multiplier of one mode, (`OUTPUT_COUNT`,)."""
        return np.asarray(np.moveaxis(self.multiplier, 0, -1)[mode])

    def measure_multiplier(self, grid: Shape | None = None) -> Array:
        return self.multiplier[:, None]

    @cached_property
    def gain(self) -> float:
        """The largest magnitude of the multiplier, or the largest root mean square of the impulse response."""
        return max(sup(self.multiplier), fourier.compute_rms(self.impulse_response))

    def compute_tolerance(self, amplitude: float = 1, *other_grids: Shape, per_mode: bool = False) -> float:
        """Return the rounding error of an entry of the multiplier, or the root mean square of that of an output."""
        signal = self.gain if per_mode else fourier.compute_rms(self.impulse_response)
        return self.relative_tolerance * amplitude * signal

    @cached_property
    def magnitudes(self) -> Array:
        """The response of each bin, (*grid), in units of its rounding error. Above 1, the mode passes."""
        magnitudes = np.abs(self.multiplier).max(axis=0)
        if self.operator.nonlinearity is not None:  # An activation may be inactive for one of the two signs.
            noise = self.sample_noise()
            spectra = np.concatenate([self.compute_spectrum(sign * noise) for sign in (1, -1)])
            magnitudes = np.abs(self.read_modes(spectra)).max(axis=0)
        return np.asarray(magnitudes / (self.relative_tolerance * sup(magnitudes) or 1))

    @property
    def window(self) -> Array:
        """The mask, (*grid), of the bins that pass."""
        return self.magnitudes > 1

    @property
    def max_frequencies(self) -> Shape:
        """The largest absolute wavenumber of the window on each axis."""
        return tuple(np.abs(self.modes[self.window]).max(axis=0, initial=0).tolist())

    @property
    def holds_window(self) -> bool:
        """Whether the window ends below the largest resolved wavenumber on every axis."""
        return bool(np.less(2 * np.array(self.max_frequencies) + 2, self.common_grid).all())


def _draw_vectors(view: FieldView, count: int, seed: int) -> Array:
    """Return `count` random vectors over the channels of `view`, with entries of magnitude 1/2 to 3/2."""
    generator = np.random.default_rng(seed)
    shape = (count, view.channel_count)
    phases = np.exp(2j * np.pi * generator.random(shape))
    return np.asarray((generator.random(shape) + 0.5) * (phases if view.node.is_complex else np.sign(phases.real)))
