"""Finds the most basic invariant that a failing case violates by more than rounding, and describes the violation.

One fault thus has one cause, however many claims it fails.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fnocheck.core.arrays import Shape
from fnocheck.core.causes import Cause

from .. import fourier, multiplier_laws
from ..engine.measurements import Array, Diagnosis, Equality, Inequality, sup
from ..engine.protocols.layers import SupportsSpectralLayer
from ..fourier import Mode, format_mode
from . import downsampling, invariants
from .cases import LayerCase
from .grid_probe import GridProbe
from .mode_chart import format_mode_chart
from .mode_script import create_mode_script
from .probe import Probe

MAX_DIAGNOSED_MODE_COUNT = 1024

PointMeasurement = Inequality | Equality
LayerCheck = Callable[[GridProbe], Iterable[PointMeasurement]]


@dataclass(frozen=True)
class _Invariant:
    """A check that the diagnosis runs.

    Attributes:
        cause: reported for a violation, unless `describe_violation` returns another.
        check: measures the invariant.
        describe_violation: returns a more specific diagnosis than the violated measurement, or None.
    """

    cause: Cause
    check: LayerCheck
    describe_violation: Callable[[GridProbe], Diagnosis | None] = lambda _: None


def diagnose_layer(check: LayerCheck, subject: SupportsSpectralLayer, case: LayerCase) -> Diagnosis | None:
    """Return why `case` fails `check`: too little precision, or the first invariant that it violates."""
    probe = GridProbe(subject, case)
    if not probe.is_linear:
        return None
    probe = select_tolerance_mode(probe)
    if diagnosis := _diagnose_if_imprecise(check, probe):
        return diagnosis
    diagnosis = _diagnose_invariants(probe, _ALL_INVARIANTS)
    if diagnosis and diagnosis.cause == Cause.GRID and probe.resolving_grid:  # the fault may be on the second grid
        second_case = replace(case, grid=probe.resolving_grid, out_shape=None)
        second_probe = GridProbe(subject, second_case, relaxed=probe.relaxed)
        return _diagnose_invariants(second_probe, _SINGLE_GRID_INVARIANTS) or diagnosis
    return diagnosis


def diagnose_independent_check(check: LayerCheck, subject: SupportsSpectralLayer, case: LayerCase) -> Diagnosis | None:
    """Diagnose a check that no invariant implies. Unless precision explains the failure, the claim's cause applies."""
    probe = GridProbe(subject, case)
    return _diagnose_if_imprecise(check, select_tolerance_mode(probe)) if probe.is_linear else None


def diagnose_model(subject: SupportsSpectralLayer, case: LayerCase) -> Diagnosis | None:
    """Diagnose a failing model by a fault of the subject's layer, on the case's grid or with one more point."""
    enlarged_grids = [(*case.grid[:axis], side + 1, *case.grid[axis + 1 :]) for axis, side in enumerate(case.grid)]
    for grid in (case.grid, *enlarged_grids):
        probe = select_tolerance_mode(GridProbe(subject, replace(case, grid=grid)))
        if diagnosis := _diagnose_invariants(probe, _ALL_INVARIANTS):
            return diagnosis
    probe = GridProbe(subject, case)
    return None if invariants.compare_superposition(probe).holds else diagnose_precision(probe)


def diagnose_precision(probe: Probe) -> Diagnosis:
    """Diagnose a case that fails, but passes under the relaxed tolerance."""
    if violation := find_first_violation(invariants.check_repeatability(probe)):
        return Diagnosis(Cause.HISTORY, str(violation))
    dtype = probe.declarations.dtype
    inequalities = [*invariants.check_precision(probe), *invariants.check_precision(probe)]  # on different noise
    worst_inequality = max(inequalities, key=lambda inequality: inequality.ratio or 0)
    if worst_inequality.holds:
        return Diagnosis(Cause.PRECISION, f"the subject declares {dtype}, but has a larger error than that dtype")
    relative_error = float(worst_inequality.observed) / fourier.compute_rms(probe.apply(probe.sample_noise()))
    return Diagnosis.from_relative_error(dtype, relative_error)


def select_tolerance_mode[P: Probe](probe: P) -> P:
    """Return `probe` with a relaxed tolerance only if lost precision could be mistaken for another fault."""
    relaxed = probe.declarations.dtype == "float64" or not invariants.compare_superposition(probe).holds
    return probe.with_tolerance_mode(relaxed)


