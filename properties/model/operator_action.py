"""The claims that each operator maps every mode to itself: on one grid, under shifts, and when it resizes."""

from itertools import islice

import numpy as np

from fnocheck.core.arrays import sup
from fnocheck.core.causes import Cause
from fnocheck.core.errors import ViolationError
from fnocheck.core.graph import NodeKind

from .. import fourier
from ..engine.measurements import Diagnosis, Inequality
from ..spectral import invariants
from ..spectral.diagnosis import find_misplaced_mode
from ..spectral.probe import MAX_ROUNDING_ERROR
from .discovery import COARSE_SIZES, Discovery, GridName
from .operator_cases import (
    Measurements,
    compare_with_multiplier,
    create_operator_claim,
    describe_context,
    get_case_probe,
    holds_base_window,
    require_linear_probe,
)
from .operator_probe import OperatorProbe
from .operator_scripts import create_operator_script
from .operators import format_grid

ALL_GRIDS: tuple[GridName, ...] = ("example", "base", "odd", "first_odd", "second_odd", "seven", "five")

SINGLE_MODE_COUNT = 8

_COMBINING_KINDS = frozenset({NodeKind.SUM, NodeKind.STATISTIC, NodeKind.RESAMPLE, NodeKind.OTHER})
_IS_LINEAR = "The operator has no nonlinearity in Fourier space."


def check_diagonality(discovery: Discovery, grid: GridName, module: str) -> Measurements:
    probe = get_case_probe(discovery, grid, module)
    if probe.operator.nonlinearity is not None and _has_elementwise_nonlinearity(probe):
        yield from _check_single_modes(probe)
    else:
        yield compare_with_multiplier(_require_same_grid(discovery, grid, module))


def check_equivariance(discovery: Discovery, grid: GridName, module: str) -> Measurements:
    yield from invariants.check_equivariance(_require_same_grid(discovery, grid, module))


def check_resizing(discovery: Discovery, grid: GridName, module: str) -> Measurements:
    if not any(operator.is_resizing for operator in discovery.example.operators.values()):
        raise NotImplementedError("no operator of the model resizes its input")
    probe = require_linear_probe(discovery, grid, module)
    operator = probe.operator
    if not operator.is_resizing:
        raise NotImplementedError(f"{operator} does not resize its input")
    if grid in COARSE_SIZES and probe.parameters and not holds_base_window(discovery, probe):
        raise NotImplementedError(f"{format_grid(probe.trace.grid)} cannot hold the window of {operator}")
    yield compare_with_multiplier(probe)
    if all(probe.trace.graph.nodes[index].size == 1 for index in operator.weights):
        yield _compare_constant(probe)


def _require_same_grid(discovery: Discovery, grid: GridName, module: str) -> OperatorProbe:
    probe = require_linear_probe(discovery, grid, module)
    if probe.operator.is_resizing:
        raise NotImplementedError(f"{probe.operator} resizes its input, which model.resizing checks")
    return probe


def _has_elementwise_nonlinearity(probe: OperatorProbe) -> bool:
    """Return whether no operation in Fourier space is of a kind that may combine modes by design."""
    analysis = probe.trace.analysis
    for index in {*probe.operator.steps} - {*probe.operator.transforms}:
        node = probe.trace.graph.nodes[index]
        has_all_axes = analysis.pending[index].keys() <= {axis.label for axis in analysis.axes[index]}
        if node.axes or node.kind in _COMBINING_KINDS or (node.kind is NodeKind.MATMUL and not has_all_axes):
            return False
    return not probe.operator.is_resizing


