"""The claim that each operator has the same multiplier on every grid."""

from math import prod

import numpy as np

from fnocheck.core.arrays import Array, sup
from fnocheck.core.causes import Cause
from fnocheck.core.errors import ViolationError
from fnocheck.core.graph import NodeKind

from .. import fourier, multiplier_laws
from ..engine.measurements import Inequality
from ..engine.unsupported import is_deliberate_rejection
from .calls import describe_error
from .designs import DesignKind
from .discovery import COARSE_SIZES, Discovery, GridName
from .operator_cases import Measurements, create_operator_claim, describe_context, get_case_probe, require_multiplier
from .operator_probe import OperatorProbe
from .operator_scripts import create_operator_script, create_script
from .operators import compute_outer_scale, format_grid, format_module, list_side_inputs
from .trace import Trace


def check_grids(discovery: Discovery, grid: GridName, module: str) -> Measurements:
    trace = discovery.trace_case(grid)
    if grid not in COARSE_SIZES:
        _check_output_size(discovery, trace, module)
        _check_completion(discovery, trace, module)
    reference = get_case_probe(discovery, "base", module)
    probe = discovery.get_probe(discovery.require_trace(grid), module, is_perturbed=bool(reference.overrides))
    if probe.trace.grid == reference.trace.grid:
        if grid != "example":
            raise NotImplementedError(f"the grid {grid!r} is the base grid")
        probe = discovery.get_probe(discovery.require_trace("double"), module, is_perturbed=bool(reference.overrides))
    errors, tolerance = _measure_errors(discovery, probe, reference)
    if grid in COARSE_SIZES:  # `describe_coarse_difference` reports the other modes as advice.
        errors *= (probe.modes > 0).all(axis=-1) | ~probe.modes.any(axis=-1)
    if sup(errors) > tolerance:
        require_multiplier(reference)
        if probe.trace.grid == discovery.require_trace(grid).grid:
            require_multiplier(probe)
        if reason := _find_grid_dependent_design(probe, reference):
            raise NotImplementedError(f"the multiplier of {probe.operator} depends on the grid: it has {reason}")
        _report_mode(probe, reference, multiplier_laws.find_violating_mode(errors, tolerance), tolerance)
    yield Inequality(f"the multiplier against that on {format_grid(reference.case.grid)}", sup(errors), tolerance)


def describe_coarse_difference(discovery: Discovery, module: str) -> str | None:
    """Return the lowest mode that has other weights on a coarse grid than on the base grid, if there is one."""
    reference = get_case_probe(discovery, "base", module)
    for size in COARSE_SIZES.values():
        trace = discovery.trace_grid((size,) * len(reference.trace.grid))
        if not trace.graph.error:
            probe = discovery.get_probe(trace, module, is_perturbed=bool(reference.overrides))
            errors, tolerance = _measure_errors(discovery, probe, reference)
            if sup(errors) > tolerance and not _find_grid_dependent_design(probe, reference):
                require_multiplier(probe)
                mode = fourier.list_modes_by_frequency(errors > tolerance)[0]
                return _describe_mode(probe, reference, mode, tolerance)
    return None


def _measure_errors(discovery: Discovery, probe: OperatorProbe, reference: OperatorProbe) -> tuple[Array, float]:
    """Return the difference of the multipliers in each bin of `probe` where it is no convention, and its tolerance."""
    _require_comparable(probe, reference)
    tolerance = probe.compute_tolerance(per_mode=True) + reference.compute_tolerance(per_mode=True)
    errors = np.abs(probe.multiplier - _predict_multiplier(probe, reference)).max(axis=0)
    return errors * _find_determined_modes(discovery, probe, reference, errors > tolerance, tolerance), tolerance


