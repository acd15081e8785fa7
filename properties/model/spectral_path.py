"""The claim that a spectral operator affects the model's output."""

from collections.abc import Iterator, Mapping

import numpy as np

from fnocheck.core.arrays import Array, sup
from fnocheck.core.causes import Cause
from fnocheck.core.errors import ViolationError
from fnocheck.core.graph import NodeKind

from ..engine.claim import claim
from ..engine.interface import call
from ..engine.measurements import Equality
from ..engine.protocols.models import SupportsTracing
from ..families import Family
from .calls import get_rounding_floor, run_model
from .designs import DesignKind, describe_designs
from .discovery import Discovery, get_discovery
from .law_support import compute_noise_tolerances, measure_difference
from .operator_cases import NEEDS
from .operator_probe import OperatorProbe
from .operator_scripts import create_script
from .shifts import GridCase
from .trace import Trace


def _affects_output(trace: Trace, spectra: list[int], parameters: Mapping[int, Array]) -> bool:
    """Return whether an output changes by more than a rounding if the nodes `spectra` are zero."""
    graph = trace.graph
    zeros = {index: np.zeros(graph.nodes[index].shape, np.float32) for index in spectra}
    outputs = call(trace.subject, graph.evaluate, parameters, graph.outputs)
    changed_outputs = call(trace.subject, graph.evaluate, {**parameters, **zeros}, graph.outputs)
    return any(
        not np.allclose(output, changed, rtol=0, atol=get_rounding_floor(output))
        for output, changed in zip(outputs, changed_outputs, strict=True)
    )


def _replays_model(discovery: Discovery, trace: Trace) -> bool:
    """Return whether the graph predicts the output for another input. It does not if that passes through NumPy."""
    subject = trace.subject
    graph = trace.graph
    inputs = subject.create_inputs(discovery.batch_size, trace.grid, seed=1)
    replayed = call(subject, graph.evaluate, dict(zip(graph.inputs, inputs, strict=True)), graph.outputs)
    outputs = run_model(subject, inputs)
    return all(
        measure_difference(actual, expected) <= tolerance
        for actual, expected, tolerance in zip(
            replayed, outputs, compute_noise_tolerances(subject, inputs), strict=True
        )
    )


def _is_pointwise(probe: OperatorProbe) -> bool:
    """Return whether an operator has the same multiplier in every mode, as a transform and its inverse have."""
    if probe.operator.nonlinearity is not None or probe.operator.is_resizing:
        return False
    multiplier = probe.multiplier[:, probe.is_resolved]
    return sup(multiplier - multiplier[:, :1]) <= probe.compute_tolerance(per_mode=True)


def _create_locality_script(trace: Trace) -> str | None:
    graph = trace.graph
    executor = graph.executor
    if executor.format_script() is None:
        return None
    source = graph.inputs[trace.subject.layout.field_index]
    body = f"""
        def perturb(x):
            x.flat[0] += 1
            return x


        output = {executor.format_evaluation({}, graph.outputs[0])}
        change = np.abs({executor.format_evaluation({source: "perturb"}, graph.outputs[0])} - output)
        fraction = np.mean(change > 1e-6 * np.abs(output).max())
        assert fraction > 0.5, f"a change at one point of the input reaches only {{fraction:.1%}} of the output"
        """
    return create_script(trace, body)


@claim(
    id="model.spectral_path",
    family=Family.OPERATOR_LAWS,
    kind="identity",
    source="The definition of a Fourier neural operator",
    statement="The model has a Fourier transform that affects its output, and is more than a pointwise map.",
    hypotheses="If the trained weights make the path vanish, as a gate that starts at zero does, they are perturbed.",
    needs=NEEDS,
    pinned=(GridCase("base"),),
    cause=Cause.POINTWISE,
)
def check_spectral_path(subject: SupportsTracing, case: GridCase) -> Iterator[Equality]:
    discovery = get_discovery(subject)
    trace = discovery.require_trace(case.grid)
    graph = trace.graph
    spectra = list(trace.analysis.transforms)
    if not spectra and (designs := trace.select_designs(DesignKind.SPATIAL_MIXING, DesignKind.UNKNOWN)):
        raise NotImplementedError(f"the model has no Fourier transform, but it has {describe_designs(designs)}")
    if not spectra and not _replays_model(discovery, trace):
        raise NotImplementedError("a part of the model runs outside its framework, so a transform there is not seen")
    parameters = (node.index for node in graph.nodes if node.kind is NodeKind.PARAMETER)
    probes = [discovery.get_probe(trace, name, is_perturbed=True) for name in trace.operators]
    first = str(probes[0].operator) if probes else "a Fourier transform"
    fault = None
    if not spectra:
        fault = "the output of the root module depends on no Fourier transform, neither an FFT nor a DFT matrix"
    elif probes and all(map(_is_pointwise, probes)):
        fault = f"every operator, such as {first}, has the same multiplier in all modes, and so acts pointwise"
    elif not (
        _affects_output(trace, spectra, {}) or _affects_output(trace, spectra, trace.perturb_parameters(parameters))
    ):
        if not any(np.ptp(graph.executor.get_value(index).real.astype(float)) for index in graph.outputs):
            raise NotImplementedError("the output is constant, as after an inactive ReLU")
        fault = f"the output does not change if the spectra of all operators, such as {first}, are set to zero"
    if fault:
        raise ViolationError(fault, Cause.POINTWISE, _create_locality_script(trace))
    yield Equality("the reason why the model has no spectral path", fault, None)
