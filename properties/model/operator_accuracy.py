"""The claims about each operator's effective precision and its backward pass."""

from math import log2, prod

import numpy as np

from fnocheck.core.arrays import Array, sup
from fnocheck.core.causes import Cause
from fnocheck.core.errors import ViolationError
from fnocheck.core.graph import Graph, NodeKind
from fnocheck.reference.multipliers import compute_fourier_coefficient, convolve_directly

from .. import fourier, multiplier_laws
from ..engine.measurements import Inequality
from ..spectral import invariants
from .discovery import Discovery, GridName
from .law_support import convert_crash
from .operator_cases import (
    Measurements,
    create_operator_claim,
    describe_context,
    require_linear_probe,
    require_multiplier,
)
from .operator_probe import HALF_DTYPES, OperatorProbe
from .operator_scripts import create_operator_script, create_script
from .operators import format_module, list_side_inputs
from .trace import Trace

SAMPLED_POINT_COUNT = 16

_SINGLE_DTYPES = frozenset({"float32", "complex64"})
_DOUBLE_DTYPES = frozenset({"float64", "complex128"})


def check_precision(discovery: Discovery, grid: GridName, module: str) -> Measurements:
    _reject_narrowing(discovery.get_probe(discovery.require_trace(grid), module))
    probe = _create_strict_probe(discovery, grid, module)
    if probe.operator.is_resizing:
        inequality = invariants.compare_superposition(probe)
    else:
        x = probe.sample_noise()
        points = probe.random.randint(0, probe.case.grid, (SAMPLED_POINT_COUNT, len(probe.case.grid)))
        expected = convolve_directly(probe.impulse_response / x.size**0.5, x[0], points.tolist())
        error = fourier.compute_rms(probe.apply(x)[:, *points.T] - expected)
        inequality = Inequality("noise against direct sums in float64", error, 2 * probe.compute_tolerance())
    yield _require_precision(probe, inequality, fourier.compute_rms(probe.impulse_response))


