"""Compares a compiled layer with the eager one."""

import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import cast

import numpy as np

from fnocheck.core.errors import NotRunError

from ..engine.interface import call, get_declarations, has_capability
from ..engine.measurements import Array, Inequality, checked
from ..engine.protocols.layer_operations import SupportsCompileLayer, SupportsInputGradient
from ..engine.protocols.layers import SupportsSpectralLayer
from ..engine.unsupported import suppress_unsupported
from .cases import LayerCase
from .grid_probe import GridProbe
from .module_operations import derive_probe
from .probe import Probe

DISABLING_VARIABLES = {
    "TORCH_COMPILE_DISABLE": "torch",
    "TORCHDYNAMO_DISABLE": "torch",
    "JAX_DISABLE_JIT": "jax",
    "NUMBA_DISABLE_JIT": "numba",
}
"""The environment variables that disable a compiler, each with the package that reads it."""


def select_supported_case(subject: SupportsSpectralLayer, case: LayerCase) -> LayerCase:
    """Return `case` if the subject supports it, and otherwise the first similar case that it supports.

    Compiling takes seconds, so the claim has only one case for real data and one for complex data.
    """
    dims: tuple[int, ...] = (2, 1, 3, 4)[: get_declarations(subject).max_dim]
    channel_counts = (case.channels, (2, 2), (1, 1))
    alternatives = (
        LayerCase((3,) * dim, (side,) * dim, case.complex_data, *channels, (2 * side,) * dim if resized else None)
        for channels, dim, side, resized in product(channel_counts, dims, (8, 16), (case.out_shape is not None, False))
    )
    for candidate in dict.fromkeys([case, replace(case, out_shape=None), *alternatives]):
        with suppress_unsupported(subject):
            probe = GridProbe(subject, candidate)
            probe.apply(probe.sample_noise(), candidate.out_shape)
            return candidate
    return case


def check_compilation(probe: Probe) -> Iterator[Inequality]:
    """Compare the outputs and the input gradients of the compiled and the eager layer.

    Raises:
        NotRunError: if the two layers agree, but there is evidence that nothing was compiled.
    """
    subject = probe.subject
    out_shape = probe.case.out_shape
    samples = np.stack([probe.sample_noise() for _ in range(3)])
    cotangent = probe.sample_noise(out_shape, probe.case.channels[1])

    def compute_outputs(layer_probe: Probe) -> Array:
        if layer_probe.has_batches:
            with suppress_unsupported(subject):
                return layer_probe.apply_batch(samples, out_shape)
        return np.stack([layer_probe.apply(sample, out_shape) for sample in samples])

    def compute_gradient(layer_probe: Probe) -> Array | None:
        if has_capability(subject, "input_gradient"):
            with suppress_unsupported(subject):
                input_gradient = cast(SupportsInputGradient, subject).input_gradient
                gradient = call(probe.declarations, input_gradient, layer_probe.layer, samples[0], cotangent)
                return checked(gradient, samples[0].shape, complex_data=True)
        return None

    # `compile_layer` may modify its argument, so the eager layer is measured first, including its tolerance.
    eager_outputs = compute_outputs(probe)
    eager_gradient = compute_gradient(probe)
    probe.compute_tolerance()
    compiled_probe = derive_probe(probe, cast(SupportsCompileLayer, subject).compile_layer(probe.layer))
    for actual, expected in zip(compute_outputs(compiled_probe), eager_outputs, strict=True):
        yield probe.compare_outputs("the compiled output against the eager one", actual, expected)
    if eager_gradient is not None and (gradient := compute_gradient(compiled_probe)) is not None:
        amplitude = max(1, cotangent.size / samples[0, 0].size)
        yield probe.compare_outputs("the compiled gradient against the eager one", gradient, eager_gradient, amplitude)
    if compiled_probe.layer is probe.layer:
        raise NotRunError("compile_layer returned its argument, so nothing is known to be compiled")
    for name, package in DISABLING_VARIABLES.items():
        if package in sys.modules and os.environ.get(name, "").lower() in ("1", "true"):
            raise NotRunError(f"nothing was compiled: {name} is set")
