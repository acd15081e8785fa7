"""Finds the cause of a failing case of `heat_solver` or `picard`."""

from dataclasses import replace
from typing import Any

import numpy as np

from fnocheck.core.causes import Cause

from .. import fourier
from ..engine.measurements import Array, Diagnosis, sup
from .cases import ZERO, EvolutionCase, Wave, create_constant_data, create_polynomial
from .checks import check_end_time
from .comparison import Comparison, Stepper


def diagnose_evolution(subject: Stepper, case: EvolutionCase) -> Diagnosis | None:
    """Test the parts of the problem in turn: the end time, the diffusion with F = 0, and the reaction."""
    return (
        _diagnose_end_time(subject, case)
        or _diagnose_term(Comparison(subject, replace(case, nonlinearity=ZERO)), Cause.DIFFUSION)
        or _diagnose_term(Comparison(subject, case), Cause.REACTION)
    )


def _diagnose_end_time(subject: Stepper, case: EvolutionCase) -> Diagnosis | None:
    """Attribute the failure to the end time if both pure growth and pure decay are wrong after a few short steps."""
    dim = len(case.grid)
    short_case = replace(case, horizon=min(case.horizon, 2**-7), depth=case.depth and 3)
    growth_case = replace(short_case, waves=create_constant_data(0.5, dim), nonlinearity=create_polynomial(1))
    decay_case = replace(short_case, waves=(Wave((1, *[0] * (dim - 1)), 0.5),), nonlinearity=ZERO)
    growth = next(check_end_time(subject, growth_case))
    if growth.holds or next(check_end_time(subject, decay_case)).holds:
        return None
    return Diagnosis(Cause.TIME, f"growth and decay are both wrong: for u' = u from 0.5, after {growth}")


def _diagnose_term(comparison: Comparison, cause: Cause) -> Diagnosis | None:
    """If `comparison` fails, attribute that to `cause`, unless the precision or the depth explains it."""
    case = comparison.case
    extrapolation = comparison.extrapolate()
    error = sup(extrapolation.value - comparison.exact)
    tolerance = extrapolation.tolerance + comparison.compute_space_tolerance()
    if error <= tolerance:
        return None
    if cause == Cause.DIFFUSION and comparison.declarations.dtype == "float64":
        float32_tolerance = 2**29 * comparison.compute_rounding_tolerance(1)
        if error <= float32_tolerance:
            return Diagnosis.from_relative_error("float64", error / comparison.amplitude, "with F = 0")
    if cause == Cause.REACTION and case.depth:
        for depth in range(1, case.depth + 3):
            if sup(extrapolation.value - comparison.compute_exact(depth=depth)) <= min(tolerance, error / 8):
                return Diagnosis(Cause.DEPTH, f"the output for depth {case.depth} is the iterate of depth {depth}")
    return Diagnosis(cause, _describe_worst_mode(case, extrapolation.value, comparison.exact))


def _describe_worst_mode(case: EvolutionCase, actual_field: Array, expected_field: Array) -> str:
    """Describe the time node and the mode at which two fields, (time nodes, *grid), differ most."""
    actual = fourier.compute_coefficients(actual_field)
    expected = fourier.compute_coefficients(expected_field)
    time_index, *bin_index = np.unravel_index(np.abs(actual - expected).argmax(), actual.shape)
    mode = max(fourier.convert_index_to_mode(tuple(sign * np.array(bin_index)), case.grid) for sign in (1, -1))
    time = case.horizon * (time_index / (len(actual) - 1) if len(actual) > 1 else 1)
    index: tuple[Any, ...] = (time_index, *mode)
    return (
        f"at t = {time:.4g}, mode {fourier.format_mode(mode)} has the magnitude {abs(actual[index]):.6g}, expected "
        f"{abs(expected[index]):.6g}, and the error {abs(actual[index] - expected[index]):.1e} "
        f"(F = {case.nonlinearity.expr}, on the grid {case.grid})"
    )
