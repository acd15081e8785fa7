"""Checks that differentiating, saving, casting and moving a layer preserve its operator."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from typing import Any, cast

import numpy as np

from fnocheck.core.arrays import Shape
from fnocheck.core.causes import Cause
from fnocheck.core.errors import ViolationError

from .. import fourier
from ..engine.interface import call
from ..engine.measurements import Array, Inequality, checked, sup
from ..engine.protocols.layer_operations import (
    SupportsAutocastLayer,
    SupportsCastLayer,
    SupportsInputGradient,
    SupportsMoveLayer,
    SupportsSerialization,
    SupportsWeightGradient,
)
from ..engine.unsupported import is_raised_by_subject
from . import invariants
from .grid_probe import GridProbe
from .probe import MAX_ROUNDING_ERROR, Probe

MAX_GRADIENT_MODE_COUNT = 32

FLOAT32_TO_FLOAT64_ROUNDOFF = 2**29
"""The ratio of the unit roundoffs of the two formats."""


@dataclass(frozen=True)
class _GradientInputs:
    """The arguments of a backward pass for each of `labels`: (count, channels_in, *grid) and the cotangents."""

    labels: list[str]
    inputs: Array
    cotangents: Array


def _generate_gradient_inputs(probe: Probe) -> Iterator[_GradientInputs]:
    """Yield noise alone, and then batches with the cosine and the sine of the lowest modes that pass."""
    case = probe.case
    out_shape = case.out_shape or case.grid
    is_nonzero = np.abs(probe.measure_multiplier()).max(axis=(0, 1)) > probe.compute_tolerance(per_mode=True)
    yield _GradientInputs(["noise"], probe.sample_noise()[None], probe.sample_noise(out_shape, case.channels[1])[None])

    def build_fields(modes: Sequence[fourier.Mode], grid: Shape, amplitudes: Array) -> Array:
        waves = fourier.build_waves(modes, grid)
        phased_waves = np.stack([waves, -1j * waves], axis=1).reshape(-1, 1, *grid)
        fields = amplitudes.reshape(*amplitudes.shape, *[1] * len(grid)) * phased_waves
        return np.asarray(fields if case.complex_data else fields.real)

    lowest_modes = fourier.list_modes_by_frequency(is_nonzero)[:MAX_GRADIENT_MODE_COUNT]
    for modes in batched(fourier.select_distinct_modes(lowest_modes, case.complex_data), probe.merged_batch_size):
        names = [case.describe_bin(mode, case.grid) for mode in modes]
        labels = [f"the {part} of {name}" for name in names for part in ("cosine", "sine")]
        amplitudes = probe.random.uniform(0.5, 1, (len(labels), sum(case.channels)))
        inputs = build_fields(modes, case.grid, amplitudes[:, : case.channels[0]])
        yield _GradientInputs(labels, inputs, build_fields(modes, out_shape, amplitudes[:, case.channels[0] :]))


def _compute_inner_product_tolerance(probe: Probe, cotangent: Array) -> float:
    """Return the tolerance of an inner product with `cotangent`, to which each channel of each side adds an error."""
    return 2 * cotangent.size * probe.case.channels[0] * probe.compute_tolerance(1, cotangent.shape[1:])


def _compute_input_gradients(probe: Probe, x: Array, cotangents: Array) -> Iterator[Array]:
    """Yield the gradient at `x` for each of `cotangents`, from one backward pass if the probe merges calls."""
    complex_data = probe.case.complex_data
    if probe.merges_calls and len(cotangents) > 1:
        method = cast(Any, probe.subject).compute_input_gradients
        output = call(probe.declarations, method, probe.layer, x, cotangents)
        yield from checked(output, (len(cotangents), *x.shape), complex_data)
        return
    method = cast(SupportsInputGradient, probe.subject).input_gradient
    for cotangent in cotangents:
        yield checked(call(probe.declarations, method, probe.layer, x, cotangent), x.shape, complex_data)


def _compute_weight_gradients(probe: Probe, inputs: Array, cotangents: Array, direction: object) -> Iterator[float]:
    """Yield the derivative along the weights of the layer `direction`, for each pair of `inputs` and `cotangents`."""
    if probe.merges_calls and len(cotangents) > 1:
        method = cast(Any, probe.subject).compute_weight_gradients
        yield from checked(call(probe.declarations, method, probe.layer, inputs, cotangents, direction), (len(inputs),))
        return
    method = cast(SupportsWeightGradient, probe.subject).weight_gradient
    for x, cotangent in zip(inputs, cotangents, strict=True):
        yield float(checked(call(probe.declarations, method, probe.layer, x, cotangent, direction), ()))


def check_input_gradient(probe: Probe) -> Iterator[Inequality]:
    """Check <gradient, v> = <cotangent, L(v)> for two random directions v."""
    x = probe.sample_noise()
    directions = [probe.sample_noise(), probe.sample_noise()]
    pairs = [(direction, probe.compute_response(direction, probe.case.out_shape)) for direction in directions]
    for batch in _generate_gradient_inputs(probe):
        tolerance = _compute_inner_product_tolerance(probe, batch.cotangents[0])
        gradients = _compute_input_gradients(probe, x, batch.cotangents)
        for label, cotangent, gradient in zip(batch.labels, batch.cotangents, gradients, strict=True):
            errors = [np.vdot(direction, gradient) - np.vdot(response, cotangent) for direction, response in pairs]
            yield Inequality(f"the gradient in x against the adjoint, for {label}", sup(np.real(errors)), tolerance)


def check_weight_gradient(probe: Probe) -> Iterator[Inequality]:
    """Check that the derivative along the weights of a second layer M is <cotangent, M(x)>."""
    direction = probe.create_reseeded(1)
    for batch in _generate_gradient_inputs(probe):
        outputs = direction.apply_each(batch.inputs, probe.case.out_shape)
        derivatives = _compute_weight_gradients(probe, probe.scale * batch.inputs, batch.cotangents, direction.layer)
        for label, cotangent, derivative, output in zip(
            batch.labels, batch.cotangents, derivatives, outputs, strict=True
        ):
            error = abs(float(derivative / probe.scale - np.vdot(cotangent, output).real))
            tolerance = _compute_inner_product_tolerance(direction, cotangent)
            yield Inequality(f"the derivative in the weights, for {label}", error, tolerance)


def derive_probe(probe: Probe, layer: object, dtype: str | None = None) -> Probe:
    """Return a probe of `layer`, which one of the subject's methods made from the layer of `probe`."""
    if layer is None:
        raise TypeError("the subject's method must return the layer, got None")
    return Probe(probe.subject, probe.case, relaxed=probe.relaxed, layer=layer, dtype=dtype, scale=probe.scale)