def find_first_violation(measurements: Iterable[PointMeasurement]) -> PointMeasurement | None:
    """Return the first measurement that does not hold, or None if all hold or the check is unsupported."""
    with suppress(NotImplementedError):
        return next((measurement for measurement in measurements if not measurement.holds), None)
    return None


def format_violation(violation: PointMeasurement) -> str:
    if isinstance(violation, Equality) and isinstance(violation.observed, list):
        return f"{violation.label}: {'; '.join(violation.observed)}"
    return str(violation)


def find_misplaced_mode(
    probe: Probe, mask: Array | None = None, out_shape: Shape | None = None
) -> tuple[Mode, str] | None:
    """Return the lowest mode of `mask`, by default of the grid, that the layer maps to another, and a description."""
    case = probe.case
    for mode, _, spectrum in _apply_single_modes(probe, np.ones(case.grid, bool) if mask is None else mask, out_shape):
        mode_index: tuple[Any, ...] = (..., *mode)
        passes = sup(spectrum[mode_index]) > probe.compute_tolerance()
        spectrum[mode_index] = 0
        if sup(spectrum) > probe.compute_tolerance():
            destination = case.describe_bin(_find_peak_bin(spectrum), out_shape or case.grid)
            verb = "leaks into" if passes else "is mapped to"
            return mode, f"{case.describe_bin(mode, case.grid)} {verb} {destination}"
    return None


def _diagnose_if_imprecise(check: LayerCheck, probe: GridProbe) -> Diagnosis | None:
    if probe.relaxed and not find_first_violation(check(probe)):
        return diagnose_precision(probe.with_tolerance_mode(relaxed=False))
    return None


def _diagnose_invariants(probe: GridProbe, ordered_invariants: Iterable[_Invariant]) -> Diagnosis | None:
    """Return the diagnosis of the first violated invariant, with the sizes of the case in its message."""
    case = probe.case
    data_type = "complex" if case.complex_data else "real"
    context = f"n_modes {format_mode(case.n_modes)} on {_format_grid(case.grid)}, {data_type} data"
    for invariant in ordered_invariants:
        if violation := find_first_violation(invariant.check(probe)):
            diagnosis = invariant.describe_violation(probe) or Diagnosis(None, format_violation(violation))
            cause = diagnosis.cause or invariant.cause
            return replace(diagnosis, cause=cause, message=f"{diagnosis.message} ({context})")
    return None


def _apply_single_modes(probe: Probe, mask: Array, out_shape: Shape | None) -> Iterator[tuple[Mode, Array, Array]]:
    """Yield each mode of `mask`, the input with its wave on every channel, and the spectrum of the response."""
    for mode in fourier.list_modes_by_frequency(mask)[:MAX_DIAGNOSED_MODE_COUNT]:
        x = np.stack([fourier.build_wave(mode, probe.case.grid)] * probe.case.channels[0])
        yield mode, x, probe.compute_spectrum(x, out_shape)


def _find_peak_bin(spectrum: Array) -> tuple[int, ...]:
    magnitudes = np.abs(spectrum).max(axis=0)
    return tuple(int(index) for index in np.unravel_index(magnitudes.argmax(), magnitudes.shape))


def _describe_misplaced_mode(probe: GridProbe) -> Diagnosis | None:
    misplaced = find_misplaced_mode(probe)
    if misplaced is None:
        return None
    mode, message = misplaced
    return Diagnosis(None, message, script=create_mode_script(probe, mode, None, bool(probe.passband[mode]) or None))


def _describe_wrong_window(probe: GridProbe) -> Diagnosis:
    is_nonzero = ~invariants.find_zero_modes(probe, np.ones(probe.case.grid, bool))
    missing_modes = fourier.list_modes_by_frequency(probe.passband & ~is_nonzero)[:1]
    extra_modes = fourier.list_modes_by_frequency(probe.stopband & is_nonzero)[:1]
    messages = [f"mode {format_mode(mode)} does not pass" for mode in missing_modes]
    messages += [f"mode {format_mode(mode)} passes, but should not" for mode in extra_modes]
    if extra_modes and probe.declarations.mode_window is None:
        messages[-1] += ", unless the subject declares another mode_window"
    script = create_mode_script(probe, (missing_modes or extra_modes)[0], None, must_pass=bool(missing_modes))
    return Diagnosis(None, "; ".join(messages), format_mode_chart(probe, is_nonzero), script)


def _describe_grid_dependence(probe: GridProbe) -> Diagnosis | None:
    return _describe_mispredicted_mode(probe, probe.resolving_grid or probe.case.grid, None)