def _check_single_modes(probe: OperatorProbe) -> Measurements:
    """Check that the response of a nonlinear operator to one of the lowest modes has no other mode."""
    is_complex = probe.case.complex_data
    modes = fourier.select_distinct_modes(fourier.list_modes_by_frequency(probe.is_resolved), is_complex)
    for mode in islice(modes, SINGLE_MODE_COUNT):
        wave = np.exp(1j) * fourier.build_wave(mode, probe.case.grid)[None]
        wave = wave if is_complex else wave.real
        is_other = np.ones(probe.case.grid, bool)
        is_other[mode] = is_other[mode if is_complex else tuple(-k for k in mode)] = False
        spectrum = probe.compute_spectrum(wave)
        leakage = np.abs(spectrum).max(axis=0) * is_other
        tolerance = MAX_ROUNDING_ERROR * sup(spectrum) + probe.relative_tolerance * sup(probe.offset)
        if sup(leakage) > tolerance:  # The response to the rounding errors of the wave is below that to this noise.
            tolerance += 8 * sup(probe.compute_spectrum(wave + 2**-16 * probe.sample_noise()) - spectrum)
        if sup(leakage) > tolerance:
            other = fourier.format_mode(fourier.list_modes_by_frequency(leakage == leakage.max())[0])
            body = f"""
                amplitudes = np.abs(compute_spectrum(layer(create_wave({mode}, *layer_input)), layer_output[1]))
                assert amplitudes[:, {other[1:-1]}].max() <= 1e-2 * amplitudes.max(), "the output has mode {other}"
                """
            message = f"{describe_context(probe)}: mode {fourier.format_mode(mode)} is mapped to mode {other}"
            raise ViolationError(message, Cause.MISPLACED, create_operator_script({"layer": probe}, body))
        yield Inequality(
            f"the other modes of the response to mode {fourier.format_mode(mode)}", sup(leakage), tolerance
        )


def _compare_constant(probe: OperatorProbe) -> Inequality:
    """Check that an operator without weights, which only interpolates, preserves a constant."""
    output = probe.compute_node_response(np.ones(probe.source.node.shape))
    inequality = Inequality("the change of the constant 1", sup(output - 1), probe.relative_tolerance)
    if inequality.holds:
        return inequality
    body = """
        output = layer(np.ones(layer_input[0]))
        assert np.allclose(output, 1, atol=1e-3), f"the constant 1 became {output.mean()}"
        """
    message = f"{describe_context(probe)}: it has no weights, but multiplies the mean mode by {output.mean():.4g}"
    raise ViolationError(message, Cause.GRID, create_operator_script({"layer": probe}, body))


def diagnose_misplaced_mode(probe: OperatorProbe) -> Diagnosis | None:
    """Return the lowest mode that the operator maps to another one."""
    if probe.operator.nonlinearity is not None:
        return None
    mask = probe.is_resolved if probe.operator.is_resizing else None
    misplaced = find_misplaced_mode(probe, mask, probe.case.out_shape)
    if misplaced is None:
        return None
    mode, message = misplaced
    response = "layer(wave)" if probe.case.complex_data else "layer(wave.real) + 1j * layer(wave.imag)"
    body = f"""
        mode = {mode}
        wave = create_wave(mode, *layer_input[:2], is_complex=True)
        response = {response}
        amplitudes = np.abs(compute_spectrum(response, layer_output[1])).max(axis=0)
        print(f"input: mode {{mode}}; amplitude of that mode in the output: {{amplitudes[mode]:.3g}}")
        amplitudes[mode] = 0
        index = np.unravel_index(amplitudes.argmax(), amplitudes.shape)
        other = tuple(int((k + size // 2) % size - size // 2) for k, size in zip(index, amplitudes.shape))
        tolerance = {probe.relative_tolerance:.1e} * np.abs(response).max()
        assert amplitudes.max() <= tolerance, f"the output has mode {{other}}, with amplitude {{amplitudes.max():.3g}}"
        """
    cause = Cause.MISPLACED if mask is None else Cause.RESIZE
    return Diagnosis(cause, message, script=create_operator_script({"layer": probe}, body))


diagonal = create_operator_claim(
    "diagonal",
    check_diagonality,
    ALL_GRIDS,
    Cause.MISPLACED,
    "Each operator maps each mode to itself, times a matrix on the channels. That multiplier, read from an impulse, "
    "predicts the output for noise.",
    "An operator with an elementwise nonlinearity in Fourier space has no multiplier, but must keep its modes apart.",
    diagnose_misplaced_mode,
)
operator_equivariance = create_operator_claim(
    "operator_equivariance",
    check_equivariance,
    ("base", "odd"),
    Cause.MISPLACED,
    "A cyclic shift of an operator's input along a transformed axis causes the same shift of its output.",
    _IS_LINEAR,
    diagnose_misplaced_mode,
)
resizing = create_operator_claim(
    "resizing",
    check_resizing,
    ALL_GRIDS,
    Cause.RESIZE,
    "If an operator's output has another grid than its input, every mode that both resolve keeps its frequency. An "
    "operator without weights also preserves a constant.",
    f"{_IS_LINEAR} The Nyquist modes and the scale of the weights are conventions.",
    diagnose_misplaced_mode,
)