def _check_output_size(discovery: Discovery, trace: Trace, module: str) -> None:
    """Fail if an operator that preserves the base grid returns another grid than that of its input."""
    operator = trace.operators.get(module)
    reference = discovery.base.operators.get(module)
    if operator is None or reference is None or reference.is_resizing or not operator.is_resizing:
        return
    loses_point = any(
        size % 2 and size == 1 + other for size, other in zip(operator.grid, operator.output_grid, strict=True)
    )
    has_fixed_output = trace.graph.error is None and operator.output_grid == reference.output_grid
    if loses_point or not (has_fixed_output or discovery.base.select_designs(DesignKind.RESAMPLING)):
        probe = discovery.get_probe(trace, module)
        body = """
            output = layer(np.ones(layer_input[0]))
            sizes = [[size for _, size in axes] for axes in (layer_input[1], layer_output[1])]
            assert output.shape != layer_output[0], f"the operator maps the grid {sizes[0]} to {sizes[1]}"
            """
        hint = " (a real inverse FFT needs the size of its output)" if loses_point else ""
        hint = " (the size of its output is fixed)" if _has_fixed_output(discovery, module) else hint
        message = (
            f"{describe_context(probe)}: it preserves the grid of {format_grid(reference.grid)}, but not this one{hint}"
        )
        raise ViolationError(message, Cause.GRID, create_operator_script({"layer": probe}, body))


def _has_fixed_output(discovery: Discovery, module: str) -> bool:
    doubled = discovery.trace_case("double").operators.get(module)
    return doubled is not None and doubled.output_grid == discovery.base.operators[module].output_grid


def _check_completion(discovery: Discovery, trace: Trace, module: str) -> None:
    """Fail, for the first operator, if the model crashes on this grid but runs on others, and no design explains it."""
    error = trace.graph.error
    base = discovery.base
    if error is None or is_deliberate_rejection(error) or module != next(iter(base.operators)):
        return
    is_explained = any(operator.is_resizing for operator in trace.operators.values())
    if is_explained or base.select_designs(DesignKind.RESAMPLING) or discovery.trace_case("double").graph.error:
        return
    node = trace.graph.nodes[-1]
    message = (
        f"the model runs on {format_grid(base.grid)} and on twice as many, but on {format_grid(trace.grid)} it "
        f"raises in or after {format_module(node.module)}: {describe_error(error)}"
    )
    script = trace.graph.executor.format_script() and create_script(trace, _format_run(trace))
    raise ViolationError(message, Cause.GRID, script)


def _format_run(trace: Trace) -> str:
    shapes = [trace.graph.nodes[index].shape for index in trace.graph.inputs]
    return f"evaluate({shapes}, {{}}, 'output 0')"


def _require_comparable(probe: OperatorProbe, reference: OperatorProbe) -> None:
    operator = probe.operator
    shapes = [(len(each.case.grid), each.source.channel_count, each.sink.channel_count) for each in (probe, reference)]
    if shapes[0] != shapes[1]:
        raise NotImplementedError(f"the channels of {operator} depend on the grid")
    if operator.nonlinearity is not None and not acts_on_each_mode(reference):
        design = DesignKind.FOURIER_NONLINEARITY.value
        raise NotImplementedError(f"{operator} has {design} ({operator.nonlinearity.name}) that has no multiplier")


def acts_on_each_mode(probe: OperatorProbe) -> bool:
    """Return whether a nonlinear operator is positively homogeneous, and acts on each mode separately, as ReLU does."""
    is_retained = probe.modes.sum(axis=-1) % 3 != 0
    is_retained &= probe.is_resolved
    x = probe.sample_noise()
    masked = fourier.compute_values(fourier.compute_coefficients(x) * is_retained, probe.case.complex_data)
    spectra = [probe.read_modes(probe.compute_spectrum(y / probe.input_scale)) for y in (x, 64 * masked)]
    return sup(spectra[1] / 64 - spectra[0] * is_retained) <= probe.relative_tolerance * sup(spectra[0]) != 0