def _describe_wrong_resizing(probe: GridProbe) -> Diagnosis | None:
    return _describe_mispredicted_mode(probe, probe.reference_grid, probe.case.out_shape)


def _describe_mispredicted_mode(probe: GridProbe, reference_grid: Shape, out_shape: Shape | None) -> Diagnosis | None:
    """Describe the lowest mode whose output differs from the prediction of the multiplier on `reference_grid`."""
    output_grid = out_shape or probe.case.grid
    on_output = f"on {_format_grid(output_grid)}"
    on_reference = f"on {_format_grid(reference_grid)}"
    location = on_output if out_shape else f"although it passes {on_reference}"
    window_cause = None if out_shape else Cause.WINDOW
    for mode, x, actual in _apply_single_modes(probe, probe.find_non_nyquist_bins(output_grid), out_shape):
        expected = probe.find_nearest_prediction(actual, x, reference_grid)
        tolerance = probe.compute_tolerance(1, reference_grid, output_grid, per_mode=True)
        if sup(actual - expected) <= tolerance:
            continue
        name = f"mode {format_mode(mode)}"
        must_pass = bool(fourier.is_resolved(np.array(mode), output_grid) and probe.passband[mode]) or None
        script = create_mode_script(probe, mode, out_shape, must_pass)
        if part := _find_lost_part(probe, x, reference_grid, out_shape):
            return Diagnosis(None, f"the {part} of {name} vanished {location}", script=script)
        if sup(expected) <= tolerance and _find_peak_bin(actual) == tuple(np.remainder(mode, output_grid)):
            return Diagnosis(window_cause, f"{name} passes {on_output}, but not {on_reference}")
        leakage = actual * (np.abs(expected).max(axis=0) <= tolerance)
        if sup(leakage) > tolerance:
            destination = probe.case.describe_bin(_find_peak_bin(leakage), output_grid)
            return Diagnosis(None, f"{name} is mapped to {destination} {on_output}", script=script)
        if sup(actual) <= tolerance:
            return Diagnosis(window_cause, f"{name} vanished {location}", script=script)
        index = np.abs(expected).argmax()
        factor = multiplier_laws.format_factor(actual.flat[index] / expected.flat[index], 4)
        return Diagnosis(None, f"{name} has {factor} times the amplitude {on_output} that it has {on_reference}")
    return None


def _find_lost_part(probe: GridProbe, wave: Array, reference_grid: Shape, out_shape: Shape | None) -> str | None:
    """Return "sine" or "cosine" if the layer zeroes that part of the mode `wave`, in its input or in its output.

    These are the imaginary and the real part of the mode's coefficient. To zero one also creates the opposite mode.
    """
    inputs = (wave, -1j * wave) if probe.case.complex_data else (wave.real, wave.imag)
    actual = np.stack([probe.compute_spectrum(x, out_shape) for x in inputs])
    expected = np.stack(
        [probe.find_nearest_prediction(spectrum, x, reference_grid) for spectrum, x in zip(actual, inputs, strict=True)]
    )
    tolerance = probe.compute_tolerance(1, reference_grid, actual.shape[2:], per_mode=True)
    for index, (part, without_output_part) in enumerate((("cosine", 1j * expected.imag), ("sine", expected.real))):
        without_input_part = expected.copy()
        without_input_part[index] = 0
        error = min(sup(actual - without_output_part), sup(actual - without_input_part))
        if error <= tolerance < sup(actual):
            return part
    return None


def _format_grid(grid: Shape) -> str:
    return "×".join(map(str, grid)) if len(grid) > 1 else f"{grid[0]} points"


_SINGLE_GRID_INVARIANTS = (
    _Invariant(Cause.HISTORY, invariants.check_repeatability),
    _Invariant(Cause.BATCH, invariants.check_merged_calls),
    _Invariant(Cause.NONLINEAR, lambda probe: [invariants.compare_superposition(probe)]),
    _Invariant(Cause.MISPLACED, lambda probe: [invariants.compare_with_multiplier(probe)], _describe_misplaced_mode),
    _Invariant(Cause.WINDOW, invariants.check_modes, _describe_wrong_window),
    _Invariant(Cause.WEIGHTS, invariants.check_weights),
)
_ALL_INVARIANTS = (
    *_SINGLE_GRID_INVARIANTS,
    _Invariant(Cause.GRID, invariants.check_grid_independence, _describe_grid_dependence),
    _Invariant(Cause.RESIZE, invariants.check_resizing, _describe_wrong_resizing),
    _Invariant(Cause.RESIZE, downsampling.check_output_nyquist),
)