def check_oracle(discovery: Discovery, grid: GridName, module: str) -> Measurements:
    probe = _create_strict_probe(discovery, grid, module)
    modes = fourier.list_modes_by_frequency(probe.window & probe.is_resolved)
    if not modes:
        raise NotImplementedError(f"{probe.operator} passes no mode that its grid resolves")
    for mode in dict.fromkeys(modes[index] for index in (0, 1 % len(modes), len(modes) // 2, -1)):
        factor = compute_fourier_coefficient(probe.impulse_response[0], mode) * prod(probe.case.grid) ** 0.5
        actual = probe.compute_response(fourier.build_wave(mode, probe.case.grid)[None])[:1]
        error = fourier.compute_rms(actual - factor * fourier.build_wave(mode, probe.operator.output_grid))
        label = f"the wave of mode {fourier.format_mode(mode)} against the oracle"
        inequality = Inequality(label, error, 2 * probe.compute_tolerance(per_mode=True))
        yield _require_precision(probe, inequality, probe.gain)


def _create_strict_probe(discovery: Discovery, grid: GridName, module: str) -> OperatorProbe:
    probe = require_linear_probe(discovery, grid, module)
    return OperatorProbe(probe.trace, probe.operator, is_perturbed=bool(probe.overrides), is_strict=True)


def _require_precision(probe: OperatorProbe, inequality: Inequality, signal: float) -> Inequality:
    """Return `inequality` if it holds. An error of the order of `signal` is no loss of precision, but another fault."""
    if inequality.holds:
        return inequality
    relative_error = float(inequality.observed) / signal
    if relative_error > 2**-4:
        require_multiplier(probe)
    body = f"""
        x, y = np.random.default_rng(0).standard_normal((2, *layer_input[0]))
        shifted = np.roll(x.reshape(-1, *layer_input[1][0][::-1]), 1, axis=1).reshape(x.shape)
        errors = [layer(x + y) - layer(x) - layer(y)]
        if layer_input[1][0][1] == layer_output[1][0][1]:
            expected = np.roll(layer(x).reshape(-1, *layer_output[1][0][::-1]), 1, axis=1)
            errors.append(layer(shifted).ravel() - expected.ravel())
        error = max(map(np.linalg.norm, errors)) / np.linalg.norm(layer(x))
        assert error <= {probe.relative_tolerance:.1e}, f"sums and shifts have a relative error of {{error:.1e}}"
        """
    message = (
        f"{describe_context(probe)}: the model has the dtype {probe.declarations.dtype}, but the relative error is "
        f"{relative_error:.1e}, which is about {-log2(relative_error):.0f} correct bits ({inequality.label})"
    )
    raise ViolationError(message, Cause.PRECISION, create_operator_script({"layer": probe}, body))


def _reject_narrowing(probe: OperatorProbe) -> None:
    """Fail if the operator rounds its data or its weights to a narrower dtype. Rounded weights leave it linear.

    The first operator also reports a loss of precision outside all operators. A computation in half precision is a
    design there, unlike a cast that is only undone.
    """
    trace = probe.trace
    graph = trace.graph
    dtype = probe.declarations.dtype
    for index in sorted({*probe.operator.steps, *graph.list_steps(probe.parameters, probe.operator.weights)}):
        if _is_narrowing(graph, index, dtype):
            _report_narrowing(trace, index, f"{describe_context(probe)}: the model has the dtype {dtype}, but")
    if probe.operator.name != next(iter(trace.operators)):
        return
    operator_steps = {index for operator in trace.operators.values() for index in operator.steps}
    for node in graph.live_nodes:
        if node.index not in operator_steps and _is_narrowing(graph, node.index, dtype):
            consumers = [graph.nodes[index] for index in graph.consumers[node.index]]
            if node.dtype not in HALF_DTYPES or {consumer.dtype for consumer in consumers} == {dtype}:
                _report_narrowing(
                    trace, node.index, f"the model has the dtype {dtype}, but {format_module(node.module)}"
                )


def _is_narrowing(graph: Graph, index: int, dtype: str) -> bool:
    """Return whether a node casts an array of the precision `dtype` to a lower one."""
    node = graph.nodes[index]
    narrow_dtypes = HALF_DTYPES | _SINGLE_DTYPES if dtype == "float64" else HALF_DTYPES
    wide_dtypes = (_SINGLE_DTYPES | _DOUBLE_DTYPES) - narrow_dtypes
    is_wide = any(graph.nodes[operand].dtype in wide_dtypes for operand in node.operands)
    return node.kind is NodeKind.COPY and node.dtype in narrow_dtypes and is_wide


def _report_narrowing(trace: Trace, index: int, context: str) -> None:
    graph = trace.graph
    node = graph.nodes[index]
    script = None
    if graph.executor.format_script():
        body = f"""
            values = {graph.executor.format_evaluation({}, index)}
            exact = {graph.executor.format_evaluation({}, node.operands[0])}
            error = np.linalg.norm(values - exact) / np.linalg.norm(exact)
            assert error == 0, f"the cast to {node.dtype} has a relative error of {{error:.1e}}"
            """
        script = create_script(trace, body)
    rounded = "its data" if index in graph.input_dependent else "its weights"
    raise ViolationError(f"{context} rounds {rounded} to {node.dtype}", Cause.PRECISION, script)


def _compute_adjoint_terms(x: Array, response: Array, cotangent: Array, gradient: Array) -> tuple[Array, Array]:
    """Return the term of each mode in <x, gradient> and in <response, cotangent>, (*grid) and (*out_shape).

    The arguments are spectra. `response` is the output of a linear layer for `x`, and `gradient` the result of its
    backward pass for `cotangent`. If that pass is the adjoint, the two sums are equal, by Parseval's identity. For a
    diagonal layer, so are the two terms of each mode.
    """
    input_terms = (x.conj() * gradient).sum(axis=0) * x[0].size
    output_terms = (response.conj() * cotangent).sum(axis=0) * response[0].size
    return input_terms, output_terms


def check_adjoint(discovery: Discovery, grid: GridName, module: str) -> Measurements:
    probe = require_linear_probe(discovery, grid, module)
    operator = probe.operator
    graph = probe.trace.graph
    if probe.overrides:
        raise NotImplementedError(f"the weights of {operator} are zero")
    if not graph.find_descendants([operator.source]).isdisjoint(list_side_inputs(graph, operator)):
        raise NotImplementedError(f"the input of {operator} also reaches its output by another path")
    cotangent = probe.sample_noise(operator.output_grid, probe.case.channels[1])
    with convert_crash("a backward pass, which model.training reports", NotImplementedError):
        gradient = probe.apply_adjoint(cotangent)
    if gradient is None:
        raise NotImplementedError(f"autograd does not expose the input and the output of {operator}")
    spectra = map(fourier.compute_coefficients, (probe.create_impulse(), probe.impulse_response, cotangent, gradient))
    actual, output_terms = _compute_adjoint_terms(*spectra)
    expected = probe.read_modes(output_terms)
    scale = (actual.size / output_terms.size) ** 0.5  # The errors are then those of the multiplier's entries.
    errors = scale * np.abs(actual - expected) * (probe.is_resolved if operator.is_resizing else 1)
    tolerance = len(cotangent) * probe.compute_tolerance(per_mode=True)
    if sup(errors) > tolerance:
        require_multiplier(probe)
        mode = multiplier_laws.find_violating_mode(errors, tolerance)
        factor = multiplier_laws.format_factor(actual[mode] / (expected[mode] or np.inf), 3)
        message = f"the backward pass gives mode {fourier.format_mode(mode)} {factor} times its gradient"
        raise ViolationError(
            f"{describe_context(probe)}: {message}", Cause.GRADIENT, _create_adjoint_script(probe, mode)
        )
    yield Inequality("the backward pass against the adjoint multiplier, in each mode", sup(errors), tolerance)


def _create_adjoint_script(probe: OperatorProbe, mode: fourier.Mode) -> str | None:
    executor = probe.trace.graph.executor
    if executor.format_script() is None:
        return None
    body = f"""
        wave = create_wave({mode}, *layer_input)
        cotangent = layer(wave)
        gradient = {executor.format_backward(probe.operator.source, probe.operator.sink, "cotangent")}
        actual, expected = np.vdot(gradient, wave), np.vdot(cotangent, cotangent)
        assert np.isclose(actual, expected, 1e-3, 0), f"<backward(y), x> = {{actual}}, <y, forward(x)> = {{expected}}"
        """
    return create_operator_script({"layer": probe}, body)


adjoint = create_operator_claim(
    "adjoint",
    check_adjoint,
    ("example", "base", "odd", "second_odd"),
    Cause.GRADIENT,
    "In each mode, the model's own backward pass through an operator applies the adjoint of its multiplier.",
    "The operator has no nonlinearity in Fourier space, and autograd exposes its input and its output.",
)
precision = create_operator_claim(
    "precision",
    check_precision,
    ("base", "odd"),
    Cause.PRECISION,
    "Each operator agrees with the direct sums, in float64, of the convolution with its impulse response, up to the "
    "rounding of the model's dtype. It rounds neither its data nor its weights to a narrower dtype.",
    "The direct sums need an operator without a nonlinearity in Fourier space.",
)
oracle = create_operator_claim(
    "oracle",
    check_oracle,
    ("base",),
    Cause.PRECISION,
    "For four modes of its window, each operator multiplies the wave by the Fourier coefficient of its impulse "
    "response, which mpmath computes with 128 bits.",
    "The operator has no nonlinearity in Fourier space.",
)