def _predict_multiplier(probe: OperatorProbe, reference: OperatorProbe) -> Array:
    """Return the multiplier of `reference` on the bins of `probe`, which is the output for a spectrum of ones."""
    scales = [compute_outer_scale(each.trace.graph, each.operator) for each in (probe, reference)]
    multiplier = reference.measure_multiplier() * scales[1] / scales[0]
    ratios = [prod(each.case.grid) / prod(each.operator.output_grid) for each in (probe, reference)]
    # If the ratio of resizing is rounded, the scale of the weights changes with it under some normalisations.
    sizes = np.multiply(probe.case.grid, reference.operator.output_grid) / reference.case.grid
    is_rounded = np.allclose(sizes, probe.operator.output_grid, rtol=0, atol=2)
    factors = [(ratios[0] / ratios[1]) ** exponent for exponent in ((0, 0.5, 1) if is_rounded else (0,))]
    spectrum = np.ones((1, *probe.case.grid))
    window = probe.modes.reshape(spectrum.size, -1)
    return multiplier_laws.predict_across_grids(
        multiplier, spectrum, probe.multiplier, [window], factors, np.linalg.norm
    )


def _read_reference(reference: OperatorProbe, modes: Array) -> Array:
    """Return the multiplier of `reference` for `modes`, (..., d), or zero for those that it does not resolve."""
    values = fourier.select_bins(reference.multiplier, modes)
    return np.asarray(values * fourier.is_resolved(modes, reference.case.grid))


def _find_determined_modes(
    discovery: Discovery, probe: OperatorProbe, reference: OperatorProbe, differs: Array, tolerance: float
) -> Array:
    """Return the mask of the bins of `probe` where a difference from `reference` is no convention."""
    grid = probe.common_grid
    is_determined = probe.is_resolved.copy()
    if not reference.holds_window:
        is_determined &= fourier.is_resolved(probe.modes, reference.common_grid)
    if not (differs & is_determined).any():
        return is_determined
    is_zero = np.abs(probe.multiplier).max(axis=0) <= tolerance
    window_modes = reference.modes[reference.window]
    is_coarse = not fourier.is_resolved(window_modes, grid).all()
    if is_coarse or not reference.holds_window or _has_proportional_window(discovery, reference):
        # The model may truncate its window to the grid. For real data, that halves the modes at the new edge.
        is_determined &= ~is_zero & (np.abs(_read_reference(reference, probe.modes)).max(axis=0) > tolerance)
        unresolved_modes = window_modes[~fourier.is_resolved(window_modes, grid)]
        is_alias = fourier.build_bin_mask(unresolved_modes % grid, probe.case.grid)
        is_ambiguous = is_alias | (probe.modes == 0).any(axis=-1) & probe.modes.any(axis=-1)
        for mode in fourier.list_modes_by_frequency(differs & is_determined & is_ambiguous):
            owner = _find_weight_owner(probe, reference, mode, tolerance)
            is_overwritten = probe.trace is discovery.example
            is_determined[mode] = owner is not None and (is_overwritten or (np.subtract(owner, mode) % grid).any())
    return is_determined


def _has_proportional_window(discovery: Discovery, reference: OperatorProbe) -> bool:
    """Return whether the operator retains a fraction of the low modes, so that its window grows with the grid."""
    trace = discovery.trace_case("double")
    if trace.graph.error or reference.operator.name not in trace.operators:
        return False
    doubled = discovery.get_probe(trace, reference.operator.name, is_perturbed=bool(reference.overrides))
    is_retained = fourier.select_bins(doubled.window, reference.modes[reference.window])
    return bool(is_retained.all() and doubled.window.sum() > reference.window.sum())


def _find_weight_owner(
    probe: OperatorProbe, reference: OperatorProbe, mode: fourier.Mode, tolerance: float
) -> fourier.Mode | None:
    """Return a mode that has on the reference grid the weights that `mode` has on the grid of `probe`.

    Real or tied weights give several such modes. An alias of `mode` is preferred, and then the lowest.
    """
    weights = probe.get_weights(mode).reshape(-1, *(1,) * len(mode))
    is_equal = (np.abs(reference.multiplier - weights).max(axis=0) <= tolerance) & (sup(weights) > 16 * tolerance)
    is_alias = is_equal & ((reference.modes - mode) % probe.case.grid == 0).all(axis=-1)
    return next(iter(fourier.list_modes_by_frequency(is_alias if is_alias.any() else is_equal)), None)