def check_save_load(probe: Probe) -> Iterator[Inequality]:
    """Check that a second layer that loads the saved weights has the same output, and that saving changes nothing."""
    out_shape = probe.case.out_shape
    x = probe.sample_noise()
    second_probe = probe.create_reseeded(1)
    expected = probe.apply(x, out_shape)
    second_probe.apply(x, out_shape)  # loading must invalidate anything that this call caches
    subject = cast(SupportsSerialization, probe.subject)
    state = subject.save_layer(probe.layer)
    loaded_probe = derive_probe(probe, subject.load_layer(second_probe.layer, state))
    yield probe.compare_outputs("a layer that loaded the weights", loaded_probe.apply(x, out_shape), expected)
    yield probe.compare_outputs("the layer that was saved", probe.apply(x, out_shape), expected)


def check_cast(probe: Probe) -> Iterator[Inequality]:
    """Cast the layer to the other precision and back, and check its output and its precision after each cast."""
    out_shape = probe.case.out_shape
    x = probe.sample_noise()
    expected = probe.apply(x, out_shape)
    subject = cast(SupportsCastLayer, probe.subject)
    cast_probe = probe
    for dtype in ("float64", "float32") if probe.declarations.dtype == "float32" else ("float32", "float64"):
        cast_probe = derive_probe(probe, subject.cast_layer(cast_probe.layer, dtype), dtype)
        tolerance = 2 * cast_probe.compute_tolerance(1, expected.shape[1:])
        if dtype == "float64" and not probe.relaxed:  # the weights or `expected` were rounded to float32
            tolerance *= FLOAT32_TO_FLOAT64_ROUNDOFF
        error = fourier.compute_rms(cast_probe.apply(x, out_shape) - expected)
        yield Inequality(f"after a cast to {dtype}", error, tolerance)
        for inequality in invariants.check_precision(cast_probe) if probe.is_linear else ():
            yield replace(inequality, label=f"after a cast to {dtype}, {inequality.label}")


def check_device_move(probe: Probe) -> Iterator[Inequality]:
    """Compare the layer on the subject's device with the same layer on the CPU."""
    out_shape = probe.case.out_shape
    x = probe.sample_noise()
    actual = probe.apply(x, out_shape)
    probe.compute_tolerance()  # `move_layer` may modify its argument, so the gain is measured first
    cpu_probe = derive_probe(probe, cast(SupportsMoveLayer, probe.subject).move_layer(probe.layer, "cpu"))
    yield probe.compare_outputs("against the same layer on the CPU", actual, cpu_probe.apply(x, out_shape))


def check_autocast(probe: GridProbe) -> Iterator[Inequality]:
    """Compare the layer under autocast with the same layer in float32, up to the rounding of bfloat16."""
    out_shape = probe.case.out_shape
    x = probe.sample_noise()
    expected = probe.apply(x, out_shape)
    passed_fraction = np.mean(~probe.stopband) if probe.is_linear else 1  # of the power of noise
    tolerance = MAX_ROUNDING_ERROR * (probe.gain * passed_fraction**0.5 + fourier.compute_rms(expected))
    autocast_probe = derive_probe(probe, cast(SupportsAutocastLayer, probe.subject).autocast_layer(probe.layer))
    try:
        actual = autocast_probe.apply(x, out_shape)
    except (RuntimeError, TypeError, ValueError) as error:  # the classes with which a dtype is rejected
        if is_raised_by_subject(probe.subject, error):
            raise
        message = f"the layer runs in float32, but under autocast it raises {type(error).__name__}: {error!s:.300}"
        raise ViolationError(message, Cause.AUTOCAST) from error
    yield Inequality("under autocast against float32", fourier.compute_rms(actual - expected), float(tolerance))
