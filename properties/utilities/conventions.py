"""Infers the conventions of the utilities, which are the choices in which correct ones differ."""

from collections.abc import Callable, Mapping
from functools import partial
from math import pi, prod
from typing import Any

import numpy as np

from fnocheck.core.arrays import Shape

from ..engine.unsupported import suppress_unsupported
from . import derivative, resampling
from .fields import build_cosine_spectrum
from .spectrum import Contribution, SpectrumProbe

_RELATIVE_TOLERANCE = 1e-3
"""The named values of a convention differ by a factor of at least 2."""


def _select_name(value: float, values_by_name: Mapping[str, float]) -> str:
    """Return the name of `value`, or else its digits."""
    names = (name for name, named in values_by_name.items() if abs(value - named) <= _RELATIVE_TOLERANCE * (named or 1))
    return next(names, f"times {value:.3g}")


def _measure_resampled_amplitude(subject: Any, dim: int, side: int, out_side: int, frequency: int) -> float:
    """Return the factor on a cosine along the last axis, relative to its values at the nodes of the output."""
    case = resampling.ResamplingCase((side,) * dim, (out_side,) * dim)
    spectrum = build_cosine_spectrum((0,) * (dim - 1) + (frequency,), case.grid)
    output = resampling.create_utility(subject, case).apply(spectrum)
    return float(np.abs(output).sum() / np.abs(resampling.sample_interpolant(subject, case.out_shape, spectrum)).sum())


def _infer_input_nyquist(subject: Any, dim: int) -> str:
    return _select_name(_measure_resampled_amplitude(subject, dim, 4, 8, 2), {"dropped": 0, "kept": 1, "doubled": 2})


def _infer_output_nyquist(subject: Any, dim: int) -> str:
    amplitude = _measure_resampled_amplitude(subject, dim, 8, 4, 2)
    return _select_name(amplitude, {"dropped": 0, "sampled": 1, "halved": 0.5})


def _infer_beyond_output_grid(subject: Any, dim: int) -> str:
    return _select_name(_measure_resampled_amplitude(subject, dim, 8, 4, 3), {"dropped": 0, "sampled": 1})


def _infer_derivative_nyquist(subject: Any, dim: int) -> str:
    """Return what the second derivative does to the Nyquist mode."""
    case = derivative.DerivativeCase((8,) * dim, dim - 1, 2, (2 * pi,) * dim)
    output = derivative.create_utility(subject, case).apply(build_cosine_spectrum((0,) * (dim - 1) + (4,), case.grid))
    return _select_name(float(np.abs(output).sum()) / 4**2, {"dropped": 0, "kept": 1})


def _measure_contributions(subject: Any, grid: Shape, *frequencies: Shape) -> list[Contribution]:
    """Return the entries of the modes whose last frequencies are each of `frequencies`."""
    modes = [(0,) * (len(grid) - len(mode)) + mode for mode in frequencies]
    return SpectrumProbe(subject, grid).measure_contributions(modes)


def _infer_on_both_parities(infer_value: Callable[[Any, Shape], object]) -> Callable[[Any, int], object]:
    """Combine the results on an even and an odd grid, so that a pinned value must hold on both."""

    def infer_common_value(subject: Any, dim: int) -> object:
        values = {}
        for side in (16, 15):
            with suppress_unsupported(subject):
                values[side] = infer_value(subject, (side,) * dim)
        if not values:
            raise NotImplementedError(f"the subject supports no square grid with d = {dim}")
        if len(set(values.values())) == 1:
            return next(iter(values.values()))
        return " and ".join(f"{value} on {side} points" for side, value in values.items())

    return infer_common_value


def _infer_first_shell(subject: Any, grid: Shape) -> object:
    """Return the radius of the shell at index 0, if the shells have the width 1."""
    contributions = _measure_contributions(subject, grid, (2,), (3,), (4,), (5,))
    offsets = {None if entry.shell is None else entry.mode[-1] - entry.shell for entry in contributions}
    return offsets.pop() if len(offsets) == 1 and None not in offsets else "other"


def _infer_binning(subject: Any, grid: Shape) -> str:
    """Return how the radii 2.24 and 2.83 are assigned to the shells 2 and 3."""
    if len(grid) == 1:
        raise NotImplementedError("in d = 1 each radius is an integer")
    two, three, *others = (entry.shell for entry in _measure_contributions(subject, grid, (2,), (3,), (1, 2), (2, 2)))
    binnings = {"round": [two, three], "floor": [two, two], "ceil": [three, three]}
    is_unit_width = _infer_first_shell(subject, grid) != "other"
    return next((name for name, shells in binnings.items() if is_unit_width and shells == others), "other")


def _infer_normalisation(subject: Any, grid: Shape) -> str:
    """Return what the entries sum to, which for a cosine has the mean square 1/2."""
    point_count = prod(grid)
    totals = {
        "mean square": 1 / 2,
        "half the mean square": 1 / 4,
        "sum of squares": point_count / 2,
        "unnormalised FFT": point_count**2 / 2,
    }
    contributions = _measure_contributions(subject, grid, (2,), (3,), (5,))
    for name, total in totals.items():
        if all(abs(entry.power - total) <= _RELATIVE_TOLERANCE * total for entry in contributions):
            return name
    return "other"


def _infer_in_lowest_dimension(infer_value: Callable[[Any, int], object], subject: Any) -> object:
    for dim in (1, 2):
        with suppress_unsupported(subject):
            return infer_value(subject, dim)
    return infer_value(subject, 3)


_INFERRERS: dict[str, dict[str, Callable[[Any, int], object]]] = {
    "spectral_resample": {
        "resampling_nyquist": _infer_input_nyquist,
        "resampling_output_nyquist": _infer_output_nyquist,
        "resampling_beyond_output_grid": _infer_beyond_output_grid,
    },
    "spectral_derivative": {"derivative_nyquist": _infer_derivative_nyquist},
    "power_spectrum": {
        "spectrum_first_shell": _infer_on_both_parities(_infer_first_shell),
        "spectrum_binning": _infer_on_both_parities(_infer_binning),
        "spectrum_normalisation": _infer_on_both_parities(_infer_normalisation),
    },
}

CONVENTIONS: dict[str, dict[str, Callable[[Any], object]]] = {
    method_name: {name: partial(_infer_in_lowest_dimension, infer_value) for name, infer_value in inferrers.items()}
    for method_name, inferrers in _INFERRERS.items()
}
"""For each method, the function that infers each convention. Users' subjects pin these names and their values."""