def _find_grid_dependent_design(probe: OperatorProbe, reference: OperatorProbe) -> str | None:
    """Return the design by which the multiplier depends on the grid or on the input, if there is one."""
    graph = probe.trace.graph
    reference_graph = reference.trace.graph
    side_inputs = [
        [each.trace.graph.executor.get_value(index) for index in list_side_inputs(each.trace.graph, each.operator)]
        for each in (probe, reference)
    ]
    if not all(map(np.array_equal, *side_inputs)):
        return "weights that are computed from the input"
    constants = graph.find_ancestors(index for index in probe.operator.weights if index not in graph.input_dependent)
    kinds = {graph.nodes[index].kind for index in constants & graph.parameter_dependent}
    if not kinds.isdisjoint((NodeKind.FFT, NodeKind.RESAMPLE)):
        return "a kernel that is sampled in space, or weights that are interpolated"
    shapes = [graph.nodes[index].shape for index in probe.operator.weights]
    if not probe.parameters and shapes != [reference_graph.nodes[index].shape for index in reference.operator.weights]:
        return "a fixed filter that is computed for each grid"
    return None


def _describe_mode(probe: OperatorProbe, reference: OperatorProbe, mode: fourier.Mode, tolerance: float) -> str:
    actual = probe.get_weights(mode)
    expected = _read_reference(reference, np.array(mode))
    name = f"mode {fourier.format_mode(mode)}"
    on_reference = f"on {format_grid(reference.case.grid)}"
    factor = multiplier_laws.fit_factor(actual, expected)
    if sup(actual) <= tolerance:
        message = f"{name} does not pass, although it does {on_reference}"
    elif sup(expected) <= tolerance:
        message = f"{name} passes, although it does not {on_reference}"
    elif owner := _find_weight_owner(probe, reference, mode, tolerance):
        message = f"{name} has the weights that mode {fourier.format_mode(owner)} has {on_reference}"
    elif sup(actual - factor * expected) <= tolerance * max(1, abs(factor)):
        message = f"{name} has {multiplier_laws.format_factor(factor, 4)} times the gain that it has {on_reference}"
    else:
        message = (
            f"the weights of {name} differ by {sup(actual - expected) / sup(expected):.0%} from those {on_reference}"
        )
    return f"{describe_context(probe)}: {message}"


def _report_mode(probe: OperatorProbe, reference: OperatorProbe, mode: fourier.Mode, tolerance: float) -> None:
    on_reference = f"on {format_grid(reference.case.grid)}"
    body = f"""
        mode = {mode}
        actual = compute_spectrum(layer(create_wave(mode, *layer_input)), layer_output[1])[0][mode]
        expected = compute_spectrum(base(create_wave(mode, *base_input)), base_output[1])[0][mode]
        message = f"mode {{mode}} has the response {{actual}}, and {on_reference} {{expected}}"
        assert np.isclose(actual, expected, rtol=1e-3, atol=0), message
        """
    script = create_operator_script({"layer": probe, "base": reference}, body)
    raise ViolationError(_describe_mode(probe, reference, mode, tolerance), Cause.GRID, script)


grids = create_operator_claim(
    "grids",
    check_grids,
    ("odd", "first_odd", "second_odd", "example", "seven", "five"),
    Cause.GRID,
    "Each operator has the same multiplier on grids of each parity, on non-square ones and on coarse ones. The model "
    "runs on them, unless it rejects them itself or has a design that fixes the grid.",
    "On a grid that cannot hold the window, a bin may be dropped or take the weights of an alias of its frequency; on "
    "the example's grid, the latter is a fault. On 5 and 7 points, only the mean and the modes whose wavenumbers are "
    "all positive are compared. The Nyquist mode is a convention.",
)
