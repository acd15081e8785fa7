"""Measures a layer as a black box: its bias, its Fourier multiplier and its rounding tolerance."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import batched
from math import ceil, log2, prod
from typing import Any, Protocol, Self

import numpy as np

from fnocheck.core.arrays import Shape
from fnocheck.core.causes import Cause
from fnocheck.core.errors import InconclusiveError, ViolationError

from .. import fourier
from ..engine.claim import Subject
from ..engine.interface import call, get_declarations, has_capability
from ..engine.measurements import Array, Inequality, checked, sup
from ..noise import NoiseGenerator

FLOAT32_ROUNDOFF = 2.0**-24

MAX_ROUNDING_ERROR = 2.0**-5
"""A larger relative error is not attributed to rounding, not even in a format with 8 significant bits."""

MAX_BIAS_RATIO = 16
"""Inputs are scaled up until the bias is at most this many times the response to noise."""

MAX_INPUT_SCALE = 2.0**60

NONLINEAR_INPUT_SCALE = 2.0**10
"""Raises the input of a layer with a nonlinearity in Fourier space above a threshold such as that of soft shrinkage."""

MAX_MERGED_VALUE_COUNT = 2**16
"""The limit on the input values of one batch that replaces separate calls."""

SEED_COUNT = 6
"""A random weight may be below the tolerance. The probability of that under this many seeds is below 1e-12."""


class ProbeCase(Protocol):
    """The part of a case that a probe reads. A lattice is a grid with one axis, whose bins have other names."""

    @property
    def grid(self) -> Shape: ...
    @property
    def out_shape(self) -> Shape | None: ...
    @property
    def channels(self) -> tuple[int, int]: ...
    @property
    def complex_data(self) -> bool: ...
    @property
    def seed(self) -> int: ...
    def create_layer(self, subject: Any, seed: int) -> Any: ...
    def count_roundings(self, grid: Shape) -> float: ...
    def describe_bin(self, index: tuple[int, ...], grid: Shape, /) -> str: ...


class Probe:
    """One layer of a subject, with cached measurements. An input is (channels_in, *grid).

    Parameters:
        subject: creates the layer.
        case: the sizes of the layer and of its input.
        relaxed: whether the tolerance is that of a less precise format than the declared one. A failure is then not
            due to precision.
        seed_offset: added to the case's seed, for a layer with other weights.
        layer: an existing layer to measure, instead of a new one.
        dtype: the precision of `layer`, if it differs from the subject's.
        scale: the `scale` of a related probe, so that the two are comparable and no call is needed to measure it.
    """

    def __init__(
        self,
        subject: Subject,
        case: ProbeCase,
        *,
        relaxed: bool = False,
        seed_offset: int = 0,
        layer: Any = None,
        dtype: str | None = None,
        scale: float | None = None,
    ) -> None:
        self.subject = subject
        self.case = case
        self.relaxed = relaxed
        self.declarations = get_declarations(subject)
        if dtype:
            self.declarations = self.declarations.model_copy(update={"dtype": dtype})
        self.epsilon = float(np.finfo(self.declarations.dtype).eps)
        self.layer = case.create_layer(subject, case.seed + seed_offset) if layer is None else layer
        if not callable(self.layer):
            raise TypeError(f"a layer must be a function apply(x, out_shape=None), got {type(self.layer).__name__}")
        self.noise_generator = NoiseGenerator(case.seed)
        self._multipliers: dict[Shape, Array] = {}
        if scale is not None:
            self.scale = scale

    def create_reseeded(self, seed_offset: int) -> Self:
        """Return a probe of a new layer. With `seed_offset` 0, that layer has the same weights."""
        return type(self)(self.subject, self.case, relaxed=self.relaxed, seed_offset=seed_offset, scale=self.scale)

    def with_tolerance_mode(self, relaxed: bool) -> Self:
        """Return a probe that shares this one's layer and measurements, with the given value of `relaxed`."""
        probe = copy.copy(self)
        probe.relaxed = relaxed
        return probe

    @property
    def random(self) -> np.random.RandomState:
        """The generator that `sample_noise` also draws from."""
        return self.noise_generator.random

    def sample_noise(self, grid: Shape | None = None, channel_count: int | None = None) -> Array:
        """Return noise with a flat spectrum, by default in the shape of the case's input."""
        shape = (channel_count or self.case.channels[0], *(grid or self.case.grid))
        return self.noise_generator.sample_field(shape, self.case.complex_data)

    def sample_masked_noise(self, mask: Array) -> Array:
        """Return noise whose spectrum is zero outside `mask`, (*grid)."""
        return fourier.compute_values(fourier.compute_coefficients(self.sample_noise()) * mask, self.case.complex_data)

    @cached_property
    def modes(self) -> Array:
        """The mode of each bin of the input, (*grid, d)."""
        return fourier.build_wavenumbers(self.case.grid)

    @cached_property
    def scale(self) -> float:
        """The power of two that multiplies each input and divides each output.

        It divides the bias and leaves the linear part unchanged, so that no tolerance grows with a dominant bias.
        """
        bias = sup(self._unscaled_output_at_zero)
        if self.is_linear and not bias:
            return 1
        case = self.case
        x = NoiseGenerator(0).sample_field((case.channels[0], *case.grid), case.complex_data)

        def measure_signal(scale: float) -> float:
            return fourier.compute_rms(self._call_layer(self.layer, scale * x) - self._unscaled_output_at_zero)

        if not self.is_linear:
            saturates = 2 * measure_signal(NONLINEAR_INPUT_SCALE) < NONLINEAR_INPUT_SCALE * measure_signal(1)
            return 1 if saturates else NONLINEAR_INPUT_SCALE
        scale = 1.0
        while scale <= MAX_INPUT_SCALE:
            signal = measure_signal(scale)
            if bias <= MAX_BIAS_RATIO * signal:
                return scale
            scale *= 2.0 ** ceil(log2(bias / max(signal, bias * FLOAT32_ROUNDOFF)))
        return 1  # the response does not grow with the input

    @property
    def is_linear(self) -> bool:
        """Whether the subject declares no nonlinearity in Fourier space."""
        return not self.declarations.fourier_nonlinearity

    def require_linearity(self) -> None:
        """Skip the case unless `is_linear`."""
        if not self.is_linear:
            raise NotImplementedError("the subject declares a fourier_nonlinearity, for which this law does not hold")

    @property
    def has_batches(self) -> bool:
        return has_capability(self.layer, "apply_batch")

    def apply(self, x: Array, out_shape: Shape | None = None) -> Array:
        """Return the layer's output, (channels_out, *out_shape), with its bias divided by `scale`."""
        if self.scale == 1:
            return self._call_layer(self.layer, x, out_shape)
        return self._call_layer(self.layer, self.scale * x, out_shape) / self.scale

    def apply_batch(self, x: Array, out_shape: Shape | None = None) -> Array:
        """Return `apply` of each x[i], from one call."""
        return self._call_layer(self.layer.apply_batch, self.scale * x, out_shape) / self.scale

    @property
    def merges_calls(self) -> bool:
        """Whether one batch replaces separate calls. Only the built-in subject declares `can_merge_calls`."""
        return has_capability(self.subject, "can_merge_calls") and self.has_batches

    @property
    def merged_batch_size(self) -> int:
        """The number of inputs on the case's grids that `apply_each` passes in one call."""
        point_count = max(prod(self.case.grid), prod(self.case.out_shape or ()))
        return max(1, MAX_MERGED_VALUE_COUNT // (point_count * max(self.case.channels))) if self.merges_calls else 1

    def apply_each(self, inputs: Iterable[Array], out_shape: Shape | None = None) -> Iterator[Array]:
        """Yield `apply` of each of `inputs`, which have the same shape, in batches if `merges_calls`.

        An output from a batch must be compared with an oracle or with a separate call. Two samples of one batch may
        share a fault, such as a normalisation by a statistic of that batch.
        """
        for batch in batched(inputs, self.merged_batch_size):
            if len(batch) == 1:
                yield self.apply(batch[0], out_shape)
            else:
                yield from self.apply_batch(np.array(batch), out_shape)

    def _call_layer(self, function: Callable[..., Any], x: Array, out_shape: Shape | None = None) -> Array:
        if self.case.complex_data:
            x = x.astype(complex)
        arguments = (x,) if out_shape is None else (x, out_shape)
        output = np.asarray(call(self.declarations, function, *arguments))
        self._validate_dtype(output.dtype)
        dim = len(self.case.grid)
        expected_shape = (*x.shape[: -dim - 1], self.case.channels[1], *(out_shape or x.shape[-dim:]))
        return checked(output, expected_shape, self.case.complex_data)

    def _validate_dtype(self, dtype: np.dtype[Any]) -> None:
        """Accept every dtype of a layer's output, since the precision claim measures its rounding."""

    @cached_property
    def _unscaled_output_at_zero(self) -> Array:
        return self._call_layer(self.layer, np.zeros((self.case.channels[0], *self.case.grid)))

    @property
    def output_at_zero(self) -> Array:
        return self._unscaled_output_at_zero / self.scale

    @cached_property
    def bias(self) -> Array:
        """The spatial mean of the output for a zero input, (channels_out, 1, ..., 1)."""
        output = self.output_at_zero
        return np.asarray(output.sum(axis=tuple(range(1, output.ndim)), keepdims=True) / output[0].size)

    @cached_property
    def _max_bias(self) -> float:
        return sup(self.bias)

    def compute_response(self, x: Array, out_shape: Shape | None = None) -> Array:
        """Return the output minus the bias. A layer for real data gets the two parts of a complex `x` separately."""
        if np.iscomplexobj(x) and not self.case.complex_data:
            return next(self.compute_responses([x], out_shape))
        return np.asarray(self.apply(x, out_shape) - self.bias)

    def compute_responses(self, inputs: Sequence[Array], out_shape: Shape | None = None) -> Iterator[Array]:
        """Yield `compute_response` of each of `inputs`, which have the same shape and dtype, through `apply_each`."""
        if len(inputs) and np.iscomplexobj(inputs[0]) and not self.case.complex_data:
            responses = self.compute_responses([part for x in inputs for part in (x.real, x.imag)], out_shape)
            return (real + 1j * imaginary for real, imaginary in batched(responses, 2))
        return (output - self.bias for output in self.apply_each(inputs, out_shape))

    def compute_spectrum(self, x: Array, out_shape: Shape | None = None) -> Array:
        """Return the Fourier coefficients of the response to `x`."""
        return fourier.compute_coefficients(self.compute_response(x, out_shape))

    def measure_multiplier(self, grid: Shape | None = None) -> Array:
        """Return the factor on each bin, (channels_out, channels_in, *grid), assuming that the layer is diagonal."""
        grid = grid or self.case.grid
        if grid not in self._multipliers:
            noise = self.sample_noise(grid, 1)
            inputs = [np.multiply.outer(vector, noise[0]) for vector in np.eye(self.case.channels[0])]
            spectra = fourier.compute_coefficients(np.concatenate([noise, *self.compute_responses(inputs)]))
            columns = spectra[1:].reshape(len(inputs), -1, *grid)
            self._multipliers[grid] = columns.swapaxes(0, 1) / spectra[0]
        return self._multipliers[grid]

    @cached_property
    def gain(self) -> float:
        """The largest sum of the multiplier's magnitudes over the input channels.

        Raises:
            ViolationError: if it is zero.
            InconclusiveError: if it is below the rounding error of the bias.
        """
        gain = sup(np.abs(self.measure_multiplier()).sum(axis=1))
        if not self.is_linear:  # an activation may be inactive on this noise, and a residual connection also rounds
            return max(gain, 1)
        if not gain:
            raise ViolationError("no mode passes: the output does not depend on the input", Cause.WINDOW)
        tolerance = self.epsilon * self.case.count_roundings(self.case.grid) * self._max_bias
        if gain <= tolerance:
            raise InconclusiveError(
                f"the response to the input, {gain:.1e}, is below the rounding tolerance {tolerance:.1e} of the bias"
            )
        return gain

    def compute_tolerance(self, amplitude: float = 1, *other_grids: Shape, per_mode: bool = False) -> float:
        """Return the bound on the root mean square rounding error of an output.

        Parameters:
            amplitude: the root mean square of the input.
            other_grids: the grids that the computation uses in addition to the case's.
            per_mode: whether to bound the error of an entry of the multiplier instead. By Parseval's identity no
                coefficient has a larger error than the root mean square, and noise has coefficients of magnitude
                1 / sqrt(points).
        """
        grids = {self.case.grid, *other_grids}
        rounding_count = max(map(self.case.count_roundings, grids))
        if per_mode:
            rounding_count *= max(map(prod, grids)) ** 0.5
        relative_tolerance = self.epsilon / 2 * rounding_count
        if self.relaxed and self.declarations.dtype == "float64":
            relative_tolerance = FLOAT32_ROUNDOFF * rounding_count
        elif self.relaxed:
            relative_tolerance = max(relative_tolerance, MAX_ROUNDING_ERROR)
        return relative_tolerance * (self.gain * amplitude + self._max_bias)

    def compare_outputs(self, label: str, actual: Array, expected: Array, amplitude: float = 1) -> Inequality:
        """Compare two outputs in the root mean square. Each has the rounding error of an input of `amplitude`."""
        error = fourier.compute_rms(actual - expected)
        return Inequality(label, error, 2 * self.compute_tolerance(amplitude, actual.shape[1:]))

    def compare_spectra(self, label: str, actual: Array, expected: Array, *other_grids: Shape) -> Inequality:
        """Compare two spectra of responses to noise in every bin."""
        error = sup(actual - expected) * prod(self.case.grid) ** 0.5
        return Inequality(label, error, 2 * self.compute_tolerance(1, actual.shape[1:], *other_grids, per_mode=True))

    def intersect_over_seeds(self, compute_mask: Callable[[Array, float], Array]) -> Array:
        """Return the entries where `compute_mask(multiplier, tolerance)` is true under each of `SEED_COUNT` seeds."""
        # A relaxed tolerance above that of float32 would classify ordinary weights as zero.
        relaxed = self.relaxed and self.declarations.dtype == "float64"
        mask = np.array(True)
        for seed_offset in range(SEED_COUNT):
            probe = self.create_reseeded(seed_offset) if seed_offset else self
            tolerance = probe.with_tolerance_mode(relaxed).compute_tolerance(per_mode=True)
            mask = mask & compute_mask(probe.measure_multiplier(), tolerance)
            if not mask.any():
                break
        return mask
